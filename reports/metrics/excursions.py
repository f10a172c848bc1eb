"""How far the price went against and in favour of each trade while it was held."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.jit.kernels import kernel

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

EXCURSION_FIGURES = ("worst_excursion", "best_excursion")


class _Fills(NamedTuple):
    price: Floats
    quote: Floats  # before slippage
    at_close: NDArray[np.bool_]


def trade_excursions(record: "Record") -> pd.DataFrame:
    """For each trade, the `worst` (0 or less) and `best` (0 or more) price move from its first fill, as fractions.

    Only prices that the trade provably saw count: a candle's high and low if it was held from open to close, and
    otherwise its fills, and the open or close that it was held at.
    """
    trades = record.trades
    moves = np.zeros((len(trades), 2))
    if len(trades):
        assets = _asset_numbers(record, trades)
        order = np.argsort(assets, kind="stable")
        moves[order] = _moves(record, trades, order, assets[order] * len(record.times))
    return pd.DataFrame(moves, trades.index, ["worst", "best"])


def _moves(record: "Record", trades: pd.DataFrame, order: Integers, offsets: Integers) -> Floats:
    """`order` sorts the trades by asset, and `offsets` find each one's asset in the prices laid end to end."""
    opens, highs, lows, closes = (
        record.candles[field].to_numpy().T.ravel() for field in ("open", "high", "low", "close")
    )
    first, last = (trades[name].to_numpy()[order] + offsets for name in ("entry_index", "exit_index"))
    closed = ~trades["is_open"].to_numpy(bool)[order]
    entries, exits = _entries_and_exits(record)
    from_open = ~entries.at_close & (np.abs(entries.quote - opens[first]) <= 1e-9 * opens[first])
    to_close, final = np.ones(len(order), bool), closes[last]
    to_close[closed], final[closed] = exits.at_close, exits.quote

    overnight = last > first
    seen = [entries.price, final, np.where(overnight, closes[first], np.nan), np.where(overnight, opens[last], np.nan)]
    lowest, highest = np.fmin.reduce(seen), np.fmax.reduce(seen)
    _widen(frozen(lows), frozen(highs), first + ~from_open, last + to_close, lowest, highest)
    down, up = lowest / entries.price - 1, highest / entries.price - 1
    long = trades["units"].to_numpy()[order] > 0
    return np.column_stack([np.where(long, down, 0.0 - up), np.where(long, up, 0.0 - down)])


def _asset_numbers(record: "Record", table: pd.DataFrame) -> NDArray[Any]:
    if not record.is_portfolio:
        return np.zeros(len(table), np.int64)
    return pd.Index(record.assets).get_indexer(pd.Index(table["asset"])).astype(np.int64)


def _entries_and_exits(record: "Record") -> tuple[_Fills, _Fills]:
    """The fills that open and that close a trade, by asset and then by time."""
    fills = record.fills
    order = np.argsort(_asset_numbers(record, fills), kind="stable")
    units, position, price, slippage, value = (
        fills[name].to_numpy() for name in ("units", "position", "price", "slippage", "value")
    )
    reasons = ["at_close", "ruin", "delisted", *(["market", "target"] if record.broker.fill == "close" else [])]
    columns = price, price * (1 - np.sign(units) * slippage / value), fills["reason"].isin(reasons).to_numpy()
    opening, closing = order[(position == units)[order]], order[(position == 0)[order]]
    return _Fills(*(column[opening] for column in columns)), _Fills(*(column[closing] for column in columns))


@kernel
def _widen(lows: Floats, highs: Floats, begins: Integers, ends: Integers, lowest: Floats, highest: Floats) -> None:
    for trade in range(len(begins)):
        low, high = lowest[trade], highest[trade]
        for row in range(begins[trade], ends[trade]):
            low = lows[row] if lows[row] < low else low
            high = highs[row] if highs[row] > high else high
        lowest[trade], highest[trade] = low, high


def excursion_figures(moves: pd.DataFrame) -> tuple[float, ...]:
    return float(moves["worst"].min()), float(moves["best"].max())

"""How far the price went against and in favour of each trade while it was held."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Floats, frozen
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.holdings import fill_moments, fills_by_asset, has_reason

if TYPE_CHECKING:
    from tapewalk.engine.results import Record, UnitValues

EXCURSION_FIGURES = ("worst_excursion", "best_excursion")


def trade_excursions(record: "Record") -> pd.DataFrame:
    """For each trade, the `worst` (0 or less) and `best` (0 or more) price move from its first fill, as fractions.

    Only prices that the trade provably saw count: a candle's high and low if it was held from open to close, and
    otherwise its fills, and the open or close that it was held at.
    """
    trades = record.trades
    moves = np.zeros((len(trades), 2))
    if len(trades):
        order = np.argsort(pd.Index(record.assets).get_indexer(pd.Index(trades["asset"])), kind="stable")
        moves[order] = _by_asset(record)
    return pd.DataFrame(moves, trades.index, ["worst", "best"])


def excursion_figures(record: "Record") -> tuple[float, ...]:
    moves = _by_asset(record)
    return float(np.fmin.reduce(moves[:, 0], initial=np.nan)), float(np.fmax.reduce(moves[:, 1], initial=np.nan))


def _by_asset(record: "Record") -> Floats:
    return np.concatenate([np.empty((0, 2)), *(_moves(record, *each) for each in fills_by_asset(record))])


def _moves(record: "Record", asset: "UnitValues", fills: NDArray[Any]) -> Floats:
    if (rolls := has_reason(fills, "roll")).any():
        fills = fills[~rolls]
    prices, scales = (asset.open, asset.high, asset.low, asset.close), None
    if asset.splits is not None:
        scales = np.cumprod(asset.splits)
        prices = (asset.open * scales, asset.high * scales, asset.low * scales, asset.close * scales)
    moves = np.empty((np.count_nonzero(fills["position"][:-1] == 0) + 1, 2))
    _walk_trades(tuple(map(frozen, prices)), scales, fills, *fill_moments(record, asset, fills), moves)
    return moves


@kernel
def _walk_trades(prices: Any, scales: Floats | None, fills: Any, at_open: Any, at_close: Any, moves: Floats) -> None:
    """Fill a row of `moves` for each of one asset's trades. `scales` take its fills to the terms of `prices`."""
    opens, highs, lows, closes = prices
    entry = trade = 0
    for fill in range(len(fills)):
        is_closed = fills[fill]["position"] == 0
        if not is_closed and fill < len(fills) - 1:
            continue
        first, last = fills[entry]["candle"], fills[fill]["candle"] if is_closed else len(closes) - 1
        paid = fills[entry]["price"] * (1.0 if scales is None else scales[first])
        final = fills[fill]["quote"] * (1.0 if scales is None else scales[last]) if is_closed else closes[last]
        low = high = paid
        for seen in (final, closes[first] if last > first else paid, opens[last] if last > first else paid):
            low, high = seen if seen < low else low, seen if seen > high else high
        for row in range(first + (0 if at_open[entry] else 1), last + (1 if at_close[fill] or not is_closed else 0)):
            low, high = lows[row] if lows[row] < low else low, highs[row] if highs[row] > high else high
        size = abs(paid) if paid != 0 else np.nan  # a contract's price may be negative
        is_long = fills[entry]["position"] > 0
        moves[trade, 0] = (low - paid if is_long else paid - high) / size
        moves[trade, 1] = (high - paid if is_long else paid - low) / size
        entry, trade = fill + 1, trade + 1

"""How far the price went against and in favour of each trade while it was held."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Floats, frozen
from tapewalk.engine.core.codes import ROLL
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.holdings import fill_moment, fills_by_asset

if TYPE_CHECKING:
    from tapewalk.engine.results import Record, UnitValues

EXCURSION_FIGURES = ("worst_excursion", "best_excursion")


def trade_excursions(record: "Record") -> pd.DataFrame:
    """For each trade, the `worst` (0 or less) and `best` (0 or more) price move from its first fill, as fractions.

    Only prices that the trade provably saw count: a candle's high and low if it was held from open to close, and
    otherwise its fills, and the open or close that it was held at.
    """
    trades = record.trades
    by_asset, done = np.empty((len(trades), 2)), 0
    for asset, fills in fills_by_asset(record):
        done += _walk(record, asset, fills, by_asset[done:])[0]
    moves = by_asset.copy()
    if record.is_portfolio:
        moves[np.argsort(pd.Index(record.assets).get_indexer(pd.Index(trades["asset"])), kind="stable")] = by_asset
    return pd.DataFrame(moves, trades.index, ["worst", "best"])


def excursion_figures(record: "Record") -> tuple[float, ...]:
    worst, best = math.inf, -math.inf
    for asset, fills in fills_by_asset(record):
        _, own_worst, own_best = _walk(record, asset, fills, np.empty((0, 2)))
        worst, best = min(worst, own_worst), max(best, own_best)
    return (worst, best) if worst <= best else (math.nan, math.nan)


def _walk(record: "Record", asset: "UnitValues", fills: NDArray[Any], moves: Floats) -> tuple[int, float, float]:
    prices, scales = (asset.open, asset.high, asset.low, asset.close), None
    if asset.splits is not None:
        scales = np.cumprod(asset.splits)
        prices = (asset.open * scales, asset.high * scales, asset.low * scales, asset.close * scales)
    traded, offsets = (
        (frozen(asset.open), frozen(asset.close)),
        None if asset.offsets is None else frozen(asset.offsets),
    )
    return _walk_trades(
        tuple(map(frozen, prices)), traded, scales, offsets, fills, record.broker.fill == "close", moves
    )


@kernel
def _walk_trades(
    prices: Any,
    traded: Any,
    scales: Floats | None,
    offsets: Floats | None,
    fills: Any,
    fills_at_close: bool,
    moves: Floats,
) -> tuple[int, float, float]:
    """The count of one asset's trades, and their worst and best moves. Fills in as many rows as `moves` has.

    `scales` take its fills, and the `traded` opens and closes, to the terms of `prices`. `offsets` are those of
    a back-adjusted future.
    """
    opens, highs, lows, closes = prices
    traded_opens, traded_closes = traded
    begin = trade = 0
    worst, best = math.inf, -math.inf
    for end in range(len(fills)):
        is_closed = fills[end]["position"] == 0 and fills[end]["reason"] != ROLL
        if not is_closed and end < len(fills) - 1:
            continue
        entry, exit_ = fills[begin], fills[end]
        first, last = entry["candle"], exit_["candle"] if is_closed else len(closes) - 1
        paid = entry["price"] * (1.0 if scales is None else scales[first])
        final = exit_["quote"] * (1.0 if scales is None else scales[last]) if is_closed else closes[last]
        low = high = paid
        for seen in (final, closes[first] if last > first else paid, opens[last] if last > first else paid):
            low, high = seen if seen < low else low, seen if seen > high else high
        at_open, _ = fill_moment(
            entry["reason"], entry["quote"], traded_opens[first], traded_closes[first], fills_at_close
        )
        _, at_close = fill_moment(
            exit_["reason"], exit_["quote"], traded_opens[last], traded_closes[last], fills_at_close
        )
        for row in range(np.uint64(first + (not at_open)), np.uint64(last + (at_close or not is_closed))):
            low, high = lows[row] if lows[row] < low else low, highs[row] if highs[row] > high else high
        real = paid + (0.0 if offsets is None else offsets[first])
        size = abs(real) if real != 0 else np.nan  # a contract's price may be negative
        is_long = entry["position"] > 0
        against, towards = (
            (low - paid if is_long else paid - high) / size,
            (high - paid if is_long else paid - low) / size,
        )
        worst, best = against if against < worst else worst, towards if towards > best else best
        if trade < len(moves):
            moves[trade, 0], moves[trade, 1] = against, towards
        begin, trade = end + 1, trade + 1
    return trade, worst, best

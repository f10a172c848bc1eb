"""Histories with the same candles in another order: the market's gain is the same, and no pattern is left."""

import math

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.data import FIELDS
from tapewalk.data.adjustments import Adjustments
from tapewalk.engine.feed import CLOSES, LOWS, VOLUMES, Feed
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.holdings import reinvested_shares

REAL_ORDER = -1  # a seed: the real history, but like the others without splits or detail


class Shuffler:
    """Each candle keeps its gap, shape and volume. Times and further columns stay where they are.

    The candles before the row `first` and the rest are shuffled apart. A portfolio's assets move together.
    """

    def __init__(self, feed: Feed, first: int) -> None:
        self._feed, self._first = feed, first
        self._columns = feed.frame.columns[: len(FIELDS) * len(feed.names)]
        self._further = feed.frame.iloc[:, len(self._columns) :]
        self._moves, self._openings, self._in_points = [], [], []
        for column in range(len(feed.names)):
            prices, in_points = _continuous(feed, column)
            self._in_points.append(in_points)
            moves, before = np.column_stack(prices), pd.Series(prices[CLOSES]).ffill().shift().to_numpy()[:, None]
            opening = int(np.argmax(~np.isnan(prices[CLOSES])))
            self._openings.append((opening, moves[opening].copy()))
            moves[:, :VOLUMES] = moves[:, :VOLUMES] - before if in_points else moves[:, :VOLUMES] / before
            self._moves.append(moves)

    def feed(self, seed: int) -> Feed:
        real, order = self._feed, np.arange(self._feed.length)
        if seed != REAL_ORDER:
            _shuffle(order, np.random.default_rng(seed).random(real.length), self._first)
        values = np.empty((len(FIELDS), len(real.names), real.length))
        for column, (row, opening) in enumerate(self._openings):
            _chain(self._moves[column], order, opening[CLOSES], self._in_points[column], values, column)
            values[:, column, row] = opening
        frame = pd.DataFrame(values.reshape(-1, real.length).T, real.times, self._columns, copy=False)
        return real.with_prices(pd.concat([frame, self._further], axis=1) if self._further.shape[1] else frame)


def _continuous(feed: Feed, column: int) -> tuple[tuple[Floats, ...], bool]:
    """An asset's candles with splits and dividends undone, and whether only their differences have a meaning."""
    prices, known = feed.prices[column], feed.extras.adjustments or Adjustments()
    splits, dividends, offsets = (
        None if table is None else table[column] for table in (known.splits, known.dividends, known.contract_offsets)
    )
    if (shares := reinvested_shares(prices[CLOSES], splits, dividends)) is not None:
        prices = (*(field * shares for field in prices[:VOLUMES]), prices[VOLUMES] / shares)
    return prices, bool((prices[LOWS] <= 0).any() or (offsets is not None and offsets.any()))


@kernel
def _shuffle(order: Integers, chances: Floats, first: int) -> None:
    """Fisher and Yates' shuffle, on either side of `first`. It takes a third of the time of NumPy's."""
    for row in range(len(order)):
        begin = 0 if row < first else first
        other = begin + int(chances[row] * (row - begin + 1))
        order[row], order[other] = order[other], order[row]


@kernel
def _chain(moves: Floats, order: Integers, close: float, in_points: bool, values: Floats, column: int) -> None:
    """Lay an asset's moves end to end, each measured from the close before it, on the rows that have one."""
    for row in range(len(order)):
        if math.isnan(moves[row, CLOSES]):
            for field in range(VOLUMES + 1):
                values[field, column, row] = math.nan
            continue
        source = order[row]
        while math.isnan(moves[source, CLOSES]):  # following the order on keeps it a shuffle of the asset's own rows
            source = order[source]
        for field in range(VOLUMES):
            move = moves[source, field]
            values[field, column, row] = close + move if in_points else close * move
        values[VOLUMES, column, row] = moves[source, VOLUMES]
        close = close + moves[source, CLOSES] if in_points else close * moves[source, CLOSES]

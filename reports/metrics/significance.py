"""Whether a result could be luck: the probabilistic Sharpe ratio, and a block bootstrap."""

import math
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats, Integers
from tapewalk.common.validation import is_finite, is_whole
from tapewalk.errors import SettingError
from tapewalk.reports.metrics.equity_curve import Track
from tapewalk.reports.metrics.numeric import NEGLIGIBLE, ratio

FEWEST_RETURNS = 20
_MOST_BLOCKS = 1000  # in one resample
_MOST_STARTS = 4096
_BATCH = 50  # resamples at a time, which then fit in the processor's cache


class Intervals(NamedTuple):
    """Low and high ends of the annual Sharpe ratio and of the maximum drawdown; NaN where there is too little data."""

    sharpe: tuple[float, float]
    max_drawdown: tuple[float, float]
    confidence: float
    block: int  # candles


def probabilistic_sharpe(sharpe: float, count: int, skew: float, kurtosis: float, benchmark: float = 0.0) -> float:
    """The confidence that the true Sharpe ratio exceeds `benchmark` (Bailey and López de Prado).

    Both ratios are per candle, not annual; `count` is the number of returns; `kurtosis` is raw, 3 for a normal.
    """
    variance = 1 - skew * sharpe + (kurtosis - 1) * sharpe * sharpe / 4
    if count < 2 or not variance > 0:
        return math.nan
    score = ratio((sharpe - benchmark) * math.sqrt(count - 1), math.sqrt(variance))
    return math.erfc(-score / math.sqrt(2)) / 2


def bootstrap(track: Track, confidence: float, samples: int, block: int | None, seed: int) -> Intervals:
    """Percentile intervals from histories stitched together out of random blocks of the returns, which wrap around."""
    returns = track.returns
    count = len(returns)
    if not (is_finite(confidence) and 0 < confidence < 1):
        raise SettingError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")
    if not is_whole(samples, 2):
        raise SettingError(f"samples must be a whole number above 1, not {samples!r}")
    if block is None:
        block = max(round(count ** (1 / 3)), math.ceil(count / _MOST_BLOCKS), 1)
    elif not is_whole(block, 1, count // 2):
        raise SettingError(f"block must be a whole number from 1 to half the {count:,} returns, not {block!r}")
    if count < FEWEST_RETURNS:
        return Intervals((math.nan, math.nan), (math.nan, math.nan), confidence, block)
    blocks = _Blocks(returns, block)
    random = np.random.default_rng(seed)
    batches = [
        blocks.stitch(random.integers(len(blocks.totals), size=(min(_BATCH, samples - done), round(count / block))))
        for done in range(0, samples, _BATCH)
    ]
    means, deviations, drawdowns = np.concatenate(batches, axis=1)
    moved = deviations >= NEGLIGIBLE
    hurdle = track.calendar.per_candle(track.mean_risk_free)
    sharpes = (means[moved] - hurdle) / deviations[moved] * math.sqrt(track.calendar.periods_per_year)
    return Intervals(_interval(sharpes, confidence), _interval(drawdowns, confidence), confidence, block)


def _interval(values: Floats, confidence: float) -> tuple[float, float]:
    if not len(values):
        return math.nan, math.nan
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


class _Blocks:
    """Each block boiled down to six numbers, from which any chain of blocks gets its exact moments and drawdown."""

    def __init__(self, returns: Floats, length: int) -> None:
        count = len(returns)
        starts = min(count, max(_MOST_STARTS, 4 * count // length), 8 * count // length)
        firsts = np.arange(starts) * count // starts
        self.length, self.centre = length, float(np.median(returns[firsts]))
        windows = np.lib.stride_tricks.sliding_window_view(np.append(returns, returns[: length - 1]), length)
        pieces = [self._summarise(windows[part]) for part in np.array_split(firsts, min(16, starts))]
        self.totals, self.squares, self.gains, self.highs, self.lows, self.falls = np.concatenate(pieces, axis=1)

    def _summarise(self, blocks: Floats) -> Floats:
        centred = blocks - self.centre
        path = np.log(np.maximum(blocks + 1, 1e-300)).cumsum(axis=1)
        peaks = np.maximum(np.maximum.accumulate(path, axis=1), 0.0)
        sums = [centred.sum(axis=1), np.square(centred).sum(axis=1)]
        return np.array([*sums, path[:, -1], peaks[:, -1], path.min(axis=1), (path - peaks).min(axis=1)])

    def stitch(self, picks: Integers) -> Floats:
        """The mean, deviation and maximum drawdown of the chain of blocks in each row of `picks`."""
        count = picks.shape[1] * self.length
        totals, squares = self.totals[picks].sum(axis=1), self.squares[picks].sum(axis=1)
        deviations = np.sqrt(np.maximum(squares - totals**2 / count, 0.0) / (count - 1))
        gains = self.gains[picks]
        levels = gains.cumsum(axis=1) - gains
        peaks = np.maximum.accumulate(levels + self.highs[picks], axis=1)
        across = ((levels + self.lows[picks])[:, 1:] - peaks[:, :-1]).min(axis=1)
        falls = np.minimum(across, self.falls[picks].min(axis=1))
        return np.array([totals / count + self.centre, deviations, np.expm1(falls)])

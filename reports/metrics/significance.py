"""Whether a result could be luck: the probabilistic Sharpe ratio, and a block bootstrap."""

import math
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats, Integers
from tapewalk.common.validation import is_finite, is_whole
from tapewalk.errors import SettingError
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.equity_curve import Track
from tapewalk.reports.metrics.main_figures import Pieces
from tapewalk.reports.metrics.numeric import NEGLIGIBLE, ratio

FEWEST_RETURNS = 20
_MOST_BLOCKS = 1000  # in one resample
_MOST_STARTS = 4096
_BATCH = 25  # resamples at a time, which then fit in the processor's cache
_RUIN = 1e-300  # what a loss of everything leaves, so that it has a logarithm
_SAFE_LEVEL = 1e-3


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
    returns = track.pieces
    count = returns.size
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
    centre, blocks = _blocks(returns, block)
    random = np.random.default_rng(seed)
    length = round(count / block)
    batches = [
        _chained(blocks, random.integers(blocks.shape[1], size=(min(_BATCH, samples - done), length)))
        for done in range(0, samples, _BATCH)
    ]
    totals, squares, _, _, _, falls = np.concatenate(batches, axis=1)
    size = length * block
    means, drawdowns = totals / size + centre, np.expm1(falls)
    deviations = np.sqrt(np.maximum(squares - totals**2 / size, 0.0) / (size - 1))
    moved = deviations >= NEGLIGIBLE
    hurdle = track.calendar.per_candle(track.mean_risk_free)
    sharpes = (means[moved] - hurdle) / deviations[moved] * math.sqrt(track.calendar.periods_per_year)
    return Intervals(_interval(sharpes, confidence), _interval(drawdowns, confidence), confidence, block)


def _interval(values: Floats, confidence: float) -> tuple[float, float]:
    if not len(values):
        return math.nan, math.nan
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def _blocks(returns: Pieces, length: int) -> tuple[float, Floats]:
    """A typical return, and a column for each block from which any chain of them gets its exact moments and drawdown.

    The rows are the sum of its returns less the typical one, and of their squares; then, as logarithms, its growth,
    its highest and lowest levels, and its deepest fall. Blocks overlap, so each is a chain of shorter stretches.
    """
    count = returns.size
    starts = min(count, max(_MOST_STARTS, 4 * count // length), 8 * count // length)
    firsts = np.arange(starts) * count // starts
    centre = float(np.median(returns.at(firsts)))
    cuts = np.unique(np.concatenate((firsts, (firsts + length) % count, returns.begins)))
    stretches = np.zeros((6, len(cuts) + 1))  # the last stays empty, and pads the shorter chains
    for begin, piece in zip(returns.begins, returns, strict=True):
        low, high = cuts.searchsorted([begin, begin + len(piece)])
        _summarise(piece, np.append(cuts[low:high] - begin, len(piece)), centre, tuple(stretches[:, low:high]))
    around = np.append(cuts, cuts + count)
    begins, ends = around.searchsorted(firsts), around.searchsorted(firsts + length)
    chains = []
    for part in np.array_split(np.arange(starts), min(starts, 8 + starts // _MOST_STARTS)):
        picks = begins[part, None] + np.arange((ends - begins)[part].max())
        chains.append(_chained(stretches, np.where(picks < ends[part, None], picks % len(cuts), len(cuts))))
    return centre, np.concatenate(chains, axis=1)


@kernel
def _summarise(returns: Floats, cuts: Integers, centre: float, stretches: tuple[Floats, ...]) -> None:
    """Fill in the six numbers of the returns from each cut to the next."""
    for place in range(len(cuts) - 1):
        total = squares = growth = high = low = fall = 0.0
        row, end = cuts[place], cuts[place + 1]
        while row < end:  # logarithms are slow, so growth is multiplied for as long as it cannot overflow
            level = peak = bottom = trough = 1.0
            while row < end and _SAFE_LEVEL < level < 1 / _SAFE_LEVEL:
                change, row = returns[np.uint64(row)], row + 1
                total += change - centre
                squares += (change - centre) * (change - centre)
                level *= change + 1 if change > -1 else _RUIN
                peak, bottom = max(peak, level), min(bottom, level)
                trough = min(trough, level / peak)
            fall = min(fall, math.log(trough), growth + math.log(bottom) - high)
            high, low = max(high, growth + math.log(peak)), min(low, growth + math.log(bottom))
            growth += math.log(level)
        for row, number in enumerate((total, squares, growth, high, low, fall)):
            stretches[row][place] = number


def _chained(blocks: Floats, picks: Integers) -> Floats:
    """The same six numbers for the chain of blocks in each row of `picks`."""
    totals, squares, gains, highs, lows, falls = (numbers.take(picks) for numbers in blocks)
    levels = gains.cumsum(axis=1) - gains
    peaks, lows = np.maximum.accumulate(levels + highs, axis=1), levels + lows
    deepest = np.minimum((lows[:, 1:] - peaks[:, :-1]).min(axis=1, initial=0.0), falls.min(axis=1))
    sums = (numbers.sum(axis=1) for numbers in (totals, squares, gains))
    return np.array([*sums, peaks[:, -1], lows.min(axis=1), deepest])

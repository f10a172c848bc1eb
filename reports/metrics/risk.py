"""The shape of the returns, their drawdowns, and returns by month and year."""

import math

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import per_day, ticks
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.annualization import period_ends
from tapewalk.reports.metrics.equity_curve import Track
from tapewalk.reports.metrics.main_figures import Pieces, moments_of
from tapewalk.reports.metrics.numeric import NEGLIGIBLE
from tapewalk.reports.metrics.significance import probabilistic_sharpe

TAIL = 0.05
_GOLDEN = (1 + math.sqrt(5)) / 2
_FEW = 40_000  # returns, which are ranked all at once
SHAPE_FIGURES = ("skew", "kurtosis", "probabilistic_sharpe")
TAIL_FIGURES = ("value_at_risk", "conditional_value_at_risk")
DRAWDOWN_FIGURES = ("longest_drawdown_days",)


def shape_figures(track: Track) -> tuple[float, ...]:
    """Skew and excess kurtosis are corrected for the sample's size, as in pandas."""
    moments = moments_of(*track.excess)
    n = moments.size
    skew = moments.skew * math.sqrt(n * (n - 1)) / (n - 2) if n > 2 else math.nan
    kurtosis = ((n + 1) * (moments.kurtosis - 3) + 6) * (n - 1) / ((n - 2) * (n - 3)) if n > 3 else math.nan
    return skew, kurtosis, probabilistic_sharpe(*moments)


def tail_figures(track: Track) -> tuple[float, ...]:
    """The 5th percentile of the returns, interpolated, and the mean of those up to it."""
    returns = track.pieces
    if returns.size < 2:
        return math.nan, math.nan
    place = (returns.size - 1) * TAIL
    below = int(place)
    total, edge, following = _lowest(returns, below + 1)
    return edge + (following - edge) * (place - below), total / (below + 1)


def _lowest(returns: Pieces, count: int) -> tuple[float, float, float]:
    """The sum of the `count` lowest, the highest of them, and the next above it."""
    if returns.size > _FEW and (found := _lowest_of_many(returns, count)):
        return found
    ordered = np.partition(np.concatenate([*returns]), count)
    return float(ordered[:count].sum()), float(ordered[:count].max()), float(ordered[count])


def _lowest_of_many(returns: Pieces, count: int) -> tuple[float, float, float] | None:
    """A sample tells two bounds, and only the few returns between them are kept. None if the sample misled."""
    size = round(returns.size ** (2 / 3))
    steps = np.arange(size)
    places = steps + np.modf(steps * _GOLDEN)[0]  # uneven, as returns may follow the clock
    sample = np.sort(returns.at((places * ((returns.size - 1) / size)).astype(np.int64)))
    low, high = (float(sample[round(size * TAIL + side * math.sqrt(size))]) for side in (-1, 1))
    sums, parts = np.zeros(4), []
    for piece in returns:
        *own, inside = _split_at(piece, low, high)
        sums += own
        parts.append(inside)
    total, under, up_to_low, up_to_high = sums[0], *map(int, sums[1:])
    if not under < count < up_to_high:
        return None
    between = np.concatenate(parts)
    between.sort()
    # Flat candles make long runs of one value, which may be either bound.
    ranks = count - 1 - up_to_low, count - up_to_low
    edge, following = (low if rank < 0 else high if rank >= len(between) else float(between[rank]) for rank in ranks)
    taken = between[: max(count - up_to_low, 0)]
    lows = min(count, up_to_low) - under
    return float(total + low * lows + taken.sum() + high * (count - under - lows - len(taken))), edge, following


@kernel(reorder_sums=True)
def _split_at(returns: Floats, low: float, high: float) -> tuple[float, int, int, int, Floats]:
    """The sum and the count of those under `low`, the counts of those up to either bound, and those between."""
    total, under, up_to_low, up_to_high = 0.0, 0, 0, 0
    for row in range(len(returns)):
        total += returns[row] if returns[row] < low else 0.0
        under += returns[row] < low
        up_to_low += returns[row] <= low
        up_to_high += returns[row] <= high
    between, count = np.empty(up_to_high - up_to_low + 1), 0
    for row in range(len(returns)):  # each is written, and only some are kept: a branch would cost more
        between[np.uint64(count)] = returns[row]
        count += (returns[row] > low) & (returns[row] < high)
    return total, under, up_to_low, up_to_high, between[:count].copy()


def _spells(track: Track) -> tuple[Integers, Integers]:
    """The first row of each spell under water, and the row after its last."""
    edges = np.flatnonzero(np.diff(track.drawdown < -NEGLIGIBLE, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _days(times: pd.DatetimeIndex, begins: Integers, ends: Integers) -> Floats:
    """From each peak to its recovery, or to the last candle."""
    stamps = ticks(times)
    return (stamps[np.minimum(ends, len(stamps) - 1)] - stamps[np.maximum(begins - 1, 0)]) / per_day(times)


def drawdown_figures(track: Track) -> tuple[float, ...]:
    if not isinstance(track.times, pd.DatetimeIndex):
        return (math.nan,)
    values, start = (track.equity, track.capital) if track.own_returns is None else (track.growth, 1.0)
    return (_longest_spell(frozen(values), start, ticks(track.times)) / per_day(track.times),)


@kernel
def _longest_spell(values: Floats, peak: float, stamps: Integers) -> int:
    """The longest time from a peak to its recovery, or to the last candle."""
    longest = level = 0  # the last row that was not under water
    for row in range(len(values)):
        if values[row] >= peak * (1 - NEGLIGIBLE):
            if row - level > 1 or (row > 0 and values[level] < peak * (1 - NEGLIGIBLE)):
                longest = max(longest, stamps[row] - stamps[level])
            level, peak = row, max(peak, values[row])
    return int(max(longest, stamps[-1] - stamps[level]))


def worst_drawdowns(track: Track, count: int) -> pd.DataFrame:
    times, drawdown = track.dated("drawdown dates"), track.drawdown
    begins, ends = _spells(track)
    depths = np.minimum.reduceat(drawdown, begins)
    worst = np.argsort(depths, kind="stable")[:count]
    begins, ends = begins[worst], ends[worst]
    troughs = [begin + drawdown[begin:end].argmin() for begin, end in zip(begins, ends, strict=True)]
    return pd.DataFrame(
        {
            "depth": depths[worst],
            "peak": times[np.maximum(begins - 1, 0)],
            "trough": times[np.array(troughs, np.int64)],
            "recovery": times[np.minimum(ends, len(times) - 1)].where(ends < len(times)),
            "days": _days(times, begins, ends),
        }
    )


def period_returns(track: Track, frequency: str, days: Integers | None) -> "pd.Series[float]":
    periods, rows = period_ends(track.dated("monthly and yearly returns"), frequency, days)
    if rows[0] == 0 and len(rows) > 1:  # the first candle alone has no return
        periods, rows = periods[1:], rows[1:]
    ends = track.growth[rows]
    starts = np.append(1.0, ends[:-1])
    return pd.Series(ends / np.where(starts > 0, starts, np.nan) - 1, periods, name="return")


def rolling_sharpe(track: Track, window: int) -> Floats:
    """The annual Sharpe ratio of each run of `window` returns."""
    if len(track.returns) < window:
        return np.empty(0)
    returns, hurdle = track.calendar.excess(track.returns, track.risk_free)
    sharpes = np.empty(len(returns) - window + 1)
    _fill_sharpes(frozen(returns), float(returns.mean()), hurdle, sharpes)
    return np.multiply(sharpes, math.sqrt(track.calendar.periods_per_year), out=sharpes)


@kernel
def _fill_sharpes(returns: Floats, centre: float, hurdle: float, sharpes: Floats) -> None:
    window = len(returns) - len(sharpes) + 1
    total = squares = past_total = past_squares = 0.0  # up to the window's end, and up to its start
    for row in range(len(returns)):
        change = returns[row] - centre
        total, squares = total + change, squares + change * change
        if row >= window - 1:
            own = total - past_total
            spread = squares - past_squares - own * own / window
            # Differences of running sums leave rounding behind, which a flat window must not pass off as variance.
            has_moved = spread > max(squares * (window * 1e-15), window * NEGLIGIBLE * NEGLIGIBLE)
            deviation = math.sqrt(spread / (window - 1)) if has_moved else math.nan
            sharpes[row - window + 1] = (own / window + centre - hurdle) / deviation
            change = returns[row - window + 1] - centre
            past_total, past_squares = past_total + change, past_squares + change * change

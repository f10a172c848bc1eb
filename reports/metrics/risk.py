"""The shape of the returns, their drawdowns, and returns by month and year."""

import math

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import per_day, ticks
from tapewalk.reports.metrics.annualization import period_ends
from tapewalk.reports.metrics.equity_curve import Track
from tapewalk.reports.metrics.main_figures import Moments, candle_moments
from tapewalk.reports.metrics.numeric import NEGLIGIBLE
from tapewalk.reports.metrics.significance import probabilistic_sharpe

TAIL = 0.05
SHAPE_FIGURES = ("skew", "kurtosis", "probabilistic_sharpe")
TAIL_FIGURES = ("value_at_risk", "conditional_value_at_risk")
DRAWDOWN_FIGURES = ("longest_drawdown_days",)


def excess_moments(track: Track) -> Moments:
    returns, hurdle = track.excess
    return candle_moments(returns=returns, hurdle=hurdle)


def shape_figures(track: Track) -> tuple[float, ...]:
    """Skew and excess kurtosis are corrected for the sample's size, as in pandas."""
    moments = excess_moments(track)
    n = moments.size
    skew = moments.skew * math.sqrt(n * (n - 1)) / (n - 2) if n > 2 else math.nan
    kurtosis = ((n + 1) * (moments.kurtosis - 3) + 6) * (n - 1) / ((n - 2) * (n - 3)) if n > 3 else math.nan
    return skew, kurtosis, probabilistic_sharpe(*moments)


def tail_figures(track: Track) -> tuple[float, ...]:
    """The 5th percentile of the returns, interpolated, and the mean of those up to it."""
    returns = track.returns
    if len(returns) < 2:
        return math.nan, math.nan
    place = (len(returns) - 1) * TAIL
    below = int(place)
    lowest = _lowest(returns, below + 2)
    tail, following = lowest[:-1], lowest[-1]
    edge = tail.max()
    return float(edge + (following - edge) * (place - below)), float(tail.mean())


def _lowest(values: Floats, count: int) -> Floats:
    """The `count` lowest values, the highest of them last. A sample first rules out most of a long array."""
    if len(values) > 50_000:
        sample = np.sort(values[:: len(values) // 4000])
        bound = sample[int(len(sample) * TAIL * 1.25)]
        under = np.compress(values < bound, values)
        if len(under) >= count:
            values = under
        elif len(under) + np.count_nonzero(values == bound) >= count:  # mostly flat, so the bound is a run of zeros
            return np.append(under, np.full(count - len(under), bound))
    return np.partition(values, count - 1)[:count]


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
    return (float(_days(track.times, *_spells(track)).max(initial=0.0)),)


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


def period_returns(track: Track, frequency: str) -> "pd.Series[float]":
    periods, rows = period_ends(track.dated("monthly and yearly returns"), frequency)
    if rows[0] == 0 and len(rows) > 1:  # the first candle alone has no return
        periods, rows = periods[1:], rows[1:]
    ends = track.growth[rows]
    starts = np.append(1.0, ends[:-1])
    return pd.Series(ends / np.where(starts > 0, starts, np.nan) - 1, periods, name="return")


def rolling_sharpe(track: Track, window: int) -> Floats:
    """The annual Sharpe ratio of each run of `window` returns."""
    if len(track.returns) < window:
        return np.empty(0)
    returns, hurdle = track.excess
    centre = returns.mean()
    centred = np.append(0.0, returns - centre)
    sums, squares = np.cumsum(centred), np.cumsum(np.square(centred))
    totals = sums[window:] - sums[:-window]
    spread = squares[window:] - squares[:-window] - totals**2 / window
    # Differences of running sums leave rounding behind, which a flat window must not pass off as variance.
    rounding = np.maximum(squares[window:] * (window * 1e-15), window * NEGLIGIBLE**2)
    deviation = np.sqrt(np.where(spread > rounding, spread, np.nan) / (window - 1))
    sharpe: Floats = (totals / window + centre - hurdle) / deviation
    return sharpe * math.sqrt(track.calendar.periods_per_year)

"""Candles a year and elapsed time, found from where the days begin and not from every timestamp."""

import functools
import math
from datetime import UTC
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import DAYS_A_YEAR, first_instants, per_day, ticks
from tapewalk.common.validation import is_finite
from tapewalk.errors import SettingError
from tapewalk.jit.kernels import kernel

_WHOLE_WEEK = 0b1111111


class Annualization(NamedTuple):
    """What annualising needs. Either is NaN where it cannot be known."""

    periods_per_year: float
    years: float

    def per_candle(self, annual_rate: float) -> float:
        """An annual rate, compounded down to one candle."""
        return math.expm1(math.log1p(annual_rate) / self.periods_per_year) if annual_rate else 0.0


def calendar_of(times: "pd.Index[Any]", periods_per_year: float | None = None) -> Annualization:
    """The calendar of rising candle times. An index without dates has only what `periods_per_year` tells."""
    if periods_per_year is not None and not (is_finite(periods_per_year) and periods_per_year > 0):
        raise SettingError(f"periods_per_year must be a positive number, such as 252, not {periods_per_year!r}")
    given = math.nan if periods_per_year is None else float(periods_per_year)
    if not isinstance(times, pd.DatetimeIndex) or len(times) < 2:
        return Annualization(given, (len(times) - 1) / given)
    stamps, day = ticks(times), per_day(times)
    years = (int(stamps[-1]) - int(stamps[0])) / day / DAYS_A_YEAR
    return Annualization(_candles_a_year(stamps, day, times.dtype) if periods_per_year is None else given, years)


def _candles_a_year(stamps: Integers, day: int, dtype: Any) -> float:
    # A day to spare on each side covers every zone's offset.
    first, last = int(stamps[0]) // day - 1, int(stamps[-1]) // day + 2
    zone = getattr(dtype, "tz", None)
    local = zone is not None and zone is not UTC
    midnights = _local_midnights(dtype, first, last) if local else np.arange(first, last + 1) * day
    counts = np.empty(last - first, np.int64)
    dates, weekdays = _count_by_date(stamps, midnights, counts)
    ordered = np.sort(counts)[-dates:]
    median = (int(ordered[(dates - 1) // 2]) + int(ordered[dates // 2])) / 2
    if median == 1 and dates > 1:
        gaps = np.sort(np.diff(np.flatnonzero(counts)))
        if slow := _slow_candles_a_year(gaps):
            return slow
        if gaps[-1] == 1 and dates == len(stamps):  # unbroken, even if the clocks changed
            return 365.0
    return median * (365 if weekdays == _WHOLE_WEEK or (dates < 7 and _unbroken(stamps)) else 252)


def _slow_candles_a_year(gaps: Integers) -> float | None:
    """For candles longer than a day, from the sorted days between them."""
    gap = int(gaps[(len(gaps) - 1) // 2])
    if 5 <= gap <= 9:
        return 52.0
    if 26 <= gap <= 35:
        return 12.0
    if 9 < gap < 400:
        return float(round(DAYS_A_YEAR / gap))
    return 365 / gap if gap >= 400 or (gaps[0] > 1 and len(gaps) > 1) else None


def _unbroken(stamps: Integers) -> bool:
    step = int(stamps[1]) - int(stamps[0])
    return int(stamps[-1]) - int(stamps[0]) == step * (len(stamps) - 1) and bool((np.diff(stamps) == step).all())


@functools.lru_cache(maxsize=32)
def _local_midnights(dtype: pd.DatetimeTZDtype, first: int, last: int) -> Integers:
    """When each date from `first` to `last` (days since 1970) begins in the zone of `dtype`."""
    dates = pd.DatetimeIndex(np.arange(first, last + 1).astype("datetime64[D]")).as_unit(dtype.unit)
    return np.maximum.accumulate(ticks(first_instants(dates, dtype.tz)))


@kernel
def _count_by_date(stamps: Integers, midnights: Integers, counts: Integers) -> tuple[int, int]:
    """Fill `counts` with each date's candles. Returns how many dates have any, and a bit for each weekday seen."""
    size = len(stamps)
    begin = usual = dates = weekdays = 0
    for date in range(len(counts)):
        midnight = midnights[date + 1]
        end = begin
        if begin < size and stamps[begin] < midnight:
            end = begin + usual  # most dates are like the one before
            if not (begin < end < size and stamps[end - 1] < midnight <= stamps[end]):
                end, beyond = begin + 1, size
                while end < beyond:
                    middle = (end + beyond) >> 1
                    if stamps[middle] < midnight:
                        end = middle + 1
                    else:
                        beyond = middle
            usual = end - begin
            dates += 1
            weekdays |= 1 << (date % 7)
        counts[date] = end - begin
        begin = end
    return dates, weekdays


def period_ends(times: pd.DatetimeIndex, frequency: str) -> tuple[pd.PeriodIndex, Integers]:
    """The local days, months or years ("D", "M", "Y") that hold candles, and the row of the last candle in each."""
    first, last = times[[0, -1]].tz_localize(None)
    periods = pd.period_range(first, last, freq=frequency)
    starts = first_instants(periods[1:].to_timestamp().as_unit(times.unit), times.tz)
    ends = np.append(np.searchsorted(ticks(times), ticks(starts)), len(times))
    held = np.diff(ends, prepend=0) > 0
    return periods[held], ends[held] - 1

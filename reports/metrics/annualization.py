"""Candles a year and elapsed time, found from where the days begin and not from every timestamp."""

import functools
import math
from datetime import UTC
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import DAYS_A_YEAR, SECONDS_A_DAY, first_instants, per_day, ticks
from tapewalk.common.validation import is_finite
from tapewalk.errors import SettingError
from tapewalk.jit.kernels import kernel

_THURSDAY, _SATURDAY, _SUNDAY = 3, 5, 6  # day 0, 1970-01-01, was a Thursday
_WHOLE_WEEK = 0b1111111
_ENOUGH_YEARS = 14 / DAYS_A_YEAR  # to tell a schedule


Rates: TypeAlias = float | Floats  # yearly: one for all returns, or one for each


class Annualization(NamedTuple):
    """What annualising needs. Either is NaN where it cannot be known."""

    periods_per_year: float
    years: float

    def per_candle(self, annual_rate: float) -> float:
        """An annual rate, compounded down to one candle."""
        return math.expm1(math.log1p(annual_rate) / self.periods_per_year) if annual_rate else 0.0

    def excess(self, returns: Floats, risk_free: Rates) -> tuple[Floats, float]:
        """Returns and the risk-free return of one candle. A rate that varies is taken off them, which leaves 0."""
        if isinstance(risk_free, np.ndarray):
            return returns - np.expm1(np.log1p(risk_free) / self.periods_per_year), 0.0
        return returns, self.per_candle(risk_free)


def calendar_of(times: "pd.Index[Any]", periods_per_year: float | None = None) -> Annualization:
    """The calendar of rising candle times. An index without dates has only what `periods_per_year` tells."""
    if periods_per_year is not None and not (is_finite(periods_per_year) and periods_per_year > 0):
        raise SettingError(f"periods_per_year must be a positive number, such as 252, not {periods_per_year!r}")
    given = math.nan if periods_per_year is None else float(periods_per_year)
    if not isinstance(times, pd.DatetimeIndex) or len(times) < 2:
        return Annualization(given, (len(times) - 1) / given)
    yearly = _candles_a_year(ticks(times), per_day(times), times.dtype) if periods_per_year is None else given
    return Annualization(yearly, years_of(times))


def calendar_from(times: pd.DatetimeIndex, first: int, periods_per_year: float | None) -> Annualization:
    """Of the candles from the row `first`. If they are too few to show a schedule, the earlier ones show it."""
    own = calendar_of(times[first:] if first else times, periods_per_year)
    if first and own.years < _ENOUGH_YEARS:
        return calendar_of(times, periods_per_year)._replace(years=own.years)
    return own


def years_of(times: pd.DatetimeIndex) -> float:
    stamps = ticks(times)
    return (int(stamps[-1]) - int(stamps[0])) / per_day(times) / DAYS_A_YEAR


def _candles_a_year(stamps: Integers, day: int, dtype: Any) -> float:
    # A day to spare on each side covers every zone's offset.
    first, last = int(stamps[0]) // day - 1, int(stamps[-1]) // day + 2
    zone = getattr(dtype, "tz", None)
    local = zone is not None and zone is not UTC
    midnights = _local_midnights(dtype, first, last) if local else np.arange(first, last + 1) * day
    counts, dates = np.empty((2, last - first), np.int64)
    count, weekdays_seen, closed_weekends = _count_by_date(stamps, midnights, first, counts, dates)
    counts, dates = counts[:count], dates[:count]
    ordered = np.sort(counts)
    usual = (int(ordered[(len(dates) - 1) // 2]) + int(ordered[len(dates) // 2])) / 2
    if usual == 1 and count > 1 and (slow := _slow_candles_a_year(np.sort(np.diff(dates)))):
        return slow
    if weekdays_seen == _WHOLE_WEEK and closed_weekends <= max(0.05 * count / 7, 1):
        return usual * 365
    if count >= 7 and weekdays_seen.bit_count() in (4, 5):
        return usual * 252
    gaps, weekdays = np.diff(dates), (dates + _THURSDAY) % 7
    if count < 7:
        return _from_a_few_days(stamps, day, counts, gaps, weekdays)
    # The evening that opens a week and the day that ends it make one session between them.
    sessions = (np.bincount(weekdays, counts, 7) / np.maximum(np.bincount(weekdays, minlength=7), 1)).sum() / usual
    if weekdays_seen != _WHOLE_WEEK and round(sessions) == 5:
        return usual * 252
    is_usual = gaps <= 7  # a longer hole is no part of the schedule
    return round(float(counts[1:][is_usual].sum() / max(gaps[is_usual].sum(), 1)) * DAYS_A_YEAR) or math.nan


def _from_a_few_days(stamps: Integers, day: int, counts: Integers, gaps: Integers, weekdays: Integers) -> float:
    """The first and last dates may be cut short, and no weekend need lie between them."""
    if counts.max() == 1:
        is_working_week = weekdays.tolist() == [0, 1, 2, 3, 4]
        return 365.0 if (gaps.max() == 1 and not is_working_week) or _SATURDAY in weekdays else 252.0
    if _unbroken(stamps):
        return day / (int(stamps[1]) - int(stamps[0])) * 365
    firsts = np.cumsum(counts) - counts
    usual = int((np.searchsorted(stamps, stamps[firsts] + day) - firsts).max())
    return usual * (365.0 if _SATURDAY in weekdays and _SUNDAY in weekdays else 252.0)


def _slow_candles_a_year(gaps: Integers) -> float | None:
    """For candles longer than a day, from the sorted days between them."""
    gap = int(gaps[(len(gaps) - 1) // 2])
    if gap == 7:
        return 52.0
    if 28 <= gap <= 31 and (gaps[-1] > 28 or len(gaps) == 1):
        return 12.0
    if 9 < gap < 400:
        return float(round(DAYS_A_YEAR / gap))
    if gap == 1 or (gap < 5 and (len(gaps) == 1 or (len(gaps) < 4 and gaps[0] != gaps[-1]))):
        return None  # days, around a weekend
    return 365 / float(gaps[gaps <= gap + max(gap // 2, 4)].mean())  # without holes


def _unbroken(stamps: Integers) -> bool:
    step = int(stamps[1]) - int(stamps[0])
    return int(stamps[-1]) - int(stamps[0]) == step * (len(stamps) - 1) and bool((np.diff(stamps) == step).all())


@functools.lru_cache(maxsize=32)
def _local_midnights(dtype: pd.DatetimeTZDtype, first: int, last: int) -> Integers:
    """When each date from `first` to `last` (days since 1970) begins in the zone of `dtype`."""
    dates = pd.DatetimeIndex(np.arange(first, last + 1).astype("datetime64[D]")).as_unit(dtype.unit)
    return np.maximum.accumulate(ticks(first_instants(dates, dtype.tz)))


@kernel
def _count_by_date(
    stamps: Integers, midnights: Integers, first: int, counts: Integers, dates: Integers
) -> tuple[int, int, int]:
    """Fill in the dates that have candles, and their counts. `midnights` begin with that of the date `first`.

    Returns how many dates there are, a bit for each weekday among them, and how many weekends the market closed for.
    """
    size = len(stamps)
    begin = usual = found = weekdays = closed_weekends = 0
    for place in range(len(counts)):
        midnight, date = midnights[place + 1], first + place
        if begin == size or stamps[begin] >= midnight:
            continue
        end = begin + usual  # most dates are like the one before
        if not (begin < end < size and stamps[end - 1] < midnight <= stamps[end]):
            end, beyond = begin + 1, size
            while end < beyond:
                middle = (end + beyond) >> 1
                if stamps[middle] < midnight:
                    end = middle + 1
                else:
                    beyond = middle
        gap = date - dates[found - 1] if found else 1
        if 1 < gap <= 4 and (date - gap + _THURSDAY) % 7 + gap > _SATURDAY:
            closed_weekends += 1
        weekdays |= 1 << (date + _THURSDAY) % 7
        usual, begin = end - begin, end
        counts[found], dates[found], found = usual, date, found + 1
    return found, weekdays, closed_weekends


def period_ends(times: pd.DatetimeIndex, frequency: str, days: Integers | None) -> tuple[pd.PeriodIndex, Integers]:
    """The months or years ("M", "Y") that hold candles, and the row of the last candle in each.

    They go by the local clock, or by `days`: the date of each candle's session, in days since 1970.
    """
    if days is not None:
        times = pd.DatetimeIndex((days * SECONDS_A_DAY).view("M8[s]"), tz="UTC")
    first, last = times[[0, -1]].tz_localize(None)
    periods = pd.period_range(first, last, freq=frequency)
    starts = first_instants(periods[1:].to_timestamp().as_unit(times.unit), times.tz)
    ends = np.append(np.searchsorted(ticks(times), ticks(starts)), len(times))
    held = np.diff(ends, prepend=0) > 0
    return periods[held], ends[held] - 1

"""The rule by which data with times meets the candles: each value shows from the first close at which it was known."""

import datetime
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import first_instants, last_instants, ticks, wall_ticks
from tapewalk.data.intervals import DAY, MONTH, WEEK, calendar_step, format_interval, interval_of
from tapewalk.data.timezones import written_times
from tapewalk.engine.core.codes import SESSION_ENDS
from tapewalk.engine.sessions.schedules import SessionTables
from tapewalk.errors import LookAheadError

_DAY, _MINUTE = 86_400_000_000, 60_000_000  # microseconds, the unit of all times here
_THURSDAY, _FRIDAY, _SUNDAY = 3, 4, 6
_LONG_WEEKEND = 3  # days
_EARLIEST_CLOSE = 15  # an hour of the day; New York opens before it even in UTC
_EASTERN_MIDNIGHTS = range(11, 23)  # hours of UTC
_SAMPLE, _MOST = 256, 0.6  # candles, and a share of them
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def is_time(value: Any) -> bool:
    """Whether one label is a date or a time, also as ISO text."""
    if isinstance(value, str):
        return bool(_ISO_DATE.fullmatch(value))
    return isinstance(value, datetime.date | np.datetime64 | pd.Period)


def as_times(labels: pd.Index) -> pd.DatetimeIndex | pd.PeriodIndex | None:
    """The labels as times; None if they are something else."""
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return labels
    if not len(labels) or not is_time(labels[0]):
        return None
    for in_utc in (False, True):  # text whose offset changes with daylight saving has no one zone
        try:
            return pd.DatetimeIndex(pd.to_datetime(labels.to_numpy(object), format="ISO8601", utc=in_utc))
        except (TypeError, ValueError):
            continue
    return None


def times_of(values: pd.Series | pd.DataFrame) -> pd.DatetimeIndex | pd.PeriodIndex | None:
    """The times in the index, as they were written."""
    return as_times(written_times(values))


def first_rows(index: pd.Index, times: pd.DatetimeIndex, sparse: bool = False) -> Integers:
    """For each time in `index`, the first of the candles `times` at whose close its value shows; else `len(times)`.

    Times without a zone are in the candles' zone. A value dated by the day, or by a longer period, shows from the last
    close of that day. Any other is taken for a candle that opens at its time, and shows once that has closed. If such
    candles are slower than `times` they are refused, as a value may be known at either end; with `sparse`, each
    belongs to the candle that holds its time.
    """
    rows = cautious_rows(index, times, sparse)
    refuse_unclear_weeks(as_times(index), times)
    return rows


def refuse_unclear_weeks(stamps: Any, times: pd.DatetimeIndex) -> None:
    """pandas dates a week by the Sunday that ends it, many a vendor by the one that begins it, and Kraken by its first
    day, a Thursday. Which week another day's value belongs to then depends on a guess."""
    if len(times) < 2 or times[1] - times[0] < WEEK / 2 or (times.freqstr or "").startswith("W-"):
        return
    for day in (_THURSDAY, _SUNDAY):
        is_own = times.day_of_week == day
        if is_own.mean() <= _MOST or interval_of(times) != WEEK or are_opening_times(times, WEEK):
            continue
        if (stamps.day_of_week != day).any():
            raise LookAheadError(
                f"has times within weekly candles that are dated by {times[is_own][0].day_name()}s, on which a week "
                "may begin or end. Make the weeks from daily candles with `tapewalk.data.resample`"
                + ('; or, if they end then, read them with stamped="close"' if day == _SUNDAY else "")
            )


def cautious_rows(index: pd.Index, times: pd.DatetimeIndex, sparse: bool = False) -> Integers:
    """`first_rows`, in which a week that may begin or end on its date ends then: never too early, but maybe late."""
    stamps = as_times(index)
    if stamps is None or stamps.hasnans:
        raise LookAheadError("has a row without a time, so it is not known when it may be seen")
    if not len(stamps):
        return np.empty(0, np.int64)
    if isinstance(stamps, pd.PeriodIndex):
        is_daily = stamps[0].end_time - stamps[0].start_time > DAY / 2
        stamps = stamps.end_time.normalize() if is_daily else stamps.start_time
    stamps, times = stamps.as_unit("us"), times.as_unit("us")
    interval = interval_of(times) if len(times) > 1 else DAY
    for dates in (stamps, stamps.tz_convert(times.tz)) if stamps.tz else (stamps,):
        if not (wall_ticks(dates) % _DAY).any():
            return _rows_of_days(dates, times, interval)
    instants = stamps if stamps.tz else last_instants(stamps, times.tz)
    distinct = instants.unique().sort_values()
    own = interval_of(distinct) if len(distinct) > 1 else interval
    if own > interval and not sparse:
        raise LookAheadError(
            f"has a row every {format_interval(own)} and the candles one every {format_interval(interval)}, so it is "
            "not known when each value may be seen. In `prepare`, use `tapewalk.data.slower` for a slower timeframe, "
            "or `tapewalk.data.join_extra` with the delay after which a value is known"
        )
    known = ticks(instants) + (1 if own > interval else _microseconds(own))
    rows = _first_closes(known, times, interval)
    at = np.minimum(ticks(times).searchsorted(ticks(instants)), len(times) - 1)
    return np.where(ticks(times)[at] == ticks(instants), at, rows)


def _microseconds(length: pd.Timedelta) -> int:
    return length // pd.Timedelta(1, "us")


def closing_times(times: pd.DatetimeIndex, interval: pd.Timedelta) -> pd.DatetimeIndex:
    """When each candle has ended. Days and months go by the clock on the wall.

    One whose time may be its end, as after `resample("ME")`, is taken to end then, which lets nothing later in.
    """
    if interval < DAY:
        return (times + interval).as_unit("us")
    wall = times.tz_localize(None)
    if are_opening_times(times, interval):
        ahead = DAY * int(wall[0].is_month_end)  # a month may open on the last evening of the one before
        return first_instants(pd.DatetimeIndex(wall + ahead + calendar_step(interval) - ahead), times.tz).as_unit("us")
    days = wall.normalize()
    left = days.days_in_month - days.day
    if np.mean(left <= _LONG_WEEKEND) > _MOST and days.day_of_week.max() <= _FRIDAY and interval >= MONTH:
        # Nothing trades after a month's last working day.
        days += pd.to_timedelta(np.where(left <= _LONG_WEEKEND, left, 0), "D")
    ends = (days + DAY).where(wall.hour < _EARLIEST_CLOSE, wall)
    return first_instants(pd.DatetimeIndex(ends), times.tz).as_unit("us")


def are_opening_times(times: pd.DatetimeIndex, interval: pd.Timedelta) -> bool:
    """Whether candles of a day or more are stamped where their periods begin, in their own zone or in UTC."""
    sample = times[:_SAMPLE]
    if interval == DAY:  # a market that trades on Sundays opens its day at any hour; another's ends with its date
        wall = wall_ticks(sample) % _DAY
        return not wall.any() or (_SUNDAY in sample.day_of_week and wall.min() < _DAY - _MINUTE)
    if interval % WEEK and interval % MONTH:  # and not every so many trading days
        return bool(np.mean(np.diff(wall_ticks(sample)) % _microseconds(interval) == 0) > _MOST)
    clocks = (sample, sample.tz_convert("UTC")) if sample.tz and not (ticks(sample) % _DAY).any() else (sample,)
    if sample.hour.min() in _EASTERN_MIDNIGHTS:  # the evening before, as midnight is in a zone further east
        morrows = sample.tz_localize(None) + DAY
        if (morrows.day_of_week == 0 if interval % MONTH else morrows.day == 1).all():
            return True
    weekdays = (0,) if sample.freqstr == "W-SAT" else (0, _FRIDAY + 1)  # a week that ends on Friday opens on Saturday
    firsts = (own.day_of_week.isin(weekdays) if interval % MONTH else own.day <= 1 + _LONG_WEEKEND for own in clocks)
    return any(is_first.mean() > _MOST for is_first in firsts)


def _first_closes(instants: Integers, times: pd.DatetimeIndex, interval: pd.Timedelta) -> Integers:
    closes = ticks(closing_times(times, interval))
    return np.minimum(closes, np.append(ticks(times)[1:], closes[-1])).searchsorted(instants)


def _rows_of_days(dates: pd.DatetimeIndex, times: pd.DatetimeIndex, interval: pd.Timedelta) -> Integers:
    days, own_days = wall_ticks(dates) // _DAY, np.maximum.accumulate(wall_ticks(times) // _DAY)
    last = own_days.searchsorted(days, "right") - 1  # the last candle to open by the end of each day
    if interval >= DAY:
        is_known = days < np.maximum(wall_ticks(closing_times(times, interval)) // _DAY, own_days + 1)[last]
    else:
        is_known = (own_days[last] == days) & _ends_its_day(times, interval)[last]
    rows: Integers = last + 1 - (is_known & (last >= 0))
    if dates.tz is not None:  # a day of another zone may go on after the candles' own
        midnights = dates.tz_localize(None) + DAY
        ends, own_ends = (ticks(first_instants(midnights, zone).as_unit("us")) for zone in (dates.tz, times.tz))
        rows = np.where(ends == own_ends, rows, np.maximum(rows, _first_closes(ends, times, interval)))
    return rows


def _ends_its_day(times: pd.DatetimeIndex, interval: pd.Timedelta) -> Any:
    """Whether each candle, if it is the last of its day, ends it: an outage or the end of the data does not."""
    reaches_midnight = wall_ticks(times) % _DAY + _microseconds(interval) >= _DAY
    return reaches_midnight | (SessionTables(times, interval, (None,)).endings[0] & SESSION_ENDS > 0)


def aligned(values: Any, rows: Integers, times: pd.DatetimeIndex) -> Any:
    """A Series or DataFrame in time's order, with its `first_rows`, as one row a candle: the latest that shows.

    Before its first row it holds NaN, or False where it is boolean.
    """
    latest = rows.searchsorted(np.arange(len(times)), "right") - 1
    spread = values.reset_index(drop=True).reindex(latest).set_axis(times)
    if latest[0] >= 0:
        return spread
    if values.ndim == 1:
        return spread.eq(True) if values.dtype == bool else spread
    flags = np.flatnonzero(values.dtypes == np.dtype(bool))
    if len(flags):
        spread.isetitem(flags, spread.iloc[:, flags].eq(True))
    return spread


def rows_were_moved(given: Any, candles: pd.DataFrame) -> bool:
    """Whether rows were dropped or sorted in making `candles` of what the user gave, as far as that can be told."""
    if isinstance(given, Mapping) or isinstance(candles.columns, pd.MultiIndex):
        parts = given.values() if isinstance(given, Mapping) else [given]
        indexes = (getattr(part, "index", None) for part in parts)
        return any(isinstance(index, pd.DatetimeIndex) and not index.is_monotonic_increasing for index in indexes)
    if not isinstance(given, list | tuple) and not hasattr(given, "columns"):
        return False
    if len(given) != len(candles):
        return True
    table = given.to_pandas() if hasattr(given, "to_pandas") else pd.DataFrame(given)
    for labels in (table.index, *(pd.Index(column) for _, column in table.items())):
        if (stamps := as_times(labels)) is not None:
            return not stamps.is_monotonic_increasing
    closes = candles["close"].to_numpy()
    return not any(np.array_equal(pd.to_numeric(column, errors="coerce"), closes) for _, column in table.items())

"""An exchange's sessions, from exchange_calendars, and the periods that follow them."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import first_instants, per_day, ticks, wall_ticks
from tapewalk.common.validation import nearest
from tapewalk.data.intervals import DAY, interval_of
from tapewalk.data.periods import Periods, instants_like, periods_of
from tapewalk.errors import SettingError

_MARGIN = 40 * DAY


class Schedule(NamedTuple):
    days: pd.DatetimeIndex  # each session's date, without a zone
    opens: pd.DatetimeIndex  # in UTC
    closes: pd.DatetimeIndex
    zone: Any
    break_starts: pd.DatetimeIndex  # NaT for a session without a break
    break_ends: pd.DatetimeIndex


def schedule(calendar: str, times: pd.DatetimeIndex) -> Schedule:
    """The sessions of an exchange such as "XNYS" around some rising times, with its half days and holidays."""
    if not isinstance(calendar, str):
        raise SettingError(f'calendar must be the name of an exchange, such as "XNYS", not {calendar!r}')
    first, last = times[0].tz_localize(None), times[-1].tz_localize(None)
    found, lowest, highest = _schedule(
        calendar, (first - _MARGIN).year // 10 * 10, (last + _MARGIN).year // 10 * 10 + 9
    )
    if first < lowest or last >= highest + DAY:
        raise SettingError(
            f"the calendar {calendar} runs from {lowest:%Y-%m-%d} to {highest:%Y-%m-%d}, "
            f"but the candles from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
        )
    return found


@functools.lru_cache(maxsize=32)
def _schedule(name: str, first_year: int, last_year: int) -> tuple[Schedule, pd.Timestamp, pd.Timestamp]:
    """Whole decades, so that parts of one run's candles share it. Also the first and last dates that it knows of."""
    import exchange_calendars

    names = {known.upper(): known for known in exchange_calendars.get_calendar_names()}
    if name.upper() not in names:
        hint = f"did you mean {match!r}?" if (match := nearest(name, names.values())) else 'New York\'s is "XNYS"'
        raise SettingError(f"exchange_calendars has no calendar {name!r}; {hint}")
    start, end = pd.Timestamp(first_year, 1, 1), pd.Timestamp(last_year, 12, 31)
    try:
        own = exchange_calendars.get_calendar(names[name.upper()], start, end)
    except ValueError:  # some exchanges' holidays are known for some years only
        own = exchange_calendars.get_calendar(names[name.upper()])
        start, end = max(start, own.bound_min() or start), min(end, own.bound_max() or end)
        if start < end:
            own = exchange_calendars.get_calendar(own.name, start, end)
        else:
            start, end = own.bound_min() or own.first_session, own.bound_max() or own.last_session
    opens, closes, *breaks = map(pd.DatetimeIndex, (own.opens, own.closes, own.break_starts, own.break_ends))
    return Schedule(own.sessions, opens, closes, own.tz, *breaks), start, end


def trading_days(times: pd.DatetimeIndex, calendar: str) -> Integers:
    """The date of each candle's session, in days since 1970.

    Daily candles keep their own dates, and those before or after the session that of the exchange's clocks.
    """
    sessions = schedule(calendar, times)
    if _are_dates(times):
        return wall_ticks(times) // per_day(times)
    days = wall_ticks(times.tz_convert(sessions.zone)) // per_day(times)
    dates, opens, closes = _in_ticks(sessions, times)
    session = np.maximum(opens.searchsorted(ticks(times), "right") - 1, 0)
    is_within = (opens[session] <= ticks(times)) & (ticks(times) < closes[session])
    days = np.maximum.accumulate(np.where(is_within, dates[session], days))
    _refuse_outside(is_within, times, calendar)
    return days


def _refuse_outside(is_within: Any, times: pd.DatetimeIndex, calendar: str) -> None:
    if len(times) > 100 and not is_within.any():
        raise SettingError(f"no candle lies in a session of {calendar}; check the calendar, and the data's `timezone`")


def _are_dates(times: pd.DatetimeIndex) -> bool:
    return interval_of(times) >= DAY if len(times) > 2 else bool(times.tz_localize(None).is_normalized)


def _in_ticks(sessions: Schedule, times: pd.DatetimeIndex) -> tuple[Integers, Integers, Integers]:
    """The sessions' dates in days, and their opens and closes in the unit of `times`."""
    dates = ticks(sessions.days) // per_day(sessions.days)
    return dates, ticks(sessions.opens.as_unit(times.unit)), ticks(sessions.closes.as_unit(times.unit))


def session_periods(times: pd.DatetimeIndex, length: pd.Timedelta, calendar: str) -> Periods:
    """Periods that follow sessions. Each ends when trading in it does, so a week at the close of its last session.

    Those shorter than a day count from the open, and the close cuts one short. Longer ones are stamped by their dates.
    """
    if length < DAY:
        return _parts_of_sessions(times, length, calendar)
    day, (dates, _, closes) = per_day(times), _in_ticks(schedule(calendar, times), times)
    days = instants_like(times, trading_days(times, calendar) * day).tz_convert("UTC")
    first, starts, ends = periods_of(days, length)
    last = np.maximum(dates.searchsorted(ticks(ends) // day) - 1, 0)
    if _are_dates(times):
        ends = first_instants(pd.DatetimeIndex((dates[last] + 1).astype("M8[D]")).as_unit(times.unit), times.tz)
    else:
        ends = instants_like(times, closes[last])
    return Periods(first, first_instants(starts.tz_localize(None), times.tz).rename("time"), ends)


def _parts_of_sessions(times: pd.DatetimeIndex, length: pd.Timedelta, calendar: str) -> Periods:
    instants, (dates, opens, closes) = ticks(times), _in_ticks(schedule(calendar, times), times)
    size = length // pd.Timedelta(1, unit=times.unit)
    latest = np.maximum(opens.searchsorted(instants, "right") - 1, 0)
    is_within = (opens[latest] <= instants) & (instants < closes[latest])
    _refuse_outside(is_within, times, calendar)
    following = np.minimum(latest + (opens[latest] <= instants), len(opens) - 1)
    is_early = ~is_within & (trading_days(times, calendar) >= dates[following])
    anchors = np.where(is_within, opens[latest], np.where(is_early, opens[following], closes[latest]))
    starts = anchors + (instants - anchors) // size * size
    ends = np.minimum(starts + size, np.where(is_within, closes[latest], opens[following]))
    # Where the hours after one session meet those before the next, their periods would overlap.
    first = np.flatnonzero(np.append(True, starts[1:] != starts[:-1]))
    starts, ends = starts[first], np.maximum(ends[first], instants[first] + 1)
    starts[1:] = np.where(starts[1:] <= instants[first[1:] - 1], instants[first[1:]], starts[1:])
    return Periods(first, instants_like(times, starts), instants_like(times, ends))

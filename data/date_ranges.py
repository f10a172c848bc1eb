"""The `from` and `to` of a download or a file."""

import datetime
import re

import pandas as pd

from tapewalk.common.times import first_instants
from tapewalk.data.intervals import DAY, MONTH, WEEK, calendar_step, interval_of
from tapewalk.errors import DataError, SettingError

Moment = str | datetime.date

_FRIDAY = 4


class OutsideSpan(DataError):
    """No candle lies between `from` and `to`."""


def span_of(
    start: Moment | None, end: Moment | None, zone: datetime.tzinfo | str | None
) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """The first instant of a span and the first after it. A date, month or year that ends it is included whole."""
    first = None if start is None else _instant(start, "from", zone)
    stop = None if end is None else _instant(end, "to", zone)
    if first is not None and stop is not None and first >= stop:
        raise SettingError(f"`from` ({start}) must be before `to` ({end})")
    return first, stop


def closed_by(times: pd.DatetimeIndex, stop: pd.Timestamp) -> int:
    """How many candles have closed by a time. One that is still open then would tell what came later."""
    count = int(times.searchsorted(stop))
    if count == 0 or len(times) < 2:
        return count
    length, opened = interval_of(times), times[count - 1]
    wall = opened.tz_localize(None)
    if length < DAY:
        return count - (opened + length > stop)
    if length == DAY:  # a session ends with its date, whatever hour it is stamped at
        end = (wall if times.day_of_week.nunique() == 7 else wall.normalize()) + DAY
    elif length % MONTH:  # a week that is stamped on its Friday, or a month at its end, has closed by then
        end = wall + (DAY if length == WEEK and wall.day_of_week == _FRIDAY else length)
    else:
        end = wall + (DAY if wall.day > 24 else calendar_step(length))
    return count - (first_instants(end, times.tz) > stop)


def _instant(moment: Moment, name: str, zone: datetime.tzinfo | str | None) -> pd.Timestamp:
    text = str(moment).strip()
    try:
        if not re.match(r"\d{4}($|[-/.]|\d{4}$)", text):  # only with the year first is a date unambiguous
            raise ValueError(text)
        time = pd.Timestamp(text)
        if name == "to" and re.fullmatch(r"[\d/.-]+", text):
            time = (pd.Period(text) + 1).start_time
    except ValueError:
        raise SettingError(f"`{name}` is {text!r}; write a date as 2024-01-31, or a time as 2024-01-31T09:30") from None
    return time if time.tz else first_instants(time, zone)

"""The `from` and `to` of a download or a file."""

import datetime
import re

import pandas as pd

from tapewalk.common.times import first_instants
from tapewalk.errors import SettingError

Moment = str | datetime.date


def span_of(
    start: Moment | None, end: Moment | None, zone: datetime.tzinfo | str | None
) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """The first instant of a span and the first after it. A date, month or year that ends it is included whole."""
    first = None if start is None else _instant(start, "from", zone)
    stop = None if end is None else _instant(end, "to", zone)
    if first is not None and stop is not None and first >= stop:
        raise SettingError(f"`from` ({start}) must be before `to` ({end})")
    return first, stop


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

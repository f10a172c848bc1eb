"""The dates on which many exchanges close, or close early. Only on these is a closure taken to be known in advance."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers

_FIXED = ((1, 1), (5, 1), (6, 18), (6, 19), (7, 3), (7, 4), (7, 5), (12, 24), (12, 25), (12, 26), (12, 31))
# A month, a weekday, and how many such days lie between the month's start and it.
_MOVING = ((1, "Mon", 2), (2, "Mon", 2), (6, "Mon", -1), (9, "Mon", -1), (9, "Mon", 0), (11, "Thu", 3))
_AROUND_EASTER = (-3, -2, 1)


@functools.lru_cache(maxsize=16)
def _holidays(first_year: int, last_year: int) -> Integers:
    """Days since 1970, by holiday and year."""
    years = np.arange(first_year - 1970, last_year - 1969).astype("M8[Y]")

    def start_of(month: int) -> Any:
        return (years.astype("M8[M]") + (month - 1)).astype("M8[D]")

    easters = np.array([(pd.Timestamp(year) + pd.offsets.Easter()).date() for year in years], "M8[D]")
    fixed = [start_of(month) + (day - 1) for month, day in _FIXED]
    moving = [np.busday_offset(start_of(month), count, "forward", weekday) for month, weekday, count in _MOVING]
    after_thanksgiving = moving[-1] + 1
    return np.array([*fixed, *moving, after_thanksgiving, *(easters + days for days in _AROUND_EASTER)]).view(np.int64)


def common_holidays(dates: Integers) -> Integers:
    """Those of the years of some rising dates, and of the next: a row for each holiday."""
    first, last = dates[[0, -1]].astype("M8[D]").astype("M8[Y]").view(np.int64) + 1970
    return _holidays(int(first), int(last) + 1)


def closed_holidays(dates: Integers) -> Integers:
    """The common holidays that some trading dates lack; after the last date, those that they last lacked."""
    closed = []
    for days in common_holidays(dates):
        past = days[(dates[0] < days) & (days < dates[-1]) & np.is_busday(days.astype("M8[D]"))]
        is_closed = dates[dates.searchsorted(past)] != past
        closed.append(past[is_closed])
        if is_closed[-1:].any():
            closed.append(days[days > dates[-1]])
    return np.concatenate(closed)

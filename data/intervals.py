"""How long a candle lasts."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.times import ticks
from tapewalk.errors import DataError, SettingError

Interval = str | datetime.timedelta

DAY = pd.Timedelta(days=1)
WEEK = 7 * DAY
MONTH = pd.Timedelta(seconds=2_629_746)  # a twelfth of the mean year: it stands for the calendar month
_UNITS = {
    ("y", "yr", "year"): 12 * MONTH,
    ("mo", "mon", "month"): MONTH,
    ("w", "wk", "week"): WEEK,
    ("d", "day"): DAY,
    ("h", "hr", "hour"): pd.Timedelta(hours=1),
    ("m", "min", "minute"): pd.Timedelta(minutes=1),
    ("s", "sec", "second"): pd.Timedelta(seconds=1),
    ("ms",): pd.Timedelta(milliseconds=1),
}
_LENGTHS = {name: length for names, length in _UNITS.items() for name in names}
_SAMPLE = 4096


def parse_interval(interval: Interval, *, allow_zero: bool = False) -> pd.Timedelta:
    """The length of "30s", "15m", "4h", "1d", "1w" or "1mo". "1M" is a month, as on exchanges."""
    length = None
    if isinstance(interval, datetime.timedelta):
        length = pd.Timedelta(interval)
    elif isinstance(interval, str) and (match := re.fullmatch(r"\s*(\d{0,9})\s*([A-Za-z]+)\s*", interval)):
        count, unit = int(match[1] or 1), match[2]
        if unit == "M" and count not in (1, 3, 6, 12):
            raise SettingError(f"interval {interval!r} is unclear: write {count}m for minutes or {count}mo for months")
        unit = "mo" if unit == "M" else unit.lower()
        one = _LENGTHS.get(unit) or (_LENGTHS.get(unit.removesuffix("s")) if len(unit) > 2 else None)
        if one is not None and count <= 1200 * MONTH / one:
            length = count * one
    if length is None or length < pd.Timedelta(0) or not (length or allow_zero):
        raise SettingError(
            f"{interval!r} is not an interval: write a whole number and a unit, as in 15m, 4h, 1d, 1w, 1mo"
        )
    return length


def format_interval(length: pd.Timedelta) -> str:
    """The text that `parse_interval` reads as `length`."""
    return next((f"{length // one}{names[0]}" for names, one in _UNITS.items() if not length % one), str(length))


def calendar_step(length: pd.Timedelta) -> Any:
    """What moves a time on by `length`: calendar months where it stands for them."""
    return length if length % MONTH else pd.DateOffset(months=length // MONTH)


def interval_of(index: pd.Index) -> pd.Timedelta:
    """The commonest step between opening times, so holes, nights and weekends do not count.

    A day is 24 hours, whatever daylight saving does, and calendar months give `parse_interval("1mo")`.
    """
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        raise DataError("the interval of candles cannot be told from fewer than two times")
    times = ticks(index)
    rows = np.linspace(0, len(times) - 2, min(len(times) - 1, _SAMPLE)).astype(np.intp)
    steps, counts = np.unique(times[rows + 1] - times[rows], return_counts=True)
    step = pd.Timedelta(int(steps[counts.argmax()]), unit=index.unit)
    months, days = round(step / MONTH), round(step / DAY)
    if months and abs(step - months * MONTH) < 3 * DAY and steps[0] * 1.3 > steps[counts.argmax()]:
        return step if len(steps) == 1 and len(rows) > 2 and months < 12 else months * MONTH
    return days * DAY if days and abs(step - days * DAY) <= DAY / 24 else step

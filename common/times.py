"""Times as integers: ticks since 1970 in an index's own unit, by UTC or by the clock on the wall."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers, frozen

T = TypeVar("T", pd.Timestamp, pd.DatetimeIndex)

SECONDS_A_DAY = 86_400
DAYS_A_YEAR = 365.25
_MANY = 20_000  # times
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def ticks(index: pd.Index) -> Integers:
    """The instants, read-only and without a copy."""
    return frozen(index.array.view(np.int64), np.int64)


def wall_ticks(index: pd.DatetimeIndex) -> Integers:
    """What the zone's clocks showed."""
    instants = ticks(index)
    if index.tz is None or str(index.tz) == "UTC":
        return instants
    day = per_day(index)
    if (
        len(index) < _MANY
        or (last := int(instants.max()) // day) - (first := int(instants.min()) // day) > len(index) // 20
    ):
        return ticks(index.tz_localize(None))
    # pandas looks up each time's offset. A day that ends with the offset that it began with needs only that one.
    midnights = pd.DatetimeIndex((np.arange(first, last + 2) * day).view(f"M8[{index.unit}]"), tz="UTC")
    offsets = ticks(midnights.tz_convert(index.tz).tz_localize(None)) - ticks(midnights)
    days = instants // day - first
    wall = instants + offsets.take(days)
    if (changes := np.diff(offsets) != 0).any():
        rows = np.flatnonzero(changes.take(days))
        wall[rows] = ticks(index[rows].tz_localize(None))
    return frozen(wall, np.int64)


def per_second(index: pd.DatetimeIndex) -> int:
    return _TICKS_A_SECOND[index.unit]


def per_day(index: pd.DatetimeIndex) -> int:
    return SECONDS_A_DAY * per_second(index)


def civil_date(days: int) -> tuple[int, int, int]:
    """Year, month and day, from days since 1970. Years that begin in March have their leap days last."""
    cycles, left = divmod(days + 719_468, 146_097)
    centuries = min(left // 36_524, 3)
    fours, left = divmod(left - centuries * 36_524, 1_461)
    years = min(left // 365, 3)
    left -= years * 365
    month = (5 * left + 2) // 153  # five months from March take 153 days
    year = 400 * cycles + 100 * centuries + 4 * fours + years + (month >= 10)
    return year, (month + 2) % 12 + 1, left - (153 * month + 2) // 5 + 1


def first_instants(wall: T, zone: Any) -> T:
    """When a zone's clocks first showed these times, or passed them: daylight saving repeats some and skips others."""
    return _in_zone(wall, zone, is_summer=True)


def last_instants(wall: T, zone: Any) -> T:
    """As `first_instants`, but of a repeated time the later."""
    return _in_zone(wall, zone, is_summer=False)


def _in_zone(wall: T, zone: Any, is_summer: bool) -> T:
    ambiguous: Any = np.full(len(wall), is_summer) if isinstance(wall, pd.DatetimeIndex) else is_summer
    return wall.tz_localize(zone, ambiguous=ambiguous, nonexistent="shift_forward")

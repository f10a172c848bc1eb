"""Time zones: the caller's, and the one that a file's UTC offsets point to."""

import datetime
import zoneinfo
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import per_day, per_second, ticks, wall_ticks
from tapewalk.errors import SettingError

_EXCHANGE_ZONES = (
    "America/New_York",
    "America/Chicago",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Helsinki",
    "Australia/Sydney",
)
_SAMPLE = 2000
ZONE_ASSUMED = "zone_assumed"  # a key of the `attrs` of values read from a file that names no zone


def zone_named(name: str) -> datetime.tzinfo:
    """The zone for "America/New_York", "UTC" or "+02:00"."""
    try:
        if not name.startswith("dateutil/") and (zone := pd.Timestamp(0, tz=name).tzinfo):
            return zone
    except (KeyError, ValueError, OSError):
        pass
    raise SettingError(f"`timezone` {name!r} is not known: write a name such as America/New_York or UTC, or +02:00")


def written_times(values: "pd.Series[Any] | pd.DataFrame") -> pd.Index:
    """The index of dated values, without a zone if their file named none. Such times follow the candles."""
    index = values.index
    if isinstance(index, pd.DatetimeIndex) and values.attrs.get(ZONE_ASSUMED) and str(index.tz) == "UTC":
        return index.tz_localize(None)
    return index


def offsets_of(index: pd.DatetimeIndex) -> Integers:
    """Seconds ahead of UTC."""
    return (wall_ticks(index) - ticks(index)) // per_second(index)


def in_zone_of(instants: pd.DatetimeIndex, offsets: Integers) -> pd.DatetimeIndex:
    """The instants in a zone whose clocks show what the file wrote, so that dates and weekdays stay the file's."""
    if not offsets.any() or (len(instants) > 2 and not (ticks(instants) % per_day(instants)).any()):
        # Candles of whole UTC days keep those dates, in whatever zone they were exported.
        return instants.tz_convert("UTC")
    if (offsets == offsets[0]).all():
        return instants.tz_convert(datetime.timezone(datetime.timedelta(seconds=int(offsets[0]))))
    changes = np.flatnonzero(np.diff(offsets))[:_SAMPLE]
    rows = np.concatenate([changes, changes + 1])
    for name in _zone_names():
        if all((offsets_of(instants[part].tz_convert(name)) == offsets[part]).all() for part in (rows, slice(None))):
            return instants.tz_convert(name)
    return instants.tz_convert("UTC")


def _zone_names() -> Iterator[str]:
    yield from _EXCHANGE_ZONES
    yield from sorted(name for name in zoneinfo.available_timezones() if "/" in name)

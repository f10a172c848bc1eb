"""The periods of the clock and the calendar that times fall in."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import first_instants, per_second, ticks, wall_ticks
from tapewalk.data.intervals import MONTH, WEEK
from tapewalk.errors import SettingError

_FIRST_MONDAY = 4 * 86_400  # of 1970, in seconds


class Periods(NamedTuple):
    """The periods that hold at least one of some rising times."""

    first_rows: Integers
    starts: pd.DatetimeIndex
    ends: pd.DatetimeIndex


def periods_of(times: pd.DatetimeIndex, length: pd.Timedelta) -> Periods:
    """Periods by the clocks of the times' zone. Weeks start on Monday."""
    second, instants, wall = per_second(times), ticks(times), wall_ticks(times)
    size, rest = divmod(length.as_unit("us") // pd.Timedelta(1, "us") * second, 10**6)
    if rest:
        raise SettingError(f"times in whole seconds cannot make candles of {length}")
    if 3600 * second % size == 0:  # by the instant, so that an hour that daylight saving repeats stays two hours
        starts = _distinct(instants - wall % size)
        edges = np.concatenate([starts, starts + size])
    else:
        if length % MONTH:
            origin = 0 if length % WEEK else _FIRST_MONDAY * second
            edges = _with_next(_distinct((wall - origin) // size)) * size + origin
        else:
            days = _distinct(wall // (86_400 * second)).astype("M8[D]")
            months = _with_next(_distinct(days.astype("M8[M]").astype(np.int64) // (length // MONTH)))
            edges = (months * (length // MONTH)).astype("M8[M]").astype(f"M8[{times.unit}]").view(np.int64)
        local = pd.DatetimeIndex(edges.view(f"M8[{times.unit}]"))
        edges = ticks(first_instants(local, times.tz))
    edges = _distinct(np.sort(edges, kind="stable"))
    rows = instants.searchsorted(edges)
    held = np.flatnonzero(np.diff(rows))
    return Periods(rows[held], instants_like(times, edges[held]), instants_like(times, edges[held + 1]))


def instants_like(times: pd.DatetimeIndex, instants: Integers) -> pd.DatetimeIndex:
    """Instants in the unit and zone of `times`."""
    return pd.DatetimeIndex(instants.view(f"M8[{times.unit}]"), tz="UTC", name="time").tz_convert(times.tz)


def _distinct(values: Any) -> Integers:
    """Without the values that repeat the one before."""
    distinct: Integers = values[np.append(True, values[1:] != values[:-1])]
    return distinct


def _with_next(numbers: Integers) -> Integers:
    # Two further periods, as a clock that was put back may show a period that has already ended.
    return np.unique(np.concatenate([numbers, numbers + 1, numbers + 2]))

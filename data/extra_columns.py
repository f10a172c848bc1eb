"""Joining a second file's values to candles, each only from the time it was known."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.times import last_instants
from tapewalk.data.candles import as_candles
from tapewalk.data.checks import FIELDS
from tapewalk.data.column_names import role_of
from tapewalk.data.intervals import MONTH, Interval, parse_interval
from tapewalk.data.timezones import offsets_of
from tapewalk.errors import DataError


def join_extra(candles: pd.DataFrame, values: pd.DataFrame | pd.Series, *, lag: Interval) -> pd.DataFrame:
    """The candles with `values` as further columns, each value from the first candle that opens once it is known.

    A value is known `lag` after its time. It stays until the next one, and is NaN before the first. Times without a
    zone are read in UTC or in the candles' zone, whichever makes them later.
    """
    candles = as_candles(candles)
    if isinstance(values, pd.Series):
        values = values.to_frame(values.name or "extra")
    if not isinstance(values.index, pd.DatetimeIndex) or values.index.hasnans or values.index.has_duplicates:
        raise DataError("the values to join need a DatetimeIndex, with each time once")
    _refuse_taken(candles, [str(name) for name in values.columns])
    if values.index.tz is None:
        values = values.set_axis(last_instants(values.index, later_zone(pd.DatetimeIndex(candles.index))))
    values = values.sort_index(kind="stable").astype(np.float64).ffill()
    length = parse_interval("0s" if lag in (0, "0") else lag, allow_zero=True)
    delay: Any = length if length % MONTH else pd.DateOffset(months=length // MONTH)
    times = pd.DatetimeIndex(values.index)
    known = (times.tz_convert("UTC") + delay) if length % MONTH or not length else _months_later(times, delay)
    opens = pd.DatetimeIndex(candles.index).tz_convert("UTC")
    latest = known.as_unit("us").searchsorted(opens.as_unit("us"), side="right") - 1
    if latest[-1] < 0:
        raise DataError(f"no value is known by the last candle ({opens[-1]}): the first is known at {known.min()}")
    joined = np.where(latest[:, None] >= 0, values.to_numpy()[latest], np.nan)
    return pd.concat([candles, pd.DataFrame(joined, index=candles.index, columns=values.columns)], axis=1)


def later_zone(times: pd.DatetimeIndex) -> str:
    """Of UTC and the zone of `times`, the one whose clocks lag. A value that is read in it is never known too soon."""
    return str(times.tz) if offsets_of(times[:1])[0] < 0 else "UTC"


def _months_later(times: pd.DatetimeIndex, delay: pd.DateOffset) -> pd.DatetimeIndex:
    local = last_instants(times.tz_localize(None) + delay, times.tz)
    # 30 and 31 January both become the end of February, and must stay in order.
    return pd.DatetimeIndex(pd.Series(local.tz_convert("UTC")).cummax())


def _refuse_taken(candles: pd.DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name in candles.columns or name.lower() in FIELDS or role_of(name) == "adj_close":
            raise DataError(f"the column {name!r} would pass for one of the candles' own; give it another `name`")

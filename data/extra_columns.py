"""Joining a second file's values to candles, each only from the time it was known."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import last_instants
from tapewalk.data.adjustments import RESERVED
from tapewalk.data.checks import FIELDS
from tapewalk.data.column_names import role_of
from tapewalk.data.inputs import checked_candles
from tapewalk.data.intervals import MONTH, Interval, calendar_step, parse_interval
from tapewalk.data.portfolio import Candles, assets_of, with_fields
from tapewalk.data.readers.facts import WIDE, read_facts, read_times
from tapewalk.data.readers.known_times import known_column, with_last_days
from tapewalk.data.readers.raw_table import ReadOptions, table_of
from tapewalk.data.timezones import offsets_of, written_times
from tapewalk.errors import DataError, SettingError

_lags: ContextVar[list[pd.Timedelta] | None] = ContextVar("lags", default=None)


@contextlib.contextmanager
def lags_used() -> Iterator[list[pd.Timedelta]]:
    """Gathers the `lag` of each join within the block."""
    found: list[pd.Timedelta] = []
    token = _lags.set(found)
    try:
        yield found
    finally:
        _lags.reset(token)


def join_extra(candles: Candles, values: Any, *, lag: Interval | None = None, name: str | None = None) -> pd.DataFrame:
    """The candles with `values` as further columns, each value from the first candle that opens once it is known.

    A value is known `lag` after its time. It stays until the next one, and is NaN before the first. Times without a
    zone are read in UTC or in the candles' zone, whichever makes them later. The time of a month or another period is
    its last day.

    For a portfolio, `values` may be by asset, as a frame or a file: a row for each time and ticker, or a column for
    each ticker and a `name`. A row for each ticker, without times, needs no `lag`.
    """
    frame, values = checked_candles(candles, contracts=True), with_last_days(values)
    if isinstance(frame.columns, pd.MultiIndex):
        if isinstance(values, pd.Series) and isinstance(values.index, pd.DatetimeIndex):
            values = values.to_frame(values.name or "extra")
        elif isinstance(values, Mapping | pd.Series) and getattr(values, "index", pd.Index([])).nlevels == 1:
            values = pd.Series(values).rename_axis("symbol").rename(name or getattr(values, "name", None) or "extra")
        return join_facts(frame, read_facts(values, ReadOptions()), lag, name)
    if isinstance(values, str | os.PathLike):
        raise DataError("read the file first, with read_series")
    if isinstance(values, pd.Series):
        values = values.to_frame(name or values.name or "extra")
    if isinstance(values.index, pd.DatetimeIndex):
        values = _by_publication(values)
    if not isinstance(values.index, pd.DatetimeIndex) or values.index.hasnans or values.index.has_duplicates:
        raise DataError("the values to join need a DatetimeIndex, with each time once")
    _refuse_taken(frame, [str(name) for name in values.columns])
    values = values.set_axis(written_times(values)).sort_index(kind="stable")
    columns = [
        pd.Series(_known(_numbers_or_text(own).to_frame(), frame.index, lag)[:, 0], frame.index, name=label)
        for label, own in values.items()
    ]
    joined = pd.concat([frame, *columns], axis=1)
    joined.attrs = frame.attrs
    return joined


def _by_publication(values: pd.DataFrame) -> pd.DataFrame:
    """Dated by the column that says when each row was published, if there is one."""
    table, options = table_of(values), ReadOptions()
    if position := known_column(table, options, 0)[0]:  # the index is the table's first column
        return values.drop(columns=values.columns[position - 1]).set_axis(read_times(table, options, position))
    return values


def _numbers_or_text(values: "pd.Series[Any]") -> "pd.Series[Any]":
    try:
        return values.astype(np.float64)
    except ValueError:
        return values.astype(object)


def join_facts(
    panel: pd.DataFrame, fields: Mapping[str, pd.DataFrame], lag: Interval | None, name: str | None
) -> pd.DataFrame:
    """A panel with what `read_facts` gives as further fields. Columns that are no asset's hold for all assets."""
    assets = assets_of(panel)
    if WIDE in fields and not fields[WIDE].columns.isin(assets).any():
        tables = _known(fields[WIDE], panel.index, lag).T
        found = {
            str(own): np.tile(row, (len(assets), 1)) for own, row in zip(fields[WIDE].columns, tables, strict=True)
        }
    elif WIDE in fields and name is None:
        raise SettingError("values with a column for each asset need a `name`, such as earnings")
    else:
        if not (listed := next(iter(fields.values())).columns).isin(assets).any():
            raise DataError(f"the values name none of the assets: they have {listed[0]}, and the candles {assets[0]}")
        found = {
            field: np.ascontiguousarray(_known(own.reindex(columns=assets), panel.index, lag).T)
            for field, own in fields.items()
        }
    if name is not None:
        found = {name if len(found) == 1 else f"{name}_{field}": table for field, table in found.items()}
    _refuse_taken(panel, list(found))
    return with_fields(panel, found)


def _known(values: pd.DataFrame, times: pd.Index, lag: Interval | None) -> Any:
    """At each candle, each column's latest value that is known."""
    latest = np.zeros(len(times), np.int64)
    if isinstance(values.index, pd.DatetimeIndex):
        latest = _latest_rows(values.index, pd.DatetimeIndex(times), lag)
    return np.where(latest[:, None] >= 0, values.ffill().to_numpy()[latest], np.nan)


def _latest_rows(times: pd.DatetimeIndex, opens: pd.DatetimeIndex, lag: Interval | None) -> Integers:
    """For each candle, the last of some rising times that is known when it opens; -1 for none."""
    if lag is None:
        raise SettingError('say with `lag` how long after its time a value was known, such as lag="1d"')
    if times.tz is None:
        # In the zone whose clocks lag, a value is never known too soon.
        times = last_instants(times, opens.tz if offsets_of(opens[:1])[0] < 0 else "UTC")
    length = parse_interval("0s" if lag in (0, "0") else lag, allow_zero=True)
    if (lags := _lags.get()) is not None:
        lags.append(length)
    delay = calendar_step(length)
    known = (times.tz_convert("UTC") + length) if length % MONTH or not length else _months_later(times, delay)
    latest = known.as_unit("us").searchsorted(opens.tz_convert("UTC").as_unit("us"), side="right") - 1
    if latest[-1] < 0:
        raise DataError(f"no value is known by the last candle ({opens[-1]}): the first is known at {known.min()}")
    return np.asarray(latest, np.int64)


def _months_later(times: pd.DatetimeIndex, delay: pd.DateOffset) -> pd.DatetimeIndex:
    local = last_instants(times.tz_localize(None) + delay, times.tz)
    # 30 and 31 January both become the end of February, and must stay in order.
    return pd.DatetimeIndex(pd.Series(local.tz_convert("UTC")).cummax())


def _refuse_taken(candles: pd.DataFrame, names: Sequence[str]) -> None:
    for name in names:
        is_taken = name in candles.columns.get_level_values(0) or name.lower() in FIELDS or name in RESERVED
        if is_taken or role_of(name) == "adj_close":
            raise DataError(f"the column {name!r} would pass for one of the candles' own; give it another `name`")

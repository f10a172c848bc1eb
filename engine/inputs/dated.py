"""Numbers by time, as users give them."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tapewalk.common.times import first_instants
from tapewalk.common.validation import is_number
from tapewalk.data.column_names import key
from tapewalk.data.timezones import written_times
from tapewalk.errors import DataError, LookAheadError, SettingError

if TYPE_CHECKING:
    from tapewalk.data.readers.raw_table import ReadOptions


def dated_numbers(name: str, values: Any, zone: Any, may_lack: bool = False) -> "pd.Series[float]":
    """Finite numbers on rising times in a zone, which times without one are in. `may_lack` drops empty values."""
    try:
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if not isinstance(values, pd.Series | Mapping):
            raise TypeError(f"give a Series or a dict, not {type(values).__name__}")
        series = values if isinstance(values, pd.Series) else pd.Series(dict(values))
        times = written_times(series)
        if isinstance(times, pd.PeriodIndex):
            times = times.to_timestamp()
        if not isinstance(times, pd.DatetimeIndex):
            if any(map(is_number, times)):
                raise TypeError("its keys are numbers")
            written: list[Any] = [pd.Timestamp(time) for time in times]
            stamps = (first_instants(time, zone) if time.tz is None else time for time in written)
            times = pd.DatetimeIndex([time.tz_convert("UTC") for time in stamps], tz="UTC")
        times = first_instants(times, zone) if times.tz is None else times.tz_convert(zone)
        series = pd.Series(series.to_numpy(float, na_value=np.nan), times)
    except (TypeError, ValueError) as error:
        raise SettingError(f"{name} must map times to numbers: {error}") from error
    series = series.dropna() if may_lack else series
    if (bad := ~np.isfinite(series.to_numpy()) | series.index.isna()).any():
        raise SettingError(f"{name} has no finite number, or no time, at {series.index[bad.argmax()]}")
    return series if series.index.is_monotonic_increasing else series.sort_index(kind="stable")


def by_name(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """A column for each asset or currency, also from a long table with a row for each time and name."""
    if table.index.nlevels == 1 and not any(kind.kind in "OM" for kind in table.dtypes):
        return table
    from tapewalk.data.readers.raw_table import ReadOptions

    try:
        return read_by_name(table, ReadOptions())
    except DataError as error:
        raise SettingError(f"{name}: {error}") from None


def read_by_name(source: Any, options: "ReadOptions", column: str | None = None) -> pd.DataFrame:
    """The same from a file or a frame. `column` chooses among a long table's numbers."""
    from tapewalk.data.readers.facts import WIDE, read_facts, read_table

    if options.columns is None and "currency" in map(key, read_table(source, options).names):
        options = replace(options, columns={"symbol": "currency"})
    fields = read_facts(source, options)
    if WIDE in fields:
        return fields[WIDE]
    numbers = [name for name, own in fields.items() if all(kind.kind == "f" for kind in own.dtypes)]
    chosen = [name for name in numbers if (key(name) == key(column) if column else key(name).endswith("rate"))]
    if len(chosen := chosen if chosen or column else numbers) != 1:
        raise DataError(f"choose one of {', '.join(map(repr, numbers))} as the `column` of rates")
    return fields[chosen[0]]


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Says which setting could not be aligned to the candles."""
    try:
        yield
    except LookAheadError as error:
        raise SettingError(f"{name} {error}") from None


def span_of(times: pd.Index) -> str:
    return f"from {times[0]} to {times[-1]}" if len(times) else "empty"

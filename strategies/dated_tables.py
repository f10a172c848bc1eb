"""A table by time and asset that a strategy is given, matched to the candles."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.frames import without_frequency
from tapewalk.common.times import ticks
from tapewalk.common.validation import suggest
from tapewalk.data.intervals import format_interval
from tapewalk.data.readers.known_times import with_last_days
from tapewalk.engine.alignment import as_times, first_rows, times_of
from tapewalk.engine.period_prices import period_foreseen
from tapewalk.errors import DataError, LookAheadError, SettingError

if TYPE_CHECKING:
    Table = pd.DataFrame | pd.Series[Any] | Mapping[str, float] | Path | str
else:
    Table = Path  # a spec checks a parameter against its annotation, and can only name a file

_SHORTEST_WAIT = pd.Timedelta(days=7)  # markets close for as long


class Rows(NamedTuple):
    """The rows of a table that show by the last candle, in the order of time."""

    candles: Integers  # at whose close each first shows
    values: Floats  # a column for each asset, in the candles' order; 0 where the table has none
    assets: int  # how many of them the table names


def rows_of(table: Any, name: str, candles: pd.DataFrame, sparse: bool) -> Rows:
    """`name` is the parameter's, for messages."""
    times = pd.DatetimeIndex(candles.index)
    if candles.columns.nlevels > 1 and isinstance(table, Mapping | pd.Series) and _are_numbered_assets(table, candles):
        table = {str(asset): own for asset, own in table.items()}
    try:
        frame = _frame(with_last_days(table))
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    values = frame.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise DataError(f"{name} is infinite for {frame.columns[column]} at {frame.index[row]}")
    shown, order = np.zeros(len(frame), np.int64), np.arange(len(frame))
    if (stamps := times_of(frame)) is not None:
        if stamps.has_duplicates:
            raise DataError(f"{name} has two rows for {stamps[stamps.duplicated()][0]}")
        order = stamps.argsort()
        try:
            shown = first_rows(stamps[order], times, sparse or _are_scattered(stamps[order]))
        except LookAheadError as error:
            mend = "If each row is stamped with the candle at whose close it is known, pass sparse=True"
            raise LookAheadError(f"{name} {error}. {mend}") from None
        _refuse_outside(stamps[order], shown, times, name)
    count = shown.searchsorted(len(times))
    values = np.nan_to_num(values[order[:count]], copy=False)
    columns, assets = _columns(frame.columns, values.any(axis=0), name, candles)
    matched = np.zeros((count, assets))
    matched[:, columns[columns >= 0]] = values[:, columns >= 0]
    if stamps is not None and not sparse:
        _refuse_hindsight(matched, stamps[order[:count]], candles["close"], name)
    return Rows(shown[:count], matched, int(np.count_nonzero(columns >= 0)))


def _refuse_hindsight(values: Floats, stamps: pd.Index, closes: pd.Series | pd.DataFrame, name: str) -> None:
    if (length := period_foreseen(values, stamps, closes)) is not None:
        raise LookAheadError(
            f"{name} has a row every {format_interval(length)}, and each changes with the prices of the period that "
            'begins on its date, as no forecast does. resample("MS").last() dates the last price of a month by its '
            'first day: use "ME", or "W-FRI" for weeks. If each row was known at the close of its date, pass '
            "sparse=True"
        )


def _refuse_outside(stamps: pd.Index, shown: Integers, times: pd.DatetimeIndex, name: str) -> None:
    """Rows that all come after the candles, or that ended before them by more than the wait for a next row."""
    if not len(stamps) or (shown[-1] > 0 and shown[0] < len(times)):
        return
    dates = pd.DatetimeIndex(stamps.end_time if isinstance(stamps, pd.PeriodIndex) else stamps).tz_localize(None)
    wait = max([_SHORTEST_WAIT, *(dates[1:] - dates[:-1])])
    if shown[0] == len(times) or dates[-1] + wait < times[0].tz_localize(None):
        raise DataError(
            f"{name} is dated from {stamps[0]} to {stamps[-1]}, wholly outside the candles, which run from {times[0]} "
            f"to {times[-1]}. Check its dates, or pass candles that cover them. Values that hold from the start need "
            "no date: pass a dict by asset"
        )


def _frame(table: Any) -> pd.DataFrame:
    """A column for each asset, and a row for each time or one without a time."""
    if table is None:
        raise DataError("give a table with a row for each time and a column for each asset")
    if isinstance(table, Mapping):
        are_series = any(isinstance(own, pd.Series | Mapping) for own in table.values())
        table = {name: without_frequency(with_last_days(own)) for name, own in table.items()}
        table = pd.DataFrame(table) if are_series else pd.Series(table)
        if are_series and times_of(table) is None and _are_dates(table.columns):  # a row for each key
            table = with_last_days(table.T.infer_objects())
    if isinstance(table, pd.Series) and table.index.nlevels == 1:
        is_by_asset = len(table) and times_of(table) is None and table.index.dtype.kind == "O"
        return table.to_frame().T if is_by_asset else _frame(table.to_frame())
    if isinstance(table, pd.DataFrame) and table.columns.nlevels == 1:
        is_dated = table.empty or times_of(table) is not None
        if is_dated and all(kind.kind in "fiub" for kind in set(table.dtypes)):
            return table
    from tapewalk.data.readers.facts import read_facts, read_table
    from tapewalk.data.readers.parse_numbers import Numbers, refuse_signs_in_words
    from tapewalk.data.readers.raw_table import ReadOptions

    fields = read_facts(table, ReadOptions())
    numeric = {name: own for name, own in fields.items() if all(kind.kind == "f" for kind in set(own.dtypes))}
    likely = [name for name in numeric if len(numeric) == 1 or name.lower() in ("weight", "weights", "signal")]
    if len(likely) != 1:
        raise DataError(f"a long table needs one column of numbers, or one named weight; it has {', '.join(fields)}")
    if len(numeric) < len(fields) and likely[0] in (raw := read_table(table, ReadOptions())).names:
        position = raw.names.index(likely[0])
        if (values := Numbers(raw, ReadOptions(), [position]).optional(position)) is not None:
            refuse_signs_in_words(raw, values, {"short"})
    return numeric[likely[0]]


def _are_numbered_assets(table: Any, candles: pd.DataFrame) -> bool:
    """Whether its keys are names such as CRSP's permnos, which would pass for dates."""
    first = next(iter(table.keys()), None)
    return isinstance(first, int | np.integer) and str(first) in candles.columns.unique(1)


def _are_dates(labels: pd.Index) -> bool:
    return as_times(labels) is not None or bool(labels.astype(str).str.fullmatch(r"\d{4}-\d\d").all())


def _are_scattered(stamps: pd.Index) -> bool:
    """Whether times keep to no interval, so that they cannot be those of slower candles."""
    if not isinstance(stamps, pd.DatetimeIndex) or len(stamps) < 3:
        return False
    steps = np.diff(ticks(stamps))
    return bool((steps % steps.min()).astype(bool).mean() > 0.25 or np.mean(steps == steps.min()) < 0.25)


def _columns(labels: pd.Index, is_used: Any, name: str, candles: pd.DataFrame) -> tuple[Integers, int]:
    """Each column's place among the assets, or -1 for one that is no asset's and holds nothing; and their number."""
    names = labels.astype(str)
    if names.has_duplicates:
        raise DataError(f"{name} has two columns named {names[names.duplicated()][0]}")
    if candles.columns.nlevels == 1:
        if len(names) != 1:
            raise SettingError(f"{name} has {len(names)} columns, but the candles are of one asset")
        return np.zeros(1, np.int64), 1
    assets = candles.columns.unique(1)
    columns = np.asarray(assets.get_indexer(names), np.int64)
    if (unknown := names[(columns < 0) & is_used]).size:
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise SettingError(f"{name} names {unknown[0]!r}{more}, which has no candles; {suggest(unknown[0], assets)}")
    return columns, len(assets)

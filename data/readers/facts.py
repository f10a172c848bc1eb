"""Tables of anything by asset, long or wide: weights, signals, membership, earnings, sectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.data.column_names import TIMES, role_of
from tapewalk.data.readers.cleaning import texts_of
from tapewalk.data.readers.column_detection import apply_columns
from tapewalk.data.readers.formats.files import whole
from tapewalk.data.readers.known_times import known_column, last_days, period_of, with_last_days
from tapewalk.data.readers.long_tables import coded_symbols, symbol_column
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import Times, looks_like_times, refuse_side_by_side
from tapewalk.data.readers.raw_table import RawTable, ReadNotes, ReadOptions
from tapewalk.data.readers.read import read_each
from tapewalk.data.readers.wide_tables import time_columns
from tapewalk.data.timezones import ZONE_ASSUMED
from tapewalk.errors import DataError

WIDE = ""  # the name of the one field of a table that has a column for each asset
LISTED = "(listed)"  # the name of the field, 1 throughout, of a long table that has only times and assets


def read_table(source: Any, options: ReadOptions) -> RawTable:
    """The cells of a file, of its pieces, or of a frame."""
    source = with_last_days(source)
    if isinstance(source, pd.DataFrame | pd.Series) and source.index.nlevels == 2:
        outer = source.index.levels[0]  # type: ignore[attr-defined]
        is_time = isinstance(outer, pd.PeriodIndex) or looks_like_times(outer.to_series())
        source = source.rename_axis(["time", "symbol"] if is_time else ["symbol", "time"])
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "value")

    def read(parts: Iterator[RawTable]) -> RawTable:
        return whole(list(parts))

    return apply_columns(whole(list(read_each(source, options, read, ReadNotes()).values())), options.columns)[0]


def read_facts(source: Any, options: ReadOptions) -> dict[str, pd.DataFrame]:
    """Each field as a frame with a column for each asset, on rising times, which have no zone if the table names none.

    A wide table has the one field `WIDE`. A long one without times gives frames of one row, numbered 0.
    """
    table = read_table(source, options)
    try:
        fields = _facts(table, options)
    except DataError as error:
        raise DataError(f"{table.source}{error}") from None
    if getattr(source, "attrs", {}).get(ZONE_ASSUMED):
        return {name: own.tz_localize(None) for name, own in fields.items()}
    return fields


def _facts(table: RawTable, options: ReadOptions) -> dict[str, pd.DataFrame]:
    symbol, when = symbol_column(table), time_columns(table)
    if when is None and symbol is None:
        raise DataError(f"no column of times among {table.listing()}")
    if symbol is None:
        refuse_side_by_side(table)
    others = [
        position
        for position, name in enumerate(table.names)
        if name and position not in (symbol, *(when or ())) and not _is_time(table, position, symbol is not None)
    ]
    if when is not None and others:
        table = table.without_remarks(when[0], others[0])
    table = table.keep(table.cells.notna().any(axis=1).to_numpy())
    if table.cells.empty:
        raise DataError("it has no rows of data")
    times: pd.Index[Any] = pd.Index(np.zeros(len(table.cells), np.int64))
    if when is not None:
        when = known_column(table, options, *when, symbol)
        others = [position for position in others if position != when[0]]
        times = last_days(read_times(table, options, *when), period_of(table, when[0], options))
    numbers = Numbers(table, options, others[:20])
    if symbol is None:
        if len({table.names[position] for position in others}) < len(others):
            raise DataError(f"two columns have one name among {table.listing()}")
        _refuse_repeats(table, times, "time")
        columns = {
            table.names[at]: own if (own := _flags(table, numbers, at)) is not None else numbers.required(at)
            for at in others
        }
        return {WIDE: pd.DataFrame(columns, index=times).sort_index(kind="stable")}
    codes, assets = coded_symbols(table, symbol)
    index = pd.MultiIndex.from_arrays([times, np.array(assets, object)[codes]])
    _refuse_repeats(table, index, "asset and time" if when else "asset")
    fields: dict[str, Any] = {LISTED: 1.0} if not others else {}
    for position in others:
        own = _flags(table, numbers, position) if not numbers.is_numeric(position) else numbers.required(position)
        fields[table.names[position]] = texts_of(table.cells[position]) if own is None else own
    return {name: pd.Series(own, index, dtype=getattr(own, "dtype", None)).unstack() for name, own in fields.items()}


def _is_time(table: RawTable, position: int, is_long: bool) -> bool:
    """Whether a column is another spelling of the time, or a second date such as a period's end."""
    cells = table.cells[position]
    is_named = role_of(table.names[position]) in TIMES and (is_long or len(table.names[position]) > 3)
    return cells.dtype.kind == "M" or (is_named and looks_like_times(cells))


def _flags(table: RawTable, numbers: Numbers, position: int) -> Any:
    """A column of true and false, as 1 and 0; None for any other."""
    return None if numbers.is_numeric(position) else numbers.optional(position)


def read_times(table: RawTable, options: ReadOptions, position: int, clock: int | None = None) -> pd.DatetimeIndex:
    """A column's times, without a zone if it names none."""
    findings = ReadNotes()
    times = Times(table, options, findings).read(position, clock)
    return times.tz_localize(None) if findings.is_zone_assumed else times


def _refuse_repeats(table: RawTable, labels: pd.Index, what: str) -> None:
    if (repeats := labels.duplicated()).any():
        raise DataError(f"{table.where(int(repeats.argmax()))} repeats an earlier row's {what}; keep one row for it")

"""Rows and columns before they mean anything, from a file or a DataFrame."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tapewalk.common.frames import TEXT
from tapewalk.data.checks import LEVELS
from tapewalk.data.column_names import TIMES, role_of
from tapewalk.errors import DataError, warn

Columns = Mapping[str, str] | Sequence[str]

MISSING = ("", "-", "--", ".", "null", "NULL", "None", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "NaT", "<NA>")
_SUMMARY = re.compile(r"\W*(grand |sub)?(total|sum|average|mean|highest|lowest|source|note)[^\d]*", re.IGNORECASE)
_VALUES = re.compile(r"(?:[-+$ .,:/]*+[0-9][-+$ .,:/0-9]*+\n)++")  # one on each line
STATED_ZONE = "stated_zone"  # a key of the `attrs` of a frame made from a file
HEAD_ROWS = 100  # where a header may stand
_LAST_ROWS = 8  # where a summary may stand


@dataclass(frozen=True)
class ReadOptions:
    """What the caller knows and a file may not tell."""

    timezone: str | None = None
    columns: Columns | None = None
    date_format: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    adjust: bool = True
    stamped: str | None = None  # "open" or "close"
    calendar: str | None = None
    until: str | None = None  # a spec's `to`: later rows are left out before longer candles are made
    signed: bool | None = None  # whether prices may be zero or negative; None: if some are negative, with a warning
    in_portfolio: bool = False  # text columns are kept


@dataclass
class ReadNotes:
    """What reading found out: `notes` for people, and the order of day and month for a file's other pieces."""

    notes: dict[str, str] = field(default_factory=dict)
    date_order: str | None = None
    is_stamped_at_close: bool = False
    is_zone_assumed: bool = False
    are_dates: bool = False  # the times were written without a time of day
    period: str | None = None  # pandas' code, if they name months or the like


class SeveralAssets(DataError):
    """A table that was to hold one asset is a portfolio's."""

    def __init__(self, what: str) -> None:
        mend = "; read it with read_portfolio, or give each asset its own file or frame"
        super().__init__(what.removesuffix(mend) + mend)


@dataclass(frozen=True)
class RawTable:
    cells: pd.DataFrame  # columns are numbered from 0; the index holds the numbers by which messages name rows
    names: tuple[str, ...]  # "" where a column has none
    noun: str = "row"
    kind: str = "DataFrame"
    index_time: int | None = None  # the position of a frame's DatetimeIndex
    source: str = ""  # what begins a warning
    zone: str | None = None  # that the file states for its times
    usual_zone: str | None = None  # that its vendor always uses
    is_stamped_at_close: bool = False
    period: str | None = None  # pandas' code, if a frame's times were periods; the cells hold their first instants

    def warn(self, message: str) -> None:
        warn(self.source + message)

    def where(self, row: int) -> str:
        return f"{self.noun} {self.cells.index[row]}"

    def label(self, position: int) -> str:
        return self.names[position] or f"column_{position + 1}"

    def listing(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.names[:20]) + (", ..." if len(self.names) > 20 else "")

    def keep(self, rows: Any) -> Self:
        return self if np.all(rows) else replace(self, cells=self.cells[rows])

    def without_remarks(self, time: int, value: int) -> Self:
        """The table less its header, where joined files repeat it, and less a summary at its end."""
        wanted = np.ones(len(self.cells), dtype=bool)
        if self.names[value] and is_text(self.cells[value]):
            wanted &= (self.cells[value] != self.names[value]).to_numpy()
        first = max(len(wanted) - _LAST_ROWS, 0)
        for row, label in enumerate(_listed(self.cells[time].array[first:]), first):
            labels = self.cells.iloc[row].tolist() if pd.isna(label) else [label]
            wanted[row] &= not any(isinstance(own, str) and _SUMMARY.fullmatch(own) for own in labels)
        return self.keep(wanted)


def is_text(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.StringDtype)


def plain_text(value: object) -> str:
    """A name or a label, the same however it was typed or stored: 7203.0 is 7203."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFKC", text).strip()


def _listed(cells: Any) -> list[Any]:
    """pandas lists text slowly, cell by cell."""
    return pa.array(cells).to_pylist() if is_text(cells) else cells.tolist()  # type: ignore[no-any-return]


def sample(cells: pd.Series, count: int = 50) -> list[str]:
    """A column's first values that are not missing, as text."""
    found = cells.array[:count]
    if found.isna().any():
        found = cells.dropna().array[:count]
    return [text for value in _listed(found) if (text := str(value).strip()) not in MISSING]


def symbols_in(cells: pd.Series) -> list[str]:
    """A column's distinct values, in the order that they come."""
    return [str(value) for value in cells.unique() if not pd.isna(value)]


def table_of(frame: pd.DataFrame, kind: str = "DataFrame", first_row: int = 0) -> RawTable:
    """A frame's index, unless it only counts rows, and then its columns."""
    labels = [" ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in frame.columns]
    names = list(_unless_numbered(labels))
    columns: list[Any] = [frame.iloc[:, position].array for position in range(len(names))]
    # pandas also keeps evenly spaced epochs as a range.
    counts_rows = isinstance(frame.index, pd.RangeIndex) and (frame.index.start < 10**7 and frame.index.name is None)
    levels: list[Any] = (
        [] if counts_rows else [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    )
    period = next((own.freqstr for own in (*levels, *columns) if isinstance(own.dtype, pd.PeriodDtype)), None)
    if period is not None:
        levels, columns = (
            [own.to_timestamp() if isinstance(own.dtype, pd.PeriodDtype) else own for own in part]
            for part in (levels, columns)
        )
    index_time = next((at for at, level in enumerate(levels) if isinstance(level, pd.DatetimeIndex)), None)
    names[:0] = [str(level.name or "") if any(names) else "" for level in levels]
    columns[:0] = [level.array for level in levels]
    cells = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(first_row, first_row + len(frame)), copy=False)
    for position, dtype in enumerate(cells.dtypes):
        is_coded = isinstance(dtype, pd.CategoricalDtype)
        if is_coded and role_of(names[position]) == "symbol":
            continue
        if is_coded or pd.api.types.is_object_dtype(dtype) or isinstance(dtype, pd.ArrowDtype):
            typed = cells[position].astype(object).infer_objects()
            cells[position] = typed.astype(TEXT) if pd.api.types.is_object_dtype(typed) else typed
    zone = frame.attrs.get(STATED_ZONE)
    return RawTable(cells, tuple(names), kind=kind, index_time=index_time, zone=zone, period=period)


def _unless_numbered(names: Sequence[str]) -> tuple[str, ...]:
    """pandas calls nameless columns 0, 1, 2 and so on, or "Unnamed: 0"."""
    given = [name for name in names if name]
    is_numbered = any(given == [str(first + number) for number in range(len(given))] for first in (0, 1))
    return tuple("" if is_numbered or name.startswith("Unnamed: ") else name for name in names)


def padded(rows: list[list[Any]], filler: object) -> list[list[Any]]:
    width = max(map(len, rows), default=0)
    return [row + [filler] * (width - len(row)) for row in rows]


def count_values(row: Sequence[str]) -> int:
    """How many cells look like a number or a date, not a word."""
    return len(row) if _VALUES.fullmatch("\n".join(row) + "\n") else sum(map(_is_value, row))


def _is_value(cell: str) -> bool:
    return bool(_VALUES.fullmatch(cell + "\n")) or sum(map(str.isdigit, cell)) > sum(map(str.isalpha, cell))


def _names_times(cell: str) -> bool:
    return len(cell) > 3 and not _is_value(cell) and role_of(cell) in TIMES


def _describes_columns(row: Sequence[str], above: Sequence[str]) -> bool:
    """Whether a row such as `Currency,USD,EUR` only adds to a full row of names above it."""
    is_full = len(above) == len(row) > 1 and all(above[1:]) and not count_values(above[:1])
    return is_full and bool(row[0]) and role_of(row[0]) is None and (len(row) > 2 or _names_times(above[0]))


def find_header(rows: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], int]:
    """The columns' names and the position of the first row of data, given a sheet's or a file's first rows."""
    rows = [[*map(str.strip, row)] for row in rows]
    if [name for row in rows[:2] for name in row[:1]] == LEVELS:  # our own portfolio, saved as yfinance's frames are
        rows = [rows[0], ["Ticker", *rows[1][1:]], *rows[2:]]
    # A header of tickers such as 7203 or 600519 would pass for a row of numbers.
    values = [0 if row and _names_times(row[0]) else count_values(row) for row in rows]
    fewest = 2 if max(values, default=0) > 1 else 1  # the first rows may have only their times
    widths = Counter(len(row) for row, count in zip(rows, values, strict=True) if count >= fewest and len(row) > 1)
    if not widths:
        raise DataError("it has no rows of data: each needs a time and a number, split by commas, semicolons or tabs")
    width = max(widths, key=lambda width: (widths[width], width))
    known = [sum(role_of(cell) is not None for cell in row) if values[i] < 2 else 0 for i, row in enumerate(rows)]
    known = [
        0 if row[:1] == ["Ticker"] and len(set(row)) < len(row) else own for row, own in zip(rows, known, strict=True)
    ]
    header = known.index(max(known)) if max(known) > 1 else None
    if header is None:
        start = next(i for i, row in enumerate(rows) if len(row) == width and values[i] >= fewest)
        if not any(_unless_numbered(rows[start])):
            return ("",) * width, start + 1
        above = (i for i in reversed(range(start)) if any(rows[i]) and not count_values(rows[i][:1]))
        header = next(above, None)
        while header and _describes_columns(rows[header], rows[header - 1]):
            header -= 1
        if header is None or sum(map(bool, rows[header])) < max(width - 2, min(2, width - 1)) or len(rows[header]) < 2:
            return ("",) * width, start
    names = list(rows[header])
    for beside in rows[max(header - 1, 0) : header + 2]:
        is_tickers = beside[:1] == ["Ticker"] and beside is not rows[header] and len(beside) == len(names)
        if is_tickers and len(set(beside[1:]) - {""}) > 1:  # yfinance's row of them, for several
            names = ["", *(f"{name} {ticker}" for name, ticker in zip(names[1:], beside[1:], strict=True))]
    start = header + 1
    # Below its header, yfinance writes a row of tickers, and one that names the first column.
    while start < len(rows) and (not values[start] or rows[start][0] == "Ticker"):
        if rows[start] and role_of(rows[start][0]) in TIMES and not any(rows[start][1:]):
            names[0] = rows[start][0]
        start += 1
    if len(names) == width - 1 and not any(role_of(name) in TIMES for name in names) and rows[start:][0][-1]:
        names.insert(0, "")  # R writes no name for the row labels
    if any(names[width:]) or (len(names) < width and any(any(row[len(names) :]) for row in rows[start:])):
        raise DataError(f"the header in line {header + 1} names {len(names)} columns, but the rows have {width}")
    return _unless_numbered((names + [""] * width)[:width]), start

"""Reading candles and other series from files."""

import codecs
import contextlib
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from tapewalk.common.validation import check_choice
from tapewalk.data.candles import without_ticker
from tapewalk.data.column_names import key, words
from tapewalk.data.date_ranges import OutsideSpan, closed_by, span_of
from tapewalk.data.intervals import Interval, format_interval, parse_interval
from tapewalk.data.readers.cleaning import candles_of, in_order, refuse_several_symbols
from tapewalk.data.readers.column_detection import Layout, candle_layout, series_layout
from tapewalk.data.readers.formats.arrow import as_pandas
from tapewalk.data.readers.formats.files import find_files, read_file, stem, whole
from tapewalk.data.readers.frames import finished
from tapewalk.data.readers.known_times import PERIOD_NAMES, known_column, period_of
from tapewalk.data.readers.long_tables import refuse_long_table, symbol_column
from tapewalk.data.readers.parse_numbers import Numbers, refuse_signs_in_words
from tapewalk.data.readers.parse_times import Times, UnclearDates
from tapewalk.data.readers.raw_table import (
    Columns,
    RawTable,
    ReadNotes,
    ReadOptions,
    SeveralAssets,
    symbols_in,
    table_of,
)
from tapewalk.data.readers.trades_to_candles import holds_trades, merged, partial_candles
from tapewalk.data.resampling import resample
from tapewalk.data.timezones import ZONE_ASSUMED, in_zone_of, offsets_of, zone_named
from tapewalk.errors import DataError, SettingError

T = TypeVar("T")
Source = str | os.PathLike[str]


def read_candles(
    path: Source | pd.DataFrame,
    *,
    interval: Interval | None = None,
    timezone: str | None = None,
    columns: Columns | None = None,
    date_format: str | None = None,
    adjust: bool = True,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    stamped: Literal["open", "close"] | None = None,
    calendar: str | None = None,
) -> pd.DataFrame:
    """Open, high, low, close, volume and a file's other numeric columns, on rising, zone-aware opening times.

    Args:
        path: CSV, JSON, Parquet, Feather or xlsx, compressed or not; a glob of pieces to join; or a DataFrame.
        interval: Make candles of this length from trades or from shorter candles.
        timezone: The zone of times that name none (otherwise UTC). The result is in it.
        columns: Every column's name in order, or `{"close": "Kurs", ...}` for names that are not recognised.
        date_format: How times are written, in `strptime` codes, where the file cannot tell.
        adjust: Adjust prices by the adjusted close, or else by the dividend and split columns.
        decimal: "." or ",", where the file cannot tell.
        encoding: That of a text file.
        sheet: The sheet to read, if a workbook has several with data.
        stamped: "close" if the file's times are those at which candles close. By default its names tell.
        calendar: An exchange such as "XNYS", whose sessions the candles that `interval` makes follow.
    """
    options = ReadOptions(timezone, columns, date_format, decimal, encoding, sheet, adjust, stamped, calendar)
    return read_with_findings(path, interval, checked(options))[0]


def read_with_findings(
    path: Source | pd.DataFrame, interval: Interval | None, options: ReadOptions
) -> tuple[pd.DataFrame, ReadNotes]:
    length = None if interval is None else parse_interval(interval)
    findings, symbols = ReadNotes(), set[str]()
    is_file = isinstance(path, str | os.PathLike)
    source = path if is_file else without_ticker(as_frame(path))

    def noted(parts: Iterable[RawTable], layout: Layout) -> Iterator[RawTable]:
        position = symbol_column(layout.table)
        for part in parts:
            symbols.update(() if position is None else symbols_in(part.cells[position]))
            yield part

    def read(parts: Iterator[RawTable]) -> tuple[pd.DataFrame, bool]:
        """Candles, and whether they are partial ones from trades."""
        first = whole(list(itertools.islice(parts, 1)))
        findings.notes["format"] = first.kind
        refuse_long_table(first, options)
        layout = candle_layout(first, options)
        parts = noted(itertools.chain([first], parts), layout)
        if holds_trades(layout, length, options) and length is not None:
            return partial_candles(layout, parts, tick_length(length, options), options, findings), True
        if len(every := list(parts)) > 1:
            layout = candle_layout(whole(every), options)
        return candles_of(layout, options, findings), False

    found = read_each(source, options, read, findings)
    pieces = {file: candles for file, (candles, _) in found.items()}
    of_trades = {file for file, (_, is_partial) in found.items() if is_partial}
    if of_trades and len(of_trades) < len(pieces):
        raise DataError(f"{min(of_trades)} holds trades, but {min(set(pieces) - of_trades)} holds candles")
    title = str(path) if is_file else "the frame"
    if of_trades:
        if len(symbols) > 1:
            raise SeveralAssets(f"{title}: the trades are of several assets ({', '.join(sorted(symbols)[:3])})")
        candles = merged(pieces)
    else:  # a frame keeps its unit of time
        candles = _joined(pieces, findings, "candles") if is_file else pieces[Path()]
        candles = until(finished(candles, options, findings), options, title)
    if length is not None and (not of_trades or options.calendar):
        candles = made_longer(candles, length, options, findings, title)
    if len(symbols) == 1 or is_file:
        candles.attrs["name"] = symbols.pop() if len(symbols) == 1 else _common_stem(list(pieces))
    return candles, findings


def as_frame(table: Any) -> pd.DataFrame:
    if not isinstance(frame := as_pandas(table), pd.DataFrame):
        raise DataError(f"the data must be a path or a DataFrame, not {type(table).__name__}")
    return frame


def tick_length(length: pd.Timedelta, options: ReadOptions) -> pd.Timedelta:
    """The candles to make of trades. Sessions begin on some minute, so those that follow them are made of minutes."""
    return length if options.calendar is None else pd.Timedelta(math.gcd(length.value, 60 * 10**9))


def until(candles: pd.DataFrame, options: ReadOptions, title: str) -> pd.DataFrame:
    times = pd.DatetimeIndex(candles.index)
    if (stop := span_of(None, options.until, times.tz)[1]) is None:
        return candles
    if not (count := closed_by(times, stop)):
        raise OutsideSpan(f"{title} has no candles between `from` and `to`: it runs from {times[0]} to {times[-1]}")
    return candles.iloc[:count]


def made_longer(
    candles: pd.DataFrame, length: pd.Timedelta, options: ReadOptions, findings: ReadNotes, title: str
) -> pd.DataFrame:
    try:
        longer = resample(candles, length, calendar=options.calendar)
    except DataError as error:
        raise DataError(f"{title}: `interval`: {error}") from None
    if longer is not candles:
        findings.notes["resampled"] = f"{len(candles):,} candles to {format_interval(length)}"
    return longer


def _common_stem(files: Sequence[Path]) -> str:
    if len(files) == 1:
        return stem(files[0])
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*map(stem, files), strict=False))
    return "".join(letters[0] for letters in shared).rstrip("0123456789-_. ") or files[0].parent.name


def read_series(
    path: Source,
    column: str | None = None,
    *,
    timezone: str | None = None,
    columns: Columns | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.Series:
    """One number for each time, such as funding rates or deposits. The options are those of `read_candles`.

    `column` is needed if the file has several numeric columns, unless one is a rate or an amount. Rows without a number
    are dropped. Two rows at one time are refused, since they may be one payment or two. Times without a zone show as
    UTC, and are read in the candles' zone when they meet candles.
    """
    options = checked(ReadOptions(timezone, columns, date_format, decimal, encoding, sheet))

    def choose(names: Sequence[str]) -> list[str]:
        if column is not None:
            return [column]
        likely = [name for name in names if words(name)[-1:] in (["rate"], ["amount"])]
        if len(names) > 1 and len(likely) != 1:
            raise DataError(f"choose one of {', '.join(map(repr, names))} with `column`")
        return likely or list(names)

    return read_values(path, options, choose, allow_repeats=False).iloc[:, 0]


def read_values(
    path: Source, options: ReadOptions, choose: Callable[[Sequence[str]], Sequence[str]], *, allow_repeats: bool = True
) -> pd.DataFrame:
    """The columns that `choose` picks from a file's numeric ones, on rising times."""
    findings = ReadNotes()

    def read(parts: Iterator[RawTable]) -> pd.DataFrame:
        frame, table = _values(whole(list(parts)), options, choose, findings)
        if not allow_repeats and (repeats := np.flatnonzero(frame.index.duplicated())).size:
            raise DataError(
                f"{table.where(repeats[0])} repeats the time {frame.index[repeats[0]]}; keep one row for it"
            )
        if not allow_repeats and "balance" not in words(frame.columns[0]):
            refuse_signs_in_words(table, frame.iloc[:, 0].to_numpy(), {"withdrawal", "withdraw", "withdrawn"})
        return in_order(frame, table.where, findings, "values")

    values = _joined(read_each(path, options, read, findings), findings, "values")
    if findings.is_zone_assumed:
        values.attrs[ZONE_ASSUMED] = True
    if findings.period is not None and (name := PERIOD_NAMES.get(findings.period[0])):
        values.index = values.index.rename(name)
    return values


def _values(
    table: RawTable, options: ReadOptions, choose: Callable[[Sequence[str]], Sequence[str]], findings: ReadNotes
) -> tuple[pd.DataFrame, RawTable]:
    layout = series_layout(table, options)
    if not (others := layout.others()):
        raise DataError("there is no column beside the time")
    table = layout.table.without_remarks(layout.roles["time"], others[0])
    numbers = Numbers(table, options, others)
    numeric = [table.names[position] for position in others if numbers.is_numeric(position)]
    if not numeric:
        raise DataError(f"there is no numeric column among {table.listing()}")
    positions = {key(table.names[position]): position for position in reversed(others)}
    values = {}
    for name in choose(numeric):
        if key(name) not in positions:
            raise DataError(f"there is no column {name!r} among {table.listing()}")
        values[table.names[positions[key(name)]]] = numbers.required(positions[key(name)])
    frame = pd.DataFrame(values)
    has_value = frame.notna().any(axis=1).to_numpy()
    if not has_value.any():
        raise DataError("it has no rows of data")
    table = table.keep(has_value)
    when = known_column(table, options, layout.roles["time"], layout.roles.get("clock"))
    times, findings.period = Times(table, options, findings).read(*when), period_of(table, when[0], options)
    refuse_several_symbols(table, times)
    return frame[has_value].set_axis(times), table


def checked(options: ReadOptions) -> ReadOptions:
    """The options, if they can be used, whatever the file."""
    if options.timezone is not None:
        options = replace(options, timezone=str(options.timezone))
        zone_named(str(options.timezone))
    check_choice("`stamped`", options.stamped, (None, "open", "close"))
    if options.decimal not in (None, ".", ","):
        raise SettingError(f"`decimal` must be '.' or ',', not {options.decimal!r}")
    try:
        "".encode(options.encoding)
    except LookupError:
        raise SettingError(f"`encoding` {options.encoding!r} is not known; try utf-8, utf-16 or cp1252") from None
    return replace(options, encoding=codecs.lookup(options.encoding).name.removesuffix("-sig"))


def read_each(
    path: Source | pd.DataFrame, options: ReadOptions, read: Callable[[Iterator[RawTable]], T], findings: ReadNotes
) -> dict[Path, T]:
    """What `read` makes of each file's parts, or of a frame's."""
    if not isinstance(path, str | os.PathLike):
        return {Path(): read(iter([table_of(as_frame(path))]))}
    files, pieces = find_files(path), {}
    for file in files:
        with contextlib.suppress(UnclearDates):  # a later piece may show whether day or month comes first
            pieces[file] = read_file(file, options, read)
    if len(files) > 1:
        findings.notes["pieces"] = f"{len(files)} files"
    return {file: pieces[file] if file in pieces else read_file(file, options, read) for file in files}


def _in_microseconds(frame: pd.DataFrame) -> pd.DataFrame:
    times: Any = frame.index
    return frame if times.unit == "us" else frame.set_axis(times.as_unit("us"))


def _joined(pieces: Mapping[Path, pd.DataFrame], findings: ReadNotes, noun: str) -> pd.DataFrame:
    frames = list(map(_in_microseconds, pieces.values()))
    if len(frames) == 1:
        return frames[0]
    indexes = [pd.DatetimeIndex(frame.index) for frame in frames]
    joined = pd.concat([frame.tz_convert("UTC") for frame in frames])
    if len({str(index.tz) for index in indexes}) == 1:
        joined = joined.tz_convert(indexes[0].tz)
    else:  # winter's pieces have one offset and summer's another
        joined.index = in_zone_of(pd.DatetimeIndex(joined.index), np.concatenate(list(map(offsets_of, indexes))))
    files, ends = list(pieces), np.cumsum([len(frame) for frame in frames])
    return in_order(joined, lambda row: str(files[ends.searchsorted(row, "right")]), findings, noun)

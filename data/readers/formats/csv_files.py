"""CSV and other separated text. The first lines tell the separator and the header, and Arrow splits the file."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tapewalk.common.frames import TEXT
from tapewalk.data.column_names import VAGUE_SYMBOLS, key, role_of
from tapewalk.data.readers.formats.compression import decoded, opened
from tapewalk.data.readers.raw_table import HEAD_ROWS, MISSING, RawTable, ReadOptions, count_values, find_header
from tapewalk.errors import DataError

_LONGEST_LINE = 1 << 16
_BLOCK_BYTES = 1 << 22
_LEAST_SHARE = 1 << 17  # bytes that are worth a thread
_MOST_THREADS = 8
_MISSING = frozenset(MISSING)
_SEPARATORS = ",;|\t"
_DATE = re.compile(r"\d+([-/.])\d+\1\d+")
_PLAIN_NUMBERS = re.compile(r"(?:-?\d++(?:\.\d++)?+(?:e[-+]\d++)?+\n)++")  # one on each line


class NotPlain(Exception):
    """The file is less regular than its first lines, and must be read again with every cell as text."""


class _Dialect(NamedTuple):
    separator: str
    types: Sequence[Any]
    symbols: Sequence[int]  # the columns that name assets


def text_parts(path: Path, options: ReadOptions, is_plain: bool) -> Iterator[RawTable]:
    """With `is_plain`, columns that begin with plain numbers are read as numbers at once, which is much faster."""
    lines = _head(path, options)
    separator = _separator(lines)
    rows = [_split(line, separator) for line in lines]
    names, start = find_header(rows)
    is_plain = is_plain and separator == "," and options.decimal != "," and options.date_format is None
    types = _plain_types(rows[start:], len(names)) if is_plain else [pa.large_string()] * len(names)
    chosen = options.columns.get("symbol") if isinstance(options.columns, Mapping) else None
    symbols = [
        at for at, name in enumerate(names) if role_of(name) == "symbol" or key(name) in VAGUE_SYMBOLS or name == chosen
    ]
    kind = f"text, split at {separator!r}" + ("" if any(names) else ", without a header")
    try:
        blocks = _blocks(path, options) if start < len(lines) else iter(())
        for cells in _each_parsed(blocks, _Dialect(separator, types, symbols), start, is_plain):
            if len(cells):
                yield RawTable(cells, names, "line", kind)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if is_plain:
            raise NotPlain from None
        if "UTF8" in str(error) or isinstance(error, UnicodeError):
            raise _not_text(options) from None
        raise


def _blocks(path: Path, options: ReadOptions) -> Iterator[Any]:
    """Whole lines of UTF-8. Arrow's own streaming would go on reading on other threads after an error."""
    with opened(path) as (stream, _):
        if options.encoding != "utf-8":
            stream = pa.transcoding_input_stream(stream, options.encoding, "utf-8")
        rest = b""
        while True:
            block = pa.allocate_buffer(len(rest) + _BLOCK_BYTES)
            view, size = memoryview(block).cast("B"), len(rest)
            view[:size] = rest
            while size < len(view) and (count := stream.readinto(view[size:])):  # type: ignore[attr-defined]
                size += count
            if size < len(view):
                yield from [block.slice(0, size)] if size else []
                return
            rest = _unfinished_line(view)
            yield block.slice(0, size - len(rest))


def _unfinished_line(block: memoryview) -> bytes:
    for length in (_LONGEST_LINE, len(block)):
        tail = bytes(block[-length:])
        if cut := tail.rfind(b"\n") + 1 or tail.rfind(b"\r", 0, -1) + 1:
            return tail[cut:]
    raise DataError("it has a line of many megabytes")


def _each_parsed(blocks: Iterator[Any], dialect: _Dialect, skip: int, is_plain: bool) -> Iterator[pd.DataFrame]:
    """The blocks' cells, by line number. Plain ones are parsed on other threads while the next is being read."""
    line, workers, firsts = 1, min(pa.cpu_count(), _MOST_THREADS), list(itertools.islice(blocks, 2))
    is_short, blocks = len(firsts) < 2, itertools.chain(firsts, blocks)
    if is_short or not is_plain:  # the errors of one that is not plain name a line, so each must know where it begins
        for block in blocks:
            cells, count = _parsed(block, dialect, line, skip if line == 1 else 0, is_plain, workers if is_plain else 1)
            line += count
            yield cells
        return
    with ThreadPoolExecutor(workers) as pool:
        jobs = (pool.submit(_parsed, block, dialect, 0, 0 if n else skip, True, 1) for n, block in enumerate(blocks))
        running = collections.deque(itertools.islice(jobs, workers))
        while running:
            running.extend(itertools.islice(jobs, 1))
            cells, count = running.popleft().result()
            yield cells.set_axis(cells.index + line)
            line += count


def _parsed(
    block: Any, dialect: _Dialect, first_line: int, skip: int, is_plain: bool, threads: int
) -> tuple[pd.DataFrame, int]:
    """A block's cells by line number, and how many lines it has."""
    separator, types, symbols = dialect
    remarks: list[int] = []
    ragged: list[str] = []

    def on_ragged(row: Any) -> str:
        line = first_line + row.number - 1
        is_data = count_values(_split(row.text, separator)) > 1 or _DATE.fullmatch(row.text.strip())
        if not is_data or row.text.startswith("#"):  # such as a vendor's footer
            remarks.append(line)
            return "skip"
        ragged.append(f"line {line} has {row.actual_columns} fields, not {len(types)}: {row.text[:80]!r}")
        return "error"

    by_name = {str(position): own for position, own in enumerate(types)}
    share = max(block.size // threads + 1, _LEAST_SHARE)
    reading = arrow_csv.ReadOptions(
        use_threads=share < block.size, block_size=share, skip_rows=skip, column_names=list(by_name)
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=separator, ignore_empty_lines=False, invalid_row_handler=None if is_plain else on_ragged
    )
    converting = arrow_csv.ConvertOptions(column_types=by_name, null_values=MISSING, strings_can_be_null=not symbols)
    try:
        table = arrow_csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
    except pa.ArrowInvalid:
        if ragged:
            raise DataError(ragged[0]) from None
        raise
    columns = table.columns
    for position, cells in enumerate(columns if symbols else ()):
        if cells.type == pa.large_string():  # NA and NAN are tickers
            missing = pa.array([""] if position in symbols else MISSING, cells.type)
            if pc.any(is_missing := pc.is_in(cells, missing)).as_py():
                columns[position] = pc.if_else(is_missing, None, cells)
    count = skip + len(table) + len(remarks)
    lines = pd.RangeIndex(first_line + skip, first_line + count)
    lines = lines.difference(remarks) if remarks else lines
    return pd.DataFrame(dict(enumerate(map(_array, columns))), index=lines, copy=False), count


def _array(cells: Any) -> Any:
    if cells.type == pa.large_string():
        return pd.array(cells, dtype=TEXT)
    if cells.type == pa.int64() and cells.null_count:
        return pd.array(cells.to_pandas(integer_object_nulls=True), dtype="Int64")
    return cells.to_numpy()


def _head(path: Path, options: ReadOptions) -> list[str]:
    try:
        with opened(path) as (stream, _):
            text = decoded(stream, options)
            lines = list(itertools.islice(iter(lambda: text.readline(_LONGEST_LINE), ""), HEAD_ROWS))
    except UnicodeError:
        raise _not_text(options) from None
    if "\0" in "".join(lines):
        raise _not_text(options)
    if not any(map(str.strip, lines)):
        raise DataError("it is empty")
    if lines[0].lstrip().startswith(("[[", "[{", "{")):
        raise DataError("it seems to be JSON; end its name with .json")
    return lines


def _not_text(options: ReadOptions) -> DataError:
    return DataError(f"it is not {options.encoding} text; name its `encoding`, such as utf-16 or cp1252")


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line and (bare := line.rstrip("\r\n")):
        return bare.split(separator)
    return next(csv.reader([line], delimiter=separator), [])


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines alike. `csv.Sniffer` is misled by titles and by decimal commas."""
    head = "".join(lines)
    present = [separator for separator in _SEPARATORS if separator in head]
    if len(present) < 2:
        return present[0] if present else ","

    def agreement(separator: str) -> tuple[int, int]:
        widths = collections.Counter(len(_split(line, separator)) for line in lines)
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    found = max(present, key=agreement)
    # Without a header, decimal commas can split lines as evenly as the true separator does.
    firsts = [_split(line, found)[0] for line in lines if count_values([line])]
    return next((other for other in ";\t" if firsts and all(other in first for first in firsts)), found)


def _plain_types(rows: list[list[str]], width: int) -> list[Any]:
    """Short whole numbers stay text: they may be times of day, whose leading zeros count."""
    types = []
    for column in list(zip(*(row for row in rows if len(row) == width), strict=True)) or [()] * width:
        cells = column if _MISSING.isdisjoint(column) else [cell for cell in column if cell not in _MISSING]
        if not _PLAIN_NUMBERS.fullmatch(text := "\n".join(cells) + "\n"):
            types.append(pa.large_string())
        elif "." in text:
            types.append(pa.float64())
        else:
            types.append(pa.int64() if min(map(len, cells)) > 9 else pa.large_string())
    return types

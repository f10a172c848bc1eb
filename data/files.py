"""Files as tables. Long ones come in parts, so that trades need not fit in memory."""

import contextlib
import csv
import datetime
import functools
import glob
import io
import itertools
import lzma
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tapewalk.data.json_tables import json_frames
from tapewalk.data.names import role_of
from tapewalk.data.table import MISSING, Options, Table, count_values, find_header, table_of
from tapewalk.errors import DataError

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4")
_HEAD_LINES = 200
_LONGEST_LINE = 1 << 20
_PART_ROWS = 1 << 19
_BLOCK_BYTES = 1 << 22


def find_files(path: str | os.PathLike[str]) -> list[Path]:
    """The file of that name, or else those that match it as a glob."""
    named = Path(path).expanduser()
    if named.is_dir():
        raise DataError(f"{path} is a folder; name a file, or several with a glob such as {named / '*.csv'}")
    if named.exists():
        return [named]
    folder = next((parent for parent in named.parents if parent.is_dir()), Path())  # its name may have brackets
    matches = sorted(glob.glob(str(named.relative_to(folder)), root_dir=folder, recursive=True))
    if files := [folder / match for match in matches if (folder / match).is_file()]:
        return files
    raise DataError(f"no file matches {path}" if glob.has_magic(named.name) else f"{path} does not exist")


def stem(path: Path) -> str:
    """A file's name without its format and compression: BRK.B for BRK.B.csv.gz."""
    return Path(path.stem).stem if path.suffix.lower() in _COMPRESSED or ".csv." in path.name.lower() else path.stem


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before whatever goes wrong with it."""
    try:
        yield
    except DataError as error:
        raise type(error)(f"{path}: {error}") from None
    except (OSError, EOFError, pa.ArrowException, zipfile.BadZipFile, lzma.LZMAError, zlib.error, csv.Error) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def read_parts(path: Path, options: Options) -> Iterator[Table]:
    """The file's rows, in one or more tables of the same columns."""
    with _opened(path) as (_, suffix):
        pass
    if suffix in (".xls", ".ods", ".numbers", ".h5", ".hdf5", ".pkl", ".pickle", ".7z", ".rar", ".tar"):
        raise DataError(f"{suffix} files are not read; save the data as CSV, JSON, Parquet, Feather or xlsx")
    if suffix in (".xlsx", ".xlsm"):
        yield _sheet(path, options)
    elif suffix in (".parquet", ".pq", ".feather", ".arrow", ".ipc", ".json", ".jsonl", ".ndjson"):
        kind = "JSON" if "json" in suffix else "Parquet" if suffix.startswith(".p") else "Feather"
        first_row = 1
        for frame in _frames(path, kind, options):
            yield table_of(frame, kind, first_row)
            first_row += len(frame)
    else:
        yield from _text_parts(path, options)


def whole(parts: list[Table]) -> Table:
    if not parts:
        raise DataError("it has no rows of data")
    if any(part.names != parts[0].names for part in parts):
        raise DataError("its columns change midway")
    cells = pd.concat([part.cells for part in parts]) if len(parts) > 1 else parts[0].cells
    return Table(cells, parts[0].names, parts[0].noun, parts[0].kind)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """The file's bytes, decompressed, and the suffix that tells their format."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            names = [name for name in names if name.lower().endswith(".csv")] or names
            if len(names) != 1:
                raise DataError(f"it holds {len(names)} files, not one; unpack it, and name a file or a glob")
            with archive.open(names[0]) as member:
                yield member, Path(names[0]).suffix.lower()
    elif suffix in _COMPRESSED:
        codec = {".gz": "gzip", ".zst": "zstd"}.get(suffix, suffix[1:])
        with lzma.open(path) if suffix == ".xz" else pa.input_stream(str(path), compression=codec) as stream:
            yield stream, Path(path.stem).suffix.lower()
    else:
        with path.open("rb") as stream:
            yield stream, suffix


def _seekable(stream: IO[bytes]) -> IO[bytes]:
    return stream if isinstance(stream, io.BufferedReader) else io.BytesIO(stream.read())


def _decoded(stream: IO[bytes], options: Options) -> IO[str]:
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    return io.TextIOWrapper(stream, encoding=encoding, errors="replace")


def _frames(path: Path, kind: str, options: Options) -> Iterator[pd.DataFrame]:
    with _opened(path) as (stream, _):
        if kind == "JSON":
            yield from json_frames(_decoded(stream, options))
        elif kind == "Parquet":
            from pyarrow import parquet

            batches = parquet.ParquetFile(_seekable(stream), pre_buffer=False).iter_batches(_PART_ROWS)
            yield from (batch.to_pandas() for batch in batches)
        else:
            reader = pa.ipc.open_file(_seekable(stream))
            yield from (reader.get_batch(number).to_pandas() for number in range(reader.num_record_batches))


def _sheet(path: Path, options: Options) -> Table:
    import openpyxl

    try:
        with _opened(path) as (stream, _):
            book = openpyxl.load_workbook(_seekable(stream), read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly, and rows would be lost
                sheets[sheet.title] = [list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True)]
    except (KeyError, ValueError, SyntaxError) as error:
        raise DataError(f"it is not a whole xlsx workbook: {error}") from None
    titles = [title for title, rows in sheets.items() if sum(count_values(row) > 1 for row in rows[:_HEAD_LINES])]
    priced = [title for title in titles if any(role_of(cell) == "close" for row in sheets[title][:20] for cell in row)]
    titles = [options.sheet] if options.sheet else priced or titles or list(sheets)[:1]
    if len(titles) != 1 or titles[0] not in sheets:
        raise DataError(f"choose one of its sheets with `sheet`: {', '.join(map(repr, sheets))}")
    cells = pd.DataFrame(sheets[titles[0]], dtype="str").fillna("")
    names, start = find_header(cells.iloc[:_HEAD_LINES].to_numpy().tolist())
    cells = cells.mask(cells.isin(MISSING)).set_axis(cells.index + 1)
    return Table(cells.iloc[start:], names, kind=f"xlsx, sheet {titles[0]!r}")


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime):  # a sheet stores fractions of a day, which miss whole seconds slightly
        nearest = (value + datetime.timedelta(milliseconds=2)).replace(microsecond=0)
        value = nearest if abs(nearest - value) <= datetime.timedelta(milliseconds=2) else value
    return "" if value is None else str(value)


@functools.cache
def _duckdb(process: int) -> Any:
    """One connection a process: opening one takes longer than reading a small file."""
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def _separator(lines: list[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as folder:
        head = Path(folder) / "head.csv"
        head.write_text("".join(line for line in lines if any(map(str.isalnum, line))), encoding="utf-8")
        query = "select Delimiter from sniff_csv(?, header = false, all_varchar = true, null_padding = true)"
        try:
            return str(_duckdb(os.getpid()).cursor().execute(query, [str(head)]).fetchone()[0])
        except duckdb.Error:
            raise DataError("it is not a table: no separator splits its lines alike") from None


def _text_parts(path: Path, options: Options) -> Iterator[Table]:
    """DuckDB tells the separator. Arrow then splits the file, at several times DuckDB's speed on few cores."""
    from pyarrow import csv as arrow_csv

    with _opened(path) as (stream, _):
        text = _decoded(stream, options)
        lines = list(itertools.islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEAD_LINES))
    not_text = DataError(f"it is not {options.encoding} text; name its `encoding`, such as utf-16 or cp1252")
    if any("\0" in line for line in lines):
        raise not_text
    if not any(map(str.strip, lines)):
        raise DataError("it is empty")
    separator = _separator(lines)

    def split(line: str) -> list[str]:
        return next(csv.reader([line], delimiter=separator), [])

    names, start = find_header([split(line) for line in lines])
    skipped: list[int] = []
    ragged: list[str] = []

    def on_ragged(row: Any) -> str:
        if count_values(split(row.text)) < 2 or row.text.startswith("#"):  # a remark, such as a vendor's footer
            skipped.append(row.number)
            return "skip"
        ragged.append(f"line {row.number} has {row.actual_columns} fields, not {len(names)}: {row.text[:80]!r}")
        return "error"

    numbered = [str(position) for position in range(len(names))]
    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=_BLOCK_BYTES, skip_rows=start, column_names=numbered, encoding=options.encoding
    )
    parsing = arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=on_ragged)
    types = dict.fromkeys(numbered, pa.large_string())
    converting = arrow_csv.ConvertOptions(column_types=types, null_values=MISSING, strings_can_be_null=True)
    kind, line = f"text, split at {separator!r}" + ("" if any(names) else ", without a header"), start + 1
    try:
        with _opened(path) as (stream, _), arrow_csv.open_csv(stream, reading, parsing, converting) as batches:
            for batch in batches:
                numbers = _line_numbers(line, len(batch), skipped)
                cells = batch.to_pandas().set_axis(range(len(names)), axis=1).set_axis(numbers)
                if len(cells):
                    line = numbers[-1] + 1
                    yield Table(cells, names, "line", kind)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if ragged:
            raise DataError(ragged[0]) from None
        if "UTF8" in str(error) or isinstance(error, UnicodeError):
            raise not_text from None
        raise


def _line_numbers(first: int, count: int, skipped: list[int]) -> pd.Index:
    ahead = [number for number in skipped if number >= first]
    if not ahead:
        return pd.RangeIndex(first, first + count)
    return pd.Index(np.setdiff1d(np.arange(first, first + count + len(ahead)), ahead, assume_unique=True)[:count])

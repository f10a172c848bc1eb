"""Files as tables. Long ones come in parts, so that trades need not fit in memory."""

import contextlib
import csv
import datetime
import glob
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from tapewalk.common.frames import TEXT
from tapewalk.data.column_names import role_of
from tapewalk.data.readers.formats.arrow import as_pandas
from tapewalk.data.readers.formats.compression import COMPRESSED, decoded, opened, seekable
from tapewalk.data.readers.formats.csv_files import NotPlain, text_parts
from tapewalk.data.readers.formats.json_files import json_frames
from tapewalk.data.readers.raw_table import (
    HEAD_ROWS,
    MISSING,
    RawTable,
    ReadOptions,
    count_values,
    find_header,
    padded,
    table_of,
)
from tapewalk.errors import DataError

T = TypeVar("T")

_PART_ROWS = 1 << 19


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
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSED or ".csv." in path.name.lower() else path.stem


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before whatever goes wrong with it."""
    try:
        yield
    except DataError as error:
        raise type(error)(f"{path}: {error}") from None
    except (OSError, EOFError, pa.ArrowException, zipfile.BadZipFile, lzma.LZMAError, zlib.error, csv.Error) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def read_file(path: Path, options: ReadOptions, use: Callable[[Iterator[RawTable]], T]) -> T:
    """What `use` makes of the file's rows, which it gets in one or more tables of the same columns."""

    def attempt(is_plain: bool) -> T:
        with contextlib.closing(_parts(path, options, is_plain)) as parts:
            return use(replace(part, source=f"{path}: ") for part in parts)

    with naming(path):
        try:
            return attempt(is_plain=True)
        except NotPlain:
            return attempt(is_plain=False)


def _parts(path: Path, options: ReadOptions, is_plain: bool) -> Generator[RawTable]:
    with opened(path) as (_, suffix):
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
        yield from text_parts(path, options, is_plain)


def whole(parts: list[RawTable]) -> RawTable:
    if not parts:
        raise DataError("it has no rows of data")
    if any(part.names != parts[0].names for part in parts):
        raise DataError("its columns change midway")
    cells = pd.concat([part.cells for part in parts]) if len(parts) > 1 else parts[0].cells
    return replace(parts[0], cells=cells)


def _frames(path: Path, kind: str, options: ReadOptions) -> Iterator[pd.DataFrame]:
    with opened(path) as (stream, _):
        if kind == "JSON":
            yield from json_frames(decoded(stream, options))
        elif kind == "Parquet":
            from pyarrow import parquet

            source = seekable(stream)
            coded = [name for name in parquet.read_schema(source).names if role_of(name) == "symbol"]
            file = parquet.ParquetFile(source, pre_buffer=False, read_dictionary=coded)
            yield from map(as_pandas, file.iter_batches(_PART_ROWS, use_threads=bool(coded)))
        else:
            reader = pa.ipc.open_file(seekable(stream))
            yield from (as_pandas(reader.get_batch(number)) for number in range(reader.num_record_batches))


def _sheet(path: Path, options: ReadOptions) -> RawTable:
    import openpyxl

    try:
        with opened(path) as (stream, _):
            book = openpyxl.load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly, and rows would be lost
                sheets[sheet.title] = [list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True)]
    except (KeyError, ValueError, SyntaxError) as error:
        raise DataError(f"it is not a whole xlsx workbook: {error}") from None
    titles = [title for title, rows in sheets.items() if sum(count_values(row) > 1 for row in rows[:HEAD_ROWS])]
    priced = [title for title in titles if any(role_of(cell) == "close" for row in sheets[title][:20] for cell in row)]
    titles = [options.sheet] if options.sheet else priced or titles or list(sheets)[:1]
    if len(titles) != 1 or titles[0] not in sheets:
        raise DataError(f"choose one of its sheets with `sheet`: {', '.join(map(repr, sheets))}")
    cells = pd.DataFrame(padded(sheets[titles[0]], ""), dtype=TEXT)
    names, start = find_header(cells.iloc[:HEAD_ROWS].to_numpy().tolist())
    cells = cells.mask(cells.isin(MISSING)).set_axis(cells.index + 1)
    return RawTable(cells.iloc[start:], names, kind=f"xlsx, sheet {titles[0]!r}")


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime):  # a sheet stores fractions of a day, which miss whole seconds slightly
        nearest = (value + datetime.timedelta(milliseconds=2)).replace(microsecond=0)
        value = nearest if abs(nearest - value) <= datetime.timedelta(milliseconds=2) else value
    return "" if value is None else str(value)

"""A file's bytes, decompressed."""

import contextlib
import io
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from tapewalk.data.readers.raw_table import ReadOptions
from tapewalk.errors import DataError

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
COMPRESSED = (*_CODECS, ".xz")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """The file's bytes, and the suffix that tells their format."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            names = [name for name in names if name.lower().endswith(".csv")] or names
            if len(names) != 1:
                raise DataError(f"it holds {len(names)} files, not one; unpack it, and name a file or a glob")
            try:
                member = archive.open(names[0])
            except RuntimeError as error:  # a password, or a rare method of compression
                raise DataError(f"unpack it first: {error}") from None
            with member:
                yield member, Path(names[0]).suffix.lower()
    else:
        with lzma.open(path) if suffix == ".xz" else pa.input_stream(path, _CODECS.get(suffix)) as stream:
            yield stream, Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix


def seekable(stream: IO[bytes]) -> IO[bytes]:
    return stream if isinstance(stream, pa.NativeFile) and stream.seekable() else io.BytesIO(stream.read())


def decoded(stream: IO[bytes], options: ReadOptions) -> IO[str]:
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    return io.TextIOWrapper(stream, encoding=encoding, errors="replace")

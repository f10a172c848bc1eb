"""A table of numbers that moves to a temporary file when it grows, so that it costs no memory."""

import tempfile
import weakref
from collections.abc import Iterator

import numpy as np

_BYTES_IN_MEMORY = 2**18


class Spool:
    """Rows of one shape and type, written in any order and read back a chunk at a time."""

    def __init__(self, row: np.dtype[np.void]) -> None:
        self._row = row
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
        if len(rows) and (int(rows.max()) + 1) * self._row.itemsize > _BYTES_IN_MEMORY:
            self._file.rollover()  # before a far row is padded up to in memory
        for begin, end in zip(starts, [*starts[1:], len(rows)], strict=False):
            self._file.seek(int(rows[begin]) * self._row.itemsize)
            self._file.write(values[begin:end].tobytes())

    def read(self, wanted: np.ndarray) -> Iterator[np.ndarray]:
        """The rows that a mask picks, in order. All of them must have been written."""
        size = _BYTES_IN_MEMORY // self._row.itemsize
        for begin in range(0, len(wanted), size):
            if len(places := np.flatnonzero(wanted[begin : begin + size])):
                self._file.seek(begin * self._row.itemsize)
                yield np.frombuffer(self._file.read(size * self._row.itemsize), self._row)[places]

"""Whole columns of text, converted or taken apart at once."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tapewalk.arrays import Integers

_ZERO = ord("0")
_FEW = 50_000  # cells, which are not worth more threads


def as_arrow(cells: pd.Series) -> pa.Array:
    """A column of text as one array."""
    text = pa.array(cells.array)
    if isinstance(text, pa.ChunkedArray):
        text = text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    return text if text.type == pa.large_string() else text.cast(pa.large_string())


def cast(cells: pd.Series | pa.Array, to: pa.DataType) -> pa.Array | None:
    """Text as Arrow reads it, or None if any cell needs more care. The first cells are tried first, to fail early."""
    text = pa.array(cells.array) if isinstance(cells, pd.Series) else cells
    try:
        text[:20].cast(to)
        if getattr(text, "num_chunks", 1) == 1 or len(text) < _FEW:
            return text.cast(to)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return pa.chunked_array(pool.map(lambda chunk: chunk.cast(to), text.chunks), to)
    except pa.ArrowInvalid:
        return None


def _bytes_of(text: pa.Array) -> tuple[Integers, Any]:
    """Where each cell begins and the last ends, and the bytes of all the cells."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    return bounds, np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def marks_in(text: pa.Array) -> set[str]:
    """The characters that are not digits. Those beyond ASCII all show as U+FFFD."""
    rest = np.frombuffer(_bytes_of(text)[1].tobytes().translate(None, b"0123456789"), np.uint8)
    return set(bytes(np.flatnonzero(np.bincount(rest)).tolist()).decode("ascii", "replace"))


def all_end_with(cells: pd.Series, ending: str) -> bool:
    """Of a column without missing cells. Several times as fast as `endswith`."""
    text, letters = pa.chunked_array(pa.array(cells.array)).cast(pa.large_string()), ending.encode()
    for bounds, data in map(_bytes_of, text.chunks):
        begins = bounds[1:] - (bounds[0] + len(letters))
        if (np.diff(bounds) < len(letters)).any():
            return False
        if any((data[place:].take(begins) != letter).any() for place, letter in enumerate(letters)):
            return False
    return True


class Matches:
    """What the named groups of a pattern match in each cell. The pattern must treat all digits alike.

    A program writes every cell alike but for its digits. Then the first cell shows where the groups are in all, which
    is ten times as fast as matching each.
    """

    def __init__(self, text: pa.Array, pattern: str) -> None:
        self._text, self._letters = text, _if_alike(text)
        self._match = None if self._letters is None else re.fullmatch(pattern, text[0].as_py(), re.ASCII)
        found: Any = None if self._match else pc.extract_regex(text, pattern)
        self._found, self.unmatched = found, np.zeros(len(text), bool) if self._match else np.asarray(found.is_null())

    def text(self, name: str) -> pa.Array:
        """Empty where the group matched nothing."""
        if not self._match:
            return self._found.field(name)
        letters = self._letters[:, slice(*self._match.span(name))]
        bounds = np.arange(len(letters) + 1, dtype=np.int64) * letters.shape[1]
        return pa.LargeStringArray.from_buffers(len(letters), pa.py_buffer(bounds), pa.py_buffer(letters.tobytes()))

    def coded(self, name: str) -> tuple[list[str], Integers]:
        """A group's distinct texts, and each cell's place among them."""
        if self._match and not any(map(str.isdigit, same := self._match[name] or "")):
            return [same], np.zeros(len(self._text), np.int64)
        codes = self.text(name).dictionary_encode()
        return codes.dictionary.to_pylist(), np.asarray(codes.indices, np.int64)

    def integers(self, name: str, decimals: int = 0) -> Integers:
        """A group of digits, 0 where it is empty. With `decimals`, it is cut or filled out on the right to so many."""
        if not self._match:
            digits = self.text(name)
            if decimals:
                digits = pc.utf8_slice_codeunits(pc.utf8_rpad(digits, decimals, "0"), 0, decimals)
            return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()))
        numbers, places = np.zeros(len(self._text), np.int64), range(*self._match.span(name))[: decimals or None]
        for place in places:
            numbers *= 10
            numbers += self._letters[:, place] - _ZERO
        return numbers * 10 ** (decimals - len(places)) if decimals else numbers


def _if_alike(text: pa.Array) -> Any:
    """The cells' bytes, a row for each, if they are ASCII and differ only in digits; else None."""
    bounds, data = _bytes_of(text)
    if not len(data) or text.null_count or (np.diff(bounds) != bounds[1] - bounds[0]).any():
        return None
    width = len(data) // len(text)
    first = data[:width]
    is_digit = first - _ZERO < 10
    least, spread = np.where(is_digit, _ZERO, first).astype(np.uint8), (is_digit * 9).astype(np.uint8)
    is_alike = first.max() < 128 and (data - np.tile(least, len(text)) <= np.tile(spread, len(text))).all()
    return data.reshape(-1, width) if is_alike else None

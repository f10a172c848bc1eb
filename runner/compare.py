"""Telling whether two runs stored the same."""

import csv
import functools
import io
import logging
import random
import threading
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from tapewalk.common.user_code import closure_of
from tapewalk.engine.attributes import SEQUENCES, TABLES, is_plain

_ROUNDING, _SINGLE_ROUNDING = 1e-9, 1e-4  # of a column's largest value; the second for float32
# These tell a hook nothing of the candles.
WITHOUT_DATA = (
    *(io.TextIOWrapper, logging.Logger, logging.LoggerAdapter, type(threading.Lock()), type(threading.RLock())),
    *(type(csv.writer(io.StringIO())), random.Random, np.random.Generator, np.random.RandomState),
)
_NAMED = (type, types.ModuleType, np.ufunc, types.CodeType)


class IncomparableError(Exception):
    """An object does not show its state."""


def numbers_or_objects(values: Any) -> np.ndarray:
    """An array that holds each value exactly. Floats keep their width."""
    if isinstance(values, np.ma.MaskedArray):
        return np.asarray(np.ma.filled(values.astype(object), np.nan))
    if isinstance(getattr(values, "dtype", None), pd.DatetimeTZDtype):
        return np.asarray(values.to_numpy(values.dtype.base))
    if isinstance(values, pd.Series | pd.DataFrame | pd.Index):
        return values.to_numpy()
    try:
        return np.asarray(values)
    except ValueError:  # rows of several lengths
        return np.fromiter(values, object)


def differing(one: np.ndarray, other: np.ndarray) -> npt.NDArray[np.bool]:
    """Where two arrays of one shape differ at all. Blanks equal each other."""
    kinds = {one.dtype.kind, other.dtype.kind}
    if kinds <= set("biufc") or kinds in ({"M"}, {"m"}):
        return np.asarray((one != other) & ((one == one) | (other == other)))
    one, other = one.astype(object), other.astype(object)
    blanks = pd.isna(one), pd.isna(other)
    if not all(map(is_plain, {*map(type, one[~blanks[0]])} | {*map(type, other[~blanks[1]])})):
        same = np.frompyfunc(lambda a, b: alike(a, b, exactly=True), 2, 1)(one, other)
        return np.asarray(~np.asarray(same, bool) & ~(blanks[0] & blanks[1]))
    return np.asarray((blanks[0] != blanks[1]) | (np.where(blanks[0], 0, one) != np.where(blanks[1], 0, other)))


def relative_gaps(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each cell, the difference over its column's largest value; infinite where it cannot be rounding."""
    differs = differing(one, other)
    if one.dtype.kind != "f" or other.dtype.kind != "f" or not differs.any():
        return np.where(differs, np.inf, 0.0)
    with np.errstate(all="ignore"):
        gaps = np.abs(one - other, dtype=float) / np.where(np.isfinite(one), np.abs(one), 0).max(axis=0)
    return np.where(differs, np.where(gaps > 0, gaps, np.inf), 0.0)


def first_difference(one: Any, other: Any) -> int | None:
    """The first row in which two series differ by more than rounding, over the length of the second."""
    later = numbers_or_objects(other)
    earlier = numbers_or_objects(one)[: len(later)]
    if earlier.shape != later.shape:
        return 0
    differs = relative_gaps(earlier, later) > (_SINGLE_ROUNDING if earlier.dtype == np.float32 else _ROUNDING)
    rows = np.flatnonzero(differs.any(axis=tuple(range(1, differs.ndim))))
    return int(rows[0]) if len(rows) else None


def alike(one: Any, other: Any, exactly: bool = False) -> bool:
    """Whether two values are the same but for rounding. Objects that hide their state count as the same."""
    try:
        return same_state(one, other, exactly, {})
    except IncomparableError:
        return True


def same_state(one: Any, other: Any, exactly: bool, seen: dict[tuple[int, int], Any]) -> bool:
    """As `alike`, but it raises IncomparableError. `seen` has the pairs, by id, that need no comparing."""
    if one is other or (id(one), id(other)) in seen:
        return True
    if isinstance(one, float | np.floating) and isinstance(other, float | np.floating):
        return one == other or _same_cells(np.array([one]), np.array([other]), exactly)
    if type(one) is not type(other):
        return False
    if is_plain(type(one)) or isinstance(one, (set, frozenset, range, *_NAMED)):
        return bool(one == other)
    if isinstance(one, WITHOUT_DATA):
        return True
    seen[id(one), id(other)] = one, other
    if isinstance(one, TABLES):
        labels = zip(getattr(one, "axes", ()), getattr(other, "axes", ()), strict=True)
        if one.shape != other.shape or not all(mine.equals(theirs) for mine, theirs in labels):
            return False
        return _same_cells(np.atleast_1d(numbers_or_objects(one)), np.atleast_1d(numbers_or_objects(other)), exactly)
    mine, theirs = _parts(one), _parts(other)
    return len(mine) == len(theirs) and all(same_state(*pair, exactly, seen) for pair in zip(mine, theirs, strict=True))


def _same_cells(one: np.ndarray, other: np.ndarray, exactly: bool) -> bool:
    if one.dtype.names and one.dtype == other.dtype:
        return all(_same_cells(one[name], other[name], exactly) for name in one.dtype.names)
    return not differing(one, other).any() if exactly else first_difference(one, other) is None


def _parts(value: Any) -> list[Any]:
    if isinstance(value, SEQUENCES):
        return list(value)
    if isinstance(value, dict | types.MappingProxyType):
        return [*value, *value.values()]
    if isinstance(value, types.FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), *closure_of(value)]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    try:
        state = value.__reduce_ex__(4)  # what the object itself offers for being copied
    except Exception:
        raise IncomparableError from None
    return [state] if isinstance(state, str) else [list(part) if isinstance(part, Iterator) else part for part in state]

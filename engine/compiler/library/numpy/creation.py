"""Making NumPy arrays, and converting them to other types and to lists."""

from typing import Any

import numpy as np

from tapewalk.engine.compiler.kinds import BOOLS, FLOATS, INTEGERS, NUMBERS, Constant
from tapewalk.engine.compiler.library.numpy.arrays import (
    ARRAY,
    BOOL,
    FLOAT,
    INTEGER,
    LISTED,
    converted,
    dtype_of,
    empty,
    fill,
    set_at,
)
from tapewalk.engine.compiler.library.primitives import (
    boxed,
    fail,
    is_a,
    may_hold,
    python,
)
from tapewalk.engine.compiler.rules import rule


@rule(np.full, (*INTEGERS, tuple), NUMBERS)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    made = empty(shape, dtype_of(fill_value if dtype is None else dtype))
    return made if made.size == 0 else fill(made, fill_value)


@rule([np.zeros, np.empty], (*INTEGERS, tuple))
def _zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0.0, dtype)


@rule(np.ones, (*INTEGERS, tuple))
def _ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1.0, dtype)


@rule(np.arange, INTEGERS, INTEGERS)
def _arange(start: int, stop: int, /) -> Any:
    return _from_items(range(start, stop), INTEGER)


@rule(np.arange, INTEGERS)
def _arange_to(stop: int, /) -> Any:
    return np.arange(0, stop)


def _from_items(items: Any, dtype: Any) -> Any:
    array = empty(len(items), dtype)
    for place, item in enumerate(items):
        set_at(array, place, item)
    return array


@rule([np.array, np.asarray], LISTED)
def _array(items: Any, /, dtype: Any = None) -> Any:
    items = boxed(items)
    if may_hold(items, (*LISTED, ARRAY)):
        return python(np.array, items, dtype)
    if dtype is not None:
        return _from_items(items, dtype_of(dtype))
    if not may_hold(items, (*INTEGERS, *BOOLS)) or len(items) == 0 or any(is_a(item, FLOATS) for item in items):
        return _from_items(items, FLOAT) if may_hold(items, FLOATS) else fail("an array is made of nothing")
    return _of_whole_numbers(items)


def _of_whole_numbers(items: Any) -> Any:
    if may_hold(items, BOOLS) and not any(is_a(item, INTEGERS) for item in items):
        return _from_items(items, BOOL)
    return _from_items(items, INTEGER) if may_hold(items, INTEGERS) else fail("no integers")


@rule("copy", ARRAY)
def _copy(array: Any, /) -> Any:
    return converted(array, array.dtype)


@rule("astype", ARRAY, (Constant, str))
@rule(np.array, ARRAY)
def _converted(array: Any, /, dtype: Any = None) -> Any:
    wanted = array.dtype if dtype is None else dtype_of(dtype)
    if array.ndim == 2 or (array.dtype == FLOAT and wanted == INTEGER):  # NumPy keeps a table's order in memory
        return python(np.array, array, wanted)
    return converted(array, wanted)


@rule(np.asarray, ARRAY)
def _as_array(array: Any, /, dtype: Any = None) -> Any:
    return array if dtype is None or dtype_of(dtype) == array.dtype else np.array(array, dtype)


@rule("tolist", ARRAY)
def _to_list(array: Any, /) -> Any:
    return [value.item() if array.ndim == 1 else value.tolist() for value in array]

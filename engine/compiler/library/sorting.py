"""Sorting. A stable sort has one right answer if the keys are in a total order; else Python gives its own."""

import bisect
import operator
from typing import Any

import numpy as np

from tapewalk.engine.compiler.library.mappings import keys_of
from tapewalk.engine.compiler.library.primitives import allocate, fail, peek, poke, python
from tapewalk.engine.compiler.rules import ANY, for_each, rule


def _count_nans(key: Any) -> int:
    return sum(map(_count_nans, key)) if isinstance(key, tuple | list) else int(key != key)


def _pythons_order(keys: list[Any], reverse: bool) -> list[int]:
    if sum(_count_nans(key) for key in keys if isinstance(key, tuple | list)) > 1:
        raise ValueError("tuples take two NaNs for equal if they are one object, which compiled code cannot tell")
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)


def _merged_order(keys: list[Any], reverse: bool) -> int:
    """The address of the places in sorted order."""
    count, width = len(keys), 1
    order, spare = allocate(count), allocate(count)
    for place in range(count):
        poke(order, place, place)
    while width < count:
        for start in range(0, count, 2 * width):
            left, right = start, min(start + width, count)
            middle, end = right, min(start + 2 * width, count)
            for place in range(start, end):
                takes_right = left == middle
                if left < middle and right < end:
                    early, late = (left, right) if reverse else (right, left)
                    takes_right = bool(keys[peek(order, early)] < keys[peek(order, late)])
                poke(spare, place, peek(order, right if takes_right else left))
                left, right = (left, right + 1) if takes_right else (left + 1, right)
        order, spare, width = spare, order, 2 * width
    return int(order)


@rule(sorted, set)
def _sorted_set(items: Any, /, *, reverse: Any = False) -> Any:
    """Its own order is Python's secret, but leaves no trace: no two of its items are equal, and none is NaN."""
    return sorted(keys_of(items), reverse=reverse)


@rule(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items, reverse = list(iterable), operator.index(reverse) != 0
    keys = items if key is None else [key(item) for item in items]
    order = _merged_order(keys, reverse)
    for place in range(1, len(keys)):
        if not keys[peek(order, place - (not reverse))] <= keys[peek(order, place - reverse)]:
            return [items[each] for each in python(_pythons_order, keys, reverse)]
    return [items[peek(order, place)] for place in range(len(items))]


@rule("sort", list)
def _sort(items: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    """Python's list looks empty while it is sorted."""
    held = items[:]
    items.clear()
    held = sorted(held, key=key, reverse=reverse)
    fail("a list changes while it is sorted") if items else items.extend(held)


def _bisect(function: Any, items: Any, wanted: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        goes_left = wanted < items[middle] if function is bisect.bisect_right else not items[middle] < wanted
        low, high = (low, middle) if goes_left else (middle + 1, high)
    return low


for_each([bisect.bisect_left, bisect.bisect_right], _bisect, (list, tuple, np.ndarray), ANY)

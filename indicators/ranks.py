"""Extremes and ranks among the last `period` values."""

import numpy as np
from numpy.typing import NDArray

from tapewalk.arrays import Floats
from tapewalk.indicators.internal.apply import compute
from tapewalk.indicators.internal.steps import at, is_finite
from tapewalk.indicators.internal.validation import whole
from tapewalk.indicators.internal.window_kernels import HIGHEST, LOWEST, window_extremes
from tapewalk.indicators.internal.wrapping import Values
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel

# Up to this period, comparing a value with its whole window is faster than sorting the data.
_LONGEST_COMPARED = 1024


def rolling_max(values: Values, period: int) -> Values:
    """The highest of the last `period` values, the present one included."""
    return compute(window_extremes, (values,), whole(period), HIGHEST)


def rolling_min(values: Values, period: int) -> Values:
    """The lowest of the last `period` values, the present one included."""
    return compute(window_extremes, (values,), whole(period), LOWEST)


def rolling_rank(values: Values, period: int) -> Values:
    """The value's rank among the last `period`, from 1 / period for the lowest to 1. Ties share their mean rank."""
    return compute(_rank, (values,), whole(period))


@routine
def _spoil(values: Floats, period: int, out: Floats) -> None:
    """Put NaN where the window is short, or holds a value that is not finite: comparisons pass those by."""
    for i in range(min(period - 1, len(values))):
        out[i] = np.nan
    faults = 0
    for i in range(len(values)):
        faults += not is_finite(values[i])
    spoiled_until = 0
    for i in range(len(values) if faults else 0):
        if not is_finite(values[i]):
            spoiled_until = i + period
        if i < spoiled_until:
            out[i] = np.nan


def _rank(values: Floats, period: int, out: Floats) -> None:
    if period <= _LONGEST_COMPARED or period > len(values):
        _rank_by_comparing(values, period, out)
    else:
        distinct, places = np.unique(values, return_inverse=True)
        _rank_by_counting(values, places, np.zeros(len(distinct) + 1, dtype=np.int64), period, out)


@kernel(heavy=True)
def _rank_by_comparing(values: Floats, period: int, out: Floats) -> None:
    for i in range(period - 1, len(values)):
        value, halves = values[at(i)], 1
        for j in range(period):
            other = values[at(i - period + 1 + j)]
            halves += int(other < value) + int(other <= value)
        out[at(i)] = halves / (2 * period)
    _spoil(values, period, out)


@kernel
def _rank_by_counting(
    values: Floats, places: NDArray[np.intp], tree: NDArray[np.int64], period: int, out: Floats
) -> None:
    """`tree` is a Fenwick tree of how many values in the window have each place among the sorted distinct values."""
    for i in range(len(values)):
        _add(tree, places[i], 1)
        if i >= period:
            _add(tree, places[i - period], -1)
        out[i] = (1 + _count_below(tree, places[i]) + _count_below(tree, places[i] + 1)) / (2 * period)
    _spoil(values, period, out)


@routine
def _add(tree: NDArray[np.int64], place: int, change: int) -> None:
    node = place + 1
    while node < len(tree):
        tree[node] += change
        node += node & -node


@routine
def _count_below(tree: NDArray[np.int64], place: int) -> int:
    count = 0
    while place > 0:
        count += tree[place]
        place -= place & -place
    return count

"""NumPy's reductions, for compiled hooks, with NumPy's results to the last bit.

Numba's own add in another order, which is enough to flip `close > mean` on a flat stretch, and its median drops NaN.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from tapewalk.engine.compiler.cached_calls import CALLS
from tapewalk.jit.functions import Method, Routine, primitive, routine, unsupported

EXACT = "_exactly_"  # what the name of a method gets in front, to be found here when it is called on an array
_LANES, _BLOCK = 8, 128


@routine
def _pairwise(values: Any, start: Any, count: int) -> Any:
    """NumPy halves a sum down to blocks, and adds each block in eight interleaved lanes."""
    if count <= _BLOCK:
        total, whole = 0.0, count - count % _LANES
        if whole:
            a, b, c, d = _lanes(values, start)
            e, f, g, h = _lanes(values, start + 4)
            for row in range(start + _LANES, start + whole, _LANES):
                a, b, c, d = a + values[row], b + values[row + 1], c + values[row + 2], d + values[row + 3]
                e, f, g, h = e + values[row + 4], f + values[row + 5], g + values[row + 6], h + values[row + 7]
            total = ((a + b) + (c + d)) + ((e + f) + (g + h))
        for row in range(start + whole, start + count):
            total += values[row]
        return total
    half = count // 2 - count // 2 % _LANES
    return _pairwise(values, start, half) + _pairwise(values, start + half, count - half)


@routine
def _lanes(values: Any, row: int) -> Any:
    return values[row] * 1.0, values[row + 1] * 1.0, values[row + 2] * 1.0, values[row + 3] * 1.0


@routine
def _float_sum(values: Any) -> Any:
    return _pairwise(values, np.int64(0), len(values))


def _add_up(values: Any) -> Any:
    return values.sum()


def _table_sum(values: Any) -> Any:
    return _float_sum(values.ravel())


_SUMS = {"other": Routine(_add_up), "row": Routine(_float_sum), "table": Routine(_table_sum)}


@primitive(_add_up)
def _add_up_by_type(values: Any) -> Any:
    if values.ndim != 1 and values.layout != "C":
        raise unsupported("a window of several columns cannot be summed exactly as NumPy does it")
    shape = "other" if not isinstance(values.dtype, types.Float) else "row" if values.ndim == 1 else "table"
    return _SUMS[shape].as_primitive(values)


@routine
def exact_sum(a: Any) -> Any:
    return _add_up(np.asarray(a))


@routine
def exact_mean(a: Any) -> Any:
    return exact_sum(a) / np.asarray(a).size


@routine
def exact_var(a: Any, *, ddof: int = 0) -> Any:
    values, mean = np.asarray(a), exact_mean(a)
    squares = np.empty(values.size)
    for place, value in enumerate(values.flat):
        squares[place] = (value - mean) * (value - mean)
    return exact_sum(squares) / max(values.size - ddof, 0)


def exact_std(a: Any, *, ddof: int = 0) -> Any:
    return np.sqrt(exact_var(a, ddof=ddof))


@routine
def exact_nansum(a: Any) -> Any:
    return exact_sum(np.where(np.isnan(a), 0.0, a))


def exact_nanmean(a: Any) -> Any:
    return exact_nansum(a) / exact_sum(~np.isnan(a))


def exact_average(a: Any, *, weights: Any = None) -> Any:
    if weights is None:
        return exact_mean(a)
    if len(weights) != len(a) or exact_sum(weights) == 0:
        raise ValueError("weights that NumPy refuses")
    return exact_sum(np.asarray(a) * np.asarray(weights)) / exact_sum(weights)


@routine
def _sorted(a: Any) -> Any:
    return np.sort(np.array([value * 1.0 for value in a]))


def exact_median(a: Any) -> Any:
    ranked = _sorted(a)
    if len(ranked) == 0 or math.isnan(ranked[-1]):
        return math.nan
    return (ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2


@routine
def exact_quantile(a: Any, q: float) -> Any:
    ranked = _sorted(a)
    if len(ranked) == 0 or not 0 <= q <= 1:
        raise ValueError("a quantile that NumPy refuses")
    if math.isnan(ranked[-1]):
        return math.nan
    place = (len(ranked) - 1) * q
    below, above, part = ranked[int(place)], ranked[min(int(place) + 1, len(ranked) - 1)], place % 1
    return below + (above - below) * part if part < 0.5 else above - (above - below) * (1 - part)


def exact_percentile(a: Any, q: float) -> Any:
    return exact_quantile(a, q / 100)


def exact_argsort(a: Any) -> Any:
    order = np.argsort(a)
    for place in range(1, len(order)):
        if not a[order[place - 1]] < a[order[place]]:
            raise ValueError("argsort met a tie or a NaN, and their order is NumPy's to choose")
    return order


def exact_clip(a: Any, a_min: Any, a_max: Any) -> Any:
    """Numba's takes arrays only."""
    return np.minimum(np.maximum(a, a_min), a_max)


_EXACT_FUNCTIONS = (
    *(exact_sum, exact_mean, exact_var, exact_std, exact_nansum, exact_nanmean, exact_average),
    *(exact_median, exact_quantile, exact_percentile, exact_argsort, exact_clip),
)
REPLACEMENTS = {
    getattr(np, function.__name__.removeprefix("exact_")): Routine(function, on_disk=True)
    for function in _EXACT_FUNCTIONS
}
METHODS = ("sum", "mean", "var", "std", "argsort")


@infer_getattr
class _ArrayMethods(AttributeTemplate):  # type: ignore[misc]
    key = types.Array

    def generic_resolve(self, array: Any, name: str) -> Any:
        if not name.startswith(EXACT):
            return None
        function = getattr(np, name.removeprefix(EXACT))
        return Method(REPLACEMENTS.get(function) or CALLS[function, 1], array)

"""NumPy's statistics of one dimension, with its order of adding."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tapewalk.engine.compiler.kinds import FLOATS, NUMBERS
from tapewalk.engine.compiler.layout import DATA, STRIDE
from tapewalk.engine.compiler.library.numpy.arithmetic import run_loop
from tapewalk.engine.compiler.library.numpy.arrays import (
    ARRAY,
    BOOL,
    FLOAT,
    INTEGER,
    LISTED,
    at,
    converted,
    empty,
    set_at,
)
from tapewalk.engine.compiler.library.primitives import is_a, peek, python
from tapewalk.engine.compiler.rules import PURE_METHODS, F, emits
from tapewalk.engine.compiler.values import Value


def _reduce(ufunc: Any, values: Any, start: Any, skipped: int) -> Any:
    """As `ufunc.reduce` calls its loop, for one dimension of floats."""
    total = empty(1, FLOAT)
    set_at(total, 0, start)
    place, stride = peek(total, DATA), peek(values, STRIDE)
    if len(values) > skipped:
        run_loop(
            ufunc,
            (FLOAT, FLOAT, FLOAT),
            (place, peek(values, DATA) + skipped * stride, place),
            (len(values) - skipped,),
            (0, stride, 0),
        )
    return at(total, 0)


def _statistic(name: str, *others: Any) -> Callable[[F], F]:
    """For a function of NumPy's and the method of that name, on one dimension. NumPy does tables, and empty arrays."""
    function = getattr(np, name)

    def register(body: Any) -> Any:
        def emit(emitter: Any, values: Value, /, *arguments: Value, **keywords: Value) -> Any:
            def case(array: Value) -> Any:
                by_numpy = partial(emitter.call, python, emitter.constant(function), array, *arguments, **keywords)
                is_plain = len(arguments) == len(others) and keywords.keys() <= (body.__kwdefaults__ or {}).keys()
                if (
                    array.key.detail[1] == 2
                    or not is_plain
                    or any(each.family not in NUMBERS for each in (*arguments, *keywords.values()))
                ):
                    return by_numpy()
                return emitter.branch(
                    emitter.test(emitter.call(len, array)),
                    partial(emitter.call, body, array, *arguments, **keywords),
                    by_numpy,
                )

            return emitter.split(emitter.call(np.asarray, values), case)

        emits([function, *([getattr(np, f"a{name}")] if name in ("max", "min") else [])], (ARRAY, *LISTED))(emit)
        if name in PURE_METHODS[ARRAY]:
            emits(name, ARRAY)(emit)
        return body

    return register


def _whole_sum(values: Any) -> Any:
    total = np.int64(0)
    for place in range(len(values)):
        total += at(values, place)
    return total


def _count_true(values: Any) -> int:
    count = 0
    for place in range(len(values)):
        count += bool(at(values, place))
    return count


@_statistic("sum")
def _sum(values: Any) -> Any:
    return _reduce(np.add, values, 0.0, 0) if values.dtype == FLOAT else _whole_sum(values)


@_statistic("mean")
def _mean(values: Any) -> Any:
    if values.dtype == INTEGER and len(values) > 4096:  # NumPy converts, and adds, a buffer at a time
        return python(np.mean, values)
    return _sum(np.asarray(values, FLOAT)) / len(values)


@_statistic("var")
def _variance(values: Any, *, ddof: int = 0) -> Any:
    steps = values - _mean(values)
    return _sum(steps * steps) / max(len(values) - ddof, 0)


@_statistic("std")
def _deviation(values: Any, *, ddof: int = 0) -> Any:
    return np.sqrt(_variance(values, ddof=ddof))


@_statistic("max")
def _max(values: Any) -> Any:
    return _reduce(np.maximum, values, at(values, 0), 1) if values.dtype == FLOAT else max(values)


@_statistic("min")
def _min(values: Any) -> Any:
    return _reduce(np.minimum, values, at(values, 0), 1) if values.dtype == FLOAT else min(values)


@_statistic("ptp")
def _range(values: Any) -> Any:
    return np.subtract(_max(values), _min(values))


@_statistic("nansum")
def _nan_sum(values: Any) -> Any:
    return _sum(np.where(np.isnan(values), 0.0, values) if values.dtype == FLOAT else values)


@_statistic("nanmean")
def _nan_mean(values: Any) -> Any:
    return _nan_sum(values) / _count_nonzero(~np.isnan(values)) if values.dtype == FLOAT else _mean(values)


@_statistic("nanmax")
def _nan_max(values: Any) -> Any:
    return _reduce(np.fmax, values, at(values, 0), 1) if values.dtype == FLOAT else max(values)


@_statistic("nanmin")
def _nan_min(values: Any) -> Any:
    return _reduce(np.fmin, values, at(values, 0), 1) if values.dtype == FLOAT else min(values)


def _place_of_extreme(is_better: Any, values: Any) -> Any:
    best = 0
    for place in range(len(values)):
        if math.isnan(at(values, place)):
            return np.int64(place)
        best = place if is_better(at(values, place), at(values, best)) else best
    return np.int64(best)


@_statistic("argmax")
def _argmax(values: Any) -> Any:
    return _place_of_extreme(operator.gt, values)


@_statistic("argmin")
def _argmin(values: Any) -> Any:
    return _place_of_extreme(operator.lt, values)


@_statistic("any")
def _any(values: Any) -> Any:
    return np.bool_(_count_true(values) > 0)


@_statistic("all")
def _all(values: Any) -> Any:
    return np.bool_(_count_true(values) == len(values))


_COUNT = type(np.count_nonzero([1]))  # NumPy's integer from 2.3 on


@_statistic("count_nonzero")
def _count_nonzero(values: Any) -> Any:
    return _COUNT(_count_true(values))


@_statistic("diff")
def _differences(values: Any) -> Any:
    return values[1:] != values[:-1] if values.dtype == BOOL else values[1:] - values[:-1]


@_statistic("cumsum")
def _running_sum(values: Any) -> Any:
    totals = converted(values, FLOAT if values.dtype == FLOAT else INTEGER)
    for place in range(1, len(totals)):
        set_at(totals, place, at(totals, place - 1) + at(totals, place))
    return totals


def _ranked(values: Any) -> Any:
    """Sorted by Shell's method; NaN is left out of the order."""
    ranked, gap = converted(values, FLOAT), len(values)
    while gap > 1:
        gap = gap // 3 | 1
        for end in range(gap, len(ranked)):
            place, value = end, at(ranked, end)
            while place >= gap and at(ranked, place - gap) > value:
                set_at(ranked, place, at(ranked, place - gap))
                place -= gap
            set_at(ranked, place, value)
    return ranked


@_statistic("median")
def _median(values: Any) -> Any:
    if math.isnan(_max(values)):
        return np.float64(math.nan)
    return _mean(_ranked(values)[(len(values) - 1) // 2 : len(values) // 2 + 1])


@_statistic("quantile", "q")
def _quantile(values: Any, share: Any) -> Any:
    if values.dtype != FLOAT or not is_a(share, FLOATS) or not 0 <= share <= 1:
        return python(np.quantile, values, share)
    if math.isnan(_max(values)):
        return np.float64(math.nan)
    ranked, place = _ranked(values), (len(values) - 1) * share
    below, above, part = at(ranked, int(place)), at(ranked, min(int(place) + 1, len(ranked) - 1)), place - int(place)
    result = below + (above - below) * part if part < 0.5 else above - (above - below) * (1 - part)
    return result if result != 0 and math.isfinite(result) else python(np.quantile, values, share)


@_statistic("percentile", "q")
def _percentile(values: Any, percent: Any) -> Any:
    return _quantile(values, percent / 100) if values.dtype == FLOAT else python(np.percentile, values, percent)

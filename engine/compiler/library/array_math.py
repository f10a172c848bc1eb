"""NumPy's arithmetic and statistics. Compiled code calls NumPy's own inner loops, and so gets the same bits."""

import ctypes
import math
import operator
from functools import partial
from typing import Any

import numpy as np

from tapewalk.engine.compiler.kinds import DTYPES, FLOATS, NUMBERS
from tapewalk.engine.compiler.layout import BLOCK_MARGIN, DATA, STRIDE, WORD
from tapewalk.engine.compiler.library.arrays import (
    ARRAY,
    BOOL,
    FLOAT,
    INTEGER,
    LISTED,
    at,
    converted,
    dtype_of,
    empty,
    item_size,
    put,
    set_at,
    write_back,
)
from tapewalk.engine.compiler.library.math_functions import square_root
from tapewalk.engine.compiler.library.primitives import allocate, fail, is_a, is_known, peek, python
from tapewalk.engine.compiler.rules import PURE, PURE_METHODS, emits, primitive, rule
from tapewalk.engine.compiler.values import Value

_OPERAND, _VALUES = (ARRAY, *NUMBERS), (ARRAY, *LISTED)
_OPERATORS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "and": np.bitwise_and}
_OPERATORS |= {"or": np.bitwise_or, "xor": np.bitwise_xor, "floordiv": np.floor_divide, "mod": np.remainder}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_OF_ONE = "negative absolute fabs sign sqrt square isnan isinf isfinite logical_not invert floor ceil rint trunc"
_OF_ONE += " log log1p log2 log10 exp expm1 sin cos tan tanh arctan"
_OF_TWO = [
    *_OPERATORS.values(),
    *_COMPARISONS.values(),
    np.maximum,
    np.minimum,
    np.fmax,
    np.fmin,
    np.logical_and,
    np.logical_or,
]
_STATISTICS = "sum mean std var max min argmax argmin any all prod cumsum cumprod round clip dot argsort"
_BY_NUMPY = f"""{_STATISTICS} {_OF_ONE} amax amin ptp median percentile quantile average diff where sort count_nonzero
    nansum nanmean nanstd nanvar nanmax nanmin nanmedian nanpercentile nanquantile nanargmax nanargmin nan_to_num
    argpartition partition searchsorted unique append concatenate roll repeat tile stack vstack hstack column_stack
    outer matmul cov corrcoef correlate convolve polyfit polyval gradient interp linspace arange power isclose allclose
    array_equal isin zeros_like ones_like full_like eye trace degrees radians arctan2 around copy"""
PURE |= {getattr(np, name) for name in _BY_NUMPY.split()} | {*_OF_TWO, operator.matmul}
PURE |= {getattr(np.linalg, name) for name in ("norm", "solve", "inv", "pinv", "lstsq", "det")}
PURE_METHODS[ARRAY] = {*_STATISTICS.split(), "flatten"}


class _UFunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("functions", "data")),
    )


def _inner_loop(ufunc: Any, dtypes: Any) -> tuple[int, int]:
    """The addresses of the loop for some types and of its data; 0 if there is none."""
    letters = "".join(each.char for each in dtypes[:-1]) + "->" + dtypes[-1].char
    if letters not in ufunc.types or not all(each in DTYPES for each in dtypes):
        return 0, 0
    native, place = _UFunc.from_address(id(ufunc)), ufunc.types.index(letters)
    return native.functions[place], native.data[place] if native.data else 0


@primitive()
def _loop_types(emitter: Any, ufunc: Value, *dtypes: Value) -> Any:
    """Those of its inputs and its output, or None if only NumPy can do it."""
    try:
        found = ufunc.constant.resolve_dtypes((*(each.constant for each in dtypes), None))
    except TypeError:
        return emitter.constant(None)
    return emitter.constant(
        tuple(DTYPES[DTYPES.index(each)] for each in found) if _inner_loop(ufunc.constant, found)[0] else None
    )


@primitive()
def _run_loop(emitter: Any, ufunc: Value, dtypes: Value, addresses: Value, lengths: Value, strides: Value) -> Any:
    code, pointers = emitter.code, []
    for record in (addresses, lengths, strides):
        pointers.append(code.on_stack(record.key.detail))
        for place, part in enumerate(emitter.parts(record)):
            code.store(part.word, pointers[-1], place)
    loop, data = _inner_loop(ufunc.constant, dtypes.constant)
    arguments = ", ".join(f"ptr {each}" for each in (*pointers, code.pointer(str(data))))
    code.do(f"call void {code.pointer(str(loop))}({arguments})")
    return ufunc


@rule(None, _OPERAND)
def _operand(value: Any, dtype: Any) -> tuple[int, int, int]:
    """Its address, stride and length as a loop's input. A number has the length -1."""
    if not isinstance(value, ARRAY):
        return put(dtype, allocate(BLOCK_MARGIN // WORD), value), 0, -1
    array = value if value.dtype == dtype else converted(value, dtype)
    return peek(array, DATA), peek(array, STRIDE), len(array)


def _is_table(value: Any) -> bool:
    return isinstance(value, ARRAY) and value.ndim == 2


@rule(np.isnan, NUMBERS)
def _is_nan(number: Any, /) -> Any:
    return np.bool_(math.isnan(number))


@rule(np.isfinite, NUMBERS)
def _is_finite(number: Any, /) -> Any:
    return np.bool_(math.isfinite(number))


@rule(np.absolute, FLOATS)
def _absolute(number: Any, /) -> Any:
    return np.float64(abs(number))


@rule(np.sqrt, FLOATS)
def _sqrt(number: Any, /) -> Any:
    return np.float64(square_root(number))


def _of_one(ufunc: Any, value: Any) -> Any:
    dtypes = _loop_types(ufunc, dtype_of(value))
    if dtypes is None or _is_table(value):
        return python(ufunc, value)
    address, stride, length = _operand(value, dtypes[0])
    if stride < 0 and dtypes[1] == FLOAT:  # NumPy turns such an array round, and may then take another loop
        return python(ufunc, value)
    result = empty(length if isinstance(value, ARRAY) else 1, dtypes[1])
    _run_loop(ufunc, dtypes, (address, peek(result, DATA)), (len(result),), (stride, item_size(dtypes[1])))
    return result if isinstance(value, ARRAY) else at(result, 0)


def _of_two(ufunc: Any, one: Any, other: Any) -> Any:
    dtypes = _loop_types(ufunc, dtype_of(one), dtype_of(other))
    if dtypes is None or _is_table(one) or _is_table(other):
        return python(ufunc, one, other)
    left, left_stride, left_length = _operand(one, dtypes[0])
    right, right_stride, right_length = _operand(other, dtypes[1])
    length = left_length if right_length < 0 or (right_length == 1 and left_length >= 0) else right_length
    if left_length != length and left_length != 1 and left_length >= 0:
        fail("arrays of different lengths")
    result = empty(abs(length), dtypes[2])
    strides = (
        left_stride if left_length == length else 0,
        right_stride if right_length == length else 0,
        item_size(dtypes[2]),
    )
    _run_loop(ufunc, dtypes, (left, right, peek(result, DATA)), (len(result),), strides)
    return result if isinstance(one, ARRAY) or isinstance(other, ARRAY) else at(result, 0)


def _stands_for(operation: Any, ufunc: Any, shared: Any, *patterns: Any) -> None:
    def emit(emitter: Any, /, *operands: Value) -> Any:
        if len(operands) != len(patterns):
            emitter.refuse_operation()
        return emitter.call(shared, emitter.constant(ufunc), *operands)

    emits(operation, *patterns)(emit)


def _in_place(function: Any, array: Any, other: Any) -> Any:
    return write_back(array, function(array, other))


def _of_listed(ufunc: Any, items: Any) -> Any:
    return ufunc(np.array(items))


for _ufunc in (getattr(np, name) for name in _OF_ONE.split()):
    _stands_for(_ufunc, _ufunc, _of_one, _OPERAND)
    _stands_for(_ufunc, _ufunc, _of_listed, LISTED)
for _ufunc in _OF_TWO:
    _stands_for(_ufunc, _ufunc, _of_two, _OPERAND, _OPERAND)
for _function, _ufunc in ((operator.neg, np.negative), (abs, np.absolute), (operator.invert, np.invert)):
    _stands_for(_function, _ufunc, _of_one, ARRAY)
for _name, _ufunc in (_OPERATORS | _COMPARISONS).items():
    _stands_for(getattr(operator, f"__{_name}__"), _ufunc, _of_two, ARRAY, _OPERAND)
    _stands_for(getattr(operator, f"__{_name}__"), _ufunc, _of_two, NUMBERS, ARRAY)
for _name, _ufunc in _OPERATORS.items():
    _stands_for(getattr(operator, f"__i{_name}__"), _ufunc, _in_place, ARRAY, _OPERAND)


@rule(operator.pow, ARRAY, int)
def _power(array: Any, exponent: int, /) -> Any:
    return (
        array * array
        if is_known(exponent) and exponent == 2 and array.dtype == FLOAT
        else python(operator.pow, array, exponent)
    )


def _reduce(ufunc: Any, values: Any, start: Any, skipped: int) -> Any:
    """As `ufunc.reduce` calls its loop, for one dimension of floats."""
    total = empty(1, FLOAT)
    set_at(total, 0, start)
    place, stride = peek(total, DATA), peek(values, STRIDE)
    if len(values) > skipped:
        _run_loop(
            ufunc,
            (FLOAT, FLOAT, FLOAT),
            (place, peek(values, DATA) + skipped * stride, place),
            (len(values) - skipped,),
            (0, stride, 0),
        )
    return at(total, 0)


def _statistic(name: str, *others: Any) -> Any:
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

        emits([function, *([getattr(np, f"a{name}")] if name in ("max", "min") else [])], _VALUES)(emit)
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


@rule([np.dot, "dot"], ARRAY, ARRAY)
def _dot(one: Any, other: Any, /) -> Any:
    if (
        one.ndim == other.ndim == 1
        and one.dtype == other.dtype == FLOAT
        and len(one) == len(other) > 1
        and peek(one, STRIDE) == peek(other, STRIDE) == WORD
    ):
        total = empty(1, FLOAT)
        _run_loop(
            np.vecdot,
            (FLOAT, FLOAT, FLOAT),
            (peek(one, DATA), peek(other, DATA), peek(total, DATA)),
            (1, len(one)),
            (0, 0, 0, WORD, WORD),
        )
        return at(total, 0)
    return python(np.dot, one, other)


@primitive()
def _common_dtype(emitter: Any, one: Value, other: Value) -> Any:
    return emitter.constant(max(one.constant, other.constant, key=DTYPES.index))


@rule(np.where, ARRAY, _OPERAND, _OPERAND)
def _where(mask: Any, one: Any, other: Any, /) -> Any:
    if mask.ndim == 2 or any(
        isinstance(each, ARRAY) and (each.ndim == 2 or len(each) != len(mask)) for each in (one, other)
    ):
        return python(np.where, mask, one, other)
    result = empty(len(mask), _common_dtype(dtype_of(one), dtype_of(other)))
    for place in range(len(mask)):
        if at(mask, place):
            set_at(result, place, at(one, place) if isinstance(one, ARRAY) else one)
        else:
            set_at(result, place, at(other, place) if isinstance(other, ARRAY) else other)
    return result


@rule(np.clip, FLOATS, (int, *FLOATS), (int, *FLOATS))
def _clip(number: Any, low: Any, high: Any, /) -> Any:
    if math.isnan(number) or not low < high or (number == 0 and (low == 0 or high == 0)):
        return np.float64(number) if math.isnan(number) else python(np.clip, number, low, high)
    return np.float64(low if number < low else high if number > high else number)


@rule(np.append, ARRAY, NUMBERS)
def _append(values: Any, number: Any, /) -> Any:
    if values.ndim == 2:
        return python(np.append, values, number)
    longer = empty(len(values) + 1, _common_dtype(values.dtype, dtype_of(number)))
    longer[:-1], longer[-1] = values, number
    return longer

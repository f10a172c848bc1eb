"""NumPy's arithmetic. Compiled code calls NumPy's own inner loops, and so gets the same bits."""

import ctypes
import math
import operator
from typing import Any

import numpy as np

from tapewalk.engine.compiler.kinds import DTYPES, FLOATS, NUMBERS, Constant
from tapewalk.engine.compiler.layout import BLOCK_MARGIN, DATA, STRIDE, WORD
from tapewalk.engine.compiler.library.math_functions import square_root
from tapewalk.engine.compiler.library.numpy.arrays import (
    ARRAY,
    FLOAT,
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
from tapewalk.engine.compiler.library.primitives import allocate, fail, is_known, peek, python
from tapewalk.engine.compiler.python_calls import emit_call
from tapewalk.engine.compiler.rules import PURE, PURE_METHODS, emits, primitive, rule
from tapewalk.engine.compiler.values import Value

_OPERAND = (ARRAY, *NUMBERS)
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
    array_equal isin zeros_like ones_like full_like eye trace histogram degrees radians arctan2 around copy"""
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
def run_loop(emitter: Any, ufunc: Value, dtypes: Value, addresses: Value, lengths: Value, strides: Value) -> Any:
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
    run_loop(ufunc, dtypes, (address, peek(result, DATA)), (len(result),), (stride, item_size(dtypes[1])))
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
    run_loop(ufunc, dtypes, (left, right, peek(result, DATA)), (len(result),), strides)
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


@rule([np.dot, "dot"], ARRAY, ARRAY)
def _dot(one: Any, other: Any, /) -> Any:
    if (
        one.ndim == other.ndim == 1
        and one.dtype == other.dtype == FLOAT
        and len(one) == len(other) > 1
        and peek(one, STRIDE) == peek(other, STRIDE) == WORD
    ):
        total = empty(1, FLOAT)
        run_loop(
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


@rule(np.flip, ARRAY)
def _flip(values: Any, /) -> Any:
    return values[::-1] if values.ndim == 1 else values[::-1, ::-1]


@emits("accumulate", Constant)
def _running(emitter: Any, ufunc: Value, values: Value, /, **options: Value) -> Any:
    if ufunc.constant not in _OF_TWO:
        emitter.refuse_operation()
    return emit_call(emitter, _ACCUMULATORS[ufunc.constant], [values], options)


_ACCUMULATORS = {ufunc: ufunc.accumulate for ufunc in _OF_TWO}

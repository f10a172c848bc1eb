"""Arithmetic on Python's and NumPy's numbers. Where a machine word cannot give Python's answer, Python takes over."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from tapewalk.engine.compiler.kinds import BOOLS, FLOATS, INTEGERS, NUMBERS
from tapewalk.engine.compiler.library.primitives import fail, python, word, wrap
from tapewalk.engine.compiler.rules import FOLDED, PURE, emits, primitive, rule
from tapewalk.engine.compiler.values import Value

WHOLE = (*BOOLS, *INTEGERS)
_NUMPYS = (np.bool_, np.int64, np.float64)
_EXACT = 2**53  # a float holds every integer up to it
_ARITHMETIC = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_BITWISE = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}
COMPARISONS = {
    operator.lt: "lt",
    operator.le: "le",
    operator.eq: "eq",
    operator.ne: "ne",
    operator.gt: "gt",
    operator.ge: "ge",
}
FOLDED |= {*COMPARISONS, operator.add, operator.sub, operator.neg, operator.not_, operator.or_, bool, float, int, len}
PURE |= {operator.lshift, operator.rshift, operator.pow, int, float, round}


def _result(cls: type, *operands: Value) -> type:
    """NumPy's class for `cls`, if any operand is NumPy's."""
    is_numpys = any(each.family in _NUMPYS for each in operands)
    return _NUMPYS[(bool, int, float).index(cls)] if is_numpys else cls


def _has_float(*operands: Value) -> bool:
    return any(each.family in FLOATS for each in operands)


def _are_numpys_flags(one: Value, other: Value) -> bool:
    return one.family in BOOLS and other.family in BOOLS and _result(bool, one, other) is np.bool_


def exact_double(emitter: Any, number: Value) -> str:
    if number.family in INTEGERS:
        shifted = emitter.code.op(f"add i64 {number.word}, {_EXACT}")
        emitter.fail_if(emitter.code.op(f"icmp ugt i64 {shifted}, {2 * _EXACT}"), "an integer too large for a float")
    double: str = emitter.double(number)
    return double


def _checked(emitter: Any, name: str, one: str, other: str) -> str:
    pair = emitter.declare("{i64, i1}", f"llvm.s{name}.with.overflow.i64", f"i64 {one}", f"i64 {other}")
    emitter.fail_if(emitter.code.op(f"extractvalue {{i64, i1}} {pair}, 1"), "an integer beyond 64 bits")
    result: str = emitter.code.op(f"extractvalue {{i64, i1}} {pair}, 0")
    return result


def _arithmetic(name: str, emitter: Any, one: Value, other: Value, /) -> Any:
    if _has_float(one, other):
        return emitter.real(
            emitter.code.op(f"f{name} double {emitter.double(one)}, {emitter.double(other)}"),
            _result(float, one, other),
        )
    if _are_numpys_flags(one, other):  # whose True + True is True
        if name == "sub":
            emitter.fail("NumPy does not subtract booleans")
        return _bitwise("or" if name == "add" else "and", emitter, one, other)
    return emitter.make(_result(int, one, other), _checked(emitter, name, one.word, other.word))


def _bitwise(name: str, emitter: Any, one: Value, other: Value, /) -> Any:
    cls = bool if one.family in BOOLS and other.family in BOOLS else int
    return emitter.make(_result(cls, one, other), emitter.code.op(f"{name} i64 {one.word}, {other.word}"))


def _compare(name: str, emitter: Any, one: Value, other: Value, /) -> Any:
    if _has_float(one, other):
        left, right = exact_double(emitter, one), exact_double(emitter, other)
        test = f"fcmp {'u' if name == 'ne' else 'o'}{name} double {left}, {right}"
    else:
        test = f"icmp {'' if name in ('eq', 'ne') else 's'}{name} i64 {one.word}, {other.word}"
    return emitter.flag(emitter.code.op(test), _result(bool, one, other))


for _names, _emit, _families in (
    (_ARITHMETIC, _arithmetic, NUMBERS),
    (_BITWISE, _bitwise, WHOLE),
    (COMPARISONS, _compare, NUMBERS),
):
    for _operator, _name in _names.items():
        emits(_operator, _families, _families)(partial(_emit, _name))


@emits(operator.truediv, NUMBERS, NUMBERS)
def _divide(emitter: Any, one: Value, other: Value, /) -> Any:
    convert = emitter.double if _has_float(one, other) else partial(exact_double, emitter)
    top, bottom, cls = convert(one), convert(other), _result(float, one, other)
    if cls is float:
        emitter.fail_if(emitter.code.op(f"fcmp oeq double {bottom}, 0.0"), "division by zero")
    return emitter.real(emitter.code.op(f"fdiv double {top}, {bottom}"), cls)


@primitive()
def _float_remainder(emitter: Any, one: Value, other: Value) -> Any:
    return emitter.real(emitter.code.op(f"frem double {emitter.double(one)}, {emitter.double(other)}"))


def _divide_floats(top: float, bottom: float) -> tuple[float, float]:
    if bottom == 0 or not math.isfinite(top) or not math.isfinite(bottom):
        if bottom == 0 or not (math.isnan(top) or math.isnan(bottom)):
            fail("// or % with zero or infinity")
        return math.nan, math.nan
    left = _float_remainder(top, bottom)
    times = (top - left) / bottom
    if left != 0 and (left < 0) != (bottom < 0):
        left, times = left + bottom, times - 1
    whole = _to_whole("floor", times)
    whole = whole + 1 if times - whole > 0.5 else whole
    return whole if times != 0 else math.copysign(0, top / bottom), left if left != 0 else math.copysign(0, bottom)


@emits(divmod, NUMBERS, NUMBERS)
def _divmod(emitter: Any, one: Value, other: Value, /) -> Any:
    code = emitter.code
    if _has_float(one, other):
        pair = emitter.call(_divide_floats, *(emitter.real(emitter.double(each)) for each in (one, other)))
        return emitter.record([emitter.make(_result(float, one, other), part.word) for part in emitter.parts(pair)])
    if _are_numpys_flags(one, other):
        emitter.refuse_operation()
    top, bottom = one.word, other.word
    if type(other.constant) is int and other.constant > 0 and other.constant.bit_count() == 1:
        words = (
            code.op(f"ashr i64 {top}, {other.constant.bit_length() - 1}"),
            code.op(f"and i64 {top}, {other.constant - 1}"),
        )
        return emitter.record([emitter.make(_result(int, one), each) for each in words])
    emitter.fail_if(code.op(f"icmp eq i64 {bottom}, 0"), "division by zero")
    overflows = code.op(f"and i1 {code.op(f'icmp eq i64 {bottom}, -1')}, {code.op(f'icmp eq i64 {top}, {-(2**63)}')}")
    emitter.fail_if(overflows, "an integer beyond 64 bits")
    times, left = code.op(f"sdiv i64 {top}, {bottom}"), code.op(f"srem i64 {top}, {bottom}")
    signs_differ = code.op(f"icmp slt i64 {code.op(f'xor i64 {left}, {bottom}')}, 0")
    rounds_down = code.op(f"sext i1 {code.op(f'and i1 {signs_differ}, ' + code.op(f'icmp ne i64 {left}, 0'))} to i64")
    words = (
        code.op(f"add i64 {times}, {rounds_down}"),
        code.op(f"add i64 {left}, {code.op(f'and i64 {bottom}, {rounds_down}')}"),
    )
    return emitter.record([emitter.make(_result(int, one, other), each) for each in words])


def _part_of_divmod(place: int, emitter: Any, one: Value, other: Value, /) -> Any:
    return emitter.field(_divmod(emitter, one, other), place)


for _place, _operator in enumerate((operator.floordiv, operator.mod)):
    emits(_operator, NUMBERS, NUMBERS)(partial(_part_of_divmod, _place))


def emit_c_function(emitter: Any, name: str, *numbers: Value) -> Value:
    """The C library's own, which LLVM may not replace by anything that it takes to be the same."""
    doubles = (f"double {emitter.double(each)}" for each in numbers)
    result: Value = emitter.real(
        emitter.declare("double", name, *doubles, attributes="nobuiltin nounwind willreturn memory(none)")
    )
    return result


@primitive()
def _c_power(emitter: Any, base: Value, exponent: Value) -> Any:
    return emit_c_function(emitter, "pow", base, exponent)


@rule([operator.pow, pow], (bool, int, float), (bool, int, float))
def _power(base: Any, exponent: Any, /) -> Any:
    if not (isinstance(base, float) or isinstance(exponent, float)) and exponent >= 0:
        result, factor, left = 1, int(base), int(exponent)
        while left > 1:
            result, factor, left = result * factor if left % 2 else result, factor * factor, left // 2
        return result * factor if left else result
    result = _c_power(base, exponent)
    if (
        not math.isfinite(result)
        and (math.isfinite(base) or math.isnan(result))
        and not (math.isnan(base) or math.isnan(exponent))
    ):
        fail("a power that is not a finite real number")
    if base == 0 and exponent < 0:
        fail("division by zero")
    return result


@rule([operator.pow, pow], np.float64, (int, float, np.float64))
@rule([operator.pow, pow], (int, float), np.float64)
def _numpy_power(base: Any, exponent: Any, /) -> Any:
    return np.float64(_c_power(base, exponent))


@emits(operator.neg, (bool, *INTEGERS, *FLOATS))
def _negate(emitter: Any, number: Value, /) -> Any:
    if _has_float(number):
        return emitter.real(emitter.code.op(f"fneg double {emitter.double(number)}"), number.family)
    return emitter.make(_result(int, number), _checked(emitter, "sub", "0", number.word))


@rule(operator.pos, (*INTEGERS, *FLOATS))
@rule(abs, np.bool_)
def _itself(number: Any, /) -> Any:
    return number


@emits(operator.invert, (np.bool_, *INTEGERS))
def _invert(emitter: Any, number: Value, /) -> Any:
    return emitter.make(
        number.family, emitter.code.op(f"xor i64 {number.word}, {1 if number.family is np.bool_ else -1}")
    )


@emits(abs, FLOATS)
def _float_size(emitter: Any, number: Value, /) -> Any:
    return emitter.real(emitter.declare("double", "llvm.fabs.f64", f"double {emitter.double(number)}"), number.family)


@rule(abs, (bool, *INTEGERS))
def _integer_size(number: Any, /) -> Any:
    return -number if number < 0 else number + 0


@emits(bool, NUMBERS)
def _is_not_zero(emitter: Any, number: Value, /) -> Any:
    return emitter.make(bool, _compare("ne", emitter, number, emitter.constant(0)).word)


@emits(operator.not_)
def _not(emitter: Any, value: Value, /) -> Any:
    truth = emitter.test(value)
    return (
        emitter.constant(not truth)
        if isinstance(truth, bool)
        else emitter.flag(emitter.code.op(f"xor i1 {truth}, true"))
    )


@emits(float, NUMBERS)
def _to_float(emitter: Any, number: Value, /) -> Any:
    return emitter.real(emitter.double(number))


@emits([int, round, math.floor, math.ceil], (bool, *INTEGERS))
@emits(int, np.bool_)
@emits(operator.index, (bool, *INTEGERS))
def _as_int(emitter: Any, number: Value, /) -> Any:
    return emitter.constant(int(number.constant)) if number.is_constant else emitter.make(int, number.word)


@emits([int, math.trunc], FLOATS)
def _truncate(emitter: Any, number: Value, /) -> Any:
    size = emitter.declare("double", "llvm.fabs.f64", f"double {emitter.double(number)}")
    emitter.fail_if(emitter.code.op(f"fcmp uge double {size}, 0x43E0000000000000"), "a float that is no 64-bit integer")
    return emitter.make(int, emitter.code.op(f"fptosi double {emitter.double(number)} to i64"))


@rule(operator.index, FLOATS)
def _no_index(_: Any, /) -> Any:
    fail("a float where an integer is needed")


@primitive()
def _to_whole(emitter: Any, way: Value, number: Value) -> Any:
    return emitter.real(emitter.declare("double", f"llvm.{way.constant}.f64", f"double {emitter.double(number)}"))


@rule(math.floor, FLOATS)
def _floor(number: Any, /) -> Any:
    return int(_to_whole("floor", number))


@rule(math.ceil, FLOATS)
def _ceil(number: Any, /) -> Any:
    return int(_to_whole("ceil", number))


@rule(round, FLOATS)
def _round(number: Any, /) -> Any:
    return int(_to_whole("rint", number))


@rule(round, float, INTEGERS)
def _round_to_digits(number: float, digits: int, /) -> Any:
    """Python rounds the exact value, so it decides where the product is close to a tie."""
    if not 0 <= digits <= 15:
        return python(round, number, digits)
    scale = float(10 ** int(digits))
    scaled = number * scale
    nearest = _to_whole("rint", scaled)
    if abs(scaled) < 1e11 and abs(scaled - nearest) < 0.4999:
        return nearest / scale
    return number if math.isnan(number) else python(round, number, digits)


@rule([round, np.round], np.float64, INTEGERS)
def _numpy_round(number: Any, digits: int, /) -> Any:
    if not (0 <= digits <= 15 and abs(number) < 1e200):
        return python(round, number, digits)
    scale = float(10 ** int(digits))
    return np.float64(_to_whole("rint", number * scale) / scale)


@rule(np.float64, NUMBERS)
def _to_numpy_float(number: Any, /) -> Any:
    return wrap(np.float64, word(float(number)))


@rule(np.int64, NUMBERS)
def _to_numpy_int(number: Any, /) -> Any:
    return wrap(np.int64, int(number))


@rule(np.bool_, NUMBERS)
def _to_numpy_bool(number: Any, /) -> Any:
    return wrap(np.bool_, bool(number))


@rule("item", _NUMPYS)
def _item(number: Any, /) -> Any:
    return float(number) if isinstance(number, float) else bool(number) if isinstance(number, np.bool_) else int(number)


@rule("is_integer", FLOATS)
def _is_integer(number: Any, /) -> Any:
    return math.isfinite(number) and _to_whole("floor", number) == float(number)

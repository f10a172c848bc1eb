"""Identity, equality and truth for all that is not a number, and operators that are spelled with others."""

import collections
import datetime as dt
import enum
import math
import operator
from functools import partial
from typing import Any, cast

import numpy as np

from tapewalk.engine.compiler.frames import Closure
from tapewalk.engine.compiler.kinds import (
    BOOLS,
    DURATIONS,
    FLOATS,
    MOMENTS,
    NONE,
    NUMBERS,
    TIMES,
    UNSET,
    Constant,
    Foreign,
    Instance,
    Method,
    class_attribute,
)
from tapewalk.engine.compiler.library.containers import LISTS, matches
from tapewalk.engine.compiler.library.numbers import COMPARISONS
from tapewalk.engine.compiler.library.primitives import fail
from tapewalk.engine.compiler.rules import ANY, EACH, emits, rule
from tapewalk.engine.compiler.values import Value
from tapewalk.engine.market import Market

_SINGLETONS = (NONE, Constant, enum.Enum)
_BY_ADDRESS = (*BOOLS, *LISTS, dict, set, Instance, Market, Foreign)
_PLAIN = (*NUMBERS, *TIMES, str, tuple, list, collections.deque, dict, set, range)
_NEVER_EQUAL = (
    NUMBERS,
    (str,),
    MOMENTS,
    DURATIONS,
    (dt.date,),
    (dt.time,),
    (tuple,),
    (list,),
    (dict,),
    (collections.deque,),
    (NONE,),
    (enum.Enum,),
    (Market,),
)
_function: Any
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")


@emits(operator.is_, lazy=True)
def _is(emitter: Any, one: Value, other: Value, /) -> Any:
    """Numbers, text and tuples have no identity in compiled code."""
    shared = {kind.key for kind in one.kinds} & {kind.key for kind in other.kinds}
    if not shared or (one.family in _SINGLETONS and other.family in _SINGLETONS):
        return emitter.constant(bool(shared))
    code, unknown = emitter.code, [key for key in shared if key.family not in (*_SINGLETONS, *_BY_ADDRESS)]
    if len(unknown) == len(shared):
        emitter.refuse_operation()
    same = code.op(f"icmp eq i64 {one.tag}, {other.tag}")
    for key in unknown:
        both = code.op(f"and i1 {same}, {code.op(f'icmp eq i64 {one.tag}, {emitter.inference.tag(key)}')}")
        emitter.fail_if(both, "`is` compares numbers, text or tuples")
    if any(key.family in _BY_ADDRESS for key in shared):
        same = code.op(f"and i1 {same}, {code.op(f'icmp eq i64 {emitter.box(one).word}, {emitter.box(other).word}')}")
    if any(key.family is Market for key in shared):  # Python has two objects for a lone asset
        emitter.call("__same__", emitter.flag(same))
    return emitter.flag(same)


@rule(matches, FLOATS, FLOATS)
def _floats_match(one: float, other: float, /) -> Any:
    if math.isnan(one) and math.isnan(other):
        fail("two NaNs are compared as items, which is true only if they are one object")
    return bool(one == other)


@rule(matches, (*LISTS, Instance), (*LISTS, Instance))
def _objects_match(one: Any, other: Any, /) -> Any:
    return one is other or bool(one == other)


@rule(matches, (*_PLAIN, *_SINGLETONS, Instance, Market), (*_PLAIN, *_SINGLETONS, Instance, Market))
def _values_match(one: Any, other: Any, /) -> Any:
    return bool(one == other)


def _compare_tuples(compare: Any, emitter: Any, one: Value, other: Value, /) -> Any:
    def onward(left: list[Value], right: list[Value]) -> Any:
        if not (left and right):
            return emitter.constant(compare(len(left), len(right)))

        def decide() -> Any:
            return emitter.constant(False) if compare is operator.eq else emitter.call(compare, left[0], right[0])

        tied = emitter.test(emitter.call(matches, left[0], right[0]))
        return emitter.branch(tied, lambda: onward(left[1:], right[1:]), decide)

    return onward(emitter.parts(one), emitter.parts(other))


for _compare in COMPARISONS.keys() - {operator.ne}:
    emits(_compare, tuple, tuple)(partial(_compare_tuples, _compare))


@rule(operator.eq, list, list)
def _lists_equal(one: Any, other: Any, /) -> Any:
    return len(one) == len(other) and all(matches(left, right) for left, right in zip(one, other, strict=False))


def _as_value(function: Any, emitter: Any, /, *operands: Any) -> Any:
    """A member of an IntEnum or a StrEnum acts as its value; of another enum, as itself."""
    plain = [
        emitter.constant(cast(enum.Enum, each.constant).value)
        if each.family is enum.Enum and isinstance(each.constant, int | str)
        else each
        for each in operands
    ]
    if all(new is old for new, old in zip(plain, operands, strict=True)):
        return _equal_by_kind(emitter, *operands) if function is operator.eq else emitter.refuse_operation()
    return emitter.call(function, *plain)


for _function in (*COMPARISONS.keys() - {operator.ne}, operator.add, operator.sub, operator.mul, operator.truediv):
    emits(_function, enum.Enum, (*NUMBERS, str, enum.Enum))(partial(_as_value, _function))
    emits(_function, (*NUMBERS, str), enum.Enum)(partial(_as_value, _function))
for _function in (operator.index, abs):
    emits(_function, enum.Enum)(partial(_as_value, _function))


def _own_method(emitter: Any, value: Value, name: str) -> Any:
    """A special method that a user's class defines, or None."""
    if value.family is not Instance:
        return None
    found = emitter.outside((value.key.cls, name), partial(class_attribute, value.key.cls, name))
    return None if found.constant in (UNSET, class_attribute(object, name)) else found


def _by_own_method(emitter: Any, one: Value, other: Value, otherwise: Any) -> Any:
    if (method := _own_method(emitter, one, "__eq__")) is None:
        return otherwise()
    return emitter.split(
        emitter.call(method, one, other), lambda answer: otherwise() if answer.constant is NotImplemented else answer
    )


@emits(operator.eq, (*_PLAIN, NONE, enum.Enum, Instance, Market), (*_PLAIN, NONE, enum.Enum, Instance, Market))
def _equal_by_kind(emitter: Any, one: Value, other: Value, /) -> Any:
    families = {one.family, other.family}
    is_numpys = not families.isdisjoint((np.bool_, np.int64, np.float64))
    if is_numpys and not families <= {np.bool_, np.int64, np.float64, NONE, str}:  # NumPy makes an array of the other
        emitter.refuse_operation()
    if families == {Market}:
        return _is(emitter, one, other)
    if Instance in families:
        if one.key.cls is not other.key.cls and families == {Instance} and issubclass(other.key.cls, one.key.cls):
            one, other = other, one
        return _by_own_method(
            emitter, one, other, lambda: _by_own_method(emitter, other, one, lambda: _is(emitter, one, other))
        )
    groups = [next((group for group in _NEVER_EQUAL if each.family in group), None) for each in (one, other)]
    if None in groups or groups[0] is groups[1] or (dt.date in families and not families.isdisjoint(MOMENTS)):
        emitter.refuse_operation()
    return emitter.constant(False)


@emits(operator.ne, EACH, EACH)
def _differ(emitter: Any, one: Value, other: Value, /) -> Any:
    if any(_own_method(emitter, each, "__ne__") for each in (one, other)):
        emitter.refuse_operation()
    return emitter.call(operator.not_, emitter.call(operator.eq, one, other))


@emits(bool, Instance)
def _truth_of_object(emitter: Any, value: Value, /) -> Any:
    if _own_method(emitter, value, "__bool__"):
        return emitter.split(
            emitter.call(_own_method(emitter, value, "__bool__"), value),
            lambda truth: truth if truth.family is bool else emitter.fail("__bool__ gives no bool"),
        )
    return (
        emitter.call(bool, emitter.call(len, value))
        if _own_method(emitter, value, "__len__")
        else emitter.constant(True)
    )


@rule(bool, (*MOMENTS, dt.date, dt.time, Market, Method, Closure))
def _always_true(_: Any, /) -> Any:
    return True


def _special_method(name: str, emitter: Any, value: Value, /, *arguments: Value) -> Any:
    result = emitter.call(_own_method(emitter, value, name) or emitter.refuse_operation(), value, *arguments)
    return emitter.call(_as_length, result) if name == "__len__" else result


def _as_length(length: Any) -> int:
    return operator.index(length) if length >= 0 else int(fail("a negative length"))


for _function, _name in ((len, "__len__"), (operator.getitem, "__getitem__"), (operator.setitem, "__setitem__")):
    emits(_function, Instance)(partial(_special_method, _name))


def _not_in_place(function: Any, emitter: Any, one: Value, other: Value, /) -> Any:
    return emitter.call(function, one, other)


for _name in _ARITHMETIC:
    emits(getattr(operator, f"__i{_name}__"), (*NUMBERS, *TIMES, str, tuple, NONE), ANY)(
        partial(_not_in_place, getattr(operator, f"__{_name}__"))
    )

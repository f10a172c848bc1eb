"""What all stand-ins share: whatever is not known to be causal ends the proof."""

import builtins
import dis
import math
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tapewalk.common.frames import copies_on_write
from tapewalk.common.user_code import closure_of, nested_code
from tapewalk.engine.attributes import is_plain
from tapewalk.errors import StrategyError
from tapewalk.runner.lookahead.guards import CONVERSIONS, OPERATORS

Rule = Callable[..., Any]  # in place of a library's function: it takes a stand-in, then that function's arguments
NO_PRICES = -math.inf  # the lead of what depends on the candles' times alone
_NUMERIC_TYPES = (bool, int, float, str, object)


class Unproven(BaseException):
    """Not an Exception, so that a strategy's own `except` does not take it."""


class RowSet:
    """The rows that some stand-ins have in common: the candles', slower candles', or a selection of either."""

    def __init__(self, proof: "Proof", among: "RowSet | None" = None) -> None:
        self.proof = proof
        self.all: RowSet = self if among is None else among.all
        self.counts_leads = False  # whether their values may look ahead, by a number of these rows
        self.periods: dict[Any, RowSet] = {}  # what `resample` made of them, by its arguments
        self.periods_of: RowSet | None = None


class Proof:
    def __init__(self) -> None:
        self.has_failed = False  # even if the strategy caught `Unproven`
        self.is_over = False
        # Arrays, or without copy-on-write any column, that show what is written to a Series or a frame later.
        self.has_views = not copies_on_write()
        self.has_stale_views = False  # after such a write, they may be less far behind than their leads say
        self.rows = RowSet(self)
        self.rows.counts_leads = True

    def require(self, condition: object) -> None:
        if not condition:
            self.fail()

    def note_write(self) -> None:
        self.has_stale_views |= self.has_views

    def fail(self) -> NoReturn:
        if self.is_over:
            raise StrategyError(
                "`prepare` kept a series outside the strategy, in a global list or a cache. The look-ahead check runs "
                "it more than once, so it must only set attributes; sweeps share Tapewalk's indicators by themselves"
            )
        self.has_failed = True
        raise Unproven


class Opaque:
    """Refuses all but what a subclass allows, `isinstance` included."""

    _rows: RowSet

    def __init__(self, rows: RowSet, **members: Any) -> None:
        vars(self).update(members, _rows=rows)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._rows.proof.fail()

    def _require(self, condition: object) -> None:
        if not condition:
            self._rows.proof.fail()

    def __getattr__(self, name: str) -> Any:
        self._refuse()

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse()

    __class__ = property(_refuse)


# Python would answer `a += b` with `a + b`, while the real object changes under all its names.
IN_PLACE = tuple(f"i{name}" for name in OPERATORS if f"r{name}" in OPERATORS)

for _name in (*OPERATORS, *IN_PLACE, *CONVERSIONS, "getitem", "setitem", "delitem", "repr", "reduce_ex", "hash"):
    setattr(Opaque, f"__{_name}__", Opaque._refuse)


class Length(Opaque):
    """How many rows there are. It can only say how long a new array is."""


def is_stand_in(value: Any) -> bool:
    return issubclass(type(value), Opaque)


def is_constant(value: Any) -> bool:
    """A plain value, or a small container of them."""
    kind: type = type(value)
    if kind in (list, tuple, set, frozenset):
        return all(map(is_constant, value))
    return all(map(is_constant, value.items())) if kind is dict else is_plain(kind) or kind is range


def is_numeric_type(kind: Any) -> bool:
    """Not a category, whose codes depend on all rows."""
    if type(kind) is str:
        return kind.lower().startswith(("float", "int", "uint", "bool", "str", "object", "f4", "f8", "double"))
    return any(kind is each for each in _NUMERIC_TYPES) or (
        type(kind) is type and issubclass(kind, np.number | np.bool)
    )


def is_pure(function: Any, depth: int = 0) -> bool:
    """Whether a function, which is given a window or a row, can reach no other data and keeps none."""
    if type(function) is not types.FunctionType:
        return not is_stand_in(function) and _is_library_function(function)
    codes = [*nested_code(function.__code__)]
    names = {name for code in codes for name in code.co_names}
    reached = [*closure_of(function), *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    reached += [function.__globals__[name] for name in names if _is_global(name, function)]
    for value in reached:  # of `self`, only what it names
        if not is_stand_in(value) and hasattr(type(value), "on_candle"):
            reached += [getattr(value, name) for name in names if hasattr(value, name)]
        elif not _is_fixed(value, depth):
            return False
    return not any(_keeps_values(code) for code in codes)


def _is_global(name: str, function: Callable[..., Any]) -> bool:
    try:
        function.__globals__[name]
    except KeyError:
        return False
    return not hasattr(builtins, name)


def _is_library_function(value: Any) -> bool:
    if isinstance(value, types.BuiltinFunctionType) and not isinstance(value.__self__, types.ModuleType):
        return False
    home = str(getattr(value, "__module__", "")).partition(".")[0]
    return callable(value) and (isinstance(value, np.ufunc) or home in ("builtins", "math", "numpy", "scipy"))


def _is_fixed(value: Any, depth: int) -> bool:
    if is_stand_in(value):
        return False
    if is_plain(type(value)) or isinstance(value, types.ModuleType | range):
        return True
    if type(value) is tuple:
        return is_constant(value)
    return value.dtype != object if type(value) is np.ndarray else depth < 4 and is_pure(value, depth + 1)


def _keeps_values(code: types.CodeType) -> bool:
    return any(
        step.opname in ("STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )

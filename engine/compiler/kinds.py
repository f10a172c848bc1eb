"""The kinds of value that compiled hooks know. A value keeps the exact class that it would have in Python."""

import abc
import collections
import datetime as dt
import enum
import functools
import logging
import sys
import types
import typing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.engine.market import Assets, Market
from tapewalk.engine.series import Objects, Series, Table
from tapewalk.jit.kernels import Kernel


class Constant:
    """The family of functions, classes, modules and the like. Each is a kind of its own."""


class Instance:
    """The family of objects of a user's plain classes, the strategy among them."""


class Foreign:
    """The family of all that the compiler does not know. Such a value can be passed around, and nothing else."""


class Patterns:
    """The family of arrays of 32-bit integers, as TA-Lib gives for patterns. Hooks can only read their elements."""


class Cube:
    """The family of arrays of three or more dimensions. Hooks can only index them by integers."""


class Method:
    """The family of bound methods: a name or a function, and what it was looked up on."""


class Unset(Constant):
    """Stands in a variable or an attribute that has no value."""


class Same:
    """Compares by identity, and keeps what it holds alive."""

    def __init__(self, value: Any) -> None:
        self.value, self._code = value, getattr(value, "__code__", None)

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self.value is other.value and self._code is other._code


class Zone(Same):
    def __init__(self, zone: Any) -> None:
        # pytz, which pandas 2 uses, has an object for each of a zone's offsets. A dtype has one for them all.
        super().__init__(pd.DatetimeTZDtype(tz=zone).tz if hasattr(zone, "localize") else zone)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Zone) and (self.value is other.value or repr(self.value) == repr(other.value))


class Key(NamedTuple):
    """What a tag says about a value at run time."""

    family: type
    cls: type
    detail: Any = None


UNSET = Unset()
ABSENT = Constant()  # in the library, for an argument that was not given
NONE = type(None)
BOOLS, INTEGERS, FLOATS = (bool, np.bool_), (int, np.int64), (float, np.float64)
NUMBERS = (*BOOLS, *INTEGERS, *FLOATS)
MOMENTS, DURATIONS = (pd.Timestamp, dt.datetime), (pd.Timedelta, dt.timedelta)
TIMES = (*MOMENTS, *DURATIONS, dt.date, dt.time)
SCALARS = (NONE, *NUMBERS, np.int32, *TIMES)  # each is held in one word
IMMUTABLE = (*SCALARS, str, Constant, enum.Enum)
RECORDS = (tuple, range, slice, Method)  # a fixed number of parts
CONTAINERS = (list, collections.deque, dict, set)
DTYPES = (np.dtype(bool), np.dtype(np.int64), np.dtype(float))
ISO_WEEK = type(dt.date.min.isocalendar())

_LIBRARIES = (
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
    "statsmodels",
    "talib",
    "tensorflow",
    "keras",
    "torch",
    "polars",
    "numba",
)
_FIXED: dict[type, Key] = {
    cls: Key(cls, cls)
    for cls in (NONE, bool, float, np.bool_, np.int32, np.int64, np.float64, str, dt.date, Market, Assets, *CONTAINERS)
}
_FIXED[np.intc] = Key(np.int32, np.intc)  # on Windows they are two classes
_FIXED |= {collections.defaultdict: Key(dict, collections.defaultdict), frozenset: Key(set, frozenset)}
_FIXED |= {cls: Key(cls, cls, 3) for cls in (range, slice)} | {ISO_WEEK: Key(tuple, ISO_WEEK, 3)}
_INT = Key(int, int)
_SERIES = {dtype: Key(Series, Series, dtype) for dtype in DTYPES}
_CONSTANTS = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType),
    *(
        types.WrapperDescriptorType,
        types.MethodDescriptorType,
        types.NotImplementedType,
        types.UnionType,
        np.dtype,
        np.ufunc,
        type(np.sum),
        logging.Logger,
        Kernel,
        Constant,
    ),
)
_CLASS_METHODS: dict[Any, Any] = {}
_HEAP_TYPE = 1 << 9  # the flag of a class that was written in Python
_TUPLE_DUNDERS = {"__new__", "__repr__", "__getnewargs__", "__replace__", "__annotate_func__"}
_LONGEST_TUPLE = 200
_EARLIEST, _LATEST = dt.datetime(1700, 1, 1), dt.datetime(2250, 1, 1)  # within 64 bits of nanoseconds


def is_library(value: Any) -> bool:
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    is_generated = package == "builtins" and isinstance(value, type) and bool(value.__flags__ & _HEAP_TYPE)
    return package in _LIBRARIES or (package in sys.stdlib_module_names and package != "__main__" and not is_generated)


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    """As it stands in a class body, without running a descriptor."""
    for base in cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return UNSET


@functools.lru_cache(maxsize=1024)
def is_plain_class(cls: type) -> bool:
    """Whether its objects are no more than their attributes."""
    if issubclass(cls, Series | Constant | Kernel | enum.Enum):
        return False
    own = [base for base in cls.__mro__ if base not in (object, abc.ABC, typing.Generic)]
    hooks = ("__getattr__", "__getattribute__", "__new__", "__del__")
    is_plain = all(not is_library(base) and vars(base).keys().isdisjoint(hooks) for base in own)
    is_python = all(base.__flags__ & _HEAP_TYPE for base in own)
    return cls is types.SimpleNamespace or (bool(own) and is_plain and is_python and type(cls) in (type, abc.ABCMeta))


def _own_dunders(cls: type) -> set[str]:
    own = (vars(base).items() for base in cls.__mro__ if not is_library(base))
    return {name for items in own for name, value in items if name[:2] == "__" and callable(value)}


@functools.lru_cache(maxsize=1024)
def is_named_tuple(cls: type) -> bool:
    return cls.__bases__ == (tuple,) and "_fields" in vars(cls) and _own_dunders(cls) <= _TUPLE_DUNDERS


def _is_plain_enum(cls: type) -> bool:
    inherited = {"__new__", "__str__", "__repr__", "__format__", "__reduce_ex__", "__annotate_func__"}
    return not issubclass(cls, enum.Flag) and _own_dunders(cls) <= inherited


def plain_key(cls: type) -> Key:
    return Key(cls, cls)


def array_key(dtype: Any, dimensions: int) -> Key:
    return Key(np.ndarray if dimensions <= 2 else Cube, np.ndarray, (dtype, dimensions))


def key_of(value: Any) -> Key:
    cls: Any = type(value)
    if cls in _FIXED:
        return _FIXED[cls]
    if cls is int and -(2**63) <= value < 2**63:
        return _INT
    if cls is Series and value._values.ndim == 1 and value._values.dtype in _SERIES:
        return _SERIES[value._values.dtype]
    if is_plain_class(cls):
        return Key(Instance, cls)
    return _detailed_key(value, cls) or Key(Foreign, cls)


def _detailed_key(value: Any, cls: type) -> Key | None:
    if cls is Objects:
        return Key(Series, cls, np.dtype(object))
    if cls is Table:
        return Key(Table, cls, value._source.is_uniform)
    if isinstance(value, enum.Enum):
        return Key(enum.Enum, cls, Same(value)) if _is_plain_enum(cls) else None
    if cls is types.BuiltinFunctionType and isinstance(value.__self__, type):  # a new object at each look-up
        return Key(Constant, cls, Same(_CLASS_METHODS.setdefault(value, value)))
    # `dataclasses` has markers for missing defaults, and TA-Lib's functions are compiled.
    if (
        isinstance(value, _CONSTANTS)
        or cls.__module__ == "dataclasses"
        or (callable(value) and is_library(value) and hasattr(value, "__code__") and cls is not types.MethodType)
    ):
        is_bound = cls is types.BuiltinFunctionType and not isinstance(value.__self__, types.ModuleType | NONE)
        return None if is_bound else Key(Constant, cls, Same(value))
    if cls is np.ndarray and value.dtype == np.int32 and value.ndim == 1 and value.flags.aligned:
        return Key(Patterns, cls, (value.dtype, 1))
    if cls is np.ndarray:
        is_known = value.dtype in DTYPES and value.ndim > 0 and value.flags.aligned
        return array_key(value.dtype, value.ndim) if is_known else None
    if isinstance(value, tuple):
        is_known = (cls is tuple or is_named_tuple(cls)) and len(value) <= _LONGEST_TUPLE
        return Key(tuple, cls, len(value)) if is_known else None
    if cls is types.MethodType:
        return Key(Method, Method, Same(value.__func__)) if isinstance(value.__func__, types.FunctionType) else None
    if cls in TIMES:
        return _time_key(value, cls)
    return None


def _time_key(value: Any, cls: type) -> Key | None:
    if cls is dt.time:
        return Key(cls, cls) if value.tzinfo is None else None
    if cls in DURATIONS:
        return Key(cls, cls, getattr(value, "unit", "us")) if abs(value.days) < 100_000 else None
    # Python's own times compare and add by the clock on the wall, which is right only where the offset is fixed.
    is_known = cls is pd.Timestamp or (isinstance(value.tzinfo, dt.timezone | NONE) and not value.fold)
    if is_known and _EARLIEST.year < value.year < _LATEST.year:
        return Key(cls, cls, (Zone(value.tzinfo), getattr(value, "unit", "us")))
    return None


def title_of(key: Key) -> str:
    """For a notice."""
    if key.family is Constant:
        return str(getattr(key.detail.value, "__name__", key.cls.__name__))
    if key.cls is np.ndarray and key.detail:
        return f"{key.detail[1]}-D array of {key.detail[0]}"
    return {NONE: "None", Series: "series", Table: "table"}.get(key.family, key.cls.__name__)

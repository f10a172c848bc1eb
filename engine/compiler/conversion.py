"""Python values as compiled code holds them, and the way back."""

import datetime
import enum
import functools
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
import pandas as pd
from numba.core import types

from tapewalk.common.containers import rebuilt
from tapewalk.engine.core.native_helpers import TIME
from tapewalk.engine.series import Series
from tapewalk.engine.series_native import SeriesType, native_series
from tapewalk.jit.functions import entry, primitive

_DURATION = types.NPTimedelta("ns")
_DTYPES = (np.float64, np.int64, np.bool_)
_LONGEST_TUPLE = 100


def native(value: Any) -> tuple[Any, Any] | None:
    """A value's Numba type and what to unbox it from; None if compiled code could not treat it as Python does."""
    if type(value) is float:
        return types.float64, value
    if isinstance(value, enum.Enum):
        return (numba.typeof(value), value) if all(type(each.value) is int for each in type(value)) else None
    if isinstance(value, bool | np.bool_):
        return types.boolean, bool(value)
    if isinstance(value, pd.Timedelta | datetime.timedelta | np.timedelta64):
        return _DURATION, pd.Timedelta(value).as_unit("ns").to_timedelta64()
    if isinstance(value, int | np.integer):
        return (types.int64, int(value)) if -(2**63) <= value < 2**63 else None
    if isinstance(value, Series):
        return native_series(value)
    if isinstance(value, datetime.datetime):
        return (TIME, pd.Timestamp(value).as_unit("ns").to_datetime64()) if value.tzinfo else None
    if isinstance(value, tuple | list):
        return _native_tuple(value)
    plain_array = type(value) is np.ndarray and value.dtype in _DTYPES and value.ndim > 0
    if plain_array or value is None or isinstance(value, float | str):
        return numba.typeof(value), value
    return None


def _native_tuple(items: Any) -> tuple[Any, Any] | None:
    """A list goes in as a tuple, so a hook that changes one does not compile."""
    found = [native(item) for item in items] if 0 < len(items) <= _LONGEST_TUPLE else [None]
    if None in found:
        return None
    kinds, values = zip(*cast(list[tuple[Any, Any]], found), strict=True)
    if hasattr(items, "_fields"):
        return types.BaseTuple.from_types(kinds, type(items)), values
    if set(kinds) == {types.int64, types.float64}:  # so that it can be indexed and iterated
        return types.UniTuple(types.float64, len(kinds)), tuple(map(float, values))
    return types.BaseTuple.from_types(kinds), values


def pythonic(value: Any, zone: Any) -> Any:
    """What plain Python would hold where compiled code left `value`."""
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value, tz="UTC").tz_convert(zone)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    if isinstance(value, np.ndarray) and value.base is None and not value.flags.owndata:
        return value.copy()  # a window on memory that the run owns
    if isinstance(value, tuple):
        return rebuilt(value, [pythonic(item, zone) for item in value])
    return value


def parts(kind: Any) -> list[Any]:
    """A type and all the types inside it."""
    inner = [kind.type] if isinstance(kind, types.Optional) else kind if isinstance(kind, types.BaseTuple) else []
    return [kind, *(part for each in inner for part in parts(each))]


def place_of(context: Any, builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, context.get_data_type(kind).as_pointer())


def _write(address: int, value: Any) -> None:
    raise NotImplementedError


def _read(address: int, kind: Any) -> Any:
    raise NotImplementedError


@primitive(_write)
def _write_owned(_: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, address: Any, value: Any) -> None:
        context.nrt.incref(builder, kind, value)
        context.pack_value(builder, kind, value, place_of(context, builder, address, kind))

    return types.none, generate


@primitive(_read)
def _read_owned(_: Any, reference: Any) -> Any:
    kind = reference.instance_type
    return kind, lambda context, builder, address, _: context.unpack_value(
        builder, kind, place_of(context, builder, address, kind)
    )


@entry(keep_gil=True)
def _put(address: int, value: Any) -> None:
    _write(address, value)


@entry(keep_gil=True)
def _take(address: int, kind: Any) -> Any:
    return _read(address, kind)


@functools.cache
def putter(kind: Any) -> Callable[[int, Any], None]:
    """A function that stores a value at an address."""
    return cast(Callable[[int, Any], None], cast(Any, _put).compile((types.int64, kind)))


@functools.cache
def taker(kind: Any) -> Callable[[int, None], Any] | None:
    """A function that moves a value out of an address; None for series, which have no way back."""
    if any(isinstance(part, SeriesType) for part in parts(kind)):
        return None
    return cast(Callable[[int, None], Any], cast(Any, _take).compile((types.int64, types.TypeRef(kind))))

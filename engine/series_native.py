"""`Series` in compiled code: a bare pointer to the values, and the state that says which row is the present."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from tapewalk.engine.core.native_helpers import feed_of
from tapewalk.engine.core.recorded_values import name_key
from tapewalk.engine.core.state import Asset, State
from tapewalk.engine.series import Series, ShuffledTable, Table, row_of, window
from tapewalk.jit.functions import Routine, primitive, routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.structs import Pointer, address_of, numba_type

STATE = numba_type(State)
_EXACT_INTEGERS = 2**53
_MEMBERS = ("cells", "columns", "state", "keys")  # the last is the address of each column's `name_key`


class SeriesType(types.Type):  # type: ignore[misc]
    """Floats or booleans; a table's columns are each contiguous."""

    def __init__(self, dtype: Any, ndim: int, by_name_only: bool = False) -> None:
        self.dtype, self.ndim, self.by_name_only = dtype, ndim, by_name_only
        self.array = types.Array(dtype, ndim, "C" if ndim == 1 else "F", readonly=True)
        super().__init__(f"series({dtype}, {ndim}d{', by name' * by_name_only})")


@functools.cache
def _series_type(flags: bool, ndim: int, by_name_only: bool = False) -> SeriesType:
    return SeriesType(types.boolean if flags else types.float64, ndim, by_name_only)


@register_model(SeriesType)
class _SeriesModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [(member, types.int64) for member in _MEMBERS])


@unbox(SeriesType)  # type: ignore[untyped-decorator]
def _from_addresses(_: Any, native: Any, c: Any) -> Any:
    numbers = [c.pyapi.long_as_longlong(c.pyapi.tuple_getitem(native, place)) for place in range(len(_MEMBERS))]
    return NativeValue(cgutils.make_anonymous_struct(c.builder, numbers))


def native_series(series: Series) -> tuple[SeriesType, tuple[Any, ...]] | None:
    """A series' type and what to unbox it from, which must be kept alive; None if compiled code cannot read it."""
    values = series._values
    if values.dtype.kind in "iu" and max(-int(values.min(initial=0)), int(values.max(initial=0))) > _EXACT_INTEGERS:
        return None
    if values.dtype == object or values.ndim > 2:
        return None
    flags = values.dtype == bool
    values = np.asfortranarray(values, bool if flags else float)  # integers too, to hold NaN before the first candle
    keys = _column_keys(series) if values.ndim == 2 else None
    addresses = values.ctypes.data, values.shape[-1], address_of(series._state), 0 if keys is None else keys.ctypes.data
    return _series_type(flags, values.ndim, isinstance(series, ShuffledTable)), (*addresses, values, keys)


def _column_keys(table: Series) -> np.ndarray:
    keys = np.full(table._values.shape[1], -1)
    for name, place in table._columns.items():
        keys[place] = name_key(name) if isinstance(name, str) else -1
    return keys


def price_series(state: State, asset: Asset, prices: Pointer[float], field: int) -> Series:
    return Series(feed_of(state).prices[asset.column][field], state)


@primitive(price_series)
def _price_series(*_: Any) -> Any:
    def generate(_: Any, builder: Any, state: Any, asset: Any, prices: Any, field: Any) -> Any:
        cells, owner = (builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (prices, state))
        return cgutils.make_anonymous_struct(builder, (cells, cgutils.intp_t(1), owner, cgutils.intp_t(0)))

    return SeriesType(types.float64, 1), generate


@infer_getattr
class _SeriesAttributes(AttributeTemplate):  # type: ignore[misc]
    key = SeriesType

    def generic_resolve(self, series: SeriesType, name: str) -> Any:
        if series.ndim == 2 and not name.startswith("_") and not hasattr(Table, name):
            return _COLUMN_BY_KEY.result_type(series, types.int64)
        keys = types.CPointer(types.int64)
        return {"_values": series.array, "_blank": series.dtype, "_state": STATE, "_keys": keys}.get(name)


@lower_getattr_generic(SeriesType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, series: SeriesType, value: Any, name: str) -> Any:
    if not name.startswith("_"):
        return _COLUMN_BY_KEY.emit(context, builder, (series, types.int64), (value, cgutils.intp_t(name_key(name))))
    cells, columns, state, keys = (builder.extract_value(value, place) for place in range(len(_MEMBERS)))
    if name == "_keys":
        return builder.inttoptr(keys, cgutils.intp_t.as_pointer())
    state = builder.inttoptr(state, cgutils.voidptr_t)
    if name == "_state":
        return state
    if name == "_blank":
        return context.get_constant(series.dtype, series.dtype == types.float64 and math.nan)
    rows = context.get_getattr(STATE, "length")(context, builder, STATE, state, "length")
    cell = context.get_data_type(series.dtype)
    size = cgutils.intp_t(context.get_abi_sizeof(cell))
    array = context.make_array(series.array)(context, builder)
    shape, strides = [rows, columns][: series.ndim], [size, builder.mul(rows, size)][: series.ndim]
    populate_array(array, builder.inttoptr(cells, cell.as_pointer()), shape, strides, size, meminfo=None)
    return array._getvalue()


def _cell(series: Any, back: int) -> Any:
    row = row_of(series._state, back)
    return series._blank if rarely(row < 0) else series._values[np.uint64(row)]


def _cell_of_column(series: Any, key: Any) -> Any:
    row = row_of(series._state, key[0])
    cell = series._values[max(row, 0), key[1]]
    return cell if row >= 0 else series._blank


@routine
def _row(series: Any, back: int) -> Any:
    row = row_of(series._state, back)
    return series._values[row] if row >= 0 else np.full(series._values.shape[1], series._blank)


def _part_of_row(series: Any, key: Any) -> Any:
    return _row(series, key[0])[key[1]]


def _window(series: Any, rows: Any) -> Any:
    return window(series._values, series._blank, series._state, rows.start, rows.stop)


def _window_of_columns(series: Any, key: Any) -> Any:
    return window(series._values[:, key[1]], series._blank, series._state, key[0].start, key[0].stop)


def _series_at(table: Any, cells: int) -> Any:
    raise NotImplementedError("only compiled code reads addresses")


@primitive(_series_at)
def _moved(table: Any, _: Any) -> Any:
    return SeriesType(table.dtype, 1), lambda _, builder, value, cells: builder.insert_value(value, cells, 0)


@routine(inline=True)
def _column_by_key(table: Any, key: int) -> Any:
    values = table._values
    for place in range(values.shape[1]):
        if table._keys[place] == key:
            return _series_at(table, np.int64(values.ctypes.data) + place * values.strides[1])
    raise KeyError("no column has that name")


@routine(inline=True)
def _column_by_name(table: Any, name: str) -> Any:
    return _column_by_key(table, name_key(name))


def _part_of_named_column(table: Any, key: Any) -> Any:
    return _column_by_name(table, key[1])[key[0]]


def _length(series: Any) -> Any:
    return series._state.now + 1


_COLUMN_BY_KEY = Routine(_column_by_key, on_disk=True, forceinline=True)
_INDEX, _SLICE, _NAME = types.int64, types.slice2_type, types.unicode_type
_READERS = {
    (1, _INDEX): Routine(_cell, on_disk=True, forceinline=True),
    (1, _SLICE): Routine(_window, on_disk=True),
    (2, _INDEX): Routine(_row, on_disk=True),
    (2, _SLICE): Routine(_window, on_disk=True),
    (2, _INDEX, _INDEX): Routine(_cell_of_column, on_disk=True, forceinline=True, boundscheck=True),
    (2, _INDEX, _SLICE): Routine(_part_of_row, on_disk=True),
    (2, _SLICE, _INDEX): Routine(_window_of_columns, on_disk=True, boundscheck=True),
    (2, _SLICE, _SLICE): Routine(_window_of_columns, on_disk=True),
    (2, _NAME): Routine(_column_by_name, on_disk=True, forceinline=True),
    (2, _INDEX, _NAME): Routine(_part_of_named_column, on_disk=True, forceinline=True),
    (2, _SLICE, _NAME): Routine(_part_of_named_column, on_disk=True),
}
_LENGTH = Routine(_length)


@primitive(operator.getitem)
def _read_series(series: Any, key: Any) -> Any:
    if not isinstance(series, SeriesType):
        return None
    key = types.unliteral(key)
    parts = list(key) if isinstance(key, types.BaseTuple) else [key]
    reader = None if series.by_name_only and parts[-1] != _NAME else _READERS.get((series.ndim, *parts))
    return reader and reader.as_primitive(series, key)


@primitive(len)
def _series_length(series: Any) -> Any:
    return _LENGTH.as_primitive(series) if isinstance(series, SeriesType) else None

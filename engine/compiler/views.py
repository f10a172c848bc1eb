"""`Series` in compiled code: a bare pointer to the values, and the state that says which row is the present."""

import math
import operator
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from tapewalk.engine.compiler.calls import rarely
from tapewalk.engine.compiler.routines import Routine, primitive, routine
from tapewalk.engine.compiler.structs import Pointer, address_of, numba_type
from tapewalk.engine.compiler.twins import feed_of
from tapewalk.engine.series import Series, row_of, window
from tapewalk.engine.state import Asset, State

STATE = numba_type(State)
_EXACT_INTEGERS = 2**53


class SeriesType(types.Type):  # type: ignore[misc]
    """Floats or booleans; a table's columns are each contiguous."""

    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        self.array = types.Array(dtype, ndim, "C" if ndim == 1 else "F", readonly=True)
        super().__init__(f"series({dtype}, {ndim}d)")


_TYPES = {
    (flags, ndim): SeriesType(types.boolean if flags else types.float64, ndim)
    for flags in (False, True)
    for ndim in (1, 2)
}


@register_model(SeriesType)
class _SeriesModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("cells", types.int64), ("columns", types.int64), ("state", types.int64)])


@unbox(SeriesType)  # type: ignore[untyped-decorator]
def _from_addresses(_: Any, native: Any, c: Any) -> Any:
    numbers = [c.pyapi.long_as_longlong(c.pyapi.tuple_getitem(native, place)) for place in range(3)]
    return NativeValue(cgutils.make_anonymous_struct(c.builder, numbers))


def native_series(series: Series) -> tuple[SeriesType, tuple[int, int, int, np.ndarray]] | None:
    """A series' type and what to unbox it from, which must be kept alive; None if compiled code cannot read it."""
    values = series._values
    if values.dtype.kind in "iu" and max(-int(values.min(initial=0)), int(values.max(initial=0))) > _EXACT_INTEGERS:
        return None
    if values.dtype == object or values.ndim > 2:
        return None
    flags = values.dtype == bool
    values = np.asfortranarray(values, bool if flags else float)  # integers too, to hold NaN before the first candle
    kind = _TYPES[flags, values.ndim]
    return kind, (values.ctypes.data, values.shape[-1], address_of(series._state), values)


def price_series(state: State, asset: Asset, prices: Pointer[float], field: int) -> Series:
    return Series(feed_of(state).prices[asset.column][field], state)


@primitive(price_series)
def _price_series(*_: Any) -> Any:
    def generate(_: Any, builder: Any, state: Any, asset: Any, prices: Any, field: Any) -> Any:
        numbers = (builder.ptrtoint(prices, cgutils.intp_t), cgutils.intp_t(1), builder.ptrtoint(state, cgutils.intp_t))
        return cgutils.make_anonymous_struct(builder, numbers)

    return SeriesType(types.float64, 1), generate


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = SeriesType

    def generic_resolve(self, series: SeriesType, name: str) -> Any:
        return {"_values": series.array, "_blank": series.dtype, "_state": STATE}.get(name)


@lower_getattr_generic(SeriesType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, series: SeriesType, value: Any, name: str) -> Any:
    cells, columns, state = (builder.extract_value(value, place) for place in range(3))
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


def _length(series: Any) -> Any:
    return series._state.now + 1


_INDEX, _SLICE = types.int64, types.slice2_type
_READERS = {
    (1, _INDEX): Routine(_cell, on_disk=True, forceinline=True),
    (1, _SLICE): Routine(_window, on_disk=True),
    (2, _INDEX): Routine(_row, on_disk=True),
    (2, _SLICE): Routine(_window, on_disk=True),
    (2, _INDEX, _INDEX): Routine(_cell_of_column, on_disk=True, forceinline=True, boundscheck=True),
    (2, _INDEX, _SLICE): Routine(_part_of_row, on_disk=True),
    (2, _SLICE, _INDEX): Routine(_window_of_columns, on_disk=True, boundscheck=True),
    (2, _SLICE, _SLICE): Routine(_window_of_columns, on_disk=True),
}
_LENGTH = Routine(_length)


@primitive(operator.getitem)
def _read_series(series: Any, key: Any) -> Any:
    if not isinstance(series, SeriesType):
        return None
    key = types.unliteral(key)
    reader = _READERS.get((series.ndim, *(key if isinstance(key, types.BaseTuple) else [key])))
    return reader and reader.as_primitive(series, key)


@primitive(len)
def _series_length(series: Any) -> Any:
    return _LENGTH.as_primitive(series) if isinstance(series, SeriesType) else None

"""Series and tables, as `engine/series.py` reads them. A series is the address of its first value."""

import math
import operator
from typing import Any

import numpy as np

from tapewalk.engine.compiler.assembly import FROZEN
from tapewalk.engine.compiler.inference import BY_NAME, BY_PLACE, ITEMS, ROWS
from tapewalk.engine.compiler.kinds import INTEGERS
from tapewalk.engine.compiler.layout import DATA, OWNER, SLOT, STRIDE
from tapewalk.engine.compiler.library.market import present_row
from tapewalk.engine.compiler.library.numpy.arrays import (
    at,
    dtype_of,
    emit_element,
    empty,
    item_size,
    rows_of,
    set_at,
    view,
)
from tapewalk.engine.compiler.library.primitives import fail, field, is_known, peek, present, python, refuse, word
from tapewalk.engine.compiler.rules import ANY, emits, primitive, rule
from tapewalk.engine.compiler.values import Value
from tapewalk.engine.series import Series, Table, with_blanks

_OBJECT = np.dtype(object)
_FROM_THE_FRONT = "a series is read from the front"


@emits(operator.getitem, Series, INTEGERS)
def _value(emitter: Any, series: Value, back: Value, /) -> Any:
    code, dtype = emitter.code, series.key.detail
    emitter.fail_if(code.op(f"icmp sge i64 {back.word}, 0"), _FROM_THE_FRONT)
    row = code.op(f"add nsw i64 {emitter.call(present_row).word}, {code.op(f'add nsw i64 {back.word}, 1')}")
    blank = {"b": False, "O": None}.get(dtype.kind, math.nan)

    def read() -> Any:
        size = SLOT if blank is None else dtype.itemsize
        pointer = code.op(f"getelementptr [{size} x i8], ptr {code.pointer(series.word)}, i64 {row}")
        if blank is None:
            return emitter.read(series.kind.slots[ITEMS], pointer, FROZEN)
        return emitter.make(type(dtype.type().item()), emit_element(emitter, dtype, pointer, FROZEN))

    if back.constant == -1:
        return read()
    is_there = emitter.declare("i1", "llvm.expect.i1", f"i1 {code.op(f'icmp sge i64 {row}, 0')}", "i1 true")
    return emitter.branch(is_there, read, lambda: emitter.constant(blank))


def _row_of(back: Any) -> int:
    return int(present_row() + 1 + operator.index(back) if back < 0 else fail(_FROM_THE_FRONT))


def _with_blanks(values: Any, count: int) -> Any:
    """Asking Python would cost a short run with a window of 200 candles several times its time."""
    if values.ndim > 1 or values.dtype != float:
        return python(with_blanks, values, count)
    whole = empty(count + len(values), values.dtype)
    for place in range(len(whole)):
        set_at(whole, place, np.float64(math.nan) if place < count else at(values, place - count))
    return view(values.dtype, peek(whole, DATA), peek(whole, OWNER), 0, len(whole), peek(whole, STRIDE))


def _read(values: Any, rows: Any) -> Any:
    if not isinstance(rows, slice):
        row = _row_of(rows)
        if values.ndim == 1:
            return values[row].item() if row >= 0 else False if values.dtype == bool else math.nan
        return values[row] if row >= 0 else python(with_blanks, values[:0], 1)[0]
    if rows.step is not None:
        fail("a window of a series takes no step")
    first = 0 if rows.start is None else _row_of(rows.start)
    last = present_row() + 1 if rows.stop is None else _row_of(rows.stop)
    if first < 0:  # which only the first candles need
        return _with_blanks(rows_of(values, 0, max(last, 0)), max(min(last, 0) - first, 0))
    return rows_of(values, first, max(last - first, 0))


@rule(operator.getitem, Series, slice)
def _window(series: Any, rows: slice, /) -> Any:
    dtype = dtype_of(series)
    return refuse() if dtype is _OBJECT else _read(view(dtype, word(series), 0, 0, len(series), item_size(dtype)), rows)


@rule(len, (Series, Table))
def _length(_: Any, /) -> Any:
    return present_row() + 1


@rule(operator.setitem, (Series, Table))
def _write(*_: Any) -> Any:
    fail("a series is read-only")


@emits("__getattr__", Table)
def _column_as_attribute(emitter: Any, table: Value, name: Value, /) -> Any:
    if name.constant.startswith("_") or hasattr(Table, name.constant):
        emitter.refuse_operation()
    return emitter.call(operator.getitem, table, name)


@rule(operator.getitem, Table, str)
def _column(table: Any, name: str, /) -> Any:
    return present(field(table, (name,)) if is_known(name) else field(table, BY_NAME)[name])


@rule(operator.getitem, Table, (*INTEGERS, slice))
def _rows(table: Any, rows: Any, /) -> Any:
    return _read(present(field(table, ROWS)), rows)


@primitive()
def _is_uniform(emitter: Any, table: Value) -> Any:
    return emitter.constant(table.key.detail)


@rule(None, ANY, (*INTEGERS, slice), (*INTEGERS, slice, str))
def _cells(table: Any, rows: Any, columns: Any) -> Any:
    if isinstance(columns, str):
        return table[columns][rows]
    if not (isinstance(columns, slice) or _is_uniform(table)):
        return present(field(table, BY_PLACE)[columns])[rows]
    values = present(field(table, ROWS))
    if isinstance(columns, slice) or isinstance(rows, slice):
        return _read(values[:, columns], rows)
    row = _row_of(rows)
    value = values[max(row, 0), columns].item()
    return value if row >= 0 or (is_known(rows) and rows == -1) else False if values.dtype == bool else math.nan


@rule(operator.getitem, Table, tuple)
def _by_row_and_column(table: Any, key: Any, /) -> Any:
    rows, columns = key
    return _cells(table, rows, columns)

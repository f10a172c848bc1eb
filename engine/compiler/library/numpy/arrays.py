"""NumPy arrays of booleans, integers and floats, of one or two dimensions: their memory, and indexing them."""

import operator
from collections import deque
from typing import Any

import numpy as np

from tapewalk.engine.compiler.assembly import HEAP
from tapewalk.engine.compiler.kinds import DTYPES, INTEGERS, NUMBERS, Cube, array_key
from tapewalk.engine.compiler.layout import (
    BLOCK_MARGIN,
    COLUMN_STRIDE,
    COLUMNS,
    DATA,
    LENGTH,
    OWNER,
    STRIDE,
    WORD,
    WRITEABLE,
    array_words,
)
from tapewalk.engine.compiler.library.containers import place_in, span_of
from tapewalk.engine.compiler.library.primitives import (
    fail,
    peek,
    python,
    refuse,
)
from tapewalk.engine.compiler.rules import ANY, EACH, emits, primitive, rule
from tapewalk.engine.compiler.values import Value

ARRAY = np.ndarray
LISTED = (list, deque, tuple, range)
BOOL, INTEGER, FLOAT = DTYPES
_INDEX = (*INTEGERS, slice)


def emit_element(emitter: Any, dtype: Any, pointer: str, region: str = HEAP) -> str:
    code = emitter.code
    if dtype != BOOL:
        return str(code.load(pointer, 0, region))
    return str(
        code.op(f"zext i1 {code.op('icmp ne i8 ' + code.op(f'load i8, ptr {pointer}, !tbaa {region}') + ', 0')} to i64")
    )


@primitive()
def _element(emitter: Any, array: Value, address: Value) -> Any:
    dtype = array.key.detail[0]
    return emitter.make(dtype.type, emit_element(emitter, dtype, emitter.code.pointer(address.word)))


@primitive(ANY, ANY, NUMBERS)
def put(emitter: Any, dtype: Value, address: Value, number: Value) -> Any:
    """Store a number as NumPy would."""
    code, value = emitter.code, emitter.call(type(dtype.constant.type().item()), number)
    if dtype.constant == BOOL:
        code.do(f"store i8 {code.op(f'trunc i64 {value.word} to i8')}, ptr {code.pointer(address.word)}, !tbaa {HEAP}")
    else:
        code.store(value.word, code.pointer(address.word), 0, HEAP)
    return address


@primitive(EACH)
def dtype_of(emitter: Any, value: Value) -> Any:
    """Of an array, a series or a number; or the one that a class or a name stands for."""
    given = value.key.detail if value.family is not ARRAY else value.key.detail[0]
    if value.family in NUMBERS or not isinstance(given, np.dtype):
        given = value.family if value.family in NUMBERS else value.constant
        known = [each for each in DTYPES if isinstance(given, type | str | np.dtype) and given in (each, each.name)]
        given = known[0] if known else emitter.refuse_operation()
    return emitter.constant(given)


@primitive()
def item_size(emitter: Any, dtype: Value) -> Any:
    return emitter.constant(dtype.constant.itemsize)


@primitive()
def view(emitter: Any, dtype: Value, data: Value, owner: Value, writeable: Value, *axes: Value) -> Any:
    """An array over some memory. Each axis is a length and a stride."""
    record = emitter.allocate(array_words(len(axes) // 2))
    for place, value in enumerate((*axes[:2], data, owner, writeable, *axes[2:])):
        emitter.code.store(value.word, emitter.code.pointer(record), place, HEAP)
    return emitter.make(array_key(dtype.constant, len(axes) // 2), record)


@primitive()
def _will_write(emitter: Any, array: Value) -> Any:
    emitter.writes_arrays = True
    is_locked = emitter.code.op(f"icmp eq i64 {emitter.call(peek, array, emitter.constant(WRITEABLE)).word}, 0")
    emitter.fail_if(is_locked, "an array is read-only")
    return array


@primitive()
def _block(emitter: Any, count: Value, size: Value) -> Any:
    code = emitter.code
    emitter.fail_if(code.op(f"icmp ugt i64 {count.word}, {1 << 40}"), "an array of a negative or a huge size")
    taken = code.op(f"mul i64 {count.word}, {size.word}")
    block = emitter.allocate(code.op(f"add i64 {code.op(f'lshr i64 {taken}, 3')}, {BLOCK_MARGIN // WORD + 1}"))
    code.store(taken, code.pointer(block), 0, HEAP)
    return emitter.record([emitter.make(int, code.op(f"add i64 {block}, {BLOCK_MARGIN}")), emitter.make(int, block)])


@rule(None, tuple)
def empty(shape: Any, dtype: Any) -> Any:
    if len(shape) != 2:
        return empty(shape[0], dtype) if len(shape) == 1 else refuse()
    rows, columns, size = operator.index(shape[0]), operator.index(shape[1]), item_size(dtype)
    data, block = _block(rows * columns if rows >= 0 and columns >= 0 else -1, size)
    return view(dtype, data, block, 1, rows, max(columns, 1) * size, columns, size)


@emits(empty, INTEGERS)
def _empty_vector(emitter: Any, rows: Value, dtype: Value) -> Any:
    size = emitter.constant(dtype.constant.itemsize)
    return emitter.call(view, dtype, *emitter.call(_block, rows, size).parts, emitter.constant(1), rows, size)


@emits(".dtype", ARRAY)
def _dtype(emitter: Any, array: Value, /) -> Any:
    return emitter.constant(array.key.detail[0])


@emits(".ndim", ARRAY)
def _dimensions(emitter: Any, array: Value, /) -> Any:
    return emitter.constant(array.key.detail[1])


@rule(".shape", ARRAY)
def _shape(array: Any, /) -> Any:
    return (len(array),) if array.ndim == 1 else (len(array), peek(array, COLUMNS))


@rule(".size", ARRAY)
def _size(array: Any, /) -> Any:
    return len(array) if array.ndim == 1 else len(array) * peek(array, COLUMNS)


@rule(".T", ARRAY)
def _transposed(array: Any, /) -> Any:
    if array.ndim == 1:
        return array[:]
    owner, writeable = peek(array, OWNER), peek(array, WRITEABLE)
    return view(
        array.dtype,
        peek(array, DATA),
        owner,
        writeable,
        array.shape[1],
        peek(array, COLUMN_STRIDE),
        len(array),
        peek(array, STRIDE),
    )


@primitive()
def _address(emitter: Any, array: Value, place: Value) -> Any:
    """Of a row that is known to exist."""
    code, record = emitter.code, emitter.code.pointer(array.word)
    offset = code.op(f"mul nsw i64 {place.word}, {code.load(record, STRIDE, HEAP)}")
    return emitter.make(int, code.op(f"add i64 {code.load(record, DATA, HEAP)}, {offset}"))


def rows_of(array: Any, start: int, count: int) -> Any:
    """A view of rows that are known to exist."""
    data, owner, writeable, stride = (
        _address(array, start),
        peek(array, OWNER),
        peek(array, WRITEABLE),
        peek(array, STRIDE),
    )
    if array.ndim == 1:
        return view(array.dtype, data, owner, writeable, count, stride)
    return view(array.dtype, data, owner, writeable, count, stride, peek(array, COLUMNS), peek(array, COLUMN_STRIDE))


@primitive()
def at(emitter: Any, array: Value, place: Value) -> Any:
    """An element of one dimension that is known to exist."""
    return emitter.call(_element, array, emitter.call(_address, array, place))


@primitive()
def set_at(emitter: Any, array: Value, place: Value, number: Value) -> Any:
    return emitter.call(put, emitter.constant(array.key.detail[0]), emitter.call(_address, array, place), number)


@rule(None, _INDEX)
def _axis(index: Any, length: int, stride: int) -> Any:
    """The offset at which an index starts; and for a slice, the new axis."""
    if not isinstance(index, slice):
        return place_in(length, index) * stride, 0, 0
    start, step, count = span_of(index, length)
    return (start * stride, count, step * stride) if count else (0, 0, stride)


@rule(operator.getitem, ARRAY, _INDEX)
def _item(array: Any, index: Any, /) -> Any:
    if array.ndim == 2:
        return array[index, :]
    offset, count, stride = _axis(index, len(array), peek(array, STRIDE))
    if isinstance(index, slice):
        return view(array.dtype, peek(array, DATA) + offset, peek(array, OWNER), peek(array, WRITEABLE), count, stride)
    return _element(array, peek(array, DATA) + offset)


@rule(None, ANY, _INDEX, _INDEX)
def _part(array: Any, rows: Any, columns: Any) -> Any:
    down, height, stride = _axis(rows, len(array), peek(array, STRIDE))
    across, width, column_stride = _axis(columns, peek(array, COLUMNS), peek(array, COLUMN_STRIDE))
    data, owner, writeable = peek(array, DATA) + down + across, peek(array, OWNER), peek(array, WRITEABLE)
    if not isinstance(rows, slice):
        return (
            view(array.dtype, data, owner, writeable, width, column_stride)
            if isinstance(columns, slice)
            else _element(array, data)
        )
    if isinstance(columns, slice):
        return view(array.dtype, data, owner, writeable, height, stride, width, column_stride)
    return view(array.dtype, data, owner, writeable, height, stride)


@rule(_part, ANY, (*_INDEX, ARRAY, list), (*_INDEX, ARRAY, list))
def _chosen_part(array: Any, rows: Any, columns: Any) -> Any:
    return python(operator.getitem, array, (rows, columns))


@rule(operator.getitem, ARRAY, tuple)
def _item_of_table(array: Any, key: Any, /) -> Any:
    return _part(array, key[0], key[1]) if array.ndim == len(key) == 2 else refuse()


@rule(operator.getitem, ARRAY, (ARRAY, list))
def _chosen(array: Any, chosen: Any, /) -> Any:
    if array.ndim == 2 or isinstance(chosen, list) or chosen.ndim == 2:
        return python(operator.getitem, array, chosen)
    places = chosen if chosen.dtype != BOOL else _marked(chosen, len(array))
    result = empty(len(places), array.dtype)
    for place in range(len(places)):
        set_at(result, place, array[operator.index(at(places, place))])
    return result if places.dtype == INTEGER else fail("an array is indexed by floats")


def _marked(mask: Any, length: int) -> Any:
    if len(mask) != length:
        fail("a mask of another length")
    return np.flatnonzero(mask)


@rule(np.flatnonzero, ARRAY)
def _nonzero(array: Any, /) -> Any:
    if array.ndim == 2:
        return python(np.flatnonzero, array)
    places, count = empty(sum(bool(value) for value in array), INTEGER), 0
    for place in range(len(array)):
        if at(array, place):
            set_at(places, count, place)
            count += 1
    return places


@rule(None, ANY, (*NUMBERS, ARRAY))
def fill(target: Any, source: Any) -> Any:
    """From a number, or from an array of the same shape that does not overlap it."""
    is_array = isinstance(source, ARRAY)
    if is_array and (source.ndim > target.ndim or (source.dtype == FLOAT and target.dtype == INTEGER)):
        refuse()
    if is_array and source.ndim == target.ndim and source.shape != target.shape:
        fail("arrays of different shapes")
    if target.ndim == 2:
        for row in range(len(target)):
            fill(target[row], source[row] if is_array and source.ndim == 2 else source)
        return target if len(target) or (is_array and source.ndim == 2) else fail("an empty table is assigned to")
    if not is_array and target.dtype == INTEGER:
        int(source)  # NaN raises even where there is no element
    for place in range(len(target)):
        set_at(target, place, at(source, place) if is_array else source)
    return target


def converted(array: Any, dtype: Any) -> Any:
    return fill(empty(array.shape, dtype), array)


def _assign(target: Any, value: Any) -> None:
    fill(_will_write(target), converted(value, value.dtype) if isinstance(value, ARRAY) else value)


@rule(operator.setitem, ARRAY, _INDEX, (*NUMBERS, ARRAY))
def _set_item(array: Any, index: Any, value: Any, /) -> None:
    if array.ndim == 2 or isinstance(index, slice):
        _assign(array[index], value)
    else:
        set_at(_will_write(array), place_in(len(array), index), value)


@rule(None, ANY, _INDEX, _INDEX, (*NUMBERS, ARRAY))
def _set_part(array: Any, rows: Any, columns: Any, value: Any) -> None:
    if isinstance(rows, slice):
        _assign(array[rows, columns], value)
    else:
        array[rows][columns] = value


@rule(operator.setitem, ARRAY, tuple)
def _set_item_of_table(array: Any, key: Any, value: Any, /) -> None:
    _set_part(array, key[0], key[1], value) if array.ndim == len(key) == 2 else refuse()


@rule(operator.setitem, ARRAY, ARRAY, NUMBERS)
def _set_chosen(array: Any, chosen: Any, value: Any, /) -> None:
    if array.ndim == 2 or chosen.ndim == 2 or chosen.dtype == FLOAT:
        refuse()
    number = fill(empty(1, _will_write(array).dtype), value)[0]
    for place in chosen.copy() if chosen.dtype == INTEGER else _marked(chosen, len(array)):
        array[place] = number


@rule("fill", ARRAY, NUMBERS)
def _fill(array: Any, value: Any, /) -> None:
    fill(_will_write(array), value)


def write_back(array: Any, result: Any) -> Any:
    """The end of an operation in place."""
    return (
        fill(_will_write(array), result)
        if result.dtype == array.dtype and result.ndim == array.ndim
        else fail("an operation in place changes the type")
    )


@emits(operator.getitem, Cube, INTEGERS)
def _layer(emitter: Any, cube: Value, index: Value, /) -> Any:
    dtype, dimensions = cube.key.detail
    words = [emitter.call(peek, cube, emitter.constant(place)) for place in range(array_words(dimensions))]
    data = emitter.call(_address, cube, emitter.call(place_in, words[LENGTH], index))
    return emitter.call(view, emitter.constant(dtype), data, words[OWNER], words[WRITEABLE], *words[COLUMNS:])


@rule(None, ANY, INTEGERS)
def _peeled(cube: Any, first: Any, key: Any) -> Any:
    return cube[first], key[1:] if len(key) > 2 else key[1]


@rule(operator.getitem, Cube, tuple)
def _item_of_cube(cube: Any, key: Any, /) -> Any:
    layer, rest = _peeled(cube, key[0], key)
    return layer[rest]


@rule(operator.setitem, Cube, tuple)
def _set_item_of_cube(cube: Any, key: Any, value: Any, /) -> None:
    layer, rest = _peeled(cube, key[0], key)
    layer[rest] = value

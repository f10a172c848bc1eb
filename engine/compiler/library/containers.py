"""Lists, deques, tuples and ranges."""

import operator
from collections import deque
from typing import Any

import numpy as np

from tapewalk.engine.compiler.assembly import HEAP
from tapewalk.engine.compiler.emitter import OUT_OF_MEMORY
from tapewalk.engine.compiler.inference import ITEMS
from tapewalk.engine.compiler.kinds import INTEGERS, Cube, Key, Patterns
from tapewalk.engine.compiler.layout import BASE, FIRST, LENGTH, LIMIT, LIST_WORDS, MAXLEN, SLOT, VERSION, WORD
from tapewalk.engine.compiler.library.primitives import (
    allocate,
    changes,
    fail,
    is_a,
    is_known,
    keep,
    load,
    move,
    outlined,
    peek,
    poke,
    store,
    word,
)
from tapewalk.engine.compiler.rules import ANY, Operation, emits, primitive, rule
from tapewalk.engine.compiler.values import Value

LISTS = (list, deque)
INDEX = (bool, *INTEGERS)
matches = Operation("a comparison of items")  # as `in` compares: by identity, or else by ==


@primitive()
def _new(emitter: Any, cls: Value, room: Value, maxlen: Value) -> Any:
    code = emitter.code
    code.leave_if(code.op(f"icmp ugt i64 {room.word}, {1 << 40}"), code.exit(OUT_OF_MEMORY))
    record = emitter.allocate(code.op(f"add i64 {code.op(f'shl i64 {room.word}, 1')}, {LIST_WORDS}"))
    first = code.op(f"add i64 {record}, {LIST_WORDS * WORD}")
    limit = code.op(f"add i64 {first}, {code.op(f'mul i64 {room.word}, {SLOT}')}")
    for place, value in (
        (LENGTH, "0"),
        (VERSION, "0"),
        (FIRST, first),
        (BASE, first),
        (LIMIT, limit),
        (MAXLEN, maxlen.word),
    ):
        code.store(value, code.pointer(record), place, HEAP)
    return emitter.make(cls.constant, record)


def new_list(room: int) -> Any:
    return _new(list, room, -1)


@outlined
def _make_room(record: int) -> int:
    """For one more item at the end: by moving the items back to the start, or else to a larger place."""
    first, base, size = peek(record, FIRST), peek(record, BASE), peek(record, LENGTH) * SLOT
    if first - base <= size // 2:
        room = 2 * size + 8 * SLOT
        base = keep(record, allocate(room // WORD))
        poke(record, BASE, base)
        poke(record, LIMIT, base + room)
    return int(poke(record, FIRST, move(base, first, size)))


@primitive()
def _address(emitter: Any, items: Value, place: Value) -> Any:
    code = emitter.code
    first = code.load(code.pointer(items.word), FIRST, HEAP)
    return emitter.make(int, code.op(f"add i64 {first}, {code.op(f'mul nsw i64 {place.word}, {SLOT}')}"))


def _resize(items: Any, change: int) -> None:
    poke(changes(items), LENGTH, len(items) + change)
    if isinstance(items, deque):
        poke(items, VERSION, peek(items, VERSION) + 1)


def _lengthen(items: Any) -> None:
    if _address(items, len(items)) == peek(items, LIMIT):
        _make_room(word(items))
    _resize(items, 1)


def _drop(items: Any, start: int, count: int) -> None:
    if start == 0:
        poke(items, FIRST, _address(items, count))
    else:
        move(_address(items, start), _address(items, start + count), (len(items) - start - count) * SLOT)
    _resize(items, -count)


@primitive()
def place_in(emitter: Any, length: Value, index: Value) -> Any:
    """Where an index, which may count from the end, points."""
    code, given = emitter.code, emitter.call(operator.index, index).word
    wrap_round = code.op(f"and i64 {code.op(f'ashr i64 {given}, 63')}, {length.word}")
    place = code.op(f"add i64 {given}, {wrap_round}")
    emitter.fail_if(code.op(f"icmp uge i64 {place}, {length.word}"), "an index is out of range")
    return emitter.make(int, place)


def _bound(given: Any, default: int, length: int, step: int) -> int:
    if given is None:
        return default
    place = operator.index(given)
    return max(place + length, -1 if step < 0 else 0) if place < 0 else min(place, length - 1 if step < 0 else length)


def _count(start: int, stop: int, step: int) -> int:
    if is_known(step) and step == 1:
        return max(stop - start, 0)
    return max((stop - start + step + (1 if step < 0 else -1)) // step, 0)


def span_of(rows: slice, length: int) -> tuple[int, int, int]:
    """A slice's first place, its step and how many it takes."""
    step = 1 if rows.step is None else operator.index(rows.step)
    start = _bound(rows.start, length - 1 if step < 0 else 0, length, step)
    return start, step, _count(start, _bound(rows.stop, -1 if step < 0 else length, length, step), step)


@emits(len, (*LISTS, dict, set, str, np.ndarray, Cube, Patterns))
def _length(emitter: Any, items: Value, /) -> Any:
    return emitter.make(int, emitter.code.load(emitter.code.pointer(items.word), LENGTH, HEAP))


@rule(bool, (*LISTS, dict, set, tuple, range, str))
def _has_items(items: Any, /) -> Any:
    return len(items) != 0


@rule(operator.getitem, LISTS, INDEX)
def _item(items: Any, index: Any, /) -> Any:
    return load(items, ITEMS, _address(items, place_in(len(items), index)))


@rule(operator.setitem, LISTS, INDEX)
def _set_item(items: Any, index: Any, value: Any, /) -> None:
    store(items, ITEMS, _address(items, place_in(len(items), index)), value)


@rule(operator.getitem, list, slice)
def _part(items: Any, rows: slice, /) -> Any:
    start, step, count = span_of(rows, len(items))
    part = new_list(count)
    for place in range(count):
        store(part, ITEMS, _address(part, place), load(items, ITEMS, _address(items, start + place * step)))
    poke(part, LENGTH, count)
    return part


@rule(operator.delitem, LISTS, INDEX)
def _delete(items: Any, index: Any, /) -> None:
    _drop(items, place_in(len(items), index), 1)


@rule(operator.delitem, list, slice)
def _delete_part(items: Any, rows: slice, /) -> None:
    start, step, count = span_of(rows, len(items))
    _drop(items, start, count) if step == 1 else fail("deleting a slice with a step")


@rule("append", LISTS)
def _append(items: Any, value: Any, /) -> None:
    _lengthen(items)
    store(items, ITEMS, _address(items, len(items) - 1), value)
    if isinstance(items, deque) and 0 <= peek(items, MAXLEN) < len(items):
        _drop(items, 0, 1)


def _insert(items: Any, place: int, value: Any) -> None:
    _lengthen(items)
    move(_address(items, place + 1), _address(items, place), (len(items) - 1 - place) * SLOT)
    store(items, ITEMS, _address(items, place), value)


@rule("insert", list, INDEX)
def _insert_at(items: Any, index: Any, value: Any, /) -> None:
    _insert(items, _bound(index, 0, len(items), 1), value)


@rule("appendleft", deque)
def _append_left(items: Any, value: Any, /) -> None:
    _insert(items, 0, value)
    if 0 <= peek(items, MAXLEN) < len(items):
        _resize(items, -1)


@rule("pop", list, INDEX)
def _pop_at(items: Any, index: Any, /) -> Any:
    value = items[index]
    del items[index]
    return value


@rule("pop", LISTS)
def _pop(items: Any, /) -> Any:
    return _pop_at(items, -1)


@rule("popleft", deque)
def _pop_left(items: Any, /) -> Any:
    return _pop_at(items, 0)


@rule("clear", LISTS)
def _clear(items: Any, /) -> None:
    _resize(items, -len(items))


@rule("extend", LISTS)
def _extend(items: Any, more: Any, /) -> None:
    if is_a(more, LISTS) and more is items:
        fail("a list is extended by itself")
    for value in more:
        items.append(value)


@rule(operator.iadd, LISTS, (*LISTS, tuple, range))
def _extend_in_place(items: Any, more: Any, /) -> Any:
    items.extend(more)
    return items


@rule(operator.add, list, list)
def _concatenate(items: Any, more: Any, /) -> Any:
    return _extend_in_place(items[:], more)


@rule(operator.mul, list, int)
def _repeat(items: Any, times: int, /) -> Any:
    return [items[place % len(items)] for place in range(len(items) * times)]


@rule(operator.mul, int, list)
def _repeated(times: int, items: Any, /) -> Any:
    return items * times


@rule(operator.setitem, list, slice)
def _set_part(items: Any, rows: slice, more: Any, /) -> None:
    values = list(more)
    start, step, count = span_of(rows, len(items))
    values += items[start + count :] if step == 1 else fail("assigning to a slice with a step")
    del items[start:]
    items.extend(values)


@rule("copy", list)
@rule(list, list)
def _copy(items: Any, /) -> Any:
    return items[:]


@rule(list)
def _list(items: Any = (), /) -> Any:
    made = new_list(len(items) if is_a(items, (deque, tuple, range, dict, np.ndarray)) else 8)
    made.extend(items)
    return made


@rule(deque)
def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    if maxlen is not None and not (is_a(maxlen, int) and maxlen >= 0):
        fail("a deque's maxlen is no whole number of Python's")
    made = _new(deque, 8, -1 if maxlen is None else int(maxlen))
    made.extend(iterable)
    return made


@rule(".maxlen", deque)
def _maxlen(items: Any, /) -> Any:
    return None if peek(items, MAXLEN) < 0 else peek(items, MAXLEN)


@rule("reverse", LISTS)
def _reverse(items: Any, /) -> None:
    for place in range(len(items) // 2):
        items[place], items[-1 - place] = items[-1 - place], items[place]
    _resize(items, 0) if len(items) > 1 or isinstance(items, deque) else None


@rule("index", (*LISTS, tuple))
def _index(items: Any, wanted: Any, /) -> Any:
    for place, value in enumerate(items):
        if matches(value, wanted):
            return place
    fail("an item is not in the list")


@rule("count", (*LISTS, tuple))
def _count_matches(items: Any, wanted: Any, /) -> Any:
    return sum(matches(value, wanted) for value in items)


@rule("remove", LISTS)
def _remove(items: Any, wanted: Any, /) -> None:
    del items[items.index(wanted)]


@emits(len, tuple)
def _tuple_length(emitter: Any, items: Value, /) -> Any:
    return emitter.constant(items.key.detail)


@emits(operator.getitem, tuple, INDEX)
def _tuple_item(emitter: Any, items: Value, index: Value, /) -> Any:
    length, code = items.key.detail, emitter.code
    if index.is_constant:
        return (
            emitter.field(items, int(index.constant) % length)
            if -length <= index.constant < length
            else emitter.fail("an index is out of range")
        )
    items, place = emitter.box(items), emitter.call(place_in, emitter.constant(length), index)
    anything = emitter.inference.variable((emitter.site, items.key))
    for slot in list(items.kind.slots.values()):
        for kind in emitter.inference.read(slot):
            emitter.inference.widen(anything, kind)
    return emitter.read(anything, code.place(code.pointer(items.word), code.op(f"shl i64 {place.word}, 1")))


@emits(operator.getitem, tuple, slice)
def _tuple_part(emitter: Any, items: Value, rows: Value, /) -> Any:
    bounds = emitter.parts(rows)
    if not all(each.is_constant and each.family in (int, type(None)) for each in bounds) or bounds[2].constant == 0:
        emitter.refuse_operation()
    return emitter.record(emitter.parts(items)[slice(*(each.constant for each in bounds))])


@emits(operator.add, tuple, tuple)
def _join_tuples(emitter: Any, one: Value, other: Value, /) -> Any:
    if one.key.detail + other.key.detail > 16:
        emitter.refuse("a tuple grows; use a list")
    return emitter.record(emitter.parts(one) + emitter.parts(other))


@emits(range, ANY)
def _range(emitter: Any, /, *bounds: Value) -> Any:
    parts = [emitter.call(operator.index, each) for each in bounds]
    parts = [emitter.constant(0), *parts] if len(parts) == 1 else parts
    if len(parts) > 3:
        emitter.fail("range takes three numbers")
    if len(parts) == 3:
        emitter.fail_if(emitter.code.op(f"icmp eq i64 {parts[2].word}, 0"), "a range's step is zero")
    return emitter.record([*parts, emitter.constant(1)][:3], Key(range, range, 3))


for _place, _name in enumerate((".start", ".stop", ".step")):
    emits(_name, (range, slice))(lambda emitter, record, _place=_place: emitter.field(record, _place))


@rule(len, range)
def _range_length(numbers: range, /) -> Any:
    return _count(numbers.start, numbers.stop, numbers.step)


@rule(operator.getitem, range, INDEX)
def _range_item(numbers: range, index: Any, /) -> Any:
    return numbers.start + place_in(len(numbers), index) * numbers.step

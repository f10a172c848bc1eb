"""Loops, and the built-in functions that are loops. Whatever is iterated becomes a generator with one `yield`."""

import itertools
import operator
from collections import deque
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from tapewalk.engine.compiler.kinds import ABSENT, NONE, Cube
from tapewalk.engine.compiler.layout import VERSION
from tapewalk.engine.compiler.library.containers import LISTS, matches
from tapewalk.engine.compiler.library.mappings import DICT_VIEWS
from tapewalk.engine.compiler.library.primitives import boxed, fail, is_a, peek, present
from tapewalk.engine.compiler.rules import ANY, EACH, emits, primitive, rule
from tapewalk.engine.compiler.values import Value
from tapewalk.engine.market import Assets

SEQUENCES = (*LISTS, tuple, range, np.ndarray, Cube, Assets)
# From 3.12 on, `sum` carries the rounding errors of Python's own floats along; later, those of integers among them too.
_COMPENSATES, _COMPENSATES_INTEGERS = sum([1e16, 1.0, -1e16]) == 1, sum([1e16, 1, -1e16]) == 1


def _in_range(number: int, stop: int, step: int) -> Iterator[int]:
    while number < stop if step > 0 else number > stop:
        yield number
        number += step


@primitive(EACH)
def _version(emitter: Any, items: Value) -> Any:
    if items.family not in SEQUENCES:
        emitter.fail("a loop over what is no sequence")
    return emitter.call(peek, items, emitter.constant(VERSION)) if items.family is deque else emitter.constant(0)


def _by_place(items: Any, version: int, place: int, step: int) -> Iterator[Any]:
    while _version(items) == version or fail("a deque changes in a loop over it"):
        if not 0 <= place < len(items):
            return
        yield items[place]
        place += step


def _forward(items: Any) -> Any:
    items = boxed(items)
    return _by_place(items, _version(items), 0, 1)


@primitive()
def each(emitter: Any, items: Value) -> Any:
    families = {kind.family for kind in items.kinds} - {NONE}
    if families == {GeneratorType}:
        return items
    if not families:
        emitter.fail("a loop over None")
    if families in ({dict}, {Assets}):  # None, and a defaultdict beside a dict, hand over
        kind = next(kind for kind in items.kinds if kind.family is not NONE)
        emitter.fail_if(
            emitter.code.op(f"icmp ne i64 {items.tag}, {emitter.inference.tag(kind.key)}"), "a loop over None"
        )
        return emitter.call("keys" if dict in families else "__iter__", emitter.of_kind(kind, items.word))
    if families.isdisjoint(SEQUENCES):
        emitter.refuse_operation()
    return emitter.call(_in_range, *emitter.parts(items)) if items.family is range else emitter.call(_forward, items)


@rule(reversed)
def _reversed(items: Any, /) -> Any:
    items = boxed(items)
    return _by_place(items, _version(items), len(items) - 1, -1)


@primitive(EACH)
def unpack(emitter: Any, items: Value, count: Value) -> Any:
    if items.family is GeneratorType:
        items = emitter.call(list, items)
    if items.family not in SEQUENCES:
        emitter.fail("None is unpacked") if items.family is NONE else emitter.refuse_operation()
    if emitter.test(differs := emitter.call(operator.ne, emitter.call(len, items), count)) is not False:
        if differs.is_constant:
            emitter.fail("the wrong number of values to unpack")
        emitter.fail_if(emitter.test(differs), "the wrong number of values to unpack")
    return emitter.record(
        [emitter.call(operator.getitem, items, emitter.constant(place)) for place in range(count.constant)]
    )


def _sliced(items: Any, start: int, stop: Any) -> Iterator[Any]:
    if stop is not None and stop <= 0:
        return
    for place, item in enumerate(items):
        if place >= start:
            yield item
        if stop is not None and place + 1 >= stop:
            return


@rule(itertools.islice)
def _islice(items: Any, start: Any, stop: Any, /) -> Any:
    first, last = 0 if start is None else operator.index(start), None if stop is None else operator.index(stop)
    if first < 0 or (last is not None and last < first):
        fail("islice is given a bound that is negative, or before its start")
    return _sliced(each(items), first, last)


@rule(itertools.islice)
def _islice_to(items: Any, stop: Any, /) -> Any:
    return itertools.islice(items, 0, stop)


def _pairs(items: Any) -> Iterator[Any]:
    before = ABSENT
    for item in items:
        if before is not ABSENT:
            yield present(before), item
        before = item


@rule(itertools.pairwise)
def _pairwise(items: Any, /) -> Any:
    return _pairs(each(items))


def unpack_around_star(items: Any, before: int, after: int) -> Any:
    """The first ones, those for the star, and the last ones."""
    listed = list(items)
    if len(listed) < before + after:
        fail("too few values to unpack")
    end = len(listed) - after
    return unpack(listed[:before], before), listed[before:end], unpack(listed[end:], after)


def _numbered(items: Any, number: int) -> Iterator[Any]:
    for item in items:
        yield number, item
        number += 1


@rule(enumerate)
def _enumerate(iterable: Any, start: int = 0) -> Any:
    return _numbered(each(iterable), operator.index(start))


def _zipped(first: Any, second: Any, version: int, strict: bool) -> Iterator[Any]:
    count = 0
    for item in first:
        if _version(second) != version or (strict and count >= len(second)):
            fail("zip raises")
        if count >= len(second):
            return
        yield item, second[count]
        count += 1
    if strict and count < len(second):
        fail("zip raises")


@rule(zip)
def _zip(first: Any, second: Any, /, *, strict: bool = False) -> Any:
    second = boxed(second)
    return _zipped(each(first), second, _version(second), strict)


@rule(zip)
def _zip_three(first: Any, second: Any, third: Any, /, *, strict: bool = False) -> Any:
    return ((pair[0], pair[1], item) for pair, item in zip(zip(first, second, strict=strict), third, strict=strict))


@rule(map)
def _map(function: Any, items: Any, /) -> Any:
    return (function(item) for item in items)


@rule(filter)
def _filter(function: Any, items: Any, /) -> Any:
    return (item for item in items if (item if function is None else function(item)))


@rule(iter)
def _iterator(items: Any, /) -> Any:
    return (item for item in items)


@emits(next, GeneratorType)
def _next(emitter: Any, items: Value, /, *default: Value) -> Any:
    if items.parts.closure.home in DICT_VIEWS or len(default) > 1:
        emitter.fail("next is given what is no iterator")
    return emitter.call(_first, items, *default)


def _first(items: Any, default: Any = ABSENT, /) -> Any:
    for item in items:
        return item
    return present(default)


@rule(any)
def _any(items: Any, /) -> Any:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@rule(all)
def _all(items: Any, /) -> Any:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@emits(operator.contains, tuple)
def _in_tuple(emitter: Any, items: Value, wanted: Value, /) -> Any:
    def among(parts: list[Value]) -> Any:
        if not parts:
            return emitter.constant(False)
        found = emitter.test(emitter.call(matches, parts[0], wanted))
        return emitter.branch(found, lambda: emitter.constant(True), lambda: among(parts[1:]))

    return among(emitter.parts(items)) if items.key.detail <= 8 else emitter.call(_contains, items, wanted)


@rule(operator.contains, (*LISTS, range, GeneratorType))
def _contains(items: Any, wanted: Any, /) -> Any:
    return any(matches(item, wanted) for item in items)


@rule(operator.contains, np.ndarray, (int, float, np.int64, np.float64))
def _in_array(items: Any, wanted: Any, /) -> Any:
    return bool((items == wanted).any())


@rule(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    if is_a(start, str):
        fail("sum does not add text")
    total, lost, is_pythons = start, 0.0, is_a(start, (int, float))
    for item in items:
        if (
            _COMPENSATES
            and is_pythons
            and is_a(total, float)
            and (is_a(item, float) or (_COMPENSATES_INTEGERS and is_a(item, (int, bool))))
        ):
            before, added = float(total), float(item)
            total = before + added
            lost += (before - total) + added if abs(before) >= abs(added) else (added - total) + before
            continue
        if _COMPENSATES and is_pythons and not is_a(item, (int, bool, float)):
            total, lost, is_pythons = _with_lost(total, lost), 0.0, False
        total = total + item
    return _with_lost(total, lost) if _COMPENSATES else total


@rule(None, EACH)
def _with_lost(total: Any, lost: float) -> Any:
    return total + lost if is_a(total, float) and lost != 0 and abs(lost) < float("inf") else total


def _extreme(is_better: Any, items: Any, key: Any, default: Any) -> Any:
    """A NaN wins only by coming first."""
    best, best_score = default, ABSENT
    for item in items:
        score = item if key is None else key(item)
        if best_score is ABSENT or is_better(score, present(best_score)):
            best, best_score = item, score
    return present(best)


@emits(min, int, int)
def _smaller_integer(emitter: Any, one: Value, other: Value, /) -> Any:
    return emitter.make(int, emitter.declare("i64", "llvm.smin.i64", f"i64 {one.word}", f"i64 {other.word}"))


@emits(max, int, int)
def _larger_integer(emitter: Any, one: Value, other: Value, /) -> Any:
    return emitter.make(int, emitter.declare("i64", "llvm.smax.i64", f"i64 {one.word}", f"i64 {other.word}"))


@rule(min)
def _smaller(one: Any, other: Any, /) -> Any:
    return other if other < one else one


@rule(max)
def _larger(one: Any, other: Any, /) -> Any:
    return other if other > one else one


@rule(min)
def _smallest(items: Any, /, *, key: Any = None, default: Any = ABSENT) -> Any:
    return _extreme(operator.lt, items, key, default)


@rule(max)
def _largest(items: Any, /, *, key: Any = None, default: Any = ABSENT) -> Any:
    return _extreme(operator.gt, items, key, default)


@rule(min)
def _smallest_of_three(one: Any, other: Any, third: Any, /) -> Any:
    return min(min(one, other), third)


@rule(max)
def _largest_of_three(one: Any, other: Any, third: Any, /) -> Any:
    return max(max(one, other), third)


@rule(min, ANY, ANY)
def _smallest_given(*items: Any, key: Any = None) -> Any:
    return min(items, key=key)


@rule(max, ANY, ANY)
def _largest_given(*items: Any, key: Any = None) -> Any:
    return max(items, key=key)

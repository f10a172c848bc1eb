"""Dicts as keyword arguments, and keyword arguments as dicts."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from tapewalk.engine.compiler.inference import KEYS
from tapewalk.engine.compiler.library.primitives import fail
from tapewalk.engine.compiler.rules import emits
from tapewalk.engine.compiler.values import Value

_MOST_OPTIONAL = 4  # with more keywords than these, a dict must have all that it ever has


@emits("update", dict)
def _update(emitter: Any, table: Value, /, **items: Value) -> Any:
    for name, value in items.items():
        emitter.call(operator.setitem, table, emitter.constant(name), value)
    return emitter.constant(None)


@emits(dict)
def dict_of(emitter: Any, /, **items: Value) -> Any:
    _update(emitter, table := emitter.call(dict), **items)
    return table


def merge(table: dict[Any, Any], more: dict[Any, Any]) -> None:
    for key, value in more.items():
        if key in table:
            fail("a keyword is given twice")
        table[key] = value


def emit_merge(emitter: Any, table: Value, more: Value, is_strict: bool) -> Any:
    """`**more` in a call, or in a dict."""
    if more.family is not dict:
        emitter.refuse("it has a ** before what is not a dict")
    for text in list(_known_keys(emitter, more)):
        emitter.inference.note_text(table.kind.slots[KEYS], text)
    return emitter.call(merge if is_strict else "update", table, more)


def _known_keys(emitter: Any, table: Value) -> Mapping[str, None]:
    slot = table.kind.slots[KEYS]
    slot.texts_read_in = emitter.inference.passes
    texts: Mapping[str, None] = slot.texts
    return texts


def _has_keys(table: dict[Any, Any], names: tuple[str, ...]) -> None:
    if len(table) != len(names) or not all(key == name for key, name in zip(table, names, strict=False)):
        fail("a dict of keywords has other keys than were foreseen")


def call_with_keywords(emitter: Any, function: Value, arguments: Sequence[Value], table: Value) -> Any:
    """The call is written once for each set of keys that the dict may have."""
    known = list(_known_keys(emitter, table))

    def choose(taken: list[Value], left: list[str]) -> Any:
        if not left:
            emitter.call(_has_keys, table, emitter.record(taken, where=len(taken)))
            return emitter.call(
                function, *arguments, **{name.constant: emitter.call(operator.getitem, table, name) for name in taken}
            )
        name = emitter.constant(left[0])
        is_there = len(known) > _MOST_OPTIONAL or emitter.test(emitter.call(operator.contains, table, name))
        return emitter.branch(is_there, lambda: choose([*taken, name], left[1:]), lambda: choose(taken, left[1:]))

    return choose([], known)

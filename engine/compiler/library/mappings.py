"""Dicts and sets. Entries stand in the order of their arrival, and are chained by hash. A deleted one has the tag 0."""

import datetime as dt
import enum
import operator
from collections import defaultdict
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import pandas as pd

from tapewalk.engine.compiler.inference import FACTORY, KEYS, VALUES
from tapewalk.engine.compiler.kinds import ABSENT, NUMBERS, Constant
from tapewalk.engine.compiler.layout import (
    BUCKETS,
    CAPACITY,
    DICT_WORDS,
    ENTRIES,
    ENTRY_WORDS,
    FACTORY_SLOT,
    HASH,
    HASH_MASK,
    LENGTH,
    NEXT,
    SLOT,
    TEXT_HASH,
    USED,
    VERSION,
    WORD,
    hash_text,
)
from tapewalk.engine.compiler.library.containers import matches
from tapewalk.engine.compiler.library.primitives import (
    allocate,
    changes,
    fail,
    is_a,
    keep,
    load,
    move,
    outlined,
    peek,
    poke,
    present,
    refuse,
    store,
    word,
    wrap,
)
from tapewalk.engine.compiler.rules import EACH, emits, for_each, rule
from tapewalk.engine.compiler.values import Value
from tapewalk.engine.market import Market

_ENTRY = ENTRY_WORDS * WORD
_MAPPINGS = (dict, set)


@rule(hash_text, str)
def _stored_hash(text: str, /) -> Any:
    return peek(text, TEXT_HASH)


@rule(None, EACH)
def hash_of(key: Any) -> int:
    """Equal for equal keys. Python runs this too, for the dicts that it loads."""
    if isinstance(key, enum.Enum):
        return hash_of(key.value) if isinstance(key, int | str) else 0
    if isinstance(key, str):
        return hash_text(key)
    if isinstance(key, NUMBERS):
        return int(min(max(float(key) * 1021, -1e18), 1e18)) & HASH_MASK  # NaN raises: only its identity could find it
    if isinstance(key, tuple):
        total = 0
        for part in key:
            total = (total * 1021 + hash_of(part)) & HASH_MASK
        return total
    if isinstance(key, dt.datetime):
        return int(pd.Timestamp(key).value % 1_000_000_007)
    if isinstance(key, dt.date):
        return key.toordinal()
    if isinstance(key, Market):
        return key.column
    if not (key is None or isinstance(key, dt.time | dt.timedelta)):
        raise TypeError("a key of a kind that compiled hooks do not hash")
    return 0


def bucket_of(hashed: int, capacity: int) -> int:
    return (hashed + hashed // 1021) & (capacity - 1)


def _link(record: int, entry: int) -> None:
    bucket = bucket_of(peek(entry, HASH), peek(record, CAPACITY))
    poke(entry, NEXT, peek(peek(record, BUCKETS), bucket))
    poke(peek(record, BUCKETS), bucket, entry)


@outlined
def _add_entry(record: int, hashed: int) -> int:
    used, capacity = peek(record, USED), peek(record, CAPACITY)
    if used == capacity:  # deleted entries are dropped, and if few are, the rest move to a larger place
        old = entries = peek(record, ENTRIES)
        if 2 * peek(record, LENGTH) >= capacity:
            capacity = max(2 * capacity, 4)
            entries = keep(record, allocate((ENTRY_WORDS + 1) * capacity))
        poke(record, ENTRIES, entries)
        poke(record, CAPACITY, capacity)
        for bucket in range(capacity):
            poke(poke(record, BUCKETS, entries + capacity * _ENTRY), bucket, 0)
        end, used = old + used * _ENTRY, 0
        for source in range(old, end, _ENTRY):
            if peek(source, 0):
                _link(record, move(entries + used * _ENTRY, source, _ENTRY))
                used += 1
    entry = peek(record, ENTRIES) + used * _ENTRY
    poke(entry, HASH, hashed)
    _link(record, entry)
    poke(record, USED, used + 1)
    poke(record, LENGTH, peek(record, LENGTH) + 1)
    poke(record, VERSION, peek(record, VERSION) + 1)
    return int(entry)


def _find(table: Any, key: Any) -> tuple[int, int]:
    """The address of a key's entry or 0, and its hash."""
    hashed = hash_of(key)
    entry = peek(peek(table, BUCKETS), bucket_of(hashed, peek(table, CAPACITY))) if len(table) else 0
    while entry and not (peek(entry, HASH) == hashed and peek(entry, 0) and matches(load(table, KEYS, entry), key)):
        entry = peek(entry, NEXT)
    return entry, hashed


def _new(cls: type, factory: Any) -> Any:
    table = wrap(cls, allocate(DICT_WORDS))
    for place in range(DICT_WORDS):
        poke(table, place, 0)
    if cls is not set:
        store(table, FACTORY, word(table) + FACTORY_SLOT * WORD, factory)
    return table


def _put(table: Any, key: Any, value: Any) -> None:
    entry, hashed = _find(table, key)
    if not entry:
        entry = _add_entry(word(table), hashed)
        store(table, KEYS, entry, key)
    store(table, VALUES, entry + SLOT, value)


def _delete(table: Any, entry: int) -> None:
    poke(entry, 0, 0)
    poke(changes(table), LENGTH, len(table) - 1)
    poke(table, VERSION, peek(table, VERSION) + 1)


@rule(dict)
def _dict() -> Any:
    return _new(dict, None)


@rule(dict, EACH)
def _dict_of(pairs: Any, /) -> Any:
    made: dict[Any, Any] = {}
    made.update(pairs)
    return made


@rule("copy", dict)
def _copy(table: Any, /) -> Any:
    return refuse() if isinstance(table, defaultdict) else dict(table)


@rule(defaultdict, Constant)
def _defaultdict(factory: Any, /) -> Any:
    return _new(defaultdict, factory) if callable(factory) else refuse()


@rule(set)
def _set(items: Any = (), /) -> Any:
    made = _new(set, None)
    made.update(items)
    return made


@rule("update", dict, EACH)
def _update(table: Any, pairs: Any, /) -> None:
    for key, value in pairs.items() if is_a(pairs, dict) else pairs:
        table[key] = value


@rule("update", set, EACH)
def _add_all(table: Any, items: Any, /) -> None:
    for key in keys_of(items) if is_a(items, set) else items:
        table.add(key)


@rule(operator.setitem, dict)
def _set_item(table: Any, key: Any, value: Any, /) -> None:
    _put(table, key, value)


@rule("add", set)
def _add(table: Any, key: Any, /) -> None:
    refuse() if isinstance(table, frozenset) else _put(table, key, None)


@rule(operator.contains, _MAPPINGS)
def _contains(table: Any, key: Any, /) -> Any:
    return _find(table, key)[0] != 0


@rule(operator.getitem, dict)
def _item(table: Any, key: Any, /) -> Any:
    if entry := _find(table, key)[0]:
        return load(table, VALUES, entry + SLOT)
    if not isinstance(table, defaultdict):
        fail("a key is not in the dict")
    table[key] = value = load(table, FACTORY, word(table) + FACTORY_SLOT * WORD)()
    return value


@rule("get", dict)
def _get(table: Any, key: Any, default: Any = None, /) -> Any:
    entry = _find(table, key)[0]
    return load(table, VALUES, entry + SLOT) if entry else default


@rule("setdefault", dict)
def _set_default(table: Any, key: Any, default: Any = None, /) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


@rule("pop", dict)
def _pop(table: Any, key: Any, default: Any = ABSENT, /) -> Any:
    entry = _find(table, key)[0]
    if not entry:
        return present(default)
    _delete(table, entry)
    return load(table, VALUES, entry + SLOT)


@rule("discard", set)
def _discard(table: Any, key: Any, /) -> None:
    if isinstance(table, frozenset):
        refuse()
    if entry := _find(table, key)[0]:
        _delete(table, entry)


@rule(operator.delitem, dict)
def _delete_item(table: Any, key: Any, /) -> None:
    table.pop(key)


@rule("remove", set)
def _remove(table: Any, key: Any, /) -> None:
    table.discard(key) if key in table else fail("a key is not in the set")


@rule("clear", _MAPPINGS)
def _clear(table: Any, /) -> None:
    if isinstance(table, frozenset):
        refuse()
    for place in range(peek(table, USED)):
        if peek(peek(table, ENTRIES), place * ENTRY_WORDS):
            _delete(table, peek(table, ENTRIES) + place * _ENTRY)


def _entries(table: Any, version: int) -> Iterator[int]:
    for place in range(peek(table, USED) + 1):
        if peek(table, VERSION) != version:
            fail("a dict changes in a loop over it")
        if place < peek(table, USED) and peek(peek(table, ENTRIES), place * ENTRY_WORDS):
            yield peek(table, ENTRIES) + place * _ENTRY


@rule("keys", dict)
def keys_of(table: Any, /) -> Any:
    return (load(table, KEYS, entry) for entry in _entries(table, peek(table, VERSION)))


@rule("values", dict)
def _values(table: Any, /) -> Any:
    return (load(table, VALUES, entry + SLOT) for entry in _entries(table, peek(table, VERSION)))


@rule("items", dict)
def _items(table: Any, /) -> Any:
    return (
        (load(table, KEYS, entry), load(table, VALUES, entry + SLOT)) for entry in _entries(table, peek(table, VERSION))
    )


def _combine_sets(function: Any, one: Any, other: Any) -> Any:
    if isinstance(one, frozenset):
        refuse()
    made = {key for key in keys_of(one) if function is operator.or_ or key not in other}
    if function is operator.or_:
        made.update(other)
    return made


for_each([operator.or_, operator.sub], _combine_sets, set, set)


@rule(dict.fromkeys)
def _from_keys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}  # noqa: C420


DICT_VIEWS = (keys_of, _values, _items)  # compiled, they are generators


@emits(len, GeneratorType)
def _length_of_view(emitter: Any, view: Value, /) -> Any:
    if view.parts.closure.home not in DICT_VIEWS:
        emitter.fail("a generator has no length")
    return emitter.call(len, view.parts.closure.shared["table"].load(emitter))


@rule(operator.or_, dict, dict)
def _merged(one: Any, other: Any, /) -> Any:
    return refuse() if isinstance(one, defaultdict) or isinstance(other, defaultdict) else {**one, **other}

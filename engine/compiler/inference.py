"""Which kinds each attribute, container and loop variable can hold.

Hooks are translated again and again, each pass widening these sets, until one pass changes none that it has read.
"""

import collections
import types
from collections.abc import Iterable
from typing import Any

from tapewalk.common.user_code import cached
from tapewalk.engine.compiler.kinds import RECORDS, UNSET, Instance, Key, class_attribute, key_of
from tapewalk.engine.series import Objects, Table
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import TapewalkError

ITEMS, KEYS, VALUES, FACTORY = "items", "keys", "values", "factory"
ROWS, BY_NAME, BY_PLACE = range(3)  # of a table, beside its columns' names
_MOST_TEXTS = 16
_SLOTS: dict[type, tuple[str, ...]] = {
    list: (ITEMS,),
    collections.deque: (ITEMS,),
    dict: (KEYS, VALUES, FACTORY),
    set: (KEYS, VALUES),
}


class Slot:
    """A place for a value, with the kinds that it may hold."""

    def __init__(self) -> None:
        self.kinds: dict[Key, Kind] = {}
        self.read_in = self.texts_read_in = -1  # the pass
        self.is_written = False
        self.texts: dict[str, None] = {}  # some that it is known to hold, which for a dict's keys may be keywords


class Kind:
    """A key, and the slots inside such values. Kinds of one key that meet in a slot are merged."""

    def __init__(self, key: Key) -> None:
        self.key, self.family = key, key.family
        self.slots: dict[Any, Slot] = {}
        self.samples: list[Any] = []  # the strategy's own values of this kind
        self.is_made_in_hooks = False
        self._merged: Kind | None = None

    @property
    def root(self) -> "Kind":
        return self if self._merged is None else self._merged.root


def slot_names(key: Key) -> Iterable[Any]:
    """The slots that all values of a key have. Objects and tables get theirs as hooks use them."""
    if key.family in RECORDS:
        return range(key.detail if isinstance(key.detail, int) else 1)
    return (ITEMS,) if key.cls is Objects else _SLOTS.get(key.family, ())


def member(value: Any, name: Any) -> Any:
    """What a record, an object or a table holds in one slot."""
    cls = type(value)
    if cls is range or cls is slice:
        return (value.start, value.stop, value.step)[name]
    if issubclass(cls, tuple):
        return value[name]
    if cls is types.MethodType:
        return value.__self__
    if cls is Table:
        return _part_of_table(value, name)
    if name in getattr(value, "__dict__", ()):
        return vars(value)[name]
    static = class_attribute(cls, name)
    if holds_data(static, name):
        return getattr(value, name, UNSET)
    return UNSET


def holds_data(static: Any, name: str) -> bool:
    """Whether a class's attribute is a default, one of `__slots__`, or what a run provides."""
    return _is_data(type(static)) or (name in ("broker", "start") and static is vars(Strategy)[name])


@cached
def _is_data(cls: type) -> bool:
    return cls is types.MemberDescriptorType or not hasattr(cls, "__get__")


def _part_of_table(table: Table, name: Any) -> Any:
    source = table._source
    if name in (BY_NAME, BY_PLACE):
        keys = [key for key in source.places if isinstance(key, str)] if name == BY_NAME else range(len(source.names))
        return {key: _part_of_table(table, (key,)) for key in keys}
    try:
        return source.rows if name == ROWS else table._column(name[0])
    except TapewalkError:  # which Python will raise, if a hook gets that far
        return UNSET


def members(value: Any, name: Any) -> Iterable[Any]:
    if isinstance(value, Objects):
        return value._distinct()[1]
    if isinstance(value, list | collections.deque):
        return value
    if isinstance(value, set | frozenset):
        return value if name == KEYS else [None]
    if isinstance(value, dict):
        return (
            value if name == KEYS else value.values() if name == VALUES else [getattr(value, "default_factory", None)]
        )
    return [member(value, name)]


class Inference:
    def __init__(self) -> None:
        self.passes, self.is_settled = 0, False
        self.tags: dict[Key, int] = {key_of(UNSET): 0}
        self._kinds: dict[Any, Kind] = {}  # by key, by site, or by a sample's id
        self._slots: dict[Any, Slot] = collections.defaultdict(Slot)

    def begin_pass(self) -> None:
        self.passes, self.is_settled = self.passes + 1, True

    def tag(self, key: Key) -> int:
        return self.tags.setdefault(key, len(self.tags))

    def kind(self, key: Key, site: Any = None) -> Kind:
        """The kind of the values that one site makes. Those without slots, and a class's objects, are all of one."""
        if key in self._kinds:
            return self._kinds[key]
        is_shared = key.family is Instance or not (slot_names(key) or key.family is Table)
        if (name := key if is_shared else (key, site)) not in self._kinds:
            self._kinds[name] = kind = Kind(key)
            self.tag(key)
            kind.slots = {slot: Slot() for slot in slot_names(key)}
        return self._kinds[name].root

    def variable(self, site: Any) -> Slot:
        return self._slots[site]

    def slot(self, kind: Kind, name: Any) -> Slot:
        kind = kind.root
        if name not in kind.slots:
            kind.slots[name] = slot = Slot()
            self.is_settled &= not kind.is_made_in_hooks  # such objects have grown
            for sample in list(kind.samples):
                self.admit(slot, member(sample, name))
        return kind.root.slots[name]

    def read(self, slot: Slot) -> tuple[Kind, ...]:
        slot.read_in = self.passes
        return tuple(kind.root for kind in slot.kinds.values())

    def note_write(self, slot: Slot) -> None:
        self.is_settled &= slot.is_written or slot.read_in < self.passes
        slot.is_written = True

    def note_text(self, slot: Slot, value: Any) -> None:
        if type(value) is str and value not in slot.texts and len(slot.texts) < _MOST_TEXTS:
            slot.texts[value] = None
            self.is_settled &= slot.texts_read_in < self.passes

    def widen(self, slot: Slot, kind: Kind) -> None:
        if kind.key in slot.kinds:
            self.merge(slot.kinds[kind.key], kind)
        else:
            slot.kinds[kind.key] = kind
            self.is_settled &= slot.read_in < self.passes

    def admit(self, slot: Slot, value: Any) -> None:
        """Widen a slot for one of Python's values, and all inside it."""
        key = key_of(value)
        self.note_text(slot, value)
        if key.family is not Instance and key.family is not Table and not slot_names(key):
            return self.widen(slot, self.kind(key))
        is_new = id(value) not in self._kinds
        if is_new:  # a list of many tuples would otherwise make as many kinds
            known = slot.kinds.get(key)
            self._kinds[id(value)] = known or self.kind(key, ("sample", id(value)))
        self.widen(slot, self._kinds[id(value)].root)
        if is_new:
            self._add_sample(self._kinds[id(value)].root, value)

    def _add_sample(self, kind: Kind, value: Any) -> None:
        kind.samples.append(value)  # which also keeps its id from being used again
        for name in list(kind.slots):
            for each in members(value, name):
                self.admit(kind.root.slots[name], each)

    def merge(self, one: Kind, other: Kind) -> None:
        one, other = one.root, other.root
        if one is other:
            return
        other._merged, self.is_settled = one, False
        for name, slot in list(other.slots.items()):
            self.slot(one, name).is_written |= slot.is_written
            self.slot(one, name).texts |= slot.texts
            for kind in list(slot.kinds.values()):
                self.widen(self.slot(one, name), kind)
        for sample in other.samples:
            self._add_sample(one.root, sample)

    def finish(self) -> dict[Key, Kind]:
        """Let go of the strategy's data. Returns the kinds of which a key has only one."""
        for kind in self._kinds.values():
            kind.samples = []
        self._kinds = {name: kind for name, kind in self._kinds.items() if isinstance(name, Key)}
        return self._kinds

"""Copying a strategy's state into the memory of compiled hooks."""

import collections
import ctypes
import enum
from collections.abc import Iterable
from typing import Any

import numpy as np

from tapewalk.engine.compiler import layout
from tapewalk.engine.compiler.inference import FACTORY, ITEMS, KEYS, VALUES, Kind, Slot, member
from tapewalk.engine.compiler.kinds import SCALARS, Constant, Foreign, Key, key_of
from tapewalk.engine.compiler.layout import END, TOP, WORD, text_record, word_of
from tapewalk.engine.compiler.library.mappings import bucket_of, hash_of
from tapewalk.engine.market import Assets, Market
from tapewalk.engine.run import Run
from tapewalk.engine.series import Objects, Series, Table
from tapewalk.jit.structs import address_of

IN_ONE_WORD = frozenset((*SCALARS, Constant, enum.Enum))
LISTS = (list, collections.deque)


class Misfit(Exception):
    """A value is not of the kinds that a program was compiled for."""


class Full(Exception):
    pass


class Borrowed:
    """Shows NumPy some memory, and keeps its owner alive."""

    def __init__(self, owner: Any, **interface: Any) -> None:
        self.owner, self.__array_interface__ = owner, {"version": 3, **interface}


def _is_borrowed(array: Any) -> bool:
    return isinstance(array, Borrowed) or (array is not None and _is_borrowed(getattr(array, "base", None)))


class Memory:
    """An arena, in which hooks allocate by moving a pointer. Arrays and series stay where Python has them."""

    def __init__(self, header: Any, size: int, tags: dict[Key, int], run: Run, viewed_state: Any) -> None:
        self._header, self._tags, self.run, self._viewed_state = header, tags, run, viewed_state
        self._arena = np.empty(size, np.int64)
        self._words, self.start = self._arena.data, self._arena.ctypes.data
        self._columns: dict[int, Any] = {}  # of text and times, as slots
        self.series: dict[int, Series] = {}
        header[END] = self.start + size * WORD
        self.clear()

    def clear(self) -> None:
        self._header[TOP] = self.start
        self.origins: dict[int, tuple[Any, Kind, list[int]]] = {}  # by address: what was loaded, its kind, its words
        self.outside: list[Any] = []  # arrays, and values that compiled code only passes around
        self._addresses: dict[int, int] = {}  # by id

    def _allocate(self, count: int) -> int:
        address = self._header[TOP]
        if address + count * WORD > self._header[END]:
            raise Full
        self._header[TOP] += count * WORD
        return int(address)

    def _write(self, address: int, words: Iterable[int]) -> None:
        own = self._words
        for place, word in enumerate(words, (address - self.start) // WORD):
            own[place] = word

    def read(self, address: int, count: int) -> list[int]:
        place = (address - self.start) // WORD
        return self._words[place : place + count].tolist()

    def _copy_in(self, data: bytes, margin: int = 0) -> int:
        address = self._allocate((margin + len(data)) // WORD + 1)
        ctypes.memmove(address + margin, data, len(data))
        return address

    # From Python

    def encode(self, value: Any, slot: Slot, is_state: bool = True) -> tuple[int, int]:
        """A tag and a word. What is not state is a call's result: it is copied, and nothing goes back to it."""
        key = key_of(value)
        if key not in slot.kinds:
            raise Misfit(f"a {type(value).__name__}")
        family = key.family
        if family in IN_ONE_WORD:
            word = word_of(value, key)
        elif family is str:
            word = self._copy_in(text_record(value))
        elif family in (Series, Market, Assets):
            word = self._of_this_run(value, slot.kinds[key].root)
        elif id(value) in self._addresses:
            word = self._addresses[id(value)]
            if family is not Foreign and self.origins[word][1] is not slot.kinds[key].root:
                raise Misfit("two attributes share one object")
        elif family is Foreign:
            word = self._addresses[id(value)] = len(self.outside)
            self.outside.append(value)
        else:
            word = self._encode_record(value, slot.kinds[key].root, is_state)
        return self._tags[key], word

    def _of_this_run(self, value: Any, kind: Kind) -> int:
        if value._state is not self.run.state and (kind.family is not Series or value._state is not self._viewed_state):
            raise Misfit("a series or a market of another run")
        if kind.family is not Series:
            return address_of(value._asset) if kind.family is Market else 0
        address: int = (
            self._column(value, kind.slots[ITEMS]) if isinstance(value, Objects) else value._values.ctypes.data
        )
        self.series[address] = value
        return address

    def _column(self, series: Objects, slot: Slot) -> int:
        if id(series) not in self._columns:
            codes, distinct, ticks = series._distinct()
            keys = [key_of(value) for value in distinct]
            if not all(key in slot.kinds and key.family in (*IN_ONE_WORD, str) for key in keys):
                raise Misfit("a column of objects")
            texts = [
                ctypes.create_string_buffer(text_record(value)) if isinstance(value, str) else None
                for value in distinct
            ]
            words = [
                ctypes.addressof(text) if text else word_of(value, key)
                for text, value, key in zip(texts, distinct, keys, strict=True)
            ]
            slots = np.array([[self._tags[key] for key in keys], words], np.int64).T.take(codes, axis=0)
            slots = np.ascontiguousarray(slots)
            if ticks is not None:
                slots[:, 1] = ticks
            self._columns[id(series)] = slots, texts, series
        return int(self._columns[id(series)][0].ctypes.data)

    def _encode_record(self, value: Any, kind: Kind, is_state: bool) -> int:
        family, slots = kind.family, kind.slots
        if family is Table and value._state is not self._viewed_state:
            raise Misfit("a table of another run")
        capacity = max(4, 1 << len(value).bit_length()) if family in (dict, set) else 0
        if family in LISTS:
            size = layout.LIST_WORDS + 2 * len(value)
        else:
            size = (
                layout.DICT_WORDS + capacity * (layout.ENTRY_WORDS + 1)
                if capacity
                else layout.array_words(value.ndim)
                if kind.key.cls is np.ndarray
                else 2 * len(slots) + 1
            )
        address = self._allocate(size)
        words: list[int] = []
        if is_state:
            self._addresses[id(value)], self.origins[address] = address, (value, kind, words)
        if family in LISTS:
            first, maxlen = address + layout.LIST_WORDS * WORD, getattr(value, "maxlen", None)
            words += len(value), 0, first, first, address + size * WORD, -1 if maxlen is None else maxlen
            for item in value:
                words += self.encode(item, slots[ITEMS], is_state)
        elif capacity:
            words += self._table_words(value, kind, address, capacity)
        elif kind.key.cls is np.ndarray:
            words += self._array_words(value, is_state)
        else:
            for name, slot in slots.items():
                words += self.encode(member(value, name), slot, is_state)
        self._write(address, words)
        return address

    def _table_words(self, table: Any, kind: Kind, address: int, capacity: int) -> list[int]:
        first, size = address + layout.DICT_WORDS * WORD, layout.ENTRY_WORDS * WORD
        entries: list[int] = []
        buckets = [0] * capacity
        for place, key in enumerate(table):
            try:
                hashed = hash_of(key)
            except (TypeError, ValueError) as error:
                raise Misfit(f"a dict or a set with the key {key!r:.30}") from error
            value, bucket = table[key] if kind.family is dict else None, bucket_of(hashed, capacity)
            entries += (
                *self.encode(key, kind.slots[KEYS]),
                *self.encode(value, kind.slots[VALUES]),
                hashed,
                buckets[bucket],
            )
            buckets[bucket] = first + place * size
        factory = (
            self.encode(getattr(table, "default_factory", None), kind.slots[FACTORY]) if kind.family is dict else (0, 0)
        )
        entries += [0] * (capacity * layout.ENTRY_WORDS - len(entries))
        return [len(table), 0, first, len(table), capacity, first + capacity * size, *factory, *entries, *buckets]

    def _array_words(self, array: np.ndarray, is_state: bool) -> list[int]:
        if is_state:
            self.outside.append(array)
            data, owner, strides = array.ctypes.data, -len(self.outside), array.strides
        elif _is_borrowed(array):
            raise Misfit("a view of its argument")
        else:
            packed = array if array.flags.forc else array.copy("K")
            owner = self._copy_in(packed.tobytes("A"), layout.BLOCK_MARGIN)
            self._write(owner, [packed.nbytes])
            data, strides = owner + layout.BLOCK_MARGIN, packed.strides
        axes = [number for axis in zip(array.shape, strides, strict=True) for number in axis]
        return [*axes[:2], data, owner, array.flags.writeable, *axes[2:]]

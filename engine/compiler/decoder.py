"""Making Python's values of what compiled hooks hold."""

import collections
import copy
import ctypes
import datetime as dt
import types
from typing import Any

import numpy as np

from tapewalk.engine.compiler import layout
from tapewalk.engine.compiler.inference import Kind
from tapewalk.engine.compiler.kinds import ISO_WEEK, RECORDS, Foreign, Instance, Key, Method
from tapewalk.engine.compiler.layout import WORD, scalar_of
from tapewalk.engine.compiler.memory import IN_ONE_WORD, LISTS, Borrowed, Memory
from tapewalk.engine.market import Assets, Market
from tapewalk.engine.series import Series
from tapewalk.jit.structs import address_of


class Decoder:
    """In place, it brings the objects that were loaded up to date. Otherwise it makes new ones, for one call."""

    def __init__(self, memory: Memory, keys: list[Key], kinds: dict[Key, Kind], in_place: bool) -> None:
        self._memory, self._keys, self._kinds, self._in_place = memory, keys, kinds, in_place
        self._made: dict[int, Any] = {}
        self._blocks: dict[int, np.ndarray] = {}

    def decode(self, tag: int, word: int) -> Any:
        key, memory = self._keys[tag], self._memory
        family = key.family
        if family in IN_ONE_WORD:
            return scalar_of(word, key)
        if family is str:
            length = ctypes.c_int64.from_address(word).value
            return ctypes.string_at(word + layout.TEXT_WORDS * WORD, 4 * length).decode("utf-32-le", "surrogatepass")
        if family is Foreign:
            return memory.outside[word]
        if family in (Series, Market, Assets):
            return self._of_the_run(family, word)
        if word not in self._made:
            origin, kind, _ = memory.origins.get(word, (None, None, None))
            is_as_loaded = kind is not None and not (family in (*LISTS, dict, set, Instance) and has_changes(kind))
            self._made[word] = origin if is_as_loaded and self._in_place else self._decode_record(key, word, origin)
        return self._made[word]

    def _of_the_run(self, family: type, word: int) -> Any:
        run = self._memory.run
        if family is Series:
            prices = (values for asset in run.feed.prices for values in asset if values.ctypes.data == word)
            known = self._memory.series.get(word)
            return known if known is not None else Series(next(prices), run.state)
        if family is Assets:
            return run.market.assets
        return next(market for market in (run.market, *run.market.assets) if address_of(market._asset) == word)

    def _slots(self, address: int, count: int) -> list[Any]:
        words = self._memory.read(address, 2 * count)
        return list(map(self.decode, words[::2], words[1::2]))

    def _decode_record(self, key: Key, address: int, origin: Any) -> Any:
        family, read = key.family, self._memory.read
        target = origin if self._in_place else None
        if family in RECORDS:
            return _record_of(key, self._slots(address, 1 if family is Method else key.detail))
        if key.cls is np.ndarray:
            return self._array(key, read(address, layout.array_words(key.detail[1])))
        if family is Instance:
            return self._instance(key, address, origin)
        if family in LISTS:
            length, _, first, _, _, maxlen = read(address, layout.LIST_WORDS)
            made: Any = [] if family is list else collections.deque(maxlen=None if maxlen < 0 else maxlen)
            self._made[address] = made if target is None else target
            return refill(self._made[address], self._slots(first, length))
        _, _, first, used, _, _, *factory = read(address, layout.DICT_WORDS)
        if target is None:
            target = key.cls(self.decode(*factory)) if key.cls is collections.defaultdict else family()
        self._made[address] = target
        entries = (first + place * layout.ENTRY_WORDS * WORD for place in range(used))
        pairs = [self._slots(entry, 2) for entry in entries if read(entry, 1)[0]]
        return target if isinstance(target, frozenset) else refill(target, dict(pairs))

    def _instance(self, key: Key, address: int, origin: Any) -> Any:
        target = origin if self._in_place else copy.copy(origin)
        self._made[address] = target = key.cls.__new__(key.cls) if origin is None else target  # type: ignore[call-overload]
        names = list(self._kinds[key].slots)
        words = self._memory.read(address, 2 * len(names))
        before = self._memory.origins[address][2] if origin is not None and self._in_place else []
        for place, name in enumerate(names):
            tag, word = now = words[2 * place : 2 * place + 2]
            if tag and now != before[2 * place : 2 * place + 2]:
                object.__setattr__(target, name, self.decode(tag, word))
        return target

    def _array(self, key: Key, words: list[int]) -> np.ndarray:
        rows, stride, data, owner, writeable, *axes = words
        dtype, holder = key.detail[0], self._memory.outside[-owner - 1] if owner < 0 else None
        if owner > 0 and self._in_place:  # its block leaves the arena, for all its views
            if owner not in self._blocks:
                size = self._memory.read(owner, 1)[0]
                self._blocks[owner] = np.array(
                    self._memory.read(owner + layout.BLOCK_MARGIN, size // WORD + 1), np.int64
                )
            holder = self._blocks[owner]
            data += holder.ctypes.data - owner - layout.BLOCK_MARGIN
        shape, strides = (rows, *axes[::2]), (stride, *axes[1::2])
        array = np.asarray(
            Borrowed(holder, data=(data, not writeable), shape=shape, strides=strides, typestr=dtype.str)
        )
        if owner == 0 and self._in_place:  # a window must not outlive its series
            array = array.copy("K")
            array.flags.writeable = False
        return array


def has_changes(kind: Kind) -> bool:
    return any(slot.is_written for slot in kind.slots.values())


def refill(container: Any, contents: Any) -> Any:
    container.clear()
    container.extend(contents) if isinstance(container, LISTS) else container.update(contents)
    return container


def _record_of(key: Key, parts: list[Any]) -> Any:
    if key.family is Method:
        return (
            getattr(parts[0], key.detail)
            if isinstance(key.detail, str)
            else types.MethodType(key.detail.value, parts[0])
        )
    if key.cls is ISO_WEEK:
        return dt.date.fromisocalendar(*parts).isocalendar()
    return tuple(parts) if key.cls is tuple else key.cls(*parts)

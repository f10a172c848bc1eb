"""Sharing indicators between the trials of a sweep."""

import bisect
import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tapewalk.arrays import Floats
from tapewalk.common.frames import copies_on_write
from tapewalk.indicators.internal.validation import multiple
from tapewalk.indicators.internal.wrapping import Values

# Counted for each entry beside its arrays, so that many tiny results are bounded too.
_ENTRY_BYTES = 1024


class _Store:
    """Results computed from memory that cannot change, least recently used first.

    Such memory is the caller's candles, held for the store's life, and the store's own results. A key names a result
    by the serial number of its entry as well as its address, because the address is reused once the entry is gone.
    """

    def __init__(self, fixed: list[NDArray[Any]], max_bytes: float) -> None:
        self._fixed = fixed
        self._limit = self._room = max_bytes
        self._entries: OrderedDict[Hashable, list[Floats]] = OrderedDict()
        self._serial = 0
        # (first byte, byte past the last, serial), sorted. The candles have serial 0.
        self._spans = [(start, end, 0) for start, end in _joined([byte_bounds(array) for array in fixed])]

    def identify(self, array: NDArray[Any]) -> Hashable | None:
        """What tells this array's values from all others, or None if they might change."""
        start, end = ((start := array.ctypes.data), start + array.nbytes) if array.flags.forc else byte_bounds(array)
        place = bisect.bisect_left(self._spans, (start + 1,)) - 1
        if place < 0 or end > self._spans[place][1]:
            return None
        return self._spans[place][2], start, array.shape, array.strides, array.dtype

    def get(self, key: Hashable) -> list[Floats] | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def keep(self, key: Hashable, results: list[Floats]) -> list[Floats]:
        if (earlier := self.get(key)) is not None:  # another thread was faster
            return earlier
        needed = _size(results)
        if needed > self._limit or not results[0].size:
            return results
        while needed > self._room:
            self._forget_oldest()
        self._room -= needed
        self._serial += 1
        self._entries[key] = results
        for result in results:
            result.setflags(write=False)
            bisect.insort(self._spans, (*byte_bounds(result), self._serial))
        return results

    def _forget_oldest(self) -> None:
        _, results = self._entries.popitem(last=False)
        self._room += _size(results)
        for result in results:
            del self._spans[bisect.bisect_left(self._spans, byte_bounds(result))]


def _size(results: list[Floats]) -> int:
    return _ENTRY_BYTES + sum(result.nbytes for result in results)


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Spans of memory with those that touch made one, so that a table of adjacent columns lies within one."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


# Open stores, outermost first. They serve every thread, since a sweep's workers are not the thread that opened one.
stores: list[_Store] = []
_lock = threading.Lock()


def recall(call: Hashable, arrays: list[NDArray[Any]], run: Callable[[], list[Floats]]) -> list[Floats]:
    """The results of `run`, which are read-only if they are shared."""
    with _lock:
        for store in stores:
            identities = tuple(store.identify(array) for array in arrays)
            if None not in identities:
                break
        else:
            identities = ()
        results = store.get((call, identities)) if identities else None
    if results is not None:
        return results
    results = run()
    if not identities:
        return results
    with _lock:
        return store.keep((call, identities), results)


def _held(candles: Values) -> list[Values]:
    """Objects that keep the candles' memory alive, and make pandas copy it before their owner writes."""
    if isinstance(candles, pd.DataFrame):
        return [candles.index, *(column for _, column in candles.items())]
    if isinstance(candles, pd.Series):
        return [candles.index, candles.copy(deep=False)]
    if isinstance(candles, Mapping | list | tuple):
        parts = candles.values() if isinstance(candles, Mapping) else candles
        return [held for part in parts for held in _held(part)]
    return [np.asarray(candles)]


@contextlib.contextmanager
def sharing(candles: Values, max_bytes: float = 256 * 2**20) -> Iterator[None]:
    """Within the block, in any thread, an indicator of `candles` is computed once for each set of parameters.

    `candles` is a DataFrame, Series or array, or a list or mapping of them. A bare array must not be written to until
    the block ends. Indicators of a shared Series or DataFrame are shared in turn; any other input is computed afresh.
    At most `max_bytes` of results are kept. Every caller may write to what it gets, without harm to the others.
    Under pandas 2, nothing is shared unless its copy-on-write is switched on.
    """
    if not copies_on_write():  # a write to the candles, or to a result, would go unnoticed
        candles = []
    held = _held(candles)
    arrays = [np.asarray(part.view("i8") if isinstance(part, pd.DatetimeIndex) else part) for part in held]
    # The gaps in a strided array are memory that the caller did not name, and objects live elsewhere.
    fixed = [array for array in arrays if array.flags.forc and array.size and array.dtype.kind in "biuf"]
    store = _Store(fixed, multiple(max_bytes, "max_bytes"))
    with _lock:
        stores.append(store)
    try:
        yield
    finally:
        with _lock:
            stores.remove(store)

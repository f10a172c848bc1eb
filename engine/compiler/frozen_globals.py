"""What a compilation froze: globals, closure cells, attributes of modules and classes. If one changes, it is stale."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

_GONE = object()
_MOST_ITEMS = 1000  # of a list; far more than compiled code takes


class FrozenGlobals:
    def __init__(self) -> None:
        self._pins: list[tuple[Callable[[], Any], Any]] = []

    def pin(self, read: Callable[[], Any]) -> None:
        self._pins.append((read, _snapshot(_attempt(read))))

    def hold(self) -> bool:
        return all(_unchanged(_attempt(read), frozen) for read, frozen in self._pins)


def _attempt(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (AttributeError, KeyError, ValueError):
        return _GONE


def _snapshot(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return copy.copy(value)
    if type(value) is list or isinstance(value, tuple):
        return [_snapshot(item) for item in value[:_MOST_ITEMS]]
    return value


def _unchanged(value: Any, frozen: Any) -> bool:
    if value is frozen:
        return True
    if type(frozen) is list:
        same_size = isinstance(value, tuple | list) and min(len(value), _MOST_ITEMS) == len(frozen)
        return same_size and all(map(_unchanged, value, frozen))
    if type(value) is not type(frozen):
        return False
    if isinstance(value, np.ndarray):
        return (value.shape, value.dtype) == (frozen.shape, frozen.dtype) and value.tobytes() == frozen.tobytes()
    return isinstance(value, int | float | str) and value == frozen

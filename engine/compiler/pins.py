"""What a compilation froze: globals, closure cells, attributes of modules and classes. If one changes, it is stale."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

_GONE = object()


class Pins:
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
        return _Items(type(value), [_snapshot(item) for item in value[:1000]])
    return value


class _Items:
    def __init__(self, kind: type, items: list[Any]) -> None:
        self.kind, self.items = kind, items


def _unchanged(value: Any, frozen: Any) -> bool:
    if value is frozen:
        return True
    if isinstance(frozen, _Items):
        same_size = type(value) is frozen.kind and len(value[:1000]) == len(frozen.items)
        return same_size and all(map(_unchanged, value, frozen.items))
    if type(value) is not type(frozen):
        return False
    if isinstance(value, np.ndarray):
        return (value.shape, value.dtype) == (frozen.shape, frozen.dtype) and value.tobytes() == frozen.tobytes()
    return isinstance(value, int | float | str) and value == frozen

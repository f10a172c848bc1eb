"""All that a hook can reach from `self`: finding it, and putting views in its place for the time of a run."""

import abc
import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import fractions
import pathlib
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tapewalk.common.containers import rebuilt
from tapewalk.common.user_code import cached, is_users
from tapewalk.engine.core.state import State
from tapewalk.engine.series import Series
from tapewalk.engine.views import view_of

Path: TypeAlias = tuple[Any, ...]  # an attribute's name, then keys and `Field`s into what it holds
CONTEXT = "_tapewalk_context"  # the attribute in which a run keeps what it knows of a strategy
TABLES = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)
SEQUENCES = (list, tuple, collections.deque)
MISSING: Any = object()

_PLAIN = (
    *(int, float, complex, str, bytes, type(None), np.number, np.bool_, np.datetime64, np.timedelta64, enum.Enum),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, pd.Period, pd.DateOffset),
    *(decimal.Decimal, fractions.Fraction, pathlib.PurePath),
)
_EMPTY_BASES = (object, abc.ABC, typing.Generic, typing.Protocol, types.SimpleNamespace)


class Field(str):
    """A key of a path that names an attribute of an object."""

    __slots__ = ()


KIND = Field("__class__")


class Alias(typing.NamedTuple):
    """The leaf for a container that was reached before, by another path."""

    first: str


@cached
def is_plain(kind: type) -> bool:
    """Whether values of a type are single and cannot change: numbers, text, times."""
    return issubclass(kind, _PLAIN)


@cached
def has_fields(kind: type) -> bool:
    """Strategies, dataclasses and the user's own objects are opened. A library's, such as a model, stay closed."""
    if is_plain(kind) or issubclass(kind, type):
        return False
    if any("on_candle" in vars(base) for base in kind.__mro__) or kind is types.SimpleNamespace:
        return True
    if kind is object or kind.__module__.startswith("tapewalk."):
        return False
    return dataclasses.is_dataclass(kind) or all(
        base in _EMPTY_BASES or is_users(base.__module__) for base in kind.__mro__
    )


@cached
def _slots(kind: type) -> tuple[str, ...]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return tuple(name for name, member in members if type(member) is types.MemberDescriptorType and name[:2] != "__")


def fields_of(holder: Any) -> dict[str, Any]:
    found = dict(getattr(holder, "__dict__", ()))
    found.pop(CONTEXT, None)
    for name in _slots(type(holder)):
        if hasattr(holder, name):
            found[name] = getattr(holder, name)
    return found


def _children(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """None for a leaf, as is a container of nothing but plain values."""
    kind: type = type(value)
    if issubclass(kind, dict):
        return None if all(map(is_plain, set(map(type, value.values())))) else value.items()
    if issubclass(kind, SEQUENCES):
        return None if all(map(is_plain, set(map(type, value)))) else enumerate(value)
    if has_fields(kind):
        return [(KIND, kind), *((Field(name), item) for name, item in fields_of(value).items())]
    return None


def leaves(strategy: Any, keep_closed: Callable[[Path, Any], bool] | None = None) -> dict[Path, Any]:
    """Every attribute, with containers and the user's objects opened, however deep."""
    found: dict[Path, Any] = {}
    opened = {id(strategy): "self"}
    pending: list[tuple[Path, Any]] = [((name,), value) for name, value in fields_of(strategy).items()]
    for path, value in pending:
        kind: type = type(value)
        if id(value) in opened:
            found[path] = Alias(opened[id(value)])
        elif is_plain(kind) or (keep_closed and keep_closed(path, value)) or (children := _children(value)) is None:
            found[path] = value
        else:
            if not issubclass(kind, tuple):  # a tuple is rebuilt wherever it is held
                opened[id(value)] = label(path)
            pending += [((*path, key), item) for key, item in children]
    return found


def label(path: Path) -> str:
    return f"self.{path[0]}" + "".join(f".{key}" if type(key) is Field else f"[{key!r}]" for key in path[1:])


def value_at(strategy: Any, path: Path) -> Any:
    """MISSING if there is nothing."""
    value = getattr(strategy, path[0], MISSING)
    for key in path[1:]:
        value = _child(value, key)
    return value


def _child(holder: Any, key: Any) -> Any:
    kind: type = type(holder)
    if type(key) is Field:
        return getattr(holder, key, MISSING) if has_fields(kind) else MISSING
    if issubclass(kind, dict):
        return holder.get(key, MISSING)
    return holder[key] if issubclass(kind, SEQUENCES) and type(key) is int and key < len(holder) else MISSING


def put(strategy: Any, path: Path, value: Any) -> None:
    _with(strategy, (Field(path[0]), *path[1:]), value)


def _with(holder: Any, path: Path, value: Any) -> Any:
    """The holder with a new value at a path: itself, unless it is a tuple."""
    key = path[0]
    if len(path) > 1:
        value = _with(_child(holder, key), path[1:], value)
    if type(key) is Field:
        if key in _slots(type(holder)):
            object.__setattr__(holder, key, value)
        else:
            vars(holder)[str(key)] = value
    elif isinstance(holder, tuple):
        return rebuilt(holder, [*holder[:key], value, *holder[key + 1 :]])
    else:
        holder[key] = value
    return holder


@contextlib.contextmanager
def replaced(strategy: Any, substitutes: Mapping[Path, Any]) -> Iterator[None]:
    """Within the block the strategy holds these. Afterwards those that are still in place give way to the originals."""
    originals = {id(value): value_at(strategy, path) for path, value in substitutes.items()}
    for path, value in substitutes.items():
        put(strategy, path, value)
    try:
        yield
    finally:
        for path, value in substitutes.items():
            if value_at(strategy, path) is value:
                put(strategy, path, originals[id(value)])


@dataclasses.dataclass
class Restrictions:
    """What the hooks of a prepared strategy must not see, beside the future of its series."""

    columns: dict[Path, dict[Any, str]] = dataclasses.field(default_factory=dict)  # that look ahead, with their errors
    guards: dict[Path, Callable[[State], Any]] = dataclasses.field(default_factory=dict)  # each makes a substitute


@contextlib.contextmanager
def viewing(strategy: Any, series: Mapping[Path, Any], state: State) -> Iterator[dict[Path, Series]]:
    """For the time of a run, replace series by views that end at the present, and guard what is refused."""
    limits = vars(strategy).get(CONTEXT, {}).get("restrictions") or Restrictions()
    views = {path: view_of(value, state, limits.columns.get(path)) for path, value in series.items()}
    with replaced(strategy, views | {path: guard(state) for path, guard in limits.guards.items()}):
        yield views

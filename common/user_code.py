"""Telling the user's code from libraries', and what it mentions, from its bytecode."""

import dis
import functools
import itertools
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from tapewalk.common.files import OWN_FOLDER, as_prefixes, installed_folders

F = TypeVar("F", bound=Callable[..., Any])


def cached(function: F) -> F:
    """For a function of classes or code, which a notebook makes anew without end."""
    return functools.lru_cache(maxsize=1024)(function)  # type: ignore[return-value]


@functools.cache
def library_folders() -> tuple[str, ...]:
    """Where Python, its installed packages and Tapewalk live."""
    return installed_folders() + as_prefixes([OWN_FOLDER])


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own, and not something installed."""
    if module not in sys.modules or module == "__main__":
        return module is not None
    own = getattr(sys.modules[module], "__dict__", {})
    place = own.get("__file__") or next(iter(own.get("__path__") or ()), None)
    if place is None:
        return False
    return not str(place).startswith(library_folders()) and str(place).endswith((".py", os.path.basename(module)))


class Mentions(NamedTuple):
    """What some methods, and the user's code that they lead to, name."""

    words: frozenset[str]  # every attribute, global and text
    of_self: frozenset[str]  # attributes read from `self`
    read_back: frozenset[str]  # attributes, and keys, read as `x[-1]` or `x[-20:]`
    assigned: frozenset[str]  # attributes set on anything but `self`
    catches_errors: bool


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


@cached
def catches_errors(code: types.CodeType) -> bool:
    """Whether it has an `except`, or suppresses errors."""
    return any(
        "suppress" in inner.co_names
        or any(
            step.opname == "CHECK_EXC_MATCH" or (before.opname, step.opname) == ("PUSH_EXC_INFO", "POP_TOP")
            for before, step in itertools.pairwise(dis.get_instructions(inner))
        )
        for inner in nested_code(code)
        if inner.co_exceptiontable
    )


def closure_of(function: types.FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]


@cached
def mentions(classes: tuple[type, ...], methods: tuple[str, ...]) -> Mentions:
    """Follow these methods through the classes' other methods, and through the user's functions and classes."""
    found: tuple[set[str], ...] = set(), set(), set(), set()
    owners: set[Any] = set(classes)
    inherited: set[str] = set()  # names that may be called through `super`
    seen: set[Any] = set()
    called = {*methods, "__call__", "__getitem__"}
    pending: list[Any] = []
    while True:
        for owner in owners:
            scopes = [vars(base) for base in getattr(owner, "__mro__", [owner])]
            for name in called:
                pending += [scope[name] for scope in scopes if name in scope][: None if name in inherited else 1]
        functions = {function for value in pending for function in _functions_in(value)} - seen
        if not functions:
            words, of_self, read_back, assigned = map(frozenset, found)
            return Mentions(words, of_self, read_back, assigned, any(catches_errors(each.__code__) for each in seen))
        seen |= functions
        pending = []
        for function in functions:
            codes = [*nested_code(function.__code__)]
            for code in codes:
                _scan(code, *found)
            names = {name for code in codes for name in code.co_names}
            called |= names
            inherited |= names if "super" in names else set()
            for value in (*map(function.__globals__.get, names), *closure_of(function)):
                if isinstance(value, types.ModuleType) and is_users(value.__name__):
                    owners.add(value)
                elif isinstance(value, type | types.FunctionType) and is_users(value.__module__):
                    (owners.add if isinstance(value, type) else pending.append)(value)


def _functions_in(member: Any) -> list[types.FunctionType]:
    """Of a method, a property, or a static or class method."""
    if isinstance(member, property | functools.cached_property | staticmethod | classmethod):
        member = getattr(member, "fget", None) or getattr(member, "func", None) or member.__func__  # type: ignore[union-attr]
    return [member] if isinstance(member, types.FunctionType) else []


def _scan(code: types.CodeType, words: set[str], of_self: set[str], read_back: set[str], assigned: set[str]) -> None:
    words.update(code.co_names, (constant for constant in code.co_consts if isinstance(constant, str)))
    last_name = None  # of an attribute or a key, while nothing but indexing has followed it
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        loaded = before.argval[-1] if isinstance(before.argval, tuple) and before.argval else before.argval
        is_on_self = before.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and loaded == "self"
        value = step.argval
        if step.opname == "STORE_ATTR" and not is_on_self:
            assigned.add(value)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_on_self:
            of_self.add(value)
        if step.opname == "LOAD_ATTR" and value in ("iloc", "iat", "values"):  # pandas' ways to index the same rows
            continue
        if step.opname == "LOAD_ATTR" or (step.opname == "LOAD_CONST" and isinstance(value, str)):
            last_name = value
        elif step.opname != "BINARY_SUBSCR" and step.argrepr != "[]":
            first = value[0] if isinstance(value, tuple) and value else getattr(value, "start", value)
            if last_name and step.opname == "LOAD_CONST" and type(first) is int and first < 0:
                read_back.add(last_name)
            last_name = None

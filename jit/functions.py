"""Functions that are plain Python when Python calls them, and compiled when compiled code does."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from tapewalk.jit.backend import native, on_load

F = TypeVar("F", bound=Callable[..., Any])


def compiled_as(function: Any, *, inline: bool | None = None, on_disk: bool = False) -> Callable[[F], F]:
    """Have compiled code run the decorated function wherever it calls `function`."""

    def register(body: F) -> F:
        on_load(lambda: native("routines").register(function, body, inline, on_disk))
        return body

    return register


@overload
def routine(function: F, /) -> F: ...
@overload
def routine(*, inline: bool | None = None, on_disk: bool = False) -> Callable[[F], F]: ...
def routine(function: Any = None, /, *, inline: bool | None = None, on_disk: bool = False) -> Any:
    """Let compiled code call this function too.

    `inline=True` is for the few that run on every row, and False for those that would only bloat their callers.
    `on_disk` caches it by itself, for the code that is compiled with a user's hooks.
    """
    if function is None:
        return functools.partial(routine, inline=inline, on_disk=on_disk)
    return compiled_as(function, inline=inline, on_disk=on_disk)(function)


@overload
def entry(function: F, /) -> F: ...
@overload
def entry(*, keep_gil: bool) -> Callable[[F], F]: ...
def entry(function: Any = None, /, *, keep_gil: bool = False) -> Any:
    """For `entry_point`: a function of a struct. `keep_gil` is for work that takes less time than getting it back."""
    if function is None:
        return functools.partial(entry, keep_gil=keep_gil)
    function.keeps_gil = keep_gil
    return function

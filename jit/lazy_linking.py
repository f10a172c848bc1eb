"""Parts of the loop that are compiled, or loaded from the cache, when a run first needs them.

Most runs need few of them, and compiling them all would double the wait for a first large backtest.
"""

from collections.abc import Callable
from typing import TypeVar

from tapewalk.jit.backend import native, on_load

F = TypeVar("F", bound=Callable[..., None])


def deferred(function: F) -> F:
    """Like `routine`, for a function that returns nothing and whose annotations are structs or numbers."""
    on_load(lambda: native("lazy_linking").register(function))
    return function

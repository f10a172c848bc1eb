"""Whether to compile at all. Numba takes longer to load than a small backtest takes as plain Python.

Every function that is compiled also runs as Python, with the same results. So a process starts without Numba, and
stays without it if Numba is switched off or does not work.
"""

import contextlib
import importlib
import logging
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from tapewalk.errors import warn

F = TypeVar("F", bound=Callable[[], Any])

SMALL = 20_000  # rows; more than these are always worth compiling for

is_eager = False  # everything compiles at its first call
failure = ""  # why nothing can be compiled
is_loaded = False
_waiting: list[Callable[[], Any]] = []
_lock = threading.RLock()


class CompilerFailure(Exception):
    """Numba could not compile a part of Tapewalk itself. The work should be done again, and will be as Python."""


def native(name: str) -> Any:
    """A module of `jit/native`."""
    return importlib.import_module(f"tapewalk.jit.native.{name}")


def on_load(register: F) -> F:
    """Call a function that tells Numba about something, once Numba is needed."""
    if is_loaded:
        register()
    else:
        _waiting.append(register)
    return register


def load() -> bool:
    """Make ready to compile, and say whether that is possible."""
    global is_loaded
    if not (is_loaded or failure):
        with _lock, contextlib.suppress(CompilerFailure), compiling():
            if importlib.import_module("numba").config.DISABLE_JIT:
                _give_up("NUMBA_DISABLE_JIT is set")
                return False
            for name in ("structs", "intrinsics", "classes", "simd"):
                native(name)
            while _waiting:
                _waiting.pop(0)()
            is_loaded = True
            # glibc hands freed memory back to the system, and taking it again makes a run of a million candles 1.7
            # times as slow. Once it has seen a block this large freed, it keeps twice as much. It is never touched.
            np.empty(31 << 20, np.uint8)
    return not failure


def compile_from_now_on() -> bool:
    """For work that is large or repeated. Says whether compiling is possible."""
    global is_eager
    is_eager = load()
    return is_eager


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Around a compilation of our own code, which fails only if Numba's internals are not as we know them."""
    try:
        yield
    except (CompilerFailure, MemoryError):
        raise
    except Exception as error:
        logging.getLogger("tapewalk").debug("Numba failed", exc_info=True)
        _give_up(f"the installed Numba does not work with it ({type(error).__name__}: {str(error)[:200]})")
        raise CompilerFailure(failure) from error


def _give_up(reason: str) -> None:
    global failure, is_eager
    is_news, failure, is_eager = not failure, failure or reason, False
    if is_news:
        warn(f"Tapewalk runs as plain Python, with the same results but far more slowly: {reason}")

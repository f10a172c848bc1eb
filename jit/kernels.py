"""Functions of arrays and numbers that run as Python while that is the quicker way, and compiled from then on."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from tapewalk.jit import backend
from tapewalk.jit.functions import compiled_as

F = TypeVar("F", bound=Callable[..., Any])

_PATIENCE = 0.3  # seconds of repeated calls as Python, over all kernels; about what loading Numba takes
_OWN_PATIENCE = 0.01  # and then of one kernel; about what loading it from the cache takes


class Kernel:
    _seconds_repeated = 0.0  # a kernel's first call does not count: one small backtest calls dozens, once each

    def __init__(self, function: Callable[..., Any], reorder_sums: bool, heavy: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._reorder_sums, self._is_heavy = function, reorder_sums, heavy
        self._seconds = 0.0  # as Python
        self.dispatchers: dict[bool, Any] = {}  # Numba's, by whether they reorder sums
        compiled_as(self)(function)

    @property
    def _is_worth_compiling(self) -> bool:
        is_numba_due = backend.is_loaded or Kernel._seconds_repeated > _PATIENCE
        return backend.is_eager or self._is_heavy or (is_numba_due and self._seconds > _OWN_PATIENCE)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # Small sums keep their order, so that they give the same bits as Python.
        reorders = self._reorder_sums and _is_large(arguments)
        if reorders not in self.dispatchers:
            if not (self._is_worth_compiling or _is_large(arguments)):
                with contextlib.suppress(ArithmeticError):  # Python's floats raise where compiled ones give infinity
                    return self._interpret(arguments, keywords)
            if backend.load():
                with contextlib.suppress(backend.CompilerFailure), backend.compiling():
                    self.dispatchers[reorders] = backend.native("cache").dispatcher_of(self._function, reorders)
        if not backend.failure:
            try:
                return self.dispatchers[reorders](*arguments, **keywords)
            except backend.CompilerFailure:
                pass
        return self._interpret(arguments, keywords)

    def _interpret(self, arguments: Any, keywords: Any) -> Any:
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            result = self._function(*arguments, **keywords)
        seconds = time.perf_counter() - began
        Kernel._seconds_repeated += seconds if self._seconds else 0.0
        self._seconds += seconds
        return _as_numba_returns(result)

    def __reduce__(self) -> str:
        return self._function.__qualname__


def _is_large(arguments: tuple[Any, ...]) -> bool:
    for argument in arguments:
        if _is_large(argument) if isinstance(argument, tuple) else getattr(argument, "size", 0) > backend.SMALL:
            return True
    return False


def _as_numba_returns(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_as_numba_returns, result))
    return result.item() if isinstance(result, np.number | np.bool_) else result


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(*, reorder_sums: bool = False, heavy: bool = False) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, *, reorder_sums: bool = False, heavy: bool = False) -> Any:
    """Compile a module-level function once that pays, and keep the result on disk. It may call routines.

    With `reorder_sums` it may add large arrays in any order, so that its sums vectorise. A `heavy` one does far more
    than a few steps for each element, and compiles at its first call.
    """
    if function is None:
        return functools.partial(kernel, reorder_sums=reorder_sums, heavy=heavy)
    return Kernel(function, reorder_sums, heavy)

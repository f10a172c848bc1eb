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

_PATIENCE = 0.3  # seconds of a kernel as Python; about what compiling it takes


class Kernel:
    def __init__(self, function: Callable[..., Any], reorder_sums: bool, heavy: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._reorder_sums = function, reorder_sums
        self._seconds_left = 0.0 if heavy else _PATIENCE
        self.dispatchers: dict[bool, Any] = {}  # Numba's, by whether they reorder sums
        compiled_as(self)(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # Small sums keep their order, so that they give the same bits as Python.
        reorders = self._reorder_sums and _is_large(arguments)
        if reorders not in self.dispatchers:
            if not backend.is_eager and self._seconds_left > 0 and not _is_large(arguments):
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
        self._seconds_left -= time.perf_counter() - began
        return _as_numba_returns(result)

    def __reduce__(self) -> str:
        return self._function.__qualname__


def _is_large(arguments: tuple[Any, ...]) -> bool:
    return any(getattr(argument, "size", 0) > backend.SMALL for argument in arguments)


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

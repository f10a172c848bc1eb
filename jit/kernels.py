"""The Numba options of every kernel, and their cache on disk.

Numba's own cache misses an edit to a function called from another file, raises on a truncated file, and lets two
processes claim one file name. This one keeps a checksummed file per signature, named after the sources it came from.
"""

import contextlib
import functools
import gc
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
import numpy as np
from numba.core import caching, compiler, serialize

from tapewalk.common.files import cache_folder, own_sources, write_whole

F = TypeVar("F", bound=Callable[..., Any])


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    """Numba's own, with Python's garbage collector paused: it would take a quarter of the time."""

    def compile_extra(self, function: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


# No fastmath: NaN carries meaning everywhere. Division follows NumPy, so it gives infinity and never raises.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": Pipeline}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _sources_digest(package: str) -> str:
    """A hash of all that a kernel of `package` is built from: kernels call only kernels of their own package."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {np.__version__}".encode())
    for path in [*own_sources("common", "jit"), *sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _has_users_class(kind: Any) -> bool:
    """Whether a Numba type holds a user's named tuple or enum, which in another process may be another class."""
    if hasattr(kind, "instance_class") and not kind.instance_class.__module__.startswith("tapewalk."):
        return True
    inner = [getattr(kind, name, None) for name in ("type", "dtype", "instance_type")]
    return any(
        _has_users_class(each) for each in (*inner, *getattr(kind, "types", ())) if isinstance(each, numba.types.Type)
    )


class SourceCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        module, name = self._function.__module__, self._function.__qualname__
        package = ".".join(module.split(".")[:2])
        variant = hashlib.sha256(f"{module} {name} {signature} {codegen.magic_tuple()}".encode()).hexdigest()[:16]
        return cache_folder() / "kernels" / f"{package}-{_sources_digest(package)}" / variant

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            stored = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals or any(map(_has_users_class, cres.signature.args)):  # only this process's
            return
        payload = serialize.dumps(cres._reduce())
        # Without a writable folder, every process compiles for itself.
        with contextlib.suppress(OSError):
            write_whole(self._path(sig, cres.codegen), hashlib.sha256(payload).digest() + payload)


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(*, reorder_sums: bool) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, *, reorder_sums: bool = False) -> Any:
    """Compile a module-level function of arrays and numbers, and keep the result on disk. It may call routines.

    With `reorder_sums` it may add in any order, so that its sums vectorise. NaN and infinity keep their meaning.
    """
    if function is None:
        return functools.partial(kernel, reorder_sums=reorder_sums)
    dispatcher = numba.njit(**OPTIONS, fastmath={"reassoc"} if reorder_sums else False)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = SourceCache(function)
    return dispatcher

"""The Numba options of every kernel, and their cache on disk.

Numba's own cache misses an edit to a function called from another file, raises on a truncated file, and lets two
processes claim one file name. This one keeps a checksummed file per signature, named after the sources it came from.
"""

import contextlib
import functools
import gc
import hashlib
import os
import pickle
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from tapewalk.common.files import cache_folder, sources_digest, write_whole
from tapewalk.jit import backend


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """While compiling, Python's collector would take a quarter of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        with without_garbage_collection():
            return super().compile_extra(function)


# No fastmath: NaN carries meaning everywhere. Division follows NumPy, so it gives infinity and never raises.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": Pipeline}
_KEPT_FOLDERS, _KEPT_SECONDS = 100, 30 * 86_400
_VERSION_FOLDER = re.compile(r"[\w.]+-[0-9a-f]{16}")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _folder(cache: Path, package: str) -> Path:
    """Where a package's kernels are kept. Those of other versions are dropped when they are many, or long unused."""
    folder = cache / "kernels" / f"{package}-{sources_digest('common', 'jit', package)}"
    with contextlib.suppress(OSError):  # without a writable folder, every process compiles for itself
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        others = sorted(((path.stat().st_mtime, path) for path in folder.parent.iterdir()), reverse=True)
        for place, (used, path) in enumerate(others):
            if _VERSION_FOLDER.fullmatch(path.name) and (place >= _KEPT_FOLDERS or used < time.time() - _KEPT_SECONDS):
                shutil.rmtree(path, ignore_errors=True)
    return folder


class SourceCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], variant: str) -> None:
        self._function, self._variant = function, variant

    def _path(self, signature: Any, codegen: Any) -> Path:
        module, name = self._function.__module__, self._function.__qualname__ + self._variant
        package = module.split(".")[1]
        variant = hashlib.sha256(f"{module} {name} {signature} {codegen.magic_tuple()}".encode()).hexdigest()[:16]
        return _folder(cache_folder(), package) / variant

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
        if cres.library.has_dynamic_globals:  # only this process's
            return
        payload = serialize.dumps(cres._reduce())
        with contextlib.suppress(OSError):
            write_whole(self._path(sig, cres.codegen), hashlib.sha256(payload).digest() + payload)


def cached(dispatcher: Any, function: Callable[..., Any], variant: str = "") -> Any:
    dispatcher._cache = SourceCache(function, variant)
    return dispatcher


def dispatcher_of(function: Callable[..., Any], reorder_sums: bool) -> Any:
    """A kernel's, which compiles it for the types of each call."""
    dispatcher = numba.njit(**OPTIONS, fastmath={"reassoc"} if reorder_sums else False)(function)
    dispatcher._compile_for_args = backend.compiling()(dispatcher._compile_for_args)
    return cached(dispatcher, function, "reordered" * reorder_sums)

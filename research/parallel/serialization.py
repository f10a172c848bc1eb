"""Sending a job to another process or machine, with the user's own code in it, and talking to it there."""

import contextlib
import functools
import io
import linecache
import marshal
import pickle
import sys
import threading
import time
import types
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import cloudpickle  # type: ignore[import-untyped,unused-ignore]

from tapewalk.common.user_code import is_users
from tapewalk.engine.feed import Feed
from tapewalk.errors import StrategyError
from tapewalk.research.parallel.code_hash import CodeHash

_CACHED_FUNCTION = type(functools.cache(abs))
_packing = threading.RLock()  # cloudpickle's list of modules to send is global
_arriving = threading.Lock()
_open_jobs: dict[str, "JobCodec"] = {}  # the jobs that this process is working on, by token
_unopened: dict[str, bytes] = {}


class CannotShipError(StrategyError):
    """Something holds an object that cannot leave its process."""


class Job(Protocol):
    """An object with candles. A task gives one of its methods a list, and gets answers for its first items."""

    @property
    def feed(self) -> Feed: ...

    def opened(self) -> contextlib.AbstractContextManager[None]: ...


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # cloudpickle drops the name of its file, which errors quote
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, _CACHED_FUNCTION) and is_users(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


@contextlib.contextmanager
def _by_value(modules: Sequence[str]) -> Iterator[None]:
    """Within the block, what these modules define is pickled whole, and not as a name to import."""
    with _packing:
        already = cloudpickle.list_registry_pickle_by_value()
        added = [sys.modules[name] for name in modules if name in sys.modules and name not in already]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


class JobCodec:
    """A job, at either end. Messages name the candles and the user's classes, which both ends have, by a number."""

    def __init__(self, job: Job, known: Sequence[Any], modules: Sequence[str] = ()) -> None:
        self.job, self._known, self._modules = job, known, modules
        self._numbers = {id(value): number for number, value in enumerate(known)}
        self.cleanup = contextlib.ExitStack()

    def dumps(self, message: Any, whole: bool = False) -> bytes:
        file = io.BytesIO()
        pickler = (_Pickler if whole else _Naming)(file, protocol=5)
        pickler.numbers = self._numbers
        try:
            with _by_value(self._modules):
                pickler.dump(message)
        except Exception as error:
            raise CannotShipError(f"the strategy cannot be sent between processes: {error}") from error
        return file.getvalue()

    def loads(self, message: bytes) -> Any:
        unpickler = _Finding(io.BytesIO(message))
        unpickler.known = self._known
        try:
            return unpickler.load()
        except Exception as error:  # a model may pickle, and yet not load
            raise CannotShipError(f"the strategy cannot be sent between processes: {error}") from error


class _Naming(_Pickler):
    numbers: dict[int, int]

    def persistent_id(self, value: Any) -> int | None:
        return self.numbers.get(id(value))


class _Finding(pickle.Unpickler):
    known: Sequence[Any]

    def persistent_load(self, number: int) -> Any:
        return self.known[number]


@contextlib.contextmanager
def packed(job: Job, code: Any) -> Iterator[tuple[str, JobCodec, bytes]]:
    """A token, this end of the codec, and the bytes for `receive`. `code` is whatever leads to the user's code."""
    code_hash, feed = CodeHash(code), job.feed
    modules = [name for name, module in list(sys.modules.items()) if name == getattr(module, "__name__", None)]
    known = [feed, feed.frame, feed.times, *code_hash.definitions]
    codec = JobCodec(job, known, [name for name in modules if name != "__main__" and is_users(name)])
    sources = {file: linecache.getlines(file) for file in code_hash.files if file}
    content = codec.dumps((job, code_hash.definitions, code_hash.imported, code_hash.in_formulas, sources), whole=True)
    token = f"tapewalk-{uuid.uuid4().hex}"
    _open_jobs[token] = codec  # a worker that is a thread of this process uses the original
    try:
        yield token, codec, content
    finally:
        _open_jobs.pop(token, None)


def receive(token: str, content: bytes) -> None:
    """In a worker: keep a job until its first task, which can report what goes wrong with it."""
    _unopened[token] = content


def discard(token: str) -> None:
    with _arriving:
        if _unopened.pop(token, None) is None and (codec := _open_jobs.pop(token, None)):
            codec.cleanup.close()


def _codec(token: str) -> JobCodec:
    with _arriving:
        if token not in _open_jobs:
            try:
                job, definitions, imported, in_formulas, sources = pickle.loads(_unopened[token])
            except Exception as error:
                raise CannotShipError(f"a worker cannot load the strategy: {type(error).__name__}: {error}") from None
            sys.modules.update(imported)
            for function, names in in_formulas:
                function.__globals__.update(names)
            for file, lines in sources.items():  # so that an error quotes the user's line
                linecache.cache[file] = (0, None, lines, file)
            feed = job.feed
            _open_jobs[token] = JobCodec(job, [feed, feed.frame, feed.times, *definitions])
            _open_jobs[token].cleanup.enter_context(job.opened())
            del _unopened[token]
        return _open_jobs[token]


def perform(job: Job, method: str, arguments: Sequence[Any]) -> tuple[Any, float]:
    """The answer of one of a job's methods, and the seconds that it took."""
    began = time.perf_counter()
    return getattr(job, method)(*arguments), time.perf_counter() - began


def answer(token: str, task: bytes) -> bytes:
    """In a worker: do a task."""
    codec = _codec(token)
    return codec.dumps(perform(codec.job, *codec.loads(task)))

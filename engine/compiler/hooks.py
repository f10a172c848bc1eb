"""Playing a prepared strategy's hooks compiled: finding or making their program, and loading their state."""

import collections
import copy
import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from tapewalk.engine.compiler import python_calls
from tapewalk.engine.compiler.decoder import Decoder, has_changes, refill
from tapewalk.engine.compiler.emitter import OUT_OF_MEMORY
from tapewalk.engine.compiler.inference import Kind, member
from tapewalk.engine.compiler.kinds import CONTAINERS, UNSET, Instance
from tapewalk.engine.compiler.layout import CALLBACK, CROWDED, EXIT, KEPT, REQUEST, ROOTS, TOP, WORD
from tapewalk.engine.compiler.memory import Full, Memory, Misfit
from tapewalk.engine.compiler.program import Program
from tapewalk.engine.run import Run
from tapewalk.engine.strategy import Strategy
from tapewalk.engine.turns import Task
from tapewalk.jit.backend import CompilerFailure
from tapewalk.jit.native.cache import without_garbage_collection

_KEPT_CLASSES, _KEPT_PER_CLASS = 256, 16
_PROGRAMS: collections.OrderedDict[type, list[Program]] = collections.OrderedDict()
_FEW_WORDS, _MANY_WORDS, _MOST_WORDS = 1 << 9, 1 << 19, 1 << 28  # for hooks that allocate nothing; that do; at most
_GROWTH = 8


class Stopped(Exception):
    """Compiled hooks cannot go on. Without a reason, they can if the run starts again."""


class CompiledHooks:
    """A program with one strategy's state in its memory. The strategy gets it back at the end of `play`."""

    def __init__(self, program: Program, strategy: Strategy, run: Run, viewed_state: Any) -> None:
        """Raises Misfit if the program is not for this state. `viewed_state` is that of the strategy's series."""
        self.program, self._run, self._viewed_state = program, run, viewed_state
        self.values = [strategy, *(read() for read, _ in list(program.roots.values())[1:])]
        self._header: Any = (ctypes.c_int64 * (ROOTS + 2 * len(self.values)))()
        self._size = max(program.least_words, _MANY_WORDS if program.translator.allocates else _FEW_WORDS)
        self._memory = Memory(self._header, self._size, program.inference.tags, run, viewed_state)
        self._load()
        self._changing = self._changing_origins()
        self._undo: list[Callable[[], Any]] = []
        self._output: list[tuple[int, Callable[[], Any]]] = []

    def _load(self) -> None:
        header = self._header
        while True:
            try:
                for place, (value, (_, slot)) in enumerate(zip(self.values, self.program.roots.values(), strict=True)):
                    header[ROOTS + 2 * place : ROOTS + 2 * place + 2] = self._memory.encode(value, slot)
                if not self.program.translator.allocates or header[TOP] - self._memory.start < self._size * WORD // 16:
                    break
            except Full:
                pass
            except RecursionError:
                raise Misfit("objects that are nested too deeply") from None
            self._size *= _GROWTH
            self._memory = Memory(header, self._size, self.program.inference.tags, self._run, self._viewed_state)
        header[KEPT], header[CROWDED] = header[TOP], self._memory.start + self._size * WORD // 4

    def _changing_origins(self) -> list[tuple[int, Any, Kind]]:
        origins = self._memory.origins.items()
        return [
            (address, value, kind)
            for address, (value, kind, _) in origins
            if kind.family in (*CONTAINERS, Instance) and has_changes(kind)
        ]

    def save(self) -> None:
        """Note, for `roll_back`, how all stands that the hooks can change."""
        self._undo = [_restorer(value, kind) for _, value, kind in self._changing]
        if self.program.translator.writes_arrays:
            arrays = [each for each in self._memory.outside if isinstance(each, np.ndarray) and each.flags.writeable]
            self._undo += [partial(np.copyto, array, array.copy()) for array in arrays]

    def play(self, warmup: int, until: int) -> Task[None]:
        """After any exception, the strategy is as it was."""
        program, header = self.program, self._header
        self.save()
        self._run.use_calendar(program.translator.market_names)
        callback = self._answer
        header[CALLBACK], header[EXIT] = id(callback), -1
        addresses = program.addresses
        self._run.set_compiled_hooks(ctypes.addressof(header), addresses["on_candle"], addresses["on_fill"], warmup)
        try:
            yield self._run, until
            self._store()
        except BaseException as error:
            self.roll_back()
            if not isinstance(error, Exception) or isinstance(error, CompilerFailure):
                raise
            if (isinstance(error, Full) or header[EXIT] == OUT_OF_MEMORY) and self._size * _GROWTH <= _MOST_WORDS:
                program.least_words = self._size * _GROWTH
                raise Stopped("") from None
            reasons = list(program.translator.reasons)
            reason = reasons[header[EXIT]] if header[EXIT] >= 0 else repr(error)
            time = self._run.feed.times[min(self._run.state.now, until - 1)]
            raise Stopped(f"{reason}, at the candle of {time}") from error

    def _answer(self) -> None:
        """Do what compiled code has asked for."""
        request = self._header[REQUEST]
        number = ctypes.c_int64.from_address(request).value
        if number == python_calls.COLLECT:  # what hooks can still reach goes to Python and back; the rest is dropped
            self._store()
            self._memory.clear()
            self._load()
            self._changing = self._changing_origins()
        elif number != python_calls.NOTHING:
            call = self.program.translator.python_calls[number]
            block: Any = (ctypes.c_int64 * (3 + 2 * call.count)).from_address(request)
            decoder = Decoder(self._memory, self.program.keys, self.program.kinds, in_place=False)
            result = python_calls.call_with(
                call.function, list(map(decoder.decode, block[3::2], block[4::2])), call.keywords
            )
            if call.result is None:
                self._output.append((self._run.state.now, result))
            else:
                block[1:3] = self._memory.encode(result, call.result, is_state=False)

    def _store(self) -> None:
        decoder = Decoder(self._memory, self.program.keys, self.program.kinds, in_place=True)
        for address, _, kind in self._changing:
            decoder.decode(self.program.inference.tags[kind.key], address)

    def roll_back(self) -> None:
        while self._undo:
            self._undo.pop()()

    def write_output(self, first_row: int) -> None:
        """Print and log what the hooks did, from some candle on."""
        for row, write in self._output:
            if row >= first_row:
                write()


def _restorer(value: Any, kind: Kind) -> Callable[[], Any]:
    if isinstance(value, frozenset):
        return lambda: None
    if kind.family is not Instance:
        return partial(refill, value, copy.copy(value))
    own = dict(getattr(value, "__dict__", {}))
    in_slots = {
        name: member(value, name)
        for name in kind.slots
        if type(getattr(type(value), name, None)).__name__ == "member_descriptor"
    }

    def restore() -> None:
        refill(getattr(value, "__dict__", {}), own)
        for name, old in in_slots.items():
            object.__setattr__(value, name, old)
            if old is UNSET:
                object.__delattr__(value, name)

    return restore


def _find(strategy: Strategy, run: Run) -> CompiledHooks | None:
    for program in _PROGRAMS.get(type(strategy), ()):
        try:
            if program.suits(strategy, run.feed):
                return CompiledHooks(program, strategy, run, run.state)
        except Misfit:
            continue
    return None


def hooks_for(strategy: Strategy, run: Run) -> CompiledHooks:
    """Ready to play. Raises Stopped if they do not compile."""
    if (hooks := _find(strategy, run)) is None:
        with global_compiler_lock, without_garbage_collection():
            hooks = _find(strategy, run) or _compile(strategy, run)  # another thread may have been at it
    if hooks.program.fallback_reason:
        raise Stopped(hooks.program.fallback_reason)
    return hooks


def _compile(strategy: Strategy, run: Run) -> CompiledHooks:
    try:
        program = Program(strategy, run.feed)
    except RecursionError:
        raise Stopped("its state holds objects that are nested too deeply") from None
    try:
        hooks = CompiledHooks(program, strategy, run, run.state)
    except Misfit as error:
        raise Stopped(program.fallback_reason or f"its state holds {error}") from None
    _PROGRAMS[type(strategy)] = [program, *_PROGRAMS.pop(type(strategy), [])[: _KEPT_PER_CLASS - 1]]
    if len(_PROGRAMS) > _KEPT_CLASSES:
        _PROGRAMS.popitem(last=False)
    return hooks

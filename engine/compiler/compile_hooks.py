"""Compiling a strategy's hooks, once for each class and set of attribute types."""

import collections
import contextlib
import ctypes
import linecache
import logging
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import compiler, compiler_machinery, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import UnsupportedBytecodeError
from numba.extending import models, register_model

from tapewalk.engine.compiler import market_assets  # noqa: F401  (it teaches Numba about market.assets)
from tapewalk.engine.compiler.conversion import native, putter, pythonic, taker
from tapewalk.engine.compiler.frozen_globals import FrozenGlobals
from tapewalk.engine.compiler.lowering import PythonicLower
from tapewalk.engine.compiler.numpy_reductions import EXACT
from tapewalk.engine.compiler.rewrite_ir import Rewriter, guard_unbound_locals, refuse_unfit_statements
from tapewalk.engine.compiler.self_layout import FLAG_BYTES, UNSET, Slots, look_up, shape_of
from tapewalk.engine.core.fast_path import fill_and_continue, skip_quiet_candle
from tapewalk.engine.core.state import State
from tapewalk.engine.market import last_reported_fill, market_of
from tapewalk.engine.series_native import STATE
from tapewalk.engine.strategy import Strategy, overrides
from tapewalk.jit.functions import Routine, Standalone, unsupported
from tapewalk.jit.kernels import Pipeline

_KEPT_CLASSES, _KEPT_PER_CLASS = 256, 16
_PROGRAMS: collections.OrderedDict[type, list["Program"]] = collections.OrderedDict()
_compiling: list["Program"] = []  # guarded by Numba's compiler lock


def _call_on_candle(strategy: Strategy, state: State) -> None:
    market = market_of(state)
    while True:
        while True:  # this one calls nothing, so what it only reads stays in registers
            strategy.on_candle(market)
            if not skip_quiet_candle(state):
                break
        if not fill_and_continue(state):
            return


def _call_on_fill(strategy: Strategy, state: State) -> None:
    strategy.on_fill(market_of(state), last_reported_fill(state))


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _GuardLocals(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "tapewalk_guard_locals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        refuse_unfit_statements(state.func_ir)
        guard_unbound_locals(state.func_ir)
        return True


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(_GuardLocals):
    _name = "tapewalk_rewrite"

    def run_pass(self, state: Any) -> bool:
        _compiling[-1].rewriter.rewrite(state.func_ir)
        return True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "tapewalk_lowering"
    lowering_class = PythonicLower


class _Pipeline(Pipeline):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_GuardLocals, untyped_passes.IRProcessing)
        passes.add_pass_after(_Rewrite, untyped_passes.InlineClosureLikes)
        passes.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, text) for step, text in passes.passes
        ]
        passes.finalize()
        return [passes]


class _UserRoutine(Routine):
    def __init__(self, function: Any) -> None:
        super().__init__(function, pipeline_class=_Pipeline, boundscheck=True, error_model="python")

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        program = _compiling[-1]
        try:
            if self.dispatcher.is_compiling:
                raise unsupported("it is recursive")
            return super().get_call_type(context, arguments, keywords)
        except Exception as error:
            program.fallback_reason = program.fallback_reason or _describe(error, self.dispatcher.py_func.__code__)
            raise


register_model(_UserRoutine)(models.OpaqueModel)


def _describe(error: Exception, code: Any) -> str:
    """Where and why a function does not compile, in one line."""
    place, text = getattr(error, "loc", None), re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    line = place.line if place is not None and place.filename == code.co_filename else None
    if line is None:
        quoted = re.search(rf'{re.escape(os.path.basename(code.co_filename))}(?:", line | \()(\d+)', text)
        line = int(quoted[1]) if quoted else code.co_firstlineno
    reason = "Numba does not support an operation there for these types"
    if ours := re.search("«(.*?)»", text, re.DOTALL):
        reason = ours[1]
    elif attribute := re.search(r"Unknown attribute '(\w+)'", text):
        reason = f"Numba does not support .{attribute[1].removeprefix(EXACT)} there"
    elif isinstance(error, UnsupportedBytecodeError):
        reason = "Numba does not support that kind of statement"
    source = linecache.getline(code.co_filename, line).strip()
    return f"{os.path.basename(code.co_filename)}, line {line}: {reason}" + (f" (`{source}`)" if source else "")


class Program:
    """A strategy class's compiled hooks; or, in `fallback_reason`, why there are none."""

    def __init__(self, strategy: Strategy, wider: dict[str, Any]) -> None:
        self.fallback_reason = ""
        self.addresses = {"on_candle": 0, "on_fill": 0}
        self._pins = FrozenGlobals()
        self._routines: dict[Any, Routine] = {}
        self._slots = Slots(strategy, self._adopt, wider)
        self._has_on_fill = overrides(strategy, "on_fill")
        self.rewriter = Rewriter(type(strategy), self._pins, self._adopt)
        _compiling.append(self)
        try:
            if type(strategy).__setattr__ is not object.__setattr__ or hasattr(type(strategy), "__getattr__"):
                self.fallback_reason = f"{type(strategy).__name__} defines __setattr__ or __getattr__"
                return
            self._compile("on_candle", _call_on_candle)
            if self._has_on_fill:
                self._compile("on_fill", _call_on_fill)
            self.fallback_reason = ""
        except Exception as error:  # whatever stops Numba, Python can still run the hooks
            logging.getLogger("tapewalk").debug("%s does not compile", type(strategy).__name__, exc_info=True)
            self.fallback_reason = self.fallback_reason or _describe(error, _call_on_candle.__code__)
        finally:
            _compiling.pop()
            self._slots.strategy = None

    def _adopt(self, function: Any) -> Routine:
        if function not in self._routines:
            self._pins.pin(lambda: (function.__code__, function.__defaults__))
            self._routines[function] = _UserRoutine(function)
        return self._routines[function]

    def _compile(self, hook: str, caller: Any) -> None:
        entry = self._routines[caller] = Routine(caller, pipeline_class=Standalone)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.addresses[hook] = entry.address(self._slots.type, STATE)

    def bind(self, strategy: Strategy) -> dict[str, Any] | None:
        """The strategy's attributes, ready to load, if this program is right for them."""
        values = {}
        for name, shape in self._slots.shapes.items():
            value = look_up(strategy, name)
            found = native(value) if isinstance(shape, types.Type) else None
            is_numpys = isinstance(value, np.generic) and name in self._slots.plain
            if is_numpys or (found[0] if found else shape_of(value)) != shape:
                return None
            values[name] = found[1] if found else UNSET
        return values if self._has_on_fill == overrides(strategy, "on_fill") and self._pins.hold() else None

    @contextlib.contextmanager
    def loaded(self, strategy: Strategy, values: dict[str, Any], zone: Any) -> Iterator[int]:
        """The address of the compiled `self`. The strategy gets its final state back, or its first after an error."""
        slots = self._slots.slots
        memory = (ctypes.c_int64 * (self._slots.size // 8 + 1))()
        start = ctypes.addressof(memory)
        before = [(array, array.copy()) for name in slots for array in _writable_arrays(look_up(strategy, name))]
        for name, slot in slots.items():
            if values[name] is not UNSET:
                putter(slot.kind)(start + slot.offset + FLAG_BYTES, values[name])
                memory[slot.offset // 8] = 1
        try:
            yield start
        except BaseException:
            for array, original in before:
                array[...] = original
            raise
        finally:
            # Taking a value out also lets go of the memory that it holds.
            final = {
                name: take(start + slot.offset + FLAG_BYTES, None)
                for name, slot in slots.items()
                if memory[slot.offset // 8] and (slot.written or slot.kind not in _BARE) and (take := taker(slot.kind))
            }
        vars(strategy).update({name: pythonic(value, zone) for name, value in final.items() if slots[name].written})


_BARE = (types.int64, types.float64, types.boolean)


def _writable_arrays(value: Any) -> list[np.ndarray]:
    if isinstance(value, tuple | list):
        return [array for item in value for array in _writable_arrays(item)]
    return [value] if isinstance(value, np.ndarray) and value.flags.writeable else []


def _find(strategy: Strategy) -> tuple[Program, dict[str, Any]] | None:
    for program in _PROGRAMS.get(type(strategy), ()):
        if (values := program.bind(strategy)) is not None:
            return program, values
    return None


def program_for(strategy: Strategy) -> tuple[Program, dict[str, Any]]:
    """The program for a prepared strategy, and its attributes for `Program.loaded`. Parameters are data, not code."""
    if found := _find(strategy):
        return found
    with global_compiler_lock:
        if found := _find(strategy):  # another thread was compiling it
            return found
        wider: dict[str, Any] = {}
        while True:
            known = dict(wider)
            program = Program(strategy, wider)
            if wider == known:
                break
        earlier = _PROGRAMS.pop(type(strategy), [])
        _PROGRAMS[type(strategy)] = [program, *earlier[: _KEPT_PER_CLASS - 1]]
        if len(_PROGRAMS) > _KEPT_CLASSES:
            _PROGRAMS.popitem(last=False)
        return program, program.bind(strategy) or {}

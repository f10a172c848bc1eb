"""Rewriting a user's function, before its types are known, so that Numba can compile it and gets Python's answers."""

import dis
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numba.core import analysis, byteflow, interpreter, ir, ir_utils
from numba.core.registry import cpu_target

from tapewalk.common.containers import rebuilt
from tapewalk.engine.compiler import cached_calls
from tapewalk.engine.compiler.conversion import native
from tapewalk.engine.compiler.frozen_globals import FrozenGlobals
from tapewalk.engine.compiler.numpy_reductions import EXACT, METHODS, REPLACEMENTS
from tapewalk.engine.compiler.python_math import FROM_PANDAS
from tapewalk.engine.series import FROM_THE_START
from tapewalk.jit.functions import Routine, unsupported

_LIBRARIES = ("numpy", "pandas", "scipy", "sklearn", "talib", "tensorflow", "torch")
_REFLECTION = (hasattr, getattr, setattr, type, id, hash)  # Numba would answer these from types, not from values
_UNKNOWN = object()


def _require_bound(is_bound: bool) -> None:
    if not is_bound:
        raise UnboundLocalError("a local variable is read before it is set")


_REQUIRE_BOUND = Routine(_require_bound, forceinline=True)


def _assignments(function: Any) -> Iterator[Any]:
    for label in ir_utils.find_topo_order(function.blocks):
        yield from function.blocks[label].find_insts(ir.Assign)


def _calls(function: Any) -> Iterator[Any]:
    for block in function.blocks.values():
        yield from block.find_exprs("call")


def refuse_unfit_statements(function: Any) -> None:
    for step in dis.get_instructions(function.func_id.func):
        place = function.loc.with_lineno((step.positions and step.positions.lineno) or function.loc.line)
        if step.opname == "PUSH_EXC_INFO":  # it would catch the errors by which compiled code hands over to Python
            raise unsupported("it has a try or a with statement", place)
        if getattr(step.argval, "co_name", None) == "<genexpr>":
            raise unsupported("it has a generator expression; a list comprehension would compile", place)


def _maybe_unbound(function: Any) -> set[str]:
    """The variables that some path reads before it sets them."""
    uses = analysis.compute_use_defs(function.blocks)
    needed = {label: set(names) for label, names in uses.usemap.items()}
    settled = False
    while not settled:
        settled = True
        for label, block in function.blocks.items():
            later = set().union(*(needed[target] for target in block.terminator.get_targets())) - uses.defmap[label]
            settled &= later <= needed[label]
            needed[label] |= later
    return {name for name in needed[min(function.blocks)] if not name.startswith("$")}


def guard_unbound_locals(function: Any) -> None:
    """Raise where a variable is read before it is set. Numba would read 0."""
    risky = _maybe_unbound(function)
    for label, block in function.blocks.items() if risky else ():
        scope, body = block.scope, []
        flags = {name: scope.get_or_define(f"{name}_is_bound_", block.loc) for name in risky}
        if label == min(function.blocks):
            body += [ir.Assign(ir.Const(False, block.loc), flag, block.loc) for flag in flags.values()]
        for statement in block.body:
            place = statement.loc
            for name in risky & {variable.name for variable in _reads(statement)}:
                check = scope.make_temp(place)
                body.append(ir.Assign(_REQUIRE_BOUND.as_global(place), check, place))
                body.append(ir.Assign(ir.Expr.call(check, [flags[name]], (), place), scope.make_temp(place), place))
            body.append(statement)
            if isinstance(statement, ir.Assign) and statement.target.name in risky:
                body.append(ir.Assign(ir.Const(True, place), flags[statement.target.name], place))
        block.body = body
    function._definitions = ir_utils.build_definitions(function.blocks)


class Rewriter:
    """Resolves what a function reads from outside itself, and pins it."""

    def __init__(self, owner: type, pins: FrozenGlobals, adopt: Callable[[Any], Routine]) -> None:
        self.attributes: set[str] = set()  # every name read after a dot
        self._owner, self._pins, self._adopt = owner, pins, adopt

    def rewrite(self, function: Any) -> None:
        source = function.func_id.func
        outside = self._resolve_outside_values(function, source)
        self._resolve_super(function, source, outside)
        used = {variable.name for block in function.blocks.values() for each in block.body for variable in _reads(each)}
        for assignment in _assignments(function):
            value, place = assignment.value, assignment.loc
            if isinstance(value, ir.Global | ir.FreeVar):
                is_used = assignment.target.name in used or value.value is ir.UNDEFINED
                new = self._replacement(value, place) if is_used else None
                assignment.value = (
                    new.as_global(place) if isinstance(new, Routine) else ir.Global(value.name, new, place)
                )
            elif isinstance(value, ir.Expr) and value.op == "make_function" and assignment.target.name in used:
                raise unsupported("it passes a nested function on", place)
        function._definitions = ir_utils.build_definitions(function.blocks)
        for call in _calls(function):
            self._rewrite_call(function, call)
        _rewrite_text_comparisons(function)
        function._definitions = ir_utils.build_definitions(function.blocks)

    def _resolve_outside_values(self, function: Any, source: Any) -> dict[str, Any]:
        """Turn `module.name`, `Class.name` and `CONFIG.name` into globals. Returns them all, by variable."""
        outside: dict[str, Any] = {}
        for assignment in _assignments(function):
            value = assignment.value
            if isinstance(value, ir.Global):
                if value.name in source.__code__.co_names:  # Numba adds some of its own
                    self._pins.pin(partial(source.__globals__.get, value.name))
            elif isinstance(value, ir.FreeVar) and value.name in source.__code__.co_freevars:
                cell = source.__closure__[source.__code__.co_freevars.index(value.name)]
                self._pins.pin(partial(getattr, cell, "cell_contents"))
            elif isinstance(value, ir.Expr) and value.op == "getattr":
                self.attributes.add(value.attr)
                base = outside.get(value.value.name, _UNKNOWN)
                if base is not _UNKNOWN and _is_namespace(base, value.attr):
                    self._pins.pin(partial(getattr, base, value.attr))
                    value = assignment.value = ir.Global(value.attr, getattr(base, value.attr), value.loc)
            if isinstance(value, ir.Global | ir.FreeVar) and len(function._definitions[assignment.target.name]) == 1:
                outside[assignment.target.name] = value.value
        return outside

    def _resolve_super(self, function: Any, source: Any, outside: dict[str, Any]) -> None:
        """Turn `super().method(...)` into a call of the function that it finds."""
        parents: dict[str, type] = {}
        methods = set()
        for assignment in _assignments(function):
            value, name = assignment.value, assignment.target.name
            if not isinstance(value, ir.Expr):
                continue
            if value.op == "call" and outside.get(value.func.name) is super:
                cells = dict(zip(source.__code__.co_freevars, source.__closure__ or (), strict=True))
                parents[name] = outside[value.args[0].name] if value.args else cells["__class__"].cell_contents
                assignment.value = ir.Const(None, value.loc)
            elif value.op == "getattr" and value.value.name in parents:
                parent = super(parents[value.value.name], self._owner)
                self._pins.pin(partial(getattr, parent, value.attr))
                assignment.value = ir.Global(value.attr, getattr(parent, value.attr), value.loc)
                methods.add(name)
            elif value.op == "call" and value.func.name in methods:
                this = next(each.target for each in _assignments(function) if isinstance(each.value, ir.Arg))
                value.args = [this, *value.args]

    def _replacement(self, outside: Any, place: Any) -> Any:
        name, value = outside.name, outside.value
        if isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState):
            raise unsupported("it draws random numbers, and Numba's differ from Python's", place)
        if any(value is each for each in _REFLECTION):
            raise unsupported(f"it calls {name}", place)
        if callable(value):
            if getattr(value, "__module__", None) == "numpy.random":
                raise unsupported("it draws random numbers, and Numba's differ from Python's", place)
            if replacement := next((new for old, new in (REPLACEMENTS | FROM_PANDAS).items() if old is value), None):
                return replacement
            if _is_known(value):
                return value
            if inspect.isfunction(value) and not _is_library(value):
                return self._adopt(value)
            raise unsupported(f"it calls {name}, which Numba does not support", place)
        if value is ir.UNDEFINED:
            raise unsupported(f"{name} is not defined", place)
        if hasattr(value, "_numba_type_") or inspect.ismodule(value) or isinstance(value, np.dtype):
            return value
        if (found := native(value)) is None:
            raise unsupported(f"{name} is a {type(value).__name__}", place)
        return rebuilt(value, list(found[1])) if hasattr(value, "_fields") else found[1]

    def _rewrite_call(self, function: Any, call: Any) -> None:
        called = ir_utils.guard(ir_utils.get_definition, function, call.func)
        count = None if call.kws or call.vararg else len(call.args)
        if isinstance(called, ir.Expr) and called.op == "getattr":
            if called.attr in METHODS or (called.attr in cached_calls.ARRAY_METHODS and count == 0):
                called.attr = EXACT + called.attr
        elif isinstance(called, ir.Global) and call.func.is_temp and (kept := _in_stock(called.value, count)):
            called.value = kept.as_global(called.loc).value
        elif isinstance(called, ir.Global) and called.value is slice and len(call.args) == 2:
            # Numba writes a missing start as 0, and a series must tell x[:] from x[0:].
            start = ir_utils.guard(ir_utils.get_definition, function, call.args[0])
            if isinstance(start, ir.Const) and start.value is None and call.args[0].is_temp:
                start.value = FROM_THE_START


def _in_stock(function: Any, count: int | None) -> Routine | None:
    return next(
        (kept for (known, takes), kept in cached_calls.CALLS.items() if known is function and takes == count), None
    )


def _is_text(function: Any, variable: Any) -> bool:
    """Whether a variable is text that is written out, or a tuple of such."""
    value = ir_utils.guard(ir_utils.get_definition, function, variable)
    if isinstance(value, ir.Expr) and value.op == "build_tuple":
        return any(_is_text(function, item) for item in value.items)
    parts = value.value if isinstance(value, ir.Const | ir.Global) else None
    return isinstance(parts[0] if isinstance(parts, tuple) and parts else parts, str)


def _rewrite_text_comparisons(function: Any) -> None:
    for block in function.blocks.values():
        for assignment in list(block.find_insts(ir.Assign)):
            value, place = assignment.value, assignment.loc
            if not (isinstance(value, ir.Expr) and value.op == "binop" and value.fn in cached_calls.COMPARISONS):
                continue
            if _is_text(function, value.lhs) or _is_text(function, value.rhs):
                kept = block.scope.make_temp(place)
                block.body.insert(0, ir.Assign(cached_calls.COMPARISONS[value.fn].as_global(place), kept, place))
                assignment.value = ir.Expr.call(kept, [value.lhs, value.rhs], (), place)


def _reads(statement: Any) -> list[Any]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    return [source] if isinstance(source, ir.Var) else source.list_vars() if isinstance(source, ir.Inst) else []


def _is_library(value: Any) -> bool:
    package = str(value.__module__).partition(".")[0]
    return package in _LIBRARIES or (package in sys.stdlib_module_names and package != "__main__")


def _is_known(value: Any) -> bool:
    """Whether Numba has a type for a function or a class."""
    try:
        cpu_target.typing_context.resolve_value_type(value)
    except (ValueError, TypeError):
        return isinstance(value, type) and issubclass(value, BaseException)
    return True


def _is_namespace(base: Any, name: str) -> bool:
    """Whether `base.name` is a value that merely sits there."""
    if inspect.ismodule(base):
        return hasattr(base, name)
    stored = inspect.getattr_static(base, name, _UNKNOWN)
    if stored is _UNKNOWN or native(base) is not None or (callable(base) and _is_known(base)):
        return False
    return isinstance(base, type) or not hasattr(stored, "__get__")


# From Python 3.12 `super().name` is one instruction, which Numba lacks. It is spelled out here as the call it was.
def _trace_super(_: Any, state: Any, instruction: Any) -> None:
    this, owner, function = state.pop(), state.pop(), state.pop()
    parent, result = state.make_temp(), state.make_temp()
    pushed = [result, state.make_null()] if instruction.arg & 1 else [result]
    for item in pushed if sys.version_info >= (3, 13) else reversed(pushed):
        state.push(item)
    state.append(instruction, function=function, arguments=(owner, this), parent=parent, result=result)


def _interpret_super(self: Any, instruction: Any, function: str, arguments: Any, parent: str, result: str) -> None:
    self.store(ir.Expr.call(self.get(function), [self.get(name) for name in arguments], (), self.loc), parent)
    self.store(ir.Expr.getattr(self.get(parent), self.code_names[instruction.arg >> 2], self.loc), result)


if not hasattr(byteflow.TraceRunner, "op_LOAD_SUPER_ATTR"):
    byteflow.TraceRunner.op_LOAD_SUPER_ATTR = _trace_super
    interpreter.Interpreter.op_LOAD_SUPER_ATTR = _interpret_super

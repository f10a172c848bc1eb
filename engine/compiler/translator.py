"""Calls: of the user's functions, which are written out in place, and of the operations in the list of rules."""

import enum
import functools
import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, GeneratorType
from typing import Any, NoReturn, cast

from tapewalk.engine.compiler import engine_calls, python_calls
from tapewalk.engine.compiler.assembly import FROZEN, PARAMETERS, Function
from tapewalk.engine.compiler.bytecode import flow_of
from tapewalk.engine.compiler.emitter import Emitter
from tapewalk.engine.compiler.frames import Closure, Frame, Variable, is_ours
from tapewalk.engine.compiler.inference import Inference, Slot
from tapewalk.engine.compiler.kinds import (
    IMMUTABLE,
    NONE,
    RECORDS,
    UNSET,
    Constant,
    Instance,
    Key,
    Method,
    is_library,
    key_of,
    title_of,
)
from tapewalk.engine.compiler.layout import ROOTS
from tapewalk.engine.compiler.library import ALL_RULES, objects
from tapewalk.engine.compiler.library import text as texts
from tapewalk.engine.compiler.library.numpy import ta_lib
from tapewalk.engine.compiler.notices import describe, place_in_source
from tapewalk.engine.compiler.opcodes import Interpreter
from tapewalk.engine.compiler.rules import FOLDED, PURE, PURE_METHODS, Rule
from tapewalk.engine.compiler.values import LazyText, Unreachable, Value
from tapewalk.jit.kernels import Kernel

_MOST_CALLS = 20_000  # written out in one pass
_DEEPEST_TUPLES = 5  # the library calls itself for tuples within tuples
_TURNS_BETWEEN_SIGNALS = 1 << 18


class TooLarge(Exception):
    pass


def is_constant(value: Any) -> bool:
    """Whether a value can be part of the code."""
    key = key_of(value)
    return all(map(is_constant, value)) if key.family is tuple else key.family in IMMUTABLE


class Translator(Emitter):
    """One pass over a strategy's hooks."""

    def __init__(
        self, inference: Inference, roots: dict[Any, tuple[Callable[[], Any], Slot]], sites: dict[Any, int], clock: Key
    ) -> None:
        super().__init__(inference)
        self.frames: list[Frame] = []
        self.roots = roots  # what is loaded for each run besides the strategy: globals, defaults and so on
        self.frozen: dict[Any, tuple[Callable[[], Any], Any]] = {}  # constants, which must be the same for each run
        self.python_calls: list[python_calls.PythonCall] = []
        self.adapters: dict[str, Any] = {}
        self.clock = clock  # the key of the candles' times
        self.market_names: set[str] = set()
        self.writes_arrays = False
        self._sites, self._calls = sites, 0
        self._doing: Callable[[], str] = str  # words for the user's operation that is being written
        self._turns: dict[Function, str] = {}

    @property
    def site(self) -> Any:
        return (self.frames[-1].site, self.frames[-1].place) if self.frames else None

    @property
    def _is_in_library(self) -> bool:
        return bool(self.frames) and self.frames[-1].is_ours

    def located(self, reason: str) -> str:
        return place_in_source([(frame.closure, frame.line) for frame in self.frames], reason)

    def format_now(self, text: LazyText) -> Value:
        return texts.format_now(self, text)

    def attribute(self, owner: Value, name: str) -> Value:
        return self.call(getattr, owner, self.constant(name))

    def outside(self, name: Any, read: Callable[[], Any]) -> Value:
        """A value from outside the strategy. A constant is frozen into the code; the rest is loaded like `self`."""
        value = read()
        if id(value) in self._constants or is_constant(value):
            if not self._is_in_library:
                self.frozen[name] = read, value
            return self.constant(value)
        if name not in self.roots:
            self.roots[name] = read, Slot()
            self.inference.admit(self.roots[name][1], value)
        return self.root(list(self.roots).index(name), self.roots[name][1])

    def root(self, number: int, slot: Slot) -> Value:
        return self.read(slot, self.code.place("%header", ROOTS + 2 * number), FROZEN)

    def let_signals_through(self) -> None:
        """At the end of a turn of a user's loop, so that Ctrl-C stops one that never ends."""
        if self._is_in_library:
            return
        code = self.code
        counter = self._turns.get(code) or self._turns.setdefault(code, code.on_stack(1, "0"))
        turns = code.op(f"add i64 {code.load(counter)}, 1")
        code.store(turns, counter)
        is_due = code.op(f"icmp eq i64 {code.op(f'urem i64 {turns}, {_TURNS_BETWEEN_SIGNALS}')}, 0")
        python_calls.emit_request_if(self, is_due, python_calls.NOTHING)

    def call(self, function: Any, /, *arguments: Value, **keywords: Value) -> Value:
        if isinstance(function, Value):
            return self.split(function, partial(self._call_value, arguments, keywords))
        if not self._is_in_library:
            self._doing = partial(describe, function, arguments, keywords)
        if isinstance(function, str) or function in ALL_RULES or function in PURE or function in FOLDED:
            return self._apply(function, ALL_RULES.get(function, []), list(arguments), keywords, 0)
        if isinstance(function, Kernel):
            return cast(Value, engine_calls.emit_kernel(self, function, arguments, keywords))
        if ta_lib.is_function(function):
            return cast(Value, ta_lib.emit_call(self, function, arguments, keywords))
        if isinstance(function, FunctionType) and not is_library(function):
            return self.inline(self.closure_of(function), arguments, keywords)
        if isinstance(function, type):
            return objects.construct(self, function, arguments, keywords)
        self.refuse(f"it calls {getattr(function, '__name__', type(function).__name__)}")

    def _call_value(self, arguments: Any, keywords: Any, function: Value) -> Value:
        family, detail = function.family, function.key.detail
        if family is Closure:
            return self.inline(function.parts, arguments, keywords)
        if family is Method:
            return self.call(getattr(detail, "value", detail), self.field(function, 0), *arguments, **keywords)
        if family is Instance:
            return self.call(self.attribute(function, "__call__"), *arguments, **keywords)
        if family is NONE:
            self.fail("it calls None")
        if family is not Constant:
            self.refuse(f"it calls a {title_of(function.key)}")
        return self.call(function.constant, *arguments, **keywords)

    def _apply(self, function: Any, rules: list[Rule], arguments: list[Value], keywords: Any, start: int) -> Value:
        """Narrow the rules down one argument at a time, branching on the kinds of those that any rule looks at."""
        for place in range(start, len(arguments)):
            if (family := arguments[place].family) is not None:
                rules = [rule for rule in rules if place >= len(rule.patterns) or rule.takes(place, family)]
            elif any(rule.looks_at(place) for rule in rules) or (place == 0 and isinstance(function, str)):
                doing = self._doing

                def case(value: Value, place: int = place, rules: list[Rule] = rules, doing: Any = doing) -> Value:
                    self._doing = doing
                    return self._apply(
                        function, rules, [*arguments[:place], value, *arguments[place + 1 :]], keywords, place
                    )

                return self.split(arguments[place], case)
        values = [*arguments, *keywords.values()]
        is_foldable = function in FOLDED and all(each.is_constant and each.family not in RECORDS for each in values)
        if is_foldable and (folded := python_calls.fold(self, function, arguments, keywords)):
            return folded
        for rule in rules:
            if len(arguments) >= len(rule.patterns) and _binds(rule, arguments, keywords):
                if not rule.takes_lazy_text:
                    arguments = list(map(self._formatted, arguments))
                    keywords = {name: self._formatted(value) for name, value in keywords.items()}
                if rule.emits:
                    result: Value = rule.body(self, *arguments, **keywords)
                    return result
                return self.inline(self.closure_of(rule.body), arguments, keywords)  # type: ignore[arg-type]
        return self._without_a_rule(function, arguments, keywords)

    def _formatted(self, value: Value) -> Value:
        return self.box(value) if isinstance(value.parts, LazyText) else value

    def _without_a_rule(self, function: Any, arguments: list[Value], keywords: Any) -> Value:
        if function in PURE:
            return python_calls.emit_call(self, function, arguments, keywords)
        if isinstance(function, str) and function in PURE_METHODS.get(arguments[0].kind.family, ()):
            return python_calls.emit_call(self, getattr(arguments[0].key.cls, function), arguments, keywords)
        if any(each.family is NONE for each in arguments):
            self.fail(f"{self._doing()} met None")
        self.refuse_operation()

    def refuse_operation(self) -> NoReturn:
        self.refuse(f"{self._doing()} is not among what compiles")

    def closure_of(self, function: FunctionType) -> Closure:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        shared = {name: Variable(fixed=self.outside(id(cell), partial(_contents, cell))) for name, cell in cells}
        return Closure(function.__code__, function, None, shared)

    def _default(self, closure: Closure, name: str, from_end: int) -> Value:
        if closure.defaults is not None:
            return closure.defaults[from_end] if -len(closure.defaults) <= from_end < 0 else self.constant(UNSET)
        return self.outside((closure.home, name), partial(_default_of, closure.home, name, from_end))

    def _bind(self, closure: Closure, arguments: Any, keywords: dict[str, Value]) -> dict[str, Value]:
        code, keywords = closure.code, dict(keywords)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            self.refuse(f"{code.co_name} is async")
        bound = dict(zip(names[: code.co_argcount], arguments, strict=False))
        for place, name in list(enumerate(names))[len(bound) :]:
            is_given = name in keywords and place >= code.co_posonlyargcount
            value = keywords.pop(name) if is_given else self._default(closure, name, place - code.co_argcount)
            bound[name] = self.without_unset(value, f"{code.co_name} needs {name}")
        if code.co_flags & inspect.CO_VARARGS:
            bound[code.co_varnames[len(names)]] = self.record(arguments[code.co_argcount :], where="*")
        if code.co_flags & inspect.CO_VARKEYWORDS:
            name = code.co_varnames[len(names) + bool(code.co_flags & inspect.CO_VARARGS)]
            if not keywords.keys().isdisjoint(names[code.co_posonlyargcount :]):
                self.fail(f"{code.co_name} is given an argument twice")
            if name in code.co_cellvars or name in flow_of(code).live[0]:
                bound[name] = self.call(dict, **keywords)
            keywords = {}
        if keywords or (len(arguments) > code.co_argcount and not code.co_flags & inspect.CO_VARARGS):
            self.fail(f"{code.co_name} is given arguments that it does not take")
        return bound

    def inline(self, closure: Closure, arguments: Any, keywords: dict[str, Value]) -> Value:
        code, self._calls = closure.code, self._calls + 1
        if self._calls > _MOST_CALLS:
            raise TooLarge
        if sum(frame.closure.code is code for frame in self.frames) >= (
            _DEEPEST_TUPLES if is_ours(closure.home) else 1
        ):
            self.refuse("it is recursive")
        keys = tuple(each.family and each.key for each in arguments if each.family not in (Constant, enum.Enum))
        site = self._sites.setdefault((self.site, id(code), keys), len(self._sites))
        frame = Interpreter(self, closure, self._bind(closure, arguments, keywords), site)
        if code.co_flags & inspect.CO_GENERATOR:
            frame.has_started = self.code.on_stack(1)
            self.code.store("0", frame.has_started)
            return self.make(GeneratorType, "", frame)
        if getattr(closure.home, "is_outlined", False) and closure.code is closure.home.__code__:
            return self._call_outlined(frame)
        return frame.run()

    def _call_outlined(self, frame: Frame) -> Value:
        """A function of integers to an integer, written once for the whole program."""
        name, given = f"@{frame.closure.code.co_name}", frame.arguments
        if name not in self.globals:
            outer, self.code = self.code, Function()
            frame.locals = {parameter: self.make(int, f"%{parameter}.given") for parameter in given}
            try:
                self.code.store(frame.run().word, "%out")
                self.code.do("ret i32 0")
            except Unreachable:
                pass
            parameters = "".join(f", i64 %{parameter}.given" for parameter in given)
            self.globals[name] = self.code.text(f"internal i32 {name}({PARAMETERS}, ptr %out{parameters}) noinline")
            self.code = outer
        out, words = self.code.on_stack(1), "".join(f", i64 {value.word}" for value in given.values())
        self.code.check_status(self.code.op(f"call i32 {name}({PARAMETERS}, ptr {out}{words})"))
        return self.make(int, self.code.load(out))


def _binds(rule: Rule, arguments: list[Value], keywords: dict[str, Value]) -> bool:
    return _takes(rule, len(arguments), tuple(keywords))


@functools.lru_cache(maxsize=4096)
def _takes(rule: Rule, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        rule.signature.bind(*[None] * (count + rule.emits), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNSET


def _default_of(function: FunctionType, name: str, from_end: int) -> Any:
    if from_end >= 0:
        return (function.__kwdefaults__ or {}).get(name, UNSET)
    return function.__defaults__[from_end] if len(function.__defaults__ or ()) >= -from_end else UNSET  # type: ignore[index]

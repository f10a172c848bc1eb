"""A strategy class's hooks as machine code, for the kinds of value that its attributes hold."""

import ctypes
import itertools
import logging
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import binding
from numba.core.registry import cpu_target

from tapewalk.engine.compiler import engine_calls, python_calls
from tapewalk.engine.compiler.assembly import HEADER, PARAMETERS, REGIONS, Function
from tapewalk.engine.compiler.inference import Inference, Slot
from tapewalk.engine.compiler.kinds import Instance, Key, key_of
from tapewalk.engine.compiler.layout import CROWDED, KEPT, TOP, WORD
from tapewalk.engine.compiler.translator import TooLarge, Translator
from tapewalk.engine.compiler.values import Unreachable
from tapewalk.engine.core.fast_path import Stretch, begin_stretch, go_on, go_on_in_stretch
from tapewalk.engine.feed import Feed
from tapewalk.engine.market import last_reported_fill, market_of
from tapewalk.engine.strategy import Strategy, overrides
from tapewalk.jit.backend import CompilerFailure
from tapewalk.jit.native.routines import LinkedLibrary, WholeLibrary

_MOST_PASSES = 60
_NUMBERS = itertools.count()
OUR_BUG = "this is a bug in Tapewalk; please report it"


def _clock_of(feed: Feed) -> Key:
    first, last = (key_of(feed.times[row]) for row in (0, -1))
    return first if first == last else key_of(object())


def _numpy_is_lenient() -> bool:
    return {"raise", "call"}.isdisjoint(np.geterr().values())


def _is_unchanged(now: Any, frozen: Any) -> bool:
    if now is frozen:
        return True
    if type(now) is not type(frozen):
        return False
    if isinstance(now, tuple):
        return len(now) == len(frozen) and all(map(_is_unchanged, now, frozen))
    return key_of(now) == key_of(frozen) and repr(now) == repr(frozen)


class _HooksLibrary(WholeLibrary):
    _optimize_functions = LinkedLibrary._optimize_functions  # one optimisation of the whole is enough


class Program:
    """Or, in `fallback_reason`, why there is none. Parameters and state are data; constant globals are not."""

    def __init__(self, strategy: Strategy, feed: Feed) -> None:
        self.inference, self.fallback_reason = Inference(), ""
        self.roots: dict[Any, tuple[Callable[[], Any], Slot]] = {"self": (lambda: None, Slot())}
        self.addresses = {"on_candle": 0, "on_fill": 0}
        self.checked_rows = 0  # for how many candles it has been seen to do as Python does
        self.least_words = 0  # of memory that it has been seen to need
        self._has_on_fill, self._clock = overrides(strategy, "on_fill"), _clock_of(feed)
        self._number = next(_NUMBERS)
        self._sites: dict[Any, int] = {}
        self.inference.admit(self.roots["self"][1], strategy)
        self.translator = Translator(self.inference, self.roots, self._sites, self._clock)
        try:
            self.fallback_reason = self._compile(strategy)
        except CompilerFailure:
            raise
        except TooLarge:
            self.fallback_reason = "its hooks and their helpers are too large"
        except Exception as error:  # Python can still run the hooks
            logging.getLogger("tapewalk").debug("%s does not compile", type(strategy).__name__, exc_info=True)
            self.fallback_reason = f"the compiler failed with {type(error).__name__}: {str(error)[:80]}; {OUR_BUG}"
        self.keys = list(self.inference.tags)
        self.kinds = self.inference.finish()
        self._frozen = [
            (read, value, getattr(value, "__code__", None)) for read, value in self.translator.frozen.values()
        ]

    def suits(self, strategy: Strategy, feed: Feed) -> bool:
        """Whether all that was frozen into the code is as it was."""
        if "time" in self.translator.market_names and _clock_of(feed) != self._clock:
            return False
        holds = all(
            _is_unchanged(read(), value) and getattr(value, "__code__", None) is code
            for read, value, code in self._frozen
        )
        return holds and self._has_on_fill == overrides(strategy, "on_fill")

    def _compile(self, strategy: Strategy) -> str:
        if key_of(strategy).family is not Instance:
            return f"{type(strategy).__name__} defines __getattr__ or __new__, or has a base class from a library"
        for _ in range(_MOST_PASSES):
            self.inference.begin_pass()
            self.translator = Translator(self.inference, self.roots, self._sites, self._clock)
            if not self.translator.outside("NumPy's errors", _numpy_is_lenient).constant:
                return "NumPy is set to raise on errors of arithmetic"
            hooks = {name: self._translate(name) for name in self.addresses if name == "on_candle" or self._has_on_fill}
            if self.inference.is_settled:
                return next(iter(self.translator.refusals), "") or self._assemble(hooks)
        return "the kinds of its values keep changing"

    def _translate(self, hook: str) -> str:
        """`on_candle` goes on from candle to candle for as long as the engine has nothing else to do."""
        emitter = self.translator
        code = emitter.code = Function()
        market = engine_calls.emit_function(emitter, market_of)
        on_stack = code.on_stack(ctypes.sizeof(cast(Any, Stretch)) // WORD)
        stretch = emitter.make(int, code.op(f"ptrtoint ptr {on_stack} to i64"))
        outer, inner = code.new_block(), code.new_block()
        code.jump(outer)
        code.block = outer
        engine_calls.emit_function(emitter, begin_stretch, stretch)
        code.jump(inner)
        code.block = inner
        try:
            fill = [engine_calls.emit_function(emitter, last_reported_fill)] if hook == "on_fill" else []
            emitter.call(emitter.attribute(emitter.root(0, self.roots["self"][1]), hook), market, *fill)
            if emitter.allocates:
                code.store(kept := code.load("%header", KEPT, HEADER), "%header", TOP, HEADER)
                is_crowded = code.op(f"icmp ugt i64 {kept}, {code.load('%header', CROWDED, HEADER)}")
                python_calls.emit_request_if(emitter, is_crowded, python_calls.COLLECT)
            for loop, *step in ((inner, go_on_in_stretch, stretch), (outer, go_on)) if hook == "on_candle" else ():
                code.block, onward = code.fork(str(emitter.test(engine_calls.emit_function(emitter, *step))))
                code.jump(loop)
                code.block = onward
            code.do("ret i32 0")
        except Unreachable:
            pass
        return code.text(f"i32 @{hook}_{self._number}({PARAMETERS})")

    def _assemble(self, hooks: dict[str, str]) -> str:
        context, emitter = cpu_target.target_context, self.translator
        adapters = [engine_calls.hand_over(), *emitter.adapters.values()]
        parts = [*hooks.values(), *emitter.globals.values(), *(adapter.declaration for adapter in adapters)]
        module = binding.parse_assembly("\n".join([*parts, python_calls.ASK_PYTHON, REGIONS]))
        module.triple = binding.get_process_triple()
        module.verify()
        self._library = library = _HooksLibrary(context.codegen(), f"hooks_{self._number}")
        library.add_llvm_module(module)
        for adapter in adapters:
            library.add_linking_library(adapter.library)
        self.addresses |= {hook: library.get_pointer_to_function(f"{hook}_{self._number}") for hook in hooks}
        return ""

"""TA-Lib's functions on windows. Compiled code calls its C library, and its Python wrapper for any unusual input."""

import ctypes
import functools
import inspect
import math
import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapewalk.engine.compiler import python_calls
from tapewalk.engine.compiler.kinds import INTEGERS, NUMBERS, Key, Patterns
from tapewalk.engine.compiler.layout import DATA, STRIDE, WORD
from tapewalk.engine.compiler.library.containers import place_in
from tapewalk.engine.compiler.library.numbers import COMPARISONS
from tapewalk.engine.compiler.library.numpy.arrays import FLOAT, at, empty, fill
from tapewalk.engine.compiler.library.primitives import peek, peek_bytes, python, word, wrap
from tapewalk.engine.compiler.rules import for_each, rule
from tapewalk.engine.compiler.values import Value

_WINDOW = Key(np.ndarray, np.ndarray, (FLOAT, 1))
_LONGEST = 2**31 - 1


def is_function(function: Any) -> bool:
    name, talib = getattr(function, "__name__", ""), sys.modules.get("talib")
    return name in getattr(talib, "__TA_FUNCTION_NAMES__", ()) and getattr(talib, name) is function


@functools.cache
def _native(function: Any) -> tuple[int, int, inspect.Signature, int] | None:
    """The addresses of the function and of its lookback, its signature and its number of outputs, if all are known."""
    try:
        library = ctypes.CDLL(sys.modules["talib._ta_lib"].__file__)
        entries = [getattr(library, f"TA_{function.__name__}{suffix}") for suffix in ("", "_Lookback")]
        main, lookback = (ctypes.cast(each, ctypes.c_void_p).value or 0 for each in entries)
        example = function(*[np.ones(3)] * _count_inputs(function))
        outputs = example if isinstance(example, tuple) else (example,)
        are_floats = all(each.dtype == FLOAT for each in outputs)
        return (main, lookback, inspect.signature(function), len(outputs)) if are_floats else None
    except Exception:
        return None


def _count_inputs(function: Any) -> int:
    return sum(each.default is each.empty for each in inspect.signature(function).parameters.values())


def _usable_length(*windows: Any) -> int:
    """0 if the wrapper must deal with them: it skips leading NaNs, and refuses different lengths."""
    length = len(windows[0])
    is_usable = 0 < length < _LONGEST and all(len(each) == length and not math.isnan(at(each, 0)) for each in windows)
    return length if is_usable else 0


def _data_of(window: Any) -> Any:
    return peek(window if peek(window, STRIDE) == WORD else window.copy(), DATA)


def _output(length: int, lookback: int) -> Any:
    values = empty(length, FLOAT)
    fill(values[:lookback], math.nan)
    return values


def emit_call(emitter: Any, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Any:
    by_wrapper = functools.partial(python_calls.emit_call, emitter, function, arguments, keywords)
    if (native := _native(function)) is None:
        return by_wrapper()
    main, lookback_of, signature, count = native
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        emitter.fail(str(error))
    code, windows, options = emitter.code, [], []
    for name, parameter in signature.parameters.items():
        value = given.get(name) or emitter.constant(parameter.default)
        if parameter.default is parameter.empty and value.family is np.ndarray and value.key == _WINDOW:
            windows.append(value)
        elif type(parameter.default) is float and all(kind.family in (int, float) for kind in value.kinds):
            options.append(f"double {emitter.double(emitter.call(float, value))}")
        elif type(parameter.default) is int and any(kind.family is int for kind in value.kinds):
            emitter.fail_if(code.op(f"icmp ne i64 {value.tag}, {emitter.constant(0).tag}"), "a period is no int")
            small = code.op(f"trunc i64 {value.word} to i32")
            emitter.fail_if(
                code.op(f"icmp ne i64 {value.word}, {code.op(f'sext i32 {small} to i64')}"), "a huge period"
            )
            options.append(f"i32 {small}")
        else:
            return by_wrapper()
    length = emitter.call(_usable_length, *windows)
    lookback = code.op(f"sext i32 {code.op(f'call i32 {code.pointer(str(lookback_of))}({_listed(options)})')} to i64")

    def by_library() -> Any:
        inputs = [f"ptr {code.pointer(emitter.call(_data_of, each).word)}" for each in windows]
        outputs = [emitter.call(_output, length, emitter.make(int, lookback)) for _ in range(count)]
        starts = [code.pointer(emitter.call(peek, each, emitter.constant(DATA)).word) for each in outputs]
        last = code.op(f"trunc i64 {code.op(f'sub i64 {length.word}, 1')} to i32")
        places = [
            f"ptr {each}"
            for each in (code.on_stack(1), code.on_stack(1), *(code.place(start, lookback) for start in starts))
        ]
        status = code.op(
            f"call i32 {code.pointer(str(main))}({_listed(['i32 0', f'i32 {last}', *inputs, *options, *places])})"
        )
        emitter.fail_if(code.op(f"icmp ne i32 {status}, 0"), "TA-Lib raises")
        return outputs[0] if count == 1 else emitter.record(outputs, where="outputs")

    return emitter.branch(code.op(f"icmp ult i64 {lookback}, {length.word}"), by_library, by_wrapper)


def _listed(arguments: list[str]) -> str:
    return ", ".join(arguments)


@rule(operator.getitem, Patterns, INTEGERS)
def _signal(signals: Any, index: int, /) -> Any:
    bits = peek_bytes(peek(signals, DATA) + place_in(len(signals), index) * peek(signals, STRIDE), 4)
    return wrap(np.int32, bits - (2**32 if bits >= 2**31 else 0))


def _widened(function: Any, signal: Any, *others: Any) -> Any:
    return function(wrap(np.int64, word(signal)), *others)


def _by_numpy(function: Any, *numbers: Any) -> Any:
    return python(function, *numbers)


for_each(COMPARISONS, _widened, np.int32, NUMBERS)
for_each([bool, int, float], _widened, np.int32)
for_each([operator.add, operator.sub, operator.mul, operator.truediv], _by_numpy, np.int32, (*NUMBERS, np.int32))
for_each([abs, operator.neg], _by_numpy, np.int32)

"""Text. Compiled code compares it; Python formats it, and only if it is needed. Output waits for the run to count."""

import functools
import io
import logging
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tapewalk.engine.compiler import python_calls
from tapewalk.engine.compiler.emitter import Emitter
from tapewalk.engine.compiler.kinds import INTEGERS, Constant
from tapewalk.engine.compiler.layout import HASH_MASK, LENGTH, TEXT_HASH, TEXT_WORDS, WORD
from tapewalk.engine.compiler.library.primitives import (
    allocate,
    move,
    outlined,
    peek,
    peek_bytes,
    poke,
    poke_bytes,
    python,
    word,
)
from tapewalk.engine.compiler.rules import ANY, FOLDED, PURE_METHODS, Operation, emits, for_each, rule
from tapewalk.engine.compiler.values import LazyText, Value

LEVELS = {name: getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error", "critical")}
_METHODS = """lower upper strip lstrip rstrip startswith endswith split rsplit replace title capitalize ljust rjust
    center zfill find count isdigit removeprefix removesuffix partition"""
PURE_METHODS[str] = set(_METHODS.split())
_ZERO, _MINUS = ord("0"), ord("-")
concatenate = Operation("an f-string")


@outlined
def copy_text(data: int, length: int, width: int) -> int:
    """A record for the code points, of `width` bytes each, that the engine gave."""
    record = allocate(TEXT_WORDS + length // 2 + 1)
    poke(record, TEXT_WORDS + length // 2, 0)
    total = 0
    for place in range(length):
        source = data + place * width
        point = peek_bytes(source, 1) if width == 1 else peek_bytes(source, 2) if width == 2 else peek_bytes(source, 4)
        poke_bytes(record + TEXT_WORDS * WORD + 4 * place, 4, point)
        total = (total * 31 + point) & HASH_MASK
    poke(record, LENGTH, length)
    poke(record, TEXT_HASH, total)
    return int(record)


@outlined
def _same_text(one: int, other: int) -> int:
    length = peek(one, LENGTH)
    if length != peek(other, LENGTH):
        return 0
    for place in range(length):
        offset = TEXT_WORDS * WORD + 4 * place
        if peek_bytes(one + offset, 4) != peek_bytes(other + offset, 4):
            return 0
    return 1


@rule(operator.eq, str, str)
def _equal(one: str, other: str, /) -> Any:
    return word(one) == word(other) or (
        peek(one, TEXT_HASH) == peek(other, TEXT_HASH) and _same_text(word(one), word(other)) == 1
    )


@outlined
def _text_order(one: int, other: int) -> int:
    for place in range(min(peek(one, LENGTH), peek(other, LENGTH))):
        offset = TEXT_WORDS * WORD + 4 * place
        if difference := peek_bytes(one + offset, 4) - peek_bytes(other + offset, 4):
            return int(difference)
    return int(peek(one, LENGTH) - peek(other, LENGTH))


def _order(compare: Any, one: str, other: str) -> Any:
    return compare(_text_order(word(one), word(other)), 0)


for_each([operator.lt, operator.le, operator.gt, operator.ge], _order, str, str)


def _by_python(function: Any, one: Any, other: Any) -> Any:
    return python(function, one, other)


for_each([operator.contains], _by_python, str, str)
for_each([operator.getitem], _by_python, str, (*INTEGERS, slice))
for_each([operator.mul], _by_python, str, int)


def _joined(*pieces: str) -> str:
    return "".join(pieces)


@outlined
def _join_two(one: int, other: int) -> int:
    first, second = 4 * peek(one, LENGTH), 4 * peek(other, LENGTH)
    points = allocate((first + second) // WORD + 1)
    move(points, one + TEXT_WORDS * WORD, first)
    move(points + first, other + TEXT_WORDS * WORD, second)
    return copy_text(points, (first + second) // 4, 4)


@outlined
def _digits_of(number: int) -> int:
    end = start = allocate(3) + 3 * WORD
    left = abs(number)
    while left or start == end:
        start -= 1
        poke_bytes(start, 1, _ZERO + left % 10)
        left //= 10
    if number < 0:
        start -= 1
        poke_bytes(start, 1, _MINUS)
    return copy_text(start, end - start, 1)


@rule(int, str)
def _parse_integer(text: str, /) -> Any:
    total = 0
    for place in range(len(text)):
        digit = peek_bytes(word(text) + TEXT_WORDS * WORD + 4 * place, 4) - _ZERO
        if not 0 <= digit <= 9:
            return python(int, text)
        total = 10 * total + digit
    return total if text else python(int, text)


def format_now(emitter: Emitter, text: LazyText) -> Value:
    """Python formats all but what keys of dicts are made of: joined text, and whole numbers."""
    if text.function is _joined:
        pieces = [emitter.make(int, emitter.box(each).word) for each in text.arguments]
        return emitter.make(str, functools.reduce(partial(emitter.call, _join_two), pieces).word)
    if text.function in (str, repr, format) and [each.family for each in text.arguments] == [int] and not text.keywords:
        return emitter.make(str, emitter.call(_digits_of, *text.arguments).word)
    return python_calls.emit_call(emitter, text.function, text.arguments, text.keywords, returns=str)


def _formatting(function: Any, emitter: Any, *arguments: Value, **keywords: Value) -> Any:
    return python_calls.emit_text(emitter, function, arguments, keywords)


@rule([str, format], str, lazy=True)
def _as_it_is(text: str, /) -> Any:
    return text


for _function in (str, repr, ascii, format):
    emits(_function, ANY, lazy=True)(partial(_formatting, _function))
emits(concatenate, lazy=True)(partial(_formatting, _joined))
emits([operator.add, operator.iadd], str, str, lazy=True)(partial(_formatting, _joined))
emits(operator.mod, str, lazy=True)(partial(_formatting, operator.mod))
emits("format", str, lazy=True)(partial(_formatting, str.format))


def _call_method(name: str, value: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(value, name)(*arguments, **keywords)


def formatting_method(name: str, families: Any) -> None:
    emits(name, families)(partial(_formatting, partial(_call_method, name)))


@emits("join", str)
def _join(emitter: Any, separator: Value, pieces: Value, /) -> Any:
    return python_calls.emit_call(emitter, str.join, [separator, emitter.call(list, pieces)], {}, returns=str)


def _printed(*values: Any, **options: Any) -> Callable[[], Any]:
    text = io.StringIO()
    print(*values, **options, file=text)
    return lambda: print(text.getvalue(), end="", flush=options.get("flush", False))


@emits(print)
def _print(emitter: Any, /, *values: Value, **options: Value) -> Any:
    if not options.keys() <= {"sep", "end", "flush"}:
        emitter.refuse("it prints to a file")
    return python_calls.emit_call(emitter, _printed, values, options, is_output=True)


def _logged(
    logger: logging.Logger, level: int, place: tuple[str, int, str], message: Any, *values: Any
) -> Callable[[], Any]:
    record = logger.makeRecord(logger.name, level, place[0], place[1], message, values, None, place[2])
    return partial(logger.handle, record)


def _log(level: int, emitter: Any, logger: Value, message: Value, /, *values: Value) -> Any:
    if not (isinstance(logger.constant, logging.Logger) and logger.key.cls.__module__ == "logging"):
        emitter.refuse_operation()
    if not emitter.outside((logger.constant, level), partial(logger.constant.isEnabledFor, level)).constant:
        return emitter.constant(None)
    frame = emitter.frames[-1]
    place = frame.closure.code.co_filename, frame.line, frame.closure.code.co_name
    return python_calls.emit_call(
        emitter, partial(_logged, logger.constant, level, place), [message, *values], {}, is_output=True
    )


def _log_to_root(level: int, emitter: Any, /, *values: Value) -> Any:
    if not emitter.outside("root handlers", lambda: bool(logging.root.handlers)).constant:
        emitter.refuse("the first call of the root logger sets logging up; call logging.basicConfig() before")
    return _log(level, emitter, emitter.constant(logging.root), *values)


FOLDED.add(logging.getLogger)
for _name, _level in LEVELS.items():
    emits(_name, Constant, lazy=True)(partial(_log, _level))
    emits(getattr(logging, _name), ANY, lazy=True)(partial(_log_to_root, _level))

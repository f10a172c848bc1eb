"""Having Python itself do one step for compiled code: formatting, printing, or a library's pure function."""

import collections
import contextlib
import dataclasses
import enum
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapewalk.engine.compiler.assembly import HEADER
from tapewalk.engine.compiler.inference import ITEMS, Kind, Slot
from tapewalk.engine.compiler.kinds import (
    FLOATS,
    IMMUTABLE,
    INTEGERS,
    SCALARS,
    Constant,
    Instance,
    Key,
    Patterns,
    key_of,
    title_of,
)
from tapewalk.engine.compiler.layout import CALLBACK, REQUEST, scalar_of
from tapewalk.engine.compiler.values import LazyText, Value

NOTHING, COLLECT = -1, -2  # requests that are no calls
_ROWS, _MOST_EXAMPLES = 64, 40
_TEXTS = ("1", "2020-01-01", "1h")
_AWKWARD: dict[type, tuple[Any, ...]] = {str: ("{", "%", "")}
_AWKWARD |= dict.fromkeys(FLOATS, (math.nan, math.inf)) | dict.fromkeys(INTEGERS, (-1, 2**62))

# It takes the GIL, and calls the object whose address is in the header. -1 means that Python has raised.
ASK_PYTHON = f"""
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallNoArgs(ptr)
declare void @Py_DecRef(ptr)
define internal i32 @ask_python(ptr %header) noinline {{
  %lock = call i32 @PyGILState_Ensure()
  %place = getelementptr i64, ptr %header, i64 {CALLBACK}
  %callback = load ptr, ptr %place
  %answer = call ptr @PyObject_CallNoArgs(ptr %callback)
  call void @Py_DecRef(ptr %answer)
  call void @PyGILState_Release(i32 %lock)
  %failed = icmp eq ptr %answer, null
  %status = sext i1 %failed to i32
  ret i32 %status
}}
"""


class PythonCall(NamedTuple):
    function: Any
    count: int  # type: ignore[assignment]  # of all its arguments
    keywords: tuple[str, ...]
    result: Slot | None  # None for output: the function returns another, to call once the run is known to count


def _emit_request(emitter: Any, number: int, pointer: str, reason: int | None = None) -> None:
    code = emitter.code
    code.store(str(number), pointer)
    code.store(code.op(f"ptrtoint ptr {pointer} to i64"), "%header", REQUEST, HEADER)
    code.check_status(code.op("call i32 @ask_python(ptr %header)"), reason)


def emit_request_if(emitter: Any, condition: str, number: int) -> None:
    code = emitter.code
    code.leave_if(condition, asking := code.new_block())
    onward, code.block = code.block, asking
    _emit_request(emitter, number, code.on_stack(1))
    code.jump(onward)
    code.block = onward


def emit_call(
    emitter: Any,
    function: Any,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    returns: type | None = None,
    is_output: bool = False,
) -> Value:
    """Unless `returns` says, the kinds of its result are those that it gives for examples. Any other hands over."""
    values = [emitter.box(value) for value in (*arguments, *keywords.values())]
    name = getattr(function, "__name__", "a function")
    for value in values:
        emitter.split(value, lambda each: _require_data(emitter, each, name))
    result = emitter.inference.variable((emitter.site, function, *(value.family for value in values)))
    if returns:
        emitter.inference.widen(result, emitter.make(returns, "").kind)
    elif not is_output:
        _try_examples(emitter, function, [*arguments, *keywords.values()], values, tuple(keywords), result)
    code = emitter.code
    pointer = code.on_stack(3 + 2 * len(values))  # the request, the result, the arguments
    for place, value in enumerate(values):
        code.store(value.tag, pointer, 3 + 2 * place)
        code.store(value.word, pointer, 4 + 2 * place)
    emitter.allocates = True
    emitter.python_calls.append(PythonCall(function, len(values), tuple(keywords), None if is_output else result))
    _emit_request(
        emitter,
        len(emitter.python_calls) - 1,
        pointer,
        emitter.reason_number(f"{name} raised, or gave an unforeseen result"),
    )
    answer: Value = emitter.constant(None) if is_output else emitter.read(result, code.place(pointer, 1), "")
    return answer


def _require_data(emitter: Any, value: Value, name: str) -> Value:
    for kind in _within(emitter, value.kind, []):
        is_class = kind.family is Constant and (
            kind.key.detail.value in (*SCALARS, str) or issubclass(kind.key.cls, np.dtype)
        )
        is_data = kind.family in (
            *SCALARS,
            str,
            enum.Enum,
            tuple,
            range,
            slice,
            list,
            collections.deque,
            dict,
            np.ndarray,
            Patterns,
        )
        if not (is_data or is_class or _is_dataclass(kind.key)):
            emitter.refuse(f"it gives {name} a {title_of(kind.key)}")
        emitter.writes_arrays |= kind.family is np.ndarray
    return value


def _is_dataclass(key: Key) -> bool:
    """One that prints as no more than its fields."""
    if key.family is not Instance or not dataclasses.is_dataclass(key.cls):
        return False
    shown = getattr(key.cls.__repr__, "__wrapped__", None)
    is_generated = getattr(getattr(shown, "__code__", None), "co_filename", "") == "<string>"
    return is_generated and key.cls.__str__ is object.__str__ and key.cls.__format__ is object.__format__


def _within(emitter: Any, kind: Kind, seen: list[Kind]) -> Iterator[Kind]:
    if kind.root not in seen:
        seen.append(kind.root)
        yield kind.root
        names = (
            [each.name for each in dataclasses.fields(kind.key.cls)]
            if _is_dataclass(kind.key)
            else list(kind.root.slots)
        )
        for name in names if kind.family is not Instance or _is_dataclass(kind.key) else ():
            for inner in emitter.inference.read(emitter.inference.slot(kind, name)) if name != "factory" else ():
                if inner.key.cls.__name__ != "Unset":
                    yield from _within(emitter, inner, seen)


def _examples_of_kind(emitter: Any, kind: Kind, depth: int = 0) -> list[Any]:
    key, inference = kind.key, emitter.inference
    if key.family in (*SCALARS, Constant, enum.Enum):
        return [
            key.cls(0.5)
            if key.family in FLOATS
            else scalar_of(
                2 if key.cls.__module__ in ("builtins", "numpy") or key.cls.__name__ == "date" else 3600 * 10**9, key
            )
        ]
    if key.family is str:
        return list(_TEXTS)
    if key.cls is np.ndarray:
        return [
            (np.random.default_rng(0).random((_ROWS,) * key.detail[1]) * 9 + (key.detail[0] != np.bool_)).astype(
                key.detail[0]
            )
        ]
    if depth > 3 or key.family not in (tuple, range, slice, list, collections.deque):
        return []
    inner = {
        name: [each for own in inference.read(slot) for each in _examples_of_kind(emitter, own, depth + 1)]
        for name, slot in list(kind.root.slots.items())
    }
    if ITEMS in inner:
        return [
            key.cls([each] * _ROWS)
            if not isinstance(each, float)
            else key.cls(type(each)(each + place) for place in range(_ROWS))
            for each in inner[ITEMS]
        ]
    rows = itertools.islice(itertools.product(*inner.values()), _MOST_EXAMPLES)
    return [row if key.family is tuple else key.cls(*row) for row in rows]


def examples_of(emitter: Any, value: Value, awkward: bool = False) -> list[Any]:
    if value.is_constant:
        return [value.constant]
    if value.family in (tuple, slice) and value.parts is not None:
        rows = itertools.product(*(examples_of(emitter, part, awkward) for part in value.parts))
        return [row if value.family is tuple else slice(*row) for row in itertools.islice(rows, 1000)]
    found = [each for kind in value.kinds for each in _examples_of_kind(emitter, kind)]
    return found + [kind.family(each) for kind in value.kinds if awkward for each in _AWKWARD.get(kind.family, ())]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def call_with(function: Any, values: Sequence[Any], keywords: Sequence[str]) -> Any:
    positional = len(values) - len(keywords)
    return function(*values[:positional], **dict(zip(keywords, values[positional:], strict=True)))


def _try_examples(
    emitter: Any, function: Any, given: list[Value], boxed: list[Value], keywords: Any, result: Slot
) -> None:
    rows = itertools.product(*(examples_of(emitter, value) for value in given))
    with _quietly():
        for row in itertools.islice(rows, _MOST_EXAMPLES):
            with contextlib.suppress(Exception):
                emitter.inference.admit(result, call_with(function, row, keywords))
    if not result.kinds or not all(_is_plain_result(emitter, kind) for kind in result.kinds.values()):
        emitter.refuse_operation()


def _is_plain_result(emitter: Any, kind: Kind) -> bool:
    return all(each.family in (*SCALARS, str, tuple, list, np.ndarray, Patterns) for each in _within(emitter, kind, []))


def emit_text(emitter: Any, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """A call that gives text. It is put off until the text is needed, if no value of its arguments makes it raise."""
    values = [*arguments, *keywords.values()]
    parts = [part for value in values for part in (value.parts if value.family is tuple and value.parts else [value])]
    if all(kind.family in (*SCALARS, str) for part in parts for kind in part.kinds):
        choices = [examples_of(emitter, value, awkward=True) for value in values]
        with _quietly(), contextlib.suppress(Exception):
            for row in itertools.zip_longest(*map(range, map(len, choices)), fillvalue=0):
                call_with(function, [each[place] for each, place in zip(choices, row, strict=True)], tuple(keywords))
            if all(len(each) < 1000 for each in choices):
                lazy: Value = emitter.make(str, "", LazyText(function, list(arguments), dict(keywords)))
                return lazy
    return emit_call(emitter, function, arguments, keywords, returns=str)


def fold(emitter: Any, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value | None:
    """A call on constants, made now. None if it is to be made at run time, as for `pd.Timestamp("now")`."""
    values = [each.constant for each in (*arguments, *keywords.values())]
    if (
        isinstance(function, type)
        and function is not bool
        and any(
            isinstance(each, str) and not each[:1].isdigit() and each.lower() not in ("inf", "-inf", "nan")
            for each in values[:1]
        )
    ):
        return None
    try:
        with _quietly():
            result = call_with(function, values, tuple(keywords))
    except Exception as error:
        emitter.fail(f"{type(error).__name__}: {error}")
    return emitter.constant(result) if key_of(result).family in IMMUTABLE else None

"""Calling the engine's routines, which Numba compiles. An adapter for each takes and gives plain words."""

import functools
import inspect
import itertools
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.cpython.listobj import ListInstance
from numba.np.arrayobj import populate_array

from tapewalk.engine.compiler.assembly import HEADER
from tapewalk.engine.compiler.kinds import FLOATS, NONE, NUMBERS, Key
from tapewalk.engine.compiler.layout import DATA, END, LENGTH, TEXT_WORDS, WORD
from tapewalk.engine.compiler.library.numbers import exact_double
from tapewalk.engine.compiler.library.primitives import peek
from tapewalk.engine.compiler.library.text import copy_text
from tapewalk.engine.compiler.rules import primitive
from tapewalk.engine.compiler.values import Value
from tapewalk.engine.core.native_helpers import text_at
from tapewalk.engine.core.state import State
from tapewalk.engine.market import Market
from tapewalk.engine.series import Series
from tapewalk.jit import backend
from tapewalk.jit.native.classes import FacadeType, member
from tapewalk.jit.native.routines import LinkedLibrary, Routine
from tapewalk.jit.native.structs import StructType, numba_type
from tapewalk.jit.structs import STRUCTS

_STATE, _MARKET = numba_type(State), FacadeType("Market")
_WORD, _WORDS = cgutils.intp_t, types.CPointer(types.int64)
_SCALARS = {types.int64: int, types.float64: float, types.boolean: bool}
_COLUMN = types.float64[::1]
_NUMBERS = itertools.count()


class HandOver(Exception):
    """Compiled hooks have met what only Python can go on from."""


class Adapter(NamedTuple):
    """A function of where its arguments lie, where its result goes, and how many words fit there."""

    name: str
    library: Any
    result: Any

    @property
    def declaration(self) -> str:
        return f"declare i32 @{self.name}(ptr, ptr, ptr, ptr, i64)"


def _adapter(name: str, result: Any, write_body: Any) -> Adapter:
    cpu_target.target_context.refresh()
    context = cpu_target.target_context.subtarget(enable_nrt=True)
    library, module = LinkedLibrary(context.codegen(), name), context.create_module(name)
    function = ir.Function(module, context.call_conv.get_function_type(types.none, (_WORDS, _WORDS, types.int64)), name)
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    with context.push_code_library(library):
        write_body(context, builder, *function.args[2:])
    library.add_ir_module(module)
    library.finalize()
    return Adapter(name, library, result)


@functools.cache
def hand_over() -> Adapter:
    return _adapter(
        "hand_over", None, lambda context, builder, *_: context.call_conv.return_user_exc(builder, HandOver)
    )


def _size(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_size, kind))
    return {types.none: 0, types.unicode_type: 3, _MARKET: 2}.get(kind, 1)


def _from_words(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.Optional):
        is_given, optional = cgutils.is_not_null(builder, next(words)), context.make_helper(builder, kind)
        optional.valid, optional.data = is_given, _from_words(context, builder, kind.type, words)
        return optional._getvalue()
    if kind == _MARKET:
        return cgutils.make_anonymous_struct(
            builder, [builder.inttoptr(next(words), cgutils.voidptr_t) for _ in range(2)]
        )
    if kind == _COLUMN:
        array, size = context.make_array(kind)(context, builder), _WORD(WORD)
        data = builder.inttoptr(next(words), array.data.type)
        populate_array(array, data, [next(words)], [size], size, meminfo=None)
        return array._getvalue()
    if kind == types.unicode_type:
        function = context.typing_context.resolve_value_type(text_at)
        signature = function.get_call_type(context.typing_context, (types.int64, types.int64), {})
        return context.get_function(function, signature)(builder, (next(words), next(words)))
    word, target = next(words), context.get_value_type(kind)
    if isinstance(kind, StructType):
        return builder.inttoptr(word, target)
    cast = {types.float64: builder.bitcast, types.boolean: builder.trunc}.get(kind)
    return cast(word, target) if cast else word


def _to_words(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    if kind == types.none:
        return []
    if isinstance(kind, types.BaseTuple):
        return [
            word
            for place, part in enumerate(kind)
            for word in _to_words(context, builder, part, builder.extract_value(value, place))
        ]
    if kind == _MARKET:
        return [builder.ptrtoint(builder.extract_value(value, place), _WORD) for place in range(2)]
    if kind == types.unicode_type:
        text = context.make_helper(builder, kind, value)
        return [builder.ptrtoint(text.data, _WORD), text.length, builder.zext(text.kind, _WORD)]
    if isinstance(kind, types.CPointer):
        return [builder.ptrtoint(value, _WORD)]
    return [
        {types.int64: lambda same, _: same, types.float64: builder.bitcast, types.boolean: builder.zext}[kind](
            value, _WORD
        )
    ]


def _give_list(context: Any, builder: Any, kind: Any, value: Any, out: Any, room: Any) -> None:
    """Its length, then as many of its items as fit."""
    items, size = ListInstance(context, builder, kind, value), _WORD(_size(kind.dtype))
    builder.store(items.size, out)
    fits = builder.icmp_signed("<", builder.mul(items.size, size), room)
    with builder.if_then(fits), cgutils.for_range(builder, items.size) as loop:
        start = builder.gep(out, [builder.mul(loop.index, size)])
        for place, word in enumerate(_to_words(context, builder, kind.dtype, items.getitem(loop.index)), 1):
            builder.store(word, builder.gep(start, [_WORD(place)]))
    context.nrt.decref(builder, kind, value)


@functools.cache
@backend.compiling()
def _adapter_for(routine: Routine, arguments: tuple[Any, ...]) -> Adapter:
    """What is not inlined is called where it already lies, which spares optimising it again for each strategy."""
    result = routine.result_type(*arguments)

    def write_body(context: Any, builder: Any, given: Any, out: Any, room: Any) -> None:
        words = (builder.load(builder.gep(given, [_WORD(place)])) for place in itertools.count())
        values = [_from_words(context, builder, kind, words) for kind in arguments]
        is_inlined = routine.dispatcher.targetoptions["forceinline"]
        value = (routine.emit if is_inlined else routine.emit_by_address)(context, builder, arguments, values)
        if isinstance(result, types.List):
            _give_list(context, builder, result, value, out, room)
        else:
            for place, word in enumerate(_to_words(context, builder, types.unliteral(result), value)):
                builder.store(word, builder.gep(out, [_WORD(place)]))
        builder.ret(ir.IntType(32)(0))

    return _adapter(f"engine_{routine.dispatcher.__name__}_{next(_NUMBERS)}", types.unliteral(result), write_body)


def _argument(emitter: Any, value: Value, annotation: Any) -> tuple[Any, list[str]]:
    """Its Numba type, which follows the parameter's annotation, and its words."""
    accepted = typing.get_args(annotation) or (annotation,)
    wanted = next(each for each in (str, bool, float, int) if each in accepted)
    wanted = float if wanted is int and any(kind.family in FLOATS for kind in value.kinds) else wanted

    def words_of(each: Value) -> Any:
        if each.family is NONE and wanted is not bool:
            return emitter.constant((0, 0, 0)) if NONE in accepted else emitter.fail("the market is given None")
        if each.family not in ((str,) if wanted is str else (*NUMBERS, NONE)):
            emitter.refuse_operation()
        if wanted is str:
            length = emitter.constant(len(each.constant)) if each.is_constant else emitter.call(len, each)
            words = [emitter.make(int, emitter.code.op(f"add i64 {each.word}, {TEXT_WORDS * WORD}")), length]
        else:
            plain = emitter.real(exact_double(emitter, each)) if wanted is float else emitter.call(wanted, each)
            words = [emitter.make(int, plain.word), emitter.constant(0)]
        return emitter.record([emitter.constant(1), *words])

    is_given, *words = (part.word for part in emitter.parts(emitter.split(emitter.box(value), words_of)))
    kind = types.unicode_type if wanted is str else numba_type(wanted)
    words = words[: 2 if wanted is str else 1]
    return (types.Optional(kind), [is_given, *words]) if NONE in accepted else (kind, words)


def _result(emitter: Any, kind: Any, pointer: str, place: int = 0) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        starts = itertools.accumulate(map(_size, kind), initial=place)
        parts = [_result(emitter, part, pointer, start) for part, start in zip(kind, starts, strict=False)]
        return emitter.record(parts, Key(tuple, kind.instance_class, len(parts)))
    words = [emitter.code.load(pointer, place + each) for each in range(_size(kind))]
    if kind == types.unicode_type:
        return emitter.make(str, emitter.call(copy_text, *(emitter.make(int, word) for word in words)).word)
    if isinstance(kind, types.CPointer):
        return emitter.make(Key(Series, Series, np.dtype(float)), words[0])
    return emitter.make(Market if kind == _MARKET else _SCALARS[kind], words[-1]) if words else emitter.constant(None)


_ROW_KINDS: list[Any] = []  # Numba types, which compiled code names by their places here


@primitive()
def _row_at(emitter: Any, kind: Value, address: Value) -> Any:
    return _result(emitter, _ROW_KINDS[kind.constant], emitter.code.pointer(address.word))


def _listed(kind: int, size: int, start: int) -> list[Any]:
    return [_row_at(kind, start + (1 + place * size) * WORD) for place in range(peek(start, LENGTH))]


def _emit_call(emitter: Any, routine: Routine, arguments: Sequence[tuple[Any, list[str]]]) -> Any:
    code, adapter = emitter.code, _adapter_for(routine, tuple(kind for kind, _ in arguments))
    emitter.adapters[adapter.name] = adapter
    words = [word for _, own in arguments for word in own]
    given = code.on_stack(len(words))
    for place, word in enumerate(words):
        code.store(word, given, place)
    if is_list := isinstance(adapter.result, types.List):
        start = emitter.allocate(1)
        out, room = (
            code.pointer(start),
            code.op(f"lshr i64 {code.op(f'sub i64 {code.load(_HEADER, END, HEADER)}, {start}')}, 3"),
        )
    else:
        out, room = code.on_stack(_size(adapter.result)), "0"
    status = code.op(f"call i32 @{adapter.name}(ptr %result, ptr %exception, ptr {given}, ptr {out}, i64 {room})")
    code.check_status(status, emitter.reason_number("the market refuses this"))
    if not is_list:
        return _result(emitter, adapter.result, out)
    row, size = adapter.result.dtype, _size(adapter.result.dtype)
    emitter.allocate(code.op(f"mul i64 {code.load(out)}, {size}"))
    if row not in _ROW_KINDS:
        _ROW_KINDS.append(row)
    return emitter.call(
        _listed, emitter.constant(_ROW_KINDS.index(row)), emitter.constant(size), emitter.make(int, start)
    )


_HEADER = "%header"


@functools.cache
def _routine_of(function: Any, inline: bool = True) -> Routine:
    return Routine(function, on_disk=True, forceinline=inline)


def _state(emitter: Any) -> str:
    return str(emitter.code.op("ptrtoint ptr %state to i64"))


def emit_function(emitter: Any, function: Any, *values: Value) -> Any:
    """Call a function that takes the state first. A struct is given as its address."""
    annotations = list(function.__annotations__.values())[1:]
    arguments = [
        (numba_type(kind), [value.word]) if kind in STRUCTS.values() else _argument(emitter, value, kind)
        for value, kind in zip(values, annotations, strict=False)
    ]
    return _emit_call(emitter, _routine_of(function), [(_STATE, [_state(emitter)]), *arguments])


def emit_kernel(emitter: Any, kernel: Any, values: Sequence[Value], keywords: Mapping[str, Value]) -> Any:
    """Call an indicator's kernel. Only the indicators do, with contiguous columns of floats."""
    if keywords or not emitter.frames[-1].closure.home.__module__.startswith("tapewalk.indicators."):
        emitter.refuse(f"it calls {kernel.__name__}")
    arguments = [
        (_COLUMN, [emitter.call(peek, value, emitter.constant(place)).word for place in (DATA, LENGTH)])
        if value.family is np.ndarray
        else _argument(emitter, value, int)
        for value in values
    ]
    return _emit_call(emitter, _routine_of(kernel.__wrapped__, inline=False), arguments)


@functools.cache
def _signature_of(name: str) -> inspect.Signature:
    found = inspect.getattr_static(Market, name)
    return inspect.signature(getattr(found, "fget", None) or getattr(found, "func", None) or found, eval_str=True)


def emit_member(emitter: Any, name: str, market: Value, values: Sequence[Value], keywords: Mapping[str, Value]) -> Any:
    """Read a property of the market, or call a method."""
    signature = _signature_of(name)
    try:
        given = signature.bind(market, *values, **keywords).arguments
    except TypeError as error:
        emitter.fail(str(error))
    arguments = [
        _argument(emitter, given.get(each.name) or emitter.constant(each.default), each.annotation)
        for each in list(signature.parameters.values())[1:]
    ]
    result = _emit_call(emitter, member("Market", name)[0], [(_MARKET, [_state(emitter), market.word]), *arguments])
    if signature.return_annotation is pd.Timestamp:
        return (
            emitter.make(emitter.clock, result.word)
            if emitter.clock.family is pd.Timestamp
            else emitter.refuse_operation()
        )
    return result

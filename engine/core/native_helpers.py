"""The few operations that Python and compiled code must each do in their own way."""

import ctypes
from typing import Any, cast

import pandas as pd

from tapewalk.engine.core.state import Asset, State
from tapewalk.jit.backend import native, on_load
from tapewalk.jit.functions import compiled_as


def feed_of(state: State) -> Any:
    """The `Feed` of candles that a run reads. The state keeps it alive."""
    return vars(state)["feed"]


def refuse(error: type[Exception], message: str, value: Any) -> None:
    """Raise an error whose message shows a value. Compiled code leaves the words to the plain run that follows."""
    raise error(message.format(value))


def code_point(text: str, place: int) -> int:
    return ord(text[place])


def time_of(state: State) -> pd.Timestamp:
    return cast(pd.Timestamp, feed_of(state).times[state.now])


@compiled_as(time_of)
def _nanoseconds(state: State) -> int:
    return state.clock.ticks[state.now] * (1_000_000_000 // state.clock.ticks_a_second)


def name_of(state: State, asset: Asset) -> str:
    return cast(str, feed_of(state).names[asset.column])


@compiled_as(name_of)
def _name_of(state: State, asset: Asset) -> str:
    return text_at(asset.name, asset.name_length)


def text_at(points: Any, length: int) -> str:
    """The text whose 32-bit code points begin at a `Pointer` or an address. Compiled code does not copy them."""
    return ctypes.string_at(points, 4 * length).decode("utf-32-le", "surrogatepass")


@on_load
def _define_compiled_forms() -> None:
    from numba.core import cgutils, types
    from numba.cpython.unicode import _get_code_point

    def emit_refusal(context: Any, builder: Any, *_: Any) -> None:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_user_exc(builder, ValueError, ("a request that Tapewalk refuses",))

    def emit_text(context: Any, builder: Any, points: Any, length: Any) -> Any:
        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
        as_pointer = builder.inttoptr if points.type == cgutils.intp_t else builder.bitcast
        text.data, text.length = as_pointer(points, cgutils.voidptr_t), length
        text.kind, text.hash = text.kind.type(4), text.hash.type(-1)
        return text._getvalue()

    primitive = native("routines").primitive
    primitive(refuse)(lambda *_: (types.none, emit_refusal))
    primitive(text_at)(lambda *_: (types.unicode_type, emit_text))
    compiled_as(code_point)(lambda text, place: int(_get_code_point(text, place)))

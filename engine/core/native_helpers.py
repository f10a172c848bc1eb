"""The few operations that Python and compiled code must each do in their own way."""

from typing import Any, cast

import pandas as pd
from numba.core import cgutils, types
from numba.cpython.unicode import _get_code_point

from tapewalk.engine.core.state import Asset, State
from tapewalk.jit.functions import compiled_as, primitive

TIME = types.NPDatetime("ns")


def feed_of(state: State) -> Any:
    """The `Feed` of candles that a run reads. The state keeps them alive."""
    return vars(state)["feed"]


def refuse(error: type[Exception], message: str, value: Any) -> None:
    """Raise an error whose message shows a value. Compiled code leaves the words to the plain run that follows."""
    raise error(message.format(value))


@primitive(refuse)
def _refuse(*_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> None:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_user_exc(builder, ValueError, ("a request that Tapewalk refuses",))

    return types.none, generate


def code_point(text: str, place: int) -> int:
    return ord(text[place])


@compiled_as(code_point)
def _code_point(text: str, place: int) -> int:
    return int(_get_code_point(text, place))


def time_of(state: State) -> pd.Timestamp:
    return cast(pd.Timestamp, feed_of(state).times[state.now])


@primitive(time_of)
def _time_of(state: Any) -> Any:
    def nanoseconds(state: State) -> int:
        return state.clock.ticks[state.now] * (1_000_000_000 // state.clock.ticks_a_second)

    return TIME, lambda context, builder, value: context.compile_internal(
        builder, nanoseconds, types.int64(state), [value]
    )


def name_of(state: State, asset: Asset) -> str:
    return cast(str, feed_of(state).names[asset.column])


@primitive(name_of)
def _name_of(_: Any, asset: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, pointer: Any) -> Any:
        def field(name: str) -> Any:
            return context.get_getattr(asset, name)(context, builder, asset, pointer, name)

        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
        text.data, text.length = builder.bitcast(field("name"), cgutils.voidptr_t), field("name_length")
        text.kind, text.hash = text.kind.type(4), text.hash.type(-1)
        return text._getvalue()

    return types.unicode_type, generate

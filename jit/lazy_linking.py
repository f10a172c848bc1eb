"""Parts of the loop that are compiled, or loaded from the cache, when a run first needs them.

Most runs need few of them, and compiling them all would double the wait for a first backtest. The loop finds a part's
address in a table that every state points to, and asks Python for it where the table has none.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.core import cgutils, types

from tapewalk.jit.functions import Routine, primitive
from tapewalk.jit.intrinsics import emit_call_by_address
from tapewalk.jit.structs import call_c, numba_type

F = TypeVar("F", bound=Callable[..., None])

# Cached code holds a part's place in the table, so that must not depend on the order of imports.
_NAMES = (
    "",  # the place of `_link`
    "_admit_orders",
    "_call_books",
    "_delist",
    "_end_in_ruin",
    "_enter",
    "_find_band",
    "_match_at_close",
    "_settle_in_turn",
    "_settle_stop_limits",
    "_sort_due",
    "_fill_lone_request",
    "cancel_siblings",
    "charge_financing",
    "close_everything",
    "fill_order",
    "close_position",
    "close_if_past_exit",
    "size_weights",
    "walk_candle",
)
_PARTS: dict[int, tuple[Routine, tuple[Any, ...]]] = {}


def _link(place: int) -> None:
    part, arguments = _PARTS[place]
    TABLE[place] = part.address(*arguments)


TABLE = np.zeros(len(_NAMES), np.int64)
TABLE[0] = id(_link)


def deferred(function: F) -> F:
    """Like `routine`, for a function that returns nothing and takes the state first, then structs or numbers."""
    place = _NAMES.index(function.__name__)
    arguments = tuple(numba_type(kind) for name, kind in function.__annotations__.items() if name != "return")
    _PARTS[place] = Routine(function, on_disk=True), arguments

    def generate(context: Any, builder: Any, *values: Any) -> None:
        table = context.get_getattr(arguments[0], "parts")(context, builder, arguments[0], values[0], "parts")
        slot = builder.gep(table, [cgutils.intp_t(place)])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
            _emit_link(context, builder, builder.load(table), place)
        emit_call_by_address(context, builder, builder.load(slot), arguments, values)

    primitive(function)(lambda *_: (types.none, generate))
    return function


def _emit_link(context: Any, builder: Any, link: Any, place: int) -> None:
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    number = python.long_from_longlong(cgutils.intp_t(place))
    result = call_c(builder, "PyObject_CallOneArg", python.pyobj, builder.inttoptr(link, python.pyobj), number)
    python.decref(number)
    python.decref(result)
    python.gil_release(lock)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)

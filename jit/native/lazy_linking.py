"""Calling a deferred function. A named symbol holds its address, or 0 and the Python function that fills that in."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types

from tapewalk.jit import backend
from tapewalk.jit.native.intrinsics import emit_call_by_address
from tapewalk.jit.native.routines import Routine, primitive
from tapewalk.jit.native.structs import call_c, numba_type


def register(function: Callable[..., None]) -> None:
    arguments = tuple(numba_type(kind) for name, kind in function.__annotations__.items() if name != "return")
    symbol, slot = f"{function.__module__}.{function.__name__}", (ctypes.c_int64 * 2)()

    def link() -> None:
        with backend.compiling():
            slot[0] = part.address(*arguments)

    part, slot[1] = Routine(function, on_disk=True), id(link)
    binding.add_symbol(symbol, ctypes.addressof(slot))
    function.link = link  # type: ignore[attr-defined]  # which keeps it alive

    def generate(context: Any, builder: Any, *values: Any) -> None:
        place = builder.module.globals.get(symbol) or ir.GlobalVariable(builder.module, cgutils.intp_t, symbol)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(place))):
            _emit_link(context, builder, builder.load(builder.gep(place, [cgutils.intp_t(1)])))
        emit_call_by_address(context, builder, builder.load(place), arguments, values)

    primitive(function)(lambda *_: (types.none, generate))


def _emit_link(context: Any, builder: Any, link: Any) -> None:
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    result = call_c(builder, "PyObject_CallNoArgs", python.pyobj, builder.inttoptr(link, python.pyobj))
    python.decref(result)
    python.gil_release(lock)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)

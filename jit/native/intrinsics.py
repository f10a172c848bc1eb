"""The compiled forms of `jit/intrinsics.py`."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tapewalk.jit.intrinsics import call_hook, prefetch, rarely
from tapewalk.jit.native.routines import primitive
from tapewalk.jit.native.structs import call_c


@primitive(call_hook)
def _call_hook(*_: Any) -> Any:
    def generate(context: Any, builder: Any, address: Any, strategy: Any, state: Any) -> None:
        values = (builder.inttoptr(strategy, cgutils.voidptr_t), state)
        emit_call_by_address(context, builder, address, (types.voidptr, types.voidptr), values)

    return types.none, generate


def emit_call_by_address(context: Any, builder: Any, address: Any, arguments: Any, values: Any) -> None:
    """By Numba's own convention, which hands exceptions back; a C callback would swallow them."""
    function = builder.inttoptr(address, context.call_conv.get_function_type(types.none, arguments).as_pointer())
    status, _ = context.call_conv.call_function(builder, function, types.none, arguments, values)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status.code)), builder.if_then(status.is_error):
        context.call_conv.return_status_propagate(builder, status)


@primitive(prefetch)
def _prefetch(*_: Any) -> Any:
    def generate(_: Any, builder: Any, cells: Any, row: Any) -> None:
        place = builder.bitcast(builder.gep(cells, [row]), cgutils.voidptr_t)
        to_read, all_caches, data = map(cgutils.int32_t, (0, 3, 1))
        call_c(builder, "llvm.prefetch.p0", ir.VoidType(), place, to_read, all_caches, data)

    return types.none, generate


@primitive(rarely)
def _rarely(_: Any) -> Any:
    def generate(_: Any, builder: Any, condition: Any) -> Any:
        return call_c(builder, "llvm.expect.i1", condition.type, condition, cgutils.false_bit)

    return types.boolean, generate

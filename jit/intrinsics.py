"""What the loop asks of the machine: calling a hook by its address, noticing Ctrl-C, and laying out branches."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tapewalk.jit.functions import primitive
from tapewalk.jit.structs import call_c


def call_hook(address: int, strategy: int, state: Any) -> None:
    raise NotImplementedError("only compiled code calls compiled hooks")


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


def rarely(condition: bool) -> bool:
    """Marks the branch that a quiet candle does not take, so that its code lies out of the way."""
    return condition


@primitive(rarely)
def _rarely(_: Any) -> Any:
    def generate(_: Any, builder: Any, condition: Any) -> Any:
        return call_c(builder, "llvm.expect.i1", condition.type, condition, cgutils.false_bit)

    return types.boolean, generate


def emit_signal_check(context: Any, builder: Any) -> None:
    """Generate code that raises KeyboardInterrupt if Ctrl-C has been pressed."""
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    failed = call_c(builder, "PyErr_CheckSignals", ir.IntType(32))
    python.gil_release(lock)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, failed)):
        context.call_conv.return_exc(builder)

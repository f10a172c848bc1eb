"""The compiled forms of `jit/simd.py`."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from tapewalk.jit.simd import WIDTH, fma, gather, larger, load, ratio_or_zero, repeat, scatter, smaller, sqrt, store

# Called as emit(builder, *arguments), with an array's address for the array.
Emit: TypeAlias = Callable[..., Any]

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LANE = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("tapewalk.jit.simd")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pack(builder: Any, numbers: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _LANE(lane))
    return vector


def _define(function: Any, emit: Emit, typer: Any, signatures: list[tuple[Any, ...]]) -> None:
    """Teach Numba a function. If it is given lanes, the floats beside them count in every lane."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            elif kind == types.float64 and signature.return_type == _LANES:
                value = _pack(builder, [value] * WIDTH)
            values.append(value)
        result = emit(builder, *values)
        return context.get_dummy_value() if result is None else result

    type_callable(function)(lambda _: typer)
    for signature in signatures:
        lower_builtin(function, *signature)(lower)


def _define_arithmetic(function: Any, arity: int, emit: Emit, *, on_floats: bool = False) -> None:
    """A function of any mix of lanes and floats. With `on_floats`, also of floats alone."""
    mixes = [mix for mix in itertools.product((_LANES, types.float64), repeat=arity) if on_floats or _LANES in mix]

    def typer(a: Any, b: Any = None, c: Any = None) -> Any:
        mix = (a, b, c)[:arity]
        return None if mix not in mixes else _LANES if _LANES in mix else types.float64

    typers = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b), 3: lambda a, b, c: typer(a, b, c)}
    _define(function, emit, typers[arity], mixes)


def _llvm(name: str) -> Emit:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        full_name = f"llvm.{name}.{f'v{WIDTH}' if kind == _VECTOR else ''}f64"
        declared = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind] * len(values)), full_name
        )
        return builder.call(declared, values)

    return emit


def _addresses(builder: Any, data: Any, row: Any, stride: Any) -> list[Any]:
    return [builder.gep(data, [builder.add(row, builder.mul(stride, stride.type(lane)))]) for lane in range(WIDTH)]


def _gather(builder: Any, data: Any, row: Any, stride: Any) -> Any:
    return _pack(builder, [builder.load(address) for address in _addresses(builder, data, row, stride)])


def _scatter(builder: Any, data: Any, row: Any, stride: Any, vector: Any) -> None:
    for lane, address in enumerate(_addresses(builder, data, row, stride)):
        builder.store(builder.extract_element(vector, _LANE(lane)), address)


def _slot(builder: Any, data: Any, slot: Any) -> Any:
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [slot], source_etype=_VECTOR)


def _load(builder: Any, data: Any, slot: Any) -> Any:
    return builder.load(_slot(builder, data, slot), align=8, typ=_VECTOR)


def _store(builder: Any, data: Any, slot: Any, vector: Any) -> None:
    builder.store(vector, _slot(builder, data, slot), align=8)


def _ratio_or_zero(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", b, _VECTOR(None)), _VECTOR(None), builder.fdiv(a, b))


def _pick(comparison: str) -> Emit:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


_ARRAY, _INDEX = types.Array, types.int64
_define(gather, _gather, lambda values, row, stride: _LANES, [(_ARRAY, _INDEX, _INDEX)])
_define(scatter, _scatter, lambda out, row, stride, lanes: types.none, [(_ARRAY, _INDEX, _INDEX, _LANES)])
_define(load, _load, lambda scratch, slot: _LANES, [(_ARRAY, _INDEX)])
_define(store, _store, lambda scratch, slot, lanes: types.none, [(_ARRAY, _INDEX, _LANES)])
_define(repeat, lambda _, vector: vector, lambda number: _LANES, [(types.float64,)])
_define_arithmetic(fma, 3, _llvm("fma"), on_floats=True)
_define_arithmetic(sqrt, 1, _llvm("sqrt"))
_define_arithmetic(larger, 2, _pick(">"), on_floats=True)
_define_arithmetic(smaller, 2, _pick("<"), on_floats=True)
_define_arithmetic(ratio_or_zero, 2, _ratio_or_zero)
for _operator, _emit in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    _define_arithmetic(_operator, 2, _emit)

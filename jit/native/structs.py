"""Structs in compiled code: bare pointers, whose fields are tagged as overlapping no others."""

import ctypes
import mmap
import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from tapewalk.jit.native.routines import primitive
from tapewalk.jit.structs import (
    FIELDS,
    FIXED,
    SCALARS,
    STRUCTS,
    ask_for_large_pages,
    clear,
    free,
    item_size,
    put,
    reallocate,
)

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


class StructType(types.Type):  # type: ignore[misc]
    """The address of a struct."""


def numba_type(annotation: Any) -> Any:
    """How compiled code sees a number, a struct or a `Pointer`."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if issubclass(annotation, ctypes._Pointer):
        scalar = [python for python, c_type in SCALARS.items() if c_type is annotation._type_]
        return types.CPointer(numba_type(*scalar))
    return StructType(annotation.__name__)


register_model(StructType)(models.OpaqueModel)
_INT64 = ir.IntType(64)


def _field_pointer(context: Any, builder: Any, owner: Any, pointer: Any, field: str) -> Any:
    place = builder.gep(pointer, [_INT64(getattr(STRUCTS[owner.name], field).offset)], inbounds=True)
    kind = numba_type(FIELDS[owner.name][field])
    return place if isinstance(kind, StructType) else builder.bitcast(place, context.get_data_type(kind).as_pointer())


def tagged(builder: Any, access: Any, name: str) -> Any:
    """Tell LLVM that a load or store meets only those of the same name, so that it can keep fields in registers."""
    module, offset = builder.module, _INT64(0)
    kind = module.add_metadata([name, module.add_metadata(["tapewalk"]), offset])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, offset]))
    return access


def _is_fixed(owner: Any, field: str) -> bool:
    return not FIXED.isdisjoint((owner.name, (owner.name, field)))


@infer_getattr
class _StructFields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: Any, field: str) -> Any:
        return numba_type(FIELDS[owner.name][field]) if field in FIELDS[owner.name] else None


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, owner: Any, pointer: Any, field: str) -> Any:
    place, kind = _field_pointer(context, builder, owner, pointer, field), numba_type(FIELDS[owner.name][field])
    if isinstance(kind, StructType):
        return place
    value = tagged(builder, builder.load(place), f"{owner.name}.{field}")
    if _is_fixed(owner, field):
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return context.data_model_manager[kind].from_data(builder, value)


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, field: str) -> None:
    owner, kind = signature.args
    if _is_fixed(owner, field):
        raise TypeError(f"{owner.name}.{field} is fixed, so compiled code may not write it")
    value = context.data_model_manager[kind].as_data(builder, arguments[1])
    tagged(
        builder,
        builder.store(value, _field_pointer(context, builder, owner, arguments[0], field)),
        f"{owner.name}.{field}",
    )


@unbox(StructType)  # type: ignore[untyped-decorator]
def _from_address(_: Any, address: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(address))


def _item_class(vector: Any) -> Any:
    return getattr(STRUCTS[vector.name], "item", None) if isinstance(vector, StructType) else None


@primitive(operator.getitem)
def _item(vector: Any, index: Any) -> Any:
    if not _item_class(vector) or index != types.int64:
        return None

    def generate(context: Any, builder: Any, pointer: Any, row: Any) -> Any:
        start = builder.inttoptr(_read_field(context, builder, vector, pointer, "address"), cgutils.voidptr_t)
        return builder.gep(start, [builder.mul(row, _INT64(ctypes.sizeof(_item_class(vector))))], inbounds=True)

    return numba_type(_item_class(vector)), generate


@primitive(put)
def _put(*_: Any) -> Any:
    def generate(_: Any, builder: Any, cells: Any, row: Any, value: Any) -> None:
        tagged(builder, builder.store(value, builder.gep(cells, [row])), "cells")

    return types.none, generate


@primitive(item_size)
def _item_size(vector: Any) -> Any:
    return types.int64, lambda *_: _INT64(ctypes.sizeof(_item_class(vector)))


@primitive(clear)
def _clear(item: Any) -> Any:
    size = _INT64(ctypes.sizeof(STRUCTS[item.name]))
    return types.none, lambda _, builder, pointer: cgutils.memset(builder, pointer, size, 0)


def call_c(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call to a function of Python's C API, or of LLVM."""
    prototype = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


@primitive(reallocate)
def _reallocate(*_: Any) -> Any:
    return types.int64, lambda _, builder, *values: call_c(builder, "PyMem_RawRealloc", _INT64, *values)


@primitive(ask_for_large_pages)
def _advise(*_: Any) -> Any:
    def generate(_: Any, builder: Any, address: Any, size: Any) -> None:
        if hasattr(mmap, "MADV_HUGEPAGE"):
            start = builder.and_(address, _INT64(-mmap.PAGESIZE))
            length = builder.add(size, builder.sub(address, start))
            call_c(builder, "madvise", ir.IntType(32), start, length, ir.IntType(32)(mmap.MADV_HUGEPAGE))

    return types.none, generate


@primitive(free)
def _free(_: Any) -> Any:
    def generate(_: Any, builder: Any, address: Any) -> None:
        call_c(builder, "PyMem_RawFree", ir.VoidType(), address)

    return types.none, generate

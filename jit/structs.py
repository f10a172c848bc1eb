"""C structs that Python and compiled code read with the same syntax.

Python sees a `ctypes.Structure`. Compiled code sees a bare pointer to it, which costs no reference counting.
Whoever makes a struct keeps it, and all it points to, alive.
"""

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, lower_setattr_generic, models, register_model, unbox

from tapewalk.jit.functions import primitive, routine

T = TypeVar("T")

_SCALARS: dict[type, tuple[Any, Any]] = {
    int: (ctypes.c_int64, types.int64),
    float: (ctypes.c_double, types.float64),
    bool: (ctypes.c_bool, types.boolean),
}
_STRUCTS: dict[str, Any] = {}  # by name, so that the Numba types hold only text and can be cached on disk
_FIELDS: dict[str, dict[str, Any]] = {}
_FIRST_CAPACITY = 16
_SMALL_CAPACITY = 1 << 16  # below it, spare room costs less than moving the items again

_reallocate_raw = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_size_t)(
    ("PyMem_RawRealloc", ctypes.pythonapi)
)
_free_raw = ctypes.CFUNCTYPE(None, ctypes.c_int64)(("PyMem_RawFree", ctypes.pythonapi))


class StructType(types.Type):  # type: ignore[misc]
    """The address of a struct."""


def numba_type(annotation: Any) -> Any:
    """How compiled code sees a number, a struct or a `Pointer`."""
    if annotation in _SCALARS:
        return _SCALARS[annotation][1]
    if issubclass(annotation, ctypes._Pointer):
        scalar = [python for python, (c_type, _) in _SCALARS.items() if c_type is annotation._type_]
        return types.CPointer(numba_type(*scalar))
    return StructType(annotation.__name__)


def _define(name: str, fields: dict[str, Any], namespace: dict[str, Any]) -> Any:
    layout = [(field, _SCALARS[kind][0] if kind in _SCALARS else kind) for field, kind in fields.items()]
    _FIELDS[name] = {field: numba_type(kind) for field, kind in fields.items()}
    _STRUCTS[name] = type(name, (ctypes.Structure,), {**namespace, "_fields_": layout})
    return _STRUCTS[name]


def struct(declaration: type[T]) -> type[T]:
    """Make a struct of a class's annotations: int, float, bool, `Pointer`, `Vector` or a struct. All start at 0."""
    namespace = {"__doc__": declaration.__doc__, "__module__": declaration.__module__}
    return cast(type[T], _define(declaration.__name__, declaration.__annotations__, namespace))


if TYPE_CHECKING:

    class Pointer(Generic[T]):
        def __getitem__(self, index: int) -> T: ...
        def __setitem__(self, index: int, value: T) -> None: ...

    class Vector(Generic[T]):
        address: int
        count: int
        capacity: int

        def __getitem__(self, index: int) -> T: ...

else:

    class Pointer:
        """`Pointer[float]` is the start of an array that somebody else owns. Indexing is not checked."""

        def __class_getitem__(cls, item):
            return ctypes.POINTER(_SCALARS[item][0])

    class Vector:
        """`Vector[Order]` is a growing array of structs. Appending moves them, so hold no item across an `append`."""

        @classmethod
        @functools.cache
        def __class_getitem__(cls, item):
            if isinstance(item, TypeVar):
                return cls
            size = ctypes.sizeof(item)
            namespace = {"item": item, "__getitem__": lambda self, i: item.from_address(self.address + i * size)}
            return _define(f"Vector[{item.__name__}]", {"address": int, "count": int, "capacity": int}, namespace)


def allocate(kind: type[T], count: int) -> Any:
    """An array of structs, all zeros."""
    return (cast(Any, kind) * count)()


def address_of(value: Any) -> int:
    return ctypes.addressof(value)


def point(owner: Any, field: str, array: np.ndarray | int) -> None:
    """Aim a `Pointer` field at a contiguous array, or at its address."""
    place = ctypes.addressof(owner) + getattr(type(owner), field).offset
    ctypes.c_int64.from_address(place).value = array if isinstance(array, int) else array.ctypes.data


def as_records(vector: Any) -> np.ndarray:
    """A copy of a vector, as a NumPy record array."""
    if vector.count == 0:
        return np.empty(0, np.dtype(vector.item))
    memory = (ctypes.c_char * (vector.count * ctypes.sizeof(vector.item))).from_address(vector.address)
    return cast(np.ndarray, np.frombuffer(memory, np.uint8).copy().view(np.dtype(vector.item)))


@functools.cache
def entry_point(function: Callable[..., T], *arguments: type) -> Callable[..., T]:
    """A kernel, compiled for these types and callable without Numba's dispatch. Pass structs as `address_of` them."""
    return cast(Callable[..., T], cast(Any, function).compile(tuple(map(numba_type, arguments))))


def reallocate(address: int, size: int) -> int:
    return cast(int, _reallocate_raw(address, size))


def free(address: int) -> None:
    _free_raw(address)


def item_size(vector: Any) -> int:
    return ctypes.sizeof(vector.item)


def clear(item: Any) -> None:
    memoryview(item).cast("B")[:] = bytes(ctypes.sizeof(item))


def put(cells: Pointer[float], row: int, value: float) -> None:
    """`cells[row] = value`, for cells that are no part of a struct."""
    cells[row] = value


@routine(inline=False)
def grow(vector: Vector[T]) -> None:
    capacity = max(_FIRST_CAPACITY, (4 if vector.capacity < _SMALL_CAPACITY else 2) * vector.capacity)
    address = reallocate(vector.address, capacity * item_size(vector))
    if address == 0:
        raise MemoryError("no room for more orders, fills or records")
    vector.address = address
    vector.capacity = capacity


@routine(inline=True)
def append(vector: Vector[T]) -> T:
    """Add an item of zeros, and return it."""
    if vector.count == vector.capacity:
        grow(vector)
    item = vector[vector.count]
    vector.count += 1
    clear(item)
    return item


# From here on: how compiled code does all of the above.

register_model(StructType)(models.OpaqueModel)
_INT64 = ir.IntType(64)


def _field_pointer(context: Any, builder: Any, owner: Any, pointer: Any, field: str) -> Any:
    place = builder.gep(pointer, [_INT64(getattr(_STRUCTS[owner.name], field).offset)], inbounds=True)
    kind = _FIELDS[owner.name][field]
    return place if isinstance(kind, StructType) else builder.bitcast(place, context.get_data_type(kind).as_pointer())


def tagged(builder: Any, access: Any, name: str) -> Any:
    """Tell LLVM that a load or store meets only those of the same name, so that it can keep fields in registers."""
    module, offset = builder.module, _INT64(0)
    kind = module.add_metadata([name, module.add_metadata(["tapewalk"]), offset])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, offset]))
    return access


@infer_getattr
class _StructFields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: Any, field: str) -> Any:
        return _FIELDS[owner.name].get(field)


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, owner: Any, pointer: Any, field: str) -> Any:
    place, kind = _field_pointer(context, builder, owner, pointer, field), _FIELDS[owner.name][field]
    if isinstance(kind, StructType):
        return place
    value = tagged(builder, builder.load(place), f"{owner.name}.{field}")
    return context.data_model_manager[kind].from_data(builder, value)


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, field: str) -> None:
    owner, kind = signature.args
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
    return getattr(_STRUCTS[vector.name], "item", None) if isinstance(vector, StructType) else None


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
    size = _INT64(ctypes.sizeof(_STRUCTS[item.name]))
    return types.none, lambda _, builder, pointer: cgutils.memset(builder, pointer, size, 0)


def call_c(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call to a function of Python's C API, or of LLVM."""
    prototype = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


@primitive(reallocate)
def _reallocate(*_: Any) -> Any:
    return types.int64, lambda _, builder, *values: call_c(builder, "PyMem_RawRealloc", _INT64, *values)


@primitive(free)
def _free(_: Any) -> Any:
    def generate(_: Any, builder: Any, address: Any) -> None:
        call_c(builder, "PyMem_RawFree", ir.VoidType(), address)

    return types.none, generate

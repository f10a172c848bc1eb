"""C structs that Python and compiled code read with the same syntax.

Python sees a `ctypes.Structure`. Compiled code sees a bare pointer to it, which costs no reference counting.
Whoever makes a struct keeps it, and all it points to, alive.
"""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeAlias, TypeVar, cast, get_args, get_origin

import numpy as np

from tapewalk.jit import backend
from tapewalk.jit.functions import routine

T = TypeVar("T")
# A field that only Python writes, so compiled code reads it once. Of a struct it means all fields, wherever it is used.
Fixed: TypeAlias = Annotated[T, "fixed"]

SCALARS: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}
STRUCTS: dict[str, Any] = {}  # by name, so that the Numba types hold only text and can be cached on disk
FIELDS: dict[str, dict[str, Any]] = {}
FIXED: set[Any] = set()  # names of structs, and pairs of a struct's name and a field
_PATIENCE = 1.0  # seconds of an entry point as Python, before everything is compiled
_LARGE_BYTES = 1 << 22
_FIRST_CAPACITY = 16
_SMALL_CAPACITY = 1 << 16  # below it, spare room costs less than moving the items again

_reallocate_raw = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_size_t)(
    ("PyMem_RawRealloc", ctypes.pythonapi)
)
_free_raw = ctypes.CFUNCTYPE(None, ctypes.c_int64)(("PyMem_RawFree", ctypes.pythonapi))


def _define(name: str, fields: dict[str, Any], namespace: dict[str, Any]) -> Any:
    for field, kind in fields.items():
        if get_origin(kind) is Annotated:
            fields[field] = kind = get_args(kind)[0]
            FIXED.add(kind.__name__ if issubclass(kind, ctypes.Structure) else (name, field))
    layout = [(field, SCALARS.get(kind, kind)) for field, kind in fields.items()]
    FIELDS[name] = fields
    STRUCTS[name] = type(name, (ctypes.Structure,), {**namespace, "_fields_": layout})
    return STRUCTS[name]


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
            return ctypes.POINTER(SCALARS[item])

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


def copy_of(array: Any) -> Any:
    return type(array).from_buffer_copy(array)


def address_of(value: Any) -> int:
    return ctypes.addressof(value)


def point(owner: Any, field: str, array: np.ndarray | int) -> None:
    """Aim a `Pointer` field at a contiguous array, or at its address."""
    place = ctypes.addressof(owner) + getattr(type(owner), field).offset
    ctypes.c_int64.from_address(place).value = array if isinstance(array, int) else array.ctypes.data


def as_records(vector: Any, owner: object = None) -> np.ndarray:
    """A copy of a vector, as a NumPy record array; or, given what owns one that grows no more, the items themselves."""
    if vector.count == 0:
        return np.empty(0, np.dtype(vector.item))
    memory = (ctypes.c_char * (vector.count * ctypes.sizeof(vector.item))).from_address(vector.address)
    vars(memory)["owner"] = owner
    items = np.frombuffer(memory, np.uint8)
    return cast(np.ndarray, (items.copy() if owner is None else items).view(np.dtype(vector.item)))


_compiled: dict[Any, Callable[..., Any]] = {}
_seconds_as_python = 0.0


def entry_point(function: Callable[..., T], kind: Any, *others: type) -> Callable[..., T]:
    """An `entry` for these types, as a function that takes `address_of` its struct. It is compiled if that pays."""
    if backend.is_eager and function not in _compiled:
        with contextlib.suppress(backend.CompilerFailure), backend.compiling():
            types = tuple(map(backend.native("structs").numba_type, (kind, *others)))
            keeps_gil = cast(Any, function).keeps_gil
            _compiled[function] = backend.native("routines").compile_entry(function, types, keeps_gil)
    if backend.is_eager:  # a failure has ended that
        return _compiled[function]

    def interpret(address: int, *arguments: Any) -> T:
        global _seconds_as_python
        if (backend.is_eager and function in _compiled) or (
            _seconds_as_python > _PATIENCE and backend.compile_from_now_on()
        ):
            return entry_point(function, kind, *others)(address, *arguments)
        began = time.perf_counter()
        result = function(kind.from_address(address), *arguments)
        _seconds_as_python += time.perf_counter() - began
        return result

    return interpret


def reallocate(address: int, size: int) -> int:
    return cast(int, _reallocate_raw(address, size))


def free(address: int) -> None:
    _free_raw(address)


def ask_for_large_pages(address: int, size: int) -> None:
    """As NumPy does for its arrays. On Linux it nearly halves the time of a run that places a million orders."""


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
    if capacity * item_size(vector) >= _LARGE_BYTES:
        ask_for_large_pages(address, capacity * item_size(vector))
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

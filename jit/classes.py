"""Python classes over structs, whose methods and properties compiled code runs from the same source."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from tapewalk.jit.functions import Method, Routine, primitive, unsupported
from tapewalk.jit.structs import numba_type

T = TypeVar("T")

_CLASSES: dict[str, type] = {}
_MEMBERS: dict[str, dict[str, Any]] = {}


class FacadeType(types.Type):  # type: ignore[misc]
    """The addresses of the structs that an object wraps."""


class CollectionType(FacadeType, types.IterableType):  # type: ignore[misc]
    """A facade that is iterated as a list of markets."""

    @property
    def iterator_type(self) -> Any:
        return types.List(FacadeType("Market")).iterator_type


@register_model(CollectionType)
@register_model(FacadeType)
class FacadeModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, list(_MEMBERS[kind.name].items()))


def facade(kind: type[FacadeType] = FacadeType, **members: type) -> Callable[[type[T]], type[T]]:
    """Let compiled code make and use a class whose `__init__` takes these structs and stores them by these names."""

    def register(cls: type[T]) -> type[T]:
        _CLASSES[cls.__name__] = cls
        _MEMBERS[cls.__name__] = {name: numba_type(member) for name, member in members.items()}

        @primitive(cls)
        def construct(*_: Any) -> Any:
            return kind(cls.__name__), lambda _, builder, *values: cgutils.make_anonymous_struct(builder, values)

        return cls

    return register


@functools.cache
def _member(owner: str, name: str) -> tuple[Routine, bool]:
    """A method or a property's getter, and whether it is a method."""
    found = inspect.getattr_static(_CLASSES[owner], name, None)
    function = getattr(found, "fget", None) or getattr(found, "func", None) or found
    if not inspect.isfunction(function):
        raise unsupported(f"{owner.lower()} has no {name!r}")
    return Routine(
        function, on_disk=True, forceinline=function is not found or name in ("target", "target_weight")
    ), function is found


@infer_getattr
class _FacadeAttributes(AttributeTemplate):  # type: ignore[misc]
    key = FacadeType

    def generic_resolve(self, owner: Any, name: str) -> Any:
        if name in _MEMBERS[owner.name]:
            return _MEMBERS[owner.name][name]
        function, is_method = _member(owner.name, name)
        return Method(function, owner) if is_method else function.result_type(owner)


@lower_getattr_generic(FacadeType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, owner: Any, value: Any, name: str) -> Any:
    if name in _MEMBERS[owner.name]:
        return builder.extract_value(value, list(_MEMBERS[owner.name]).index(name))
    return _member(owner.name, name)[0].emit(context, builder, (owner,), (value,))

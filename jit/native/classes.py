"""Python classes over structs, whose methods and properties compiled code runs from the same source."""

import functools
import inspect
from typing import Any

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from tapewalk.jit.native.routines import BoundRoutine, Routine, primitive
from tapewalk.jit.native.structs import numba_type

_INLINED = ("target", "target_weight", "buy", "sell")  # so that the keywords left out cost nothing
_CLASSES: dict[str, type] = {}
_MEMBERS: dict[str, dict[str, Any]] = {}


class FacadeType(types.Type):  # type: ignore[misc]
    """The addresses of the structs that an object wraps."""


@register_model(FacadeType)
class FacadeModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, list(_MEMBERS[kind.name].items()))


def register(cls: type, members: dict[str, type]) -> None:
    _CLASSES[cls.__name__] = cls
    _MEMBERS[cls.__name__] = {name: numba_type(member) for name, member in members.items()}

    @primitive(cls)
    def construct(*_: Any) -> Any:
        return FacadeType(cls.__name__), lambda _, builder, *values: cgutils.make_anonymous_struct(builder, values)


@functools.cache
def member(owner: str, name: str) -> tuple[Routine, bool]:
    """A method or a property's getter, and whether it is a method."""
    found = inspect.getattr_static(_CLASSES[owner], name, None)
    function = getattr(found, "fget", None) or getattr(found, "func", None) or found
    if not inspect.isfunction(function):
        raise AttributeError(f"{owner.lower()} has no {name!r}")
    return Routine(function, on_disk=True, forceinline=function is not found or name in _INLINED), function is found


@infer_getattr
class _FacadeAttributes(AttributeTemplate):  # type: ignore[misc]
    key = FacadeType

    def generic_resolve(self, owner: Any, name: str) -> Any:
        if name in _MEMBERS[owner.name]:
            return _MEMBERS[owner.name][name]
        function, is_method = member(owner.name, name)
        return BoundRoutine(function, owner) if is_method else function.result_type(owner)


@lower_getattr_generic(FacadeType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, owner: Any, value: Any, name: str) -> Any:
    if name in _MEMBERS[owner.name]:
        return builder.extract_value(value, list(_MEMBERS[owner.name]).index(name))
    return member(owner.name, name)[0].emit(context, builder, (owner,), (value,))

"""`self` in compiled hooks: a block of memory with a slot for each attribute that they use."""

import inspect
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, register_model

from tapewalk.engine.compiler.conversion import native, parts, place_of
from tapewalk.engine.compiler.numpy_reductions import EXACT
from tapewalk.engine.strategy import parameter_names
from tapewalk.jit.functions import Method, Routine, unsupported
from tapewalk.jit.structs import tagged

UNSET = object()
FLAG_BYTES = 8  # each slot starts with a word that says whether the attribute has been set
_SERIAL = itertools.count()


def look_up(strategy: Any, name: str) -> Any:
    """An attribute as it is stored, without running a property."""
    own = vars(strategy)
    return own[name] if name in own else getattr(type(strategy), name, UNSET)


def shape_of(value: Any) -> Any:
    """What compiled code depends on: a value's type, or the very function or property."""
    found = native(value)
    if found is not None:
        return found[0]
    return value if value is UNSET or inspect.isfunction(value) or isinstance(value, property) else type(value)


@dataclass
class Slot:
    kind: Any
    offset: int
    may_be_unset: bool
    written: bool = False


class Slots:
    """Lays attributes out as type inference meets them. One that turns out to need a wider type is noted in `wider`."""

    def __init__(self, strategy: Any, adopt: Callable[[Any], Routine], wider: dict[str, Any]) -> None:
        self.strategy = strategy  # only while compiling
        self.wider = wider
        self.shapes: dict[str, Any] = {}
        self.slots: dict[str, Slot] = {}
        self.plain: set[str] = set()
        self.size = 0
        self.type = SelfType(self)
        self._adopt = adopt
        self._getters: dict[str, Routine] = {}
        self._resolved: dict[str, Any] = {}

    def resolve(self, name: str) -> Any:
        name = name.removeprefix(EXACT)
        if name not in self._resolved:
            self._resolved[name] = self._resolve(name)
        return self._resolved[name]

    def _resolve(self, name: str) -> Any:
        value = look_up(self.strategy, name)
        kind = self.shapes[name] = shape_of(value)
        if isinstance(value, property):
            self._getters[name] = self._adopt(value.fget)
            return self._getters[name].result_type(self.type)
        if inspect.isfunction(value):
            is_method = name not in vars(self.strategy) and inspect.getattr_static(self.strategy, name) is value
            return Method(self._adopt(value), self.type) if is_method else self._adopt(value)
        if value is UNSET or value is None:  # a first guess, which an assignment can widen
            kind = types.int64 if value is UNSET else types.Optional(types.int64)
        elif not isinstance(kind, types.Type):
            raise unsupported(f"self.{name} is a {_title(value)}")
        kind = self.wider.get(name, kind)
        self.slots[name] = Slot(kind, self.size, value is UNSET)
        context = cpu_target.target_context
        self.size += FLAG_BYTES + -(-context.get_abi_sizeof(context.get_data_type(kind)) // 8) * 8
        return kind

    def is_plain_parameter(self, name: str) -> bool:
        """Whether it is a parameter that holds one of Python's own numbers. The program then counts on that."""
        if name in parameter_names(type(self.strategy)) and type(look_up(self.strategy, name)) in (int, float, bool):
            self.plain.add(name)
        return name in self.plain

    def accept(self, name: str, kind: Any, place: Any) -> bool:
        """Whether a slot can hold what is assigned to it without loss. If a wider one could, that is noted."""
        if name not in self.slots or any(
            isinstance(part, types.List | types.Opaque) and part != types.none for part in parts(kind)
        ):
            raise unsupported(f"self.{name} is assigned a {kind}", place)
        slot = self.slots[name]
        slot.written = True
        unified = _unified(self.wider.get(name, slot.kind), kind)
        if unified is None and name not in self.wider and self.shapes[name] in (UNSET, types.none):
            unified = kind if slot.may_be_unset else types.Optional(kind)
        if unified is None:
            raise unsupported(f"self.{name} changes from {slot.kind} to {kind}", place)
        if unified != slot.kind:
            self.wider[name] = unified
        return bool(unified == slot.kind)

    def emit_read(self, context: Any, builder: Any, pointer: Any, name: str) -> Any:
        if name in self._getters:
            return self._getters[name].emit(context, builder, (self.type,), (pointer,))
        if name not in self.slots:  # a function
            return context.get_dummy_value()
        slot = self.slots[name]
        flag, place = self._places(context, builder, pointer, slot)
        if slot.may_be_unset:
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(flag))):
                context.call_conv.return_user_exc(builder, AttributeError, (name,))
        value = context.data_model_manager[slot.kind].from_data(builder, tagged(builder, builder.load(place), "self"))
        context.nrt.incref(builder, slot.kind, value)
        return value

    def emit_write(self, context: Any, builder: Any, pointer: Any, name: str, value: Any) -> None:
        slot = self.slots[name]
        flag, place = self._places(context, builder, pointer, slot)
        old = context.unpack_value(builder, slot.kind, place)
        context.nrt.incref(builder, slot.kind, value)
        context.pack_value(builder, slot.kind, value, place)
        context.nrt.decref(builder, slot.kind, old)
        if slot.may_be_unset:
            builder.store(cgutils.intp_t(1), flag)

    @staticmethod
    def _places(context: Any, builder: Any, pointer: Any, slot: Slot) -> tuple[Any, Any]:
        start = builder.add(builder.ptrtoint(pointer, cgutils.intp_t), cgutils.intp_t(slot.offset))
        value = builder.add(start, cgutils.intp_t(FLAG_BYTES))
        return place_of(context, builder, start, types.int64), place_of(context, builder, value, slot.kind)


def _unified(one: Any, other: Any) -> Any:
    """The type that holds the values of both, or None. Numba itself leaves named tuples out."""
    if isinstance(one, types.BaseNamedTuple) and one.instance_class is getattr(other, "instance_class", None):
        fields = list(map(_unified, one, other))
        return None if None in fields else types.BaseTuple.from_types(fields, one.instance_class)
    return cpu_target.typing_context.unify_pairs(one, other)


def _title(value: Any) -> str:
    if hasattr(value, "dtype"):
        return f"{type(value).__name__} of {value.dtype}"
    return type(value).__name__


class SelfType(types.Type):  # type: ignore[misc]
    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        super().__init__(f"self{next(_SERIAL)}")


register_model(SelfType)(models.OpaqueModel)


@infer_getattr
class _SelfAttributes(AttributeTemplate):  # type: ignore[misc]
    key = SelfType

    def generic_resolve(self, owner: SelfType, name: str) -> Any:
        return owner.slots.resolve(name)


@lower_getattr_generic(SelfType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, owner: SelfType, pointer: Any, name: str) -> Any:
    return owner.slots.emit_read(context, builder, pointer, name.removeprefix(EXACT))


@lower_setattr_generic(SelfType)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    signature.args[0].slots.emit_write(context, builder, values[0], name, values[1])

"""Attributes, and making objects: of users' plain classes, dataclasses, named tuples and enums."""

import abc
import dataclasses
import enum
import functools
import inspect
import logging
import operator
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from tapewalk.engine.compiler.inference import holds_data
from tapewalk.engine.compiler.kinds import (
    ISO_WEEK,
    NONE,
    UNSET,
    Constant,
    Foreign,
    Instance,
    Key,
    Method,
    Same,
    class_attribute,
    is_library,
    is_named_tuple,
    is_plain_class,
    key_of,
)
from tapewalk.engine.compiler.library.primitives import fail
from tapewalk.engine.compiler.rules import EACH, PURE_METHODS, RULES, emits
from tapewalk.engine.compiler.values import Value
from tapewalk.engine.market import Market

Missing = Callable[[], Any]  # what to do if there is no such attribute


class Super:
    """The family of what `super()` gives."""


def bound(emitter: Any, function: Any, owner: Value) -> Any:
    """A method: a user's function, or the name of a rule."""
    return emitter.record([owner], Key(Method, Method, function if isinstance(function, str) else Same(function)))


_DECORATORS = (property, staticmethod, classmethod, functools.cached_property)


def _descriptor(cls: type, name: str, after: type | None) -> Any:
    """What a class holds under a name, unless that is mere data. A decorator is given with its function."""
    found = class_attribute(cls, name, after)
    if isinstance(found, _DECORATORS):
        functions = (getattr(found, part, None) for part in ("fget", "__func__", "func"))
        return type(found), next(each for each in functions if each), getattr(found, "fset", None)
    return None if holds_data(found, name) else (type(found), found, None)


def _static(emitter: Any, cls: type, name: str, after: type | None = None) -> tuple[Any, Any, Any]:
    found = emitter.outside((cls, name, after), partial(_descriptor, cls, name, after))
    if not found.is_constant:
        emitter.refuse(f".{name} is a descriptor that only Python can run")
    return found.constant or (None, None, None)


def _from_class(
    emitter: Any, cls: type, name: str, owner: Value | None, missing: Missing, after: type | None = None
) -> Any:
    sort, function, _ = _static(emitter, cls, name, after)
    if sort is staticmethod or (sort in (types.FunctionType, types.WrapperDescriptorType) and owner is None):
        return emitter.constant(function)
    if sort is classmethod or sort in (types.FunctionType, types.WrapperDescriptorType):
        return bound(emitter, function, emitter.constant(cls) if sort is classmethod else owner)  # type: ignore[arg-type]
    if sort is property and owner is not None:
        return emitter.call(function, owner)
    if sort is functools.cached_property and owner is not None and owner.family is Instance:
        emitter.set_field(owner, name, value := emitter.call(function, owner))
        return value
    if sort is not None:
        emitter.refuse_operation()
    if hasattr(type(class_attribute(cls, name, after)), "__get__"):  # one of `__slots__`, and not set
        return missing()
    value = emitter.outside((cls, name, after, "value"), partial(class_attribute, cls, name, after))
    return missing() if value.constant is UNSET else value


def _of_instance(emitter: Any, owner: Value, name: str, missing: Missing) -> Any:
    cls = owner.key.cls
    if name.startswith("__") and not inspect.isfunction(class_attribute(cls, name)):
        emitter.refuse_operation()
    if _static(emitter, cls, name)[0] is property:
        return _from_class(emitter, cls, name, owner, missing)
    value = emitter.field(owner, name)
    if all(kind.key != key_of(UNSET) for kind in value.kinds):
        return value
    is_unset = value.constant is UNSET or emitter.code.op(f"icmp eq i64 {value.tag}, 0")
    return emitter.branch(
        is_unset, partial(_from_class, emitter, cls, name, owner, missing), partial(emitter.without_unset, value, "")
    )


def _of_constant(emitter: Any, owner: Value, name: str, missing: Missing) -> Any:
    value = owner.constant
    if isinstance(value, logging.Logger | np.ufunc):
        return _by_rule(emitter, owner, name)
    if name == "__name__" or (isinstance(value, enum.Enum) and name in ("name", "value")):
        return emitter.outside((id(value), name), partial(getattr, value, name, UNSET))
    if isinstance(value, enum.EnumType) and name in value.__members__:
        return emitter.constant(value[name])
    if isinstance(value, type) and (value is object or not is_library(value)):
        return _from_class(emitter, value, name, None, missing)
    if isinstance(value, enum.Enum):
        return _from_class(emitter, type(value), name, owner, emitter.refuse_operation)
    if not isinstance(value, types.ModuleType | type):
        emitter.refuse_operation()
    found = emitter.outside((id(value), name), partial(getattr, value, name, UNSET))
    return missing() if found.constant is UNSET else found


def _by_rule(emitter: Any, owner: Value, name: str) -> Any:
    family = owner.kind.family
    if any(rule.takes(0, family) for rule in RULES.get(f".{name}", ())):
        return emitter.call(f".{name}", owner)
    if any(rule.takes(0, family) for rule in RULES.get(name, ())) or name in PURE_METHODS.get(family, ()):
        return bound(emitter, name, owner)
    return emitter.refuse_operation()


def _attribute(emitter: Any, owner: Value, name: str, missing: Missing) -> Any:
    cls = owner.key.cls
    if name == "__class__" and owner.family not in (Foreign, Super, Method):
        return emitter.call(type, owner)
    if owner.family is Instance:
        return _of_instance(emitter, owner, name, missing)
    if owner.family in (Constant, enum.Enum):
        return _of_constant(emitter, owner, name, missing)
    if owner.family is Super:
        after, this = owner.parts
        return _from_class(emitter, this.key.cls, name, this, missing, after)
    if owner.family is NONE and not hasattr(None, name):
        return missing()
    if owner.family is tuple and cls is not tuple:
        fields = ("year", "week", "weekday") if cls is ISO_WEEK else cls._fields  # type: ignore[attr-defined]
        if name in fields:
            return emitter.field(owner, fields.index(name))
        if name in vars(cls) and not name.startswith("_"):
            return _from_class(emitter, cls, name, owner, missing)
    if any(rule.takes(0, owner.kind.family) for rule in RULES["__getattr__"]):
        return emitter.call("__getattr__", owner, emitter.constant(name))
    return _by_rule(emitter, owner, name)


def _name(emitter: Any, name: Value) -> str:
    return name.constant if isinstance(name.constant, str) else str(emitter.refuse("an attribute's name is computed"))


def _named_series(owner: Any, name: str) -> Any:
    if name == "close" or name == "open":
        return owner.close if name == "close" else owner.open
    if name == "high" or name == "low":
        return owner.high if name == "high" else owner.low
    return owner.volume if name == "volume" else fail("an attribute's name is computed")


@emits(operator.itemgetter)
def _item_getter(emitter: Any, key: Value, /) -> Any:
    return bound(emitter, _item_of, key)


def _item_of(key: Any, items: Any) -> Any:
    return items[key]


@emits(getattr, EACH, EACH, lazy=True)
def _getattr(emitter: Any, owner: Value, name: Value, default: Value | None = None, /) -> Any:
    if owner.family is Market and name.family is str and not name.is_constant and default is None:
        return emitter.call(_named_series, owner, name)
    text = _name(emitter, name)
    return _attribute(emitter, owner, text, lambda: default or emitter.fail(f"there is no attribute {text}"))


@emits(hasattr, Instance)
def _hasattr(emitter: Any, owner: Value, name: Value, /) -> Any:
    absent = emitter.constant(UNSET)
    found = _attribute(emitter, owner, _name(emitter, name), lambda: absent)
    return emitter.split(found, lambda each: emitter.constant(each.constant is not UNSET))


@emits(object.__setattr__, Instance)
def _set_directly(emitter: Any, owner: Value, name: Value, value: Value, /) -> Any:
    cls, text = owner.key.cls, _name(emitter, name)
    sort, _, setter = _static(emitter, cls, text)
    if sort is property:
        return emitter.call(setter, owner, value) if setter else emitter.fail(f"{text} has no setter")
    if text.startswith("__") or not (
        cls.__dictoffset__ or type(class_attribute(cls, text)) is types.MemberDescriptorType
    ):
        emitter.refuse(f"it sets .{text}, for which a {cls.__name__} has no place")
    emitter.set_field(owner, text, value)
    return emitter.constant(None)


@emits(setattr, Instance, lazy=True)
def _setattr(emitter: Any, owner: Value, name: Value, value: Value, /) -> Any:
    cls = owner.key.cls
    setter = _static(emitter, cls, "__setattr__")[1]
    return emitter.call(object.__setattr__ if cls is types.SimpleNamespace else setter, owner, name, value)


@emits(super, Constant, Instance)
def _super(emitter: Any, after: Value, this: Value, /) -> Any:
    if after.constant not in this.key.cls.__mro__:
        emitter.fail("super is given another class")
    return emitter.make(Super, "", (after.constant, this))


@emits(object.__init__, Instance)
def _init_nothing(emitter: Any, _: Value, /) -> Any:
    return emitter.constant(None)


def _class_of(emitter: Any, value: Value) -> type:
    if value.family is not Foreign and (
        value.key.cls.__module__.startswith("tapewalk.engine.compiler") or value.family is types.GeneratorType
    ):
        emitter.refuse_operation()
    return value.key.cls


@emits(type, EACH, lazy=True)
def _type(emitter: Any, value: Value, /) -> Any:
    return emitter.constant(_class_of(emitter, value))


@emits(isinstance, EACH, EACH, lazy=True)
def _isinstance(emitter: Any, value: Value, classes: Value, /) -> Any:
    def flattened(given: Any) -> list[Any]:
        parts = (
            given
            if isinstance(given, tuple)
            else getattr(given, "__args__", None)
            if isinstance(given, types.UnionType)
            else None
        )
        return [given] if parts is None else [each for part in parts for each in flattened(part)]

    known = flattened(classes.constant)
    if not all(
        isinstance(each, type) and (type(each) in (type, abc.ABCMeta, enum.EnumType) or is_library(each))
        for each in known
    ):
        emitter.refuse_operation()
    return emitter.constant(issubclass(_class_of(emitter, value), tuple(known)))


@emits(callable, (Constant, NONE))
def _callable(emitter: Any, value: Value, /) -> Any:
    return emitter.constant(callable(value.constant))


@emits("_replace", tuple)
def _replace(emitter: Any, record: Value, /, **changes: Value) -> Any:
    fields = getattr(record.key.cls, "_fields", ())
    if not fields or not changes.keys() <= set(fields):
        emitter.fail("_replace is given an unknown field")
    return emitter.record(
        [changes.get(name, part) for name, part in zip(fields, emitter.parts(record), strict=True)], record.key
    )


@emits(dataclasses.replace, Instance)
def _replace_fields(emitter: Any, old: Value, /, **changes: Value) -> Any:
    fields = getattr(old.key.cls, "__dataclass_fields__", {})
    if (
        not fields
        or len(fields) != len(dataclasses.fields(old.key.cls))
        or not all(each.init for each in fields.values())
    ):
        emitter.refuse_operation()
    kept = {name: emitter.attribute(old, name) for name in fields if name not in changes}
    return construct(emitter, old.key.cls, [], changes | kept)


def _member_with(members: Any, value: Any) -> Any:
    return next(member for member in members if member.value == value)


def construct(emitter: Any, cls: Any, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
    if issubclass(cls, BaseException):
        emitter.fail(f"it raises {cls.__name__}")
    if issubclass(cls, enum.Enum) and len(arguments) == 1 and not keywords:
        return cast(Value, emitter.call(_member_with, emitter.constant(tuple(cls)), *arguments))
    if is_named_tuple(cls):
        record: Value = emitter.record(
            _fields_given(emitter, cls, arguments, keywords), Key(tuple, cls, len(cls._fields))
        )
        return record
    if not is_plain_class(cls) or inspect.isabstract(cls) or (cls is types.SimpleNamespace and arguments):
        emitter.refuse(f"it calls {cls.__name__}")
    made = _new_instance(emitter, cls)
    if cls is types.SimpleNamespace:
        for name, value in keywords.items():
            emitter.set_field(made, name, value)
    else:
        done = emitter.call(_static(emitter, cls, "__init__")[1], made, *arguments, **keywords)
        emitter.split(done, lambda each: each if each.family is NONE else emitter.fail("__init__ returns a value"))
    return made


def _fields_given(emitter: Any, cls: Any, arguments: Sequence[Value], keywords: dict[str, Value]) -> list[Value]:
    rest = cls._fields[len(arguments) :]
    if (
        len(arguments) > len(cls._fields)
        or not keywords.keys() <= set(rest)
        or set(rest) - keywords.keys() - cls._field_defaults.keys()
    ):
        emitter.fail(f"{cls.__name__} is given the wrong fields")
    return [
        *arguments,
        *(keywords.get(name) or emitter.outside((cls, name), partial(cls._field_defaults.get, name)) for name in rest),
    ]


def _new_instance(emitter: Any, cls: type) -> Value:
    kind, unset = emitter.inference.kind(Key(Instance, cls)), emitter.constant(UNSET)
    kind.is_made_in_hooks = True
    made: Value = emitter.of_kind(kind, emitter.allocate(2 * len(kind.slots) + 1))
    for name in list(kind.slots):
        emitter.set_field(made, name, unset)
    return made

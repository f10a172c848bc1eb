"""Copies of the user's functions in which library functions that take no stand-ins are replaced by their rules."""

import builtins
import functools
import sys
import types
from typing import Any

from tapewalk.common.user_code import catches_errors, is_users
from tapewalk.engine.attributes import is_plain
from tapewalk.engine.copying import own_classes
from tapewalk.runner.lookahead.proof.libraries import rule_for, stand_in_among
from tapewalk.runner.lookahead.proof.stand_in import Proof, Rule, is_stand_in

_OF_CHANCE = ("random", "numpy.random", "secrets")  # a proof must leave their numbers to the real run


class Replacement:
    """A function, or a class, that follows its rule when it is given stand-ins."""

    def __init__(self, real: Any, rule: Rule) -> None:
        self.__wrapped__, self._rule = real, rule

    def __call__(self, *values: Any, **named: Any) -> Any:
        some = stand_in_among((*values, *named.values()))
        return self.__wrapped__(*values, **named) if some is None else self._rule(some, *values, **named)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["__wrapped__"], name)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.__wrapped__)


class Module(types.ModuleType):
    def __init__(self, real: types.ModuleType, rebinder: "Rebinder") -> None:
        vars(self).update(__name__=real.__name__, _real=real, _rebinder=rebinder)

    def __getattr__(self, name: str) -> Any:
        return self._rebinder.swapped(getattr(self._real, name))


class Scope(dict[str, Any]):
    """A module's globals, each replaced when it is first read. What the code assigns stays here."""

    def __init__(self, real: dict[str, Any], rebinder: "Rebinder") -> None:
        self._real, self._rebinder = real, rebinder
        self.update({name: real[name] for name in ("__name__", "__package__", "__spec__") if name in real})
        self["__builtins__"] = {"__import__": rebinder.imported, "__build_class__": builtins.__build_class__}

    def __missing__(self, name: str) -> Any:
        if name == "super":
            return functools.partial(_Parent, self._rebinder)
        self[name] = self._rebinder.swapped(self._real[name] if name in self._real else vars(builtins)[name])
        return self[name]


class Rebinder:
    """Code that it does not reach gets the stand-ins all the same, so that can only end the proof."""

    def __init__(self, proof: Proof) -> None:
        self._proof = proof
        self._scopes: dict[int, Scope] = {}
        self._functions: dict[types.FunctionType, types.FunctionType] = {}

    def imported(self, *values: Any, **named: Any) -> Any:
        return self.swapped(builtins.__import__(*values, **named))

    def swapped(self, value: Any) -> Any:
        kind: type = type(value)
        if is_plain(kind) or is_stand_in(value):
            return value
        if kind is dict:  # it may be a cache, in which no stand-in must be left
            return dict(value)
        if isinstance(value, types.ModuleType):
            self._proof.require(value.__name__ not in _OF_CHANCE)
            return Module(value, self)
        if not callable(value):
            return value
        if (rule := rule_for(value)) is not None:
            return Replacement(value, rule)
        return self.function(value) if kind is types.FunctionType and _is_open(value) else value

    def function(self, real: types.FunctionType) -> types.FunctionType:
        if real in self._functions:
            return self._functions[real]
        self._proof.require(not catches_errors(real.__code__))
        if id(real.__globals__) not in self._scopes:
            self._scopes[id(real.__globals__)] = Scope(real.__globals__, self)
        cells = tuple(types.CellType() for _ in real.__closure__ or ())
        twin = types.FunctionType(real.__code__, self._scopes[id(real.__globals__)], None, real.__defaults__, cells)
        twin.__kwdefaults__ = real.__kwdefaults__
        self._functions[real] = twin
        for name, cell, original in zip(real.__code__.co_freevars, cells, real.__closure__ or (), strict=True):
            if original != types.CellType():
                cell.cell_contents = (
                    original.cell_contents if name == "__class__" else self.swapped(original.cell_contents)
                )
        return twin

    def methods(self, holder: Any) -> dict[str, Any]:
        """An object's methods, rebound, to be put among its attributes."""
        found: dict[str, Any] = {}
        for base in own_classes(type(holder)):
            found |= vars(base)
        kinds = types.FunctionType, staticmethod
        found = {name: member for name, member in found.items() if type(member) in kinds and name[:2] != "__"}
        return {name: _Method(member, holder, self) for name, member in found.items() if name not in vars(holder)}


class _Method:
    """Rebound only if it is called."""

    def __init__(self, member: Any, holder: Any, rebinder: Rebinder) -> None:
        self._member, self._holder, self._rebinder = member, holder, rebinder

    def __call__(self, *values: Any, **named: Any) -> Any:
        if type(self._member) is staticmethod:
            return self._rebinder.swapped(self._member.__func__)(*values, **named)
        return self._rebinder.function(self._member)(self._holder, *values, **named)


class _Parent:
    """`super()`, whose methods are rebound too."""

    def __init__(self, rebinder: Rebinder, *arguments: Any) -> None:
        caller = sys._getframe(1)
        arguments = arguments or (caller.f_locals["__class__"], caller.f_locals[caller.f_code.co_varnames[0]])
        self._real, self._rebinder = super(*arguments), rebinder

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        member = getattr(own["_real"], name)
        is_rebound = type(member) is types.MethodType and type(member.__func__) is types.FunctionType
        return _Method(member.__func__, member.__self__, own["_rebinder"]) if is_rebound else member


def _is_open(function: types.FunctionType) -> bool:
    return is_users(function.__module__) or function.__module__ is None

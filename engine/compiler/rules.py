"""The list of what compiles: for each operation, the kinds that it takes and how it is done. `library/` fills it in.

An operation is a function, the name of a method, or the name of an attribute after a dot.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from tapewalk.engine.compiler.kinds import Constant

F = TypeVar("F", bound=Callable[..., Any])
Pattern: TypeAlias = type | tuple[type, ...] | None  # of families
ANY: Pattern = None
EACH: Pattern = object  # any, but the rule sees one kind at a time


@dataclass(frozen=True, eq=False)
class Rule:
    patterns: tuple[tuple[type, ...] | None, ...]  # for the first arguments
    body: Callable[..., Any]
    emits: bool  # the body writes code; otherwise it is Python that is compiled in place
    takes_lazy_text: bool
    signature: inspect.Signature

    def takes(self, place: int, family: type) -> bool:
        pattern = self.patterns[place] if place < len(self.patterns) else None
        return pattern is None or family in pattern or EACH in pattern

    def looks_at(self, place: int) -> bool:
        return place < len(self.patterns) and self.patterns[place] is not None


class Operation(Constant):
    """One that only the library uses."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("only compiled code can call this")


RULES: dict[Any, list[Rule]] = {}
# Functions without effects that return new values. Where no rule applies, compiled code has Python call them.
PURE: set[Any] = set()
PURE_METHODS: dict[type, set[str]] = {}
FOLDED: set[Any] = set()  # those that are called while compiling if all their arguments are constants


def _adding(operations: Any, patterns: tuple[Pattern, ...], emits: bool, lazy: bool) -> Callable[[F], F]:
    def add(body: F) -> F:
        families = tuple((each,) if isinstance(each, type) else each for each in patterns)
        for operation in operations if isinstance(operations, list) else [operations or body]:
            RULES.setdefault(operation, []).append(Rule(families, body, emits, lazy, inspect.signature(body)))
        return body

    return add


def rule(operations: Any, *patterns: Pattern, lazy: bool = False) -> Callable[[F], F]:
    """The decorated Python stands for an operation, a list of them, or with None for itself. The first rule wins."""
    return _adding(operations, patterns, False, lazy)


def emits(operations: Any, *patterns: Pattern, lazy: bool = False) -> Callable[[F], F]:
    """Like `rule`, for a function that takes the emitter and the values, and writes the code."""
    return _adding(operations, patterns, True, lazy)


def primitive(*patterns: Pattern, lazy: bool = False) -> Callable[[Callable[..., Any]], Operation]:
    """Make a new operation of a function that writes its code."""

    def define(body: Callable[..., Any]) -> Operation:
        operation = Operation(body.__name__)
        emits(operation, *patterns, lazy=lazy)(body)
        return operation

    return define


def for_each(operations: Any, shared: Callable[..., Any], *patterns: Pattern) -> None:
    """A rule for each operation, which calls `shared` with that operation and then the arguments."""
    for operation in operations:

        def emit(emitter: Any, *arguments: Any, _operation: Any = operation) -> Any:
            if len(arguments) != len(patterns):
                emitter.refuse_operation()
            return emitter.call(shared, emitter.constant(_operation), *arguments)

        emits(operation, *patterns)(emit)

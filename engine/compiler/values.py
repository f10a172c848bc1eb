"""A value while its code is being written."""

from dataclasses import dataclass
from typing import Any

from tapewalk.engine.compiler.inference import Kind
from tapewalk.engine.compiler.kinds import Key

VARIABLE: Any = object()  # in place of a constant


class Unreachable(Exception):
    """The path that was being written has ended: it hands over to Python, or no value can arrive there."""


@dataclass(slots=True, eq=False)
class Value:
    """One of some kinds. `tag` and `word` are operands in LLVM's assembly; with one kind, the tag is a number.

    A value with `parts` is in no memory yet: a tuple's are values, and others describe a closure, a generator or text
    that is still to be formatted.
    """

    kinds: tuple[Kind, ...]
    tag: str
    word: str
    constant: Any = VARIABLE
    parts: Any = None

    @property
    def kind(self) -> Kind:
        (kind,) = self.kinds
        return kind.root

    @property
    def key(self) -> Key:
        return self.kind.key

    @property
    def family(self) -> type | None:
        """None if it has several kinds."""
        return self.kinds[0].family if len(self.kinds) == 1 else None

    @property
    def is_constant(self) -> bool:
        return self.constant is not VARIABLE


@dataclass
class LazyText:
    """The text that a call which cannot fail would give. Lines for a log that is switched off are never formatted."""

    function: Any
    arguments: list[Value]
    keywords: dict[str, Value]

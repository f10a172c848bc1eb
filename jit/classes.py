"""Python classes over structs, whose methods and properties compiled code runs from the same source."""

from collections.abc import Callable
from typing import TypeVar

from tapewalk.jit.backend import native, on_load

T = TypeVar("T")


def facade(**members: type) -> Callable[[type[T]], type[T]]:
    """Let compiled code make and use a class whose `__init__` takes these structs and stores them by these names."""

    def register(cls: type[T]) -> type[T]:
        on_load(lambda: native("classes").register(cls, members))
        return cls

    return register

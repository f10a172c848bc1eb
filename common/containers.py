"""Python's own containers."""

from typing import Any


def rebuilt(like: Any, items: list[Any]) -> Any:
    """A tuple, named tuple or list like another."""
    return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)

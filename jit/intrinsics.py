"""What the loop asks of the machine: calling a hook by its address, laying out branches, and fetching ahead."""

from typing import Any


def call_hook(address: int, strategy: int, state: Any) -> None:
    raise NotImplementedError("only compiled code calls compiled hooks")


def prefetch(cells: Any, row: int) -> None:
    """Start to bring a value into the processor's cache. The row may lie beyond the cells' end."""


def rarely(condition: bool) -> bool:
    """Marks the branch that a quiet candle does not take, so that its code lies out of the way."""
    return condition

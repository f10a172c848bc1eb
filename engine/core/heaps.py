"""A binary heap of orders by priority."""

from tapewalk.engine.core.state import BookEntry
from tapewalk.jit.functions import routine
from tapewalk.jit.structs import Vector, append


@routine
def _precedes(priority: float, order: int, other: BookEntry) -> bool:
    return priority < other.priority or (priority == other.priority and order < other.order)


@routine
def _write(entry: BookEntry, priority: float, order: int) -> None:
    entry.priority = priority
    entry.order = order


@routine
def push(heap: Vector[BookEntry], priority: float, order: int) -> None:
    place = heap.count
    append(heap)
    while place > 0 and _precedes(priority, order, heap[(place - 1) >> 1]):
        parent = heap[(place - 1) >> 1]
        _write(heap[place], parent.priority, parent.order)
        place = (place - 1) >> 1
    _write(heap[place], priority, order)


@routine
def pop(heap: Vector[BookEntry]) -> int:
    """Remove the order of lowest priority, the earliest among equals."""
    first = heap[0].order
    heap.count -= 1
    priority, order = heap[heap.count].priority, heap[heap.count].order
    place = 0
    while 2 * place + 1 < heap.count:
        child = 2 * place + 1
        if child + 1 < heap.count and _precedes(heap[child + 1].priority, heap[child + 1].order, heap[child]):
            child += 1
        if _precedes(priority, order, heap[child]):
            break
        _write(heap[place], heap[child].priority, heap[child].order)
        place = child
    _write(heap[place], priority, order)
    return first

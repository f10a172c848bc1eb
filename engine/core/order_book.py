"""Where orders rest: a heap per asset, kind and side, so that a candle looks only at the orders it can reach.

A cancelled or expired order keeps its ticket until that comes to the top.
"""

from tapewalk.engine.core.state import (
    AT_CLOSE,
    BOOKS,
    CANCELLED,
    LIMIT,
    MARKET,
    NO_ORDER,
    OPEN,
    STOP,
    Asset,
    BookEntry,
    Order,
    State,
)
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import Vector, append


@routine
def is_open(state: State, order: Order) -> bool:
    return order.status == OPEN and state.assets[order.asset].seen < order.deadline


@routine
def cancel(state: State, order_id: int) -> None:
    if is_open(state, state.orders[order_id]):
        state.orders[order_id].status = CANCELLED


@deferred
def cancel_siblings(state: State, order_id: int) -> None:
    """Cancel the orders that one is linked to by `oco`, and undo their ring."""
    order = state.orders[order_id]
    sibling, order.sibling = order.sibling, NO_ORDER
    while sibling != NO_ORDER and sibling != order_id:
        cancel(state, sibling)
        other = state.orders[sibling]
        sibling, other.sibling = other.sibling, NO_ORDER


@routine
def _precedes(priority: float, order: int, other: BookEntry) -> bool:
    return priority < other.priority or (priority == other.priority and order < other.order)


@routine
def _write(ticket: BookEntry, priority: float, order: int) -> None:
    ticket.priority = priority
    ticket.order = order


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


@routine
def _book(state: State, asset: Asset, kind: int, side: float) -> Vector[BookEntry]:
    return state.books[BOOKS * asset.number + 2 * kind + (side < 0)].tickets


@routine(inline=True)
def has_tickets(state: State, asset: Asset, kind: int, side: float) -> bool:
    return _book(state, asset, kind, side).count > 0


@routine(inline=False)
def rest(state: State, order_id: int) -> None:
    """Put an order in its book, behind those that a moving price meets first."""
    order = state.orders[order_id]
    asset = state.assets[order.asset]
    priority = order.side * order.stop if order.kind == STOP else -order.side * order.limit
    push(_book(state, asset, order.kind, order.side), priority, order_id)
    asset.tickets += 1
    asset.waiting += order.kind == MARKET
    state.closing |= order.kind == AT_CLOSE


@routine(inline=False)
def take(state: State, asset: Asset, kind: int, side: float) -> int:
    """Remove the order at the head of a book."""
    asset.tickets -= 1
    asset.waiting -= kind == MARKET
    return pop(_book(state, asset, kind, side))


@routine(inline=False)
def head(state: State, asset: Asset, kind: int, side: float) -> int:
    """The first open order of a book, or NO_ORDER."""
    book = _book(state, asset, kind, side)
    while book.count > 0:
        if is_open(state, state.orders[book[0].order]):
            return book[0].order
        take(state, asset, kind, side)
    return NO_ORDER


@routine
def nearest_level(state: State, asset: Asset, kind: int, side: float) -> float:
    """The price of the first order in a book of limits or of stops, or 0."""
    order_id = head(state, asset, kind, side) if has_tickets(state, asset, kind, side) else NO_ORDER
    if order_id == NO_ORDER:
        return 0.0
    return state.orders[order_id].limit if kind == LIMIT else state.orders[order_id].stop

"""Where orders rest: a heap per asset, kind and side, so that a candle looks only at the orders it can reach.

A cancelled or expired order keeps its entry until that comes to the top.
"""

import math

from tapewalk.engine.core.codes import (
    AT_CLOSE,
    BOOKS,
    BY_OCO,
    EPSILON,
    EXIT_LIMIT,
    EXIT_STOP,
    EXPIRED,
    LIMIT,
    MARKET,
    NO_ORDER,
    NOTHING_TO_REDUCE,
    OPEN,
    POSITION_CLOSED,
    STOP,
    TARGET,
)
from tapewalk.engine.core.heaps import pop, push
from tapewalk.engine.core.state import Asset, BookEntry, Order, State
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import Vector


@routine
def is_unexpired(state: State, order: Order) -> bool:
    return order.status == OPEN and state.assets[order.asset].seen < order.deadline


@routine(inline=False)
def _awaits_an_entry(state: State, order: Order) -> bool:
    """Whether a target or an order of the other side, placed before this one in its candle, may still fill."""
    target = state.orders[order.asset]
    is_earlier = target.candle == order.candle and target.placed < order.placed
    if target.status == OPEN and is_earlier and target.asked * order.side < 0:
        return True
    other = order
    while other.older != NO_ORDER and state.orders[other.older].candle == order.candle:
        other = state.orders[other.older]
        if other.side != order.side and not other.reduce_only and is_unexpired(state, other):
            return True
    return False


@routine
def fate_of(state: State, order: Order) -> int:
    """Its status, of which two are found only by looking: expiry, and waiting for an entry that cannot come."""
    if order.status != OPEN:
        return order.status
    if not is_unexpired(state, order):
        return EXPIRED
    return NOTHING_TO_REDUCE if rarely(order.is_dormant) and not _awaits_an_entry(state, order) else OPEN


@routine
def is_open(state: State, order: Order) -> bool:
    return fate_of(state, order) == OPEN


@routine
def cancel(state: State, order_id: int, fate: int) -> None:
    if is_open(state, state.orders[order_id]):
        state.orders[order_id].status = fate


@routine
def cancel_all(state: State, asset: Asset, fate: int) -> None:
    while asset.newest_order != NO_ORDER:
        cancel(state, asset.newest_order, fate)
        asset.newest_order = state.orders[asset.newest_order].older
    cancel(state, asset.number, fate)


@routine(inline=False)
def drop_finished(state: State, asset: Asset) -> None:
    """Leave only the open orders in an asset's list."""
    order_id, last = asset.newest_order, NO_ORDER
    asset.newest_order = NO_ORDER
    while order_id != NO_ORDER:
        order = state.orders[order_id]
        order.status = fate_of(state, order)
        if order.status == OPEN:
            if last == NO_ORDER:
                asset.newest_order = order_id
            else:
                state.orders[last].older = order_id
            last = order_id
        order_id = order.older
    if last != NO_ORDER:
        state.orders[last].older = NO_ORDER


@deferred
def cancel_siblings(state: State, order_id: int) -> None:
    """Cancel the orders that one is linked to by `oco`, and undo their ring."""
    order = state.orders[order_id]
    sibling, order.sibling = order.sibling, NO_ORDER
    while sibling != NO_ORDER and sibling != order_id:
        cancel(state, sibling, BY_OCO)
        other = state.orders[sibling]
        sibling, other.sibling = other.sibling, NO_ORDER


@routine
def add_reducer(state: State, asset: Asset, order_id: int) -> None:
    """Note that an order is against the position, so that it can end with it."""
    order = state.orders[order_id]
    order.may_reduce, order.fits_position = False, order.units <= abs(asset.position) * (1 + EPSILON)
    order.next_reducer, asset.newest_reducer = asset.newest_reducer, order_id


@deferred
def cancel_reducers(state: State, asset: Asset, closed: float, by_exit: bool) -> None:
    """A position has closed. Reduce-only orders end with it; after an exit, so does all that was to reduce it."""
    while asset.newest_reducer != NO_ORDER:
        order = state.orders[asset.newest_reducer]
        if order.reduce_only or (by_exit and (order.fits_position or order.units <= abs(closed) * (1 + EPSILON))):
            cancel(state, asset.newest_reducer, POSITION_CLOSED)
        asset.newest_reducer = order.next_reducer
    target = state.orders[asset.number]
    if by_exit and target.units * closed > 0 and abs(target.units) < abs(closed):
        cancel(state, asset.number, POSITION_CLOSED)


@routine
def book_of(state: State, asset: Asset, book: int, side: float) -> Vector[BookEntry]:
    return state.books[BOOKS * asset.number + 2 * book + (side < 0)].entries


@routine(inline=True)
def has_entries(state: State, asset: Asset, book: int, side: float) -> bool:
    return book_of(state, asset, book, side).count > 0


@routine
def _count_entries(asset: Asset, book: int, change: int) -> None:
    asset.entries += change
    asset.market_entries += change * (book == MARKET)
    asset.exit_entries += change * (book >= EXIT_LIMIT)


@routine(inline=False)
def rest(state: State, order_id: int) -> None:
    """Put an order in its book, behind those that a moving price meets first."""
    order = state.orders[order_id]
    asset, book, priority = state.assets[order.asset], order.kind, 0.0
    if order.kind == STOP:
        book, priority = EXIT_STOP if order.reduce_only else STOP, order.side * order.stop
    elif order.kind == LIMIT:
        book, priority = EXIT_LIMIT if order.reduce_only else LIMIT, -order.side * order.limit
    push(book_of(state, asset, book, order.side), priority, order_id)
    _count_entries(asset, book, 1)
    state.closing |= book == AT_CLOSE


@routine
def rest_remainder(state: State, order_id: int) -> None:
    """Return what is left of a triggered order to the books. A stop has become a limit or a market order."""
    order = state.orders[order_id]
    if order.status == OPEN and order.kind < TARGET:
        if order.kind == STOP:
            order.kind = MARKET if math.isnan(order.limit) else LIMIT
        rest(state, order_id)


@routine(inline=False)
def take(state: State, asset: Asset, book: int, side: float) -> int:
    """Remove the order at the head of a book."""
    _count_entries(asset, book, -1)
    return pop(book_of(state, asset, book, side))


@routine(inline=False)
def head(state: State, asset: Asset, book: int, side: float) -> int:
    """The first open order of a book, or NO_ORDER."""
    entries = book_of(state, asset, book, side)
    while entries.count > 0:
        if is_unexpired(state, state.orders[entries[0].order]):
            return entries[0].order
        take(state, asset, book, side)
    return NO_ORDER


@routine
def nearest_level(state: State, asset: Asset, book: int, side: float) -> float:
    """The price of the first order in a book of limits or of stops, or NaN."""
    order_id = head(state, asset, book, side) if has_entries(state, asset, book, side) else NO_ORDER
    if order_id == NO_ORDER:
        return math.nan
    order = state.orders[order_id]
    return order.limit if order.kind == LIMIT else order.stop

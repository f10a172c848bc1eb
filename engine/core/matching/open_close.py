"""Settling all orders that are due at one moment, across all assets: an open, a close, or a deciding close."""

import math

from tapewalk.engine.core.codes import AT_CLOSE, FILLED, LIMIT, MARKET, NO_ORDER, OPEN, STOP, TARGET, WEIGHT
from tapewalk.engine.core.exits import has_exits
from tapewalk.engine.core.fills import close_if_past_exit, fill_order, liquidity, reduce_position, remainder
from tapewalk.engine.core.heaps import pop, push
from tapewalk.engine.core.ledger import revalue
from tapewalk.engine.core.margin import enforce_margin, liquidate_isolated
from tapewalk.engine.core.order_book import has_entries, head, rest_remainder, take
from tapewalk.engine.core.prices import quote_for
from tapewalk.engine.core.sizing import SMALLEST_CUT, log_cut, size_weights
from tapewalk.engine.core.state import Asset, State
from tapewalk.engine.core.tolerances import crosses, touches
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append

AT_THE_OPEN, AT_THE_CLOSE, AT_THE_DECISION = range(3)


@routine
def _make_due(state: State, order_id: int) -> None:
    entry = append(state.due)
    entry.priority, entry.order = state.orders[order_id].placed, order_id


@deferred
def _sort_due(state: State) -> None:
    for turn in range(state.due.count):
        push(state.queue, state.due[turn].priority, state.due[turn].order)
    for turn in range(state.due.count):
        state.due[turn].order = pop(state.queue)


@routine(inline=False)
def _call_book(state: State, asset: Asset, kind: int, side: float) -> None:
    """Queue the orders of one book that the present price sets off, as far as the volume cap could fill them."""
    room = math.inf if kind == STOP else liquidity(asset)  # a stop triggers whether or not it can fill
    price = quote_for(asset, side)
    while room > 0:
        order_id = head(state, asset, kind, side)
        if order_id == NO_ORDER:
            return
        order = state.orders[order_id]
        if kind == STOP and not touches(price, order.stop, side):
            return
        if kind == LIMIT and not crosses(state, price, order.limit, -side):
            return
        take(state, asset, kind, side)
        if kind == STOP and not math.isnan(order.limit):
            rest_remainder(state, order_id)  # a limit from now on; that book is called next
        else:
            _make_due(state, order_id)
            room -= abs(remainder(asset, order))


@deferred
def _call_books(state: State, asset: Asset, moment: int) -> None:
    at_market = AT_CLOSE if moment == AT_THE_CLOSE else MARKET
    for side in (1.0, -1.0):
        for kind in (at_market, STOP, LIMIT):
            if has_entries(state, asset, kind, side) and (kind == at_market or moment == AT_THE_OPEN):
                _call_book(state, asset, kind, side)


@routine(inline=True)
def _call_orders(state: State, moment: int) -> tuple[int, bool]:
    """Fill `state.due`, in the order of placing. Says how many are weights, and whether any asset has exits."""
    weights, exits, state.due.count = 0, False, 0
    for number in range(state.assets.count):
        asset, target = state.assets[number], state.orders[number]
        asset.held_back = False
        if not asset.tradable:
            continue
        if target.status == OPEN and moment != AT_THE_CLOSE:
            _make_due(state, number)
            weights += target.kind == WEIGHT
        exits |= has_exits(asset)
        if asset.entries > 0:
            _call_books(state, asset, moment)
    for turn in range(1, state.due.count):
        if state.due[turn].priority < state.due[turn - 1].priority:
            _sort_due(state)
            break
    return weights, exits


@routine(inline=False)
def _reduce(state: State, order_id: int) -> None:
    reduce_position(state, order_id, False)


@routine
def _reduce_at_market(state: State, is_sized: bool) -> None:
    """Fill the reducing part of market orders. A weight waits to be sized, and its asset's later orders with it."""
    for turn in range(state.due.count):
        order_id = state.due[turn].order
        order = state.orders[order_id]
        target = state.orders[order.asset]
        waits = not is_sized and target.kind == WEIGHT and target.status == OPEN and target.placed <= order.placed
        if order.status != OPEN or LIMIT <= order.kind <= STOP or waits:
            continue
        asset = state.assets[order.asset]
        if remainder(asset, order) * asset.position < 0:
            _reduce(state, order_id)
        if order.kind < TARGET:
            asset.held_back |= order.status == OPEN
        elif order.status <= FILLED:
            # A target that is met is done, and does not undo an exit at this open; unless an earlier order is due.
            order.status = FILLED if remainder(asset, order) == 0 and not asset.held_back else OPEN


@routine(inline=True)
def hold_auction(state: State, moment: int) -> None:
    revalue(state, moment == AT_THE_OPEN)
    if moment != AT_THE_CLOSE and _is_lone_target(state):
        fill_order(state, 0)
    else:
        _settle_in_turn(state, moment)


@routine
def _is_lone_target(state: State) -> bool:
    """The commonest case, in which there is nothing to put in order."""
    asset, target, rules = state.assets[0], state.orders[0], state.rules
    is_alone = state.assets.count == 1 and asset.entries == 0 and not asset.exits.is_set and asset.tradable
    is_safe = rules.maintenance_margin == 0 and not rules.is_isolated and state.account.equity > 0
    return is_alone and is_safe and target.kind == TARGET


@deferred
def _settle_in_turn(state: State, moment: int) -> None:
    """Reducing market orders, exits, other reducing orders, adding orders; each as placed."""
    if rarely(state.rules.is_isolated):
        liquidate_isolated(state)
    weights, exits = _call_orders(state, moment)
    if weights < state.due.count:
        _reduce_at_market(state, moment == AT_THE_CLOSE)  # no weight is due there
    if weights:
        size_weights(state)
        _reduce_at_market(state, True)
    fills = state.log.fills.count
    if moment == AT_THE_OPEN:
        for number in range(state.assets.count if exits else 0):
            asset = state.assets[number]
            if has_exits(asset) and asset.tradable and asset.position != 0:
                close_if_past_exit(state, asset)
        for turn in range(state.due.count if weights < state.due.count else 0):
            if LIMIT <= state.orders[state.due[turn].order].kind <= STOP:
                _reduce(state, state.due[turn].order)
        enforce_margin(state)
    if weights and state.log.fills.count > fills:
        size_weights(state)
    for turn in range(state.due.count):
        order_id = state.due[turn].order
        order = state.orders[order_id]
        if order.status == OPEN:
            fill_order(state, order_id)
            rest_remainder(state, order_id)
        if (
            order.kind == WEIGHT
            and rarely(state.assets[order_id].cut > SMALLEST_CUT)
            and order.status == FILLED
            and order.asked != 0
        ):
            log_cut(state, order)

"""Checking what a hook asks for and noting it down. The loop acts on it when the hook returns."""

import math

from tapewalk.engine.core.exits import apply_exits, raise_peak
from tapewalk.engine.core.native_helpers import refuse
from tapewalk.engine.core.order_book import cancel, is_open
from tapewalk.engine.core.state import (
    AT_CLOSE,
    CANCELLED,
    EXPIRED,
    FILLED,
    LIMIT,
    MARKET,
    NEVER,
    NO_ORDER,
    NONE,
    OPEN,
    STOP,
    TARGET,
    Asset,
    Exits,
    Order,
    State,
)
from tapewalk.engine.core.tolerances import whole_lots
from tapewalk.errors import OrderError, StrategyError
from tapewalk.jit.functions import routine
from tapewalk.jit.structs import append, clear

Terms = tuple[float, float, float, int, bool]  # limit, stop, expires, oco, at_close
ExitValues = tuple[float, float, float, float, float]  # in the order of the fields of `Exits`


@routine(inline=True)
def sole(asset: Asset) -> Asset:
    if asset.number < 0:
        refuse(StrategyError, "a portfolio has several assets, so say which: market.assets[name]", 0)
    return asset


@routine
def checked(value: float | None, bound: float, message: str) -> float:
    """A number between 0 and `bound`, or 0 for None."""
    if value is None:
        return 0.0
    if not 0 < value < bound:
        refuse(OrderError, message, value)
    return value * 1.0


@routine
def checked_exits(
    stop_loss: float | None,
    stop_loss_pct: float | None,
    take_profit: float | None,
    take_profit_pct: float | None,
    trail_pct: float | None,
) -> ExitValues:
    return (
        checked(stop_loss, math.inf, "stop_loss must be a finite price above 0, not {}"),
        checked(stop_loss_pct, 1.0, "stop_loss_pct must be above 0 and under 1 (0.02 is 2%), not {}"),
        checked(take_profit, math.inf, "take_profit must be a finite price above 0, not {}"),
        checked(take_profit_pct, math.inf, "take_profit_pct must be finite and above 0 (0.02 is 2%), not {}"),
        checked(trail_pct, 1.0, "trail_pct must be above 0 and under 1 (0.02 is 2%), not {}"),
    )


@routine
def _name_exits(exits: Exits, values: ExitValues) -> None:
    """Overwrite the kinds that are named."""
    if values[0] > 0 or values[1] > 0:
        exits.stop_loss, exits.stop_loss_pct = values[0], values[1]
    if values[2] > 0 or values[3] > 0:
        exits.take_profit, exits.take_profit_pct = values[2], values[3]
    if values[4] > 0:
        exits.trail_pct = values[4]


@routine
def order_slot(state: State, order_id: float | None) -> int:
    """The id of an order that was placed, or NO_ORDER for what a strategy holds before it has one: None, 0 or -1."""
    if order_id is None:
        return NO_ORDER
    if not (order_id <= 0 or (state.assets.count <= order_id < state.orders.count and order_id % 1 == 0)):
        refuse(OrderError, "there is no order with the id {}", order_id)
    return max(int(order_id * 1), NO_ORDER)


@routine
def checked_terms(
    state: State, limit: float | None, stop: float | None, expires: int | None, oco: int | None, at_close: bool
) -> Terms:
    return (
        checked(limit, math.inf, "limit must be a finite price above 0, not {}"),
        checked(stop, math.inf, "stop must be a finite price above 0, not {}"),
        checked(expires, math.inf, "expires must be a number of candles above 0, not {}"),
        order_slot(state, oco),
        bool(at_close),
    )


@routine
def status_of(state: State, order_id: int) -> int:
    if order_id == NO_ORDER:
        return NONE
    order = state.orders[order_id]
    return EXPIRED if order.status == OPEN and not is_open(state, order) else order.status


@routine
def place(state: State, asset: Asset, side: float, units: float, terms: Terms, exits: ExitValues) -> int:
    """Note an order down, and return its id."""
    limit, stop, expires, other, at_close = terms
    if not 0 <= units < math.inf:
        refuse(OrderError, "units must be finite and not negative, not {}; sell() takes a positive size too", units)
    if expires % 1 != 0:
        refuse(OrderError, "expires must be a whole number of candles, not {}", expires)
    if at_close and (limit > 0 or stop > 0):
        refuse(OrderError, "an at_close order takes no limit or stop", 0)
    number, order_id, other_status = sole(asset).number, state.orders.count, status_of(state, other)
    order = append(state.orders)
    order.asset, order.side, order.units = number, side, units
    order.kind = STOP if stop > 0 else LIMIT if limit > 0 else AT_CLOSE if at_close else MARKET
    order.limit, order.stop = limit, stop
    order.deadline = asset.seen + int(min(expires, NEVER)) if expires > 0 else NEVER
    order.status = OPEN if units > 0 and other_status != FILLED else CANCELLED
    _name_exits(order.exits, exits)
    if other != NO_ORDER:
        order.sibling = state.orders[other].sibling or other
        state.orders[other].sibling = order_id
    state.placed += 1
    order.placed, order.candle = state.placed, state.now
    order.older, asset.newest_order = asset.newest_order, order_id
    asset.unsettled |= order.kind == MARKET
    state.requested = True
    return order_id


@routine
def set_target(state: State, asset: Asset, kind: int, amount: float, tolerance: float) -> None:
    """Replace the asset's target by one in units, or by a weight."""
    if not abs(amount) < math.inf:
        refuse(OrderError, "a target must be a finite number, not {}", amount)
    if not 0 <= tolerance < math.inf:
        refuse(OrderError, "tolerance must be a finite share of equity, 0 or more, not {}", tolerance)
    order = state.orders[sole(asset).number]
    clear(order)
    order.asset, order.kind, order.status, order.deadline = asset.number, kind, OPEN, NEVER
    if kind == TARGET:
        order.units = whole_lots(amount, asset.lot)
    else:
        order.weight, order.tolerance = amount, tolerance
    state.placed += 1
    order.placed = state.placed
    asset.unsettled = state.requested = True


@routine
def set_exits(state: State, asset: Asset, values: ExitValues) -> None:
    """PositionExits the position, and the one that the target or this candle's orders so far will open in its place."""
    if sole(asset).position != 0:
        trailing, peak = asset.guard.trail_pct > 0, asset.guard.peak
        clear(state.named_exits)
        _name_exits(state.named_exits, values)
        apply_exits(asset, state.named_exits, asset.entry_price)
        if trailing:
            asset.guard.peak = peak
        else:
            raise_peak(asset, asset.price)
    _pass_exits_on(asset, state.orders[asset.number], values)
    order_id = asset.newest_order
    while order_id != NO_ORDER and state.orders[order_id].candle == state.now:
        _pass_exits_on(asset, state.orders[order_id], values)
        order_id = state.orders[order_id].older
    state.requested = True


@routine
def _pass_exits_on(asset: Asset, order: Order, values: ExitValues) -> None:
    """To any order when flat; else to one that may reverse the position at once, without the prices of the old side."""
    side = order.side if order.kind < TARGET else order.units + order.weight
    if asset.position == 0:
        _name_exits(order.exits, values)
    elif side * asset.position < 0 and (order.kind == MARKET or order.kind >= TARGET):
        stop_loss = values[0] if side * (asset.price - values[0]) > 0 else 0.0
        take_profit = values[2] if side * (values[2] - asset.price) > 0 else 0.0
        _name_exits(order.exits, (stop_loss, values[1], take_profit, values[3], values[4]))


@routine
def open_orders(state: State, asset: Asset) -> list[int]:
    """The ids of an asset's open orders, newest first. Finished ones are dropped from its list on the way."""
    found = list(range(0))  # empty, and typed for Numba
    order_id, asset.newest_order = asset.newest_order, NO_ORDER
    while order_id != NO_ORDER:
        order = state.orders[order_id]
        older, order.older = order.older, NO_ORDER
        if is_open(state, order):
            if found:
                state.orders[found[-1]].older = order_id
            else:
                asset.newest_order = order_id
            found.append(order_id)
        order_id = older
    return found


@routine
def cancel_all(state: State, asset: Asset) -> None:
    cancel(state, asset.number)
    while asset.newest_order != NO_ORDER:
        cancel(state, asset.newest_order)
        asset.newest_order = state.orders[asset.newest_order].older

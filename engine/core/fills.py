"""Filling an order at its asset's present price: the part that reduces a position, then the part that adds."""

import math

from tapewalk.engine.core.costs import slipped, unit_cost, unit_fee
from tapewalk.engine.core.exits import apply_exits, drop_exits, is_guarded, own_stop
from tapewalk.engine.core.ledger import book_fill, buying_power
from tapewalk.engine.core.order_book import cancel_siblings
from tapewalk.engine.core.state import (
    EPSILON,
    FILLED,
    LIQUIDATION,
    NO_ORDER,
    OPEN,
    REJECTED,
    SILENT,
    STOP_LOSS,
    TAKE_PROFIT,
    TARGET,
    TRAILING_STOP,
    UNAFFORDABLE,
    WEIGHT,
    Asset,
    Order,
    State,
)
from tapewalk.engine.core.tolerances import crosses, same, side_of, touches, whole_lots
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append


@routine
def liquidity(state: State, asset: Asset) -> float:
    """The units that the volume cap still allows in this candle."""
    if state.rules.volume_share == 0:
        return math.inf
    allowed = state.rules.volume_share * asset.volume[state.now]
    used = asset.traded if asset.traded_at == state.now else 0.0
    return 0.0 if not allowed > used or same(allowed, used) else whole_lots(allowed - used, asset.lot)


@routine
def remainder(asset: Asset, order: Order) -> float:
    """The signed units that an order still wants."""
    if order.kind < TARGET:
        return order.side * order.units
    return 0.0 if same(order.units, asset.position) else order.units - asset.position


@routine(inline=False)
def reject(state: State, order: Order, units: float, reason: int) -> None:
    order.status = REJECTED
    row = append(state.journal.rejections)
    row.candle, row.asset, row.units, row.reason = state.now, order.asset, units, reason


@routine(inline=True)
def _fill(state: State, asset: Asset, order_id: int, units: float, maker: bool) -> float:
    """Fill signed units of an order, and return the price."""
    order = state.orders[order_id]
    price = slipped(state.costs, asset.price, side_of(units), order.limit)
    fee = abs(units) * unit_fee(state.costs, asset, price, maker) + (
        0.0 if order.charged else state.costs.fee_per_order
    )
    order.charged = True
    fill = book_fill(state, asset, units, price, fee)
    fill.reason = order.kind
    if order.kind < TARGET:
        fill.order = order_id
        order.units = 0.0 if same(order.units, abs(units)) else order.units - abs(units)
    elif order.silent:
        fill.order = SILENT
    if remainder(asset, order) == 0:
        order.status = FILLED
    if asset.position == 0:
        drop_exits(asset.guard)

    if rarely(order.sibling != NO_ORDER):
        cancel_siblings(state, order_id)
    return price


@deferred
def close_position(state: State, asset: Asset, reason: int, maker: bool) -> None:
    """Close the position without an order. Only the strategy's own exits heed the volume cap."""
    units, side = abs(asset.position), -side_of(asset.position)
    if reason < LIQUIDATION:
        units = min(units, liquidity(state, asset))
    if reason != TAKE_PROFIT:
        asset.guard.leaving = reason
    if units > 0:
        price = slipped(state.costs, asset.price, side, asset.guard.take_profit if reason == TAKE_PROFIT else 0.0)
        fee = units * unit_fee(state.costs, asset, price, maker) + state.costs.fee_per_order
        book_fill(state, asset, side * units, price, fee).reason = reason
    if asset.position == 0:
        drop_exits(asset.guard)


@deferred
def close_if_past_exit(state: State, asset: Asset) -> None:
    """Close the position at the present price, if that is at or past its stop, or past its take-profit."""
    guard, side = asset.guard, side_of(asset.position)
    stop = own_stop(asset)
    if guard.leaving:
        close_position(state, asset, guard.leaving, False)
    elif touches(asset.price, stop, -side):
        close_position(state, asset, STOP_LOSS if stop == guard.stop_loss else TRAILING_STOP, False)
    elif crosses(state, asset.price, guard.take_profit, side):
        close_position(state, asset, TAKE_PROFIT, False)


@routine(inline=True)
def reduce_position(state: State, order_id: int, maker: bool) -> None:
    """Fill as much of an open order as brings its asset's position towards zero. That is never rejected."""
    order = state.orders[order_id]
    asset = state.assets[order.asset]
    wanted = remainder(asset, order)
    if order.status == OPEN and wanted * asset.position < 0:
        units = min(abs(wanted), abs(asset.position), liquidity(state, asset))
        if units > 0:
            _fill(state, asset, order_id, side_of(wanted) * units, maker)


@routine
def _affordable(state: State, asset: Asset, order: Order, side: float, maker: bool) -> float:
    """The most units that keep exposure within leverage times equity, after their own costs."""
    costs, leverage = state.costs, state.rules.leverage
    cost = unit_cost(costs, asset, asset.price, slipped(costs, asset.price, side, order.limit), maker)
    room = buying_power(state) - (0.0 if order.charged else leverage * costs.fee_per_order)
    return room / max(asset.price * asset.multiplier + leverage * cost, 0.0)


@routine(inline=False)
def execute(state: State, order_id: int, maker: bool) -> bool:
    """Fill an order as far as the account and the volume cap allow. Says whether it added to the position."""
    order = state.orders[order_id]
    asset = state.assets[order.asset]
    wanted = remainder(asset, order)
    if wanted * asset.position < 0:
        reduce_position(state, order_id, maker)
        wanted = remainder(asset, order)
    if order.status != OPEN or wanted * asset.position < 0:
        return False
    if wanted == 0:
        order.status = FILLED
        return False
    side, units = side_of(wanted), min(abs(wanted), liquidity(state, asset))
    if units == 0:
        return False

    affordable = _affordable(state, asset, order, side, maker)
    slack = 0.0 if units <= affordable else EPSILON * (units + state.account.gross / (asset.price * asset.multiplier))
    if units > affordable + slack:
        if order.kind != WEIGHT:
            reject(state, order, wanted, UNAFFORDABLE)
            return False
        order.status = FILLED
        units = whole_lots(affordable, asset.lot)
        if units <= slack:
            return False
    price = _fill(state, asset, order_id, side * units, maker)
    apply_exits(asset, order.exits, price)
    if is_guarded(asset.guard):
        close_if_past_exit(state, asset)
    return True


@deferred
def fill_order(state: State, order_id: int) -> None:
    """`execute` at an open or a close, compiled once for all parts of the loop."""
    execute(state, order_id, False)


@deferred
def close_everything(state: State, reason: int, tradable_only: bool) -> None:
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.position != 0 and not (tradable_only and math.isnan(asset.close[state.now])):
            close_position(state, asset, reason, False)


@routine
def enforce_margin(state: State) -> None:
    """Liquidate every position that can be traded, if equity is below the maintenance margin."""
    margin = state.rules.maintenance_margin
    if margin > 0 and state.account.equity < margin * state.account.gross:
        close_everything(state, LIQUIDATION, True)

"""Filling an order at its asset's present price: the part that reduces a position, then the part that adds."""

import math

from tapewalk.engine.core.codes import (
    EPSILON,
    EXIT_LIMIT,
    EXIT_STOP,
    FILLED,
    FIRST_TARGET,
    LIMIT,
    LIQUIDATION,
    MARKET,
    NO_ORDER,
    NO_SHORTS,
    OPEN,
    POSITION_CLOSED,
    RUIN,
    SILENT,
    TAG_UNIT,
    TAKE_PROFIT,
    TARGET,
    UNAFFORDABLE,
    UNDER_A_LOT,
    UNDER_MIN_VALUE,
    WEIGHT,
)
from tapewalk.engine.core.costs import (
    add_to_bill,
    fill_price,
    has_fee_bounds,
    lone_fee,
    order_fee,
    trade_cost,
    value_of,
)
from tapewalk.engine.core.exits import (
    apply_exits,
    drop_exits,
    has_exits,
    log_levels,
    names_take_profit,
    own_stop,
    tag_of,
)
from tapewalk.engine.core.ledger import book_fill, buying_power, unit_load
from tapewalk.engine.core.order_book import (
    add_reducer,
    cancel_reducers,
    cancel_siblings,
    is_unexpired,
    nearest_level,
    rest,
    rest_remainder,
    take,
)
from tapewalk.engine.core.prices import quote_for
from tapewalk.engine.core.state import Asset, Order, State
from tapewalk.engine.core.tolerances import crosses, position_in_lots, same, side_of, touches, whole_lots
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append

_HALVINGS = 60


@routine(inline=True)
def liquidity(asset: Asset) -> float:
    """The units that this candle's volume still allows."""
    return _volume_left(asset) if rarely(asset.is_elaborate) else math.inf


@routine(inline=False)
def _volume_left(asset: Asset) -> float:
    if asset.costs.volume_share == 0:
        return 0.0 if asset.costs.impact > 0 and asset.row_volume == 0 else math.inf
    allowed = asset.costs.volume_share * asset.row_volume
    return (
        0.0 if not allowed > asset.traded or same(allowed, asset.traded) else whole_lots(asset, allowed - asset.traded)
    )


@routine(inline=True)
def remainder(asset: Asset, order: Order) -> float:
    """The signed units that an order still wants: whole lots, beyond what closes the position."""
    has_lots = rarely(asset.has_terms) and asset.lot > 0
    if order.kind >= TARGET:
        wanted = position_in_lots(asset, order.units) if has_lots else order.units
        return 0.0 if same(wanted, asset.position) else wanted - asset.position
    return order.side * (_in_lots(asset, order) if has_lots else order.units)


@routine(inline=False)
def _in_lots(asset: Asset, order: Order) -> float:
    held = -order.side * asset.position
    if held > 0 and order.units >= held * (1 - EPSILON) and not same(whole_lots(asset, held), held):
        return held + whole_lots(asset, max(order.units - held, 0.0))
    return whole_lots(asset, order.units)


@routine(inline=False)
def reject(state: State, order: Order, units: float, reason: int) -> None:
    order.status = reason
    row = append(state.log.rejections)
    row.candle, row.asset, row.units, row.reason = state.now, order.asset, units, reason


@routine(inline=True)
def _end_position(state: State, asset: Asset, closed: float, by_exit: bool) -> None:
    if asset.exits.is_set or asset.exits.leaving or asset.exits.unproven:
        drop_exits(asset.exits)
    if asset.newest_reducer != NO_ORDER or (by_exit and state.orders[asset.number].status == OPEN):
        cancel_reducers(state, asset, closed, by_exit)


@routine(inline=True)
def _fill(state: State, asset: Asset, order_id: int, side: float, units: float, maker: bool) -> float:
    """Fill some units of an order, and return the price."""
    order, before = state.orders[order_id], asset.position
    price = fill_price(asset, side, units, order.limit)
    fill = book_fill(state, asset, side * units, price, order_fee(state, asset, order, units, price, maker))
    if has_fee_bounds(asset):
        add_to_bill(state, order, units, price, maker)
    order.has_filled = True
    fill.reason = order.kind + TAG_UNIT * order.tag
    if order.kind < TARGET:
        fill.order = order_id
        order.units = 0.0 if same(order.units, units) else order.units - units
    else:
        fill.order, fill.asked = SILENT if order.silent else FIRST_TARGET - order.candle, order.asked
    if remainder(asset, order) == 0 or (order.reduce_only and asset.position == 0):
        order.status = FILLED
    if rarely(order.sibling != NO_ORDER):
        cancel_siblings(state, order_id)
    if asset.position == 0:
        _end_position(state, asset, before, order.reduce_only)
    return price


@deferred
def trade_without_order(state: State, asset: Asset, units: float, reason: int, maker: bool) -> None:
    """Fill signed units for an exit, or for something that the strategy did not ask for."""
    limit = asset.exits.take_profit if reason == TAKE_PROFIT else math.nan
    price = fill_price(asset, side_of(units), abs(units), limit)
    fee = lone_fee(asset, abs(units), price, maker)
    fill = book_fill(state, asset, units, price, max(fee, 0.0) if reason == RUIN else fee)
    fill.reason = reason + TAG_UNIT * tag_of(asset.exits, reason)


@deferred
def close_position(state: State, asset: Asset, reason: int, maker: bool) -> None:
    """Close the position without an order. Only the strategy's own exits heed the volume cap."""
    before = asset.position
    units = min(abs(before), liquidity(asset)) if reason < LIQUIDATION else abs(before)
    if reason != TAKE_PROFIT:
        asset.exits.leaving = reason
    if units > 0:
        trade_without_order(state, asset, -side_of(before) * units, reason, maker)
    if asset.position == 0:
        _end_position(state, asset, before, True)


@routine(inline=True)
def _is_too_small(asset: Asset, order: Order, units: float) -> bool:
    if not rarely(asset.has_terms) or order.has_filled:
        return False
    return value_of(asset, units, asset.price) < asset.costs.min_value * (1 - EPSILON)


@routine(inline=True)
def is_under_min_value(asset: Asset, order: Order, wanted: float) -> bool:
    """Whether signed units are too few to trade. Those that close the position never are."""
    closes = wanted * asset.position < 0 and abs(wanted) >= abs(asset.position) * (1 - EPSILON)
    return _is_too_small(asset, order, abs(wanted)) and not closes


@routine(inline=True)
def reduce_position(state: State, order_id: int, maker: bool) -> None:
    """Fill as much of an open order as brings its asset's position towards zero. Closing is never rejected."""
    order = state.orders[order_id]
    asset = state.assets[order.asset]
    wanted, held = remainder(asset, order), abs(asset.position)
    if order.status == OPEN and wanted * asset.position < 0:
        units = min(abs(wanted), held, liquidity(asset))
        if is_under_min_value(asset, order, wanted):
            reject(state, order, wanted, UNDER_MIN_VALUE)
        elif units > 0:
            _fill(state, asset, order_id, side_of(wanted), units, maker)


@deferred
def _fill_exit_orders(state: State, asset: Asset) -> None:
    """Fill the reduce-only stops and limits that the present price has reached."""
    side = -side_of(asset.position)
    price = quote_for(asset, side)
    while touches(price, nearest_level(state, asset, EXIT_STOP, side), side):
        order_id = take(state, asset, EXIT_STOP, side)
        if math.isnan(state.orders[order_id].limit):
            fill_order(state, order_id)
        rest_remainder(state, order_id)
    while crosses(state, price, nearest_level(state, asset, EXIT_LIMIT, side), -side) and liquidity(asset) > 0:
        order_id = take(state, asset, EXIT_LIMIT, side)
        fill_order(state, order_id)
        rest_remainder(state, order_id)


@deferred
def close_if_past_exit(state: State, asset: Asset) -> None:
    """Take the exits that the present price is past; or at, if they are stops."""
    exits, side = asset.exits, side_of(asset.position)
    price, (stop, reason) = quote_for(asset, -side), own_stop(asset)
    if exits.leaving:
        close_position(state, asset, exits.leaving, False)
    elif touches(price, stop, -side):
        close_position(state, asset, reason, False)
    elif crosses(state, price, exits.take_profit, side):
        close_position(state, asset, TAKE_PROFIT, False)
    if asset.exit_entries > 0 and asset.position != 0:
        _fill_exit_orders(state, asset)


@deferred
def _attach_followers(state: State, asset: Asset, entry_id: int, maker: bool) -> None:
    """Orders against an entry that were placed after it, in its candle, belong to the position that it has opened."""
    side, order_id = side_of(asset.position), state.orders[entry_id].follower
    while order_id != NO_ORDER and asset.position != 0:
        order = state.orders[order_id]
        if order.side != side and is_unexpired(state, order) and order.may_reduce:
            add_reducer(state, asset, order_id)
            if order.is_dormant:
                order.is_dormant = False
                asset.dormant_orders -= 1
                asset.exits.unproven |= maker and order.kind == LIMIT
                if order.kind == MARKET:
                    fill_order(state, order_id)
                if order.status == OPEN:
                    rest(state, order_id)
        order_id = order.follower


@routine(inline=True)
def _shortfall(state: State, asset: Asset, order: Order, side: float, units: float, maker: bool) -> float:
    """By how much a fill would take exposure past leverage times equity, after its own costs."""
    needed = units * unit_load(state, asset) + state.rules.leverage * trade_cost(
        state, asset, order, side, units, maker
    )
    return needed - buying_power(state)


@deferred
def _cut_order(state: State, order_id: int, side: float, units: float, maker: bool) -> None:
    """Leave an order only the units that the account can afford, of these that it cannot."""
    order = state.orders[order_id]
    asset, low, high = state.assets[order.asset], 0.0, units
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if _shortfall(state, asset, order, side, middle, maker) > 0:
            high = middle
        else:
            low = middle
    is_dust = low * unit_load(state, asset) <= EPSILON * state.account.used
    affordable = 0.0 if is_dust else whole_lots(asset, low)
    if order.kind < TARGET:
        order.was_cut, order.units = True, affordable
    else:
        position = asset.position + side * affordable
        asset.cut, order.units = 1 - (1 - asset.cut) * position / order.units, position


@routine(inline=True)
def _refusal(asset: Asset, order: Order, wanted: float) -> int:
    """Why an order may not add these signed units to the position, or 0."""
    if asset.long_only and wanted < 0:
        return NO_SHORTS
    return UNDER_MIN_VALUE if _is_too_small(asset, order, abs(wanted)) else 0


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
    if wanted == 0 and order.kind < TARGET and not order.has_filled:
        reject(state, order, order.side * order.units, UNDER_A_LOT)
        return False
    if wanted == 0 or order.reduce_only:
        order.status = FILLED if wanted == 0 else POSITION_CLOSED
        return False
    if rarely(asset.has_terms) and _refusal(asset, order, wanted):
        reject(state, order, wanted, _refusal(asset, order, wanted))
        return False
    side, units = side_of(wanted), min(abs(wanted), liquidity(asset))
    if units == 0:
        return False

    rounding = EPSILON * (units * unit_load(state, asset) + state.account.used)
    if rarely(_shortfall(state, asset, order, side, units, maker) > rounding):
        units = 0.0
        if order.kind == WEIGHT or order.cut_to_fit:
            _cut_order(state, order_id, side, min(abs(wanted), liquidity(asset)), maker)
            units = abs(remainder(asset, order))
        if units == 0 or _is_too_small(asset, order, units):
            if order.kind == WEIGHT:
                order.status = FILLED
            else:
                reject(state, order, wanted, UNAFFORDABLE)
            return False
    was_flat = asset.position == 0
    price = _fill(state, asset, order_id, side, units, maker)
    if rarely(order.exits != 0 or order.follower != NO_ORDER or has_exits(asset)):
        _protect_entry(state, order_id, price, was_flat, maker)
    return True


@routine(inline=True)
def fill_if_simple(state: State, asset: Asset, order_id: int) -> bool:
    """`execute`, as far as an order without exits or terms is plainly affordable. Says whether that was all of it."""
    order = state.orders[order_id]
    if rarely(asset.has_terms or order.reduce_only or order.exits != 0):
        return False
    while order.status == OPEN:
        wanted = remainder(asset, order)
        side, units = side_of(wanted), abs(wanted)
        if wanted * asset.position < 0:
            units = min(units, abs(asset.position))
        elif rarely(units == 0 or _shortfall(state, asset, order, side, units, False) > 0):
            return False
        _fill(state, asset, order_id, side, units, False)
    return True


@deferred
def _protect_entry(state: State, order_id: int, price: float, was_flat: bool, maker: bool) -> None:
    """Make the exits of an order that has added live at once. `maker` is a limit entry inside the candle."""
    order = state.orders[order_id]
    asset = state.assets[order.asset]
    if order.exits != 0:
        named = state.exits[order.exits - 1]
        apply_exits(asset, named, price)
        log_levels(state, asset)
        asset.exits.unproven |= maker and names_take_profit(named)
        asset.exits.late_entry |= maker and named.trail_pct > 0
    if order.follower != NO_ORDER and (was_flat or asset.dormant_orders > 0):
        _attach_followers(state, asset, order_id, maker)
    if has_exits(asset) and asset.position != 0:
        close_if_past_exit(state, asset)


@deferred
def fill_order(state: State, order_id: int) -> None:
    """`execute` at an open or a close, compiled once for all parts of the loop."""
    execute(state, order_id, False)

"""Checking what a hook asks for and noting it down. The loop acts on it when the hook returns."""

import math

from tapewalk.engine.core.codes import (
    AT_CLOSE,
    BY_OCO,
    EMPTY,
    FILLED,
    LIMIT,
    MARKET,
    MOST_ORDERS_A_CANDLE,
    NEVER,
    NO_ORDER,
    NONE,
    OPEN,
    REPLACED,
    STOP,
    TARGET,
    WEIGHT,
)
from tapewalk.engine.core.exits import apply_exits, drop_exits, raise_peak
from tapewalk.engine.core.native_helpers import refuse
from tapewalk.engine.core.order_book import add_reducer, drop_finished, fate_of
from tapewalk.engine.core.state import Asset, Exits, Order, State
from tapewalk.engine.core.tolerances import same
from tapewalk.errors import OrderError, StrategyError
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append

Terms = tuple[float, float, float, int, bool]  # limit, stop, expires, oco, at_close
Options = tuple[bool, bool, int]  # reduce_only, cut_to_fit, tag
ExitValues = tuple[float, float, float, float, float]  # in the order of the fields of `Exits`
_TOO_MANY = (
    "a strategy may place at most {:,} orders a candle. Is it waiting for a fill? None comes until the hook returns"
)


@routine(inline=True)
def sole(asset: Asset) -> Asset:
    if asset.number < 0:
        refuse(StrategyError, "a portfolio has several assets, so say which: market.assets[name]", 0)
    return asset


@routine(inline=True)
def _positive(value: float | None, bound: float, message: str) -> float:
    """A number between 0 and `bound`, or 0 for None."""
    if value is None:
        return 0.0
    if not 0 < value < bound:
        refuse(OrderError, message, value)
    return value * 1.0


@routine(inline=True)
def _price(asset: Asset, value: float | None, message: str) -> float:
    """A finite price, above 0 unless it is a contract's; or NaN for None."""
    if value is None:
        return math.nan
    if not (-math.inf if asset.is_contract else 0.0) < value < math.inf:
        refuse(OrderError, message, value)
    return value * 1.0


@routine(inline=True)
def checked_exits(
    asset: Asset,
    stop_loss: float | None,
    stop_loss_pct: float | None,
    take_profit: float | None,
    take_profit_pct: float | None,
    trail_pct: float | None,
) -> ExitValues:
    return (
        _price(asset, stop_loss, "stop_loss must be a finite price above 0, not {}"),
        _positive(stop_loss_pct, 1.0, "stop_loss_pct must be above 0 and under 1 (0.02 is 2%), not {}"),
        _price(asset, take_profit, "take_profit must be a finite price above 0, not {}"),
        _positive(take_profit_pct, math.inf, "take_profit_pct must be finite and above 0 (0.02 is 2%), not {}"),
        _positive(trail_pct, 1.0, "trail_pct must be above 0 and under 1 (0.02 is 2%), not {}"),
    )


@routine
def _names_any(values: ExitValues) -> bool:
    return values[1] + values[3] + values[4] > 0 or not (math.isnan(values[0]) and math.isnan(values[2]))


@routine
def _new_exits(state: State) -> Exits:
    named = append(state.exits)
    named.stop_loss = named.take_profit = math.nan
    return named


@routine
def _name_exits(named: Exits, values: ExitValues, tag: int) -> None:
    """Overwrite the kinds that are named."""
    if values[1] > 0 or not math.isnan(values[0]):
        named.stop_loss, named.stop_loss_pct, named.stop_tag = values[0], values[1], tag
    if values[3] > 0 or not math.isnan(values[2]):
        named.take_profit, named.take_profit_pct, named.profit_tag = values[2], values[3], tag
    if values[4] > 0:
        named.trail_pct, named.trail_tag = values[4], tag


@deferred
def _give_exits(
    state: State, order: Order, stop: float, stop_pct: float, profit: float, profit_pct: float, trail: float, tag: int
) -> None:
    if order.exits == 0:
        _new_exits(state)
        order.exits = state.exits.count
    _name_exits(state.exits[order.exits - 1], (stop, stop_pct, profit, profit_pct, trail), tag or order.tag)
    state.assets[order.asset].has_pending_exits = True


@routine(inline=True)
def order_slot(state: State, order_id: float | None) -> int:
    """The id of an order that was placed, or NO_ORDER for what a strategy holds before it has one: None, 0 or -1."""
    if order_id is None:
        return NO_ORDER
    if not (order_id <= 0 or (state.assets.count <= order_id < state.orders.count and order_id % 1 == 0)):
        refuse(OrderError, "there is no order with the id {}", order_id)
    return max(int(order_id * 1), NO_ORDER)


@routine(inline=True)
def checked_terms(
    state: State,
    asset: Asset,
    limit: float | None,
    stop: float | None,
    expires: int | None,
    oco: int | None,
    at_close: bool,
) -> Terms:
    return (
        _price(sole(asset), limit, "limit must be a finite price above 0, not {}"),
        _price(asset, stop, "stop must be a finite price above 0, not {}"),
        _positive(expires, math.inf, "expires must be a number of candles above 0, not {}"),
        order_slot(state, oco),
        bool(at_close),
    )


@routine
def status_of(state: State, order_id: int) -> int:
    return NONE if order_id == NO_ORDER else fate_of(state, state.orders[order_id])


@routine(inline=True)
def _take_turn(state: State, order: Order) -> None:
    now, placed = state.now, state.placed
    if state.placed_at != now:
        state.placed_at, state.placed_before = now, placed
    elif rarely(placed - state.placed_before >= MOST_ORDERS_A_CANDLE):
        refuse(OrderError, _TOO_MANY, MOST_ORDERS_A_CANDLE)
    order.placed = state.placed = placed + 1
    order.candle = now
    state.requested = True


@routine
def _is_pending(state: State, order: Order) -> bool:
    return order.status == OPEN and order.candle == state.now


@routine
def _closing_units(state: State, asset: Asset) -> float:
    is_pending = asset.closing_order != NO_ORDER and _is_pending(state, state.orders[asset.closing_order])
    return asset.closing_units if is_pending else 0.0


@routine
def _closing_turn(state: State, asset: Asset) -> int:
    """When in this candle a target or a market order was placed that will leave the asset flat; else NEVER."""
    target = state.orders[asset.number]
    if same(_closing_units(state, asset), abs(asset.position)):
        return state.orders[asset.closing_order].placed
    return target.placed if _is_pending(state, target) and target.asked == 0 else NEVER


@routine(inline=False)
def _is_reopening(state: State, asset: Asset) -> bool:
    """Whether the position is to be closed and entered again, so that orders against it are meant for the new one."""
    target, closing = state.orders[asset.number], _closing_turn(state, asset)
    if _is_pending(state, target) and target.asked * asset.position > 0 and target.placed > closing:
        return True
    order = state.orders[asset.adding_order]
    return asset.adding_order != NO_ORDER and _is_pending(state, order) and order.placed > closing


@routine
def _join_lists(state: State, asset: Asset, order_id: int) -> None:
    order, target = state.orders[order_id], state.orders[asset.number]
    order.older, asset.newest_order = asset.newest_order, order_id
    if asset.last_order != NO_ORDER and state.orders[asset.last_order].candle == state.now:
        state.orders[asset.last_order].follower = order_id
    if target.status == OPEN and target.candle == state.now and target.follower == NO_ORDER:
        target.follower = order_id
    asset.last_order = order_id
    if order.side * asset.position > 0:
        asset.adding_order = order_id
    elif asset.position != 0 and not (asset.unsettled and _is_reopening(state, asset)):
        if order.kind == MARKET and order.status == OPEN:
            asset.closing_order, asset.closing_units = order_id, _closing_units(state, asset) + order.units
        # A market order comes before any exit, unless volume or a liquidation holds it up.
        if order.kind != MARKET or asset.has_terms or state.rules.is_isolated:
            add_reducer(state, asset, order_id)


@deferred
def _add_order(state: State, asset: Asset, side: float, units: float, kind: int) -> None:
    order_id, order = state.orders.count, append(state.orders)
    order.asset, order.side, order.asked, order.units, order.kind = asset.number, side, units, units, kind
    order.status, order.deadline, order.may_reduce = OPEN if units > 0 else EMPTY, NEVER, True
    _take_turn(state, order)
    _join_lists(state, asset, order_id)
    asset.unsettled |= kind == MARKET


@deferred
def _link_to(state: State, order_id: int, other: int) -> None:
    order = state.orders[order_id]
    order.sibling, state.orders[other].sibling = state.orders[other].sibling or other, order_id
    if order.status == OPEN and state.orders[other].status == FILLED:
        order.status = BY_OCO


@deferred
def _make_reduce_only(state: State, asset: Asset, order_id: int) -> None:
    order = state.orders[order_id]
    order.reduce_only = True
    if order_id == asset.closing_order:
        asset.closing_units = min(asset.closing_units, abs(asset.position))
    if order.side * asset.position >= 0 or _is_reopening(state, asset):
        order.is_dormant = True
        asset.dormant_orders += 1
    elif order.may_reduce:
        add_reducer(state, asset, order_id)


@routine(inline=True)
def place(
    state: State, asset: Asset, side: float, units: float, terms: Terms, options: Options, exits: ExitValues
) -> int:
    """Note an order down, and return its id."""
    limit, stop, expires, other, at_close = terms
    reduce_only, cut_to_fit, tag = options
    kind = STOP if not math.isnan(stop) else LIMIT if not math.isnan(limit) else MARKET
    has_exits, order_id = _names_any(exits), state.orders.count
    if not 0 <= units < math.inf:
        refuse(OrderError, "units must be finite and not negative, not {}; sell() takes a positive size too", units)
    if expires > 0 and expires % 1 != 0:
        refuse(OrderError, "expires must be a whole number of candles, not {}", expires)
    if at_close and kind != MARKET:
        refuse(OrderError, "an at_close order takes no limit or stop", 0)
    if reduce_only and has_exits:
        refuse(OrderError, "a reduce_only order opens no position, so it takes no exits; give them to the entry", 0)
    _add_order(state, asset, side, units, AT_CLOSE if at_close else kind)
    order = state.orders[order_id]
    order.limit, order.stop, order.cut_to_fit, order.tag = limit, stop, cut_to_fit, tag
    if expires > 0:
        order.deadline = asset.seen + int(min(expires, NEVER))
    if has_exits:
        order.may_reduce = False
        _give_exits(state, order, exits[0], exits[1], exits[2], exits[3], exits[4], tag)
    if other != NO_ORDER:
        _link_to(state, order_id, other)
    if reduce_only:
        _make_reduce_only(state, asset, order_id)
    return order_id


@routine(inline=True)
def is_worth_logging(target: Order) -> bool:
    return target.status > FILLED or target.status == OPEN


@routine(inline=False)
def _log_target(state: State, target: Order) -> None:
    row = append(state.log.targets)
    row.candle, row.asset, row.tag, row.asked = target.candle, target.asset, target.tag, target.asked
    row.has_filled = target.has_filled and not target.silent
    row.status, row.is_weight = REPLACED if target.status == OPEN else target.status, target.kind == WEIGHT


@routine
def set_target(state: State, asset: Asset, kind: int, amount: float, tolerance: float, tag: int) -> None:
    """Replace the asset's target by one in units, or by a weight."""
    if not abs(amount) < math.inf:
        refuse(OrderError, "a target must be a finite number, not {}", amount)
    if not 0 <= tolerance < math.inf:
        refuse(OrderError, "tolerance must be a finite share of equity, 0 or more, not {}", tolerance)
    order = state.orders[sole(asset).number]
    if rarely(is_worth_logging(order)):
        _log_target(state, order)
    order.exits = order.follower = order.bill = 0
    order.has_filled = order.silent = False
    order.kind, order.status, order.asked, order.tag = kind, OPEN, amount, tag
    if kind == TARGET:
        order.units = amount
    else:
        order.units, asset.tolerance, asset.cut = 0.0, tolerance, 0.0
    _take_turn(state, order)
    asset.unsettled = True


@routine
def set_exits(state: State, asset: Asset, values: ExitValues, tag: int) -> None:
    """Give exits to the position, and to the one that the target or this candle's orders will open in its place."""
    if sole(asset).position != 0:
        trailing, peak, named = asset.exits.trail_pct > 0, asset.exits.peak, _new_exits(state)
        _name_exits(named, values, tag)
        apply_exits(asset, named, asset.entry_price)
        state.exits.count -= 1
        if trailing:
            asset.exits.peak = peak
        else:
            raise_peak(asset, asset.price)
    _pass_exits_on(state, asset, state.orders[asset.number], values, tag)
    order_id = asset.newest_order
    while order_id != NO_ORDER and state.orders[order_id].candle == state.now:
        _pass_exits_on(state, asset, state.orders[order_id], values, tag)
        order_id = state.orders[order_id].older
    state.requested = True


@routine
def _pass_exits_on(state: State, asset: Asset, order: Order, values: ExitValues, tag: int) -> None:
    """To any order when flat. Else to one that may reverse or follows a closing, with the prices of its own side."""
    side = order.side if order.kind < TARGET else order.asked
    if order.status != OPEN or order.reduce_only:
        return
    reverses = side * asset.position < 0 and (order.kind == MARKET or order.kind >= TARGET)
    if asset.position == 0:
        _give_exits(state, order, values[0], values[1], values[2], values[3], values[4], tag)
    elif reverses or order.placed > _closing_turn(state, asset):
        entry = order.limit if order.kind == LIMIT else order.stop if order.kind == STOP else asset.price
        stop_loss = values[0] if side * (entry - values[0]) > 0 else math.nan
        take_profit = values[2] if side * (values[2] - entry) > 0 else math.nan
        _give_exits(state, order, stop_loss, values[1], take_profit, values[3], values[4], tag)


@routine
def clear_exits(state: State, asset: Asset) -> None:
    """Drop the exits of the position, and those that open orders would give it."""
    drop_exits(sole(asset).exits)
    if asset.has_pending_exits:
        asset.has_pending_exits, state.orders[asset.number].exits = False, 0
        drop_finished(state, asset)
        order_id = asset.newest_order
        while order_id != NO_ORDER:
            state.orders[order_id].exits = 0
            order_id = state.orders[order_id].older
    state.requested = True


@routine
def open_orders(state: State, asset: Asset) -> list[int]:
    """The ids of an asset's open orders, newest first."""
    drop_finished(state, asset)
    found, order_id = list(range(0)), asset.newest_order  # empty, and typed for Numba
    while order_id != NO_ORDER:
        found.append(order_id)
        order_id = state.orders[order_id].older
    return found

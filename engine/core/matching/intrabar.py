"""What happens to one asset between a candle's open and its close, where only the high and the low are known.

The price is taken to go first to the side that hurts the position (down, when flat), then to the other.
"""

import math

from tapewalk.engine.core.codes import EXIT_LIMIT, EXIT_STOP, LIMIT, OPEN, RUIN, STOP, TAKE_PROFIT
from tapewalk.engine.core.exits import can_be_forced_out, forced_exit, has_exits, own_stop, raise_peak, trailing_stop
from tapewalk.engine.core.fills import close_position, execute, liquidity
from tapewalk.engine.core.ledger import buying_power, move_price
from tapewalk.engine.core.margin import ruin
from tapewalk.engine.core.order_book import nearest_level, rest_remainder, take
from tapewalk.engine.core.prices import columns_for, quote_for, row_on_tape
from tapewalk.engine.core.state import Asset, State
from tapewalk.engine.core.tolerances import crosses, nearer, side_of, touches
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append


@routine
def _count_ambiguous(state: State, asset: Asset) -> None:
    asset.is_ambiguous = True
    if state.log.ambiguous_at != state.now:
        state.log.ambiguous_at = state.now
        state.log.ambiguous += 1


@routine
def _extreme(state: State, asset: Asset, side: float, direction: float) -> float:
    """The high or the low, of the prices for a buy or for a sell."""
    columns, row = columns_for(asset, side), row_on_tape(state, asset)
    return columns.high[row] if direction > 0 else columns.low[row]


@routine
def _close(state: State, asset: Asset, side: float) -> float:
    return columns_for(asset, side).close[row_on_tape(state, asset)]


@routine
def _go_to(state: State, asset: Asset, side: float, level: float) -> None:
    # A level counts as touched from a hair outside the candle, but nothing trades there.
    level = min(max(level, _extreme(state, asset, side, -1.0)), _extreme(state, asset, side, 1.0))
    move_price(state.account, asset, level - (quote_for(asset, side) - asset.price))
    if rarely(asset.is_elaborate):  # the level itself, whatever the sums have rounded
        asset.bid, asset.ask = (asset.bid, level) if side > 0 else (level, asset.ask)


@routine(inline=True)
def _exit_reached(state: State, asset: Asset, direction: float) -> tuple[float, int]:
    """The level (or NaN) and the reason of the first exit that the candle reaches in a direction."""
    if asset.position != 0 and (has_exits(asset) or state.exposed or can_be_forced_out(state, asset)):
        return _first_exit(state, asset, direction)
    return math.nan, STOP


@routine(inline=False)
def _first_exit(state: State, asset: Asset, direction: float) -> tuple[float, int]:
    """Reduce-only orders are exits like the position's own. Their reason is their kind."""
    exits, side = asset.exits, -side_of(asset.position)
    extreme = _extreme(state, asset, side, direction)
    if direction == side:
        level, reason = own_stop(asset)
        if exits.leaving:  # it was hit already, and goes on at the next open
            level = math.nan
        if rarely(asset.exit_entries > 0):
            ordered = nearest_level(state, asset, EXIT_STOP, side)
            if nearer(level, ordered, direction) != level:
                level, reason = ordered, STOP
        if state.exposed or can_be_forced_out(state, asset):
            forced, why = forced_exit(state, asset)
            if nearer(level, forced, direction) != level:
                level, reason = forced, why
        return (level if touches(extreme, level, direction) else math.nan), reason
    level, reason = exits.take_profit, TAKE_PROFIT
    if rarely(asset.exit_entries > 0):
        ordered = nearest_level(state, asset, EXIT_LIMIT, side)
        if nearer(ordered, level, direction) == ordered:
            level, reason = ordered, LIMIT
    proof = _close(state, asset, side) if exits.unproven else extreme
    return (level if crosses(state, proof, level, direction) and liquidity(asset) > 0 else math.nan), reason


@routine
def _reaches_exit(state: State, asset: Asset, direction: float) -> bool:
    return not math.isnan(_exit_reached(state, asset, direction)[0])


@routine
def _order_reached(state: State, asset: Asset, direction: float) -> tuple[float, int]:
    """The level (or NaN) and the kind of the first resting order that the candle reaches in a direction."""
    if asset.entries == 0:
        return math.nan, STOP
    stop, limit = nearest_level(state, asset, STOP, direction), nearest_level(state, asset, LIMIT, -direction)
    if not touches(_extreme(state, asset, direction, direction), stop, direction):
        stop = math.nan
    if not (crosses(state, _extreme(state, asset, -direction, direction), limit, direction) and liquidity(asset) > 0):
        limit = math.nan
    level = nearer(stop, limit, direction)
    return level, STOP if level == stop else LIMIT


@deferred
def _fill_at(state: State, asset: Asset, order_id: int, level: float, by_limit: bool) -> None:
    """Fill a resting order at a level, and count the candle if it cannot tell what the exits of an entry did."""
    order, exits = state.orders[order_id], asset.exits
    side, was_flat = order.side, asset.position * order.side <= 0
    _go_to(state, asset, side, level)
    if execute(state, order_id, by_limit) and asset.position != 0:
        if by_limit:
            exits.late_entry |= was_flat
            target = nearer(exits.take_profit, nearest_level(state, asset, EXIT_LIMIT, -side), side)
            touched = exits.unproven and crosses(state, _extreme(state, asset, -side, side), target, side)
            if touched and not _reaches_exit(state, asset, side):
                _count_ambiguous(state, asset)
        else:
            stop = _exit_reached(state, asset, -side)[0]
            if not math.isnan(stop) and not touches(_close(state, asset, -side), stop, -side):
                _count_ambiguous(state, asset)
    rest_remainder(state, order_id)


@routine
def _trigger(state: State, asset: Asset, book: int, level: float, direction: float) -> None:
    """Take the first order of a book of limits or of stops, whose level the price has reached."""
    if book in (LIMIT, EXIT_LIMIT):
        _fill_at(state, asset, take(state, asset, book, -direction), level, True)
        return
    order_id = take(state, asset, book, direction)
    limit = state.orders[order_id].limit
    if math.isnan(limit) or touches(limit, level, direction):
        _fill_at(state, asset, order_id, level, False)
    else:
        append(state.due).order = order_id


@routine(inline=False)
def _walk(state: State, asset: Asset, direction: float, orders: bool) -> None:
    """Meet the exits, and the orders if asked, that the candle reaches in one direction, nearest first."""
    while True:
        level, book = _order_reached(state, asset, direction) if orders else (math.nan, STOP)
        exit_level, reason = _exit_reached(state, asset, direction)
        if not math.isnan(exit_level) and _reaches_exit(state, asset, -direction):
            _count_ambiguous(state, asset)
            if direction * asset.position > 0:  # a stop beats a take-profit
                exit_level = math.nan
        if nearer(exit_level, level, direction) != exit_level:
            if math.isnan(level):
                return
        elif reason <= STOP:
            level, book = exit_level, EXIT_STOP if reason == STOP else EXIT_LIMIT
        else:
            _go_to(state, asset, -side_of(asset.position), exit_level)
            if reason == RUIN:
                ruin(state)
            else:
                close_position(state, asset, reason, reason == TAKE_PROFIT)
            continue
        _trigger(state, asset, book, level, direction)


@deferred
def _settle_stop_limits(state: State, asset: Asset) -> None:
    """A stop-limit triggered beyond its limit needs the price to come back, which only the close can prove."""
    for turn in range(state.due.count):
        order_id = state.due[turn].order
        order = state.orders[order_id]
        order.kind, side = LIMIT, order.side
        if crosses(state, _close(state, asset, side), order.limit, -side):
            _fill_at(state, asset, order_id, order.limit, True)
            continue
        if order.status == OPEN and crosses(state, _extreme(state, asset, side, -side), order.limit, -side):
            _count_ambiguous(state, asset)
        rest_remainder(state, order_id)
    state.due.count = 0


@routine
def _reaches_anything(state: State, asset: Asset, direction: float) -> bool:
    return not math.isnan(_order_reached(state, asset, direction)[0]) or _reaches_exit(state, asset, direction)


@routine
def _trail(state: State, asset: Asset, hurt: float) -> None:
    """Raise the peak that a trailing stop follows. Had that come first, the new level might have been hit."""
    exits = asset.exits
    if exits.trail_pct > 0:
        peak = exits.peak
        raise_peak(asset, _close(state, asset, hurt) if exits.late_entry else _extreme(state, asset, hurt, -hurt))
        if exits.peak != peak and touches(_extreme(state, asset, hurt, hurt), trailing_stop(asset), hurt):
            _count_ambiguous(state, asset)


@deferred
def walk_candle(state: State, asset: Asset) -> None:
    exits, power, first, opening = asset.exits, buying_power(state), -side_of(asset.position), asset.price
    fills, state.due.count = state.log.fills.count, 0
    if _reaches_anything(state, asset, first):
        could_rise = first * (_extreme(state, asset, first, -first) - exits.peak) < 0
        if could_rise or _reaches_anything(state, asset, -first):
            _count_ambiguous(state, asset)
        _walk(state, asset, first, True)
    if _reaches_anything(state, asset, -first):
        _walk(state, asset, -first, True)
    if state.due.count > 0:
        _settle_stop_limits(state, asset)
    if state.log.fills.count > fills and asset.position != 0:
        # The exits of an entry are live on its candle, whichever way it came.
        _walk(state, asset, -side_of(asset.position), False)
        _walk(state, asset, side_of(asset.position), False)
        if state.due.count > 0:
            _settle_stop_limits(state, asset)
    _trail(state, asset, -side_of(asset.position))
    exits.unproven = exits.late_entry = False
    asset.is_ambiguous &= asset.position != 0

    # The other assets see this one at its open, and cannot know that what it freed was free in time.
    move_price(state.account, asset, opening)
    state.account.withheld += max(buying_power(state) - power, 0.0)

"""What happens to one asset between a candle's open and its close, where only the high and the low are known.

The price is taken to go first to the side that hurts the position (down, when flat), then to the other.
"""

from tapewalk.engine.core.exits import nearer, raise_peak, tightest_stop
from tapewalk.engine.core.fills import close_position, execute, liquidity
from tapewalk.engine.core.ledger import buying_power, move_price
from tapewalk.engine.core.match_open_close import rest_remainder
from tapewalk.engine.core.order_book import nearest_level, take
from tapewalk.engine.core.state import LIMIT, LIQUIDATION, OPEN, STOP, TAKE_PROFIT, Asset, State
from tapewalk.engine.core.tolerances import crosses, side_of, touches
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append


@routine
def _count_ambiguous(state: State) -> None:
    if state.journal.ambiguous_at != state.now:
        state.journal.ambiguous_at = state.now
        state.journal.ambiguous += 1


@routine
def _extreme(state: State, asset: Asset, direction: float) -> float:
    return asset.high[state.now] if direction > 0 else asset.low[state.now]


@routine
def _go_to(state: State, asset: Asset, level: float) -> None:
    # A level counts as touched from a hair outside the candle, but nothing trades there.
    move_price(state.account, asset, min(max(level, asset.low[state.now]), asset.high[state.now]))


@routine
def _exit_reached(state: State, asset: Asset, direction: float) -> tuple[float, int]:
    """The level (0 for none) and reason of the exit that the candle reaches in a direction."""
    guard, extreme = asset.guard, _extreme(state, asset, direction)
    if direction * asset.position < 0:
        level, reason = tightest_stop(state, asset)
        if guard.leaving:  # its stop was hit already, so only a liquidation can follow in this candle
            return (level if reason == LIQUIDATION and touches(extreme, level, direction) else 0.0), reason
        return (level if touches(extreme, level, direction) else 0.0), reason
    proof = asset.close[state.now] if guard.unproven else extreme
    reached = crosses(state, proof, guard.take_profit, direction) and liquidity(state, asset) > 0
    return (guard.take_profit if reached else 0.0), TAKE_PROFIT


@routine
def _order_reached(state: State, asset: Asset, direction: float) -> tuple[float, int]:
    """The level (0 for none) and kind of the first resting order that the candle reaches in a direction."""
    if asset.tickets == 0:
        return 0.0, STOP
    extreme = _extreme(state, asset, direction)
    stop, limit = nearest_level(state, asset, STOP, direction), nearest_level(state, asset, LIMIT, -direction)
    stop = stop if touches(extreme, stop, direction) else 0.0
    limit = limit if crosses(state, extreme, limit, direction) and liquidity(state, asset) > 0 else 0.0
    level = nearer(stop, limit, direction)
    return level, STOP if level == stop else LIMIT


@deferred
def _enter(state: State, asset: Asset, order_id: int, level: float, by_limit: bool) -> None:
    """Fill a resting order at a level, and note what the candle can prove about the exits that come with it."""
    order, guard, was_flat = state.orders[order_id], asset.guard, asset.position * state.orders[order_id].side <= 0
    _go_to(state, asset, level)
    if execute(state, order_id, by_limit) and asset.position != 0:
        side = side_of(asset.position)
        if by_limit:
            guard.late_entry |= was_flat or order.exits.trail_pct > 0
            if order.exits.take_profit > 0 or order.exits.take_profit_pct > 0:
                guard.unproven = True
                touched = crosses(state, _extreme(state, asset, side), guard.take_profit, side)
                if touched and _exit_reached(state, asset, side)[0] == 0:
                    _count_ambiguous(state)
        else:
            stop = _exit_reached(state, asset, -side)[0]
            if stop > 0 and not touches(asset.close[state.now], stop, -side):
                _count_ambiguous(state)
    rest_remainder(state, order_id)


@routine(inline=False)
def _walk(state: State, asset: Asset, direction: float, orders: bool) -> None:
    """Meet the exits, and the orders if asked, that the candle reaches in one direction, nearest first."""
    while True:
        level, kind = _order_reached(state, asset, direction) if orders else (0.0, STOP)
        exit_level, reason = _exit_reached(state, asset, direction)
        if exit_level > 0 and _exit_reached(state, asset, -direction)[0] > 0:
            _count_ambiguous(state)
            exit_level = 0.0 if reason == TAKE_PROFIT else exit_level  # a stop beats a take-profit
        if exit_level > 0 and nearer(exit_level, level, direction) == exit_level:
            _go_to(state, asset, exit_level)
            close_position(state, asset, reason, reason == TAKE_PROFIT)
        elif level == 0:
            return
        elif kind == LIMIT:
            _enter(state, asset, take(state, asset, LIMIT, -direction), level, True)
        else:
            order_id = take(state, asset, STOP, direction)
            limit = state.orders[order_id].limit
            if limit == 0 or touches(limit, level, direction):
                _enter(state, asset, order_id, level, False)
            else:
                append(state.due).order = order_id


@deferred
def _settle_stop_limits(state: State, asset: Asset) -> None:
    """A stop-limit triggered beyond its limit needs the price to come back, which only the close can prove."""
    for turn in range(state.due.count):
        order_id = state.due[turn].order
        order = state.orders[order_id]
        order.kind = LIMIT
        if crosses(state, asset.close[state.now], order.limit, -order.side):
            _enter(state, asset, order_id, order.limit, True)
            continue
        if order.status == OPEN and crosses(state, _extreme(state, asset, -order.side), order.limit, -order.side):
            _count_ambiguous(state)
        rest_remainder(state, order_id)


@routine
def _reaches_anything(state: State, asset: Asset, direction: float) -> bool:
    return _order_reached(state, asset, direction)[0] > 0 or _exit_reached(state, asset, direction)[0] > 0


@routine
def _trail(state: State, asset: Asset, hurt: float) -> None:
    """Raise the peak that a trailing stop follows. Had that come first, the new level might have been hit."""
    guard = asset.guard
    if guard.trail_pct > 0:
        peak = guard.peak
        raise_peak(asset, asset.close[state.now] if guard.late_entry else _extreme(state, asset, -hurt))
        if guard.peak != peak and touches(
            _extreme(state, asset, hurt), guard.peak * (1 + hurt * guard.trail_pct), hurt
        ):
            _count_ambiguous(state)


@deferred
def walk_candle(state: State, asset: Asset) -> None:
    guard, power, first = asset.guard, buying_power(state), -side_of(asset.position)
    fills, state.due.count = state.journal.fills.count, 0
    if _reaches_anything(state, asset, first):
        could_rise = guard.trail_pct > 0 and first * (_extreme(state, asset, -first) - guard.peak) < 0
        if could_rise or _reaches_anything(state, asset, -first):
            _count_ambiguous(state)
        _walk(state, asset, first, True)
    if _reaches_anything(state, asset, -first):
        _walk(state, asset, -first, True)
    if state.due.count > 0:
        _settle_stop_limits(state, asset)
    if state.journal.fills.count > fills and asset.position != 0:
        # The exits of an entry are live on its candle, whichever way it came.
        _walk(state, asset, -side_of(asset.position), False)
        _walk(state, asset, side_of(asset.position), False)
    _trail(state, asset, -side_of(asset.position))
    guard.unproven = guard.late_entry = False

    # The other assets see this one at its open, and cannot know that what it freed was free in time.
    move_price(state.account, asset, asset.open[state.now])
    state.account.withheld += max(buying_power(state) - power, 0.0)

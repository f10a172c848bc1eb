"""Going straight from one decision to the next, over candles on which no order or exit can trigger.

Most candles are such. This step is compiled together with `on_candle`, so that no call lies between two of them.
"""

from tapewalk.engine.core.exits import is_guarded
from tapewalk.engine.core.fills import fill_order
from tapewalk.engine.core.ledger import mark_at_close, record_equity, revalue
from tapewalk.engine.core.match_open_close import AT_THE_OPEN, hold_auction
from tapewalk.engine.core.state import MARKET, OPEN, WEIGHT, Asset, State
from tapewalk.engine.core.tolerances import whole_lots
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred


@routine(inline=True)
def _leaves_band(asset: Asset, candle: int) -> bool:
    return rarely((asset.low[candle] <= asset.floor) | (asset.high[candle] >= asset.ceiling))


@routine(inline=True)
def may_trigger(state: State, candle: int) -> bool:
    """Whether a candle leaves some asset's band of prices, inside which it would trigger nothing."""
    if not state.watched:
        return False
    if rarely(state.assets.count > 1):
        for number in range(1, state.assets.count):
            if state.assets[number].watched and _leaves_band(state.assets[number], candle):
                return True
    return _leaves_band(state.assets[0], candle)


@routine(inline=True)
def allow_fast_path(state: State, until: int) -> None:
    rules = state.rules
    is_elaborate = rules.financed or rules.deposited or rules.maintenance_margin > 0 or state.closing
    state.fast_until = 0 if is_elaborate else min(until, state.next_delisting + 1)


@routine(inline=True)
def _lone_request(state: State, asset: Asset) -> int:
    """The id of the target or the market order without exits, if a hook has asked for just one of them; else -1."""
    new_orders = state.orders.count - state.admitted
    if new_orders + (state.orders[0].status == OPEN) != 1:
        return -1
    order_id = state.admitted if new_orders else 0
    order, exits = state.orders[order_id], state.orders[order_id].exits
    has_exits = exits.stop_loss + exits.stop_loss_pct + exits.take_profit + exits.take_profit_pct + exits.trail_pct > 0
    is_ready = order_id == 0 or (order.kind == MARKET and whole_lots(order.units, asset.lot) == order.units)
    return order_id if is_ready and order.status == OPEN and not has_exits else -1


@deferred
def _fill_lone_request(state: State) -> None:
    """Go to the next open and fill a lone request there, unless anything else could happen in that candle."""
    rules, asset = state.rules, state.assets[0]
    is_elaborate = state.assets.count > 1 or rules.fill_at_close or rules.volume_share > 0 or state.hooks.wants_fills
    has_levels = asset.watched or asset.tickets > 0 or is_guarded(asset.guard)
    order_id = -1 if is_elaborate or has_levels else _lone_request(state, asset)
    if order_id < 0:
        return
    record_equity(state)
    revalue(state, True)
    if state.orders[order_id].kind == WEIGHT:
        hold_auction(state, AT_THE_OPEN)
    else:
        fill_order(state, order_id)
    state.admitted = state.orders.count
    state.requested = asset.unsettled = False


@routine(inline=True, on_disk=True)
def skip_quiet_candle(state: State) -> bool:
    """After a decision that asked for nothing, go on to the next if its candle is quiet. Says whether it did."""
    if rarely(state.requested or state.now + 1 >= state.fast_until) or may_trigger(state, state.now + 1):
        return False
    record_equity(state)
    return mark_at_close(state)


@routine(inline=True, on_disk=True)
def fill_and_continue(state: State) -> bool:
    """After a decision that asked for something simple, fill it and go on to the next. Says whether it did."""
    if not state.requested or state.now + 1 >= state.fast_until:
        return False
    _fill_lone_request(state)
    return not state.requested and mark_at_close(state)

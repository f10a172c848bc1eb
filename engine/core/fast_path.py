"""Going straight from one decision to the next, over candles on which no order or exit can trigger.

Most candles are such. This step is compiled together with `on_candle`, so that no call lies between two of them.
"""

from tapewalk.engine.core.codes import MARKET, OPEN, WEIGHT
from tapewalk.engine.core.fills import fill_if_simple, fill_order, remainder
from tapewalk.engine.core.ledger import is_solvent, mark_at_close, open_lone_asset, point_value, record_equity
from tapewalk.engine.core.matching.bands import may_trigger, watch_lone_position
from tapewalk.engine.core.matching.candle import match_close, match_inside
from tapewalk.engine.core.matching.open_close import AT_THE_OPEN, hold_auction
from tapewalk.engine.core.prices import can_trade, leaves_band
from tapewalk.engine.core.state import Asset, State
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import Pointer, put, struct


@routine(inline=True)
def allow_fast_path(state: State, until: int) -> None:
    state.fast_until = 0 if state.rules.has_events or state.closing else min(until, state.next_delisting + 1)


@routine(inline=True)
def _lone_request(state: State, asset: Asset) -> int:
    """The id of the target or the market order, if a hook has asked for just one of them; else -1."""
    new_orders = state.orders.count - state.admitted
    if new_orders + (state.orders[0].status == OPEN) != 1:
        return -1
    order_id = state.admitted if new_orders else 0
    order = state.orders[order_id]
    is_ready = order_id == 0 or (order.kind == MARKET and not order.is_dormant and remainder(asset, order) != 0)
    return order_id if is_ready and order.status == OPEN else -1


@deferred
def _finish_candle(state: State) -> None:
    match_inside(state, True, False)
    if state.checks_margin:
        match_close(state)


@deferred
def _fill_lone_request(state: State) -> None:
    """Go to the next open and fill a lone request there, unless anything else could happen in that candle."""
    asset, coming = state.assets[0], state.now + 1
    if state.assets.count > 1 or state.rules.fill_at_close or asset.is_elaborate or state.hooks.wants_fills:
        return
    has_levels = asset.entries > 0 or asset.dormant_orders > 0 or asset.exits.is_set or asset.exits.is_logged
    order_id = -1 if has_levels or may_trigger(state, coming) else _lone_request(state, asset)
    if order_id < 0 or not can_trade(asset.candles, coming):
        return
    record_equity(state)
    if state.orders[order_id].kind == WEIGHT:
        hold_auction(state, AT_THE_OPEN)
    else:
        open_lone_asset(state, asset)
        if not fill_if_simple(state, asset, order_id):
            fill_order(state, order_id)
    state.admitted = state.orders.count
    state.requested = asset.unsettled = False
    watch_lone_position(state, asset)
    if state.orders[order_id].exits != 0 or may_trigger(state, state.now):
        _finish_candle(state)


@struct
class Stretch:
    """What stays the same over a lone asset's quiet candles. It lies on the hook's stack, and so in registers."""

    now: int
    until: int
    cash: float
    point_value: float
    is_watched: bool
    closes: Pointer[float]
    equity: Pointer[float]
    first: int
    unseen: int  # rows on which the asset has had no candle


def begin_stretch(state: State, stretch: Stretch) -> None:
    asset = state.assets[0]
    stretch.now, stretch.until = state.now, state.fast_until if state.assets.count == 1 else 0
    stretch.cash, stretch.point_value, stretch.is_watched = state.account.cash, point_value(asset), state.watched
    stretch.closes, stretch.equity, stretch.first = asset.candles.prices.close, state.log.equity, state.first
    stretch.unseen = state.now - asset.seen


def go_on_in_stretch(state: State, stretch: Stretch) -> bool:
    """`go_on`, as far as nothing changes but a lone asset's price."""
    asset, coming = state.assets[0], stretch.now + 1
    if rarely(state.requested):
        return False
    if rarely(coming >= stretch.until):
        return False
    if stretch.is_watched and leaves_band(asset, asset.candles, coming):
        return False
    price = stretch.closes[coming]
    equity = stretch.cash + stretch.point_value * price
    if rarely(not is_solvent(equity, stretch.cash)):  # or there is no candle
        return False
    put(stretch.equity, stretch.now - stretch.first, state.account.equity)
    state.now = stretch.now = coming
    state.account.equity, asset.price, asset.seen = equity, price, coming - stretch.unseen
    return True


def go_on(state: State) -> bool:
    """After a decision, go on to the next if its candle is quiet but for a simple fill. Says whether it did."""
    if state.now + 1 >= state.fast_until:
        return False
    if state.requested:
        _fill_lone_request(state)
        if state.requested:
            return False
    elif may_trigger(state, state.now + 1):
        return False
    else:
        record_equity(state)
    return mark_at_close(state)

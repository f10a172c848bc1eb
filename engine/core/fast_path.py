"""Going straight from one decision to the next, over candles on which no order or exit can trigger.

Most candles are such. This step is compiled together with `on_candle`, so that no call lies between two of them.
"""

from tapewalk.engine.core.codes import MARKET, OPEN, TARGET, WEIGHT
from tapewalk.engine.core.fills import fill_if_simple, fill_order, remainder
from tapewalk.engine.core.ledger import is_solvent, mark_at_close, open_lone_asset, point_value, record_equity
from tapewalk.engine.core.matching.bands import may_trigger, watch_lone_position
from tapewalk.engine.core.matching.candle import match_close, match_inside
from tapewalk.engine.core.matching.open_close import AT_THE_OPEN, hold_auction
from tapewalk.engine.core.prices import can_trade, leaves_band
from tapewalk.engine.core.state import Asset, State
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import prefetch, rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import Pointer, put, struct

_AHEAD = 128  # candles. Only a fill reads the open, and without a prefetch it would wait for memory each time.


@routine(inline=True)
def allow_fast_path(state: State, until: int) -> None:
    state.fast_until = 0 if state.rules.has_events or state.closing else min(until, state.next_delisting + 1)


@deferred
def _finish_candle(state: State) -> None:
    match_inside(state, True, False)
    if state.checks_margin:
        match_close(state)


@routine(inline=True)
def _is_alone(state: State, asset: Asset) -> bool:
    """Whether nothing could happen in the next candle but the fill of one request at its open."""
    if rarely(state.assets.count > 1 or state.rules.fill_at_close or asset.is_elaborate or state.hooks.wants_fills):
        return False
    if rarely(asset.entries > 0 or asset.dormant_orders > 0 or asset.exits.is_set or asset.exits.is_logged):
        return False
    return not may_trigger(state, state.now + 1) and can_trade(asset.candles, state.now + 1)


@routine(inline=True)
def _after_lone_fill(state: State, asset: Asset, order_id: int) -> None:
    state.admitted = state.orders.count
    state.requested = asset.unsettled = False
    watch_lone_position(state, asset)
    if rarely(state.orders[order_id].exits != 0 or may_trigger(state, state.now)):
        _finish_candle(state)


@routine(inline=True)
def _fill_if_alone(state: State, order_id: int) -> None:
    asset = state.assets[0]
    if _is_alone(state, asset):
        record_equity(state)
        open_lone_asset(state, asset)
        if rarely(not fill_if_simple(state, asset, order_id)):
            fill_order(state, order_id)
        _after_lone_fill(state, asset, order_id)


# One for each kind of request, so that a strategy compiles only its own, and each is short.


@deferred
def _fill_lone_target(state: State) -> None:
    if state.orders[0].kind == TARGET:
        _fill_if_alone(state, 0)


@deferred
def _fill_lone_weight(state: State) -> None:
    if _is_alone(state, state.assets[0]):
        record_equity(state)
        hold_auction(state, AT_THE_OPEN)
        _after_lone_fill(state, state.assets[0], 0)


@deferred
def _fill_lone_order(state: State) -> None:
    order = state.orders[state.admitted]
    is_ready = order.kind == MARKET and order.status == OPEN and not order.is_dormant
    if is_ready and remainder(state.assets[0], order) != 0:
        _fill_if_alone(state, state.admitted)


@routine(inline=True)
def _fill_lone_request(state: State) -> None:
    """Go to the next open and fill the target or the market order there, if a hook has asked for just one of them."""
    new_orders, target = state.orders.count - state.admitted, state.orders[0]
    if target.status != OPEN:
        if new_orders == 1:
            _fill_lone_order(state)
    elif new_orders == 0:
        if target.kind == WEIGHT:
            _fill_lone_weight(state)
        else:
            _fill_lone_target(state)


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
    prefetch(asset.candles.prices.open, coming + _AHEAD)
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

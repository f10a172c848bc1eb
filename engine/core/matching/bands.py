"""The band of prices inside which a candle triggers nothing, so that most candles cost two comparisons."""

import math

from tapewalk.engine.core.codes import EPSILON, EXIT_LIMIT, EXIT_STOP, LIMIT, OPEN, STOP
from tapewalk.engine.core.exits import (
    can_be_forced_out,
    can_lose_more_than_it_cost,
    cross_margin,
    forced_exit,
    isolated_level,
    log_levels,
    own_stop,
    trades_on_credit,
)
from tapewalk.engine.core.ledger import position_value, unit_exposure
from tapewalk.engine.core.order_book import nearest_level
from tapewalk.engine.core.prices import leaves_band, real_price
from tapewalk.engine.core.state import Asset, State
from tapewalk.engine.core.tolerances import nearer, side_of
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred


@routine
def _narrow(asset: Asset, level: float, direction: float) -> None:
    """Bring one edge of the band in, to just before a level."""
    edge = level - direction * 2 * EPSILON * abs(level)
    if direction > 0:
        asset.ceiling = nearer(asset.ceiling, edge, direction)
    else:
        asset.floor = nearer(asset.floor, edge, direction)


@routine(inline=True)
def _watch_books(state: State, asset: Asset, limits: int, stops: int) -> None:
    _narrow(
        asset, nearer(nearest_level(state, asset, limits, 1.0), nearest_level(state, asset, stops, -1.0), -1.0), -1.0
    )
    _narrow(asset, nearer(nearest_level(state, asset, limits, -1.0), nearest_level(state, asset, stops, 1.0), 1.0), 1.0)


@deferred
def _watch_levels(state: State, asset: Asset) -> None:
    if asset.entries > asset.market_entries:
        _watch_books(state, asset, LIMIT, STOP)
    if rarely(asset.exit_entries > 0):
        _watch_books(state, asset, EXIT_LIMIT, EXIT_STOP)
    if asset.exits.is_set:
        side = side_of(asset.position)
        _narrow(asset, own_stop(asset)[0], -side)
        _narrow(asset, nearer(asset.exits.take_profit, asset.exits.peak, side), side)
    if asset.exits.is_set or asset.exits.is_logged:
        log_levels(state, asset)


@deferred
def _watch_margin(state: State) -> None:
    """Narrow the bands so far that the account is safe even if every price goes to the edge that hurts it."""
    equity, gross, margin = state.account.cash, 0.0, cross_margin(state)
    for number in range(state.assets.count):
        asset = state.assets[number]
        equity += position_value(asset)
        gross += abs(asset.position) * unit_exposure(asset)
    safe_move = (1 - 1e-6) * (equity - margin * gross) / (gross * (1 + margin)) if gross > 0 else 0.0
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.position != 0:
            side = side_of(asset.position)
            if safe_move <= 0:
                asset.floor = math.inf
            elif safe_move < 1 or side < 0 or asset.is_contract:
                _narrow(asset, asset.price - side * safe_move * real_price(asset, asset.price), -side)
            if state.rules.is_isolated:
                _narrow(asset, isolated_level(state, asset), -side)
            asset.watched = asset.floor > -math.inf or asset.ceiling < math.inf
            state.watched |= asset.watched


@routine(inline=True)
def watch_lone_position(state: State, asset: Asset) -> None:
    """`watch_all` for an account of one asset that has neither orders nor exits, and has just been valued."""
    asset.floor, asset.ceiling = -math.inf, math.inf
    asset.watched = state.watched = state.exposed = asset.position != 0 and can_be_forced_out(state, asset)
    if asset.watched:
        _narrow(asset, forced_exit(state, asset)[0], -side_of(asset.position))


@routine(inline=True)
def watch_all(state: State) -> None:
    watched, exposed = False, trades_on_credit(state)
    for number in range(state.assets.count):
        asset = state.assets[number]
        asset.floor, asset.ceiling = -math.inf, math.inf
        if asset.entries > asset.market_entries or asset.exits.is_set or asset.exits.is_logged:
            _watch_levels(state, asset)
        asset.unsettled = asset.market_entries > 0 or state.orders[number].status == OPEN
        if asset.unsettled or asset.exits.leaving:
            asset.floor = math.inf
        asset.watched = asset.floor > -math.inf or asset.ceiling < math.inf
        watched |= asset.watched
        exposed |= can_lose_more_than_it_cost(asset)
    state.watched, state.exposed = watched, exposed
    if exposed:
        _watch_margin(state)


@deferred
def watch_again(state: State) -> None:
    """`watch_all`, compiled once for the parts of the loop that few runs need."""
    watch_all(state)


@routine(inline=True)
def may_trigger(state: State, candle: int) -> bool:
    """Whether a candle leaves some asset's band."""
    if not state.watched:
        return False
    if rarely(state.assets.count > 1):
        for number in range(1, state.assets.count):
            asset = state.assets[number]
            if asset.watched and leaves_band(asset, asset.candles, candle):
                return True
    asset = state.assets[0]
    return leaves_band(asset, asset.candles, candle)

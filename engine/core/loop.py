"""The event loop. It can stop at any decision and go on from there."""

import math

from tapewalk.engine.core.exits import is_guarded, log_levels, nearer, own_stop
from tapewalk.engine.core.fast_path import allow_fast_path, may_trigger
from tapewalk.engine.core.fills import close_everything, close_position, enforce_margin, reject
from tapewalk.engine.core.ledger import charge_financing, deposit, mark_at_close, record_equity, revalue
from tapewalk.engine.core.match_intrabar import walk_candle
from tapewalk.engine.core.match_open_close import AT_THE_CLOSE, AT_THE_DECISION, AT_THE_OPEN, hold_auction
from tapewalk.engine.core.order_book import head, nearest_level, rest
from tapewalk.engine.core.state import (
    AT_CLOSE,
    CONCLUDING,
    DELISTED,
    EPSILON,
    LIMIT,
    MATCHING,
    NEVER,
    NO_ORDER,
    OPEN,
    REPORTING,
    RUIN,
    SILENT,
    STOP,
    UNDER_A_LOT,
    Asset,
    State,
)
from tapewalk.engine.core.tolerances import whole_lots
from tapewalk.errors import SettingError
from tapewalk.jit.functions import entry, routine
from tapewalk.jit.intrinsics import call_hook
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append, free

# Why `advance` returned.
REACHED, ON_FILL, ON_CANDLE = range(3)


@deferred
def _find_band(state: State, asset: Asset) -> None:
    """The band of prices inside which a candle triggers none of this asset's orders and exits."""
    below = nearer(nearest_level(state, asset, LIMIT, 1.0), nearest_level(state, asset, STOP, -1.0), -1.0)
    above = nearer(nearest_level(state, asset, LIMIT, -1.0), nearest_level(state, asset, STOP, 1.0), 1.0)
    guard = asset.guard
    if asset.position > 0:
        below = nearer(below, own_stop(asset), -1.0)
        above = nearer(above, nearer(guard.take_profit, guard.peak, 1.0), 1.0)
    elif asset.position < 0:
        below = nearer(below, nearer(guard.take_profit, guard.peak, -1.0), -1.0)
        above = nearer(above, own_stop(asset), 1.0)
    asset.floor = below * (1 + 2 * EPSILON)
    asset.ceiling = above * (1 - 2 * EPSILON) if above > 0 else math.inf
    log_levels(state, asset)


@routine(inline=True)
def _watch(state: State, asset: Asset) -> None:
    guard = asset.guard
    asset.floor, asset.ceiling = 0.0, math.inf
    if asset.tickets > asset.waiting or is_guarded(guard) or guard.logged_stop + guard.logged_take_profit > 0:
        _find_band(state, asset)
    asset.unsettled = asset.waiting > 0 or state.orders[asset.number].status == OPEN
    if asset.unsettled or guard.leaving or (state.rules.maintenance_margin > 0 and asset.position != 0):
        asset.floor = math.inf
    asset.watched = asset.floor > 0 or asset.ceiling < math.inf


@routine(inline=True)
def watch_all(state: State) -> None:
    state.watched = False
    for number in range(state.assets.count):
        _watch(state, state.assets[number])
        state.watched |= state.assets[number].watched


@routine(inline=True)
def _match(state: State) -> None:
    hold_auction(state, AT_THE_OPEN)
    for number in range(state.assets.count):
        asset = state.assets[number]
        has_levels = asset.tickets > 0 or is_guarded(asset.guard)
        if (has_levels or state.rules.maintenance_margin > 0) and not math.isnan(asset.close[state.now]):
            walk_candle(state, asset)
    state.account.withheld = 0.0
    watch_all(state)


@deferred
def _match_at_close(state: State) -> None:
    if state.closing:
        hold_auction(state, AT_THE_CLOSE)
        state.closing = False
        for number in range(state.assets.count):
            for side in (1.0, -1.0):
                state.closing |= head(state, state.assets[number], AT_CLOSE, side) != NO_ORDER
    revalue(state, False)
    if state.account.equity > 0:
        enforce_margin(state)
    watch_all(state)


@routine(inline=True)
def _play_candle(state: State) -> None:
    if state.rules.financed and state.now > state.first:
        charge_financing(state)
    if may_trigger(state, state.now):
        _match(state)
    if state.closing or state.rules.maintenance_margin > 0:
        _match_at_close(state)
    mark_at_close(state)
    if state.rules.deposited and state.account.equity > 0:
        deposit(state.account, state.deposits[state.now])
        if state.account.equity <= 0:
            raise SettingError("a withdrawal takes all of the account's equity, or more")


@deferred
def _admit_orders(state: State) -> None:
    for order_id in range(state.admitted, state.orders.count):
        order = state.orders[order_id]
        if order.status == OPEN:
            asked, order.units = order.units, whole_lots(order.units, state.assets[order.asset].lot)
            if order.units > 0:
                rest(state, order_id)
            else:
                reject(state, order, order.side * asked, UNDER_A_LOT)
    state.admitted = state.orders.count


@routine(inline=True)
def _admit(state: State) -> None:
    """Take in what the hooks asked for."""
    if state.admitted < state.orders.count:
        _admit_orders(state)
    state.requested = False
    if state.rules.fill_at_close:
        hold_auction(state, AT_THE_DECISION)
        revalue(state, False)
    watch_all(state)


@deferred
def _delist(state: State) -> None:
    state.next_delisting = NEVER
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.last_candle == state.now:
            close_position(state, asset, DELISTED, False)
        elif state.now < asset.last_candle < state.length - 1:
            state.next_delisting = min(state.next_delisting, asset.last_candle)
    revalue(state, False)
    watch_all(state)


@deferred
def _end_in_ruin(state: State) -> None:
    close_everything(state, RUIN, False)
    watch_all(state)
    state.account.equity = state.account.cash
    state.journal.ruined_at = state.now
    for candle in range(state.now, state.length):
        state.journal.equity[candle - state.first] = state.account.cash
    state.now = state.length


@routine
def _has_fills_to_report(state: State) -> bool:
    return state.hooks.wants_fills and state.hooks.reported < state.journal.fills.count


@entry(keep_gil=True)
def begin(state: State) -> None:
    """Make the slots of the assets' targets."""
    for _ in range(state.assets.count):
        append(state.orders)
    state.admitted = state.orders.count


@entry
def advance(state: State, until: int) -> int:
    """Run up to the candle `until`, or until Python must call a hook. Calling again goes on from there."""
    hooks = state.hooks
    while state.now < until:
        if state.phase == MATCHING:
            _play_candle(state)
            state.phase = REPORTING
        if state.phase == REPORTING and state.account.equity > 0:
            while _has_fills_to_report(state):
                hooks.reported += 1
                if state.journal.fills[hooks.reported - 1].order == SILENT:
                    continue
                if hooks.on_fill == 0:
                    return ON_FILL
                call_hook(hooks.on_fill, hooks.strategy, state)
            if state.now >= hooks.first_candle:
                if hooks.on_candle == 0:
                    state.phase = CONCLUDING
                    return ON_CANDLE
                allow_fast_path(state, until)
                call_hook(hooks.on_candle, hooks.strategy, state)  # it may go on for many candles
        if state.requested:
            _admit(state)
        if state.now == state.next_delisting:
            _delist(state)
        state.phase = MATCHING
        if state.account.equity > 0:
            record_equity(state)
        else:
            _end_in_ruin(state)
    return REACHED


@entry(keep_gil=True)
def release(state: State) -> None:
    """Free the buffers that grew during a run."""
    for number in range(state.books.count):
        free(state.books[number].tickets.address)
    journal = state.journal
    for address in (state.orders.address, state.queue.address, state.due.address, journal.fills.address):
        free(address)
    for address in (journal.rejections.address, journal.levels.address, journal.notes.address):
        free(address)
    for address in (journal.note_keys.address, journal.note_names.address):
        free(address)

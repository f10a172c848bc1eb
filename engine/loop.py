"""The event loop. It can stop at any decision and go on from there."""

import math

from tapewalk.engine.auction import AT_THE_CLOSE, AT_THE_DECISION, AT_THE_OPEN, hold_auction
from tapewalk.engine.books import head, nearest_level, rest
from tapewalk.engine.compiler.calls import call_hook, rarely
from tapewalk.engine.compiler.routines import entry, inlined, outlined, routine
from tapewalk.engine.compiler.structs import after, append, free
from tapewalk.engine.execution import close_everything, enforce_margin, leave, reject
from tapewalk.engine.guards import is_guarded, log_levels, nearer, own_stop
from tapewalk.engine.inside import walk_candle
from tapewalk.engine.ledger import charge_financing, deposit, mark_at_close, revalue
from tapewalk.engine.prices import whole_lots
from tapewalk.engine.state import (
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
    STOP,
    UNDER_A_LOT,
    Asset,
    State,
)
from tapewalk.errors import SettingError

# Why `advance` returned.
REACHED, ON_FILL, ON_CANDLE = range(3)


@routine
def _watch(state: State, asset: Asset) -> None:
    """Find the band of prices inside which a candle changes nothing for this asset."""
    guard = asset.guard
    asset.unsettled = asset.waiting > 0 or state.orders[asset.number].status == OPEN
    below = above = 0.0
    if asset.tickets > 0:
        below = nearer(nearest_level(state, asset, LIMIT, 1.0), nearest_level(state, asset, STOP, -1.0), -1.0)
        above = nearer(nearest_level(state, asset, LIMIT, -1.0), nearest_level(state, asset, STOP, 1.0), 1.0)
    guarded = is_guarded(guard)
    if guarded and asset.position > 0:
        below = nearer(below, own_stop(asset), -1.0)
        above = nearer(above, nearer(guard.take_profit, guard.peak, 1.0), 1.0)
    elif guarded:
        below = nearer(below, nearer(guard.take_profit, guard.peak, -1.0), -1.0)
        above = nearer(above, own_stop(asset), 1.0)
    asset.floor = below * (1 + 2 * EPSILON)
    asset.ceiling = above * (1 - 2 * EPSILON) if above > 0 else math.inf
    margined = state.rules.maintenance_margin > 0 and asset.position != 0
    if asset.unsettled or guard.leaving or margined:
        asset.floor = math.inf
    asset.watched = asset.floor > 0 or above > 0
    if guarded or guard.logged_stop > 0 or guard.logged_take_profit > 0:
        log_levels(state, asset)


@outlined
def _watch_all(state: State) -> None:
    state.watched = False
    for number in range(state.assets.count):
        _watch(state, state.assets[number])
        state.watched |= state.assets[number].watched


@outlined
def _match(state: State) -> None:
    hold_auction(state, AT_THE_OPEN)
    for number in range(state.assets.count):
        asset = state.assets[number]
        has_levels = asset.tickets > 0 or is_guarded(asset.guard)
        if (has_levels or state.rules.maintenance_margin > 0) and not math.isnan(asset.close[state.now]):
            walk_candle(state, asset)
    state.account.withheld = 0.0
    _watch_all(state)


@outlined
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
    _watch_all(state)


@inlined
def _is_stirred(first: Asset, count: int, now: int) -> bool:
    number = 0
    while True:
        asset = after(first, number)
        if asset.watched and rarely((asset.low[now] <= asset.floor) | (asset.high[now] >= asset.ceiling)):
            return True
        number += 1
        if not rarely(number < count):
            return False


@inlined
def _mark(state: State, first: Asset, count: int, now: int) -> float:
    equity = state.account.cash + mark_at_close(first, now)
    if rarely(count > 1):
        for number in range(1, count):
            equity += mark_at_close(after(first, number), now)
    state.account.equity = equity
    return equity


@outlined
def _play_whole_candle(state: State) -> float:
    """With all that only some runs have: financing, a margin, at-the-close orders and deposits. Returns the equity."""
    first, count = state.assets[0], state.assets.count
    if state.rules.financed and state.now > state.first:
        charge_financing(state)
    if _is_stirred(first, count, state.now):
        _match(state)
    if state.closing or state.rules.maintenance_margin > 0:
        _match_at_close(state)
    if _mark(state, first, count, state.now) > 0 and state.rules.deposited:
        deposit(state.account, state.deposits[state.now])
        if state.account.equity <= 0:
            raise SettingError("a withdrawal takes all of the account's equity, or more")
    return state.account.equity


@outlined
def _admit(state: State) -> None:
    """Take in what the hooks asked for."""
    for order_id in range(state.admitted, state.orders.count):
        order = state.orders[order_id]
        if order.status == OPEN:
            asked, order.units = order.units, whole_lots(order.units, state.assets[order.asset].lot)
            if order.units > 0:
                rest(state, order_id)
            else:
                reject(state, order, order.side * asked, UNDER_A_LOT)
    state.admitted = state.orders.count
    state.requested = False
    if state.rules.fill_at_close:
        hold_auction(state, AT_THE_DECISION)
        revalue(state, False)
    _watch_all(state)


@outlined
def _delist(state: State) -> None:
    state.next_delisting = NEVER
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.last_candle == state.now:
            leave(state, asset, DELISTED, False)
        elif state.now < asset.last_candle < state.length - 1:
            state.next_delisting = min(state.next_delisting, asset.last_candle)
    revalue(state, False)
    _watch_all(state)


@outlined
def _end_in_ruin(state: State) -> None:
    close_everything(state, RUIN, False)
    _watch_all(state)
    state.account.equity = state.account.cash
    state.journal.ruined_at = state.now
    for candle in range(state.now, state.length):
        state.journal.equity[candle - state.first] = state.account.cash


@entry
def begin(state: State) -> None:
    """Make the slots of the assets' targets."""
    for _ in range(state.assets.count):
        append(state.orders)
    state.admitted = state.orders.count


@entry
def advance(state: State, until: int) -> int:
    """Run up to the candle `until`, or until Python must call a hook. Calling again goes on from there."""
    hooks, rules, first, count, now = state.hooks, state.rules, state.assets[0], state.assets.count, state.now
    equities, start, phase = state.journal.equity, state.first, state.phase
    is_elaborate = rules.financed or rules.deposited or rules.maintenance_margin > 0
    while now < until:
        if rarely((phase != MATCHING) | is_elaborate | state.closing):
            equity = _play_whole_candle(state) if phase == MATCHING else state.account.equity
        else:
            if state.watched and _is_stirred(first, count, now):
                _match(state)
            equity = _mark(state, first, count, now)
        if not rarely((phase == CONCLUDING) | (equity <= 0)):
            while rarely(hooks.wants_fills) and hooks.reported < state.journal.fills.count:
                hooks.reported += 1
                if hooks.on_fill == 0:
                    state.phase = REPORTING
                    return ON_FILL
                call_hook(hooks.on_fill, hooks.strategy, state)
            if not rarely(now < hooks.first_candle):
                if rarely(hooks.on_candle == 0):
                    state.phase = CONCLUDING
                    return ON_CANDLE
                call_hook(hooks.on_candle, hooks.strategy, state)
        if rarely(state.requested):
            _admit(state)
        if rarely(now == state.next_delisting):
            _delist(state)
        phase = MATCHING
        if not rarely(state.account.equity <= 0):
            equities[now - start] = state.account.equity
            now += 1
        else:
            _end_in_ruin(state)
            now = state.length
        state.now = now
    state.phase = phase
    return REACHED


@entry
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

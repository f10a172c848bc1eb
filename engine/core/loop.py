"""The event loop. It can stop at any decision and go on from there."""

import math

from tapewalk.engine.core.codes import CONCLUDING, MATCHING, NEVER, OPEN, REPORTING, SILENT, UNDER_A_LOT
from tapewalk.engine.core.events.deposits import withdraw
from tapewalk.engine.core.events.financing import accrue_interest
from tapewalk.engine.core.events.instruments import convert_currencies, open_instruments, roll_contracts
from tapewalk.engine.core.events.listings import delist, sell_leavers
from tapewalk.engine.core.exits import drop_exits
from tapewalk.engine.core.fast_path import allow_fast_path
from tapewalk.engine.core.fills import reject, remainder
from tapewalk.engine.core.ledger import deposit, mark_at_close, record_equity, revalue, value_now
from tapewalk.engine.core.margin import ruin
from tapewalk.engine.core.matching.bands import may_trigger, watch_again, watch_all
from tapewalk.engine.core.matching.candle import match_candle, match_close, match_with_events, opening_time
from tapewalk.engine.core.matching.open_close import AT_THE_DECISION, hold_auction
from tapewalk.engine.core.order_book import rest
from tapewalk.engine.core.state import State
from tapewalk.engine.core.tolerances import on_tick
from tapewalk.jit.functions import entry, routine
from tapewalk.jit.intrinsics import call_hook, rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import Vector, append, free, struct

# Why `advance` returned.
REACHED, ON_FILL, ON_CANDLE = range(3)
_ABREAST = 4096  # candles


@deferred
def _play_with_events(state: State) -> None:
    events = state.events
    if events.accrues and state.now > state.first and (state.exposed or events.pays_on_cash or state.account.cash < 0):
        accrue_interest(state)
    if events.changes_instruments:
        open_instruments(state)
    if state.exposed or state.account.cash < 0:
        watch_again(state)
    if events.has_detail or (
        events.is_funded and events.next_funding < opening_time(state) + state.clock.candle_nanoseconds
    ):
        match_with_events(state)
    elif may_trigger(state, state.now):
        match_candle(state)
    if events.rates.exists and state.log.ruined_at < 0:
        convert_currencies(state)
        state.checks_margin |= state.rules.maintenance_margin > 0
    if state.closing or state.checks_margin:
        match_close(state)
    if events.rolls.exists:
        roll_contracts(state)
    if mark_at_close(state) and events.deposits.exists:
        amount = value_now(state, events.deposits, 0)
        if amount < 0:
            withdraw(state, -amount)
        else:
            deposit(state.account, amount)


@routine(inline=True)
def _play_candle(state: State) -> None:
    if rarely(state.rules.has_events):
        _play_with_events(state)
        return
    if may_trigger(state, state.now):
        match_candle(state)
    if state.closing or state.checks_margin:
        match_close(state)
    mark_at_close(state)


@deferred
def _admit_orders(state: State) -> None:
    for order_id in range(state.admitted, state.orders.count):
        order = state.orders[order_id]
        asset = state.assets[order.asset]
        if order.status == OPEN:
            order.limit, order.stop = on_tick(asset, order.limit, -order.side), on_tick(asset, order.stop, order.side)
            if remainder(asset, order) == 0:
                reject(state, order, order.side * order.units, UNDER_A_LOT)
            elif not order.is_dormant:
                rest(state, order_id)
    state.admitted = state.orders.count


@deferred
def _fill_at_the_decision(state: State) -> None:
    hold_auction(state, AT_THE_DECISION)
    revalue(state, False)


@routine(inline=True)
def _admit(state: State) -> None:
    """Take in what the hooks asked for."""
    if state.admitted < state.orders.count:
        _admit_orders(state)
    state.requested = False
    if state.rules.fill_at_close:
        _fill_at_the_decision(state)
    watch_all(state)


@deferred
def _end_in_ruin(state: State) -> None:
    revalue(state, False)
    ruin(state)
    watch_again(state)
    for candle in range(state.now, state.length):
        state.log.equity[candle - state.first] = state.account.cash
    state.now = state.length


@routine
def _has_fills_to_report(state: State) -> bool:
    return state.hooks.wants_fills and state.hooks.reported < state.log.fills.count


@entry(keep_gil=True)
def begin(state: State) -> None:
    """Make the slots of the assets' targets, and set what does not start at 0."""
    state.log.ambiguous_at = state.log.ruined_at = -1
    state.portfolio.position = math.nan
    for number in range(state.assets.count):
        asset = state.assets[number]
        target = append(state.orders)
        target.asset, target.deadline, target.limit = number, NEVER, math.nan
        asset.entry_index, asset.real_shares = -1, 1.0
        asset.multiplier, asset.rate = asset.multiplier or 1.0, asset.rate or 1.0
        asset.scale = asset.multiplier * asset.rate
        asset.floor, asset.ceiling = -math.inf, math.inf
        asset.entry_price = asset.exits.logged_stop = asset.exits.logged_take_profit = math.nan
        drop_exits(asset.exits)
    state.admitted = state.orders.count


@deferred
def _advance(state: State, until: int) -> None:
    hooks = state.hooks
    while state.now < until:
        if state.phase == MATCHING:
            _play_candle(state)
            state.phase = REPORTING
        if state.phase == REPORTING and state.account.equity > 0:
            while _has_fills_to_report(state):
                hooks.reported += 1
                if state.log.fills[hooks.reported - 1].order == SILENT:
                    continue
                if hooks.on_fill == 0:
                    state.event = ON_FILL
                    return
                call_hook(hooks.on_fill, hooks.strategy, state)
            if state.now >= hooks.first_candle:
                if hooks.on_candle == 0:
                    state.phase, state.event = CONCLUDING, ON_CANDLE
                    return
                allow_fast_path(state, until)
                call_hook(hooks.on_candle, hooks.strategy, state)  # it may go on for many candles
        if rarely(state.events.has_universe) and state.account.equity > 0:
            sell_leavers(state)
        if state.requested:
            _admit(state)
        if state.now == state.next_delisting:
            delist(state)
        state.phase = MATCHING
        if state.account.equity > 0:
            record_equity(state)
        else:
            _end_in_ruin(state)
    state.event = REACHED


@entry
def advance(state: State, until: int) -> int:
    """Run up to the candle `until`, or until Python must call a hook. Calling again goes on from there."""
    _advance(state, until)
    return state.event


@struct
class Turn:
    state: Vector[State]  # of one
    until: int


@struct
class Turns:
    all: Vector[Turn]
    playing: int


@entry
def advance_all(turns: Turns) -> None:
    """`advance` for several runs, whose hooks are all compiled. They keep abreast, to share the cache."""
    is_behind = True
    while is_behind:
        is_behind = False
        for place in range(turns.all.count):
            turns.playing, turn = place, turns.all[place]
            _advance(turn.state[0], min(turn.state[0].now + _ABREAST, turn.until))
            is_behind |= turn.state[0].now < turn.until


@entry(keep_gil=True)
def release(state: State) -> None:
    """Free the buffers that grew during a run."""
    log = state.log
    for number in range(state.books.count):
        if state.books[number].entries.address:
            free(state.books[number].entries.address)
    for number in range(state.labels.count):
        free(state.labels[number].points.address)
    for address in (state.orders.address, state.exits.address, state.queue.address, state.due.address):
        free(address)
    for address in (log.fills.address, log.fill_extras.address, log.ambiguous_fills.address, log.targets.address):
        free(address)
    for address in (log.rejections.address, log.cuts.address, log.levels.address, log.recorded.address):
        free(address)
    for address in (state.labels.address, state.bills.address, state.sizing.address):
        free(address)

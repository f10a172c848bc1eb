"""Matching one candle: its open, its inside and its close. With detail, each finer row is matched as a candle."""

import math

from tapewalk.engine.core.codes import AT_CLOSE, NEVER, NO_ORDER
from tapewalk.engine.core.events.financing import is_funding_due, pay_funding
from tapewalk.engine.core.ledger import revalue
from tapewalk.engine.core.margin import enforce_margin
from tapewalk.engine.core.matching.bands import may_trigger, watch_again, watch_all
from tapewalk.engine.core.matching.intrabar import walk_candle
from tapewalk.engine.core.matching.open_close import AT_THE_CLOSE, AT_THE_OPEN, hold_auction
from tapewalk.engine.core.order_book import head
from tapewalk.engine.core.prices import leaves_band, row_on_tape, tape_of
from tapewalk.engine.core.state import Asset, State
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred


@routine(inline=True)
def _walk_assets(state: State, only_detail: bool) -> bool:
    """Walk the candles that leave their bands. Says whether any did."""
    has_walked = False
    for number in range(state.assets.count if state.watched else 0):
        asset = state.assets[number]
        is_due = asset.watched and asset.tradable and (asset.in_detail or not only_detail)
        if is_due and leaves_band(asset, tape_of(asset), row_on_tape(state, asset)):
            walk_candle(state, asset)
            has_walked = True
    state.account.withheld = 0.0
    return has_walked


@deferred
def _check_margin_at_close(state: State) -> None:
    revalue(state, False)
    enforce_margin(state)
    watch_again(state)


@routine(inline=True)
def match_inside(state: State, has_traded: bool, only_detail: bool) -> None:
    """After the open. `has_traded` says that the bands are out of date."""
    if has_traded:
        watch_all(state)
    if _walk_assets(state, only_detail) or not has_traded:
        watch_again(state)
        if state.exposed and state.rules.maintenance_margin > 0:
            state.checks_margin = True


@routine(inline=True)
def match_candle(state: State) -> None:
    fills = state.log.fills.count
    hold_auction(state, AT_THE_OPEN)
    match_inside(state, state.log.fills.count > fills, False)


@deferred
def match_close(state: State) -> None:
    """Fill the at-the-close orders, and hold the account to its margin."""
    if state.closing:
        hold_auction(state, AT_THE_CLOSE)
        state.closing = False
        for number in range(state.assets.count):
            for side in (1.0, -1.0):
                state.closing |= head(state, state.assets[number], AT_CLOSE, side) != NO_ORDER
    state.checks_margin = False
    _check_margin_at_close(state)


@routine(inline=True)
def _next_time(state: State, asset: Asset) -> int:
    detail = asset.detail
    has_row = asset.in_detail and detail.next_row < detail.ends[state.now]
    return detail.ticks[detail.next_row] * detail.nanoseconds_a_tick if has_row else NEVER


@routine(inline=True)
def _skip_own_quiet_rows(state: State, asset: Asset) -> None:
    detail = asset.detail
    row, end = detail.next_row, detail.ends[state.now]
    while row < end and not leaves_band(asset, detail.tape, row):
        if rarely(asset.funding.exists) and is_funding_due(asset, detail.ticks[row] * detail.nanoseconds_a_tick):
            break
        row += 1
    detail.next_row = row


@routine(inline=True)
def _skip_quiet_rows(state: State) -> int:
    """Pass over the rows in which nothing can happen to any asset, and return the time of the next."""
    time = NEVER
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.in_detail:
            asset.detail.skipped_from = asset.detail.next_row
            _skip_own_quiet_rows(state, asset)
            time = min(time, _next_time(state, asset))
    for number in range(state.assets.count):
        detail = state.assets[number].detail
        if state.assets[number].in_detail:
            row = detail.next_row
            while row > detail.skipped_from and detail.ticks[row - 1] * detail.nanoseconds_a_tick >= time:
                row -= 1
            detail.next_row = row
    return time


@routine(inline=True)
def _step_to(state: State, time: int, is_first: bool) -> bool:
    """Go to the rows of detail at a time. Says whether anything may happen in them."""
    is_eventful = is_first
    for number in range(state.assets.count):
        asset = state.assets[number]
        detail = asset.detail
        if not asset.in_detail:
            asset.is_paused = not is_first
            continue
        if detail.next_row > detail.starts[state.now]:
            asset.price = detail.tape.prices.close[detail.next_row - 1]
        asset.is_paused = _next_time(state, asset) != time
        if not asset.is_paused:
            detail.row = detail.next_row
            detail.next_row += 1
            is_eventful |= leaves_band(asset, detail.tape, detail.row) or is_funding_due(asset, time)
    return is_eventful


@deferred
def _match_step(state: State, time: int) -> None:
    for number in range(state.assets.count if state.events.is_funded else 0):
        asset = state.assets[number]
        if asset.in_detail and not asset.is_paused:
            pay_funding(state, asset, time, asset.detail.tape.prices.open[asset.detail.row])
    fills = state.log.fills.count
    hold_auction(state, AT_THE_OPEN)
    match_inside(state, state.log.fills.count > fills, True)
    if state.exposed:
        for number in range(state.assets.count):
            state.assets[number].is_paused |= not state.assets[number].in_detail
        _check_margin_at_close(state)


@routine
def _is_worth_a_look(state: State, until: int) -> bool:
    """Whether the candle reaches some level, or funding falls on a position inside it."""
    for number in range(state.assets.count if state.events.is_funded else 0):
        asset = state.assets[number]
        if asset.in_detail and asset.position != 0 and is_funding_due(asset, until):
            return True
    return may_trigger(state, state.now)


@deferred
def _match_detail(state: State, opening: int, closing: int) -> None:
    """An asset without detail opens with the first step, and then waits for the others to finish."""
    state.in_steps, time, is_first = True, opening, True
    while time < NEVER and state.log.ruined_at < 0:
        if _step_to(state, time, is_first):
            _match_step(state, time)
            if not _is_worth_a_look(state, closing):
                break
        time, is_first = _skip_quiet_rows(state), False
    state.in_steps = False
    state.checks_margin |= state.exposed
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.in_detail:
            asset.detail.row = asset.detail.ends[state.now] - 1
            asset.price = asset.candles.prices.close[state.now]
        asset.is_paused = asset.in_detail


@routine
def _pay_funding_at(state: State, until: int, at_open: bool) -> None:
    for number in range(state.assets.count if state.events.is_funded else 0):
        asset = state.assets[number]
        prices = asset.candles.prices
        price = prices.open[state.now] if at_open else prices.close[state.now]
        pay_funding(state, asset, until, asset.price if math.isnan(price) else price)


@routine(inline=True)
def opening_time(state: State) -> int:
    return state.clock.ticks[state.now] * state.clock.nanoseconds_a_tick


@deferred
def match_with_events(state: State) -> None:
    """`match_candle`, with detail and funding.

    Funding in a candle's first half falls on the position after the open, and in its second on that before the close.
    """
    opening, length, has_detail = opening_time(state), state.clock.candle_nanoseconds, False
    _pay_funding_at(state, opening, True)
    if state.events.is_funded and state.exposed:
        watch_again(state)
    lacks_detail = not state.events.has_detail
    for number in range(state.assets.count if state.events.has_detail else 0):
        asset = state.assets[number]
        detail = asset.detail
        asset.in_detail = detail.exists and detail.starts[state.now] < detail.ends[state.now]
        lacks_detail |= not asset.in_detail
        if asset.in_detail:
            detail.next_row, detail.row, has_detail = detail.starts[state.now], detail.ends[state.now] - 1, True

    is_looked_into = _is_worth_a_look(state, opening + length - 1)
    if is_looked_into and has_detail:
        _match_detail(state, opening, opening + length - 1)
    elif is_looked_into:
        hold_auction(state, AT_THE_OPEN)
    _pay_funding_at(state, opening + (length - 1) // 2, True)
    if is_looked_into and lacks_detail:
        revalue(state, True)
        match_inside(state, True, False)
    _pay_funding_at(state, opening + length - 1, False)
    state.events.next_funding = NEVER
    for number in range(state.assets.count):
        asset = state.assets[number]
        asset.is_paused = False
        if asset.funding.exists:
            state.events.next_funding = min(state.events.next_funding, asset.funding.nanoseconds[asset.funding.paid])

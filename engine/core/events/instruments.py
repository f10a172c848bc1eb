"""Dividends, splits, the rolls of futures, and the rates of currencies."""

from tapewalk.engine.core.codes import BOOKS, NO_ORDER, OPEN, ROLL, SILENT, TARGET
from tapewalk.engine.core.fills import trade_without_order
from tapewalk.engine.core.ledger import credit, revalue, split_position, value_now
from tapewalk.engine.core.matching.bands import watch_again
from tapewalk.engine.core.order_book import drop_finished
from tapewalk.engine.core.state import Asset, Order, State
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred


@routine
def _split_order(state: State, order: Order, ratio: float) -> None:
    order.units *= ratio
    order.limit /= ratio
    order.stop /= ratio
    if order.kind <= TARGET:
        order.asked *= ratio
    if order.exits != 0:
        named = state.exits[order.exits - 1]
        named.stop_loss /= ratio
        named.take_profit /= ratio


@deferred
def _split(state: State, asset: Asset, ratio: float) -> None:
    split_position(asset, ratio)
    exits = asset.exits
    exits.stop_loss /= ratio
    exits.take_profit /= ratio
    exits.peak /= ratio
    if state.orders[asset.number].status == OPEN:
        _split_order(state, state.orders[asset.number], ratio)
    drop_finished(state, asset)
    order_id = asset.newest_order
    while order_id != NO_ORDER:
        _split_order(state, state.orders[order_id], ratio)
        order_id = state.orders[order_id].older
    for book in range(BOOKS * asset.number, BOOKS * (asset.number + 1)):
        entries = state.books[book].entries
        for place in range(entries.count):
            entries[place].priority /= ratio
    watch_again(state)


@deferred
def open_instruments(state: State) -> None:
    """Before the open: splits, dividends, and what a unit now stands for."""
    events = state.events
    events.fills_before = state.log.fills.count
    for number in range(state.assets.count):
        asset = state.assets[number]
        if events.real_shares.exists:
            asset.real_shares = value_now(state, events.real_shares, asset.column)
        if events.offsets.exists:
            asset.offset = value_now(state, events.offsets, asset.column)
        if events.splits.exists and value_now(state, events.splits, asset.column) != 1:
            _split(state, asset, value_now(state, events.splits, asset.column))
        if events.dividends.exists and asset.position * value_now(state, events.dividends, asset.column) != 0:
            amount = asset.position * asset.scale * value_now(state, events.dividends, asset.column)
            credit(state, asset, amount)
            asset.income += amount
            state.account.dividends += amount
        asset.settled = asset.position * asset.price


@routine
def _conversion(state: State, asset: Asset, paid: float) -> float:
    """Take back what the new rate makes of a contract's booked price, so that it converts only the profit."""
    amount = -paid * asset.multiplier * (value_now(state, state.events.rates, asset.currency - 1) - asset.rate)
    credit(state, asset, amount)
    asset.settled = 0.0
    return amount


@deferred
def convert_currencies(state: State) -> None:
    """At the close, when the candle's own rates come to count."""
    log = state.log
    for row in range(state.events.fills_before, log.fills.count):
        fill = log.fills[row]
        asset = state.assets[fill.asset]
        if asset.is_contract and asset.currency:
            log.fill_extras[row].income += _conversion(state, asset, asset.settled + fill.units * fill.price)
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.currency:
            if asset.is_contract and asset.settled != 0:
                asset.income += _conversion(state, asset, asset.settled)
            asset.rate = value_now(state, state.events.rates, asset.currency - 1)
            asset.scale = asset.multiplier * asset.rate


@routine
def _roll_leg(state: State, asset: Asset, units: float) -> None:
    trade_without_order(state, asset, units, ROLL, False)
    state.log.fills[state.log.fills.count - 1].order = SILENT


@deferred
def roll_contracts(state: State) -> None:
    """At the close: out of the old contract and into the new, at one back-adjusted price. The trade goes on."""
    events, is_valued = state.events, False
    for number in range(state.assets.count):
        asset = state.assets[number]
        if value_now(state, events.rolls, asset.column) == 0:
            continue
        units, entry_price, entry_index = asset.position, asset.entry_price, asset.entry_index
        if units != 0:
            if not is_valued:
                revalue(state, False)
            is_valued = True
            _roll_leg(state, asset, -units)
        if events.offsets.exists and state.now + 1 < state.length:  # it changes by the two contracts' gap at this close
            asset.offset = events.offsets.values[asset.column * state.length + state.now + 1]
        if units != 0:
            _roll_leg(state, asset, units)
            asset.entry_price, asset.entry_index = entry_price, entry_index

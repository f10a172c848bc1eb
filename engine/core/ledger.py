"""The books of the account. Nothing else changes cash or a position.

A contract is booked as if it were paid for in full, so that one sum values every account. `cash_of` undoes that.
"""

import math

from tapewalk.engine.core.codes import DUST, NEVER
from tapewalk.engine.core.logs import FillRow
from tapewalk.engine.core.prices import load_price, real_price, take_price
from tapewalk.engine.core.state import Account, Asset, State, Timetable
from tapewalk.engine.core.tolerances import same
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append, put


@routine(inline=True)
def point_value(asset: Asset) -> float:
    """What the position gains when the price rises by 1."""
    return asset.position * asset.scale


@routine(inline=True)
def position_value(asset: Asset) -> float:
    """What a position adds to the booked cash, at its asset's present price."""
    return point_value(asset) * asset.price


@routine(inline=True)
def unit_exposure(asset: Asset) -> float:
    return asset.scale * real_price(asset, asset.price)


@routine(inline=True)
def unit_load(state: State, asset: Asset) -> float:
    """How much of leverage times equity one unit uses."""
    return (
        asset.margin * asset.rate * state.rules.leverage
        if rarely(asset.has_terms) and asset.margin > 0
        else unit_exposure(asset)
    )


@routine
def cash_of(state: State) -> float:
    """Of a contract, only the profit has moved it."""
    cash = state.account.cash
    if rarely(state.rules.has_contracts):
        for number in range(state.assets.count):
            if state.assets[number].is_contract:
                cash += position_value(state.assets[number])
    return cash


@routine(inline=True)
def is_solvent(equity: float, cash: float) -> bool:
    return equity > DUST * abs(cash)


@routine(inline=True)
def _mark(asset: Asset, now: int) -> float:
    """The position's value at this candle's close, or at its last one."""
    price = asset.candles.prices.close[now]
    if rarely(price != price):
        return position_value(asset)
    asset.price = price
    asset.seen += 1
    return position_value(asset)


@routine(inline=True)
def mark_at_close(state: State) -> bool:
    """Value every position, and count the candle. Says whether any equity is left."""
    cash, now = state.account.cash, state.now
    equity = cash + _mark(state.assets[0], now)
    if rarely(state.assets.count > 1):
        for number in range(1, state.assets.count):
            equity += _mark(state.assets[number], now)
    if rarely(not is_solvent(equity, cash)):
        state.account.equity = min(equity, 0.0)
        return False
    state.account.equity = equity
    return True


@routine(inline=True)
def record_equity(state: State) -> None:
    """End the present candle."""
    put(state.log.equity, state.now - state.first, state.account.equity)
    state.now += 1


@routine(inline=True)
def revalue(state: State, at_open: bool) -> None:
    """Work out equity and exposure afresh, at this candle's open or close."""
    equity, gross, used = state.account.cash, 0.0, 0.0
    for number in range(state.assets.count):
        asset = state.assets[number]
        load_price(state, asset, at_open)
        equity += position_value(asset)
        gross += abs(asset.position) * unit_exposure(asset)
        used += abs(asset.position) * unit_load(state, asset)
    account = state.account
    account.equity, account.gross, account.used = equity, gross, used


@routine(inline=True)
def open_lone_asset(state: State, asset: Asset) -> None:
    """`revalue` at the open, for an account of one asset that is known to have a plain candle."""
    account, size = state.account, abs(asset.position)
    take_price(asset, asset.candles, state.now, True)
    account.equity = account.cash + position_value(asset)
    account.gross, account.used = size * unit_exposure(asset), size * unit_load(state, asset)


@routine
def move_price(account: Account, asset: Asset, price: float) -> None:
    change = price - asset.price
    growth = abs(asset.position) * asset.scale * (real_price(asset, price) - real_price(asset, asset.price))
    account.equity += asset.position * asset.scale * change
    account.gross += growth
    account.used += 0.0 if asset.margin > 0 else growth
    asset.price = price
    if rarely(asset.is_elaborate):
        asset.bid, asset.ask = asset.bid + change, asset.ask + change


@routine
def buying_power(state: State) -> float:
    """The exposure that may still be added, before costs."""
    return state.rules.leverage * state.account.equity - state.account.used - state.account.withheld


@deferred
def _log_extras(state: State, asset: Asset) -> None:
    if asset.is_ambiguous:
        append(state.log.ambiguous_fills).value = state.log.fills.count
        asset.is_ambiguous = False
    if state.rules.has_events:
        extra, detail = append(state.log.fill_extras), asset.detail
        extra.nanoseconds = detail.ticks[detail.row] * detail.nanoseconds_a_tick if asset.in_detail else NEVER
        extra.scale, extra.offset = asset.scale, asset.offset
        extra.financing, extra.income = asset.financing, asset.income
        asset.financing = asset.income = 0.0


@routine(inline=True)
def book_fill(state: State, asset: Asset, units: float, price: float, fee: float) -> FillRow:
    """Trade signed units, which must not take the position through zero. The quote is the asset's present price."""
    before = asset.position
    if same(units, -before):
        units = -before
    after = before + units
    if before == 0:
        asset.entry_price, asset.entry_index = price, state.now
    elif after == 0:
        asset.entry_price, asset.entry_index = math.nan, -1
    elif abs(after) > abs(before):
        asset.entry_price += (price - asset.entry_price) * (units / after)
    asset.position = after

    account, growth = state.account, abs(after) - abs(before)
    account.cash -= units * price * asset.scale + fee
    account.equity -= units * (price - asset.price) * asset.scale + fee
    account.gross += growth * unit_exposure(asset)
    account.used += growth * unit_load(state, asset)
    if rarely(asset.is_elaborate):
        asset.traded += abs(units)
    if rarely(asset.is_ambiguous or state.rules.has_events):
        _log_extras(state, asset)

    fill = append(state.log.fills)
    fill.candle, fill.asset, fill.position = state.now, asset.number, after
    fill.units, fill.price, fill.quote, fill.fee = units, price, asset.price, fee
    return fill


@routine
def deposit(account: Account, amount: float) -> None:
    account.cash += amount
    account.equity += amount


@routine(inline=True)
def value_now(state: State, table: Timetable, row: int) -> float:
    return table.values[row * state.length + state.now]


@routine
def credit(state: State, asset: Asset, amount: float) -> None:
    """Money that an asset brings, or if negative costs, without a fill."""
    deposit(state.account, amount)
    state.events.flows.values[asset.column * state.length + state.now] += amount


@routine
def split_position(asset: Asset, ratio: float) -> None:
    asset.position *= ratio
    asset.price /= ratio
    asset.entry_price /= ratio


@routine
def write_off_dust(account: Account) -> None:
    """After ruin, what rounding has left of equity."""
    account.equity = account.cash = min(account.cash, 0.0)

"""The books of the account. Nothing else changes cash or a position."""

from tapewalk.common.times import DAYS_A_YEAR, SECONDS_A_DAY
from tapewalk.engine.core.state import DUST, Account, Asset, FillRow, State
from tapewalk.engine.core.tolerances import same
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append, put

SECONDS_A_YEAR = DAYS_A_YEAR * SECONDS_A_DAY


@routine(inline=True)
def _mark(asset: Asset, now: int) -> float:
    """The position's value at this candle's close, or at its last one."""
    price = asset.close[now]
    if rarely(price != price):
        return asset.position * asset.multiplier * asset.price
    asset.price = price
    asset.seen += 1
    return asset.position * asset.multiplier * price


@routine(inline=True)
def mark_at_close(state: State) -> bool:
    """Value every position, and count the candle. Says whether any equity is left."""
    cash, now = state.account.cash, state.now
    equity = cash + _mark(state.assets[0], now)
    if rarely(state.assets.count > 1):
        for number in range(1, state.assets.count):
            equity += _mark(state.assets[number], now)
    if rarely(not equity > DUST * abs(cash)):
        state.account.equity = min(equity, 0.0)
        return False
    state.account.equity = equity
    return True


@routine(inline=True)
def record_equity(state: State) -> None:
    """End the present candle."""
    put(state.journal.equity, state.now - state.first, state.account.equity)
    state.now += 1


@routine(inline=True)
def revalue(state: State, at_open: bool) -> None:
    """Work out equity and exposure afresh, at this candle's open or close."""
    equity, gross = state.account.cash, 0.0
    for number in range(state.assets.count):
        asset = state.assets[number]
        price = asset.open[state.now] if at_open else asset.close[state.now]
        if price == price:
            asset.price = price
        value = asset.position * asset.multiplier * asset.price
        equity += value
        gross += abs(value)
    state.account.equity = equity
    state.account.gross = gross


@routine
def move_price(account: Account, asset: Asset, price: float) -> None:
    change = asset.multiplier * (price - asset.price)
    account.equity += asset.position * change
    account.gross += abs(asset.position) * change
    asset.price = price


@routine
def buying_power(state: State) -> float:
    """The exposure that may still be added, before costs."""
    return state.rules.leverage * state.account.equity - state.account.gross - state.account.withheld


@routine(inline=True)
def book_fill(state: State, asset: Asset, units: float, price: float, fee: float) -> FillRow:
    """Trade signed units, which must not take the position through zero. The quote is the asset's present price."""
    before = asset.position
    if same(units, -before):
        units = -before
    after = before + units
    if abs(after) > abs(before):
        asset.entry_price += (price - asset.entry_price) * (units / after)
    elif after == 0:
        asset.entry_price = 0.0
    asset.position = after

    account = state.account
    account.cash -= units * price * asset.multiplier + fee
    account.equity -= units * (price - asset.price) * asset.multiplier + fee
    account.gross += (abs(after) - abs(before)) * asset.price * asset.multiplier
    asset.traded = abs(units) + (asset.traded if asset.traded_at == state.now else 0.0)
    asset.traded_at = state.now

    fill = append(state.journal.fills)
    fill.candle, fill.asset, fill.position = state.now, asset.number, after
    fill.units, fill.price, fill.quote, fill.fee = units, price, asset.price, fee
    fill.financing, asset.financing = asset.financing, 0.0
    return fill


@deferred
def charge_financing(state: State) -> None:
    """Charge interest and funding on what was held since the last close. Longs share the interest on cash."""
    ticks = state.clock.ticks[state.now] - state.clock.ticks[state.now - 1]
    years = ticks / state.clock.ticks_a_second / SECONDS_A_YEAR
    interest = max(-state.account.cash, 0.0) * state.costs.interest * years
    longs = 0.0
    for number in range(state.assets.count):
        asset = state.assets[number]
        longs += max(asset.position, 0.0) * asset.multiplier * asset.price
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.position == 0:
            continue
        value = asset.position * asset.multiplier * asset.price
        charge = interest * value / longs if value > 0 else -value * asset.borrow_rate * years
        if asset.funded:
            opening = asset.open[state.now]
            price = opening if opening == opening else asset.price
            charge += asset.position * asset.multiplier * price * asset.funding[state.now]
        asset.financing += charge
        state.account.cash -= charge


@routine
def deposit(account: Account, amount: float) -> None:
    account.cash += amount
    account.equity += amount

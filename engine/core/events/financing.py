"""Interest and funding."""

from tapewalk.common.times import DAYS_A_YEAR, SECONDS_A_DAY
from tapewalk.engine.core.ledger import cash_of, credit, deposit, position_value
from tapewalk.engine.core.state import Asset, State, Timetable
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred

SECONDS_A_YEAR = DAYS_A_YEAR * SECONDS_A_DAY


@routine
def _charge(state: State, asset: Asset, amount: float) -> None:
    asset.financing += amount
    credit(state, asset, -amount)


@routine
def _last_rate(state: State, rates: Timetable) -> float:
    return rates.values[state.now - 1] if rates.exists else rates.constant


@deferred
def accrue_interest(state: State) -> None:
    """On what was held since the last close. Longs share the interest on debt, and contracts pay none."""
    ticks = state.clock.ticks[state.now] - state.clock.ticks[state.now - 1]
    years, cash, longs = ticks / state.clock.ticks_a_second / SECONDS_A_YEAR, cash_of(state), 0.0
    earned = max(cash, 0.0) * _last_rate(state, state.events.cash_rate) * years
    owed = max(-cash, 0.0) * _last_rate(state, state.events.interest) * years
    deposit(state.account, earned)
    state.account.cash_interest += earned
    for number in range(state.assets.count):
        asset = state.assets[number]
        longs += 0.0 if asset.is_contract else max(position_value(asset), 0.0)
    for number in range(state.assets.count):
        asset = state.assets[number]
        value = 0.0 if asset.is_contract else position_value(asset)
        charge = owed * value / longs if value > 0 else -value * asset.costs.borrow_rate * years
        if charge != 0:
            _charge(state, asset, charge)


@routine(inline=True)
def is_funding_due(asset: Asset, until: int) -> bool:
    funding = asset.funding
    return funding.exists and funding.nanoseconds[funding.paid] <= until


@routine
def pay_funding(state: State, asset: Asset, until: int, price: float) -> None:
    """Charge the position the rates up to a time, and at it."""
    funding = asset.funding
    while is_funding_due(asset, until):
        if asset.position != 0:
            _charge(state, asset, asset.position * asset.scale * (price + asset.offset) * funding.rates[funding.paid])
        funding.paid += 1

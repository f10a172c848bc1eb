"""Money that is paid in or taken out."""

import math

from tapewalk.engine.core.codes import EPSILON, WITHDRAWAL
from tapewalk.engine.core.costs import fill_price, lone_fee, slippage_cost
from tapewalk.engine.core.fills import close_position, trade_without_order
from tapewalk.engine.core.ledger import deposit, revalue, unit_load
from tapewalk.engine.core.matching.bands import watch_again
from tapewalk.engine.core.state import Asset, State
from tapewalk.engine.core.tolerances import position_in_lots, side_of
from tapewalk.errors import SettingError
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred

_ROUNDS = 40


@routine
def _units_to_sell(asset: Asset, share: float) -> float:
    """A share of the position, rounded up to whole lots."""
    return abs(asset.position - position_in_lots(asset, asset.position * (1 - share))) if asset.tradable else 0.0


@routine
def _share_to_sell(state: State, leverage: float) -> float:
    """Of each position that can be traded, so that the account is within a leverage after the costs of selling it."""
    account, sellable, share = state.account, 0.0, 0.0
    for number in range(state.assets.count):
        asset = state.assets[number]
        sellable += abs(asset.position) * unit_load(state, asset) if asset.tradable else 0.0
    for _ in range(_ROUNDS if sellable > 0 else 0):
        cost = 0.0
        for number in range(state.assets.count):
            asset = state.assets[number]
            side, units = -side_of(asset.position), _units_to_sell(asset, share)
            if units > 0:
                price = fill_price(asset, side, units, math.nan)
                cost += lone_fee(asset, units, price, False) + slippage_cost(asset, side, units, price)
        share = min((account.used - leverage * (account.equity - cost)) / sellable, 1.0)
    return share


@deferred
def withdraw(state: State, amount: float) -> None:
    """Sell a like share of every position, if the account would else be past its leverage, or further past it."""
    revalue(state, False)
    account = state.account
    leverage = max(state.rules.leverage, account.used / account.equity)
    deposit(account, -amount)
    if account.equity > 0 and account.used > leverage * account.equity * (1 + EPSILON):
        share = _share_to_sell(state, leverage)
        for number in range(state.assets.count):
            asset = state.assets[number]
            units = _units_to_sell(asset, share)
            if units > abs(asset.position) * (1 - EPSILON):
                close_position(state, asset, WITHDRAWAL, False)
            elif units > 0:
                trade_without_order(state, asset, -side_of(asset.position) * units, WITHDRAWAL, False)
    if account.equity <= 0:
        raise SettingError("a withdrawal takes all of the account's equity, or more")
    watch_again(state)

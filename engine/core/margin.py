"""Closing positions that the account can no longer carry: liquidation and ruin."""

from tapewalk.engine.core.codes import LIQUIDATION, RUIN, RUINED
from tapewalk.engine.core.exits import bankruptcy_price, cross_margin, isolated_level
from tapewalk.engine.core.fills import close_position
from tapewalk.engine.core.ledger import is_solvent, move_price, write_off_dust
from tapewalk.engine.core.order_book import cancel_all
from tapewalk.engine.core.prices import quote_for
from tapewalk.engine.core.state import State
from tapewalk.engine.core.tolerances import side_of, touches
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred


@deferred
def ruin(state: State) -> None:
    """Close every position at its present price, and end every order."""
    for number in range(state.assets.count):
        asset = state.assets[number]
        cancel_all(state, asset, RUINED)
        if asset.position != 0:
            close_position(state, asset, RUIN, False)
    write_off_dust(state.account)
    state.log.ruined_at = state.now


@deferred
def liquidate_isolated(state: State) -> None:
    """Close the positions that have used up their own margin. A gap loses no more than that margin."""
    for number in range(state.assets.count):
        asset = state.assets[number]
        side, price = side_of(asset.position), asset.price
        quote = quote_for(asset, -side)
        if asset.position != 0 and asset.tradable and touches(quote, isolated_level(state, asset), -side):
            beyond = max(side * (bankruptcy_price(state, asset) - quote), 0.0)
            move_price(state.account, asset, price + side * beyond)
            close_position(state, asset, LIQUIDATION, False)
            move_price(state.account, asset, price)


@deferred
def _liquidate(state: State) -> None:
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.position != 0 and asset.tradable:
            close_position(state, asset, LIQUIDATION, False)


@routine
def enforce_margin(state: State) -> None:
    """At an open or a close: ruin if no equity is left, and liquidation if it is below the maintenance margin."""
    account = state.account
    if not is_solvent(account.equity, account.cash):
        ruin(state)
    elif account.equity < cross_margin(state) * account.gross:
        _liquidate(state)

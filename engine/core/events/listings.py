"""Assets that stop trading, or leave the universe."""

from tapewalk.engine.core.codes import DELISTED, NEVER, NOT_A_MEMBER, NOT_LISTED, OPEN, TARGET
from tapewalk.engine.core.fills import close_position
from tapewalk.engine.core.ledger import revalue
from tapewalk.engine.core.matching.bands import watch_again
from tapewalk.engine.core.order_book import cancel_all
from tapewalk.engine.core.order_entry import set_target
from tapewalk.engine.core.state import Asset, State
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred


@deferred
def delist(state: State) -> None:
    """Cash out the assets whose last candle this is."""
    state.next_delisting = NEVER
    revalue(state, False)
    for number in range(state.assets.count):
        asset = state.assets[number]
        if asset.last_candle == state.now:
            cancel_all(state, asset, NOT_LISTED)
            close_position(state, asset, DELISTED, False)
        elif state.now < asset.last_candle < state.length - 1:
            state.next_delisting = min(state.next_delisting, asset.last_candle)
    revalue(state, False)
    watch_again(state)


@routine(inline=True)
def is_member(state: State, asset: Asset) -> bool:
    place = asset.column * state.length + state.now
    return not state.events.has_universe or state.events.members[place >> 6] >> (place & 63) & 1 == 1


@deferred
def sell_leavers(state: State) -> None:
    """After the hooks: an asset outside the universe keeps no order, and has a target of 0."""
    for number in range(state.assets.count):
        asset = state.assets[number]
        is_involved = asset.position != 0 or asset.newest_order != 0 or state.orders[number].status == OPEN
        if is_involved and not is_member(state, asset):
            cancel_all(state, asset, NOT_A_MEMBER)
            state.requested = True
            if asset.position != 0:
                set_target(state, asset, TARGET, 0.0, 0.0, 0)

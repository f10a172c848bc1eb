"""The levels at which a position leaves: stop-loss, take-profit, trailing stop, liquidation and ruin."""

import math

from tapewalk.engine.core.codes import EPSILON, LIQUIDATION, RUIN, STOP_LOSS, TAKE_PROFIT, TRAILING_STOP
from tapewalk.engine.core.prices import real_price
from tapewalk.engine.core.state import Asset, Exits, PositionExits, State
from tapewalk.engine.core.tolerances import nearer, on_tick, side_of
from tapewalk.jit.functions import routine
from tapewalk.jit.structs import append


@routine
def _away_from(asset: Asset, price: float, share: float, direction: float) -> float:
    return price + direction * share * real_price(asset, price) if share > 0 else math.nan


@routine
def names_stop_loss(named: Exits) -> bool:
    return named.stop_loss_pct > 0 or not math.isnan(named.stop_loss)


@routine
def names_take_profit(named: Exits) -> bool:
    return named.take_profit_pct > 0 or not math.isnan(named.take_profit)


@routine
def apply_exits(asset: Asset, named: Exits, price: float) -> None:
    """Replace the kinds of exit that are named, and their tags if they have any. Shares are measured from `price`."""
    exits, side = asset.exits, side_of(asset.position)
    if names_stop_loss(named):
        level = nearer(named.stop_loss, _away_from(asset, price, named.stop_loss_pct, -side), -side)
        exits.stop_loss, exits.stop_tag = on_tick(asset, level, -side), named.stop_tag or exits.stop_tag
        exits.is_set = True
    if names_take_profit(named):
        level = nearer(named.take_profit, _away_from(asset, price, named.take_profit_pct, side), side)
        exits.take_profit, exits.profit_tag = on_tick(asset, level, side), named.profit_tag or exits.profit_tag
        exits.is_set = True
    if named.trail_pct > 0:
        exits.trail_pct, exits.peak, exits.trail_tag = named.trail_pct, price, named.trail_tag or exits.trail_tag
        exits.is_set = True


@routine
def drop_exits(exits: PositionExits) -> None:
    exits.stop_loss = exits.take_profit = exits.peak = math.nan
    exits.trail_pct = 0.0
    exits.leaving = exits.stop_tag = exits.profit_tag = exits.trail_tag = 0
    exits.is_set = exits.unproven = False


@routine
def has_exits(asset: Asset) -> bool:
    return asset.exits.is_set or asset.exit_entries > 0


@routine
def tag_of(exits: PositionExits, reason: int) -> int:
    if reason == TAKE_PROFIT:
        return exits.profit_tag
    return exits.stop_tag if reason == STOP_LOSS else exits.trail_tag if reason == TRAILING_STOP else 0


@routine
def raise_peak(asset: Asset, price: float) -> None:
    if asset.position * (price - asset.exits.peak) > 0:
        asset.exits.peak = price


@routine
def trailing_stop(asset: Asset) -> float:
    exits, side = asset.exits, side_of(asset.position)
    if exits.trail_pct == 0:
        return math.nan
    return on_tick(asset, _away_from(asset, exits.peak, exits.trail_pct, -side), -side)


@routine
def own_stop(asset: Asset) -> tuple[float, int]:
    """The tighter of the stop-loss and the trailing stop, and the reason it gives."""
    level = nearer(asset.exits.stop_loss, trailing_stop(asset), -side_of(asset.position))
    return level, STOP_LOSS if level == asset.exits.stop_loss else TRAILING_STOP


@routine
def bankruptcy_price(state: State, asset: Asset) -> float:
    """Where a position under isolated margin has lost all of it."""
    by_leverage = real_price(asset, asset.entry_price) / state.rules.leverage
    points = asset.margin / asset.multiplier if asset.margin > 0 else by_leverage
    return asset.entry_price - side_of(asset.position) * points


@routine
def isolated_level(state: State, asset: Asset) -> float:
    """Where what is left of a position's own margin is its maintenance margin."""
    price, side, margin = bankruptcy_price(state, asset), side_of(asset.position), state.rules.maintenance_margin
    return price + side * margin * real_price(asset, price) / (1 - side * margin * side_of(price + asset.offset))


@routine
def cross_margin(state: State) -> float:
    """The share of gross exposure that the whole account's equity must stay above."""
    return 0.0 if state.rules.is_isolated else state.rules.maintenance_margin


@routine(inline=True)
def can_lose_more_than_it_cost(asset: Asset) -> bool:
    return asset.position < 0 or (asset.is_contract and asset.position > 0)


@routine(inline=True)
def trades_on_credit(state: State) -> bool:
    return state.account.cash < -EPSILON * state.account.equity or state.rules.is_isolated


@routine(inline=True)
def can_be_forced_out(state: State, asset: Asset) -> bool:
    return can_lose_more_than_it_cost(asset) or trades_on_credit(state)


@routine
def forced_exit(state: State, asset: Asset) -> tuple[float, int]:
    """The price at which a position is liquidated or ruins the account, the others staying put; and which."""
    margin, size = cross_margin(state), asset.position * asset.scale
    spare = max(state.account.equity - margin * state.account.gross, 0.0)
    level = asset.price - spare / (size - margin * abs(size) * side_of(asset.price + asset.offset))
    if state.rules.is_isolated and size * (isolated_level(state, asset) - level) > 0:
        return isolated_level(state, asset), LIQUIDATION
    return level, LIQUIDATION if margin > 0 else RUIN


@routine
def _differ(a: float, b: float) -> bool:
    return a != b and not (math.isnan(a) and math.isnan(b))


@routine
def log_levels(state: State, asset: Asset) -> None:
    exits, stop = asset.exits, own_stop(asset)[0]
    if _differ(stop, exits.logged_stop) or _differ(exits.take_profit, exits.logged_take_profit):
        row = append(state.log.levels)
        row.candle, row.asset = state.now, asset.number
        row.stop_loss = exits.logged_stop = stop
        row.take_profit = exits.logged_take_profit = exits.take_profit
        exits.is_logged = exits.is_set

"""The levels at which a position leaves: stop-loss, take-profit, trailing stop and liquidation."""

from tapewalk.engine.core.state import LIQUIDATION, STOP_LOSS, TRAILING_STOP, Asset, Exits, PositionExits, State
from tapewalk.engine.core.tolerances import side_of
from tapewalk.jit.functions import routine
from tapewalk.jit.structs import append


@routine
def nearer(a: float, b: float, direction: float) -> float:
    """The level that a price moving in `direction` meets first. One that is not positive does not count."""
    if a <= 0 or b <= 0:
        return max(a, b, 0.0)
    return a if direction * (a - b) <= 0 else b


@routine
def apply_exits(asset: Asset, exits: Exits, price: float) -> None:
    """Replace the kinds of exit that are named. Percentages are measured from `price`."""
    guard, side = asset.guard, side_of(asset.position)
    if exits.stop_loss > 0 or exits.stop_loss_pct > 0:
        measured = price * (1 - side * exits.stop_loss_pct) if exits.stop_loss_pct > 0 else 0.0
        guard.stop_loss = nearer(exits.stop_loss, measured, -side)
    if exits.take_profit > 0 or exits.take_profit_pct > 0:
        measured = price * (1 + side * exits.take_profit_pct) if exits.take_profit_pct > 0 else 0.0
        guard.take_profit = nearer(exits.take_profit, measured, side)
    if exits.trail_pct > 0:
        guard.trail_pct = exits.trail_pct
        guard.peak = price


@routine
def is_guarded(guard: PositionExits) -> bool:
    return guard.stop_loss + guard.take_profit + guard.trail_pct > 0


@routine
def drop_exits(guard: PositionExits) -> None:
    guard.stop_loss = guard.take_profit = guard.trail_pct = guard.peak = 0.0
    guard.leaving = 0
    guard.unproven = False


@routine
def raise_peak(asset: Asset, price: float) -> None:
    if asset.guard.trail_pct > 0 and asset.position * (price - asset.guard.peak) > 0:
        asset.guard.peak = price


@routine
def own_stop(asset: Asset) -> float:
    """The tighter of the stop-loss and the trailing stop, or 0."""
    guard, side = asset.guard, side_of(asset.position)
    return nearer(guard.stop_loss, guard.peak * (1 - side * guard.trail_pct), -side)


@routine
def liquidation_level(state: State, asset: Asset) -> float:
    """The price of this asset at which equity falls to the maintenance margin, the others staying put; or 0."""
    margin, size = state.rules.maintenance_margin, asset.position * asset.multiplier
    if margin == 0 or size == 0:
        return 0.0
    spare = max(state.account.equity - margin * state.account.gross, 0.0)
    return asset.price - spare / (size - margin * abs(size))


@routine
def tightest_stop(state: State, asset: Asset) -> tuple[float, int]:
    """The first level that a price moving against the position meets (0 for none), and the reason it gives."""
    stop = own_stop(asset)
    level = nearer(stop, liquidation_level(state, asset), -side_of(asset.position))
    if level != stop:
        return level, LIQUIDATION
    return level, STOP_LOSS if level == asset.guard.stop_loss else TRAILING_STOP


@routine
def log_levels(state: State, asset: Asset) -> None:
    guard, stop = asset.guard, own_stop(asset)
    if stop != guard.logged_stop or guard.take_profit != guard.logged_take_profit:
        row = append(state.journal.levels)
        row.candle, row.asset = state.now, asset.number
        row.stop_loss = guard.logged_stop = stop
        row.take_profit = guard.logged_take_profit = guard.take_profit

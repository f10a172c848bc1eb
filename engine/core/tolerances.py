"""Comparing and rounding prices and units, where a relative 1e-9 is no difference."""

import math

import numpy as np

from tapewalk.engine.core.codes import EPSILON
from tapewalk.engine.core.state import Asset, State
from tapewalk.jit.functions import routine


@routine
def same(a: float, b: float) -> bool:
    return abs(a - b) <= EPSILON * max(abs(a), abs(b))


@routine
def touches(price: float, level: float, direction: float) -> bool:
    """Whether a price, moving in `direction`, has come as far as a stop's level."""
    return direction * (price - level) >= -EPSILON * abs(level)


@routine
def crosses(state: State, price: float, level: float, direction: float) -> bool:
    """Whether a price, moving in `direction`, has gone far enough to fill a limit."""
    if state.rules.limit_on_touch:
        return touches(price, level, direction)
    return direction * (price - level) > EPSILON * abs(level)


@routine
def nearer(a: float, b: float, direction: float) -> float:
    """The level that a price moving in `direction` meets first; `a` if they are equal. NaN does not count."""
    return b if math.isnan(a) or direction * (a - b) > 0 else a


@routine
def side_of(units: float) -> float:
    return -1.0 if units < 0 else 1.0


@routine(inline=False)
def _whole_steps(amount: float, step: float, direction: float) -> float:
    steps = amount / step
    nearest = np.rint(steps)
    return float(nearest if same(steps, nearest) else direction * np.ceil(direction * steps)) * step + 0.0


@routine
def whole_lots(asset: Asset, units: float) -> float:
    """Round towards zero."""
    return units if asset.lot == 0 else _whole_steps(units, asset.lot / asset.real_shares, -side_of(units))


@routine(inline=False)
def position_in_lots(asset: Asset, wanted: float) -> float:
    """The position nearest to `wanted`, towards zero, that trading whole lots reaches.

    Dividends and splits can leave a part of a lot. It stays until the position closes.
    """
    whole = whole_lots(asset, asset.position)
    if wanted * asset.position <= 0 or same(whole, asset.position):
        return whole_lots(asset, wanted)
    part = asset.position - whole
    return 0.0 if abs(wanted) < abs(part) * (1 - EPSILON) else part + whole_lots(asset, wanted - part)


@routine
def on_tick(asset: Asset, level: float, direction: float) -> float:
    """Round a price in a direction."""
    return level if asset.tick == 0 else _whole_steps(level, asset.tick * asset.real_shares, direction)

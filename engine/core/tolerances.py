"""Comparing prices and units, where a relative 1e-9 is no difference."""

import numpy as np

from tapewalk.engine.core.state import EPSILON, State
from tapewalk.jit.functions import routine


@routine
def same(a: float, b: float) -> bool:
    return abs(a - b) <= EPSILON * max(abs(a), abs(b))


@routine
def touches(price: float, level: float, direction: float) -> bool:
    """Whether a price, moving in `direction`, has come as far as a stop's level."""
    return level > 0 and direction * (price - level) >= -EPSILON * level


@routine
def crosses(state: State, price: float, level: float, direction: float) -> bool:
    """Whether a price, moving in `direction`, has gone far enough to fill a limit."""
    return level > 0 and direction * (price - level) > state.rules.limit_margin * level


@routine
def side_of(units: float) -> float:
    return -1.0 if units < 0 else 1.0


@routine
def whole_lots(units: float, lot: float) -> float:
    """Round towards zero."""
    if lot == 0:
        return units
    lots = units / lot
    nearest = np.rint(lots)
    return float(nearest if same(lots, nearest) else np.trunc(lots)) * lot

"""An asset's prices as a series. Compiled code sees only where they begin."""

from typing import Any

from tapewalk.engine.core.native_helpers import feed_of
from tapewalk.engine.core.state import Asset, State
from tapewalk.engine.series import Series
from tapewalk.jit.functions import compiled_as
from tapewalk.jit.structs import Pointer


def price_series(state: State, asset: Asset, prices: Pointer[float], field: int) -> Series:
    return Series(feed_of(state).prices[asset.column][field], state)


@compiled_as(price_series, inline=True)
def _first_price(state: State, asset: Asset, prices: Pointer[float], field: int) -> Any:
    return prices

"""What a valid candle is."""

import numpy as np

from tapewalk.arrays import Floats, Integers
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel

PRICES = ("open", "high", "low", "close")
FIELDS = (*PRICES, "volume")
NOT_A_TIME = np.iinfo(np.int64).min


@routine(inline=True)
def _is_valid(open_: float, high: float, low: float, close: float, volume: float) -> bool:
    # `&` instead of `and` keeps the callers' loops free of branches, so that they are vectorised.
    inside = (low <= open_) & (open_ <= high) & (low <= close) & (close <= high)
    return inside & (low > 0) & (high < np.inf) & (not volume < 0) & (volume != np.inf)


@kernel
def all_valid(times: Integers, open_: Floats, high: Floats, low: Floats, close: Floats, volume: Floats) -> bool:
    """Whether there is a candle, times rise, and every candle is valid."""
    if len(times) == 0 or times[0] == NOT_A_TIME:
        return False
    valid = np.int64(_is_valid(open_[0], high[0], low[0], close[0], volume[0]))
    for before in range(len(times) - 1):
        i = before + 1
        valid += (times[before] < times[i]) & _is_valid(open_[i], high[i], low[i], close[i], volume[i])
    return bool(valid == len(times))


@kernel
def panel_is_valid(values: Floats) -> bool:
    """Whether each candle of (field, asset, time) values is valid or absent, and no asset or time has none."""
    present = np.zeros(values.shape[2], np.int64)
    for asset in range(values.shape[1]):
        open_, high, low, close = values[0, asset], values[1, asset], values[2, asset], values[3, asset]
        volume = values[4, asset]
        valid = absent = 0
        for i in range(len(close)):
            is_valid = _is_valid(open_[i], high[i], low[i], close[i], volume[i])
            valid += is_valid
            present[i] += is_valid
            absent += np.isnan(open_[i]) & np.isnan(high[i]) & np.isnan(low[i]) & np.isnan(close[i])
        if valid == 0 or valid + absent < len(close):
            return False
    return bool(present.all())

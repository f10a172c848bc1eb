"""What a valid candle is, and how a frame of them is labelled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel

PRICES = ("open", "high", "low", "close")
FIELDS = (*PRICES, "volume")
QUOTES = {side: tuple(f"{side}_{name}" for name in PRICES) for side in ("bid", "ask")}
LEVELS = ["field", "asset"]
NOT_A_TIME = np.iinfo(np.int64).min


@routine(inline=True)
def _is_valid(open_: float, high: float, low: float, close: float, volume: float, floor: float) -> bool:
    # `&` instead of `and` keeps the callers' loops free of branches, so that they are vectorised.
    inside = (low <= open_) & (open_ <= high) & (low <= close) & (close <= high)
    return inside & (low > floor) & (high < np.inf) & (not volume < 0) & (volume != np.inf)


@kernel
def all_valid(
    times: Integers, open_: Floats, high: Floats, low: Floats, close: Floats, volume: Floats, floor: float
) -> bool:
    """Whether there is a candle, times rise, and every candle is valid, with prices above `floor`."""
    if len(times) == 0 or times[0] == NOT_A_TIME:
        return False
    valid = np.int64(_is_valid(open_[0], high[0], low[0], close[0], volume[0], floor))
    for before in range(len(times) - 1):
        i = before + 1
        valid += (times[before] < times[i]) & _is_valid(open_[i], high[i], low[i], close[i], volume[i], floor)
    return bool(valid == len(times))


@kernel
def count_candles(
    opens: Floats, highs: Floats, lows: Floats, closes: Floats, volumes: Floats, floor: float, counts: Integers
) -> bool:
    """Add up the candles at each time of (asset, time) tables. Return whether each is valid or absent."""
    for asset in range(len(closes)):
        open_, high, low, close, volume = opens[asset], highs[asset], lows[asset], closes[asset], volumes[asset]
        fine = 0
        for i in range(len(close)):
            is_valid = _is_valid(open_[i], high[i], low[i], close[i], volume[i], floor)
            counts[i] += is_valid
            fine += is_valid | (np.isnan(open_[i]) & np.isnan(high[i]) & np.isnan(low[i]) & np.isnan(close[i]))
        if fine < len(close):
            return False
    return True


def panel_labels(fields: Sequence[Any], assets: Sequence[str]) -> pd.MultiIndex:
    """A portfolio's columns. Their codes are in order, so that pandas gives a field as a view."""
    codes = np.indices((len(fields), len(assets))).reshape(2, -1)
    return pd.MultiIndex(levels=[list(fields), list(assets)], codes=list(codes), names=LEVELS)


def floor_of(signed: bool | None) -> float:
    """What every price must lie above. Those of contracts are `signed`: they may be zero or negative."""
    return -np.inf if signed else 0.0

"""Telling whether two runs saw the same data."""

import hashlib

import numpy as np
import pandas as pd

from tapewalk.common.times import ticks, wall_ticks
from tapewalk.data.candles import as_candles, column_at
from tapewalk.data.portfolio import Candles, as_panel, is_portfolio


def fingerprint(candles: Candles) -> str:
    """A hash of the times, the zone's clocks, the names and the values; not of how pandas stores them."""
    frame = as_panel(candles) if is_portfolio(candles) else as_candles(candles)  # type: ignore[arg-type]
    times = pd.DatetimeIndex(frame.index).as_unit("us")
    digest = hashlib.sha256(repr([str(name) for name in frame.columns]).encode())
    digest.update(ticks(times).tobytes())
    digest.update(wall_ticks(times).tobytes())
    for position in range(frame.shape[1]):
        values = column_at(frame, position)
        digest.update(np.where(np.isnan(values), np.nan, values + 0.0).data)  # NaN and zero each have several forms
    return digest.hexdigest()[:16]

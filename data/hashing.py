"""Telling whether two runs saw the same data."""

import hashlib

import numpy as np
import pandas as pd

from tapewalk.common.times import ticks, wall_ticks
from tapewalk.data.adjustments import UNADJUSTED_CLOSE, UNADJUSTED_VOLUME
from tapewalk.data.candles import column_at
from tapewalk.data.inputs import checked_candles
from tapewalk.data.portfolio import Candles


def fingerprint(candles: Candles) -> str:
    """A hash of the times, the zone's clocks, the names and the values; not of how pandas stores them."""
    frame = checked_candles(candles, contracts=True)
    if (is_derived := frame.columns.get_level_values(0).isin([UNADJUSTED_CLOSE, UNADJUSTED_VOLUME])).any():
        frame = frame.loc[:, ~is_derived]  # so that the fingerprints in stored results still match their files
    times = pd.DatetimeIndex(frame.index).as_unit("us")
    digest = hashlib.sha256(repr([str(name) for name in frame.columns]).encode())
    digest.update(ticks(times).tobytes())
    digest.update(wall_ticks(times).tobytes())
    for position, kind in enumerate(frame.dtypes):
        if kind.kind == "O":
            digest.update(pd.util.hash_array(frame.iloc[:, position].to_numpy()).data)
            continue
        values = column_at(frame, position)
        digest.update(np.where(np.isnan(values), np.nan, values + 0.0).data)  # NaN and zero each have several forms
    return digest.hexdigest()[:16]

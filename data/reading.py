"""Reading candles from files."""

import os

import pandas as pd

from tapewalk.data.candles import as_candles


def read_candles(path: str | os.PathLike[str]) -> pd.DataFrame:
    frame = pd.read_csv(path, index_col=0, float_precision="round_trip")
    frame.index = pd.to_datetime(frame.index, utc=True).rename("time")
    return as_candles(frame)

"""Candles from a DataFrame that is not clean yet."""

import pandas as pd

from tapewalk.data.readers.cleaning import candles_of
from tapewalk.data.readers.column_detection import candle_layout
from tapewalk.data.readers.raw_table import ReadNotes, ReadOptions, table_of
from tapewalk.data.readers.trades_to_candles import holds_trades


def cleaned_frame(frame: pd.DataFrame) -> pd.DataFrame:
    options = ReadOptions()
    layout = candle_layout(table_of(frame), options)
    holds_trades(layout, None, options)  # it refuses them
    return candles_of(layout, options, ReadNotes())

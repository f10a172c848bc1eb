"""Candles: what a valid one is, and where they come from."""

from tapewalk.data.candles import as_candles, column
from tapewalk.data.checks import FIELDS
from tapewalk.data.intervals import interval_of, parse_interval
from tapewalk.data.panel import as_panel, is_portfolio
from tapewalk.data.reading import read_candles
from tapewalk.data.synthetic import synthetic_candles

__all__ = [
    "FIELDS",
    "as_candles",
    "as_panel",
    "column",
    "interval_of",
    "is_portfolio",
    "parse_interval",
    "read_candles",
    "synthetic_candles",
]

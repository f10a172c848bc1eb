"""Candles: what a valid one is, and where they come from."""

import importlib
from typing import TYPE_CHECKING

from tapewalk.data.candles import as_candles, column
from tapewalk.data.checks import FIELDS
from tapewalk.data.intervals import interval_of, parse_interval
from tapewalk.data.panel import as_panel, is_portfolio

__all__ = [
    "FIELDS",
    "as_candles",
    "as_panel",
    "column",
    "data_notice",
    "download_candles",
    "download_to",
    "find_gaps",
    "find_suspects",
    "fingerprint",
    "interval_of",
    "is_portfolio",
    "join_extra",
    "parse_interval",
    "read_candles",
    "read_series",
    "resample",
    "slower",
    "synthetic_candles",
]

if TYPE_CHECKING:
    from tapewalk.data.download import download_candles, download_to
    from tapewalk.data.extra import join_extra
    from tapewalk.data.identity import fingerprint
    from tapewalk.data.quality import data_notice, find_gaps, find_suspects
    from tapewalk.data.reading import read_candles, read_series
    from tapewalk.data.synthetic import synthetic_candles
    from tapewalk.data.timeframes import resample, slower
else:
    # A backtest of a clean frame needs none of these.
    _HOMES = {
        "download": ("download_candles", "download_to"),
        "extra": ("join_extra",),
        "identity": ("fingerprint",),
        "quality": ("data_notice", "find_gaps", "find_suspects"),
        "reading": ("read_candles", "read_series"),
        "synthetic": ("synthetic_candles",),
        "timeframes": ("resample", "slower"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

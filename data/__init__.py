"""Candles: what a valid one is, and where they come from."""

from typing import TYPE_CHECKING

from tapewalk.common.lazy import lazy_names
from tapewalk.data.candles import as_candles, column
from tapewalk.data.checks import FIELDS
from tapewalk.data.intervals import interval_of, parse_interval
from tapewalk.data.portfolio import as_panel, is_portfolio

__all__ = [
    "FIELDS",
    "as_candles",
    "as_panel",
    "back_adjust",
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
    "read_detail",
    "read_portfolio",
    "read_series",
    "resample",
    "slower",
    "synthetic_candles",
]

if TYPE_CHECKING:
    from tapewalk.data.exchanges.download import download_candles, download_to
    from tapewalk.data.extra_columns import join_extra
    from tapewalk.data.futures import back_adjust
    from tapewalk.data.hashing import fingerprint
    from tapewalk.data.quality import data_notice, find_gaps, find_suspects
    from tapewalk.data.readers.detail import read_detail
    from tapewalk.data.readers.portfolios import read_portfolio
    from tapewalk.data.readers.read import read_candles, read_series
    from tapewalk.data.resampling import resample, slower
    from tapewalk.data.synthetic import synthetic_candles
else:
    # A backtest of a clean frame needs none of these.
    _HOMES = {
        "back_adjust": "futures",
        "data_notice": "quality",
        "download_candles": "exchanges.download",
        "download_to": "exchanges.download",
        "find_gaps": "quality",
        "find_suspects": "quality",
        "fingerprint": "hashing",
        "join_extra": "extra_columns",
        "read_candles": "readers.read",
        "read_detail": "readers.detail",
        "read_portfolio": "readers.portfolios",
        "read_series": "readers.read",
        "resample": "resampling",
        "slower": "resampling",
        "synthetic_candles": "synthetic",
    }
    __getattr__ = lazy_names(__name__, _HOMES)

    def __dir__() -> list[str]:
        return __all__

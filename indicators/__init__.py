"""Causal indicators: a value never depends on a later candle, not even in its last bit.

An array gives an array, a Series a Series, and a DataFrame or 2-D array (a column per asset) the same. Values are NaN
until there are enough candles. In one series, a NaN or an infinity spoils the windows that hold it, and then the
indicator recovers. With a column per asset, rows where an asset is NaN are not its candles, and are skipped.
"""

from tapewalk.indicators.averages import ema, sma, wma
from tapewalk.indicators.channels import Bands, SuperTrend, atr, bollinger, donchian, keltner, supertrend
from tapewalk.indicators.internal.cache import sharing
from tapewalk.indicators.oscillators import Macd, Stochastic, adx, cci, macd, rsi, stochastic
from tapewalk.indicators.ranks import rolling_max, rolling_min, rolling_rank
from tapewalk.indicators.rolling import correlation, returns, rolling_sum, stdev, zscore
from tapewalk.indicators.signals import bottom, crossed_above, crossed_below, crossings, top
from tapewalk.indicators.volume import mfi, obv, vwap

__all__ = [
    "Bands",
    "Macd",
    "Stochastic",
    "SuperTrend",
    "adx",
    "atr",
    "bollinger",
    "bottom",
    "cci",
    "correlation",
    "crossed_above",
    "crossed_below",
    "crossings",
    "donchian",
    "ema",
    "keltner",
    "macd",
    "mfi",
    "obv",
    "returns",
    "rolling_max",
    "rolling_min",
    "rolling_rank",
    "rolling_sum",
    "rsi",
    "sharing",
    "sma",
    "stdev",
    "stochastic",
    "supertrend",
    "top",
    "vwap",
    "wma",
    "zscore",
]

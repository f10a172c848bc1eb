"""Indicators beside TA-Lib, on real 15-minute candles (repeated to length) where present."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import talib
from harness import BITFINEX, Row, compare

from tapewalk import indicators as ours

FIELDS = ["high", "low", "close", "volume"]
CLOSE, RANGE, PRICES = ["close"], FIELDS[:2], FIELDS[:3]
# Our function, TA-Lib's nearest, their inputs, and the arguments that both take.
PAIRS: list[tuple[Callable[..., Any], Callable[..., Any], list[str], tuple[int, ...]]] = [
    (ours.sma, talib.SMA, CLOSE, (30,)),
    (ours.ema, talib.EMA, CLOSE, (30,)),
    (ours.wma, talib.WMA, CLOSE, (30,)),
    (ours.rolling_sum, talib.SUM, CLOSE, (30,)),
    (ours.stdev, talib.STDDEV, CLOSE, (30,)),
    (ours.zscore, lambda close, n: (close - talib.SMA(close, n)) / talib.STDDEV(close, n), CLOSE, (30,)),
    (ours.rolling_min, talib.MIN, CLOSE, (30,)),
    (ours.rolling_max, talib.MAX, CLOSE, (30,)),
    (ours.rolling_rank, talib.PERCENTRANK, CLOSE, (30,)),
    (ours.correlation, talib.CORREL, RANGE, (30,)),
    (ours.returns, talib.ROCP, CLOSE, (1,)),
    (ours.rsi, talib.RSI, CLOSE, (14,)),
    (ours.macd, talib.MACD, CLOSE, (12, 26, 9)),
    (ours.bollinger, talib.BBANDS, CLOSE, (20,)),
    (ours.atr, talib.ATR, PRICES, (14,)),
    (ours.adx, talib.ADX, PRICES, (14,)),
    (ours.stochastic, talib.STOCH, PRICES, (14,)),
    (ours.cci, talib.CCI, PRICES, (14,)),
    (ours.donchian, talib.DONCHIAN, RANGE, (20,)),
    (ours.keltner, talib.KC, PRICES, (20, 10)),
    (ours.supertrend, talib.SUPERTREND, PRICES, (10, 3)),
    (ours.obv, talib.OBV, FIELDS[2:], ()),
    (ours.mfi, talib.MFI, FIELDS, (14,)),
    (partial(ours.vwap, anchor=None), talib.VWAP, FIELDS, ()),
]


def columns(length: int) -> dict[str, Any]:
    if BITFINEX.exists():
        candles = pd.read_csv(BITFINEX)
        return {field: np.resize(candles[field].to_numpy(), length) for field in FIELDS}
    random = np.random.default_rng(0)
    close = 100 * np.exp(random.normal(0, 0.002, length).cumsum())
    above, below, volume = random.random((3, length))
    return {"high": close * (1 + above / 500), "low": close * (1 - below / 500), "close": close, "volume": volume}


def each_indicator(data: dict[str, Any], size: str) -> list[Row]:
    found = []
    for indicator, peer, fields, settings in PAIRS:
        arguments = (*(data[field] for field in fields), *settings)
        name = getattr(indicator, "func", indicator).__name__
        found.append(compare(name, size, partial(indicator, *arguments), {"TA-Lib": partial(peer, *arguments)}))
    return found


def geometric_mean(found: list[Row]) -> Row:
    seconds = statistics.geometric_mean(row.seconds for row in found)
    peer_seconds = statistics.geometric_mean(row.peer_seconds for row in found)
    return Row(f"Geometric mean of {len(found)} indicators", found[0].size, seconds, "TA-Lib", peer_seconds, target=1)


def rows() -> Iterator[Row]:
    np.seterr(all="ignore")  # the z-score made of TA-Lib's parts divides by 0 on flat windows
    large = each_indicator(columns(1_000_000), "1M candles")
    yield from large
    yield geometric_mean(large)

    times = pd.date_range("2024", periods=1000, freq="15min", tz="UTC")
    series = {field: pd.Series(values, times) for field, values in columns(len(times)).items()}
    small = each_indicator(series, "1,000 candles, Series")
    yield small[0]
    yield geometric_mean(small)

    table = pd.DataFrame(columns(2_500_000)["close"].reshape(500, 5000).T)
    peers = {
        "TA-Lib, column by column": lambda: [talib.SMA(column, 30) for column in table.to_numpy().T],
        "pandas": lambda: table.rolling(30).mean(),
    }
    yield compare("sma", "500 assets, 5,000 candles", lambda: ours.sma(table, 30), peers)

"""Against TA-Lib, or pandas where it has no such indicator, on real candles."""

import numpy as np
import pandas as pd
import pytest
import talib
from numpy.testing import assert_allclose

from tapewalk import indicators as ours

from support import BITFINEX, shared


@pytest.fixture(scope="module", params=[BITFINEX, "data/stocks/SPY.csv", "generated"])
def candles(request):
    if request.param == "generated":
        random = np.random.default_rng(0)
        close = 100 * np.exp(random.normal(0, 0.01, 3000).cumsum())
        above, below, volume = random.random((3, 3000))
        columns = {"high": close + above, "low": close - below, "close": close, "volume": volume}
        return pd.DataFrame(columns, pd.date_range("2024", periods=3000, freq="h", tz="UTC"))
    frame = pd.read_csv(shared(request.param), index_col=0, parse_dates=True).rename(columns=str.lower)
    return frame.astype(float)


def agree(result, expected, tolerance=1e-7):
    assert_allclose(np.array(result), np.array(expected), rtol=1e-9, atol=tolerance)


@pytest.mark.parametrize("period", [14, 30, 200])
@pytest.mark.parametrize(
    ("indicator", "peer", "fields"),
    [
        (ours.sma, "SMA", "close"),
        (ours.ema, "EMA", "close"),
        (ours.wma, "WMA", "close"),
        (ours.rolling_sum, "SUM", "close"),
        (ours.stdev, "STDDEV", "close"),
        (ours.rolling_min, "MIN", "close"),
        (ours.rolling_max, "MAX", "close"),
        (ours.correlation, "CORREL", "high low"),
        (ours.returns, "ROCP", "close"),
        (ours.rsi, "RSI", "close"),
        (ours.bollinger, "BBANDS", "close"),
        (ours.atr, "ATR", "high low close"),
        (ours.adx, "ADX", "high low close"),
        (ours.stochastic, "STOCH", "high low close"),
        (ours.cci, "CCI", "high low close"),
        (ours.donchian, "DONCHIAN", "high low"),
        (ours.keltner, "KC", "high low close"),
        (ours.mfi, "MFI", "high low close volume"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_same_arguments_same_values_as_talib(candles, indicator, peer, fields, period):
    inputs = [candles[field] for field in fields.split()]
    agree(indicator(*inputs, period), getattr(talib, peer)(*inputs, period))


@pytest.mark.parametrize("periods", [(12, 26, 9), (2, 3, 1), (5, 35, 5)])
def test_macd(candles, periods):
    agree(ours.macd(candles.close, *periods), talib.MACD(candles.close, *periods))


def test_settings_beyond_the_period(candles):
    prices = candles.high, candles.low, candles.close
    agree(ours.bollinger(candles.close, 20, 1.5), talib.BBANDS(candles.close, 20, 1.5, 1.5))
    agree(ours.keltner(*prices, 5, 12, 1.5), talib.KC(*prices, 5, 12, 1.5))
    agree(ours.stochastic(*prices, 21, 1, 5), talib.STOCHF(*prices, 21, 5))


@pytest.mark.parametrize(("period", "multiplier"), [(10, 3), (7, 0.5), (30, 1.5)])
def test_supertrend(candles, period, multiplier):
    prices = candles.high, candles.low, candles.close
    line, direction = talib.SUPERTREND(*prices, period, multiplier)
    agree(ours.supertrend(*prices, period, multiplier), (line, direction.where(direction != 0)))


def test_obv(candles):
    agree(ours.obv(candles.close, candles.volume), talib.OBV(candles.close, candles.volume), 1e-6)


def test_vwap(candles):
    inputs = candles.high, candles.low, candles.close, candles.volume
    typical = talib.TYPPRICE(*inputs[:3])
    agree(ours.vwap(*inputs, anchor=None), talib.VWAP(*inputs))
    agree(ours.vwap(*inputs, 20), talib.VWMA(typical, candles.volume, 20))
    for anchor, unit in [("day", "D"), ("week", "W"), ("month", "M")]:
        sessions = candles.index.tz_localize(None).to_period(unit)
        expected = (typical * candles.volume).groupby(sessions).cumsum() / candles.volume.groupby(sessions).cumsum()
        agree(ours.vwap(*inputs, anchor=anchor), expected)


@pytest.mark.parametrize("ddof", [0, 1])
def test_deviation_and_zscore(candles, ddof):
    windows = candles.close.rolling(30)
    agree(ours.stdev(candles.close, 30, ddof), windows.std(ddof=ddof), 1e-6)
    agree(ours.zscore(candles.close, 30, ddof), (candles.close - windows.mean()) / windows.std(ddof=ddof), 1e-5)


@pytest.mark.parametrize("period", [1, 30, 1024, 1025])
def test_rank(candles, period):
    close = candles.close.copy()
    close.iloc[[1100, 1101]] = np.nan, np.inf
    agree(ours.rolling_rank(close, period), close.rolling(period).rank(pct=True), 0)

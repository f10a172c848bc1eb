"""Values that arithmetic gives exactly."""

import math
import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tapewalk.indicators import (
    adx,
    atr,
    bollinger,
    cci,
    correlation,
    donchian,
    ema,
    keltner,
    macd,
    mfi,
    obv,
    returns,
    rolling_max,
    rolling_min,
    rolling_rank,
    rolling_sum,
    rsi,
    sma,
    stdev,
    stochastic,
    vwap,
    wma,
    zscore,
)

NAN = np.nan
prices = st.floats(1e-10, 1e9)


def test_sma_recovers_after_a_nan():
    assert_array_equal(sma([1, 2, NAN, 4, 5, 6], 2), [NAN, 1.5, NAN, NAN, 4.5, 5.5])


def test_ema_starts_again_after_a_nan():
    assert_array_equal(ema([1, 2, 3, 6, NAN, 2, 4, 6, 8], 3), [NAN, NAN, 2, 4, NAN, NAN, NAN, 4, 6])


def test_running_totals_carry_on_past_a_nan():
    assert_array_equal(obv([5, 6, NAN, 4, 4, 7], [1, 2, 4, 8, 16, 32]), [1, 3, NAN, -5, -5, 27])
    price = [10, NAN, 20]
    assert_array_equal(vwap(price, price, price, [1, 1, 3], anchor=None), [10, NAN, 17.5])


def test_a_period_of_one():
    values = np.array([0.1, 1e9, 0.3, 0.3, 0.2])
    for indicator in (sma, ema, wma, rolling_sum, rolling_min, rolling_max):
        assert_array_equal(indicator(values, 1), values)
    assert_array_equal(stdev(values, 1), 0)
    assert_array_equal(rsi(values, 1), [NAN, 100, 0, 50, 0])
    assert_array_equal(atr([2, 5, 3], [1, 4, 2], [2, 5, 2], 1), [NAN, 3, 3])


def test_a_return_from_zero_is_nan():
    assert_array_equal(returns([1, 0, 2, 3]), [NAN, -1, NAN, 0.5])


@given(history=st.lists(prices, max_size=40), price=prices, period=st.integers(2, 30))
def test_a_flat_window_is_exact_whatever_came_before(history, price, period):
    close = np.array(history + [price] * (period + 150))
    volume = 1 + np.arange(len(close)) / 7
    candle = close, close, close
    expected = [
        (sma(close, period), price),
        (wma(close, period), price),
        (vwap(*candle, volume, period), price),
        *((band, price) for band in (*bollinger(close, period), *donchian(close, close, period))),
        (stdev(close, period), 0),
        (stdev(close, period, ddof=1), 0),
        (zscore(close, period), 0),
        (correlation(close, volume, period), 0),
        (cci(*candle, period), 0),
        (stochastic(*candle, period, 1, 1).k, 50),
        (rolling_rank(close, period), (period + 1) / (2 * period)),
    ]
    for result, value in expected:
        assert_array_equal(result[-151:], value)
    assert_array_equal(mfi(*candle, volume, period)[-150:], 50)


@given(price=prices, period=st.integers(2, 30))
def test_smoothed_indicators_of_a_constant_price_are_exact(price, period):
    close = np.full(100, price)
    candle = close, close, close
    for result in (ema(close, period), *keltner(*candle, period), vwap(*candle, np.arange(100) / 7, anchor=None)):
        assert_array_equal(result[60:], price)
    for result in (*macd(close), atr(*candle, period), adx(*candle, period)):
        assert_array_equal(result[60:], 0)
    assert_array_equal(rsi(close, period)[60:], 50)


def test_a_very_long_halt():
    close = np.concatenate([100 + np.random.default_rng(0).normal(size=99).cumsum(), np.full(50_000, 101.1)])
    assert ema(close, 50)[-1] == 101.1
    strength = rsi(close)
    assert 0 < strength[99] < 100
    assert_array_equal(strength[99:], strength[99])
    trend = adx(close, close, close)
    assert_array_equal(trend[2000:], trend[2000])


def test_means_of_whole_numbers_are_correctly_rounded():
    """Or `sma(rose, 10) > 0.3` would depend on where in the window the three rises fell."""
    rose = np.random.default_rng(0).random(5000) < 0.4
    for period in (3, 7, 10, 49, 100):
        counts = np.convolve(rose, np.ones(period), "valid")
        assert_array_equal(rolling_sum(rose, period)[period - 1 :], counts)
        assert_array_equal(sma(rose, period)[period - 1 :], counts / period)


def test_a_small_spread_on_a_large_price():
    values = 1e9 + np.random.default_rng(0).random(200) / 1000
    expected = [statistics.pstdev(values[end - 20 : end]) for end in range(20, 201)]
    assert_allclose(stdev(values, 20)[19:], expected, rtol=1e-13)


def test_candles_with_one_typical_price_are_flat():
    reach = np.random.default_rng(0).integers(1, 900, 300) / 100
    high, low, close = (123.45 + reach).round(2), (123.45 - reach).round(2), np.full(300, 123.45)
    assert_array_equal(cci(high, low, close)[14:], 0)
    assert_array_equal(mfi(high, low, close, reach)[14:], 50)


def test_obv_keeps_small_volumes_through_a_huge_one():
    assert obv([1, 2, 3, 2], [0.25, 1e20, 0.5, 1e20])[-1] == 0.75


def test_correlation_stays_within_its_bounds():
    values = np.random.default_rng(0).random(5000)
    for slope in (0.7, -0.7):
        result = correlation(values, slope * values + 0.1, 5)[4:]
        assert abs(result).max() == 1
        assert_allclose(result, np.sign(slope))


def test_no_drift_over_ten_million_candles():
    """Prices fall from 1e6 to 1e-3, so any residue of the early ones would swamp the late ones."""
    length, period = 10_000_000, 30
    close = np.geomspace(1e6, 1e-3, length)
    close *= np.resize(1 + np.random.default_rng(0).random(10_007) / 100, length)
    window, before = close[-period:], close[-period - 1 : -1]
    exact = [Fraction(value) for value in window]
    assert sma(close, period)[-1] == float(sum(exact) / period)
    assert wma(close, period)[-1] == pytest.approx(np.average(window, weights=range(1, 31)), rel=1e-14, abs=0)
    assert rolling_sum(close, period)[-1] == pytest.approx(math.fsum(window), rel=1e-14, abs=0)
    assert stdev(close, period)[-1] == pytest.approx(statistics.pstdev(window), rel=1e-13, abs=0)
    assert correlation(close[1:], close[:-1], period)[-1] == pytest.approx(np.corrcoef(window, before)[0, 1], abs=1e-12)
    recent = pd.Series(close[-3000:])
    assert ema(close, period)[-1] == pytest.approx(recent.ewm(span=period).mean().iloc[-1], rel=1e-14, abs=0)


def test_vwap_days_are_those_of_the_index_zone():
    times = pd.date_range("2024-03-09 22:00", periods=4, freq="h", tz="America/New_York")
    price = pd.Series([10.0, 20, 30, 50], times)
    assert vwap(price, price, price, price * 0 + 1).tolist() == [10, 15, 30, 40]


def test_vwap_sessions_from_booleans_survive_an_asset_missing_their_first_candle():
    price = np.array([[10, 10], [20, 20], [30, NAN], [50, 50]])
    result = vwap(price, price, price, np.ones((4, 2)), anchor=[False, False, True, False])
    assert_array_equal(result, [[10, 10], [15, 15], [30, NAN], [40, 50]])


def test_vwap_is_nan_without_volume():
    price, volume = [10, 20, 30, 40], [0, 0, 2, 0]
    assert_array_equal(vwap(price, price, price, volume, anchor=None), [NAN, NAN, 30, 30])
    assert_array_equal(vwap(price, price, price, volume, 2), [NAN, NAN, 30, 30])

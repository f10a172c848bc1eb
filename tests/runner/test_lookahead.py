"""Planted leaks are caught by default, and honest code is not accused."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import talib
from scipy.signal import fftconvolve, savgol_filter
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import tapewalk
from tapewalk import LookAheadError, Strategy, read_candles
from tapewalk.data import slower, synthetic_candles
from tapewalk.indicators import crossings, ema, macd, rsi, sma
from tapewalk.testing import assert_no_lookahead

from support import BITFINEX, shared


def by_day(c):
    return c.groupby(c.index.floor("D"))


def day_range(c):
    return by_day(c).high.transform("max") / by_day(c).low.transform("min")


def features(c):
    return c.close.pct_change().fillna(0).to_numpy()[:, None]


def tomorrow(c):
    return c.close.pct_change().shift(-1).fillna(0)


def second_draw(c):
    generator = np.random.default_rng(1)
    return generator.random(len(c)) + generator.random(len(c)) + c.close


def swallowing(c):
    try:
        return c.close / c.close.max()
    except BaseException:
        return c.close


def slow_trend(c, rule, period=10, shift=0):
    """Whether a longer candle's close is above its mean, spread over that very candle unless shifted."""
    closes = c.close.resample(rule).last().ffill()
    return (closes > closes.rolling(period).mean()).shift(shift, fill_value=False).reindex(c.index, method="ffill")


class Rule:
    def __init__(self, c):
        self.average = sma(c.close, 50).to_numpy()

    def __call__(self, market):
        return market.close[-1] > self.average[-1]


LEAKS = {
    "next close": lambda c: c.close.shift(-1),
    "next close, filled": lambda c: c.close.shift(-1).ffill(),
    "next candle rises": lambda c: c.close.shift(-1) > c.close,
    "next candle is green": lambda c: (c.close > c.open).shift(-1, fill_value=False),
    "rare jump ahead": lambda c: c.close.shift(-1) / c.close > 1.015,
    "rare signal as floats": lambda c: np.where(c.close.shift(-3) / c.close < 0.975, -1.0, 0.0),
    "rare third value": lambda c: np.where(c.close.shift(-1) / c.close > 1.015, 2, c.close > sma(c.close, 5)),
    "rare price level": lambda c: c.close.where(c.close.shift(-1) / c.close > 1.015),
    "no crash ahead": lambda c: ~(c.close.shift(-1) / c.close < 0.985),
    "roll": lambda c: np.roll(c.close.to_numpy(), -1),
    "centred window": lambda c: c.close.rolling(21, center=True).mean(),
    "centred, no NaN": lambda c: c.close.rolling(21, center=True, min_periods=1).mean(),
    "swing high": lambda c: c.high == c.high.rolling(11, center=True).max(),
    "savgol": lambda c: savgol_filter(c.close, 31, 2),
    "convolve same": lambda c: np.convolve(c.close, np.ones(9) / 9, "same"),
    "gradient": lambda c: np.gradient(c.close.to_numpy()),
    "whole z-score": lambda c: (c.close - c.close.mean()) / c.close.std(),
    "min-max scaling": lambda c: c.volume / c.volume.max(),
    "whole rank": lambda c: c.close.rank(pct=True),
    "whole threshold": lambda c: float(c.volume.quantile(0.9)),
    "signal on a whole threshold": lambda c: c.close.pct_change() > c.close.pct_change().quantile(0.99),
    "late warm-up z-score": lambda c: sma(c.close, 2000) / c.close.mean(),
    "day's high": lambda c: by_day(c).high.transform("max"),
    "distance to the day's close": lambda c: c.close / by_day(c).close.transform("last"),
    "unshifted daily close": lambda c: c.close.resample("D").last().reindex(c.index, method="ffill"),
    "unshifted hourly mean": lambda c: sma(c.close.resample("h").last().ffill(), 50).reindex(c.index, method="ffill"),
    "backward fill of the warm-up": lambda c: c.close.rolling(30).mean().bfill(),
    "backward fill of a hole": lambda c: c.mood.bfill(),
    "interpolated hole": lambda c: c.mood.interpolate(),
    "reversed cumulative high": lambda c: c.high[::-1].cummax()[::-1],
    "np.diff": lambda c: np.diff(c.close),
    "dropna": lambda c: c.close.pct_change().dropna().to_numpy(),
    "rows of the signals": lambda c: np.flatnonzero(c.close > sma(c.close, 30)),
    "fitted line": lambda c: np.polyfit(np.arange(len(c)), c.close, 1),
    "fitted model": lambda c: LinearRegression().fit(features(c), tomorrow(c)),
    "unseeded forest's predictions": lambda c: (
        RandomForestRegressor(2, max_depth=2).fit(features(c), tomorrow(c)).predict(features(c))
    ),
    "noisy next close": lambda c: c.close.shift(-1) + np.random.default_rng().random(len(c)),
    "inside a dict": lambda c: {"fine": c.close, "ahead": (1, c.close.shift(-1))},
    "as a list": lambda c: c.close.shift(-2).tolist(),
    "as labels": lambda c: np.where(c.close.shift(-1) > c.close, "up", "down"),
    "negative difference": lambda c: sma(c.close.diff(periods=-2), 3),
    "centred by position": lambda c: c.close.rolling(5, 1, True).mean(),
    "behind a type test": lambda c: c.close.shift(-1) if isinstance(c.close, pd.Series) else c.close,
    "behind an except": swallowing,
    "inside an object": lambda c: SimpleNamespace(average=sma(c.close, 5).shift(-1)),
    "a ufunc's reduction": lambda c: c.close / np.maximum.reduce(c.close.to_numpy()),
    "last close": lambda c: c.close.iloc[-1],
    "a gap up ahead": lambda c: (c.close < c.open) & (c.open.shift(-1) >= c.close),
    "no wide gap ahead": lambda c: (c.close > sma(c.close, 20)) & ((c.open.shift(-1) / c.close - 1).abs() < 0.02),
    "a dip ahead": lambda c: (c.close > sma(c.close, 20)) & (c.low.shift(-1) < c.close),
    "a touch ahead": lambda c: (c.close > sma(c.close, 20)) & (c.high.shift(-1) >= c.close),
    "a wide day": lambda c: (c.close > sma(c.close, 20)) & (day_range(c) > 1.01),
    "a very wide day": lambda c: (c.close > sma(c.close, 20)) & (day_range(c) > 1.04),
    "above an unshifted mean": lambda c: (
        c.close > sma(c.close.resample("h").last().ffill(), 50).reindex(c.index, method="ffill")
    ),
    "an unshifted trend as a sign": lambda c: np.where(slow_trend(c, "4h"), 1, -1) / c.close.rolling(20).std(),
    "a crossing in an unshifted trend": lambda c: (crossings(c.close, sma(c.close, 20)) > 0) & slow_trend(c, "h"),
    "a rare crash among a signal": lambda c: (c.close > sma(c.close, 5)) | (c.close.shift(-1) / c.close < 0.97),
    "a rare wide move": lambda c: c.close.pct_change().shift(-1).abs() > 0.015,
}

HONEST = {
    "ours": lambda c: (sma(c.close, 30), ema(c.close, 200), rsi(c.close, 14), macd(c.close)),
    "pandas windows": lambda c: c.close.rolling(50).std() + c.close.ewm(span=20).mean() + c.close.expanding().mean(),
    "TA-Lib": lambda c: (talib.ADX(c.high, c.low, c.close), talib.KAMA(c.close.to_numpy()), *talib.BBANDS(c.close)),
    "crossover": lambda c: (c.close > sma(c.close, 30)) & (c.close.shift() <= sma(c.close, 30).shift()),
    "shifted flag": lambda c: (c.close > c.open).shift(),
    "high so far today": lambda c: by_day(c).high.cummax(),
    "day's open": lambda c: by_day(c).open.transform("first"),
    "yesterday's close": lambda c: c.close.resample("D").last().shift().reindex(c.index, method="ffill"),
    "slower timeframe": lambda c: slower(c, "1h", lambda hourly: sma(hourly.close, 10)),
    "forward fill": lambda c: c.mood.ffill(),
    "rounding of an FFT": lambda c: fftconvolve(c.close, np.ones(20) / 20)[: len(c)],
    "single precision": lambda c: (
        np.lib.stride_tricks.sliding_window_view(np.pad(c.close, (63, 0)), 64).astype("f4") @ np.ones(64, "f4")
    ),
    "seeded noise": lambda c: np.random.default_rng(1).random(len(c)),
    "a second seeded draw": second_draw,
    "unseeded noise": lambda c: np.random.default_rng().random(len(c)) > 0.5,
    "global noise": lambda c: c.close + np.random.rand(len(c)),
    "a generator": lambda c: np.random.default_rng(),
    "needs many candles": lambda c: (
        c.close / c.close.iloc[: max(len(c), 500) - len(c) + 1 if len(c) >= 500 else 1 // 0].mean()
    ),
    "first close": lambda c: c.close.iloc[0],
    "number of candles": lambda c: len(c),
    "a dict of days": lambda c: dict.fromkeys(c.index.normalize().unique(), True),
    "calendar": lambda c: c.index.hour,
    "last candle of the day": lambda c: c.index.to_series().dt.day.diff(-1) != 0,
    "month's end in a signal": lambda c: c.index.to_series().dt.month.diff(-1).ne(0) & (c.close > sma(c.close, 20)),
    "a shifted trend in a signal": lambda c: (c.close > sma(c.close, 20)) & slow_trend(c, "h", shift=1),
    "state": lambda c: (np.zeros(10), [], {}, None, "flat"),
    "labels": lambda c: np.where(c.close > c.open, "up", "down"),
    "nullable": lambda c: c.close.astype("Float64").shift() > 1,
    "the candles": lambda c: c,
    "a function": lambda c: lambda x: x,
    "inside an object": lambda c: SimpleNamespace(average=sma(c.close, 5)),
    "inside a callable object": Rule,
    "rows dropped, with their times": lambda c: c.close.pct_change().dropna(),
}


def stores(make):
    class Stores(Strategy):
        def prepare(self, candles):
            self.value = make(candles)

        def on_candle(self, market):
            pass

    return Stores()


def backtest(strategy, candles, **settings):
    return tapewalk.backtest(strategy, candles, compiled=False, **settings)


@pytest.fixture(scope="module", params=["synthetic", "real"])
def candles(request):
    real = request.param == "real"
    candles = read_candles(shared(BITFINEX))[-20_000:] if real else synthetic_candles(20_000, seed=5, volatility=1.2)
    mood = np.sin(np.arange(len(candles)))
    mood[5000:5010] = np.nan
    return candles.assign(mood=mood)


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_caught(name, candles):
    with pytest.raises(LookAheadError, match=r"self\.value"):
        backtest(stores(LEAKS[name]), candles)


@pytest.mark.parametrize("name", HONEST)
def test_honest_code_passes(name, candles):
    assert len(backtest(stores(HONEST[name]), candles).equity) == len(candles)


@pytest.mark.parametrize("rule", ["30min", "1h", "4h", "D"])
def test_an_unshifted_slower_trend_is_caught_behind_any_other_condition(rule, candles):
    for period, fast in itertools.product((10, 20, 50), repeat=2):
        leak = stores(lambda c, n=period, fast=fast: (c.close > sma(c.close, fast)) & slow_trend(c, rule, n))
        with pytest.raises(LookAheadError, match="resample"):
            backtest(leak, candles)


@pytest.mark.parametrize("rule", ["W-MON", "MS"])
def test_an_unshifted_week_or_month_is_caught_on_weekdays(rule):
    days = synthetic_candles(2500, interval="1d", volatility=0.2).loc[lambda c: c.index.day_of_week < 5]

    def above(c, shift):
        closes = c.close.resample(rule, label="left", closed="left").last().shift(shift)
        return c.close > closes.rolling(10).mean().reindex(c.index, method="ffill")

    with pytest.raises(LookAheadError):
        backtest(stores(lambda c: above(c, 0)), days)
    assert backtest(stores(lambda c: above(c, 1)), days).fills.empty


def test_a_flag_among_the_columns_stays_a_flag_in_other_futures():
    candles = synthetic_candles(3000).assign(allowed=True)
    with pytest.raises(LookAheadError):
        backtest(stores(lambda c: ~(~c.allowed | (c.close.shift(-1) / c.close < 0.5))), candles)


@pytest.mark.parametrize("kind", ["float32", "int64", "uint8"])
def test_other_futures_keep_a_columns_type_and_its_past(kind):
    candles = synthetic_candles(3000)
    candles["score"] = (np.arange(3000) % 199 + (2**60 if kind == "int64" else 0.3)).astype(kind)
    assert backtest(stores(lambda c: talib.SMA(c.close, 20) * (1 + 0.1 * (c.score % 7))), candles).fills.empty
    with pytest.raises(LookAheadError):
        backtest(stores(lambda c: (c.close > c.open) & (c.score.shift(-1) > 0)), candles)


def test_the_error_points_to_fit_and_the_check_can_be_switched_off():
    candles = synthetic_candles(500)
    with pytest.raises(LookAheadError, match=r"fit\(self, candles\)"):
        backtest(stores(LEAKS["fitted model"]), candles)
    assert len(backtest(stores(LEAKS["next close"]), candles, check=False).equity) == 500


@pytest.mark.parametrize(
    "make",
    [
        lambda c: c.close.bfill(),
        lambda c: c.close.fillna(0).to_numpy().cumsum(),
        lambda c: c.close.pct_change().shift(-1).rank(axis=1),
        lambda c: c.close.iloc[-1].notna().to_numpy(),
        lambda c: c.close.resample("D").last().pct_change(5).rank(axis=1).eq(1).reindex(c.index, method="ffill"),
    ],
    ids=["backward fill", "flattened", "next returns", "survivors", "unshifted ranks"],
)
def test_a_portfolios_leak_is_caught(make):
    assets = {
        "A": synthetic_candles(3000),
        "B": synthetic_candles(3000, seed=1)[1800:],
        "C": synthetic_candles(2500, seed=2),
    }
    with pytest.raises(LookAheadError):
        backtest(stores(make), assets)
    assert backtest(stores(lambda c: sma(c.close, 20).rank(axis=1)), assets).fills.empty


def test_the_end_to_end_check_catches_what_hides_in_a_closure():
    class Hides(Strategy):
        def prepare(self, candles):
            closes = candles.close.to_numpy()
            self.rises = lambda row: closes[min(row + 1, len(closes) - 1)] > closes[row]

        def on_candle(self, market):
            market.target(1 if self.rises(market.index) else 0)

    with pytest.raises(AssertionError, match="Hides looks ahead"):
        assert_no_lookahead(Hides(), synthetic_candles(300, price=100))


@pytest.mark.parametrize(
    ("make", "is_proven"),
    [
        (lambda c: (macd(c.close), rsi(c["close"], 14) > 70), True),
        (lambda c: np.where(c.close > c.high.rolling(20).max().shift(1), np.log(c.volume + 1), 0), True),
        (lambda c: c.close.ewm(span=9, adjust=False).mean().pct_change(2).fillna(0).cumsum(), True),
        (lambda c: c.close.groupby(c.index.hour).cumsum(), True),
        (lambda c: c.close.groupby(c.index.hour).transform("first"), False),
    ],
)
def test_causal_operations_are_proved_so_and_need_no_reruns(make, is_proven):
    calls = []
    backtest(stores(lambda c: calls.append(1) or make(c)), synthetic_candles(500))
    assert (len(calls) == 2) == is_proven  # once on stand-ins, and once on the candles

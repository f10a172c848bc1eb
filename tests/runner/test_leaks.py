"""Leaks that people publish, leaks beside other columns, and leaks of any size in any container."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import talib
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.signal import argrelextrema, butter, filtfilt, find_peaks
from sklearn.preprocessing import MinMaxScaler

from tapewalk import LookAheadError, Strategy, backtest, read_candles
from tapewalk.data import synthetic_candles
from tapewalk.engine.attributes import CONTEXT
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.prepare import prepare

import published
from support import both_ways, shared

CANDLES = synthetic_candles(1500, interval="1h", price=100, seed=8, volatility=1.0)


def unprovable(candles):
    """The same candles, by a way that ends the proof, so that the reruns alone must judge."""
    return candles.iloc[0:].copy()


def bot(populate, hide=False):
    class Bot(Strategy):
        def prepare(self, candles):
            self.df = unprovable(candles) if hide else candles.copy()
            self.df["enter"] = populate(self.df)

        def on_candle(self, market):
            market.target_weight(1 if self.df["enter"][-1] > 0 else 0)

    return Bot()


proved_or_rerun = pytest.mark.parametrize("hide", [False, True], ids=["proof", "reruns"])


@both_ways
@proved_or_rerun
def test_a_flag_from_the_next_close_is_refused_beside_binances_large_columns(hide, compiled):
    candles = read_candles(shared("formats/binance_klines_ms_BTCUSDT-1h.csv"))
    strategy = bot(lambda df: (df.close.shift(-1) > df.close).astype(int), hide)
    with pytest.raises(LookAheadError, match=r"self\.df\['enter'\] looks ahead"):
        backtest(strategy, candles.assign(close_ms=1.7e12 + np.arange(len(candles))), compiled=compiled or None)


@both_ways
@proved_or_rerun
def test_ichimokus_lagging_line_stops_only_a_hook_that_reads_it(hide, compiled):
    def cloud(df):
        df["base"] = (df.high.rolling(26).max() + df.low.rolling(26).min()) / 2
        df["lagging"] = df.close.shift(-26)
        return (df.close > df.base) & (df.lagging.shift(26) > df.close.shift(26))

    def without_it(df):
        return (df.close > (df.high.rolling(26).max() + df.low.rolling(26).min()) / 2) & (df.close > df.close.shift(26))

    class Reads(type(bot(cloud, hide))):
        def on_candle(self, market):
            market.target(1 if self.df.lagging[-1] > market.close[-1] else 0)

    result = backtest(bot(cloud, hide), CANDLES, compiled=compiled)
    assert len(result.fills) > 10
    assert result.equity.equals(backtest(bot(without_it), CANDLES, compiled=compiled).equity)
    with pytest.raises(LookAheadError, match="lagging"):
        backtest(Reads(), CANDLES, compiled=compiled or None)


@pytest.mark.parametrize("check", [True, "thorough"])
@pytest.mark.parametrize("width", [4, 60])
@pytest.mark.parametrize(
    "universe",
    [
        lambda close: close.count() >= 1000,
        lambda close: list(close.columns[close.count() >= 1000]),
        lambda close: close.loc[:, close.count() >= 1000],
        lambda close: close.pct_change(20).mul(close.count() >= 1000),
        lambda close: close.dropna(axis=1),
    ],
    ids=["flags", "names", "columns", "scores", "dropna"],
)
def test_a_universe_chosen_by_its_whole_history_is_refused(universe, width, check):
    class Chooses(Strategy):
        def prepare(self, candles):
            self.universe = universe(candles.close)

        def on_candle(self, market):
            pass

    assets = {f"S{n}": synthetic_candles(1200 if n else 700, interval="1d", seed=n) for n in range(width)}
    with pytest.raises(LookAheadError, match=r"self\.universe"):
        backtest(Chooses(), assets, check=check, compiled=False)


def scaled(values):
    return (values - values.min()) / (values.max() - values.min())


def crossed_above(a, b):
    return (a > b) & (a.shift() <= b.shift())


def zigzag(close, turn=0.02):
    """1 at each low and -1 at each high from which the price later turned by so much."""
    values, marks = close.to_numpy(), np.zeros(len(close))
    extreme, direction = 0, 1
    for row, price in enumerate(values):
        if direction * (price - values[extreme]) > 0:
            extreme = row
        elif direction * (values[extreme] - price) > turn * values[extreme]:
            marks[extreme], extreme, direction = -direction, row, -direction
    return pd.Series(marks, close.index)


def marked(rows, df):
    return np.isin(np.arange(len(df)), rows)


def fractal_low(df):
    return np.logical_and.reduce([df.low < df.low.shift(step) for step in (-2, -1, 1, 2)])


def gap_up(df):
    """On the middle candle of three whose outer two do not overlap."""
    return (df.high.shift(1) < df.low.shift(-1)) & (df.close > df.open)


def never_filled(df):
    lowest_later = df.low[::-1].cummin()[::-1].shift(-1)
    return (df.low > df.high.shift(2)) & ~(lowest_later <= df.high.shift(2))


def kernel_smoothed(close, width=8):
    steps = np.arange(-3 * width, 3 * width + 1)
    weights = np.exp(-(steps**2) / (2 * width**2))
    return np.convolve(np.pad(close, 3 * width, "edge"), weights / weights.sum(), "valid")


def wave(df):
    typical = (df.high + df.low + df.close) / 3
    mean = talib.EMA(typical, 10)
    return talib.EMA((typical - mean) / talib.EMA((typical - mean).abs(), 10), 21)


def informative(df, shift=0):
    slow = df.resample("4h").agg({"close": "last", "high": "max", "low": "min"})
    slow["rsi"] = talib.RSI(slow.close, 14)
    return slow.shift(shift).reindex(df.index, method="ffill")


# The first four are the kinds in freqtrade-strategies' folder of look-ahead bias.
REPAINTING = {
    "a scaled indicator above a level": lambda df: scaled(talib.CCI(df.high, df.low, df.close)) > 0.6,
    "scaled indicators that cross": lambda df: crossed_above(
        scaled(talib.SMA(df.close, 6)), scaled(talib.RSI(df.close))
    ),
    "a scaled base line below a level": lambda df: scaled(df.high.rolling(26).max() + df.low.rolling(26).min()) < 0.3,
    "a scaler fitted on all": lambda df: MinMaxScaler().fit_transform(wave(df).to_frame())[:, 0] < 0.3,
    "a slower candle merged too soon": lambda df: (informative(df).rsi > 50) & (df.close > df.open),
    "zigzag": lambda df: zigzag(df.close),
    "zigzag's direction": lambda df: zigzag(df.close).replace(0, np.nan).ffill(),
    "zigzag's line": lambda df: df.close.where(zigzag(df.close) != 0).interpolate().diff(),
    "zigzag, shifted too little": lambda df: zigzag(df.close).shift(1),
    "fractal": fractal_low,
    "fractal, shifted too little": lambda df: pd.Series(fractal_low(df), df.index).shift(1, fill_value=False),
    "swing low": lambda df: df.low == df.low.rolling(21, center=True).min(),
    "above the last swing high": lambda df: (
        df.close < df.high.where(df.high == df.high.rolling(9, center=True).max()).ffill()
    ),
    "argrelextrema": lambda df: marked(argrelextrema(df.close.to_numpy(), np.less, order=5)[0], df),
    "find_peaks": lambda df: marked(find_peaks(-df.close.to_numpy(), prominence=1)[0], df),
    "fair-value gap": gap_up,
    "gap that is never filled": never_filled,
    "order block": lambda df: (df.close < df.open) & gap_up(df).shift(-1, fill_value=False),
    "kernel regression": lambda df: df.close < kernel_smoothed(df.close) * 0.995,
    "zero-phase filter": lambda df: np.gradient(filtfilt(*butter(2, 0.1), df.close)) > 0,
    "detrended price, centred": lambda df: df.close < df.close.rolling(20).mean().shift(-11),
}
CONFIRMED = {
    "a slower candle, shifted": lambda df: (informative(df, 1).rsi > 50) & (df.close > df.open),
    "fractal": lambda df: pd.Series(fractal_low(df), df.index).shift(2, fill_value=False),
    "swing low": lambda df: (df.low == df.low.rolling(21, center=True).min()).shift(10, fill_value=False),
    "fair-value gap": lambda df: gap_up(df).shift(1, fill_value=False),
    "scaled so far": lambda df: (df.close - df.close.cummin()) / (df.close.cummax() - df.close.cummin()) > 0.5,
}


@pytest.fixture(params=["synthetic", "real"])
def candles(request):
    return CANDLES if request.param == "synthetic" else read_candles(shared("data/coins/ETH.csv.gz"))[-3000:]


@proved_or_rerun
@pytest.mark.parametrize("name", REPAINTING)
def test_a_published_kind_of_leak_is_refused(name, hide, candles):
    with pytest.raises(LookAheadError, match="'enter'"):
        backtest(bot(REPAINTING[name], hide), candles, compiled=False)


@proved_or_rerun
@pytest.mark.parametrize("name", CONFIRMED)
def test_the_same_idea_runs_once_it_waits_for_its_confirmation(name, hide):
    assert len(backtest(bot(CONFIRMED[name], hide), CANDLES, compiled=False).fills)


@pytest.mark.parametrize("name", published.STRATEGIES)
def test_no_published_honest_strategy_is_accused(name):
    tester = Backtester(published.candles_for(name, 700), **published.SETTINGS)
    fitted = tester.segment(published.STRATEGIES[name](), slice(0), 0, 700).fitted
    limits = vars(prepare(fitted, tester.feed, True).strategy)[CONTEXT]["restrictions"]
    assert not limits.columns
    assert not limits.guards


HONEST = [
    lambda c: c.close - c.close.rolling(10).mean(),
    lambda c: talib.RSI(c.close) - 50,
    lambda c: (c.close > c.open) * 1.0,
    lambda c: c.close * 0,
    lambda c: c.volume.cumsum(),
]
FUTURES = [
    lambda c: np.sign(c.close.shift(-1) - c.close).fillna(0),
    lambda c: (c.close.shift(-40) > c.close) * 1.0,
    lambda c: c.close.rolling(5, center=True, min_periods=1).mean() / c.close,
    lambda c: c.close / c.close.max(),
    lambda c: c.close.groupby(c.index.date).transform("last") / c.close,
    lambda c: (c.close.shift(-1) / c.close > 1.02) * 1.0,
]
WRAPPERS = [
    (lambda x, beside: x, lambda x: x[-1]),
    (lambda x, beside: x.to_numpy(), lambda x: x[-1]),
    (lambda x, beside: x.tolist(), lambda x: x[-1]),
    (lambda x, beside: pl.Series(x.to_numpy()), lambda x: x[-1]),
    (lambda x, beside: pd.DataFrame({"beside": beside, "x": x}), lambda x: x["x"][-1]),
    (lambda x, beside: pd.DataFrame({"beside": beside, "x": x, "text": "a"}), lambda x: x[-1, 1]),
    (lambda x, beside: pl.DataFrame({"beside": beside.to_numpy(), "x": x.to_numpy()}), lambda x: x["x"][-1]),
    (lambda x, beside: np.column_stack([beside, x]), lambda x: x[-1, 1]),
    (lambda x, beside: {"a": (beside, SimpleNamespace(x=x))}, lambda x: x["a"][1].x[-1]),
    (lambda x, beside: (x * 1e3).round().fillna(0).astype("int64") + 2**60, lambda x: x[-1] - 2**60),
    (lambda x, beside: x.astype("float32"), lambda x: x[-1]),
    (lambda x, beside: x.iloc[3:], lambda x: x[-1]),
]


@settings(max_examples=50)
@example(HONEST[0], FUTURES[1], WRAPPERS[0], -5, 0, True)
@given(
    st.sampled_from(HONEST),
    st.sampled_from(FUTURES),
    st.sampled_from(WRAPPERS),
    st.integers(-15, 6),
    st.integers(-12, 18),
    st.booleans(),
)
def test_a_leak_of_any_size_in_any_container_is_refused_or_changes_nothing(honest, future, wrapper, size, scale, hide):
    def seen(amount):
        class Mixed(Strategy):
            def prepare(self, candles):
                candles = unprovable(candles) if hide else candles
                values = honest(candles) + amount * future(candles) if amount else honest(candles)
                self.x = wrapper[0](values, candles.close * 10.0**scale)

            def on_candle(self, market):
                market.record("seen", wrapper[1](self.x))

        return backtest(Mixed(), CANDLES[:300], compiled=False).recorded["seen"]

    expected = seen(0)
    with contextlib.suppress(LookAheadError):
        pd.testing.assert_series_equal(seen(10.0**size), expected, check_exact=True)

"""The proof says how far ahead a `prepare` looks, and running it on other futures agrees."""

import operator

import numpy as np
import pandas as pd
import pytest
import talib
import talib.abstract
from hypothesis import given, settings
from hypothesis import strategies as st

from tapewalk import Strategy
from tapewalk.common.frames import copies_on_write
from tapewalk.data import as_panel, slower, synthetic_candles
from tapewalk.engine.feed import Feed
from tapewalk.indicators import ema, rolling_max, vwap
from tapewalk.runner.compare import first_difference
from tapewalk.runner.lookahead.differences import WHOLE
from tapewalk.runner.lookahead.proof.ta_lib import TA_LIB
from tapewalk.runner.lookahead.proof.trace import proven, trace_prepare
from tapewalk.runner.lookahead.shocks import Future, other_future
from tapewalk.runner.lookahead.survey import Survey

ONE = synthetic_candles(120, interval="1h", price=100, seed=1)
MANY = as_panel(
    {name: synthetic_candles(120, interval="1h", price=100, seed=n)[9 * n :] for n, name in enumerate("ABC")}
)


def leads(make, candles=ONE):
    """By column, how far ahead the proof finds it; None without a proof."""

    class Stores(Strategy):
        def prepare(self, candles):
            self.x = make(candles)

    feed, real = Feed.of(candles), Stores()
    trace = trace_prepare(Survey(Stores(), feed))
    real.prepare(candles.copy())
    found = trace and proven(trace, Survey(real, feed, {}))
    return found and {place.column: lead for place, lead in found.ahead.items()}


def freqtrade(c):
    df = c.copy()
    df["rsi"] = talib.abstract.RSI(df, timeperiod=14)
    df[["k", "d"]] = talib.abstract.STOCH(df)
    df.loc[(df.rsi < 30) & (df["k"] > df["d"].shift()), ["enter", "tag"]] = (1, "dip")
    df.loc[df.rsi > 70, "stop"] = df.low.rolling(5).min()
    df.ffill(inplace=True)
    return df.drop(columns=["k"]).assign(wide=lambda df: df[["high", "close"]].max(axis=1) - df.low)


def on_complete_rows(c):
    rows = pd.DataFrame({"a": c.close.diff(), "b": c.volume}).dropna()
    return pd.Series(rows.to_numpy() @ np.array([1.0, 2.0]), index=rows.index).reindex(c.index)


def by_mask(c):
    signal = np.zeros(len(c))
    signal[(c.close > c.open).to_numpy()] = 1
    return signal


def with_a_fallback(c):
    try:
        return talib.COS(c.close).shift(-1)  # a function that the proof does not know
    except TypeError:
        return c.close


def weights(c):
    ranks = c.close.pct_change(5).rank(axis=1, ascending=False)
    chosen = (ranks <= 2).astype(float)
    return chosen.div(chosen.sum(axis=1), axis=0).fillna(0)


@pytest.mark.parametrize(
    ("make", "candles"),
    [
        (freqtrade, ONE),
        (on_complete_rows, ONE),
        (by_mask, ONE),
        (lambda c: np.select([c.close > c.open, c.index.hour == 3], [1, 2], 0), ONE),
        (lambda c: c.close.rolling(5).apply(lambda window: window[-1] - np.median(window), raw=True), ONE),
        (lambda c: pd.concat([c.high - c.low, (c.high - c.close.shift()).abs()], axis=1).max(axis=1), ONE),
        (lambda c: slower(c, "4h", lambda slow: ema(slow.close, 3)) - vwap(c.high, c.low, c.close, c.volume), ONE),
        (lambda c: c.close.resample("D").last().shift().reindex(c.index, method="ffill"), ONE),
        (lambda c: (c.close * c.volume).groupby(c.index.date).cumsum(), ONE),
        (weights, MANY),
        (lambda c: c.close.sub(c.close.mean(axis=1), axis=0).where(c.volume > 0), MANY),
        (lambda c: {name: talib.SMA(c.close[name], 5) for name in c.close.columns}, MANY),
    ],
)
def test_ordinary_code_is_proved(make, candles):
    assert leads(make, candles) == {}


def test_each_column_has_its_own_lead():
    def make(c):
        df = c.assign(lagging=c.close.shift(-26), swing=c.high.rolling(9, center=True).max())
        df.loc[df.lagging.shift(20) > df.close, "enter"] = 1
        return df.assign(confirmed=df.swing.shift(4))

    assert leads(make) == {"lagging": 26, "swing": 4, "enter": 6}


@pytest.mark.parametrize(
    "make",
    [
        lambda c: c.close.rolling(3).apply(lambda window: c.close.iloc[-1]),
        lambda c: c.close.to_numpy()[:, None] - c.close.to_numpy(),
        lambda c: c.close.to_numpy()[np.sign(c.close).astype(int).to_numpy() * -1],
        lambda c: pd.Series(1.0, c.index)[c.close > c.open].reindex(c.index).shift(-1).isna(),
        lambda c: pd.Series(c.close[c.close > c.open].to_numpy()) + pd.Series(c.close.to_numpy()),
        lambda c: c.close.resample("D").last().reindex(c.index, method="ffill"),
        lambda c: c.close.resample("4h", closed="right").last().shift().reindex(c.index, method="ffill"),
        lambda c: slower(c, "4h", lambda slow: slow.close.shift(-1)),
        lambda c: c.close.groupby(c.index.date).shift(-1),
        lambda c: c.close.round().astype("category"),
        lambda c: c.close.rank(),
        lambda c: c.assign(moved=c.close.tz_localize(None).tz_localize("Asia/Tokyo")),
        with_a_fallback,
        lambda c: c[["open", "close"]].max(),
        lambda c: c.close.ffill(limit_area="inside"),
    ],
)
def test_what_may_look_ahead_by_an_unknown_amount_ends_the_proof(make):
    assert leads(make) is None


def masked(x, y):
    x = x.copy()
    x[y > y.shift()] = y
    return x


def assigned(x, y):
    df = pd.DataFrame({"x": x, "y": y})
    df.loc[df.y > df.x, "x"] = df.y * 2
    return df.rolling(2).mean().x


STEPS = [
    *(lambda x, y, n=n: x.shift(n) for n in (-2, -1, 1, 3)),
    *(lambda x, y, n=n: x.rolling(n, center=True, min_periods=1).mean() for n in (2, 3, 4)),
    lambda x, y: x.diff(-1),
    lambda x, y: x.diff(2),
    lambda x, y: x.ffill().cummax(),
    lambda x, y: x.ewm(span=3).mean(),
    lambda x, y: rolling_max(x, 3),
    lambda x, y: x - y,
    lambda x, y: x.where(y > y.shift()),
    lambda x, y: x.fillna(y),
    lambda x, y: x.rolling(4).cov(y),
    lambda x, y: x[y > y.shift()].reindex(y.index),
    lambda x, y: x.dropna().shift().reindex(y.index, method="ffill"),
    lambda x, y: x.resample("4h").max().shift().reindex(y.index, method="ffill"),
    lambda x, y: x.resample("4h", label="right").sum().reindex(y.index, method="ffill"),
    lambda x, y: x.groupby(y.index.date).cumsum(),
    lambda x, y: x.rank(axis=1) if len(x.shape) > 1 else assigned(x, y),
    lambda x, y: x * np.where(y > x, 1, 2),
    masked,
]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=1, max_size=5), st.booleans())
def test_no_row_depends_on_candles_beyond_its_lead(steps, is_portfolio):
    def make(c):
        made = [c.open, c.close]
        for step, other in steps:
            made.append(step(made[-1], made[other % len(made)]))
        return made[-1]

    candles = MANY if is_portfolio else ONE
    if (found := leads(make, candles)) is not None:
        whole, lead = make(candles), max(found.values(), default=0)
        for cut, future in ((50, Future.BOOM), (61, Future.CRASH), (71, Future.SPLIT)):
            assert first_difference(whole, make(other_future(candles, cut, future))[: cut - lead]) is None


def test_every_listed_function_of_ta_lib_is_causal():
    candles = synthetic_candles(400, price=100, seed=1)
    for name in TA_LIB | {name for name in talib.get_functions() if name.startswith("CDL")}:
        function = talib.abstract.Function(name)
        for part in (candles[:200], other_future(candles, 200, Future.CRASH)):
            assert first_difference(function(candles), function(part)[:200]) is None, name


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow"])
@pytest.mark.parametrize("rows", [1, -1])
def test_a_frame_that_is_changed_in_place_changes_under_all_its_names(name, rows):
    def make(candles):
        df = candles / 100
        getattr(operator, name)(df, df.shift(rows))
        return df.close

    assert leads(make) in ([{}, None] if rows > 0 else [{WHOLE: 1}, None])
    assert leads(make) is not None or rows < 0 or not copies_on_write()


def overwritten_in_a_copy(candles):
    df = candles.assign(next=candles.close.shift(-1))
    df.loc[:, :]["next"] = 0
    return df["next"]


def through_a_view(candles):
    values = np.zeros(len(candles))
    column = values.reshape(-1, 1)
    values += np.where(candles.close > 0, candles.close, 0)
    return pd.Series(column.ravel(), index=candles.index).shift(-1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [overwritten_in_a_copy, through_a_view, lambda c: c.close.shift(10).rolling(21, center=True).corr(c.close)],
)
def test_no_alias_or_second_series_gets_past_the_proof(make):
    assert leads(make) != {}

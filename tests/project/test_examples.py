"""Every example strategy runs compiled, and does what it says."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import backtest, testing
from tapewalk.data import synthetic_candles
from tapewalk.specs.load_strategy import find_class
from tapewalk.specs.spec import Spec

from support import ROOT, shared

EXAMPLES = ROOT / "examples"
CANDLES = synthetic_candles(6000, seed=2)
pytestmark = pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")


def example(use, **parameters):
    return find_class(use, EXAMPLES)(**parameters)


@pytest.mark.parametrize("name", ["crossover", "rsi", "turtle", "range", "grid"])
def test_the_showcase_is_sound(name):
    strategy = Spec(EXAMPLES / "showcase.yaml", data="unused.csv").strategies[name]
    result = backtest(strategy, CANDLES, fee=0.001, compiled=True)
    assert (len(result.trades) > 0, len(result.rejections)) == (True, 0)
    testing.assert_books_balance(result)
    testing.assert_compiled_equals_plain(strategy, CANDLES, fee=0.001)
    testing.assert_no_lookahead(strategy, CANDLES)


def test_the_turtle_pyramids_up_to_four_units():
    fills = backtest(example("turtle_breakout.py:Turtle"), CANDLES).fills
    assert (fills.units > 0).groupby((fills.position == 0).cumsum()).sum().max() == 4


def test_the_opening_range_is_flat_by_each_close_half_days_too():
    candles = CANDLES.tz_convert("America/New_York").between_time("09:30", "15:45")
    candles = candles[(candles.index.day % 5 > 0) | (candles.index.hour < 13)]
    result = backtest(example("opening_range.py:OpeningRange"), candles)
    assert (result.position.groupby(candles.index.date).last() == 0).all()
    assert {"at_close", "stop_loss"} <= set(result.trades.exit_reason)


def test_the_model_finds_a_planted_column_out_of_sample():
    noise = np.random.default_rng(0).normal(size=len(CANDLES))
    candles = CANDLES.assign(sentiment=np.sign(CANDLES.close.diff().shift(-1)).fillna(0) + 2 * noise)
    strategy = example("model.py:Model")
    assert backtest(strategy, candles, start=0.5, compiled=True).stats["sharpe"] > 10
    assert backtest(strategy, candles.assign(sentiment=noise), start=0.5).stats["sharpe"] < 10


@pytest.fixture(scope="module")
def stocks():
    return Spec(EXAMPLES / "stocks.yaml", data=shared("data/stocks") / "*.csv", overrides=["compiled=true"])


def weights(result):
    return (result.position * result.candles["close"]).div(result.equity, axis=0).fillna(0)


def test_the_rebalance_holds_every_listed_stock_equally(stocks):
    held = weights(stocks.tester.run(stocks.strategies["rebalance"])).loc["2017-08-02"]
    assert held.tolist() == pytest.approx([1 / 24] * 24, abs=0.006)


def test_the_top_five_are_those_that_pandas_ranks_first(stocks):
    held = weights(stocks.tester.run(stocks.strategies["top5"]))
    closes = stocks.feed.frame["close"]
    momentum = closes.apply(lambda own: own.dropna().pct_change(126))
    for decided, filled in (("2014-10-01", "2014-10-02"), ("2017-03-01", "2017-03-02")):
        assert set(held.columns[held.loc[filled] > 0]) == set(momentum.loc[decided].nlargest(5).index)


def test_the_pair_is_long_one_and_short_the_other():
    spread = np.exp(0.05 * np.sin(np.arange(len(CANDLES)) / 20) ** 9)
    assets = {"XOM": CANDLES, "CVX": CANDLES.mul(pd.Series(spread, CANDLES.index), axis=0)}
    result = backtest(example("pairs.py:Pairs"), assets, compiled=True)
    assert (np.sign(result.position["XOM"]) == -np.sign(result.position["CVX"])).all()
    assert len(result.trades) > 10

"""Later rolls set the level of back-adjusted prices, so nothing that is learned may depend on it."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import backtest
from tapewalk.data import back_adjust, synthetic_candles
from tapewalk.errors import PolicyError
from tapewalk.strategies import Policy, SharpeAscent, Trend

CLOSES = synthetic_candles(500, interval="1d", price=100, volatility=0.2, autocorrelation=0.2).close


def future(gap):
    """It rolls after the candles that are traded."""
    return back_adjust({"near": CLOSES[:490], "far": CLOSES[489:] + gap})


def test_a_policy_pays_its_fees_in_training_on_the_contract_s_own_price():
    def profit(gap):
        policy = Policy(short=True, train={"episodes": 320, "members": 1}, reuse=False)
        return backtest(policy, future(gap), start=350, end=480, multiplier=10, fee=0.002).stats["profit"]

    assert profit(400) == pytest.approx(profit(1), rel=1e-3) != 0


@pytest.mark.parametrize("learner", [SharpeAscent(), Policy()], ids=["ascent", "policy"])
def test_learners_that_go_by_ratios_refuse_such_prices(learner):
    with pytest.raises(PolicyError, match=r"back-adjusted or negative prices.*volatility"):
        backtest(learner, future(-300), start=350, multiplier=10)


def test_a_first_change_of_the_size_of_rounding_counts_as_none():
    def equity(change):
        closes = pd.Series(np.append([100, 100 + change], CLOSES[2:]), CLOSES.index)
        return backtest(Trend(short=True), closes.to_frame("close"), multiplier=10).equity.iloc[-1]

    assert equity(1e-13) == pytest.approx(equity(0))

"""The trend rule and the learner take no split for a fall, and decide as a session closes."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import backtest, read_candles
from tapewalk.data import synthetic_candles
from tapewalk.strategies import Policy, Trend


def vendor_file(seed):
    """A share that splits 4 for 1 twice, and pays 2% every 60 days."""
    whole = synthetic_candles(400, seed=seed, interval="1d", price=100)
    rows = np.arange(len(whole))
    split, paid = np.where(rows % 150 == 100, 4.0, 1.0), np.where(rows % 60 == 30, 0.02, 0.0)
    prices = whole[["open", "high", "low", "close"]].div((split * (1 + paid)).cumprod(), axis=0)
    return prices.assign(volume=whole.volume, split=split, dividend=paid * prices.close)


@pytest.mark.parametrize("every", ["1d", "1w"])
@pytest.mark.parametrize("raw", ["A", "AB"])
def test_the_trend_rule_holds_the_same_weights_on_raw_and_on_adjusted_prices(every, raw):
    def weights(raw_names):
        assets = {name: read_candles(vendor_file(ord(name)), adjust=name not in raw_names) for name in "AB"}
        result = backtest(Trend(short=True, every=every), assets, fill="close")
        return result.weights.loc[result.fills.time.unique()]

    assert weights("").abs().mean().min() > 0.01
    pd.testing.assert_frame_equal(weights(raw), weights(""), atol=1e-9)


def test_a_policy_learns_the_same_from_raw_and_from_adjusted_prices():
    def weights(adjust):
        policy = Policy(short=True, train={"episodes": 64, "members": 1}, reuse=False)
        candles = read_candles(vendor_file(1), adjust=adjust)
        return backtest(policy, candles, start=300, fill="close", fee=0.001).weights

    adjusted = weights(True)
    assert adjusted.abs().mean().min() > 0.01
    pd.testing.assert_frame_equal(weights(False), adjusted, atol=1e-3)


def test_with_a_calendar_the_trend_rule_decides_at_a_sessions_close_and_trades_at_the_next_open():
    days = pd.bdate_range("2024-03-04", "2024-05-24").drop("2024-03-29")
    times = pd.DatetimeIndex([day + pd.Timedelta(hours=9.5 + hour) for day in days for hour in range(7)])
    closes = 100 * np.exp(np.random.default_rng(0).normal(0.002, 0.005, len(times)).cumsum())
    result = backtest(Trend(), pd.DataFrame({"close": closes}, times.tz_localize("America/New_York")), calendar="XNYS")
    assert set(result.fills.time.dt.strftime("%H:%M")) == {"09:30"}

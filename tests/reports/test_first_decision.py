"""Where the statistics and the benchmark begin, and risk-free rates that change."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import SettingError, Strategy, backtest, sweep, walk_forward
from tapewalk.data import synthetic_candles
from tapewalk.reports import as_json, judge, statistics
from tapewalk.strategies import BuyAndHold, Momentum
from tapewalk.testing import candle_table

fills = pytest.mark.parametrize("fill", ["next_open", "close"])


class Patient(Strategy):
    warmup: int = 365

    def on_candle(self, market):
        market.target_weight(1)


def daily(prices):
    return candle_table(*prices).set_axis(pd.date_range("2021-01-01", periods=len(prices), tz="UTC"))


@fills
@pytest.mark.parametrize("deposits", [None, {"2021-03-01": 500}])
def test_a_year_of_warm_up_does_not_halve_the_growth(fill, deposits):
    result = backtest(Patient(), daily([100] * 366 + [*np.linspace(100, 121, 365)]), fill=fill, deposits=deposits)
    stats = result.stats
    assert (stats["cagr"], stats["benchmark_return"], stats["beta"]) == approx((0.21, 0.21, 1), abs=2e-4)
    assert stats["exposure"] > 0.99
    assert len(result.equity) == 731
    assert "figures from the first decision, 2022-01-01" in " ".join(repr(result).split())


@pytest.mark.parametrize("deposits", [None, {"2021-01-02": 500}])
def test_the_fee_of_a_first_decision_at_the_close_counts(deposits):
    stats = backtest(Patient(3), daily([100] * 6), fill="close", fee=0.01, deposits=deposits).stats
    assert stats["total_return"] == approx(1 / 1.01 - 1)


@pytest.mark.parametrize(("fill", "gain"), [("next_open", 0.1), ("close", 0.21)])
def test_buy_and_hold_equals_the_benchmark(fill, gain):
    stats = backtest(BuyAndHold(), daily([100, 110, 110, 121]), fill=fill).stats
    assert (stats["total_return"], stats["benchmark_return"]) == approx((gain, gain))
    assert (stats["sharpe"], stats["beta"], stats["alpha"]) == approx((stats["benchmark_sharpe"], 1, 0))


@fills
def test_a_portfolio_s_benchmark_buys_each_asset_at_its_first_chance(fill):
    first, second = daily([100, 110, 110, 121, 121]), daily([1, 1, "40/50/40/50", 60, 80])[2:]
    result = backtest(BuyAndHold(), {"first": first, "second": second}, fill=fill)
    own = 0.21 if fill == "close" else 0.1
    assert result.stats["benchmark_return"] == approx((own + 1) / 2)
    assert judge(result, benchmark="first")["benchmark_return"] == approx(own)


def test_trials_and_folds_begin_at_their_own_first_decisions(candles):
    table = sweep(Patient, candles, {"warmup": [0, 500, 1500]}, fee=0.001)
    for row in table.itertuples():
        stats = backtest(Patient(row.warmup), candles, fee=0.001).stats
        assert (row.cagr, row.sharpe) == approx((stats["cagr"], stats["sharpe"]))
    walked = walk_forward(Patient(1100), candles, folds=2)
    assert (walked.folds["test_return"] + 1).prod() - 1 == approx(walked.stats["total_return"])
    assert walked.folds["test_return"].iloc[0] == approx(walked.equity.iloc[499] / walked.capital - 1)


RATES = pd.Series([0.01, np.nan, 0.3, 0.05], pd.to_datetime(["2020-12-01", "2021-01-20", "2021-02-01", "2021-05-01"]))


def test_each_return_is_measured_against_the_rate_before_it():
    prices = daily(synthetic_candles(200, interval="1d", price=100, seed=2)["close"].tolist())
    result = backtest(Momentum(5), prices, risk_free=RATES, fill="close")
    yearly = RATES.dropna().tz_localize("UTC").reindex(prices.index, method="ffill").shift()[1:]
    hurdle = (1 + yearly) ** (1 / 365) - 1
    excess, market = result.returns - hurdle, prices["close"].pct_change()[1:] - hurdle
    slope, intercept = np.polyfit(market, excess, 1)
    expected = {
        "sharpe": excess.mean() / excess.std() * math.sqrt(365),
        "sortino": excess.mean() / math.sqrt((excess.clip(upper=0) ** 2).mean()) * math.sqrt(365),
        "volatility": result.returns.std() * math.sqrt(365),
        "benchmark_sharpe": market.mean() / market.std() * math.sqrt(365),
        "alpha": intercept * 365,
        "beta": slope,
    }
    assert {name: result.stats[name] for name in expected} == approx(expected)
    assert result.stats.rolling_sharpe(199).item() == approx(expected["sharpe"])
    assert statistics(result.equity, risk_free=RATES)["sharpe"] == approx(expected["sharpe"])
    assert as_json({"run": result})["assumptions"]["run"]["risk_free"] == approx(yearly.mean())
    table = sweep(Momentum, prices, {"period": [5, 9]}, risk_free=RATES, fill="close")
    assert table["sharpe"][0] == approx(expected["sharpe"])


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        (RATES * 100, "divide percentages by 100"),
        (RATES[2:], "no rate for the first candle"),
        (RATES.shift(-3000, "D"), "ends long before"),
        (RATES.reset_index(drop=True), "indexed by time"),
        (RATES * np.nan, "holds no rate"),
        (RATES.astype(object).fillna("."), "must hold numbers"),
    ],
)
def test_rates_that_cannot_be_used_are_refused_before_the_run(rates, message):
    with pytest.raises(SettingError, match=f"risk_free .*{message}"):
        backtest(BuyAndHold(), daily([100] * 5), risk_free=rates)

"""What a return is a share of, and how many of them make a year."""

import pandas as pd
import pytest
from pytest import approx

from tapewalk import SettingError, Strategy, backtest
from tapewalk.data import synthetic_candles
from tapewalk.reports.metrics.annualization import calendar_of
from tapewalk.strategies import BuyAndHold
from tapewalk.testing import candle_table


class AllIn(Strategy):
    def on_candle(self, market):
        market.target_weight(1)


@pytest.mark.parametrize("settings", [{"cash_rate": 0.05}, {"currency": "JPY", "fx": {"JPY": 0.01}}], ids=str)
def test_a_unit_s_return_is_its_price_s_whatever_the_account_earns_or_counts_in(settings):
    result = backtest(BuyAndHold(units=1), candle_table(100, 100, 110, 99), returns="per_unit", **settings)
    assert result.returns.tolist() == approx([0, 0.1, -0.1], abs=1e-9)


def test_the_fee_for_investing_a_deposit_is_a_share_of_the_account_that_has_it():
    settings = {"cash": 101, "fee": 0.01, "fill": "close", "deposits": {"2024-01-03": 10_100}}
    result = backtest(AllIn(), candle_table(100, 100, 100, 100), **settings)
    assert result.returns.tolist() == approx([-1 / 101, -100 / 10_200, 0], abs=1e-9)
    assert result.stats["account_return"] == approx(result.stats["total_return"])


@pytest.mark.parametrize(
    ("rule", "count"), [("5D", 73), ("8D", 365 / 8), ("4W", 13), ("2B", 261 / 2), ("3B", 87), ("W", 52), ("BME", 12)]
)
def test_candles_of_several_days_are_counted(rule, count):
    assert calendar_of(pd.date_range("2015", "2024", freq=rule)).periods_per_year == approx(count, rel=0.003)


def test_a_limit_order_has_no_edge_on_synthetic_candles():
    candles = synthetic_candles(20_000, interval="1d", volatility=0.2)
    limits = candles.open * 0.995
    gains = (candles.close / limits - 1)[candles.low < limits]
    assert abs(gains.mean() / gains.sem()) < 3


@pytest.mark.parametrize("name", ["cash_rate", "interest", "risk_free"])
def test_a_daily_rate_that_stops_long_before_the_candles_is_not_carried_on(name):
    candles = synthetic_candles(400, interval="1d")
    with pytest.raises(SettingError, match=f"{name} ends long before the last candle"):
        backtest(BuyAndHold(), candles, **{name: pd.Series(0.04, candles.index[:100])}).stats["sharpe"]
    changes, constant = (
        backtest(BuyAndHold(units=1), candles, **{name: own}) for own in (pd.Series(0.04, candles.index[:2]), 0.04)
    )
    assert changes.stats["sharpe"] == approx(constant.stats["sharpe"])

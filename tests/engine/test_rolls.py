"""From a roll's close on, a position is valued at the new contract's price, wherever it is shown."""

import pandas as pd
import pytest

from tapewalk import backtest
from tapewalk.data import back_adjust
from tapewalk.strategies import BuyAndHold

DAYS = pd.date_range("2024-03-11", periods=6, tz="UTC")
MARCH, JUNE = pd.Series([100, 101, 103], DAYS[:3]), pd.Series([111, 113, 115, 116, 118], DAYS[1:])
FUTURE = back_adjust({"H24": MARCH, "M24": JUNE})  # it rolls on the 13th, from 103 to 113


def test_a_roll_before_a_holiday_buys_and_values_the_new_contract_at_its_own_price():
    result = backtest(BuyAndHold(units=1), {"shut": FUTURE.drop(DAYS[3]), "open": FUTURE}, multiplier=50, fee=0.01)
    rolls = result.fills.query("reason == 'roll' and asset == 'shut'")
    assert rolls.fee.tolist() == pytest.approx([103 * 0.5, 113 * 0.5])
    assert (result.weights["shut"] * result.equity / 50).tolist() == pytest.approx([0, 101, 113, 113, 116, 118])


def test_the_average_leverage_counts_the_new_contract_at_the_close_of_a_roll():
    result = backtest(BuyAndHold(units=1), FUTURE, multiplier=50, cash=10_000)
    prices, equity = [101, 113, 115, 116, 118], [10_000, 10_100, 10_200, 10_250, 10_350]
    total = sum(50 * price / own for price, own in zip(prices, equity, strict=True))
    assert result.stats["average_leverage"] == pytest.approx(total / 6)

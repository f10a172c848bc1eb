"""From a roll's close on, a position is valued at the new contract's price, wherever it is shown."""

import pandas as pd
import pytest

from tapewalk import DataError, backtest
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


def test_excursions_and_the_benchmark_are_shares_of_the_real_price():
    assert backtest(BuyAndHold(units=1), FUTURE, multiplier=50).stats["best_excursion"] == pytest.approx(7 / 101)
    assert backtest(BuyAndHold(), FUTURE).stats["benchmark_return"] == pytest.approx(7 / 101)


def still_trading(volumes):
    return {
        name: pd.DataFrame({"close": price, "volume": own}, DAYS)
        for (name, price), own in zip({"Z24": 100.0, "H25": 110.0, "M25": 120.0}.items(), volumes, strict=True)
    }


@pytest.mark.parametrize("order", [list, sorted, reversed])
def test_contracts_that_all_still_trade_are_held_as_each_becomes_the_busiest(order):
    contracts = still_trading([[90, 90, 90, 5, 5, 5], [9, 9, 9, 80, 80, 80], [1, 1, 1, 7, 7, 7]])
    joined = back_adjust({name: contracts[name] for name in order(contracts)})
    assert joined.contract_close.tolist() == [100, 100, 100, 100, 110, 110]


def test_without_volumes_their_order_is_not_guessed():
    with pytest.raises(DataError, match=r"no volumes tell which comes first; pass `held`"):
        back_adjust({name: own.close for name, own in still_trading([1, 1, 1]).items()})


def test_a_contract_without_volume_is_held_where_there_is_no_other():
    contracts = {"H24": MARCH.to_frame("close").assign(volume=0.0), "M24": JUNE.to_frame("close").assign(volume=5.0)}
    assert back_adjust(contracts).contract_close.tolist() == [100, 101, 113, 115, 116, 118]

"""Text beside one asset's candles, and a roll calendar that is longer than the prices."""

import pandas as pd
import pytest

from tapewalk import Strategy, backtest
from tapewalk.data import back_adjust, join_extra
from tapewalk.testing import candle_table


def test_text_is_joined_from_the_time_it_was_known():
    facts = pd.DataFrame({"rating": ["buy", "sell"], "eps": [1, 2]}, pd.to_datetime(["2024-01-01", "2024-01-03"]))
    joined = join_extra(candle_table(100, 100, 100, 100), facts, lag="1d")
    assert joined["rating"].fillna("").tolist() == ["", "buy", "buy", "sell"]
    assert joined["eps"].fillna(0).tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize("rolled_into_march", ["2023-12-14", "2024-03-11"])
def test_a_roll_calendar_may_begin_before_the_prices(rolled_into_march):
    days = pd.date_range("2024-03-11", periods=4)
    contracts = {"H24": pd.Series([100, 101, 103], days[:3]), "M24": pd.Series([111, 113, 115], days[1:])}
    rolls = pd.to_datetime(["2023-06-15", "2023-09-14", rolled_into_march, "2024-03-12"])
    future = back_adjust(contracts, held=pd.Series(["U23", "Z23", "H24", "M24"], rolls))
    assert future["close"].tolist() == [110, 111, 113, 115]
    assert future["roll"].tolist() == [0, 1, 0, 0]


def test_a_text_column_of_one_assets_frame_reaches_prepare():
    class Regimes(Strategy):
        def prepare(self, candles):
            self.regime = candles["regime"]

        def on_candle(self, market):
            market.target(1 if self.regime[-1] == "bull" else 0)

    candles = candle_table(100, 101, 102, 103).assign(regime=["bear", "bull", "bear", "bear"])
    assert backtest(Regimes(), candles).fills["price"].tolist() == [102, 103]

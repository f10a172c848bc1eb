"""Weights, signals and universes that miss the candles."""

import pandas as pd
import pytest

from tapewalk import DataError, backtest
from tapewalk.strategies import Blend, FromSignals, FromWeights
from tapewalk.testing import candle_table

PRICES = {"A": candle_table(*[100] * 30), "BRK-B": candle_table(*[50] * 30)}  # from 1 January 2024
ALWAYS = ("2020-01-01", None)


def table(*dates, value=0.5):
    return pd.DataFrame(value, pd.to_datetime(list(dates)), list(PRICES))


@pytest.mark.parametrize("name", ["BRK.B", "BRK/B", "BRK B", "BRKB", "brk-b"])
def test_a_universe_that_spells_an_asset_otherwise_is_refused(name):
    with pytest.raises(DataError, match=f"'{name}' for 'BRK-B'"):
        backtest(FromWeights(table("2024-01-01")), PRICES, universe={"A": ALWAYS, name: ALWAYS})


@pytest.mark.parametrize("dates", [["2030-01-01"], ["2024-01-31", "2024-02-29"], ["2019-01-31", "2019-02-28"]], ids=str)
@pytest.mark.parametrize("kind", [FromWeights, FromSignals, lambda own: Blend([FromWeights(own)])])
def test_a_table_dated_wholly_outside_the_candles_is_refused(kind, dates):
    with pytest.raises(Exception, match=r"wholly outside the candles.*Check its dates"):
        backtest(kind(table(*dates, value=1.0)), PRICES)


def test_exits_dated_wholly_outside_the_candles_are_refused_too():
    with pytest.raises(Exception, match="exits is dated"):
        backtest(FromSignals(table("2024-01-02", value=True), table("2030-03-01", value=True)), PRICES)


@pytest.mark.parametrize("dates", [["2023-12-29"], ["2023-09-15", "2023-12-15"], ["2024-01-29"]], ids=str)
@pytest.mark.parametrize("kind", [FromWeights, lambda own: Blend([FromWeights(own)])])
def test_a_row_just_before_the_candles_or_near_their_end_is_followed(kind, dates):
    assert backtest(kind(table(*dates)), PRICES, cash=1000, check="thorough").fills["units"].tolist() == [5, 10]


def test_an_asset_that_is_never_a_member_is_named_with_the_result():
    result = backtest(FromWeights(table("2024-01-01")), PRICES, universe={"A": ALWAYS, "BERKSHIRE": ALWAYS})
    assert any("never in the universe" in note and "BRK-B" in note for note in result.notes)
    assert "BRK-B" in str(result)

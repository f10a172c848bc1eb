"""Buying and holding puts an equal sum in each asset, whenever it can first be bought."""

import pytest

from tapewalk import backtest
from tapewalk.strategies import BuyAndHold
from tapewalk.testing import candle_table

from support import both_ways

ASSETS = {
    "A": candle_table(100, 100, 400, 400, 400, 400, 400, 400),
    "B": candle_table(*[10] * 7, 20),
    "C": candle_table(*[50] * 7, 25),
}


@both_ways
def test_assets_that_list_late_get_the_same_sum_as_the_first(compiled):
    listed = {"A": ASSETS["A"], "B": ASSETS["B"][3:], "C": ASSETS["C"][5:]}
    result = backtest(BuyAndHold(), listed, cash=3000, compiled=compiled)
    assert result.fills["value"].tolist() == pytest.approx([1000] * 3)
    assert result.equity.iloc[-1] == pytest.approx(4000 + 2000 + 500)
    assert result.stats["total_return"] == pytest.approx(result.stats["benchmark_return"])


def test_an_asset_that_joins_the_universe_late_is_bought_then():
    spells = {"A": ("2020-01-01", None), "B": ("2020-01-01", None), "C": ("2024-01-05", None)}
    result = backtest(BuyAndHold(), ASSETS, cash=3000, universe=spells)
    assert result.position.iloc[-1].tolist() == pytest.approx([10, 100, 20])

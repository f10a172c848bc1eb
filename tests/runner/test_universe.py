"""Only members are held, seen as tradable and ranked."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import Strategy, TapewalkWarning, backtest
from tapewalk.data import synthetic_candles
from tapewalk.indicators import top
from tapewalk.specs.spec import Spec
from tapewalk.strategies import Blend, FromWeights, Trend
from tapewalk.testing import assert_books_balance

from support import both_ways

DAYS = pd.date_range("2024-01-01", periods=10)
# OUT rises fastest and is never a member. NEW comes next, and takes OLD's place on the 5th.
CLOSES = pd.DataFrame(
    {name: 100 * rate ** np.arange(10) for name, rate in (("OUT", 1.3), ("NEW", 1.2), ("OLD", 1.1), ("SLOW", 1.01))},
    DAYS,
)
SPELLS = pd.DataFrame(
    {
        "ticker": ["OLD", "NEW", "SLOW"],
        "start": ["2020-01-01", "2024-01-05", "2020-01-01"],
        "end": ["2024-01-05", None, None],
    }
)
ON_TIME = [(4, "OLD", 1), (6, "OLD", -1), (6, "NEW", 1)]


def fills(strategy, **settings):
    result = backtest(strategy, CLOSES, universe=SPELLS, **settings)
    assert_books_balance(result)
    return [(fill.time.day, fill.asset, fill.units) for fill in result.fills.itertuples()]


class Best(Strategy):
    def prepare(self, candles):
        self.scores = candles.close.pct_change(2, fill_method=None)

    def on_candle(self, market):
        for column in top(market, self.scores[-1], 1):
            market.assets[column].target(1)


class Ranked(Strategy):
    def prepare(self, candles):
        self.ranks = candles.close.pct_change(2, fill_method=None).rank(axis=1, ascending=False)

    def on_candle(self, market):
        for asset in market.assets:
            asset.target(1 if self.ranks[-1][asset.column] == 1 else 0)


@both_ways
def test_a_new_member_has_its_history_and_a_leaver_is_sold_at_the_next_open(compiled):
    assert fills(Best(), compiled=compiled) == ON_TIME


def test_a_rank_in_prepare_sees_only_members():
    with pytest.warns(TapewalkWarning, match=r"compares assets.*candles\.member"):
        assert fills(Ranked()) == [(4, "OLD", 1), (6, "OLD", -1), (6, "SLOW", 1), (8, "SLOW", -1), (8, "NEW", 1)]


def test_a_rank_among_members_keeps_their_history():
    class AmongMembers(Ranked):
        def prepare(self, candles):
            self.ranks = candles.close.pct_change(2).where(candles.member).rank(axis=1, ascending=False)

    assert fills(AmongMembers()) == ON_TIME


def test_an_asset_that_prepare_names_stays_in_sight():
    class Relative(Best):
        def prepare(self, candles):
            self.scores = candles.close.div(candles.close["OUT"], axis=0).pct_change(2, fill_method=None)

    assert fills(Relative()) == ON_TIME


@pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")
def test_weights_for_others_do_nothing_in_a_blend_too():
    weights = pd.DataFrame(0.2, DAYS[[0, 6]], CLOSES.columns)
    alone = fills(FromWeights(weights))
    assert {(day, asset) for day, asset, _ in alone} == {(2, "OLD"), (2, "SLOW"), (6, "OLD"), (8, "NEW"), (8, "SLOW")}
    blended = fills(Blend([FromWeights(weights)] * 2))
    assert [fill[:2] for fill in blended] == [fill[:2] for fill in alone]
    assert [fill[2] for fill in blended] == pytest.approx([fill[2] for fill in alone])


def test_a_spec_takes_a_wide_table_a_universe_and_detail_by_asset(tmp_path):
    CLOSES.rename_axis("date").to_csv(tmp_path / "closes.csv")
    SPELLS.to_csv(tmp_path / "members.csv", index=False)
    (tmp_path / "fine").mkdir()
    CLOSES["OLD"].rename("price").shift(freq="12h").to_csv(tmp_path / "fine/OLD.csv")
    text = "data: {path: closes.csv, universe: members.csv, detail: fine/*.csv}\nstrategies: {all: {use: buy_and_hold}}"
    (tmp_path / "spec.yaml").write_text(text)
    spec = Spec(tmp_path / "spec.yaml")
    traded = spec.tester.run(spec.strategies["all"]).fills
    assert set(traded["asset"]) <= {"OLD", "NEW", "SLOW"} and traded.query("asset == 'OLD'")[
        "time"
    ].dt.hour.tolist() == [12, 12]


@pytest.mark.parametrize("names", [["ticker", "start"], ["Symbol", "Date added"]], ids=str)
def test_tickers_that_only_have_a_start_stay_members(names):
    universe = SPELLS[["ticker", "start"]].set_axis(names, axis=1)
    weights = pd.DataFrame(0.2, DAYS, CLOSES.columns)
    held = backtest(FromWeights(weights), CLOSES, universe=universe).weights > 0
    assert held.sum().to_dict() == {"OUT": 0, "NEW": 5, "OLD": 9, "SLOW": 9}


@pytest.mark.parametrize("other", [{"delisting_date": "2024-01-09"}, {"delisted": False}], ids=str)
def test_a_column_named_end_ends_the_spells_whatever_stands_before_it(other):
    universe = SPELLS.assign(**other)[["ticker", "start", *other, "end"]]
    held = backtest(FromWeights(pd.DataFrame(0.2, DAYS, CLOSES.columns)), CLOSES, universe=universe).weights > 0
    assert held.sum().to_dict() == {"OUT": 0, "NEW": 5, "OLD": 4, "SLOW": 9}


def test_a_blend_of_built_in_strategies_keeps_a_new_member_s_history():
    assets = {name: synthetic_candles(300, seed=seed, interval="1d") for seed, name in enumerate("ABC")}
    universe = {"A": ("2020", None), "B": ("2020", None), "C": ("2024-07-01", None)}
    alone, blended = (backtest(own, assets, universe=universe).equity for own in (Trend(), Blend([Trend()])))
    pd.testing.assert_series_equal(alone, blended)

"""Weights and signals that were made of a period's last prices, and dated by its first day."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, Strategy, backtest
from tapewalk.strategies import FromSignals, FromWeights

DAYS = pd.bdate_range("2015-01-01", "2019-12-31")
CLOSES = pd.DataFrame(
    100 * np.exp(np.random.default_rng(3).normal(0, 0.015, (len(DAYS), 30)).cumsum(axis=0)),
    DAYS,
    [f"T{number}" for number in range(30)],
)
STARTS = {"months": {"rule": "MS"}, "weeks": {"rule": "W-MON", "label": "left", "closed": "left"}}


def winners(periods, **dating):
    return (CLOSES.resample(**dating).last().pct_change(periods).rank(axis=1, ascending=False) <= 6) / 6


class Follower(Strategy):
    weights: pd.DataFrame

    def on_candle(self, market):
        if market.new_month and market.index > 10:
            for asset in market.assets:
                asset.target_weight(self.weights[-1, asset.name])


@pytest.mark.parametrize("dating", STARTS.values(), ids=list(STARTS))
@pytest.mark.parametrize("periods", [1, 6, 12])
@pytest.mark.parametrize("kind", [FromWeights, Follower, lambda own: FromSignals(own > 0, own == 0, weight=0.1)])
def test_a_ranking_by_prices_of_the_period_to_come_is_refused(kind, periods, dating):
    with pytest.raises(LookAheadError, match=r"(weights|entries) has .*every 1(mo|w)"):
        backtest(kind(winners(periods, **dating)), CLOSES)


def test_so_are_the_signals_of_one_asset():
    months = CLOSES["T0"].resample("MS").last()
    with pytest.raises(LookAheadError, match='use "ME"'):
        backtest(FromSignals(months.diff() > 0, months.diff() < 0), CLOSES["T0"].to_frame("close"))


@pytest.mark.parametrize("dating", STARTS.values(), ids=list(STARTS))
@pytest.mark.parametrize("periods", [1, 6, 12])
def test_the_ranking_of_the_period_before_is_followed(periods, dating):
    weights = winners(periods, **dating).shift(fill_value=0)
    held = backtest(FromWeights(weights), CLOSES).weights.loc["2019-12-20"]
    assert (held.abs() > 0).tolist() == (weights.loc[:"2019-12-19"].iloc[-1] > 0).tolist()


def test_rows_that_are_said_to_be_known_at_their_close_are_followed():
    assert backtest(FromWeights(winners(1, rule="MS"), sparse=True), CLOSES).stats["total_return"] > 10

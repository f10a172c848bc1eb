"""The verdict on a run, and a seeded part of its calibration (benchmarks/calibration.py has the whole)."""

import importlib
import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import Strategy, backtest
from tapewalk.data import as_panel, synthetic_candles
from tapewalk.reports import as_json
from tapewalk.reports.metrics.edge import t_statistic
from tapewalk.strategies import BuyAndHold, Momentum
from tapewalk.testing import candle_table

from support import ROOT, shared

pytestmark = pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")


def verdict(result):
    return as_json({"run": result})["luck"]["run"]["verdict"]


def rising(seed, count=750, overnight=0.0):
    """Daily candles whose Sharpe ratio is about 2, so that holding them is far better than cash."""
    random = np.random.default_rng(seed)
    gaps, bodies = random.normal(overnight, 0.004, count), random.normal(0.0012 - overnight, 0.01, count)
    close = 100 * np.exp(np.cumsum(gaps + bodies))
    open_ = close / np.exp(bodies)
    columns = {"open": open_, "high": np.maximum(open_, close), "low": np.minimum(open_, close), "close": close}
    return pd.DataFrame(columns, pd.bdate_range("2015-01-01", periods=count, tz="UTC")).assign(volume=1.0)


@pytest.fixture(scope="module")
def calibration():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return importlib.import_module("calibration")


@pytest.fixture(scope="module")
def rising_markets():
    return [*map(rising, range(9)), as_panel({name: rising(seed) for seed, name in enumerate("ABCD")})]


@pytest.fixture(scope="module")
def real_markets(calibration):
    shared("data/stocks")
    kinds = calibration.markets()
    return [*kinds["Shares"][:4], *kinds["Coins"][:3], *kinds["Currencies"][1:3], kinds["Portfolios"][1]]


@pytest.mark.parametrize(
    ("markets", "row"),
    [*(("rising_markets", row) for row in range(11)), *(("real_markets", row) for row in (0, 1, 6, 8))],
)
def test_the_calibration(calibration, request, markets, row):
    _, trial, lowest, highest = calibration.ROWS[row]
    rate = calibration.pass_rate(trial, request.getfixturevalue(markets), 100 if row < 4 else 25, seed=row)
    assert lowest <= rate <= highest


class Steady(Strategy):
    def on_candle(self, market):
        market.target_weight(0.6)


@pytest.mark.parametrize("strategy", [BuyAndHold(), BuyAndHold(units=10), Steady()])
@pytest.mark.parametrize("settings", [{}, {"fill": "close", "fee": 0.001}])
def test_holding_a_rising_market_is_the_market_s_own(strategy, settings):
    result = backtest(strategy, rising(0), **settings)
    assert result.stats["probabilistic_sharpe"] > 0.99
    assert verdict(result).startswith("Could be luck. The gain is the market's own.")


def test_holding_the_best_asset_of_a_portfolio_is_not_selection():
    class Favourite(Strategy):
        def on_candle(self, market):
            market.assets["star"].target_weight(1)

    flat = synthetic_candles(750, price=100, volatility=0.001).set_axis(rising(0).index)
    result = backtest(Favourite(), {"star": rising(0), "flat": flat}, benchmark="flat", compiled=False)
    assert "the market's own" in verdict(result)


class DayCoin(Strategy):
    heads: object = None

    def on_candle(self, market):
        if self.heads[-1]:
            market.sell(100)
            market.buy(100, at_close=True)


def test_a_coin_that_is_short_by_day_gets_no_credit_for_gains_that_come_overnight():
    random, prices = np.random.default_rng(0), rising(0, overnight=0.003)
    runs = [backtest(DayCoin(random.random(750) < 0.5), prices, cash=1e6) for _ in range(60)]
    assert np.median([run.stats["probabilistic_sharpe"] for run in runs]) > 0.95
    assert sum(verdict(run).startswith("Unlikely") for run in runs) <= 3


def test_true_timing_passes_and_its_reverse_shows_no_edge(planted, follow):
    assert verdict(backtest(Momentum(2), planted)).startswith("Unlikely to be luck. Its timing made")
    assert verdict(follow([1], [100 - step % 2 - step / 2 for step in range(60)])).startswith("No edge shown")
    assert verdict(follow([1], [100, 103, 102, 105])).startswith("Too short to judge")


class Planned(Strategy):
    units: object = None

    def on_candle(self, market):
        market.target(self.units[-1])


def test_the_edge_is_what_the_run_made_beyond_a_holder_of_the_same_total_exposure():
    random = np.random.default_rng(1)
    plan, prices = [1, *random.integers(0, 3, 39)], (100 + random.normal(size=41).cumsum()).round(2)
    bodies = [(one, max(one, other), min(one, other), other) for one, other in itertools.pairwise([100, *prices])]
    result = backtest(Planned(np.array([*plan, 0])), candle_table(*bodies), cash=1e9)
    held, holder = np.array(plan[1:], float), []
    means = np.cumsum(plan)[:-1] / np.arange(1, 40)
    for step in range(39):
        holder.append(means[step] + ((held - means)[:step] / (38 - np.arange(step))).sum())
    assert sum(holder) == approx(held.sum() - (held - means)[-1])
    added = (held - holder) * np.diff(prices)[1:] / 1e9
    assert result.stats.edge.added == approx(added.mean() * 365, rel=0.05)
    assert result.stats.edge.t == approx(t_statistic(added), rel=0.05)


def test_the_verdict_says_so_if_the_comparison_begins_late(planted):
    units = (planted["close"].diff() > 0) * (np.arange(len(planted)) > 3000) * 1.0
    assert "From its first fill, its timing made" in verdict(backtest(Planned(units), planted))


def test_runs_of_good_and_bad_candles_lower_the_t_statistic():
    values = np.random.default_rng(0).normal(0.1, 1, 4000)
    plain = values.mean() / values.std(ddof=1) * 4000**0.5
    assert 0.9 * plain < t_statistic(values) <= plain * (1 + 1e-12)
    assert t_statistic(values.repeat(4)) == approx(plain, rel=0.1)  # four copies are no more evidence than one

"""Statistics and verdicts of raw shares, contracts and foreign assets; tags; and what every view must report."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import Strategy, backtest, read_candles, stress, sweep, walk_forward
from tapewalk.data import back_adjust, synthetic_candles
from tapewalk.reports import as_json, judge, write_results
from tapewalk.strategies import BuyAndHold, Momentum
from tapewalk.testing import candle_table

from support import shared

pytestmark = pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")


class Signal(Strategy):
    """Holds what a Series says, in units or as a weight."""

    wanted: object = None
    as_weight: bool = False

    def on_candle(self, market):
        if self.as_weight:
            market.target_weight(self.wanted[-1])
        else:
            market.target(self.wanted[-1])


@pytest.fixture(scope="module")
def prices():
    return synthetic_candles(800, interval="1d", seed=4, price=100, autocorrelation=0.3)


@pytest.fixture(scope="module")
def signal(prices):
    return (prices["close"].diff() > 0) * 1.0


def shifted(prices, amount):
    return prices.assign(**{name: prices[name] + amount for name in ("open", "high", "low", "close")})


def assert_exposure_follows_the_engine(result):
    assert result.stats["average_leverage"] == approx((result.exposure / result.equity).mean(), rel=1e-3)
    assert result.stats["exposure"] == approx((result.exposure > 0).mean())


def test_a_split_and_a_dividend_are_no_loss_to_the_benchmark_or_the_trade():
    raw = candle_table(100, 100, 98, 49, 49).assign(divCash=[0, 0, 2, 0, 0], splitFactor=[1, 1, 1, 2, 1])
    result = backtest(BuyAndHold(units=10), raw, cash=1000, adjust=False)
    assert (result.stats["benchmark_return"], result.stats["benchmark_max_drawdown"]) == approx((0, 0), abs=1e-12)
    assert result.stats["worst_excursion"] == approx(-0.02)
    assert_exposure_follows_the_engine(result)


def test_raw_and_adjusted_shares_have_one_benchmark_edge_and_stress_test():
    table = pd.read_csv(shared("data/us/raw_dividends_splits.csv.gz"))
    raw = table[table["asset"] == "AAPL"].drop(columns="asset")
    close = read_candles(raw)["close"]
    strategy = Signal((close > close.rolling(100).mean()) * 1.0, True)
    one, other = (stress(strategy, raw, adjust=adjust, shuffles=5) for adjust in (True, False))
    assert one.result.stats["benchmark_return"] == approx(other.result.stats["benchmark_return"], rel=0.01)
    for name in ("sharpe", "edge_t"):
        assert one.table[name].tolist() == approx(other.table[name].tolist(), abs=0.05, nan_ok=True)
    assert one.result.stats["worst_excursion"] == approx(other.result.stats["worst_excursion"], abs=0.02)


def test_a_contract_at_negative_prices():
    stats = backtest(
        BuyAndHold(units=10), shifted(candle_table(5, 5, 4, 8), -10), cash=1000, multiplier=1, margin=1
    ).stats
    assert (stats["profit"], stats["worst_excursion"], stats["best_excursion"]) == approx((30, -0.2, 0.6))
    assert stats["benchmark_return"] == approx(3 / 6)


def test_a_contract_s_edge_does_not_depend_on_the_level_of_its_prices(prices, signal):
    settings = {"cash": 1e6, "multiplier": 50, "margin": 100}
    high, low = (stress(Signal(signal), shifted(prices, level), shuffles=19, **settings) for level in (0, -100))
    assert low.result.candles["close"].min() < 0 < low.result.candles["close"].max()
    assert high.table["edge_t"].tolist() == approx(low.table["edge_t"].tolist(), abs=0.15, nan_ok=True)
    assert low.result.stats.edge.t > 3 and low.p_value == 0.05
    assert_exposure_follows_the_engine(low.result)


def test_a_rolled_future_s_benchmark_goes_by_its_real_price():
    near, far = candle_table(100, 100, 110, 110, 110)[:4], candle_table(150, 150, 160, 160, 170)
    future = back_adjust({"near": near, "far": far})
    result = backtest(BuyAndHold(units=1), future, cash=1000, multiplier=1, fee_per_unit=0.1)
    assert len(result.fills) == 3
    assert (result.stats["benchmark_return"], result.stats["best_excursion"]) == approx((20 / 100, 20 / 100))
    assert result.stats.edge.is_holding or result.stats.edge.t < 0


@pytest.mark.parametrize("contract", [{}, {"multiplier": 1}])
def test_holding_a_foreign_asset_is_the_benchmark_and_no_edge(prices, contract):
    rate = synthetic_candles(800, interval="1d", seed=5, price=1.2)["close"]
    result = backtest(BuyAndHold(), prices, currency="EUR", fx={"EUR": rate}, fill="close", **contract)
    assert result.stats["benchmark_return"] == approx(result.stats["total_return"])
    assert result.stats["beta"] == approx(1)
    assert result.stats.edge.is_holding
    assert_exposure_follows_the_engine(result)


@pytest.mark.parametrize("contract", [{}, {"multiplier": 10}])
def test_the_edge_and_the_market_add_up_to_a_foreign_run_s_returns(prices, signal, contract):
    rate = synthetic_candles(800, interval="1d", seed=5, price=1.2)["close"]
    result = backtest(Signal(signal), prices, currency="EUR", fx={"EUR": rate}, fee=0.001, **contract)
    edge, after = result.stats.edge, result.returns[result.fills["time"][0] :][1:]
    assert edge.added + edge.market == approx(after.mean() * 365)


def test_the_benchmark_does_not_buy_in_a_halt():
    halted = candle_table(100, 100, 100, 70, 77).assign(volume=[5.0, 0, 0, 5, 5])
    stats = backtest(BuyAndHold(), halted).stats
    assert (stats["total_return"], stats["benchmark_return"]) == approx((0.1, 0.1))


def test_the_benchmark_holds_only_members_of_the_universe():
    assets = {"old": candle_table(100, 100, 110, 50, 50), "new": candle_table(10, 20, 40, 40, 60)}
    universe = pd.DataFrame({"old": [True] * 3 + [False] * 2, "new": [False] * 3 + [True] * 2}, assets["old"].index)
    assert judge(backtest(BuyAndHold(), assets, universe=universe))["benchmark_return"] == approx((0.1 + 0.5) / 2)


def test_an_evening_session_counts_for_the_next_month():
    times = pd.date_range("2024-01-14 18:00", "2024-02-09 16:00", freq="h", tz="America/New_York")
    hours = times.day_of_week * 24 + times.hour
    times = times[(times.hour != 17) & ((hours < 4 * 24 + 17) | (hours >= 6 * 24 + 18))]
    future = candle_table(*np.where(times < "2024-01-31 20:00", 100, 110)).set_axis(times)
    assert backtest(BuyAndHold(), future).stats.monthly_returns.tolist() == approx([0, 0.1])


def test_shuffles_are_compared_with_the_real_history_without_its_detail():
    minutes = synthetic_candles(30_000, interval="1min", seed=1, price=100, autocorrelation=0.9)
    rules = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}

    class Bracket(Strategy):
        def on_candle(self, market):
            if market.position == 0 and market.close[-1] > market.close[-2]:
                market.buy(1, stop_loss_pct=0.001, take_profit_pct=0.003)

    candles = minutes.resample("10min").agg(rules)
    found = stress(Bracket(), candles, detail=minutes, shuffles=3)
    coarse = backtest(Bracket(), candles).stats["sharpe"]
    assert len(found.shuffled_sharpes) == 3
    assert f"the real history has a Sharpe of {coarse:.2f}" in found.table["detail"]["shuffled histories"]


class Tagged(Strategy):
    def on_candle(self, market):
        if market.index % 2:
            market.target(0)
        else:
            market.buy(1, tag="=dip" if market.index in (0, 4) else "rally" if market.index == 2 else "")


def test_figures_by_tag(tmp_path):
    result = backtest(Tagged(), candle_table(100, 100, 110, 100, 99, 100, 95, 100, 103))
    table = result.stats.by_tag
    assert table["profit"].to_dict() == approx({"=dip": 5, "": 3, "rally": -1})
    assert table.loc["=dip", ["trades", "win_rate", "profit_factor"]].tolist() == approx([2, 0.5, 2])
    assert "By tag" in repr(result)
    write_results(tmp_path, {"run": result})
    assert json.loads((tmp_path / "stats.json").read_text())["tags"]["run"]["rally"]["profit"] == approx(-1)
    assert backtest(BuyAndHold(), candle_table(1, 2, 3)).stats.by_tag.empty


class Greedy(Strategy):
    weight: float = 1.0

    def on_candle(self, market):
        for asset in market.assets:
            if asset.tradable:
                asset.target_weight(self.weight)


def test_cuts_delistings_and_suspect_data_show_in_every_view(prices, tmp_path):
    halved = prices.copy()
    halved.iloc[600:, :4] *= 4
    assets = {"gone": prices[:700], "split": halved}
    result = backtest(Greedy(), assets)
    assert [any(word in note for note in result.notes) for word in ("cut", "delisted", "suspect")] == [True] * 3
    shown = {
        "run": result,
        "sweep": sweep(Greedy, assets, {"weight": [0.9, 1.0]}),
        "walk": walk_forward(Greedy, assets, folds=2),
        "stress": stress(Greedy(), assets, shuffles=0),
    }
    for name, each in shown.items():
        each.report(tmp_path / "page.html")
        for text in (repr(each), each._repr_html_(), (tmp_path / "page.html").read_text("utf-8")):
            assert "delisted" in text and "suspect price" in " ".join(text.split()), name
    facts = as_json({"run": result})["assumptions"]["run"]
    assert (facts["notes"], facts["cut_weights"]) == (result.notes, len(result.cuts))


def test_a_date_mistyped_by_ninety_years_is_reported(prices):
    times = prices.index[:-1].append(prices.index[-1:] + pd.DateOffset(years=90))
    result = backtest(Momentum(), prices.set_axis(times))
    assert "large gap" in " ".join(repr(result).split())
    assert result.stats["periods_per_year"] == 365

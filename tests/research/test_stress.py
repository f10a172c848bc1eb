import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import Range, SettingError, Strategy, TapewalkWarning, backtest, stress, sweep
from tapewalk.cli.stress import stress as stress_command
from tapewalk.data import as_panel, synthetic_candles
from tapewalk.engine.feed import Feed
from tapewalk.research.optimize.shuffling import Shuffler
from tapewalk.strategies import BuyAndHold, Momentum

from support import call

TESTS = [
    "shuffled histories",
    "a candle late",
    "doubled costs",
    "neighbouring parameters",
    "other starts",
    "without its best trades",
]


class Signal(Strategy):
    units: object = None

    def on_candle(self, market):
        market.target(self.units[-1])


def from_returns(returns):
    close = 100 * np.exp(np.cumsum(returns))
    open_ = np.append(100, close[:-1]) * np.exp(returns / 5)
    columns = {"open": open_, "high": np.maximum(open_, close), "low": np.minimum(open_, close), "close": close}
    return pd.DataFrame(columns, pd.date_range("2010-01-01", periods=len(close), tz="UTC")).assign(volume=1.0)


@pytest.fixture(scope="module")
def trending():
    """The drift changes sign about every 60 candles, so following it is a true edge that needs no haste."""
    random = np.random.default_rng(0)
    return from_returns(random.normal(0, 0.01, 3000) + 0.003 * (-1) ** np.cumsum(random.random(3000) < 1 / 60))


@pytest.fixture(scope="module")
def noise():
    return from_returns(np.random.default_rng(1).normal(0.001, 0.01, 1000))


def test_a_true_edge_survives_everything(trending, tmp_path):
    found = stress(Momentum(20), trending, fee=0.0005, shuffles=99)
    assert found.table.index.tolist() == ["as run", *TESTS]
    assert found.table["survives"][TESTS].all()
    assert (found.p_value, found.probable_lookahead) == (0.01, False)
    assert found.verdict.startswith("Unlikely to be luck.") and found.verdict.endswith("It survives every test.")
    assert "What it survives" in found.report(tmp_path / "page.html").read_text("utf-8")


def test_rows_equal_the_backtests_that_they_stand_for(trending):
    table = stress(Momentum(20), trending, fee=0.001, slippage=0.0002, shuffles=0).table

    def sharpe(period=20, **settings):
        return backtest(Momentum(period), trending, **{"fee": 0.001, "slippage": 0.0002, **settings}).stats["sharpe"]

    assert table["sharpe"]["as run"] == sharpe()
    assert table["sharpe"]["doubled costs"] == approx(sharpe(fee=0.002, slippage=0.0004))
    assert table["sharpe"]["neighbouring parameters"] == min(sharpe(17), sharpe(23))
    assert table["sharpe"]["other starts"] == min(sharpe(start=row) for row in (1, 60, 150, 300, 600, 1050, 1500))


@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_a_candle_late_equals_a_run_on_the_signal_of_the_candle_before(trending, fill):
    units = (trending["close"] > trending["close"].rolling(20).mean()) * 3.0 - 1
    settings = {"cash": 1e7, "fill": fill, "fee_per_unit": 0.01}
    late = stress(Signal(units), trending, shuffles=0, **settings).table.loc["a candle late"]
    stats = backtest(Signal(units.shift(fill_value=0)), trending, **settings).stats
    assert (late["total_return"], late["sharpe"], late["edge_t"]) == approx(
        (stats["total_return"], stats["sharpe"], stats.edge.t), rel=1e-3
    )


def test_without_its_best_trades_their_profit_is_gone(trending):
    found = stress(Momentum(20, units=1), trending, cash=1e9, fee=0.001, shuffles=0)
    rest = found.result.trades["pnl"].sort_values().iloc[:-5].sum()
    assert found.table["total_return"]["without its best trades"] == approx(rest / 1e9, rel=1e-4)


def test_a_signal_that_knows_the_next_candle_is_a_probable_look_ahead(noise):
    found = stress(Signal((noise["close"].shift(-1) > noise["close"]) * 100.0), noise, shuffles=19)
    assert found.probable_lookahead
    assert found.table["survives"][TESTS[:2]].tolist() == [True, False]
    assert "Probable look-ahead" in repr(found)
    assert "Probable look-ahead" in repr(found.result)


def test_the_market_s_own_gain_does_not_survive_shuffling(noise):
    found = stress(BuyAndHold(), noise, shuffles=50)
    assert found.table["survives"].fillna(True).tolist() == [True, False, True, True, True, True, False]
    assert found.table["total_return"]["shuffled histories"] == approx(found.result.stats["total_return"], rel=0.02)
    assert "no costs were set" in repr(found)


def test_a_losing_run_survives_nothing_and_an_idle_one_is_not_tested(noise):
    lost, idle = (stress(Signal(np.full(1000, units)), noise, shuffles=19) for units in (-10.0, 0.0))
    assert (len(lost.table), lost.table["survives"].any()) == (7, False)
    assert lost.verdict == "No edge shown. It lost money. There is no gain that could survive."
    assert (len(idle.table), idle.verdict) == (1, "Never traded. There is nothing to judge.")


def test_a_ruined_run(noise):
    with pytest.warns(TapewalkWarning, match="ruined"):
        found = stress(Signal(np.full(1000, -3000.0)), noise, shuffles=19, leverage=1e6)
    assert found.verdict.startswith("Ruined.")
    assert not found.table["survives"].any()


def test_the_whole_sweep_runs_again_on_each_history(noise):
    grid = {"period": [5, 10, 20, 40, 80]}
    found = stress(Momentum, noise, grid, shuffles=3, seed=7)
    seeds = np.random.default_rng(7).integers(1, 2**62, 3)
    tables = [sweep(Momentum, Shuffler(Feed.of(noise), 0).feed(seed).frame, grid) for seed in seeds]
    assert found.shuffled_sharpes == approx([table["sharpe"].max() for table in tables])
    assert found.sweep.best == sweep(Momentum, noise, grid).best
    assert "it takes 19 to tell" in repr(found)


def test_optuna_searches_again_on_each_history(noise):
    pytest.importorskip("optuna")
    found = stress(Momentum, noise, {"period": Range(20, 80)}, search="optuna", samples=4, shuffles=3)
    assert len(set(found.shuffled_sharpes)) == 3


class Learner(Strategy):
    def fit(self, candles):
        self.side = np.sign(candles["close"].pct_change().autocorr())

    def on_candle(self, market):
        market.target_weight(self.side * np.sign(market.close[-1] - market.close[-2]) / 2)


def test_fit_learns_again_from_each_history(planted):
    found = stress(Learner(), planted, start=4000, shuffles=4)
    shuffler, seeds = Shuffler(Feed.of(planted), 4000), np.random.default_rng(0).integers(1, 2**62, 4)
    runs = [backtest(Learner(), shuffler.feed(seed).frame, start=4000) for seed in seeds]
    assert {run.strategy.side for run in runs} == {-1, 1}
    assert found.shuffled_sharpes == approx([run.stats["sharpe"] for run in runs])


def test_a_neighbour_that_cannot_run_is_passed_over(trending):
    class Picky(Momentum):
        def prepare(self, candles):
            if self.period > 20:
                raise ValueError("too long")
            super().prepare(candles)

    row = stress(Picky(20), trending, shuffles=0, compiled=False).table.loc["neighbouring parameters"]
    assert row["runs"] == 1
    assert "1 could not run, such as period=23" in row["detail"]


def moves(frame):
    frame = frame.dropna(subset="close")
    return frame[["open", "high", "low", "close"]].div(frame["close"].shift(), axis=0).assign(v=frame["volume"])[1:]


def test_a_shuffle_keeps_each_candle_and_the_price_at_the_start_and_the_end(gapped):
    real = gapped.assign(news=np.arange(len(gapped)) % 2 == 0)
    mixed = Shuffler(Feed.of(real), 4000).feed(1).frame
    assert mixed["close"].iloc[[0, 3999, -1]].tolist() == approx(real["close"].iloc[[0, 3999, -1]].tolist())
    np.testing.assert_allclose(*(moves(frame).sort_values("v").to_numpy() for frame in (mixed, real)))
    assert mixed["news"].equals(real["news"])
    assert abs(mixed["close"].pct_change().autocorr()) < 0.05


def test_a_portfolio_s_assets_are_shuffled_together_on_their_own_rows():
    early = synthetic_candles(1000, seed=1)
    real = as_panel({"early": early, "twin": early.drop(early.index[500])[50:]})
    mixed = Shuffler(Feed.of(real), 0).feed(1).frame
    assert mixed.isna().equals(real.isna())
    assert mixed["close"].iloc[-1].tolist() == approx(real["close"].iloc[-1].tolist())
    assert mixed["close"].pct_change().corr().iloc[0, 1] > 0.9


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shuffles": -1}, "shuffles"),
        ({"grid": {"fee": [0, 0.001]}}, "fee cannot be in the grid"),
        ({"fees": 1}, "fee"),
    ],
)
def test_bad_settings(noise, keywords, message):
    with pytest.raises(SettingError, match=message):
        stress(Momentum, noise, **keywords)


def test_the_command(trending, tmp_path):
    trending.rename_axis("time").to_csv(tmp_path / "candles.csv")
    spec = tmp_path / "spec.yaml"
    spec.write_text(
        "version: 1\ndata: candles.csv\nbroker: {fee: 0.0005}\n"
        "strategies: {hold: {use: buy_and_hold}, trend: {use: momentum}}\nsweep: {grid: {period: [10, 20]}}\n"
    )
    found = json.loads(call(stress_command, spec, "--json", "--shuffles", 19).stdout)["stress"]["trend"]
    assert [row["survives"] for row in found["tests"]] == [None, *[True] * 6]
    assert (found["p_value"], found["probable_lookahead"], list(found["best"])) == (0.05, False, ["period"])
    printed = call(stress_command, spec, "--shuffles", 19, "--out", tmp_path / "out").stdout
    assert "It survives every test." in " ".join(printed.split())
    assert "What it survives: trend" in (tmp_path / "out/report.html").read_text("utf-8")
    assert pd.read_csv(tmp_path / "out/stress.csv").query("strategy == 'trend'")["test"].tolist()[1:] == TESTS


def test_doubled_costs_double_the_spread():
    candles = from_returns(np.random.default_rng(0).normal(0.001, 0.01, 300))

    def quoted(half):
        return candles.assign(bid=candles.close * (1 - half), ask=candles.close * (1 + half))

    row = stress(Momentum(period=5), quoted(0.001), shuffles=0).table.loc["doubled costs"]
    twice = backtest(Momentum(period=5), quoted(0.002)).stats["total_return"]
    assert (row.total_return, row.detail) == (approx(twice, abs=1e-9), "twice the spread")


def test_without_its_only_trade_a_holder_of_raw_shares_makes_nothing():
    candles = from_returns(np.full(60, 0.002)).assign(dividend=np.where(np.arange(60) % 20 == 10, 3.0, 0.0))
    table = stress(BuyAndHold(), candles, adjust=False, shuffles=0).table
    assert table.loc["without its best trades", "total_return"] == approx(0, abs=1e-12)

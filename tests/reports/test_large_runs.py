"""Statistics work through long runs a piece at a time. Where the pieces end must not show, and they take no memory."""

import gc
import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import Strategy, backtest
from tapewalk.common.times import ticks, wall_ticks
from tapewalk.data import data_notice, quality, synthetic_candles
from tapewalk.engine.tables import logs
from tapewalk.reports import statistics
from tapewalk.strategies import Momentum

from support import modules_loaded_by

MAIN = sys.modules["tapewalk.reports.metrics.main_figures"]


class Restless(Strategy):
    """Adds to, cuts and reverses tagged positions, with several fills in some candles."""

    def on_candle(self, market):
        for asset in market.assets:
            if market.index % 7 == 0:
                asset.target(0)
            elif asset.close[-1] > asset.open[-1]:
                asset.buy(1, tag="up")
                asset.buy(1, limit=asset.close[-1] * 0.999, tag="dip")
            else:
                asset.sell(3, tag="down")


def restless(names):
    candles = {name: synthetic_candles(300, seed=ord(name), price=100) for name in names}
    start = candles[names[0]].index[20]
    return backtest(Restless(), candles, cash=1e6, fee=0.001, slippage=1e-4, start=start, compiled=False)


def curve(returns):
    values = np.cumprod(np.append(1.0, 1 + returns))
    return pd.Series(values, pd.date_range("2020", periods=len(values), freq="min", tz="UTC"))


@pytest.mark.parametrize("names", ["A", "CAB"])
def test_figures_are_the_same_wherever_the_pieces_end(names, monkeypatch):
    def found(result):
        stats = result.stats
        return [*stats.values(), *stats.edge[:3], *np.ravel(stats.bootstrap()[:2])], result.trades, stats.by_tag

    whole = found(restless(names))
    monkeypatch.setattr(logs, "_PIECE", 2)
    monkeypatch.setattr(MAIN, "_PIECE", 11)
    pieces = found(restless(names))
    assert pieces[0] == approx(whole[0], rel=1e-9)
    pd.testing.assert_frame_equal(pieces[1], whole[1])
    pd.testing.assert_frame_equal(pieces[2], whole[2])


def test_figures_of_trades_agree_with_pandas_on_the_table():
    result = restless("CAB")
    closed = result.trades[~result.trades["is_open"]]
    assert result.trades["pnl"].sum() == approx(result.equity.iloc[-1] - 1e6)
    assert result.stats["expectancy"] == approx(closed["pnl"].mean())
    assert result.stats["holding_days"] == approx((closed.exit_time - closed.entry_time).mean() / pd.Timedelta("1D"))
    by_tag, groups = result.stats.by_tag, closed.groupby("tag")
    assert by_tag["best_trade"].to_dict() == approx(groups["return"].max().to_dict())
    assert by_tag["win_rate"].to_dict() == approx(groups["pnl"].apply(lambda own: (own > 0).mean()).to_dict())


def test_fills_are_renumbered_once_and_outlive_their_result():
    expected = restless("CAB")
    result = restless("CAB")
    stats, log, copy = result.stats, result.fill_log, pickle.loads(pickle.dumps(result))
    del result
    gc.collect()
    assert stats["average_leverage"] == expected.stats["average_leverage"]
    del stats
    gc.collect()
    restless("BAC")  # it would take the freed memory
    assert log.tobytes() == expected.fill_log.tobytes() == copy.fill_log.tobytes()


RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(0, 1e-4, 60_000)
TAILS = {
    "noise": NOISE,
    "mostly flat": NOISE * (RANDOM.random(len(NOISE)) < 0.02),
    "flat just short of the tail": -np.abs(NOISE) * (RANDOM.random(len(NOISE)) < 0.0505),
    "flat just into the tail": -np.abs(NOISE) * (RANDOM.random(len(NOISE)) < 0.048),
    "a loss every twentieth candle": np.where(np.arange(len(NOISE)) % 20, np.abs(NOISE), -np.abs(NOISE)),
    "never moves": NOISE * 0,
}


@pytest.mark.parametrize("name", TAILS)
def test_the_tail_of_many_returns_is_numpy_s(name):
    equity = curve(TAILS[name])
    returns, stats = np.sort(equity.pct_change().to_numpy()[1:]), statistics(equity)
    assert stats["value_at_risk"] == approx(np.quantile(returns, 0.05), rel=1e-9, abs=1e-18)
    assert stats["conditional_value_at_risk"] == approx(returns[:3000].mean(), rel=1e-9, abs=1e-18)


def test_the_shape_of_returns_whose_mean_drifts_is_pandas_s():
    equity = curve(np.tile(NOISE, 2) + np.linspace(-3e-4, 1e-4, 120_000) ** 2 * 1e4)
    returns, stats = equity.pct_change(), statistics(equity)
    assert (stats["skew"], stats["kurtosis"]) == approx((returns.skew(), returns.kurt()), rel=1e-8)


@pytest.mark.parametrize("deviation", [0.01, 0.3], ids=["calm", "far beyond one factor of a thousand"])
def test_the_bootstrap_is_that_of_histories_written_out(deviation):
    equity = curve(np.expm1(np.random.default_rng(1).normal(-deviation / 4, deviation, 2000)))
    returns, block, samples = equity.pct_change().to_numpy()[1:], 500, 25
    firsts = np.arange(32) * 2000 // 32  # eight starts to a block
    picks = firsts[np.random.default_rng(0).integers(32, size=(samples, 4))]
    histories = returns[(picks[:, :, None] + np.arange(block)) % 2000].reshape(samples, -1)
    levels = np.cumprod(1 + histories, axis=1)
    falls = (levels / np.maximum(np.maximum.accumulate(levels, axis=1), 1)).min(axis=1) - 1
    found = statistics(equity, periods_per_year=1).bootstrap(samples=samples, block=block)
    assert found.sharpe == approx(np.quantile(histories.mean(axis=1) / histories.std(axis=1, ddof=1), [0.025, 0.975]))
    assert found.max_drawdown == approx(np.quantile(falls, [0.025, 0.975]))


def test_a_gap_between_two_pieces_of_times_is_found(monkeypatch):
    candles = synthetic_candles(2000, interval="1h")
    monkeypatch.setattr(quality, "_PIECE", 100)
    notice = data_notice(candles.drop(candles.index[100:150]))
    assert f"1 large gap ({candles.index[99]:%Y-%m-%d %H:%M} to {candles.index[150]:%Y-%m-%d %H:%M})" in notice


def test_all_statistics_take_less_memory_than_one_copy_of_the_equity():
    candles = synthetic_candles(1_000_000)
    for is_warm in (False, True):
        result = backtest(Momentum(period=30, units=4), candles, cash=1e9, fee=0.001)
        if is_warm:
            tracemalloc.start()
        dict(result.stats), str(result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.equity_values.nbytes / 2


def test_printing_the_largest_small_run_needs_no_numba():
    code = """
import pandas as pd, tapewalk.data, tapewalk.strategies
from tapewalk.jit import kernels, structs
kernels._PATIENCE = structs._PATIENCE = float("inf")
times = pd.date_range("2020", periods=20_000, freq="h")
candles = pd.concat([tapewalk.data.synthetic_candles(4000)] * 5).set_axis(times)
result = tapewalk.backtest(tapewalk.strategies.Momentum(period=30), candles)
dict(result.stats), str(result)"""
    assert "numba" not in modules_loaded_by(code)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "+05:45"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_many_times_show_the_clocks_that_pandas_shows(zone, unit):
    times = pd.date_range("2011-03-01", "2012-05-01", freq="15min", tz="UTC").as_unit(unit).tz_convert(zone)[::-1]
    np.testing.assert_array_equal(wall_ticks(times), ticks(times.tz_localize(None)))


@pytest.mark.parametrize("drift", [-2e-4, 0, 2e-4, 3e-3])
@pytest.mark.parametrize("count", [3000, 25_000])
def test_the_deepest_drawdown_is_found_in_whichever_block_it_lies(drift, count):
    for seed in range(20):
        equity = 100 * np.exp(np.random.default_rng(seed).normal(drift, 0.004, count).cumsum())
        deepest = (equity / np.maximum.accumulate(equity)).min() - 1
        assert statistics(equity, periods_per_year=252)["max_drawdown"] == approx(deepest, abs=1e-14)

"""The figures that need a run: trades, costs, exposure and the default benchmark."""

import math
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import SettingError, Strategy, backtest
from tapewalk.data import synthetic_candles
from tapewalk.reports import judge, statistics


def test_trade_figures_count_closed_trades(follow):
    # Long 2 from 100 to 110, short 1 from 110 to 115, long 1 from 100 to 100, and one still open.
    stats = follow([2, 2, -1, 0, 1, 0, 1], [100, 100, 105, 110, 115, 100, 100, 100, 130]).stats
    expected = {
        "trades": 3,
        "open_trades": 1,
        "win_rate": 1 / 3,
        "profit_factor": 20 / 5,
        "expectancy": 15 / 3,
        "average_trade": (0.1 - 5 / 110) / 3,
        "best_trade": 0.1,
        "worst_trade": -5 / 110,
        "holding_days": 4 / 3,
        "exposure": 6 / 9,
        "profit": 45,
        "final_equity": 1045,
    }
    assert {name: stats[name] for name in expected} == approx(expected)
    assert {type(value) for value in stats.values()} == {int, float}


def test_costs_and_turnover(follow):
    stats = follow([5, 0], [100, 100, 110], fee=0.01, slippage=0.02).stats
    traded = 5 * 102 + 5 * 107.8
    equity = [1000, 1000 - 10 - 5.1, 1000 + 5 * 5.8 - traded / 100]
    assert (stats["fees"], stats["slippage"], stats["costs"]) == approx((traded / 100, 21, traded / 100 + 21))
    assert stats["turnover"] == approx(traded / np.mean(equity) / (2 / 365.25))
    assert stats["average_leverage"] == approx(500 / equity[1] / 3)


def test_at_the_break_even_fee_a_run_makes_nothing(follow):
    plan, prices = [3, 0, -2, 0], [100, 100, 107, 105, 101]
    fee = follow(plan, prices, fee=0.001).stats["break_even_fee"]
    assert fee == approx((21 + 8) / (300 + 321 + 210 + 202))
    assert follow(plan, prices, fee=fee).stats["profit"] == approx(0, abs=1e-9)


CANDLES = [(100, 150, 50, 100), (100, 104, 97, 102), (102, 112, 99, 110), (108, 140, 60, 100), (100, 100, 100, 100)]


@pytest.mark.parametrize(
    ("plan", "fill", "expected"),
    [
        ([1, 1, 0], "next_open", (-0.03, 0.12)),  # out at the open of 108, so that candle's range is not its own
        ([-1, -1, 0], "next_open", (-0.12, 0.03)),
        ([1, 1, 0], "close", (-0.03, 0.12)),  # in at the first close, though it equals the open
        ([0, 1, 1, 0], "close", (60 / 102 - 1, 140 / 102 - 1)),
        ([1], "next_open", (-0.4, 0.4)),
    ],
)
def test_excursions_count_only_prices_seen_while_held(follow, plan, fill, expected):
    stats = follow(plan, CANDLES, fill=fill).stats
    assert (stats["worst_excursion"], stats["best_excursion"]) == approx(expected)


def test_a_stopped_trade_goes_no_further_than_its_stop(pair):
    result = pair["fast"]
    stopped = result.stats.excursions[result.trades["exit_reason"] == "stop_loss"]
    assert len(stopped) > 10
    assert stopped["worst"].to_numpy() == approx(-0.01)
    assert result.stats["best_excursion"] == approx(0.02)


def test_a_run_and_its_equity_give_the_same_figures(pair):
    result = pair["slow"]
    alone = statistics(result.equity, capital=result.capital, benchmark=result.candles["close"])
    assert {name: result.stats[name] for name in alone} == approx(dict(alone))


def test_per_unit_returns_compound(follow):
    stats = follow([2], [100, 110, 99, 108.9], fill="close", returns="per_unit").stats
    assert stats["total_return"] == approx(1.2 * 0.8 * 1.2 - 1)
    assert (stats["max_drawdown"], stats["beta"], stats["correlation"]) == approx((-0.2, 2, 1))


def test_two_per_unit_losses_beyond_everything_do_not_make_a_gain(follow):
    stats = follow([4], [100, 40, 16, 20], fill="close", returns="per_unit").stats
    assert (stats["total_return"], stats["cagr"]) == approx((-2.4, -1))


def test_deposits_are_neither_return_nor_profit(follow):
    stats = follow([], [100] * 5, deposits={"2024-01-03": 500}).stats
    assert (stats["total_return"], stats["profit"], stats["final_equity"]) == approx((0, 0, 1500))


class Alternate(Strategy):
    def on_candle(self, market):
        for number, name in enumerate(("late", "early")):
            if market.assets[name].tradable:
                market.assets[name].target((market.index // (3 + number)) % 3 - 1)


@pytest.fixture(scope="module")
def assets():
    early, late = (synthetic_candles(60, seed=seed, interval="1d", price=100) for seed in (1, 2))
    return {"late": late[20:], "early": early}


def test_a_portfolio_is_measured_against_equal_weights_or_one_of_its_assets(assets):
    result = backtest(Alternate(), assets, cash=1000, compiled=False)
    bought = {"early": assets["early"]["open"].iloc[1], "late": assets["late"]["open"].iloc[0]}
    gains = {name: frame["close"].iloc[-1] / bought[name] - 1 for name, frame in assets.items()}
    assert result.stats["benchmark_return"] == approx(np.mean(list(gains.values())))
    assert judge(result, benchmark="early")["benchmark_return"] == approx(gains["early"])
    with pytest.raises(SettingError, match="did you mean 'early'"):
        judge(result, benchmark="erly")


def test_a_portfolio_s_excursions_follow_each_trade_s_own_asset(assets):
    result = backtest(Alternate(), assets, cash=1000, compiled=False)
    assert result.trades["asset"].nunique() == 2
    for trade, moves in zip(result.trades.itertuples(), result.stats.excursions.itertuples(), strict=True):
        held = assets[trade.asset][trade.entry_time :]
        held = held if trade.is_open else held[held.index < trade.exit_time]
        prices = pd.Series([*held["high"], *held["low"], trade.exit_price])
        changes = (prices / trade.entry_price - 1) * np.sign(trade.units)
        assert (moves.worst, moves.best) == approx((changes.min(), changes.max()))


def test_statistics_outlive_their_result_without_keeping_it(follow):
    result = follow([1, 0], [100, 100, 110])
    stats, alive = result.stats, weakref.ref(result)
    assert len(result.fills) == 2
    del result
    assert alive() is None
    assert pickle.loads(pickle.dumps(stats))["expectancy"] == stats["expectancy"] == approx(10)


def test_without_trades_their_figures_are_undefined(awkward):
    stats = awkward["no trades"].stats
    assert (stats["trades"], stats["costs"], stats["exposure"], stats["total_return"]) == (0, 0, 0, 0)
    for name in ("win_rate", "profit_factor", "expectancy", "break_even_fee", "worst_excursion", "sharpe"):
        assert math.isnan(stats[name]), name

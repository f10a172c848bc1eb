"""What must hold for every learner."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tapewalk import backtest
from tapewalk.data import synthetic_candles
from tapewalk.errors import PolicyError
from tapewalk.strategies.rl.rewards import RewardCosts, payoffs, rewards
from tapewalk.strategies.sharpe_ascent import SharpeAscent

RUN = {"start": 4000, "cash": 1e7, "returns": "per_unit"}
COSTS = {"fee": 0.001, "slippage": 0.0005, "fee_per_unit": 3, "fee_per_order": 2, "multiplier": 2}


def weights(strategy):
    if isinstance(strategy, SharpeAscent):
        return np.array(strategy.theta).tobytes()
    return b"".join(layer.tobytes() for layer in strategy.trained.network)


def t_statistic(returns):
    return returns.mean() / returns.std() * np.sqrt(len(returns))


def timing(result):
    """The part of the returns that did not come from holding the average position."""
    moves = result.candles.close.pct_change().iloc[1:]
    return result.returns - result.position.mean() * moves


def test_the_test_period_does_not_change_the_weights_and_the_seed_does(learner, planted):
    other = pd.concat([planted[:4000], synthetic_candles(6000, seed=9)[4000:]])
    first = weights(backtest(learner(), planted, **RUN).strategy)
    assert weights(backtest(learner(), other, **RUN).strategy) == first
    assert weights(backtest(learner().with_seed(1), planted, **RUN).strategy) != first


def test_the_same_seed_gives_the_same_weights_in_a_fresh_process(policy, planted, tmp_path):
    learners = [policy("paper", reuse=False), policy("exact", reuse=False), SharpeAscent(epochs=200)]
    path = tmp_path / "job.pickle"
    path.write_bytes(pickle.dumps((learners, planted, RUN)))
    script = """
import pathlib, pickle, sys, tapewalk
path = pathlib.Path(sys.argv[1])
learners, candles, run = pickle.loads(path.read_bytes())
fitted = [tapewalk.backtest(each, candles, compiled=False, check=False, **run).strategy for each in learners]
path.write_bytes(pickle.dumps([each.artifacts() if hasattr(each, "trained") else each.theta for each in fitted]))
"""
    child = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    paper, exact, ascent = (backtest(each, planted, **RUN).strategy for each in learners)
    assert pickle.loads(path.read_bytes()) == [paper.artifacts(), exact.artifacts(), ascent.theta]
    assert child.stdout == ""
    known = ("4,096", "absl::InitializeLog", "Compiled cluster using XLA")  # TensorFlow 2.20 always prints the last two
    assert [line for line in child.stderr.splitlines() if not any(part in line for part in known)] == []


def test_a_planted_signal_is_learned(learner):
    candles = synthetic_candles(24_000, seed=2, autocorrelation=0.4)
    assert t_statistic(timing(backtest(learner(), candles, **RUN))) > 10


def test_pure_noise_gives_no_edge_out_of_sample(learner):
    results = [backtest(learner(), synthetic_candles(24_000, seed=seed), check=False, **RUN) for seed in range(4)]
    assert sum(result.fill_count for result in results) > 400
    assert abs(t_statistic(pd.concat(map(timing, results)))) < 3


def test_too_few_candles_are_refused(learner, planted):
    with pytest.raises(PolicyError, match="too few candles"):
        backtest(learner(), planted, start=60)
    with pytest.raises(PolicyError, match="split"):
        backtest(learner(), planted)


def test_a_learner_of_units_refuses_a_portfolio(learner, planted):
    with pytest.raises(PolicyError, match="one asset"):
        backtest(learner(), {"a": planted, "b": planted}, start=4000)


def test_a_market_that_never_moves_trains_to_finite_weights(learner, planted):
    flat = planted.assign(open=100.0, high=100.0, low=100.0, close=100.0, volume=1.0)
    result = backtest(learner(), flat, **RUN)
    assert np.isfinite(result.position).all()
    assert np.allclose(result.equity, 1e7)


@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_the_rewards_of_a_policys_actions_sum_to_the_engines_result(policy, gapped, fill):
    result = backtest(
        policy(train={"fee": 0, "slippage": 0, "episodes": 16_384}),
        gapped,
        fill=fill,
        fee=0.001,
        slippage=0.0005,
        **RUN,
    )
    path = result.position.to_numpy().astype(int)
    pay = payoffs(gapped, RewardCosts.of(result.broker), 1.0).rows(4000)
    # The entry takes several steps at once, so the sum starts after it.
    if fill == "close":
        ours = rewards(pay.rows(1), np.arange(5.0), path[0], path[1:-1]).sum() + path[0] * pay.move[0]
        entry = result.fills.iloc[0].fee + result.fills.iloc[0].slippage
        last = result.fills[result.fills.time == result.times[-1]][["fee", "slippage"]].to_numpy().sum()
        theirs = result.returns.sum() + entry / gapped.close.iloc[4000] + last / gapped.close.iloc[-2]
    else:
        ours, theirs = rewards(pay.rows(1), np.arange(5.0), path[1], path[2:]).sum(), result.returns.iloc[1:].sum()
    assert result.fill_count > 100
    assert ours == pytest.approx(theirs, abs=1e-10)


def test_the_sharpe_that_is_ascended_is_the_engines(gapped):
    fitted = backtest(SharpeAscent(epochs=5, units=3), gapped, **RUN, **COSTS).strategy

    class Replay(SharpeAscent):
        def fit(self, candles):
            self.theta, self.centre, self.spread = fitted.theta, fitted.centre, fitted.spread

    returns = backtest(Replay(units=3), gapped, **RUN | {"start": 8, "end": 4000}, **COSTS).returns
    assert fitted.curves["training Sharpe, a candle"].iloc[-1] == pytest.approx(returns.mean() / returns.std(ddof=0))

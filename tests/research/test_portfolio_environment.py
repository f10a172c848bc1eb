import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from portfolios import noise, portfolio_of

from tapewalk import backtest
from tapewalk.errors import PolicyError, SettingError
from tapewalk.research.environment import ID, TradingEnv
from tapewalk.strategies import Trend

ASSETS = portfolio_of(noise(4 * 150, 3, deviation=0.01), "6h", opening_share=0.5)
ASSETS["C"] = ASSETS["C"][200:]


def play(env, agent):
    observation, info = env.reset(seed=0)
    start, total, over = info["row"], 0.0, False
    while not over:
        observation, reward, _, over, info = env.step(agent(observation))
        total += reward
    return start, total, info


@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_check():
    env = gymnasium.make(ID, candles=ASSETS, fee=0.001, render_mode=None).unwrapped
    check_env(env)
    assert (env.observation_space.shape, env.action_space.shape) == ((3, 17 + 2), (3,))


def test_the_trend_rule_as_an_agent_earns_what_its_backtest_does():
    env = TradingEnv(ASSETS, indicators=["rule"], short=True, fee=0.001)
    start, total, info = play(env, lambda seen: seen[:, :5].astype(float).mean(axis=1))
    result = backtest(Trend(short=True), ASSETS, start=start, end=info["row"] + 1, fee=0.001)
    assert info["row"] - start == 4 * 96
    assert total == pytest.approx(result.stats["total_return"])


def test_an_agent_that_reads_its_last_signal_trades_the_same_in_a_backtest():
    def agent(seen):
        return 0.5 * seen[..., -2] + seen[..., 0] * [1, 0.5, 0.2]

    env = TradingEnv(ASSETS, indicators=["move(3)"], episode_length=None, fee=0.001)
    *_, info = play(env, agent)
    strategy = env.strategy(agent, allow_training_candles=True)
    result = backtest(strategy, dict(reversed(ASSETS.items())), fee=0.001, compiled=True)
    assert result.equity.iloc[info["row"]] == pytest.approx(info["equity"])
    with pytest.raises(PolicyError, match="no others: A, B, C"):
        backtest(strategy, {"A": ASSETS["A"]})


@pytest.mark.parametrize("portfolio", [False, True])
def test_max_episode_steps_truncates_however_the_environment_is_made(portfolio, planted):
    settings = {"candles": ASSETS if portfolio else planted, "max_episode_steps": 3, "render_mode": None}
    for env in (TradingEnv(**settings), gymnasium.make(ID, **settings), gymnasium.make_vec(ID, 2, **settings)):
        env.reset(seed=0)
        assert [np.all(env.step(env.action_space.sample())[3]) for _ in range(3)] == [False, False, True]


def test_bad_input_is_named():
    for settings, message in (({"max_units": 2}, "one asset"), ({"render_mode": "human"}, "must be None")):
        with pytest.raises(SettingError, match=message):
            TradingEnv(ASSETS, **settings)
    env = TradingEnv(ASSETS)
    env.reset()
    for action in (1, [0, 1], [0, 1, np.nan]):
        with pytest.raises(SettingError, match="each of the 3 assets"):
            env.step(action)

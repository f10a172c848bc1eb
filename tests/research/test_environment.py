import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tapewalk import Strategy, backtest
from tapewalk.errors import PolicyError, SettingError, TapewalkWarning
from tapewalk.research.environment import BUY, HOLD, ID, SELL, TradingEnv, TradingVectorEnv

from support import last_return

COSTS = {"cash": 1e6, "fee": 0.001, "slippage": 0.0005, "fee_per_order": 1}


def chase(observations):
    return np.where(observations[..., 0] > 0, BUY, SELL)


class Scripted(Strategy):
    targets: dict

    def on_candle(self, market):
        market.target(self.targets.get(market.index, market.position))


@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_check(planted):
    env = gymnasium.make(ID, candles=planted, fee=0.001).unwrapped
    check_env(env)
    assert env.observation_space.shape == (23,)


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize("returns", ["per_unit", "equity"])
def test_an_episodes_rewards_sum_to_the_engines_result(gapped, fill, returns):
    env = TradingEnv(gapped, fill=fill, returns=returns, **COSTS)
    observation, info = env.reset(seed=1)
    start, held, targets, total = info["row"], observation[-5:].argmax(), {}, 0
    for row, action in enumerate(np.random.default_rng(0).integers(0, 3, 96), start):
        held = targets[row] = int(np.clip(held + action - 1, 0, 4))
        observation, reward, terminated, truncated, _ = env.step(action)
        total += reward
        assert (observation[-5:].argmax(), terminated, truncated) == (held, False, row == start + 95)
    span = {"start": start, "end": start + 97, "compiled": False}
    result = backtest(Scripted(targets), gapped, fill=fill, returns=returns, **span, **COSTS)
    assert total == pytest.approx(result.returns.sum() if returns == "per_unit" else result.stats["total_return"])


def test_an_observation_does_not_depend_on_later_candles(planted):
    short, long = (
        TradingEnv(candles).reset(options={"start": 998, "holding": 1})[0] for candles in (planted[:1000], planted)
    )
    np.testing.assert_array_equal(short, long)


def test_the_vector_form_equals_single_environments(planted):
    envs = gymnasium.make_vec(ID, 3, candles=planted, episode_length=5, fee=0.001)
    assert isinstance(envs, TradingVectorEnv)
    singles = [TradingEnv(planted, episode_length=5, fee=0.001) for _ in range(3)]
    np.testing.assert_array_equal(envs.reset(seed=7)[0], [env.reset(seed=7 + n)[0] for n, env in enumerate(singles)])
    for _ in range(5):
        expected = [env.step(action)[:4] for action, env in enumerate(singles)]
        for ours, theirs in zip(envs.step(np.arange(3))[:4], zip(*expected, strict=True), strict=True):
            np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(envs.step(np.arange(3))[0], [env.reset()[0] for env in singles])


def test_an_agent_trades_in_a_backtest_as_it_does_in_the_environment(planted):
    env = TradingEnv(planted, episode_length=None, indicators=[last_return], **COSTS)
    observation, _ = env.reset(options={"holding": 2})
    positions, over = [0.0], False
    while not over:
        observation, _, _, over, info = env.step(chase(observation))
        positions.append(info["position"])
    with pytest.raises(PolicyError, match="allow_training_candles"):
        backtest(env.strategy(chase), planted, **COSTS)
    result = backtest(env.strategy(chase, allow_training_candles=True), planted, start=1, compiled=True, **COSTS)
    assert result.position.tolist() == positions
    assert result.equity.iloc[-1] == info["equity"]


def test_stable_baselines3_learns_a_planted_signal_and_is_backtested(planted):
    sb3 = pytest.importorskip("stable_baselines3")
    env = TradingEnv(planted[:4000], indicators=[last_return], min_units=-1, max_units=1)
    envs = sb3.common.vec_env.DummyVecEnv([env.clone] * 32)
    envs = sb3.common.vec_env.VecNormalize(envs, norm_obs=False, gamma=0.5)
    model = sb3.A2C("MlpPolicy", envs, gamma=0.5, seed=0).learn(8000)
    returns = backtest(env.strategy(model), planted, start=4000, cash=1e6).returns
    assert returns.mean() / returns.std() * np.sqrt(len(returns)) > 5


def test_ruin_ends_an_episode_with_its_loss(planted):
    crash = planted.copy()
    crash.iloc[1001:, :4] /= 2
    env = TradingEnv(crash, returns="equity", cash=10_000, leverage=100, fill="close")
    env.reset(options={"start": 1000, "holding": 4})
    _, reward, terminated, truncated, _ = env.step(HOLD)
    assert (terminated, truncated) == (True, False)
    assert reward == pytest.approx(4 * (crash.open.iloc[1001] - crash.close.iloc[1000]) / 10_000)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(HOLD)


def test_a_rejected_order_is_reported_and_the_true_holding_shown(planted):
    env = TradingEnv(planted, cash=10)
    env.reset(options={"holding": 2})
    with pytest.warns(TapewalkWarning, match="rejected"):
        assert env.step(BUY)[0][-5:].argmax() == 0


def test_copies_share_no_run_and_no_random_numbers(planted):
    env = TradingEnv(planted)
    env.reset(seed=0)
    for twin in (env.clone(), copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert twin.np_random is not env.np_random
        with pytest.raises(gymnasium.error.ResetNeeded):
            twin.step(HOLD)
        assert twin.reset(seed=3)[1] == env.reset(seed=3)[1]


def test_bad_input_is_named(planted):
    with pytest.raises(PolicyError, match="too few candles"):
        TradingEnv(planted[:900])
    with pytest.raises(SettingError, match="did you mean 'fee'"):
        TradingEnv(planted, fees=0.001)
    env = TradingEnv(planted)
    with pytest.raises(SettingError, match="row 862"):
        env.reset(options={"start": 5})
    env.reset()
    with pytest.raises(SettingError, match="an action is"):
        env.step(-1)

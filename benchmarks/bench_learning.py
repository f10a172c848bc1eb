"""Training and replaying policies, beside stable-baselines3's A2C on the same episodes and the same size of network."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import BITFINEX, Row, best, compare, timed

from tapewalk import backtest, read_candles
from tapewalk.data import synthetic_candles
from tapewalk.research.environment import TradingEnv
from tapewalk.runner.backtest import Backtester
from tapewalk.strategies import Policy
from tapewalk.strategies.rl import features, storage

TRAINING, ENVIRONMENTS, LENGTH = 51_000, 64, 96
HOLDINGS = np.eye(5, dtype=np.float32)


def paper_inputs(candles: pd.DataFrame) -> np.ndarray:
    return np.nan_to_num(features.measure(features.resolve(["paper"], {}), candles)).astype(np.float32)


def a2c_seconds_an_episode(candles: pd.DataFrame) -> float:
    """A2C at its fastest: all 64 environments step in a few NumPy calls, and it updates once an episode."""
    import torch
    from stable_baselines3 import A2C
    from stable_baselines3.common.vec_env import VecEnv

    inputs, moves = paper_inputs(candles), candles["close"].pct_change().to_numpy(np.float32)
    spaces, random = TradingEnv(candles), np.random.default_rng(0)

    class Episodes(VecEnv):
        def reset(self):
            self.rows, self.left = random.integers(1000, len(inputs) - LENGTH, ENVIRONMENTS), LENGTH
            self.held = random.integers(0, 5, ENVIRONMENTS)
            return np.hstack([inputs[self.rows], HOLDINGS[self.held]])

        def step_async(self, actions):
            self.rows, self.left, self.held = self.rows + 1, self.left - 1, np.clip(self.held + actions - 1, 0, 4)

        def step_wait(self):
            rewards, over = self.held * moves[self.rows], np.full(ENVIRONMENTS, not self.left)
            seen = np.hstack([inputs[self.rows], HOLDINGS[self.held]]) if self.left else self.reset()
            return seen, rewards, over, [{}] * ENVIRONMENTS

        close = get_attr = set_attr = env_method = env_is_wrapped = lambda *_, **__: [None] * ENVIRONMENTS

    torch.set_num_threads(1)
    network = {"net_arch": [23], "activation_fn": torch.nn.ReLU}
    episodes = Episodes(ENVIRONMENTS, spaces.observation_space, spaces.action_space)
    model = A2C("MlpPolicy", episodes, n_steps=LENGTH, gamma=0.9, policy_kwargs=network)
    return best(lambda: model.learn(20 * ENVIRONMENTS * LENGTH)) / (20 * ENVIRONMENTS)


def replay_in_numpy(path: Path, candles: pd.DataFrame) -> float:
    """The usual way to replay a network: one forward pass a candle."""
    (hidden,), (output,) = storage.read_policy(path).network
    inputs, close, held, profit = paper_inputs(candles), candles["close"].to_numpy(), 2, 0.0
    for row in range(TRAINING, len(candles) - 1):
        active = np.maximum(hidden[:, :18] @ inputs[row] + hidden[:, 18 + held] + hidden[:, -1], 0)
        held = min(max(held + int(np.argmax(output[:, :-1] @ active + output[:, -1])) - 1, 0), 4)
        profit += held * (close[row + 1] - close[row])
    return profit


def play(env: TradingEnv, episodes: int) -> None:
    for seed in range(episodes):
        env.reset(seed=seed)
        for step in range(LENGTH):
            env.step(step % 3)


def rows() -> Iterator[Row]:
    candles = read_candles(BITFINEX) if BITFINEX.exists() else synthetic_candles(76_000)
    settings = {"start": TRAINING, "cash": 1e7, "fill": "close"}
    tester, path = Backtester(candles, **settings), Path(tempfile.mkdtemp()) / "policy.npz"

    def train(method: str, **train: int) -> None:
        with contextlib.redirect_stderr(io.StringIO()):
            policy = Policy(method=method, train=train, reuse=False, save=path)
            tester.segment(policy, slice(TRAINING), TRAINING, len(candles))

    first = timed(lambda: train("paper", episodes=100_000))  # imports TensorFlow and compiles
    a2c, peer = (
        a2c_seconds_an_episode(candles[:TRAINING]),
        "stable-baselines3 A2C, 64 environments (from 1,280 episodes)",
    )
    seconds = best(lambda: train("paper", episodes=100_000))
    yield Row("Train the paper's learner", "100,000 episodes", seconds, peer, a2c * 100_000, None, first)
    seconds = timed(lambda: train("paper", episodes=3_000_000))
    yield Row("Train the paper's learner", "3,000,000 episodes", seconds, peer, a2c * 3_000_000, 50)

    yield compare(
        "Backtest a saved policy",
        f"{len(candles) - TRAINING:,} candles",
        lambda: backtest(Policy(load=path), candles, **settings).stats["sharpe"],
        {"a NumPy forward pass a candle": lambda: replay_in_numpy(path, candles)},
    )
    path.unlink()
    path.parent.rmdir()

    env = TradingEnv(candles[:TRAINING], fee=0.001)
    seconds = best(lambda: play(env, 100))
    yield Row(
        "Step the Gymnasium environment",
        "100 episodes",
        seconds,
        "A2C training on as many, in NumPy environments",
        a2c * 100,
    )

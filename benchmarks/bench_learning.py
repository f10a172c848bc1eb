"""Training and replaying policies, beside stable-baselines3's A2C on the same episodes and the same size of network."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import BITFINEX, SHARED, Row, best, compare, timed

from tapewalk import backtest, read_candles, read_portfolio
from tapewalk.data import resample, synthetic_candles
from tapewalk.research.environment import TradingEnv
from tapewalk.runner.backtest import Backtester
from tapewalk.strategies import Policy
from tapewalk.strategies.rl import features, storage
from tapewalk.strategies.rl.panel import Panel
from tapewalk.strategies.rl.panel_features import measure_panel
from tapewalk.strategies.rl.settings import DEFAULTS

TRAINING, ENVIRONMENTS, LENGTH = 51_000, 64, 96
COINS = SHARED / "data/coins"
HOLDINGS = np.eye(5, dtype=np.float32)


def paper_inputs(candles: pd.DataFrame) -> np.ndarray:
    return np.nan_to_num(features.measure(features.resolve(["paper"], {}), candles)).astype(np.float32)


def a2c_seconds_a_step(inputs: np.ndarray, moves: np.ndarray, length: int, hidden: int) -> float:
    """A2C at its fastest: all 64 environments step in a few NumPy calls, and it updates once an episode."""
    import torch
    from gymnasium.spaces import Box, Discrete
    from stable_baselines3 import A2C
    from stable_baselines3.common.vec_env import VecEnv

    random = np.random.default_rng(0)

    class Episodes(VecEnv):
        def reset(self):
            self.rows, self.left = random.integers(1000, len(inputs) - length, ENVIRONMENTS), length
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
    network = {"net_arch": [hidden], "activation_fn": torch.nn.ReLU}
    episodes = Episodes(ENVIRONMENTS, Box(-features.LIMIT, features.LIMIT, (inputs.shape[1] + 5,)), Discrete(3))
    model = A2C("MlpPolicy", episodes, n_steps=length, gamma=0.9, policy_kwargs=network)
    return best(lambda: model.learn(20 * ENVIRONMENTS * length)) / (20 * ENVIRONMENTS * length)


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


def portfolio_rows() -> Iterator[Row]:
    """The peer pools the assets, as the only way for it to share one network: each of its episodes trades one."""
    made_up = {f"coin{seed}": synthetic_candles(43_800, seed=seed, interval="1h") for seed in range(10)}
    coins = read_portfolio(COINS / "*.csv.gz") if COINS.exists() else made_up
    tester, settings = Backtester(coins, start=0.8, fee=0.001), DEFAULTS["sharpe"]

    def train() -> None:
        with contextlib.redirect_stderr(io.StringIO()):
            tester.segment(Policy(reuse=False), slice(tester.first), tester.first, tester.feed.length)

    panel = Panel(resample(tester.feed.frame, "1d"), tester.broker)
    inputs = np.nan_to_num(measure_panel(features.resolve(["portfolio"], {}), panel)).transpose(1, 0, 2)
    moves = np.nan_to_num(np.diff(np.log(panel.price), axis=0, prepend=np.nan)).T.ravel()
    step = a2c_seconds_a_step(np.vstack(inputs).astype(np.float32), moves, settings.episode_length, settings.hidden)
    episodes, first = settings.episodes * settings.members, timed(train)
    decisions = episodes * settings.episode_length * len(panel.names)
    peer = "stable-baselines3 A2C on the pooled coins, 64 environments (from 1,280 episodes)"
    size = f"{episodes:,} episodes of 10 hourly coins"
    yield Row("Train on a portfolio", size, best(train), peer, step * decisions, 50, first)


def rows() -> Iterator[Row]:
    candles = read_candles(BITFINEX) if BITFINEX.exists() else synthetic_candles(76_000)
    settings = {"start": TRAINING, "cash": 1e7, "fill": "close"}
    tester, path = Backtester(candles, **settings), Path(tempfile.mkdtemp()) / "policy.npz"

    def train(method: str, **train: int) -> None:
        with contextlib.redirect_stderr(io.StringIO()):
            policy = Policy(method=method, train=train, reuse=False, save=path)
            tester.segment(policy, slice(TRAINING), TRAINING, len(candles))

    first = timed(lambda: train("paper", episodes=100_000))  # imports TensorFlow and compiles
    moves = candles["close"][:TRAINING].pct_change().to_numpy(np.float32)
    a2c = LENGTH * a2c_seconds_a_step(paper_inputs(candles[:TRAINING]), moves, LENGTH, hidden=23)
    peer = "stable-baselines3 A2C, 64 environments (from 1,280 episodes)"
    seconds = best(lambda: train("paper", episodes=100_000))
    yield Row("Train the paper's learner", "100,000 episodes", seconds, peer, a2c * 100_000, None, first)
    seconds = timed(lambda: train("paper", episodes=3_000_000))
    yield Row("Train the paper's learner", "3,000,000 episodes", seconds, peer, a2c * 3_000_000, 50)

    yield from portfolio_rows()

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

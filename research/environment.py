"""A Gymnasium environment that steps the engine itself, and the way from a trained agent back to a strategy."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from tapewalk.common.validation import check_choice, is_whole, suggest
from tapewalk.data import interval_of
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import CLOSES, Feed
from tapewalk.engine.run import Run
from tapewalk.errors import MissingExtraError, PolicyError, SettingError, warn
from tapewalk.strategies.rl import features
from tapewalk.strategies.rl.network import BUY, HOLD, SELL, Levels, Singles
from tapewalk.strategies.rl.rewards import Ladder, RewardCosts, episode_starts, find_holes
from tapewalk.strategies.rl.trader import LadderTrader, Preprocessing, one_asset

try:
    import gymnasium
except ImportError as error:
    raise MissingExtraError("The Gymnasium environment", "gym") from error

__all__ = ["BUY", "HOLD", "ID", "SELL", "Agent", "TradingEnv", "TradingVectorEnv"]

ID = "tapewalk/Trading-v0"
_BLOCK = 1024


class TradingEnv(gymnasium.Env[Singles, Any]):
    """Sell a step (0), hold (1) or buy a step (2) at each close. An observation is the indicators, then the holding.

    An episode starts flat at a random candle, and is shown a random holding, from which its first action moves. Rewards
    add up to the engine's result: the sum of its per-unit returns, or with `returns="equity"` its total return.
    `episode_length=None` plays all the candles. `broker` takes the settings of `backtest`: `cash`, `fee` and the rest.
    """

    def __init__(
        self,
        candles: pd.DataFrame,
        *,
        episode_length: int | None = 96,
        indicators: Sequence[str | features.OwnIndicator] = ("paper",),
        min_units: float = 0,
        max_units: float = 4,
        step: float = 1,
        returns: Literal["per_unit", "equity"] = "per_unit",
        **broker: Any,
    ) -> None:
        check_choice("returns", returns, ("per_unit", "equity"))
        if not (episode_length is None or is_whole(episode_length, 1)):
            raise SettingError(f"episode_length must be a whole number above 0, or None, not {episode_length!r}")
        features.check_list(indicators)
        self._feed, self._per_unit = Feed.of(candles), returns == "per_unit"
        frame, ladder = self._feed.frame, Ladder(min_units, max_units, step)
        one_asset(frame, "TradingEnv")
        self._broker = _broker(frame, ladder, broker)

        chosen = features.resolve(indicators, {})
        table = features.measure(chosen, frame)
        self._first = features.warm_up(chosen, table)
        scales = features.scaling(chosen, table[self._first :])
        self._preprocessing = Preprocessing(chosen, scales, ladder, interval_of(frame.index), frame.index[-1])
        self._inputs, self._units = features.as_inputs(table, scales), ladder.units.tolist()
        holes = find_holes(frame.index)[self._first :] & (episode_length is not None)
        self._length = episode_length or max(len(holes), 1)
        self._starts = self._first + episode_starts(holes, self._length)
        self._holdings = np.eye(len(self._units), dtype=np.float32)

        self.action_space = gymnasium.spaces.Discrete(3)
        width = len(chosen) + len(self._units)
        self.observation_space = gymnasium.spaces.Box(-features.LIMIT, features.LIMIT, (width,), np.float32)
        self._run: Run | None = None
        self._warned = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Singles, dict[str, Any]]:
        """`options` may fix the `start` (a row or a time) and the `holding` that the first action moves from."""
        super().reset(seed=seed)
        options = options or {}
        if unknown := options.keys() - {"start", "holding"}:
            raise SettingError(f"reset has no option {min(unknown)!r}; choose from start, holding")
        first = self._feed.row_of("start", options.get("start"), int(self.np_random.choice(self._starts)))
        if not self._first <= first < self._feed.length - 1:
            raise SettingError(
                f"start must be from row {self._first:,}, when the indicators are ready, to the last but one"
            )
        holding = options.get("holding", self._units[self.np_random.integers(len(self._units))])
        self._level = self._preprocessing.ladder.level(holding)
        if not np.isclose(holding, self._units[self._level]):
            raise SettingError(f"holding must be one of {self._units}, not {holding!r}")
        self._row, self._last = first, min(first + self._length, self._feed.length - 1)
        self._run = Run(self._feed, self._broker, first)
        self._run.decide()
        return self._observe(self._run)

    def step(self, action: Any) -> tuple[Singles, float, bool, bool, dict[str, Any]]:
        if (run := self._run) is None:
            raise gymnasium.error.ResetNeeded("call reset first, and after each episode")
        if action not in (SELL, HOLD, BUY):
            raise SettingError(f"an action is 0 (sell), 1 (hold) or 2 (buy), not {action!r}")
        market, row = run.market, self._row
        before = market.equity
        market.target(self._units[min(max(self._level + int(action) - HOLD, 0), len(self._units) - 1)])
        ruined = not run.decide()
        after, booked = market.equity, run.equity[row - run.first]
        if self._per_unit:
            # What a fill at the close cost is in that candle's return, which has the close before as its base.
            close = self._feed.prices[0][CLOSES]
            reward = (booked - before) / close[max(row - 1, run.first)] + (after - booked) / close[row]
        else:
            reward = (after - before) / self._broker.cash
        self._row, self._level = row + 1, self._preprocessing.ladder.level(market.position)
        if run.rejection_count and not self._warned:
            self._warned = True
            warn("TradingEnv: an order was rejected, so actions do not always move the holding; raise cash or leverage")
        over = self._row == self._last
        if ruined or over:
            self._run = None
        observation, info = self._observe(run)
        return observation, float(reward), ruined, over and not ruined, info

    def clone(self) -> Self:
        """Another environment on the same candles and indicators, without working them out again."""
        return copy.copy(self)

    def strategy(self, agent: Any, **allow: bool) -> "Agent":
        """The agent as a strategy for `backtest`, seeing the market as it did here.

        It has `predict(observations, deterministic=True)`, as in stable-baselines3, or is a function from a batch of
        observations to their actions. `allow` takes `allow_training_candles` and `allow_other_interval`.
        """

        def act(observations: Singles) -> Any:  # a function is shared by a strategy's copies, where a model is copied
            return (
                agent.predict(observations, deterministic=True)[0] if hasattr(agent, "predict") else agent(observations)
            )

        return Agent(act, self._preprocessing, **allow)

    def _observe(self, run: Run) -> tuple[Singles, dict[str, Any]]:
        info = {"row": self._row, "position": run.market.position, "equity": run.market.equity}
        return np.concatenate((self._inputs[self._row], self._holdings[self._level])), info

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with `reset`: a run lives at an address, and cannot be shared."""
        return vars(self) | {"_run": None, "_np_random": None, "_np_random_seed": None}


def _broker(candles: pd.DataFrame, ladder: Ladder, settings: dict[str, Any]) -> Broker:
    """Unless `cash` is given, there is so much of it that no action is refused."""
    known = Broker.__dataclass_fields__.keys() - {"deposits"}  # they would count as rewards
    for name in settings.keys() - known:
        raise SettingError(f"TradingEnv has no setting {name!r}; {suggest(name, sorted(known))}")
    broker = Broker(**settings)
    ladder.check_lot(broker)
    dearest = float(abs(ladder.units).max() * candles["high"].max()) * RewardCosts.of(broker).multiplier
    return broker if "cash" in settings else dataclasses.replace(broker, cash=max(broker.cash, 10 * dearest))


class TradingVectorEnv(gymnasium.vector.SyncVectorEnv):
    """`num_envs` episodes side by side, each a run of the engine, over one copy of the candles and indicators."""

    def __init__(self, candles: pd.DataFrame, num_envs: int, **settings: Any) -> None:
        self._model = TradingEnv(candles, **settings)
        super().__init__([self._model.clone] * num_envs)

    def strategy(self, agent: Any, **allow: bool) -> "Agent":
        """See `TradingEnv.strategy`."""
        return self._model.strategy(agent, **allow)


class Agent(LadderTrader):
    """An agent that was trained in a `TradingEnv`. `TradingEnv.strategy` makes one."""

    act: Callable[[Singles], Any]
    preprocessing: Preprocessing
    allow_training_candles: bool = False
    allow_other_interval: bool = False

    def prepare(self, candles: pd.DataFrame) -> None:
        one_asset(candles, "An agent")
        self.follow(candles, self.preprocessing, self._choose)

    def _choose(self, inputs: Singles) -> Levels:
        levels = len(self.preprocessing.ladder.units)
        # Blocks of one size, so that how a row is rounded does not depend on how many rows follow it.
        blocks = np.pad(inputs, [(0, -len(inputs) % _BLOCK), (0, 0)]).reshape(-1, _BLOCK, inputs.shape[1])
        holdings = np.tile(np.eye(levels, dtype=np.float32), (_BLOCK, 1))
        answers = [np.ravel(self.act(np.hstack([block.repeat(levels, axis=0), holdings]))) for block in blocks]
        if any(len(actions) != len(holdings) or not np.isin(actions, (SELL, HOLD, BUY)).all() for actions in answers):
            raise PolicyError("an agent must answer a batch of observations with an action for each: 0, 1 or 2")
        actions = np.reshape(answers, (-1, levels))[: len(inputs)].astype(np.int64)
        return np.clip(np.arange(levels) + actions - HOLD, 0, levels - 1)


gymnasium.register(ID, entry_point=f"{__name__}:TradingEnv", vector_entry_point=f"{__name__}:TradingVectorEnv")

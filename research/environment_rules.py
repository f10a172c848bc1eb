"""What an agent sees and does in the Gymnasium environment: with one asset in units, or a portfolio in weights."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.data import interval_of
from tapewalk.engine.broker import Broker
from tapewalk.engine.market import Market
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl import features
from tapewalk.strategies.rl.features import Indicator
from tapewalk.strategies.rl.network import BUY, HOLD, SELL, Levels, Singles
from tapewalk.strategies.rl.panel import Panel, asset_names, step_candles, step_length
from tapewalk.strategies.rl.panel_features import measure_panel
from tapewalk.strategies.rl.rewards import Ladder
from tapewalk.strategies.rl.sizing import Sizing, target_share
from tapewalk.strategies.rl.trader import LadderTrader, PanelTrader, Preprocessing, one_asset

Act = Callable[[Singles], Any]  # from a batch of observations to their actions
_BLOCK = 1024


class AgentRules(abc.ABC):
    """They keep nothing of an episode, so environments share them. `held` is an episode's own."""

    rows: Integers  # the candle at whose close each step is decided
    first: int  # the first step at which an episode may start
    options: tuple[str, ...]  # of `reset`
    action_space: gymnasium.Space[Any]
    observation_space: gymnasium.Space[Any]

    @abc.abstractmethod
    def first_held(self, options: Mapping[str, Any], random: np.random.Generator) -> Any: ...

    @abc.abstractmethod
    def order(self, market: Market, step: int, held: Any, action: Any) -> Any:
        """Place an action's orders, and return what it asked to hold."""

    @abc.abstractmethod
    def observe(self, market: Market, step: int, asked: Any) -> tuple[Singles, Any, Any]:
        """The observation, what is held, and the position in units."""

    @abc.abstractmethod
    def strategy(self, act: Act, **allow: bool) -> Strategy: ...


class UnitRules(AgentRules):
    options = ("start", "holding")

    def __init__(self, candles: pd.DataFrame, indicators: tuple[Indicator, ...], ladder: Ladder) -> None:
        table = features.measure(indicators, candles)
        self.rows, self.first = np.arange(len(candles)), features.warm_up(indicators, table)
        scales = features.scaling(indicators, table[self.first :])
        self._preprocessing = Preprocessing(indicators, scales, interval_of(candles.index), candles.index[-1])
        self._ladder, self._inputs, self._units = ladder, features.as_inputs(table, scales), ladder.units.tolist()
        self._holdings = np.eye(len(self._units), dtype=np.float32)
        self.action_space = gymnasium.spaces.Discrete(3)
        self.observation_space = _box(len(indicators) + len(self._units))

    def first_held(self, options: Mapping[str, Any], random: np.random.Generator) -> int:
        holding = options.get("holding", self._units[random.integers(len(self._units))])
        level = self._ladder.level(holding)
        if not np.isclose(holding, self._units[level]):
            raise SettingError(f"holding must be one of {self._units}, not {holding!r}")
        return level

    def order(self, market: Market, step: int, held: int, action: Any) -> None:
        if action not in (SELL, HOLD, BUY):
            raise SettingError(f"an action is 0 (sell), 1 (hold) or 2 (buy), not {action!r}")
        market.target(self._units[min(max(held + int(action) - HOLD, 0), len(self._units) - 1)])

    def observe(self, market: Market, step: int, asked: int | None) -> tuple[Singles, int, float]:
        position = market.position
        level = self._ladder.level(position) if asked is None else asked
        return np.concatenate((self._inputs[step], self._holdings[level])), level, position

    def strategy(self, act: Act, **allow: bool) -> "Agent":
        return Agent(act, self._preprocessing, self._ladder, **allow)


class WeightRules(AgentRules):
    options = ("start",)

    def __init__(
        self, candles: pd.DataFrame, indicators: tuple[Indicator, ...], sizing: Sizing, broker: Broker
    ) -> None:
        steps, self.rows = step_candles(candles, sizing.length, broker.calendar)
        panel = Panel(steps, broker)
        if not panel.active.any():
            raise PolicyError(
                f"too few candles: no asset's volatility is known in {len(steps):,} steps of {sizing.every}; "
                "set every to a shorter interval"
            )
        table, self.first = measure_panel(indicators, panel), int(panel.active.any(axis=1).argmax())
        scales = features.scaling(indicators, table[panel.active])
        interval = step_length(candles, sizing.length)
        self._preprocessing, self._sizing = Preprocessing(indicators, scales, interval, candles.index[-1]), sizing
        self._inputs, self._active, self._names = features.as_inputs(table, scales), panel.active, panel.names
        self._orders, self._in_points = sizing.orders(panel, broker), sizing.in_points(broker, panel.names)
        self._lowest = sizing.lowest(broker, panel.names)
        self.action_space = gymnasium.spaces.Box(-1, 1, (len(panel.names),), np.float32)
        self.observation_space = _box(len(panel.names), len(indicators) + 2)

    def first_held(self, options: Mapping[str, Any], random: np.random.Generator) -> Floats:
        return np.zeros(len(self._names))

    def order(self, market: Market, step: int, held: Floats, action: Any) -> Floats:
        signals = _signals(action, self._lowest, self._active[step])
        for asset, share, in_points in zip(market.assets, signals * self._orders[step], self._in_points, strict=True):
            target_share(asset, float(share), in_points, 0.0)
        return signals

    def observe(self, market: Market, step: int, asked: Floats) -> tuple[Singles, Floats, Floats]:
        positions = np.array([asset.position for asset in market.assets])
        return _observation(self._inputs[step], asked, self._active[step]), asked, positions

    def strategy(self, act: Act, **allow: bool) -> "PortfolioAgent":
        return PortfolioAgent(act, self._preprocessing, self._sizing, tuple(self._names), **allow)


def _box(*shape: int) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(-features.LIMIT, features.LIMIT, shape, np.float32)


def _observation(inputs: Singles, signals: Floats, active: Any) -> Singles:
    return np.column_stack([inputs, signals, active]).astype(np.float32)


def _signals(action: Any, lowest: Floats, active: Any) -> Floats:
    asked = np.asarray(action)
    if asked.shape != lowest.shape or asked.dtype.kind not in "fiub" or not np.isfinite(asked).all():
        raise SettingError(f"an action is a number from -1 to 1 for each of the {len(lowest)} assets, not {action!r}")
    return np.asarray(np.clip(asked, lowest, 1) * active)


class Agent(LadderTrader):
    """An agent that was trained in a `TradingEnv`. `TradingEnv.strategy` makes one."""

    act: Act
    preprocessing: Preprocessing
    ladder: Ladder
    allow_training_candles: bool = False
    allow_other_interval: bool = False

    def prepare(self, candles: pd.DataFrame) -> None:
        one_asset(candles, "An agent that holds units")
        self.follow(candles, self.preprocessing, self.ladder, self._choose)

    def _choose(self, inputs: Singles) -> Levels:
        levels = len(self.ladder.units)
        # Blocks of one size, so that how a row is rounded does not depend on how many rows follow it.
        blocks = np.pad(inputs, [(0, -len(inputs) % _BLOCK), (0, 0)]).reshape(-1, _BLOCK, inputs.shape[1])
        holdings = np.tile(np.eye(levels, dtype=np.float32), (_BLOCK, 1))
        answers = [np.ravel(self.act(np.hstack([block.repeat(levels, axis=0), holdings]))) for block in blocks]
        if any(len(actions) != len(holdings) or not np.isin(actions, (SELL, HOLD, BUY)).all() for actions in answers):
            raise PolicyError("an agent must answer a batch of observations with an action for each: 0, 1 or 2")
        actions = np.reshape(answers, (-1, levels))[: len(inputs)].astype(np.int64)
        return np.clip(np.arange(levels) + actions - HOLD, 0, levels - 1)


class PortfolioAgent(PanelTrader):
    """The same for a portfolio. Its observations have a row for each asset, so it trades no others."""

    act: Act
    preprocessing: Preprocessing
    sizing: Sizing
    assets: Sequence[str]
    allow_training_candles: bool = False
    allow_other_interval: bool = False

    def fit(self, candles: pd.DataFrame) -> None:
        self._field_read = features.universe_field(self.preprocessing.indicators)

    def prepare(self, candles: pd.DataFrame) -> None:
        if sorted(asset_names(candles)) != sorted(self.assets):
            raise PolicyError(
                f"the agent trades the assets of its environment, and no others: {', '.join(self.assets)}"
            )
        self.follow_model(candles, self.preprocessing, self.sizing, self._play, 0.0)

    def _play(self, inputs: Singles, panel: Panel) -> Floats:
        order = [panel.names.index(name) for name in self.assets]
        lowest, held = self.sizing.lowest(self.broker, panel.names)[order], np.zeros(len(order))
        signals = np.zeros(panel.active.shape)
        for step in np.flatnonzero(panel.active.any(axis=1)):
            active = panel.active[step, order]
            action = self.act(_observation(inputs[step, order], held, active)[None])
            held = signals[step, order] = _signals(np.ravel(action), lowest, active)
        return signals

"""A Gymnasium environment that steps the engine itself, and the way from a trained agent back to a strategy."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Self

import pandas as pd

from tapewalk.common.validation import check_choice, is_whole, suggest
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import CLOSES, SOLE_ASSET, Feed
from tapewalk.engine.market import Market
from tapewalk.engine.run import Run
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import MissingExtraError, SettingError, warn
from tapewalk.strategies.rl import features
from tapewalk.strategies.rl.network import BUY, HOLD, SELL, Singles
from tapewalk.strategies.rl.rewards import Ladder, episode_starts, find_holes
from tapewalk.strategies.rl.sizing import Sizing

try:
    import gymnasium
except ImportError as error:
    raise MissingExtraError("The Gymnasium environment", "gym") from error

from tapewalk.research.environment_rules import Agent, AgentRules, UnitRules, WeightRules

__all__ = ["BUY", "HOLD", "ID", "SELL", "Agent", "TradingEnv", "TradingVectorEnv"]

ID = "tapewalk/Trading-v0"
_USUAL_LADDER = Ladder(0, 4, 1)


class TradingEnv(gymnasium.Env[Singles, Any]):
    """Episodes of the engine, each starting flat at a random candle, whose rewards add up to the engine's result.

    On one asset, an action sells a step (0), holds (1) or buys a step (2), and an observation is the indicators, then
    the holding. On a portfolio, or with `volatility`, `short` or `every`, an action is a signal for each asset, sized
    as `Trend` sizes it; an observation has a row for each asset: its indicators, its last signal, and 1 if it may be
    held. `episode_length=None` plays all the candles. `broker` takes the settings of `backtest`, such as `fee`.
    """

    def __init__(
        self,
        candles: Any,
        *,
        episode_length: int | None = 96,
        indicators: Sequence[str | features.OwnIndicator] | None = None,
        min_units: float = _USUAL_LADDER.lowest,
        max_units: float = _USUAL_LADDER.highest,
        step: float = _USUAL_LADDER.step,
        volatility: float | None = None,
        short: bool = False,
        every: str | None = None,
        returns: Literal["per_unit", "equity"] | None = None,
        max_episode_steps: int | None = None,
        render_mode: None = None,
        **broker: Any,
    ) -> None:
        check_choice("returns", returns, (None, "per_unit", "equity"))
        if render_mode is not None:
            raise SettingError("TradingEnv draws nothing, so render_mode must be None: backtest env.strategy(agent)")
        for name, value in (("episode_length", episode_length), ("max_episode_steps", max_episode_steps)):
            if not (value is None or is_whole(value, 1)):
                raise SettingError(f"{name} must be a whole number above 0, or None, not {value!r}")
        known = Broker.__dataclass_fields__.keys() - {"deposits"}  # they would count as rewards
        for name in broker.keys() - known:
            raise SettingError(f"TradingEnv has no setting {name!r}; {suggest(name, sorted(known))}")
        self._broker, ladder = Broker(**broker), Ladder(min_units, max_units, step)
        self._feed = Feed.of(candles, contracts=self._broker.contracts)
        frame = self._feed.frame
        by_weights = self._feed.is_portfolio or (volatility, short, every) != (None, False, None)
        if by_weights and (ladder != _USUAL_LADDER or returns == "per_unit"):
            raise SettingError("min_units, max_units, step and per-unit returns are for one asset held in units")
        self._per_unit = not by_weights and returns != "equity"

        wanted = ["portfolio" if by_weights else "paper"] if indicators is None else indicators
        features.check_list(wanted)
        chosen = features.resolve(wanted, {})
        self._rules: AgentRules
        if by_weights:
            self._rules = WeightRules(frame, chosen, Sizing.given(volatility, short, every), self._broker)
        else:
            ladder.check_lot(self._broker)
            self._rules = UnitRules(frame, chosen, ladder)
            self._broker = self._broker if "cash" in broker else _with_ample_cash(self._broker, frame, ladder)
        self.action_space, self.observation_space = self._rules.action_space, self._rules.observation_space

        holes = find_holes(frame.index[self._rules.rows])[self._rules.first :] & (episode_length is not None)
        length = episode_length or max(len(holes), 1)
        self._starts = self._rules.first + episode_starts(holes, length)
        self._length, self._rows = min(length, max_episode_steps or length), self._rules.rows.tolist()
        self._run: Run | None = None
        self._warned = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Singles, dict[str, Any]]:
        """`options` may fix the `start` (a row or a time), and in units the `holding` to move from."""
        super().reset(seed=seed)
        options, rules = options or {}, self._rules
        if unknown := options.keys() - set(rules.options):
            raise SettingError(f"reset has no option {min(unknown)!r}; choose from {', '.join(rules.options)}")
        row = self._feed.row_of("start", options.get("start"), self._rows[self.np_random.choice(self._starts)])
        first = int(rules.rows.searchsorted(row))
        if not rules.first <= first < len(self._rows) - 1:
            raise SettingError(
                f"start must be from row {self._rows[rules.first]:,}, when the indicators are ready, "
                f"to row {self._rows[-2]:,}"
            )
        held = rules.first_held(options, self.np_random)
        self._step, self._last = first, min(first + self._length, len(self._rows) - 1)
        self._run = Run(self._feed, self._broker, self._rows[first])
        closes, rates = self._feed.prices[0][CLOSES], self._run.setup.rates_of(0)
        self._unit_values = closes if rates is None else closes * rates
        self._run.decide()
        return self._observe(self._run.market, held, self._run.market.equity)

    def step(self, action: Any) -> tuple[Singles, float, bool, bool, dict[str, Any]]:
        if (run := self._run) is None:
            raise gymnasium.error.ResetNeeded("call reset first, and after each episode")
        market, row = run.market, self._rows[self._step]
        before, interest = market.equity, run.state.account.cash_interest
        asked = self._rules.order(market, self._step, self._held, action)
        self._step += 1
        for _ in range(row, self._rows[self._step]):
            if ruined := not run.decide():
                break
        after, booked = market.equity, run.equity[row - run.first]
        if self._per_unit:
            # What a fill at the close cost is in that candle's return, which has the close before as its base.
            close = self._unit_values
            earned = after - booked - (run.state.account.cash_interest - interest)
            reward = (booked - before) / close[max(row - 1, run.first)] + earned / close[row]
        else:
            reward = (after - before) / self._broker.cash
        if run.rejection_count and not self._warned:
            self._warned = True
            warn("TradingEnv: an order was rejected, so actions do not always move the holding; raise cash or leverage")
        over = self._step == self._last
        if ruined or over:
            self._run = None
        observation, info = self._observe(market, asked, after)
        return observation, float(reward), ruined, over and not ruined, info

    def clone(self) -> Self:
        """Another environment on the same candles and indicators, without working them out again."""
        return copy.copy(self)

    def strategy(self, agent: Any, **allow: bool) -> Strategy:
        """The agent as a strategy for `backtest`, seeing the market as it did here.

        It has `predict(observations, deterministic=True)`, as in stable-baselines3, or is a function from a batch of
        observations to their actions. `allow` takes `allow_training_candles` and `allow_other_interval`.
        """

        def act(observations: Singles) -> Any:  # a function is shared by a strategy's copies, where a model is copied
            return (
                agent.predict(observations, deterministic=True)[0] if hasattr(agent, "predict") else agent(observations)
            )

        return self._rules.strategy(act, **allow)

    def _observe(self, market: Market, asked: Any, equity: float) -> tuple[Singles, dict[str, Any]]:
        observation, self._held, position = self._rules.observe(market, self._step, asked)
        return observation, {"row": self._rows[self._step], "position": position, "equity": equity}

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with `reset`: a run lives at an address, and cannot be shared."""
        return vars(self) | {"_run": None, "_np_random": None, "_np_random_seed": None}


def _with_ample_cash(broker: Broker, candles: pd.DataFrame, ladder: Ladder) -> Broker:
    """So much that no action is refused."""
    dearest = float(abs(ladder.units).max() * candles["high"].max()) * (broker.of_asset("multiplier", SOLE_ASSET) or 1)
    return dataclasses.replace(broker, cash=max(broker.cash, 10 * dearest))


class TradingVectorEnv(gymnasium.vector.SyncVectorEnv):
    """`num_envs` episodes side by side, each a run of the engine, over one copy of the candles and indicators."""

    def __init__(self, candles: Any, num_envs: int, **settings: Any) -> None:
        self._model = TradingEnv(candles, **settings)
        super().__init__([self._model.clone] * num_envs)

    def strategy(self, agent: Any, **allow: bool) -> Strategy:
        """See `TradingEnv.strategy`."""
        return self._model.strategy(agent, **allow)


gymnasium.register(ID, entry_point=f"{__name__}:TradingEnv", vector_entry_point=f"{__name__}:TradingVectorEnv")

"""Trading from tables of a model's choices, which is how any model runs in the compiled loop."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.data import interval_of
from tapewalk.data.intervals import format_interval
from tapewalk.engine.strategy import CONTEXT, Strategy
from tapewalk.errors import PolicyError
from tapewalk.strategies.rl import features
from tapewalk.strategies.rl.features import Indicator
from tapewalk.strategies.rl.network import Levels, Singles
from tapewalk.strategies.rl.panel import Panel, at_each_step, step_length
from tapewalk.strategies.rl.panel_features import measure_panel
from tapewalk.strategies.rl.rewards import Ladder
from tapewalk.strategies.rl.sizing import Sizing, WeightTrader

if TYPE_CHECKING:
    from tapewalk.engine.market import Market


def one_asset(candles: pd.DataFrame, who: str) -> None:
    if isinstance(candles.columns, pd.MultiIndex):
        raise PolicyError(f"{who} trades one asset: pass its candles, not a portfolio")


def contract_offsets(strategy: Strategy) -> Floats | None:
    """In `fit`, by asset and candle, the real prices of back-adjusted futures less their own."""
    return vars(strategy).get(CONTEXT, {}).get("offsets")  # type: ignore[no-any-return]


def refuse_shifted_prices(strategy: Strategy, candles: pd.DataFrame, who: str) -> None:
    if contract_offsets(strategy) is not None or (candles["close"].to_numpy() <= 0).any():
        raise PolicyError(
            f"{who} learns from ratios of prices, which back-adjusted or negative prices do not keep: "
            "use Policy(volatility=...), which holds weights and goes by their differences"
        )


class Preprocessing(NamedTuple):
    """How a model saw the market in training, and so must see it when it trades."""

    indicators: tuple[Indicator, ...]
    scales: Floats
    interval: pd.Timedelta  # between decisions
    last: pd.Timestamp  # the opening time of the last training candle


def check_use(strategy: Any, interval: pd.Timedelta, preprocessing: Preprocessing) -> None:
    """Refuse a model's own training candles and other intervals, unless the strategy allows them."""
    if strategy.start <= preprocessing.last and not strategy.allow_training_candles:
        raise PolicyError(
            f"the policy was trained on candles up to {preprocessing.last.tz_convert('UTC'):%Y-%m-%d %H:%M} UTC, "
            f"and trading starts at {strategy.start.tz_convert('UTC'):%Y-%m-%d %H:%M}: start after them, or set "
            "allow_training_candles"
        )
    if interval != preprocessing.interval and not strategy.allow_other_interval:
        raise PolicyError(
            f"the policy was trained on {format_interval(preprocessing.interval)} candles, and these are "
            f"{format_interval(interval)}: resample them, or set allow_other_interval"
        )


class LadderTrader(Strategy):
    """Waits for its indicators, decides first as if it held the middle level, and then from the position it has."""

    allow_training_candles = False
    allow_other_interval = False
    takes_over = True

    def follow(
        self, candles: pd.DataFrame, preprocessing: Preprocessing, ladder: Ladder, choose: Callable[[Singles], Levels]
    ) -> None:
        """Do the work of `prepare`. `choose` gives, for each row of inputs and each level held, the level to go to."""
        check_use(self, interval_of(candles.index), preprocessing)
        ladder.check_lot(self.broker)
        table = features.measure(preprocessing.indicators, candles)
        first = features.warm_up(preprocessing.indicators, table)
        wanted = ladder.units[choose(features.as_inputs(table, preprocessing.scales))]
        wanted[:first] = math.nan
        self._wanted = wanted
        self._lowest, self._step = float(ladder.lowest), float(ladder.step)
        self._middle, self._top = ladder.middle, len(ladder.units) - 1
        self._entered = False
        # Stored only so that the look-ahead check compares them.
        self.own_indicators = {
            each.name: values
            for each, values in zip(preprocessing.indicators, table.T, strict=True)
            if each.code is not None
        }

    def on_candle(self, market: "Market") -> None:
        level = self._middle
        if self._entered:
            level = min(max(round((market.position - self._lowest) / self._step), 0), self._top)
        units = self._wanted[-1, level]
        if not math.isnan(units):
            self._entered = True
            market.target(units)


class PanelTrader(WeightTrader):
    """Trades a model's signals for the assets of a portfolio."""

    allow_training_candles = False
    allow_other_interval = False

    def follow_model(
        self,
        candles: pd.DataFrame,
        preprocessing: Preprocessing,
        sizing: Sizing,
        model: Callable[[Singles, Panel], Floats],
        tolerance: float,
    ) -> None:
        """Do the work of `prepare`. `model` turns inputs by step, asset and indicator into signals."""
        check_use(self, step_length(candles, sizing.length), preprocessing)

        def signals(panel: Panel) -> Floats:
            return model(
                features.as_inputs(measure_panel(preprocessing.indicators, panel), preprocessing.scales), panel
            )

        self.follow_signals(candles, sizing, signals, tolerance)
        if own := [each for each in preprocessing.indicators if each.code is not None]:

            def values(steps: pd.DataFrame) -> Floats:
                return measure_panel(own, Panel(steps, self.broker)).reshape(len(steps), -1)

            # Stored only so that the look-ahead check compares them.
            self.own_indicator_values = at_each_step(candles, sizing.length, values, self.broker.calendar)[1]

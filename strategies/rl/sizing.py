"""From a signal for each asset to a share of equity, and trading such shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.validation import is_finite
from tapewalk.data.intervals import parse_interval
from tapewalk.engine.broker import Broker
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import SettingError
from tapewalk.strategies.rl.panel import Panel, asset_names, at_each_step, contract_flags

if TYPE_CHECKING:
    from tapewalk.engine.market import Market

Signals = Callable[[Panel], Floats]  # by step and asset; beyond -1 or 1 counts as those, and NaN as 0


@dataclass(frozen=True)
class Sizing:
    """Each asset that may be held gets an equal part of the risk, or of the equity. A signal of 1 takes all of it."""

    volatility: float = 0.2  # a year, if every signal were 1 and all assets moved as one; 0 for equal weights
    short: bool = False
    every: str = "1d"

    def __post_init__(self) -> None:
        if not (is_finite(self.volatility) and 0 <= self.volatility <= 5):
            raise SettingError(
                f"volatility must be a yearly share up to 5 (0.2 is 20%), or 0 for equal weights; "
                f"not {self.volatility!r}"
            )
        if not isinstance(self.short, bool):
            raise SettingError(f"short must be true or false, not {self.short!r}")
        parse_interval(self.every)

    @classmethod
    def given(cls, volatility: float | None, short: bool, every: str | None) -> "Sizing":
        return cls(cls.volatility if volatility is None else volatility, short, cls.every if every is None else every)

    @property
    def length(self) -> pd.Timedelta:
        return parse_interval(self.every)

    def lowest(self, broker: Broker, names: list[str]) -> Floats:
        """Each asset's lowest signal."""
        return np.where(np.logical_and(self.short, broker.by_asset("allow_short", names)), -1.0, 0.0)

    def sizes(self, panel: Panel, broker: Broker) -> Floats:
        """The share of equity that a signal of 1 stands for. No asset but a contract exceeds its part of `leverage`."""
        parts = panel.active / np.maximum(panel.active.sum(axis=1, keepdims=True), 1)
        if not self.volatility:
            return np.asarray(parts)
        scale = self.volatility / np.where(panel.active, panel.volatility, 1)
        return np.asarray(parts * np.where(panel.contracts, scale, np.minimum(scale, broker.leverage)))

    def in_points(self, broker: Broker, names: list[str]) -> tuple[bool, ...]:
        """For each asset, whether its orders are a share of equity for each point of its price."""
        return tuple(flag and self.volatility > 0 for flag in contract_flags(broker, names))

    def orders(self, panel: Panel, broker: Broker) -> Floats:
        """What `target_share` is to be given for a signal of 1."""
        divisor = np.where(panel.active & self.in_points(broker, panel.names), panel.price, 1.0)
        return self.sizes(panel, broker) / divisor


def target_share(asset: "Market", share: float, in_points: bool, tolerance: float) -> None:
    if share == 0:
        asset.target(0.0)
    else:
        # Only the account knows a contract's own price, and so what share of equity its risk stands for.
        asset.target_weight(share * asset.unit_value / asset.point_value if in_points else share, tolerance)


class WeightTrader(Strategy):
    """Trades each asset to the weight of its signal, once after each step. A run takes up the step before its start."""

    takes_over = True

    def follow_signals(self, candles: pd.DataFrame, sizing: Sizing, signals: Signals, tolerance: float) -> None:
        """Do the work of `prepare`."""
        if not (is_finite(tolerance) and 0 <= tolerance < 1):
            raise SettingError(f"tolerance must be a share of equity from 0 to under 1, not {tolerance!r}")
        broker, names = self.broker, asset_names(candles)

        def weights(steps: pd.DataFrame) -> Floats:
            panel = Panel(steps, broker)
            held = np.clip(np.nan_to_num(signals(panel)), sizing.lowest(broker, names), 1)
            return np.asarray(held * sizing.orders(panel, broker))

        steps, self._weights = at_each_step(candles, sizing.length, weights, broker.calendar)
        self._steps, self._followed, self._tolerance = steps.astype(float), -1.0, float(tolerance)
        self._in_points = list(sizing.in_points(broker, names))

    def on_candle(self, market: "Market") -> None:
        if self._steps[-1] > self._followed:
            self._followed = self._steps[-1]
            for asset in market.assets:
                target_share(asset, self._weights[-1, asset.column], self._in_points[asset.column], self._tolerance)

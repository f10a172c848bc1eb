"""Trading one asset as a learner sees it: a ladder of holdings, and what each step on it earns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.validation import is_number
from tapewalk.data import interval_of
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import Feed
from tapewalk.engine.inputs.trade_costs import trade_costs
from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl.network import Levels

Marks = npt.NDArray[np.bool_]

MOST_LEVELS = 101
_CHARGED = ("fee", "slippage", "impact", "fee_per_unit", "fee_per_order", "min_fee", "max_fee_share")
_LONGEST_HOLIDAY = pd.Timedelta(days=5)


def _sole(setting: float | Mapping[str, float | None] | None) -> float | None:
    return next(iter(setting.values()), None) if isinstance(setting, Mapping) else setting


@dataclass(frozen=True)
class Ladder:
    """The holdings a policy may have, in units. Level 0 is the lowest, and an action moves one level."""

    lowest: float
    highest: float
    step: float

    def __post_init__(self) -> None:
        if not all(map(is_number, (self.lowest, self.highest, self.step))):
            raise SettingError("min_units, max_units and step must be numbers")
        steps = (self.highest - self.lowest) / self.step if self.step > 0 else math.nan
        if not (0.5 < steps < MOST_LEVELS - 0.5 and math.isclose(steps, round(steps))):
            raise SettingError(
                f"holdings from {self.lowest:g} to {self.highest:g} must be a whole number of steps of {self.step:g} "
                f"apart, from 1 to {MOST_LEVELS - 1}"
            )

    @property
    def units(self) -> Floats:
        units = np.linspace(self.lowest, self.highest, round((self.highest - self.lowest) / self.step) + 1)
        return np.where(abs(units) < 1e-9 * self.step, 0.0, units)

    @property
    def middle(self) -> int:
        return (len(self.units) - 1) // 2

    def level(self, position: float) -> int:
        """The level nearest to a position."""
        return round((min(max(position, self.lowest), self.highest) - self.lowest) / self.step)

    def check_lot(self, broker: Broker) -> None:
        lot = _sole(broker.lot)
        if lot and not np.allclose(self.units / lot, np.round(self.units / lot)):
            raise PolicyError(f"holdings from {self.lowest:g} in steps of {self.step:g} are not whole lots of {lot:g}")


@dataclass(frozen=True)
class RewardCosts:
    """The part of a broker's settings that a learner is charged for a trade."""

    settings: dict[str, Any]

    @classmethod
    def of(cls, broker: Broker, cost_factor: float = 1, **instead: float) -> "RewardCosts":
        """The broker's costs, or those given instead, times `cost_factor`."""

        def scaled(amount: Any) -> Any:
            if isinstance(amount, Mapping):
                return {name: scaled(own) for name, own in amount.items()}
            return None if amount is None else float(cost_factor * amount)

        costs = {name: scaled(instead.get(name, getattr(broker, name))) for name in _CHARGED}
        return cls(costs | {name: getattr(broker, name) for name in ("multiplier", "fill")})

    @property
    def broker(self) -> Broker:
        return Broker(**self.settings)

    @property
    def free(self) -> bool:
        return not any(_sole(self.settings[name]) for name in _CHARGED)


class Payoffs(NamedTuple):
    """What the decision at each close but the last earns, on the engine's per-unit basis."""

    move: Floats  # for each unit held afterwards, from this close to the next
    buy: Floats  # lost by a step up: its costs, and the part of the move that came before its fill
    sell: Floats  # likewise for a step down

    def rows(self, start: int, stop: int | None = None) -> "Payoffs":
        return Payoffs(*(values[start:stop] for values in self))


def payoffs(candles: pd.DataFrame, costs: RewardCosts, step: float) -> Payoffs:
    close, broker = candles["close"].to_numpy(float), costs.broker
    now, at_close, multiplier = close[:-1], broker.fill == "close", _sole(broker.multiplier) or 1.0
    quote = now if at_close else candles["open"].to_numpy(float)[1:]
    # A fill at the close is booked in its own candle's return, which is measured from the close before.
    base = np.append(now[:1], now[:-1]) if at_close else now
    fills = np.arange(len(now))[:, None] + (not at_close)
    buy, sell = trade_costs(Feed(candles), broker, fills, np.full(fills.shape, step))
    missed = step * multiplier * (quote - now)
    return Payoffs(multiplier * (close[1:] / now - 1), (buy[:, 0] + missed) / base, (sell[:, 0] - missed) / base)


def rewards(pay: Payoffs, units: Floats, start: int, path: Levels) -> Floats:
    """The reward of each decision of a trader who holds level `start`, and then the levels of `path`."""
    change = np.diff(path, prepend=start)
    return np.asarray(units[path] * pay.move - (change > 0) * pay.buy - (change < 0) * pay.sell)


def find_holes(times: pd.Index) -> Marks:
    """For each candle but the last, whether data is missing after it: for longer than a holiday, and five candles."""
    return np.asarray(times[1:] - times[:-1] > max(_LONGEST_HOLIDAY, 5 * interval_of(times)))


def episode_starts(holes: Marks, length: int) -> Levels:
    """The rows from which `length` decisions follow without a hole."""
    passed = np.cumsum(np.append(0, holes))
    starts = np.flatnonzero(passed[length:] == passed[:-length])
    if not len(starts):
        raise PolicyError(f"too few candles: nowhere do {length + 1} follow each other without a hole, for an episode")
    return starts

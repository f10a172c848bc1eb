"""A trader that ascends the Sharpe ratio of its own returns, after costs.

Its position is `F[t] = tanh(theta . [1, the last returns, F[t-1]])`, between fully short and fully long.
"""

import copy
import math
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.validation import check_whole, is_finite
from tapewalk.engine.feed import SOLE_ASSET
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import PolicyError, SettingError
from tapewalk.indicators import returns
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel
from tapewalk.strategies.ascent import ascend
from tapewalk.strategies.rl.rewards import Payoffs, RewardCosts, find_holes, payoffs
from tapewalk.strategies.rl.trader import one_asset, refuse_shifted_prices

if TYPE_CHECKING:
    from tapewalk.engine.market import Market

_DECISIONS_A_PARAMETER = 10


@routine(inline=True)
def _position(theta: Floats, scaled: Floats, row: int, before: float) -> float:
    total = theta[0]
    for lag in range(len(theta) - 2):
        total += theta[1 + lag] * scaled[row + lag]
    return math.tanh(total + theta[-1] * before)


@kernel
def positions(theta: Floats, scaled: Floats) -> Floats:
    """F for each full window of scaled returns, starting from flat."""
    held = np.empty(max(len(scaled) - len(theta) + 3, 0))
    for row in range(len(held)):
        held[row] = _position(theta, scaled, row, held[row - 1] if row else 0.0)
    return held


@kernel(heavy=True)
def sharpe_and_gradient(theta: Floats, scaled: Floats, pay: Payoffs, fixed: Floats) -> tuple[float, Floats]:
    """The mean of the step returns over their deviation. Row t of `pay` follows the window that starts at `scaled[t]`.

    `fixed` is a cost of each decision, whatever its size.
    """
    size, count = len(theta), len(fixed)
    inputs, slope = np.ones(size), np.zeros(size)  # slope is dF/dtheta, which carries over from step to step
    mean_slope, square_slope = np.zeros(size), np.zeros(size)
    before = mean = square = 0.0
    for row in range(count):
        held = _position(theta, scaled, row, before)
        cost = pay.buy[row] if held > before else -pay.sell[row] if held < before else 0.0
        earned = held * pay.move[row] - (held - before) * cost - fixed[row]
        mean += earned / count
        square += earned * earned / count
        for lag in range(size - 2):
            inputs[1 + lag] = scaled[row + lag]
        inputs[-1] = before
        for index in range(size):
            after = (1 - held * held) * (inputs[index] + theta[-1] * slope[index])
            earned_slope = after * (pay.move[row] - cost) + slope[index] * cost
            mean_slope[index] += earned_slope
            square_slope[index] += earned * earned_slope
            slope[index] = after
        before = held
    variance = square - mean * mean
    if variance <= 0:  # nothing was earned or lost
        return 0.0, np.zeros(size)
    for index in range(size):
        slope[index] = (square * mean_slope[index] - mean * square_slope[index]) / (count * variance**1.5)
    return mean / math.sqrt(variance), slope


class SharpeAscent(Strategy):
    """Holds between `-units` and `units`, and adjusts at every candle. It trains on the candles before `start`."""

    lags: int = 8
    epochs: int = 2000
    rate: float = 0.3
    units: float = 1
    seed: int = 0

    def with_seed(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.seed = seed
        return twin

    def fit(self, candles: pd.DataFrame) -> None:
        one_asset(candles, "SharpeAscent")
        refuse_shifted_prices(self, candles, "SharpeAscent")
        self._check(len(candles))
        changes = returns(candles["close"].to_numpy())[1:]
        self.centre, self.spread = float(changes.mean()), float(changes.std()) or 1.0
        scaled = (changes - self.centre) / self.spread

        holes = find_holes(candles.index)
        pay = payoffs(candles, RewardCosts.of(self.broker, fee_per_order=0), self.units)
        pay = Payoffs(pay.move, pay.buy / self.units, pay.sell / self.units)
        pay = Payoffs(*(np.where(holes, 0, values) for values in pay)).rows(self.lags)
        per_order = self.broker.of_asset("fee_per_order", SOLE_ASSET)
        fixed = per_order / self.units / candles["close"].to_numpy()[self.lags : -1]
        # Not from zeros: a trader who holds nothing has no Sharpe ratio to ascend.
        start = np.random.default_rng(self.seed).normal(0, 0.1, self.lags + 2)
        ascent = ascend(
            lambda theta: sharpe_and_gradient(theta, scaled, pay, fixed), start, rate=self.rate, epochs=self.epochs
        )
        self.theta = tuple(ascent.theta.tolist())
        self.curves = {"training Sharpe, a candle": pd.Series(ascent.rewards).rename_axis("epoch")}

    def prepare(self, candles: pd.DataFrame) -> None:
        scaled = (returns(candles["close"].to_numpy())[1:] - self.centre) / self.spread
        wanted = np.full(len(candles), math.nan)
        wanted[self.lags :] = self.units * positions(np.array(self.theta), scaled)
        self.wanted = wanted

    def on_candle(self, market: "Market") -> None:
        market.target(self.wanted[-1])

    def _check(self, count: int) -> None:
        check_whole("lags", self.lags, 1)
        check_whole("seed", self.seed, 0)
        if not (is_finite(self.units) and self.units > 0):
            raise SettingError(f"units must be a number above 0, not {self.units!r}")
        if count < (needed := self.lags + 1 + _DECISIONS_A_PARAMETER * (self.lags + 2)):
            raise PolicyError(
                f"too few candles to train on: SharpeAscent needs {needed:,} before start (in a spec, split), "
                f"and has {count:,}"
            )

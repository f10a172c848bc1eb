"""The two strategies that a learner has to beat."""

import pandas as pd

from tapewalk.engine.market import Market
from tapewalk.engine.strategy import Strategy
from tapewalk.indicators import sma

_DRIFT = 0.01  # of equity


class BuyAndHold(Strategy):
    """Buy `units` of each asset at its first chance, and keep them. Without `units`, put an equal sum in each.

    The sum of an asset that lists late, or joins the universe late, waits in cash.
    """

    units: float | None = None
    takes_over = True

    def prepare(self, candles: pd.DataFrame) -> None:
        self.count = len(candles["close"].columns) if isinstance(candles.columns, pd.MultiIndex) else 1
        self.is_waiting, self.waiting = [True] * self.count, self.count
        self.first_equity = self.sized_at = 0.0

    def on_candle(self, market: Market) -> None:
        if not self.waiting:
            return
        equity, is_first = market.equity, not self.first_equity
        if is_first:
            self.first_equity = self.sized_at = equity
        # A waiting order asks for a share of equity, so it is placed anew when that is no longer the same sum.
        is_stale = self.units is None and abs(equity / self.sized_at - 1) > _DRIFT
        if is_stale:
            self.sized_at = equity
        for column in range(self.count):
            if self.is_waiting[column]:
                asset = market.assets[column]
                if is_first or ((is_stale or asset.tradable) and not asset.position):
                    if self.units is None:
                        asset.target_weight(self.first_equity / equity / self.count)
                    else:
                        asset.target(self.units)
                if asset.tradable:
                    self.is_waiting[column] = False
                    self.waiting -= 1


class Momentum(Strategy):
    """Hold `units` while the close is above its mean over `period` candles, the present one included; else nothing.

    Without `units`, go all in.
    """

    period: int = 30
    units: float | None = None

    def prepare(self, candles: pd.DataFrame) -> None:
        self.average = sma(candles["close"], self.period)

    def on_candle(self, market: Market) -> None:
        rising = market.close[-1] > self.average[-1]
        if self.units is None:
            market.target_weight(1.0 if rising else 0.0)
        else:
            market.target(self.units if rising else 0.0)

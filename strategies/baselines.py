"""The two strategies that a learner has to beat."""

import pandas as pd

from tapewalk.engine.market import Market
from tapewalk.engine.strategy import Strategy
from tapewalk.indicators import sma


class BuyAndHold(Strategy):
    """Buy `units` of each asset at its first chance, and keep them. Without `units`, share all equity out equally."""

    units: float | None = None
    takes_over = True

    def prepare(self, candles: pd.DataFrame) -> None:
        count = len(candles["close"].columns) if isinstance(candles.columns, pd.MultiIndex) else 1
        self.size, self.share = (0.0, 1 / count) if self.units is None else (float(self.units), 0.0)
        self.ordered = False

    def on_candle(self, market: Market) -> None:
        if not self.ordered:
            self.ordered = True
            for asset in market.assets:
                if self.share:
                    asset.target_weight(self.share)
                else:
                    asset.target(self.size)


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

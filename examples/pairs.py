"""Bet that the ratio of two prices returns to its mean: long the cheap one, short the dear one."""

import numpy as np
import pandas as pd

from tapewalk import Market, Strategy
from tapewalk.indicators import zscore


class Pairs(Strategy):
    first: str = "XOM"
    second: str = "CVX"
    period: int = 60
    enter: float = 2
    leave: float = 0.5

    def prepare(self, candles: pd.DataFrame) -> None:
        self.stretch = zscore(np.log(candles.close[self.first] / candles.close[self.second]), self.period)

    def on_candle(self, market: Market) -> None:
        one, other, stretch = market.assets[self.first], market.assets[self.second], self.stretch[-1]
        if one.position == 0 and abs(stretch) > self.enter:
            side = -1 if stretch > 0 else 1
            one.target_weight(0.5 * side)
            other.target_weight(-0.5 * side)
        elif abs(stretch) < self.leave:
            one.target(0)
            other.target(0)

"""Each month, hold the five assets that rose most over the last half year, in equal weights."""

import pandas as pd

from tapewalk import Market, Strategy
from tapewalk.indicators import returns, top


class TopMomentum(Strategy):
    lookback: int = 126
    count: int = 5

    def prepare(self, candles: pd.DataFrame) -> None:
        self.momentum = returns(candles.close, self.lookback)

    def on_candle(self, market: Market) -> None:
        if market.new_month:
            for asset in market.assets:
                asset.target(0)
            for column in top(market, self.momentum[-1], self.count):
                market.assets[column].target_weight(1 / self.count)  # replaces the target of 0

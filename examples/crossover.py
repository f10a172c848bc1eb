"""Long while a fast average is above a slow one."""

import pandas as pd

from tapewalk import Market, Strategy
from tapewalk.indicators import crossed_above, crossed_below, sma


class Crossover(Strategy):
    fast: int = 20
    slow: int = 100

    def prepare(self, candles: pd.DataFrame) -> None:
        self.fast_average = sma(candles.close, self.fast)
        self.slow_average = sma(candles.close, self.slow)

    def on_candle(self, market: Market) -> None:
        if crossed_above(self.fast_average, self.slow_average):
            market.target_weight(1)
        elif crossed_below(self.fast_average, self.slow_average):
            market.target_weight(0)

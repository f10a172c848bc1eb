"""Buy an oversold dip while the daily trend is up, with a stop; sell when the RSI has recovered."""

import pandas as pd

from tapewalk import Market, Strategy
from tapewalk.data import slower
from tapewalk.indicators import rsi, sma


class RsiReversion(Strategy):
    period: int = 14
    oversold: float = 30
    recovered: float = 55
    stop: float = 0.03

    def prepare(self, candles: pd.DataFrame) -> None:
        self.rsi = rsi(candles.close, self.period)
        self.trend = slower(candles, "1d", lambda daily: sma(daily.close, 20))

    def on_candle(self, market: Market) -> None:
        if market.position == 0 and self.rsi[-1] < self.oversold and market.close[-1] > self.trend[-1]:
            market.target_weight(1)
            market.set_exits(stop_loss_pct=self.stop)
        elif market.position > 0 and self.rsi[-1] > self.recovered:
            market.target(0)

from tapewalk import Strategy
from tapewalk.indicators import sma


class Guarded(Strategy):
    period: int = 10

    def prepare(self, candles):
        self.average = sma(candles.close, self.period)

    def on_candle(self, market):
        for asset in market.assets:
            if not asset.position and asset.close[-1] > self.average[-1, asset.column]:
                asset.buy(300, stop_loss_pct=0.03, take_profit_pct=0.05)

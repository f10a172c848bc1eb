"""Trade the first break of the day's opening range, either way, and be flat by the close."""

from tapewalk import Market, Strategy


class OpeningRange(Strategy):
    candles: int = 4  # that make the range
    share: float = 0.5  # of equity

    def __init__(self, **parameters: float) -> None:
        super().__init__(**parameters)
        self.today = 0

    def on_candle(self, market: Market) -> None:
        self.today = 1 if market.new_day else self.today + 1
        if market.candles_left == 1:  # an at_close order fills at the next close, the day's last
            market.cancel_all()
            if market.position > 0:
                market.sell(market.position, at_close=True)
            elif market.position < 0:
                market.buy(-market.position, at_close=True)
        elif self.today == self.candles and market.candles_left > 1:
            high, low = market.high[-self.candles :].max(), market.low[-self.candles :].min()
            if high > low:
                units = self.share * market.equity / high
                long = market.buy(units, stop=high, stop_loss=low)
                market.sell(units, stop=low, stop_loss=high, oco=long)

"""The Turtles' breakout, long only: enter on a new high, add every half ATR, and trail a stop two ATRs behind."""

import pandas as pd

from tapewalk import Fill, Market, Strategy
from tapewalk.indicators import atr, rolling_max, rolling_min


class Turtle(Strategy):
    entry: int = 55
    exit: int = 20
    risk: float = 0.01  # of equity, for a move of one ATR in one unit
    most_units: int = 4

    def prepare(self, candles: pd.DataFrame) -> None:
        self.breakout = rolling_max(candles.high, self.entry)
        self.breakdown = rolling_min(candles.low, self.exit)
        self.atr = atr(candles.high, candles.low, candles.close, 20)
        self.warmup = max(self.entry, self.exit, 20)
        self.units, self.last_entry = 0, 0.0

    def on_fill(self, market: Market, fill: Fill) -> None:
        self.units = self.units + 1 if fill.position > 0 else 0
        self.last_entry = fill.price

    def on_candle(self, market: Market) -> None:
        step = self.atr[-1]
        if market.position > 0:
            market.set_exits(stop_loss=max(self.last_entry - 2 * step, self.breakdown[-1]))
        level = self.last_entry + step / 2 if market.position > 0 else self.breakout[-1]
        if self.units < self.most_units and 0 < 2 * step < level:
            size = market.equity * min(self.risk / step, 0.9 / self.most_units / level)
            market.buy(size, stop=level, stop_loss=level - 2 * step, expires=1)

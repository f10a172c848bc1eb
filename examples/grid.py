"""A ladder of bids below the first close. Each that fills is offered one rung higher, and bid again once sold."""

import numpy as np
import pandas as pd

from tapewalk import Fill, Market, Strategy


class Grid(Strategy):
    rungs: int = 10
    spacing: float = 0.01

    def prepare(self, candles: pd.DataFrame) -> None:
        self.orders = np.zeros(self.rungs, np.int64)  # each rung's open order
        self.top = self.units = 0.0

    def price(self, rung: int) -> float:
        return self.top * (1 - self.spacing) ** (rung + 1)

    def on_fill(self, market: Market, fill: Fill) -> None:
        for rung in range(self.rungs):
            if self.orders[rung] == fill.order and market.status(fill.order) == "filled":
                if fill.units > 0:
                    self.orders[rung] = market.sell(self.units, limit=self.price(rung - 1))
                else:
                    self.orders[rung] = market.buy(self.units, limit=self.price(rung))

    def on_candle(self, market: Market) -> None:
        if self.top == 0:
            self.top = market.close[-1]
            self.units = 0.9 * market.equity / self.rungs / self.top
            for rung in range(self.rungs):
                self.orders[rung] = market.buy(self.units, limit=self.price(rung))

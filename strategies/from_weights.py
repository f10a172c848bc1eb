"""A portfolio that follows a table of weights."""

import numpy as np
import pandas as pd

from tapewalk.engine.market import Market
from tapewalk.engine.strategy import Strategy, causal
from tapewalk.strategies.dated_tables import Table, rows_of


class FromWeights(Strategy):
    """Trade to each row of `weights` once, at the first close at which it shows. A missing weight is 0.

    `weights` has a row for each time and a column for each asset, or a row for each time and asset; it may be a file.
    A position within `tolerance` of its weight is left alone. `sparse` says that rows fewer than the candles are
    each stamped with the candle at whose close they are known.
    """

    weights: Table | None = None
    tolerance: float = 0.0
    sparse: bool = False
    takes_over = True

    @causal
    def prepare(self, candles: pd.DataFrame) -> None:
        shown, values, _ = rows_of(self.weights, "weights", candles, self.sparse)
        self.weights = None
        self.targets = np.zeros((len(candles), values.shape[1]))
        self.targets[shown] = values  # of several rows at one close, the last stands
        self.latest = np.full(len(candles), -1.0)
        self.latest[shown] = shown
        np.maximum.accumulate(self.latest, out=self.latest)
        self.followed = -1

    def on_candle(self, market: Market) -> None:
        latest = int(self.latest[-1])
        if latest != self.followed:  # a run that starts between two rows takes up the earlier one
            self.followed = latest
            targets = self.targets[latest - market.index - 1]
            for asset in market.assets:
                weight = targets[asset.column]
                asset.target_weight(weight, self.tolerance if weight else 0.0)

"""Trading from a table of choices, which is how any model of the ladder of holdings runs in the compiled loop."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tapewalk.engine.strategy import Strategy
from tapewalk.errors import PolicyError
from tapewalk.strategies.rl.network import Levels
from tapewalk.strategies.rl.task import Ladder

if TYPE_CHECKING:
    from tapewalk.engine.market import Market


def one_asset(candles: pd.DataFrame, who: str) -> None:
    if isinstance(candles.columns, pd.MultiIndex):
        raise PolicyError(f"{who} trades one asset: pass its candles, not a portfolio")


class LadderTrader(Strategy):
    """Waits for its indicators, decides first as if it held the middle level, and then from the position it has."""

    def follow(self, chosen: Levels, ladder: Ladder, first: int) -> None:
        """In `prepare`: from row `first` on, go from each level to the one that `chosen` has for that row and level."""
        lot = self.broker.lot
        if isinstance(lot, int | float) and not np.allclose(ladder.units / lot, np.round(ladder.units / lot)):
            raise PolicyError(
                f"holdings from {ladder.lowest:g} in steps of {ladder.step:g} are not whole lots of {lot:g}"
            )
        wanted = ladder.units[chosen]
        wanted[:first] = math.nan
        self._wanted = wanted
        self._lowest, self._step = float(ladder.lowest), float(ladder.step)
        self._middle, self._top = ladder.middle, len(ladder.units) - 1
        self._entered = False

    def on_candle(self, market: "Market") -> None:
        level = self._middle
        if self._entered:
            level = min(max(round((market.position - self._lowest) / self._step), 0), self._top)
        units = self._wanted[-1, level]
        if not math.isnan(units):
            self._entered = True
            market.target(units)

"""A trend rule with nothing learned, which a learner on a portfolio has to beat."""

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.validation import is_whole
from tapewalk.engine.strategy import causal
from tapewalk.errors import SettingError
from tapewalk.strategies.rl.features import direction
from tapewalk.strategies.rl.panel import Panel
from tapewalk.strategies.rl.sizing import Sizing, WeightTrader


class Trend(WeightTrader):
    """Hold each asset by the mean sign of its returns over `periods`, scaled to its part of a yearly `volatility`.

    It decides at the close of each `every`, and `periods` count those. Unless `short` is set, it is flat in an asset
    while the mean is negative. A position within `tolerance` of its weight is left alone.
    """

    periods: tuple[int, ...] = (10, 20, 40, 80, 160)
    volatility: float = Sizing.volatility
    short: bool = False
    every: str = Sizing.every
    tolerance: float = 0.0

    @causal
    def prepare(self, candles: pd.DataFrame) -> None:
        periods = self.periods
        if not (isinstance(periods, list | tuple) and periods and all(is_whole(each, 1) for each in periods)):
            raise SettingError(f"periods must be a list of whole numbers above 0, such as [20, 80], not {periods!r}")

        def mean_sign(close: Floats) -> Floats:  # a period that is longer than an asset's history counts as 0
            return np.asarray(np.nan_to_num([direction(close, period) for period in periods]).mean(axis=0))

        def signals(panel: Panel) -> Floats:
            return panel.by_asset(lambda rows, column: mean_sign(panel.price[rows, column]))

        self.follow_signals(candles, Sizing(self.volatility, self.short, self.every), signals, self.tolerance)

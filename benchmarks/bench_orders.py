"""What detail, ladders of exits and real instruments cost, beside our own runs without them."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import compare
from workloads import CASH, FEE, Bracket, Momentum, random_walk

from tapewalk import Strategy, backtest
from tapewalk.data import resample, synthetic_candles
from tapewalk.indicators import crossed_above
from tapewalk.reports import MAIN_FIGURES


class HourlyBracket(Strategy):
    every: int = 1  # candles an hour
    width: float = 0.003

    def on_candle(self, market):
        if market.position == 0 and market.index % self.every == self.every - 1:
            market.buy(1, stop_loss_pct=self.width, take_profit_pct=self.width)


class ScaledOut(Bracket):
    def on_candle(self, market):
        if market.position == 0 and crossed_above(self.fast, self.slow):
            market.buy(4, stop_loss_pct=0.02)
            market.sell(2, limit=market.close[-1] * 1.02, reduce_only=True)
            market.sell(2, limit=market.close[-1] * 1.04, reduce_only=True)


def run(strategy, candles, **settings):
    result = backtest(strategy, candles, cash=CASH, fee=FEE, **settings)
    for name in MAIN_FIGURES:
        result.stats[name]
    return result


def rows():
    warnings.simplefilter("ignore")
    minutes = synthetic_candles(525_600, seed=0, price=1000, interval="1m")
    hours = resample(minutes, "1h")
    for name, width in (("a trade most hours", 0.003), ("a trade every few days", 0.03)):
        ours = partial(run, HourlyBracket(1, width), hours, detail=minutes)
        fine = partial(run, HourlyBracket(60, width), minutes)
        if not np.array_equal(ours().fills.price, fine().fills.price):
            raise AssertionError("the run with detail and the run on the minutes do not do the same work")
        yield compare(f"Hours with minutes as detail, {name}", "a year", ours, {"our run on the minutes": fine}, 1)

    candles = random_walk(1_000_000)
    plain = {"our run without": partial(run, Momentum(), candles)}
    yield compare(
        "Two reduce-only targets",
        "1M",
        partial(run, ScaledOut(), candles),
        {"our bracket": partial(run, Bracket(), candles)},
    )
    yield compare("Momentum on a future", "1M", partial(run, Momentum(), candles, multiplier=50, margin=500), plain)
    euros = {"EUR": pd.Series(1.1, candles.index[::96])}
    yield compare("Momentum in euros", "1M", partial(run, Momentum(), candles, currency="EUR", fx=euros), plain)

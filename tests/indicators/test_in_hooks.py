"""The signal helpers inside real backtests."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import Strategy, TapewalkError, backtest
from tapewalk.indicators import bottom, crossed_above, crossed_below, crossings, returns, sma, top

from support import both_ways


def candles(closes, first=0):
    times = pd.date_range("2024", periods=first + len(closes), tz="UTC")[first:]
    return pd.DataFrame(dict.fromkeys(["open", "high", "low", "close", "volume"], closes), times, dtype=float)


def walk(seed):
    return candles(100 + np.random.default_rng(seed).normal(size=200).cumsum())


class Crosses(Strategy):
    level: int = 100

    def prepare(self, candles):
        self.average = sma(candles.close, 5)

    def on_candle(self, market):
        market.record("average", crossed_above(market.close, self.average) - crossed_below(market.close, self.average))
        market.record("level", crossed_above(market.close, self.level) - crossed_above(100.0, market.close))


@both_ways
def test_crosses_of_a_series_and_a_level(compiled):
    data = walk(0)
    seen = backtest(Crosses(), data, cash=1000, compiled=compiled).series
    assert seen["level"].any()
    assert seen["level"].tolist() == crossings(data.close, 100).tolist()
    assert seen["average"].tolist() == crossings(data.close, sma(data.close, 5)).tolist()


class CrossesOfAnAsset(Strategy):
    def prepare(self, candles):
        self.average = sma(candles.close, 5)

    def on_candle(self, market):
        close = market.assets[1].close
        market.record("cross", crossed_above(close, self.average, 1) - crossed_below(close, self.average, column=1))


@both_ways
def test_an_assets_close_crosses_its_column(compiled):
    data = {"A": walk(0), "B": walk(1)}
    seen = backtest(CrossesOfAnAsset(), data, cash=1000, compiled=compiled).series["cross"]
    assert seen.tolist() == crossings(data["B"].close, sma(data["B"].close, 5)).tolist()


class LongShort(Strategy):
    def prepare(self, candles):
        self.score = returns(candles.close).ffill()

    def on_candle(self, market):
        if market.index == 2:
            for asset in top(market, self.score[-1], 2):
                market.assets[asset].buy(1)
            for asset in bottom(market, self.score[-1], 1):
                market.assets[asset].sell(1)


@both_ways
@pytest.mark.parametrize("step", [1, -1])
def test_rankings_skip_the_unlisted_and_the_halted_and_break_ties_by_name(compiled, step):
    data = {
        "BEST": candles([10, 10, 13, 13]),
        "HALTED": candles([10, 20, 20, 20]).drop("2024-01-03"),
        "NEW": candles([10, 10], first=2),
        "TIED_A": candles([10, 10, 11, 11]),
        "TIED_B": candles([10, 10, 11, 11]),
        "WORST": candles([10, 10, 9, 9]),
    }
    fills = backtest(LongShort(), dict(list(data.items())[::step]), cash=1000, compiled=compiled).fills
    assert dict(zip(fills.asset, fills.units, strict=True)) == {"BEST": 1, "TIED_A": 1, "WORST": -1}


class ForgetsTheColumn(CrossesOfAnAsset):
    def on_candle(self, market):
        if crossed_above(self.average, 100):
            market.assets[0].buy(1)


@both_ways
def test_a_forgotten_column_is_named(compiled):
    with pytest.raises(TapewalkError, match="column per asset"):
        backtest(ForgetsTheColumn(), {"A": walk(0), "B": walk(1)}, cash=1000, compiled=compiled)


@both_ways
def test_whole_data_is_refused(compiled):
    class CrossesAWindow(Strategy):
        def on_candle(self, market):
            crossed_above(market.close[-2:], 2)

    with pytest.raises(TapewalkError, match="use crossings"):
        backtest(CrossesAWindow(), walk(0), compiled=compiled)

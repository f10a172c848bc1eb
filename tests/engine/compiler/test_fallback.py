"""What cannot compile, or would give another answer compiled, runs as plain Python and says why."""

import random

import numpy as np
import pandas as pd
import pytest

from tapewalk import CompileError, Strategy, TapewalkWarning, backtest
from tapewalk.data import synthetic_candles

CANDLES = synthetic_candles(400, seed=3, price=100)


class UsesDict(Strategy):
    def prepare(self, candles):
        self.sizes = {"a": 2}

    def on_candle(self, market):
        market.target(self.sizes["a"])


class UsesPandas(Strategy):
    def on_candle(self, market):
        market.target(len(pd.Series(market.close[-2:])))


class UsesRandom(Strategy):
    def on_candle(self, market):
        market.target(random.choice((2, 2)))


class UsesList(Strategy):
    seen = [1.0]  # noqa: RUF012

    def on_candle(self, market):
        self.seen.append(1.0)
        market.target(2 if len(self.seen) == market.index + 2 else 0)


class UsesTry(Strategy):
    def on_candle(self, market):
        try:
            market.target(2)
        except ValueError:
            market.target(0)


class Overflows(Strategy):
    power = 1

    def on_candle(self, market):
        self.power *= 3
        market.target(2 if self.power > 0 else 0)


class MixesAList(Strategy):
    def on_candle(self, market):
        sizes = [0, 0]
        sizes[0] = 0.5
        market.target(sizes[0] * 4)


class AddsInPlace(Strategy):
    def on_candle(self, market):
        ones = np.ones(3)
        ones[1:] += ones[:-1]
        market.target(ones[2])


class AddsNumpyBooleans(Strategy):
    def on_candle(self, market):
        window = market.close[-1:]
        market.target(1 + ((window[0] > 0) + (window[0] > 0)))


class AddsAHelpersBooleans(Strategy):
    def is_priced(self, market):
        return market.close[-1:].mean() > 0

    def on_candle(self, market):
        market.target(1 + (self.is_priced(market) + self.is_priced(market)))


class UsesGenerator(Strategy):
    def on_candle(self, market):
        market.target(sum(1 for _ in range(2)))


class DividesANumpyZero(Strategy):
    zero = np.float64(0)

    def on_candle(self, market):
        market.target(min(2, 1 / self.zero))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        (UsesDict, r"line \d+: self.sizes is a dict \(`market.target"),
        (UsesPandas, r"line \d+: it calls Series"),
        (UsesRandom, "random numbers"),
        (UsesList, r"line \d+: Numba does not support .append"),
        (UsesTry, "a try or a with"),
        (Overflows, "an integer beyond 64 bits"),
        (MixesAList, "several types"),
        (AddsInPlace, "may overlap"),
        (AddsNumpyBooleans, "write int"),
        (AddsAHelpersBooleans, "write int"),
        (UsesGenerator, "a list comprehension would compile"),
        (DividesANumpyZero, "division by zero"),
    ],
)
def test_what_cannot_compile_runs_as_python_with_one_short_notice(strategy, words):
    for _ in range(2):
        with pytest.warns(TapewalkWarning, match=words) as caught:
            result = backtest(strategy(), CANDLES)
        (notice,) = [each for each in caught if each.category is TapewalkWarning]
        assert (notice.filename, len(str(notice.message)) < 300) == (__file__, True)
        assert (result.compiled, result.position.iloc[1:].eq(2).all()) == (False, True)
    with pytest.raises(CompileError, match=words):
        backtest(strategy(), CANDLES, compiled=True)

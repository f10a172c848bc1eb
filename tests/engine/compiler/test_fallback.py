"""What does not compile, or meets what only Python can do, runs as plain Python and says where and why."""

import inspect
import logging
import random

import numpy as np
import pandas as pd
import pytest

from tapewalk import CompileError, Strategy, TapewalkWarning, backtest
from tapewalk.data import synthetic_candles
from tapewalk.engine.compiler import rules

CANDLES = synthetic_candles(400, seed=3, price=100)
COUNT = 0


class UsesPandas(Strategy):
    def on_candle(self, market):
        window = market.close[-2:]
        market.target(len(pd.Series(window)))  # here


class UsesRandom(Strategy):
    def on_candle(self, market):
        market.target(random.choice((2, 2)))  # here


class UsesAModel(Strategy):
    def prepare(self, candles):
        self.model = np.polynomial.Polynomial([2])

    def size(self):
        return self.model(0)  # here

    def on_candle(self, market):
        market.target(self.size())


class UsesWith(Strategy):
    def on_candle(self, market):
        market.target(2)
        with np.errstate(all="ignore"):  # here
            pass


class SetsAGlobal(Strategy):
    def on_candle(self, market):
        global COUNT
        COUNT = 2  # here
        market.target(COUNT)


class Recurses(Strategy):
    def size(self, depth):
        return 1 + self.size(depth - 1) if depth else 0  # here

    def on_candle(self, market):
        market.target(self.size(2 + 0 * market.index))


class LoopsOverASet(Strategy):
    def on_candle(self, market):
        sizes = {2 + 0 * market.index}
        for size in sizes:  # here
            market.target(size)


class Overflows(Strategy):
    power = 1

    def on_candle(self, market):
        self.power *= 3  # here
        market.target(2 if self.power > 0 else 0)


class Catches(Strategy):
    def on_candle(self, market):
        try:
            market.target(2 + 0 / (market.index - 7))  # here
        except ZeroDivisionError:
            market.target(2)


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        (UsesPandas, "it calls Series"),
        (UsesRandom, "it calls choice"),
        (UsesAModel, "it calls a Polynomial"),
        (UsesWith, "it calls errstate"),
        (SetsAGlobal, "an assignment to a global"),
        (Recurses, "it is recursive"),
        (LoopsOverASet, r"a loop with \(set\)"),
        (Overflows, "an integer beyond 64 bits.*2024-01-01 09:45"),
        (Catches, "division by zero.*2024-01-01 01:45"),
    ],
)
def test_one_short_notice_names_the_line(strategy, words):
    lines, first = inspect.getsourcelines(strategy)
    line = first + next(row for row, text in enumerate(lines) if text.endswith("# here\n"))
    with pytest.raises(CompileError, match=f"test_fallback.py, line {line}: .*{words}"):
        backtest(strategy(), CANDLES, compiled=True)
    for _ in range(2):
        with pytest.warns(TapewalkWarning, match=f"line {line}: .*{words}") as caught:
            result = backtest(strategy(), CANDLES)
        (notice,) = [each for each in caught if each.category is TapewalkWarning]
        assert (notice.filename, len(str(notice.message)) < 300) == (__file__, True)
        assert (result.compiled, result.position.iloc[1:].eq(2).all()) == (False, True)


@pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")
@pytest.mark.parametrize("stop", [5, 25_000, None], ids=["while checked", "later", "never"])
def test_each_line_is_printed_and_logged_once_wherever_python_takes_over(stop, capsys, caplog):
    logger, seen = logging.getLogger("my strategy"), []

    class Talks(Strategy):
        def on_candle(self, market):
            if market.index % 10_000 == 1:
                print("row", market.index, sep=": ")
                logger.warning("row %d", market.index)
                logger.debug("never %s", f"{market.close[-1]:.2f}")
                seen.append(market.index)
            if market.index == stop:
                market.record("large", 2 ** (market.index * 0 + 70))

    backtest(Talks(), synthetic_candles(30_002))
    rows = [1, 10_001, 20_001, 30_001]
    assert capsys.readouterr().out == "".join(f"row: {row}\n" for row in rows)
    assert [(each.getMessage(), each.funcName) for each in caplog.records] == [(f"row {r}", "on_candle") for r in rows]


@pytest.mark.parametrize("where", ["orders", "records", "state"])
def test_a_bug_of_ours_is_caught_on_the_first_candles(where, monkeypatch):
    def size():
        return 2

    def wrongly(emitter):
        return emitter.constant(3)

    class Honest(Strategy):
        def on_candle(self, market):
            if where == "orders":
                market.buy(size(), limit=1)
            elif where == "records":
                market.record("size", size())
            else:
                self.sizes = [(size(),)]

    monkeypatch.setitem(rules.RULES, size, [])
    rules.emits(size)(wrongly)
    for _ in range(2):
        with pytest.warns(TapewalkWarning, match=f"{where} differed from Python's; this is a bug in Tapewalk"):
            result = backtest(Honest(), synthetic_candles(20_500))
        assert not result.compiled
        assert where != "state" or result.strategy.sizes == [(2,)]
        assert where != "records" or result.recorded["size"].eq(2).all()

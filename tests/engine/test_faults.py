"""A mistake in a hook reaches its author with the line and the candle."""

import _thread
import inspect
import math
import signal
import threading

import numpy as np
import pytest

from tapewalk import LookAheadError, OrderError, Strategy, StrategyError, TapewalkWarning, backtest
from tapewalk.data import synthetic_candles
from tapewalk.testing import candle_table

from support import both_ways

CANDLES = candle_table(100, 101, 102, 103)


class Faulty(Strategy):
    case: int = 0

    def prepare(self, candles):
        self.state = np.zeros(2)

    def on_candle(self, market):
        if market.index != 2:
            return
        missing = market.close[-9]
        if self.case == 100:
            later = 1
        if self.case == 0:
            market.buy(missing)  # 0
        if self.case == 1:
            market.sell(-1)  # 1
        if self.case == 2:
            market.buy(1, limit=math.inf)  # 2
        if self.case == 3:
            market.buy(1, stop_loss=missing)  # 3
        if self.case == 4:
            market.target_weight(missing)  # 4
        if self.case == 5:
            market.assets["AAPL"].buy(1)  # 5
        if self.case == 6:
            market.buy(1, stop_loss_pct=2)  # 6
        if self.case == 7:
            market.cancel(99)  # 7
        if self.case == 8:
            market.target(market.close[0])  # 8
        if self.case == 9:
            market.target(market.close[0:].sum())  # 9
        if self.case == 10:
            market.target(1 / market.position)  # 10
        if self.case == 11:
            market.target(int(missing))  # 11
        if self.case == 12:
            self.state[market.index] = 1  # 12
        if self.case == 13:
            market.target(math.log(market.position))  # 13
        if self.case == 14:
            market.target(later)  # 14
        if self.case == 15:
            market.target(self.misspelt)  # 15
        if self.case == 16:
            raise ValueError("my own")  # 16
        if self.case == 17:
            market.assets[1].buy(1)  # 17
        if self.case == 18:
            market.target(market.close[-2:1].sum())  # 18


CASES = [
    *[(OrderError, words) for words in ("not nan", "not -1", "limit", "stop_loss", "finite", "no asset 'AAPL'")],
    *[
        (OrderError, "0.02 is 2%"),
        (OrderError, "id 99"),
        (LookAheadError, r"\[-1\] is now"),
        (LookAheadError, "is now"),
    ],
    *[(ZeroDivisionError, "by zero"), (ValueError, "NaN"), (IndexError, "out of bounds"), (ValueError, "ValueError")],
    *[(UnboundLocalError, "later"), (AttributeError, "misspelt"), (ValueError, "my own"), (OrderError, "no asset 1")],
    (LookAheadError, "1 is refused"),
]


@both_ways
@pytest.mark.parametrize(("case", "expected"), list(enumerate(CASES)))
def test_an_error_names_the_line_and_the_candle(case, expected, compiled):
    lines, first = inspect.getsourcelines(Faulty)
    line = first + next(row for row, text in enumerate(lines) if text.endswith(f"# {case}\n"))
    with pytest.raises(expected[0], match=expected[1]) as caught:
        backtest(Faulty(case), CANDLES, compiled=compiled)
    assert isinstance(caught.value, StrategyError)
    assert f"2024-01-03 00:00:00+00:00, in test_faults.py, line {line}:" in str(caught.value)
    assert len(str(caught.value)) < 400


def test_an_error_in_prepare_names_its_line():
    class Broken(Faulty):
        def prepare(self, candles):
            self.average = candles["Close"]

    with pytest.raises(StrategyError, match=r'(?s)KeyError.*Broken.prepare.*self.average = candles\["Close"\]'):
        backtest(Broken(), CANDLES)


def test_a_portfolio_needs_to_be_told_which_asset():
    class Vague(Strategy):
        def on_candle(self, market):
            market.target(market.close[-1])

    with pytest.raises(StrategyError, match="say which"):
        backtest(Vague(), {"A": CANDLES, "B": CANDLES})


def test_what_is_not_a_strategy_is_named():
    with pytest.raises(StrategyError, match=r"not its class: Faulty\(\)"):
        backtest(Faulty, CANDLES)
    with pytest.raises(StrategyError, match="must define on_candle"):
        backtest(type("Empty", (Strategy,), {})(), CANDLES)


def test_rejections_are_announced_once():
    class Greedy(Strategy):
        def on_candle(self, market):
            market.buy(1e9)

    with pytest.warns(TapewalkWarning, match="3 orders were rejected") as caught:
        backtest(Greedy(), CANDLES)
    assert len(caught) == 1


class Spins(Strategy):
    turns: int = 0

    def on_candle(self, market):
        x, turn = 1.0, 0
        while turn != self.turns:
            x, turn = math.sin(x) + 1, turn + 1
        market.record("x", x)


@pytest.mark.parametrize("turns", [-1, 10_000], ids=["an endless hook", "a slow hook"])
def test_ctrl_c_stops_compiled_hooks(turns):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits none
    candles = synthetic_candles(2_000_000)  # minutes of work, or more
    backtest(Spins(), candles[:10], compiled=True)
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        backtest(Spins(turns), candles, compiled=True)


def test_a_fit_that_learns_nan_from_no_candles_is_an_error():
    class Learns(Strategy):
        def fit(self, candles):
            self.limit = candles.close.mean()

        def on_candle(self, market):
            market.target(market.close[-1] > self.limit)

    with pytest.raises(StrategyError, match=r"NaN for self\.limit.*no `start`"):
        backtest(Learns(), synthetic_candles(400, seed=3, price=100))
    assert backtest(Learns(), candle_table(1, 3, 5, 7), start=2, compiled=False).strategy.limit == 2

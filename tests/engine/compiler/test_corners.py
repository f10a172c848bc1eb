"""Where a compiler of numbers would differ from Python, compiled hooks give Python's answer or Python's error."""

import enum
import gc
import weakref
from collections import deque

import numpy as np
import pandas as pd
import pytest

from tapewalk import Strategy, StrategyError, backtest
from tapewalk.data import synthetic_candles
from tapewalk.engine.compiler import hooks
from tapewalk.indicators import sma
from tapewalk.testing import candle_table

import fuzzing
import published
from differential import Lot
from support import both_ways

CANDLES = synthetic_candles(400, seed=3, price=100)
pytestmark = pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")


class Side(enum.Enum):
    LONG = 1


def later_run(strategy, candles=CANDLES, **settings):
    """One that is neither plain for being the first, nor checked against Python for being the first compiled."""
    for _ in range(3):
        result = backtest(strategy, candles, **settings)
    assert "bug" not in result.fallback_reason
    return result


def hook(on_candle, **attributes):
    return type("Hook", (Strategy,), {"on_candle": on_candle, **attributes})()


@pytest.mark.parametrize(
    ("flat", "long", "is_flat", "compiles"),
    [
        (None, "long", lambda side: side != "long", True),
        (None, Side.LONG, lambda side: side is not Side.LONG, True),
        (None, True, lambda side: side is not True, True),
        (np.nan, 1.0, lambda side: side is np.nan, False),
    ],
)
def test_a_marker_that_starts_as_none_buys_once_for_each_crossing(flat, long, is_flat, compiles):
    class Marks(Strategy):
        def prepare(self, candles):
            self.average, self.side = sma(candles.close, 20), flat

        def on_candle(self, market):
            if not market.close[-1] > self.average[-1]:
                self.side = flat
            elif is_flat(self.side):
                self.side = long
                market.buy(1)

    above = CANDLES.close > CANDLES.close.rolling(20).mean()
    result = later_run(Marks())
    assert (result.fill_count, result.compiled) == ((above & ~above.shift(fill_value=False))[:-1].sum(), compiles)


SCORES = [2.0, np.nan, 3.0, 1.0, 3.0]


@pytest.mark.parametrize(
    "pick",
    [
        lambda scores: sorted([(score, column) for column, score in enumerate(scores)], reverse=True)[0][1],
        lambda scores: max((score, column) for column, score in enumerate(scores[1:]))[1],
        lambda scores: np.argpartition(np.array(scores), -2)[-2],
        lambda scores: np.argsort(np.array(scores))[-2],
        lambda scores: (scores[0], scores[2]) == [2.0, 3.0],
        lambda scores: isinstance(scores, list),
    ],
)
def test_rankings_with_nans_and_ties_and_the_classes_of_lists_are_pythons(pick):
    result = later_run(hook(lambda self, market: market.record("x", pick(self.scores)), scores=SCORES))
    assert (set(result.recorded["x"]), result.compiled) == ({pick(SCORES)}, True)


def store_nan(market):
    np.zeros(3, np.int64)[0] = market.close[-100_000]


def normalise_in_place(market):
    window = np.ascontiguousarray(market.close[-10:])
    window /= window[0]


def write_through_a_view(market):
    np.asarray(market.close[-10:])[::-1].T[0] = 0


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda market: market.close[-5:][market.close[-4:] > 0], IndexError),
        (lambda market: sum(range(2.5)), TypeError),
        (store_nan, ValueError),
        (normalise_in_place, ValueError),
        (write_through_a_view, ValueError),
        (lambda market: np.cumsum(market.close[-3:], out=market.close[-3:]), ValueError),
        (lambda market: market.close[-3:].sort(), ValueError),
        (lambda market: market.close[-3:].fill(0), ValueError),
    ],
)
def test_pythons_errors_are_raised_and_the_candles_are_never_written_to(mistake, error):
    candles = synthetic_candles(21_000)
    before = candles.copy()
    strategy = hook(lambda self, market: market.index > 20_500 and mistake(market))
    with pytest.raises(error) as caught:
        backtest(strategy, candles)
    assert isinstance(caught.value, StrategyError)
    pd.testing.assert_frame_equal(candles, before, check_exact=True)


def test_writes_to_a_default_argument_and_to_a_global_are_kept():
    table = np.zeros(1)

    def count(calls=np.zeros(1)):  # noqa: B008
        calls[0] += 1

    class Writes(Strategy):
        def prepare(self, candles):
            self.table = table

        def on_candle(self, market):
            count()
            self.table[0] += 2
            market.record("seen", table[0])

    result = later_run(Writes(), check=False)
    assert (count.__defaults__[0][0], table[0], result.recorded["seen"].iloc[-1]) == (1200, 2400, 2400)
    assert result.compiled


def test_a_global_is_written_once_a_candle_when_python_takes_over_midway():
    rows = []

    def on_candle(self, market):
        rows.append(market.index)
        market.record("x", 2 ** (70 if market.index == 20_500 else 1))

    result = backtest(hook(on_candle), synthetic_candles(21_000), check=False)
    assert (rows, result.compiled) == (list(range(21_000)), False)


def test_an_integer_that_some_branch_makes_a_float_keeps_its_digits():
    def on_candle(self, market):
        self.count = 0.5 if market.close[-1] < 0 else self.count + 1

    result = later_run(hook(on_candle, count=2**60))
    assert (result.strategy.count, result.compiled) == (2**60 + 400, True)


def test_the_time_is_printed_in_the_candles_zone(capsys):
    candles = candle_table(1, 2, start="2024-07-01 14:00", interval="1h").tz_convert("America/New_York")
    assert later_run(hook(lambda self, market: print(market.time)), candles).compiled
    assert capsys.readouterr().out == "2024-07-01 10:00:00-04:00\n2024-07-01 11:00:00-04:00\n" * 3


@both_ways
def test_each_column_of_a_table_keeps_its_type(compiled):
    class Reads(Strategy):
        def prepare(self, candles):
            up = candles.close > 1
            self.table = candles.assign(
                up=up, was_up=up.shift(), row=up.cumsum() + 2**60, word=up.map(str), when=candles.index
            )

        def on_candle(self, market):
            table = self.table
            flags = table.up[-2], table["up"][-1] & table.was_up[-1], table[-1, 5], table.was_up[-1]
            self.seen.append((*flags, table.row[-1] - 2**60, table.word[-1], table.when[-1] == market.time))

    strategy = Reads()
    strategy.seen = []
    assert repr(backtest(strategy, candle_table(1, 2, 3), compiled=compiled, check=False).strategy.seen) == repr(
        [
            (False, False, False, False, 0, "False", True),
            (False, False, True, False, 1, "True", True),
            (True, True, True, True, 2, "True", True),
        ]
    )


class Hoards(Strategy):
    """It keeps some of what it allocates on each candle, in objects that share each other."""

    def __init__(self):
        self.lots, self.recent, self.by_name, self.window = [], deque(maxlen=5), {}, np.zeros(50)
        self.alias, self.tail = self.lots, self.window[-2:]

    def on_candle(self, market):
        lot = Lot(market.close[-1], market.index)
        self.recent.append(lot)
        self.recent[0].notes.append(f"{market.index}")
        self.by_name[str(market.index % 7)] = lot, market.time
        self.window = np.append(self.window[1:], lot.price)
        self.tail = self.window[-2:]
        self.tail[0] += 1
        if market.index % 100 == 0:
            self.alias.append(lot)


def test_state_survives_many_collections_of_memory(monkeypatch):
    monkeypatch.setattr(hooks, "_MANY_WORDS", 1 << 9)
    candles = synthetic_candles(3000)
    result, plain = later_run(Hoards(), candles), backtest(Hoards(), candles, compiled=False).strategy
    state = result.strategy
    assert result.compiled
    assert (state.lots, state.recent, state.by_name) == (plain.lots, plain.recent, plain.by_name)
    assert state.window.tolist() == plain.window.tolist()
    assert state.alias is state.lots
    assert state.by_name[str(2999 % 7)][0] is state.recent[-1]
    assert np.shares_memory(state.tail, state.window)


def test_a_hook_that_needs_much_memory_at_once_gets_it():
    result = later_run(hook(lambda self, market: market.record("x", np.ones(2_000_000).sum())), CANDLES[:2])
    assert (result.recorded["x"].tolist(), result.compiled) == ([2e6, 2e6], True)


def test_a_program_keeps_no_strategys_data_alive():
    class Keeps(Strategy):
        def prepare(self, candles):
            self.sizes = {"a": np.ones(3)}

        def on_candle(self, market):
            market.target(self.sizes["a"][0])

    first = weakref.ref(backtest(Keeps(), CANDLES, compiled=True, check=False).strategy.sizes["a"])
    gc.collect()
    assert first() is None


@pytest.mark.parametrize("seed", range(30))
def test_a_random_strategy_does_as_python_does(seed):
    assert fuzzing.try_one(seed) in ("compiled", "raised")


NEED_PYTHON = {"NeighboursForecast", "RegressionPair"}  # they call scikit-learn and SciPy on each candle


@pytest.mark.parametrize("name", published.STRATEGIES)
def test_a_published_idea_compiles_and_does_as_python_does(name, capsys):
    candles, cls = published.candles_for(name, 900 if name in NEED_PYTHON else 3000), published.STRATEGIES[name]
    plain = backtest(cls(), candles, compiled=False, check=False, **published.SETTINGS)
    printed = capsys.readouterr().out
    for _ in range(2):
        result = backtest(cls(), candles, check=False, **published.SETTINGS)
        assert (result.compiled, capsys.readouterr().out) == (name not in NEED_PYTHON, printed), result.fallback_reason
        pd.testing.assert_frame_equal(result.fills, plain.fills, check_exact=True)
    assert plain.fill_count > 0


def test_exits_reached_in_the_candle_of_a_lone_entry_leave_the_same_equity():
    class Scalp(Strategy):
        warmup = 6

        def on_candle(self, market):
            market.sell(1, stop_loss_pct=0.01, take_profit_pct=0.002)

    fast, plain = (backtest(Scalp(), fuzzing.CANDLES[2], compiled=way, fee=0.001) for way in (True, False))
    assert fast.compiled
    np.testing.assert_array_equal(fast.equity_values, plain.equity_values)


def test_a_first_entry_is_liquidated_in_its_own_candle():
    class Overdone(Strategy):
        def on_candle(self, market):
            if market.index == 3:
                market.buy(40)

    # 40 units at 100 on 100 of cash keep 1% of their value down to 3,900 / 39.6 = 98.48, which the entry's low passes.
    candles = pd.DataFrame(
        {"open": 100.0, "high": 100.0, "low": [100.0] * 4 + [98.0] + [100.0] * 395, "close": 100.0, "volume": 1e6},
        CANDLES.index,
    )
    result = backtest(Overdone(), candles, cash=100, fee=0, leverage=50, maintenance_margin=0.01, compiled=True)
    assert list(result.fills.time) == [candles.index[4]] * 2
    assert result.fills.price.iloc[1] == pytest.approx(3900 / 39.6)

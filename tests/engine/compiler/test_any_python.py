"""Ordinary Python compiles, and gives what Python gives."""

import enum
import math
import pickle
import types
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from tapewalk import SettingError, Strategy, StrategyError, backtest
from tapewalk.data import synthetic_candles
from tapewalk.indicators import bollinger, sma
from tapewalk.testing import candle_table

CANDLES = synthetic_candles(400, seed=3, price=100)
helpers = types.ModuleType("helpers")
exec("SCALE = 2\ndef scaled(x, *, by=1):\n    return x * SCALE * by", vars(helpers))
LEVEL = 1.0
TABLE = np.array([1.0, 2.0])


class Mode(enum.Enum):
    WAITING = 1
    HOLDING = 2


class Pair(NamedTuple):
    low: float
    high: float


@dataclass
class Config:
    size: float = 3


CONFIG = Config()


def both(strategy, candles=CANDLES, **settings):
    """The compiled run, once it has recorded, traded and ended exactly as the plain one."""
    compiled, plain = (backtest(strategy, candles, compiled=way, **settings) for way in (True, False))
    assert (compiled.compiled, plain.compiled) == (True, False)
    assert compiled.recorded.keys() == plain.recorded.keys()
    for name, values in compiled.recorded.items():
        np.testing.assert_array_equal(values, plain.recorded[name], err_msg=name)
    pd.testing.assert_frame_equal(compiled.fills, plain.fills, check_exact=True)
    return compiled


class Base(Strategy):
    size: float = 1
    FLOOR = 2

    def wanted(self, market):
        return self.size

    def on_candle(self, market):
        market.target(self.wanted(market))


class Child(Base):
    weights: list = [1, 0.5]  # noqa: RUF012

    @property
    def doubled(self):
        return 2 * self.size

    @staticmethod
    def half(x):
        return x / 2

    def wanted(self, market):
        extra = sum([weight for weight in self.weights])  # noqa: C416
        return super().wanted(market) + Base.wanted(self, market) + self.half(self.doubled) + extra + self.FLOOR

    def on_candle(self, market):
        super().on_candle(market)
        market.record("helper", helpers.scaled(math.sqrt(CONFIG.size**2), by=2))


def test_helpers_inheritance_properties_and_other_modules_compile():
    result = both(Child(size=2))
    assert (result.position.iloc[-1], result.recorded["helper"].iloc[-1]) == (2 + 2 + 2 + 1.5 + 2, 12)


class Stateful(Strategy):
    def __init__(self):
        self.total, self.seen, self.flag, self.stop, self.side = 0, np.zeros(3), False, None, "flat"
        self.mode, self.pair, self.since, self.wait = Mode.WAITING, Pair(0, 0), None, pd.Timedelta("1h")

    def on_candle(self, market):
        close = market.close[-1]
        self.total += close / 7
        self.seen[market.index % 3] = close
        self.seen = self.seen * 1.0
        self.flag = not self.flag
        self.window = market.close[-2:]
        self.pair = Pair(min(self.pair.low, -close), max(self.pair.high, close))
        if self.stop is None or close < self.stop:
            self.stop, self.side, self.mode, self.since = close - 0.25, "long", Mode.HOLDING, market.time
        if self.side == "long" and self.mode == Mode.HOLDING:
            market.target(1)


def test_state_of_every_kind_ends_as_in_python():
    compiled, plain = both(Stateful()).strategy, backtest(Stateful(), CANDLES, compiled=False).strategy
    assert compiled.total == np.cumsum(CANDLES.close / 7).iloc[-1]  # added in order, unlike `sum`
    for name, value in vars(plain).items():
        if not name.startswith("_"):
            assert np.array_equal(getattr(compiled, name), value), name


class Windows(Strategy):
    length: int = 30

    def on_candle(self, market):
        window = market.close[-self.length :]
        market.record("mean", window.mean())
        market.record("sum", np.sum(window))
        market.record("std", window.std(ddof=1))
        market.record("var", np.var(window))
        market.record("nanmean", np.nanmean(window))
        market.record("median", np.median(window))
        market.record("percentile", np.percentile(window, 73))
        market.record("average", np.average(window, weights=np.arange(1, self.length + 1)))
        market.record("max", window.max() - np.min(window) + np.argmax(window) + max(window) - min(window))
        market.record("z", (market.close[-1] - np.mean(window)) / np.std(window))
        market.record("clip", np.clip(market.close[-1], 99, 101) + np.sign(np.diff(window)[-1]))
        table = np.outer(window, np.ones(3))
        table += np.ones(3)
        market.record("table", table.mean() + table.std())
        market.record("rising", (np.diff(window) > 0).sum())
        market.record("all", market.close[:].mean() + len(market.close[:-1]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("length", [2, 7, 8, 30, 129, 300])
def test_window_statistics_agree_with_numpy_to_the_last_bit(length):
    candles = pd.concat([CANDLES[:200], candle_table(*[100.1] * 400, start="2030-01-01")])
    result = both(Windows(length), candles)
    assert result.recorded["mean"].iloc[-1] == np.full(length, 100.1).mean()
    assert np.isnan(result.recorded["median"].iloc[length - 2])


class Arithmetic(Strategy):
    def on_candle(self, market):
        close, missing = market.close[-1], market.close[-1000]
        market.record("extremes", max(close, missing) + min(close, missing, 5))
        market.record("votes", (close > 100) + (abs(close - market.open[-1]) > 0.1) + (market.position > 0))
        market.record("nan first", max(missing, close))
        market.record("round", round(2.675 + market.index, 2) + round(0.125 * market.index, 2) + round(close))
        market.record("powers", close**3 + (close / 50) ** -2 + 2 ** (market.index % 60))
        market.record("floor", close // -7 + close % -7 + market.index // -7 + int(-close))


def test_arithmetic_agrees_with_python():
    assert both(Arithmetic()).recorded["round"].notna().all()


def test_a_global_that_changes_is_not_frozen(monkeypatch):
    class Reads(Strategy):
        def on_candle(self, market):
            market.target(LEVEL + TABLE[0] + helpers.scaled(1) + CONFIG.size)

    def position():
        return backtest(Reads(), CANDLES, compiled=True).position.iloc[-1]

    assert position() == 1 + 1 + 2 + 3
    monkeypatch.setitem(globals(), "LEVEL", 11.0)
    assert position() == 17
    monkeypatch.setattr(helpers, "SCALE", 4)
    monkeypatch.setattr(CONFIG, "size", 5)
    assert position() == 21
    TABLE[0] += 100
    assert position() == 121
    TABLE[0] -= 100


def test_a_strategy_without_source_compiles():
    namespace = {"Strategy": Strategy}
    exec("class Typed(Strategy):\n    def on_candle(self, market):\n        market.target(2)", namespace)
    assert backtest(namespace["Typed"](), CANDLES, compiled=True).position.iloc[-1] == 2


class Reacts(Strategy):
    def prepare(self, candles):
        self.bands = bollinger(candles.close, 20)
        self.order = None
        self.stopped = 0

    def on_fill(self, market, fill):
        if fill.order == self.order and fill.asset == market.name:
            market.set_exits(stop_loss=fill.price * 0.999, take_profit_pct=0.002)
        self.stopped += fill.reason == "stop_loss"

    def on_candle(self, market):
        if market.position == 0 and market.status(self.order) != "open" and self.bands.lower[-1] > 0:
            self.order = market.buy(1, limit=self.bands.lower[-1], expires=3)
        market.record("resting", len(market.orders))


def test_on_fill_and_statuses_compile():
    result = both(Reacts())
    assert result.strategy.stopped == (result.fills.reason == "stop_loss").sum() > 0
    assert {"bands.lower", "resting"} <= result.series.keys()


def test_a_portfolio_compiles_by_name_place_and_loop():
    class Spread(Strategy):
        first: str = "B"

        def prepare(self, candles):
            self.average = sma(candles.close, 5)

        def on_candle(self, market):
            for place, asset in enumerate(market.assets):
                if asset.tradable and asset.close[-1] > self.average[-1, place]:
                    asset.buy(0.1)
                asset.record("gap", self.average[-3:, asset.column].mean() - self.average[-1][place])
            market.assets[self.first].sell(0.01 * len(market.assets))
            market.record(
                "total", np.nansum(self.average[-1]) + market.assets[-1].position + self.average[-2:].shape[0]
            )

    result = both(Spread(), {"B": CANDLES, "A": CANDLES[50:] * 2})
    assert result.recorded["gap"].columns.tolist() == ["B", "A"]


def test_a_strategy_runs_twice_alike_and_is_left_untouched():
    class Counts(Strategy):
        seen = np.zeros(1)

        def on_candle(self, market):
            self.seen[0] += 1
            market.target(self.seen[0] % 7)

    strategy = Counts()
    assert both(strategy).strategy.seen[0] == both(strategy).strategy.seen[0] == len(CANDLES)
    assert (vars(strategy), Counts.seen[0]) == ({}, 0)


def test_a_result_pickles():
    result = backtest(Base(), CANDLES)
    assert pickle.loads(pickle.dumps(result)).trades.equals(result.trades)


def test_parameters_are_checked_by_name():
    with pytest.raises(SettingError, match="did you mean 'size'"):
        Base(sise=2)
    with pytest.raises(SettingError, match="annotate it"):
        Base(FLOOR=2)
    assert repr(Child(3)) == "Child(size=3, weights=[1, 0.5])"


def test_a_numpy_parameter_does_not_reuse_code_that_counted_on_a_python_number():
    class Votes(Strategy):
        level: float = 0.0

        def on_candle(self, market):
            market.target((market.close[-1] > self.level) + (market.open[-1] > self.level))

    assert both(Votes()).position.iloc[-1] == 2
    assert both(Votes(np.float64(0))).position.iloc[-1] == 1  # NumPy's True + True is True


def test_columns_are_read_by_name():
    class Named(Strategy):
        def prepare(self, candles):
            self.table = candles.assign(average=sma(candles.close, 5), up=candles.close > candles.open)

        def on_candle(self, market):
            market.record("up", self.table["up"][-1])
            market.record("gap", self.table.close[-1] - self.table[-1, "average"])
            market.record("highest", self.table[-3:, "high"].max())
            market.record("warm", pd.notna(self.table.average[-1]) and not pd.isna(self.table.average[-2:]).any())

    recorded = both(Named()).recorded
    assert recorded["up"].tolist() == (CANDLES.close > CANDLES.open).tolist()
    np.testing.assert_allclose(recorded["gap"], CANDLES.close - CANDLES.close.rolling(5).mean(), atol=1e-9)
    np.testing.assert_array_equal(recorded["highest"], CANDLES.high.rolling(3).max())
    assert recorded["warm"].tolist() == [0] * 5 + [1] * 395


@pytest.mark.parametrize("columns", [["A", "B"], ["A"], ["A", "B", "mean"], ["B", "mean", "A"]])
def test_a_table_of_assets_in_another_order_is_read_only_by_name(columns):
    class ByName(Strategy):
        def prepare(self, candles):
            self.closes = candles.close.assign(mean=0.0)[columns]

        def on_candle(self, market):
            market.record("a", self.closes[-1, market.assets[1].name])

    class ByPlace(ByName):
        def on_candle(self, market):
            market.record("b", self.closes[-1, market.assets["B"].column])

    assets = {"B": candle_table(1, 2), "A": candle_table(30, 40)}
    assert both(ByName(), assets).recorded["a"].tolist() == [30, 40]
    with pytest.raises(StrategyError, match=r"not the assets in the order.*reindex"):
        backtest(ByPlace(), assets)


def test_text_comparisons_and_common_numpy_calls():
    class Compares(Strategy):
        mode: str = "fast"
        last = None
        warmup = 5

        def on_candle(self, market):
            window = market.close[-5:]
            market.record("text", (self.mode == "fast") + (self.mode != "slow") + (self.mode in ("a", "fast")))
            market.record("not", self.mode not in ("fast", "b") or "as" not in self.mode or self.mode in "fastest!"[1:])
            market.record("none", self.last == "seen")
            market.record("range", window.max() - np.min(window) + np.nanmax(window) - np.nanmin(window))
            market.record("steps", np.diff(window).cumsum()[-1] + np.diff(window, 2)[0] + window.argmax())
            self.last = "seen"

    recorded, rolling = both(Compares()).recorded, CANDLES.close.rolling(5)
    assert (set(recorded["text"][5:]), set(recorded["not"][5:])) == ({3}, {0})
    assert recorded["none"][5:8].tolist() == [0, 1, 1]
    np.testing.assert_allclose(recorded["range"][5:], 2 * (rolling.max() - rolling.min())[5:], atol=1e-9)

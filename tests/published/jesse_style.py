# ruff: noqa: RUF012
"""Ideas published for jesse: properties, `self.vars`, filters, and indicators worked out afresh on each candle."""

from collections import namedtuple

import numpy as np
import talib

from tapewalk import Strategy
from tapewalk import indicators as ta

WINDOW = 240

Channel = namedtuple("Channel", ["upperband", "middleband", "lowerband"])
KDJ = namedtuple("KDJ", ["k", "d", "j"])


def size_to_qty(capital, price, precision=3, fee_rate=0.0):
    return round(capital * (1 - 3 * fee_rate) / price, precision)


def risk_to_qty(capital, risk_percent, entry, stop):
    return min(capital * risk_percent / 100 / abs(entry - stop), capital / entry)


def donchian(high, low):
    top, bottom = np.max(high), np.min(low)
    return Channel(top, (top + bottom) / 2, bottom)


class Lifecycle(Strategy):
    """The questions that a subclass answers on each candle, and shorthands for the market."""

    warmup = WINDOW

    def hyperparameters(self):
        return []

    def prepare(self, candles):
        self.hp = {parameter["name"]: parameter["default"] for parameter in self.hyperparameters()}
        self.vars = {}

    @property
    def price(self):
        return self.market.close[-1]

    @property
    def balance(self):
        return self.market.equity

    @property
    def is_long(self):
        return self.market.position > 0

    @property
    def is_short(self):
        return self.market.position < 0

    @property
    def atr(self):
        m = self.market
        return talib.ATR(m.high[-WINDOW:], m.low[-WINDOW:], m.close[-WINDOW:], 14)[-1]

    def filters(self):
        return []

    def should_short(self) -> bool:
        return False

    def go_long(self):
        self.market.buy(size_to_qty(self.balance, self.price, fee_rate=0.0002))

    def liquidate(self):
        self.market.target(0)

    def on_candle(self, market):
        self.market = market
        if market.position:
            self.update_position()
        elif self.should_long():
            if all(passes() for passes in self.filters()):
                self.go_long()
        elif self.should_short() and all(passes() for passes in self.filters()):
            self.go_short()


class DualThrust(Lifecycle):
    """Trade a move away from the four-hour candle's open by a share of the recent range.

    Idea: jesse-ai/example-strategies, DUAL_THRUST/__init__.py
    """

    def hyperparameters(self):
        return [
            {"name": "length", "type": int, "min": 5, "max": 40, "default": 21},
            {"name": "k_up", "type": float, "min": 0.2, "max": 2.0, "default": 0.5},
            {"name": "k_down", "type": float, "min": 0.2, "max": 2.0, "default": 0.45},
            {"name": "stop_atr", "type": float, "min": 0.5, "max": 4.0, "default": 2.0},
        ]

    @property
    def anchor_open(self):
        return self.market.open[-1 - self.market.hour % 4]

    @property
    def thrust_range(self):
        n = self.hp["length"]
        closes = self.market.close[-n:]
        return max(np.max(self.market.high[-n:]) - np.min(closes), np.max(closes) - np.min(self.market.low[-n:]))

    def should_long(self) -> bool:
        return self.price - self.anchor_open > self.hp["k_up"] * self.thrust_range

    def should_short(self) -> bool:
        return self.anchor_open - self.price > self.hp["k_down"] * self.thrust_range

    def go_long(self):
        stop = self.price - self.hp["stop_atr"] * self.atr
        self.market.buy(risk_to_qty(self.balance, 2, self.price, stop), stop_loss=stop)

    def go_short(self):
        stop = self.price + self.hp["stop_atr"] * self.atr
        self.market.sell(risk_to_qty(self.balance, 2, self.price, stop), stop_loss=stop)

    def update_position(self):
        if self.should_short() if self.is_long else self.should_long():
            self.liquidate()


class TurtlePyramid(Strategy):
    """Channel breakouts in units of ATR, with pyramiding, and a skipped signal after each winner.

    Idea: jesse-ai/example-strategies, TurtleRules/__init__.py
    """

    warmup = WINDOW

    def prepare(self, candles):
        self.vars = {"entry_period": 20, "exit_period": 10, "max_units": 4, "risk_percent": 0.25, "system": "S1"}
        self.vars["units"] = 0
        self.vars["last_price"] = None
        self.vars["skip_next"] = False

    def atr(self, market):
        return ta.atr(market.high[-WINDOW:], market.low[-WINDOW:], market.close[-WINDOW:], 20)[-1]

    def breakout(self, market, period):
        channel = donchian(market.high[-period:], market.low[-period:])
        if market.high[-1] >= channel.upperband:
            return "up"
        if market.low[-1] <= channel.lowerband:
            return "down"
        return None

    def add_unit(self, market, direction):
        n, price = self.atr(market), market.close[-1]
        qty = market.equity * self.vars["risk_percent"] / 100 / n
        if direction == "up":
            market.buy(qty, stop_loss=price - 2 * n)
        else:
            market.sell(qty, stop_loss=price + 2 * n)
        self.vars["units"] += 1
        self.vars["last_price"] = price

    def on_fill(self, market, fill):
        if fill.position == 0:
            self.vars["units"] = 0

    def on_candle(self, market):
        if market.position == 0:
            signal = self.breakout(market, self.vars["entry_period"])
            if signal is None:
                return
            if self.vars["system"] == "S1" and self.vars["skip_next"]:
                self.vars["skip_next"] = False
            else:
                self.add_unit(market, signal)
            return

        held, against = ("up", "down") if market.position > 0 else ("down", "up")
        advance = (market.close[-1] - self.vars["last_price"]) * np.sign(market.position)
        if self.breakout(market, self.vars["exit_period"]) == against:
            self.vars["skip_next"] = (market.close[-1] - market.entry_price) * market.position > 0
            market.target(0)
        elif self.vars["units"] < self.vars["max_units"] and advance > self.atr(market) / 2:
            self.add_unit(market, held)


class CloudRsi2(Lifecycle):
    """Buy a washed-out two-period RSI above the Ichimoku cloud while the Hilbert transform sees a trend.

    Idea: jesse-ai/example-strategies, IFR2/__init__.py
    """

    @property
    def closes(self):
        return self.market.close[-WINDOW:]

    def midpoint(self, period, displacement=60):
        high = self.market.high[-WINDOW:][:-displacement]
        low = self.market.low[-WINDOW:][:-displacement]
        return (high[-period:].max() + low[-period:].min()) / 2

    @property
    def cloud(self):
        return (self.midpoint(20) + self.midpoint(30)) / 2, self.midpoint(120)

    def above_cloud(self):
        return self.price > max(self.cloud)

    def trending(self):
        return talib.HT_TRENDMODE(self.closes)[-1] == 1

    def filters(self):
        return [self.above_cloud, self.trending]

    def should_long(self) -> bool:
        return talib.RSI(self.closes, timeperiod=2)[-1] < 10

    def update_position(self):
        if self.price > self.market.high[-3:-1].max():
            self.liquidate()


class DonchianTrend(Strategy):
    """Above the long average, buy a close over the previous channel and hold until one under it.

    Idea: jesse-ai/example-strategies, Donchian/__init__.py
    """

    period: int = 20
    warmup = 200

    def channel(self, market):
        return donchian(market.high[-self.period - 1 : -1], market.low[-self.period - 1 : -1])

    def should_long(self, market) -> bool:
        price = market.close[-1]
        return price > self.channel(market).upperband and price > np.mean(market.close[-200:])

    def on_candle(self, market):
        if market.position > 0:
            if market.close[-1] < self.channel(market).lowerband:
                market.target(0)
        elif self.should_long(market):
            market.buy(size_to_qty(market.equity, market.close[-1], fee_rate=0.0002))


class MacdAboveEma(Strategy):
    """Hold from when MACD and a long EMA both turn bullish until both turn bearish.

    Idea: jesse-ai/example-strategies, MACD_EMA/__init__.py
    """

    hp = {"ema": 100, "fast": 12, "slow": 26, "signal": 9}

    def prepare(self, candles):
        self.closes = candles.close
        self.macd_lines = talib.MACD(candles.close, self.hp["fast"], self.hp["slow"], self.hp["signal"])
        self.ema_line = talib.EMA(candles.close, self.hp["ema"])

    @property
    def close(self):
        return self.closes[-1]

    @property
    def macd(self):
        return self.macd_lines[0][-1], self.macd_lines[1][-1]

    @property
    def ema(self):
        return self.ema_line[-1]

    def on_candle(self, market):
        line, signal = self.macd
        if not market.position and line > signal and self.close > self.ema:
            market.buy(size_to_qty(market.equity, self.close))
        elif market.position and line < signal and self.close < self.ema:
            market.target(0)


class AnyAverageCross(Lifecycle):
    """Cross two averages of any kind and price source when ADX allows, with an ATR stop and target.

    Idea: jesse-ai/example-strategies, MAGen/__init__.py
    """

    def hyperparameters(self):
        defaults = {
            "fast_period": 5,
            "fast_type": 1,
            "fast_source": "close",
            "slow_period": 20,
            "slow_type": 2,
            "slow_source": "hl2",
            "adx_in": 13,
            "adx_out": 20,
            "stop_atr": 2.0,
            "target_atr": 5.0,
        }
        return [{"name": name, "type": type(value), "default": value} for name, value in defaults.items()]

    def source(self, kind):
        if kind == "hl2":
            return (self.market.high[-WINDOW:] + self.market.low[-WINDOW:]) / 2
        return getattr(self.market, kind)[-WINDOW:]

    def ma(self, which):
        values = self.source(self.hp[f"{which}_source"])
        return talib.MA(values, timeperiod=self.hp[f"{which}_period"], matype=self.hp[f"{which}_type"])

    @property
    def gap(self):
        return self.ma("fast") - self.ma("slow")

    @property
    def adx(self):
        return talib.ADX(self.source("high"), self.source("low"), self.source("close"), 8)[-1]

    def should_long(self) -> bool:
        return self.gap[-2] <= 0 < self.gap[-1] and self.adx > self.hp["adx_in"]

    def should_short(self) -> bool:
        return self.gap[-2] >= 0 > self.gap[-1] and self.adx > self.hp["adx_in"]

    def plan(self, sign):
        stop = self.price - sign * self.hp["stop_atr"] * self.atr
        target = self.price + sign * self.hp["target_atr"] * self.atr
        return risk_to_qty(self.balance, 3, self.price, stop), stop, target

    def go_long(self):
        qty, stop, target = self.plan(1)
        self.market.buy(qty, stop_loss=stop, take_profit=target)

    def go_short(self):
        qty, stop, target = self.plan(-1)
        self.market.sell(qty, stop_loss=stop, take_profit=target)

    def update_position(self):
        turned = (self.is_long and self.gap[-1] < 0) or (self.is_short and self.gap[-1] > 0)
        if turned and self.adx < self.hp["adx_out"]:
            self.liquidate()


class ConnorsRsi2(Lifecycle):
    """Fade extremes of a two-period RSI with the long trend, until the price regains a short average.

    Idea: jesse-ai/example-strategies, RSI2/__init__.py
    """

    def prepare(self, candles):
        super().prepare(candles)
        self.vars.update(exit_period=5, trend_period=200, extreme=10)

    def sma(self, period):
        return ta.sma(self.market.close[-WINDOW:], period)[-1]

    @property
    def rsi(self):
        return ta.rsi(self.market.close[-WINDOW:], 2)[-1]

    @property
    def trend(self):
        return 1 if self.price > self.sma(self.vars["trend_period"]) else -1

    def should_long(self) -> bool:
        return self.trend == 1 and self.rsi <= self.vars["extreme"]

    def should_short(self) -> bool:
        return self.trend == -1 and self.rsi >= 100 - self.vars["extreme"]

    def go_short(self):
        self.market.sell(size_to_qty(self.balance, self.price, fee_rate=0.0002))

    def update_position(self):
        average = self.sma(self.vars["exit_period"])
        if (self.is_long and self.price > average) or (self.is_short and self.price < average):
            self.liquidate()


class KdjTurn(Strategy):
    """Buy when J leads K and D; leave a winner as soon as J dips, and a loser when J falls behind.

    Idea: jesse-ai/example-strategies, KDJstrategy/__init__.py
    """

    risk_percent: float = 5.0
    warmup = 60

    def prepare(self, candles):
        self.candles = candles[["open", "close", "high", "low", "volume"]].to_numpy()

    @staticmethod
    def kdj(candles):
        k, d = talib.STOCH(candles[:, 2], candles[:, 3], candles[:, 1], fastk_period=9)
        return KDJ(k[-1], d[-1], 3 * k[-1] - 2 * d[-1])

    @property
    def now(self):
        return self.kdj(self.candles[-60:])

    @property
    def before(self):
        return self.kdj(self.candles[-61:-1])

    @property
    def atr(self):
        candles = self.candles[-60:]
        return talib.ATR(candles[:, 2], candles[:, 3], candles[:, 1], timeperiod=14)[-1]

    def on_candle(self, market):
        price = market.close[-1]
        k, d, j = self.now
        if market.position > 0:
            pnl_percentage = (price / market.entry_price - 1) * 100
            if j < min(k, d) or (pnl_percentage > 0 and j < self.before.j):
                market.target(0)
        elif j > max(k, d):
            stop = price - 2 * self.atr
            market.buy(risk_to_qty(market.equity, self.risk_percent, price, stop), stop_loss=stop)


class LandryPullback(Lifecycle):
    """In an uptrend, buy a low under the two before it, and sell a close over the two previous highs.

    Idea: gabrielweich/jesse-strategies, DaveLandry/__init__.py
    """

    def in_uptrend(self):
        return self.price > self.market.close[-20:].mean()

    def filters(self):
        return [self.in_uptrend]

    def should_long(self) -> bool:
        lows = self.market.low[-3:]
        return lows[-1] < min(lows[0], lows[1])

    def update_position(self):
        if all(self.price > high for high in self.market.high[-3:-1]):
            self.liquidate()


class HighLowAverages(Strategy):
    """In an uptrend, buy a close under the average of recent lows and sell one over the average of recent highs.

    Idea: gabrielweich/jesse-strategies, MMM/__init__.py
    """

    band_period: int = 3
    trend_period: int = 30
    warmup = 30

    def sma(self, series, period):
        return talib.SMA(series[-WINDOW:], timeperiod=period)[-1]

    def should_long(self, market) -> bool:
        return self.sma(market.close, self.trend_period) < market.close[-1] < self.sma(market.low, self.band_period)

    def update_position(self, market):
        if market.close[-1] > self.sma(market.high, self.band_period):
            market.target(0)

    def on_candle(self, market):
        if market.position:
            self.update_position(market)
        elif self.should_long(market):
            market.buy(size_to_qty(market.equity, market.close[-1], fee_rate=0.0002))


STRATEGIES = [
    DualThrust,
    TurtlePyramid,
    CloudRsi2,
    DonchianTrend,
    MacdAboveEma,
    AnyAverageCross,
    ConnorsRsi2,
    KdjTurn,
    LandryPullback,
    HighLowAverages,
]

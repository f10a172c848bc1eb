"""Ideas published for backtesting.py: indicator functions, `crossover`, lists of trades and session times."""

from datetime import time
from numbers import Number

import numpy as np
import pandas as pd
import talib
from sklearn.neighbors import KNeighborsClassifier

from tapewalk import Strategy


def SMA(values, n):
    return pd.Series(values).rolling(n).mean()


def RSI(values, n):
    change = pd.Series(values).diff()
    up = change.clip(lower=0).ewm(alpha=1 / n, min_periods=n).mean()
    total = change.abs().ewm(alpha=1 / n, min_periods=n).mean()
    return 100 * up / total


def crossover(a, b):
    return a[-1] > b[-1] and a[-2] < b[-2]


def last_two(x):
    if isinstance(x, Number):
        return x, x
    return x[-2], x[-1]


def crosses(a, b):
    """As `crossover`, but either side may be a level."""
    a_before, a_now = last_two(a)
    b_before, b_now = last_two(b)
    return a_before < b_before and a_now > b_now


def resample_apply(rule, func, series, *args):
    slow = series.resample(rule, closed="left", label="right").last().dropna()
    return func(slow, *args).reindex(series.index, method="ffill")


class FourAverages(Strategy):
    """Two averages set the side; the close crossing a third enters, and crossing a fourth leaves.

    Idea: kernc/backtesting.py, doc/examples/Parameter Heatmap & Optimization.py
    """

    n_fast: int = 50
    n_slow: int = 100
    n_in: int = 20
    n_out: int = 10

    def prepare(self, candles):
        self.fast, self.slow, self.ma_in, self.ma_out = (
            SMA(candles.close, n) for n in (self.n_fast, self.n_slow, self.n_in, self.n_out)
        )

    def on_candle(self, market):
        close = market.close
        if market.position > 0:
            if crossover(self.ma_out, close):
                market.target(0)
        elif market.position < 0:
            if crossover(close, self.ma_out):
                market.target(0)
        elif self.fast[-1] > self.slow[-1] and crossover(close, self.ma_in):
            market.target_weight(1)
        elif self.fast[-1] < self.slow[-1] and crossover(self.ma_in, close):
            market.target_weight(-1)


class WeeklyDailyRsi(Strategy):
    """Buy when weekly RSI leads a strong daily RSI and the averages are stacked; sell under the shortest.

    Idea: kernc/backtesting.py, doc/examples/Multiple Time Frames.py
    """

    n_daily: int = 30
    n_weekly: int = 15
    level: int = 55

    def prepare(self, candles):
        self.mas = {n: SMA(candles.close, n) for n in (10, 20, 50, 100)}
        self.rsi_d = RSI(candles.close, self.n_daily)
        self.rsi_w = resample_apply("W-FRI", RSI, candles.close, self.n_weekly)

    def on_candle(self, market):
        price = market.close[-1]
        stacked = price > self.mas[10][-1] > self.mas[20][-1] > self.mas[50][-1] > self.mas[100][-1]
        if market.position:
            if price < self.mas[10][-1] * 0.98:
                market.target(0)
        elif stacked and self.rsi_w[-1] >= self.rsi_d[-1] > self.level:
            market.buy(market.equity // price, stop_loss=price * 0.92)


class NeighboursForecast(Strategy):
    """Refit nearest neighbours on recent candles, trade the forecast with a bracket, and squeeze old trades out.

    Idea: kernc/backtesting.py, doc/examples/Trading with Machine Learning.py
    """

    n_train: int = 400
    horizon: int = 48
    refit_every: int = 100
    bracket: float = 0.03
    warmup = 500

    def prepare(self, candles):
        df = pd.DataFrame(index=candles.index)
        for n in (10, 20, 50, 100):
            df[f"gap_{n}"] = 1 - SMA(candles.close, n) / candles.close
        df["momentum"] = candles.close.pct_change(2)
        df["width"] = candles.close.rolling(20).std() / candles.close
        df["hour"] = candles.index.hour / 1000
        self.X = df.fillna(0).values
        self.model = None
        self.entry_time = None

    def refit(self, market):
        close = market.close[-self.n_train :]
        change = close[self.horizon :] / close[: -self.horizon] - 1
        y = np.where(np.abs(change) < 0.004, 0, np.sign(change))
        self.model = KNeighborsClassifier(n_neighbors=7).fit(self.X[-self.n_train :][: -self.horizon], y)

    def on_candle(self, market):
        if self.model is None or market.index % self.refit_every == 0:
            self.refit(market)

        price = market.close[-1]
        if not market.position:
            side = self.model.predict(self.X[-1:])[0]
            if side:
                tp, sl = price * (1 + side * self.bracket * np.array([1, -1]))
                order = market.buy if side > 0 else market.sell
                order(0.2 * market.equity / price, stop_loss=sl, take_profit=tp)
                self.entry_time = market.time
        elif market.time - self.entry_time > pd.Timedelta("2 days"):
            if market.position > 0:
                market.set_exits(stop_loss=max(market.stop_loss, market.low[-1]))
            else:
                market.set_exits(stop_loss=min(market.stop_loss, market.high[-1]))


class FollowsSignal(Strategy):
    def set_signal(self, signal):
        self.signal = np.asarray(signal)

    def on_candle(self, market):
        if self.signal[-1]:
            market.target_weight(0.95 * self.signal[-1])


class TrailsByAtr(Strategy):
    n_atr = 6

    def prepare(self, candles):
        self.atr = talib.ATR(candles.high, candles.low, candles.close, 50)

    def set_trailing_sl(self, n_atr):
        self.n_atr = n_atr

    def on_candle(self, market):
        if market.position and np.isfinite(self.atr[-1]):
            distance = self.n_atr * self.atr[-1]
            if market.position > 0:
                market.set_exits(stop_loss=np.fmax(market.stop_loss, market.close[-1] - distance))
            else:
                market.set_exits(stop_loss=np.fmin(market.stop_loss, market.close[-1] + distance))
        super().on_candle(market)


class ComposedCross(TrailsByAtr, FollowsSignal):
    """An average cross as one signal vector, with a trailing stop from a second base class.

    Idea: kernc/backtesting.py, doc/examples/Strategies Library.py
    """

    n1: int = 10
    n2: int = 25

    def prepare(self, candles):
        super().prepare(candles)
        above = SMA(candles.close, self.n1) > SMA(candles.close, self.n2)
        self.set_signal(above.astype(int).diff().fillna(0))
        self.set_trailing_sl(3)


class MorningRange(Strategy):
    """Trade the first close outside the morning's range, once a day, and be flat before the bell.

    Idea: sunilsala88/batch33, 16_backtesting/orb.py
    """

    range_end = time(10, 0)
    range_bars = 7

    def prepare(self, candles):
        self.range_high = self.range_low = None
        self.traded_on = None

    def on_candle(self, market):
        now = market.time
        if now.time() == self.range_end:
            self.range_high = market.high[-self.range_bars :].max()
            self.range_low = market.low[-self.range_bars :].min()
            return

        if now.time() >= pd.Timestamp("15:20").time():
            self.range_high = self.range_low = None
            if market.position:
                market.target(0)
            return

        if self.range_high and self.traded_on != now.date():
            size = int(market.equity / market.close[-1])
            if market.close[-1] > self.range_high:
                market.buy(size, stop_loss=self.range_low)
                self.traded_on = now.date()
            elif market.close[-1] < self.range_low:
                market.sell(size, stop_loss=self.range_high)
                self.traded_on = now.date()


class CrossWithCooldown(Strategy):
    """Trade an average cross with an ATR trail, but wait some bars after the last closed trade.

    Idea: lockey33/ctrader, strategies/smaLong.py
    """

    trail_atr: float = 6.0
    wait_bars: int = 25

    def prepare(self, candles):
        close = candles.close.values
        self.quick = talib.SMA(close, 7)
        self.steady = talib.EMA(close, 21)
        self.atr = talib.ATR(candles.high.values, candles.low.values, close)
        self.trades = []
        self.closed_trades = []

    def on_fill(self, market, fill):
        if fill.position == 0:
            trade = self.trades.pop()
            trade.update(exit_bar=market.index, pl=trade["size"] * (fill.price - trade["entry_price"]))
            self.closed_trades.append(trade)
        else:
            self.trades.append({"size": fill.units, "entry_price": fill.price, "sl": None})

    def on_candle(self, market):
        price = market.close[-1]
        for trade in self.trades:
            room = self.trail_atr * self.atr[-1]
            if trade["size"] > 0:
                trade["sl"] = max(price - room, trade["sl"] or 0)
            else:
                trade["sl"] = min(price + room, trade["sl"] or np.inf)
            market.set_exits(stop_loss=trade["sl"])

        up, down = crossover(self.quick, self.steady), crossover(self.steady, self.quick)
        if not (up or down):
            return
        if len(self.trades) > 0:
            market.target(0)
        elif not self.closed_trades or market.index - self.closed_trades[-1]["exit_bar"] >= self.wait_bars:
            market.target_weight(1 if up else -1)


class RsiLevels(Strategy):
    """Buy each time RSI sinks through a low level, and sell everything when it rises through a high one.

    Idea: azaleawang/my-trading-bot, backtest/strategy/s3mytradingbot/RsiOscillator.py
    """

    overbought = 70
    oversold = 30
    window = 14

    def prepare(self, candles):
        self.rsi = talib.RSI(candles.close, timeperiod=self.window)

    def on_candle(self, market):
        if crosses(self.oversold, self.rsi):
            size = int(0.5 * market.cash / market.close[-1])
            if size >= 1:
                market.buy(size)
        elif crosses(self.rsi, self.overbought):
            market.target(0)


class EngulfingAtBand(Strategy):
    """Fade a poke outside a deviation channel once an engulfing candle turns back, sized by the risk.

    Idea: vttilv/moon-dev-ai-agents, src/data/rbi/backtests/ATRMeanReversion_BT.py
    """

    period: int = 20
    width_tenths: int = 15
    reward: float = 2.0
    risk_share: float = 0.005

    def prepare(self, candles):
        middle = talib.SMA(candles.close, timeperiod=self.period)
        spread = talib.STDDEV(candles.close, timeperiod=self.period) * self.width_tenths / 10
        self.upper, self.lower = middle + spread, middle - spread
        self.signal_high = None
        self.signal_low = None

    def on_candle(self, market):
        if len(market.close[:]) < self.period + 1:
            return
        o, h, low, c = market.open[-1], market.high[-1], market.low[-1], market.close[-1]
        o_before, c_before = market.open[-2], market.close[-2]

        if market.position:
            done = c > self.signal_high if market.position > 0 else c < self.signal_low
            if done:
                print(f"[EXIT] {market.time} at {c:.2f}, equity {market.equity:,.0f}")
                market.target(0)
                self.signal_high = self.signal_low = None
            return

        risk = h - low
        if risk <= 0:
            return
        size = round(min(market.equity * self.risk_share / risk, market.equity / c))
        if c_before < min(o_before, self.lower[-2]) and c > o_before > o:
            market.buy(size, stop_loss=low, take_profit=h + self.reward * risk)
        elif c_before > max(o_before, self.upper[-2]) and c < o_before < o:
            market.sell(size, stop_loss=h, take_profit=low - self.reward * risk)
        else:
            return
        self.signal_high, self.signal_low = h, low
        print(f"[ENTRY] {size} units near {c:.2f}, risking {risk:.2f} each")


class TrendScalper(Strategy):
    """In a trend that has held for several bars, enter at the far Bollinger band with an ATR bracket.

    Idea: shaeanneeu/cryptoto, src/strategies/scalping.py
    """

    backcandles: int = 7
    sl_atr: float = 1.2
    tp_ratio: float = 1.5
    warmup = 210

    def prepare(self, candles):
        def band(close, sign):
            return close.rolling(20).mean() + sign * 2 * close.rolling(20).std(ddof=0)

        self.ema_fast = candles.close.ewm(span=50, adjust=False).mean()
        self.ema_slow = candles.close.ewm(span=200, adjust=False).mean()
        self.top, self.bottom = band(candles.close, 1), band(candles.close, -1)
        self.atr = talib.ATR(candles.high, candles.low, candles.close, 7)

    def on_candle(self, market):
        if market.position:
            return
        lead = self.ema_fast[-self.backcandles :] - self.ema_slow[-self.backcandles :]
        price, risk = market.close[-1], self.sl_atr * self.atr[-1]
        size = 0.5 * market.equity // price
        if price <= self.bottom[-1] and all(lead > 0):
            market.buy(size, stop_loss=price - risk, take_profit=price + risk * self.tp_ratio)
        elif price >= self.top[-1] and all(lead < 0):
            market.sell(size, stop_loss=price + risk, take_profit=price - risk * self.tp_ratio)


class AlwaysBracketed(Strategy):
    """Be long all the time, each trade between a stop and a target that are equally many ATRs away.

    Idea: simari1/SystemTrade, Backtesting.py/BacktestingStrategies/Strategy_StopLoss.py
    """

    n = 14
    k = 2.5

    @staticmethod
    def ATR(data, n):
        high, low, close = (np.array(data[column], dtype="double") for column in ("high", "low", "close"))
        return talib.ATR(high, low, close, timeperiod=n)

    def prepare(self, candles):
        self.atr = self.ATR(candles, self.n)

    def on_candle(self, market):
        if market.position or np.isnan(self.atr[-1]):
            pass
        else:
            price, reach = market.close[-1], self.k * self.atr[-1]
            market.buy(market.cash // price, take_profit=price + reach, stop_loss=price - reach)


STRATEGIES = [
    FourAverages,
    WeeklyDailyRsi,
    NeighboursForecast,
    ComposedCross,
    MorningRange,
    CrossWithCooldown,
    RsiLevels,
    EngulfingAtBand,
    TrendScalper,
    AlwaysBracketed,
]

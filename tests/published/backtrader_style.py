# ruff: noqa: C408, RUF012, UP031, UP032
"""Ideas published for backtrader: params, pending orders, dated logs and several datas."""

import datetime
from types import SimpleNamespace

import numpy as np
import talib
from scipy import stats

from tapewalk import Strategy
from tapewalk import indicators as ind


class LoggingStrategy(Strategy):
    printlog: bool = False

    def log(self, market, txt, dt=None):
        dt = dt or market.time.date()
        if self.printlog:
            print("%s | %s" % (dt.isoformat(), txt))


class TwoDownDays(LoggingStrategy):
    """Buy after two lower closes in a row, and sell five bars after the fill.

    Idea: Adonis2115/Backtesting, strategies/dip.py
    """

    exitbars: int = 5
    stake: int = 10

    def prepare(self, candles):
        self.dataclose = candles.close
        self.order = None

    def on_fill(self, market, fill):
        side = "BOUGHT" if fill.units > 0 else "SOLD"
        self.log(market, "{} at {:.2f}, commission {:.2f}".format(side, fill.price, fill.fee))
        self.bar_executed = market.index
        self.order = None

    def on_candle(self, market):
        self.log(market, "close %.2f" % self.dataclose[-1])
        if self.order:
            return

        if market.position:
            if market.index - self.bar_executed >= self.exitbars:
                self.order = market.sell(self.stake)
        elif self.dataclose[-3] > self.dataclose[-2] > self.dataclose[-1]:
            self.log(market, "sending a buy near %.2f" % self.dataclose[-1])
            self.order = market.buy(self.stake)


class MacdAgainstTrend(Strategy):
    """Buy a MACD cross while the average still falls, and leave on a close under a stop that ratchets by ATR.

    Idea: mementum/backtrader, samples/macd-settings/macd-settings.py
    """

    params = (
        ("fast", 12),
        ("slow", 26),
        ("signal", 9),
        ("atr_distance", 3.0),
        ("trend_period", 30),
        ("trend_lag", 10),
        ("cash_share", 0.2),
    )

    def prepare(self, candles):
        self.p = SimpleNamespace(**dict(self.params))
        macd = ind.macd(candles.close, self.p.fast, self.p.slow, self.p.signal)
        self.cross = ind.crossings(macd.macd, macd.signal)
        self.atr = ind.atr(candles.high, candles.low, candles.close)
        average = ind.sma(candles.close, self.p.trend_period)
        self.slope = average - average.shift(self.p.trend_lag)
        self.order = None
        self.stop_price = None

    def getsizing(self, market):
        return market.cash * self.p.cash_share // market.close[-1]

    def on_candle(self, market):
        if market.status(self.order) == "open":
            return

        candidate = market.close[-1] - self.p.atr_distance * self.atr[-1]
        if market.position:
            if market.close[-1] < self.stop_price:
                self.order = market.sell(market.position)
            self.stop_price = max(self.stop_price, candidate)
        elif self.slope[-1] < 0.0 and self.cross[-1] > 0.0:
            self.order = market.buy(self.getsizing(market))
            self.stop_price = candidate


class LimitBracket(Strategy):
    """After an average cross, bid a little lower for a few days; a fill brings a linked stop and target.

    Idea: mementum/backtrader, samples/bracket/bracket.py
    """

    params = dict(ma=talib.SMA, fast=5, slow=15, discount=0.005, reach=0.02, valid=3, size=50)

    def prepare(self, candles):
        ma = self.params["ma"]
        self.cross = ind.crossings(ma(candles.close, self.params["fast"]), ma(candles.close, self.params["slow"]))
        self.refs = list()
        self.parent = None

    def on_fill(self, market, fill):
        print("{}: order {} filled, {:+.0f} at {:.2f}".format(market.time.date(), fill.order, fill.units, fill.price))
        if fill.order == self.parent:
            reach = fill.price * self.params["reach"]
            stop = market.sell(fill.units, stop=fill.price - reach)
            target = market.sell(fill.units, limit=fill.price + reach, oco=stop)
            self.refs.extend([stop, target])

    def on_candle(self, market):
        self.refs = [ref for ref in self.refs if market.status(ref) == "open"]
        if self.refs or market.position:
            return

        if self.cross[-1] > 0:
            bid = market.close[-1] * (1.0 - self.params["discount"])
            self.parent = market.buy(self.params["size"], limit=bid, expires=self.params["valid"])
            self.refs.append(self.parent)


class WeekdayBrackets(LoggingStrategy):
    """Each asset bids with a bracket on its own weekday, and is closed after its own holding time.

    Idea: mementum/backtrader, samples/multi-example/mult-values.py
    """

    weekdays = [1, 3, 4]
    hold_bars = [7, 10, 15]
    discount: float = 0.015
    reach: float = 0.03
    valid: int = 10

    def prepare(self, candles):
        self.pending = dict()
        self.bars_held = dict()

    def on_fill(self, market, fill):
        self.log(market, "{} {} {:.2f}".format(fill.asset, fill.reason, fill.price))

    def on_candle(self, market):
        for i, d in enumerate(market.assets):
            name, slot = d.name, i % len(self.weekdays)
            if name in self.pending and market.status(self.pending[name]) != "open":
                del self.pending[name]

            if d.position:
                self.bars_held[name] += 1
                if self.bars_held[name] >= self.hold_bars[slot]:
                    self.log(market, "{} held long enough".format(name))
                    d.target(0)
            elif name not in self.pending and market.time.weekday() == self.weekdays[slot]:
                bid = d.close[-1] * (1.0 - self.discount)
                exits = dict(stop_loss=bid * (1.0 - self.reach), take_profit=bid * (1.0 + self.reach))
                self.pending[name] = d.buy(10, limit=bid, expires=self.valid, **exits)
                self.bars_held[name] = 0


class RegressionPair(Strategy):
    """Regress the first asset on the second, and trade the residual's z-score back towards zero.

    Idea: mementum/backtrader, contrib/samples/pair-trading/pair-trading.py
    """

    period: int = 20
    entry_z: float = 2.1
    exit_z: float = 0.5
    leg_value: float = 10_000.0
    warmup = 20

    FLAT, SHORT_SPREAD, LONG_SPREAD = range(3)

    def prepare(self, candles):
        self.status = self.FLAT

    def zscore(self, data0, data1):
        y, x = data0.close[-self.period :], data1.close[-self.period :]
        line = stats.linregress(x, y)
        residual = y - (line.intercept + line.slope * x)
        return residual[-1] / residual.std()

    def on_candle(self, market):
        data0, data1 = market.assets[0], market.assets[1]
        z = self.zscore(data0, data1)
        market.record("zscore", z)
        size0, size1 = (int(self.leg_value / d.close[-1]) for d in (data0, data1))

        if z > self.entry_z and self.status != self.SHORT_SPREAD:
            data0.target(-size0)
            data1.target(size1)
            self.status = self.SHORT_SPREAD
        elif z < -self.entry_z and self.status != self.LONG_SPREAD:
            data0.target(size0)
            data1.target(-size1)
            self.status = self.LONG_SPREAD
        elif abs(z) < self.exit_z and self.status != self.FLAT:
            for d in (data0, data1):
                d.target(0)
            self.status = self.FLAT


class MomentumRotation(LoggingStrategy):
    """Every sixty days, move into the assets that have risen most.

    Idea: jiefanshi/backtrader-project, yahoo_finance/strategies/momentum_rotation/momentum_rotation_strategy.py
    """

    lookback: int = 90
    top_n: int = 2
    rebalance_days: int = 60

    def prepare(self, candles):
        self.rebalanced_on = None

    def on_candle(self, market):
        today = market.time.date()
        if self.rebalanced_on is not None and (today - self.rebalanced_on).days < self.rebalance_days:
            return
        if market.index < self.lookback:
            return

        gains = {d.name: d.close[-1] / d.close[-1 - self.lookback] - 1 for d in market.assets if d.tradable}
        ranking = sorted(gains.items(), key=lambda item: item[1], reverse=True)
        winners = [name for name, _ in ranking[: self.top_n]]
        self.log(market, "holding " + ", ".join(winners))

        for d in market.assets:
            if d.position and d.name not in winners:
                d.target(0)
        for name in winners:
            market.assets[name].target_weight(0.95 / len(winners))
        self.rebalanced_on = today


class CrossSectionalReversion(Strategy):
    """Each day, short what beat the group and buy what lagged it, in proportion.

    Idea: Monojeet-M-Das/CS-Mean-Reversion, CS_Mean_reversion_implementation.py
    """

    warmup = 2

    def on_candle(self, market):
        datas = [d for d in market.assets if d.tradable]
        rets = np.zeros(len(datas))
        for i, d in enumerate(datas):
            rets[i] = d.close[-1] / d.close[-2] - 1

        lag = rets.mean() - rets
        weights = lag / np.abs(lag).sum()
        for d, weight in zip(datas, weights, strict=True):
            d.target_weight(weight)


class SessionBreakout(Strategy):
    """Track the first half hour's range, then trade a break of it unless RSI is already stretched.

    Idea: copley/Intreractive-Brokers-MES-Futures-Trading-Bot, Tests/opening_breakout_strategy.py
    """

    params = dict(
        opens_at=datetime.time(9, 30),
        range_minutes=30,
        rsi_limits=(30, 70),
        stop=0.005,
        target=0.01,
        size=100,
    )

    def prepare(self, candles):
        self.rsi = ind.rsi(candles.close, 14)
        self.session = None
        self._reset_range()

    def _reset_range(self):
        self.range_high = float("-inf")
        self.range_low = float("inf")

    def _enter(self, market, direction="long"):
        exits = dict(stop_loss_pct=self.params["stop"], take_profit_pct=self.params["target"])
        if direction == "long":
            market.buy(self.params["size"], **exits)
        else:
            market.sell(self.params["size"], **exits)

    def on_candle(self, market):
        now = market.time.replace(tzinfo=None)
        if now.date() != self.session:
            self.session = now.date()
            self._reset_range()

        opening = datetime.datetime.combine(self.session, self.params["opens_at"])
        if now < opening:
            return
        if now < opening + datetime.timedelta(minutes=self.params["range_minutes"]):
            self.range_high = max(self.range_high, market.high[-1])
            self.range_low = min(self.range_low, market.low[-1])
        elif not market.position and self.range_high > self.range_low:
            oversold, overbought = self.params["rsi_limits"]
            if market.close[-1] > self.range_high and self.rsi[-1] < overbought:
                self._enter(market, direction="long")
            elif market.close[-1] < self.range_low and self.rsi[-1] > oversold:
                self._enter(market, direction="short")


class PercentGrid(Strategy):
    """Lay levels around the middle of the recent range, and hold more for each level that the price has sunk.

    Idea: xhqing/gridtrader, gridtrader.py
    """

    period: int = 288
    step: float = 0.005
    steps_each_side: int = 5
    warmup = 288

    def prepare(self, candles):
        centre = (candles.high.rolling(self.period).max() + candles.low.rolling(self.period).min()) / 2
        offsets = range(self.steps_each_side, -self.steps_each_side - 1, -1)
        self.levels = tuple(centre * (1 + self.step * k) for k in offsets)
        self.rung = None

    def on_candle(self, market):
        price, last = market.close[-1], len(self.levels) - 1
        rung = self.rung
        if rung is None:
            rung = next((i for i, level in enumerate(self.levels) if price > level[-1]), last)
        while rung > 0 and price > self.levels[rung - 1][-1]:
            rung -= 1
        while rung < last and price < self.levels[rung + 1][-1]:
            rung += 1

        if rung != self.rung:
            self.rung = rung
            market.target_weight(rung / last)


class BollingerRsiFade(Strategy):
    """Fade a close outside the Bollinger bands when RSI agrees, until the middle band or a stop.

    Idea: QuantitativeResearchGroup/Backtesting, Backtesting/Strategy/Strat3BB.py
    """

    period: int = 20
    devfactor: float = 2.0
    rsi_low: int = 30
    rsi_high: int = 70
    stop: float = 0.05

    def prepare(self, candles):
        self.boll = ind.bollinger(candles.close, self.period, self.devfactor)
        self.rsi = ind.rsi(candles.close)
        self.in_trade = False
        self.buyprice = 0.0
        self.history = []

    def note(self, market, action):
        self.history.append([market.time.strftime("%Y-%m-%d"), action, round(market.close[-1], 2)])

    def open_trade(self, market, sign):
        market.target_weight(0.5 * sign)
        self.in_trade, self.buyprice = True, market.close[-1]
        self.note(market, "LONG" if sign > 0 else "SHORT")

    def on_candle(self, market):
        close = market.close[-1]
        if self.in_trade:
            sign = 1 if market.position > 0 else -1
            if sign * (close - self.boll.middle[-1]) > 0 or sign * (close / self.buyprice - 1) < -self.stop:
                market.target(0)
                self.in_trade = False
                self.note(market, "CLOSE")
        elif self.rsi[-1] < self.rsi_low and close < self.boll.lower[-1]:
            self.open_trade(market, 1)
        elif self.rsi[-1] > self.rsi_high and close > self.boll.upper[-1]:
            self.open_trade(market, -1)


STRATEGIES = [
    TwoDownDays,
    MacdAgainstTrend,
    LimitBracket,
    WeekdayBrackets,
    RegressionPair,
    MomentumRotation,
    CrossSectionalReversion,
    SessionBreakout,
    PercentGrid,
    BollingerRsiFade,
]

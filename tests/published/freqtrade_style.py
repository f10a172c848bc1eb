# ruff: noqa: RUF012, SIM102
"""Ideas published for freqtrade: one DataFrame of signal columns, ROI tables, tags and callbacks."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce

import numpy as np
import pandas as pd
import talib.abstract as ta
from pandas import DataFrame

from tapewalk import Strategy

logger = logging.getLogger(__name__)

OHLCV = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def crossed_above(a, b):
    return (a > b) & (a.shift(1) <= b.shift(1))


def typical_price(dataframe):
    return dataframe[["high", "low", "close"]].sum(axis=1) / 3


def bollinger_bands(series, window=20, stds=2):
    rolling = series.rolling(window)
    mid, width = rolling.mean(), rolling.std() * stds
    return DataFrame({"lower": mid - width, "mid": mid, "upper": mid + width})


def heikinashi(dataframe):
    ha_close = (dataframe["open"] + dataframe["high"] + dataframe["low"] + dataframe["close"]) / 4
    ha_open = [dataframe["open"].iloc[0]]
    for i in range(1, len(dataframe)):
        ha_open.append((ha_open[i - 1] + ha_close.iloc[i - 1]) / 2)
    return DataFrame({"open": ha_open, "close": ha_close}, index=dataframe.index)


def merge_informative(dataframe, informative, timeframe):
    # A slow candle is only known once the next one has begun.
    finished = informative.shift(1).add_suffix(f"_{timeframe}")
    return dataframe.join(finished.reindex(dataframe.index, method="ffill"))


@dataclass
class Trade:
    open_rate: float
    open_date: datetime
    enter_tag: str = ""

    def profit_ratio(self, rate):
        return rate / self.open_rate - 1


class SignalBot(Strategy):
    """The bot's own part, for long-only subclasses: signals, the ROI table and the callbacks."""

    minimal_roi = {"0": 10}
    stoploss = -0.1
    exit_profit_only = False

    def prepare(self, candles):
        dataframe = candles.copy()
        dataframe["enter_long"] = 0
        dataframe["exit_long"] = 0
        dataframe = self.populate_indicators(dataframe)
        dataframe = self.populate_entry_trend(dataframe)
        self.dataframe = self.populate_exit_trend(dataframe)
        self.trade = None

    def populate_exit_trend(self, dataframe):
        return dataframe

    def custom_exit(self, trade, current_time, current_profit, **kwargs):
        return None

    def roi_reached(self, trade, current_time, current_profit):
        age = (current_time - trade.open_date).total_seconds() // 60
        due = [int(minutes) for minutes in self.minimal_roi if int(minutes) <= age]
        return bool(due) and current_profit > self.minimal_roi[str(max(due))]

    def on_fill(self, market, fill):
        self.trade = Trade(open_rate=fill.price, open_date=market.time) if fill.position else None

    def on_candle(self, market):
        if self.trade is None:
            if self.dataframe["enter_long"][-1] == 1 and self.dataframe["exit_long"][-1] != 1:
                market.target_weight(0.99)
                market.set_exits(stop_loss_pct=abs(self.stoploss))
            return

        current_profit = self.trade.profit_ratio(market.close[-1])
        reason = self.custom_exit(trade=self.trade, current_time=market.time, current_profit=current_profit)
        if not reason and self.roi_reached(self.trade, market.time, current_profit):
            reason = "roi"
        if not reason and self.dataframe["exit_long"][-1] == 1:
            if current_profit > 0 or not self.exit_profit_only:
                reason = "exit_signal"
        if reason:
            logger.debug(f"Leaving at {current_profit:.2%}: {reason}")
            market.target(0)


class BandDip(Strategy):
    """Buy either of two kinds of plunge through a lower Bollinger band; sell in profit above the middle one.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/berlinguyinca/CombinedBinHAndCluc.py
    """

    minimal_roi = {"0": 0.05}
    stoploss = -0.05
    timeframe = "5m"

    def prepare(self, candles):
        df = candles.copy()
        wide = bollinger_bands(df["close"], window=40)
        df["wide_lower"] = np.nan_to_num(wide["lower"])
        df["half_width"] = wide["mid"] - wide["lower"]
        df["drop"] = -df["close"].diff()
        df["wick"] = df["close"] - df["low"]
        bands = bollinger_bands(typical_price(df))
        df["bb_lower"], df["bb_mid"] = bands["lower"], bands["mid"]
        df["ema_50"] = ta.EMA(df, timeperiod=50)

        plunge = (
            df["close"].lt(df["wide_lower"].shift())
            & df["drop"].gt(0.0175 * df["close"])
            & df["half_width"].gt(0.008 * df["close"])
            & df["wick"].lt(df["half_width"] / 4)
        )
        quiet_dip = (
            (df["close"] < df["bb_lower"] * 0.985)
            & (df["close"] < df["ema_50"])
            & (df["volume"] < 20 * df["volume"].shift(1).rolling(30).mean())
        )
        df.loc[plunge | quiet_dip, "buy"] = 1
        df.loc[df["close"] > df["bb_mid"], "sell"] = 1
        self.df = df

    def on_candle(self, market):
        if market.position == 0:
            if self.df["buy"][-1] == 1:
                amount = market.cash * 0.99 / market.close[-1]
                market.buy(amount, stop_loss_pct=-self.stoploss, take_profit_pct=self.minimal_roi["0"])
        elif self.df["sell"][-1] == 1 and market.close[-1] > market.entry_price:
            market.sell(market.position)


class HeikinAshiCross(SignalBot):
    """Enter on an EMA cross that a green Heikin-Ashi candle confirms; take any profit once RSI runs hot.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/Strategy001_custom_exit.py
    """

    minimal_roi = {"0": 0.05, "20": 0.04, "30": 0.03, "60": 0.01}
    exit_profit_only = True

    def populate_indicators(self, dataframe: DataFrame) -> DataFrame:
        for period in (20, 50, 100):
            dataframe[f"ema_{period}"] = ta.EMA(dataframe, timeperiod=period)
        ha = heikinashi(dataframe)
        dataframe["ha_close"] = ha["close"]
        dataframe["ha_green"] = ha["close"] > ha["open"]
        dataframe["rsi"] = ta.RSI(dataframe)
        return dataframe

    def populate_entry_trend(self, dataframe: DataFrame) -> DataFrame:
        confirmed = dataframe["ha_green"] & (dataframe["ha_close"] > dataframe["ema_20"])
        dataframe.loc[confirmed & crossed_above(dataframe["ema_20"], dataframe["ema_50"]), "enter_long"] = 1
        return dataframe

    def populate_exit_trend(self, dataframe: DataFrame) -> DataFrame:
        weak = ~dataframe["ha_green"] & (dataframe["ha_close"] < dataframe["ema_20"])
        dataframe.loc[weak & crossed_above(dataframe["ema_50"], dataframe["ema_100"]), "exit_long"] = 1
        return dataframe

    def custom_exit(self, trade, current_time, current_profit, **kwargs):
        if current_profit > 0 and self.dataframe["rsi"][-1] > 70:
            return "rsi_hot"
        return None


class SarStoploss(Strategy):
    """Buy when the parabolic SAR steps down, and trail the stop at the SAR.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/custom_stoploss_with_psar.py
    """

    stoploss = -0.2
    use_custom_stoploss = True

    def prepare(self, candles):
        dataframe = candles.copy()
        dataframe["sar"] = ta.SAR(dataframe)
        dataframe.loc[dataframe["sar"].diff() < 0, "enter_long"] = 1
        self.dataframe = dataframe

    def custom_stoploss(self, current_rate: float) -> float | None:
        sar = self.dataframe["sar"][-1]
        if pd.isna(sar) or sar >= current_rate:
            return None
        return sar / current_rate - 1

    def on_candle(self, market):
        rate = market.close[-1]
        if not market.position:
            if self.dataframe["enter_long"][-1] == 1:
                market.buy(0.5 * market.equity / rate, stop_loss=rate * (1 + self.stoploss))
        elif self.use_custom_stoploss:
            distance = self.custom_stoploss(current_rate=rate)
            if distance is not None:
                market.set_exits(stop_loss=max(market.stop_loss, rate * (1 + distance)))


class RiskRewardLadder(Strategy):
    """Start with a stop under the recent low, move it to break-even after one risk, and lock in a multiple later.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/fixed_riskreward_loss.py
    """

    custom_info = {"reward_multiple": 3.5, "break_even_multiple": 1.0, "fee": 0.0002}

    def prepare(self, candles):
        dataframe = candles.copy()
        dataframe["atr"] = ta.ATR(dataframe, timeperiod=14)
        dataframe["first_stop"] = dataframe["low"].rolling(window=48).min() - dataframe["atr"]
        dataframe.loc[:, "enter_long"] = 1
        self.dataframe = dataframe.copy()
        self.trade_data = {}

    def custom_stoploss(self, open_rate, current_rate):
        first_stop = self.trade_data.get("first_stop")
        risk = open_rate - first_stop
        gain = current_rate - open_rate
        if gain > risk * self.custom_info["reward_multiple"]:
            return open_rate + risk * self.custom_info["reward_multiple"]
        if gain > risk * self.custom_info["break_even_multiple"]:
            return open_rate * (1 + 2 * self.custom_info["fee"])
        return first_stop

    def on_candle(self, market):
        if market.position > 0:
            stop = self.custom_stoploss(market.entry_price, market.close[-1])
            if stop > market.stop_loss:
                market.set_exits(stop_loss=stop)
        elif self.dataframe["enter_long"][-1] and not np.isnan(self.dataframe["first_stop"][-1]):
            self.trade_data["first_stop"] = self.dataframe["first_stop"][-1]
            market.target_weight(1)
            market.set_exits(stop_loss=self.trade_data["first_stop"])


class BandsAndGuards(Strategy):
    """Trade a choice of Bollinger bands behind optional guards, with an ROI table and a late trailing stop.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/Bandtastic.py
    """

    buy_trigger: str = "lower_1"
    buy_rsi: int = 52
    buy_rsi_enabled: bool = True
    sell_trigger: str = "upper_2"
    sell_mfi: int = 46
    sell_mfi_enabled: bool = True

    minimal_roi = {0: 0.16, 70: 0.1, 230: 0.06, 570: 0}
    stoploss = -0.35
    trailing_stop_positive = 0.01
    trailing_stop_positive_offset = 0.02

    def prepare(self, candles):
        dataframe = candles.copy()
        dataframe["rsi"] = ta.RSI(dataframe)
        dataframe["mfi"] = ta.MFI(dataframe)
        for stds in range(1, 5):
            bands = bollinger_bands(typical_price(dataframe), stds=stds)
            dataframe[f"bb_lower_{stds}"] = bands["lower"]
            dataframe[f"bb_upper_{stds}"] = bands["upper"]

        conditions = [dataframe["volume"] > 0, dataframe["close"] < dataframe["bb_" + self.buy_trigger]]
        if self.buy_rsi_enabled:
            conditions.append(dataframe["rsi"] < self.buy_rsi)
        dataframe.loc[reduce(lambda a, b: a & b, conditions), "enter_long"] = 1

        conditions = [dataframe["volume"] > 0, dataframe["close"] > dataframe["bb_" + self.sell_trigger]]
        if self.sell_mfi_enabled:
            conditions.append(dataframe["mfi"] > self.sell_mfi)
        dataframe.loc[reduce(lambda a, b: a & b, conditions), "exit_long"] = 1

        self.dataframe = dataframe
        self.open_date = None

    def on_candle(self, market):
        if not market.position:
            if self.dataframe.enter_long[-1] == 1:
                self.open_date = market.time
                market.target_weight(1)
                market.set_exits(stop_loss_pct=-self.stoploss)
            return

        current_profit = market.close[-1] / market.entry_price - 1
        trade_minutes = (market.time - self.open_date) / timedelta(minutes=1)
        roi = None
        for minutes, wanted in sorted(self.minimal_roi.items()):
            if trade_minutes >= minutes:
                roi = wanted

        if self.dataframe.exit_long[-1] == 1 or (roi is not None and current_profit > roi):
            market.target(0)
        elif current_profit > self.trailing_stop_positive_offset:
            market.set_exits(trail_pct=self.trailing_stop_positive)


class InformativeLeader(Strategy):
    """Hold pairs that trend up while the first pair is above its average on a slower timeframe.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/InformativeSample.py
    """

    max_open_trades: int = 3
    informative_timeframe = "15min"
    stoploss = -0.1
    minimal_roi = {"0": 0.05}

    def prepare(self, candles):
        pairs = list(candles["close"].columns)
        informative = candles.xs(pairs[0], axis=1, level=1).resample(self.informative_timeframe).agg(OHLCV)
        informative["sma"] = ta.SMA(informative, timeperiod=20)
        self.analyzed = {}
        for pair in pairs:
            dataframe = candles.xs(pair, axis=1, level=1).copy()
            self.analyzed[pair] = self.analyze(merge_informative(dataframe, informative, "15m"))

    def analyze(self, dataframe: DataFrame) -> DataFrame:
        dataframe["trend"] = ta.EMA(dataframe, timeperiod=20) - ta.EMA(dataframe, timeperiod=50)
        dataframe["leader"] = dataframe["close_15m"] - dataframe["sma_15m"]
        dataframe.loc[(dataframe["trend"] > 0) & (dataframe["leader"] > 0), "enter_long"] = 1
        dataframe.loc[(dataframe["trend"] < 0) & (dataframe["leader"] < 0), "exit_long"] = 1
        return dataframe

    def on_candle(self, market):
        open_trades = len([pair for pair in market.assets if pair.position])
        for pair in market.assets:
            dataframe = self.analyzed[pair.name]
            if pair.position:
                if dataframe["exit_long"][-1] == 1:
                    pair.target(0)
            elif dataframe["enter_long"][-1] == 1 and open_trades < self.max_open_trades:
                stake_amount = market.equity / self.max_open_trades
                pair.buy(
                    stake_amount / pair.close[-1], stop_loss_pct=-self.stoploss, take_profit_pct=self.minimal_roi["0"]
                )
                open_trades += 1


class ReinforcedCross(Strategy):
    """Take EMA crosses, long or short, on the side of an hourly average; leave when ADX fades.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/futures/FReinforcedStrategy.py
    """

    ema_short: int = 8
    ema_long: int = 21
    adx_period: int = 14
    adx_exit: float = 30.0
    can_short = True
    stoploss = -0.05
    startup_candle_count = 30
    warmup = startup_candle_count

    def prepare(self, candles):
        dataframe = candles.copy()
        for period in {self.ema_short, self.ema_long}:
            dataframe[f"ema_{period}"] = ta.EMA(dataframe, timeperiod=period)
        dataframe[f"adx_{self.adx_period}"] = ta.ADX(dataframe, timeperiod=self.adx_period)
        hourly = candles.resample("1h").agg(OHLCV)
        hourly["sma"] = ta.SMA(hourly, timeperiod=50)
        dataframe = merge_informative(dataframe, hourly, "1h")

        fast, slow = dataframe[f"ema_{self.ema_short}"], dataframe[f"ema_{self.ema_long}"]
        dataframe.loc[
            crossed_above(fast, slow) & (dataframe["close"] > dataframe["sma_1h"]), ["enter_long", "enter_tag"]
        ] = (1, "cross_up")
        dataframe.loc[
            crossed_above(slow, fast) & (dataframe["close"] < dataframe["sma_1h"]), ["enter_short", "enter_tag"]
        ] = (1, "cross_down")
        self.dataframe = dataframe

    def on_candle(self, market):
        if market.position != 0:
            if self.dataframe[f"adx_{self.adx_period}"][-1] < self.adx_exit:
                market.target(0)
            return

        side = None
        if self.dataframe["enter_long"][-1] == 1:
            side = "long"
        elif self.can_short and self.dataframe["enter_short"][-1] == 1:
            side = "short"
        if side:
            market.target_weight(1 if side == "long" else -1)
            market.set_exits(stop_loss_pct=abs(self.stoploss), take_profit_pct=0.05)


class VolatilityBurst(Strategy):
    """Follow a three-hour move that outruns the ATR with half a stake, and add the rest on the next one.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/futures/VolatilitySystem.py
    """

    atr_multiple: float = 1.5
    max_entries: int = 2
    stoploss = -0.1

    def prepare(self, candles):
        slow = candles.resample("3h").agg(OHLCV)
        slow["move"] = slow["close"].diff()
        slow["hurdle"] = ta.ATR(slow, timeperiod=14).shift(1) * self.atr_multiple
        dataframe = merge_informative(candles, slow[["move", "hurdle"]], "3h")
        dataframe["enter_long"] = np.where(dataframe["move_3h"] > dataframe["hurdle_3h"], 1, 0)
        dataframe["enter_short"] = np.where(dataframe["move_3h"] < -dataframe["hurdle_3h"], 1, 0)
        self.dataframe = dataframe
        self.nr_of_entries = 0

    def custom_stake_amount(self, proposed_stake):
        return proposed_stake / self.max_entries

    def adjust_trade_position(self, market):
        column = "enter_short" if market.position < 0 else "enter_long"
        fresh = self.dataframe[column][-1] == 1 and self.dataframe[column][-2] == 0
        if fresh and self.nr_of_entries < self.max_entries:
            return market.position
        return None

    def on_candle(self, market):
        direction = self.dataframe["enter_long"][-1] - self.dataframe["enter_short"][-1]
        if direction and np.sign(market.position) != direction:
            market.target(direction * self.custom_stake_amount(market.equity) / market.close[-1])
            market.set_exits(stop_loss_pct=-self.stoploss)
            self.nr_of_entries = 1
        elif market.position:
            extra = self.adjust_trade_position(market)
            if extra is not None:
                market.target(market.position + extra)
                self.nr_of_entries += 1


class TradingHours(SignalBot):
    """Buy in one span of the day's hours and sell in another.

    Idea: freqtrade/freqtrade-strategies, user_data/strategies/HourBasedStrategy.py
    """

    buy_params = {"first_hour": 4, "last_hour": 12}
    sell_params = {"first_hour": 21, "last_hour": 22}
    minimal_roi = {"0": 0.5, "180": 0.11, "540": 0.02, "1800": 0}

    def populate_indicators(self, dataframe: DataFrame) -> DataFrame:
        dataframe["date"] = dataframe.index
        dataframe["hour"] = dataframe["date"].dt.hour
        return dataframe

    def populate_entry_trend(self, dataframe: DataFrame) -> DataFrame:
        hours = self.buy_params
        dataframe.loc[dataframe["hour"].between(hours["first_hour"], hours["last_hour"]), "enter_long"] = 1
        return dataframe

    def populate_exit_trend(self, dataframe: DataFrame) -> DataFrame:
        hours = self.sell_params
        dataframe.loc[dataframe["hour"].between(hours["first_hour"], hours["last_hour"]), "exit_long"] = 1
        return dataframe


class FastRsiDip(Strategy):
    """Buy a steady slide well under a short average, and accept ever less on the way out as the trade ages.

    Idea: ssssi/freqtrade_strs, binance/E0V1E.py
    """

    buy_rsi_fast: int = 45
    buy_rsi: int = 30
    buy_discount: float = 0.975
    buy_cti: float = -0.58
    sell_fastk: int = 75
    stoploss = -0.2

    def prepare(self, candles):
        dataframe = candles.copy()
        for name, period in (("rsi_fast", 4), ("rsi", 14), ("rsi_slow", 20)):
            dataframe[name] = ta.RSI(dataframe, timeperiod=period)
        dataframe["sma"] = ta.SMA(dataframe, timeperiod=15)
        dataframe["cti"] = dataframe["close"].rolling(20).apply(lambda x: np.corrcoef(x, np.arange(20))[0, 1], raw=True)
        dataframe["fastk"] = ta.STOCHF(dataframe, fastk_period=5)["fastk"]

        slide = (
            (dataframe["cti"] < self.buy_cti)
            & (dataframe["close"] / dataframe["sma"] < self.buy_discount)
            & (dataframe["rsi_slow"].diff() < 0)
            & (dataframe["rsi_fast"] < self.buy_rsi_fast)
            & (dataframe["rsi"] > self.buy_rsi)
        )
        dataframe["enter_tag"] = ""
        dataframe.loc[slide, "enter_tag"] += "slide"
        dataframe.loc[slide, "enter_long"] = 1
        self.dataframe = dataframe
        self.trade = None
        self.exit_reasons = {}

    def custom_exit(self, trade: Trade, current_time: datetime, current_profit: float):
        bounced = self.dataframe["fastk"][-1] > self.sell_fastk
        if current_profit > 0.08:
            return "windfall"
        if bounced and current_profit > 0:
            return f"bounce ({trade.enter_tag})"
        if current_time > trade.open_date + timedelta(minutes=90):
            if current_profit > 0:
                return "late_profit"
            if bounced and current_profit > -0.03:
                return "late_small_loss"
        return None

    def on_candle(self, market):
        if market.position:
            reason = self.custom_exit(self.trade, market.time, self.trade.profit_ratio(market.close[-1]))
            if reason:
                self.exit_reasons[reason] = self.exit_reasons.get(reason, 0) + 1
                market.target(0)
        elif self.dataframe["enter_long"][-1] == 1:
            self.trade = Trade(market.close[-1], market.time, self.dataframe["enter_tag"][-1])
            market.target_weight(0.5)
            market.set_exits(stop_loss_pct=-self.stoploss)


STRATEGIES = [
    BandDip,
    HeikinAshiCross,
    SarStoploss,
    RiskRewardLadder,
    BandsAndGuards,
    InformativeLeader,
    ReinforcedCross,
    VolatilityBurst,
    TradingHours,
    FastRsiDip,
]

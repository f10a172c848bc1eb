"""What the look-ahead check costs. The baseline is its allowance: 3 times the run without it, plus 0.15 s."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import Row, best

from tapewalk import Strategy, backtest
from tapewalk.data import as_panel, synthetic_candles
from tapewalk.indicators import top


class Ranks(Strategy):
    def prepare(self, candles):
        close = candles.close
        self.score = (close.pct_change(126) / close.pct_change().rolling(60).std()).rank(axis=1)

    def on_candle(self, market):
        if market.new_month:
            for asset in market.assets:
                asset.target(0)
            for column in top(market, self.score[-1], 50):
                market.assets[column].target_weight(0.02)


class OpaqueRanks(Ranks):
    def prepare(self, candles):
        super().prepare(candles.iloc[0:])  # a slice ends the proof


class Bot(Strategy):
    """In freqtrade's shape."""

    def prepare(self, candles):
        import talib.abstract as ta

        df = candles.copy()
        for period in (10, 20, 50, 100):
            df[f"ema_{period}"] = ta.EMA(df, timeperiod=period)
        df["rsi"] = ta.RSI(df)
        df["lower"] = df.close.rolling(20).mean() - 2 * df.close.rolling(20).std()
        df["lagging"] = df.close.shift(-26)
        df.loc[(df.close < df.lower) & (df.rsi < 35) & (df.ema_50 > df.ema_100), "enter"] = 1
        df.loc[(df.rsi > 60) & (df.ema_10 > df.ema_20), "leave"] = 1
        self.df = df

    def on_candle(self, market):
        if self.df["enter"][-1] == 1:
            market.target_weight(1)
        elif self.df["leave"][-1] == 1:
            market.target(0)


class OpaqueBot(Bot):
    def prepare(self, candles):
        super().prepare(candles.iloc[0:])


class Loop(Strategy):
    """A trailing line, worked out row by row."""

    def prepare(self, candles):
        line = [candles.low.iloc[0]]
        for row in range(1, len(candles)):
            low = candles.low.iloc[row] * 0.98
            line.append(max(line[-1], low) if candles.close.iloc[row] > line[-1] else low)
        self.is_above = candles.close > pd.Series(line, candles.index) * 1.02

    def on_candle(self, market):
        market.target(1 if self.is_above[-1] else 0)


class Predicts(Strategy):
    """It is given a trained model, so that training hides none of the cost."""

    model: object
    quietly: dict

    def prepare(self, candles):
        self.forecast = np.ravel(self.model.predict(features(candles), **self.quietly))

    def on_candle(self, market):
        market.target(1 if self.forecast[-1] > 0 else 0)


class OpaquePredicts(Predicts):
    def prepare(self, candles):
        super().prepare(candles.iloc[0:])


def features(candles):
    return pd.DataFrame({f"lag{n}": candles.close.pct_change(n) for n in range(1, 11)}).fillna(0)


def models(candles):
    import keras
    import lightgbm

    rows, answers = features(candles), candles.close.pct_change().shift(-1).fillna(0)
    yield "LightGBM", lightgbm.LGBMRegressor(n_estimators=200, verbose=-1).fit(rows, answers), {}
    network = keras.Sequential([keras.Input((10,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(1)])
    yield "Keras", network, {"verbose": 0, "batch_size": 4096}


def cost(work, size, strategy, candles):
    with warnings.catch_warnings(action="ignore"):
        without = best(lambda: backtest(strategy, candles, check=False))
        checked = best(lambda: backtest(strategy, candles))
    return Row(f"Check: {work}", size, checked, f"3 x {without * 1e3:,.0f} ms + 150 ms", 3 * without + 0.15, 1)


def rows() -> Iterator[Row]:
    days = {f"S{n}": synthetic_candles(1260, interval="1d", seed=n)[n % 7 // 6 * 300 :] for n in range(3000)}
    panel, size = as_panel(days), "3,000 assets by 1,260 days"
    yield cost("ranks across assets, proved", size, Ranks(), panel)
    yield cost("ranks across assets, by reruns", size, OpaqueRanks(), panel)
    candles = synthetic_candles(100_000)
    for count, size in ((5_000, "5k"), (100_000, "100k")):
        yield cost("a DataFrame of signals, proved", size, Bot(), candles[:count])
        yield cost("a DataFrame of signals, by reruns", size, OpaqueBot(), candles[:count])
    yield cost("a loop over rows, by reruns", "5k", Loop(), candles[:5_000])
    for name, model, quietly in models(candles[:5_000]):
        yield cost(f"{name}, proved", "50k", Predicts(model, quietly), candles[:50_000])
        yield cost(f"{name}, by reruns", "50k", OpaquePredicts(model, quietly), candles[:50_000])

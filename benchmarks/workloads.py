"""The strategies and candles that the benchmarks share."""

import numpy as np
import pandas as pd

from tapewalk import Strategy
from tapewalk.data import synthetic_candles
from tapewalk.indicators import crossed_above, rsi, sma

CASH, FEE = 1e9, 0.001


def random_walk(count: int, seed: int = 0) -> pd.DataFrame:
    return synthetic_candles(count, seed=seed, price=1000, interval="15m" if count <= 5_000_000 else "1m")


def label(count: int) -> str:
    return f"{count // 1_000_000}M" if count >= 1_000_000 else f"{count // 1000}k"


class Momentum(Strategy):
    """The 1e-5 keeps an exact tie from splitting the engines by rounding."""

    def prepare(self, candles):
        self.average = sma(candles.close, 30)

    def on_candle(self, market):
        market.target(4 if market.close[-1] > self.average[-1] + 1e-5 else 0)


class OpaqueMomentum(Momentum):
    """Its `prepare` cannot be proved causal, so the look-ahead check runs it again on prefixes."""

    def prepare(self, candles):
        self.average = sma(candles.close.to_numpy()[0:], 30)


class SignalMomentum(Strategy):
    """As a signal made with TA-Lib, which is the look-ahead check's most work: it must be tried where it flips."""

    def prepare(self, candles):
        import talib

        self.rising = candles.close > talib.SMA(candles.close.to_numpy()[0:], 30) + 1e-5

    def on_candle(self, market):
        market.target(4 if self.rising[-1] else 0)


class OrderingMomentum(Momentum):
    """The same trades, by `buy` and `sell`."""

    def on_candle(self, market):
        if market.close[-1] > self.average[-1] + 1e-5:
            if market.position == 0:
                market.buy(4)
        elif market.position > 0:
            market.sell(market.position)


class WindowMomentum(Strategy):
    """The same trades, with the mean taken in the hook."""

    def on_candle(self, market):
        market.target(4 if market.close[-1] > market.close[-30:].mean() + 1e-5 else 0)


class Bracket(Strategy):
    def prepare(self, candles):
        self.fast, self.slow = sma(candles.close, 10), sma(candles.close, 30)

    def on_candle(self, market):
        if market.position == 0 and crossed_above(self.fast, self.slow):
            market.buy(4, stop_loss_pct=0.02, take_profit_pct=0.04)


class Reversion(Strategy):
    """Long and short on the RSI, sized by equity."""

    def prepare(self, candles):
        self.rsi = rsi(candles.close, 14)

    def on_candle(self, market):
        if self.rsi[-1] < 30 and market.position <= 0:
            market.target_weight(0.5)
        elif self.rsi[-1] > 70 and market.position >= 0:
            market.target_weight(-0.5)


class Ladder(Strategy):
    """Leaves another limit order resting on every candle."""

    def on_candle(self, market):
        market.buy(1, limit=market.close[-1] * 0.9)


class Rebalance(Strategy):
    every: int = 20

    def on_candle(self, market):
        if market.index % self.every == 0:
            for asset in market.assets:
                asset.target_weight(1 / len(market.assets))


def rising(fast: np.ndarray, slow: np.ndarray) -> np.ndarray:
    """Where one array crosses above another."""
    return np.concatenate(([False], (fast[1:] > slow[1:]) & (fast[:-1] <= slow[:-1])))

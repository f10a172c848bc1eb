"""Generated candles, for demos, tests and benchmarks."""

import datetime
import math

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.data.checks import FIELDS
from tapewalk.data.intervals import MONTH, Interval, calendar_step, parse_interval
from tapewalk.errors import SettingError
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel

_PERSISTENCE = 0.99  # of the logarithm of volatility, from one candle to the next
_SPREAD = 0.4  # its standard deviation
_FREE_RANGE = math.log(20)  # within this factor of its start, nothing pulls the price back
_PULL = 0.02  # the drift beyond that range, in deviations of a candle's return per unit of log price


def synthetic_candles(
    count: int,
    *,
    seed: int = 0,
    interval: Interval = "15m",
    start: str | datetime.date = "2024-01-01",
    price: float = 40_000.0,
    volatility: float = 0.6,
    autocorrelation: float = 0.0,
) -> pd.DataFrame:
    """A seeded, bitcoin-like random walk from `price`, with clustered volatility (`volatility` a year) and volume.

    It is pure noise, unless `autocorrelation` plants a signal: each return then repeats that share of the one before.
    Only beyond 20 times or a twentieth of its start does a slight drift lead the price back.
    A longer series begins with the shorter one of the same seed.
    """
    if count < 1 or not price > 0 or not volatility >= 0 or not -1 < autocorrelation < 1:
        raise SettingError(
            "synthetic candles need a positive count and price, a volatility of at least 0, "
            "and an autocorrelation between -1 and 1"
        )
    length = parse_interval(interval)
    times = pd.date_range(start, periods=count, freq=calendar_step(length), name="time", unit="us")
    times = pd.DatetimeIndex(times if times.tz else times.tz_localize("UTC"), freq=None)  # type: ignore[arg-type]
    # One stream a row keeps the candles independent of `count`.
    values = np.empty((len(FIELDS), count))
    for row, stream in zip(values, np.random.default_rng(seed).spawn(len(FIELDS)), strict=True):
        stream.standard_normal(out=row)
    _walk(values, float(price), volatility * math.sqrt(length / (12 * MONTH)), float(autocorrelation))
    return pd.DataFrame(values.T, index=times, columns=list(FIELDS), copy=False)


@routine
def _wick(step: float, size: float, draw: float) -> float:
    """How far a Brownian bridge goes beyond its ends, in logs. Any other wicks would give limit orders an edge."""
    chance = math.erfc(abs(draw) / math.sqrt(2))
    return (math.sqrt(step * step - 2 * size * size * math.log(chance)) - abs(step)) / 2


@kernel
def _walk(values: Floats, start: float, deviation: float, autocorrelation: float) -> None:
    """Replace five rows of standard normal draws with open, high, low, close and volume."""
    level = mood = move = 0.0
    close = start
    for i in range(values.shape[1]):
        shock, up, down, mood_shock, volume_shock = values[:, i]
        mood = _PERSISTENCE * mood + _SPREAD * math.sqrt(1 - _PERSISTENCE**2) * mood_shock
        size = deviation * math.exp(mood - _SPREAD**2)
        move = autocorrelation * move + math.sqrt(1 - autocorrelation**2) * size * shock
        beyond = level - min(max(level, -_FREE_RANGE), _FREE_RANGE)
        step = move - (_PULL + deviation) * min(deviation, 0.5) * beyond
        level += step
        open_, close = close, start * math.exp(level)
        values[0, i] = open_
        values[1, i] = max(open_, close) * math.exp(_wick(step, size, up))
        values[2, i] = min(open_, close) / math.exp(_wick(step, size, down))
        values[3, i] = close
        values[4, i] = 100 * (0.5 + abs(shock)) * math.exp(mood + 0.4 * volume_shock)

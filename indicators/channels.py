"""The average true range, and bands around the price."""

import math
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.indicators.internal.apply import compute, compute_several
from tapewalk.indicators.internal.steps import (
    UNSEEDED,
    ema_decay,
    is_finite,
    smooth,
    true_range,
    typical_price,
    wilder_decay,
)
from tapewalk.indicators.internal.validation import multiple, whole
from tapewalk.indicators.internal.window_kernels import (
    HIGHEST,
    LOWEST,
    window_deviations,
    window_extremes,
    window_means,
)
from tapewalk.indicators.internal.wrapping import Values
from tapewalk.jit.kernels import kernel
from tapewalk.jit.simd import larger, smaller


class Bands(NamedTuple):
    upper: Values
    middle: Values
    lower: Values


class SuperTrend(NamedTuple):
    line: Values  # below the price in an uptrend, above it in a downtrend
    direction: Values  # 1 in an uptrend, -1 in a downtrend


def atr(high: Values, low: Values, close: Values, period: int = 14) -> Values:
    """Wilder's average of the true range: a candle's range, stretched to the close before it. In units of price."""
    return compute(_atr, (high, low, close), whole(period))


def bollinger(values: Values, period: int = 20, deviations: float = 2.0) -> Bands:
    """The `sma`, with bands `deviations` population standard deviations away."""
    return Bands(*compute_several(3, _bollinger, (values,), whole(period), multiple(deviations, "deviations")))


def donchian(high: Values, low: Values, period: int = 20) -> Bands:
    """The highest high and lowest low of the last `period` candles, and halfway between them.

    The present candle is included, so a breakout compares the close with the band of the candle before.
    """
    return Bands(*compute_several(3, _donchian, (high, low), whole(period)))


def keltner(
    high: Values, low: Values, close: Values, period: int = 20, atr_period: int = 10, multiplier: float = 2.0
) -> Bands:
    """The `ema` of the typical price, (high + low + close) / 3, with bands `multiplier` times the `atr` away."""
    settings = whole(period), whole(atr_period, "atr_period"), multiple(multiplier, "multiplier")
    return Bands(*compute_several(3, _keltner, (high, low, close), *settings))


def supertrend(high: Values, low: Values, close: Values, period: int = 10, multiplier: float = 3.0) -> SuperTrend:
    """A stop that trails the candle's midpoint by `multiplier` times the `atr`, and flips on a close beyond it."""
    settings = whole(period), multiple(multiplier, "multiplier")
    return SuperTrend(*compute_several(2, _supertrend, (high, low, close), *settings))


@kernel
def _atr(high: Floats, low: Floats, close: Floats, period: int, out: Floats) -> None:
    state, decay, previous = UNSEEDED, wilder_decay(period), np.nan
    for i in range(len(close)):
        state, out[i] = smooth(state, true_range(high[i], low[i], close[i], previous), period, decay)
        previous = close[i]


def _bollinger(values: Floats, period: int, deviations: float, upper: Floats, middle: Floats, lower: Floats) -> None:
    window_means(values, period, middle)
    window_deviations(values, period, 0, upper)
    _spread_bands(deviations, upper, middle, lower)


@kernel
def _spread_bands(deviations: float, upper: Floats, middle: Floats, lower: Floats) -> None:
    """`upper` comes holding the deviation."""
    for i in range(len(middle)):
        centre, width = middle[i], deviations * upper[i]
        upper[i], lower[i] = centre + width, centre - width


def _donchian(high: Floats, low: Floats, period: int, upper: Floats, middle: Floats, lower: Floats) -> None:
    window_extremes(high, period, HIGHEST, upper)
    window_extremes(low, period, LOWEST, lower)
    np.add(upper, lower, out=middle)
    middle *= 0.5


@kernel
def _keltner(
    high: Floats,
    low: Floats,
    close: Floats,
    period: int,
    atr_period: int,
    multiplier: float,
    upper: Floats,
    middle: Floats,
    lower: Floats,
) -> None:
    prices, ranges, previous = UNSEEDED, UNSEEDED, np.nan
    price_decay, range_decay = ema_decay(period), wilder_decay(atr_period)
    # The quicker average starts late, so that both are first ready on the same candle, as in TA-Lib.
    warmup, run = max(period, atr_period + 1), 0
    for i in range(len(close)):
        price = typical_price(high[i], low[i], close[i])
        span = true_range(high[i], low[i], close[i], previous)
        run = run + 1 if is_finite(price) else 0
        prices, centre = smooth(prices, price if run > warmup - period else np.nan, period, price_decay)
        ranges, width = smooth(ranges, span if run > warmup - atr_period else np.nan, atr_period, range_decay)
        previous = close[i]
        upper[i], middle[i], lower[i] = centre + multiplier * width, centre, centre - multiplier * width


@kernel
def _supertrend(
    high: Floats, low: Floats, close: Floats, period: int, multiplier: float, line: Floats, direction: Floats
) -> None:
    state, decay, previous = UNSEEDED, wilder_decay(period), np.nan
    floor, ceiling, rising = -np.inf, np.inf, True
    for i in range(len(close)):
        price = close[i]
        state, average = smooth(state, true_range(high[i], low[i], price, previous), period, decay)
        if math.isnan(average):
            floor, ceiling, rising = -np.inf, np.inf, True
            line[i] = direction[i] = np.nan
        else:
            is_first = floor == -np.inf
            midpoint, width = (high[i] + low[i]) / 2, multiplier * average
            # Each band only tightens, until a close goes through it.
            floor = larger(-np.inf if previous < floor else floor, midpoint - width)
            ceiling = smaller(np.inf if previous > ceiling else ceiling, midpoint + width)
            rising = is_first | (rising & (price >= floor)) | ((not rising) & (price > ceiling))
            line[i], direction[i] = floor if rising else ceiling, 2.0 * rising - 1.0
        previous = price

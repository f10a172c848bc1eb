"""The steps that kernels which go row by row are made of."""

from typing import TypeAlias

import numpy as np

from tapewalk.jit.functions import routine
from tapewalk.jit.simd import fma

# An index wrapped in this is known not to count from the end, which saves a test on every access.
at = np.uint64


@routine(inline=True)
def is_finite(value: float) -> bool:
    return abs(value) < np.inf


@routine(inline=True)
def finite_or_nan(value: float) -> float:
    return value + (value - value)


@routine(inline=True)
def typical_price(high: float, low: float, close: float) -> float:
    """(high + low + close) / 3, in a form that gives exactly the price when all three are equal."""
    return close + ((high - close) + (low - close)) * (1 / 3)


@routine(inline=True)
def true_range(high: float, low: float, close: float, previous_close: float) -> float:
    """Not finite unless all four are."""
    top = previous_close if previous_close > high else high
    bottom = previous_close if previous_close < low else low
    return (top - bottom) + ((high + low) + (close + previous_close)) * 0.0


# An exponential average on its way: values seen (up to the period), the last value, and the average less that value.
# Keeping the gap, not the average, makes it exact on constant values and leaves one operation between steps.
Smoothing: TypeAlias = tuple[int, float, float]
UNSEEDED: Smoothing = (0, 0.0, 0.0)


@routine(inline=True)
def next_gap(gap: float, last: float, value: float, decay: float) -> float:
    """`smooth`, for an average that has started and a finite value."""
    return fma(decay, gap, decay * (last - value))  # type: ignore[no-any-return]


@routine(inline=True)
def smooth(state: Smoothing, value: float, period: int, decay: float) -> tuple[Smoothing, float]:
    """The next state and average. The first average is the mean of `period` values; a NaN starts it again."""
    seen, last, gap = state
    if not is_finite(value):
        return (0, 0.0, 0.0), np.nan
    if seen == period:
        gap = next_gap(gap, last, value, decay)
        return (seen, value, gap), value + gap
    gap += seen * (last - value)
    if seen + 1 < period:
        return (seen + 1, value, gap), np.nan
    return (period, value, gap / period), value + gap / period


@routine(inline=True)
def ema_decay(period: int) -> float:
    return (period - 1) / (period + 1)


@routine(inline=True)
def wilder_decay(period: int) -> float:
    return (period - 1) / period

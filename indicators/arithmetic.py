"""The steps that kernels are made of.

Rolling windows are never updated by subtracting the value that leaves, which drifts and never forgets a spike or a
NaN. The data is cut into blocks of `period` values instead. A window is then the end of one block and the start of the
next, so two scans give every window from its own values alone. The first value of a block lies in every window that
ends in that block, which makes it an anchor: sums of differences from it are small, and exactly 0 on a flat stretch.
Blocks are counted from the first value, so a prefix of the data gives the same bits.
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from numba.extending import intrinsic

from tapewalk.indicators.containers import Floats
from tapewalk.jit import helper, inlined

# An index wrapped in this is known not to count from the end, which saves a test on every access.
at = np.uint64


def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    real = numba.float64
    return real(real, real, real), lambda _context, builder, _signature, arguments: builder.fma(*arguments)


# a * b + c, rounded once.
fma: Any = (lambda a, b, c: a * b + c) if numba.config.DISABLE_JIT else intrinsic(_fused)


@inlined
def is_finite(value: float) -> bool:
    return abs(value) < np.inf


@inlined
def finite_or_nan(value: float) -> float:
    return value + (value - value)


@inlined
def mean_from(anchor: float, total: float, weight: float) -> float:
    """`anchor + total / weight`, with its rounding corrected: three ones in ten values average exactly 0.3."""
    share = 1.0 / weight
    rough = fma(total, share, anchor)
    return float(fma(fma(anchor - rough, weight, total), share, rough))


@helper
def block_tails(period: int) -> Floats:
    """Room for what each window of a block takes from the block before: for the first block, only the last is whole."""
    tails = np.empty(period)
    for j in range(period):
        tails[j] = np.nan if j < period - 1 else 0.0
    return tails


@inlined
def typical_price(high: float, low: float, close: float) -> float:
    """(high + low + close) / 3, in a form that gives exactly the price when all three are equal."""
    return close + ((high - close) + (low - close)) * (1 / 3)


@inlined
def true_range(high: float, low: float, close: float, previous_close: float) -> float:
    """Not finite unless all four are."""
    top = previous_close if previous_close > high else high
    bottom = previous_close if previous_close < low else low
    return (top - bottom) + ((high + low) + (close + previous_close)) * 0.0


# An exponential average on its way: values seen (up to the period), the last value, and the average less that value.
# Keeping the gap, not the average, makes it exact on constant values and leaves one operation between steps.
Smoothing: TypeAlias = tuple[int, float, float]
UNSEEDED: Smoothing = (0, 0.0, 0.0)


@inlined
def smooth(state: Smoothing, value: float, period: int, decay: float) -> tuple[Smoothing, float]:
    """The next state and average. The first average is the mean of `period` values; a NaN starts it again."""
    seen, last, gap = state
    if not is_finite(value):
        return (0, 0.0, 0.0), np.nan
    if seen == period:
        gap = fma(decay, gap, decay * (last - value))
        return (seen, value, gap), value + gap
    gap += seen * (last - value)
    if seen + 1 < period:
        return (seen + 1, value, gap), np.nan
    return (period, value, gap / period), value + gap / period


@inlined
def ema_decay(period: int) -> float:
    return (period - 1) / (period + 1)


@inlined
def wilder_decay(period: int) -> float:
    return (period - 1) / period

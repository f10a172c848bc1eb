"""Statistics of the last `period` values."""

from typing import Any

import numpy as np

from tapewalk.indicators.columns import compute, whole
from tapewalk.jit import kernel


@kernel
def _moments(values: Any, period: int, ddof: int, wanted: int, out: Any) -> None:
    if period > len(values):
        out[:] = np.nan
        return
    sums, squares = np.full(period, np.nan), np.zeros(period)
    sums[-1] = 0.0
    for start in range(0, len(values), period):
        anchor, total, square = values[start], 0.0, 0.0
        for j in range(1, period if start else 0):
            step = values[start - j] - anchor
            sums[period - 1 - j], squares[period - 1 - j] = sums[period - j] + step, squares[period - j] + step * step
        for j in range(min(period, len(values) - start)):
            step = values[start + j] - anchor
            total += step
            square += step * step
            mean = (total + sums[j]) / period
            if wanted == 0:
                out[start + j] = anchor + mean
            else:
                deviation = np.sqrt((square + squares[j] - mean * (total + sums[j])) / (period - ddof))
                out[start + j] = deviation if wanted == 1 else 0.0 if deviation == 0 else (step - mean) / deviation


@kernel
def _returns(values: Any, period: int, out: Any) -> None:
    for i in range(len(values)):
        out[i] = values[i] / values[i - period] - 1 if i >= period else np.nan


def sma(values: Any, period: int) -> Any:
    """The mean of the last `period` values."""
    return compute(_moments, values, whole(period), 0, 0)


def stdev(values: Any, period: int, ddof: int = 0) -> Any:
    """The standard deviation of the last `period` values: the population's, or the sample's with `ddof=1`."""
    return compute(_moments, values, whole(period), whole(ddof, "ddof", 0), 1)


def zscore(values: Any, period: int, ddof: int = 0) -> Any:
    """How many standard deviations the value lies above the mean of the last `period`; 0 on a flat window."""
    return compute(_moments, values, whole(period), whole(ddof, "ddof", 0), 2)


def returns(values: Any, period: int = 1) -> Any:
    """The change over `period` candles, as a fraction."""
    return compute(_returns, values, whole(period))

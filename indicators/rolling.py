"""Sums, spreads and changes over the last `period` values."""

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.indicators.internal.apply import compute
from tapewalk.indicators.internal.steps import at, finite_or_nan
from tapewalk.indicators.internal.validation import whole
from tapewalk.indicators.internal.window_kernels import (
    window_correlations,
    window_deviations,
    window_sums,
    window_zscores,
)
from tapewalk.indicators.internal.wrapping import Values
from tapewalk.jit.kernels import kernel


def rolling_sum(values: Values, period: int) -> Values:
    """The sum of the last `period` values. Of booleans, how many were true."""
    return compute(window_sums, (values,), whole(period))


def stdev(values: Values, period: int, ddof: int = 0) -> Values:
    """The standard deviation of the last `period` values: the population's, or the sample's with `ddof=1`."""
    return compute(window_deviations, (values,), *_period_and_ddof(period, ddof))


def zscore(values: Values, period: int, ddof: int = 0) -> Values:
    """How many standard deviations the value lies above the mean of the last `period`, itself included; 0 if flat."""
    return compute(window_zscores, (values,), *_period_and_ddof(period, ddof))


def correlation(first: Values, second: Values, period: int) -> Values:
    """Pearson's correlation over the last `period` values, from -1 to 1; 0 if either is flat."""
    return compute(window_correlations, (first, second), whole(period))


def returns(values: Values, period: int = 1) -> Values:
    """The change since `period` candles ago, as a fraction: 0.01 is 1%. NaN from a value of 0."""
    return compute(_returns, (values,), whole(period))


def _period_and_ddof(period: int, ddof: int) -> tuple[int, int]:
    ddof = whole(ddof, "ddof", 0)
    return whole(period, f"period (with ddof={ddof})" if ddof else "period", ddof + 1), ddof


@kernel
def _returns(values: Floats, period: int, out: Floats) -> None:
    for i in range(min(period, len(values))):
        out[i] = np.nan
    for i in range(len(values) - period):
        out[at(i + period)] = finite_or_nan((values[at(i + period)] - values[i]) / values[i])

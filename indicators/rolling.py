"""Sums, spreads and changes over the last `period` values."""

import math

import numpy as np

from tapewalk.indicators.arithmetic import at, block_tails, finite_or_nan
from tapewalk.indicators.columns import compute
from tapewalk.indicators.containers import Floats, Values
from tapewalk.indicators.settings import whole
from tapewalk.jit import inlined, kernel


def rolling_sum(values: Values, period: int) -> Values:
    """The sum of the last `period` values. Of booleans, how many were true."""
    return compute(window_sums, (values,), whole(period))


def stdev(values: Values, period: int, ddof: int = 0) -> Values:
    """The standard deviation of the last `period` values: the population's, or the sample's with `ddof=1`."""
    return compute(_stdev, (values,), *_period_and_ddof(period, ddof))


def zscore(values: Values, period: int, ddof: int = 0) -> Values:
    """How many standard deviations the value lies above the mean of the last `period`, itself included; 0 if flat."""
    return compute(_zscore, (values,), *_period_and_ddof(period, ddof))


def correlation(first: Values, second: Values, period: int) -> Values:
    """Pearson's correlation over the last `period` values, from -1 to 1; 0 if either is flat."""
    return compute(_correlation, (first, second), whole(period))


def returns(values: Values, period: int = 1) -> Values:
    """The change since `period` candles ago, as a fraction: 0.01 is 1%. NaN from a value of 0."""
    return compute(_returns, (values,), whole(period))


def _period_and_ddof(period: int, ddof: int) -> tuple[int, int]:
    ddof = whole(ddof, "ddof", 0)
    return whole(period, f"period (with ddof={ddof})" if ddof else "period", ddof + 1), ddof


@kernel
def window_sums(values: Floats, period: int, out: Floats) -> None:
    period = min(period, len(values) + 1)
    tails = block_tails(period)
    for start in range(0, len(values), period):
        total = 0.0
        for back in range(1, period if start else 0):
            total += values[at(start - back)]
            tails[at(period - 1 - back)] = total
        total = 0.0
        for j in range(min(period, len(values) - start)):
            total += values[at(start + j)]
            out[at(start + j)] = finite_or_nan(total + tails[j])


@inlined
def block_moments(values: Floats, start: int, sums: Floats, squares: Floats) -> int:
    """For each window that ends in the block at `start`: its sum of differences from the block's anchor, and its sum
    of squared differences from its own mean. Gives the number of windows."""
    period = len(sums)
    anchor, total, square = values[at(start)], 0.0, 0.0
    sums[at(period - 1)] = squares[at(period - 1)] = 0.0
    for back in range(1, period if start else 0):
        step = values[at(start - back)] - anchor
        total += step
        square += step * step
        sums[at(period - 1 - back)], squares[at(period - 1 - back)] = total, square
    count = min(period, len(values) - start)
    total, square, share = 0.0, 0.0, 1.0 / period
    for j in range(count):
        step = values[at(start + j)] - anchor
        total += step
        square += step * step
        window = total + sums[j]
        # The anchor is in the window, so this difference keeps at least 1 / period of the sum, and is never negative.
        sums[j], squares[j] = window, (square + squares[j]) - window * window * share
    return count


@kernel
def _stdev(values: Floats, period: int, ddof: int, out: Floats) -> None:
    share = 1.0 / (period - ddof)
    period = min(period, len(values) + 1)
    sums, squares = block_tails(period), block_tails(period)
    for start in range(0, len(values), period):
        for j in range(block_moments(values, start, sums, squares)):
            out[at(start + j)] = math.sqrt(squares[j] * share)


@kernel
def _zscore(values: Floats, period: int, ddof: int, out: Floats) -> None:
    share = 1.0 / (period - ddof)
    period = min(period, len(values) + 1)
    sums, squares = block_tails(period), block_tails(period)
    for start in range(0, len(values), period):
        anchor = values[at(start)]
        for j in range(block_moments(values, start, sums, squares)):
            excess = (values[at(start + j)] - anchor) * period - sums[j]
            out[at(start + j)] = 0.0 if squares[j] == 0 else excess / (period * math.sqrt(squares[j] * share))


@kernel
def _correlation(first: Floats, second: Floats, period: int, out: Floats) -> None:
    period = min(period, len(first) + 1)
    first_sums, first_squares = block_tails(period), block_tails(period)
    second_sums, second_squares = block_tails(period), block_tails(period)
    products = block_tails(period)
    for start in range(0, len(first), period):
        block_moments(first, start, first_sums, first_squares)
        count = block_moments(second, start, second_sums, second_squares)
        first_anchor, second_anchor, total = first[at(start)], second[at(start)], 0.0
        products[at(period - 1)] = 0.0
        for back in range(1, period if start else 0):
            total += (first[at(start - back)] - first_anchor) * (second[at(start - back)] - second_anchor)
            products[at(period - 1 - back)] = total
        total = 0.0
        for j in range(count):
            total += (first[at(start + j)] - first_anchor) * (second[at(start + j)] - second_anchor)
            products[j] += total
        for j in range(count):
            spread = math.sqrt(first_squares[j] * second_squares[j])
            ratio = (products[j] - first_sums[j] * second_sums[j] * (1.0 / period)) / spread
            out[at(start + j)] = 0.0 if spread == 0 else 1.0 if ratio > 1 else -1.0 if ratio < -1 else ratio


@kernel
def _returns(values: Floats, period: int, out: Floats) -> None:
    for i in range(min(period, len(values))):
        out[i] = np.nan
    for i in range(len(values) - period):
        out[at(i + period)] = finite_or_nan((values[at(i + period)] - values[i]) / values[i])

"""Moving averages."""

from tapewalk.indicators.arithmetic import UNSEEDED, at, block_tails, ema_decay, mean_from, smooth
from tapewalk.indicators.columns import compute
from tapewalk.indicators.containers import Floats, Values
from tapewalk.indicators.settings import whole
from tapewalk.jit import kernel


def sma(values: Values, period: int) -> Values:
    """The mean of the last `period` values."""
    return compute(window_means, (values,), whole(period))


def ema(values: Values, period: int) -> Values:
    """The exponential average that gives the newest value a weight of 2 / (period + 1), started from the `sma`."""
    return compute(_ema, (values,), whole(period))


def wma(values: Values, period: int) -> Values:
    """The mean of the last `period` values, weighted from 1 for the oldest to `period` for the newest."""
    return compute(_wma, (values,), whole(period))


@kernel
def window_means(values: Floats, period: int, out: Floats) -> None:
    period = min(period, len(values) + 1)
    tails = block_tails(period)
    for start in range(0, len(values), period):
        anchor, total = values[at(start)], 0.0
        for back in range(1, period if start else 0):
            total += values[at(start - back)] - anchor
            tails[at(period - 1 - back)] = total
        total = 0.0
        for j in range(min(period, len(values) - start)):
            total += values[at(start + j)] - anchor
            out[at(start + j)] = mean_from(anchor, total + tails[j], float(period))


@kernel
def _ema(values: Floats, period: int, out: Floats) -> None:
    state, decay = UNSEEDED, ema_decay(period)
    for i in range(len(values)):
        state, out[i] = smooth(state, values[i], period, decay)


@kernel
def _wma(values: Floats, period: int, out: Floats) -> None:
    period = min(period, len(values) + 1)
    tails = block_tails(period)
    weights = period * (period + 1.0) / 2
    for start in range(0, len(values), period):
        anchor, total, weighted = values[at(start)], 0.0, 0.0
        for back in range(1, period if start else 0):
            total += values[at(start - back)] - anchor
            weighted += total  # reaching one further back raises every weight by one
            tails[at(period - 1 - back)] = weighted
        total, lost = 0.0, 0.0
        for j in range(min(period, len(values) - start)):
            lost += total  # and each step forward lowers every weight by one
            total += values[at(start + j)] - anchor
            out[at(start + j)] = mean_from(anchor, period * total - lost + tails[j], weights)

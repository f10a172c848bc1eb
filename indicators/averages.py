"""Moving averages."""

from tapewalk.arrays import Floats
from tapewalk.indicators.internal.apply import compute
from tapewalk.indicators.internal.steps import UNSEEDED, ema_decay, smooth
from tapewalk.indicators.internal.validation import whole
from tapewalk.indicators.internal.window_kernels import window_means, window_ramped_means
from tapewalk.indicators.internal.wrapping import Values
from tapewalk.jit.kernels import kernel


def sma(values: Values, period: int) -> Values:
    """The mean of the last `period` values."""
    return compute(window_means, (values,), whole(period))


def ema(values: Values, period: int) -> Values:
    """The exponential average that gives the newest value a weight of 2 / (period + 1), started from the `sma`."""
    return compute(_ema, (values,), whole(period))


def wma(values: Values, period: int) -> Values:
    """The mean of the last `period` values, weighted from 1 for the oldest to `period` for the newest."""
    return compute(window_ramped_means, (values,), whole(period))


@kernel
def _ema(values: Floats, period: int, out: Floats) -> None:
    state, decay = UNSEEDED, ema_decay(period)
    for i in range(len(values)):
        state, out[i] = smooth(state, values[i], period, decay)

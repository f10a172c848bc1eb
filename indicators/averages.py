"""Moving averages."""

from tapewalk.arrays import Floats
from tapewalk.indicators.arithmetic import UNSEEDED, ema_decay, smooth
from tapewalk.indicators.columns import compute
from tapewalk.indicators.containers import Values
from tapewalk.indicators.settings import whole
from tapewalk.indicators.windows import window_means, window_ramped_means
from tapewalk.jit import kernel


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

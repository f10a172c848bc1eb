"""Measures of momentum and of a trend's strength."""

import math
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats, read_only
from tapewalk.errors import SettingError
from tapewalk.indicators.internal.apply import compute, compute_several
from tapewalk.indicators.internal.steps import (
    UNSEEDED,
    at,
    ema_decay,
    finite_or_nan,
    is_finite,
    next_gap,
    smooth,
    typical_price,
    wilder_decay,
)
from tapewalk.indicators.internal.validation import whole
from tapewalk.indicators.internal.window_kernels import HIGHEST, LOWEST, window_extremes, window_means
from tapewalk.indicators.internal.wrapping import Values
from tapewalk.jit.kernels import kernel
from tapewalk.jit.simd import fma

# Rows that the CCI takes together, few enough to stay in the processor's first cache.
_CHUNK = 512


class Macd(NamedTuple):
    macd: Values
    signal: Values
    histogram: Values


class Stochastic(NamedTuple):
    k: Values
    d: Values


def rsi(values: Values, period: int = 14) -> Values:
    """Wilder's relative strength index, from 0 to 100; 50 while the price has not moved at all."""
    return compute(_rsi, (values,), whole(period))


def macd(values: Values, fast: int = 12, slow: int = 26, signal: int = 9) -> Macd:
    """The fast `ema` less the slow one, the `ema` of that over `signal` candles, and the first less the second."""
    fast, slow, signal = whole(fast, "fast"), whole(slow, "slow"), whole(signal, "signal")
    if fast >= slow:
        raise SettingError(f"the fast period must be shorter than the slow one, not {fast} and {slow}")
    return Macd(*compute_several(3, _macd, (values,), fast, slow, signal))


def stochastic(
    high: Values, low: Values, close: Values, period: int = 14, k_period: int = 3, d_period: int = 3
) -> Stochastic:
    """Where the close lies in the range of the last `period` candles, from 0 to 100; 50 if there is no range.

    `k` is that averaged over `k_period` candles (1 gives the fast stochastic), and `d` is `k` averaged over `d_period`.
    """
    settings = whole(period), whole(k_period, "k_period"), whole(d_period, "d_period")
    return Stochastic(*compute_several(2, _stochastic, (high, low, close), *settings))


def cci(high: Values, low: Values, close: Values, period: int = 14) -> Values:
    """The commodity channel index: the typical price less its mean, over 0.015 mean absolute deviations; 0 if flat."""
    return compute(_cci, (high, low, close), whole(period))


def adx(high: Values, low: Values, close: Values, period: int = 14) -> Values:
    """Wilder's average directional index: a trend's strength in either direction, from 0 to 100."""
    return compute(_adx, (high, low, close), whole(period, least=2))


@kernel
def _rsi(values: Floats, period: int, out: Floats) -> None:
    # Sums that decay stand in for Wilder's averages: only their ratio matters.
    gains, losses, seen, previous, index = 0.0, 0.0, 0, np.nan, 50.0
    decay = wilder_decay(period)
    for i in range(len(values)):
        change, previous = values[i] - previous, values[i]
        if not is_finite(change):
            gains, losses, seen, out[i] = 0.0, 0.0, 0, np.nan
            continue
        seen += 1
        kept, gain = decay if seen > period else 1.0, (abs(change) + change) / 2
        gains, losses = fma(kept, gains, gain), fma(kept, losses, gain - change)
        # Without a change both shrink alike. Holding the index keeps it exact, even once they underflow.
        ratio = 100 * (gains / (gains + losses))
        index = ratio if change != 0 else index if (seen > 1) & (period > 1) else 50.0
        out[i] = index if seen >= period else np.nan


@kernel
def _macd(values: Floats, fast: int, slow: int, signal: int, line: Floats, trigger: Floats, histogram: Floats) -> None:
    quick, lagging, smoothed = UNSEEDED, UNSEEDED, UNSEEDED
    fast_decay, slow_decay, signal_decay = ema_decay(fast), ema_decay(slow), ema_decay(signal)
    i = 0
    while i < len(values):
        lagging, slow_average = smooth(lagging, values[i], slow, slow_decay)
        # The fast average starts late, so that both are first ready on the same candle, as in TA-Lib.
        quick, _ = smooth(quick, values[i] if lagging[0] > slow - fast else np.nan, fast, fast_decay)
        # Both gaps are from the same value, and they have digits that the averages have no room for.
        spread = np.nan if math.isnan(slow_average) else quick[2] - lagging[2]
        smoothed, average = smooth(smoothed, spread, signal, signal_decay)
        line[i], trigger[i], histogram[i] = np.nan if math.isnan(average) else spread, average, spread - average
        i += 1
        if math.isnan(average):
            continue
        # All three have started, so until a value is missing one test a row is enough: twice as fast.
        last, fast_gap, slow_gap, gap = quick[1], quick[2], lagging[2], smoothed[2]
        while i < len(values):
            value = values[at(i)]
            gaps = next_gap(fast_gap, last, value, fast_decay), next_gap(slow_gap, last, value, slow_decay)
            if not is_finite(gaps[0] - gaps[1]):
                break
            last, (fast_gap, slow_gap) = value, gaps
            gap, spread = next_gap(gap, spread, fast_gap - slow_gap, signal_decay), fast_gap - slow_gap
            line[at(i)], trigger[at(i)], histogram[at(i)] = spread, spread + gap, spread - (spread + gap)
            i += 1
        quick, lagging, smoothed = (fast, last, fast_gap), (slow, last, slow_gap), (signal, spread, gap)


def _stochastic(
    high: Floats, low: Floats, close: Floats, period: int, k_period: int, d_period: int, k: Floats, d: Floats
) -> None:
    window_extremes(high, period, HIGHEST, k)
    window_extremes(low, period, LOWEST, d)
    _place_in_range(close, k, d)
    window_means(read_only(d), k_period, k)
    window_means(read_only(k), d_period, d)
    k[: period + k_period + d_period - 3] = np.nan  # both start together, as in TA-Lib


@kernel
def _place_in_range(close: Floats, highest: Floats, lowest: Floats) -> None:
    """Overwrites `lowest`."""
    for i in range(len(close)):
        above, span = finite_or_nan(close[i] - lowest[i]), highest[i] - lowest[i]
        lowest[i] = 50 + 0 * above if span == 0 else 100 * (above / span)


def _cci(high: Floats, low: Floats, close: Floats, period: int, out: Floats) -> None:
    prices = np.empty(len(close))
    typical_prices(high, low, close, prices)
    window_means(read_only(prices), period, out)
    _scale_by_deviation(read_only(prices), period, out)


@kernel
def typical_prices(high: Floats, low: Floats, close: Floats, out: Floats) -> None:
    for i in range(len(close)):
        out[i] = typical_price(high[i], low[i], close[i])


@kernel
def _scale_by_deviation(prices: Floats, period: int, means: Floats) -> None:
    """Overwrites each mean with the CCI."""
    totals = np.empty(_CHUNK)
    for start in range(period - 1, len(prices), _CHUNK):
        count = min(_CHUNK, len(prices) - start)
        for j in range(count):
            totals[j] = 0.0
        for back in range(period):  # rows innermost: the processor takes several at once, each summed in one order
            for j in range(count):
                totals[j] += abs(prices[at(start - back + j)] - means[at(start + j)])
        for j in range(count):
            mean, deviation = means[at(start + j)], totals[j] * (1.0 / period)
            # Different candles can share a typical price, and then differ by rounding alone.
            is_flat = deviation <= 1e-15 * abs(mean)
            means[at(start + j)] = 0.0 if is_flat else (prices[at(start + j)] - mean) / (0.015 * deviation)


@kernel
def _adx(high: Floats, low: Floats, close: Floats, period: int, out: Floats) -> None:
    # Both directional indicators are divided by the same true range, which cancels in their ratio.
    plus, minus, seen, index = 0.0, 0.0, 0, 0.0
    state, decay, last_high, last_low = UNSEEDED, wilder_decay(period), np.nan, np.nan
    for i in range(len(close)):
        up, down = high[i] - last_high, last_low - low[i]
        last_high, last_low = high[i], low[i]
        if not is_finite(up + down + close[i]):
            plus, minus, seen, index, state, out[i] = 0.0, 0.0, 0, 0.0, UNSEEDED, np.nan
            continue
        seen += 1
        rise = up if up > (down if down > 0 else 0.0) else 0.0
        fall = down if down > (up if up > 0 else 0.0) else 0.0
        kept = decay if seen >= period else 1.0
        plus, minus = fma(kept, plus, rise), fma(kept, minus, fall)
        # Without a move both shrink alike. Holding the index keeps it exact, even once they underflow.
        ratio = 100 * (abs(plus - minus) / (plus + minus))
        index = ratio if rise + fall > 0 else index
        state, out[i] = smooth(state, index if seen >= period else np.nan, period, decay)

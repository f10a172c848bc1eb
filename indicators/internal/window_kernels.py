"""Kernels over rolling windows.

A window is never updated by subtracting the value that leaves, which drifts and never forgets a spike or a NaN. The
rows are cut into blocks of `period` instead. A window is then a tail of one block and a head of the next, so a backward
and a forward scan give every window from its own values alone. The first value of a block lies in every window that
ends in that block, which makes it an anchor: sums of differences from it are small, and exactly 0 on a flat stretch.

Four blocks are scanned at once, one in each lane. Near the end, where fewer are left, all lanes take the same block.
Blocks are counted from the first whole window, so a prefix of the data gives the same bits.
"""

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel
from tapewalk.jit.simd import (
    WIDTH,
    Lanes,
    fma,
    gather,
    larger,
    load,
    ratio_or_zero,
    repeat,
    scatter,
    smaller,
    sqrt,
    store,
)

HIGHEST, LOWEST = 1.0, -1.0


@routine
def _begin(period: int, out: Floats) -> Floats:
    """Put NaN before the first whole window, and give room for the lanes of each row of a block."""
    for i in range(min(period - 1, len(out))):
        out[i] = np.nan
    return np.empty(WIDTH * period if period <= len(out) else 0)


@routine(inline=True)
def _plan(start: int, period: int, length: int) -> tuple[int, int, int]:
    """The distance between the lanes' blocks, the rows in each, and where the next start."""
    if start + WIDTH * period <= length:
        return period, period, start + WIDTH * period
    return 0, min(period, length - start), start + period


@routine(inline=True)
def _mean(anchor: Lanes, total: Lanes, weight: float) -> Lanes:
    """`anchor + total / weight`, with its rounding corrected: three ones in ten values average exactly 0.3."""
    base, share = anchor * weight, 1.0 / weight
    whole = base + total
    rounded_away = fma(anchor, weight, 0.0 - base) + (total - (whole - base))
    rough = whole * share
    return fma(fma(rough, -weight, whole) + rounded_away, share, rough)


@kernel
def window_sums(values: Floats, period: int, out: Floats) -> None:
    tails, start = _begin(period, out), period - 1
    while start < len(values):
        stride, count, following = _plan(start, period, len(values))
        total = repeat(0.0)
        store(tails, 0, total)
        for back in range(1, period):
            total += gather(values, start - back, stride)
            store(tails, back, total)
        total = repeat(0.0)
        for j in range(count):
            total += gather(values, start + j, stride)
            window = total + load(tails, period - 1 - j)
            scatter(out, start + j, stride, fma(window, 0.0, window))  # infinity becomes NaN
        start = following


@kernel
def window_means(values: Floats, period: int, out: Floats) -> None:
    tails, start = _begin(period, out), period - 1
    while start < len(values):
        stride, count, following = _plan(start, period, len(values))
        anchor, total = gather(values, start, stride), repeat(0.0)
        for back in range(period):
            total += gather(values, start - back, stride) - anchor
            store(tails, back, total)
        total = repeat(0.0)
        for j in range(count):
            total += gather(values, start + j, stride) - anchor
            scatter(out, start + j, stride, _mean(anchor, total + load(tails, period - 1 - j), float(period)))
        start = following


@kernel
def window_ramped_means(values: Floats, period: int, out: Floats) -> None:
    """Weights rise from 1 for the oldest value to `period` for the newest."""
    tails, start = _begin(period, out), period - 1
    weights = period * (period + 1.0) / 2
    while start < len(values):
        stride, count, following = _plan(start, period, len(values))
        anchor, total, weighted = gather(values, start, stride), repeat(0.0), repeat(0.0)
        for back in range(period):
            total += gather(values, start - back, stride) - anchor
            weighted += total  # reaching one further back raises every weight by one
            store(tails, back, weighted)
        total, lost = repeat(0.0), repeat(0.0)
        for j in range(count):
            lost += total  # and each step forward lowers every weight by one
            total += gather(values, start + j, stride) - anchor
            window = float(period) * total - lost + load(tails, period - 1 - j)
            scatter(out, start + j, stride, _mean(anchor, window, weights))
        start = following


@kernel
def window_weighted_means(values: Floats, weights: Floats, period: int, out: Floats) -> None:
    tails, weight_tails, start = _begin(period, out), _begin(period, out), period - 1
    while start < len(values):
        stride, count, following = _plan(start, period, len(values))
        anchor, total, mass = gather(values, start, stride), repeat(0.0), repeat(0.0)
        store(tails, 0, total)
        store(weight_tails, 0, mass)
        for back in range(1, period):
            weight = gather(weights, start - back, stride)
            total, mass = total + (gather(values, start - back, stride) - anchor) * weight, mass + weight
            store(tails, back, total)
            store(weight_tails, back, mass)
        total, mass = repeat(0.0), repeat(0.0)
        for j in range(count):
            weight = gather(weights, start + j, stride)
            total, mass = total + (gather(values, start + j, stride) - anchor) * weight, mass + weight
            mean = anchor + (total + load(tails, period - 1 - j)) / (mass + load(weight_tails, period - 1 - j))
            scatter(out, start + j, stride, fma(mean, 0.0, mean))
        start = following


@kernel
def window_extremes(values: Floats, period: int, sign: float, out: Floats) -> None:
    # Comparisons pass a NaN by, so `fault` carries it: 0 until a value is not finite, and NaN from then on.
    tails, start = _begin(period, out), period - 1
    while start < len(values):
        stride, count, following = _plan(start, period, len(values))
        best, fault = repeat(-np.inf), repeat(0.0)
        for back in range(period):
            value = sign * gather(values, start - back, stride)
            best, fault = larger(best, value), fault + value * 0.0
            store(tails, back, best + fault)
        best, fault = repeat(-np.inf), repeat(0.0)
        for j in range(count):
            value = sign * gather(values, start + j, stride)
            best, fault = larger(best, value), fault + value * 0.0
            scatter(out, start + j, stride, fma(sign, larger(best, load(tails, period - 1 - j)), fault))
        start = following


@routine(inline=True)
def _moments(
    first: Floats, second: Floats, start: int, stride: int, count: int, sums: Floats, products: Floats
) -> None:
    """For the windows that end in a block, in slots counted from its end: the sum of `first` less its anchor, and
    the sum of the products of both inputs less their anchors."""
    period = len(sums) // WIDTH
    first_anchor, second_anchor = gather(first, start, stride), gather(second, start, stride)
    total, product = repeat(0.0), repeat(0.0)
    for back in range(period):
        step = gather(first, start - back, stride) - first_anchor
        total, product = total + step, product + step * (gather(second, start - back, stride) - second_anchor)
        store(sums, back, total)
        store(products, back, product)
    total, product = repeat(0.0), repeat(0.0)
    for j in range(count):
        step, slot = gather(first, start + j, stride) - first_anchor, period - 1 - j
        total, product = total + step, product + step * (gather(second, start + j, stride) - second_anchor)
        store(sums, slot, total + load(sums, slot))
        store(products, slot, product + load(products, slot))


@routine(inline=True)
def _centred(products: Lanes, first_sums: Lanes, second_sums: Lanes, period: int) -> Lanes:
    """Products of differences from the anchors, made products of differences from the means.

    The anchor is in the window, so a sum of squares keeps at least 1 / period of itself, and is never negative.
    """
    return products - first_sums * second_sums * (1.0 / period)


@kernel
def window_deviations(values: Floats, period: int, ddof: int, out: Floats) -> None:
    sums, squares, start = _begin(period, out), _begin(period, out), period - 1
    while start < len(values):
        stride, count, following = _plan(start, period, len(values))
        _moments(values, values, start, stride, count, sums, squares)
        for j in range(count):
            total = load(sums, period - 1 - j)
            spread = _centred(load(squares, period - 1 - j), total, total, period)
            scatter(out, start + j, stride, sqrt(spread * (1.0 / (period - ddof))))
        start = following


@kernel
def window_zscores(values: Floats, period: int, ddof: int, out: Floats) -> None:
    sums, squares, start = _begin(period, out), _begin(period, out), period - 1
    while start < len(values):
        stride, count, following = _plan(start, period, len(values))
        _moments(values, values, start, stride, count, sums, squares)
        anchor = gather(values, start, stride)
        for j in range(count):
            total = load(sums, period - 1 - j)
            deviation = sqrt(_centred(load(squares, period - 1 - j), total, total, period) * (1.0 / (period - ddof)))
            excess = (gather(values, start + j, stride) - anchor) * float(period) - total
            scatter(out, start + j, stride, ratio_or_zero(excess, deviation * float(period)))
        start = following


@kernel
def window_correlations(first: Floats, second: Floats, period: int, out: Floats) -> None:
    first_sums, first_squares = _begin(period, out), _begin(period, out)
    second_sums, second_squares = _begin(period, out), _begin(period, out)
    products, start = _begin(period, out), period - 1
    while start < len(first):
        stride, count, following = _plan(start, period, len(first))
        _moments(first, first, start, stride, count, first_sums, first_squares)
        _moments(second, second, start, stride, count, second_sums, second_squares)
        _moments(first, second, start, stride, count, first_sums, products)
        for j in range(count):
            slot = period - 1 - j
            a, b = load(first_sums, slot), load(second_sums, slot)
            squares = _centred(load(first_squares, slot), a, a, period) * _centred(
                load(second_squares, slot), b, b, period
            )
            ratio = ratio_or_zero(_centred(load(products, slot), a, b, period), sqrt(squares))
            scatter(out, start + j, stride, smaller(1.0, larger(-1.0, ratio)))
        start = following

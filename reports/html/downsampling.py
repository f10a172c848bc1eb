"""Fewer points for a chart, with every extreme kept."""

import numpy as np

from tapewalk.arrays import Floats, Integers


def extreme_rows(values: Floats, points: int) -> Integers:
    """About `points` rows: the first, the last, and the lowest and highest of each stretch between."""
    size = len(values)
    if size <= points:
        return np.arange(size)
    width = -(-2 * size // points)
    whole = size // width * width
    rows = [np.array([0, size - 1])]
    for offset, stretches in ((0, values[:whole].reshape(-1, width)), (whole, values[whole:].reshape(1, -1))):
        if not stretches.size:
            continue
        starts = offset + np.arange(len(stretches)) * width
        lowest = stretches.argmin(axis=1)
        holed = np.isnan(stretches[np.arange(len(stretches)), lowest])  # argmin stops at the first NaN
        rows += [starts + lowest, starts + stretches.argmax(axis=1)]
        if holed.any():
            part = stretches[holed]
            rows.append(starts[holed] + np.where(np.isnan(part), np.inf, part).argmin(axis=1))
            rows.append(starts[holed] + np.where(np.isnan(part), -np.inf, part).argmax(axis=1))
    return np.unique(np.concatenate(rows))


class Buckets:
    """About `limit` runs of rows. Given room, the latest stand alone, so that a chart shows them as they were."""

    def __init__(self, size: int, limit: int) -> None:
        single = size if size <= limit else limit // 4 if limit >= 1000 else 0
        self.width = 1 if size <= limit else -(-(size - single) // (limit - single))
        self.merged = (size - single) // self.width * self.width  # rows before this one share buckets
        self.starts = np.append(np.arange(0, self.merged, self.width), np.arange(self.merged, size))
        self.ends = np.append(self.starts[1:], size) - 1

    def lowest(self, values: Floats) -> Floats:
        return np.fmin.reduceat(values, self.starts) if self.merged else values

    def highest(self, values: Floats) -> Floats:
        return np.fmax.reduceat(values, self.starts) if self.merged else values

    def holding(self, rows: Integers) -> Integers:
        """The bucket that each row is in."""
        return np.searchsorted(self.starts, rows, side="right") - 1

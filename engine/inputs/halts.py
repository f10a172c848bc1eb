"""Halts, for what is worked out beside the loop. The loop's own test is `prices.can_trade`."""

import numpy as np
from numpy.typing import NDArray

from tapewalk.arrays import Floats
from tapewalk.engine.feed import Feed


def halts_of(feed: Feed, column: int) -> NDArray[np.bool_]:
    _, high, low, _, volume = feed.prices[column]
    halts: NDArray[np.bool_] = (high == low) & ~(volume > 0) & np.logical_or.accumulate(volume > 0)
    return halts


def paid_after_halts(dividends: Floats, splits: Floats | None, feed: Feed) -> Floats:
    """A halt's price still holds a dividend that falls on it, so that is paid with the next price."""
    moved = dividends
    for column in np.flatnonzero(dividends.any(axis=1)).tolist():
        is_stale = halts_of(feed, column) | np.isnan(feed.prices[column][0])
        for row in np.flatnonzero(is_stale & (dividends[column] != 0)).tolist():
            moved = dividends.copy() if moved is dividends else moved
            moved[column, row] = 0.0
            if (later := row + int(is_stale[row:].argmin())) > row:
                shares = 1.0 if splits is None else splits[column, row + 1 : later + 1].prod()
                moved[column, later] += dividends[column, row] / shares
    return moved

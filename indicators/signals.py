"""Crossovers and rankings.

All but `crossings` are for a strategy's hooks. They are plain functions, and are compiled with the hooks.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Floats
from tapewalk.errors import SettingError
from tapewalk.indicators.internal.apply import compute
from tapewalk.indicators.internal.wrapping import Values

_NUMBER = (int, float, np.integer, np.floating)
# These end at the last candle of all, not at the present.
_WHOLE = (np.ndarray, pd.Series, pd.DataFrame, list, tuple)
_NOT_A_VIEW = "crossed_above and crossed_below take numbers and the series of a hook; for whole arrays, use crossings"
_NO_COLUMN = "this series has a column per asset: name one, as in crossed_above(a, b, column)"


def crossed_above(a: Any, b: Any, column: int | None = None) -> bool:
    """Whether `a` is above `b` now, and was not on the candle before. False if either is NaN on either candle.

    Each is a series or a number. `column` picks the asset in whichever has one column per asset.
    """
    a_before, a_now = _last_two(a, column)
    b_before, b_now = _last_two(b, column)
    return bool(a_now > b_now and a_before <= b_before)


def crossed_below(a: Any, b: Any, column: int | None = None) -> bool:
    """Whether `a` is below `b` now, and was not on the candle before. See `crossed_above`."""
    return crossed_above(b, a, column)


def _last_two(series: Any, column: int | None) -> tuple[Any, Any]:
    if isinstance(series, _NUMBER):
        return series, series
    if isinstance(series, _WHOLE):
        raise SettingError(_NOT_A_VIEW)
    now = series[-1]
    if not isinstance(now, np.ndarray):
        return series[-2], now
    if column is None:
        raise SettingError(_NO_COLUMN)
    return series[-2, column], series[-1, column]


def crossings(a: Values, b: Values) -> Values:
    """For `prepare`: 1 where `a` crossed above `b`, -1 where it crossed below, else 0. One of them may be a number."""
    if isinstance(b, _NUMBER):
        return compute(_level_crossings, (a,), float(b), 1.0)
    if isinstance(a, _NUMBER):
        return compute(_level_crossings, (b,), float(a), -1.0)
    return compute(_crossings, (a, b))


def _crossings(a: Floats, b: Floats | float, out: Floats) -> None:
    above, below, known = a > b, a < b, ~(np.isnan(a) | np.isnan(b))
    out[:1] = 0.0
    np.subtract(above[1:] & ~above[:-1] & known[:-1], below[1:] & ~below[:-1] & known[:-1], out=out[1:], dtype=float)


def _level_crossings(values: Floats, level: float, sign: float, out: Floats) -> None:
    _crossings(sign * values, sign * level, out)


def top(market: Any, scores: Any, count: int) -> NDArray[np.int64]:
    """The indices of the `count` tradable assets with the highest scores, best first, or of as many as have a score.

    `scores` has one value per asset, NaN for none. Ties go to the name that sorts first.
    """
    return _best(market, scores, count, 1.0)


def bottom(market: Any, scores: Any, count: int) -> NDArray[np.int64]:
    """Like `top`, for the lowest scores, lowest first."""
    return _best(market, scores, count, -1.0)


def _best(market: Any, scores: Any, count: int, sign: float) -> NDArray[np.int64]:
    assets = market.assets
    if len(scores) != len(assets):
        raise SettingError("top and bottom take one score for each asset, such as self.momentum[-1]")
    if not (count >= 0 and count % 1 == 0):
        raise SettingError("top and bottom take a count that is a whole number of at least 0")
    room = int(min(count, len(scores)))
    chosen, size, bar = np.empty(room + 1, np.int64), 0, -np.inf
    for asset in range(len(scores)):
        score = sign * scores[asset]
        if not (score >= bar and assets[asset].tradable):  # NaN fails every comparison
            continue
        low, high = 0, size
        while low < high:
            middle = (low + high) // 2
            rival = sign * scores[chosen[middle]]
            if rival > score or (rival == score and assets[chosen[middle]].name_order < assets[asset].name_order):
                low = middle + 1
            else:
                high = middle
        for place in range(size, low, -1):
            chosen[place] = chosen[place - 1]
        chosen[low] = asset
        size = min(size + 1, room)
        if size == room > 0:
            bar = sign * scores[chosen[size - 1]]
    return chosen[:size]

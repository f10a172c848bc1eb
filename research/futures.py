"""Other futures for some candles: whatever depends on the future changes with them, even behind a threshold."""

import numpy as np
import pandas as pd

from tapewalk.data import FIELDS

BOOM, CRASH, CALM = 1, -1, 0
_FACTOR = 25.0  # that prices approach; the first candle takes them to its root
_WICK = 1.1
_NEARBY = 500  # candles, enough to tell what a large volume is


def other_future(frame: pd.DataFrame, cut: int, direction: int, fill_holes: bool = False) -> pd.DataFrame:
    """The same candles before the row `cut`, then a boom, a crash or a calm. Assets differ in how far they go."""
    values = frame.to_numpy(float).T
    is_portfolio = isinstance(frame.columns, pd.MultiIndex)
    assets = len(frame["close"].columns) if is_portfolio else 1
    table = values.reshape(-1, assets, len(frame)).copy()  # field, asset, time
    last = table[:, :, cut - 1 : cut]
    nearby = table if np.isnan(last[:4]).any() or len(table) > len(FIELDS) else table[:, :, max(cut - _NEARBY, 0) :]
    largest = np.fmax.reduce(np.abs(nearby), axis=2, keepdims=True)
    open_, high, low, close = np.where(np.isnan(last), largest, last)[:4]

    steps = np.arange(len(frame) - cut + 1)
    path = _FACTOR ** (direction * steps / (steps + 1) * (1 - np.arange(assets)[:, None] / (2 * assets)))
    before, after, wick = path[:, :-1], path[:, 1:], _WICK ** abs(direction)
    future = direction * after * 9 * largest  # for columns of unknown meaning
    future[: len(FIELDS)] = (
        open_ * before,
        high * np.maximum(before, after) * wick,
        low * np.minimum(before, after) / wick,
        close * after,
        largest[4] * after**2,
    )
    np.copyto(table[:, :, cut:], future, where=fill_holes or ~np.isnan(table[:, :, cut:]))
    other = pd.DataFrame(table.reshape(values.shape).T, frame.index, frame.columns, copy=False)
    if is_portfolio or len(table) == len(FIELDS):
        return other
    return other.astype(
        {name: kind for name, kind in frame.dtypes.items() if isinstance(kind, np.dtype) and kind.kind != "f"}
    )

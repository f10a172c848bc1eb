"""Other futures for some candles: whatever depends on the future changes with them, even behind a threshold."""

from typing import Any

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
    _, high, low, close = np.where(np.isnan(last), largest, last)[:4]

    # The first candle lies wholly beyond the last real one. In a calm, all four prices are the last close.
    steps = np.arange(len(frame) - cut + 1)
    path = _FACTOR ** (direction * steps / (steps + 1) * (1 - np.arange(assets)[:, None] / (2 * assets)))
    start, after, wick = {BOOM: high, CRASH: low, CALM: close}[direction], path[:, 1:], _WICK ** abs(direction)
    opens, closes = start * np.sqrt(path[:, :-1] * after), start * after
    future = direction * after * 9 * largest  # for columns of unknown meaning
    highs, lows = np.maximum(opens, closes) * wick, np.minimum(opens, closes) / wick
    future[: len(FIELDS)] = opens, highs, lows, closes, largest[4] * after**2
    np.copyto(table[:, :, cut:], future, where=fill_holes or ~np.isnan(table[:, :, cut:]))
    other = pd.DataFrame(table.reshape(values.shape).T, frame.index, frame.columns, copy=False)
    for place in () if is_portfolio else range(len(FIELDS), len(table)):
        if isinstance(kind := frame.dtypes.iloc[place], np.dtype) and kind != np.float64:
            other.isetitem(place, np.append(frame.iloc[:cut, place], _as_type(table[place, 0, cut:], kind)))
    return other


def _as_type(values: np.ndarray, kind: np.dtype[Any]) -> np.ndarray:
    if kind.kind == "b":
        return values > 0
    limits = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
    return np.asarray(np.clip(values, limits.min / 2, limits.max / 2), kind)

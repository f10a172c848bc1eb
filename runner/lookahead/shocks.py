"""Other futures for some candles: whatever depends on the future changes with them, even behind a threshold."""

import enum

import numpy as np
import pandas as pd

from tapewalk.data import FIELDS
from tapewalk.engine.alignment import is_time

_FACTOR = 25.0  # that prices approach; the first candle takes them to its root
_WICK = 1.1
_NEARBY = 500  # candles, enough to tell what a large volume is


class Future(enum.Enum):
    BOOM = "a boom"
    CRASH = "a crash"
    CALM = "a calm"  # all four prices are the last close, and nothing trades
    SPLIT = "a boom for every other asset, and a crash for the rest"
    FULL = "a boom in which every asset and column has values"
    GONE = "no values: assets are delisted, and other columns end"


_DIRECTIONS = {Future.CRASH: [-1], Future.CALM: [0], Future.SPLIT: [1, -1], Future.GONE: [0]}


def other_future(frame: pd.DataFrame, cut: int, future: Future) -> pd.DataFrame:
    """The same candles before the row `cut`, and others from there. Assets differ in how far they go."""
    is_portfolio = isinstance(frame.columns, pd.MultiIndex)
    assets = len(frame["close"].columns) if is_portfolio else 1
    width = len(FIELDS) * assets
    is_all = width == frame.shape[1]
    table = (
        (frame if is_all else frame.iloc[:, :width]).to_numpy(float).T.reshape(len(FIELDS), assets, len(frame)).copy()
    )
    direction = np.resize(_DIRECTIONS.get(future, [1]), assets)[:, None]
    steps = np.arange(len(frame) - cut + 1)
    path = _FACTOR ** (direction * steps / (steps + 1) * (1 - np.arange(assets)[:, None] / (2 * assets)))
    if future is Future.GONE and is_portfolio:
        table[:, :, cut:] = np.nan
    else:
        _replace_candles(table, cut, direction, path, future is Future.FULL)
    prices = pd.DataFrame(
        table.reshape(width, -1).T, frame.index, frame.columns if is_all else frame.columns[:width], copy=False
    )
    if is_all:
        return prices
    return pd.concat([prices, other_values(frame.iloc[:, width:], np.arange(len(frame)) >= cut, future)], axis=1)


def _replace_candles(table: np.ndarray, cut: int, direction: np.ndarray, path: np.ndarray, fill_holes: bool) -> None:
    """`table` is by field, asset and time. The first new candle lies wholly beyond the last real one."""
    last = table[:, :, cut - 1 : cut]
    nearby = table if np.isnan(last[:4]).any() else table[:, :, max(cut - _NEARBY, 0) :]
    largest = np.fmax.reduce(np.abs(nearby), axis=2, keepdims=True)
    if fill_holes:
        largest = np.nan_to_num(largest, nan=1.0)
    _, high, low, close = np.where(np.isnan(last), largest, last)[:4]
    start = np.where(direction > 0, high, np.where(direction < 0, low, close))
    size = np.where(start == 0, largest[3], np.abs(start))  # a contract's price may be zero or less
    opens, closes, wick = np.sqrt(path[:, :-1] * path[:, 1:]), path[:, 1:], _WICK ** np.abs(direction)
    factors = opens, np.maximum(opens, closes) * wick, np.minimum(opens, closes) / wick, closes
    volumes = largest[4] * closes**2 * np.abs(direction)
    for field, values in zip(
        table[:, :, cut:], [*(start + size * (each - 1) for each in factors), volumes], strict=True
    ):
        np.copyto(field, values, where=fill_holes or ~np.isnan(field))


def other_values(table: pd.DataFrame, later: np.ndarray, future: Future) -> pd.DataFrame:
    """Columns of unknown meaning, whose `later` rows go far beyond all their values. They keep their types."""
    steps = np.arange(1, np.count_nonzero(later) + 1)
    direction = np.resize(_DIRECTIONS.get(future, [1]), table.shape[1])
    sizes = direction * (1 + 9 * steps / (steps + 1))[:, None] * (2 - np.arange(table.shape[1]) / table.shape[1])
    kinds = table.dtypes.astype(str).to_numpy()
    parts, order = [], []
    for kind in pd.unique(kinds):
        places = np.flatnonzero(kinds == kind)
        parts.append(_other_block(table.iloc[:, places], later, sizes[:, places], future))
        order += places.tolist()
    return pd.concat(parts, axis=1).iloc[:, np.argsort(order)] if len(parts) > 1 else parts[0]


def _other_block(block: pd.DataFrame, later: np.ndarray, sizes: np.ndarray, future: Future) -> pd.DataFrame:
    kind = block.dtypes.iloc[0]
    if kind.kind in "mM" or is_time(block.iloc[0, 0]):  # times are known in advance
        return block
    if not isinstance(kind, np.dtype) or kind.kind not in "biuf":  # text becomes one of its values, or none
        block = block.copy()
        for place, (_, column) in enumerate(block.items()):
            options = column.dropna().drop_duplicates()
            choice = options.iloc[-int(sizes[0, place] > 0)] if len(options) and future is not Future.GONE else None
            block.isetitem(place, column.where(~later, choice).array)
        return block
    values = block.to_numpy(copy=True)
    if kind.kind == "b":
        values[later] = sizes > 0
    else:
        limits = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
        largest = np.nan_to_num(np.fmax.reduce(np.abs(values, dtype=float), axis=0))
        others = np.clip(sizes * np.where(largest > 0, largest, 1), limits.min / 2, limits.max / 2)
        if kind.kind == "f" and future is not Future.FULL:
            others[np.isnan(values[later]) | (future is Future.GONE)] = np.nan
        values[later] = others
    return pd.DataFrame(values, block.index, block.columns, copy=False)

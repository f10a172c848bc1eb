"""The check that every DataFrame of candles gets."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, frozen
from tapewalk.common.times import ticks
from tapewalk.data.adjustments import awaits_adjusting
from tapewalk.data.checks import FIELDS, PRICES, all_valid, floor_of
from tapewalk.data.column_names import VAGUE_SYMBOLS, role_of
from tapewalk.data.readers.formats.arrow import as_pandas
from tapewalk.errors import DataError

_FLOAT = np.dtype(np.float64)


def as_candles(frame: Any, *, adjust: bool = True, signed: bool = False, keeps_text: bool = False) -> pd.DataFrame:
    """Checked candles: float64 open, high, low, close, volume, then other numeric columns, on rising, zone-aware times.

    A frame that is already so is returned itself, and no frame is ever changed. Any other is read by the rules of
    `read_candles`, so yfinance's and Polars' frames and ccxt's rows will do. Times without a zone are UTC. `signed`
    allows prices of zero or less, as contracts have.
    """
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame(frame) if isinstance(frame, list | tuple) else as_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        hint = "; read a file with read_candles" if isinstance(frame, str) or hasattr(frame, "suffix") else ""
        raise DataError(f"candles must be a DataFrame, not {type(frame).__name__}{hint}")
    if is_clean(frame, signed):
        return frame
    frame = without_ticker(frame)
    relabelled = _relabelled(frame)
    if relabelled is not None and is_clean(relabelled, signed):
        return relabelled
    if frame.empty:
        raise DataError("there are no candles")

    # A backtest of a clean frame needs no reader.
    from tapewalk.data.readers.frames import cleaned_frame
    from tapewalk.data.readers.raw_table import ReadOptions

    return cleaned_frame(frame, ReadOptions(adjust=adjust, signed=signed, in_portfolio=keeps_text))


def is_labelled(frame: pd.DataFrame) -> bool:
    """Whether its names alone show a frame to be one asset's candles."""
    return isinstance(frame.index, pd.DatetimeIndex) and _name_one_asset(tuple(frame.columns.tolist()))


@functools.lru_cache(maxsize=256)
def _name_one_asset(names: tuple[Hashable, ...]) -> bool:
    own = {str(name).lower() for name in names}
    return own.issuperset(PRICES) and own.isdisjoint(VAGUE_SYMBOLS) and "symbol" not in map(role_of, own)


def without_ticker(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame of one asset, less the level of its columns that names the asset."""
    if not isinstance(frame.columns, pd.MultiIndex):
        return frame
    level = asset_level(frame.columns)
    if len(assets := frame.columns.unique(level)) > 1:
        raise DataError(f"the frame holds {len(assets)} assets where one is expected")
    return frame.droplevel(level, axis=1)


def asset_level(labels: pd.MultiIndex) -> int:
    """The level that holds neither the fields nor the times."""
    first = labels.levels[0]
    if isinstance(first, pd.DatetimeIndex):
        return 1
    return int(any(len(str(name)) > 1 and role_of(str(name)) in ("close", "adj_close") for name in first))


def column(frame: pd.DataFrame, name: Hashable) -> Floats:
    """A column of checked candles as a contiguous, read-only float64 array; not a copy, if it is stored so."""
    return column_at(frame, frame.columns.get_loc(name))


def column_at(frame: pd.DataFrame, position: Any) -> Floats:
    values = _stored(frame, position)
    if not isinstance(values, np.ndarray):
        values = values.to_numpy(_FLOAT, na_value=np.nan)
    return frozen(values)


def _stored(frame: pd.DataFrame, position: int) -> Any:
    # The public `frame[name]` builds a Series: ten of those would add a third to a backtest of 10,000 candles.
    return frame._get_column_array(position)  # type: ignore[operator]


def _names(frame: pd.DataFrame) -> tuple[Hashable, ...]:
    labels: Any = frame.columns
    is_arrow = getattr(labels.dtype, "storage", None) == "pyarrow"  # whose `tolist` takes five times as long
    return tuple(labels.array.__arrow_array__().to_pylist() if is_arrow else labels.tolist())


def is_clean(frame: pd.DataFrame, signed: bool) -> bool:
    index, names = frame.index, _names(frame)
    if not isinstance(index, pd.DatetimeIndex) or index.tz is None or not _are_clean(names, index.name):
        return False
    arrays = [_stored(frame, position) for position in range(len(names))]
    if any(values.dtype != _FLOAT for values in arrays[:5]) or any(own.dtype.kind not in "fiub" for own in arrays[5:]):
        return False
    open_, high, low, close, volume = map(frozen, arrays[:5])
    return all_valid(ticks(index), open_, high, low, close, volume, floor_of(signed))


@functools.lru_cache(maxsize=256)
def _are_clean(names: tuple[Hashable, ...], index_name: Hashable) -> bool:
    are_opening_times = role_of(str(index_name)) != "close_time"
    return names[:5] == FIELDS and len(set(names)) == len(names) and are_opening_times and not awaits_adjusting(names)


def _relabelled(frame: pd.DataFrame) -> pd.DataFrame | None:
    """The frame without copying its prices, if it may differ only in capitals, order, zone and types of number."""
    index = frame.index
    names = [str(name).lower() if str(name).lower() in FIELDS else name for name in frame.columns.tolist()]
    has_fields = set(FIELDS) <= set(names) or set(PRICES) == set(names)
    if not isinstance(index, pd.DatetimeIndex) or not has_fields or len(set(names)) < len(names):
        return None
    if any(_stored(frame, position).dtype.kind not in "fiub" for position in range(len(names))):
        return None
    frame = frame.copy(deep=False)
    frame.columns = pd.Index(names)
    if index.tz is None:
        frame.index = index.tz_localize("UTC")
    for position, name in enumerate(names):
        if name in FIELDS and _stored(frame, position).dtype != _FLOAT:
            frame[name] = column_at(frame, position)
    if "volume" not in names:
        frame["volume"] = np.nan
    order = [*FIELDS, *(name for name in names if name not in FIELDS)]
    return frame if frame.columns.tolist() == order else frame[order]

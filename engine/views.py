"""Turning what a strategy stored into the `Series` that its hooks read."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.engine.core.native_helpers import feed_of
from tapewalk.engine.core.state import State
from tapewalk.engine.series import Series, ShuffledTable, Table


def as_array(value: Any) -> np.ndarray:
    """Booleans, integers, floats of 64 bits, or else objects."""
    if isinstance(value, pd.DataFrame) and {"b"} < {kind.kind for kind in set(value.dtypes)} <= set("bfiu"):
        array: np.ndarray = value.to_numpy(float, na_value=np.nan)  # or flags beside numbers would become objects
    elif isinstance(value, pd.DataFrame | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        array = value.to_numpy()
        if array.dtype == object:  # pandas' nullable types, or booleans that a shift has put NaN in
            with contextlib.suppress(TypeError, ValueError):
                if not isinstance(array.flat[-1], str):
                    array = np.where(pd.isna(array), np.nan, array).astype(float)
    else:
        array = np.ma.filled(value.astype(float), np.nan) if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    kind = array.dtype.kind
    if kind in "mM":
        return pd.DataFrame(array).to_numpy(object).reshape(array.shape)
    return (
        array if kind == "b" else array.astype({"f": float, "i": np.int64, "u": np.int64}.get(kind, object), copy=False)
    )


def view_of(value: Any, state: State) -> Series:
    feed, names = feed_of(state), value.columns.tolist() if isinstance(value, pd.DataFrame) else []
    array = as_array(value)[: feed.length]
    if array.ndim != 2:
        return Series(array, state)
    kind = ShuffledTable if feed.is_portfolio and _is_shuffled(names, feed.names) else Table
    return kind(array, state, {name: place for place, name in enumerate(names)})


def _is_shuffled(columns: list[Any], assets: tuple[str, ...]) -> bool:
    """Whether some columns are named after assets, and yet the assets' own places do not hold their names."""
    names = [set(map(str, column if isinstance(column, tuple) else [column])) for column in columns]
    is_in_place = len(names) >= len(assets) and all(asset in own for asset, own in zip(assets, names, strict=False))
    is_numbered = columns == list(range(len(columns)))
    return not (is_in_place or is_numbered or set(assets).isdisjoint(set().union(*names)))

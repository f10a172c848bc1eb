"""Turning what a strategy stored into the `Series` that its hooks read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.engine.columns import Columns
from tapewalk.engine.columns import as_array as as_array
from tapewalk.engine.core.native_helpers import feed_of
from tapewalk.engine.core.state import State
from tapewalk.engine.series import Series, Table, series_of


def view_of(value: Any, state: State, withheld: Mapping[Any, str] | None = None) -> Series:
    """`withheld` names the columns of a DataFrame that hooks must not read, each with the message of its error."""
    feed = feed_of(state)
    if isinstance(value, pd.DataFrame):
        is_shuffled = feed.is_portfolio and _is_shuffled(value.columns.tolist(), feed.names)
        return Table(Columns(value, feed.length, withheld or {}, is_shuffled), state)
    if type(value) is pd.Series and value.dtype == np.float64:  # the usual case, spared the rest
        return Series(value.to_numpy()[: feed.length], state)
    stored = value if isinstance(value, pd.Series | pd.Index) else as_array(value)
    if stored.ndim == 2:
        return Table(Columns(stored, feed.length, {}, False), state)
    return series_of(stored if len(stored) == feed.length else stored.take(range(feed.length), axis=0), state)


def _is_shuffled(columns: list[Any], assets: tuple[str, ...]) -> bool:
    """Whether some columns are named after assets, and yet the assets' own places do not hold their names."""
    names = [set(map(str, column if isinstance(column, tuple) else [column])) for column in columns]
    is_in_place = len(names) >= len(assets) and all(asset in own for asset, own in zip(assets, names, strict=False))
    is_numbered = columns == list(range(len(columns)))
    return not (is_in_place or is_numbered or set(assets).isdisjoint(set().union(*names)))

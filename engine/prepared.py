"""Finding the data with one row per candle among a strategy's attributes, and showing it to hooks as `Series`."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tapewalk.engine.compiler.twins import feed_of
from tapewalk.engine.compiler.values import rebuilt
from tapewalk.engine.feed import Feed
from tapewalk.engine.series import Series, ShuffledTable, Table
from tapewalk.engine.state import State
from tapewalk.engine.strategy import CONTEXT, Strategy
from tapewalk.errors import LookAheadError

Path: TypeAlias = tuple[Any, ...]  # an attribute's name, then keys into the containers that it holds
TABLES = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)
_DEEPEST = 6


def is_container(value: Any) -> bool:
    """A dict, or a tuple or list of more than plain values."""
    if isinstance(value, dict):
        return True
    return isinstance(value, tuple | list) and any(
        isinstance(item, (*TABLES, tuple, list, dict)) for item in value[:100]
    )


def _items(container: Any) -> Iterator[tuple[Any, Any]]:
    return iter(container.items()) if isinstance(container, dict) else enumerate(container)


def leaves(strategy: Strategy) -> dict[Path, Any]:
    """Every attribute, with dicts, tuples and lists of arrays opened up."""
    found: dict[Path, Any] = {}
    pending: list[tuple[Path, Any]] = [((name,), value) for name, value in vars(strategy).items() if name != CONTEXT]
    for path, value in pending:
        if len(path) < _DEEPEST and is_container(value):
            pending += [((*path, key), item) for key, item in _items(value)]
        else:
            found[path] = value
    return found


def label(path: Path) -> str:
    return f"self.{path[0]}" + "".join(f"[{key!r}]" for key in path[1:])


def length_of(value: Any) -> int | None:
    """The number of rows of what could be a series."""
    return len(value) if isinstance(value, (*TABLES, list)) and getattr(value, "ndim", 1) > 0 else None


def is_time_indexed(value: Any) -> bool:
    return isinstance(value, pd.Series | pd.DataFrame) and isinstance(value.index, pd.DatetimeIndex | pd.PeriodIndex)


def follows_the_candles(value: Any, feed: Feed) -> bool:
    """Whether a time-indexed Series or DataFrame has the candles' times."""
    index = value.index
    if len(index) not in (feed.length, feed.uncut) or isinstance(index, pd.PeriodIndex):
        return False
    if index.is_(feed.times):
        return True
    ticks = index[: feed.length].as_unit(feed.times.unit).asi8
    return np.array_equal(ticks, feed.ticks) or (index.tz is None and np.array_equal(ticks, feed.local_ticks))


def wrong_length(path: Path, rows: int, feed: Feed) -> LookAheadError:
    return LookAheadError(
        f"{label(path)} has {rows:,} rows for {feed.length:,} candles, so hooks would see all of it, future included. "
        "Store one row per candle: keep the NaNs (`.diff()`, not `np.diff` or `dropna`), "
        "and use `tapewalk.data.slower` for a slower timeframe."
    )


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


def _view(value: Any, state: State) -> Series:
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


def _swapped(value: Any, path: Path, swaps: dict[Path, Any]) -> Any:
    if path in swaps:
        return swaps[path]
    if not any(swap[: len(path)] == path for swap in swaps):
        return value
    items = {key: _swapped(item, (*path, key), swaps) for key, item in _items(value)}
    if isinstance(value, dict):
        value.update(items)
        return value
    return rebuilt(value, list(items.values()))


def _swap(strategy: Strategy, swaps: dict[Path, Any]) -> None:
    attributes = vars(strategy)
    for name in {path[0] for path in swaps}:
        attributes[name] = _swapped(attributes[name], (name,), swaps)


@contextlib.contextmanager
def viewing(strategy: Strategy, series: dict[Path, Any], state: State) -> Iterator[dict[Path, Series]]:
    """Replace these values by views that end at the present, for the time of a run."""
    views = {path: _view(value, state) for path, value in series.items()}
    _swap(strategy, views)
    try:
        yield views
    finally:
        _swap(strategy, _still_there(strategy, series, views))


def _still_there(strategy: Strategy, series: dict[Path, Any], paths: Collection[Path]) -> dict[Path, Any]:
    def holds_view(path: Path) -> bool:
        value: Any = vars(strategy)
        with contextlib.suppress(LookupError, TypeError):
            for key in path:
                value = value[key]
        return isinstance(value, Series)

    return {path: series[path] for path in paths if holds_view(path)}

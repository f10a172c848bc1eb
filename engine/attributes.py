"""Finding the data with one row per candle among a strategy's attributes, and showing it to hooks as `Series`."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tapewalk.common.containers import rebuilt
from tapewalk.engine.core.state import State
from tapewalk.engine.feed import Feed
from tapewalk.engine.series import Series
from tapewalk.engine.strategy import CONTEXT, Strategy
from tapewalk.engine.views import view_of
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
    views = {path: view_of(value, state) for path, value in series.items()}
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

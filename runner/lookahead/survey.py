"""Sorting all that a strategy holds into series, state, and what hooks must not see."""

import functools
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import ticks
from tapewalk.common.user_code import Mentions
from tapewalk.data.intervals import format_interval
from tapewalk.engine.alignment import aligned, first_rows
from tapewalk.engine.attributes import CONTEXT, SEQUENCES, TABLES, Alias, Field, Path, is_plain, label, leaves
from tapewalk.engine.copying import HOOKS, is_model, mentioned_in
from tapewalk.engine.feed import Feed
from tapewalk.engine.period_prices import period_of_prices, regular_interval
from tapewalk.engine.strategy import CAUSAL_PREPARES, Strategy, parameter_names
from tapewalk.errors import LookAheadError
from tapewalk.runner.lookahead.containers import (
    are_times,
    holds,
    is_constant,
    is_dated_dict,
    is_without_prices,
    stamps_of,
    table_of,
)
from tapewalk.runner.lookahead.written_times import read_times, row_labels

FEW = 30  # rows; so short a list is as long as the candles, or nearly, by chance
_HANDFUL = 5  # rows; a shorter parameter is a setting, even if hooks count candles with `market.index`
_NEAR = 0.25  # of the candles' number
_HAIR, _NO_CHANCE = 2, 1000  # rows; so long an array is not within a hair of the candles' number by chance
_MANY = 100  # rows; a longer array that hooks read from its end is meant for a series


def rows_and_leaves(strategy: Strategy, feed: Feed) -> dict[Path, Any]:
    """The leaves of a strategy, where a dict by date, a list of dated rows and one of a row a candle are each one."""

    def keep_closed(_: Path, value: Any) -> bool:
        if not issubclass(type(value), SEQUENCES):
            return is_dated_dict(value)
        if row_labels(value) is not None:
            return True
        rows = len(value)
        if rows < FEW or not (rows == feed.length or (is_near(rows, feed) and rows != len(feed.names))):
            return False
        return not issubclass(type(value[0]), (*TABLES, *SEQUENCES)) or np.shape(value[0])[:1] != (feed.length,)

    return leaves(strategy, keep_closed)


def is_near(rows: int, feed: Feed) -> bool:
    return feed.uncut >= FEW and abs(rows - feed.uncut) <= _NEAR * feed.uncut


def follows_the_candles(stamps: pd.Index, feed: Feed, rows: int) -> bool:
    """Whether the first `rows` times are the candles'. Without a zone, they may be the candles' in UTC."""
    if stamps.is_(feed.times):
        return True
    if not isinstance(stamps, pd.DatetimeIndex) or len(stamps) < rows:
        return False
    every = ticks(stamps if stamps.unit == feed.unit else stamps.as_unit(feed.unit))
    if len(every) > rows and every[rows:].min() <= every[rows - 1]:
        return False
    own = every[:rows]
    return np.array_equal(own, feed.ticks[:rows]) or (not stamps.tz and np.array_equal(own, feed.local_ticks[:rows]))


def placed(table: Any, stamps: pd.Index, feed: Feed, rows: int, sparse: bool = False) -> Any:
    """Data with times as a row for each of the first candles."""
    first = first_rows(stamps, feed.times, sparse)
    if stamps.has_duplicates:
        raise LookAheadError("has several rows for one time. Make it a table with a row a time: `pivot` or `unstack`")
    if not stamps.is_monotonic_increasing:
        order = stamps.argsort()
        table, first = table.iloc[order], first[order]
    return aligned(table, first, feed.times[:rows])


def wrong_length(rows: int, feed: Feed) -> str:
    return (
        f"has {rows:,} rows for {feed.length:,} candles, so all of it would show, future included. Store one row "
        "per candle, and keep the NaNs (`.diff()`, not `np.diff`); or make it a Series with its times as the index"
    )


class Survey:
    """A strategy's leaves, sorted. `before` are those that it had before `prepare`, if that has run."""

    def __init__(self, strategy: Strategy, feed: Feed, before: dict[Path, Any] | None = None) -> None:
        self.strategy, self.feed = strategy, feed
        self.values = rows_and_leaves(strategy, feed)
        self._before = self.values if before is None else before
        self.series: dict[Path, Any] = {}  # with a row a candle
        self.stamps: dict[Path, pd.Index] = {}  # of all data with times, refused or not
        self.aligned: set[Path] = set()  # series whose times are not the candles'
        self.periods: dict[Path, pd.Timedelta] = {}  # of prices that may be dated by the first of their days
        self.foreseeing: set[Path] = set()  # those of them that the candles show to be
        self.dicts: dict[Path, Integers] = {}  # by date; the candle from which each key shows
        self.refused: dict[Path, str] = {}  # with what is wrong, in words that follow its name
        self.closed: set[Path] = set()  # those of the refused that hold data where no view can replace it
        learned = vars(strategy).get(CONTEXT, {}).get("learned", ())
        for path, value in self.values.items():
            if not (is_plain(type(value)) or type(value) is Alias or (path in learned and not self.is_made(path))):
                try:
                    self._sort(path, value)
                except LookAheadError as error:
                    self.refused[path] = str(error)

    def is_made(self, path: Path) -> bool:
        """Whether `prepare` stored it."""
        return path not in self._before or self._before[path] is not self.values[path]

    def _is_passed(self, path: Path) -> bool:
        """Whether it was there before `prepare`, under this name or another."""
        return not self.is_made(path) or any(self.values[path] is each for each in self._before.values())

    @functools.cached_property
    def in_hooks(self) -> Mentions:
        return mentioned_in(self.strategy, self.values, HOOKS)

    def is_read_back(self, path: Path) -> bool:
        """Whether a hook reads it as `x[-1]`."""
        return any(name in self.in_hooks.read_back for name in _last_name(path))

    def may_be_state(self, path: Path) -> bool:
        """Whether a series that does not come from the candles would show nothing of the market if seen whole."""
        if path in self.stamps:
            return False
        table, feed = self.series[path], self.feed
        if len(table) == len(feed.names) or len(table) != feed.uncut:
            return True
        if self._is_parameter(path):
            return len(table) < FEW and (
                len(table) < _HANDFUL or isinstance(table, list) or "index" not in self.in_hooks.words
            )
        return len(table) < FEW or is_without_prices(table)

    def _is_parameter(self, path: Path) -> bool:
        return path[0] in parameter_names(type(self.strategy))

    def _sort(self, path: Path, value: Any) -> None:
        feed = self.feed
        if type(value) is pd.Series and value.index.is_(feed.times):  # the usual case, spared the rest
            self.series[path], self.stamps[path] = value, feed.times
        elif is_dated_dict(value):
            if self._is_passed(path):
                self._sort_dict(path, value)
        elif (labels := row_labels(value)) is not None and self._is_passed(path):
            self.stamps[path] = read_times(pd.Index(labels))
            if not follows_the_candles(self.stamps[path], feed, feed.length):
                raise LookAheadError(
                    "is a list of dated rows, so hooks would see all of it, future included. Make it a Series or "
                    "DataFrame with its times as the index; keep dates that are known in advance in a set"
                )
            self.series[path] = table_of(value)
        elif (table := table_of(value)) is not None:
            is_in_place = len(table) == feed.length and self.is_made(path)
            if (stamps := stamps_of(table, in_columns=not is_in_place)) is not None:
                self.stamps[path] = stamps
                if not follows_the_candles(stamps, feed, feed.length):
                    self._refuse_period_prices(path, table)
                    table = placed(table, stamps, feed, feed.length)
                    self.aligned.add(path)
                self.series[path] = table
            else:
                self._sort_bare(path, value, table)
        elif not is_model(value) and holds(value, self._is_data, self.strategy):
            self.closed.add(path)
            self.refused[path] = (
                f"({type(value).__name__}) holds a whole series, future included. "
                "Keep series on self, or in a list, a dict or an object of your own: there they end at the present"
            )

    def _sort_dict(self, path: Path, value: dict[Any, Any]) -> None:
        stamps = self.stamps[path] = read_times(pd.Index(list(value)))
        rows = list(value.values())
        if isinstance(rows[0], float):
            self._refuse_period_prices(path, pd.Series(rows))
        elif regular_interval(stamps) is not None and all(isinstance(row, dict | pd.Series) for row in rows):
            self._refuse_period_prices(path, pd.DataFrame(list(map(dict, rows))), by_name=False)  # may be settings
        self.dicts[path] = first_rows(stamps, self.feed.times, sparse=regular_interval(stamps) is None)

    def _refuse_period_prices(self, path: Path, table: Any, by_name: bool = True) -> None:
        if not self._is_passed(path) or getattr(self.strategy.prepare, "__func__", None) in CAUSAL_PREPARES:
            return
        if (length := period_of_prices(table, self.stamps[path], self.feed, by_name)) is not None:
            self.periods[path] = length
            if not by_name or period_of_prices(table, self.stamps[path], self.feed, False) is not None:
                self.foreseeing.add(path)
            raise LookAheadError(
                f"has prices for every {format_interval(length)}, or values that move with them, dated by a day on "
                "which the period may only begin, so its close would show too early. In `prepare`, use "
                "`tapewalk.data.slower` for a slower timeframe, or `tapewalk.data.join_extra` with the delay after "
                "which a row is known"
            )

    def _sort_bare(self, path: Path, value: Any, table: Any) -> None:
        feed, rows = self.feed, len(table)
        if _is_by_asset(table, feed):
            return
        is_short_list = isinstance(value, SEQUENCES) and rows < FEW
        if rows in (feed.length, feed.uncut):  # what was passed in is as long as the candles were before `end`
            if isinstance(value, list) or not is_short_list:
                self.series[path] = table
            return
        is_on_its_side = feed.uncut in getattr(table, "shape", ())[1:] and FEW <= feed.uncut != len(feed.names)
        if is_on_its_side and not is_constant(table.T):
            raise LookAheadError("has a column for each candle, and a series has a row for each: transpose it")
        if is_short_list or rows < 3:
            return
        if self._is_like_a_series(path, table):
            raise LookAheadError(wrong_length(rows, feed))

    def _is_like_a_series(self, path: Path, table: Any) -> bool:
        """Whether rows without times, and not as many as the candles, seem meant to be one a candle."""
        feed, rows = self.feed, len(table)
        if rows == len(feed.names) or are_times(table):
            return False
        if is_near(rows, feed):
            is_meant = abs(rows - feed.uncut) <= _HAIR and (self._is_parameter(path) or rows >= _NO_CHANCE)
            if is_meant or not is_without_prices(table):
                return True
        return rows >= min(_MANY, feed.length / 2) and self.is_read_back(path) and not is_constant(table)

    def _is_data(self, value: Any) -> bool:
        kind: type = type(value)
        if hasattr(kind, "to_df") or row_labels(value) is not None:  # the first is a query, such as DuckDB's
            return True
        if issubclass(kind, pd.Series | pd.DataFrame):
            if all(dtype.kind == "M" for dtype in pd.DataFrame(value).dtypes):  # a calendar
                return False
            try:
                if stamps_of(value) is not None:
                    return True
            except LookAheadError:
                return True
        if issubclass(kind, dict):
            by_row = is_near(len(value), self.feed) and {0, 1, len(value) - 1} <= value.keys()
            return is_dated_dict(value) or (by_row and not is_without_prices(list(value.values())))
        if issubclass(kind, SEQUENCES) and not (value and is_plain(type(value[0]))):
            return False
        table = table_of(value)
        return table is not None and is_near(len(table), self.feed) and not is_without_prices(table)

    def bare(self, paths: Collection[Path]) -> list[Path]:
        """Those of some paths that are series without times."""
        return [path for path in paths if path in self.series and path not in self.stamps]

    def name(self, path: Path) -> str:
        return f"{type(self.strategy).__name__}: {label(path)}"


def _last_name(path: Path) -> Iterator[str]:
    """The names by which code would reach a leaf: the last attribute, and the keys after it."""
    for place, key in reversed(list(enumerate(path))):
        if isinstance(key, str):
            yield key
        if place == 0 or type(key) is Field:
            return


def _is_by_asset(table: Any, feed: Feed) -> bool:
    return isinstance(table, pd.Series | pd.DataFrame) and len(table) > 0 and table.index[0] in feed.names

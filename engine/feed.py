"""Checked candles, in the arrays that the loop reads."""

import datetime
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Floats, frozen
from tapewalk.common.frames import head_of, lazy_copy
from tapewalk.common.times import first_instants, per_second, ticks, wall_ticks
from tapewalk.common.validation import is_whole
from tapewalk.data import FIELDS
from tapewalk.data.adjustments import Adjustments, separate
from tapewalk.data.candles import column_at
from tapewalk.data.date_ranges import closed_by
from tapewalk.data.inputs import checked_candles
from tapewalk.data.intervals import DAY, interval_of
from tapewalk.data.quotes import enclosed, sides, twice_as_far
from tapewalk.engine.alignment import first_rows, rows_were_moved
from tapewalk.engine.inputs.detail import Detail, details_of
from tapewalk.engine.sessions.schedules import SessionTables
from tapewalk.errors import SettingError

Moment: TypeAlias = str | datetime.date | np.datetime64 | float | None
OPENS, HIGHS, LOWS, CLOSES, VOLUMES = range(5)
SOLE_ASSET = "asset"  # the name of an asset that was passed without one
_UNADJUSTED = Adjustments()
_LABELS = pd.Index(FIELDS, dtype=object)  # as Arrow's text, they would double the time of each `candles.close`
_ZERO = np.zeros(1, np.int64)


class FeedExtras(NamedTuple):
    """What the account knows of the candles, and a strategy does not."""

    adjustments: Adjustments | None = None
    details: Mapping[str, Detail] = {}
    members: NDArray[np.bool_] | None = None  # of the universe, by asset and candle
    last_candles: list[int] | None = None  # by asset, as the candles before any `end` tell
    quotes: tuple[Floats, Floats] | None = None  # in place of the frame's own

    def head(self, count: int) -> "FeedExtras":
        return self._replace(
            adjustments=self.adjustments and self.adjustments.head(count),
            members=None if self.members is None else frozen(self.members[:, :count], bool),
        )


class Feed:
    """One asset's candles or a portfolio's. It never changes, so any number of runs can share it."""

    def __init__(
        self, frame: pd.DataFrame, uncut: int = 0, reordered: bool = False, extras: FeedExtras | None = None
    ) -> None:
        """Take candles that have been checked; `Feed.of` checks them.

        `uncut` is their number before any `end`, and `reordered` says that checking dropped or sorted rows.
        """
        self.uncut, self.reordered, self.extras = uncut or len(frame), reordered, extras or FeedExtras()
        self.frame = frame
        self.times: pd.DatetimeIndex = frame.index  # type: ignore[assignment]
        self.length, self.unit, self.zone = len(self.times), self.times.unit, self.times.tz
        self.is_portfolio = isinstance(frame.columns, pd.MultiIndex)
        self.ticks = ticks(self.times)
        self.ticks_a_second = per_second(self.times)
        self.names: tuple[str, ...] = (SOLE_ASSET,)
        self.prices: list[tuple[np.ndarray, ...]]  # by asset, then field
        if self.is_portfolio:
            self.names = tuple(frame["close"].columns)
            tables = [np.ascontiguousarray(frame[field].to_numpy().T) for field in FIELDS]
            self.prices = list(zip(*tables, strict=True))
        else:
            self.prices = [tuple(column_at(frame, position) for position in range(len(FIELDS)))]
        self._sessions: dict[tuple[str | None, ...], SessionTables] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Feed, (self.frame, self.uncut, self.reordered, self.extras)

    @classmethod
    def of(cls, candles: Any, adjust: bool = True, contracts: bool | Collection[str] = False) -> "Feed":
        """The prices of `contracts`, all assets or some by name, may be zero or negative."""
        checked = checked_candles(candles, adjust, contracts)
        reordered = checked is not candles and rows_were_moved(candles, checked)
        frame, adjustments = separate(checked) if checked.shape[1] > len(FIELDS) else (checked, None)
        frame = lazy_copy(frame)  # the caller may write to theirs later
        if frame.shape[1] == len(FIELDS) and frame.columns.nlevels == 1:
            frame.columns = _LABELS.view()
        return cls(frame, 0, reordered, FeedExtras(adjustments))

    def _with(self, frame: pd.DataFrame, extras: FeedExtras) -> "Feed":
        return Feed(frame, self.uncut, self.reordered, extras)

    def with_detail(self, detail: Any) -> "Feed":
        """With finer candles, trades or quotes, unless it has some."""
        if detail is None or self.extras.details:
            return self
        candles = {name: prices[:VOLUMES] for name, prices in zip(self.names, self.prices, strict=True)}
        real_shares = (self.extras.adjustments or _UNADJUSTED).real_shares
        details = details_of(detail, self.times, self.interval, candles, real_shares, self.quotes)
        feed = self._with(self.frame, self.extras._replace(details=details))
        feed.interval = self.interval
        return feed

    def with_universe(self, universe: Any) -> "Feed":
        """With the assets that may be held when, unless it has them."""
        if universe is None or self.extras.members is not None:
            return self
        from tapewalk.data.universe import members, with_members

        mask = members(universe, self.times, self.names, first_rows)
        return self._with(with_members(self.frame, mask), self.extras._replace(members=frozen(mask, bool)))

    def with_prices(self, frame: pd.DataFrame) -> "Feed":
        """Other candles at the same times, as continuous prices: with the same spreads, but no splits or detail."""
        adjustments = self.extras.adjustments and replace(self.extras.adjustments, splits=None, dividends=None)
        feed = self._with(frame, self.extras._replace(adjustments=adjustments, details={}))
        if self.quotes is not None:
            old, new = (np.array(own.prices).transpose(1, 0, 2)[:VOLUMES] for own in (self, feed))
            bid, ask = (enclosed(new + (side - old)) for side in self.quotes)
            feed.extras = feed.extras._replace(quotes=(frozen(bid), frozen(ask)))
        return feed

    def with_doubled_spreads(self) -> "Feed":
        """With the quotes of the candles and of their detail twice as far from the prices; itself if there are none."""
        details = {name: own.with_doubled_spreads() for name, own in self.extras.details.items() if own.quotes}
        if self.quotes is None and not details:
            return self
        prices = np.array(self.prices).transpose(1, 0, 2)[:VOLUMES]
        quotes = self.quotes and (twice_as_far(self.quotes[0], prices), twice_as_far(self.quotes[1], prices))
        return self._with(self.frame, self.extras._replace(quotes=quotes, details={**self.extras.details, **details}))

    def head(self, count: int) -> pd.DataFrame:
        """The first candles, as a frame that a strategy may do anything to."""
        # The whole frame's copy keeps the identity of its times, so they need not be compared with the candles'.
        return head_of(self.frame, count) if count < self.length else lazy_copy(self.frame)

    def before(self, row: int) -> "Feed":
        if row >= self.length:
            return self
        return self._with(self.head(row), self.extras.head(row)._replace(last_candles=self.last_candles))

    def moment(self, when: Any) -> pd.Timestamp:
        """A time as users write it. Without a zone it is in the candles' zone."""
        time: pd.Timestamp = pd.Timestamp(when)
        return first_instants(time, self.zone) if time.tz is None else time

    def row_of(self, name: str, moment: Moment, default: int) -> int:
        """How many candles precede a time, or make up a share. As in pandas, an `end` takes in its own time or day."""
        if moment is None:
            return default
        if is_whole(moment, 0, self.length):
            return int(cast(int, moment))
        if isinstance(moment, float) and 0 <= moment <= 1:
            return self.rows_in(moment)
        if isinstance(moment, str) and re.match(r"\s*\d{1,2}[-/.]\d{1,2}[-/.]|(?!.*\d{4})", moment):
            raise SettingError(f"{name} must be a time, not {moment!r}; write the year first, as in 2020-01-31")
        try:
            if isinstance(moment, str | datetime.date | np.datetime64) and not pd.isna(time := self.moment(moment)):
                if name == "end":
                    is_period = isinstance(moment, str) or type(moment) is datetime.date
                    last = pd.Period(str(moment)).end_time if is_period and pd.Timestamp(moment).tz is None else time
                    time = self.moment(last).tz_convert("UTC").floor("us") + pd.Timedelta(1, "us")
                    if self.interval > DAY:  # a week that is still open would tell what came later
                        return closed_by(self.times, time)
                return int(self.rows(pd.DatetimeIndex([time]))[0])
        except (ValueError, OverflowError):
            pass
        raise SettingError(
            f"{name} must be a time such as '2020-01-31', a share of the candles such as 0.7, "
            f"or a row from 0 to {self.length}; not {moment!r}"
        )

    def rows_in(self, share: float) -> int:
        """How many candles make up a share of them all; 0.29 of 100 is 29, however the product rounds."""
        return int(share * self.length * (1 + 1e-12))

    def rows(self, times: pd.DatetimeIndex) -> np.ndarray:
        """For each time, the first candle that opens at or after it."""
        if times.tz is None:
            times = first_instants(times, self.zone)
        return np.searchsorted(self.ticks, ticks(times.tz_convert("UTC").ceil(self.unit).as_unit(self.unit)))

    @cached_property
    def local_ticks(self) -> np.ndarray:
        """The clock on the wall in the candles' zone."""
        return wall_ticks(self.times)

    @cached_property
    def columns(self) -> list[int]:
        """The assets' places as they were passed, in the order of their names."""
        return sorted(range(len(self.names)), key=self.names.__getitem__)

    @cached_property
    def numbers(self) -> np.ndarray:
        """For each asset as it was passed, its place by name."""
        return np.argsort(self.columns) if self.is_portfolio else _ZERO

    @cached_property
    def interval(self) -> pd.Timedelta:
        return interval_of(self.times) if self.length > 1 else DAY

    def sessions(self, calendars: tuple[str | None, ...]) -> SessionTables:
        if calendars not in self._sessions:
            self._sessions[calendars] = SessionTables(self.times, self.interval, calendars)
        return self._sessions[calendars]

    @cached_property
    def last_candles(self) -> list[int]:
        """The last row at which each asset is listed, which may lie beyond an `end`; -1 if it has no candle."""
        if self.extras.last_candles is not None:
            return self.extras.last_candles
        return [_last_listed(prices[CLOSES]) for prices in self.prices]

    @cached_property
    def member_bits(self) -> np.ndarray:
        """The universe's mask, in words of 64 bits."""
        packed = np.packbits(np.asarray(self.extras.members), None, "little")
        return np.pad(packed, (0, -len(packed) % 8)).view(np.int64)

    @cached_property
    def quotes(self) -> tuple[Floats, Floats] | None:
        """The candles' bids and asks by field, asset and time."""
        return self.extras.quotes or (
            sides(self.frame) if self.frame.shape[1] > len(FIELDS) * len(self.names) else None
        )

    @cached_property
    def reaches(self) -> list[tuple[Floats, Floats] | None]:
        """By asset, if it has quotes anywhere: each candle's lowest and highest of all prices, bids and asks."""
        found: list[tuple[Floats, Floats] | None] = []
        for column, (name, prices) in enumerate(zip(self.names, self.prices, strict=True)):
            edges = [(prices[LOWS], prices[HIGHS])]
            if self.quotes is not None:
                edges.append((self.quotes[0][LOWS, column], self.quotes[1][HIGHS, column]))
            if name in self.extras.details and (reach := self.extras.details[name].reach) is not None:
                edges.append(reach)
            lows, highs = ([edge[end][: self.length] for edge in edges] for end in (0, 1))
            found.append((np.fmin.reduce(lows), np.fmax.reduce(highs)) if len(edges) > 1 else None)
        return found

    @cached_property
    def addresses(self) -> list[list[int]]:
        """By asset, where its fields, its volume in real shares and its name lie."""
        real_volumes = (self.extras.adjustments or _UNADJUSTED).real_volume
        found = []
        for column, (prices, name) in enumerate(zip(self.prices, self._code_points, strict=True)):
            fields = [values.ctypes.data for values in prices]
            real_volume = fields[VOLUMES] if real_volumes is None else real_volumes[column].ctypes.data
            found.append([*fields, real_volume, name.ctypes.data])
        return found

    @cached_property
    def _code_points(self) -> list[np.ndarray]:
        return [np.array([*map(ord, name), 0], np.uint32) for name in self.names]


def _last_listed(close: Floats) -> int:
    """An asset that has been away as long before may be on holiday, so the end of the data does not delist it."""
    if not math.isnan(close[-1]):
        return len(close) - 1
    rows = np.flatnonzero(close == close)
    if not len(rows):
        return -1
    absent = len(close) - 1 - int(rows[-1])
    return len(close) - 1 if absent < min(np.diff(rows).max(initial=0), len(rows)) else int(rows[-1])

"""Checked candles, in the arrays that the loop reads."""

import datetime
import math
import re
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from tapewalk.common.times import first_instants, per_second, ticks, wall_ticks
from tapewalk.common.validation import is_whole
from tapewalk.data import FIELDS, as_candles, as_panel, is_portfolio
from tapewalk.data.candles import column_at
from tapewalk.data.portfolio import Candles
from tapewalk.errors import SettingError

Moment: TypeAlias = str | datetime.date | np.datetime64 | float | None
OPENS, HIGHS, LOWS, CLOSES, VOLUMES = range(5)
SOLE_ASSET = "asset"  # the name of an asset that was passed without one
_ZERO = np.zeros(1, np.int64)


class Feed:
    """One asset's candles or a portfolio's. It never changes, so any number of runs can share it."""

    def __init__(self, frame: pd.DataFrame, uncut: int = 0) -> None:
        """Take candles that have been checked; `Feed.of` checks them. `uncut` is their number before any `end`."""
        self.uncut = uncut or len(frame)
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

    @classmethod
    def of(cls, candles: Candles) -> "Feed":
        frame = as_panel(candles) if is_portfolio(candles) else as_candles(candles)  # type: ignore[arg-type]
        return cls(frame.copy(deep=False))  # so that pandas copies before the caller writes to theirs

    def head(self, count: int) -> pd.DataFrame:
        """The first candles, as a frame that a strategy may do anything to."""
        return self.frame.iloc[:count] if count < self.length else self.frame.copy(deep=False)

    def before(self, row: int) -> "Feed":
        return Feed(self.head(row), self.uncut) if row < self.length else self

    def with_prices(self, frame: pd.DataFrame) -> "Feed":
        """Other candles at the same times."""
        return Feed(frame, self.uncut)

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
    def last_candles(self) -> list[int]:
        """Each asset's last row; -1 if it has none."""
        closes = (prices[CLOSES] for prices in self.prices)
        return [
            int(np.flatnonzero(close == close).max(initial=-1)) if math.isnan(close[-1]) else self.length - 1
            for close in closes
        ]

    @cached_property
    def addresses(self) -> list[dict[str, int]]:
        """By asset, where its fields and its name lie."""
        return [
            {field: values.ctypes.data for field, values in zip((*FIELDS, "name"), (*prices, name), strict=True)}
            for prices, name in zip(self.prices, self._code_points, strict=True)
        ]

    @cached_property
    def _code_points(self) -> list[np.ndarray]:
        return [np.array([*map(ord, name), 0], np.uint32) for name in self.names]

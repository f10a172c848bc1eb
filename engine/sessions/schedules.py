"""Each candle's trading date, the candles that are left of its session, and what it ends."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers, frozen
from tapewalk.common.times import per_day, ticks
from tapewalk.data.intervals import DAY
from tapewalk.data.sessions import schedule, trading_days
from tapewalk.engine.core.codes import MONTH_ENDS, SESSION_ENDS, WEEK_ENDS
from tapewalk.engine.sessions.usual_hours import Closes, UsualHours, weekday_of


class ExchangeHours:
    """As `UsualHours`, by an exchange's calendar."""

    def __init__(self, times: pd.DatetimeIndex, calendar: str) -> None:
        self._unit, self._schedule = times.unit, schedule(calendar, times)
        self.days = trading_days(times, calendar)

    def closes(self, dates: Integers, last_rows: Integers) -> Closes:
        own = self._schedule
        days = ticks(own.days) // per_day(own.days)
        rows, following = (np.minimum(days.searchsorted(dates, side), len(days) - 1) for side in ("left", "right"))

        def of(instants: pd.DatetimeIndex) -> Integers:
            """Long ago, where there is no such session or break."""
            is_known = (days[rows] == dates) & np.asarray(instants.notna())[rows]
            return np.where(is_known, ticks(instants.as_unit(self._unit))[rows], -(2**62))

        has_sundays = {5, 6} & set(weekday_of(days).tolist()) == {6}
        return Closes(of(own.closes), of(own.break_starts), of(own.break_ends), days[following], has_sundays)


def _periods(dates: Integers, starts_on_sunday: Any) -> dict[int, Integers]:
    """The number of each date's session, week and month."""
    months = dates.astype("M8[D]").astype("M8[M]").view(np.int64)
    return {SESSION_ENDS: dates, WEEK_ENDS: (dates + 3 + starts_on_sunday) // 7, MONTH_ENDS: months}


class SessionTables:
    """A row for each calendar, of which None goes by the candles' usual hours. Each table is made when first read."""

    def __init__(self, times: pd.DatetimeIndex, interval: pd.Timedelta, calendars: tuple[str | None, ...]) -> None:
        self._times, self._interval = times, interval
        self._hours = [UsualHours(times, interval) if own is None else ExchangeHours(times, own) for own in calendars]

    @cached_property
    def days(self) -> Integers:
        return frozen(
            self._hours[0].days[None] if len(self._hours) == 1 else [own.days for own in self._hours], np.int64
        )

    @cached_property
    def _ends(self) -> list[tuple[Integers, Integers, dict[int, int]]]:
        return [self._ends_by(hours) for hours in self._hours]

    @cached_property
    def candles_left(self) -> Integers:
        return np.array([own[0] for own in self._ends])

    @cached_property
    def endings(self) -> Integers:
        """The bits SESSION_ENDS, WEEK_ENDS and MONTH_ENDS."""
        return np.array([own[1] for own in self._ends])

    def unannounced(self, bit: int) -> int:
        """How many sessions, weeks or months of the whole market were over before the candle that was to end them."""
        return self._ends[0][2][bit]

    def _ends_by(self, hours: UsualHours | ExchangeHours) -> tuple[Integers, Integers, dict[int, int]]:
        days, opens = hours.days, ticks(self._times)
        last_rows = np.flatnonzero(np.append(days[1:] != days[:-1], True))
        dates, counts = days[last_rows], np.diff(last_rows, prepend=-1)
        closes = hours.closes(dates, last_rows)
        left = np.zeros(len(days), np.int64)
        if self._interval < DAY:
            step = max(self._interval // pd.Timedelta(1, self._times.unit), 1)
            left = (np.repeat(closes.ends, counts) - opens - 1) // step
            pauses = np.flatnonzero(
                np.repeat((closes.pause_starts < closes.pause_ends) & (closes.pause_ends < closes.ends), counts)
            )
            starts, ends = (np.repeat(edge, counts)[pauses] - opens[pauses] for edge in closes[1:3])
            left[pauses] -= np.where(starts > 0, np.maximum(ends // step + -starts // step, 0), 0)

        ending_rows = np.flatnonzero(left == 0)
        sessions = last_rows.searchsorted(ending_rows)
        endings, unannounced = np.zeros(len(days), np.int64), {}
        following = _periods(closes.next_dates, closes.starts_on_sunday)
        for bit, periods in _periods(dates, closes.starts_on_sunday).items():
            is_last = (periods != following[bit])[sessions]
            endings[ending_rows[is_last]] |= bit
            unannounced[bit] = len(np.setdiff1d(periods[periods < periods[-1]], periods[sessions[is_last]]))
        return np.maximum(left, 0), endings, unannounced

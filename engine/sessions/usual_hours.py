"""Sessions without a calendar: what the hours of the last few weeks lead one to expect.

Only on common holidays and regular half days is it asked when the next candle comes, so neither an outage nor the end
of the data is announced.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.times import first_instants, per_day, ticks, wall_ticks
from tapewalk.data.intervals import DAY, MONTH
from tapewalk.data.periods import instants_like
from tapewalk.engine.sessions.holidays import closed_holidays, common_holidays

_WEEKS = 4  # that make a habit
_FEWEST_HALF_DAYS = 3
_SLOTS = 288  # hours are told to five minutes
_SHORTEST_BREAK, _NIGHT = 3, 72  # in slots
_SAMPLE = 20_000
_SATURDAY, _SUNDAY = 5, 6
# Data in UTC, or in another market's zone, keeps its hours by one of these clocks.
_CLOCKS = ("America/New_York", "Europe/London", "Australia/Sydney")


class Closes(NamedTuple):
    """For each trading day: when it ends and pauses, in the candles' ticks, and what follows it."""

    ends: Integers
    pause_starts: Integers
    pause_ends: Integers
    next_dates: Integers
    starts_on_sunday: Any  # its week


def weekday_of(dates: Integers) -> Integers:
    return (dates + 3) % 7


def _recent_max(values: Any) -> Any:
    """For each row, the largest of the `_WEEKS` before it; for the first rows, of those rows."""
    found = np.empty_like(values)
    found[:_WEEKS] = values[:_WEEKS].max(axis=0)
    if len(values) > _WEEKS:
        found[_WEEKS:] = np.lib.stride_tricks.sliding_window_view(values[:-1], _WEEKS, axis=0).max(axis=-1)
    return found


class UsualHours:
    def __init__(self, times: pd.DatetimeIndex, interval: pd.Timedelta) -> None:
        self._times, self._ticks, self._interval = times, ticks(times), interval
        self._day, self._step = per_day(times), max(interval // pd.Timedelta(1, times.unit), 1)
        self._slot = self._day // _SLOTS

    @cached_property
    def _before_pauses(self) -> Integers:
        """The rows after which trading stops for a while."""
        is_unbroken = self._ticks[-1] - self._ticks[0] == self._step * (len(self._ticks) - 1)
        if is_unbroken or self._interval >= DAY:
            return np.empty(0, np.int64)
        return np.flatnonzero(np.diff(self._ticks) >= self._step + _SHORTEST_BREAK * self._slot)

    @cached_property
    def _zone(self) -> Any:
        """That by whose clock trading most often stops at one hour."""
        lasts = self._times[self._before_pauses[-_SAMPLE // 10 :]]

        def regularity(zone: Any) -> int:
            return int(np.bincount(wall_ticks(lasts.tz_convert(zone)) % self._day // self._slot).max())

        return max((self._times.tz, *_CLOCKS), key=regularity) if len(lasts) else self._times.tz

    @cached_property
    def _breaks(self) -> list[tuple[int, int]]:
        """The length and start, in slots, of each time of day at which there are no candles; the longest first."""
        if not len(self._before_pauses):
            return []
        rows = (
            np.random.default_rng(0).integers(len(self._ticks), size=_SAMPLE)
            if len(self._ticks) > _SAMPLE
            else slice(None)
        )
        opens = np.bincount(
            wall_ticks(self._times[rows].tz_convert(self._zone)) % self._day // self._slot, None, _SLOTS
        )
        width = math.ceil(self._step / self._slot)
        covered = np.convolve(np.tile(opens, 2), np.ones(width, np.int64))[_SLOTS : 2 * _SLOTS]
        busy = np.flatnonzero(covered > 0.05 * covered.max())
        lengths = np.diff(busy, append=busy[0] + _SLOTS) - 1
        found = zip(lengths.tolist(), ((busy + 1) % _SLOTS).tolist(), strict=True)
        return sorted((own for own in found if own[0] >= _SHORTEST_BREAK), reverse=True)

    def _instants(self, wall: Integers, zone: Any) -> Integers:
        return ticks(first_instants(pd.DatetimeIndex(wall.view(f"M8[{self._times.unit}]")), zone))

    @cached_property
    def _sessions(self) -> Integers | None:
        """Each candle's trading date, if a daily break marks them: the date of the middle of its session."""
        if not self._breaks:
            return None
        length, start = self._breaks[0]
        begins = ((2 * start + length) * self._slot // 2 + self._day // 2) % self._day - self._day // 2
        dates = np.arange(self._ticks[0] // self._day - 2, self._ticks[-1] // self._day + 4)
        counts = np.diff(self._ticks.searchsorted(self._instants(dates * self._day + begins, self._zone)))
        is_regular = np.count_nonzero(counts) >= (2 if length >= _NIGHT else 3)
        return np.repeat(dates[:-1], counts) if is_regular else None

    @cached_property
    def days(self) -> Integers:
        """Each candle's trading date, in days since 1970."""
        return wall_ticks(self._times) // self._day if self._sessions is None else self._sessions

    def closes(self, dates: Integers, last_rows: Integers) -> Closes:
        """For the distinct `days`, whose last candles are at `last_rows`."""
        none = np.zeros(len(dates), np.int64)
        if self._interval > DAY:
            days = self._interval // DAY if self._interval % MONTH else 31
            return Closes(none, none, none, dates + days, False)
        usual = _usual_weekdays(dates)
        next_dates, starts_on_sunday = _next_dates(dates, usual), usual[:, _SUNDAY] & ~usual[:, _SATURDAY]
        if self._interval == DAY:
            return Closes(none, none, none, next_dates, starts_on_sunday)
        ends, pause = self._instants((dates + 1) * self._day, self._times.tz), (none, none)
        if self._sessions is not None:
            ends, pause = self._usual_ends(dates, last_rows, usual, True), self._pauses(dates)
        elif not usual.all():
            before_weekend = ~usual[np.arange(len(dates)), weekday_of(dates + 1)]
            ends = np.minimum(ends, self._usual_ends(dates, last_rows, usual, before_weekend))
        return Closes(ends, *pause, next_dates, starts_on_sunday)

    def _usual_ends(self, dates: Integers, last_rows: Integers, usual: Any, has_hours: Any) -> Integers:
        """The latest that each weekday has lately ended, where it `has_hours`; on a half day, when it did end."""
        ended = self._ticks[last_rows] + self._step
        hours = wall_ticks(instants_like(self._times, ended).tz_convert(self._zone)) - dates * self._day
        expected = np.full(len(dates), hours.max())
        for weekday in range(7):
            own = np.flatnonzero(weekday_of(dates) == weekday)
            if np.count_nonzero(own < len(dates) - 1) > 1:  # the last day may not be over
                expected[own] = _recent_max(hours[own])
        ends = np.where(has_hours, ended + expected - hours, ended + 2 * self._day)
        is_half_day = np.isin(dates, common_holidays(dates)) & ~usual.all(axis=1) & (dates < dates[-1])
        if self._sessions is not None:
            is_half_day |= self._are_regular_half_days(hours, expected)
        return np.where(is_half_day, ended, ends)

    def _are_regular_half_days(self, hours: Integers, expected: Integers) -> Any:
        """Which sessions end early at a round hour at which several others do. An outage keeps no such habit."""
        half_hour = self._day // 48
        is_early = (hours <= expected - 2 * half_hour) & (hours % half_hour == 0)
        is_early[-1] = False
        closes, counts = np.unique(hours[is_early], return_counts=True)
        return is_early & np.isin(hours, closes[counts >= _FEWEST_HALF_DAYS])

    def _pauses(self, dates: Integers) -> tuple[Integers, Integers]:
        """A break for lunch."""
        length, start = self._breaks[1] if len(self._breaks) > 1 else (0, 0)
        starts = self._instants(dates * self._day + start * self._slot, self._zone)
        return starts, starts + length * self._slot


def _usual_weekdays(dates: Integers) -> Any:
    """For each date, the weekdays on which the market has lately traded, or may for all that the data tells."""
    weeks, rows = np.unique((dates + 3) // 7, return_inverse=True)
    traded = np.zeros((len(weeks), 7), bool)
    traded[rows, weekday_of(dates)] = True
    chances = np.bincount(weekday_of(np.arange(dates[0], min(dates[-1], dates[0] + 14) + 1)), minlength=7)
    is_unknown = chances < np.where(np.arange(7) < _SATURDAY, 2, 1)
    return (_recent_max(traded) | is_unknown)[rows]


def _next_dates(dates: Integers, usual: Any) -> Integers:
    has_weekends, found = ~usual.all(axis=1), dates + 14
    holidays = closed_holidays(dates) if has_weekends.any() else dates[:0]
    for days in range(13, 0, -1):
        is_holiday = has_weekends & np.isin(dates + days, holidays)
        found = np.where(usual[np.arange(len(dates)), weekday_of(dates + days)] & ~is_holiday, dates + days, found)
    return found

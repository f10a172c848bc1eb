"""Candles that go on: the latest ends no listing, and later ones change nothing that was said of a session."""

from functools import cached_property

import numpy as np

from tapewalk.arrays import Floats, Integers
from tapewalk.engine.feed import Feed
from tapewalk.engine.sessions.schedules import SessionTables

_TABLES = ("days", "candles_left", "endings")
SESSION_COLUMNS = 4  # of a row of what strategies were told: the table, the calendar, the candle and the value


class SeenFeed(Feed):
    """The first `count` candles of a feed. Without a calendar, sessions are inferred from all candles, so what
    strategies were `told` of them at each close overrules what more candles would suggest."""

    def __init__(self, feed: Feed, count: int, told: Floats) -> None:
        head = feed.before(count)
        super().__init__(head.frame, extras=head.extras._replace(last_candles=[count - 1] * len(feed.names)))
        self._told = told

    def sessions(self, calendars: tuple[str | None, ...]) -> SessionTables:
        if calendars not in self._sessions:
            tables = self._sessions[calendars] = _ToldSessions(self.times, self.interval, calendars)
            tables.told = self._told
        return self._sessions[calendars]

    def told_from(self, first: int) -> Floats:
        """The rows for the candles from `first` on, of the tables that were read."""
        found = [np.empty((0, SESSION_COLUMNS))]
        for tables in self._sessions.values():
            for number, name in enumerate(_TABLES):
                if (table := vars(tables).get(name)) is not None:
                    calendars, rows = np.indices(table[:, first:].shape).reshape(2, -1)
                    values = table[:, first:].ravel()
                    found.append(np.column_stack([np.full(len(rows), number), calendars, rows + first, values]))
        return np.concatenate(found)


class _ToldSessions(SessionTables):
    told: Floats

    def _as_told(self, name: str) -> Integers:
        table: Integers = getattr(SessionTables, name).func(self).copy()
        _, calendars, rows, values = self.told[self.told[:, 0] == _TABLES.index(name)].astype(np.int64).T
        table[calendars, rows] = values
        return table

    @cached_property
    def days(self) -> Integers:
        return self._as_told("days")

    @cached_property
    def candles_left(self) -> Integers:
        return self._as_told("candles_left")

    @cached_property
    def endings(self) -> Integers:
        return self._as_told("endings")

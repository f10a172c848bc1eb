"""The time and the session of the present candle, worked out when a hook asks."""

from collections.abc import Collection

import pandas as pd

from tapewalk.common.times import civil_date
from tapewalk.engine.core.codes import MONTH_ENDS, NEVER, SESSION_ENDS, WEEK_ENDS
from tapewalk.engine.core.native_helpers import feed_of, refuse, time_of
from tapewalk.engine.core.state import Asset, State
from tapewalk.errors import StrategyError
from tapewalk.jit.functions import compiled_as, routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.structs import point

_THURSDAY = 3  # day 0, 1970-01-01
_WALL_CLOCK, _TRADING_DAYS, _ENDINGS = range(3)
routine(civil_date)


class Calendar:
    """The part of `Market` that tells the time."""

    _state: State
    _asset: Asset

    @property
    def time(self) -> pd.Timestamp:
        """When the present candle opened. `year` to `weekday` describe that moment, in the data's zone."""
        return time_of(self._state)

    @property
    def year(self) -> int:
        return civil_date(_minutes(self._state) // 1440)[0]

    @property
    def month(self) -> int:
        return civil_date(_minutes(self._state) // 1440)[1]

    @property
    def day(self) -> int:
        return civil_date(_minutes(self._state) // 1440)[2]

    @property
    def hour(self) -> int:
        return _minutes(self._state) // 60 % 24

    @property
    def minute(self) -> int:
        return _minutes(self._state) % 60

    @property
    def weekday(self) -> int:
        """Monday is 0."""
        return (_minutes(self._state) // 1440 + _THURSDAY) % 7

    @property
    def new_day(self) -> bool:
        """Whether this is the first candle of a trading day."""
        before, now = _trading_days(self._state, self._asset)
        return before != now

    @property
    def new_week(self) -> bool:
        before, now = _trading_days(self._state, self._asset)
        return (before + _THURSDAY) // 7 != (now + _THURSDAY) // 7

    @property
    def new_month(self) -> bool:
        before, now = _trading_days(self._state, self._asset)
        return before != now and civil_date(before)[:2] != civil_date(now)[:2]

    @property
    def session_ends(self) -> bool:
        """Whether the session is due to end with this candle."""
        return _ends(self._state, self._asset, SESSION_ENDS)

    @property
    def week_ends(self) -> bool:
        """Whether this candle ends the week's last session."""
        return _ends(self._state, self._asset, WEEK_ENDS)

    @property
    def month_ends(self) -> bool:
        return _ends(self._state, self._asset, MONTH_ENDS)

    @property
    def candles_left(self) -> int:
        """Those still due in this session. At 1, an `at_close` order fills at its last close."""
        state = self._state
        _ends(state, self._asset, SESSION_ENDS)
        return state.clock.candles_left[self._asset.calendar * state.length + state.now]


WALL_CLOCK_FIELDS = frozenset(name for name in vars(Calendar) if not name.startswith("_")) - {"time"}
_TABLES = {
    _WALL_CLOCK: {"year", "month", "day", "hour", "minute", "weekday"},
    _TRADING_DAYS: {"new_day", "new_week", "new_month"},
    _ENDINGS: {"session_ends", "week_ends", "month_ends", "candles_left"},
}


def load_tables_for(state: State, names: Collection[str]) -> None:
    """Work out what these attributes of a market need. Compiled hooks cannot do so when they read them."""
    for table, fields in _TABLES.items():
        if not fields.isdisjoint(names):
            _load(state, table)


def _load(state: State, table: int) -> None:
    clock, feed = state.clock, feed_of(state)
    if table == _WALL_CLOCK:
        point(clock, "local", feed.local_ticks)
        clock.has_local = True
        return
    sessions = feed.sessions(vars(state)["setup"].calendars)
    if table == _TRADING_DAYS:
        point(clock, "days", sessions.days)
        clock.has_days = True
    else:
        point(clock, "candles_left", sessions.candles_left)
        point(clock, "endings", sessions.endings)
        clock.has_endings = True


@compiled_as(_load)
def _refuse_to_load(state: State, table: int) -> None:
    refuse(StrategyError, "local times were not worked out for this run", 0)


@routine
def _minutes(state: State) -> int:
    """Minutes on the wall clock since 1970."""
    if rarely(not state.clock.has_local):
        _load(state, _WALL_CLOCK)
    return state.clock.local[state.now] // (60 * state.clock.ticks_a_second)


@routine
def _trading_days(state: State, asset: Asset) -> tuple[int, int]:
    """Those of the candle before and of this one. Before the first candle it is a day unlike any other."""
    if rarely(not state.clock.has_days):
        _load(state, _TRADING_DAYS)
    row = asset.calendar * state.length + state.now
    return state.clock.days[row - 1] if state.now > 0 else -(NEVER >> 32), state.clock.days[row]


@routine
def _ends(state: State, asset: Asset, bit: int) -> bool:
    clock = state.clock
    if rarely(not clock.has_endings):
        _load(state, _ENDINGS)
    clock.endings_read |= bit
    return clock.endings[asset.calendar * state.length + state.now] & bit != 0

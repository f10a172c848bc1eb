"""The calendar in the data's zone, worked out from a candle's opening time when a hook asks."""

import pandas as pd

from tapewalk.engine.core.native_helpers import refuse, time_of
from tapewalk.engine.core.state import NEVER, State
from tapewalk.errors import StrategyError
from tapewalk.jit.functions import routine

_THURSDAY = 3  # day 0, 1970-01-01


class Calendar:
    """The part of `Market` that tells the time."""

    _state: State

    @property
    def time(self) -> pd.Timestamp:
        """When the present candle opened. The calendar fields describe that moment, in the data's zone."""
        return time_of(self._state)

    @property
    def year(self) -> int:
        return _date(self._state, self._state.now)[0]

    @property
    def month(self) -> int:
        return _date(self._state, self._state.now)[1]

    @property
    def day(self) -> int:
        return _date(self._state, self._state.now)[2]

    @property
    def hour(self) -> int:
        return _minutes(self._state, self._state.now) // 60 % 24

    @property
    def minute(self) -> int:
        return _minutes(self._state, self._state.now) % 60

    @property
    def weekday(self) -> int:
        """Monday is 0."""
        return _week_and_weekday(self._state, self._state.now)[1]

    @property
    def new_day(self) -> bool:
        return _days(self._state, self._state.now) != _days(self._state, self._state.now - 1)

    @property
    def new_week(self) -> bool:
        state = self._state
        return _week_and_weekday(state, state.now)[0] != _week_and_weekday(state, state.now - 1)[0]

    @property
    def new_month(self) -> bool:
        state = self._state
        return self.new_day and _date(state, state.now)[:2] != _date(state, state.now - 1)[:2]

    @property
    def session_ends(self) -> bool:
        """Whether this is the day's last candle."""
        return _days(self._state, self._state.now) != _days(self._state, self._state.now + 1)

    @property
    def candles_left(self) -> int:
        """The candles still to come today. At 1, an `at_close` order fills at the day's last close."""
        return _candles_left_today(self._state)


WALL_CLOCK_FIELDS = frozenset(name for name in vars(Calendar) if not name.startswith("_")) - {"time"}


@routine
def _minutes(state: State, candle: int) -> int:
    """Minutes on the wall clock since 1970. Outside the data it is a time unlike any other."""
    if not state.clock.has_local:
        refuse(StrategyError, "local times were not worked out for this run", 0)
    if candle < 0 or candle >= state.length:
        return -(NEVER >> 20)
    return state.clock.local[candle] // (60 * state.clock.ticks_a_second)


@routine
def _days(state: State, candle: int) -> int:
    return _minutes(state, candle) // 1440


@routine
def _week_and_weekday(state: State, candle: int) -> tuple[int, int]:
    return divmod(_days(state, candle) + _THURSDAY, 7)


@routine
def _date(state: State, candle: int) -> tuple[int, int, int]:
    """Year, month and day. Counting years from March puts each leap day last, in its year, century and 400 years."""
    cycles, left = divmod(_days(state, candle) + 719_468, 146_097)
    centuries = min(left // 36_524, 3)
    fours, left = divmod(left - centuries * 36_524, 1_461)
    years = min(left // 365, 3)
    left -= years * 365
    month = (5 * left + 2) // 153  # five months from March take 153 days
    year = 400 * cycles + 100 * centuries + 4 * fours + years + (month >= 10)
    return year, (month + 2) % 12 + 1, left - (153 * month + 2) // 5 + 1


@routine
def _candles_left_today(state: State) -> int:
    today, low, high = _days(state, state.now), state.now, state.length
    while high - low > 1:
        middle = (low + high) >> 1
        if _days(state, middle) > today:
            high = middle
        else:
            low = middle
    return low - state.now

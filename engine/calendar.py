"""The calendar in the data's zone, worked out from a candle's opening time when a hook asks."""

from tapewalk.engine.compiler.routines import routine
from tapewalk.engine.compiler.twins import refuse
from tapewalk.engine.state import NEVER, State
from tapewalk.errors import StrategyError

_THURSDAY = 3  # day 0, 1970-01-01


@routine
def minutes(state: State, candle: int) -> int:
    """Minutes on the wall clock since 1970. Outside the data it is a time unlike any other."""
    if not state.clock.has_local:
        refuse(StrategyError, "local times were not worked out for this run", 0)
    if candle < 0 or candle >= state.length:
        return -(NEVER >> 20)
    return state.clock.local[candle] // (60 * state.clock.ticks_a_second)


@routine
def days(state: State, candle: int) -> int:
    return minutes(state, candle) // 1440


@routine
def week_and_weekday(state: State, candle: int) -> tuple[int, int]:
    return divmod(days(state, candle) + _THURSDAY, 7)


@routine
def date(state: State, candle: int) -> tuple[int, int, int]:
    """Year, month and day. Counting years from March puts each leap day last, in its year, century and 400 years."""
    cycles, left = divmod(days(state, candle) + 719_468, 146_097)
    centuries = min(left // 36_524, 3)
    fours, left = divmod(left - centuries * 36_524, 1_461)
    years = min(left // 365, 3)
    left -= years * 365
    month = (5 * left + 2) // 153  # five months from March take 153 days
    year = 400 * cycles + 100 * centuries + 4 * fours + years + (month >= 10)
    return year, (month + 2) % 12 + 1, left - (153 * month + 2) // 5 + 1


@routine
def candles_left_today(state: State) -> int:
    today, low, high = days(state, state.now), state.now, state.length
    while high - low > 1:
        middle = (low + high) >> 1
        if days(state, middle) > today:
            high = middle
        else:
            low = middle
    return low - state.now

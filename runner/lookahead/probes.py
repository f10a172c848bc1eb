"""Choosing the reruns of `prepare` from what it stored: where, and with which future, a leak would show."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.common.times import per_day, wall_ticks
from tapewalk.data import FIELDS
from tapewalk.engine.feed import VOLUMES, Feed
from tapewalk.runner.lookahead.shocks import Future

_STEPS = 12  # that are looked at, for each value of a signal
_MOST_VALUES = 4  # of a signal; a series with more is told only into blank and not
_CONTINUOUS_AFTER = 48  # rows in a row that all differ
_LATEST_ROUTINE_ROW = 20_000  # late, since a flag that is false while it warms up does not show how long that takes
_ROWS_SCANNED = 50_000
_FIRST_SIGNAL_PROBES, _MOST_PROBES = 8, 64
_AT_RANDOM = 48  # for a thorough check
_SCATTERED, _GOLDEN = 16, (5**0.5 - 1) / 2
# Rows between refits. Each stands for its divisors too; the later ones are for data too short for the first.
_REFITS = (252, 120, 250, 100, 63, 60, 50, 21, 20)
_SHOCKS = (Future.CRASH, Future.BOOM, Future.CALM)

Choice = tuple[int, Future | None]  # the last row that is left as it is, and what follows it


class Probe(NamedTuple):
    """A rerun on the first `cut` candles: alone, or followed by another future."""

    cut: int
    future: Future | None = None


class ProbePlan(NamedTuple):
    first: list[Probe]  # that are always run
    further: list[Probe]  # the most telling first


def plan_probes(
    columns: Iterable[np.ndarray], frame: pd.DataFrame, feed: Feed, floor: int, traded: int, thorough: bool
) -> ProbePlan:
    """`columns` are the stored series, those that hooks read first.

    No probe has `floor` candles or fewer, and some reach past the row `traded`, at which hooks begin.
    """
    starts, signals = [], []
    for values in columns:
        starts.append(start := max(_first_value(values), floor))
        if rounds := _signal_probes(values, start, feed):
            signals.append(rounds)
    warm, holes = max(starts, default=floor), [row for row in _holes(frame, feed) if row >= floor]
    morning = _next_day(feed, warm)
    early = _amid_periods(feed, range(morning, morning + 7))
    late = _next_day(feed, max(warm, traded, min(feed.length // 2, _LATEST_ROUTINE_ROW)))
    routine: list[Choice] = [(row, None) for row in (floor, warm + (warm > floor), *holes[:3])]
    routine += [*((early[0] if early else warm, future) for future in _SHOCKS[:2]), (late, Future.BOOM)]
    telling = _in_turn(signals)
    more: list[Choice] = [
        (min(feed.length - 3, 2 * _ROWS_SCANNED), None),
        (late, Future.CRASH),
        *((row, None) for row in holes[3:]),
    ]
    more += [*telling[_FIRST_SIGNAL_PROBES:], *((row + 1, None) for row in starts)]
    more += [(late, Future.CALM)] * bool(signals)
    if thorough:
        anywhere = np.random.default_rng(0).integers(floor, feed.length, _AT_RANDOM).tolist()
        more += [*((row, None) for row in anywhere), *itertools.product(anywhere[:12], _SHOCKS)]
    first = _as_probes(routine + telling[:_FIRST_SIGNAL_PROBES], feed, floor)
    further = [probe for probe in _as_probes(more, feed, floor) if probe not in first]
    return ProbePlan(first + further, []) if thorough else ProbePlan(first, further[: _MOST_PROBES - len(first)])


def wide_probes(tables: Iterable[np.ndarray], feed: Feed, floor: int) -> list[Probe]:
    """For a portfolio of many assets, where one row tries them all: two, amid a period, once all series have begun."""
    warm = max((_first_value(values) for values in tables), default=0)
    first = _next_day(feed, max(warm, floor, min(feed.length // 8, _LATEST_ROUTINE_ROW)))
    rows = _amid_periods(feed, range(first, first + 7)) or [first]
    return _as_probes([(rows[0], Future.SPLIT), (rows[min(1, len(rows) - 1)], None)], feed, floor)


def scattered_cuts(feed: Feed, floor: int, thorough: bool) -> Iterator[int]:
    """Spread evenly after the row `floor`, however few of them are taken, and in step with no period."""
    for turn in range(1, 1 + (_AT_RANDOM if thorough else _SCATTERED)):
        yield floor + 1 + int((feed.length - floor - 1) * (turn * _GOLDEN % 1))


def refit_probes(row: int, feed: Feed, floor: int) -> list[Probe]:
    """Where a leak that showed at an early row would show again, if it comes with each refit of a model."""
    rows = [again for step in _REFITS if (again := floor + (row - floor) % step) < feed.length - 2][:4]
    months = feed.times[floor : floor + _ROWS_SCANNED].month.to_numpy()
    rows += [floor + 1 + last for last in _first(months[1:] != months[:-1])]
    return _as_probes([(again, None) for again in rows], feed, floor)


def _as_probes(rows: Iterable[Choice], feed: Feed, floor: int) -> list[Probe]:
    probes = (Probe(min(row + 1, feed.length - 1), future) for row, future in rows)
    return [probe for probe in dict.fromkeys(probes) if probe.cut > floor]


def _first_value(values: np.ndarray) -> int:
    """The first row that is not blank; 0 if there is none."""
    if values.dtype.kind != "f" or not values.size:
        return 0
    for rows in (values[:1024], values):
        if (present := (rows == rows).reshape(len(rows), -1).any(axis=1)).any():
            return int(present.argmax())
    return 0


def _signal_probes(values: np.ndarray, start: int, feed: Feed) -> list[Choice]:
    """For a signal or a stepped series, probes at the rows where it takes each value, the rarest value first.

    `a & b` hides b while a is false, and `a | b` while it is true; so each value is tried with each future.
    """
    values = values[start : feed.length]
    if values.dtype.kind not in "biuf":
        try:
            values = pd.factorize(values)[0]
        except TypeError:
            return []
    ends = values[:_CONTINUOUS_AFTER], values[-_CONTINUOUS_AFTER:]
    if all(len(np.unique(end)) >= len(end) - 1 for end in ends) and len(values) > _MOST_VALUES:
        return []
    is_blank = values != values
    steps = 1 + np.flatnonzero((values[1:] != values[:-1]) & ~(is_blank[1:] & is_blank[:-1]))
    if not len(steps):
        return []
    kinds = pd.unique(values[steps])
    if len(kinds) > _MOST_VALUES:
        values = ~is_blank & (values != 0)
        kinds = pd.unique(values[steps])
    mornings = _mornings(feed, start)
    by_value = []
    for kind in kinds:
        has_it = values == kind if kind == kind else is_blank
        rows = _amid_periods(feed, (start + steps[has_it[steps]][:_STEPS]).tolist())
        morning = (start + mornings[has_it[mornings]][:1]).tolist()
        by_value.append((np.count_nonzero(has_it), _probes_at(rows, morning)))
    by_value.sort(key=lambda pair: pair[0])
    return [
        probe
        for turn in itertools.zip_longest(*(turns for _, turns in by_value), fillvalue=[])
        for probes in turn
        for probe in probes
    ]


def _probes_at(steps: list[int], morning: list[int]) -> list[list[Choice]]:
    """Rounds of probes for one value. At the start of a day, most of the day is still to come."""
    if not steps:
        return []
    first = [(steps[0], Future.CRASH), ((morning or steps)[0], Future.BOOM), ((morning or steps)[0], Future.CALM)]
    rounds: list[list[Choice]] = [[*first, (steps[0], None)]]
    rounds += [[(row, future) for row in (steps[0], *morning) for future in _SHOCKS]]
    return rounds + [[(row, future) for future in (None, *_SHOCKS)] for row in steps[1:3]]


def _in_turn(lists: list[list[Choice]]) -> list[Choice]:
    """Each signal gets a round of four before any gets its second."""
    longest = max(map(len, lists), default=0)
    return [probe for at in range(0, longest, 4) for probes in lists for probe in probes[at : at + 4]]


def _first(flags: Any) -> list[int]:
    return [row] if len(flags) and flags[row := int(flags.argmax())] else []


def _holes(frame: pd.DataFrame, feed: Feed) -> Iterator[int]:
    """Rows at which the data lacks something that a backward fill would take from the future."""
    if frame.shape[1] > len(FIELDS) or feed.is_portfolio:
        missing = frame.iloc[:, 0 if feed.is_portfolio else len(FIELDS) :].isna().to_numpy()
        missing = missing[:, ~missing.all(axis=0)]
        for gaps in [missing] if feed.is_portfolio else missing.T[:, :, None]:
            yield from (row + 1 for row in _first((gaps[1:] > gaps[:-1]).any(axis=1)))
            yield from _first(gaps.any(axis=1))
    steps = np.diff(feed.ticks[: 2 * _ROWS_SCANNED])
    yield from _first(steps > steps.min())
    if not feed.is_portfolio:
        yield from _first(feed.prices[0][VOLUMES][:4096] == 0)


def _next_day(feed: Feed, row: int) -> int:
    """The first row of the day after a row's, in the data's zone."""
    day = per_day(feed.times)
    local = wall_ticks(feed.times[row : feed.ticks.searchsorted(feed.ticks[row] + 2 * day)])
    return row + int(local.searchsorted((local[0] // day + 1) * day))


def _mornings(feed: Feed, start: int) -> np.ndarray:
    """The first rows of days, counted from `start`; none for daily candles."""
    days = wall_ticks(feed.times[start : start + _ROWS_SCANNED]) // per_day(feed.times)
    rows = 1 + np.flatnonzero(np.diff(days))
    return rows if 2 * len(rows) < len(days) else rows[:0]


def _amid_periods(feed: Feed, rows: Iterable[int]) -> list[int]:
    """The rows, those first that are least likely to end an hour, a day or a week: a slower candle leaks until then."""
    kept = np.array([row for row in rows if 0 <= row < feed.length - 1], int)
    day, following = per_day(feed.times), feed.ticks[kept + 1]
    step = int(np.diff(feed.ticks[:100]).min())
    roundness = np.gcd((following + 3 * day) // step, day // step if step < day else 7)  # day -3 is a Monday
    return [*map(int, kept[np.lexsort((roundness, following - feed.ticks[kept] > step))])]

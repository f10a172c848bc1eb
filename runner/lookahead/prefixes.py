"""Choosing the prefixes on which `prepare` is run again, from what it stored: where a leak would show."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import frozen
from tapewalk.common.times import per_day, wall_ticks
from tapewalk.engine.feed import VOLUMES, Feed
from tapewalk.jit.kernels import kernel

_MOST_CUTS = 16
_MOST_SHOCKS = 16
_STEPS_A_SERIES = 24  # that are looked for
_STEPS_CUT, _STEPS_SHOCKED = 4, 6  # of those
_CONTINUOUS_AFTER = 48  # rows in a row that all differ
_MOST_VALUES = 4  # of a signal, whose rare ones are looked for
_LONGEST_ROUTINE_CUT = 1500
_LATEST_ROUTINE_SHOCK = 20_000  # late, since a flag that is false while it warms up does not show how long that takes
_ROWS_SCANNED_FOR_NO_VOLUME = 4096
_ROWS_SCANNED_FOR_MORNINGS = 50_000


class Cuts(NamedTuple):
    """Lengths of prefixes, shortest first."""

    plain: list[int]  # that `prepare` gets alone
    shocked: list[int]  # that it gets with a boom, and with a crash, after them
    has_signals: bool = False  # then they get a calm too


@kernel
def _telling_rows(values: np.ndarray) -> np.ndarray:
    """The first row that is not NaN; then, for a signal or a stepped series, its first steps and rare values; or -1."""
    rows = np.full(1 + _STEPS_A_SERIES + _MOST_VALUES, -1)
    first = 0
    while first < len(values) and values[first] != values[first]:
        first += 1
    if first == len(values):
        return rows
    rows[0] = first
    seen = np.full(_MOST_VALUES, values[first])
    steps, kinds, restless = 0, 1, 0
    for row in range(first + 1, len(values)):
        value, before = values[row], values[row - 1]
        if value == before or (value != value and before != before):
            restless = -len(values)
            continue
        restless += 1
        if restless == _CONTINUOUS_AFTER and kinds == _MOST_VALUES:
            rows[1:] = -1
            break
        if steps < _STEPS_A_SERIES:
            steps += 1
            rows[steps] = row
        is_new = value == value
        for known in seen:
            is_new &= value != known
        if is_new and kinds < _MOST_VALUES:
            seen[kinds] = value
            rows[_STEPS_A_SERIES + kinds] = row
            kinds += 1
        if kinds == _MOST_VALUES and steps == _STEPS_A_SERIES and restless < 0:
            break
    return rows


def _first(flags: np.ndarray) -> list[int]:
    return [row] if flags[row := int(flags.argmax())] else []


def _holes(feed: Feed) -> list[int]:
    """Rows at which the data lacks something that a backward fill would take from the future."""
    ticks, rows = feed.ticks, []
    if ticks[-1] - ticks[0] != (ticks[1] - ticks[0]) * (feed.length - 1):
        steps = np.diff(ticks[:100_000])
        rows += _first(steps > steps.min())
    if feed.is_portfolio:
        missing = np.isnan(feed.frame.to_numpy())
        missing = missing[:, ~missing.all(axis=0)]
        rows += _first(missing.any(axis=1)) + [row + 1 for row in _first((missing[1:] > missing[:-1]).any(axis=1))]
        return rows
    for place in range(len(feed.prices[0]), feed.frame.shape[1]):
        missing = np.isnan(feed.frame.iloc[:, place].to_numpy(float))
        rows += _first(missing) + [row + 1 for row in _first(missing[1:] > missing[:-1])]
    return rows + _first(feed.prices[0][VOLUMES][:_ROWS_SCANNED_FOR_NO_VOLUME] == 0)


def _next_day(feed: Feed, row: int) -> int:
    """The first row of the day after a row's, in the data's zone."""
    day = per_day(feed.times)
    local = wall_ticks(feed.times[row : feed.ticks.searchsorted(feed.ticks[row] + 2 * day)])
    return row + int(local.searchsorted((local[0] // day + 1) * day))


def _amid_periods(feed: Feed, rows: Iterable[int]) -> list[int]:
    """The rows, those first that are least likely to end an hour, a day or a week: a slower candle leaks until then."""
    kept = np.array([row for row in rows if 0 <= row < feed.length - 1], int)
    day, following = per_day(feed.times), feed.ticks[kept + 1]
    step = int(np.diff(feed.ticks[:100]).min())
    roundness = np.gcd((following + 3 * day) // step, day // step if step < day else 7)  # day -3 is a Monday
    return [*map(int, kept[np.lexsort((roundness, following - feed.ticks[kept] > step))])]


def _mornings(feed: Feed, values: np.ndarray, first: int) -> list[int]:
    """For each of a signal's first values, a day that begins with it: there, most of the day is still to come."""
    days = wall_ticks(feed.times[first : first + _ROWS_SCANNED_FOR_MORNINGS]) // per_day(feed.times)
    rows = first + 1 + np.flatnonzero(np.diff(days))
    places = np.sort(np.unique(values[rows], return_index=True)[1])
    return [*map(int, rows[places[:_MOST_VALUES]])] if 2 * len(rows) < len(days) else []


def _in_turn(steps: list[list[int]]) -> list[int]:
    """Each series gets its first row looked at before any gets its second."""
    return [row for turn in itertools.zip_longest(*steps) for row in turn if row is not None]


def _as_cuts(rows: list[int], most: int | None, feed: Feed) -> list[int]:
    return sorted({min(row + 1, feed.length - 1) for row in list(dict.fromkeys(rows))[:most]})


def choose_cuts(series: Iterable[np.ndarray], feed: Feed, thorough: bool) -> Cuts:
    if feed.length < 2:
        return Cuts([], [])
    starts, to_cut, to_shock = [], [], []
    for values in series:
        table = values.reshape(len(values), -1)[: feed.length]
        for place in {0, table.shape[1] - 1} if values.dtype != object and table.size else ():
            first, *rows = _telling_rows(frozen(table[:, place])).tolist()
            steps, rare = rows[:_STEPS_A_SERIES], [row for row in rows[_STEPS_A_SERIES:] if row >= 0]
            starts.append(max(first, 0))
            if steps[0] >= 0:
                to_cut.append([row for row in steps[:_STEPS_CUT] if row >= 0] + rare)
                # As many where a signal comes on as where it goes off: `a & b` hides b while a is false.
                ons_and_offs = _in_turn([_amid_periods(feed, steps[turn::2]) for turn in (0, 1)])
                to_shock.append(
                    _in_turn([ons_and_offs[:_STEPS_SHOCKED], _mornings(feed, table[:, place], first), rare])
                )
    warm = min(max(starts, default=0), feed.length - 1)
    plain = [min(starts, default=0) + 1, warm + 1, min(feed.length // 2, _LONGEST_ROUTINE_CUT)]
    plain += [*_holes(feed), *_in_turn(to_cut), *(row + 1 for row in starts)]
    morning = _next_day(feed, max(warm, min(feed.length // 2, _LATEST_ROUTINE_SHOCK)))
    shocked = [morning, *_amid_periods(feed, range(morning, morning + 7))[:1], *_in_turn(to_shock)]
    if thorough:
        anywhere = np.random.default_rng(0).integers(0, feed.length, 48).tolist()
        return Cuts(_as_cuts(plain + anywhere, None, feed), _as_cuts(shocked + anywhere[:12], None, feed), True)
    return Cuts(_as_cuts(plain, _MOST_CUTS, feed), _as_cuts(shocked, _MOST_SHOCKS, feed), bool(to_shock))

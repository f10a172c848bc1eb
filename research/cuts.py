"""Choosing the prefixes on which `prepare` is run again, from what it stored: where a leak would show."""

from collections.abc import Iterable

import numpy as np

from tapewalk.arrays import frozen
from tapewalk.clocks import per_day, wall_ticks
from tapewalk.engine.feed import VOLUMES, Feed
from tapewalk.jit import kernel

MOST_CUTS = 16
_STEPS_A_SERIES = 4
_CONTINUOUS_AFTER = 48  # rows in a row that all differ
_MOST_VALUES = 4  # of a signal, whose rare ones are looked for
_LONGEST_ROUTINE_CUT = 1500
_ROWS_SCANNED_FOR_NO_VOLUME = 4096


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


def choose_cuts(series: Iterable[np.ndarray], feed: Feed, thorough: bool) -> list[int]:
    """Lengths of prefixes, shortest first."""
    if feed.length < 2:
        return []
    starts, steps = [], []
    for values in series:
        table = values.reshape(len(values), -1)
        for place in {0, table.shape[1] - 1} if values.dtype != object and table.size else ():
            first, *rows = _telling_rows(frozen(table[:, place])).tolist()
            starts.append(max(first, 0))
            steps.append([row for row in rows if row >= 0])
    warm = min(max(starts, default=0), feed.length - 1)
    routine = [min(starts, default=0) + 1, warm + 1, _next_day(feed, warm), min(feed.length // 2, _LONGEST_ROUTINE_CUT)]
    # Each series gets its first step looked at before any gets its second.
    in_turn = [rows[turn] for turn in range(max(map(len, steps), default=0)) for rows in steps if turn < len(rows)]
    rows = list(dict.fromkeys([*routine, *_holes(feed), *in_turn, *(row + 1 for row in starts)]))
    if thorough:
        rows += np.random.default_rng(0).integers(0, feed.length, 48).tolist()
    cuts = {min(row + 1, feed.length - 1) for row in (rows if thorough else rows[:MOST_CUTS])}
    return sorted(cuts)

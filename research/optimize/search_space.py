"""The combinations that a sweep may try: grids, ranges, constraints and random samples."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tapewalk.common.validation import check_whole, is_number, is_whole
from tapewalk.errors import SettingError
from tapewalk.research.optimize.constraints import Point

MOST_TRIALS = 1_000_000
_MOST_MISSES = 100_000  # random draws in a row that bring nothing new

Grid: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included, `step` apart.

    Without a step: every whole number if both ends are integers, or else any number between them, which only `samples`
    can draw. `log=True` draws evenly over orders of magnitude.
    """

    low: float
    high: float
    step: float | None = None
    log: bool = False

    def __post_init__(self) -> None:
        given = (self.low, self.high, 1 if self.step is None else self.step)
        if not all(is_number(each) and abs(each) < 1e300 for each in given):
            raise SettingError(f"a range takes finite numbers, not {given}")
        if self.low > self.high or given[2] <= 0:
            raise SettingError("a range runs from its lower end to its higher, in steps above 0")
        if self.log and (self.step is not None or self.low <= 0):
            raise SettingError("a logarithmic range has no step, and begins above 0")

    @property
    def is_whole(self) -> bool:
        return all(map(is_whole, (self.low, self.high, self.step or 1)))


class Axis:
    """One name's values, which are not written out until they are needed. `count` is None if they are continuous."""

    def __init__(self, name: str, values: Any) -> None:
        self.name = name
        self.span = values if isinstance(values, Range) else None
        self.listed: Sequence[Any] = () if self.span else _listed(name, values)
        self.count: int | None
        if isinstance(self.listed, range):  # whose `len` can overflow
            self.count = (self.listed[-1] - self.listed[0]) // self.listed.step + 1
        elif self.span is None:
            self.count = len(self.listed)
        elif self.span.log or (self.span.step is None and not self.span.is_whole):
            self.count = None
        else:
            # In decimals, so that 0.1 to 0.3 by 0.1 ends with 0.3.
            self._low, self._step = Decimal(str(self.span.low)), Decimal(str(self.span.step or 1))
            self.count = int((Decimal(str(self.span.high)) - self._low) / self._step) + 1

    def at(self, place: float) -> Any:
        """The value at a place from 0 to `count` - 1 or, if there is no count, at a share of the way from 0 to 1."""
        span = self.span
        if span is None:
            return self.listed[int(place)]
        if self.count is not None:
            return (int if span.is_whole else float)(self._low + int(place) * self._step)
        value = span.low * (span.high / span.low) ** place if span.log else span.low + (span.high - span.low) * place
        return round(value) if span.is_whole else float(min(value, span.high))

    def draw(self, chance: random.Random) -> float:
        return chance.random() if self.count is None else chance.randrange(self.count)


def _listed(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, str | bytes | Mapping | pd.DataFrame) or not isinstance(values, Iterable):
        return [_plain(values)]
    if not isinstance(values, range):
        if isinstance(values, set | frozenset):
            values = sorted(values, key=lambda value: (0, value) if is_number(value) else (1, repr(value)))
        values = list(itertools.islice(values, MOST_TRIALS + 1))
        if len(values) > MOST_TRIALS:
            raise SettingError(f"{name} has more than {MOST_TRIALS:,} values; give a Range, and draw `samples` from it")
        values = list({key_of(value): value for value in map(_plain, values)}.values())
    if not values:
        raise SettingError(f"{name} has no values to try")
    return values  # type: ignore[no-any-return]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def key_of(value: Any) -> Any:
    """Equal for equal numbers or texts of one type, and otherwise only for the very same object."""
    return (type(value), value) if isinstance(value, int | float | str) else id(value)


def _objects(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, object)


class Points:
    """The combinations to try, as a column of values for each name."""

    def __init__(self, columns: Mapping[str, np.ndarray], count: int) -> None:
        self.columns, self._count = dict(columns), count

    @classmethod
    def of(cls, names: Iterable[str], points: Sequence[Point]) -> "Points":
        return cls({name: _objects(point[name] for point in points) for name in names}, len(points))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: int) -> Point:
        return {name: column[row] for name, column in self.columns.items()}

    def __iter__(self) -> Iterator[Point]:
        return map(self.__getitem__, range(self._count))

    def take(self, rows: Any) -> "Points":
        return Points({name: column[rows] for name, column in self.columns.items()}, len(rows))


class Space:
    """A grid: each name's values, to be tried in every combination; or a list of the combinations themselves."""

    def __init__(self, grid: Grid) -> None:
        self._is_list = isinstance(grid, list | tuple) and bool(grid) and all(isinstance(row, Mapping) for row in grid)
        if isinstance(grid, Mapping):
            self.names, self.axes = list(grid), [Axis(name, values) for name, values in grid.items()]
        elif self._is_list:
            self.names = list(grid[0])
            if odd := next((row for row in grid if row.keys() != grid[0].keys()), None):
                raise SettingError(f"every combination must give the same names: {self.names}, not {list(odd)}")
            self.axes = [Axis("the grid", [{name: _plain(row[name]) for name in self.names} for row in grid])]
        else:
            raise SettingError(f'a grid maps names to values, as in {{"period": [10, 20]}}, not {grid!r:.60}')
        counts = [axis.count for axis in self.axes]
        self.count = None if None in counts else math.prod(filter(None, counts))

    def at(self, places: Sequence[float]) -> Point:
        values = [axis.at(place) for axis, place in zip(self.axes, places, strict=True)]
        return dict(values[0]) if self._is_list else dict(zip(self.names, values, strict=True))

    def key(self, places: Sequence[float]) -> tuple[Any, ...]:
        """Equal for places that stand for the same combination."""
        return tuple(place if axis.count else axis.at(place) for axis, place in zip(self.axes, places, strict=True))

    def draw(self, chance: random.Random) -> tuple[float, ...]:
        return tuple(axis.draw(chance) for axis in self.axes)

    def check_size(self, samples: int | None) -> None:
        if samples is not None:
            check_whole("samples", samples, 1, MOST_TRIALS)
        elif self.count is None:
            name = next(axis.name for axis in self.axes if axis.count is None)
            raise SettingError(f"the range of {name} has no step: give it one, or say how many `samples` to draw")
        elif self.count > MOST_TRIALS:
            count = f"{self.count:,}" if self.count < 10**40 else f"about 1e{math.log10(self.count):.0f}"
            raise SettingError(
                f"the grid has {count} combinations, and the limit is {MOST_TRIALS:,}: "
                "take fewer values, or say how many `samples` to draw"
            )

    def points(self, allows: Callable[[Point], bool] | None, samples: int | None, seed: int) -> Points:
        """All allowed combinations, or a sample without repeats, in grid order: the last name varies fastest."""
        self.check_size(samples)
        chance = random.Random(seed)
        if samples is None or (self.count is not None and self.count <= max(2 * samples, _MOST_MISSES)):
            points = self._all()
            if allows is not None:
                points = points.take(np.flatnonzero(np.fromiter(map(allows, points), bool)))
            if samples is not None and samples < len(points):
                points = points.take(sorted(chance.sample(range(len(points)), samples)))
        else:
            points = Points.of(self.names, [self.at(places) for places in self._sample(allows, samples, chance)])
        return checked_not_empty(points)

    def _all(self) -> Points:
        if self._is_list:
            return Points.of(self.names, self.axes[0].listed)
        columns, total = {}, self.count or 0
        inner = total
        for axis in self.axes:
            count = axis.count or 1
            inner //= count
            columns[axis.name] = np.tile(_objects(map(axis.at, range(count))).repeat(inner), total // inner // count)
        return Points(columns, total)

    def _sample(
        self, allows: Callable[[Point], bool] | None, samples: int, chance: random.Random
    ) -> list[tuple[float, ...]]:
        found: dict[tuple[Any, ...], tuple[float, ...]] = {}
        misses = 0
        while len(found) < samples and misses < _MOST_MISSES:
            places, misses = self.draw(chance), misses + 1
            if (key := self.key(places)) not in found and (allows is None or allows(self.at(places))):
                found[key], misses = places, 0
        return sorted(found.values())


def checked_not_empty(points: Points) -> Points:
    if not len(points):
        raise SettingError("no combination was found that meets `where`")
    return points

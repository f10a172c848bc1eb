"""Running `prepare` again on fewer or other candles, and comparing what it stores."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from tapewalk.common.frames import head_of, lazy_copy
from tapewalk.engine.attributes import MISSING, Path, is_plain, leaves, put
from tapewalk.engine.copying import copy_for, is_model, may_change
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import LookAheadError
from tapewalk.runner.compare import IncomparableError, alike
from tapewalk.runner.lookahead.containers import stamps_of, table_of
from tapewalk.runner.lookahead.differences import (
    Difference,
    Place,
    series_differences,
    state_differences,
)
from tapewalk.runner.lookahead.inputs import Inputs
from tapewalk.runner.lookahead.probes import Probe
from tapewalk.runner.lookahead.randomness import Dice
from tapewalk.runner.lookahead.shocks import other_future
from tapewalk.runner.lookahead.survey import Survey, follows_the_candles, placed, rows_and_leaves


class Rerun(NamedTuple):
    strategy: Strategy
    values: dict[Path, Any]
    length: int


Prepare = Callable[[Strategy, pd.DataFrame], None]


class Reruns:
    """`given` surveys the strategy before `prepare`, and `stored` after it saw all of `frame`."""

    def __init__(
        self, given: Survey, stored: Survey, frame: pd.DataFrame, prepare: Prepare, dice: Dice, inputs: Inputs
    ) -> None:
        self.given, self.stored, self.frame, self.inputs = given, stored, frame, inputs
        self._prepare, self._dice, self._feed = prepare, dice, stored.feed
        self.whole = Rerun(stored.strategy, stored.values, len(frame))
        self.enough = 1  # the fewest candles that `prepare` may work on
        self.error: Exception | None = None  # the last that it raised
        self.has_run = False  # on any other candles
        self.incomparable: set[Path] = set()
        self.fixed_length: set[Path] = set()  # series whose length does not follow the candles'
        self._baselines: dict[int, Rerun | None] = {len(frame): self.whole}
        self._skipped = {*stored.refused, *stored.dicts, *filter(self._is_untouched, stored.values)}

    def _is_untouched(self, path: Path) -> bool:
        """Whether `prepare` left a model or some data as it was. A model that it only reads is not looked into."""
        given, stored = self.given, self.stored
        if stored.is_made(path) or path not in given.values:
            return False
        if path in stored.series:
            return alike(stored.values[path], given.values[path], exactly=True)
        if is_plain(type(model := given.values[path])) or not is_model(model):
            return False
        if not may_change(model, given.strategy, given.values, ("prepare",)):
            return True
        if model is stored.values[path]:  # it cannot be copied
            self.incomparable.add(path)
        return path in self.incomparable

    def of_assets(self, names: set[str]) -> "Reruns | None":
        """The same for some of a portfolio's assets. None if `prepare` needs others."""
        frame: Any = self.frame.loc[:, self.frame.columns.isin(names, level=1)]
        frame = frame.set_axis(frame.columns.remove_unused_levels(), axis=1)
        twin = copy_for(self.given.strategy, ("prepare",))
        before = rows_and_leaves(twin, self._feed)
        try:
            with self._dice.replayed():
                self._prepare(twin, lazy_copy(frame))
        except Exception:
            return None
        return Reruns(self.given, Survey(twin, self._feed, before), frame, self._prepare, self._dice, self.inputs)

    def run(self, length: int, probe: Probe | None = None) -> Rerun | None:
        """`prepare` on the first candles, of which those after a probe's cut are replaced. None if it fails."""
        candles = head_of(self.frame, length)
        if probe is not None and probe.future is not None:
            candles = other_future(candles, probe.cut, probe.future)
        twin = copy_for(self.given.strategy, ("prepare",))
        count = length if length < len(self.frame) else math.inf  # the first run had every row, known or not
        for path, value in self.inputs.until(twin, count, probe).items():
            put(twin, path, value)
        try:
            with self._dice.replayed():
                self._prepare(twin, candles)
        except Exception as error:
            self.error = error
            return None
        self.has_run |= probe is not None or length < len(self.frame)
        return Rerun(twin, leaves(twin, lambda path, _: path in self.stored.values), length)

    def baseline(self, length: int) -> Rerun | None:
        if length not in self._baselines:
            self._baselines = {len(self.frame): self.whole, length: self.run(length)}
        return self._baselines[length]

    def shortest(self, length: int) -> Rerun | None:
        """The real candles, or twice as many until `prepare` works on them: too few prove nothing."""
        while (length := min(max(length, self.enough), len(self.frame))) < len(self.frame):
            if (rerun := self.baseline(length)) is not None:
                return rerun
            self.enough = 2 * length + 16
        return None

    def differences(self, one: Rerun, other: Rerun, rows: int) -> dict[Place, Difference]:
        found: dict[Place, Difference] = {}
        for path, value in one.values.items():
            twin = other.values.get(path, MISSING)
            if path in self._skipped:
                continue
            if path in self.stored.series:
                found |= series_differences(path, self._series(one, path, rows), self._series(other, path, rows), rows)
                continue
            try:
                found |= state_differences(path, value, twin, (one.strategy, other.strategy))
            except IncomparableError:
                self.incomparable.add(path)
                self._skipped.add(path)
        for name in _reshaped(one.values, other.values):
            found[Place((name,))] = Difference()
        return found

    def _series(self, rerun: Rerun, path: Path, rows: int) -> Any:
        """What a run stored in the place of a series, as one; None if it is nothing of the kind."""
        if rerun is self.whole:
            return self.stored.series[path]
        table = table_of(rerun.values.get(path))
        if table is not None and path in self.stored.stamps:
            try:
                stamps = stamps_of(table)
                is_in_step = stamps is not None and follows_the_candles(stamps, self._feed, rows)
                if isinstance(table, list) or (is_in_step and path not in self.stored.aligned):
                    return table
                return None if stamps is None else placed(table, stamps, self._feed, rows, sparse=True)
            except LookAheadError:
                return None
        if table is not None and len(table) > rerun.length:
            self.fixed_length.add(path)
        return table


def _reshaped(one: dict[Path, Any], other: dict[Path, Any]) -> set[str]:
    """The attributes whose containers have other keys, or the same in another order."""
    if list(one) == list(other):
        return set()
    names = {path[0] for path in (*one, *other)}
    return {
        name
        for name in names
        if [path for path in one if path[0] == name] != [path for path in other if path[0] == name]
    }

"""Catching a `prepare` that looks ahead: with other later candles, or none, it must store the same for the earlier."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.data import FIELDS
from tapewalk.engine.attributes import MISSING, Path, is_plain, leaves, put
from tapewalk.engine.copying import copy_for, is_model, may_change
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import LookAheadError
from tapewalk.runner.compare import IncomparableError, alike
from tapewalk.runner.lookahead.containers import stamps_of, table_of
from tapewalk.runner.lookahead.differences import (
    WHOLE,
    Difference,
    Place,
    columns_of,
    series_differences,
    state_differences,
)
from tapewalk.runner.lookahead.inputs import Inputs
from tapewalk.runner.lookahead.probes import Probe, plan_probes, wide_probes
from tapewalk.runner.lookahead.randomness import Dice
from tapewalk.runner.lookahead.shocks import Future, other_future
from tapewalk.runner.lookahead.survey import Survey, follows_the_candles, placed, rows_and_leaves

_SHOCKED_CANDLES = 32
_SPARE_SECONDS = 0.1  # for further probes, beside as long as `prepare` took
_WIDE, _SAMPLED = 50, 8  # assets
_MOST_COLUMNS = 3  # of a table of assets, from which probes are chosen


class Leak(NamedTuple):
    """A value at `row` changed with the candles from `cut`."""

    row: int
    cut: int


class Rerun(NamedTuple):
    strategy: Strategy
    values: dict[Path, Any]
    length: int


Prepare = Callable[[Strategy, pd.DataFrame], None]


class LookAheadCheck:
    """`given` surveys the strategy before `prepare`, and `stored` after it saw all of `frame`.

    Hooks first run at the row `floor`, so what depends on no later row than that is known by then.
    """

    def __init__(self, given: Survey, stored: Survey, frame: pd.DataFrame, prepare: Prepare, dice: Dice) -> None:
        self._given, self._stored, self._frame, self._feed = given, stored, frame, stored.feed
        self._prepare, self._dice, self._inputs = prepare, dice, Inputs(given)
        self._whole = Rerun(stored.strategy, stored.values, len(frame))
        self._enough = 1  # the fewest candles that `prepare` may work on
        self._baselines: dict[int, Rerun | None] = {len(frame): self._whole}
        self._skipped = {Place(path) for path in (*stored.refused, *stored.dicts)}
        self._excused: set[Place] = set()  # they depend on the number and the times of the candles
        self._rounded: set[Place] = set()  # those of them in which only the rounding does
        self._error: Exception | None = None
        self._has_run = False
        self.findings: dict[Place, Leak] = {}
        self.unrepeatable: set[Place] = set()  # two runs on the same candles differ
        self.incomparable: set[Path] = set()
        self.fixed_length: set[Path] = set()  # series whose length does not follow the candles'
        self._skipped |= {Place(path) for path in stored.values if self._is_untouched(path)}

    def _is_untouched(self, path: Path) -> bool:
        """Whether `prepare` left a model or some data as it was. A model that it only reads is not looked into."""
        given, stored = self._given, self._stored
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

    def run(self, floor: int, thorough: bool, seconds: float, is_fatal: Callable[[Place], bool]) -> None:
        """`seconds` is what `prepare` took. It stops at the first finding that is fatal."""
        if floor >= self._feed.length - 1:
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            deadline = time.process_time() + _SPARE_SECONDS + seconds
            # Early rows are the cheapest to try, but a finding there counts only if it stands after `floor`.
            self._search(0, thorough, deadline, is_fatal)
            if early := [place for place, finding in self.findings.items() if finding.cut <= floor]:
                self.findings = {place: finding for place, finding in self.findings.items() if place not in early}
                self._search(floor, thorough, deadline, is_fatal)
        if not self._has_run and self._error is not None:
            raise LookAheadError(
                f"{type(self._whole.strategy).__name__}.prepare cannot be checked for look-ahead, as it fails on any "
                f"candles but these ({type(self._error).__name__}: {self._error}). Let it work on the candles that it "
                "is given, and pass other data as a parameter with its times. `check=False` skips this check."
            )

    def _search(self, floor: int, thorough: bool, deadline: float, is_fatal: Callable[[Place], bool]) -> None:
        if not thorough and self._search_sample(floor, deadline, is_fatal):
            tables = (block for path in self._stored.series for _, block in self._blocks(path))
            first, further = wide_probes(tables, self._feed, floor), []
        else:
            first, further = plan_probes(self._columns(), self._frame, self._feed, floor, thorough)
        for place, probe in enumerate([*first, *further]):
            if any(map(is_fatal, self.findings)) or (place >= len(first) and time.process_time() > deadline):
                return
            self._probe(probe)

    def _search_sample(self, floor: int, deadline: float, is_fatal: Callable[[Place], bool]) -> bool:
        """Of many assets, search a few in depth: the first, and those with the fewest candles. False if it cannot."""
        if not self._feed.is_portfolio or (closes := self._frame["close"]).shape[1] < _WIDE:
            return False
        counts = np.count_nonzero(closes.notna().to_numpy(), axis=0)
        named = {value for value in self._given.values.values() if isinstance(value, str)} & set(closes.columns)
        chosen = {*closes.columns[: _SAMPLED // 2], *closes.columns[counts.argsort()[: _SAMPLED // 2]], *named}
        frame = self._frame.loc[:, self._frame.columns.isin(chosen, level=1)]
        frame = frame.set_axis(frame.columns.remove_unused_levels(), axis=1)  # type: ignore[attr-defined]
        twin = copy_for(self._given.strategy, ("prepare",))
        before = rows_and_leaves(twin, self._feed)
        try:
            with self._dice.replayed():
                self._prepare(twin, frame.copy(deep=False))
        except Exception:
            return False
        sample = LookAheadCheck(self._given, Survey(twin, self._feed, before), frame, self._prepare, self._dice)
        sample._search(floor, False, deadline, is_fatal)
        self.findings |= {
            place: finding for place, finding in sample.findings.items() if place.path in self._whole.values
        }
        self._enough = sample._enough
        return sample.findings.keys() <= self.findings.keys()

    def _blocks(self, path: Path) -> Iterator[tuple[list[Any], np.ndarray]]:
        return columns_of(self._stored.series[path], self._feed.length)

    def _columns(self) -> list[np.ndarray]:
        """The stored columns: first those that hooks name, and the last stored before those that they come from."""
        found = []
        for path in reversed(self._stored.series):
            for names, block in reversed([*self._blocks(path)]):
                places = range(len(names) - 1, -1, -1)
                if names[:1] == [WHOLE] or (len(names) > _MOST_COLUMNS and self._feed.is_portfolio):
                    places = range(0, len(names), len(names) // _MOST_COLUMNS + 1)
                for place in places:
                    name = path[-1] if names[place] is WHOLE else names[place]
                    if name not in FIELDS and Place(path, names[place]) not in self.findings:
                        found.append((name not in self._stored.in_hooks.words, block[:, place]))
        return [values for _, values in sorted(found, key=lambda pair: pair[0])]

    def _rerun(self, length: int, probe: Probe | None = None) -> Rerun | None:
        """`prepare` on the first candles, of which those after a probe's cut are replaced. None if it fails."""
        candles = self._frame.iloc[:length]
        if probe is not None and probe.future is not None:
            candles = other_future(candles, probe.cut, probe.future)
        twin = copy_for(self._given.strategy, ("prepare",))
        for path, value in self._inputs.until(twin, length, probe).items():
            put(twin, path, value)
        try:
            with self._dice.replayed():
                self._prepare(twin, candles)
        except Exception as error:
            self._error = error
            return None
        self._has_run |= probe is not None or length < len(self._frame)
        series, dicts = self._stored.series, self._stored.dicts
        return Rerun(twin, leaves(twin, lambda path, _: path in series or path in dicts), length)

    def _baseline(self, length: int) -> Rerun | None:
        if length not in self._baselines:
            self._baselines = {len(self._frame): self._whole, length: self._rerun(length)}
        return self._baselines[length]

    def _shortest(self, length: int) -> Rerun | None:
        """The real candles, or twice as many until `prepare` works on them: too few prove nothing."""
        while (length := min(max(length, self._enough), len(self._frame))) < len(self._frame):
            if (rerun := self._baseline(length)) is not None:
                return rerun
            self._enough = 2 * length + 16
        return None

    def _probe(self, probe: Probe) -> None:
        cut = probe.cut
        if probe.future is None:
            if (rerun := self._shortest(cut)) is None:
                return
            cut = rerun.length
        else:
            length = min(max(cut + _SHOCKED_CANDLES, self._enough), len(self._frame))
            if (rerun := self._rerun(length, probe)) is None and length < len(self._frame):
                longer = self._shortest(length) or self._whole
                rerun = self._rerun(longer.length, probe) if longer.length > length else None
            if rerun is None:
                return
        found = self._differences(self._whole, rerun, cut)
        found = {place: gap for place, gap in found.items() if not (gap.is_tiny and place in self._rounded)}
        if not found:
            return
        if probe.future is not None and (baseline := self._baseline(rerun.length)) is not None:
            self._convict(baseline, rerun, cut, found)
            found = {
                place: gap for place, gap in self._differences(self._whole, baseline, cut).items() if place in found
            }
        if new := {place: gap for place, gap in found.items() if place not in self._excused}:
            self._explain(new, cut)
        elif found and probe.future is None:
            self._probe(Probe(cut, Future.CRASH))

    def _explain(self, found: dict[Place, Difference], cut: int) -> None:
        """Values that changed when later candles were left out: with other prices at the same times, they must not."""
        if not (found := {place: gap for place, gap in found.items() if gap.is_telling or not gap.is_noise}):
            return
        near = self._shortest(cut + _SHOCKED_CANDLES) or self._whole
        far = self._differences(self._whole, near, cut)
        for baseline, is_far in ((near, False), (self._whole, True)):
            suspects = {place: gap for place, gap in found.items() if (place in far) == is_far}
            futures = [Future.FULL]
            if not all(gap.is_noise for gap in suspects.values()):
                may_end = self._frame.shape[1] > len(FIELDS) or self._inputs.rows
                futures += [Future.CRASH, Future.CALM, *([Future.GONE] if may_end else [])]
            is_tried = False
            for future in futures:
                if self._open(suspects) and (rerun := self._rerun(baseline.length, Probe(cut, future))) is not None:
                    is_tried = True
                    self._convict(baseline, rerun, cut, suspects)
            for place in self._open(suspects):
                if is_tried:
                    self._excused.add(place)
                    self._rounded |= {place} if found[place].is_tiny else set()
                else:
                    self.findings[place] = Leak(found[place].row, cut)

    def _convict(self, baseline: Rerun, rerun: Rerun, cut: int, suspects: Iterable[Place]) -> None:
        """Record what differs between two runs on as many candles, unless it differs between any two."""
        found = {place: gap for place, gap in self._differences(baseline, rerun, cut).items() if place in suspects}
        if found := {place: gap for place, gap in found.items() if not gap.is_noise}:
            again = self._rerun(baseline.length)
            unsteady = self._differences(baseline, again, baseline.length) if again else {}
            for place, gap in found.items():
                if place not in unsteady:
                    self.findings[place] = Leak(gap.row, cut)
                elif not (gap.is_tiny and unsteady[place].is_tiny):
                    self.unrepeatable.add(place)

    def _open(self, places: Iterable[Place]) -> list[Place]:
        """Those on which there is no verdict yet."""
        decided = self.findings.keys() | self.unrepeatable | self._skipped
        return [place for place in places if place not in decided and Place(place.path) not in decided]

    def _differences(self, one: Rerun, other: Rerun, rows: int) -> dict[Place, Difference]:
        found: dict[Place, Difference] = {}
        for path, value in one.values.items():
            twin = other.values.get(path, MISSING)
            if Place(path) in self._skipped:
                continue
            if path in self._stored.series:
                found |= series_differences(path, self._series(one, path, rows), self._series(other, path, rows), rows)
                continue
            try:
                found |= state_differences(path, value, twin, (one.strategy, other.strategy))
            except IncomparableError:
                self.incomparable.add(path)
                self._skipped.add(Place(path))
        for name in _reshaped(one.values, other.values):
            found[Place((name,))] = Difference()
        return {place: found[place] for place in self._open(found)}

    def _series(self, rerun: Rerun, path: Path, rows: int) -> Any:
        """What a run stored in the place of a series, as one; None if it is nothing of the kind."""
        if rerun is self._whole:
            return self._stored.series[path]
        table = table_of(rerun.values.get(path))
        if table is not None and path in self._stored.stamps:
            stamps = stamps_of(table)
            if (
                stamps is not None
                and path not in self._stored.aligned
                and follows_the_candles(stamps, self._feed, rows)
            ):
                return table
            try:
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

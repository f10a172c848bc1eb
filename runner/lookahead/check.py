"""Catching a `prepare` that looks ahead: with other later candles, or none, it must store the same for the earlier."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tapewalk.data import FIELDS
from tapewalk.engine.attributes import Path
from tapewalk.errors import LookAheadError
from tapewalk.runner.lookahead.differences import (
    WHOLE,
    Difference,
    Place,
    columns_of,
)
from tapewalk.runner.lookahead.probes import Probe, ProbePlan, plan_probes, refit_probes, scattered_cuts, wide_probes
from tapewalk.runner.lookahead.randomness import Dice
from tapewalk.runner.lookahead.reruns import Rerun, Reruns
from tapewalk.runner.lookahead.shocks import Future
from tapewalk.runner.lookahead.survey import Survey

_SHOCKED_CANDLES = 32
_SPARE_SECONDS = 0.1  # for further probes, beside as long as `prepare` took
_WIDE, _SAMPLED = 50, 8  # assets
_MOST_COLUMNS = 3  # of a table of assets, from which probes are chosen


class Leak(NamedTuple):
    """A value at `row` changed with the candles from `cut`."""

    row: int
    cut: int


class LookAheadCheck:
    """Runs probes, and judges what differs in them."""

    def __init__(self, reruns: Reruns) -> None:
        self._reruns, self._stored, self._feed = reruns, reruns.stored, reruns.stored.feed
        self._traded = 0  # the row at which hooks first run
        self._excused: set[Place] = set()  # they depend on the number and the times of the candles
        self._rounded: set[Place] = set()  # those of them in which only the rounding does
        self.findings: dict[Place, Leak] = {}
        self.unrepeatable: set[Place] = set()  # two runs on the same candles differ

    def run(self, floor: int, thorough: bool, seconds: float, is_fatal: Callable[[Place], bool]) -> None:
        """It stops at the first finding that is fatal. `seconds` is what `prepare` took.

        Hooks first run at the row `floor`, so what depends on no later row than that is known by then.
        """
        if floor >= self._feed.length - 1:
            return
        self._traded = floor
        with warnings.catch_warnings(action="ignore"), Dice().kept():
            deadline = time.process_time() + _SPARE_SECONDS + seconds
            # Early rows are the cheapest to try, but a finding there counts only if it stands after `floor`.
            self._search(0, thorough, deadline, is_fatal)
            if early := {place: finding for place, finding in self.findings.items() if finding.cut <= floor}:
                self.findings = {place: finding for place, finding in self.findings.items() if place not in early}
                self._search(floor, thorough, deadline, is_fatal)
                # A backward fill or one early fit shows from the first row. A later leak may be the first of many.
                if row := max(finding.row for finding in early.values()):
                    for probe in refit_probes(row, self._feed, floor):
                        if not any(map(is_fatal, self.findings)):
                            self._probe(probe)
        if not self._reruns.has_run and (error := self._reruns.error) is not None:
            raise LookAheadError(
                f"{type(self._stored.strategy).__name__}.prepare cannot be checked for look-ahead, as it fails on any "
                f"candles but these ({type(error).__name__}: {error}). Let it work on the candles that it is given, "
                "and pass other data as a parameter with its times. `check=False` skips this check."
            )

    def _search(self, floor: int, thorough: bool, deadline: float, is_fatal: Callable[[Place], bool]) -> None:
        if not thorough and self._search_sample(floor, deadline, is_fatal):
            tables = (block for path in self._stored.series for _, block in self._blocks(path))
            first, further = ProbePlan(wide_probes(tables, self._feed, self._traded), [])
        else:
            first, further = plan_probes(self._columns(), self._reruns.frame, self._feed, floor, self._traded, thorough)
        for place, probe in enumerate([*first, *further]):
            if any(map(is_fatal, self.findings)) or (place >= len(first) and time.process_time() > deadline):
                return
            self._probe(probe)
        # What changes with the later times may change with the later prices too, though not on every row.
        for cut in scattered_cuts(self._feed, max(floor, self._traded), thorough):
            suspects = self._open(self._excused - self._rounded)
            if not suspects or any(map(is_fatal, self.findings)):
                return
            if not thorough and time.process_time() > deadline:
                return
            if (rerun := self._reruns.run(self._reruns.whole.length, Probe(cut, Future.CRASH))) is not None:
                self._convict(self._reruns.whole, rerun, cut, suspects)

    def _search_sample(self, floor: int, deadline: float, is_fatal: Callable[[Place], bool]) -> bool:
        """Of many assets, search a few in depth. False if that cannot be done."""
        if not self._feed.is_portfolio or (closes := self._reruns.frame["close"]).shape[1] < _WIDE:
            return False
        if (few := self._reruns.of_assets(_sample(closes, self._reruns.given))) is None:
            return False
        sample = LookAheadCheck(few)
        sample._traded = self._traded
        sample._search(floor, False, deadline, is_fatal)
        self.findings |= {
            place: finding for place, finding in sample.findings.items() if place.path in self._reruns.whole.values
        }
        self._reruns.enough = few.enough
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

    def _probe(self, probe: Probe) -> None:
        cut = probe.cut
        if probe.future is None:
            if (rerun := self._reruns.shortest(cut)) is None:
                return
            if rerun.length > cut:  # so few candles will not do, but others may follow them
                self._probe(Probe(cut, Future.CRASH))
            cut = rerun.length
        else:
            length = min(max(cut + _SHOCKED_CANDLES, self._reruns.enough), len(self._reruns.frame))
            if (rerun := self._reruns.run(length, probe)) is None and length < len(self._reruns.frame):
                longer = self._reruns.shortest(length) or self._reruns.whole
                rerun = self._reruns.run(longer.length, probe) if longer.length > length else None
            if rerun is None:
                return
        found = self._differences(self._reruns.whole, rerun, cut)
        found = {place: gap for place, gap in found.items() if not (gap.is_tiny and place in self._rounded)}
        if not found:
            return
        if probe.future is not None and (baseline := self._reruns.baseline(rerun.length)) is not None:
            self._convict(baseline, rerun, cut, found)
            found = {
                place: gap
                for place, gap in self._differences(self._reruns.whole, baseline, cut).items()
                if place in found
            }
        if new := {place: gap for place, gap in found.items() if place not in self._excused}:
            self._explain(new, cut)
        elif found and probe.future is None:
            self._probe(Probe(cut, Future.CRASH))

    def _explain(self, found: dict[Place, Difference], cut: int) -> None:
        """Values that changed when later candles were left out: with other prices at the same times, they must not."""
        if not (found := {place: gap for place, gap in found.items() if gap.is_telling or not gap.is_noise}):
            return
        near = self._reruns.shortest(cut + _SHOCKED_CANDLES) or self._reruns.whole
        far = self._differences(self._reruns.whole, near, cut)
        for baseline, is_far in ((near, False), (self._reruns.whole, True)):
            suspects = {place: gap for place, gap in found.items() if (place in far) == is_far}
            futures = [Future.FULL]
            if not all(gap.is_noise for gap in suspects.values()):
                may_end = self._reruns.frame.shape[1] > len(FIELDS) or self._reruns.inputs.rows
                futures += [Future.CRASH, Future.CALM, *([Future.GONE] if may_end else [])]
            is_tried = False
            for future in futures:
                if (
                    self._open(suspects)
                    and (rerun := self._reruns.run(baseline.length, Probe(cut, future))) is not None
                ):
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
            again = self._reruns.run(baseline.length)
            unsteady = self._differences(baseline, again, baseline.length) if again else {}
            for place, gap in found.items():
                if place not in unsteady:
                    self.findings[place] = Leak(gap.row, cut)
                elif not (gap.is_tiny and unsteady[place].is_tiny):
                    self.unrepeatable.add(place)

    def _open(self, places: Iterable[Place]) -> list[Place]:
        """Those on which there is no verdict yet."""
        decided = self.findings.keys() | self.unrepeatable
        return [place for place in places if place not in decided and Place(place.path) not in decided]

    def _differences(self, one: Rerun, other: Rerun, rows: int) -> dict[Place, Difference]:
        found = self._reruns.differences(one, other, rows)
        return {place: found[place] for place in self._open(found)}


def _sample(closes: Any, given: Survey) -> set[str]:
    """The first assets, those with the fewest candles, and those that parameters name."""
    names, counts = closes.columns, np.count_nonzero(closes.notna().to_numpy(), axis=0)
    named = {value for value in given.values.values() if isinstance(value, str)} & set(names)
    return {*names[: _SAMPLED // 2], *names[counts.argsort()[: _SAMPLED // 2]], *named}

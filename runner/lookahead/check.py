"""Catching a `prepare` that looks ahead: on a prefix of the candles it must store what it stored for those rows."""

import contextlib
import copy
import random
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.engine.attributes import Path, label, leaves, length_of, wrong_length
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import Strategy
from tapewalk.engine.views import as_array
from tapewalk.errors import LookAheadError
from tapewalk.runner.compare import alike, first_difference
from tapewalk.runner.lookahead.prefixes import choose_cuts
from tapewalk.runner.lookahead.shocks import BOOM, CALM, CRASH, other_future

_SHOCKED_CANDLES = 32
_MISSING = object()


@contextlib.contextmanager
def same_random_numbers() -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class LookAheadCheck:
    """`fitted` is the strategy before `prepare`, and `stored` its leaves after `prepare` saw all candles."""

    def __init__(self, fitted: Strategy, stored: dict[Path, Any], series: set[Path], feed: Feed) -> None:
        self._fitted, self._stored, self._series, self._feed = fitted, stored, series, feed
        self._cleared: set[Path] = set()
        self._reruns: dict[tuple[int, int | None, int], dict[Path, Any]] = {}
        self.fixed_length: set[Path] = set()  # as long as the candles, whatever their number

    def run(self, thorough: bool = False) -> None:
        cuts = choose_cuts([as_array(self._stored[path]) for path in self._series], self._feed, thorough)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            enough = self._try_prefixes(cuts.plain)
            if self._series:
                self._try_shocks(cuts.shocked, (BOOM, CRASH, CALM) if cuts.has_signals else (BOOM, CRASH), enough)

    def _try_prefixes(self, cuts: list[int]) -> int:
        """Returns the fewest candles that `prepare` was seen to work on."""
        tried, enough = 0, self._feed.length
        for cut in cuts:
            while cut > tried and (partial := self._prepare(self._feed.head(cut))) is None:
                tried, cut = cut, min(2 * cut + 16, self._feed.length - 1)  # too short for it: that proves nothing
            if cut > tried and partial is not None:
                tried, enough = cut, min(enough, cut)
                self._compare(partial, cut)
        return enough

    def _try_shocks(self, cuts: list[int], ways: tuple[int, ...], enough: int) -> None:
        """A leak behind a threshold seldom shows when the future is merely missing, but does when it is extreme."""
        for cut in cuts:
            candles = self._feed.head(max(cut + _SHOCKED_CANDLES, enough))
            for way in ways:
                partial = self._prepare(other_future(candles, cut, way)) or {}
                for path in self._series & partial.keys():
                    self._judge(path, partial[path], cut)

    def _prepare(self, candles: pd.DataFrame) -> dict[Path, Any] | None:
        twin = copy.copy(self._fitted)
        try:
            twin.prepare(candles)
        except Exception:
            return None
        return leaves(twin)

    def _compare(self, partial: dict[Path, Any], cut: int) -> None:
        for path, whole in self._stored.items():
            part = partial.get(path, _MISSING)
            if part is whole and path not in self._series:
                continue
            rows = length_of(part)
            if path in self._series and rows == len(whole):
                self.fixed_length.add(path)
            elif path not in self._series and rows is not None and length_of(whole) not in (rows, None):
                raise wrong_length(path, len(whole), self._feed)
            self._judge(path, part, cut)

    def _judge(self, path: Path, part: Any, cut: int) -> None:
        if path not in self._cleared and (row := self._difference(path, self._stored[path], part, cut)) is not None:
            self._reruns = {key: found for key, found in self._reruns.items() if key[0] in (cut, self._feed.length)}
            if not self._is_innocent(path, cut):
                raise self._accusation(path, cut, row)

    def _difference(self, path: Path, whole: Any, part: Any, cut: int) -> int | None:
        if path not in self._series:
            return None if alike(whole, part) else 0
        if length_of(part) is None:
            return 0
        return first_difference(whole, part if len(part) == cut else as_array(part)[:cut])

    def _seeded(self, cut: int, way: int | None = None, turn: int = 0) -> dict[Path, Any]:
        """What `prepare` stores, with seeded random numbers, for the first candles or for those with another future."""
        if (cut, way, turn) not in self._reruns:
            candles = self._feed.head(cut) if way is None else other_future(self._feed.frame, cut, way, way == CRASH)
            with same_random_numbers():
                self._reruns[cut, way, turn] = self._prepare(candles) or {}
        return self._reruns[cut, way, turn]

    def _is_innocent(self, path: Path, cut: int) -> bool:
        """Whether a difference comes from chance, or from nothing but the number and times of the candles."""
        length = self._feed.length
        whole, part = (self._seeded(rows).get(path, _MISSING) for rows in (length, cut))

        def same(rerun: dict[Path, Any], rows: int) -> bool:
            return path in rerun and self._difference(path, whole, rerun[path], rows) is None

        if not same(self._seeded(length, turn=1), length):  # it cannot be seeded, so only its gaps can be compared
            self._cleared.add(path)
            if path not in self._series or length_of(part) is None:
                return True
            return np.array_equal(pd.isna(as_array(whole)[:cut]), pd.isna(as_array(part)[:cut]))
        if same(self._seeded(cut), cut):  # no later cut need ask again, if the futures agree too
            self._cleared.add(path)
        return all(same(self._seeded(cut, way), cut) for way in (BOOM, CRASH, CALM))

    def _accusation(self, path: Path, cut: int, row: int) -> LookAheadError:
        times, name = self._feed.times, f"{type(self._fitted).__name__}: {label(path)}"
        if path in self._series:
            finding = (
                f"its value at {times[row]} changes when the candles after {times[cut - 1]} are left out or replaced"
            )
            causes = (
                "a negative shift, a centred window, a backward fill, a figure of the whole series or day, "
                "or a `resample` that is not shifted (`tapewalk.data.slower` does that right)"
            )
        else:
            finding = f"it changes when the candles after {times[cut - 1]} are left out"
            causes = (
                "a mean, a threshold or a model computed from all candles, or an object that holds whole series "
                "(keep those on self, or in a dict or a tuple)"
            )
        return LookAheadError(
            f"{name} looks ahead: {finding}. The usual causes are {causes}. Learn thresholds and models in "
            "`fit(self, candles)`, which sees only the candles before `start`. `check=False` skips this check."
        )

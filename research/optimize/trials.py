"""The work that a worker does: running trials, and boiling each down to a small record."""

import contextlib
import dataclasses
import math
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tapewalk import indicators
from tapewalk.arrays import frozen
from tapewalk.common.validation import suggest
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import Strategy
from tapewalk.engine.turns import Task, finish, finish_all
from tapewalk.errors import LookAheadError, SettingError, TapewalkError
from tapewalk.reports import MAIN_FIGURES, Annualization
from tapewalk.reports.metrics.annualization import Rates, calendar_from
from tapewalk.reports.metrics.equity_curve import track_of
from tapewalk.reports.metrics.statistics import yearly_rates
from tapewalk.research.optimize.checkpoints import files_read
from tapewalk.research.optimize.constraints import Point, describe
from tapewalk.research.optimize.overfitting import BLOCKS, sum_blocks
from tapewalk.research.optimize.parameter_binding import ParameterBinder
from tapewalk.research.optimize.search_space import key_of
from tapewalk.research.optimize.shuffling import Shuffler
from tapewalk.research.parallel.code_hash import digest_of
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.execute import Segment, expect_many_runs
from tapewalk.runner.result import Result

Objective: TypeAlias = str | Callable[[Mapping[str, float]], float]
_Annual: TypeAlias = tuple[Annualization, Rates]
COUNTS = ("fills", "rejections")
_LONGEST_BATCH = 0.5  # seconds, so that an interruption loses little
_LARGEST_GROUP, _GROUP_CELLS = 16, 1 << 20  # trials that are played together, and their candles in all
_KEPT_BROKERS = 256
_LOCAL = ("_turn", "_testers", "_brokers", "_shuffler")  # what each worker makes for itself
_PROBES = 3  # trials after which the user's globals are compared
_SHARED_COLUMNS = 128  # indicators kept for other trials, each as large as one field of the candles


class Window(NamedTuple):
    """Rows: a trial is fitted from `fit_from` to `fit_until`, trades from `first`, and never sees `until`."""

    fit_from: int
    fit_until: int
    first: int
    until: int
    shuffle: int = 0  # the seed of a shuffled history; 0 for the candles as they are


@dataclasses.dataclass
class Batch:
    records: np.ndarray  # of `TrialRunner.record`
    errors: dict[int, str]  # by place in the batch
    files: list[str]  # that the trials read
    fallback_reason: str  # why one of them ran as plain Python

    def __len__(self) -> int:
        return len(self.records)


class TrialRunner:
    """A strategy, candles and settings. It is sent once to each worker, and tasks name one of its methods."""

    def __init__(
        self,
        binder: ParameterBinder,
        tester: Backtester,
        settings: Mapping[str, Any],
        objective: Objective,
        statistics: Sequence[str],
        watches_files: bool,
    ) -> None:
        """`settings` are those from which `tester` was made."""
        self.binder, self.feed, self.objective, self._watches_files = binder, tester.feed, objective, watches_files
        self.settings = {**settings, "start": tester.first, "end": None, "detail": None}  # the feed has the detail
        ranked = objective.removeprefix("-") if isinstance(objective, str) else "objective"
        self.columns = tuple(dict.fromkeys([*MAIN_FIGURES, *COUNTS, *statistics, ranked]))
        self.ranked_by, self.sign = ranked, -1 if isinstance(objective, str) and objective[:1] == "-" else 1
        self._further = self.columns[len(MAIN_FIGURES) + len(COUNTS) :]
        self.record = np.dtype([("figures", float, (len(self.columns),)), ("blocks", np.float32, (BLOCKS, 2))])
        self.fits, self.cells = binder.fits, tester.feed.length * len(tester.feed.names)
        self._group_size = min(max(_GROUP_CELLS // self.cells, 1), _LARGEST_GROUP)
        self._begin()

    def _begin(self) -> None:
        expect_many_runs(self.binder.cls)
        self.suits_threads: bool | None = False if self.binder.fits else None  # None until a trial has shown it
        self._probes, self._globals = 0, ""
        self._turn = threading.RLock()
        self._testers: dict[Window, tuple[Backtester, _Annual]] = {}
        self._brokers: dict[tuple[Any, ...], Backtester] = {}
        self._calendars: dict[tuple[int, int], _Annual] = {}
        self._shuffler: Shuffler | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _LOCAL}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()

    def opened(self, feed: Feed | None = None) -> contextlib.AbstractContextManager[None]:
        """Within this block, trials share their indicators."""
        room = min(max(_SHARED_COLUMNS * 8 * self.cells, 2**22), 2**30)
        return indicators.sharing((feed or self.feed).frame, room)

    def setting(self, window: Window) -> tuple[Backtester, _Annual]:
        """The backtester that trades a window, with its calendar and risk-free rate."""
        if (found := self._testers.get(window)) is None:
            feed, span = self.feed, (window.first, window.until)
            if window.shuffle:
                self._shuffler = self._shuffler or Shuffler(feed, window.first)
                feed = self._shuffler.feed(window.shuffle)
            tester = Backtester(feed, **self.settings | {"start": window.first, "end": window.until})
            if span not in self._calendars:
                options, times = tester.stats_options, tester.feed.times
                calendar = calendar_from(times, window.first, options.get("periods_per_year"))
                self._calendars[span] = calendar, yearly_rates(options.get("risk_free"), times[window.first :])
            found = tester, self._calendars[span]
            self._testers = {window: found}
        return found

    def measure(self, points: Sequence[Point], window: Window, checked: bool) -> Batch:
        """Run trials, or the first of them if they prove slow. A look-ahead leak is raised; other errors are kept."""
        batch = Batch(np.zeros(len(points), self.record), {}, [], "")
        (tester, annual), deadline = self.setting(window), time.monotonic() + _LONGEST_BATCH
        with contextlib.ExitStack() as stack:
            if self._watches_files:
                batch.files = stack.enter_context(files_read())
            done = 0
            while done < len(points) and (not done or time.monotonic() < deadline):
                is_proven = self.suits_threads and not checked
                group = points[done : done + (self._group_size if is_proven else 1)]
                with contextlib.nullcontext() if is_proven else self._probing():
                    outcomes = finish_all([self._attempt(point, tester, window, checked) for point in group])
                    for outcome in outcomes:
                        if isinstance(outcome, Result) and not outcome.compiled:
                            self.suits_threads, batch.fallback_reason = False, outcome.fallback_reason
                while outcomes:
                    if isinstance(outcome := outcomes.pop(0), Result):
                        outcome = self._fill(batch.records[done], outcome, *annual)
                    if outcome:
                        batch.errors[done] = outcome
                    done += 1
            batch.records = batch.records[:done]
        return batch

    def winners(self, windows: Sequence[Window], points: Sequence[Point]) -> list[np.ndarray | None]:
        """For each window, or the first of them if they prove slow, the figures of its `best` trial."""
        found, deadline = [], time.monotonic() + _LONGEST_BATCH
        for window in windows:
            left, figures = points, []
            with self.opened(self.setting(window)[0].feed) if len(points) > 1 else contextlib.nullcontext():
                while left:
                    batch = self.measure(left, window, False)
                    figures += [row for place, row in enumerate(batch.records["figures"]) if place not in batch.errors]
                    left = left[len(batch) :]
            found.append(self.best(np.array(figures)))
            if time.monotonic() > deadline:
                break
        return found

    def best(self, figures: np.ndarray) -> np.ndarray | None:
        """The row with the highest score; None if there is none."""
        return figures[self.scores(figures).argmax() if len(figures) > 1 else 0] if len(figures) else None

    def result(self, points: Sequence[Point], window: Window) -> list[Result | str]:
        """Whole results, with the look-ahead check; or each one's error."""
        with self._turn:
            return [finish(self._attempt(point, self.setting(window)[0], window, True)) for point in points]

    def fit(self, tasks: Sequence[tuple[Point, Window]]) -> list[Segment]:
        with self._turn:
            tester = Backtester(self.feed, **self.settings)
            return [self._leg(tester, self.binder.strategy(point), window) for point, window in tasks]

    @staticmethod
    def _leg(tester: Backtester, strategy: Strategy, window: Window) -> Segment:
        return tester.segment(strategy, slice(window.fit_from, window.fit_until), window.first, window.until)

    def _attempt(self, point: Point, tester: Backtester, window: Window, checked: bool) -> Task[Result | str]:
        try:
            if self.binder.settings:
                tester = self._with_broker(tester, window, self.binder.broker_settings(point))
            segment = self._leg(tester, self.binder.strategy(point), window)
            return (yield from tester.task([segment], tester.check if checked else False))
        except LookAheadError as error:
            if tester.check and not checked:  # without the check, an array is judged by its length alone
                with self._turn:
                    return finish(self._attempt(point, tester, window, True))
            raise LookAheadError(f"with {describe(point)}: {error}") from None
        except (Exception, SystemExit) as error:
            return _message(error)

    def _with_broker(self, tester: Backtester, window: Window, changes: dict[str, Any]) -> Backtester:
        key = (window, *map(key_of, changes.values()))  # a kept backtester keeps the objects in its key alive
        if (found := self._brokers.get(key)) is None:
            found = Backtester(tester.feed, **self.settings | changes | {"start": window.first})
            self._brokers = {**(self._brokers if len(self._brokers) < _KEPT_BROKERS else {}), key: found}
        return found

    @contextlib.contextmanager
    def _probing(self) -> Iterator[None]:
        """Run a trial on its own, and see whether it leaves alone what threads would have in common."""
        with self._turn:
            if self.suits_threads is False:
                yield
                return
            self._globals = self._globals or digest_of(self.binder)
            original = _random_states()
            random.random()  # or a strategy that seeds them might leave them as it found them
            np.random.random()
            before = _random_states()
            yield
            self._probes += 1
            untouched = all(map(_same_state, before, _random_states()))
            if untouched:
                random.setstate(original[0])
                np.random.set_state(original[1])
            if not untouched or (self._probes <= _PROBES and digest_of(self.binder) != self._globals):
                self.suits_threads = False
            elif self.suits_threads is None and self._probes >= _PROBES:
                self.suits_threads = True

    def _fill(self, record: Any, result: Result, calendar: Annualization, risk_free: Rates) -> str:
        """Write a trial's record, or say what went wrong."""
        figures = [*track_of(result, calendar, risk_free).main_figures().values()]
        figures += result.fill_count, result.rejection_count
        for name in self._further:
            if name == "objective" and callable(self.objective):
                try:
                    figures.append(float(self.objective(result.stats)))
                except Exception as error:
                    return f"maximize failed: {_message(error)}"
            elif name in result.stats:
                figures.append(result.stats[name])
            else:
                raise SettingError(f"there is no statistic {name!r}; {suggest(name, result.stats)}")
        record["figures"] = figures
        # The blocks cover the whole window, so that they are the same spans whatever a trial's warm-up.
        if result.returns_follow_equity and not isinstance(risk_free, np.ndarray):
            returns, hurdle = None, calendar.per_candle(risk_free)
        else:
            excess, hurdle = calendar.excess(result.return_values, risk_free)
            returns = frozen(excess)
        sum_blocks(frozen(result.equity_values), result.capital, returns, hurdle, record["blocks"])
        return ""

    def scores(self, figures: np.ndarray) -> np.ndarray:
        """What the sweep maximises, for rows of figures. A trial that failed or lost everything has -inf."""
        scores = self.sign * figures[:, self.columns.index(self.ranked_by)]
        return np.where(np.isnan(scores) | ~(figures[:, self.columns.index("total_return")] > -1), -math.inf, scores)


def _message(error: BaseException) -> str:
    return str(error) or repr(error) if isinstance(error, TapewalkError) else f"{type(error).__name__}: {error}"


def _random_states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


def _same_state(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    return all(
        np.array_equal(part, twin) if isinstance(part, np.ndarray) else part == twin
        for part, twin in zip(one, other, strict=True)
    )

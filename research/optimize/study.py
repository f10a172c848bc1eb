"""A search for the best trial in a window of the candles: a sweep, or one fold of a walk-forward test."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from tapewalk.common.files import cache_folder, sources_digest
from tapewalk.common.progress import Progress
from tapewalk.common.validation import check_choice, is_whole
from tapewalk.data import fingerprint
from tapewalk.data.portfolio import Candles
from tapewalk.engine.broker import check_setting
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import LookAheadError, SettingError
from tapewalk.reports.formatting import counted
from tapewalk.research.optimize.block_store import Spool
from tapewalk.research.optimize.checkpoints import CheckpointStore
from tapewalk.research.optimize.constraints import Where, constraint, describe
from tapewalk.research.optimize.lookahead_sample import covering
from tapewalk.research.optimize.parameter_binding import ParameterBinder
from tapewalk.research.optimize.search_space import Grid, Points, Space, checked_not_empty
from tapewalk.research.optimize.shuffling import REAL_ORDER
from tapewalk.research.optimize.trials import Objective, TrialRunner, Window
from tapewalk.research.parallel.code_hash import CodeHash, digest_of
from tapewalk.research.parallel.scheduler import LOST, Kind, Scheduler
from tapewalk.research.parallel.serialization import CannotShipError
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.result import Result

_RUNNERS_UP = 2  # checked for look-ahead beside the winner


@dataclass(frozen=True)
class StudyOptions:
    """What `sweep` and `walk_forward` take beside the settings of a backtest. `sweep` describes them."""

    where: Where = None
    samples: int | None = None
    search: Literal["grid", "optuna"] = "grid"
    seed: int = 0
    maximize: Objective = "sharpe"
    statistics: Sequence[str] = ()
    workers: int | None = None
    pool: Kind = None
    client: Any = None
    resume: bool | str | os.PathLike[str] = True
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_choice("search", self.search, ("grid", "optuna"))
        if not is_whole(self.seed):
            raise SettingError(f"seed must be a whole number, not {self.seed!r}")
        if not isinstance(self.maximize, str) and not callable(self.maximize):
            raise SettingError(f"maximize takes a statistic's name or a function of them all, not {self.maximize!r}")
        if not isinstance(self.resume, bool | str | os.PathLike):
            raise SettingError(f"resume must be True, False or a folder, not {self.resume!r}")


OPTIONS = tuple(field.name for field in fields(StudyOptions))


class Trials:
    """The points of one window, and what each has given so far."""

    def __init__(self, points: Points, window: Window, record: np.dtype[Any]) -> None:
        self.points, self.window = points, window
        self.figures = np.full((*record["figures"].shape, len(points)), np.nan).T  # its columns become the table's
        self.blocks = Spool(record["blocks"])
        self.finished, self.checked = np.zeros(len(points), bool), np.zeros(len(points), bool)
        self.errors: dict[int, str] = {}
        self.winner: int | None = None
        self.result: Result | None = None  # the winner's

    def store(self, rows: np.ndarray, records: np.ndarray) -> None:
        self.figures[rows], self.finished[rows] = records["figures"], True
        self.blocks.write(rows, records["blocks"])

    def fail(self, row: int, error: str) -> None:
        self.figures[row], self.finished[row], self.errors[row] = np.nan, False, error

    def extend(self, more: "Trials") -> None:
        if more.finished.any():
            rows = len(self.points) + np.flatnonzero(more.finished)
            self.blocks.write(rows, np.concatenate([*more.blocks.read(more.finished)]))
        self.errors |= {len(self.points) + row: error for row, error in more.errors.items()}
        self.points = Points.of(more.points.columns, [*self.points, *more.points])
        for name in ("figures", "finished", "checked"):
            setattr(self, name, np.concatenate([getattr(self, name), getattr(more, name)]))


class Study:
    """Everything is checked when it is made, the size of the grid first. Search inside `running`."""

    def __init__(
        self,
        strategy: type[Strategy] | Strategy,
        candles: Candles | Feed,
        grid: Grid | Space,
        keywords: Mapping[str, Any],
        notify: Callable[[str], None],
    ) -> None:
        """`keywords` are `StudyOptions` and the settings of a backtest. `notify` hears what cannot wait for the end."""
        options = self.options = StudyOptions(**{name: keywords[name] for name in OPTIONS if name in keywords})
        self.strategy, self.space, self.notify = strategy, grid if isinstance(grid, Space) else Space(grid), notify
        self.space.check_size(options.samples)
        binder = ParameterBinder(strategy, self.space.names)
        self._allows = constraint(options.where, self.space.names, binder.fixed)
        self._points = None
        if options.search == "grid":
            self._points = self.space.points(self._allows, options.samples, int(options.seed))
            for name, setting in binder.settings.items():
                for value in {id(each): each for each in self._points.columns[name] if each is not None}.values():
                    check_setting(setting, value)
        else:
            from tapewalk.research.optimize.optuna_search import check_samples

            check_samples(options.samples)
        self.count = len(self._points) if self._points else options.samples or 0
        settings = {name: value for name, value in keywords.items() if name not in OPTIONS}
        self.tester = Backtester(candles, **settings)
        statistics = [options.statistics] if isinstance(options.statistics, str) else list(options.statistics)
        self.runner = TrialRunner(
            binder, self.tester, settings, options.maximize, statistics, options.resume is not False
        )
        values = [axis.span or axis.listed for axis in self.space.axes]
        self._code = (binder, options.maximize, values)
        self.scheduler = Scheduler(self.runner, self._code, options.workers, options.pool, options.client, notify)
        self.fallback_reason = ""  # why trials ran as plain Python
        self.resumed = 0
        self._journal: CheckpointStore | None = None
        self._trusted = False  # whether a trial from the journal has been seen to repeat

    def with_settings(self, changes: Mapping[str, Any], feed: Feed | None = None) -> "Study":
        keywords = {**vars(self.options), **self.runner.settings, **changes}
        return Study(self.strategy, feed or self.tester.feed, self.space, keywords, self.notify)

    @contextlib.contextmanager
    def running(self, total: int, identity: Any = None) -> Iterator[None]:
        """`total` counts the trials and fits to come; `identity` is what else tells this study from others."""
        if self.options.resume is not False:
            folder = cache_folder() / "sweeps" if self.options.resume is True else Path(self.options.resume)
            self._journal = CheckpointStore(folder.expanduser().absolute(), self._key(identity))
        self._progress = Progress(self.runner.binder.cls.__name__, total, self.options.progress)
        self.scheduler.left = total
        try:
            with self._progress, self.scheduler:
                yield
        except (LookAheadError, SettingError):
            self._forget()
            raise
        self._forget()

    def _forget(self) -> None:
        if self._journal is not None:
            self._journal.clear()

    def _key(self, identity: Any) -> str:
        options, tester = self.options, self.tester
        settings = sorted(self.runner.settings.items())
        search = (self.space.names, options.where, options.samples, options.search, options.seed, self.runner.columns)
        candles = fingerprint(tester.feed.frame), str(tester.feed.times.tz), tester.feed.extras, os.getcwd()
        packages = {cls.__module__.partition(".")[0] for cls in self.runner.binder.cls.__mro__} - {
            "tapewalk",
            "builtins",
        }
        return CodeHash((sources_digest(), self._code, candles, settings, search, identity), packages).digest

    def advance(self, count: int) -> None:
        self.scheduler.left -= count
        self._progress.advance(count)

    def search(self, window: Window) -> Trials:
        """Run the trials of a window, and find their winner."""
        trials = self._run(self._points, window, True) if self._points else self._ask_optuna(window)
        if self.tester.check:  # those that were chosen at first may have failed before the check
            for rows, batch in self._measure(trials, covering(trials.points, trials.finished, trials.checked), True):
                self._take(trials, rows, batch, True)
        self._confirm_winner(trials)
        return trials

    def on_shuffled_histories(self, count: int) -> pd.DataFrame:
        """The winner's figures on the real order (row 0) and on so many others, unless all trials failed there."""
        first, seeds = self.tester.first, np.random.default_rng(int(self.options.seed)).integers(1, 2**62, count)
        windows = [Window(0, first, first, self.tester.feed.length, seed) for seed in (REAL_ORDER, *seeds.tolist())]
        winners: dict[int, np.ndarray | None] = {}
        with self.running(len(windows) * (1 if self._points else self.count)):
            if self._points:
                points = [*self._points]
                for rows, batch in self.scheduler.each(
                    "winners", np.arange(len(windows)), lambda rows: ([windows[row] for row in rows], points)
                ):
                    winners.update(zip(rows.tolist(), batch or [None], strict=True))
                    self.advance(len(rows))
            else:
                for row, trials in enumerate(map(self._ask_optuna, windows)):
                    winners[row] = self.runner.best(trials.figures[trials.finished])
        found = {row: figures for row, figures in sorted(winners.items()) if figures is not None}
        return pd.DataFrame([*found.values()], [*found], self.runner.columns, float)

    def _ask_optuna(self, window: Window) -> Trials:
        from tapewalk.research.optimize.optuna_search import search

        trials = Trials(Points.of(self.space.names, []), window, self.runner.record)

        def score(points: Points) -> np.ndarray:
            more = self._run(points, window, not len(trials.points))
            trials.extend(more)
            return self.runner.scores(more.figures)

        search(self.space, self._allows, self.count, int(self.options.seed), score)
        checked_not_empty(trials.points)
        return trials

    def _run(self, points: Points, window: Window, with_sample: bool) -> Trials:
        trials, journal = Trials(points, window, self.runner.record), self._journal
        stage = digest_of((tuple(window), points.columns)) if journal else ""
        if journal:
            self._resume(trials, journal, stage)
        waiting = ~trials.finished
        sample = covering(points, waiting, trials.checked) if with_sample else np.empty(0, int)
        waiting[sample] = False
        for chosen, checked in ((sample, True), (np.flatnonzero(waiting), self.tester.check == "thorough")):
            for rows, batch in self._measure(trials, chosen, checked):
                self._take(trials, rows, batch, checked)
                if journal and batch and (good := trials.finished[rows]).any():  # a failure may not happen again
                    troubled = journal.trouble
                    journal.add(stage, rows[good], batch.records[good], batch.files)
                    if journal.trouble != troubled:
                        self.notify(f"Finished trials cannot be kept for resuming, in {journal.trouble}")
                self.advance(len(rows))
        return trials

    def _measure(self, trials: Trials, rows: np.ndarray, checked: bool) -> Iterator[tuple[np.ndarray, Any]]:
        return self.scheduler.each(
            "measure", rows, lambda batch: ([*trials.points.take(batch)], trials.window, checked), alone=checked
        )

    def _take(self, trials: Trials, rows: np.ndarray, batch: Any, checked: bool) -> None:
        if batch is not None:
            trials.store(rows, batch.records)
            trials.checked[rows] = checked
            self.fallback_reason = self.fallback_reason or batch.fallback_reason
        for place, error in batch.errors.items() if batch else [(0, LOST)]:
            trials.fail(int(rows[place]), error)

    def _resume(self, trials: Trials, journal: CheckpointStore, stage: str) -> None:
        """Take over what an earlier run finished, if one of its trials still gives the same."""
        for rows, records in journal.load(stage, self.runner.record):
            trials.store(rows, records)
        rows = np.flatnonzero(trials.finished)
        if len(rows) and not self._trusted:
            busiest = rows[[trials.figures[rows, self.runner.columns.index("fills")].argmax()]]
            ((_, batch),) = self._measure(trials, busiest, True)
            self._trusted = batch is not None and _agree(batch.records["figures"][0], trials.figures[busiest[0]])
            if not self._trusted:
                self.notify("Starting afresh: a trial of the interrupted run gives another result now.")
                trials.finished[:] = False
                return journal.clear()
            self.notify(f"Resuming an interrupted run: {counted(len(rows), 'trial')} had finished.")
        self.resumed += len(rows)
        self.advance(len(rows))

    def _confirm_winner(self, trials: Trials) -> None:
        """Run the best trial again, whole and with the look-ahead check. If it fails now, the next takes its place."""
        while (scores := self.runner.scores(trials.figures)).max() > -np.inf and trials.result is None:
            leaders = np.argsort(-scores, kind="stable")[: 1 + _RUNNERS_UP]
            row, point = int(leaders[0]), trials.points[int(leaders[0])]
            (outcome,) = self.whole("result", [point], trials.window)
            if not isinstance(outcome, Result):
                trials.fail(row, outcome or LOST)
                continue
            trials.winner, trials.result = row, outcome
            if not _agree(
                trials.figures[row, self.runner.columns.index("total_return")], outcome.stats["total_return"]
            ):
                self.notify(
                    f"The winner ({describe(point)}) gave another result when it was run again, so rows cannot be "
                    "compared: seed the strategy's random numbers, and keep its state on self."
                )
            if self.tester.check and not self.runner.binder.fits:
                rest = leaders[trials.finished[leaders] & ~trials.checked[leaders] & (leaders != row)]
                for _ in self._measure(trials, rest, True):
                    pass

    def whole(self, method: str, items: Sequence[Any], *arguments: Any, counts: bool = False) -> list[Any]:
        """For each item, the answer of a method that returns objects; None if its workers died."""
        answers: dict[int, Any] = {}
        with contextlib.suppress(CannotShipError):  # a fitted strategy holds a lock or a connection
            for rows, batch in self.scheduler.each(
                method, np.arange(len(items)), lambda rows: ([items[row] for row in rows], *arguments), alone=True
            ):
                answers.update(zip(rows.tolist(), batch or [None], strict=True))
                self.advance(len(rows) * counts)
        return [
            answers[row] if row in answers else getattr(self.runner, method)([item], *arguments)[0]
            for row, item in enumerate(items)
        ]


def _agree(one: Any, other: Any) -> bool:
    """But for the rounding in which two machines differ."""
    return bool(np.allclose(one, other, 1e-9, 1e-12, equal_nan=True))

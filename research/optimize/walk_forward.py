"""Walk-forward tests: choose and fit on each training window, then trade the window that follows it."""

import dataclasses
import math
import os
from typing import Any

import numpy as np
import pandas as pd

from tapewalk import reports
from tapewalk.common.validation import is_number
from tapewalk.data.portfolio import Candles
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import SettingError, StrategyError, warn
from tapewalk.reports.formatting import counted, figure_named, number, plain
from tapewalk.reports.metrics.trading import account_return
from tapewalk.research.optimize.charts import Ranking, walk_forward_sections
from tapewalk.research.optimize.constraints import Point
from tapewalk.research.optimize.folds import Fold, Length, cut_folds
from tapewalk.research.optimize.search_space import Grid, Points
from tapewalk.research.optimize.study import Study
from tapewalk.research.optimize.sweep_result import (
    StudyResult,
    Sweep,
    column_names,
    paragraphs,
    parameter_column,
    tabulate,
)
from tapewalk.research.optimize.trials import Window
from tapewalk.research.parallel.code_hash import digest_of
from tapewalk.research.parallel.scheduler import LOST
from tapewalk.runner.execute import Segment
from tapewalk.runner.result import Result


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to cut the candles. `walk_forward` describes it."""

    train: Length | None = None
    test: Length | None = None
    folds: int | None = None
    gap: Length = 0
    anchored: bool = False
    validation: float = 0.3


class WalkForward(Result):
    """The test windows, traded one after another on one account. `.strategy` is the last fold's."""

    folds: pd.DataFrame  # a row each: its windows, its chosen parameters, and how they did in and out of sample
    sweeps: list[Sweep]  # each fold's trials on its training window; empty without a grid
    fresh_starts = 0  # joins after which a new copy of a strategy that keeps state began flat

    @property
    def lines(self) -> list[str]:
        """What the folds show, in plain words."""
        folds = self.folds
        gains = int((folds["test_return"] > 0).sum())
        lines = [f"Out of sample throughout: {counted(len(folds), 'fold')}, of which {gains} made money."]
        if self.sweeps:
            inside, outside = number(folds["train_sharpe"].mean()), number(self.stats["sharpe"])
            sharpe = figure_named("sharpe", self.basis).label
            doubted = sum(bool(table.verdict.overfitted) for table in self.sweeps)
            lines.append(
                f"The winners' {sharpe} averaged {inside} where they were chosen, and was {outside} afterwards. "
                f"In training, {doubted} of them looked overfitted."
            )
        if self.fresh_starts:
            joins = counted(self.fresh_starts, "join")
            lines.append(f"Its hooks keep state that a new fold starts without, so it began flat after {joins}.")
        return lines

    def notices_for(self, name: str) -> list[str]:
        lines = super().notices_for(name)
        errors = [error for table in self.sweeps for error in table["error"].dropna()]
        if errors:
            total = counted(sum(map(len, self.sweeps)), "trial")
            lines.append(
                plain(f"{name}: {len(errors):,} of {total} failed, the first with {' '.join(errors[0].split())}")
            )
        return lines

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write the usual page, with the folds, in-sample against out-of-sample, and heat maps."""
        title = title or f"Walk-forward test of {type(self.strategy).__name__}"
        reports.write_report(path, self._named, title=title, notes=self.lines, sections=fold_sections(self))

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), "", *self.lines])

    def _repr_html_(self) -> str:
        return super()._repr_html_() + self.folds.to_html(float_format=number) + paragraphs(self.lines)


def fold_parameters(result: WalkForward) -> list[str]:
    """The columns of its `folds` that hold the chosen parameters."""
    return list(result.folds.columns[4 : 4 + len(result.sweeps[0].best)]) if result.sweeps else []


def fold_sections(result: WalkForward, suffix: str = "") -> list[reports.Section]:
    ranked_by = result.sweeps[0]._known.ranked_by if result.sweeps else ""
    ranking = Ranking(fold_parameters(result), ranked_by, 1, result.basis)
    winners = [table.top(1).index[0] for table in result.sweeps]
    return walk_forward_sections(result.folds, " ".join(result.lines), result.sweeps, winners, ranking, suffix)


def walk_forward(
    strategy: type[Strategy] | Strategy,
    candles: Candles,
    grid: Grid | None = None,
    *,
    train: Length | None = None,
    test: Length | None = None,
    folds: int | None = None,
    gap: Length = 0,
    anchored: bool = False,
    validation: float = 0.3,
    **settings: Any,
) -> WalkForward:
    """For each fold, pick the best of `grid` and run `fit` on its training window; trade the test windows as one run.

    `train`, `test` and `gap` are each a number of candles, a share of them (0.2) or a time ("90d", "6mo"). By default
    training takes half of the candles, or all before `start`, and the rest makes 5 `folds`. `anchored` windows all
    begin with the first candle. A strategy with `fit` is never scored on what it learned from: its trials trade the
    last `validation` share of the training window, and the winner is fitted again on the whole.

    `settings` are those of `sweep` and of `backtest`.
    """
    study = Study(strategy, candles, {} if grid is None else grid, settings, warn)
    result = run_walk_forward(study, Plan(train, test, folds, gap, anchored, validation))
    for notice in result.notices_for(type(result.strategy).__name__):
        warn(notice)
    return result


def run_walk_forward(study: Study, plan: Plan) -> WalkForward:
    tester, is_search = study.tester, bool(study.space.names)
    if name := next(iter(study.runner.binder.settings), None):
        raise SettingError(
            f"all folds trade one account, so {name} cannot be in the grid: give it one value, as a setting"
        )
    if not (is_number(plan.validation) and 0 < plan.validation < 1):
        raise SettingError(f"validation is a share of the training window, such as 0.3, not {plan.validation!r}")
    folds = cut_folds(tester.feed, tester.first, plan.train, plan.test, plan.folds, plan.gap, plan.anchored)
    with study.running(len(folds) * (1 + study.count * is_search), (folds, plan.validation)):
        sweeps = [_choose(study, fold, plan.validation) for fold in folds if is_search]
        points = [table.best for table in sweeps] or [{} for _ in folds]
        segments = _legs(study, folds, points)
    joined, _ = study.runner.setting(Window(0, 0, folds[0].test_from, tester.feed.length))
    result = WalkForward.__new__(WalkForward)
    vars(result).update(vars(joined.run_segments(segments)))
    result.sweeps, result.fresh_starts = sweeps, sum(segment.is_closed_out for segment in segments)
    result.folds = _fold_table(study, result, folds, points)
    return result


def _choose(study: Study, fold: Fold, validation: float) -> Sweep:
    first = fold.train_from
    if study.runner.fits:
        first = fold.train_until - max(round((fold.train_until - fold.train_from) * validation), 2)
    trials = study.search(Window(fold.train_from, first, first, fold.train_until))
    table = tabulate(study, trials)
    if table.findings is None or table.findings.best is None:
        times = study.tester.feed.times
        span = f"{times[fold.train_from]} to {times[fold.train_until - 1]}"
        raise StrategyError(f"nothing can be chosen on the training window from {span}: {table.verdict.reason}")
    table.findings.result = None  # or memory would follow folds times candles
    return table


def _legs(study: Study, folds: list[Fold], points: list[Point]) -> list[Segment]:
    """A strategy that neither changes nor learns at a join trades straight on, with its state and its orders."""
    tasks: list[tuple[Point, Window]] = []
    for fold, point in zip(folds, points, strict=True):
        if tasks and not study.runner.fits and digest_of(point) == digest_of(tasks[-1][0]):
            tasks[-1] = point, tasks[-1][1]._replace(until=fold.test_until)
            study.advance(1)
        else:
            tasks.append((point, Window(*fold)))
    segments = study.whole("fit", tasks, counts=True)
    if None in segments:
        raise StrategyError(f"a fold cannot be fitted: {LOST}")
    return segments


def _fold_table(study: Study, result: WalkForward, folds: list[Fold], points: list[Point]) -> pd.DataFrame:
    times, rows = study.tester.feed.times, np.array(folds) - [0, 1, 0, 1]
    windows = dict(zip(("train_start", "train_end", "test_start", "test_end"), map(times.take, rows.T), strict=True))
    figures: dict[str, Any] = {}
    if result.sweeps:
        chosen: list[StudyResult] = [table.findings for table in result.sweeps if table.findings]
        figures["train_sharpe"] = [each.verdict.sharpe for each in chosen]
        figures[f"train_{study.runner.ranked_by}"] = [each.score for each in chosen]
        figures["deflated_sharpe"] = [each.verdict.deflated_sharpe for each in chosen]
        figures["pbo"] = [each.verdict.pbo for each in chosen]
    tests = [
        _test_figures(result, fold.test_from - folds[0].test_from, fold.test_until - folds[0].test_from)
        for fold in folds
    ]
    for title, name in (("sharpe", "sharpe"), ("return", "total_return"), ("max_drawdown", "max_drawdown")):
        figures[f"test_{title}"] = [each.get(name, math.nan) for each in tests]
    if result.basis == "per_unit":
        ends = [account_return(result, fold.test_until - folds[0].test_from) for fold in folds]
        growth = np.add([0.0, *ends], 1)
        figures["test_account_return"] = growth[1:] / np.where(growth[:-1] > 0, growth[:-1], np.nan) - 1
    names = column_names(study.space.names, [*windows, *figures])
    values = map(parameter_column, Points.of(study.space.names, points).columns.values())
    table = pd.DataFrame(windows | dict(zip(names, values, strict=True)) | figures)
    return table.set_axis(pd.RangeIndex(1, len(folds) + 1, name="fold"))


def _test_figures(result: Result, begin: int, end: int) -> dict[str, float]:
    """Of the returns into the result's candles from `begin` to `end`, so that the folds' compound to the whole's."""
    track, skipped = result.stats.track, result.first_decision + 1
    rows = slice(max(begin - skipped, 0), max(end - skipped, 0))
    returns = track.returns[rows]
    return reports.main_figures(returns, 1.0, track.calendar, track.rates(rows), returns) if len(returns) else {}

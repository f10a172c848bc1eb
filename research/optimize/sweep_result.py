"""What a search leaves: a table of its trials, which carries the winner and the verdict on it."""

import dataclasses
import html
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from tapewalk import reports
from tapewalk.common.frames import TEXT
from tapewalk.errors import StrategyError
from tapewalk.reports.formatting import counted, figure_named, in_a_sentence, percent, plain
from tapewalk.research.optimize.charts import BEST_ROWS, Ranking, trial_sections
from tapewalk.research.optimize.constraints import Point, describe
from tapewalk.research.optimize.overfitting import (
    BLOCKS,
    FEWEST_RETURNS,
    OverfittingVerdict,
    cross_validate,
    judge_winner,
    sharpe_of,
)
from tapewalk.research.optimize.study import Study, Trials
from tapewalk.research.optimize.trials import COUNTS
from tapewalk.runner.result import Result

_MOST_PLOTTED = 2000


@dataclasses.dataclass
class StudyResult:
    name: str  # of the strategy
    parameters: list[str]  # the table's columns for them
    ranked_by: str
    sign: int  # -1 if the lowest wins
    basis: str  # of the returns
    verdict: OverfittingVerdict
    row: int | None = None  # the winner's
    best: Point | None = None
    score: float = math.nan
    result: Result | None = None
    halves: np.ndarray | None = None  # (2, trial): annual Sharpe ratios in the first and second half; the winner's last
    splits: np.ndarray | None = None  # (2, split): those of each split's best trial, in and out of sample
    notices: list[str] = dataclasses.field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "result": None}  # it holds the candles and the user's class

    @property
    def ranking(self) -> Ranking:
        return Ranking(self.parameters, self.ranked_by, self.sign, self.basis)

    @property
    def lines(self) -> list[str]:
        """The winner and the verdict, in plain words."""
        if self.best is None:
            return self.verdict.sentences
        way, figure = "highest" if self.sign > 0 else "lowest", figure_named(self.ranked_by, self.basis)
        winner = f"Winner of {counted(self.verdict.trials, 'trial')}, with the {way} {in_a_sentence(figure.label)}"
        return [plain(f"{winner} ({figure.write(self.score)}): {describe(self.best)}."), *self.verdict.sentences]

    @property
    def caption(self) -> list[str]:
        """For under a table of the trials."""
        basis = []
        if self.basis == "per_unit" and self.result:
            account = percent(self.result.stats["account_return"])
            basis = [f"Returns and ratios are per unit. The winner's account itself returned {account}."]
        return [*basis, *self.lines, *map(plain, self.result.notes if self.result else [])]

    @property
    def notes(self) -> list[str]:
        """For the top of a page that shows the winner."""
        caution = " The winner's own figures below judge it as if it were the only trial." if self.result else ""
        return [" ".join(self.lines[:2]) + caution, *self.notices]


class Sweep(pd.DataFrame):
    """A row for each trial, in grid order: its parameters, its statistics and its `error`, if it raised one.

    Tables made from it by sorting or filtering keep the whole sweep's verdict.
    """

    _metadata: ClassVar[list[str]] = ["findings"]
    findings: StudyResult | None = None

    @property
    def _constructor(self) -> type["Sweep"]:
        return Sweep

    @property
    def _known(self) -> StudyResult:
        if self.findings is None:
            raise AttributeError("this table was put together from others, so it has no verdict")
        return self.findings

    @property
    def verdict(self) -> OverfittingVerdict:
        """How far to trust the winner: `.overfitted`, `.deflated_sharpe`, `.pbo`, and plain words as its `str`."""
        return self._known.verdict

    @property
    def best(self) -> Point:
        """The winner's values, by the names in the grid."""
        if self._known.best is None:
            raise StrategyError(f"this sweep has no winner: {self.verdict.reason}")
        return dict(self._known.best)

    @property
    def best_result(self) -> Result:
        """The winner's whole backtest."""
        if self._known.result is None:
            raise StrategyError(f"this table does not hold the winner's result: run a backtest with {self.best}")
        return self._known.result

    def top(self, count: int = 10) -> "Sweep":
        """The best trials, best first."""
        known = self._known
        keys = (-known.sign * self[known.ranked_by].to_numpy(), ~(self["total_return"].to_numpy() > -1))
        return self.iloc[np.lexsort(keys)[:count]]

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> Path:
        """Write one HTML page: the verdict, the winner, heat maps, and in-sample against out-of-sample."""
        known = self._known
        title = title or f"Sweep of {known.name}"
        sections = sweep_sections(self)
        return reports.write_report(path, winner_of(known), title=title, notes=known.notes, sections=sections)

    def __repr__(self) -> str:
        # In a terminal pandas would leave out the middle columns, which are the statistics.
        with pd.option_context("display.max_columns", pd.get_option("display.max_columns") or 20):
            table = super().__repr__()
        return "\n".join([table, *(["", *self.findings.caption] if self.findings else [])])

    def _repr_html_(self) -> str | None:
        table: str | None = super()._repr_html_()  # type: ignore[misc]
        return table and table + paragraphs(self.findings.caption if self.findings else [])


def paragraphs(lines: Sequence[str]) -> str:
    return "".join(f"<p>{html.escape(line)}</p>" for line in lines)


def sweep_sections(table: Sweep) -> list[reports.Section]:
    found = table._known
    trust = reports.Section("How far to trust the winner", "\n\n".join(found.lines))
    if found.best is None:
        return [trust]
    return [trust, *trial_sections(table, table.top(BEST_ROWS), found.ranking, found.halves, found.splits)]


def winner_of(findings: StudyResult) -> dict[str, Result]:
    return {} if findings.result is None else {f"{findings.name} (winner)": findings.result}


def column_names(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A parameter that has the name of a statistic becomes `strategy.NAME`."""
    return [f"strategy.{name}" if name in taken else name for name in names]


def parameter_column(values: np.ndarray) -> "pd.Series[Any]":
    return pd.Series(values, dtype=object, copy=False).infer_objects()


def tabulate(study: Study, trials: Trials) -> Sweep:
    runner, names = study.runner, column_names(study.space.names, [*study.runner.columns, "error"])
    name, basis = runner.binder.cls.__name__, study.tester.basis
    findings = StudyResult(name, names, runner.ranked_by, runner.sign, basis, _no_winner(study, trials))
    if trials.winner is not None and trials.result is not None:
        findings.row, findings.best, findings.result = trials.winner, trials.points[trials.winner], trials.result
        findings.score = float(trials.figures[trials.winner, runner.columns.index(runner.ranked_by)])
        _judge(findings, trials, trials.result, trials.figures[:, runner.columns.index("sharpe")])
    columns: dict[str, Any] = dict(zip(names, map(parameter_column, trials.points.columns.values()), strict=True))
    for name, values in zip(runner.columns, trials.figures.T, strict=True):
        columns[name] = values.astype(int) if name in COUNTS and not trials.errors else values
    columns["error"] = pd.Series(trials.errors, dtype=TEXT).reindex(pd.RangeIndex(len(trials.points)))
    table = Sweep(columns, copy=False)
    table.findings, findings.notices = findings, _notices(study, trials, table)
    return table


def _no_winner(study: Study, trials: Trials) -> OverfittingVerdict:
    ranked_by = in_a_sentence(figure_named(study.runner.ranked_by).label)
    reason = f"every trial lost everything, or has no {ranked_by} (as when it never trades)."
    if not trials.finished.any():
        reason = f"every trial failed, the first with {trials.errors[0].splitlines()[0]}"
    return OverfittingVerdict("No winner", plain(reason), None, int(trials.finished.sum()))


def _judge(findings: StudyResult, trials: Trials, result: Result, sharpes: np.ndarray) -> None:
    track, rows = result.stats.track, np.flatnonzero(trials.finished)
    scale, count, pbo = math.sqrt(track.calendar.periods_per_year), len(result.times) - 1, math.nan
    # Trials that are all alike leave nothing to choose, and so nothing to overfit.
    if count >= FEWEST_RETURNS and (sharpes[rows] != sharpes[findings.row]).any():
        splits = cross_validate(lambda: trials.blocks.read(trials.finished))
        pbo = splits.probability_of_overfitting
        findings.splits = np.array([sharpe_of(sums, count / 2) * scale for sums in splits[:2]])
        some = np.random.default_rng(0).choice(rows, min(len(rows), _MOST_PLOTTED), replace=False)
        blocks: list[np.ndarray] = []
        for chosen in (some, findings.row):
            wanted = np.zeros(len(sharpes), bool)
            wanted[chosen] = True
            blocks += trials.blocks.read(wanted)
        halves = np.concatenate(blocks).reshape(-1, 2, BLOCKS // 2, 2).sum(axis=2, dtype=float)
        findings.halves = sharpe_of(halves.T, count / 2) * scale
    findings.verdict = judge_winner(result, sharpes[rows], pbo, trials.blocks.read(trials.finished))
    vars(result)["sweep_verdict"] = findings.verdict  # for views of the winner, which was not the only trial


def _notices(study: Study, trials: Trials, table: Sweep) -> list[str]:
    name, total, lines = study.runner.binder.cls.__name__, counted(len(table), "trial"), []
    if trials.errors:
        row = min(trials.errors)
        first = f"{describe(trials.points[row])}: {' '.join(trials.errors[row].split())}"
        lines.append(f"{len(trials.errors):,} of {total} failed; see the error column. The first, with {first}")
    if study.fallback_reason:
        lines.append(f"{name} ran as plain Python, which is slower: {study.fallback_reason}")
    if rejected := int((table["rejections"] > 0).sum()):
        lines.append(f"{rejected:,} of {total} had orders rejected; see the rejections column")
    if ruined := int((table["total_return"] <= -1).sum()):
        lines.append(f"{ruined:,} of {total} lost everything, and cannot win")
    return [*map(plain, lines)]

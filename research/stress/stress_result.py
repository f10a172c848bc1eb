"""What a stress test leaves: one table of what the result survives, and that in plain words."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk import reports
from tapewalk.arrays import Floats
from tapewalk.reports.formatting import count, figure_named, percent, plain
from tapewalk.reports.verdict import verdict_on
from tapewalk.research.optimize import export
from tapewalk.research.optimize.charts import shuffle_histogram
from tapewalk.research.optimize.sweep_result import Sweep, paragraphs
from tapewalk.research.stress.what_if import Outcome
from tapewalk.runner.result import Result

NO_OUTCOME = Outcome(math.nan, math.nan, math.nan, math.nan)
_RULE = (
    "To survive shuffling, it must beat 19 shuffled histories in 20. To survive another test, it must still make "
    "money and not fall behind merely holding, if it was ahead. Late, at doubled costs, at neighbouring parameters "
    "and from other starts it must also keep half of its Sharpe ratio."
)


class Finding(NamedTuple):
    """A row of the table."""

    detail: str
    outcome: Outcome = NO_OUTCOME
    survives: bool | None = None  # None if the test does not apply
    runs: int = 0


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Stress:
    name: str  # of the strategy
    result: Result  # the run that was stressed: with a grid, the winner's
    sweep: Sweep | None
    findings: dict[str, Finding]  # by test, after the run itself
    shuffled_sharpes: Floats
    p_value: float  # the chance that a shuffled history does as well
    probable_lookahead: bool

    @property
    def table(self) -> pd.DataFrame:
        """A row for the run and for each test: `runs`, four figures, `survives` (NA if it does not apply), `detail`."""
        rows = {
            test: {"runs": found.runs, **found.outcome._asdict(), "survives": found.survives, "detail": found.detail}
            for test, found in self.findings.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").astype({"survives": "boolean"}).rename_axis("test")

    @property
    def verdict(self) -> str:
        """The verdict on the run, and what it survives."""
        _, headline, reason = verdict_on(self.result, self.result.stats)
        return f"{headline}. {reason} {self._tally}".strip()

    @property
    def _tally(self) -> str:
        tried = {test: found.survives for test, found in self.findings.items() if found.survives is not None}
        if self.probable_lookahead or not tried:
            return ""
        if not self.findings["as run"].outcome.has_gained:
            return "There is no gain that could survive."
        if failed := "; ".join(test for test, survives in tried.items() if not survives):
            return f"It survives {sum(tried.values())} of {len(tried)} tests, and fails: {failed}."
        return "It survives every test."

    @property
    def lines(self) -> list[str]:
        """For under the table."""
        lines = [f"{test.capitalize()}: {found.detail}." for test, found in self.findings.items() if found.detail]
        if self.result.basis == "per_unit":
            lines.append(f"The account itself returned {percent(self.result.stats['account_return'])}.")
        return [*lines, *map(plain, self.result.notes), "", self.verdict]

    @property
    def texts(self) -> pd.DataFrame:
        """The table as it is shown, without the details."""
        table, figures = self.table, [figure_named(name, self.result.basis) for name in Outcome._fields]
        columns = {"Runs": table["runs"].map(count)} | {
            each.label: table[each.name].map(each.write) for each in figures
        }
        words = [{True: "yes", False: "no", None: "-"}[found.survives] for found in self.findings.values()]
        return pd.DataFrame({"Survives": words, **columns}).rename(str.capitalize).rename_axis("Test")

    def as_json(self) -> dict[str, Any]:
        facts = {"verdict": self.verdict, "probable_lookahead": self.probable_lookahead, "p_value": self.p_value}
        best = {} if self.sweep is None else {"best": self.sweep.best}
        return export.for_json(facts | best) | {"tests": export.records(self.table.reset_index())}  # type: ignore[no-any-return]

    def section(self, suffix: str = "") -> reports.Section:
        """Its part of a report page."""
        table = self.texts.assign(Detail=[found.detail for found in self.findings.values()])
        label, sharpes = figure_named("sharpe", self.result.basis).label, self.shuffled_sharpes
        figures = [shuffle_histogram(sharpes, self.result.stats["sharpe"], label)] if np.isfinite(sharpes).any() else []
        return reports.Section(f"What it survives{suffix}", f"{self.verdict}\n\n{_RULE}", figures, table)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> Path:
        """Write the run's page, with a section on what it survives."""
        title, results = title or f"Stress test of {self.name}", {self.name: self.result}
        return reports.write_report(
            path, results, title=title, notes=[self._tally or self.verdict], sections=[self.section()]
        )

    def __repr__(self) -> str:
        return "\n".join([self.texts.rename_axis(None).to_string(), "", *self.lines])

    def _repr_html_(self) -> str:
        return self.texts.to_html() + paragraphs(self.lines)

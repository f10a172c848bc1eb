"""Summing up the runs of one strategy over several seeds: by median and range, never by the best."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tapewalk.reports import MAIN_FIGURES, Section
from tapewalk.reports.formatting import FIGURES, figure_named
from tapewalk.reports.verdict import HOLDING, verdict_on
from tapewalk.runner.result import Result


def spread(runs: list[Mapping[str, Any]]) -> dict[str, dict[str, float | None]]:
    """The median, lowest and highest of each figure, over the runs in which it is defined."""
    defined = {
        name: [run[name] for run in runs if run[name] is not None and not math.isnan(run[name])] for name in runs[0]
    }
    return {
        title: {name: measure(values) if values else None for name, values in defined.items()}
        for title, measure in (("median", statistics.median), ("lowest", min), ("highest", max))
    }


def seed_section(name: str, runs: list[Result]) -> Section:
    basis = runs[0].basis
    names = [key for key in FIGURES if key in MAIN_FIGURES or (key == "account_return" and basis == "per_unit")]
    values = pd.DataFrame(spread([{key: run.stats[key] for key in names} for run in runs]), dtype=float)
    figures = [figure_named(key, basis) for key in names]
    table = pd.DataFrame({figure.label: values.T[figure.name].map(figure.write) for figure in figures}).T
    passed = sum(verdict_on(run, run.stats).tone == "good" for run in runs)
    text = (
        "Seeds differ only by chance, so the median is the figure to go by. "
        f"{passed} of {len(runs)} beat {HOLDING} by more than luck would."
    )
    return Section(f"{name} over {len(runs)} seeds", text, table=table)

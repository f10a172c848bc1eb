"""Summing up the runs of one strategy over several seeds: by median and range, never by the best."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tapewalk.reports import MAIN_FIGURES, Section
from tapewalk.reports.formatting import GROUPS


def spread(runs: list[Mapping[str, Any]]) -> dict[str, dict[str, float | None]]:
    """The median, lowest and highest of each figure, over the runs in which it is defined."""
    defined = {
        name: [run[name] for run in runs if run[name] is not None and not math.isnan(run[name])] for name in runs[0]
    }
    return {
        title: {name: measure(values) if values else None for name, values in defined.items()}
        for title, measure in (("median", statistics.median), ("lowest", min), ("highest", max))
    }


def seed_section(name: str, runs: list[Mapping[str, Any]]) -> Section:
    figures = [figure for group in GROUPS.values() for figure in group if figure.name in MAIN_FIGURES]
    values = pd.DataFrame(spread([{figure: run[figure] for figure in MAIN_FIGURES} for run in runs]), dtype=float)
    table = pd.DataFrame({figure.label: values.T[figure.name].map(figure.write) for figure in figures}).T
    text = "Seeds differ only by chance, so the median is the figure to go by."
    return Section(f"{name} over {len(runs)} seeds", text, table=table)

"""Several runs' figures side by side, written out, for the page, a terminal and a notebook."""

from tapewalk.reports.formatting import FIGURES, GROUPS, Figure, figure_named, is_per_unit
from tapewalk.reports.metrics.statistics import Statistics
from tapewalk.reports.summary import NamedResult

Row = tuple[Figure, list[str]]


def figure_rows(runs: list[NamedResult], *, brief: bool) -> dict[str, list[Row]]:
    """By group, each figure with its text for each run. A return per unit has the account's own under it."""
    has_per_unit = any(run.record.basis == "per_unit" for run in runs)
    groups: dict[str, list[Row]] = {}
    for group, figures in GROUPS.items():
        names = [figure.name for figure in figures if figure.brief or not brief]
        if has_per_unit and "total_return" in names:
            names.insert(names.index("total_return") + 1, "account_return")
        groups[group] = [_row(name, runs) for name in names]
    return groups


def _row(name: str, runs: list[NamedResult]) -> Row:
    """The return basis is in the label, or in the cells where the runs differ in it."""
    texts = [FIGURES[name].write(_value(run.stats, name)) for run in runs]
    bases = [run.record.basis for run in runs]
    if len(set(bases)) == 1:
        return figure_named(name, bases[0]), texts
    marked = [
        f"{text} per unit" if is_per_unit(name, basis) else text for text, basis in zip(texts, bases, strict=True)
    ]
    return FIGURES[name], marked


def _value(stats: Statistics, name: str) -> float:
    if name in stats:
        return stats[name]
    if name == "edge_t":
        return stats.edge.t
    intervals = stats.bootstrap()
    return (intervals.sharpe if name.startswith("sharpe") else intervals.max_drawdown)[name.endswith("high")]

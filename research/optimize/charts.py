"""The parts of the report that show a sweep and the folds of a walk-forward test."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tapewalk.reports import Section, formatting
from tapewalk.reports.html.encoding import label
from tapewalk.research.optimize.constraints import shown

if TYPE_CHECKING:
    from tapewalk.research.optimize.sweep_result import StudyResult, Sweep
    from tapewalk.research.optimize.walk_forward import WalkForward

Figure = dict[str, Any]
_BLUE, _ORANGE, _GREY = "#2563eb", "#ea7317", "#98a2b3"
_DIVERGING = [[0, "#c2410c"], [0.5, "#f8fafc"], [1, "#1d4ed8"]]
_MOST_CELLS, _MOST_BARS, _MOST_MAPS, _BEST_ROWS = 60, 200, 6, 20
_WRITERS = {figure.name: figure.write for group in formatting.GROUPS.values() for figure in group} | {
    "fills": formatting.count,
    "rejections": formatting.count,
    "return": formatting.percent,
    "objective": lambda value: formatting.number(value, 3),
    "deflated_sharpe": formatting.confidence,
    "pbo": lambda value: formatting.percent(value, 0),
}


def written(table: pd.DataFrame, parameters: Sequence[str]) -> pd.DataFrame:
    """Every cell as text: statistics as the report writes them, parameters as they were given."""

    def texts(name: str, values: "pd.Series[Any]") -> list[str]:
        if name in parameters:
            return [formatting.plain(shown(value)) for value in values.astype(object)]
        if values.dtype.kind == "M":
            return [*map(formatting.time_writer(pd.DatetimeIndex(values)), values)]
        write = _WRITERS.get(name.removeprefix("train_").removeprefix("test_"), formatting.number)
        return [*map(write, values)]

    columns = {str(name): texts(str(name), values) for name, values in table.items() if name != "error"}
    return pd.DataFrame(columns, table.index)


def fold_parameters(result: "WalkForward") -> list[str]:
    count = len(result.sweeps[0].best) if result.sweeps else 0
    return list(result.folds.columns[4 : 4 + count])


def sweep_sections(table: "Sweep") -> list[Section]:
    found = table.findings
    assert found is not None
    sections = [Section("How far to trust the winner", "\n\n".join(found.lines))]
    if found.best is None:
        return sections
    sections += _maps(table, found, "max" if found.sign > 0 else "min", [found.row])
    if found.halves is not None and found.splits is not None:
        text = (
            "First, each trial in the two halves of the history. If good parameters stay good, the cloud rises along "
            "the dotted line.\n\nThen the history cut into 12 blocks: for every choice of 6, the best trial there and "
            "what it did in the other 6. The distance under the dotted line is what choosing it has overstated."
        )
        halves = _scatter(found.halves, "trials", "Sharpe, first half", "Sharpe, second half")
        halves["data"].append(_points(found.halves[:, -1:], "winner", {"color": _ORANGE, "size": 13, "symbol": "star"}))
        splits = _scatter(found.splits, "best trial of a choice", "Sharpe in sample", "Sharpe out of sample")
        sections.append(Section("In sample against out of sample", text, [halves, splits]))
    best = table.top(_BEST_ROWS)
    sections.append(Section("The best trials", table=written(best[best["error"].isna()], found.parameters)))
    return sections


def fold_sections(result: "WalkForward", suffix: str = "") -> list[Section]:
    folds = result.folds
    table = written(folds, fold_parameters(result)).rename(columns=lambda name: name.replace("_", " "))
    sections = [Section(f"Folds{suffix}", " ".join(result.lines), [_timeline(folds)], table)]
    bars = [
        {"type": "bar", "name": name, "x": folds.index, "y": folds[column], "marker": {"color": colour}}
        for column, name, colour in (("train_sharpe", "in sample", _GREY), ("test_sharpe", "out of sample", _BLUE))
        if column in folds
    ]
    layout: Figure = {**_axes("fold", "Sharpe"), "height": 320}
    layout["xaxis"]["dtick"] = max(len(folds) // 20, 1)
    title = "In sample against out of sample" if result.sweeps else "Out of sample"
    sections.append(Section(f"{title}{suffix}", "", [{"data": bars, "layout": layout}]))
    if result.sweeps and (found := result.sweeps[0].findings):
        starts = np.cumsum([0, *map(len, result.sweeps)])
        rows = [
            start + table.findings.row for start, table in zip(starts, result.sweeps, strict=False) if table.findings
        ]
        sections += _maps(pd.concat(result.sweeps, ignore_index=True), found, "median", rows, suffix)
    return sections


def _axes(across: str, up: str) -> Figure:
    return {"xaxis": {"title": {"text": label(across)}}, "yaxis": {"title": {"text": label(up)}}}


def _points(values: Any, name: str, marker: Figure) -> Figure:
    return {"type": "scatter", "mode": "markers", "name": name, "x": values[0], "y": values[1], "marker": marker}


def _scatter(values: np.ndarray, name: str, across: str, up: str) -> Figure:
    ends = [float(values[0].min()), float(values[0].max())]
    equal = {"type": "scatter", "mode": "lines", "name": "as good in both", "x": ends, "y": ends, "hoverinfo": "skip"}
    cloud = _points(values, name, {"color": _BLUE, "size": 5, "opacity": 0.45})
    return {"data": [cloud, equal | {"line": {"color": _GREY, "dash": "dot"}}], "layout": _axes(across, up)}


def _timeline(folds: pd.DataFrame) -> Figure:
    data = []
    for window, name, colour in (("train", "training", _GREY), ("test", "test", _BLUE)):
        spans = zip(folds[f"{window}_start"], folds[f"{window}_end"], strict=True)
        line = {"color": colour, "width": max(min(160 // len(folds), 14), 1)}
        across, up = [time for span in spans for time in (*span, None)], folds.index.repeat(3)
        data.append({"type": "scatter", "mode": "lines", "name": name, "x": across, "y": up, "line": line})
    axis = {"title": {"text": "fold"}, "range": [len(folds) + 0.7, 0.3], "dtick": max(len(folds) // 10, 1)}
    return {"data": data, "layout": {"yaxis": axis, "height": min(120 + 24 * len(folds), 400)}}


def _cells(values: "pd.Series[Any]", is_alone: bool) -> tuple[np.ndarray, list[str]]:
    """Each row's cell along an axis, and the cells' names. Many numbers are grouped, each group named by its lowest."""
    if values.dtype.kind not in "fiu":
        codes, names = pd.factorize(np.array([shown(value) for value in values], object))
        return np.where(codes < _MOST_CELLS, codes, -1), [label(name) for name in names[:_MOST_CELLS]]
    codes, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
    groups = len(distinct)
    if groups > (_MOST_BARS if is_alone else _MOST_CELLS):
        groups = _MOST_CELLS if is_alone else min(max(round(len(values) ** 0.5 / 2), 5), _MOST_CELLS)
    firsts = -(-np.arange(groups) * len(distinct) // groups)
    prefix = "" if groups == len(distinct) else "from "
    return codes * groups // len(distinct), [prefix + shown(value) for value in distinct[firsts].tolist()]


def _maps(table: pd.DataFrame, found: "StudyResult", how: str, winners: list[Any], suffix: str = "") -> list[Section]:
    cuts = {name: _cells(table[name], len(found.parameters) == 1) for name in found.parameters if name in table}
    cells = {name: cut for name, cut in cuts.items() if len(cut[1]) > 1}
    if not cells:
        return []
    score = table[found.ranked_by].where(np.isfinite(table[found.ranked_by]))
    marked = [place for place in table.index.get_indexer(pd.Index(winners)) if place >= 0]
    by_size = sorted(cells, key=lambda name: -len(cells[name][1]))
    figures = []
    for names in itertools.islice(itertools.combinations(by_size, min(len(cells), 2)), _MOST_MAPS):
        codes, ticks = zip(*(cells[name] for name in names), strict=True)
        values = score.groupby(list(codes)).agg(how)
        layout = _axes(names[0], names[-1] if len(names) > 1 else found.ranked_by)
        for axis, texts in zip(("xaxis", "yaxis"), ticks, strict=False):
            layout[axis] |= {"type": "category", "categoryarray": texts, "showgrid": False}
        stars = [[texts[code[place]] for place in marked] for code, texts in zip(codes, ticks, strict=True)]
        if len(names) == 1:
            heights = values.reindex(range(len(ticks[0]))).to_numpy()
            main = {"type": "bar", "x": ticks[0], "y": heights, "name": label(found.ranked_by)}
            stars.append(heights[codes[0][marked]].tolist())
        else:
            heights = values.unstack(0).reindex(index=range(len(ticks[1])), columns=range(len(ticks[0]))).to_numpy()
            main = {"type": "heatmap", "x": ticks[0], "y": ticks[1], "z": heights, "colorscale": _DIVERGING, "zmid": 0}
            main |= {"colorbar": {"title": {"text": label(found.ranked_by)}, "thickness": 12}, "name": ""}
            layout["plot_bgcolor"] = _GREY  # of cells without a trial
        marker = {"color": "#fbbf24", "size": 14, "symbol": "star", "line": {"color": "#182230", "width": 1}}
        figures.append({"data": [main, _points(stars, "winner", marker)], "layout": layout | {"showlegend": False}})
    among = "the median over the training windows" if how == "median" else "the best of the trials that share it"
    mark, whose = "cell" if len(cells) > 1 else "bar", "each" if how == "median" else "the"
    text = (
        f"A {mark} shows {found.ranked_by}: {among}. A star marks {whose} winner. "
        "A broad plateau deserves more trust than a lone peak."
    )
    return [Section(f"Parameters{suffix}", text, figures)]

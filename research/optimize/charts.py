"""The parts of the report that show a sweep and the folds of a walk-forward test."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.reports import Section, formatting
from tapewalk.reports.html.encoding import label
from tapewalk.research.optimize.constraints import shown

Figure = dict[str, Any]
BEST_ROWS = 20
_BLUE, _ORANGE, _GREY = "#2563eb", "#ea7317", "#98a2b3"
_DIVERGING = [[0, "#c2410c"], [0.5, "#f8fafc"], [1, "#1d4ed8"]]
_MOST_CELLS, _MOST_BARS, _MOST_MAPS = 60, 200, 6


class Ranking(NamedTuple):
    """How to read a table of trials."""

    parameters: Sequence[str]  # its columns that hold them
    ranked_by: str
    sign: int  # -1 if the lowest wins
    basis: str  # of its returns


def written(table: pd.DataFrame, parameters: Sequence[str], basis: str = "equity") -> pd.DataFrame:
    """Every cell as text: statistics as the report writes and names them, parameters as they were given."""

    def column(name: str, values: "pd.Series[Any]") -> "pd.Series[str]":
        if name in parameters:
            texts = [formatting.plain(shown(value)) for value in values.astype(object)]
            return pd.Series(texts, table.index, name=name)
        figure = formatting.figure_named(name, basis)
        write = formatting.time_writer(pd.DatetimeIndex(values)) if values.dtype.kind == "M" else figure.write
        return pd.Series([*map(write, values)], table.index, name=figure.label)

    return pd.concat([column(str(name), values) for name, values in table.items() if name != "error"], axis=1)


def trial_sections(
    trials: pd.DataFrame, best: pd.DataFrame, ranking: Ranking, halves: np.ndarray | None, splits: np.ndarray | None
) -> list[Section]:
    """Of a sweep that has a winner. `best` are the best rows of `trials`, the winner first.

    `halves` (2, trial) are Sharpe ratios in the two halves of the history, the winner's last, and `splits` (2, split)
    those of each split's best trial, in and out of sample.
    """
    sections = _maps(trials, ranking, "max" if ranking.sign > 0 else "min", best.index[:1])
    if halves is not None and splits is not None:
        text = (
            "First, each trial in the two halves of the history. If good parameters stay good, the cloud rises along "
            "the dotted line.\n\nThen the history cut into 12 blocks: for every choice of 6, the best trial there and "
            "what it did in the other 6. The distance under the dotted line is what choosing it has overstated."
        )
        sharpe = formatting.figure_named("sharpe", ranking.basis).label
        by_half = _scatter(halves, "trials", f"{sharpe}, first half", f"{sharpe}, second half")
        by_half["data"].append(_points(halves[:, -1:], "winner", {"color": _ORANGE, "size": 13, "symbol": "star"}))
        by_split = _scatter(splits, "best trial of a choice", f"{sharpe} in sample", f"{sharpe} out of sample")
        sections.append(Section("In sample against out of sample", text, [by_half, by_split]))
    table = written(best[best["error"].isna()], ranking.parameters, ranking.basis)
    return [*sections, Section("The best trials", table=table)]


def walk_forward_sections(
    folds: pd.DataFrame,
    text: str,
    trials: Sequence[pd.DataFrame],
    winners: Sequence[int],
    ranking: Ranking,
    suffix: str,
) -> list[Section]:
    """`trials` has a table for each fold, or none without a grid, and `winners` the row that won in each."""
    table = written(folds, ranking.parameters, ranking.basis).rename_axis("Fold")
    sections = [Section(f"Folds{suffix}", text, [_timeline(folds)], table)]
    bars = [
        {"type": "bar", "name": name, "x": folds.index, "y": folds[column], "marker": {"color": colour}}
        for column, name, colour in (("train_sharpe", "in sample", _GREY), ("test_sharpe", "out of sample", _BLUE))
        if column in folds
    ]
    layout: Figure = {**_axes("Fold", formatting.figure_named("sharpe", ranking.basis).label), "height": 320}
    layout["xaxis"]["dtick"] = max(len(folds) // 20, 1)
    layout["yaxis"]["hoverformat"] = ".2f"
    title = "In sample against out of sample" if trials else "Out of sample"
    sections.append(Section(f"{title}{suffix}", "", [{"data": bars, "layout": layout}]))
    if trials:
        rows = np.cumsum([0, *map(len, trials[:-1])]) + winners
        sections += _maps(pd.concat(trials, ignore_index=True), ranking, "median", pd.Index(rows), suffix)
    return sections


def shuffle_histogram(sharpes: np.ndarray, own: float, name: str) -> Figure:
    """The Sharpe ratios of shuffled histories, and where that of the real one falls. `name` is the figure's label."""
    counts, edges = np.histogram(sharpes[np.isfinite(sharpes)], bins=min(max(round(len(sharpes) ** 0.5), 5), 60))
    bars = {"type": "bar", "name": "shuffled histories", "x": (edges[:-1] + edges[1:]) / 2, "y": counts}
    bars |= {"width": 0.9 * (edges[1] - edges[0]), "marker": {"color": _GREY}}
    real = {"type": "scatter", "mode": "lines", "name": "the real history", "x": [own, own], "y": [0, counts.max()]}
    layout: Figure = {**_axes(name, "Histories"), "height": 260}
    layout["xaxis"] |= {"hoverformat": ".2f", "zeroline": False}
    return {"data": [bars, real | {"line": {"color": _ORANGE, "width": 3}}], "layout": layout}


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
    axis = {"title": {"text": "Fold"}, "range": [len(folds) + 0.7, 0.3], "dtick": max(len(folds) // 10, 1)}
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


def _maps(table: pd.DataFrame, ranking: Ranking, how: str, winners: "pd.Index[Any]", suffix: str = "") -> list[Section]:
    cuts = {name: _cells(table[name], len(ranking.parameters) == 1) for name in ranking.parameters if name in table}
    cells = {name: cut for name, cut in cuts.items() if len(cut[1]) > 1}
    if not cells:
        return []
    score = table[ranking.ranked_by].where(np.isfinite(table[ranking.ranked_by]))
    figure = formatting.figure_named(ranking.ranked_by, ranking.basis)
    digits = ".3~%" if figure.write(0.5).endswith("%") else ",.4~g"
    marked = [place for place in table.index.get_indexer(winners) if place >= 0]
    by_size = sorted(cells, key=lambda name: -len(cells[name][1]))
    figures = []
    for names in itertools.islice(itertools.combinations(by_size, min(len(cells), 2)), _MOST_MAPS):
        codes, ticks = zip(*(cells[name] for name in names), strict=True)
        values = score.groupby(list(codes)).agg(how)
        layout = _axes(names[0], names[-1] if len(names) > 1 else figure.label)
        for axis, texts in zip(("xaxis", "yaxis"), ticks, strict=False):
            layout[axis] |= {"type": "category", "categoryarray": texts, "showgrid": False}
        stars = [[texts[code[place]] for place in marked] for code, texts in zip(codes, ticks, strict=True)]
        if len(names) == 1:
            heights = values.reindex(range(len(ticks[0]))).to_numpy()
            main = {"type": "bar", "x": ticks[0], "y": heights, "name": label(figure.label)}
            layout["yaxis"]["tickformat"] = digits
            stars.append(heights[codes[0][marked]].tolist())
        else:
            heights = values.unstack(0).reindex(index=range(len(ticks[1])), columns=range(len(ticks[0]))).to_numpy()
            main = {"type": "heatmap", "x": ticks[0], "y": ticks[1], "z": heights, "colorscale": _DIVERGING, "zmid": 0}
            scale = {"title": {"text": label(figure.label), "side": "right"}, "thickness": 12, "tickformat": digits}
            main |= {"colorbar": scale, "zhoverformat": digits, "name": "", "hoverongaps": False}
            layout["plot_bgcolor"] = _GREY  # of cells without a trial
        marker = {"color": "#fbbf24", "size": 14, "symbol": "star", "line": {"color": "#182230", "width": 1}}
        figures.append({"data": [main, _points(stars, "winner", marker)], "layout": layout | {"showlegend": False}})
    among = "the median over the training windows" if how == "median" else "the best of the trials that share it"
    mark, whose = "cell" if len(cells) > 1 else "bar", "each" if how == "median" else "the"
    text = (
        f"A {mark} shows {formatting.in_a_sentence(figure.label)}: {among}. A star marks {whose} winner. "
        "A broad plateau deserves more trust than a lone peak."
    )
    return [Section(f"Parameters{suffix}", text, figures)]

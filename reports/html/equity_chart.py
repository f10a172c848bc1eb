"""The chart of equity over drawdowns, in money and in percent. `equity_chart.js` adds the log scale."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.reports.formatting import plain
from tapewalk.reports.html.charts import MUTED, Chart, basis_label, colour, line, points_each, style_of, time_axis
from tapewalk.reports.html.encoding import Store, label
from tapewalk.reports.summary import NamedResult

_MOST_FOLDS, _NUMBERED_FOLDS = 200, 16


def equity_chart(store: Store, runs: list[NamedResult]) -> Chart:
    """It opens in money where that compares like with like: one starting sum, no deposits, and returns on equity."""
    is_alike = len({run.record.capital for run in runs}) == 1 and all(run.record.returns_follow_equity for run in runs)
    views = {unit: _view(store, runs, unit == "money") for unit in ("money", "percent")}
    return {"views": views, "unit": "money" if is_alike else "percent", "layout": {"height": 500}}


def _curve(run: NamedResult, in_money: bool) -> Floats:
    """At the track's times, which leave out the candles before the first decision."""
    growth = run.stats.track.growth
    return run.record.equity_values[-len(growth) :] if in_money else growth - 1


def _view(store: Store, runs: list[NamedResult], in_money: bool) -> Chart:
    points = points_each(runs)
    traces = _benchmark(store, runs, in_money, points)
    for place, run in enumerate(runs):
        track, style, values = run.stats.track, style_of(place, run, runs), _curve(run, in_money)
        own = style | {"name": label(run.name)} if in_money else style
        traces.append(line(store, track.times, values, points, exact=in_money, **own))
        shade = {"fill": "tozeroy", "fillcolor": colour(place) + "1c"} if len(runs) == 1 else {}
        below: Chart = style | shade | {"line": style["line"] | {"width": 1.2}, "yaxis": "y2", "showlegend": False}
        traces.append(line(store, track.times, track.drawdown, points, **below))
        if (lost := np.flatnonzero(values <= (0 if in_money else -1))[:1]).size:
            cross: Chart = {
                "marker": {"symbol": "x", "size": 10, "color": colour(place)},
                "hovertemplate": "lost everything",
            }
            traces.append(line(store, track.times[lost], values[lost], 1, showlegend=False, **own, **cross))
    money = {"title": {"text": "Account's equity"}, "hoverformat": ",.2f", "tickformat": ",.9~r"}
    percent = {"title": {"text": basis_label("return", runs)}, "hoverformat": ",.2%", "tickformat": ",.4~%"}
    falls = {"title": {"text": basis_label("drawdown", runs)}, "hoverformat": ".2%", "tickformat": ".4~%"}
    layout = {
        "height": 500,
        "showlegend": True,
        "hovermode": "x unified" if len(runs) < 9 else "closest",
        "xaxis": time_axis(runs[0].record.times, anchor="y2"),
        "yaxis": {"domain": [0.34, 1], **(money if in_money else percent)},
        "yaxis2": {"domain": [0, 0.29], "rangemode": "tozero", **falls},
        "shapes": _fold_bands(runs),
    }
    return {"data": traces, "layout": layout | _axes_of_one_value(runs, layout)}


def _benchmark(store: Store, runs: list[NamedResult], in_money: bool, points: int) -> list[Chart]:
    """The first run's, with the same money paid in. Where it would flatten the strategies, it waits in the legend."""
    record, benchmark = runs[0].record, runs[0].stats.benchmark
    if benchmark is None:
        return []
    times = runs[0].stats.track.times[slice(None) if benchmark.rows is None else benchmark.rows]
    growth = benchmark.growth
    values = growth - 1
    if in_money:
        bought = np.zeros(len(times))
        rows = np.minimum(times.searchsorted(record.deposits.index), len(times) - 1)
        np.add.at(bought, rows, record.deposits.to_numpy() / np.where(growth[rows] > 0, growth[rows], np.inf))
        values = growth * (record.capital + bought.cumsum())
    reach = max(float(np.ptp(_curve(run, in_money))) for run in runs)
    dwarfs = 0 < 20 * reach < np.ptp(values)
    style = {"line": {"color": MUTED, "width": 1}, "legendrank": 2000, "visible": "legendonly" if dwarfs else True}
    name = label(f"benchmark: {plain(benchmark.name)}")
    return [line(store, times, values, points, exact=in_money, name=name, **style)]


def _fold_bands(runs: list[NamedResult]) -> list[Chart]:
    """A band for each test window of the first walk-forward test among the runs, every other one shaded."""
    tested: Any = next((run.record for run in runs if hasattr(run.record, "folds")), None)
    if tested is None or len(tested.folds) > _MOST_FOLDS:
        return []
    folds = tested.folds
    edges = [str(time.tz_localize(None)) for time in (*folds["test_start"], folds["test_end"].iloc[-1])]
    every, word = math.ceil(len(folds) / _NUMBERED_FOLDS), "fold " if len(folds) <= 6 else ""
    return [
        {
            **{"type": "rect", "x0": edges[place], "x1": edges[place + 1], "yref": "paper", "y0": 0, "y1": 1},
            **{"layer": "below", "line": {"width": 0}, "fillcolor": f"rgba(71,85,105,{0.08 * (place % 2)})"},
            "label": {"text": "" if place % every else f"{word}{place + 1}", "textposition": "top center"},
        }
        for place in range(len(folds))
    ]


def _axes_of_one_value(runs: list[NamedResult], layout: Chart) -> Chart:
    """Ranges for axes with a single value, which Plotly would scale to milliseconds or to gains."""
    axes = {}
    if not any(run.stats["max_drawdown"] for run in runs):
        axes["yaxis2"] = layout["yaxis2"] | {"range": [-0.1, 0.005]}
    if all(len(run.stats.track.times) == 1 for run in runs):
        days = [run.record.times[-1].tz_localize(None) for run in runs]
        room = pd.Timedelta(days=2)
        axes["xaxis"] = layout["xaxis"] | {"range": [str(min(days) - room), str(max(days) + room)]}
    return axes

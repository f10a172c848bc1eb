"""The page's line charts and histograms, as Plotly dicts. `page.js` adds the theme."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, shares_of
from tapewalk.reports.formatting import figure_named, plain, time_pattern
from tapewalk.reports.html.downsampling import extreme_rows
from tapewalk.reports.html.encoding import Store, label
from tapewalk.reports.metrics import risk
from tapewalk.reports.summary import NamedResult

Chart = dict[str, Any]

COLOURS = ("#2563eb", "#ea7317", "#0d9488", "#9333ea", "#db2777", "#65a30d", "#0891b2", "#a16207", "#475569", "#dc2626")
GAIN, LOSS, MUTED = "#15956b", "#d9433f", "#98a2b3"
_POINTS = 4000  # of one line
_ALL_POINTS = 14_000  # of one panel
_DASHES = ("solid", "dash", "dot", "dashdot")
_TRAINING_CURVES = {
    "reward": ("Training: mean reward of an episode", "on the training candles; higher is better"),
    "loss": ("Training: the optimiser's loss", "its level says little; the reward shows whether it learned"),
    "validation Sharpe, a candle": ("Training: Sharpe a candle in validation", "the best weights are kept"),
}


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def basis_label(name: str, runs: list[NamedResult]) -> str:
    """The label of a figure that is drawn for all the runs. If only some are per unit, their names say so."""
    bases = {run.record.basis for run in runs}
    return figure_named(name, bases.pop() if len(bases) == 1 else "equity").label


def style_of(place: int, run: NamedResult, runs: list[NamedResult]) -> Chart:
    """Of a line that comes from the run's returns."""
    is_odd = run.record.basis == "per_unit" and any(other.record.basis != "per_unit" for other in runs)
    stroke = {"color": colour(place), "width": 1.5, "dash": _DASHES[place // len(COLOURS) % len(_DASHES)]}
    return {"name": label(run.name + " (per unit)" * is_odd), "legendgroup": str(place), "line": stroke}


def line(store: Store, times: "pd.Index[Any]", values: Floats, points: int, exact: bool = False, **style: Any) -> Chart:
    rows = extreme_rows(values, points)
    mode, keep = "lines" if len(rows) > 1 else "markers", store.exact if exact else store.numbers
    return {"type": "scatter", "mode": mode, "x": store.times(times[rows]), "y": keep(values[rows]), **style}


def time_axis(times: pd.DatetimeIndex, **more: Any) -> Chart:
    """Plotly's own tooltip would leave out the day on a chart of several years."""
    return {"type": "date", "hoverformat": time_pattern(times), **more}


def points_each(runs: list[NamedResult]) -> int:
    return max(min(_POINTS, _ALL_POINTS // len(runs)), 100)


def rolling_sharpe(store: Store, runs: list[NamedResult]) -> tuple[Chart, str] | None:
    """The chart and its window in words: half a year, or a quarter of the run where that is shorter."""
    traces, windows = [], set()
    for place, run in enumerate(runs):
        track = run.stats.track
        window = int(min((len(track.times) - 1) // 4, max(track.calendar.periods_per_year / 2, 24)))
        if window >= 10 and not math.isnan(run.stats["sharpe"]):
            values = risk.rolling_sharpe(track, window)
            traces.append(
                line(store, track.times[window:], values, points_each(runs) // 2, **style_of(place, run, runs))
            )
            windows.add(window)
    if not traces:
        return None
    layout = {
        "height": 300,
        "hovermode": "x unified" if len(runs) < 9 else "closest",
        "showlegend": 1 < len(runs) < 9,
        "xaxis": time_axis(runs[0].record.times),
        "yaxis": {"hoverformat": ".2f"},
    }
    return {"data": traces, "layout": layout}, " or ".join(f"{window:,}" for window in sorted(windows)) + " candles"


def leverage(store: Store, run: NamedResult, place: int, points: int) -> Chart:
    """A portfolio's gross positions over its equity, and how many assets it holds."""
    record = run.record
    equity, times = record.equity_values, record.times
    gross = shares_of(record.exposure.to_numpy(), equity)
    positions = record.position.to_numpy()
    long, short = ((positions * side > 0).sum(axis=1).astype(np.float64) for side in (1, -1))
    steps = {"width": 1.3, "shape": "hv"}
    traces = [
        line(
            store, times, gross, points, name="gross positions over equity", line={"color": colour(place), "width": 1.3}
        ),
        line(store, times, long, points, name="assets long", yaxis="y2", line=steps | {"color": GAIN}),
        line(store, times, short, points, name="assets short", yaxis="y2", line=steps | {"color": LOSS}),
    ]
    layout = {
        "height": 320,
        "hovermode": "x unified",
        "xaxis": time_axis(times, anchor="y2"),
        "yaxis": {"domain": [0.54, 1], "title": {"text": "Leverage"}, "rangemode": "tozero", "hoverformat": ".2f"},
        "yaxis2": {"domain": [0, 0.46], "title": {"text": "Assets held"}, "rangemode": "tozero"},
    }
    return {"data": traces if short.any() else traces[:2], "layout": layout}


def trade_histogram(trades: pd.DataFrame) -> Chart | None:
    returns = trades["return"].to_numpy()[~trades["is_open"].to_numpy(bool)]
    if len(returns) < 5 or not (spread := float(np.ptp(returns))) > 1e-9:
        return None
    width = spread / min(60, max(10, len(returns) // 3))
    # Zero is an edge, so that no bar mixes winners and losers.
    bins, counts = np.unique(np.ceil(returns / width).astype(np.int64), return_counts=True)
    bars = {
        "type": "bar",
        "x": ((bins - 0.5) * width).tolist(),
        "y": counts.tolist(),
        "width": width * 0.9,
        "marker": {"color": [GAIN if edge > 0 else LOSS for edge in bins]},
        "hovertemplate": "%{y:,} near %{x:.2%}<extra></extra>",
    }
    reach = [float(min(bins[0] - 2, 0) * width), float(max(bins[-1] + 1, 0) * width)]
    up = {"title": {"text": "Trades"}, "dtick": 1 if counts.max() < 6 else None}
    axes = {"xaxis": {"tickformat": ",.3~%", "range": reach}, "yaxis": up}
    return {"data": [bars], "layout": {"height": 230, "showlegend": False, **axes}}


def learning_curves(store: Store, run: NamedResult, place: int, points: int) -> list[tuple[str, str, Chart]]:
    """A title, a hint and a chart for each entry of the strategy's `curves`, if it has them."""
    curves = getattr(run.record.strategy, "curves", None)
    charts = []
    for name, values in curves.items() if isinstance(curves, Mapping) else ():
        curve = pd.Series(values) if np.ndim(values) == 1 else None
        if curve is None or curve.empty or curve.dtype.kind not in "fiub":
            continue
        rows = extreme_rows(curve.to_numpy(np.float64), points)
        trace = {
            "type": "scatter",
            "mode": "lines" if len(rows) > 1 else "markers",
            "name": label(plain(name)),
            "x": store.pack(curve.index[rows]),
            "y": store.numbers(curve.to_numpy(np.float64)[rows]),
            "line": {"color": colour(place), "width": 1.5},
        }
        axes = {"xaxis": {"title": {"text": label(curve.index.name or "")}}, "yaxis": {"exponentformat": "none"}}
        layout = {"height": 260, "showlegend": False, **axes}
        charts.append((*_TRAINING_CURVES.get(name, (plain(name), "")), {"data": [trace], "layout": layout}))
    return charts

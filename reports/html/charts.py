"""The page's line charts and histograms, as Plotly dicts. `page.js` adds the theme."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.reports.formatting import plain
from tapewalk.reports.html.downsampling import extreme_rows
from tapewalk.reports.html.encoding import Store, label
from tapewalk.reports.metrics import risk
from tapewalk.reports.summary import NamedResult

Chart = dict[str, Any]

COLOURS = ("#2563eb", "#ea7317", "#0d9488", "#9333ea", "#db2777", "#65a30d", "#0891b2", "#a16207", "#475569", "#dc2626")
GAIN, LOSS, MUTED = "#15956b", "#d9433f", "#98a2b3"
_POINTS = 4000  # of one line
_ALL_POINTS = 20_000  # of one panel
_DASHES = ("solid", "dash", "dot", "dashdot")


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def _style(place: int, run: NamedResult) -> Chart:
    line = {"color": colour(place), "width": 1.5, "dash": _DASHES[place // len(COLOURS) % len(_DASHES)]}
    return {"name": label(run.name), "legendgroup": str(place), "line": line}


def _line(store: Store, times: "pd.Index[Any]", values: Floats, points: int, **style: Any) -> Chart:
    rows = extreme_rows(values, points)
    mode = "lines" if len(rows) > 1 else "markers"
    return {"type": "scatter", "mode": mode, "x": store.times(times[rows]), "y": store.numbers(values[rows]), **style}


def _points(runs: list[NamedResult]) -> int:
    return max(min(_POINTS, _ALL_POINTS // len(runs)), 100)


def _log(growth: Floats) -> Floats:
    return np.log(growth if growth.min() > 0 else np.where(growth > 0, growth, np.nan))


def _benchmark(store: Store, runs: list[NamedResult], points: int) -> list[Chart]:
    """The first run's. Where it would flatten the strategies' lines, it waits in the legend."""
    track, benchmark = runs[0].stats.track, runs[0].stats.benchmark
    if benchmark is None or not benchmark.values[0] > 0:
        return []
    times = track.times if benchmark.rows is None else track.times[benchmark.rows]
    values = _log(benchmark.values / benchmark.values[0])
    reach = max(float(np.ptp(run.stats.track.growth)) for run in runs)
    dwarfs = 0 < 10 * math.log1p(reach) < np.nanmax(values) - np.nanmin(values)
    style = {"line": {"color": MUTED, "width": 1}, "legendrank": 2000, "visible": "legendonly" if dwarfs else True}
    return [_line(store, times, values, points, name=label(f"benchmark: {plain(benchmark.name)}"), **style)]


def performance(store: Store, runs: list[NamedResult]) -> Chart:
    """Cumulative log returns over drawdowns, on one time axis."""
    points = _points(runs)
    traces = _benchmark(store, runs, points)
    for place, run in enumerate(runs):
        track, style = run.stats.track, _style(place, run)
        traces.append(_line(store, track.times, _log(track.growth), points, **style))
        shade = {"fill": "tozeroy", "fillcolor": colour(place) + "1c"} if len(runs) == 1 else {}
        below = style | shade | {"line": style["line"] | {"width": 1.2}, "yaxis": "y2", "showlegend": False}
        traces.append(_line(store, track.times, track.drawdown, points, **below))
        if track.growth[-1] <= 0:
            row = int(np.argmax(track.growth <= 0))
            height = math.log(track.growth[row - 1]) if row else 0.0
            cross = {"marker": {"symbol": "x", "size": 10, "color": colour(place)}, "hovertemplate": "ruined"}
            traces.append(_line(store, track.times[[row]], np.array([height]), 1, showlegend=False, **style, **cross))
    layout = {
        "height": 500,
        "showlegend": True,
        "hovermode": "x unified" if len(runs) < 9 else "closest",
        "xaxis": {"type": "date", "anchor": "y2"},
        "yaxis": {"domain": [0.34, 1], "title": {"text": "Cumulative log return"}, "hoverformat": ".4f"},
        "yaxis2": {"domain": [0, 0.29], "title": {"text": "Drawdown"}, "tickformat": ".3~%", "rangemode": "tozero"},
    }
    return {"data": traces, "layout": layout | _lonely_axes(runs, layout)}


def _lonely_axes(runs: list[NamedResult], layout: Chart) -> Chart:
    """Ranges for axes with a single value, which Plotly would scale to milliseconds or to gains."""
    axes = {}
    if not any(run.stats["max_drawdown"] for run in runs):
        axes["yaxis2"] = layout["yaxis2"] | {"range": [-0.1, 0.005]}
    if all(len(run.record.times) == 1 for run in runs):
        days = [run.record.times[0].tz_localize(None) for run in runs]
        room = pd.Timedelta(days=2)
        axes["xaxis"] = layout["xaxis"] | {"range": [str(min(days) - room), str(max(days) + room)]}
    return axes


def rolling_sharpe(store: Store, runs: list[NamedResult]) -> tuple[Chart, str] | None:
    """The chart and its window in words: half a year, or a quarter of the run where that is shorter."""
    traces, windows = [], set()
    for place, run in enumerate(runs):
        track = run.stats.track
        window = int(min((len(track.times) - 1) // 4, max(track.calendar.periods_per_year / 2, 24)))
        if window >= 10 and not math.isnan(run.stats["sharpe"]):
            values = risk.rolling_sharpe(track, window)
            traces.append(_line(store, track.times[window:], values, _points(runs) // 2, **_style(place, run)))
            windows.add(window)
    if not traces:
        return None
    layout = {
        "height": 300,
        "hovermode": "x unified" if len(runs) < 9 else "closest",
        "showlegend": 1 < len(runs) < 9,
        "xaxis": {"type": "date"},
        "yaxis": {"hoverformat": ".2f"},
    }
    return {"data": traces, "layout": layout}, " or ".join(f"{window:,}" for window in sorted(windows)) + " candles"


def leverage(store: Store, run: NamedResult, place: int, points: int) -> Chart:
    """A portfolio's gross positions over its equity, and how many assets it holds."""
    record = run.record
    equity, times = record.equity_values, record.times
    gross = np.divide(record.exposure.to_numpy(), equity, out=np.zeros(len(equity)), where=equity > 0)
    positions = record.position.to_numpy()
    long, short = ((positions * side > 0).sum(axis=1).astype(np.float64) for side in (1, -1))
    steps = {"width": 1.3, "shape": "hv"}
    traces = [
        _line(
            store, times, gross, points, name="gross positions over equity", line={"color": colour(place), "width": 1.3}
        ),
        _line(store, times, long, points, name="assets long", yaxis="y2", line=steps | {"color": GAIN}),
        _line(store, times, short, points, name="assets short", yaxis="y2", line=steps | {"color": LOSS}),
    ]
    layout = {
        "height": 320,
        "hovermode": "x unified",
        "xaxis": {"type": "date", "anchor": "y2"},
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
    axes = {"xaxis": {"tickformat": ".3~%", "range": reach}, "yaxis": {"title": {"text": "Trades"}}}
    return {"data": [bars], "layout": {"height": 230, "showlegend": False, **axes}}


def learning_curves(store: Store, run: NamedResult, place: int, points: int) -> list[tuple[str, Chart]]:
    """A chart for each entry of the strategy's `curves`, if it has them."""
    curves = getattr(run.record.strategy, "curves", None)
    charts = []
    for name, values in curves.items() if isinstance(curves, Mapping) else ():
        curve = pd.Series(values) if np.ndim(values) == 1 else None
        if curve is None or curve.empty or curve.dtype.kind not in "fiub":
            continue
        rows = extreme_rows(curve.to_numpy(np.float64), points)
        line = {
            "type": "scatter",
            "mode": "lines" if len(rows) > 1 else "markers",
            "name": label(plain(name)),
            "x": store.pack(curve.index[rows]),
            "y": store.numbers(curve.to_numpy(np.float64)[rows]),
            "line": {"color": colour(place), "width": 1.5},
        }
        layout = {"height": 260, "showlegend": False, "xaxis": {"title": {"text": label(curve.index.name or "")}}}
        charts.append((plain(name), {"data": [line], "layout": layout}))
    return charts

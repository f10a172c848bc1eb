"""What a portfolio held: a chart over time, and the data from which `holdings.js` lists any date's positions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tapewalk.arrays import Floats, Integers
from tapewalk.reports.formatting import plain
from tapewalk.reports.html.charts import COLOURS, GAIN, LOSS, Chart, time_axis
from tapewalk.reports.html.encoding import Store, label, stored_size

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

_MOST_MAP_ROWS = 30
_BASIS_POINTS = 10_000


def _spread_rows(size: int, count: int) -> Integers:
    """At most `count` rows at even steps, the last among them."""
    return np.arange(size - 1, -1, -max(-(-size // max(count, 1)), 1))[::-1]


def weights_chart(store: Store, record: "Record", points: int) -> tuple[Chart, str]:
    """The chart and its caption: stacked weights while each asset can have a colour, else a heat map."""
    weights = record.weights.to_numpy()
    sizes = np.abs(weights).sum(axis=0)
    held = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    is_map = len(held) > len(COLOURS)
    rows = _spread_rows(len(weights), points // 4 if is_map else points)
    shown = held[:_MOST_MAP_ROWS]
    names, values = [label(plain(record.assets[asset])) for asset in shown], weights[np.ix_(rows, shown)].T
    chart = (_heat_map if is_map else _stacked)(store, store.times(record.times[rows]), names, values)
    chart["layout"]["xaxis"] = time_axis(record.times)
    caption = "Each position's value over equity, at the close"
    if len(rows) < len(weights):
        caption += f" of {len(rows):,} of the {len(weights):,} candles"
    if len(shown) < len(held):
        caption += f", for the {len(shown)} largest on average of the {len(held):,} assets held"
    return chart, f"{caption}."


def _stacked(store: Store, times: Chart, names: list[str], weights: Floats) -> Chart:
    traces = []
    for name, colour, own in zip(names, COLOURS, weights, strict=False):
        sides = {"long": np.maximum(own, 0), "short": np.minimum(own, 0)}
        for place, side in enumerate([side for side in sides if sides[side].any()] or ["long"]):
            area = {"stackgroup": side, "fillcolor": f"{colour}b0", "line": {"width": 0, "shape": "hv"}}
            legend = {"name": name, "legendgroup": name, "showlegend": not place}
            traces.append({"type": "scatter", "x": times, "y": store.numbers(sides[side]), **area, **legend})
    up = {"title": {"text": "Weight"}, "tickformat": ",.1~%", "hoverformat": ",.2%"}
    layout = {"height": 320, "hovermode": "x unified", "showlegend": True, "yaxis": up}
    return {"data": traces, "layout": layout | {"legend": {"traceorder": "normal"}}}


def _heat_map(store: Store, times: Chart, names: list[str], weights: Floats) -> Chart:
    reach = float(np.abs(weights).max()) or 1.0
    scale = [[0, LOSS], [0.5, "#fff"], [1, GAIN]] if weights.min() < 0 else [[0, "#fff"], [1, GAIN]]
    cells = {
        **{"type": "heatmap", "x": times, "y": names, "z": [store.numbers(row) for row in weights], "ygap": 1},
        **{"colorscale": scale, "zmin": -reach if weights.min() < 0 else 0, "zmax": reach},
        "colorbar": {"thickness": 10, "tickformat": ",.1~%", "outlinewidth": 0},
        "hovertemplate": "%{y} on %{x}: %{z:,.2%}<extra></extra>",
    }
    up = {"type": "category", "autorange": "reversed", "dtick": 1, "showgrid": False, "tickfont": {"size": 10}}
    return {"data": [cells], "layout": {"height": 60 + 14 * len(names), "yaxis": up}}


def snapshots(store: Store, record: "Record", budget: int) -> tuple[dict[str, Any], str]:
    """Units and weights at every close, or at as many as fit in about `budget` bytes, and a caption that says which."""
    units, weights = record.position.to_numpy(), record.weights.to_numpy()
    held = np.flatnonzero(units.any(axis=0))

    def tables(rows: Integers) -> list[Floats]:
        """Asset after asset, so that a position that stays as it is takes no room. Weights are in basis points."""
        cells = np.ix_(rows, held)
        return [units[cells].T.ravel(), np.rint(weights[cells].T.ravel() * _BASIS_POINTS)]

    days = record.times.tz_localize(None).normalize()
    day_ends = np.flatnonzero(np.append(days[1:] != days[:-1], True))
    rows, caption = np.arange(len(units)), ""
    while len(rows) > 1 and (size := 16 * len(rows) + sum(map(stored_size, tables(rows)))) > budget:
        if len(rows) > len(day_ends):
            rows, caption = day_ends, "The page holds each day's last close."
        else:
            rows = day_ends[_spread_rows(len(day_ends), len(rows) * budget // size)]
            caption = f"The page holds {len(rows):,} of {len(day_ends):,} dates, and shows the last one up to yours."
    own_units, own_weights = tables(rows)
    data = {
        "times": store.times(record.times[rows]),
        "assets": [plain(record.assets[asset]) for asset in held],
        "units": store.numbers(own_units),
        "weights": store.numbers(own_weights),
        "long": store.numbers(np.maximum(weights[rows], 0).sum(axis=1)),
        "short": store.numbers(np.minimum(weights[rows], 0).sum(axis=1)),
    }
    return data, caption

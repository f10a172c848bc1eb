"""The forward result, against the range that the backtest before it would lead one to expect."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.reports import Section
from tapewalk.reports.formatting import counted, percent, plain
from tapewalk.runner.result import Result

_PATHS, _POINTS, _MOST_BLOCKS = 2000, 120, 200
_FEWEST_RETURNS = 30
_QUANTILES = (0.05, 0.5, 0.95)
_BAND, _GREY, _BLUE = "rgba(137, 135, 129, 0.22)", "#898781", "#2a78d6"
_METHOD = (
    "The band holds 90% of 2,000 paths that are pieced together from stretches of the backtest's {count}, "
    "widened for the error in that backtest's own mean. A backtest whose parameters were chosen on the same candles "
    "promises too much."
)


def growth_of(result: Result) -> Floats:
    """The account's log return over each candle but the first. Deposits are no gains, and ruin counts as -99.9999%."""
    equity = result.equity_values
    paid_in = result.deposits.reindex(result.times, fill_value=0.0).to_numpy()[1:] if len(result.deposits) else 0.0
    ratios = np.divide(equity[1:] - paid_in, equity[:-1], out=np.ones(len(equity) - 1), where=equity[:-1] > 0)
    return np.log(np.maximum(ratios, 1e-6))


def paths_like(growth: Floats, horizons: Integers) -> Floats:
    """Log returns after so many candles, by path: a circular block bootstrap, which keeps runs and calm spells."""
    count, sums = len(growth), np.append(0.0, np.cumsum(growth))
    block = max(math.isqrt(count), -(-int(horizons[-1]) // _MOST_BLOCKS))
    blocks, rest = np.divmod(horizons, block)
    starts = np.random.default_rng(0).integers(count, size=(blocks[-1] + 1, _PATHS))

    def over(first: Integers, length: Any) -> Any:
        laps, last = np.divmod(first + length, count)
        return laps * sums[-1] + sums[last] - sums[first]

    whole = np.vstack([np.zeros(_PATHS), np.cumsum(over(starts, block), axis=0)])
    paths, mean = (whole[blocks] + over(starts[blocks], rest[:, None])).T, horizons * sums[-1] / count
    return mean + (paths - mean) * np.sqrt(1 + horizons / count)  # type: ignore[no-any-return]


def expectation(name: str, result: Result, before: Floats, why_none: str = "") -> Section:
    """`before` is the `growth_of` the backtest."""
    title, own = f"{plain(name)} against its backtest", np.append(0.0, np.cumsum(growth_of(result)))
    if not why_none and (len(before) < _FEWEST_RETURNS or not before.any()):
        why_none = "the backtest before the start is too short, or never held a position"
    if why_none:
        return Section(title, f"There is no range to expect: {why_none}.")
    if len(own) == 1:
        return Section(title, "No candle has closed since the first decision.")
    horizons = np.unique(np.linspace(0, len(own) - 1, _POINTS).round().astype(np.int64))
    paths = paths_like(before, horizons)
    low, middle, high = np.expm1(np.quantile(paths, _QUANTILES, axis=0))
    returned = np.expm1(own[horizons])
    place = "below" if returned[-1] < low[-1] - 1e-12 else "above" if returned[-1] > high[-1] + 1e-12 else "within"
    text = (
        f"After {counted(len(own) - 1, 'candle')} it has returned {percent(returned[-1])}. That is {place} the range "
        f"of {percent(low[-1])} to {percent(high[-1])} that its backtest would lead one to expect"
        f"{', which so far neither confirms nor refutes an edge' if low[-1] <= 0 and place == 'within' else ''}.\n\n"
    )
    figure = _figure(result.times[horizons], returned, low, middle, high)
    return Section(title, text + _METHOD.format(count=counted(len(before), "candle")), [figure])


def _figure(times: pd.DatetimeIndex, returned: Floats, low: Floats, middle: Floats, high: Floats) -> dict[str, Any]:
    def line(name: str, values: Floats, style: dict[str, Any], **more: Any) -> dict[str, Any]:
        return {"type": "scatter", "mode": "lines", "name": name, "x": times, "y": values, "line": style, **more}

    lines = [
        line("5% of paths are below", low, {"width": 0, "color": _GREY}, showlegend=False),
        line("expected range", high, {"width": 0, "color": _GREY}, fill="tonexty", fillcolor=_BAND),
        line("expected median", middle, {"color": _GREY, "dash": "dot"}),
        line("forward", returned, {"color": _BLUE, "width": 2}),
    ]
    axis = {"title": {"text": "Return"}, "tickformat": ".2~%", "hoverformat": ".2%"}
    return {"data": lines, "layout": {"xaxis": {"type": "date"}, "yaxis": axis, "hovermode": "x unified"}}

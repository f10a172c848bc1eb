"""Indicators for every asset of a portfolio, and across its assets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.frames import lazy_copy, same_labels
from tapewalk.errors import PolicyError
from tapewalk.strategies.rl.features import Indicator, check_columns
from tapewalk.strategies.rl.panel import Panel


def measure_panel(indicators: Sequence[Indicator], panel: Panel) -> Floats:
    """By step, asset and indicator; NaN where one has no value."""
    check_columns(indicators, panel.candles)
    built_in = list({each.base: each for each in indicators if each.code is None}.values())
    candles_of = panel.own_candles(*{each.column for each in built_in if each.column})

    def measure(rows: Integers, column: int) -> Floats:
        candles = candles_of(rows, column)
        return np.column_stack([each.compute(candles) for each in built_in])

    measured = panel.by_asset(measure, len(built_in)) if built_in else np.empty(0)
    tables = {each.base: measured[..., place] for place, each in enumerate(built_in)}
    table = np.empty((*panel.active.shape, len(indicators)))
    for place, each in enumerate(indicators):
        values = tables[each.base] if each.code is None else _own(each, panel)
        table[..., place] = _ACROSS[each.across](values, panel) if each.across else values
    return table


def _own(indicator: Indicator, panel: Panel) -> Floats:
    values, index = indicator.compute(lazy_copy(panel.candles)), panel.candles.index
    if isinstance(values, pd.DataFrame) and set(values.columns) == set(panel.names):
        values = values[panel.names]
    elif isinstance(values, pd.DataFrame):
        values = None
    misplaced = isinstance(values, pd.Series | pd.DataFrame) and not same_labels(values.index, index)
    if misplaced or np.shape(values) not in (panel.active.shape, (len(index),)):
        raise PolicyError(
            f"indicator {indicator.name} must return a row for each candle, in their order, with a column for each "
            "asset or one for all"
        )
    return np.asarray(values, float).reshape(len(index), -1)


def _known(values: Floats, panel: Panel) -> Floats:
    return np.where(panel.active & np.isfinite(values), values, np.nan)


def _market(values: Floats, panel: Panel) -> Floats:
    """The mean over the assets that may be held."""
    known = _known(values, panel)
    count = (~np.isnan(known)).sum(axis=1, keepdims=True)
    return np.asarray(np.nansum(known, axis=1, keepdims=True) / np.where(count, count, np.nan))


def _rank(values: Floats, panel: Panel) -> Floats:
    """Among the same assets, from -1 for the lowest to 1 for the highest."""
    ranks = pd.DataFrame(_known(values, panel)).rank(axis=1).to_numpy()
    count = (~np.isnan(ranks)).sum(axis=1, keepdims=True)
    return np.asarray((2 * ranks - count - 1) / np.maximum(count - 1, 1))


_ACROSS = {"market": _market, "rank": _rank}

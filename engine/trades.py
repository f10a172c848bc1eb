"""Grouping fills into trades, each from flat to flat."""

from typing import Any

import numpy as np
import pandas as pd

from tapewalk.engine.core.state import REASONS


def trade_columns(
    fills: np.ndarray, multipliers: np.ndarray, last_prices: np.ndarray, unpaid: np.ndarray, last_row: int
) -> dict[str, Any]:
    """The trades, by entry. The arrays are by asset; `unpaid` is its financing since its last fill."""
    turn = np.argsort(fills["asset"], kind="stable")
    fills = fills[turn]
    ends = fills["position"] == 0
    ends[:-1] |= fills["asset"][:-1] != fills["asset"][1:]
    ends[-1:] = True
    last = np.flatnonzero(ends)
    first = np.concatenate(([0], last + 1))[:-1].astype(np.int64)

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, first) if len(first) else values

    asset, left, units = fills["asset"][last], fills["position"][last], fills["units"]
    adds = units * fills["position"] > 0
    is_open, size, value = left != 0, multipliers[asset], units * fills["price"]
    entered, paid = total(np.where(adds, units, 0)), total(np.where(adds, value, 0))
    received = left * last_prices[asset] - total(np.where(adds, 0, value))  # what is still open is marked
    charges = total(fills["fee"] + fills["financing"]) + np.where(is_open, unpaid[asset], 0)
    pnl = (received - paid) * size - charges
    columns = {
        "asset": asset,
        "units": entered,
        "entry_price": paid / entered,
        "exit_price": received / entered,
        "pnl": pnl,
        "return": pnl / np.abs(paid * size),
        "costs": charges + total(units * (fills["price"] - fills["quote"])) * size,
        "is_open": is_open,
        "exit_reason": pd.array([*REASONS, ""], dtype="str").take(
            np.where(is_open, len(REASONS), fills["reason"][last])
        ),
        "entry_index": fills["candle"][first],
        "exit_index": np.where(is_open, last_row, fills["candle"][last]),
    }
    by_entry = np.argsort(turn[first])
    return {name: values[by_entry] for name, values in columns.items()}

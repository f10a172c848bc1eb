"""Grouping fills into trades, each from flat to flat."""

from typing import Any

import numpy as np

from tapewalk.engine.core.codes import REASONS, ROLL
from tapewalk.engine.tables.logs import CopiedLog


def trade_columns(log: CopiedLog, splits: np.ndarray | None, last_row: int) -> dict[str, Any]:
    """The trades, by entry. `splits` is the shares that one first share has become, by asset and candle.

    A trade's units and prices are those of its last candle. Reasons and tags are numbers, and `first_fill` and
    `last_fill` are rows of the log.
    """
    is_sorted = len(log.last) == 1  # one asset's fills and trades are in order already
    turn: Any = slice(None) if is_sorted else np.argsort(log.fills["asset"], kind="stable")
    fills = log.fills if is_sorted else log.fills.take(turn)
    is_roll = fills["reason"] == ROLL
    ends = (fills["position"] == 0) & ~is_roll
    ends[:-1] |= fills["asset"][:-1] != fills["asset"][1:]
    ends[-1:] = True
    last = np.flatnonzero(ends)
    first = np.concatenate(([0], last + 1))[:-1].astype(np.int64)

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, first) if len(first) else values

    def at_end(name: str) -> np.ndarray:
        return log.last[name][asset]  # type: ignore[no-any-return]

    def carried(name: str) -> np.ndarray:
        """What came between the fills, and for an open trade since the last."""
        between = total(log.extra(name)[turn]) if len(log.extras) else 0.0
        return between + np.where(is_open, at_end(name), 0)

    units, prices, scale = fills["units"].copy(), fills["price"].copy(), log.extra("scale")[turn]
    asset, left = fills["asset"][last], fills["position"][last]
    is_open, points = left != 0, units * prices
    exit_rows = np.where(is_open, last_row, fills["candle"][last])
    shares = units
    if splits is not None:
        growth = np.repeat(splits[asset, exit_rows], last - first + 1) / splits[fills["asset"], fills["candle"]]
        shares, left = units * growth, left * growth[last]
    adds = (units * fills["position"] > 0) & ~is_roll
    entered, paid = total(shares * adds), total(points * adds)
    marked = left * at_end("price")
    charges = total(fills["fee"]) + carried("financing")
    pnl = marked * at_end("scale") - total(points * scale) - charges + carried("income")
    invested = total(np.abs(units * (prices + log.extra("offset")[turn])) * scale * adds)
    is_ambiguous = np.zeros(len(fills), np.int64)
    is_ambiguous[log.ambiguous_fills] = 1
    columns = {
        "asset": asset,
        "units": entered,
        "entry_price": paid / entered,
        "exit_price": (marked - total(points * ~(adds | is_roll))) / entered,
        "pnl": pnl,
        "return": np.divide(pnl, invested, out=np.full(len(pnl), np.nan), where=invested > 0),
        "costs": charges + total(units * (prices - fills["quote"]) * scale),
        "is_open": is_open,
        "exit_reason": np.where(is_open, len(REASONS), fills["reason"][last]),
        "entry_index": fills["candle"][first],
        "exit_index": exit_rows,
        "tag": log.tags[turn][first],
        "exit_tag": np.where(is_open, 0, log.tags[turn][last]),
        "ambiguous": (total(is_ambiguous[turn]) > 0) | (is_open & at_end("is_ambiguous")),
        "first_fill": first if is_sorted else turn[first],
        "last_fill": last if is_sorted else turn[last],
    }
    if is_sorted:
        return columns
    by_entry = np.argsort(turn[first])
    return {name: values[by_entry] for name, values in columns.items()}

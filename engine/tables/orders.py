"""Every order with its fate, and those that stand after the last close."""

import math
from typing import Any

import numpy as np

from tapewalk.engine.core.codes import (
    AT_CLOSE,
    FILLED,
    FIRST_TARGET,
    LIMIT,
    MARKET,
    NO_ORDER,
    OPEN,
    STOP,
    TARGET,
    WEIGHT,
)
from tapewalk.engine.core.exits import own_stop, tag_of
from tapewalk.engine.core.fills import is_under_min_value, remainder
from tapewalk.engine.core.ledger import unit_load
from tapewalk.engine.core.order_book import fate_of
from tapewalk.engine.core.order_entry import is_worth_logging, open_orders
from tapewalk.engine.core.sizing import size_weights
from tapewalk.engine.core.state import Asset, Order, State
from tapewalk.engine.run import Run
from tapewalk.engine.tables.logs import FinishedLog, renumbered
from tapewalk.jit.structs import append, as_records

KINDS = ("market", "at_close", "limit", "stop", "target", "target_weight", "stop_limit")
_STOP_LIMIT = 6
_NUMBERS = ("units", "weight", "limit", "stop", "stop_loss", "stop_loss_pct", "take_profit", "take_profit_pct")
TERMS = (*_NUMBERS, "trail_pct")
_ORDER = [
    *((name, np.int64) for name in ("candle", "asset", "id", "kind", "tag", "status")),
    *((name, float) for name in (*TERMS, "filled")),
    *((name, bool) for name in ("reduce_only", "was_cut")),
]
_STANDING = [("asset", np.int64), ("units", float), ("limit", float), ("stop", float), ("tag", np.int64)]


def order_rows(run: Run, log: FinishedLog) -> np.ndarray:
    """Orders and targets by candle, the targets last."""
    state, fills = run.state, log.fills
    orders = renumbered(run, as_records(state.orders))[state.assets.count :]
    own = _rows_like(orders)
    _describe_orders(state, own, orders)
    own["filled"] = np.bincount(np.maximum(fills["order"], NO_ORDER), fills["units"], state.orders.count)[own["id"]]
    rows = _joined(own, *_target_rows(run, log))
    return rows if (np.diff(rows["candle"]) >= 0).all() else rows.take(np.argsort(rows["candle"], kind="stable"))


def _joined(*parts: np.ndarray) -> np.ndarray:
    """As bytes, since NumPy would copy records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(_ORDER)


def _rows_like(logged: Any) -> np.ndarray:
    blank = np.zeros(1, _ORDER)
    blank[list(TERMS)] = np.nan
    rows = blank.repeat(len(logged["candle"]))
    for name in ("candle", "asset", "tag", "status"):
        rows[name] = logged[name]
    return rows


def _targets_like(logged: Any, is_weight: np.ndarray) -> np.ndarray:
    rows = _rows_like(logged)
    rows["kind"] = np.where(is_weight, WEIGHT, TARGET)
    rows["units"], rows["weight"] = (
        np.where(is_weight, np.nan, logged["asked"]),
        np.where(is_weight, logged["asked"], np.nan),
    )
    return rows


def _target_rows(run: Run, log: FinishedLog) -> tuple[np.ndarray, np.ndarray]:
    """Those that ended unfilled, those that stand, and those that the fills tell of. One that was met is no order."""
    state, count = run.state, run.state.assets.count
    ended = renumbered(run, as_records(state.log.targets))
    slots = [number for number in range(count) if is_worth_logging(state.orders[number])]
    last = renumbered(run, as_records(state.orders)[slots])
    unfilled = _joined(_targets_like(ended, ended["is_weight"]), _targets_like(last, last["kind"] == WEIGHT))

    of_targets = np.flatnonzero(log.fills["order"] <= FIRST_TARGET)
    fills = log.fills if len(of_targets) == len(log.fills) else log.fills.take(of_targets)
    placed = FIRST_TARGET - fills["order"] - run.first
    keys, first, groups = np.unique(placed * count + fills["asset"], return_index=True, return_inverse=True)
    terms = {"candle": placed[first], "asset": fills["asset"][first], "asked": fills["asked"][first]}
    traded = _targets_like(
        terms | {"tag": log.tags[of_targets[first]], "status": FILLED}, fills["reason"][first] == WEIGHT
    )
    traded["filled"] = np.bincount(groups, fills["units"], len(keys))

    has_filled = np.append(ended["has_filled"], last["has_filled"] & ~last["silent"])
    in_part = unfilled[has_filled]
    traded["status"][keys.searchsorted(in_part["candle"] * count + in_part["asset"])] = in_part["status"]
    return unfilled[~has_filled], traded


def _describe_orders(state: State, rows: np.ndarray, orders: np.ndarray) -> None:
    rows["id"] = np.arange(len(orders)) + state.assets.count
    rows["units"] = orders["side"] * orders["asked"]
    for name in ("limit", "stop", "reduce_only"):
        rows[name] = orders[name]
    has_limit, has_stop = ~np.isnan(orders["limit"]), ~np.isnan(orders["stop"])
    kinds = [has_limit & has_stop, has_stop, has_limit, orders["kind"] == AT_CLOSE]
    rows["kind"] = np.select(kinds, [_STOP_LIMIT, STOP, LIMIT, AT_CLOSE], MARKET)
    rows["was_cut"] = orders["was_cut"] & (orders["status"] == FILLED)
    for row in np.flatnonzero(orders["status"] == OPEN).tolist():
        rows["status"][row] = fate_of(state, state.orders[row + state.assets.count])
    with_exits = np.flatnonzero(orders["exits"])
    exits = as_records(state.exits)[orders["exits"][with_exits] - 1]
    for name in TERMS[4:]:
        rows[name][with_exits] = np.where(exits[name] > 0, exits[name], np.nan) if "pct" in name else exits[name]


def standing_rows(run: Run) -> np.ndarray:
    """By asset: its target as a trade, its open orders, and its position's exits."""
    state, rows = run.state, list[tuple[Any, ...]]()
    trades = _target_trades(state)
    for number in range(state.assets.count):
        asset = state.assets[number]
        rows += _own_orders(state, asset, trades.get(number))
        exits, (stop, reason) = asset.exits, own_stop(asset)
        if exits.leaving or not math.isnan(stop):
            rows.append(
                (asset.column, -asset.position, math.nan, math.nan if exits.leaving else stop, tag_of(exits, reason))
            )
        if not math.isnan(exits.take_profit):
            rows.append((asset.column, -asset.position, exits.take_profit, math.nan, exits.profit_tag))
    return np.array(rows, _STANDING)


def _own_orders(state: State, asset: Asset, trade: float | None) -> list[tuple[Any, ...]]:
    """Each for what it would trade after the market orders before it. `trade` is the target's, were it alone."""
    target, orders = state.orders[asset.number], [state.orders[own] for own in open_orders(state, asset)[::-1]]
    listed, held, position, units = [target] * (trade is not None) + orders, asset.position, asset.position, {}
    adding = [own.placed for own in orders if own.kind == MARKET and own.side * held >= 0]

    def turn(order: Order) -> tuple[int, int]:
        """As at an open: what reduces, then what adds; then the close, and last what waits for a price."""
        if order is target:
            return int((trade or 0) * held > 0 or min(adding, default=math.inf) < order.placed), order.placed
        return {MARKET: int(order.side * held >= 0 or order.is_dormant), AT_CLOSE: 2}.get(order.kind, 3), order.placed

    has_closed = False
    for order in sorted(listed, key=turn):
        wanted = held - position + trade if order is target and trade is not None else remainder(asset, order)
        if order.reduce_only and (position != 0 or not order.is_dormant):
            is_live = position * order.side < 0 and (order.is_dormant or not has_closed)
            wanted = order.side * min(abs(wanted), abs(position)) * is_live
        if order is target or order.kind in (MARKET, AT_CLOSE):
            wanted = max(wanted, -position) if asset.long_only else wanted
            position += wanted
            has_closed |= position * held <= 0
        units[id(order)] = wanted
    return [
        (asset.column, units[id(own)], own.limit, own.stop if own.kind == STOP else math.nan, own.tag)
        for own in listed
        if units[id(own)]
    ]


def _target_trades(state: State) -> dict[int, float]:
    """By asset number, the units that its open target would trade at the last close. The state stays as it was."""
    targets = {number: state.orders[number] for number in range(state.assets.count)}
    targets = {number: target for number, target in targets.items() if target.status == OPEN}
    kept = {number: (target.units, state.assets[number].tolerance) for number, target in targets.items()}
    state.due.count, state.account.used, rejections = 0, 0.0, state.log.rejections.count
    for number in range(state.assets.count):
        asset = state.assets[number]
        state.account.used += abs(asset.position) * unit_load(state, asset)
        if number in targets and asset.seen > 0:
            append(state.due).order = number
    size_weights(state)
    trades = {}
    for number, target in targets.items():
        asset = state.assets[number]
        if target.status == OPEN and (asset.seen > 0 or target.kind == TARGET):
            units = max(remainder(asset, target), -asset.position if asset.long_only else -math.inf)
            trades[number] = 0.0 if is_under_min_value(asset, target, units) else units
        target.status, (target.units, asset.tolerance) = OPEN, kept[number]
    state.log.rejections.count = rejections
    return trades

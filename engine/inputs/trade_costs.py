"""What market orders would cost, by the routines that charge a run. Learners are rewarded after these costs."""

import math

import numpy as np

from tapewalk.arrays import Floats, Integers
from tapewalk.engine.broker import Broker
from tapewalk.engine.core.costs import fill_price, lone_fee, slippage_cost
from tapewalk.engine.core.ledger import value_now
from tapewalk.engine.core.prices import load_price
from tapewalk.engine.core.state import State
from tapewalk.engine.feed import Feed
from tapewalk.engine.run import Run
from tapewalk.jit import backend
from tapewalk.jit.functions import entry
from tapewalk.jit.structs import Pointer, Vector, address_of, allocate, entry_point, point, struct

_FEW = 4000  # orders; as Python, these take a quarter of a second


@struct
class TrialOrders:
    states: Vector[State]  # just one
    rows: Pointer[int]
    units: Pointer[float]
    costs: Pointer[float]  # of a buy and of a sale, for each order


@entry
def _charge(orders: TrialOrders, count: int) -> None:
    state = orders.states[0]
    for order in range(count):
        asset, units = state.assets[state.numbers[order % state.assets.count]], orders.units[order]
        state.now = orders.rows[order]
        if state.events.offsets.exists:
            asset.offset = value_now(state, state.events.offsets, asset.column)
        load_price(state, asset, not state.rules.fill_at_close)
        for turn in range(2):
            side = 1.0 - 2 * turn
            price = fill_price(asset, side, units, math.nan)
            cost = lone_fee(asset, units, price, False) + slippage_cost(asset, side, units, price)
            orders.costs[2 * order + turn] = cost


def trade_costs(feed: Feed, broker: Broker, rows: Integers, units: Floats) -> tuple[Floats, Floats]:
    """The fee, slippage, impact and spread of buying, and of selling, `units` in the candles `rows`.

    Both tables have a column for each asset, and each row named must hold a candle of that asset.
    """
    rows, units = np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(units, float)
    if rows.size > _FEW:
        backend.compile_from_now_on()
    run, orders, costs = Run(feed, broker), allocate(TrialOrders, 1)[0], np.empty((*rows.shape, 2))
    orders.states.address = address_of(run.state)
    for name, values in (("rows", rows), ("units", units), ("costs", costs)):
        point(orders, name, values)
    entry_point(_charge, TrialOrders, int)(address_of(orders), rows.size)
    return costs[..., 0], costs[..., 1]

"""Turning the weights that are due at one price into units, together."""

import math

from tapewalk.engine.core.codes import EPSILON, FILLED, OPEN, PRICE_OF_ZERO, WEIGHT
from tapewalk.engine.core.costs import trade_cost
from tapewalk.engine.core.fills import reject, remainder
from tapewalk.engine.core.ledger import unit_exposure, unit_load
from tapewalk.engine.core.state import Order, State
from tapewalk.engine.core.tolerances import side_of
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred
from tapewalk.jit.structs import append

_ROUNDS = 40
_SETTLED = 1e-15
SMALLEST_CUT = 1e-6  # weights in single precision add up to 1 no better


@routine
def _is_weight(order: Order) -> bool:
    return order.kind == WEIGHT and order.status == OPEN


@routine
def _size_on(state: State, base: float, cut: float) -> float:
    """Give each weight its share of `base`, and return what the trades would cost."""
    total = 0.0
    for turn in range(state.due.count):
        order = state.orders[state.due[turn].order]
        if _is_weight(order):
            asset = state.assets[order.asset]
            order.units, order.cut = order.asked * base / unit_exposure(asset), cut
            is_refused = rarely(asset.long_only) and order.asked < 0
            change = -asset.position if is_refused else remainder(asset, order)
            if change != 0:
                total += trade_cost(asset, order, side_of(change), abs(change), False)
    return total


@deferred
def size_weights(state: State) -> None:
    """Size on the equity that is left after the costs of that very sizing, cutting all weights alike to fit."""
    equity, asked, held, is_smooth = state.account.equity, 0.0, 0.0, True
    for turn in range(state.due.count):
        order = state.orders[state.due[turn].order]
        if _is_weight(order):
            asset = state.assets[order.asset]
            exposure, load, tolerance = unit_exposure(asset), unit_load(state, asset), order.tolerance
            if rarely(exposure == 0):
                reject(state, order, math.nan, PRICE_OF_ZERO)
            elif tolerance > 0 and abs(asset.position * exposure - order.asked * equity) <= tolerance * equity:
                order.status = FILLED
            else:
                order.tolerance = 0.0  # it is judged once, before any of it trades
                weight = max(order.asked, 0.0) if asset.long_only else abs(order.asked)
                asked += weight * load / exposure if rarely(asset.margin > 0) else weight
                held += abs(asset.position) * load
                is_smooth &= asset.lot == 0

    left, previous = equity, -1.0
    for attempt in range(_ROUNDS):
        most = state.rules.leverage * left
        # Other positions may be over the limit already; that stops these from growing, and does not sell them.
        room = max(most - (state.account.used - held), min(held, most))
        room = room if room > EPSILON * most else 0.0  # or rounding would buy dust
        base = max(min(left, room / asked) if asked > 0 else left, 0.0)
        cut = 1 - base / left if base < left else 0.0
        if attempt == _ROUNDS - 1:  # lots or a fee per order make it swing between two answers: take the smaller
            base = min(base, previous)
        after_costs = equity - _size_on(state, base, cut)
        if abs(after_costs - left) <= _SETTLED * abs(equity):
            return
        if attempt == 1 and is_smooth and abs(after_costs - left) < abs(left - equity) / 2:
            # Costs are nearly linear in the equity sized on, so two rounds show where all further ones would lead.
            after_costs = equity + (left - equity) ** 2 / (2 * left - equity - after_costs)
        left, previous = after_costs, base


@routine(inline=False)
def log_cut(state: State, order: Order) -> None:
    row = append(state.log.cuts)
    row.candle, row.asset, row.weight, row.cut_to = state.now, order.asset, order.asked, order.asked * (1 - order.cut)

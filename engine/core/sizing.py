"""Turning the weights that are due at one price into units, together."""

import math

from tapewalk.engine.core.codes import EPSILON, FILLED, OPEN, PRICE_OF_ZERO, WEIGHT
from tapewalk.engine.core.costs import linear_cost, trade_cost
from tapewalk.engine.core.fills import reject, remainder
from tapewalk.engine.core.ledger import unit_exposure, unit_load
from tapewalk.engine.core.state import Asset, Order, State
from tapewalk.engine.core.tolerances import same, side_of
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
def _add_row(state: State, asset: Asset, order: Order, exposure: float) -> None:
    """Note what the rounds of sizing need of a weight, so that most of them read nothing else."""
    row = append(state.sizing)
    row.order, row.units_per_equity, row.position = asset.number, order.asked / exposure, asset.position
    if rarely(asset.has_terms):
        row.buy_cost = math.nan
    else:
        row.fixed_cost = 0.0 if order.has_filled else asset.costs.fee_per_order * asset.rate
        row.buy_cost, row.sell_cost = linear_cost(asset, 1.0), linear_cost(asset, -1.0)


@routine(inline=False)
def _cost_by_terms(state: State, order: Order, units: float) -> float:
    asset = state.assets[order.asset]
    order.units = max(units, 0.0) if asset.long_only else units
    change = remainder(asset, order)
    return trade_cost(state, asset, order, side_of(change), abs(change), False) if change != 0 else 0.0


@routine
def _cost_of_sizing(state: State, base: float) -> float:
    """What the trades would cost that give each weight its share of `base`."""
    total = 0.0
    for turn in range(state.sizing.count):
        row = state.sizing[turn]
        units = row.units_per_equity * base
        if rarely(math.isnan(row.buy_cost)):
            total += _cost_by_terms(state, state.orders[row.order], units)
        elif not same(units, row.position):
            change = units - row.position
            total += row.fixed_cost + max(change, 0.0) * row.buy_cost - min(change, 0.0) * row.sell_cost
    return total


@deferred
def size_weights(state: State) -> None:
    """Size on the equity that is left after the costs of that very sizing, cutting all weights alike to fit."""
    equity, asked, held, is_smooth = state.account.equity, 0.0, 0.0, True
    state.sizing.count = 0
    for turn in range(state.due.count):
        order = state.orders[state.due[turn].order]
        if _is_weight(order):
            asset = state.assets[order.asset]
            exposure, load, tolerance = unit_exposure(asset), unit_load(state, asset), asset.tolerance
            if rarely(exposure == 0):
                reject(state, order, math.nan, PRICE_OF_ZERO)
            elif tolerance > 0 and abs(asset.position * exposure - order.asked * equity) <= tolerance * equity:
                order.status = FILLED
            else:
                asset.tolerance = 0.0  # it is judged once, before any of it trades
                weight = abs(order.asked)
                if rarely(asset.has_terms):
                    weight = 0.0 if asset.long_only and order.asked < 0 else weight * (load / exposure)
                    is_smooth &= asset.lot == 0
                asked += weight
                held += abs(asset.position) * load
                _add_row(state, asset, order, exposure)

    left, previous, base, cut = equity, -1.0, 0.0, 0.0
    for attempt in range(_ROUNDS):
        most = state.rules.leverage * left
        # Other positions may be over the limit already; that stops these from growing, and does not sell them.
        room = max(most - (state.account.used - held), min(held, most))
        room = room if room > EPSILON * most else 0.0  # or rounding would buy dust
        base = max(min(left, room / asked) if asked > 0 else left, 0.0)
        cut = 1 - base / left if base < left else 0.0
        if attempt == _ROUNDS - 1:  # lots or a fee per order make it swing between two answers: take the smaller
            base = min(base, previous)
        after_costs = equity - _cost_of_sizing(state, base)
        if abs(after_costs - left) <= _SETTLED * abs(equity):
            break
        if attempt == 1 and is_smooth and abs(after_costs - left) < abs(left - equity) / 2:
            # Costs are nearly linear in the equity sized on, so two rounds show where all further ones would lead.
            after_costs = equity + (left - equity) ** 2 / (2 * left - equity - after_costs)
        left, previous = after_costs, base
    for turn in range(state.sizing.count):
        order = state.orders[state.sizing[turn].order]
        asset = state.assets[order.asset]
        order.units, asset.cut = order.asked * base / unit_exposure(asset), cut


@routine(inline=False)
def log_cut(state: State, order: Order) -> None:
    row = append(state.log.cuts)
    row.candle, row.asset, row.weight = state.now, order.asset, order.asked
    row.cut_to = order.asked * (1 - state.assets[order.asset].cut)

"""Turning the weights that are due at one price into units, together."""

from tapewalk.engine.core.costs import slipped, unit_cost
from tapewalk.engine.core.fills import remainder
from tapewalk.engine.core.state import EPSILON, FILLED, OPEN, WEIGHT, Order, State
from tapewalk.engine.core.tolerances import side_of, whole_lots
from tapewalk.jit.functions import routine
from tapewalk.jit.lazy_linking import deferred

_ROUNDS = 40
_SETTLED = 1e-15


@routine
def _is_weight(order: Order) -> bool:
    return order.kind == WEIGHT and order.status == OPEN


@routine
def _size_on(state: State, base: float) -> float:
    """Give each weight its share of `base`, and return what the trades would cost."""
    total = 0.0
    for turn in range(state.due.count):
        order = state.orders[state.due[turn].order]
        if _is_weight(order):
            asset = state.assets[order.asset]
            order.units = whole_lots(order.weight * base / (asset.price * asset.multiplier), asset.lot)
            change = remainder(asset, order)
            if change != 0:
                price = slipped(state.costs, asset.price, side_of(change), 0.0)
                total += abs(change) * unit_cost(state.costs, asset, asset.price, price, False)
                total += 0.0 if order.charged else state.costs.fee_per_order
    return total


@deferred
def size_weights(state: State) -> None:
    """Size on the equity that is left after the costs of that very sizing, cutting all weights alike to fit."""
    equity, asked, held, is_smooth = state.account.equity, 0.0, 0.0, True
    for turn in range(state.due.count):
        order = state.orders[state.due[turn].order]
        if _is_weight(order):
            asset = state.assets[order.asset]
            value = asset.position * asset.multiplier * asset.price
            if order.tolerance > 0 and abs(value - order.weight * equity) <= order.tolerance * equity:
                order.status = FILLED
            else:
                order.tolerance = 0.0  # it is judged once, before any of it trades
                asked += abs(order.weight)
                held += abs(value)
                is_smooth &= asset.lot == 0

    left, previous = equity, -1.0
    for attempt in range(_ROUNDS):
        most = state.rules.leverage * left
        # Other positions may be over the limit already; that stops these from growing, and does not sell them.
        room = max(most - (state.account.gross - held), min(held, most))
        room = room if room > EPSILON * most else 0.0  # or rounding would buy dust
        base = max(min(left, room / asked) if asked > 0 else left, 0.0)
        if attempt == _ROUNDS - 1:  # lots or a fee per order make it swing between two answers: take the smaller
            base = min(base, previous)
        after_costs = equity - _size_on(state, base)
        if abs(after_costs - left) <= _SETTLED * abs(equity):
            return
        if attempt == 1 and is_smooth and abs(after_costs - left) < abs(left - equity) / 2:
            # Costs are nearly linear in the equity sized on, so two rounds show where all further ones would lead.
            after_costs = equity + (left - equity) ** 2 / (2 * left - equity - after_costs)
        left, previous = after_costs, base

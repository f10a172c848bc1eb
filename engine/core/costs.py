"""What a fill costs."""

import math

from tapewalk.engine.core.prices import quote_for, real_price
from tapewalk.engine.core.state import Asset, Costs, Order, State
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.structs import append

_LARGEST_MOVE = 0.99  # of the price, so that a sale never pays the buyer


@routine(inline=True)
def fill_price(asset: Asset, side: float, units: float, limit: float) -> float:
    """Worse than the quote by slippage and impact, but never past the order's own limit."""
    costs, quote = asset.costs, quote_for(asset, side)
    move = costs.slippage
    if rarely(asset.has_terms) and costs.impact > 0:
        share = units / asset.row_volume if asset.row_volume > 0 else 1.0
        move = min(move + costs.impact * math.sqrt(share), _LARGEST_MOVE)
    price = quote + side * move * real_price(asset, quote)
    return limit if side * (price - limit) > 0 else price


@routine(inline=True)
def value_of(asset: Asset, units: float, price: float) -> float:
    """Of unsigned units, in the asset's currency."""
    return units * real_price(asset, price) * asset.multiplier


@routine(inline=True)
def charges_for(asset: Asset, units: float, price: float, maker: bool, is_first: bool) -> float:
    """A fill's fees in the asset's currency, before the least and the most that an order pays."""
    costs = asset.costs
    by_value = (costs.maker_fee if maker else costs.fee) * value_of(asset, units, price)
    return by_value + costs.fee_per_unit * units * asset.real_shares + (costs.fee_per_order if is_first else 0.0)


@routine(inline=True)
def has_fee_bounds(asset: Asset) -> bool:
    return rarely(asset.has_terms) and asset.costs.min_fee + asset.costs.max_fee_share > 0


@routine(inline=True)
def within_bounds(costs: Costs, charges: float, value: float) -> float:
    """What an order pays in all."""
    fee = max(charges, costs.min_fee) if costs.min_fee > 0 else charges
    return min(fee, costs.max_fee_share * value) if costs.max_fee_share > 0 else fee


@routine(inline=True)
def order_fee(state: State, asset: Asset, order: Order, units: float, price: float, maker: bool) -> float:
    """What one more fill adds to an order's fee, in the account's money."""
    costs, fee = asset.costs, charges_for(asset, units, price, maker, not order.has_filled)
    if has_fee_bounds(asset):
        charges = value = paid = 0.0
        if order.bill != 0:
            charges, value = state.bills[order.bill - 1].charges, state.bills[order.bill - 1].value
            paid = within_bounds(costs, charges, value)
        fee = within_bounds(costs, charges + fee, value + value_of(asset, units, price)) - paid
    return fee * asset.rate


@routine(inline=True)
def lone_fee(asset: Asset, units: float, price: float, maker: bool) -> float:
    """The fee of a fill that is an order by itself, in the account's money."""
    charges = charges_for(asset, units, price, maker, True)
    return within_bounds(asset.costs, charges, value_of(asset, units, price)) * asset.rate


@routine(inline=True)
def slippage_cost(asset: Asset, side: float, units: float, price: float) -> float:
    return side * units * (price - asset.price) * asset.scale


@routine(inline=True)
def linear_cost(asset: Asset, side: float) -> float:
    """The equity lost on each unit of a market order, for an asset without `has_terms`."""
    price = fill_price(asset, side, 1.0, math.nan)
    return charges_for(asset, 1.0, price, False, False) * asset.rate + slippage_cost(asset, side, 1.0, price)


@routine(inline=True)
def trade_cost(state: State, asset: Asset, order: Order, side: float, units: float, maker: bool) -> float:
    """The equity that a fill of unsigned units would lose: its fee, its slippage and the spread."""
    price = fill_price(asset, side, units, order.limit)
    return order_fee(state, asset, order, units, price, maker) + slippage_cost(asset, side, units, price)


@routine(inline=False)
def add_to_bill(state: State, order: Order, units: float, price: float, maker: bool) -> None:
    if order.bill == 0:
        append(state.bills)
        order.bill = state.bills.count
    asset, bill = state.assets[order.asset], state.bills[order.bill - 1]
    bill.charges += charges_for(asset, units, price, maker, not order.has_filled)
    bill.value += value_of(asset, units, price)

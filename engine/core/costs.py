"""What a fill costs."""

from tapewalk.engine.core.state import Asset, Costs
from tapewalk.jit.functions import routine


@routine
def slipped(costs: Costs, quote: float, side: float, limit: float) -> float:
    """The price paid: worse than the quote, but never past the order's own limit (0 for none)."""
    price = quote * (1 + side * costs.slippage)
    return limit if limit > 0 and side * (price - limit) > 0 else price


@routine
def unit_fee(costs: Costs, asset: Asset, price: float, maker: bool) -> float:
    return (costs.maker_fee if maker else costs.fee) * price * asset.multiplier + costs.fee_per_unit


@routine
def unit_cost(costs: Costs, asset: Asset, quote: float, price: float, maker: bool) -> float:
    """The equity lost on each unit traded: its fee and its slippage."""
    return unit_fee(costs, asset, price, maker) + abs(price - quote) * asset.multiplier

"""An asset's prices at the moment that is being matched: of its candle, or of a row of its detail."""

import math

from tapewalk.engine.core.state import Asset, PriceColumns, State, Tape
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely
from tapewalk.jit.lazy_linking import deferred


@routine(inline=True)
def tape_of(asset: Asset) -> Tape:
    return asset.detail.tape if asset.in_detail else asset.candles


@routine(inline=True)
def row_on_tape(state: State, asset: Asset) -> int:
    return asset.detail.row if asset.in_detail else state.now


@routine(inline=True)
def columns_for(asset: Asset, side: float) -> PriceColumns:
    """The prices on which a buy or a sell triggers and fills."""
    tape = tape_of(asset)
    if rarely(tape.is_quoted):
        return tape.ask if side > 0 else tape.bid
    return tape.prices


@routine(inline=True)
def quote_for(asset: Asset, side: float) -> float:
    """The present price for a buy or a sell."""
    if rarely(asset.is_elaborate) and tape_of(asset).is_quoted:
        return asset.ask if side > 0 else asset.bid
    return asset.price


@routine(inline=True)
def real_price(asset: Asset, price: float) -> float:
    """What shares of a price are measured on: never negative, and for a back-adjusted future the contract's own."""
    return abs(price + asset.offset)


@routine(inline=True)
def leaves_band(asset: Asset, tape: Tape, row: int) -> bool:
    return rarely((tape.lowest[row] <= asset.floor) | (tape.highest[row] >= asset.ceiling))


@routine(inline=False)
def _lacks_its_volume(tape: Tape, row: int) -> bool:
    while tape.first_volume < row and not tape.volume[tape.first_volume] > 0:
        tape.first_volume += 1
    return tape.first_volume < row and not tape.volume[row] > 0


@routine(inline=True)
def can_trade(tape: Tape, row: int) -> bool:
    """Whether there is a candle, and no halt: a flat candle without volume, in data that has had volume."""
    prices = tape.prices
    close = prices.close[row]
    if rarely(prices.open[row] == close):
        return not (tape.has_volume and prices.high[row] == prices.low[row] and _lacks_its_volume(tape, row))
    return not math.isnan(close)


@routine(inline=True)
def _price_in(columns: PriceColumns, row: int, at_open: bool) -> float:
    return columns.open[row] if at_open else columns.close[row]


@routine(inline=True)
def take_price(asset: Asset, tape: Tape, row: int, at_open: bool) -> None:
    price = _price_in(tape.prices, row, at_open)
    if not math.isnan(price):
        asset.price = price
    asset.tradable = can_trade(tape, row)


@deferred
def _load_elaborate_price(state: State, asset: Asset, at_open: bool) -> None:
    tape, row = tape_of(asset), row_on_tape(state, asset)
    if asset.is_paused or math.isnan(tape.prices.close[row]):
        asset.tradable = False
        return
    take_price(asset, tape, row, at_open)
    if not (at_open or state.in_steps):
        asset.price = asset.candles.prices.close[state.now]
    if tape.is_quoted:
        asset.bid, asset.ask = _price_in(tape.bid, row, at_open), _price_in(tape.ask, row, at_open)
    if asset.costs.volume_share + asset.costs.impact == 0:
        return
    has_own_volume = asset.in_detail and tape.has_volume
    step = -1 - row if has_own_volume else 1 + state.now
    if step != asset.step:
        volume = tape.volume[row] if has_own_volume else asset.candles.volume[state.now]
        asset.step, asset.row_volume, asset.traded = step, volume / asset.real_shares, 0.0


@routine(inline=True)
def load_price(state: State, asset: Asset, at_open: bool) -> None:
    """Go to the open or the close. An asset without a candle keeps its last price."""
    if rarely(asset.is_elaborate):
        _load_elaborate_price(state, asset, at_open)
    else:
        take_price(asset, asset.candles, state.now, at_open)

"""One asset of a blend's account, and each strategy's part in it.

No rule of execution is written here. While one strategy has the asset to itself, its orders and exits are the
account's own. While several share it, only orders whose fate does not depend on the account's position are allowed.
"""

import math
from dataclasses import dataclass, field

from tapewalk.engine.core import order_book
from tapewalk.engine.core.codes import CANCELLED, EPSILON, MARKET, NEVER, NO_ORDER, OPEN
from tapewalk.engine.core.events.listings import is_member
from tapewalk.engine.core.ledger import value_now
from tapewalk.engine.core.prices import can_trade
from tapewalk.engine.core.tolerances import position_in_lots
from tapewalk.engine.market import Fill, Market
from tapewalk.errors import OrderError

Heard = tuple[int, Fill]  # a fill, after its turn among those of its candle


@dataclass
class Ask:
    """A strategy's market order or target, until it is filled."""

    order: int = NO_ORDER  # a target has none
    units: float = 0.0  # still to trade
    weight: float | None = None  # of the account's equity
    tolerance: float = 0.0
    tag: str | None = None


@dataclass
class Part:
    """What one strategy holds of an asset, and has ordered."""

    heard: list[Heard]  # the strategy's fills in all assets, until it is told of them
    statuses: dict[int, str]  # of its market orders that were netted, which the account takes for cancelled
    units: float = 0.0
    entry_price: float = math.nan
    entry_index: int = -1
    is_whole: bool = False  # the account's position has been this one since it opened
    orders: list[int] = field(default_factory=list)  # that the account has, and may be open
    netted: list[Ask] = field(default_factory=list)
    target: Ask | None = None

    @property
    def asks(self) -> list[Ask]:
        return [self.target] if self.target else self.netted

    def book(self, turn: int, fill: Fill, index: int) -> None:
        after = self.units + fill.units
        after = after if abs(after) > EPSILON * abs(fill.units) else 0.0
        if after * self.units < 0:  # a reversal is two fills
            closing = fill._replace(units=-self.units, fee=fill.fee * abs(self.units / fill.units))
            self.book(turn, closing, index)
            fill = fill._replace(units=after, fee=fill.fee - closing.fee)
        if not (after and self.units):
            self.entry_price, self.entry_index = (fill.price, index) if after else (math.nan, -1)
        elif abs(after) > abs(self.units):
            self.entry_price += (fill.price - self.entry_price) * fill.units / after
        self.units = after
        self.heard.append((turn, fill._replace(position=after)))

    def finish(self, ask: Ask, status: str) -> None:
        if ask is self.target:
            self.target = None
        else:
            self.netted.remove(ask)
            self.statuses[ask.order] = status


class NettedAsset:
    def __init__(self, market: Market) -> None:
        self.market = market
        self.parts: dict[int, Part] = {}  # by the strategy's place in the blend
        self.fills: list[Heard] = []  # since the last close
        self.is_shared = False
        self._order = NO_ORDER  # the netted one, unless that is the account's target
        self._close = self._equity = math.nan  # when it was sent
        self._is_sized_at_fill = False

    def is_active(self, part: Part) -> bool:
        return bool(part.units or part.asks or self.open_orders(part))

    def open_orders(self, part: Part) -> list[int]:
        part.orders = [order for order in part.orders if self.market.status(order) == "open"]
        return part.orders

    def market_orders(self, part: Part) -> list[int]:
        return [order for order in self.open_orders(part) if self.market._state.orders[order].kind == MARKET]

    def has_others(self, part: Part) -> bool:
        return self.is_shared or any(self.is_active(other) for other in self.parts.values() if other is not part)

    @property
    def has_target(self) -> bool:
        return self.market._state.orders[self.market.name_order].status == OPEN

    @property
    def _can_trade(self) -> bool:
        return can_trade(self.market._asset.candles, self.market.index)

    def cancel_target(self) -> None:
        order_book.cancel(self.market._state, self.market.name_order, CANCELLED)

    def join(self, part: Part) -> None:
        """Before a strategy orders."""
        self.is_shared = self.has_others(part)

    def _check(self, parts: list[Part]) -> None:
        """Refuse what the account would decide by its own position, which in a shared asset is no one strategy's."""
        state, orders = self.market._state, [order for part in parts for order in self.open_orders(part)]
        records = [state.orders[order] for order in ([*orders, self.market.name_order] if self.has_target else orders)]
        if self.market._asset.exits.is_set or any(own.exits or own.reduce_only or own.sibling for own in records):
            raise self.exits_error()
        if any(part.target and (part.netted or part.orders) for part in parts):
            raise OrderError(
                f"several strategies of a Blend trade {self.market.name} at once, so none can have a target and other "
                "orders there together. Call cancel_all() before the target, or use buy and sell instead of it"
            )

    def exits_error(self) -> OrderError:
        return OrderError(
            f"several strategies of a Blend trade {self.market.name} at once, and the account has one position in it, "
            "so none can use stop_loss, take_profit, trail_pct, reduce_only or oco there. Leave with target(0) from "
            "on_candle or with a plain stop or limit order, or give each strategy assets of its own"
        )

    def settle(self) -> None:
        """Share out what happened in the candle that has just closed."""
        market, fills, self.fills = self.market, self.fills, []
        if self.is_shared:
            self._settle_shared(fills)
        else:
            for part in self.parts.values():  # `place` left one at most
                part.heard.extend(fills)
                part.is_whole |= not part.units
                if part.is_whole:
                    part.entry_price, part.entry_index = market.entry_price, market.entry_index
                else:
                    self._follow_entry(part, fills)
                part.units, part.target = market.position, part.target if self.has_target else None
                if part.target:
                    part.target.units = market._state.orders[market.name_order].units - part.units
        active = [part for part in self.parts.values() if self.is_active(part)]
        if len(active) <= 1 and not any(part.asks or part.orders for part in active):
            self.is_shared = False

    def _follow_entry(self, part: Part, fills: list[Heard]) -> None:
        """The entry of a position that was opened while the asset was shared."""
        heard, part.heard = part.heard, []
        early, late = self._around_split(fills)
        for turn, fill in early:
            part.book(turn, fill, self.market.index - 1)
        self._split()
        for turn, fill in late:
            part.book(turn, fill, self.market.index)
        part.heard = heard

    def _around_split(self, fills: list[Heard]) -> tuple[list[Heard], list[Heard]]:
        """The fills at the last close, and those of this candle."""
        reasons = ("market", "target") if self.market._state.rules.fill_at_close else ()
        early = [heard for heard in fills if heard[1].reason in reasons]
        return early, [heard for heard in fills if heard[1].reason not in reasons]

    def _split(self) -> None:
        state = self.market._state
        if state.events.splits.exists:
            ratio = value_now(state, state.events.splits, self.market.column)
            for part in self.parts.values():
                part.units, part.entry_price = part.units * ratio, part.entry_price / ratio
                for ask in part.asks:
                    ask.units *= ratio

    def _settle_shared(self, fills: list[Heard]) -> None:
        market = self.market
        is_early = bool(market._state.rules.fill_at_close)
        netted = [heard for heard in fills if heard[1].reason == "target" or NO_ORDER != heard[1].order == self._order]
        early, late = self._around_split(_whole_orders([heard for heard in fills if heard not in netted]))
        if is_early and (netted or not math.isnan(self._close)):
            self._share_out(netted, self._close, market.index - 1)
        self._book(early, market.index - 1)
        self._split()
        if not is_early and (netted or self._can_trade):
            self._share_out(netted, market.open[-1], market.index)
        self._book(late, market.index)
        if market._asset.last_candle < market.index:  # parts that offset each other are delisted without a fill
            for part in self.parts.values():
                for ask in list(part.asks):
                    part.finish(ask, "cancelled")
                if part.units:
                    fill = Fill(NO_ORDER, market.name, -part.units, market._asset.price, 0.0, "delisted", 0.0, "")
                    part.book(0, fill, market.index)

    def _book(self, fills: list[Heard], index: int) -> None:
        owners = {order: part for part in self.parts.values() for order in part.orders}
        for turn, fill in fills:
            if fill.order in owners:
                owners[fill.order].book(turn, fill, index)
                continue
            # A forced close takes the same share of every part.
            share, held = fill.units / (fill.position - fill.units), sum(abs(own.units) for own in self.parts.values())
            for part in self.parts.values():
                if part.units:
                    own = fill._replace(units=share * part.units, fee=fill.fee * abs(part.units) / held)
                    part.book(turn, own, index)

    def _share_out(self, fills: list[Heard], unslipped: float, index: int) -> None:
        """Opposite asks meet. What the account did not trade of the rest falls on those on that side alike."""
        market, traded = self.market, sum(fill.units for _, fill in fills)
        asks = [(part, ask) for part in self.parts.values() for ask in part.asks]
        if self._is_sized_at_fill:
            self._size_as_filled(asks, traded, unslipped)
        missing = sum(ask.units for _, ask in asks) - traded
        on_that_side = sum(ask.units for _, ask in asks if ask.units * missing > 0)
        is_met = abs(missing) <= EPSILON * sum(abs(ask.units) + abs(part.units) for part, ask in asks)
        share = 1.0 if is_met or not on_that_side else (on_that_side - missing) / on_that_side
        changes = [ask.units * (share if ask.units * missing > 0 else 1.0) for _, ask in asks]
        price = sum(fill.units * fill.price for _, fill in fills) / traded if traded else unslipped
        fee, turnover = sum(fill.fee for _, fill in fills), sum(map(abs, changes))
        is_waiting = self.has_target or market.status(self._order) == "open"
        for (part, ask), change in zip(asks, changes, strict=True):
            is_filled = abs(change) > EPSILON * max(abs(ask.units), abs(part.units))
            if is_filled:
                reason, own_fee = "market" if ask.order else "target", fee * abs(change) / turnover
                fill = Fill(ask.order, market.name, change, price, own_fee, reason, 0.0, ask.tag or "")
                part.book(fills[0][0] if fills else 0, fill, index)
            ask.units -= change
            if not (is_waiting and (ask.units or ask.weight)):
                part.finish(ask, "filled" if is_filled else "rejected")

    def _size_as_filled(self, asks: list[tuple[Part, Ask]], traded: float, price: float) -> None:
        """The account sized the sum of the weights, and each has its share of that."""
        weights = [ask.weight or 0.0 for _, ask in asks]
        position, total = sum(part.units for part, _ in asks) + traded, sum(weights)
        per_weight = self._equity / price if price > 0 else 0.0
        side = sum(weight for weight in weights if weight * total > 0)
        rest = position - total * per_weight  # from costs, a cut, or a gap in equity
        for (part, ask), weight in zip(asks, weights, strict=True):
            ask.units = weight * per_weight + (rest * weight / side if weight * total > 0 else 0.0) - part.units

    def place(self) -> None:
        """After the hooks: one order for the market orders and targets of a shared asset."""
        self.parts = {place: part for place, part in self.parts.items() if self.is_active(part)}
        if not self.is_shared:
            return
        market, parts = self.market, list(self.parts.values())
        if not is_member(market._state, market._asset):
            for part in parts:
                self.cancel_all(part)
                part.target = Ask(units=-part.units) if part.units else None
        self._check(parts)
        self.cancel_target()
        market.cancel(self._order)
        self._order, self._is_sized_at_fill = NO_ORDER, False
        self._close = market.close[-1] if self._can_trade else math.nan
        for part in parts:
            part.is_whole = False
        if sum(bool(part.asks or self.market_orders(part)) for part in parts) > 1:
            for part in parts:
                self._take_market_orders(part)
        if any(part.asks for part in parts):
            self._send(parts)

    def cancel_all(self, part: Part) -> None:
        if part.target and not self.is_shared:
            self.cancel_target()
        for order in part.orders:
            self.market.cancel(order)
        for ask in [*part.netted, *([part.target] if part.target else [])]:
            part.finish(ask, "cancelled")

    def _take_market_orders(self, part: Part) -> None:
        """Take back from the account those that have no terms, to net them."""
        market, own = self.market, set(self.market_orders(part))
        for order in market.orders if own else ():
            record = market._state.orders[order.id]
            has_terms = record.deadline != NEVER or record.cut_to_fit
            if order.id in own and order.units and not has_terms:
                market.cancel(order.id)
                part.netted.append(Ask(order.id, order.units, tag=order.tag))
                part.statuses[order.id] = "open"

    def _send(self, parts: list[Part]) -> None:
        """Weights are sized at the fill if nothing else is to be held, as the account sizes its own; or else now."""
        market = self.market
        units_in_equity = market.equity / market.unit_value if market.unit_value > 0 else 0.0
        self._equity = units_in_equity * market._asset.price
        for part in parts:
            if (ask := part.target) is not None:
                if ask.weight is not None and units_in_equity:
                    if ask.tolerance and abs(part.units / units_in_equity - ask.weight) <= ask.tolerance:
                        part.target = None
                        continue
                    ask.units, ask.tolerance = ask.weight * units_in_equity - part.units, 0.0
                ask.units = self._in_lots(part.units, ask.units)
        asks = [ask for part in parts for ask in part.asks]
        weights = [ask.weight for ask in asks if ask.weight is not None]
        tag = asks[0].tag if len(asks) == 1 else None
        has_orders = any(self.open_orders(part) for part in parts)
        change = sum(ask.units for ask in asks)
        keeps_units = any(not own.target or (not own.target.weight and own.units + own.target.units) for own in parts)
        if weights and not keeps_units and not market._asset.lot:
            self._is_sized_at_fill = True
            market.target_weight(sum(weights), 0.0, tag)
        elif abs(change) <= EPSILON * sum(abs(ask.units) for ask in asks):
            return
        elif has_orders or weights:  # a target would undo what other orders do at the same open, and cannot be cut
            self._order = (market.buy if change > 0 else market.sell)(abs(change), cut_to_fit=bool(weights), tag=tag)
        else:
            wanted = market.position + change
            market.target(wanted if abs(wanted) > EPSILON * abs(change) else 0.0, tag)

    def _in_lots(self, held: float, change: float) -> float:
        """As much of a change as the account would make if it held only this."""
        record = self.market._asset
        if not record.lot:
            return change
        position, record.position = record.position, held
        try:
            return position_in_lots(record, held + change) - held
        finally:
            record.position = position


def _whole_orders(fills: list[Heard]) -> list[Heard]:
    """An order that reverses the account's position is two fills there, and one for the strategy that placed it."""
    whole: list[Heard] = []
    for turn, fill in fills:
        if fill.order and whole and (whole[-1][1].order, whole[-1][1].price) == (fill.order, fill.price):
            first = whole.pop()[1]
            fill = fill._replace(units=first.units + fill.units, fee=first.fee + fill.fee)
        whole.append((turn, fill))
    return whole

"""What one strategy of a blend holds and asks for, and the market as that strategy sees it."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tapewalk.common.validation import is_finite
from tapewalk.engine.market import Fill, Market
from tapewalk.errors import OrderError

EXITS = ("stop_loss", "take_profit", "stop_loss_pct", "take_profit_pct", "trail_pct")
FIRST_NETTED_ID = 1 << 40  # above any that the account gives
_DUST = 1e-9


@dataclass
class SleeveHolding:
    """A sleeve's part of one asset's position."""

    units: float = 0.0
    entry_price: float = math.nan
    entry_index: int = -1
    # What it asks of the next market fill: a number of units, or else a share of the account's equity.
    wanted: float | None = None
    weight: float | None = None
    tag: str | None = None
    netted: list[int] = field(default_factory=list)  # the ids of the market orders that make up `wanted`
    resting: dict[int, dict[str, Any]] = field(default_factory=dict)  # by the account's order, the exits it brings
    # Its exits are the account's own while no other sleeve is in the asset. Otherwise they are the orders `guards`.
    new_exits: dict[str, Any] = field(default_factory=dict)
    owns_exits: bool = False
    stop_loss: float = math.nan
    take_profit: float = math.nan
    trail_pct: float = math.nan
    guards: dict[int, str] = field(default_factory=dict)  # by order, the reason of its fill

    @property
    def asks(self) -> bool:
        return self.wanted is not None or self.weight is not None

    @property
    def is_active(self) -> bool:
        return bool(self.units or self.asks or self.resting)

    @property
    def has_levels(self) -> bool:
        return not (math.isnan(self.stop_loss) and math.isnan(self.take_profit))

    def book(self, units: float, price: float, index: int) -> None:
        after = self.units + units
        after = after if abs(after) > _DUST * abs(units) else 0.0
        if after * self.units <= 0:
            self.entry_price, self.entry_index = (price, index) if after else (math.nan, -1)
            self.drop_exits()
        elif abs(after) > abs(self.units):
            self.entry_price += (price - self.entry_price) * units / after
        self.units = after

    def drop_exits(self) -> None:
        self.stop_loss = self.take_profit = self.trail_pct = math.nan


class Sleeve:
    """One strategy's share of the account."""

    def __init__(self, share: float, market: Market, ids: Iterator[int]) -> None:
        self.share, self.ids = share, ids
        self.holdings: dict[int, SleeveHolding] = {}  # by asset's column
        self.statuses: dict[int, str] = {}  # of its market orders
        self.fills: list[Fill] = []  # that it has not heard of
        markets = [SleeveMarket(self, asset, asset.column) for asset in market.assets]
        self.assets = SleeveAssets(markets, market)
        self.market = markets[0] if len(markets) == 1 else SleeveMarket(self, market, None)


def netted_ids() -> Iterator[int]:
    return itertools.count(FIRST_NETTED_ID)


class SleeveAssets(list["SleeveMarket"]):
    def __init__(self, markets: list["SleeveMarket"], market: Market) -> None:
        super().__init__(markets)
        self._market = market

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._market.assets[key].column)


class SleeveMarket:
    """A `Market` whose positions, orders and equity are one sleeve's. Prices and the calendar are the account's."""

    def __init__(self, sleeve: Sleeve, market: Market, column: int | None) -> None:
        self._sleeve, self._market, self._column = sleeve, market, column

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._market, name)

    @property
    def _holding(self) -> SleeveHolding:
        column = self._market.column if self._column is None else self._column  # a portfolio's market raises
        if (holding := self._sleeve.holdings.get(column)) is None:
            holding = self._sleeve.holdings[column] = SleeveHolding()
        return holding

    @property
    def assets(self) -> SleeveAssets:
        return self._sleeve.assets

    @property
    def equity(self) -> float:
        return self._sleeve.share * self._market.equity

    @property
    def cash(self) -> float:
        assets = self._market.assets
        held = (own.units * assets[column].unit_value for column, own in self._sleeve.holdings.items() if own.units)
        return self.equity - sum(held)

    @property
    def position(self) -> float:
        return self._holding.units

    @property
    def weight(self) -> float:
        return self.position and self.position * self._market.unit_value / self.equity

    @property
    def entry_price(self) -> float:
        return self._holding.entry_price

    @property
    def entry_index(self) -> int:
        return self._holding.entry_index

    @property
    def stop_loss(self) -> float:
        return self._holding.stop_loss

    @property
    def take_profit(self) -> float:
        return self._holding.take_profit

    @property
    def orders(self) -> list[Any]:
        own = {order for holding in self._sleeve.holdings.values() for order in holding.resting}
        return [order for order in self._market.orders if order.id in own]

    def buy(self, units: float, **terms: Any) -> int:
        return self._order(1.0, units, terms)

    def sell(self, units: float, **terms: Any) -> int:
        return self._order(-1.0, units, terms)

    def _order(self, side: float, units: float, terms: dict[str, Any]) -> int:
        holding = self._holding
        terms = {name: value for name, value in terms.items() if value is not None and value is not False}
        exits = {name: terms.pop(name) for name in EXITS if name in terms}
        if terms.get("reduce_only"):
            if terms.keys() & {"limit", "stop", "at_close"}:
                raise OrderError("in a Blend only a market order can be reduce_only, since positions are netted")
            units = min(units, max(-side * holding.units, 0.0))
        elif not (is_finite(units) and units > 0) or terms.keys() - {"tag", "expires"}:
            # It rests or is cut to fit, or the account knows what is wrong with it.
            order = (self._market.buy if side > 0 else self._market.sell)(units, **terms)
            holding.resting[order] = exits
            return order
        if holding.weight is not None:
            holding.weight += side * units * self._market.unit_value / self._market.equity
        else:
            holding.wanted = (holding.units if holding.wanted is None else holding.wanted) + side * units
        holding.new_exits |= exits
        holding.tag = terms.get("tag")
        holding.netted.append(order := next(self._sleeve.ids))
        self._sleeve.statuses[order] = "open"
        return order

    def target(self, units: float, tag: str | None = None) -> None:
        if not is_finite(units):
            raise OrderError(f"a target must be a finite number, not {units!r}")
        holding = self._holding
        holding.wanted, holding.weight, holding.tag = None if units == holding.units else units, None, tag

    def target_weight(self, share: float, tolerance: float = 0.0, tag: str | None = None) -> None:
        if not is_finite(share):
            raise OrderError(f"a weight must be a finite number, not {share!r}")
        if tolerance and abs(self.weight - share) <= tolerance:
            self.target(self.position)
        elif share == 0:
            self.target(0.0, tag)
        else:
            holding = self._holding
            holding.wanted, holding.weight, holding.tag = None, share * self._sleeve.share, tag

    def set_exits(self, **exits: Any) -> None:
        if unknown := exits.keys() - {*EXITS, "tag"}:
            raise OrderError(f"set_exits takes no {min(unknown)!r}")
        holding, exits = self._holding, {name: value for name, value in exits.items() if value is not None}
        if holding.units or holding.asks:
            holding.new_exits |= exits
        else:
            for own in holding.resting.values():
                own |= exits

    def clear_exits(self) -> None:
        holding = self._holding
        holding.drop_exits()
        for exits in (holding.new_exits, *holding.resting.values()):
            exits.clear()
        if holding.owns_exits:
            self._market.clear_exits()

    def status(self, order: int | None) -> str:
        return self._sleeve.statuses.get(order or 0) or self._market.status(order)

    def cancel(self, order: int | None) -> None:
        if (order or 0) < FIRST_NETTED_ID:
            self._market.cancel(order)
        elif self._sleeve.statuses.get(order or 0) == "open":
            raise OrderError("in a Blend a market order is netted at once; `cancel_all` or a new target replaces it")

    def cancel_all(self) -> None:
        for holding in self._sleeve.holdings.values() if self._column is None else [self._holding]:
            for order in holding.resting:
                self._market.cancel(order)
            self._sleeve.statuses |= dict.fromkeys(holding.netted, "cancelled")
            holding.wanted, holding.weight, holding.netted = None, None, []

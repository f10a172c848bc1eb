"""The market as one strategy of a blend sees it."""

import math
from collections.abc import Callable
from typing import Any

from tapewalk.common.validation import is_finite
from tapewalk.engine.market import Market, OpenOrder
from tapewalk.errors import OrderError
from tapewalk.strategies.netting import Ask, Heard, NettedAsset, Part


class Sleeve:
    """One strategy's share of the account. `traded` holds the assets that any strategy is in, by column."""

    def __init__(self, place: int, share: float, market: Market, traded: dict[int, NettedAsset]) -> None:
        self.place, self.share, self.traded = place, share, traded
        self.statuses: dict[int, str] = {}
        self.heard: list[Heard] = []
        markets = [SleeveMarket(self, asset, asset.column) for asset in market.assets]
        self.assets = SleeveAssets(markets, market)
        self.market = markets[0] if len(markets) == 1 else SleeveMarket(self, market, None)

    def parts(self, column: int | None) -> list[tuple[NettedAsset, Part]]:
        """Its part in one asset, if it has one; or for None, in all."""
        assets = self.traded.values() if column is None else [self.traded[column]] if column in self.traded else []
        return [(asset, asset.parts[self.place]) for asset in assets if self.place in asset.parts]


class SleeveAssets(list["SleeveMarket"]):
    def __init__(self, markets: list["SleeveMarket"], market: Market) -> None:
        super().__init__(markets)
        self._market = market

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._market.assets[key].column)


_NOTHING = Part([], {})


class SleeveMarket:
    """A `Market` whose positions, orders and equity are one sleeve's. Prices and the calendar are the account's."""

    def __init__(self, sleeve: Sleeve, market: Market, column: int | None) -> None:
        self._sleeve, self._market, self._own_column = sleeve, market, column

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._market, name)

    @property
    def _column(self) -> int:
        return self._market.column if self._own_column is None else self._own_column  # a portfolio's market raises

    @property
    def _part(self) -> Part:
        asset = self._sleeve.traded.get(self._column)
        return asset.parts.get(self._sleeve.place, _NOTHING) if asset else _NOTHING

    def _enter(self) -> tuple[NettedAsset, Part]:
        sleeve = self._sleeve
        if (asset := sleeve.traded.get(self._column)) is None:
            asset = sleeve.traded[self._column] = NettedAsset(self._market)
        if (part := asset.parts.get(sleeve.place)) is None:
            part = asset.parts[sleeve.place] = Part(sleeve.heard, sleeve.statuses)
        return asset, part

    @property
    def assets(self) -> SleeveAssets:
        return self._sleeve.assets

    @property
    def equity(self) -> float:
        return self._sleeve.share * self._market.equity

    @property
    def cash(self) -> float:
        paid_for = [(asset.market, part) for asset, part in self._sleeve.parts(None) if part.units]
        return self.equity - sum(part.units * own.unit_value for own, part in paid_for if not own._asset.is_contract)

    @property
    def position(self) -> float:
        return self._part.units

    @property
    def weight(self) -> float:
        return self.position and self.position * self._market.unit_value / self.equity

    @property
    def entry_price(self) -> float:
        return self._part.entry_price

    @property
    def entry_index(self) -> int:
        return self._part.entry_index

    @property
    def stop_loss(self) -> float:
        return self._market.stop_loss if self.position else math.nan

    @property
    def take_profit(self) -> float:
        return self._market.take_profit if self.position else math.nan

    @property
    def orders(self) -> list[OpenOrder]:
        found: list[OpenOrder] = []
        for asset, part in self._sleeve.parts(self._own_column):
            name, own = asset.market.name, set(part.orders)
            found += [order for order in asset.market.orders if order.id in own]
            found += [OpenOrder(ask.order, name, ask.units, math.nan, math.nan, ask.tag or "") for ask in part.netted]
        return sorted(found, key=lambda order: (order.asset, order.id))

    def buy(self, units: float, **terms: Any) -> int:
        return self._order(self._market.buy, units, terms)

    def sell(self, units: float, **terms: Any) -> int:
        return self._order(self._market.sell, units, terms)

    def _order(self, place: Callable[..., int], units: float, terms: dict[str, Any]) -> int:
        if terms.get("oco") in self._sleeve.statuses:
            raise OrderError("in a Blend, oco cannot name a market order that has been netted; check its status")
        asset, part = self._enter()
        if units:
            asset.join(part)
        part.orders.append(order := place(units, **terms))
        return order

    def target(self, units: float, tag: str | None = None) -> None:
        if not is_finite(units):
            raise OrderError(f"a target must be a finite number, not {units!r}")
        if units == 0 and self._part is _NOTHING:
            return
        asset, part = self._enter()
        if units == part.units and asset.has_others(part) and not (part.netted or asset.market_orders(part)):
            part.target = None
            return
        asset.join(part)
        part.target = Ask(units=units - part.units, tag=tag)
        if not asset.is_shared:
            self._market.target(units, tag)
            part.target = part.target if asset.has_target else None

    def target_weight(self, share: float, tolerance: float = 0.0, tag: str | None = None) -> None:
        if not (is_finite(share) and is_finite(tolerance) and tolerance >= 0):
            raise OrderError(f"a weight must be finite, and its tolerance 0 or more, not {share!r} and {tolerance!r}")
        if share == 0 and not (tolerance and self.position):
            self.target(0.0, tag)
            return
        asset, part = self._enter()
        asset.join(part)
        weight, tolerance = share * self._sleeve.share, tolerance * self._sleeve.share
        part.target = Ask(weight=weight, tolerance=tolerance, tag=tag)
        if not asset.is_shared:
            self._market.target_weight(weight, tolerance, tag)
            part.target = part.target if asset.has_target else None

    def set_exits(self, **exits: Any) -> None:
        asset, part = self._enter()
        if not asset.is_active(part):
            return
        if asset.is_shared:
            if any(value is not None for name, value in exits.items() if name != "tag"):
                raise asset.exits_error()
            return
        # Shares are measured from this strategy's entry, which is not the account's if others were in the asset.
        record = self._market._asset
        entry_price, record.entry_price = record.entry_price, part.entry_price
        try:
            self._market.set_exits(**exits)
        finally:
            record.entry_price = entry_price

    def clear_exits(self) -> None:
        asset, part = self._enter()
        if not asset.has_others(part):
            self._market.clear_exits()

    def status(self, order: int | None) -> str:
        return self._sleeve.statuses.get(order or 0) or self._market.status(order)

    def cancel(self, order: int | None) -> None:
        self._market.cancel(order)
        if self._sleeve.statuses.get(order or 0) == "open":
            for _, part in self._sleeve.parts(None):
                for ask in [ask for ask in part.netted if ask.order == order]:
                    part.finish(ask, "cancelled")

    def cancel_all(self) -> None:
        for asset, part in self._sleeve.parts(self._own_column):
            asset.cancel_all(part)

"""Between sleeves and the account: their asks become one order an asset, and its fills become theirs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from tapewalk.engine.market import Fill, Market
from tapewalk.strategies.sleeves import Sleeve, SleeveHolding

_EXIT_REASONS = ("stop_loss", "take_profit", "trailing_stop")
_FORCED = ("liquidation", "delisted", "withdrawal")

Part = tuple[Sleeve, SleeveHolding]


@dataclass
class NettedAsset:
    """One asset of the account, and each sleeve's part in it."""

    asset: Market
    sleeves: Sequence[Sleeve]
    fills_at_close: bool
    fills: list[Fill] = field(default_factory=list)  # since the last close
    position: float = 0.0  # at the last close
    close: float = math.nan  # when the sleeves last asked
    units_in_equity: float = math.nan  # likewise
    order: int | None = None  # the last netted one

    def _parts(self) -> list[Part]:
        column = self.asset.column
        return [(sleeve, sleeve.holdings[column]) for sleeve in self.sleeves if column in sleeve.holdings]

    def settle(self) -> None:
        """Share out what happened in the candle that has just closed."""
        asset, fills, self.fills = self.asset, _whole_orders(self.fills), []
        parts = self._parts()
        before = asset.position - sum(fill.units for fill in fills)
        if self.position and not math.isclose(before, self.position, abs_tol=1e-9 * abs(asset.position)):  # a split
            for _, holding in parts:
                _split(holding, before / self.position)
        self.position = asset.position
        owners = {order: part for part in parts for order in (*part[1].resting, *part[1].guards)}
        netted = [fill for fill in fills if fill.order not in owners and fill.reason not in (*_EXIT_REASONS, *_FORCED)]
        if netted or self.fills_at_close or not math.isnan(asset.open[-1]):
            self._share_out(parts, netted)
        for fill in fills:
            if fill.order in owners:
                self._book_own(*owners[fill.order], fill)
            elif fill not in netted:
                self._close_all(parts, fill)
        for _, holding in parts:
            holding.resting = {order: own for order, own in holding.resting.items() if asset.status(order) == "open"}
            if holding.owns_exits:
                holding.stop_loss, holding.take_profit = asset.stop_loss, asset.take_profit
            elif holding.units:
                self._follow_exits(holding)

    def _share_out(self, parts: list[Part], fills: list[Fill]) -> None:
        """Each sleeve gets what it asked for. Those that asked bear what the account could not do, or did otherwise."""
        asset, traded = self.asset, sum(fill.units for fill in fills)
        unslipped = self.close if self.fills_at_close else asset.open[-1]
        price = sum(fill.units * fill.price for fill in fills) / traded if traded else unslipped
        asking = [part for part in parts if part[1].asks]
        units_in_equity = self.units_in_equity * (self.close / unslipped if unslipped > 0 else 1.0)
        changes = [
            (holding.weight * units_in_equity if holding.weight is not None else holding.wanted or 0.0) - holding.units
            for _, holding in asking
        ]
        if not asking:  # the rest of an order under the volume cap, or the sale of an asset that left the universe
            asking = [part for part in parts if part[1].units] or parts[:1]
            changes = [0.0 if asset.position else -holding.units for _, holding in asking] if fills else []
        rest = traded - sum(changes)
        burdens = [abs(holding.weight or 0.0) for _, holding in asking]
        if not any(burdens):
            burdens = [max(-change * rest, 0.0) for change in changes]
        burdens = burdens if any(burdens) else [1.0] * len(changes)
        changes = [change + rest * burden / sum(burdens) for change, burden in zip(changes, burdens, strict=True)]
        fee, turnover = sum(fill.fee for fill in fills), sum(map(abs, changes))
        for (sleeve, holding), change in zip(asking, changes, strict=False):
            is_filled = abs(change) > 1e-9 * abs(holding.wanted or holding.units or rest)
            if is_filled:
                order, reason = (holding.netted[-1], "market") if holding.netted else (0, "target")
                share = fee * abs(change) / turnover
                self._book(
                    sleeve, holding, Fill(order, asset.name, change, price, share, reason, 0.0, holding.tag or "")
                )
            sleeve.statuses |= dict.fromkeys(holding.netted, "filled" if is_filled else "rejected")
            holding.wanted, holding.weight, holding.netted, holding.tag = None, None, [], None

    def _book(self, sleeve: Sleeve, holding: SleeveHolding, fill: Fill) -> None:
        trail = holding.trail_pct
        holding.book(fill.units, fill.price, self.asset.index)
        if holding.owns_exits and holding.units:  # it may have been set for this very entry
            holding.trail_pct = trail
        sleeve.fills.append(fill._replace(position=holding.units))

    def _book_own(self, sleeve: Sleeve, holding: SleeveHolding, fill: Fill) -> None:
        if fill.order not in holding.guards:
            self._book(sleeve, holding, fill)
            holding.new_exits |= holding.resting[fill.order]
            return
        self._book(sleeve, holding, fill._replace(order=0, reason=holding.guards[fill.order]))
        for order in self.asset.orders:  # as in an account of its own, orders placed to reduce the position end with it
            if order.id in holding.resting and 0 < order.units / fill.units <= 1:
                self.asset.cancel(order.id)
        if holding.units:
            holding.wanted = 0.0

    def _close_all(self, parts: list[Part], fill: Fill) -> None:
        """One of the account's own exits, or a forced close, ends every sleeve's part alike."""
        share, held = fill.units / (fill.position - fill.units), sum(abs(holding.units) for _, holding in parts)
        for sleeve, holding in parts:
            if holding.units:
                own = fill._replace(units=share * holding.units, fee=fill.fee * abs(holding.units) / held)
                self._book(sleeve, holding, own)

    def _follow_exits(self, holding: SleeveHolding) -> None:
        """Take up the exits that came with an entry, and move a trailing stop."""
        asset, side = self.asset, math.copysign(1.0, holding.units)
        worst, best = (asset.low[-1], asset.high[-1]) if side > 0 else (asset.high[-1], asset.low[-1])
        if holding.new_exits and not holding.asks:
            _set_levels(holding, holding.entry_price)
            if side * worst <= side * holding.stop_loss:  # the entry's own candle reached it
                holding.wanted = 0.0
        holding.stop_loss = _tighter(side, holding.stop_loss, best * (1 - side * holding.trail_pct))

    def place(self) -> None:
        """Send the account what the sleeves ask for at this close."""
        asset, parts = self.asset, self._parts()
        holdings = [holding for _, holding in parts if holding.is_active]
        if asking := [holding for holding in holdings if holding.asks]:
            self._send_net(holdings, asking)
        for _, holding in parts:
            for order in holding.guards:
                asset.cancel(order)
            holding.guards = {}
            is_alone = len(holdings) == 1 and holding.is_active
            if holding.owns_exits and not is_alone:
                holding.owns_exits = False
                asset.clear_exits()
            if is_alone and holding.new_exits and (holding.owns_exits or not holding.has_levels):
                asset.set_exits(**holding.new_exits)
                holding.trail_pct = holding.new_exits.get("trail_pct", holding.trail_pct)
                holding.owns_exits, holding.new_exits = True, {}
            elif holding.units and not holding.owns_exits:
                self._guard(holding)
        for sleeve, holding in parts:
            if not holding.is_active:
                del sleeve.holdings[asset.column]

    def _send_net(self, holdings: list[SleeveHolding], asking: list[SleeveHolding]) -> None:
        asset, tag = self.asset, asking[0].tag if len(asking) == 1 else None
        if (value := asset.unit_value) > 0:
            self.close, self.units_in_equity = asset.close[-1], asset.equity / value
        units = sum(own.units if own.wanted is None else own.wanted for own in holdings if own.weight is None)
        weights = [own.weight for own in asking if own.weight is not None]
        if self.order is not None:
            asset.cancel(self.order)
        is_level = not weights and abs(units) <= 1e-9 * max(abs(own.units) for own in holdings)
        units = 0.0 if is_level else units
        has_orders = any(own.resting or own.has_levels or own.new_exits for own in holdings)
        if has_orders and len(holdings) > 1:  # a target would undo what another sleeve's order does at the same open
            asset.target(asset.position)
            change = units + (sum(weights) * self.units_in_equity if weights else 0.0) - asset.position
            if abs(change) > 1e-9 * abs(asset.position):
                place = asset.buy if change > 0 else asset.sell
                self.order = place(abs(change), cut_to_fit=bool(weights), tag=tag)
        elif weights:
            asset.target_weight(sum(weights) + (units / self.units_in_equity if units else 0.0), 0.0, tag)
        else:
            asset.target(units, tag)

    def _guard(self, holding: SleeveHolding) -> None:
        """Orders that stand in for the exits of a sleeve that shares the asset."""
        side = math.copysign(1.0, holding.units)
        asked = holding.weight if holding.wanted is None else holding.wanted
        if asked is not None and asked * side <= 0:
            return
        if holding.new_exits:
            _set_levels(holding, side * max(side * holding.entry_price, side * self.asset.close[-1]))
        units = abs(holding.units if holding.wanted is None else holding.wanted)
        order, first = self.asset.sell if side > 0 else self.asset.buy, None
        if not math.isnan(holding.stop_loss):
            first = order(units, stop=holding.stop_loss)
            holding.guards[first] = "stop_loss" if math.isnan(holding.trail_pct) else "trailing_stop"
        if not math.isnan(holding.take_profit):
            holding.guards[order(units, limit=holding.take_profit, oco=first)] = "take_profit"


def _whole_orders(fills: list[Fill]) -> list[Fill]:
    """An order that reverses the account's position is two fills there, and one for the sleeve that placed it."""
    whole: list[Fill] = []
    for fill in fills:
        if fill.order and whole and (whole[-1].order, whole[-1].price) == (fill.order, fill.price):
            first = whole.pop()
            fill = fill._replace(units=first.units + fill.units, fee=first.fee + fill.fee)
        whole.append(fill)
    return whole


def _set_levels(holding: SleeveHolding, peak: float) -> None:
    """Replace the kinds of exit that `new_exits` names. A new trailing stop starts from `peak`."""
    side, exits, holding.new_exits = math.copysign(1.0, holding.units), holding.new_exits, {}

    def level(name: str, sign: float) -> float:
        by_share = holding.entry_price * (1 + sign * exits.get(f"{name}_pct", math.nan))
        return _tighter(-sign, exits.get(name, math.nan), by_share)

    if not math.isnan(stop := level("stop_loss", -side)):
        holding.stop_loss = stop if math.isnan(holding.trail_pct) else _tighter(side, holding.stop_loss, stop)
    if not math.isnan(target := level("take_profit", side)):
        holding.take_profit = target
    if "trail_pct" in exits:
        holding.trail_pct = exits["trail_pct"]
        holding.stop_loss = _tighter(side, holding.stop_loss, peak * (1 - side * holding.trail_pct))


def _tighter(side: float, *levels: float) -> float:
    """The highest level for a side of 1 and the lowest for -1; NaN if there is none."""
    return side * max((side * level for level in levels if not math.isnan(level)), default=math.nan)


def _split(holding: SleeveHolding, ratio: float) -> None:
    holding.units *= ratio
    holding.wanted = holding.wanted and holding.wanted * ratio
    for name in ("entry_price", "stop_loss", "take_profit"):
        setattr(holding, name, getattr(holding, name) / ratio)

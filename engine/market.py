"""What a strategy's hooks see, and how they trade. The same source runs as Python and compiled."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from tapewalk.common.validation import suggest
from tapewalk.engine.calendar import Calendar
from tapewalk.engine.core import order_book, order_entry, recorded_values
from tapewalk.engine.core.codes import CANCELLED, EPSILON, NO_ORDER, REASONS, STATUSES, TAG_UNIT, TARGET, WEIGHT
from tapewalk.engine.core.events.listings import is_member
from tapewalk.engine.core.exits import own_stop
from tapewalk.engine.core.fills import remainder
from tapewalk.engine.core.ledger import cash_of, unit_exposure
from tapewalk.engine.core.native_helpers import feed_of, name_of
from tapewalk.engine.core.order_entry import checked_exits, order_slot, sole
from tapewalk.engine.core.prices import can_trade
from tapewalk.engine.core.recorded_values import tag_number, text_of
from tapewalk.engine.core.state import Asset, State
from tapewalk.engine.feed import CLOSES, HIGHS, LOWS, OPENS, VOLUMES
from tapewalk.engine.series import Series
from tapewalk.engine.series_native import price_series
from tapewalk.errors import OrderError
from tapewalk.jit.classes import facade
from tapewalk.jit.functions import routine

Status = Literal["none", "open", "filled", "cancelled", "expired", "rejected"]


class Fill(NamedTuple):
    order: int  # the id from buy or sell; 0 for a target, an exit or a forced close
    asset: str
    units: float  # negative when sold
    price: float
    fee: float
    reason: str  # the kind of its order or exit; or liquidation, delisted or withdrawal
    position: float  # after it
    tag: str  # empty for none


class OpenOrder(NamedTuple):
    id: int
    asset: str
    units: float  # still to fill; negative to sell
    limit: float  # NaN for none
    stop: float
    tag: str


@facade(_state=State, _asset=Asset)
class Market(Calendar):
    """One asset and the account, at the close of the present candle. A portfolio's assets are in `assets`."""

    def __init__(self, state: State, asset: Asset) -> None:
        self._state = state
        self._asset = asset

    @cached_property
    def open(self) -> Series:
        return price_series(self._state, sole(self._asset), self._asset.candles.prices.open, OPENS)

    @cached_property
    def high(self) -> Series:
        return price_series(self._state, sole(self._asset), self._asset.candles.prices.high, HIGHS)

    @cached_property
    def low(self) -> Series:
        return price_series(self._state, sole(self._asset), self._asset.candles.prices.low, LOWS)

    @cached_property
    def close(self) -> Series:
        return price_series(self._state, sole(self._asset), self._asset.candles.prices.close, CLOSES)

    @cached_property
    def volume(self) -> Series:
        return price_series(self._state, sole(self._asset), self._asset.volume, VOLUMES)

    @cached_property
    def assets(self) -> "Assets":
        """Each asset's market, by name or by its place as it was passed."""
        return Assets(self._state)

    @property
    def name(self) -> str:
        return name_of(self._state, sole(self._asset))

    @property
    def column(self) -> int:
        """This asset's place in `assets`, and its column in a series of `prepare`."""
        return sole(self._asset).column

    @property
    def name_order(self) -> int:
        """This asset's place among the names, sorted: a tie-break that ignores how the assets were passed."""
        return sole(self._asset).number

    @property
    def tradable(self) -> bool:
        """Whether this asset has a candle now, is not halted, and is in the universe."""
        return can_trade(sole(self._asset).candles, self._state.now) and is_member(self._state, self._asset)

    @property
    def position(self) -> float:
        """Units held; negative when short."""
        return sole(self._asset).position

    @property
    def weight(self) -> float:
        """The position's value as a share of equity."""
        asset = sole(self._asset)
        return asset.position * unit_exposure(asset) / self._state.account.equity

    @property
    def unit_value(self) -> float:
        """What one unit is worth at this close, in the account's money; for a contract, its notional value."""
        return unit_exposure(sole(self._asset))

    @property
    def point_value(self) -> float:
        """What one unit gains, in the account's money, as the price rises by 1."""
        return sole(self._asset).scale

    @property
    def entry_price(self) -> float:
        """The average price of the units held; NaN when flat."""
        return sole(self._asset).entry_price

    @property
    def entry_index(self) -> int:
        """The row of the candle in which the position was opened; -1 when flat."""
        return sole(self._asset).entry_index

    @property
    def stop_loss(self) -> float:
        """The tighter of the position's stop-loss and trailing stop; NaN for none."""
        return own_stop(sole(self._asset))[0]

    @property
    def take_profit(self) -> float:
        return sole(self._asset).exits.take_profit

    @property
    def cash(self) -> float:
        return cash_of(self._state)

    @property
    def equity(self) -> float:
        return self._state.account.equity

    @property
    def index(self) -> int:
        """The present candle's row, among all that `prepare` saw."""
        return self._state.now

    def buy(
        self,
        units: float,
        *,
        limit: float | None = None,
        stop: float | None = None,
        expires: int | None = None,
        oco: int | None = None,
        at_close: bool = False,
        stop_loss: float | None = None,
        take_profit: float | None = None,
        stop_loss_pct: float | None = None,
        take_profit_pct: float | None = None,
        trail_pct: float | None = None,
        reduce_only: bool = False,
        cut_to_fit: bool = False,
        tag: str | None = None,
    ) -> int:
        """Order units, and return the order's id. Without `limit`, `stop` or `at_close` it is a market order.

        `expires` counts candles; `oco` is the id of an order that this one cancels, or is cancelled by, on a fill.
        The exits protect the position it opens: prices, or shares of the fill price (0.02 is 2%).
        `reduce_only` never opens or reverses, and ends with the position. `cut_to_fit` takes what the account can
        afford, where the order would be rejected. `tag` is carried to its fills, its exits and its trade.
        """
        terms = order_entry.checked_terms(self._state, self._asset, limit, stop, expires, oco, at_close)
        options = bool(reduce_only), bool(cut_to_fit), tag_number(self._state, tag)
        exits = checked_exits(self._asset, stop_loss, stop_loss_pct, take_profit, take_profit_pct, trail_pct)
        return order_entry.place(self._state, self._asset, 1.0, units * 1.0, terms, options, exits)

    def sell(
        self,
        units: float,
        *,
        limit: float | None = None,
        stop: float | None = None,
        expires: int | None = None,
        oco: int | None = None,
        at_close: bool = False,
        stop_loss: float | None = None,
        take_profit: float | None = None,
        stop_loss_pct: float | None = None,
        take_profit_pct: float | None = None,
        trail_pct: float | None = None,
        reduce_only: bool = False,
        cut_to_fit: bool = False,
        tag: str | None = None,
    ) -> int:
        """As `buy`, for a positive number of units to sell."""
        terms = order_entry.checked_terms(self._state, self._asset, limit, stop, expires, oco, at_close)
        options = bool(reduce_only), bool(cut_to_fit), tag_number(self._state, tag)
        exits = checked_exits(self._asset, stop_loss, stop_loss_pct, take_profit, take_profit_pct, trail_pct)
        return order_entry.place(self._state, self._asset, -1.0, units * 1.0, terms, options, exits)

    def target(self, units: float, tag: str | None = None) -> None:
        """Trade to a position of so many units, negative for a short. It replaces a target that has not filled."""
        asset = self._asset
        if units != asset.position or asset.unsettled:
            order_entry.set_target(self._state, asset, TARGET, units * 1.0, 0.0, tag_number(self._state, tag))

    def target_weight(self, share: float, tolerance: float = 0.0, tag: str | None = None) -> None:
        """Trade to a share of equity after costs, unless the position is within `tolerance` of that share already."""
        state, asset = self._state, self._asset
        if share == 0 and tolerance == 0:  # it needs no sizing
            self.target(0.0, tag)
        elif not (share == 1 and tolerance == 0 and _is_all_in(state, asset)):  # no price moves it from there
            order_entry.set_target(state, asset, WEIGHT, share * 1.0, tolerance * 1.0, tag_number(state, tag))

    def set_exits(
        self,
        *,
        stop_loss: float | None = None,
        take_profit: float | None = None,
        stop_loss_pct: float | None = None,
        take_profit_pct: float | None = None,
        trail_pct: float | None = None,
        tag: str | None = None,
    ) -> None:
        """Replace the kinds of exit that are named. Shares are measured from `entry_price`.

        When flat or reversing, they go to the target and the orders just placed. A trailing stop keeps its peak.
        """
        exits = checked_exits(self._asset, stop_loss, stop_loss_pct, take_profit, take_profit_pct, trail_pct)
        order_entry.set_exits(self._state, self._asset, exits, tag_number(self._state, tag))

    def clear_exits(self) -> None:
        """Drop the position's exits, and those that its open orders would bring."""
        order_entry.clear_exits(self._state, self._asset)

    def status(self, order: int | None) -> Status:
        return STATUSES[order_entry.status_of(self._state, order_slot(self._state, order))]  # type: ignore[return-value]

    def cancel(self, order: int | None) -> None:
        """Cancel an order. That is harmless if it has finished."""
        order_id = order_slot(self._state, order)
        if order_id != NO_ORDER:
            order_book.cancel(self._state, order_id, CANCELLED)

    def cancel_all(self) -> None:
        """Cancel the orders and the target of this asset, or of a whole portfolio. Positions keep their exits."""
        for number in _numbers(self._state, self._asset):
            order_book.cancel_all(self._state, self._state.assets[number], CANCELLED)

    @property
    def orders(self) -> list[OpenOrder]:
        """The open orders of this asset, oldest first; or of a whole portfolio, asset by asset."""
        state = self._state
        return [
            _describe(state, order_id)
            for number in _numbers(state, self._asset)
            for order_id in order_entry.open_orders(state, state.assets[number])[::-1]
        ]

    def record(self, name: str, value: float) -> None:
        """Keep a value of this candle under a name, for `result.recorded` and the report."""
        recorded_values.record_value(self._state, self._asset, name, value * 1.0)


class Assets:
    def __init__(self, state: State) -> None:
        self._state = state
        self._markets = [market_at(state, column) for column in range(state.assets.count)]
        self._named = dict(zip(feed_of(state).names, self._markets, strict=True))

    def __len__(self) -> int:
        return self._state.assets.count

    def __iter__(self) -> Iterator[Market]:
        return iter(self._markets)

    def __getitem__(self, key: int | str) -> Market:
        try:
            return self._named[key] if isinstance(key, str) else self._markets[key]
        except KeyError:
            raise OrderError(f"there is no asset {key!r}; {suggest(key, self._named)}") from None
        except IndexError:
            raise OrderError(f"there is no asset {key}; the {len(self)} assets are numbered from 0") from None


@routine
def market_at(state: State, column: int) -> Market:
    return Market(state, state.assets[state.numbers[column]])


@routine(inline=True, on_disk=True)
def market_of(state: State) -> Market:
    """The market that hooks are given: the asset's if there is just one."""
    return Market(state, state.assets[0] if state.assets.count == 1 else state.portfolio)


@routine(inline=True, on_disk=True)
def last_reported_fill(state: State) -> Fill:
    row = state.log.fills[state.hooks.reported - 1]
    name = name_of(state, state.assets[row.asset])
    reason, tag = REASONS[row.reason % TAG_UNIT], text_of(state, row.reason // TAG_UNIT)
    return Fill(max(row.order, NO_ORDER), name, row.units, row.price, row.fee, reason, row.position, tag)


@routine
def _numbers(state: State, asset: Asset) -> range:
    return range(asset.number, asset.number + 1) if asset.number >= 0 else range(state.assets.count)


@routine
def _describe(state: State, order_id: int) -> OpenOrder:
    order = state.orders[order_id]
    asset = state.assets[order.asset]
    tag = text_of(state, order.tag)
    return OpenOrder(order_id, name_of(state, asset), remainder(asset, order), order.limit, order.stop, tag)


@routine
def _is_all_in(state: State, asset: Asset) -> bool:
    alone = state.assets.count == 1 and not state.rules.has_events and not asset.unsettled and asset.position > 0
    return alone and abs(state.account.cash) <= 1e-3 * EPSILON * state.account.equity and state.rules.leverage >= 1

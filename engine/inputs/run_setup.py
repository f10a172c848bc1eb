"""Writing a run's candles and settings into its state."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.rates import rates_on_candles
from tapewalk.data.checks import PRICES
from tapewalk.data.timezones import written_times
from tapewalk.engine.broker import PER_ASSET, Broker
from tapewalk.engine.core.codes import BOOKS, NEVER
from tapewalk.engine.core.recorded_values import name_key
from tapewalk.engine.core.state import Asset, Costs, PriceColumns, State, Tape
from tapewalk.engine.feed import CLOSES, HIGHS, LOWS, VOLUMES, Feed
from tapewalk.engine.inputs.cash_flows import deposit_amounts, funding_schedules
from tapewalk.engine.inputs.currencies import currencies_of
from tapewalk.engine.inputs.detail import Columns, Detail
from tapewalk.engine.inputs.halts import paid_after_halts
from tapewalk.errors import SettingError
from tapewalk.jit.structs import allocate, point

_COSTS = frozenset(name for name in PER_ASSET if hasattr(Costs, name))
_OF_THE_ASSET = frozenset({"lot", "tick", "multiplier", "margin"})
_TERMS = frozenset({"lot", "margin", "min_fee", "max_fee_share", "min_value", "volume_share", "impact"})
_RATES = frozenset({"interest", "cash_rate"})
_DATED = frozenset({"interest", "cash_rate", "deposits", "funding", "currency", "fx"})


class RunSetup:
    """A broker's settings, held against the candles and placed on them. Any number of runs can share it.

    It keeps alive all that their states point to.
    """

    def __init__(self, feed: Feed, broker: Broker, first: int) -> None:
        self.feed, self.broker, self.first = feed, broker, first
        given = broker.given
        self.by_asset = {name: broker.by_asset(name, feed.names) for name in PER_ASSET.intersection(given)}
        self.tables: dict[str, Floats] = {}  # by the names in `Events`
        self.funding: Mapping[str, Any] = {}
        self.currencies: Sequence[int] = ()
        if not _DATED.isdisjoint(given):
            self._place_dated_settings()
        if (adjustments := feed.extras.adjustments) is not None:
            named = {name: getattr(adjustments, name) for name in ("real_shares", "splits", "dividends", "rolls")}
            named["offsets"] = adjustments.contract_offsets
            self.tables |= {name: table for name, table in named.items() if table is not None}
            if adjustments.dividends is not None:
                self.tables["dividends"] = paid_after_halts(adjustments.dividends, adjustments.splits, feed)
        if "fee" in given or "maker_fee" in given:
            fees, makers = (broker.by_asset(name, feed.names) for name in ("fee", "maker_fee"))
            self.by_asset["maker_fee"] = [fee if own is None else own for fee, own in zip(fees, makers, strict=True)]
        rates = (name in self.tables or given.get(name) for name in _RATES)
        self._accrues = any(rates) or any(self.by_asset.get("borrow_rate", ()))
        self._check_margins()
        self._check_volumes()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "template"}  # which holds addresses

    def _place_dated_settings(self) -> None:
        feed, broker, first = self.feed, self.broker, self.first
        for name in sorted(_RATES):
            rate = getattr(broker, name)
            if isinstance(rate, pd.Series):
                rates = rates_on_candles(name, rate.set_axis(written_times(rate)), feed.times[first:])
                self.tables[name] = np.append(np.zeros(first), rates)
        if broker.deposits is not None:
            self.tables["deposits"] = deposit_amounts(broker.deposits, feed, first)
        if broker.funding is not None:
            self.funding = funding_schedules(broker.funding, feed, first)
        if (currencies := currencies_of(broker, feed, first)) is not None:
            self.tables["rates"], self.currencies = currencies

    def _check_margins(self) -> None:
        margin = self.broker.margin
        if isinstance(margin, Mapping):
            for name, is_contract in zip(self.feed.names, self.contracts, strict=True):
                if is_contract and name not in margin:
                    raise SettingError(
                        f"the contract {name!r} has no margin, though others have: add it to `margin`, "
                        "with None if `leverage` is to limit it"
                    )

    def _check_volumes(self) -> None:
        for setting in ("volume_share", "impact"):
            for column, value in enumerate(self.by_asset.get(setting, ())):
                prices = self.feed.prices[column]
                if value and (np.isnan(prices[VOLUMES]) > np.isnan(prices[CLOSES]))[self.first :].any():
                    name = self.feed.names[column]
                    raise SettingError(f"{setting} needs a volume for every candle, and {name!r} lacks some")

    @cached_property
    def contracts(self) -> list[bool]:
        """For each asset as it was passed, whether it is one."""
        named = self.broker.contracts
        return [named is True or name in named for name in self.feed.names]  # type: ignore[operator]

    @cached_property
    def multipliers(self) -> Floats:
        return np.array([own or 1.0 for own in self.broker.by_asset("multiplier", self.feed.names)], float)

    @cached_property
    def calendars(self) -> tuple[str | None, ...]:
        """The distinct ones. The first is the whole market's."""
        named = dict.fromkeys(self.by_asset.get("calendar", [None]))
        return tuple(named if len(named) == 1 else dict.fromkeys([None, *named]))

    def rates_of(self, column: int) -> Floats | None:
        """The account's money for one of an asset's currency, at each close."""
        row = self.currencies[column] if self.currencies else 0
        return self.tables["rates"][row - 1] if row else None

    @cached_property
    def template(self) -> tuple[Any, Any]:
        """An array of one state, and one of its assets, of which each run takes a copy."""
        feed, broker = self.feed, self.broker
        states, assets = allocate(State, 1), allocate(Asset, len(feed.names))
        state: State = states[0]
        rules = state.rules
        state.assets.count, state.books.count = len(assets), BOOKS * len(assets)
        state.now = state.first = self.first
        state.length, state.account.cash = feed.length, broker.cash
        state.clock.ticks_a_second = feed.ticks_a_second
        point(state.clock, "ticks", feed.ticks)
        point(state, "numbers", feed.numbers)
        rules.leverage, rules.maintenance_margin = broker.leverage, broker.maintenance_margin
        rules.limit_on_touch, rules.fill_at_close = broker.limit_fill == "touch", broker.fill == "close"
        rules.is_isolated = broker.margin_mode == "isolated"

        state.portfolio.number = -1
        for number, asset in enumerate(assets):
            asset.number = number
        in_order = [assets[number] for number in feed.numbers.tolist()]  # as they were passed
        self._write_candles(state, in_order)
        for setting, values in self.by_asset.items():
            for asset, value in zip(in_order, values, strict=True):
                self._write_setting(state, asset, setting, value)
        if feed.quotes is not None or feed.extras.details:
            self._write_quotes_and_detail(in_order)
        if self.tables or self.funding or feed.extras.details or feed.extras.members is not None or self._accrues:
            self._write_events(state, in_order)
        return states, assets

    def _write_candles(self, state: State, assets: Sequence[Asset]) -> None:
        feed, delisting = self.feed, NEVER
        for column, (asset, name, addresses) in enumerate(zip(assets, feed.names, feed.addresses, strict=True)):
            asset.column, asset.name_length, asset.name_key = column, len(name), name_key(name)
            asset.last_candle = last = feed.last_candles[column]
            if self.first <= last < feed.length - 1:
                delisting = min(delisting, last)
            _point_tape(asset.candles, addresses[:VOLUMES], addresses[-2])
            point(asset, "volume", addresses[VOLUMES])
            point(asset, "name", addresses[-1])
        state.next_delisting = delisting

    def _write_setting(self, state: State, asset: Asset, setting: str, value: Any) -> None:
        if value and setting in _TERMS:
            asset.has_terms = True
        if setting == "allow_short" and not value:
            asset.long_only = asset.has_terms = True
        elif setting == "calendar":
            asset.calendar = self.calendars.index(value)
        elif value and setting in _COSTS:
            setattr(asset.costs, setting, value)
            if setting in ("volume_share", "impact"):
                asset.is_elaborate = True
        elif value and setting in _OF_THE_ASSET:
            setattr(asset, setting, value)
            if setting in ("multiplier", "margin"):
                asset.is_contract = state.rules.has_contracts = True

    def _write_quotes_and_detail(self, assets: Sequence[Asset]) -> None:
        feed = self.feed
        for column, asset in enumerate(assets):
            detail = feed.extras.details.get(feed.names[column])
            asset.is_elaborate = asset.has_terms = True
            if feed.quotes is not None:
                _point_quotes(asset.candles, list(feed.quotes[0][:, column]), list(feed.quotes[1][:, column]))
            if detail is not None:
                _point_detail(asset, detail)
            if (reach := feed.reaches[column]) is not None:
                point(asset.candles, "lowest", reach[0])
                point(asset.candles, "highest", reach[1])

    def _write_events(self, state: State, assets: Sequence[Asset]) -> None:
        feed, events, tables = self.feed, state.events, self.tables
        state.rules.has_events = True
        state.clock.candle_nanoseconds = feed.interval // pd.Timedelta(1, "ns")
        state.clock.nanoseconds_a_tick, events.next_funding = 10**9 // feed.ticks_a_second, -NEVER
        events.accrues, events.pays_on_cash = self._accrues, "cash_rate" in tables or bool(self.broker.cash_rate)
        for name in _RATES - tables.keys():
            getattr(events, name).constant = getattr(self.broker, name)
        events.is_funded, events.has_detail = bool(self.funding), bool(feed.extras.details)
        events.changes_instruments = bool(tables.keys() - _RATES - {"deposits", "rolls"})
        events.flows.exists = bool(events.accrues or self.funding or "rates" in tables or "dividends" in tables)
        for name, values in tables.items():
            getattr(events, name).exists = True
            point(getattr(events, name), "values", values)
        if feed.extras.members is not None:
            events.has_universe = True
            point(events, "members", feed.member_bits)
        for column, asset in enumerate(assets):
            if (rates := self.rates_of(column)) is not None:
                asset.currency, asset.rate = self.currencies[column], rates[max(self.first - 1, 0)]
            if (funding := self.funding.get(feed.names[column])) is not None:
                asset.funding.exists = True
                point(asset.funding, "nanoseconds", funding[0])
                point(asset.funding, "rates", funding[1])


def _point_columns(columns: PriceColumns, values: Sequence[Any]) -> None:
    for name, own in zip(PRICES, values, strict=True):
        point(columns, name, own)


def _point_tape(tape: Tape, prices: Sequence[Any], volume: Any) -> None:
    _point_columns(tape.prices, prices)
    point(tape, "lowest", prices[LOWS])
    point(tape, "highest", prices[HIGHS])
    if volume is not None:
        tape.has_volume = True
        point(tape, "volume", volume)


def _point_quotes(tape: Tape, bid: Columns, ask: Columns) -> None:
    tape.is_quoted = True
    _point_columns(tape.bid, bid)
    _point_columns(tape.ask, ask)
    point(tape, "lowest", bid[LOWS])
    point(tape, "highest", ask[HIGHS])


def _point_detail(asset: Asset, detail: Detail) -> None:
    own = asset.detail
    own.exists, own.nanoseconds_a_tick = True, detail.nanoseconds_a_tick
    _point_tape(own.tape, detail.prices, detail.volume)
    if detail.quotes is not None:
        _point_quotes(own.tape, *detail.quotes)
    for name in ("ticks", "starts", "ends"):
        point(own, name, getattr(detail, name))

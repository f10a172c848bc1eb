"""One pass of the loop over some candles, driven from Python."""

import math
import threading
import time
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tapewalk.common.validation import suggest
from tapewalk.engine.broker import Broker, PerAsset
from tapewalk.engine.cash_flows import deposit_amounts, funding_rates
from tapewalk.engine.core import loop
from tapewalk.engine.core.recorded_values import name_key
from tapewalk.engine.core.state import BOOKS, EPSILON, NEVER, Asset, Book, State
from tapewalk.engine.feed import CLOSES, VOLUMES, Feed
from tapewalk.engine.market import Fill, Market, last_reported_fill, market_of
from tapewalk.errors import SettingError
from tapewalk.jit.lazy_linking import TABLE
from tapewalk.jit.structs import address_of, allocate, entry_point, point

# Compiled hooks run in chunks, between which Python sees Ctrl-C. Chunks grow while they take less than the time given.
_FIRST_CHUNK, _LARGEST_CHUNK, _CHUNK_SECONDS = 64, 32_768, 0.01
_PARTS = TABLE.ctypes.data
_THREAD_CHUNK = 1 << 20  # only the main thread gets Ctrl-C, and the others do well to stay away from the GIL


class _Buffers:
    """Frees what the loop allocated, once nothing refers to the state."""

    def __init__(self, memory: Any, books: Any) -> None:
        self._owned, self._address = (memory, books), address_of(memory)
        self._release = entry_point(loop.release, State)

    def __del__(self) -> None:
        self._release(self._address)


class Run:
    """Trades the candles from row `first` on. Call `decide` and use `market` in turn, or let hooks drive it."""

    def __init__(self, feed: Feed, broker: Broker, first: int = 0) -> None:
        self.feed, self.broker, self.first = feed, broker, first
        self.first_decision = first
        self.equity = np.empty(feed.length - first)  # filled as the candles pass
        self.deposits = None if broker.deposits is None else deposit_amounts(broker.deposits, feed, first)
        count = len(feed.names)
        memory, assets, books = allocate(State, 1), allocate(Asset, count), allocate(Book, BOOKS * count)
        state: State = memory[0]
        self.state = state
        funding = {} if broker.funding is None else funding_rates(broker.funding, feed, first)
        vars(state).update(feed=feed, owns=(_Buffers(memory, books), assets, funding, self.equity, self.deposits))
        self._address = address_of(state)
        self._advance = entry_point(loop.advance, State, int)

        state.now = state.first = first
        state.length, state.account.cash = feed.length, broker.cash
        state.assets.address, state.assets.count = address_of(assets), count
        state.books.address, state.books.count = address_of(books), BOOKS * count
        state.journal.ambiguous_at = state.journal.ruined_at = -1
        state.portfolio.number, state.portfolio.position = -1, math.nan
        state.clock.ticks_a_second = feed.ticks_a_second
        point(state.journal, "equity", self.equity)
        point(state.clock, "ticks", feed.ticks)
        point(state, "parts", _PARTS)
        point(state, "numbers", feed.numbers)
        if self.deposits is not None:
            point(state, "deposits", self.deposits)
        self._set_rules()
        self._set_assets(assets, funding)
        entry_point(loop.begin, State)(self._address)

    def _set_rules(self) -> None:
        broker, costs, rules = self.broker, self.state.costs, self.state.rules
        costs.fee, costs.maker_fee = broker.fee, broker.fee if broker.maker_fee is None else broker.maker_fee
        costs.fee_per_unit, costs.fee_per_order = broker.fee_per_unit, broker.fee_per_order
        costs.slippage, costs.interest = broker.slippage, broker.interest
        rules.leverage, rules.maintenance_margin = broker.leverage, broker.maintenance_margin
        rules.volume_share = broker.volume_share or 0.0
        rules.limit_margin = EPSILON if broker.limit_fill == "through" else -EPSILON
        rules.fill_at_close = broker.fill == "close"
        rules.financed = bool(broker.interest or broker.borrow_rate) or broker.funding is not None
        rules.deposited = self.deposits is not None

    def _set_assets(self, assets: Any, funding: Mapping[str, np.ndarray]) -> None:
        feed, broker = self.feed, self.broker
        self.multipliers = self._by_asset("multiplier", broker.multiplier, 1.0)
        lots, rates = (
            self._by_asset("lot", broker.lot or 0, 0.0),
            self._by_asset("borrow_rate", broker.borrow_rate, 0.0),
        )
        self._check_names("funding", funding)
        self.state.next_delisting = NEVER
        for number, (asset, column) in enumerate(zip(assets, feed.columns, strict=True)):
            name, prices = feed.names[column], feed.prices[column]
            asset.number, asset.column, asset.traded_at = number, column, -1
            asset.name_length, asset.name_key = len(name), name_key(name)
            asset.multiplier, asset.lot, asset.borrow_rate = self.multipliers[column], lots[column], rates[column]
            asset.last_candle = feed.last_candles[column]
            if self.first <= asset.last_candle < feed.length - 1:
                self.state.next_delisting = min(self.state.next_delisting, asset.last_candle)
            for field, address in feed.addresses[column].items():
                point(asset, field, address)
            if name in funding:
                asset.funded = True
                point(asset, "funding", funding[name])
            if broker.volume_share and (np.isnan(prices[VOLUMES]) > np.isnan(prices[CLOSES]))[self.first :].any():
                raise SettingError(f"volume_share needs a volume for every candle, and {name!r} lacks some")

    def _check_names(self, setting: str, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in self.feed.names:
                raise SettingError(f"{setting} names the unknown asset {name!r}; {suggest(name, self.feed.names)}")

    def _by_asset(self, setting: str, value: PerAsset, default: float) -> list[float]:
        if not isinstance(value, Mapping):
            return [value] * len(self.feed.names)
        self._check_names(setting, value)
        return [value.get(name, default) for name in self.feed.names]

    def use_calendar(self, names: Collection[str] = ()) -> None:
        point(self.state.clock, "local", self.feed.local_ticks)
        self.state.clock.has_local = True

    @cached_property
    def market(self) -> Market:
        """The market as plain Python sees it."""
        self.use_calendar()
        return market_of(self.state)

    def decide(self) -> bool:
        """Go on to the next close at which a strategy would decide. False once the candles are over, or after ruin."""
        return bool(self._advance(self._address, self.feed.length) == loop.ON_CANDLE)

    @property
    def is_ruined(self) -> bool:
        return self.state.journal.ruined_at >= 0

    def cancel_resting_orders(self) -> None:
        """Cancel the orders that wait for a price."""
        for order in self.market.orders:
            if not (math.isnan(order.limit) and math.isnan(order.stop)):
                self.market.cancel(order.id)

    def go_flat(self) -> None:
        """Between two candles: cancel all orders and exits, and close each position at its next open, silent."""
        self.market.cancel_all()
        for asset in self.market.assets:
            asset.clear_exits()
            asset.target(0)
            self.state.orders[asset.name_order].silent = True
        loop.watch_all(self.state)

    def _set_hooks(self, on_candle: int, on_fill: int, wants_fills: bool, warmup: int) -> None:
        hooks = self.state.hooks
        if self.state.now == self.first:
            self.first_decision = max(warmup, self.first)
        hooks.on_candle, hooks.on_fill, hooks.wants_fills, hooks.first_candle = on_candle, on_fill, wants_fills, warmup
        hooks.reported = self.state.journal.fills.count

    def play(
        self,
        on_candle: Callable[[Market], None],
        on_fill: Callable[[Market, Fill], None] | None,
        warmup: int,
        until: int,
    ) -> None:
        """Run hooks as plain Python, up to the row `until`."""
        self._set_hooks(0, 0, on_fill is not None, warmup)
        advance, address, market, decision = self._advance, self._address, self.market, loop.ON_CANDLE
        while event := advance(address, until):
            if event == decision:
                on_candle(market)
            elif on_fill:
                on_fill(market, last_reported_fill(self.state))

    def play_compiled(self, strategy: int, on_candle: int, on_fill: int, warmup: int, until: int) -> None:
        """Run compiled hooks, given as addresses, up to the row `until`."""
        self._set_hooks(on_candle, on_fill, on_fill != 0, warmup)
        state, is_main = self.state, threading.current_thread() is threading.main_thread()
        state.hooks.strategy = strategy
        chunk, largest = (_FIRST_CHUNK, _LARGEST_CHUNK) if is_main else (_THREAD_CHUNK, _THREAD_CHUNK)
        while state.now < until:
            began = time.perf_counter()
            self._advance(self._address, min(state.now + chunk, until))
            quick = time.perf_counter() - began < _CHUNK_SECONDS
            chunk = min(chunk * 8, largest) if quick or not is_main else max(chunk // 2, 1)

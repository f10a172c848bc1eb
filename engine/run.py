"""One pass of the loop over some candles, driven from Python."""

import math
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np

from tapewalk.engine.broker import Broker
from tapewalk.engine.calendar import WALL_CLOCK_FIELDS, load_tables_for
from tapewalk.engine.core import loop
from tapewalk.engine.core.matching.bands import watch_all
from tapewalk.engine.core.state import Book, State
from tapewalk.engine.feed import Feed
from tapewalk.engine.inputs.run_setup import RunSetup
from tapewalk.engine.market import Fill, Market, last_reported_fill, market_of
from tapewalk.jit.structs import address_of, allocate, copy_of, entry_point, point


class _Buffers:
    """Frees what the loop allocated, once nothing refers to the state."""

    def __init__(self, memory: Any, books: Any) -> None:
        self._owned, self._address = (memory, books), address_of(memory)
        self._release = entry_point(loop.release, State)

    def __del__(self) -> None:
        self._release(self._address)


class Run:
    """Trades the candles from row `first` on. Call `decide` and use `market` in turn, or let hooks drive it."""

    def __init__(self, feed: Feed, broker: Broker, first: int = 0, setup: RunSetup | None = None) -> None:
        """`setup` is one that was made of the same three, for another run."""
        self.feed, self.broker, self.first = feed, broker, first
        self.setup = setup or RunSetup(feed, broker, first)
        self.first_decision = first
        self.equity = np.empty(feed.length - first)  # filled as the candles pass
        memory, assets = map(copy_of, self.setup.template)
        state: State = memory[0]
        self.state, books = state, allocate(Book, state.books.count)
        self._address = address_of(state)
        self._advance = entry_point(loop.advance, State, int)

        state.assets.address, state.books.address = address_of(assets), address_of(books)
        point(state.log, "equity", self.equity)
        self.flows = np.zeros((len(assets), feed.length)) if state.events.flows.exists else None
        if self.flows is not None:
            point(state.events.flows, "values", self.flows)
        owned = _Buffers(memory, books), assets, self.equity, self.flows
        vars(state).update(feed=feed, setup=self.setup, owns=owned)
        entry_point(loop.begin, State)(self._address)

    def use_calendar(self, names: Collection[str] = WALL_CLOCK_FIELDS) -> None:
        """Before compiled hooks run that read these attributes of the market."""
        load_tables_for(self.state, names)

    @cached_property
    def market(self) -> Market:
        """The market as plain Python sees it."""
        return market_of(self.state)

    def decide(self) -> bool:
        """Go on to the next close at which a strategy would decide. False once the candles are over, or after ruin."""
        return bool(self._advance(self._address, self.feed.length) == loop.ON_CANDLE)

    @property
    def is_ruined(self) -> bool:
        return self.state.log.ruined_at >= 0

    @property
    def rejection_count(self) -> int:
        return self.state.log.rejections.count

    def cancel_resting_orders(self) -> None:
        """Cancel the orders that wait for a price."""
        for order in self.market.orders:
            if not (math.isnan(order.limit) and math.isnan(order.stop)):
                self.market.cancel(order.id)

    def go_flat(self) -> None:
        """Between two candles: cancel all orders and exits, and close each position at its next open, silently."""
        self.market.cancel_all()
        for asset in self.market.assets:
            asset.clear_exits()
            asset.target(0)
            self.state.orders[asset.name_order].silent = True
        watch_all(self.state)

    def _set_hooks(self, on_candle: int, on_fill: int, wants_fills: bool, warmup: int) -> None:
        hooks = self.state.hooks
        if self.state.now == self.first:
            self.first_decision = max(warmup, self.first)
        hooks.on_candle, hooks.on_fill, hooks.wants_fills, hooks.first_candle = on_candle, on_fill, wants_fills, warmup
        hooks.reported = self.state.log.fills.count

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

    def set_compiled_hooks(self, strategy: int, on_candle: int, on_fill: int, warmup: int) -> None:
        """Given as addresses. `advance` then calls them."""
        self._set_hooks(on_candle, on_fill, on_fill != 0, warmup)
        self.state.hooks.strategy = strategy

    def advance(self, until: int) -> None:
        self._advance(self._address, until)

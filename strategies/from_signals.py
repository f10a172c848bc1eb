"""Positions that follow tables of entries and exits."""

import numpy as np
import pandas as pd

from tapewalk.common.validation import is_finite
from tapewalk.engine.market import Market
from tapewalk.engine.strategy import Strategy, causal
from tapewalk.errors import DataError, SettingError
from tapewalk.strategies.dated_tables import Table, rows_of

_BUY, _SELL, _SHORT, _COVER = 1, 2, 4, 8
_SIGNALS = {"entries": _BUY, "exits": _SELL, "short_entries": _SHORT, "short_exits": _COVER}


class FromSignals(Strategy):
    """Enter and leave on tables of true and false, which are matched to the candles as `FromWeights` matches its own.

    An entry opens `units`, or `weight` of equity: by default an equal share for each asset that the entries name. It
    is ignored while that position is open, and reverses an opposite one. Signals that contradict each other at one
    close do nothing.
    """

    entries: Table | None = None
    exits: Table | None = None
    short_entries: Table | None = None
    short_exits: Table | None = None
    weight: float | None = None
    units: float | None = None
    stop_loss_pct: float | None = None
    take_profit_pct: float | None = None
    trail_pct: float | None = None
    sparse: bool = False
    takes_over = True

    @causal
    def prepare(self, candles: pd.DataFrame) -> None:
        self._check_settings()
        signals = np.zeros((len(candles), candles["close"].size // len(candles)), np.int8)
        named = 1
        for name, bit in _SIGNALS.items():
            if (table := getattr(self, name)) is not None:
                shown, values, assets = rows_of(table, name, candles, self.sparse)
                if (is_odd := (values != 0) & (values != 1)).any():
                    raise DataError(
                        f"{name} must be true or false, not {values[is_odd][0]:g}; shorts have short_entries"
                    )
                rows, columns = np.nonzero(values)
                signals[shown[rows], columns] |= bit
                named = max(named, assets if bit in (_BUY, _SHORT) else 0)
                setattr(self, name, None)
        for both in (_BUY | _SELL, _SHORT | _COVER, _BUY | _SHORT):
            signals[signals & both == both] &= ~both
        self.signals, self.has_signals = signals.astype(np.float64), np.count_nonzero(signals, axis=1) > 0
        self.size = float(self.units or self.weight or 1 / named)
        self.has_exits = (self.stop_loss_pct, self.take_profit_pct, self.trail_pct) != (None, None, None)

    def _check_settings(self) -> None:
        if self.entries is None and self.short_entries is None:
            raise SettingError("FromSignals needs `entries` or `short_entries`")
        if self.weight is not None and self.units is not None:
            raise SettingError("give FromSignals `weight` or `units`, not both")
        for name, size in (("weight", self.weight), ("units", self.units)):
            if size is not None and not (is_finite(size) and size > 0):
                raise SettingError(f"{name} must be a number above 0, not {size!r}")

    def on_candle(self, market: Market) -> None:
        if not self.has_signals[-1]:
            return
        signals = self.signals[-1]
        for asset in market.assets:
            signal, position = int(signals[asset.column]), asset.position
            if signal & _BUY and position <= 0:
                self.enter(asset, 1.0)
            elif signal & _SHORT and position >= 0:
                self.enter(asset, -1.0)
            elif (signal & _SELL and position >= 0) or (signal & _COVER and position <= 0):
                asset.target(0)

    def enter(self, asset: Market, side: float) -> None:
        if self.units is None:
            asset.target_weight(side * self.size)
        else:
            asset.target(side * self.size)
        if self.has_exits:
            asset.set_exits(
                stop_loss_pct=self.stop_loss_pct, take_profit_pct=self.take_profit_pct, trail_pct=self.trail_pct
            )

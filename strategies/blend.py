"""Several strategies on one account."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tapewalk.common.frames import lazy_copy
from tapewalk.common.validation import is_finite
from tapewalk.engine.market import Fill, Market
from tapewalk.engine.strategy import CONTEXT, Strategy, overrides
from tapewalk.errors import SettingError
from tapewalk.strategies.netting import NettedAsset
from tapewalk.strategies.sleeves import Sleeve


class Blend(Strategy):
    """Run strategies on one account, each on its share of equity, and net their market orders and targets.

    Write `Blend([Trend(), Carry()], [0.6, 0.4])`, or `Blend({Trend(): 0.6, Carry(): 0.4})`.
    Shares are equal by default.
    Each strategy sees its own positions and orders, and its share of the account's equity as its own.
    Exits, `reduce_only` and `oco` are refused in an asset while several strategies trade it.
    """

    strategies: Sequence[Strategy] = ()
    shares: Sequence[float] | None = None
    _is_plain = True  # its hooks cannot compile, so a run does not try

    def __init__(self, strategies: Any = (), shares: Any = None) -> None:
        if isinstance(strategies, Mapping):
            are_named = all(isinstance(name, str) for name in strategies)
            if are_named and isinstance(shares, Mapping):
                shares = [shares.get(name) for name in strategies]
            strategies = list(strategies.values() if are_named else strategies.items())
        if not isinstance(strategies, list | tuple) or not strategies:
            raise SettingError("Blend takes a list of strategies, as in Blend([Trend(), Carry()], [0.6, 0.4])")
        if shares is None and all(isinstance(pair, tuple) and len(pair) == 2 for pair in strategies):
            strategies, shares = zip(*strategies, strict=True)
        for strategy in strategies:
            if not isinstance(strategy, Strategy):
                raise SettingError(f"Blend takes instances of strategies, not {strategy!r}")
        super().__init__([copy.copy(strategy) for strategy in strategies], shares)  # one may be listed twice

    def fit(self, candles: pd.DataFrame) -> None:
        for strategy in self.strategies:
            vars(strategy)[CONTEXT] = vars(self)[CONTEXT]
            if overrides(strategy, "fit"):
                strategy.fit(candles.copy())

    def prepare(self, candles: pd.DataFrame) -> None:
        count = len(self.strategies)
        self.shares = [1 / count] * count if self.shares is None else list(self.shares)
        if len(self.shares) != count or not all(is_finite(share) and share >= 0 for share in self.shares):
            raise SettingError(f"shares must be {count} numbers of at least 0, not {self.shares!r}")
        for strategy in self.strategies:
            strategy.prepare(lazy_copy(candles))
        self.warmup = min(strategy.warmup for strategy in self.strategies)
        self._sleeves: list[Sleeve] = []
        self._traded: dict[int, NettedAsset] = {}  # by column
        self._turn = 0

    def on_fill(self, market: Market, fill: Fill) -> None:
        self._turn += 1
        if (asset := self._traded.get(market.assets[fill.asset].column)) is not None:
            asset.fills.append((self._turn, fill))

    def on_candle(self, market: Market) -> None:
        if not self._sleeves:
            shares = enumerate(self.shares or ())
            self._sleeves.extend(Sleeve(place, share, market, self._traded) for place, share in shares)
        for asset in self._traded.values():
            asset.settle()
        for strategy, sleeve in zip(self.strategies, self._sleeves, strict=True):
            own: Any = sleeve.market
            for _, fill in sorted(sleeve.heard, key=lambda heard: heard[0]):
                strategy.on_fill(own, fill)
            sleeve.heard.clear()
            if sleeve.share and market.index >= strategy.warmup:
                strategy.on_candle(own)
        for column, asset in sorted(self._traded.items(), key=lambda item: item[1].market.name_order):
            asset.place()
            if not asset.parts:
                del self._traded[column]

    def __getstate__(self) -> dict[str, Any]:
        """Without what refers to a run's memory, so that a result can be pickled."""
        return {name: value for name, value in vars(self).items() if name not in ("_sleeves", "_traded")}

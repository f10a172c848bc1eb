"""Running a table of candles with a script of what to do at each, long or mirrored into a short."""

import pandas as pd
import pytest

from tapewalk import Strategy
from tapewalk.runner.backtest import Backtester
from tapewalk.testing import assert_books_balance, candle_table

PRICES = ("limit", "stop", "stop_loss", "take_profit")
both_sides = pytest.mark.parametrize("side", [1, -1], ids=["long", "short"])


class Script(Strategy):
    """`steps` maps a candle's index to a function of the market."""

    steps: dict

    def on_candle(self, market):
        if market.index in self.steps:
            self.steps[market.index](market)


def mirror(price, side):
    return price if side > 0 else 200 - price


class Mirror:
    """A market in which, for side -1, buying is selling and every price is reflected in 100."""

    def __init__(self, market, side):
        self.market, self.side = market, side

    def _prices(self, terms):
        return {name: mirror(value, self.side) if name in PRICES else value for name, value in terms.items()}

    def buy(self, units, **terms):
        return (self.market.buy if self.side > 0 else self.market.sell)(units, **self._prices(terms))

    def sell(self, units, **terms):
        return (self.market.sell if self.side > 0 else self.market.buy)(units, **self._prices(terms))

    def target(self, units, **terms):
        self.market.target(self.side * units, **terms)

    def target_weight(self, share, **terms):
        self.market.target_weight(self.side * share, **terms)

    def set_exits(self, **terms):
        self.market.set_exits(**self._prices(terms))

    def __getitem__(self, name):
        return Mirror(self.market.assets[name], self.side)

    def __getattr__(self, name):
        return getattr(self.market, name)


def mirrored(candles, side):
    if side > 0:
        return candles
    if isinstance(candles, dict):
        return {name: mirrored(frame, side) for name, frame in candles.items()}
    flipped = 200 - candles[["open", "low", "high", "close"]]
    return pd.concat([flipped.set_axis(["open", "high", "low", "close"], axis=1), candles["volume"]], axis=1)


def play(rows, *steps, side=1, **settings):
    """Step k runs at the close of candle k; None does nothing. `rows` is for `candle_table`, or a dict of frames."""
    candles = mirrored(candle_table(*rows) if isinstance(rows, list) else rows, side)
    script = {row: lambda market, step=step: step(Mirror(market, side)) for row, step in enumerate(steps) if step}
    result = Backtester(candles, **{"cash": 1000, "compiled": False, **settings}).run(Script(script))
    assert_books_balance(result)
    return result


def fills(result, side=1):
    """(units, price, reason) of each fill, as the long side would have had them."""
    rows = result.fills[["units", "price", "reason"]].itertuples(index=False)
    return [(round(side * units, 6), round(mirror(price, side), 6), reason) for units, price, reason in rows]


def profit(result):
    return pytest.approx(result.equity.iloc[-1] - 1000, abs=1e-6)

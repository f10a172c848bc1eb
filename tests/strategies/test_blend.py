"""Several strategies on one account."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import SettingError, Strategy, backtest
from tapewalk.data import synthetic_candles
from tapewalk.indicators import sma
from tapewalk.strategies import Blend, FromWeights, Momentum
from tapewalk.testing import assert_books_balance, candle_table

pytestmark = pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")

CANDLES = synthetic_candles(400, interval="1d", price=100)
ASSETS = {name: synthetic_candles(90, seed=n, interval="1d") for n, name in enumerate("ABC")}


class Bracket(Strategy):
    units: float = 5
    exits: dict = {"stop_loss_pct": 0.08, "take_profit_pct": 0.1}  # noqa: RUF012

    def prepare(self, candles):
        self.average, self.heard = sma(candles.close, 10), []

    def on_fill(self, market, fill):
        self.heard.append((round(fill.units, 9), round(fill.price, 9), fill.reason))

    def on_candle(self, market):
        if not market.position and market.close[-1] > self.average[-1]:
            (market.buy if self.units > 0 else market.sell)(abs(self.units), **self.exits)


class Dips(Strategy):
    def on_candle(self, market):
        if not market.orders:
            if market.position:
                market.sell(3, limit=market.entry_price * 1.05)
            else:
                market.buy(3, limit=market.close[-1] * 0.97, expires=5)


class Hold(Strategy):
    units: float = 1
    since: int = 0

    def on_candle(self, market):
        market.target(self.units if market.index >= self.since else 0)


def run(strategy, candles=CANDLES, **settings):
    result = backtest(strategy, candles, compiled=False, **settings)
    assert_books_balance(result)
    return result


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize("strategy", [Momentum(20), Bracket(), Bracket(-5, {"trail_pct": 0.05}), Dips()], ids=repr)
def test_a_blend_of_one_is_that_strategy(strategy, fill):
    settings = {"fee": 0.001, "slippage": 0.001, "fill": fill}
    np.testing.assert_allclose(run(Blend([strategy]), **settings).equity, run(strategy, **settings).equity, rtol=1e-12)


def test_weights_are_blended_by_their_shares():
    rng, times = np.random.default_rng(0), ASSETS["A"].index[::10]
    first, second = (pd.DataFrame(rng.uniform(-0.3, 0.3, (len(times), 3)), times, list(ASSETS)) for _ in range(2))
    blended = run(Blend({FromWeights(first): 0.7, FromWeights(second): 0.3}), ASSETS, fee=0.002, check="thorough")
    np.testing.assert_allclose(blended.equity, run(FromWeights(0.7 * first + 0.3 * second), ASSETS, fee=0.002).equity)


def test_opposite_orders_cost_nothing():
    result = run(Blend([Hold(5), Hold(-5), Hold(2, since=2)]), candle_table(100, 101, 102, 103), fee=0.01)
    assert result.fills[["units", "price"]].to_numpy().tolist() == [[2, 103]]


@pytest.mark.parametrize("exits", [{"stop_loss_pct": 0.2, "take_profit_pct": 0.25}, {"trail_pct": 0.2}])
def test_sleeves_in_one_asset_keep_their_own_positions_orders_and_exits(exits):
    parts = [Bracket(5, exits), Bracket(-2, exits), Dips(), Momentum(20, units=4), Hold(-3, since=50)]
    blended, alone = run(Blend(parts)), [run(part) for part in parts]
    np.testing.assert_allclose(blended.equity - 100_000, sum(own.equity - 100_000 for own in alone), atol=1e-6)
    assert blended.strategy.strategies[0].heard == alone[0].strategy.heard != []


def test_a_strategy_that_does_not_trade_keeps_its_units_while_another_does():
    weights = [pd.DataFrame({name: 1.0}, ASSETS["A"].index[rows]) for name, rows in (("A", [0]), ("B", [0, 30, 60]))]
    fills = run(Blend([FromWeights(own) for own in weights], [0.4, 0.4]), ASSETS).fills
    assert fills["asset"].tolist() == ["A", "B", "B", "B"]


def test_a_part_that_looks_ahead_is_refused():
    class Peeks(Strategy):
        def prepare(self, candles):
            self.rises = candles.close.shift(-1) > candles.close

        def on_candle(self, market):
            market.target(1 if self.rises[-1] else 0)

    with pytest.raises(Exception, match="rises"):
        run(Blend([Momentum(), Peeks()]))


@pytest.mark.parametrize("arguments", [([],), ([Momentum],), ([Momentum()], [0.5, 0.5]), ([Momentum()], [-1])])
def test_a_blend_that_cannot_be_meant(arguments):
    with pytest.raises(SettingError):
        run(Blend(*arguments))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_random_orders_in_units_add_up(seed, fill):
    class Random(Strategy):
        seed: int = 0

        def on_candle(self, market):
            rng = np.random.default_rng([self.seed, market.index])
            asset = market.assets[int(rng.integers(3))]
            if asset.tradable:
                units, price = float(rng.integers(1, 4)), asset.close[-1] * rng.uniform(0.97, 1.03)
                place = (asset.buy, asset.sell)[rng.integers(2)]
                terms = ({}, {"limit": price, "expires": 3}, {"stop": price}, {"at_close": True}, None)[rng.integers(5)]
                asset.target(units - 2) if terms is None else place(units, **terms)
                if terms is None:
                    for order in asset.orders:
                        asset.cancel(order.id)

    assets = {"A": ASSETS["A"], "B": ASSETS["B"][:60], "C": ASSETS["C"].drop(ASSETS["C"].index[20:25])}
    parts, settings = [Random(10 * seed + n) for n in range(3)], {"cash": 1e8, "fill": fill}
    profits = [run(own, assets, **settings).equity - 1e8 for own in (Blend(parts), *parts)]
    np.testing.assert_allclose(profits[0], sum(profits[1:]), atol=1e-4)

"""Several strategies on one account."""

import pickle

import numpy as np
import pandas as pd
import pytest

from tapewalk import OrderError, SettingError, Strategy, backtest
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


class Plan(Strategy):
    """Makes the calls `(candle, method, *arguments, keywords)`."""

    calls: tuple = ()

    def on_candle(self, market):
        for candle, method, *arguments, keywords in self.calls:
            if candle == market.index:
                getattr(market, method)(*arguments, **keywords)


def plan(*calls):
    return Plan(calls)


SPLIT = candle_table(100, 100, 100, "50/51/44/46", 46, 60).assign(split=[1, 1, 1, 2, 1, 1])
CASES = {
    "a market order leaves a limit's fill at the same open alone": (
        [(0, "buy", 2, {}), (0, "buy", 3, {"limit": 101})],
        candle_table(100, 100, 100, 120),
        1100,
    ),
    "a market order does not buy back what a gapped stop sold": (
        [(0, "buy", 3, {"stop_loss": 95}), (1, "buy", 1, {})],
        candle_table(100, 100, 90, 90, 50),
        930,
    ),
    "a percent exit is measured from the fill that adds": (
        [(0, "buy", 2, {}), (1, "buy", 2, {"stop_loss_pct": 0.05})],
        candle_table(100, 100, 120, "120/120/100/100"),
        1016,
    ),
    "an order that reduces brings no exits": (
        [(0, "buy", 3, {}), (1, "sell", 1, {"stop_loss_pct": 0.05})],
        candle_table(100, 100, 100, "100/100/90/100"),
        1000,
    ),
    "a split moves the exits of a resting order": ([(0, "buy", 5, {"limit": 90, "stop_loss": 80})], SPLIT, 1150),
}


@pytest.mark.parametrize(("calls", "candles", "equity"), CASES.values(), ids=list(CASES))
def test_the_rules_of_execution_hold_in_a_blend(calls, candles, equity):
    assert run(Blend([plan(*calls)]), candles, cash=1000, adjust=False).equity.iloc[-1] == pytest.approx(equity)


@pytest.mark.parametrize("other_from", [0, 1])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("calls", "mend"),
    [
        ([(0, "buy", 4, {"stop_loss": 95}), (1, "sell", 2, {"limit": 105})], "assets of its own"),
        ([(0, "buy", 4, {"limit": 90, "take_profit": 120})], "assets of its own"),
        ([(0, "target", 4, {}), (0, "set_exits", {"trail_pct": 0.1})], "assets of its own"),
        ([(0, "buy", 4, {}), (1, "sell", 4, {"stop": 90, "reduce_only": True})], "assets of its own"),
        ([(1, "buy", 4, {"stop": 110}), (1, "sell", 4, {"stop": 90, "oco": 1})], "oco"),
        ([(0, "buy", 4, {"limit": 90}), (1, "target", 2, {})], "cancel_all"),
    ],
)
def test_what_follows_the_accounts_position_is_refused_in_a_shared_asset(calls, mend, order, other_from):
    with pytest.raises(OrderError, match=mend):
        run(Blend([plan(*calls), Hold(1, other_from)][::order]), candle_table(100, 100, 100, 100))


def test_exits_are_measured_from_a_strategys_own_entry_once_the_others_have_left():
    first = plan((0, "buy", 1, {}), (2, "sell", 1, {}))
    second = plan((1, "buy", 1, {}), (3, "set_exits", {"stop_loss_pct": 0.05}))
    fills = run(Blend([first, second]), candle_table(100, 100, 120, 120, "120/120/100/100")).fills
    assert fills["price"].tolist() == pytest.approx([100, 120, 120, 114])


def test_a_gap_does_not_put_one_strategys_units_on_anothers_weight():
    blend = Blend([Hold(8), plan((1, "target_weight", 0.1, {}))])
    assert run(blend, candle_table(100, 100, 120), cash=1000).fills["units"].tolist() == pytest.approx([8, 0.5])


def test_an_order_that_the_account_cannot_afford_falls_on_those_who_asked():
    blend = Blend([plan((0, "buy", 20, {}), (1, "target", 0, {})), Hold(-2)])
    result = run(blend, candle_table(100, 100, 100), cash=1000)
    assert result.rejections["units"].tolist() == [18]
    assert result.fills["units"].tolist() == pytest.approx([-2])  # the buyer got only the 2 that the other sold


@pytest.mark.parametrize("settings", [{"lot": 1}, {"volume_share": 0.1}], ids=str)
def test_weights_in_a_shared_asset_are_reached_in_whole_lots_and_under_a_volume_cap(settings):
    parts = [plan((0, "target_weight", 0.5, {})), plan((0, "target_weight", 0.5, {}), (7, "target", 0, {}))]
    result = run(Blend(parts), candle_table(*[100] * 12).assign(volume=10), cash=1000, **settings)
    each = 2 if "lot" in settings else 2.5
    assert np.ravel(result.position)[[7, -1]] == pytest.approx([2 * each, each])


def test_weights_in_a_shared_asset_wait_for_its_next_candle():
    assets = {"A": candle_table(*[100] * 5), "B": candle_table(100, 100, 100, 125, 125).iloc[[0, 3, 4]]}
    blend = Blend([FromWeights({"B": 0.2}), FromWeights({"B": 0.8})])
    assert run(blend, assets, cash=1000).fills["units"].tolist() == pytest.approx([4])


def test_a_split_of_positions_that_offset_each_other():
    parts = [plan((0, "buy", 5, {}), (3, "target", 0, {})), plan((0, "sell", 5, {}))]
    assert run(Blend(parts), SPLIT, adjust=False).fills["units"].tolist() == [-10]


class RandomOrders(Strategy):
    """Orders of every kind in units. It notes all that it sees of its own trading."""

    seed: int = 0
    names: tuple = ("A", "B", "C")
    is_alone: bool = True

    def prepare(self, candles):
        self.heard, self.seen, self.placed = [], [], []

    def on_fill(self, market, fill):
        self.heard.append((market.index, *fill[1:]))

    def on_candle(self, market):
        rng = np.random.default_rng([self.seed, market.index])
        for asset in [market.assets[name] for name in self.names]:
            filled = sum(market.status(order) == "filled" for order in self.placed)
            entry = [asset.entry_price, asset.entry_index] if self.is_alone else []  # the order of fills decides them
            self.seen.append([asset.position, *entry, asset.stop_loss, asset.take_profit, len(asset.orders), filled])
            for _ in range(rng.integers(3) if asset.tradable else 0):
                if self.act(asset, rng) == "target" and not self.is_alone:
                    break

    def act(self, asset, rng):
        def pick(*choices):
            return choices[rng.integers(len(choices))]

        units, side, close = float(rng.integers(1, 4)), pick(1, -1), asset.close[-1]
        price, exits = close * rng.uniform(0.97, 1.03), {}
        if self.is_alone:
            levels = {"stop_loss": close * (1 - side * 0.03), "take_profit": close * (1 + side * 0.03)}
            exits = pick({}, {}, levels, {"stop_loss_pct": 0.02}, {"take_profit_pct": 0.02}, {"trail_pct": 0.03})
        action = pick("order", "order", "order", "order", "target", "exits", "cancel")
        if action == "order":
            linked = {"limit": price, "oco": asset.orders[-1].id if asset.orders and self.is_alone else None}
            resting = {"limit": price, "expires": 3}, {"stop": price}, {"stop": price, "limit": price}, linked
            terms = pick({}, {}, {}, {"at_close": True}, *resting)
            extra = pick(exits, exits, {"reduce_only": self.is_alone})
            self.placed = [*self.placed[-5:], (asset.buy if side > 0 else asset.sell)(units, **terms, **extra)]
        elif action == "target":
            if not self.is_alone:
                asset.cancel_all()
            asset.target(units - 2)
        elif action == "exits":
            asset.set_exits(**exits) if exits else asset.clear_exits()
        else:
            pick(asset.cancel_all, lambda: asset.cancel(self.placed[-1] if self.placed else None))()
        return action


def rough_assets():
    """With a split, a delisting and a pause."""
    a, b, c = (own[:50].assign(split=1.0) for own in ASSETS.values())
    a.iloc[30:, :4] /= 2
    a.loc[a.index[30], "split"] = 2
    return {"A": a, "B": b[:40], "C": c.drop(c.index[20:25])}


def totals(heard):
    """The units and their cost, by candle, asset and reason."""
    sums = {}
    for index, asset, units, price, _, reason, *_ in heard:
        sums[index, asset, reason] = sums.get((index, asset, reason), 0) + np.array([units, units * price])
    return {key: own.round(4).tolist() for key, own in sums.items() if own.round(4).any()}


def assert_each_trades_as_alone(parts, summary, **settings):
    settings |= {"cash": 1e8, "adjust": False, "check": False}
    blended, *alone = (run(own, rough_assets(), **settings) for own in (Blend(parts), *parts))
    for member, own in zip(blended.strategy.strategies, alone, strict=True):
        np.testing.assert_allclose(member.seen, own.strategy.seen, atol=1e-6)
        assert own.strategy.heard and summary(member.heard) == summary(own.strategy.heard)
    np.testing.assert_allclose(blended.position, sum(own.position for own in alone), atol=1e-9)
    np.testing.assert_allclose(blended.equity - 1e8, sum(own.equity - 1e8 for own in alone), atol=1e-4)
    return blended, alone


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize("groups", [["ABC"], ["A", "BC"]], ids=["one", "disjoint"])
def test_strategies_that_share_no_asset_have_the_fills_that_they_have_alone(groups, fill, seed):
    parts = [RandomOrders(10 * seed + n, tuple(names)) for n, names in enumerate(groups)]
    blended, alone = assert_each_trades_as_alone(parts, list, fill=fill, fee=0.001, slippage=0.001)

    def rows(result):
        return list(result.fills[["time", "asset", "units", "price", "fee", "reason"]].itertuples(index=False))

    assert sorted(rows(blended)) == sorted(row for own in alone for row in rows(own))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_positions_in_shared_assets_are_the_sum_of_the_strategies_own(fill, seed):
    assert_each_trades_as_alone([RandomOrders(10 * seed + n, is_alone=False) for n in range(3)], totals, fill=fill)


def test_a_result_can_be_pickled():
    result = run(Blend([Momentum(20), Momentum(5)]))
    assert pickle.loads(pickle.dumps(result)).fills.equals(result.fills)

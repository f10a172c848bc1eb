"""Random orders over random candles and assets."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tapewalk import Strategy, testing
from tapewalk.runner.backtest import Backtester

from scripted import mirrored

NAMES = ("A", "B", "C")
CANDLE, ASSET, ACTION, SIZE, LIMIT, STOP, LOSS, GAIN, TRAIL, EXPIRES, LINK = range(11)
BUY, SELL, TARGET, WEIGHT, AT_CLOSE, CANCEL, CANCEL_ALL, EXITS = range(8)


class Orders(Strategy):
    """Plays a table of orders, whose levels are offsets from the last close; 0 stands for none."""

    table: tuple
    side: int = 1
    names: tuple = ("asset",)

    def prepare(self, candles):
        self.rows = np.array(self.table, float).reshape(1, -1, 11)
        self.last = 0

    def level(self, asset, offset):
        price = asset.close[-1] + self.side * offset
        return price if offset != 0 and price > 0 else None

    def on_candle(self, market):
        for row in self.rows[0]:
            asset = market.assets[self.names[int(row[ASSET]) % len(self.names)]]
            if row[CANDLE] == market.index:
                self.act(asset, row)

    def act(self, asset, row):
        action, size = row[ACTION], row[SIZE] * self.side
        way = -1 if action == SELL else 1
        loss, gain = self.level(asset, -way * row[LOSS]), self.level(asset, way * row[GAIN])
        trail = row[TRAIL] / 100 if row[TRAIL] else None
        if action in (BUY, SELL):
            limit, stop = self.level(asset, row[LIMIT]), self.level(asset, row[STOP])
            expires, link = int(row[EXPIRES]) if row[EXPIRES] else None, self.last if row[LINK] else None
            if way * self.side > 0:
                self.last = asset.buy(
                    abs(size),
                    limit=limit,
                    stop=stop,
                    expires=expires,
                    oco=link,
                    stop_loss=loss,
                    take_profit=gain,
                    trail_pct=trail,
                )
            else:
                self.last = asset.sell(
                    abs(size),
                    limit=limit,
                    stop=stop,
                    expires=expires,
                    oco=link,
                    stop_loss=loss,
                    take_profit=gain,
                    trail_pct=trail,
                )
        elif action == TARGET:
            asset.target(size)
        elif action == WEIGHT:
            asset.target_weight(size / 8, row[TRAIL] / 100)
        elif action == AT_CLOSE:
            self.last = asset.buy(abs(size), at_close=True) if size > 0 else asset.sell(abs(size), at_close=True)
        elif action == CANCEL:
            asset.cancel(self.last)
        elif action == CANCEL_ALL:
            asset.cancel_all()
        else:
            asset.set_exits(stop_loss=loss, take_profit=gain, trail_pct=trail)


def tables(actions=(BUY, SELL) * 3 + tuple(range(8)), trails=(0, 0, 2, 5), candles=12):
    offset, distance = st.just(0) | st.integers(-5, 5), st.just(0) | st.integers(-1, 6)
    columns = [st.integers(0, candles), st.integers(0, 2), st.sampled_from(actions), st.integers(-9, 9), offset, offset]
    columns += [distance, distance, st.sampled_from(trails), st.integers(0, 3), st.integers(0, 1)]
    return st.lists(st.tuples(*columns), min_size=8, max_size=30).map(tuple)


brokers = st.fixed_dictionaries(
    {"cash": st.sampled_from([1000, 300, 10_000])},
    optional={
        "fee": st.just(0.002),
        "maker_fee": st.just(-0.001),
        "fee_per_order": st.just(1.0),
        "slippage": st.just(0.003),
        "leverage": st.just(4),
        "maintenance_margin": st.just(0.1),
        "lot": st.sampled_from([1, 0.3]),
        "multiplier": st.just(2),
        "volume_share": st.just(0.3),
        "interest": st.just(5.0),
        "borrow_rate": st.just(5.0),
        "deposits": st.just({"amount": 10, "every": "day"}),
        "fill": st.just("close"),
        "limit_fill": st.just("touch"),
    },
)
portfolios = testing.portfolios(NAMES, 8, 16)


def run(table, candles, side=1, **options):
    names = NAMES if isinstance(candles, dict) else ("asset",)
    return Backtester(candles, **{"compiled": True, "check": False, **options}).run(Orders(table, side, names))


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.fills, other.fills, check_exact=True)
    pd.testing.assert_frame_equal(one.rejections, other.rejections, check_exact=True)
    assert one.equity.tolist() == other.equity.tolist()


@settings(max_examples=120)
@given(tables(), portfolios, brokers)
def test_the_books_balance_and_fills_are_possible(table, assets, broker):
    result = run(table, assets, **broker)
    testing.assert_books_balance(result)
    fills, size, slippage = result.fills, broker.get("multiplier", 1), broker.get("slippage", 0)

    held = fills.pivot_table("units", "time", "asset", "sum").reindex(result.times, columns=NAMES).fillna(0).cumsum()
    assert np.allclose(held, result.position[list(NAMES)], atol=1e-7)
    marked = (held * result.candles["close"].ffill()).iloc[-1].sum() * size
    cash = (
        broker["cash"] + result.deposits.sum() - result.financing - (fills.units * fills.price * size + fills.fee).sum()
    )
    assert result.equity.iloc[-1] == approx(cash + marked, abs=1e-6)

    for fill in fills[fills.reason != "ruin"].itertuples():
        candle, quote = assets[fill.asset].loc[fill.time], fill.price - fill.slippage / (fill.units * size)
        assert candle.low - 1e-9 <= quote <= candle.high + 1e-9
        assert fill.slippage <= slippage * quote * abs(fill.units) * size + 1e-9
    closed = result.trades[~result.trades.is_open]
    assert (closed.exit_time >= closed.entry_time).all()
    if "volume_share" in broker:
        chosen = fills[~fills.reason.isin(["ruin", "liquidation", "delisted"])]
        for (time, name), units in chosen.units.abs().groupby([chosen.time, chosen.asset]).sum().items():
            assert units <= 0.3 * assets[name].volume[time] + 1e-9


@given(tables(), testing.candles(8, 16), brokers)
def test_no_fill_adds_exposure_past_the_leverage(table, candles, broker):
    broker = {name: value for name, value in broker.items() if name not in ("interest", "borrow_rate", "deposits")}
    cash, size = broker["cash"], broker.get("multiplier", 1)
    for fill in run(table, candles, **broker).fills.itertuples():
        cash -= fill.units * fill.price * size + fill.fee
        value = fill.position * size * (fill.price - fill.slippage / (fill.units * size))
        assert fill.units * fill.position <= 0 or abs(value) <= broker.get("leverage", 1) * (cash + value) + 1e-4


@settings(max_examples=150)
@given(tables(), portfolios | testing.candles(8, 30), brokers | st.just({"cash": 1000}))
def test_compiled_equals_plain_python(table, assets, broker):
    assert_same(run(table, assets, **broker), run(table, assets, compiled=False, **broker))


@settings(max_examples=150)
@given(tables((BUY, SELL, TARGET, WEIGHT, CANCEL), (0,), 40), testing.candles(30, 45), brokers, st.booleans())
def test_lone_requests_fill_as_they_do_in_plain_python(table, candles, broker, is_simple):
    """Compiled hooks take a shortcut through these, which plain ones do not."""
    table = tuple((*row[:LIMIT], 0, 0, 0, 0, *row[TRAIL:]) for row in table)
    simple = ("cash", "fee", "fee_per_order", "slippage", "leverage", "lot", "multiplier")
    broker = {name: value for name, value in broker.items() if name in simple or not is_simple}
    assert_same(run(table, candles, **broker), run(table, candles, compiled=False, **broker))


@given(tables(), portfolios, brokers, st.permutations(NAMES))
def test_the_order_of_the_assets_changes_nothing(table, assets, broker, order):
    assert_same(run(table, assets, **broker), run(table, {name: assets[name] for name in order}, **broker))


@given(tables(), testing.candles(8, 16), testing.candles(16, 16), brokers, st.integers(1, 7))
def test_changing_later_candles_changes_nothing_earlier(table, candles, others, broker, cut):
    changed = pd.concat([candles[:cut], others[cut : len(candles)].set_axis(candles.index[cut:])])
    one, other = run(table, candles, **broker), run(table, changed, **broker)
    assert one.equity[:cut].tolist() == other.equity[:cut].tolist()
    assert one.position[:cut].tolist() == other.position[:cut].tolist()


@settings(max_examples=150)
@given(tables((BUY, SELL) * 3 + (TARGET, AT_CLOSE, CANCEL, EXITS), trails=(0,)), testing.candles(8, 16), st.booleans())
def test_mirrored_prices_mirror_the_result(table, candles, at_close):
    candles = candles.clip(40, 160).assign(volume=1.0)
    broker = {"cash": 1e6, "fee_per_unit": 0.1, "fill": "close" if at_close else "next_open"}
    long, short = run(table, candles, **broker), run(table, mirrored(candles, -1), -1, **broker)
    # When flat, the side below the open goes first, in the mirror too: so compare up to the first such doubt.
    rows = next(
        (
            n
            for n in range(len(candles))
            if run(table, candles[: n + 1], **broker).ambiguous_candles and _was_flat(long, n)
        ),
        len(candles),
    )
    assert long.equity[:rows].tolist() == approx(short.equity[:rows].tolist())
    assert long.position[:rows].tolist() == approx((-short.position[:rows]).tolist())


def _was_flat(result, row):
    return (
        row == 0
        or result.position.iloc[row - 1] == 0
        or (result.fills.position[result.fills.time == result.times[row]] == 0).any()
    )


class Restless(Strategy):
    def on_candle(self, market):
        market.buy(1, limit=market.close[-1] / 1000)
        market.sell(1, limit=market.close[-1] * 1000, expires=5)
        if market.index == 0:
            for _ in range(100_000):
                market.buy(0.001)
        if market.index == 199_999:
            self.left = len(market.orders)


def test_no_number_of_orders_overflows_or_makes_the_run_quadratic():
    """Looking at each of 400,000 resting orders on each candle would take minutes."""
    flat = pd.DataFrame(100.0, pd.date_range("2020", periods=200_000, freq="min"), ["open", "high", "low", "close"])
    result = Backtester(flat, cash=1e6, compiled=True).run(Restless())
    assert (len(result.fills), result.strategy.left) == (100_000, 200_000 + 5)

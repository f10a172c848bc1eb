"""Random orders over random candles and assets."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from random_orders import (
    AT_CLOSE,
    BUY,
    CANCEL,
    EXITS,
    LIMIT,
    LOSS,
    NAMES,
    SELL,
    TARGET,
    TRAIL,
    WEIGHT,
    assert_same,
    brokers,
    portfolios,
    run,
    tables,
)

from tapewalk import Strategy, testing
from tapewalk.runner.backtest import Backtester

from scripted import mirrored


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
        broker["cash"]
        + result.deposits.sum()
        + result.cash_interest
        - result.financing
        - (fills.units * fills.price * size + fills.fee).sum()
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
    broker = {
        name: value
        for name, value in broker.items()
        if name not in ("interest", "cash_rate", "borrow_rate", "deposits")
    }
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
    table = tuple(
        (*row[:LIMIT], 0, 0, *(row[LOSS:TRAIL] if row[0] % 3 == 0 else (0, 0)), *row[TRAIL:]) for row in table
    )
    simple = (
        "cash",
        "fee",
        "fee_per_order",
        "slippage",
        "leverage",
        "lot",
        "multiplier",
        "maintenance_margin",
        "min_fee",
        "allow_short",
    )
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

"""Random orders over contracts, currencies, splits, quotes and detail."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from random_orders import (
    AT_CLOSE,
    BUY,
    CANCEL,
    CANCEL_ALL,
    CANDLE,
    EXITS,
    EXPIRES,
    NAMES,
    REDUCE_ONLY,
    SELL,
    TARGET,
    WEIGHT,
    assert_same,
    brokers,
    portfolios,
    run,
    tables,
)

from tapewalk import testing

from scripted import mirrored
from support import PANDAS_RULES

PRICES = ["open", "high", "low", "close"]
seeds = st.integers(0, 999)


def in_raw_shares(candles, seed, dividends=True):
    """The same candles as if there had been splits, and the shares that one has become."""
    random = np.random.default_rng(seed)
    splits = pd.Series(random.choice([1, 1, 1, 2, 0.5, 4], len(candles)), candles.index)
    splits.iloc[0] = 1
    raw = candles.assign(
        **{name: candles[name] / splits.cumprod() for name in PRICES}, volume=candles.volume * splits.cumprod()
    )
    paid = random.choice([0, 0, 0.01], len(candles)) * raw.low * dividends
    return raw.assign(divCash=paid, splitFactor=splits), splits.cumprod()


def instruments(assets, seed):
    """A is a foreign contract, B a foreign share with dividends and splits, and C has a spread."""
    random, times = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=600, freq="h")
    fx = {name: pd.Series(np.exp(random.normal(0, 0.05, len(times))), times) for name in ("EUR", "JPY")}
    quoted = assets["C"].assign(bid=assets["C"].close - 0.25, ask=assets["C"].close + 0.25)
    candles = {"A": assets["A"], "B": in_raw_shares(assets["B"], seed)[0], "C": quoted}
    terms = {"multiplier": {"A": 2}, "currency": {"A": "JPY", "B": "EUR"}, "fx": fx, "adjust": seed % 3 == 0}
    terms |= {"margin": {"A": 50}} if seed % 2 else {}
    return candles, terms | ({"margin_mode": "isolated"} if seed % 5 == 0 else {})


@settings(max_examples=60)
@given(tables(), portfolios, brokers, seeds, st.permutations(NAMES))
def test_the_books_balance_in_any_order_of_the_assets(table, assets, broker, seed, order):
    candles, terms = instruments(assets, seed)
    result = run(table, candles, **broker | terms)
    testing.assert_books_balance(result)
    gained = result.equity.iloc[-1] - result.capital - result.deposits.sum() - result.cash_interest
    assert result.profit_by_asset.iloc[-1].sum() == approx(gained, abs=1e-5)
    by_trades = result.trades.groupby("asset").pnl.sum().reindex(NAMES, fill_value=0)
    assert result.profit_by_asset.iloc[-1].tolist() == approx(by_trades.tolist(), abs=1e-5)
    assert_same(result, run(table, {name: candles[name] for name in order}, **broker | terms))


@given(tables((BUY, SELL, TARGET, AT_CLOSE)), testing.candles(8, 16), seeds)
def test_a_foreign_contract_makes_its_own_profit_at_each_closes_rate(table, candles, seed):
    rates = pd.Series(np.exp(np.random.default_rng(seed).normal(0, 0.1, len(candles))), candles.index)
    home = run(table, candles, cash=1e6, multiplier=3)
    abroad = run(table, candles, cash=1e6, multiplier=3, currency="JPY", fx={"JPY": rates})
    assert abroad.equity.diff()[1:].tolist() == approx((home.equity.diff() * rates)[1:].tolist(), abs=1e-6)


@given(tables((BUY, SELL) * 3 + (TARGET, AT_CLOSE, EXITS), trails=(0,)), testing.candles(8, 16), seeds)
def test_contracts_in_a_currency_mirror_and_do_not_mind_the_level_of_prices(table, candles, seed):
    candles = candles.clip(40, 160).assign(volume=1.0)
    rates = pd.Series(np.exp(np.random.default_rng(seed).normal(0, 0.1, len(candles))), candles.index)
    broker = {"cash": 1e6, "multiplier": 3, "currency": "JPY", "fx": {"JPY": rates}, "fee_per_unit": 0.1}
    long, short = run(table, candles, **broker), run(table, mirrored(candles, -1), -1, **broker)
    around_zero = run(table, candles.assign(**{name: candles[name] - 100 for name in PRICES}), signed=True, **broker)
    assert around_zero.equity.tolist() == approx(long.equity.tolist(), abs=1e-6)
    if not long.ambiguous_candles:
        assert short.equity.tolist() == approx(long.equity.tolist(), abs=1e-6)


@given(tables(), testing.candles(8, 16), seeds, st.sampled_from([1, -1]))
def test_splits_change_nothing_but_the_count_of_shares(table, candles, seed, side):
    raw, shares = in_raw_shares(candles, seed, dividends=False)
    broker = {"cash": 1000, "fee": 0.001, "leverage": 2, "volume_share": 0.3}
    steady, split = run(table, candles, side, **broker), run(table, raw, side, shares=shares, adjust=False, **broker)
    assert split.equity.tolist() == approx(steady.equity.tolist())
    assert split.position.tolist() == approx((steady.position * shares).tolist())


@settings(max_examples=150)
@given(tables(links=(0, REDUCE_ONLY, REDUCE_ONLY), candles=4), testing.candles(8, 16), brokers)
def test_no_reduce_only_order_ever_adds_to_a_position(table, candles, broker):
    result = run(table, candles, **broker)
    own = result.fills[result.fills.order.isin(result.orders.id[result.orders.reduce_only])]
    assert (own.units * own.position <= 0).all()


@given(tables((BUY, SELL, CANCEL, EXITS), links=(REDUCE_ONLY,)), portfolios, brokers)
def test_reduce_only_orders_alone_open_nothing(table, assets, broker):
    assert run(table, assets, **broker).fills.empty


@settings(max_examples=120)
@given(
    tables((BUY, SELL) * 3 + (TARGET, WEIGHT, CANCEL, CANCEL_ALL, EXITS), candles=6),
    st.lists(testing.candles(32, 32), min_size=1, max_size=3).filter(lambda own: len(own) != 2),
    brokers,
    seeds,
)
def test_a_run_with_detail_has_the_fills_of_the_run_on_the_fine_candles(table, drawn, broker, seed):
    times, random = pd.date_range("2024-01-01", periods=32, freq="h", tz="UTC"), np.random.default_rng(seed)
    # Any fine candle may be missing but a coarse one's last, at which both runs decide.
    fine = [own.set_axis(times)[(random.random(32) < 0.8) | (times.hour % 4 == 3)] for own in drawn]
    fine = [own.assign(bid=own.close - 0.25, ask=own.close + 0.25) if seed % 4 == 0 else own for own in fine]
    fine = [own.assign(volume=own.volume + 1) for own in fine]
    coarse = [own.resample("4h").agg(PANDAS_RULES) for own in fine]
    closes = np.flatnonzero(pd.concat(fine, axis=1, sort=True).index.hour % 4 == 3)
    if len(fine) > 1:
        fine, coarse = ([dict(zip(NAMES, own, strict=True))] for own in (fine, coarse))
    by_time = ("interest", "cash_rate", "borrow_rate", "deposits")
    broker = {name: value for name, value in broker.items() if name not in by_time}
    table = tuple((*row[:EXPIRES], 0, *row[EXPIRES + 1 :]) for row in table)
    expected = run(tuple((closes[row[CANDLE]], *row[1:]) for row in table), fine[0], **broker)
    found = run(table, coarse[0], detail=fine[0], **broker)
    pd.testing.assert_frame_equal(found.fills, expected.fills, check_dtype=False)

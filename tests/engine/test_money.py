"""Costs, sizing, margin and the books. Cash is 1000."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import SettingError
from tapewalk.testing import candle_table

from scripted import both_sides, fills, play, profit

YEAR = 365.25


def cash(result):
    return result.capital - (result.fills.units * result.fills.price + result.fills.fee).sum()


@pytest.mark.parametrize(("side", "pnl"), [(1, 5 - 5 - 5.05), (-1, 5 - 5 - 4.95)])
def test_fees_turn_a_small_gain_into_a_loss(side, pnl):
    result = play([100, 100, 101], lambda m: m.buy(5), lambda m: m.sell(5), side=side, fee=0.01)
    assert result.trades.pnl.tolist() == approx([pnl])
    assert result.stats["win_rate"] == 0


@both_sides
def test_all_in_leaves_room_for_the_fee(side):
    result = play([100, 100], lambda m: m.target_weight(1), side=side, fee=0.01)
    assert result.position.iloc[-1] == approx(side * 9.900990, abs=1e-6)
    assert cash(result) == approx(0 if side > 0 else 1000 + 990.099 - 9.90099, abs=1e-3)


@both_sides
def test_all_in_rounds_down_to_a_lot(side):
    result = play([100, 100], lambda m: m.target_weight(1), side=side, fee=0.01, lot=1)
    assert (result.position.iloc[-1], cash(result)) == (side * 9, approx(91 if side > 0 else 1891))


@both_sides
def test_an_order_that_a_gap_makes_unaffordable_is_one_rejection(side):
    result = play([100, 101, 101], lambda m: m.buy(10) if side > 0 else m.sell(10))
    assert (len(result.rejections), result.equity.tolist()) == (1, [1000] * 3)
    assert result.rejections.time[0] == result.equity.index[1]


@both_sides
def test_a_fraction_of_a_unit_is_a_fraction_of_a_unit(side):
    result = play([50_000, 50_000, 55_000], lambda m: m.target(side * 0.01), lambda m: m.target(0))
    assert profit(result) == side * 50


@both_sides
def test_the_proceeds_of_a_short_are_not_buying_power(side):
    result = play([100] * 3, lambda m: m.sell(10), lambda m: m.sell(10), side=side)
    assert (result.position.iloc[-1], len(result.rejections)) == (-10 * side, 1)


@both_sides
def test_selling_more_than_is_held_realises_and_reverses(side):
    entries = []
    steps = (lambda m: m.buy(4), lambda m: m.sell(6), lambda m: entries.append(m.entry_price))
    result = play([100, 100, 110], *steps, side=side)
    assert result.trades[["units", "pnl", "is_open"]].to_numpy().tolist() == [
        [4 * side, 40, False],
        [-2 * side, 0, True],
    ]
    assert entries == [100 + 10 * side]


@both_sides
def test_only_the_opening_part_of_a_reversal_is_rejected(side):
    result = play([100] * 3, lambda m: m.buy(5), lambda m: m.sell(50), side=side)
    assert (result.position.iloc[-1], result.rejections.units.tolist()) == (0, [-45 * side])


@both_sides
def test_weights_at_one_open_share_their_costs_equally(side):
    names = "ABCDE"
    assets = dict.fromkeys(names, candle_table(100, 100))
    result = play(assets, lambda m: [m[name].target_weight(0.2) for name in names], side=side, fee=0.001)
    assert result.fills.units.tolist() == approx([side * 2 / 1.001] * 5)
    assert cash(result) == approx(0 if side > 0 else 2000 / 1.001, abs=1e-9)


@both_sides
@pytest.mark.parametrize("names", ["AB", "BA"])
def test_what_is_sold_pays_for_what_is_bought(side, names):
    switch = lambda m: (m["A"].target_weight(1), m["B"].target_weight(0))  # noqa: E731
    assets = dict.fromkeys(names, candle_table(100, 100, 100))
    result = play(assets, lambda m: m["B"].target_weight(1), switch, side=side)
    assert list(zip(result.fills.asset, side * result.fills.units, strict=True)) == [("B", 10), ("B", -10), ("A", 10)]


@both_sides
def test_an_open_trade_is_marked_and_stays_open(side):
    result = play([100, 100, 110], lambda m: m.buy(5), side=side)
    assert (profit(result), result.trades.is_open.tolist(), result.trades.pnl.tolist()) == (50, [True], [50])
    assert result.trades.exit_time.isna().all()


def test_weights_past_the_leverage_are_cut_alike():
    assets = dict.fromkeys("AB", candle_table(100, 100))
    result = play(assets, lambda m: (m["A"].target_weight(1.5), m["B"].target_weight(-0.5)))
    assert (result.fills.units.tolist(), len(result.rejections)) == (approx([7.5, -2.5]), 0)


def test_a_weight_within_its_tolerance_does_not_trade():
    rebalance = lambda m: m.target_weight(0.5, tolerance=0.05)  # noqa: E731
    result = play([100, 100, 110, 150], rebalance, rebalance, rebalance)
    assert result.position.tolist() == approx([0, 5, 5, 1250 * 0.5 / 150])


def test_a_trade_weights_its_prices_by_units():
    steps = (lambda m: m.buy(1), lambda m: m.buy(3), lambda m: m.sell(2), lambda m: m.sell(2))
    (trade,) = play([100, 100, 104, 110, 120], *steps).trades.itertuples()
    assert (trade.units, trade.entry_price, trade.exit_price, trade.pnl) == (4, 103, 115, 48)


def test_each_kind_of_fee():
    steps = (lambda m: m.buy(5, limit=99), lambda m: m.sell(8))
    result = play([100, "100/100/98/100", 100], *steps, fee=0.002, maker_fee=-0.001, fee_per_unit=0.1, fee_per_order=1)
    assert result.fills.fee.tolist() == approx([-0.495 + 0.5 + 1, 1 + 0.5 + 1, 0.6 + 0.3])  # a reversal is one order


def test_a_limit_that_fills_at_the_open_takes_liquidity():
    assert play([100, 98], lambda m: m.buy(5, limit=99), fee=0.002, maker_fee=0).fills.fee.tolist() == approx([0.98])


def test_all_in_with_every_cost_spends_exactly_the_cash():
    result = play(
        [100] * 4, *[lambda m: m.target_weight(1)] * 3, fee=0.01, slippage=0.02, fee_per_unit=0.5, fee_per_order=3
    )
    assert result.fills.units.tolist() == approx([997 / (102 * 1.01 + 0.5)])


@both_sides
def test_the_volume_cap_fills_in_parts(side):
    rows = [100, "100/100/100/100/40", "100/100/100/100/0", "101/101/101/101/40", 102]
    result = play(rows, lambda m: m.buy(9), side=side, volume_share=0.1, fee_per_order=1)
    assert fills(result, side) == [(4, 100, "market"), (4, 101, "market"), (1, 102, "market")]
    assert result.fills.fee.sum() == 1


@both_sides
def test_a_stop_held_back_by_the_volume_cap_keeps_leaving(side):
    rows = [100, 100, "100/100/90/99/30", 101]
    result = play(rows, lambda m: m.buy(5, stop_loss=95), side=side, volume_share=0.1)
    assert fills(result, side)[1:] == [(-3, 95, "stop_loss"), (-2, 101, "stop_loss")]


def test_a_multiplier_scales_value_profit_and_fees():
    result = play([10, 10, 11], lambda m: m.target_weight(0.5), multiplier=25, fee=0.01, lot=1)
    assert (result.position.iloc[-1], profit(result)) == (1, 25 - 2.5)


def test_an_order_under_a_lot_is_rejected_and_a_larger_one_rounded_down():
    result = play([100, 100], lambda m: (m.buy(0.05), m.buy(0.35), m.buy(0.1 + 0.2)), lot=0.1)
    assert result.fills.units.tolist() == approx([0.3, 0.3])
    assert result.rejections.reason.tolist() == ["smaller than one lot"]


def test_interest_is_paid_on_borrowed_cash_and_shorts():
    levered = play([100] * 3, lambda m: m.buy(15), leverage=2, interest=0.1)
    assert profit(levered) == -500 * 0.1 / YEAR
    short = play([100] * 4, lambda m: m.sell(5), None, lambda m: m.target(0), interest=0.1, borrow_rate=0.2)
    assert short.trades.pnl.tolist() == approx([-2 * 500 * 0.2 / YEAR])


@both_sides
def test_funding_is_paid_by_the_position_held_at_its_time(side):
    rates = pd.Series(
        [0.5, 0.01, 0.02, 0.5],
        pd.to_datetime(["2024-01-02 00:00", "2024-01-02 08:00", "2024-01-03 00:00", "2024-02-01 00:00"]),
    )
    result = play([100] * 3, lambda m: m.buy(5), side=side, funding=rates)
    assert (profit(result), result.financing) == (-side * 15, approx(side * 15))


def test_deposits_are_not_returns():
    all_in = lambda m: m.target_weight(1)  # noqa: E731
    result = play([100, 100, 110, "110/121/110/121"], all_in, all_in, all_in, deposits={"2024-01-03": 1100})
    assert result.equity.tolist() == approx([1000, 1000, 2200, 2420])
    assert result.returns.tolist() == approx([0, 0.1, 0.1])
    assert result.stats["total_return"] == approx(0.21)


def test_regular_deposits_come_with_each_new_period():
    result = play([100] * 70, deposits={"amount": 50, "every": "month"})
    assert result.deposits.to_dict() == {pd.Timestamp(day, tz="UTC"): 50 for day in ("2024-02-01", "2024-03-01")}


def test_a_withdrawal_of_more_than_there_is_is_an_error():
    with pytest.raises(SettingError, match=r"(?s)withdrawal.*2024-01-02"):
        play([100] * 3, deposits={"2024-01-02": -1500})


@pytest.mark.parametrize(("side", "level"), [(1, 3000 / (40 * 0.9)), (-1, 5000 / (40 * 1.1))])
def test_a_wick_liquidates_at_the_maintenance_margin(side, level):
    result = play([100, 100, "100/101/70/100"], lambda m: m.buy(40), side=side, leverage=4, maintenance_margin=0.1)
    assert (result.fills.reason[1], result.fills.price[1]) == ("liquidation", approx(level))
    assert result.equity.iloc[-1] == approx(0.1 * 40 * level)


@both_sides
def test_a_gap_liquidates_at_the_open(side):
    result = play([100, 100, 80], lambda m: m.buy(40), side=side, leverage=4, maintenance_margin=0.1)
    assert fills(result, side)[1] == (-40, 80, "liquidation")


@both_sides
def test_ruin_closes_everything_and_ends_the_trading(side):
    result = play([100, 100, "70/90/70/90", 100, 100], *[lambda m: m.target(40)] * 5, side=side, leverage=4)
    assert fills(result, side)[1:] == [(-40, 70, "ruin")]
    assert (result.equity.tolist(), result.ruined_at) == ([1000, 1000, -200, -200, -200], result.equity.index[2])
    assert result.returns.tolist() == approx([0, -1.2, 0, 0])


@pytest.mark.parametrize("price", [0.1, 0.3, 0.7, 1.1, 2.3, 33.3, 97.1])
def test_equity_that_is_zero_but_for_rounding_is_ruin(price):
    assert play([price, price, price / 2, price], lambda m: m.target_weight(2), leverage=2).ruined_at is not None
    assert play([price, price, price / 1.5, price], lambda m: m.target_weight(3), leverage=3).ruined_at is not None


def test_orders_wait_through_a_hole_and_expire_by_the_assets_own_candles():
    assets = {"A": candle_table(100, 100, 105, 110).iloc[[0, 2, 3]], "B": candle_table(1, 1, 1, 1)}
    tradable = []
    result = play(assets, lambda m: m["A"].buy(2, expires=1), lambda m: tradable.append(m["A"].tradable))
    assert (fills(result), tradable, result.equity.tolist()) == (
        [(2, 105, "market")],
        [False],
        [1000, 1000, 1000, 1010],
    )


def test_a_position_in_a_hole_is_marked_at_its_last_close():
    assets = {"A": candle_table(100, "100/110/100/110", 1, 120).iloc[[0, 1, 3]], "B": candle_table(1, 1, 1, 1)}
    assert play(assets, lambda m: m["A"].buy(2)).equity.tolist() == [1000, 1020, 1020, 1040]


def test_an_asset_that_stops_trading_is_cashed_out():
    assets = {"A": candle_table(100, "100/110/100/110"), "B": candle_table(1, 1, 1, 1)}
    result = play(assets, lambda m: m["A"].buy(2), None, lambda m: m["A"].buy(2))
    assert (fills(result), result.equity.iloc[-1]) == ([(2, 100, "market"), (-2, 110, "delisted")], 1020)


@pytest.mark.parametrize(("seller", "buyer"), ["AB", "BA"])
def test_cash_freed_inside_a_candle_does_not_fund_another_asset(seller, buyer):
    assets = dict.fromkeys("AB", candle_table(100, 100, "100/100/90/100"))
    steps = (lambda m: m[seller].buy(10, stop_loss=98), lambda m: m[buyer].buy(5, limit=95))
    assert play(assets, *steps).rejections.asset.tolist() == [buyer]


def test_per_unit_returns_are_coins_held_times_the_price_return():
    result = play([100, 110, 99], lambda m: m.buy(2), fill="close", returns="per_unit")
    assert result.returns.tolist() == approx([0.2, -0.2])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fee": 1.5}, "0.001 is 0.1%"),
        ({"fee": "0.1%"}, "fee must be"),
        ({"cash": 0}, "cash must be"),
        ({"slippage": np.nan}, "slippage must be"),
        ({"slipage": 0.1}, "did you mean 'slippage'"),
        ({"fill": "closes"}, "did you mean 'close'"),
        ({"lot": {"AAPL": 1}}, "unknown asset 'AAPL'"),
        ({"leverage": 10, "maintenance_margin": 0.2}, "under 1 / leverage"),
        ({"start": "2030-01-01"}, "no candle is left"),
        ({"start": "soon"}, "start must be a time"),
        ({"deposits": {"amount": 5, "every": "moth"}}, "did you mean 'month'"),
        ({"deposits": {"2024-01-02": np.nan}}, "no finite number"),
        ({"returns": "log"}, "'equity' or 'per_unit'"),
    ],
)
def test_a_bad_setting_is_named(settings, words):
    with pytest.raises(SettingError, match=words):
        play([100, 100], **settings)

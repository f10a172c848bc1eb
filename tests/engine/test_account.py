"""Costs by asset, rates, funding, deposits, ruin, and what a result says of them. Cash is 1000."""

import pandas as pd
import pytest
from pytest import approx

from tapewalk import SettingError, Strategy, TapewalkWarning, backtest, read_candles
from tapewalk.strategies import BuyAndHold
from tapewalk.testing import candle_table

from scripted import Script, both_sides, fills, play, profit
from support import both_ways, shared

YEAR = 365.25


def dated(values):
    return pd.Series(list(values.values()), pd.to_datetime(list(values), format="ISO8601"))


def test_an_order_pays_at_least_min_fee_and_then_at_most_a_share_of_its_value():
    costs = {"cash": 1e6, "fee_per_unit": 0.005, "min_fee": 1}
    assert play([100] * 2, lambda m: (m.buy(10), m.buy(1000)), **costs).fills.fee.tolist() == [1, 5]
    assert play([2] * 2, lambda m: m.buy(10), max_fee_share=0.01, **costs).fills.fee.tolist() == approx([0.2])


def test_the_fills_of_one_order_share_its_min_fee():
    result = play([100] * 4, lambda m: m.buy(300), cash=1e6, fee_per_unit=0.005, min_fee=1, volume_share=0.1)
    assert result.fills.fee.tolist() == approx([1, 0, 0.5])


def test_all_in_leaves_room_for_min_fee_and_impact():
    seen = []
    play([100] * 2, lambda m: m.target_weight(1), lambda m: seen.append(m.cash), min_fee=7, impact=0.2)
    assert seen == approx([0], abs=1e-6)


@both_sides
def test_impact_grows_with_the_root_of_the_share_of_volume(side):
    result = play([100, "100/100/100/100/400"], lambda m: m.buy(4), side=side, impact=0.1, slippage=0.002)
    assert fills(result, side) == [(4, 100 + 100 * (0.1 * 0.1 + 0.002), "market")]


def test_impact_needs_volume():
    with pytest.raises(SettingError, match="impact needs a volume"):
        play(candle_table(100, 100).drop(columns="volume"), impact=0.1)


def test_min_value_rejects_smaller_orders_but_lets_a_position_close():
    steps = (lambda m: (m.buy(0.5), m.buy(1)), lambda m: m.sell(0.5), lambda m: m.sell(1))
    result = play([100, 100, 50, 50], *steps, min_value=100)
    assert (result.fills.units.tolist(), result.rejections.units.tolist()) == ([1, -1], [0.5, -0.5])


def test_a_stop_rounds_away_from_the_price():
    result = play([4001, 4001, "4001/4001/3900/3900"], lambda m: m.buy(1, stop_loss_pct=0.01), cash=1e4, tick=0.25)
    assert result.fills.price.tolist() == [4001, 3960.75]


@both_sides
@pytest.mark.parametrize(
    ("terms", "prices"),
    [
        ({"limit": 99.9}, [99.75]),
        ({"stop": 100.1}, [100.25]),
        ({"take_profit": 100.1}, [100, 100.25]),
        ({"trail_pct": 0.011}, [100, 98.75]),
        ({"limit": 99.75}, [99.75]),
    ],
)
def test_a_tick_never_favours_a_fill(side, terms, prices):
    result = play([100, "100/110/90/100"], lambda m: m.buy(1, **terms), side=side, tick=0.25)
    assert [price for _, price, _ in fills(result, side)] == prices


def test_every_cost_can_be_by_asset():
    assets = dict.fromkeys("ABC", candle_table(100, 100))
    costs = {"fee": {"A": 0.01}, "fee_per_order": {"B": 3}, "slippage": pd.Series({"C": 0.02}), "min_fee": {"C": 5}}
    result = play(assets, lambda m: [m[name].buy(2) for name in "ABC"], **costs)
    assert (result.fills.fee.tolist(), result.fills.price.tolist()) == ([2, 3, 5], [100, 100, 102])


def test_rates_may_change_with_time():
    rate = dated({"2023-12-01": 0.1, "2024-01-02": 0.2})
    assert play([100] * 3, cash_rate=rate).equity.iloc[-1] == approx(1000 * (1 + 0.1 / YEAR) * (1 + 0.2 / YEAR))
    assert profit(play([100] * 3, lambda m: m.buy(15), leverage=2, interest=rate)) == -500 * 0.2 / YEAR
    with pytest.raises(SettingError, match="divide percent"):
        play([100] * 3, cash_rate=rate * 100)


def test_ruin_is_found_inside_a_candle():
    result = play([100, 100, "100/500/100/100", 90], lambda m: m.target_weight(-1))
    assert (fills(result)[1], result.ruined_at) == ((10, 200, "ruin"), result.times[2])
    assert result.equity.tolist() == [1000, 1000, 0, 0]


@both_sides
def test_ruin_comes_on_the_entry_candle_too_unless_a_stop_is_nearer(side):
    rows, settings = [100, "100/100/70/100", 100], {"side": side, "leverage": 4}
    assert fills(play(rows, lambda m: m.buy(40), **settings), side)[1] == (-40, 75, "ruin")
    assert play(rows, lambda m: m.buy(40, stop_loss=80), **settings).equity.iloc[-1] == 200


def test_one_assets_spike_ruins_a_portfolio():
    assets = {"A": candle_table(100, 100, 100), "B": candle_table(100, 100, "100/900/100/100")}
    result = play(assets, lambda m: (m["A"].buy(5), m["B"].sell(5), m["A"].buy(1, limit=1)))
    assert (fills(result)[2:], result.orders.status[2]) == ([(-5, 100, "ruin"), (5, 300, "ruin")], "cancelled")


def test_a_cut_of_weights_is_recorded_and_reported():
    def long_and_short(market):
        market.assets["A"].target_weight(1)
        market.assets["B"].target_weight(-1)

    with pytest.warns(TapewalkWarning, match="2 weights were cut"):
        result = backtest(Script({0: long_and_short}), dict.fromkeys("AB", candle_table(100, 100)), compiled=False)
    assert result.cuts[["weight", "cut_to"]].to_numpy().tolist() == [[1, 0.5], [-1, -0.5]]
    assert "2 weights were cut" in " ".join(repr(result).split())


def test_weights_that_fit_after_costs_and_lots_are_not_cut():
    assets = {name: candle_table(price, price, 2 * price) for name, price in {"A": 7, "B": 13, "C": 101}.items()}
    equal = lambda m: [m[name].target_weight(1 / 3) for name in "ABC"]  # noqa: E731
    assert play(assets, equal, equal, fee=0.01, lot=1, fee_per_order=1, slippage=0.01).cuts.empty


@both_sides
def test_a_withdrawal_is_raised_by_selling(side):
    result = play([100] * 4, lambda m: m.target_weight(1), side=side, deposits={"2024-01-03": -900})
    assert (fills(result, side)[1], result.equity.iloc[-1]) == ((-9, 100, "withdrawal"), approx(100))


def test_a_withdrawal_sells_alike_and_pays_its_costs():
    assets = dict.fromkeys("AB", candle_table(100, 100, 100))
    buy = lambda m: (m["A"].target_weight(0.75), m["B"].target_weight(0.25))  # noqa: E731
    result = play(assets, buy, deposits={"2024-01-03": -500}, fee=0.01)
    assert result.weights.iloc[-1].tolist() == approx([0.75, 0.25])
    assert len(play([100] * 3, lambda m: m.buy(5), deposits={"2024-01-03": -500}).fills) == 1


@pytest.mark.parametrize("span", [{"start": "2015-01-01", "end": "2015-12-31"}, {}])
def test_a_deposit_on_the_holiday_before_the_first_candle_arrives(span):
    candles = read_candles(shared("data/stocks/AAPL.csv"))
    deposits = pd.Series(100.0, pd.date_range("2015", periods=12, freq="MS"))
    result = backtest(BuyAndHold(), candles if span else candles.loc["2015"], deposits=deposits, **span)
    assert result.deposits.tolist() == [100] * 12


@both_sides
def test_funding_inside_a_candle_falls_on_the_position_held_then(side):
    funding = dated({"2024-01-02 08:00": 0.001, "2024-01-02 16:00": 0.001})
    held = play([100] * 3, lambda m: m.buy(5), lambda m: m.sell(5), side=side, funding=funding)
    to_the_close = play([100] * 3, lambda m: (m.buy(5), m.sell(5, at_close=True)), side=side, funding=funding)
    late = play([100] * 3, lambda m: m.buy(5, at_close=True), side=side, funding=funding)
    assert [own.financing for own in (held, to_the_close, late)] == approx([side, side, 0])


@pytest.mark.parametrize("stamp", ["08:00:00", "08:00:00.007", "07:59:59.995"])
def test_funding_stamped_a_moment_late_is_on_time(stamp):
    candles, funding = candle_table(*[100] * 11, interval="1h"), dated({f"2024-01-01 {stamp}": 0.001})
    assert play(candles, *[None] * 7, lambda m: m.buy(5), funding=funding).financing == 0
    assert play(candles, *[None] * 6, lambda m: m.buy(5), lambda m: m.sell(5), funding=funding).financing == 0.5


@pytest.mark.parametrize("setting", ["funding", "deposits"])
@pytest.mark.parametrize(("time", "start"), [("2023-06-01", None), ("2025-01-01", None), ("2024-01-02", 3)])
def test_a_schedule_wholly_outside_the_run_is_refused(setting, time, start):
    with pytest.raises(SettingError, match=f"{setting}.*wholly outside"):
        backtest(BuyAndHold(), candle_table(*[100] * 5), start=start, **{setting: {time: 0.01}})


def test_a_holiday_on_the_last_day_is_no_delisting():
    assets = {"A": candle_table(*[100] * 5).iloc[[0, 1, 2, 4]], "B": candle_table(*[100] * 5)}
    assert play(assets, lambda m: m["A"].buy(1), end="2024-01-04").trades.is_open.tolist() == [True]
    assets = {"A": candle_table(*[100] * 6).iloc[[0, 1, 3, 4]], "B": candle_table(*[100] * 6)}
    assert play(assets, lambda m: m["A"].buy(1)).trades.is_open.tolist() == [True]


def test_a_delisting_is_reported():
    result = play({"GONE": candle_table(100, 100), "B": candle_table(*[100] * 4)}, lambda m: m["GONE"].buy(1))
    assert "closed as delisted, at the last close in the data (GONE)" in " ".join(repr(result).split())


class HoldsMembers(Strategy):
    def on_candle(self, market):
        for asset in market.assets:
            asset.record("tradable", asset.tradable)
            asset.target(1)


@both_ways
def test_only_members_of_the_universe_are_held(compiled):
    spells = {"A": ("2024-01-01", "2024-02-10"), "B": ("2024-02-05", None)}
    result = backtest(
        HoldsMembers(), dict.fromkeys("AB", candle_table(*[100] * 50)), universe=spells, compiled=compiled
    )
    assert result.recorded["tradable"].sum().tolist() == [40, 15]
    assert list(zip(result.fill_rows, result.fills.units, strict=True)) == [(1, 1), (36, 1), (41, -1)]

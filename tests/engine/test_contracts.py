"""Futures, perpetuals and currencies. Cash is 1000."""

import pandas as pd
import pytest
from pytest import approx

from tapewalk import DataError, OrderError, SettingError
from tapewalk.data import back_adjust
from tapewalk.testing import candle_table

from scripted import both_sides, fills, play, profit

DAYS = pd.date_range("2024-01-01", periods=5)


def signed(*rows):
    """Candles whose prices may be zero or negative."""
    table = [(row,) * 4 if isinstance(row, int) else row for row in rows]
    return pd.DataFrame(table, DAYS[: len(rows)], ["open", "high", "low", "close"], float)


def rates(*values):
    return pd.Series(values, DAYS[: len(values)])


@pytest.mark.parametrize("side", [1, -1])
def test_a_contract_pays_no_interest_on_its_notional(side):
    settings = {"cash": 100_000, "multiplier": 50, "leverage": 5, "interest": 0.05, "borrow_rate": 0.05}
    assert play([4000] * 366, lambda m: m.target(2 * side), **settings).equity.iloc[-1] == 100_000


def test_only_a_contracts_profit_moves_cash_and_all_cash_earns():
    seen = []
    play([100, 100, 103], lambda m: m.buy(2), *[lambda m: seen.append(m.cash)] * 2, multiplier=5)
    assert seen == [1000, 1030]
    assert profit(play([100] * 2, lambda m: m.buy(2), multiplier=5, cash_rate=0.05, fill="close")) == 50 / 365.25


def test_a_contracts_price_may_be_negative():
    result = play(signed(-5, -5, -2), lambda m: m.buy(10), multiplier=1, fee=0.01, slippage=0.1)
    assert (result.fills.price[0], result.fills.fee[0], profit(result)) == (-4.5, approx(0.45), 30 - 5 - 0.45)
    assert profit(play(signed(-5, -5, -2), lambda m: m.buy(10), multiplier=1)) == 30
    assert result.exposure.tolist() == [0, 50, 20]


def test_orders_and_exits_work_at_and_below_zero():
    candles = signed(2, (2, 2, -1, 1), (1, 1, -9, -9))
    result = play(candles, lambda m: m.buy(10, limit=0, stop_loss=-3), margin=10)
    assert fills(result) == [(10, 0, "limit"), (-10, -3, "stop_loss")]
    by_share = play(signed(-10, -10, (-10, -10, -20, -20)), lambda m: m.buy(1, stop_loss_pct=0.1), multiplier=1)
    assert fills(by_share)[1] == (-1, -11, "stop_loss")
    assert fills(play(signed(-5, -5), lambda m: m.target_weight(0.5), multiplier=1)) == [(100, -5, "target")]
    assert "price of 0" in play(signed(0, 0), lambda m: m.target_weight(1), multiplier=1).rejections.reason[0]


def test_anything_else_must_have_positive_prices():
    with pytest.raises(DataError, match="positive"):
        play(signed(-5, -5))
    with pytest.raises(DataError, match=r"asset B.*multiplier"):
        play({"A": signed(-5, -5), "B": signed(1, -5)}, multiplier={"A": 1})
    with pytest.raises(OrderError, match="limit must be"):
        play([100, 100], lambda m: m.buy(1, limit=0))


@both_sides
def test_margin_takes_the_place_of_leverage(side):
    result = play([100, 100], lambda m: (m.buy(4), m.buy(1)), side=side, multiplier=50, margin=250)
    assert (result.position.iloc[-1], result.rejections.units.tolist()) == (4 * side, [side])
    assert play([100, 100], lambda m: m.buy(5), side=side, margin=250, leverage=100).fills.empty


def test_margin_and_shares_draw_on_one_equity():
    assets = dict.fromkeys("FS", candle_table(100, 100))
    steps = lambda m: (m["F"].buy(2), m["S"].buy(99, cut_to_fit=True))  # noqa: E731
    result = play(assets, steps, multiplier={"F": 50}, margin={"F": 250}, leverage=2)
    assert result.fills.units.tolist() == approx([2, 2 * 500 / 100])
    weights = play(assets, lambda m: m["F"].target_weight(30), multiplier={"F": 50}, margin={"F": 250})
    assert weights.cuts.cut_to.tolist() == approx([20])


def test_a_roll_is_two_fills_of_one_trade():
    contracts = {"H": pd.Series([100.0, 100, 102], DAYS[:3]), "M": pd.Series([112.0, 113, 115], DAYS[2:])}
    seen = []
    steps = (lambda m: m.buy(2, stop_loss_pct=0.5), None, lambda m: seen.append((m.entry_index, m.stop_loss)))
    result = play(back_adjust(contracts), *steps, multiplier=2, fee=0.01)
    assert result.fills.reason.tolist() == ["market", "roll", "roll"]
    assert result.fills.fee.tolist() == approx([4.00, 4.08, 4.48])
    assert (len(result.trades), profit(result), seen) == (1, 4 * 5 - 12.56, [(1, 60)])
    assert result.exposure.tolist() == approx([0, 400, 448, 452, 460])


def test_a_contracts_profit_converts_at_each_close():
    yen = {"currency": "JPY", "multiplier": 1000, "leverage": 2}
    result = play([100, 100, 110], lambda m: m.buy(1), fx={"JPY": 1 / rates(100, 100, 110)}, **yen)
    assert profit(result) == 10_000 / 110
    steps = (lambda m: m.buy(1), None, lambda m: m.sell(1))
    result = play([100, 100, 110, 120], *steps, fx={"JPY": 1 / rates(100, 100, 110, 125)}, **yen)
    assert profit(result) == 10_000 / 110 + 10_000 / 125


@pytest.mark.parametrize("side", [1, -1])
def test_a_purchase_converts_when_it_fills_and_is_marked_at_each_close(side):
    steps = (lambda m: m.target(5 * side), None, lambda m: m.target(0))
    result = play([100] * 4, *steps, currency="EUR", fx={"EUR": rates(1.0, 1.1, 1.2, 1.5)}, fee_per_order=10)
    assert result.equity.tolist() == approx([1000, 990 + 50 * side, 990 + 100 * side, 978 + 100 * side])
    assert result.fills.value.tolist() == approx([500, 600])


def test_a_weight_is_sized_at_the_last_rate_known():
    result = play([100] * 2, lambda m: m.target_weight(1), currency="EUR", fx={"EUR": rates(2.0, 4.0)})
    assert (result.position.iloc[-1], result.weights.iloc[-1, 0]) == (5, 1)


def test_a_daily_rate_counts_from_the_days_last_close():
    candles = candle_table(*[100] * 8, interval="6h", start="2024-01-02")
    result = play(candles, lambda m: m.buy(1), currency="EUR", fx={"EUR": rates(1.0, 2.0, 3.0)})
    assert result.equity.tolist() == [1000] * 3 + [1100] * 4 + [1200]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"currency": {"B": "JPY"}}, r"'B' is in JPY, which has no rate: give fx="),
        ({"fx": {"JPY": 0.01}}, r"no asset is in it, and 'A', 'B' have no currency"),
        (
            {"currency": {"B": "JPY"}, "fx": {"JPY": rates(1.0, 1.0).shift(1, "D")}},
            r"'B' has no JPY rate at 2024-01-01",
        ),
        ({"currency": {"B": "JPY"}, "fx": {"JPY": rates(1.0, 1.0).shift(-90, "D")}}, r"'B' has no JPY rate"),
        ({"currency": "JPY", "fx": {"JPY": rates(1.0, 0.0)}}, "must be above 0"),
        ({"currency": "JPY", "fx": rates(1.0, 1.0)}, "each currency"),
        ({"multiplier": 5, "margin": {"A": 10}}, r"'B' has no margin"),
        ({"margin": {"A": float("nan")}}, r"margin of 'A' must be"),
    ],
)
def test_what_is_missing_is_named_with_its_asset(settings, words):
    with pytest.raises(SettingError, match=words):
        play(dict.fromkeys("AB", candle_table(100, 100)), **settings)


@pytest.mark.parametrize(("side", "level"), [(1, 90 / 0.99), (-1, 110 / 1.01)])
def test_isolated_margin_liquidates_a_position_by_its_own_margin(side, level):
    settings = {"side": side, "leverage": 10, "maintenance_margin": 0.01}
    rows = [100, 100, "100/100/80/100"]
    isolated = play(rows, lambda m: m.buy(10), margin_mode="isolated", **settings)
    assert (isolated.fills.reason[1], isolated.fills.price[1]) == ("liquidation", approx(level))
    assert len(play(rows, lambda m: m.buy(10), **settings).fills) == 1


@both_sides
def test_a_gap_loses_no_more_than_an_isolated_margin(side):
    result = play([100, 100, 50], lambda m: m.buy(10, stop_loss=95), side=side, leverage=10, margin_mode="isolated")
    assert profit(result) == -100

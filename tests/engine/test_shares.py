"""Dividends, splits and real shares. Cash is 1000."""

import pandas as pd
import pytest
from pytest import approx

from tapewalk import Strategy, backtest, read_candles
from tapewalk.testing import candle_table

from scripted import both_sides, fills, play
from support import shared


def with_actions(rows, dividends=0.0, splits=1.0):
    return candle_table(*rows).assign(divCash=dividends, splitFactor=splits)


PAYS_THEN_SPLITS = with_actions([100, 100, 98, 49], [0, 0, 2, 0], [1, 1, 1, 2])
SPLITS_IN_FOUR = with_actions([100, "100/100/100/100/60", 100, 25], splits=[1, 1, 1, 4])


@pytest.mark.parametrize("adjust", [True, False])
def test_a_dividend_and_a_split_leave_equity_as_it_was(adjust):
    result = play(PAYS_THEN_SPLITS, lambda m: m.target_weight(1), adjust=adjust)
    assert result.equity.tolist() == approx([1000] * 4)
    assert ("paid in cash" in result.notes[0]) != adjust


@pytest.mark.parametrize("side", [1, -1])
def test_raw_dividends_are_paid_in_cash_and_splits_change_the_position(side):
    seen = []
    look = lambda m: seen.append((m.cash, m.entry_price))  # noqa: E731
    result = play(PAYS_THEN_SPLITS, lambda m: m.target(10 * side), None, None, look, adjust=False)
    assert (result.position.tolist(), result.dividends) == ([0, 10 * side, 10 * side, 20 * side], 20 * side)
    assert seen == [(1000 - 1000 * side + 20 * side, 50)]
    assert result.trades[["units", "entry_price", "exit_price", "pnl"]].to_numpy().tolist() == [[20 * side, 50, 49, 0]]


def test_only_the_holder_of_the_evening_before_gets_a_dividend():
    candles = with_actions([100, 100, 98], [0, 0, 2])
    assert play(candles, None, lambda m: m.buy(5), adjust=False).dividends == 0
    assert play(candles, lambda m: m.buy(5), lambda m: m.sell(5), adjust=False).trades.pnl.tolist() == [0]


def test_a_split_changes_orders_exits_and_targets():
    candles = with_actions([100, 100, 50, "50/53/50/50", "50/50/40/40"], splits=[1, 1, 2, 1, 1])
    steps = (lambda m: m.buy(4, stop_loss=90), lambda m: (m.target(6), m.sell(1, limit=104)))
    result = play(candles, *steps, adjust=False)
    assert fills(result)[1:] == [(4, 50, "target"), (-2, 52, "limit"), (-10, 45, "stop_loss")]


def test_a_split_moves_a_trailing_stop_and_the_exits_of_a_waiting_order():
    candles = with_actions([100, 100, 50, "50/50/40/40"], splits=[1, 1, 2, 1])
    assert fills(play(candles, lambda m: m.buy(4, trail_pct=0.1), adjust=False))[1:] == [(-8, 45, "trailing_stop")]
    waiting = play(candles, lambda m: m.buy(4, limit=96, stop_loss=88), adjust=False)
    assert fills(waiting) == [(8, 48, "limit"), (-8, 44, "stop_loss")]


def test_a_fee_a_share_is_paid_on_real_shares():
    assert play(SPLITS_IN_FOUR, lambda m: m.buy(40), cash=2000, fee_per_unit=0.01).fills.fee.tolist() == approx([0.10])


def test_lots_ticks_and_the_volume_cap_are_those_of_real_shares():
    assert fills(play(SPLITS_IN_FOUR, lambda m: m.buy(11), lot=1)) == [(8, 25, "market")]
    assert fills(play(SPLITS_IN_FOUR, lambda m: m.buy(40), volume_share=0.1))[0] == (24, 25, "market")
    stops = play(SPLITS_IN_FOUR, lambda m: m.buy(4, stop_loss=24.9), tick=1).exit_levels.stop_loss
    assert stops.tolist() == [99 / 4]


def test_the_part_of_a_lot_that_a_dividend_leaves_is_sold_with_the_position():
    candles = with_actions([100, 100, 98, 98, 98], [0, 0, 2, 0, 0])
    steps = (lambda m: m.target_weight(0.5), None, lambda m: m.target_weight(0.8), lambda m: m.sell(m.position))
    result = play(candles, *steps, lot=1)
    assert result.fills.units.tolist() == approx([5 / 0.98, 3, -3 - 5 / 0.98])


def test_prepare_sees_nothing_of_a_later_split():
    class Looks(Strategy):
        def prepare(self, candles):
            self.first = (candles.iloc[0] / [*[candles.close.iloc[0]] * 4, *[1] * (candles.shape[1] - 4)]).to_dict()
            del self.first["volume"]

        def on_candle(self, market):
            pass

    in_two = with_actions([100, 100, 100, 50], splits=[1, 1, 1, 2])
    for adjust in (True, False):
        one, other = (backtest(Looks(), own, adjust=adjust, check=False) for own in (SPLITS_IN_FOUR, in_two))
        assert one.strategy.first == other.strategy.first


class Reinvests(Strategy):
    def on_candle(self, market):
        market.target_weight(1)


def test_raw_and_adjusted_runs_of_real_shares_agree():
    table = pd.read_csv(shared("data/us/raw_dividends_splits.csv.gz"), index_col="date", parse_dates=True)
    assert table.asset.nunique() == 7
    for _, candles in table.groupby("asset"):
        candles = candles.drop(columns="asset")
        growth = ((candles.close + candles.dividend) * candles.split / candles.close.shift()).prod()
        raw, adjusted = (backtest(Reinvests(), candles, fill="close", adjust=way) for way in (False, True))
        assert raw.equity.iloc[-1] == approx(100_000 * growth)
        # Adjusted prices reinvest at the last close less the dividend, and cash is reinvested a close later.
        assert adjusted.equity.iloc[-1] == approx(raw.equity.iloc[-1], rel=0.005)


@both_sides
def test_a_halt_keeps_orders_waiting(side):
    halt, seen = "100/100/100/100/0", []
    steps = (lambda m: m.buy(10), lambda m: m.sell(10), lambda m: seen.append(m.tradable))
    result = play([100, 100, halt, halt, 70], *steps, side=side)
    assert (result.equity.iloc[-1], seen) == (700, [False])


def test_a_halt_holds_back_every_kind_of_order():
    halt = "100/100/100/100/0"
    assert fills(play([100, halt, 90], lambda m: m.buy(1, at_close=True))) == [(1, 90, "at_close")]
    assert fills(play([100, halt, 90], None, lambda m: m.target(1), fill="close")) == [(1, 90, "target")]
    assert fills(play([100, halt, 90], lambda m: m.buy(1, limit=101))) == [(1, 90, "limit")]


def test_data_that_has_had_no_volume_has_no_halts():
    assert len(play(["100/100/100/100/0"] * 2 + [100], lambda m: m.buy(1), end=2).fills) == 1
    assert len(play(candle_table(100, 100).drop(columns="volume"), lambda m: m.buy(1)).fills) == 1


def test_a_dividend_on_a_halt_is_paid_when_the_price_shows_it():
    candles = with_actions([100, 100, "100/100/100/100/0", 95], [0, 0, 5, 0])
    assert play(candles, lambda m: m.buy(10), adjust=False).equity.tolist() == [1000] * 4


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize("targets", [(0, 10, 10), (10, 0, 0), (10, 10, 0)])
def test_a_dividend_in_the_middle_of_a_raw_week_is_neither_gain_nor_loss(fill, targets):
    weeks = read_candles(with_actions([100] * 9 + [98] * 19, [0] * 9 + [2] + [0] * 18), adjust=False, interval="1w")
    steps = [lambda m, units=units: m.target(units) for units in targets]
    assert play(weeks, *steps, fill=fill).equity.tolist() == approx([1000] * 4)


def test_raw_detail_is_adjusted_as_its_candles_are():
    days = with_actions([100, 100, "100/106/94/95", 47.5], splits=[1, 1, 1, 2])
    fine = candle_table(*[100] * 4, "100/106/100/105", "105/105/94/95", 47.5, 47.5, interval="12h")
    result = play(days, lambda m: m.buy(10, stop_loss_pct=0.05, take_profit_pct=0.05), detail=fine)
    assert (fills(result), result.candles_without_detail) == ([(10, 50, "market"), (-10, 52.5, "take_profit")], 0)


def test_raw_prices_beside_an_asset_without_dividends_are_not_called_adjusted():
    result = play({"A": PAYS_THEN_SPLITS, "B": with_actions([10] * 4)}, adjust=False)
    assert result.notes[0].startswith("Prices are raw")

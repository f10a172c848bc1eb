"""Scaling out, tags, and the tables that say what became of each order. Cash is 1000."""

import math
import pickle
from functools import partial

import pandas as pd
import pytest
from pytest import approx

from tapewalk import OrderError, Strategy, backtest
from tapewalk.engine.results import Record
from tapewalk.testing import candle_table

import scripted
from scripted import both_sides, fills, profit
from support import both_ways

play = partial(scripted.play, leverage=2)
ENTRY, STOPPED = (10, 100, "market"), (-10, 95, "stop_loss")
BOTH_WAYS = "100/106/94/101"


def enter(market):
    market.buy(10, stop_loss=95)


def rows(table):
    return [tuple(None if value != value else value for value in row) for row in table.itertuples(index=False)]


@both_sides
def test_an_order_to_take_half_off_ends_with_the_stop(side):
    result = play([100, 100, BOTH_WAYS], enter, lambda m: m.sell(5, limit=105), side=side)
    assert (fills(result, side), profit(result)) == ([ENTRY, STOPPED], -50)
    assert result.orders.reason.tolist() == ["", "its position closed"]


@both_sides
@pytest.mark.parametrize("entry", [enter, lambda m: (m.target(10), m.set_exits(stop_loss=95))])
def test_so_does_one_placed_with_its_entry(side, entry):
    result = play([100, 100, BOTH_WAYS], lambda m: (entry(m), m.sell(5, limit=105)), side=side)
    assert [fill[:2] for fill in fills(result, side)] == [(10, 100), (-10, 95)]


@both_sides
def test_an_at_close_order_ends_with_the_stop(side):
    steps = (lambda m: m.buy(5, stop_loss=95), lambda m: m.sell(5, at_close=True))
    result = play([100, 100, "100/101/94/96"], *steps, side=side)
    assert (result.position.iloc[-1], profit(result)) == (0, -25)


@both_sides
def test_a_liquidation_and_a_take_profit_cancel_such_orders_too(side):
    steps = (lambda m: m.buy(40), lambda m: m.sell(5, limit=105))
    liquidated = play([100, 100, "100/106/76/100"], *steps, side=side, leverage=4, maintenance_margin=0.1)
    steps = (lambda m: m.buy(10, take_profit=103), lambda m: m.sell(10, stop=90))
    taken = play([100, 100, "100/104/100/100", 80], *steps, side=side)
    assert (liquidated.position.iloc[-1], taken.position.iloc[-1]) == (0, 0)


@both_sides
def test_orders_that_were_not_placed_to_reduce_outlive_the_stop(side):
    reversal = play([100, 100, BOTH_WAYS], enter, lambda m: m.sell(11, limit=105), side=side)
    earlier = play([100, 100, 100, BOTH_WAYS], lambda m: m.sell(5, limit=105), enter, side=side)
    entry = play([100, 100, BOTH_WAYS], lambda m: (enter(m), m.sell(5, limit=105, stop_loss=120)), side=side)
    assert [side * own.position.iloc[-1] for own in (reversal, earlier, entry)] == [-11, -5, -5]


@both_sides
@pytest.mark.parametrize("later", [False, True])
def test_clear_exits_reaches_orders_that_have_not_filled(side, later):
    order, clear = lambda m: m.buy(5, limit=99, stop_loss=95), lambda m: m.clear_exits()
    steps = (order, clear) if later else (lambda m: (order(m), clear(m)),)
    assert len(play([100, 100, BOTH_WAYS], *steps, side=side).fills) == 1


class Impatient(Strategy):
    def on_candle(self, market):
        while market.position < 1:
            market.buy(1)


def test_an_endless_loop_of_orders_is_an_error():
    with pytest.raises(OrderError, match="at most 200,000 orders a candle"):
        backtest(Impatient(), candle_table(100, 100), compiled=False)


def ladder(market, **entry):
    market.buy(10, **entry)
    market.sell(4, limit=103, reduce_only=True, tag="first")
    market.sell(9, limit=105, reduce_only=True, tag="second")
    market.sell(10, stop=95, reduce_only=True, tag="stop")


@both_sides
def test_a_ladder_is_live_on_its_entry_candle_and_cut_to_the_position(side):
    result = play([100, "100/106/99/101", 90], ladder, side=side)
    assert fills(result, side) == [ENTRY, (-4, 103, "limit"), (-6, 105, "limit")]
    assert result.orders.status.tolist() == ["filled", "filled", "filled", "cancelled"]


@both_sides
def test_a_ladders_stop_beats_its_targets(side):
    result = play([100, BOTH_WAYS], ladder, side=side)
    assert (fills(result, side), result.trades.ambiguous.tolist()) == ([ENTRY, (-10, 95, "stop")], [True])


@both_sides
def test_a_ladders_targets_need_proof_after_a_limit_entry(side):
    result = play([100, "100/106/97/104"], partial(ladder, limit=98), side=side)
    assert fills(result, side) == [(10, 98, "limit"), (-4, 103, "limit")]


@both_sides
def test_an_entry_past_its_reduce_only_stop_leaves_at_once(side):
    assert fills(play([100, 90], ladder, side=side), side) == [(10, 90, "market"), (-10, 90, "stop")]


@both_sides
def test_a_ladder_waits_for_its_entry(side):
    result = play([100, "100/106/99/100", "100/100/97/98", "98/104/98/98"], partial(ladder, limit=98), side=side)
    assert fills(result, side) == [(10, 98, "limit"), (-4, 103, "limit")]


def test_a_ladder_ends_with_an_entry_that_never_fills():
    seen = []
    steps = (partial(ladder, limit=90, expires=1), lambda m: (seen.append(len(m.orders)), m.buy(1)))
    result = play([100, 100, BOTH_WAYS], *steps)
    assert (seen, len(result.fills), result.orders.reason[1]) == ([0], 1, "no position to reduce")


def test_a_reduce_only_order_ends_however_its_position_does():
    result = play([100, 100, 100, 100, BOTH_WAYS], ladder, lambda m: m.target(0), lambda m: m.buy(3))
    assert (result.position.iloc[-1], len(result.fills)) == (3, 3)


def test_a_ladder_follows_a_reversal():
    reverse = lambda m: (m.target(-10), m.buy(4, limit=97, reduce_only=True))  # noqa: E731
    assert play([100, 100, "100/100/96/100"], enter, reverse).position.iloc[-1] == -6


def test_a_reduce_only_order_takes_no_exits():
    with pytest.raises(OrderError, match="takes no exits"):
        play([100, 100], lambda m: m.sell(1, reduce_only=True, stop_loss=110))


class Tagged(Strategy):
    def prepare(self, candles):
        self.heard, self.entered = "", -9

    def on_fill(self, market, fill):
        self.heard = self.heard + fill.tag + ";"

    def on_candle(self, market):
        if market.index == 0:
            market.buy(1, stop_loss=95, tag="dip ↓")
        elif market.index == 2:
            market.target_weight(0.5, tag="again")
            market.set_exits(take_profit=103, tag="target")
            market.set_exits(stop_loss=90, tag="stop")
        elif market.index == 4:
            self.entered = market.entry_index


@both_ways
def test_tags_are_carried_to_fills_and_trades(compiled):
    result = backtest(Tagged(), candle_table(100, 100, 94, 100, 100, 104), compiled=compiled)
    assert (result.strategy.heard, result.strategy.entered) == ("dip ↓;dip ↓;again;target;", 3)
    assert result.fills.tag.tolist() == ["dip ↓", "dip ↓", "again", "target"]
    assert rows(result.trades[["tag", "exit_tag"]]) == [("dip ↓", "dip ↓"), ("again", "target")]


def test_any_number_of_tags_and_only_text():
    names = [f"order {number}" for number in range(1000)]
    assert play([1, 1], lambda m: [m.buy(1, tag=name) for name in names]).fills.tag.tolist() == names
    with pytest.raises(OrderError, match="a tag must be text"):
        play([1, 1], lambda m: m.buy(1, tag=5))


@both_sides
def test_an_order_can_be_cut_to_what_the_account_affords(side):
    result = play([100, 100], lambda m: m.buy(50, cut_to_fit=True), side=side, leverage=1, fee=0.01, lot=1)
    assert rows(result.orders[["units", "filled", "reason"]]) == [(50 * side, 9 * side, "cut to fit")]
    assert result.rejections.empty


@pytest.mark.parametrize("order", [lambda m: m.sell(8), lambda m: m.target(-3), lambda m: m.target_weight(-0.3)])
def test_a_spot_account_sells_what_it_has_and_no_more(order):
    result = play([100] * 3, lambda m: m.buy(5), order, allow_short=False)
    assert result.position.tolist() == [0, 5, 0]
    assert rows(result.rejections[["units", "reason"]]) == [(-3, "allow_short is off")]


def test_every_order_is_listed_with_its_terms_and_fate():
    def first(market):
        market.sell(1, stop=90, limit=89, oco=market.buy(2, take_profit_pct=0.5, tag="in"))
        market.buy(1, limit=80, expires=1)
        market.buy(99)
        market.target(7)
        market.target_weight(0.5)

    orders = play([100] * 3, first, lambda m: m.buy(1, limit=70)).orders
    assert rows(orders[["kind", "units", "weight", "limit", "stop", "tag", "status", "reason"]]) == [
        ("market", 2, None, None, None, "in", "filled", ""),
        ("stop_limit", -1, None, 89, 90, "", "cancelled", "an order linked by oco filled"),
        ("limit", 1, None, 80, None, "", "expired", ""),
        ("market", 99, None, None, None, "", "rejected", "not enough equity for this exposure"),
        ("target", 7, None, None, None, "", "cancelled", "a later target replaced it"),
        ("target_weight", None, 0.5, None, None, "", "filled", ""),
        ("limit", 1, None, 70, None, "", "open", ""),
    ]
    assert (orders.time.dt.day.tolist(), orders.take_profit_pct[0]) == ([1] * 6 + [2], 0.5)


@pytest.mark.parametrize(("target", "units"), [(1.4, []), (0.6, []), (2, [1]), (0, [-1]), (-0.2, [-1.2])])
def test_next_orders_leave_out_a_target_that_is_under_min_value(target, units):
    candles = candle_table(100, 100, 60)
    result = play(candles, lambda m: m.buy(1), None, lambda m: m.target(target), min_value=50)
    assert result.next_orders.units.tolist() == pytest.approx(units)


def test_next_orders_are_what_stands_after_the_last_close():
    def last(market):
        market["A"].target_weight(0.5, tag="more")
        market["B"].buy(3, limit=40, tag="dip")

    assets = {"A": candle_table(100, 100, 200), "B": candle_table(50, 50, 50)}
    result = play(assets, lambda m: m["A"].buy(1, stop_loss=90, take_profit=300, tag="in"), None, last, lot=1)
    assert list(result.next_orders) == ["asset", "units", "limit", "stop", "tag"]
    assert rows(result.next_orders) == [
        ("A", math.floor(550 / 200) - 1, None, None, "more"),
        ("A", -1, None, 90, "in"),
        ("A", -1, 300, None, "in"),
        ("B", 3, 40, None, "dip"),
    ]
    assert result.orders.status.tolist() == ["filled", "open", "open"]


def test_next_orders_are_what_the_next_open_fills_if_prices_stay():
    weights = lambda m: (m["A"].target_weight(1.5), m["B"].target_weight(-1.5))  # noqa: E731
    assets = {"A": candle_table(100, 100), "B": candle_table(30, 30)}
    today, tomorrow = (play(assets, weights, end=end, fee=0.01) for end in (1, 2))
    assert today.next_orders.units.tolist() == approx(tomorrow.fills.units.tolist())


def test_a_pickled_result_keeps_its_orders():
    result = backtest(Tagged(), candle_table(100, 100, 94))
    copy: Record = pickle.loads(pickle.dumps(result))
    for table in ("orders", "next_orders", "trades", "profit_by_asset"):
        pd.testing.assert_frame_equal(getattr(copy, table), getattr(result, table))
    assert copy.next_orders.tag.tolist() == ["again"]


def test_only_the_trade_that_met_an_ambiguous_candle_says_so():
    bracket = lambda m: m.buy(1, stop_loss=95, take_profit=105)  # noqa: E731
    result = play([100, "100/106/99/100", BOTH_WAYS, 100], bracket, bracket, bracket)
    assert result.trades.ambiguous.tolist() == [False, True, False]


REENTRIES = {
    "target, then order": lambda m: (m.target(0), m.buy(6)),
    "order, then target": lambda m: (m.sell(4), m.target(6)),
    "two orders": lambda m: (m.sell(4), m.buy(6)),
    "with too much": lambda m: (m.sell(1), m.sell(9, reduce_only=True), m.buy(6)),
    "in halves": lambda m: (m.sell(2), m.sell(2), m.buy(6)),
    "a limit": lambda m: (m.target_weight(0), m.buy(6, limit=101)),
}


@both_sides
@pytest.mark.parametrize("again", REENTRIES.values(), ids=list(REENTRIES))
@pytest.mark.parametrize(
    ("guard", "candle", "expected"),
    [
        (lambda m: m.set_exits(stop_loss_pct=0.05), BOTH_WAYS, [(-6, 95, "stop_loss")]),
        (lambda m: m.set_exits(stop_loss=96), BOTH_WAYS, [(-6, 96, "stop_loss")]),
        (lambda m: m.sell(2, limit=105, reduce_only=True), BOTH_WAYS, [(-2, 105, "limit")]),
        (lambda m: (m.set_exits(stop_loss=96), m.sell(2, limit=105)), BOTH_WAYS, [(-6, 96, "stop_loss")]),
    ],
    ids=["a share", "a price", "a ladder", "a plain limit"],
)
def test_a_position_that_is_closed_and_entered_again_is_guarded_as_from_flat(side, again, guard, candle, expected):
    result = play([100, 100, 100, candle], lambda m: m.buy(4), lambda m: (again(m), guard(m)), side=side)
    assert fills(result, side)[-2][:2] == (6, 100) and fills(result, side)[-1:] == expected


@pytest.mark.parametrize(
    ("held", "last", "settings", "units"),
    [
        (5, lambda m: (m.sell(5), m.target(0)), {}, [-5]),
        (0, lambda m: (m.buy(2), m.target(5)), {}, [3, 2]),
        (0, lambda m: (m.target(5), m.buy(2)), {}, [5, 2]),
        (5, lambda m: (m.target(0), m.sell(5, reduce_only=True)), {}, [-5]),
        (5, lambda m: (m.sell(3), m.sell(5, limit=120, reduce_only=True)), {}, [-3, -2]),
        (5, lambda m: m.sell(8), {"allow_short": False}, [-5]),
        (5, lambda m: m.sell(8, at_close=True), {"allow_short": False}, [-5]),
        (5, lambda m: (m.buy(2), m.sell(7, reduce_only=True)), {}, [2, -5]),
        (5, lambda m: (m.buy(2), m.target(5), m.sell(5)), {}, [3, 2, -5]),
        (0, lambda m: (m.buy(3), m.sell(5, reduce_only=True)), {}, [3, -3]),
    ],
)
def test_next_orders_are_each_for_what_the_market_orders_before_them_leave(held, last, settings, units):
    result = play([100] * 3, lambda m: m.target(held), None, last, **settings)
    assert result.next_orders.units.tolist() == units

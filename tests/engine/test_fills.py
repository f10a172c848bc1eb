"""Where and when orders fill. Candles are open/high/low/close, and a short mirrors every price in 100."""

from functools import partial

import pytest

import scripted
from scripted import both_sides, fills, profit

play = partial(scripted.play, leverage=2)
ENTRY = (10, 100, "market")


def bracket(market):
    market.buy(10, stop_loss=95, take_profit=105)


@both_sides
def test_a_gap_past_the_stop_fills_at_the_open(side):
    result = play([100, 100, "93/106/92/104"], bracket, side=side)
    assert fills(result, side) == [ENTRY, (-10, 93, "stop_loss")]
    assert (profit(result), result.ambiguous_candles) == (-70, 0)


@both_sides
def test_the_stop_beats_the_target_inside_one_candle(side):
    result = play([100, 100, "100/106/94/101"], bracket, side=side)
    assert fills(result, side) == [ENTRY, (-10, 95, "stop_loss")]
    assert (profit(result), result.ambiguous_candles) == (-50, 1)


@both_sides
def test_a_gap_past_the_target_fills_at_the_open(side):
    result = play([100, 100, "107/108/94/96"], bracket, side=side)
    assert fills(result, side) == [ENTRY, (-10, 107, "take_profit")]
    assert profit(result) == 70


@both_sides
def test_the_stop_is_live_on_the_entry_candle(side):
    result = play([100, "100/101/95/96"], lambda m: m.buy(10, stop_loss=97), side=side)
    assert fills(result, side) == [ENTRY, (-10, 97, "stop_loss")]
    assert profit(result) == -30


@both_sides
def test_a_stop_entry_proves_that_its_target_came_later(side):
    result = play([100, "100/106/99/103"], lambda m: m.buy(5, stop=102, take_profit=105, stop_loss=98), side=side)
    assert fills(result, side) == [(5, 102, "stop"), (-5, 105, "take_profit")]
    assert (profit(result), result.ambiguous_candles) == (15, 0)


@both_sides
def test_a_stop_entry_whose_stop_loss_is_in_range_is_stopped_out(side):
    result = play([100, "100/106/97/103"], lambda m: m.buy(5, stop=102, take_profit=105, stop_loss=98), side=side)
    assert fills(result, side) == [(5, 102, "stop"), (-5, 98, "stop_loss")]
    assert result.ambiguous_candles == 1


@both_sides
def test_a_limit_entry_does_not_take_a_profit_that_may_have_come_first(side):
    result = play([101, "101/102/95/97"], lambda m: m.buy(10, limit=96, take_profit=100), side=side)
    assert fills(result, side) == [(10, 96, "limit")]
    assert (profit(result), result.trades.is_open.tolist(), result.ambiguous_candles) == (10, [True], 1)


@both_sides
def test_a_close_beyond_the_target_proves_it_after_a_limit_entry(side):
    result = play([101, "101/102/95/101"], lambda m: m.buy(10, limit=96, take_profit=100), side=side)
    assert fills(result, side) == [(10, 96, "limit"), (-10, 100, "take_profit")]


@both_sides
def test_a_trailing_stop_is_tested_before_it_is_raised(side):
    result = play([100, 100, "100/112/94/108"], lambda m: m.buy(10, trail_pct=0.05), side=side)
    assert fills(result, side) == [ENTRY, (-10, 95, "trailing_stop")]
    assert (profit(result), result.ambiguous_candles) == (-50, 1)


@pytest.mark.parametrize(("side", "level"), [(1, 120 * 0.95), (-1, 80 * 1.05)])
def test_a_trailing_stop_follows_the_extreme_from_the_next_candle(side, level):
    result = play([100, "100/120/99/118", "118/119/110/111"], lambda m: m.buy(10, trail_pct=0.05), side=side)
    assert result.fills.price.tolist() == pytest.approx([100, level])


def test_after_a_limit_entry_the_trailing_stop_is_raised_from_the_close():
    result = play([110, "110/120/99/102", "102/103/90/91"], lambda m: m.buy(10, limit=100, trail_pct=0.05))
    assert result.fills.price.tolist() == pytest.approx([100, 102 * 0.95])


@both_sides
def test_a_stop_fills_on_a_touch(side):
    assert fills(play([100, "100/105/99/101"], lambda m: m.buy(5, stop=105), side=side), side) == [(5, 105, "stop")]


@both_sides
@pytest.mark.parametrize(("rule", "expected"), [("through", []), ("touch", [(5, 99, "limit")])])
def test_a_limit_needs_a_trade_through_it_unless_relaxed(side, rule, expected):
    result = play([100, "100/105/99/101"], lambda m: m.buy(5, limit=99), side=side, limit_fill=rule)
    assert fills(result, side) == expected


@both_sides
def test_a_reversal_drops_the_old_stop(side):
    result = play([100, 100, "98/99/93/94"], lambda m: m.buy(10, stop_loss=95), lambda m: m.target(-10), side=side)
    assert fills(result, side) == [ENTRY, (-10, 98, "target"), (-10, 98, "target")]
    assert (result.position.iloc[-1], profit(result)) == (-10 * side, 20)


@both_sides
def test_an_entry_past_its_own_stop_leaves_at_once(side):
    result = play([100, "95/96/93/94"], lambda m: m.buy(10, stop_loss=97), side=side)
    assert fills(result, side) == [(10, 95, "market"), (-10, 95, "stop_loss")]


def test_leaving_at_once_is_at_the_unslipped_price_and_pays_again():
    result = play([100, "95/96/93/94"], lambda m: m.buy(10, stop_loss=97), slippage=0.01)
    assert result.fills.price.tolist() == pytest.approx([95 * 1.01, 95 * 0.99])


@both_sides
def test_a_market_exit_and_a_stop_do_not_both_sell(side):
    result = play([100, 100, "90/91/89/90"], lambda m: m.buy(10, stop_loss=95), lambda m: m.sell(10), side=side)
    assert fills(result, side) == [ENTRY, (-10, 90, "market")]


@both_sides
def test_a_target_that_is_met_does_not_undo_a_stop(side):
    result = play([100, 100, 90], lambda m: m.buy(10, stop_loss=95), lambda m: m.target(10), side=side)
    assert fills(result, side) == [ENTRY, (-10, 90, "stop_loss")]


@both_sides
def test_orders_that_cancel_each_other_enter_once(side):
    result = play([100, "100/104/96/100"], lambda m: m.sell(5, stop=97, oco=m.buy(5, stop=103)), side=side)
    assert fills(result) == [(-5, 97, "stop")]  # when flat, the side below the open goes first
    assert result.ambiguous_candles == 1


@both_sides
@pytest.mark.parametrize(
    ("terms", "candles", "expected"),
    [
        ({"stop": 102, "limit": 104}, ["103/105/102/104"], [(5, 103, "limit")]),  # triggered at the open, through
        ({"stop": 102, "limit": 104}, ["106/107/103/105"], [(5, 104, "limit")]),  # a limit for the whole candle
        ({"stop": 102, "limit": 104}, ["106/107/105/106"], []),
        ({"stop": 102, "limit": 104}, ["100/107/99/106"], [(5, 102, "stop")]),  # inside, within its limit
        ({"stop": 104, "limit": 102}, ["100/105/99/101"], [(5, 102, "limit")]),  # the close proves the way back
        ({"stop": 104, "limit": 102}, ["100/105/99/103"], []),
        ({"stop": 104, "limit": 102}, ["100/105/99/103", "103/103/101/103"], [(5, 102, "limit")]),
        ({"stop": 104, "limit": 102}, ["100/103/99/101"], []),  # never triggered
    ],
)
def test_stop_limits(side, terms, candles, expected):
    assert fills(play([100, *candles], lambda m: m.buy(5, **terms), side=side), side) == expected


@both_sides
def test_levels_are_met_nearest_first(side):
    def ladder(market):
        for price in (94, 98, 96):
            market.buy(1, limit=price)

    assert [price for _, price, _ in fills(play([100, "100/100/90/95"], ladder, side=side), side)] == [98, 96, 94]


@both_sides
@pytest.mark.parametrize(("expires", "count", "status"), [(1, 0, "expired"), (2, 1, "filled")])
def test_an_order_lives_for_the_candles_it_is_given(side, expires, count, status):
    seen = []
    order = lambda m: seen.append(m.buy(5, limit=95, expires=expires))  # noqa: E731
    result = play([100, 100, "100/100/90/100"], order, None, lambda m: seen.append(m.status(seen[0])), side=side)
    assert (len(result.fills), seen[1]) == (count, status)


@both_sides
@pytest.mark.parametrize("timing", ["next_open", "close"])
def test_an_at_close_order_fills_at_the_next_close(side, timing):
    result = play([100, "101/104/99/103", 90], lambda m: m.buy(5, at_close=True, stop_loss=100), side=side, fill=timing)
    assert fills(result, side) == [(5, 103, "at_close"), (-5, 90, "stop_loss")]


def test_a_fill_at_the_deciding_close_is_in_that_candles_equity():
    result = play(["99/101/98/100", 110], lambda m: m.buy(5), fill="close", fee=0.01)
    assert result.equity.tolist() == pytest.approx([995, 1045])
    assert result.returns.tolist() == pytest.approx([0.045])


def test_percent_exits_start_from_the_slipped_fill_and_slip_only_as_far_as_allowed():
    stopped = play([100, "100/100/80/90"], lambda m: m.buy(5, stop_loss_pct=0.1), slippage=0.01)
    assert stopped.fills.price.tolist() == pytest.approx([101, 101 * 0.9 * 0.99])
    taken = play([100, "100/120/99/110"], lambda m: m.buy(5, take_profit_pct=0.1), slippage=0.01)
    assert taken.fills.price.tolist() == pytest.approx([101, 111.1])
    limited = play([100, 99.5], lambda m: m.buy(5, limit=100), slippage=0.01)
    assert limited.fills.price.tolist() == [100]


@both_sides
def test_of_several_stops_the_tightest_counts(side):
    result = play(
        [100, "100/100/80/90"], lambda m: m.buy(10, stop_loss=90, stop_loss_pct=0.07, trail_pct=0.2), side=side
    )
    assert fills(result, side) == [ENTRY, (-10, 93, "stop_loss")]


@both_sides
def test_an_order_that_adds_replaces_only_the_kinds_it_names(side):
    steps = (lambda m: m.buy(5, stop_loss=95, take_profit=105), lambda m: m.buy(5, stop_loss=90))
    result = play([100, 100, "100/106/93/100"], *steps, side=side)
    assert fills(result, side)[-1] == (-10, 105, "take_profit")


@both_sides
def test_set_exits_moves_a_stop_and_cancel_all_spares_it(side):
    def tighten(market):
        market.set_exits(stop_loss=98)
        market.buy(1, limit=99)
        market.cancel_all()

    assert fills(play([100, 100, "100/100/90/90"], bracket, tighten, side=side), side) == [
        ENTRY,
        (-10, 98, "stop_loss"),
    ]


@both_sides
def test_set_exits_when_flat_guards_the_target_just_placed_and_nothing_later(side):
    guarded = play([100, "100/100/90/90"], lambda m: (m.target(10), m.set_exits(stop_loss=95)), side=side)
    assert fills(guarded, side)[-1] == (-10, 95, "stop_loss")
    later = play([100, 100, "100/100/90/90"], lambda m: m.set_exits(stop_loss=95), lambda m: m.target(10), side=side)
    assert len(later.fills) == 1


def test_setting_a_trail_on_every_candle_never_loosens_it():
    trail = lambda m: m.set_exits(trail_pct=0.1)  # noqa: E731
    result = play([100, 100, "100/120/100/110", 109, "109/109/100/101"], lambda m: m.buy(10), trail, trail, trail)
    assert fills(result)[-1] == (-10, 108, "trailing_stop")


def test_clear_exits_leaves_the_position_unguarded():
    assert len(play([100, 100, 80], bracket, lambda m: m.clear_exits()).fills) == 1


def test_a_price_within_a_billionth_is_equal():
    assert len(play([1, "1/1/0.3/1"], lambda m: m.buy(5, limit=0.1 + 0.2)).fills) == 0
    assert len(play([0.2, "0.2/0.3/0.2/0.2"], lambda m: m.buy(5, stop=0.1 + 0.2)).fills) == 1


def test_open_orders_and_statuses_can_be_read():
    seen = {}

    def place(market):
        seen["ids"] = [market.buy(1, limit=90), market.sell(2, stop=80), market.buy(3), market.buy(99), market.buy(0)]
        market.cancel(seen["ids"][0])

    def look(market):
        market.cancel(seen["ids"][2])
        seen["statuses"] = [market.status(order) for order in [*seen["ids"], None]]
        seen["open"] = [(order.id, order.units, order.stop) for order in market.orders]

    play([100, 100], place, look)
    assert seen["statuses"] == ["cancelled", "open", "filled", "rejected", "cancelled", "none"]
    assert seen["open"] == [(seen["ids"][1], -2, 80)]


def test_orders_and_targets_act_as_placed():
    assert play([100, 100], lambda m: (m.buy(5), m.target(0))).position.iloc[-1] == 0
    assert play([100, 100], lambda m: (m.target(3), m.buy(5))).position.iloc[-1] == 8
    assert play([100, 100], lambda m: (m.target(3), m.target(0))).fills.empty


@both_sides
@pytest.mark.parametrize("reverse", [lambda m: m.target(-5), lambda m: m.target_weight(-0.5), lambda m: m.sell(10)])
@pytest.mark.parametrize("exits", [{"stop_loss_pct": 0.05}, {"stop_loss": 105}, {"trail_pct": 0.05}])
def test_exits_set_after_a_reversal_guard_the_new_position(side, reverse, exits):
    steps = lambda m: m.buy(5), lambda m: (reverse(m), m.set_exits(**exits))
    result = play([100, 100, 100, "100/130/100/130"], *steps, side=side)
    assert [fill[:2] for fill in fills(result, side)] == [(5, 100), (-5, 100), (-5, 100), (5, 105)]


@both_sides
def test_a_price_of_the_old_side_does_not_pass_to_a_reversal(side):
    steps = lambda m: m.buy(5), lambda m: (m.target(-5), m.set_exits(stop_loss=95, take_profit=110))
    assert play([100, 100, 100, 101], *steps, side=side).position.iloc[-1] == -5 * side


@both_sides
@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_a_weight_takes_its_turn_among_market_orders(side, fill):
    steps = lambda m: m.buy(5), lambda m: (m.target_weight(0), m.sell(3))
    assert play([100, 100, 100], *steps, side=side, fill=fill).position.iloc[-1] == -3 * side

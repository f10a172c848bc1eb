"""Matching on finer candles, trades and quotes. Cash is 1000."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import DataError, SettingError, Strategy, backtest, read_candles
from tapewalk.data import read_detail, resample
from tapewalk.testing import candle_table

from scripted import both_sides, fills, mirrored, play
from support import PANDAS_RULES, shared

START = pd.Timestamp("2024-01-01", tz="UTC")
# The second day rises to 106 and only then falls to 94.
FINE = candle_table(100, 100, "100/106/100/104", "104/104/94/101", interval="12h")
DAYS = FINE.resample("1D").agg(PANDAS_RULES)


def bracket(market):
    market.buy(10, stop_loss=95, take_profit=105)


def ticks(hours, **columns):
    return pd.DataFrame(columns, START + pd.to_timedelta(hours, "h"), dtype=float)


@both_sides
def test_detail_tells_which_exit_came_first(side):
    result = play(DAYS, bracket, side=side, detail=mirrored(FINE, side))
    assert (fills(result, side)[1], result.ambiguous_candles, result.notes) == ((-10, 105, "take_profit"), 0, [])


def test_fills_have_their_own_times():
    result = play(DAYS, lambda m: m.buy(10, stop_loss=95), detail=FINE)
    assert result.fills.time.tolist() == FINE.index[2:].tolist()
    assert (result.trades.exit_time[0], result.trades.exit_index[0]) == (FINE.index[3], 1)


def test_trades_are_flat_candles():
    trades = ticks([0, 24, 30, 30, 40, 47], price=[100, 100, 106, 94, 99, 101], size=[1] * 6)
    assert fills(play(DAYS, bracket, detail=trades))[1] == (-10, 106, "take_profit")


@pytest.mark.parametrize("kept", [[0, 1], [0, 1, 2], [0, 1, 3]])
def test_a_candle_whose_detail_is_missing_follows_the_usual_rules_and_is_counted(kept):
    result = play(DAYS, bracket, detail=FINE.iloc[kept])
    assert (fills(result)[1], result.candles_without_detail) == ((-10, 95, "stop_loss"), 1)
    assert "1 candle was matched without detail" in " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("field", "row", "price"), [("high", 2, 107), ("low", 3, 93), ("high", 2, 105), ("close", 3, 100)]
)
def test_detail_that_contradicts_its_candle_is_refused(field, row, price):
    wrong = FINE.copy()
    wrong.loc[wrong.index[row], field] = price
    with pytest.raises(DataError, match=f"contradicts the candle of 2024-01-02 .* its {field} is {price}"):
        play(DAYS, detail=wrong)


def test_other_unusable_detail_is_refused():
    with pytest.raises(DataError, match="wholly outside"):
        play(DAYS, detail=FINE.shift(30, "D"))
    with pytest.raises(DataError, match=r"contradicts the candle of 2024-01-02.*a bid of 200"):
        play(DAYS, detail=ticks([0, 24], bid=[100, 200], ask=[100.1, 200.1]))
    with pytest.raises(SettingError, match="by asset"):
        play({"A": DAYS, "B": DAYS}, detail=FINE)
    with pytest.raises(SettingError, match="unknown asset 'C'"):
        play({"A": DAYS, "B": DAYS}, detail={"C": FINE})


def test_only_some_assets_need_detail():
    result = play({"A": DAYS, "B": DAYS}, lambda m: (bracket(m["A"]), bracket(m["B"])), detail={"B": FINE}, leverage=3)
    assert result.trades.exit_reason.tolist() == ["stop_loss", "take_profit"]


def test_detail_without_a_zone_follows_the_candles():
    days = DAYS.tz_localize(None).tz_localize("Asia/Tokyo")
    assert fills(play(days, bracket, detail=FINE.tz_localize(None)))[1] == (-10, 105, "take_profit")


def test_with_detail_funding_falls_on_the_position_of_its_own_time():
    funding = pd.Series([0.01, 0.01], START + pd.to_timedelta([36, 42], "h"))
    result = play(DAYS, lambda m: m.buy(10, stop_loss=95), detail=FINE, funding=funding)
    assert result.financing == approx(10 * 104 * 0.01)


QUOTED = candle_table(100, "100/103/97/100", 100).assign(bid=99.0, ask=101.0)


def test_a_buy_fills_on_the_ask_and_a_sell_on_the_bid():
    result = play(QUOTED, lambda m: m.buy(5), lambda m: m.sell(5))
    assert (result.fills.price.tolist(), result.equity.tolist()) == ([101, 99], [1000, 995, 990])
    assert result.trades.costs.tolist() == [10]


@pytest.mark.parametrize(
    ("order", "prices"),
    [
        (lambda m: m.buy(1, limit=97.5), []),
        (lambda m: m.buy(1, limit=98.5), [98.5]),
        (lambda m: m.buy(1, stop=103.5), [103.5]),
        (lambda m: m.sell(1, limit=102.5), []),
        (lambda m: m.buy(1, stop_loss=96.5), [101, 96.5]),
        (lambda m: m.buy(1, take_profit=102.5), [101]),
        (lambda m: m.sell(1, stop_loss=103.5), [99, 103.5]),
        (lambda m: m.buy(1, at_close=True), [101]),
    ],
)
def test_orders_trigger_on_their_own_side(order, prices):
    assert play(QUOTED, order).fills.price.tolist() == prices


def test_all_in_leaves_room_for_the_spread():
    assert play(QUOTED, lambda m: m.target_weight(1)).fills.units.tolist() == approx([1000 / 101])


class Brackets(Strategy):
    below: float = 0.003
    above: float = 0.004

    def on_candle(self, market):
        if market.position == 0:
            market.buy(1, stop_loss_pct=self.below, take_profit_pct=self.above)


def test_real_quotes_give_the_fills_of_a_plain_loop():
    quotes = read_detail(shared("data/ticks/eurusd_quotes.csv.gz"))
    hours = ((quotes.bid + quotes.ask) / 2).resample("1h").ohlc().dropna()
    result = backtest(Brackets(0.0005, 0.0005), hours, detail=quotes)
    expected, entry, hour = [], None, hours.index[0]
    for time, own_hour, bid, ask in zip(quotes.index, quotes.index.floor("h"), quotes.bid, quotes.ask, strict=True):
        if entry is None and own_hour != hour:
            expected.append((time, entry := ask))
        if entry is not None and not entry * 0.9995 < bid <= entry * 1.0005:
            expected.append((time, bid))
            entry = None
        hour = own_hour
    assert len(expected) > 40
    assert list(zip(result.fills.time, result.fills.price, strict=True)) == expected


@pytest.mark.parametrize("interval", ["1m", "1h"])
def test_real_quotes_suit_candles_made_of_trades(interval):
    candles = read_candles(shared("data/ticks/ibm_trades.csv.gz"), interval=interval)
    result = backtest(Brackets(), candles, detail=shared("data/ticks/ibm_quotes.csv.gz"))
    assert result.candles_without_detail < 0.2 * len(candles)
    assert np.median(result.fills.slippage) > 0


def test_an_hourly_bracket_on_bitcoin_by_its_minutes():
    minutes = read_candles(shared("data/bitfinex_btcusd_1m_2017.csv.gz"))
    hours = resample(minutes, "1h")
    rough, fine = backtest(Brackets(), hours), backtest(Brackets(), hours, detail=minutes)
    assert (round(rough.equity.iloc[-1] - 100_000), rough.ambiguous_candles) == (-2582, 648)
    assert (round(fine.equity.iloc[-1] - 100_000), fine.ambiguous_candles) == (880, 8)


@pytest.mark.parametrize(("fill", "prices"), [("next_open", [101, 101]), ("close", [102, 100])])
def test_detail_without_quotes_keeps_the_spread_of_its_candles(fill, prices):
    hours = candle_table(100, 100, "100/103/100/102", 102, 102, 102, interval="1h")
    candles = resample(hours, "2h")
    for side, sign in (("bid", -1), ("ask", 1)):
        for name in ("open", "high", "low", "close"):
            candles[f"{side}_{name}"] = candles[name] + sign * (1 if name == "open" else 2)
    result = play(candles, lambda m: m.buy(1), lambda m: m.sell(1), detail=hours, fill=fill)
    assert result.fills.price.tolist() == prices


@pytest.mark.parametrize(
    ("columns", "prices"),
    [
        ({"bid": [99, np.nan, 103], "ask": [101, np.nan, 102]}, [101, 99]),
        ({f"ask_{name}": 102.0 for name in ("open", "high", "low", "close")}, [102, 100]),
        ({f"bid_{name}": 98.0 for name in ("open", "high", "low", "close")}, [100, 98]),
    ],
    ids=["missing or crossed", "only asks", "only bids"],
)
def test_incomplete_quotes_still_cost_their_spread(columns, prices):
    result = play(candle_table(100, 100, 100).assign(**columns), lambda m: m.buy(1), lambda m: m.sell(1))
    assert result.fills.price.tolist() == prices

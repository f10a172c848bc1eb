"""What is decided and shown at each close, and what stops a journal."""

import json

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, backtest
from tapewalk.cli.paper import paper
from tapewalk.data import synthetic_candles
from tapewalk.paper import ReplayError, account
from tapewalk.paper.expectation import paths_like
from tapewalk.strategies import SharpeAscent
from tapewalk.testing import candle_table

from support import call

CANDLES = synthetic_candles(400, interval="1h", price=100, seed=2).round(3)
BRACKET = """
    def on_candle(self, market):
        print("saw", market.close[-1])
        if market.close[-1] == 100:
            market.buy(10, stop_loss=95, take_profit=110)
            market.buy(1000, limit=102)
"""


def test_each_close_shows_its_fills_position_equity_and_standing_orders(desk):
    candles = candle_table(100, 99, 100, "101/104/100/103", "103/104/94/96")
    desk.specify(code=BRACKET, broker={"cash": 2000})
    desk.write(candles.iloc[:3])
    runs = [call(paper, desk.spec, "--journal", desk.journal, "--once", "--json")]
    desk.write(candles)
    runs += [call(paper, desk.spec, "--journal", desk.journal, "--once", "--json") for _ in range(2)]
    first, second, third = map(json.loads, "".join(run.stdout for run in runs).splitlines())

    assert (first["time"], first["position"], first["equity"]) == (candles.index[2].isoformat(), 0, 2000)
    assert [(order["units"], order["limit"]) for order in first["orders"]] == [(10, None), (1000, 102)]
    assert [(fill["units"], fill["price"]) for fill in second["fills"]] == [(10, 101)]
    assert (second["position"], second["equity"], second["rejections"][0]["units"]) == (10, 2020, 1000)
    assert [(order["units"], order["stop"], order["limit"]) for order in second["orders"]] == [
        (-10, 95, None),
        (-10, None, 110),
    ]
    assert (third["fills"][0]["price"], third["equity"], third["orders"]) == (95, 1940, [])
    assert [own["late"] for own in (first, second, third)] == [False, True, False]
    assert "".join(run.stderr for run in runs).splitlines() == ["saw 100.0", "saw 103.0", "saw 96.0"]
    assert pd.read_csv(desk.journal / "equity.csv")["own"].tolist() == [2000, 2020, 1940]
    assert pd.read_csv(desk.journal / "trades.csv")["pnl"].tolist() == [-60]


def test_a_decision_reads_as_text(desk):
    desk.specify(code=BRACKET, broker={"cash": 2000})
    desk.feed(candle_table(99, 100, "101/104/100/103"), [2, 3])
    heading, *lines = str(desk.decisions[-1]).splitlines()
    assert heading.endswith("own  equity 2,020.00  position 10")
    assert [line.split(" (")[0] for line in lines] == [
        "  filled    buy 10 at 101",
        "  rejected  buy 1,000",
        "  order     sell 10, stop 95",
        "  order     sell 10, limit 110",
    ]


def test_a_long_catch_up_has_orders_for_its_latest_closes(desk, monkeypatch):
    monkeypatch.setattr(account, "_MOST_REPLAYS", 2)
    desk.specify()
    desk.feed(CANDLES, [50, 55])
    assert [decision.orders is None for decision in desk.decisions] == [False, True, True, True, False, False]
    assert [decision.late for decision in desk.decisions] == [False, True, True, True, True, False]


def test_a_decision_whose_listener_failed_is_handed_over_again(desk):
    desk.specify()
    desk.listeners["on_decision"] = lambda decision: 1 / 0
    with pytest.raises(ZeroDivisionError):
        desk.feed(CANDLES, [50])
    desk.listeners["on_decision"] = desk.decisions.append
    desk.feed(CANDLES, [51])
    assert desk.times == CANDLES.index[49:51].tolist() and desk.decisions[0].late


def test_a_signal_that_repaints_stops_at_its_candle(desk):
    code = """
    def prepare(self, candles):
        self.is_peak = candles.close >= candles.close.shift(-1).fillna(0)
    def on_candle(self, market):
        market.target(-1 if self.is_peak[-1] else 0)
    """
    candles = candle_table(100, 103, 102, 101, 104, 105)
    desk.specify(code=code, check=False)
    with pytest.raises(ReplayError, match=f"own disagrees with the journal at the candle of {candles.index[3].date()}"):
        desk.feed(candles, [4, 5])
    assert desk.times == [candles.index[3]]


def test_the_check_refuses_to_start_a_strategy_that_looks_ahead(desk):
    code = """
    def prepare(self, candles):
        self.next = candles.close.shift(-1)
    def on_candle(self, market):
        market.target(int(self.next[-1] > market.close[-1]))
    """
    desk.specify(code=code)
    with pytest.raises(LookAheadError):
        desk.feed(CANDLES, [300])


def test_a_random_strategy_stops(desk):
    desk.specify(code="\n    def on_candle(self, market):\n        market.buy(np.random.default_rng().random())")
    with pytest.raises(ReplayError, match=str(CANDLES.index[49])[:19]):
        desk.feed(CANDLES, [50, 51])


def test_an_edit_stops_it_only_if_it_changes_the_past(desk):
    code = "\n    def on_candle(self, market):\n        market.cancel_all()\n        market.buy(1, limit={})"
    desk.specify(code=code.format(1))
    desk.feed(CANDLES, [50, 53])
    desk.specify(code=code.format("1 + (market.index == 50)"))  # an order that never filled, and stands no more
    with pytest.raises(ReplayError, match=f"{str(CANDLES.index[50])[:19]}.*other orders"):
        desk.feed(CANDLES, [53])
    desk.specify(code=code.format("1 + (market.index > 52)"))
    desk.feed(CANDLES, [53, 54])
    assert desk.decisions[-1].orders[0]["limit"] == 2 and "was edited" in desk.notices[0]


def test_a_strategy_is_fitted_once_although_its_fit_is_random(desk):
    code = """
    class Model:
        pass
    def fit(self, candles):
        print("fitted on", len(candles), file=open(__file__ + ".log", "a"), flush=True)
        self.model = self.Model()
        self.model.units = np.random.default_rng().random()
    def on_candle(self, market):
        market.target(self.model.units)
    """
    desk.specify(code=code)
    for count in (50, 51, 52):
        desk.specify(code=f"{code}\n# edit {count}")
        desk.feed(CANDLES, [count])
    assert (desk.folder / "own.py.log").read_text() == "fitted on 49\n"
    assert desk.decisions[0].orders[0]["units"] == desk.decisions[-1].position


def test_a_learned_strategy_trades_as_a_backtest_from_the_start_with_each_seed(desk):
    desk.specify({"use": "sharpe_ascent", "epochs": 3, "lags": 2, "seeds": [0, 1]}, split=0.5)
    for count in (300, 303):
        desk.write(CANDLES.iloc[:count])
        with desk.trader() as trader:
            trader.step()
    for seed in (0, 1):
        expected = backtest(SharpeAscent(epochs=3, lags=2, seed=seed), CANDLES.iloc[:303], start=299)
        own = [decision.position for decision in desk.decisions if decision.strategy == f"own (seed {seed})"]
        assert own == pytest.approx(expected.position.tolist()) and own[-1]


def test_an_array_stays_state_when_the_candles_come_to_be_as_many(desk):
    code = """
    def prepare(self, candles):
        self.marks = np.zeros(52)
    def on_candle(self, market):
        self.marks[0] += 1
        market.target(self.marks[0])
    """
    desk.specify(code=code)
    assert desk.feed(CANDLES, [50, 51, 52, 53]).position.tolist() == [0, 1, 2, 3]


def stock_hours(first, last):
    """Half-hour candles of New York's sessions."""
    days = pd.bdate_range(first, last).drop(pd.Timestamp("2024-11-28"), errors="ignore")
    times = [
        day + pd.Timedelta(minutes=570 + 30 * n) for day in days for n in range(7 if day.day_of_year == 334 else 13)
    ]
    return CANDLES.iloc[: len(times)].set_axis(pd.DatetimeIndex(times).tz_localize("America/New_York"))


ENDINGS = """
    def on_candle(self, market):
        market.buy(1 + market.session_ends + 2 * market.month_ends, limit=1, expires=1)
"""


@pytest.mark.parametrize("calendar", [None, "XNYS"])
def test_the_latest_candle_ends_no_session_or_month_and_later_ones_do_not_change_that(desk, calendar):
    candles = stock_hours("2024-10-28", "2024-12-02")  # the month's last day, the 29th, closes at 13:00
    desk.specify(code=ENDINGS, data={"path": "candles.csv", "timezone": "America/New_York", "calendar": calendar})
    desk.feed(candles, range(len(candles) - 22, len(candles) - 10))
    marked = {f"{own.time:%d %H:%M}": own.orders[0]["units"] for own in desk.decisions if own.orders[0]["units"] > 1}
    assert marked == {"27 15:30": 2} | ({"29 12:30": 4} if calendar else {})


def test_the_page_sets_the_forward_result_against_the_backtest(desk):
    rising = 100 * np.cumprod(np.tile([1.02, 0.99], 100))
    candles = candle_table(*rising, *(rising[-1] * 0.97 ** np.arange(1, 11)))
    desk.specify({"use": "buy_and_hold"})
    desk.feed(candles, [200])
    desk.once(candles)
    assert "That is below the range" in (desk.journal / "report.html").read_text(encoding="utf-8")


def test_the_expected_range_of_independent_returns_is_the_normal_prediction_interval():
    growth = np.random.default_rng(0).normal(0.001, 0.01, 10_000)
    low, high = np.quantile(paths_like(growth, np.array([0, 30, 2500])), [0.05, 0.95], axis=0)
    for column, horizon in ((1, 30), (2, 2500)):
        half = 1.645 * growth.std() * np.sqrt(horizon * (1 + horizon / 10_000))
        assert (high - low)[column] / 2 == pytest.approx(half, rel=0.15)
        assert (high + low)[column] / 2 == pytest.approx(horizon * growth.mean(), abs=half / 10)

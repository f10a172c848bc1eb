"""Tags, ambiguous trades and contracts on the page."""

import pandas as pd

from tapewalk import Strategy, backtest
from tapewalk.reports import as_text, write_report

from page_actions import TAPE, hover, rows, texts, traces


def daily(*candles):
    prices = [candle if isinstance(candle, tuple) else (candle,) * 4 for candle in candles]
    times = pd.date_range("2024-01-01", periods=len(prices), tz="UTC")
    return pd.DataFrame(prices, times, ["open", "high", "low", "close"], float).assign(volume=1.0)


class Tagged(Strategy):
    def on_candle(self, market):
        if market.index == 0:
            market.buy(1, tag="<i>dip")
        if market.index == 1:
            market.sell(1, tag="time")
        if market.index == 2:
            market.buy(1, stop_loss=95, take_profit=110, tag="break")


def test_tags_and_ambiguous_trades(browser, tmp_path):
    result = backtest(Tagged(), daily(90, 90, 100, 100, (100, 120, 80, 100), 100), compiled=False)
    browser.open(write_report(tmp_path / "report.html", {"run": result}))
    first, second = rows(browser, ".trades")
    assert [first[name] for name in ("Tag", "Ended by", "Ambiguous")] == ["<i>dip", "market order: time", "no"]
    assert [second[name] for name in ("Tag", "Profit", "Ambiguous")] == ["break", "-5.00", "yes"]
    assert hover(browser, 1)[-1] == "buy 1 at 90 (market order: <i>dip)"
    by_tag = {row["Tag"]: row["Profit"] for row in rows(browser, ".tags")}
    assert "By tag" in (text := as_text({"run": result})) and "<i>dip" in text
    assert by_tag == {"<i>dip": "10.00", "break": "-5.00"}
    assert browser.errors() == []


class BuysOil(Strategy):
    def prepare(self, candles):
        self.average = candles.close.rolling(2).mean()

    def on_candle(self, market):
        market.target(1 if market.index in (2, 3) else 0)


def test_a_contract_s_negative_prices(browser, tmp_path):
    closes = [10, 5, 0, -5, -10, -15, -10, -5, 0, 5]
    result = backtest(BuysOil(), daily(*closes), cash=1000, multiplier=10, margin=100, compiled=False)
    browser.open(write_report(tmp_path / "report.html", {"oil": result}))
    shown = traces(browser, TAPE)
    assert (shown["price"]["close"], shown["average"]["yaxis"]) == (closes, "y")
    assert hover(browser, 3)[-1] == "buy 1 at -5 (signal)"
    (trade,) = rows(browser, ".trades")
    assert (trade["Entry price"], trade["Exit price"], trade["Profit"]) == ("-5", "-15", "-100.00")
    assert not {"nan", "NaN", "nan%", "inf"} & set(" ".join(texts(browser, "main")).split())
    assert browser.errors() == []

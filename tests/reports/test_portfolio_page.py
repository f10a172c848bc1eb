import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import Strategy, backtest
from tapewalk.data import synthetic_candles
from tapewalk.reports import write_report

from page_actions import FITS, TAPE, click, point_at, press, rows, texts, traces

WEIGHTS = "document.querySelector('.weights .chart')"


def choose_date(browser, date):
    browser.run(f"(input => {{ input.value = '{date}'; input.onchange(); }})(document.querySelector('[type=date]'))")


class LongAndShort(Strategy):
    def on_candle(self, market):
        if market.index == 1:
            market.assets[0].target(4)
        if market.index == 3:
            market.assets[1].target(-5)


def test_holdings_over_time_and_on_any_date(browser, tmp_path):
    days = pd.bdate_range("2024-01-02", periods=6, tz="UTC")  # Tuesday to Tuesday
    closes = {"<b>A": [100, 100, 100, 100, 150, 150], "B": [20] * 6, "never": [1] * 6}
    assets = {
        name: pd.DataFrame(dict.fromkeys(["open", "high", "low", "close", "volume"], own), days, dtype=float)
        for name, own in closes.items()
    }
    result = backtest(LongAndShort(), assets, cash=1000, fill="close", compiled=False)
    browser.open(write_report(tmp_path / "report.html", {"run": result}))
    long, short = browser.run(f"{WEIGHTS}.data")
    assert (long["y"], short["y"]) == (approx([0, 0.4, 0.4, 0.4, 0.5, 0.5]), approx([0, 0, 0, -0.1, -1 / 12, -1 / 12]))
    assert rows(browser, ".holdings") == [
        {"Asset": "<b>A", "Units": "4", "Weight": "50.00%"},
        {"Asset": "B", "Units": "-5", "Weight": "-8.33%"},
    ]
    choose_date(browser, "2024-01-07")  # a Sunday
    assert texts(browser, ".holdings .date") == ["2024-01-05"]
    assert texts(browser, ".holdings .totals") == ["1 long, 40.00% of equity. 1 short, 10.00% of equity."]
    click(browser, ".holdings tbody tr:last-child")
    assert traces(browser, TAPE)["price"]["close"] == [20] * 6
    press(browser, point_at(browser, WEIGHTS, "2024-01-03"))
    browser.wait("document.querySelector('.holdings .date').textContent === '2024-01-03'")
    click(browser, "[data-step='-1']")
    assert texts(browser, ".holdings .totals") == ["Nothing was held."]
    assert browser.errors() == []


class Rotate(Strategy):
    """Holds one asset in `among`, and others every 100 candles."""

    among: int = 3

    def on_candle(self, market):
        if market.index % 100 == 0:
            for number in range(len(market.assets)):
                if market.assets[number].tradable:
                    market.assets[number].target(float((market.index // 100 + number) % self.among == 0))


def rotation(count, days, among):
    assets = {f"A{n}": synthetic_candles(days, seed=n, interval="1d", price=50)[n % 30 :] for n in range(count)}
    return backtest(Rotate(among=among), assets, cash=1e5, compiled=False)


@pytest.fixture(scope="module")
def large():
    return rotation(500, 600, 3)


def test_any_trade_among_500_assets_can_be_charted(browser, large, tmp_path):
    path = write_report(tmp_path / "report.html", {"rotate": large})
    browser.open(path, 375)
    assert path.stat().st_size < 10e6 and browser.run(FITS)
    assert texts(browser, "option") == sorted(large.assets)
    for place in (1, 200, 400):
        row = f".trades tbody tr:nth-child({place})"
        trade = large.trades.iloc[int(texts(browser, f"{row} td")[0].replace(",", "")) - 1]
        click(browser, row)
        shown = traces(browser, TAPE)
        assert texts(browser, ".charted") == [f": {trade['asset']}"]
        assert np.isclose(shown["entry"]["y"], trade["entry_price"]).any()
        first = pd.Timestamp(shown["price"]["text"][0], tz="UTC")
        assert shown["price"]["open"][0] == approx(large.candles["open"][trade["asset"]][first:].dropna().iloc[0])
    choose_date(browser, "2025-03-04")
    held = large.position.loc["2025-03-04"]
    assert {row["Asset"] for row in rows(browser, ".holdings")} == set(held.index[held != 0])
    assert browser.errors() == []


def test_with_too_many_assets_the_listed_trades_keep_their_charts(browser, large, tmp_path):
    path = write_report(tmp_path / "report.html", dict.fromkeys("abcd", large))
    assert path.stat().st_size < 10e6
    browser.open(path)
    assert texts(browser, ".strategy:not(.away) .trades tr[data-asset]:not(.linked)") == []
    assert "of the 500 assets traded" in browser.run("document.body.innerText")
    assert browser.errors() == []

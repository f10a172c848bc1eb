"""The page as a trader reads it: on paper, on a phone, and with a mouse."""

import base64
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import Strategy, backtest, read_candles, sweep, walk_forward
from tapewalk.data import synthetic_candles
from tapewalk.reports import as_html, as_text, write_report
from tapewalk.strategies import BuyAndHold, Momentum

from page_actions import EQUITY, TAPE, click, hover, point_at, press, rows, texts, tooltip, traces


@pytest.fixture
def show(browser, tmp_path):
    def open_page(results, width=1280, **options):
        named = results if isinstance(results, dict) else {"run": results}
        browser.open(write_report(tmp_path / "report.html", named, **options), width)

    yield open_page
    assert browser.errors() == []


@pytest.fixture
def phone(browser):
    browser.call("Emulation.setTouchEmulationEnabled", enabled=True)
    yield
    browser.call("Emulation.setTouchEmulationEnabled", enabled=False)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext on PATH")
@pytest.mark.parametrize("width", [1600, 375])
def test_a4_has_every_strategy_and_each_chart_s_last_date(browser, show, follow, tmp_path, width):
    prices = list(range(100, 107))
    show({name: follow([units, 0], prices) for units, name in enumerate(["ant", "bee", "cow"], 1)}, width)
    before = browser.run(f"{TAPE}.layout.width")
    paper = {"paperWidth": 8.27, "paperHeight": 11.69, "marginLeft": 1, "marginRight": 1}
    (tmp_path / "a4.pdf").write_bytes(base64.b64decode(browser.call("Page.printToPDF", **paper)["data"]))
    text = subprocess.run(["pdftotext", "-layout", tmp_path / "a4.pdf", "-"], capture_output=True, text=True).stdout
    top, *tabs = re.split(r"(?m)^\s*(?:ant|bee|cow)\s+Candles, fills and position", text)
    assert len(tabs) == 3
    assert "Jan 7" in top  # the equity chart's last label
    for tab in tabs:
        assert "2024-01-07" in tab.partition("Showing the whole run")[0]
        assert "Ended by" in tab  # the widest table's last column
    browser.wait(f"{TAPE}.layout.width === {before}")
    assert len(browser.run("[...document.querySelectorAll('.strategy')].filter(tab => tab.offsetWidth)")) == 1


def test_a_tap_shows_the_candle_and_keeps_the_zoom(browser, phone, show, pair):
    show(pair["fast"], 375)
    click(browser, "[data-move=closer]")
    click(browser, "[data-move=closer]")
    span = browser.run(f"{TAPE}.layout.xaxis.range")
    candle = int(np.mean(span))
    browser.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[point_at(browser, TAPE, candle)])
    browser.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
    browser.run("new Promise(go => setTimeout(go, 500))")  # the click that follows a touch
    assert browser.run(f"{TAPE}.layout.xaxis.range") == span
    assert tooltip(browser)[0] == f"{pair['fast'].times[candle]:%Y-%m-%d %H:%M}"


def test_a_double_click_shows_the_whole_run(browser, show, pair):
    show(pair["fast"])
    click(browser, "[data-move=closer]")
    press(browser, point_at(browser, TAPE, np.mean(browser.run(f"{TAPE}.layout.xaxis.range"))), times=2)
    browser.wait("document.querySelector('.tape-caption').textContent.includes('the whole run')")


def test_a_tooltip_lists_its_own_candle_s_fills_only(browser, show, follow):
    show(follow([0] * 99 + [2, 2, 0], [(100 + n, 101.5 + n, 99 + n, 101 + n) for n in range(250)]))
    assert hover(browser, 100) == [
        *("2024-04-10", "open 200, close 201", "high 201.5, low 199"),
        *("position 2", "buy 2 at 200 (signal)"),
    ]
    assert hover(browser, 101)[3:] == ["position 2"]
    assert hover(browser, 102)[3:] == ["position 0", "sell 2 at 202 (signal)"]


def test_a_merged_bar_s_tooltip_has_its_span_and_dates_its_fills(browser, show, follow):
    show(follow([0] * 100 + [2], [100 + n for n in range(1000)]))
    assert hover(browser, 102) == [
        *("4 candles from 2024-04-10", "open 200, close 203", "high 203, low 200"),
        *("position 0 to 2", "2024-04-11: buy 2 at 201 (signal)"),
    ]


def test_equity_in_money_in_percent_and_on_a_log_scale(browser, show, follow):
    show(follow([10], [100, 100, 300, 605]))
    assert browser.run(f"{EQUITY}.data[1].y") == [1000, 1000, 3000, 6050]
    click(browser, "[data-unit=percent]")
    assert browser.run(f"{EQUITY}.data[1].y") == approx([0, 0, 2, 5.05])
    assert "500%" in texts(browser, "#equity .ytick")
    click(browser, "[data-log]")
    axis = browser.run(f"{EQUITY}.layout.yaxis")
    assert (axis["type"], dict(zip(axis["ticktext"], axis["tickvals"], strict=True))["500%"]) == ("log", 6)
    assert browser.run(f"{EQUITY}.data[1].y") == approx([1, 1, 3, 6.05])
    click(browser, "[data-unit=money]")
    assert "6,000" in texts(browser, "#equity .ytick")


def test_in_money_the_benchmark_gets_the_same_deposits(browser, show, follow):
    deposits = pd.Series([500.0], pd.to_datetime(["2024-01-03"], utc=True))
    show(follow([1], [100, 100, 200, 400], deposits=deposits))
    assert texts(browser, "[data-unit][aria-pressed=true]") == ["Percent"]
    click(browser, "[data-unit=money]")
    assert browser.run(f"{EQUITY}.data[0].y")[-2:] == [2500, 5000]


def test_the_top_says_what_was_traded_and_what_holding_made(browser, show, follow, tmp_path):
    follow([], [100, 100, 120, 150]).candles.to_csv(tmp_path / "ACME.csv", index_label="time")
    candles = read_candles(tmp_path / "ACME.csv")
    show(backtest(BuyAndHold(units=1), candles, compiled=False, benchmark=candles["close"] ** 2))
    facts = texts(browser, "header .subtitle span")
    assert (facts[:2], facts[-1]) == (["ACME", "4 daily candles"], "buy and hold made 50.0%")


def test_figures_per_unit_say_so_beside_the_account_s_return(browser, show, follow):
    unit, account = (follow([2], [100, 110], fill="close", returns=basis) for basis in ("per_unit", "equity"))
    show(unit)
    card = dict(zip(texts(browser, ".verdicts dt"), texts(browser, ".verdicts dd"), strict=True))
    assert (card["Total return per unit"], card["Account's return"]) == ("20.0%", "2.0%")
    assert {"Monthly returns per unit", "Worst drawdowns per unit"} <= set(texts(browser, "h3"))
    assert {"Return per unit", "Drawdown per unit"} <= set(texts(browser, "#equity text"))
    assert re.search(r"Total return per unit +20.00%\nAccount's return +2.00%", as_text({"unit": unit}))
    assert re.search(r"Total return +20.00% per unit +2.00%", as_text({"unit": unit, "account": account}))
    assert "Max drawdown per unit" in as_html({"unit": unit})


def test_a_walk_forward_page_marks_its_folds_and_opens_on_the_strategy_that_trades(browser, show):
    candles = synthetic_candles(600, interval="1d")
    tested = walk_forward(Momentum, candles, {"period": [5, 20]}, folds=3, workers=1)
    show({"hold": backtest(BuyAndHold(), candles, start=300), "tested": tested})
    assert texts(browser, "[role=tab][aria-selected=true]") == ["tested"]
    assert texts(browser, "#equity .shape-label-text") == ["fold 1", "fold 2", "fold 3"]
    starts = [shape["x0"][:10] for shape in browser.run(f"{EQUITY}.layout.shapes")]
    assert starts == [f"{candles.index[row]:%Y-%m-%d}" for row in (300, 400, 500)]


class Stopped(Strategy):
    def on_candle(self, market):
        if market.index == 1:
            market.buy(1, stop_loss=95)


def test_a_trade_stopped_on_its_entry_candle(browser, show, follow):
    candles = follow([], [100, 100, (100, 100, 90, 92), 92, 92]).candles
    show(backtest(Stopped(), candles, fee=0.01, compiled=False))
    stop = traces(browser, TAPE)["stop loss"]
    assert (stop["x"], stop["y"]) == ([1.5, 2, 2.5, None], [95, 95, 95, None])
    (trade,) = rows(browser, ".trades")
    assert (trade["Return"], trade["Worst"], trade["Ended by"]) == ("-6.95%", "-6.95%", "stop loss")  # 5 + 1 + 0.95


def test_no_key_or_backtick_shows(browser, tmp_path):
    grid = {"period": [5, 10, 20], "units": [1, 2]}
    options = {"maximize": "max_drawdown", "cash": 1e6, "fee_per_unit": 0.1, "workers": 1}
    candles = synthetic_candles(400, interval="1d")
    sweep(Momentum, candles, grid, **options).report(tmp_path / "sweep.html")
    walk_forward(Momentum, candles, grid, folds=2, **options).report(tmp_path / "walk.html")
    write_report(tmp_path / "notes.html", {"a": backtest(Momentum(), candles)}, notes=["See `tapewalk inspect`."])
    for name in ("sweep", "walk", "notes"):
        browser.open(tmp_path / f"{name}.html")
        assert re.findall(r"\w*[_`]\w*", browser.run("document.querySelector('main').textContent")) == []
    assert texts(browser, ".note code") == ["tapewalk inspect"]


def test_training_charts_say_what_they_show(browser, show, follow):
    result = follow([1], [100, 101, 102])
    result.strategy.curves = {name: pd.Series([1.0, 2.0]) for name in ("loss", "reward", "my own")}
    show(result)
    loss, reward, own = texts(browser, ".strategy h3")[-3:]
    assert (loss[:30], own) == ("Training: the optimiser's loss", "my own")
    assert reward.startswith("Training: mean reward of an episode")

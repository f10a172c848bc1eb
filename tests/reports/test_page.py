import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tapewalk import SettingError, backtest
from tapewalk.data import synthetic_candles
from tapewalk.reports import Section, write_report
from tapewalk.reports.html.downsampling import extreme_rows
from tapewalk.strategies import Momentum

from page_actions import FITS, TAPE, click, traces


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_draws_offline_without_an_error(browser, pair, tmp_path, width):
    path = write_report(tmp_path / "report.html", pair, notes=["The candles are synthetic."])
    browser.open(path, width)
    click(browser, "[role=tab]:last-child")
    browser.wait("[...document.querySelectorAll('.chart, .tape')].every(chart => chart.querySelector('.main-svg'))")
    assert browser.errors() == []
    assert browser.requests() == [path.as_uri()]
    assert browser.run(FITS)
    text = browser.run("document.body.innerText")
    assert "The candles are synthetic." in text and f"{pair['slow'].stats['max_drawdown']:.2%}" in text


def test_the_charts_show_the_run_s_own_numbers(browser, pair, tmp_path):
    result = pair["slow"]
    browser.open(write_report(tmp_path / "report.html", {"slow": result}))
    _, growth, drawdown = browser.run("document.querySelector('.chart').data")
    assert growth["y"] == result.equity.tolist()
    assert drawdown["y"] == approx((result.equity / result.equity.cummax() - 1).tolist(), abs=1e-6)
    assert growth["x"][0] == "2024-01-01T00:00:00.000"

    row = (result.trades["exit_index"] > result.trades["entry_index"] + 2).idxmax()
    trade = result.trades.loc[row]
    click(browser, f".trades tbody tr:nth-child({row + 1})")
    browser.wait("document.querySelector('.tape-caption').textContent.includes(' of ')")
    shown, entered = traces(browser, TAPE), trade["entry_index"]

    def at_entry(name, field="y"):
        return shown[name][field][shown[name]["x"].index(entered)]

    assert at_entry("price", "text") == trade["entry_time"].strftime("%Y-%m-%d %H:%M")
    assert at_entry("entry") == approx(trade["entry_price"])
    assert at_entry("stop loss") == approx(trade["entry_price"] * 0.99)
    assert at_entry("price", "high") == approx(result.candles["high"][trade["entry_time"]])
    assert at_entry("average") == approx(result.series["average"][trade["entry_time"]])
    assert (shown["average"]["yaxis"], shown["above"]["yaxis"], shown["position"]["yaxis"]) == ("y", "y2", "y3")

    click(browser, ".trades th:nth-child(8)")
    assert browser.run("Number(document.querySelector('.trades td:nth-child(8)').dataset.order)") == approx(
        result.trades["pnl"].max()
    )


def test_zooming_shows_single_candles_and_scales_to_them(browser, pair, tmp_path):
    browser.open(write_report(tmp_path / "report.html", {"fast": pair["fast"]}))
    browser.run(f"Plotly.relayout({TAPE}, {{'xaxis.range[0]': 215.5, 'xaxis.range[1]': 263.5}}).then(() => 0)")
    assert traces(browser, TAPE)["price"]["close"] == approx(
        pair["fast"].candles["close"]["2024-01-10":"2024-01-11"].tolist()
    )
    click(browser, "[data-move=earlier]")
    assert traces(browser, TAPE)["price"]["text"][0] < "2024-01-09"
    assert browser.errors() == []


def test_a_million_candles_fit_in_ten_megabytes_with_their_extremes(browser, tmp_path):
    candles = synthetic_candles(1_000_000).copy()
    top, bottom = 3 * candles["high"].max(), candles["low"].min() / 3
    candles.iloc[123_457, 1], candles.iloc[654_321, 2] = top, bottom
    result = backtest(Momentum(period=30, units=4), candles, cash=1e9, fee=0.001)
    path = write_report(tmp_path / "report.html", {"momentum": result})
    assert path.stat().st_size < 10e6
    browser.open(path)
    click(browser, "[data-move=whole]")
    price = traces(browser, TAPE)["price"]
    assert (max(price["high"]), min(price["low"])) == approx((top, bottom))
    assert min(browser.run("document.querySelector('.chart').data[2].y")) == approx(result.stats["max_drawdown"])
    assert browser.errors() == []


def test_many_strategies_share_the_same_ten_megabytes(tmp_path):
    results = {
        str(seed): backtest(Momentum(period=30, units=1), synthetic_candles(1500, seed=seed, interval="1d"), cash=1e7)
        for seed in range(100)
    }
    assert write_report(tmp_path / "report.html", results).stat().st_size < 10e6


@given(st.integers(1, 3000), st.integers(4, 200), st.integers(0, 1000))
def test_thinning_keeps_the_ends_and_the_extremes(size, points, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=size)
    values[1:][random.random(size - 1) < 0.1] = np.nan
    rows = extreme_rows(values, points)
    assert {0, size - 1, np.nanargmin(values), np.nanargmax(values)} <= set(rows)
    assert len(rows) <= 1.5 * points + 5


def test_awkward_runs_each_give_a_page(browser, awkward, tmp_path):
    for name, result in awkward.items():
        browser.open(write_report(tmp_path / f"{name}.html", {name: result}))
        assert browser.errors() == [], name
        assert not {"nan", "NaN", "nan%", "inf", "None", "NaT"} & set(browser.run("document.body.innerText").split())


def test_users_text_stays_text(browser, trend, tmp_path):
    name = '</script><img src=x onerror="alert(1)"><a href="x">{{7*7}}</a>&amp;'
    result = trend(count=300)
    result.strategy.curves = {name: pd.Series([3.0, 2.0, 1.0]).rename_axis(name)}
    figure = {"data": [{"type": "bar", "x": [name], "y": np.array([1.0])}], "layout": {"title": {"text": name}}}
    section = Section(name, name, [figure], pd.DataFrame({name: [name]}))
    path = write_report(
        tmp_path / "report.html", {name: result, "b": result}, title=name, notes=[name], sections=[section]
    )
    browser.open(path)
    assert browser.run("document.title") == name
    assert name in browser.run("[...document.querySelectorAll('.legendtext')].map(text => text.textContent)")
    assert name in browser.run("[...document.querySelectorAll('h3')].map(text => text.textContent)")
    made = "main img, main a:not(.modebar-btn), main script"  # Plotly 6.0's own buttons are links
    assert browser.run(f"document.querySelectorAll('{made}').length") == 0
    assert browser.errors() == []


def test_sections_alone_make_a_page(browser, tmp_path):
    times = pd.date_range("2024-01-01 09:30", periods=3, tz="America/New_York")
    figures = [
        {"data": [{"x": times, "y": pd.Series([1.5, np.nan, np.inf])}]},
        {"data": [{"type": "heatmap", "z": np.eye(2), "x": range(2), "y": np.arange(2)}], "layout": {"title": "Grid"}},
    ]
    table = pd.DataFrame({"fast": [5, 10], "sharpe": [1.23456, np.nan]})
    browser.open(
        write_report(tmp_path / "report.html", {}, sections=[Section("Sweep", "One.\n\nTwo.", figures, table)])
    )
    assert browser.run("document.querySelector('.chart').data[0].x[0]") == "2024-01-01T09:30:00.000"
    assert browser.run("document.querySelector('tbody').innerText").split() == ["5", "1.235", "10", "-"]
    assert browser.errors() == []


def test_a_folder_is_no_place_for_the_page(pair, tmp_path):
    with pytest.raises(SettingError, match="is a folder"):
        write_report(tmp_path, pair)

"""Files of rates, deposits, members and weights beside a spec's candles, which cost 100 on each day of 2023."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import TapewalkError
from tapewalk.specs.provenance import changes_since_saved, resolved_spec
from tapewalk.specs.spec import Spec

DAYS = pd.date_range("2023-01-01", "2023-12-31", name="date")
HOLD = "{use: buy_and_hold, units: 100}"


@pytest.fixture
def spec(tmp_path):
    def make(data="flat.csv", broker="{}", strategy=HOLD, overrides=(), **files):
        flat = pd.DataFrame({"close": 100.0}, DAYS)
        for name, content in {
            "flat": flat,
            "two": flat.assign(B=50.0).set_axis(["AAA", "BBB"], axis=1),
            **files,
        }.items():
            text = content if isinstance(content, str) else content.to_csv()
            (tmp_path / f"{name}.csv").write_bytes(text.encode())
        (tmp_path / "spec.yaml").write_text(f"data: {data}\nbroker: {broker}\nstrategies: {{s: {strategy}}}")
        return Spec(tmp_path / "spec.yaml", overrides=overrides)

    return make


def run(spec):
    return spec.tester.run(spec.strategies["s"])


@pytest.mark.parametrize(("interval", "every", "count"), [("1d", "week", 52), ("1mo", "week", 48), ("1w", "day", 364)])
def test_regular_deposits_all_arrive_however_long_the_candles_are(spec, interval, every, count):
    result = run(spec(f"{{path: flat.csv, interval: {interval}}}", f"{{deposits: {{amount: 100, every: {every}}}}}"))
    assert result.equity.iloc[-1] == 100_000 + 100 * count


def test_nothing_after_to_gets_into_a_last_candle_that_is_cut_short(spec):
    data = "{path: flat.csv, interval: 1mo, to: 2023-03-05, detail: flat.csv}"
    rates = pd.DataFrame({"rate": 1 + 0.001 * np.arange(365)}, DAYS)
    paid = run(spec(data, "{funding: {path: rates.csv}}", rates=rates * 0 + 0.001)).financing
    assert paid == approx(10 * 32)  # from 2 February to 5 March
    converted = run(spec(data, "{currency: EUR, fx: {EUR: {path: rates.csv}}}", rates=rates))
    assert converted.stats["profit"] == approx(10 * 33)  # from 31 January


@pytest.mark.parametrize(("name", "cell", "option"), [("rate", "4%", ", percent: true"), ("rate (%)", "4%", "")])
def test_a_percent_sign_divides_once(spec, name, cell, option):
    own = spec(broker=f"{{cash_rate: {{path: rates.csv{option}}}}}", rates=f"date,{name}\n2023-01-01,{cell}\n")
    assert own.settings["cash_rate"].tolist() == [0.04]


def test_another_column_s_percent_sign_changes_nothing(spec):
    own = spec(broker="{cash_rate: {path: rates.csv, percent: true}}", rates="Date,Rate,Change %\n2023-01-01,0.25,1%\n")
    assert own.settings["cash_rate"].tolist() == [0.0025]


def test_funding_that_stops_early_is_noted_and_one_asset_finds_its_rows_by_its_name(spec):
    rates = pd.concat({"flat": pd.Series(0.001, DAYS[:11]), "other": pd.Series(0.5, DAYS)}, names=["asset"])
    result = run(spec(broker="{funding: {path: rates.csv}}", rates=rates.rename("rate")))
    assert result.financing == approx(10 * 9)
    assert result.notes == ["The funding rates cover only part of the run, and none is charged in the rest."]


WEIGHTS = {"data": "two.csv", "strategy": "{use: from_weights, weights: file.csv}"}
DEPOSITS = {"broker": "{deposits: {path: file.csv}}"}


@pytest.mark.parametrize(
    ("keys", "text", "message"),
    [
        ({"broker": "{cash_rate: {path: file.csv}}"}, "date,rate_pct\n2023-01-01,0.25\n", "say `percent: true`"),
        (DEPOSITS, "date,type,amount\n2023-02-15,Deposit,900\n2023-06-15,Withdrawal,200\n", "line 3.*minus sign"),
        (DEPOSITS, "Datum;Betrag\n15.02.2023;1.000 €\n", "the dot in '1.000 €'"),
        ({"data": "file.csv"}, "Datum;Schluss\n13.02.2023;1.010\n14.02.2023;995\n", "the dot in '1.010'"),
        (WEIGHTS, "date,ticker,leg,weight\n2023-01-31,AAA,long,0.6\n2023-01-31,BBB,short,0.4\n", "minus sign"),
        (WEIGHTS, "date,AAA,BBB\n2023-01-31,0.6,0.4\n2023-06-30\n", "line 3 has 1 fields"),
        (
            {"data": "{path: two.csv, universe: file.csv}"},
            "ticker,start,gone\nAAA,2020-01-01,2023-06-05\nBBB,2020-01-01,\n",
            "'gone' holds dates too",
        ),
    ],
)
def test_what_would_be_misread_is_refused(spec, keys, text, message):
    with pytest.raises(TapewalkError, match=message):
        run(spec(**keys, file=text))


def test_a_saved_spec_names_a_file_of_rates_that_has_changed(spec, tmp_path):
    own = spec(broker="{deposits: {path: file.csv}}", file="date,amount\n2023-02-15,900\n")
    (saved := tmp_path / "saved.yaml").write_text(resolved_spec(own), encoding="utf-8")
    assert changes_since_saved(Spec(saved)) == []
    (tmp_path / "file.csv").write_text("date,amount\n2023-02-15,100\n")
    assert "broker.deposits (file.csv) has changed" in changes_since_saved(Spec(saved))[0]


def test_set_reaches_into_data_that_is_only_a_path(spec):
    assert spec(overrides=["data.to=2023-01-10"]).feed.length == 10


def test_a_glob_leaves_out_an_asset_that_lists_after_to(spec):
    closes = pd.DataFrame({"close": 100.0}, DAYS)
    own = spec("{assets: 'x_*.csv', to: 2023-03-01}", x_a=closes, x_b=closes, x_late=closes[200:])
    assert own.feed.names == ("x_a", "x_b")

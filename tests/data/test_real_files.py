"""Files as traders download them, against the readings in their manifest."""

import csv

import numpy as np
import pandas as pd
import pytest

from tapewalk.data import FIELDS, as_panel, data_notice, find_gaps, find_suspects, read_candles

from support import BITFINEX, ROOT, shared

MANIFEST = ROOT.parent / "shared/formats/manifest.tsv"
ENTRIES = list(csv.DictReader(MANIFEST.read_text("utf-8").splitlines(), delimiter="\t")) if MANIFEST.exists() else []


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_reads_as_the_manifest_says_without_options(entry):
    expected = dict(pair.split("=") for pair in entry["first_row"].split())
    path, time = shared(f"formats/{entry['file']}"), pd.Timestamp(expected.pop("time"))
    time = time if time.tz else time.tz_localize("UTC")
    if "price" in expected:
        candle = read_candles(path, interval="1s").loc[time]
        assert (candle["open"], candle["volume"]) == (float(expected["price"]), float(expected["amount"]))
        return
    candles = read_candles(path, adjust=False)
    assert candles.index.is_monotonic_increasing
    for name in FIELDS:
        assert candles.loc[time, name] == pytest.approx(float(expected.get(name, "nan")), rel=1e-9, nan_ok=True)
    if "adj_close" in expected:
        factor = float(expected["adj_close"]) / float(expected["close"])
        assert read_candles(path).loc[time, "low"] == pytest.approx(float(expected["low"]) * factor)


def test_trades_make_the_candles_that_pandas_makes():
    path = shared("data/bitstamp_btcusd_trades_2011_2013.csv.gz")
    trades = pd.read_csv(path)
    grouped = trades.set_axis(pd.to_datetime(trades["Time"], unit="s", utc=True)).resample("15min")
    expected = grouped["Price"].ohlc().assign(volume=grouped["Volume"].sum()).dropna()
    candles = read_candles(path, interval="15m")
    assert candles.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(candles, expected, rtol=1e-12)


def test_finds_the_low_of_six_cents():
    candles = read_candles(shared("data/coinbase_btcusd_1d_2014-12_2018-08.csv.gz"))
    assert [pd.Timestamp("2017-04-15", tz="UTC"), "low", 0.06] in find_suspects(candles).iloc[:, :3].to_numpy().tolist()
    assert "low 0.06 on 2017-04-15" in data_notice(candles)


def test_finds_the_missing_months():
    gaps = find_gaps(read_candles(shared(BITFINEX)))
    for missing in ("2015-05-15", "2016-04-15", "2016-05-15", "2016-08-05"):
        assert (gaps["is_large"] & (gaps["after"] < missing) & (gaps["before"] > missing)).sum() == 1


@pytest.mark.filterwarnings("ignore:.*was widened")
def test_weekends_and_holidays_are_no_large_gaps():
    assert not find_gaps(read_candles(shared("data/stocks/SPY.csv")))["is_large"].any()
    assert data_notice(read_candles(shared("data/binance_btcusdt_15m_2024.csv.gz"))) is None
    panel = as_panel({name: read_candles(shared(f"data/stocks/{name}.csv")) for name in ("AAPL", "BABA", "PTR")})
    assert data_notice(panel) is None

"""The real ccxt clients of the largest exchanges, each on a stand-in for its transport that pages as it does.

No request leaves the process: `fetch`, through which ccxt sends them all, is replaced.
"""

import json
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, TapewalkWarning
from tapewalk.data import download_candles, download_to, read_candles, synthetic_candles
from tapewalk.data.exchanges import ccxt_client
from tapewalk.data.exchanges import download as downloads

from support import PANDAS_RULES

ccxt = pytest.importorskip("ccxt")

DAY = 86_400_000
CONTRACT = 0.001


@pytest.fixture(autouse=True)
def waits(tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(ccxt_client, "time", SimpleNamespace(sleep=waits.append))
    monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path / "cache")
    return waits


@dataclass
class Request:
    rows: list  # time in milliseconds, open, high, low, close, volume
    query: dict
    path: str
    is_swap: bool

    def between(self, first, last, unit=1):
        """The candles from the time under one key to that under another, both included."""
        low, high = (float(self.query.get(key, default)) * unit for key, default in ((first, 0), (last, "inf")))
        return [row for row in self.rows if low <= row[0] <= high]

    def count(self, key, most):
        return min(int(self.query.get(key, most)), most)


def binance(request):
    if "dapi" in request.path:
        assert int(request.query["endTime"]) - int(request.query["startTime"]) <= 200 * DAY
    rows = request.between("startTime", "endTime")[: request.count("limit", 1000)]
    return [[*row[:5], 7, 0, row[5]] for row in rows] if "dapi" in request.path else rows


def bybit(request):
    return {"retCode": 0, "result": {"list": request.between("start", "end")[: request.count("limit", 1000)][::-1]}}


def okx(request):
    rows = [row for row in request.rows if int(request.query["before"]) < row[0] < int(request.query["after"])]
    rows = [[*row[:5], row[5] / CONTRACT if request.is_swap else row[5], row[5]] for row in rows]
    return {"code": "0", "data": rows[::-1][: request.count("limit", 300)]}


def bitget(request):
    start, end = int(request.query["startTime"]), int(request.query["endTime"])
    assert not request.is_swap or end - start <= 90 * DAY
    rows = [row for row in request.rows if start <= row[0] < end]
    return {"code": "00000", "data": rows[-request.count("limit", 200 if "history" in request.path else 1000) :]}


def mexc(request):
    assert request.query["interval"] not in ("None", "")
    if not request.is_swap:
        return request.between("startTime", "endTime")[: request.count("limit", 500)]
    rows = [[row[0] // 1000, *row[1:5], row[5] / CONTRACT] for row in request.between("start", "end", 1000)[:2000]]
    names = ("time", "open", "high", "low", "close", "vol")
    return {"success": True, "code": 0, "data": {name: [row[at] for row in rows] for at, name in enumerate(names)}}


def gate(request):
    rows = request.between("from", "to", 1000)
    assert len(rows) <= (2000 if request.is_swap else 1000)
    if request.is_swap:
        return [dict(zip("tohlcv", [t // 1000, *prices, v / CONTRACT], strict=True)) for t, *prices, v in rows]
    return [[t // 1000, v * c, c, h, low, o, v] for t, o, h, low, c, v in rows]


def kucoin(request):
    if request.is_swap:
        return {
            "code": "200000",
            "data": [[*row[:5], row[5] / CONTRACT] for row in request.between("from", "to")[:200]],
        }
    rows = [row for row in request.between("startAt", "endAt", 1000) if row[0] < int(request.query["endAt"]) * 1000]
    return {"code": "200000", "data": [[t // 1000, o, c, h, low, v] for t, o, h, low, c, v in rows[::-1][:1500]]}


def htx(request):
    rows = request.between("from", "to", 1000)[: request.count("size", 2000)]
    if request.is_swap and "size" in request.query:
        rows = request.rows[-request.count("size", 2000) :]
    names = ("id", "open", "high", "low", "close", "amount")
    return {"status": "ok", "data": [dict(zip(names, [row[0] // 1000, *row[1:]], strict=True)) for row in rows]}


def kraken(request):
    rows = [row for row in request.rows[-720:] if row[0] > int(request.query["since"]) * 1000]
    return {"error": [], "result": {request.query["pair"]: [[row[0] // 1000, *row[1:5], 0, row[5]] for row in rows]}}


def coinbase(request):
    names = ("start", "open", "high", "low", "close", "volume")
    rows = request.between("start", "end", 1000)[::-1][:300]  # of 301, the first is lost
    return {"candles": [dict(zip(names, [row[0] // 1000, *row[1:]], strict=True)) for row in rows]}


def upbit(request):
    rows = [row for row in request.rows if row[0] < pd.Timestamp(request.query["to"]).timestamp() * 1000]
    names = (
        "candle_date_time_utc",
        "opening_price",
        "high_price",
        "low_price",
        "trade_price",
        "candle_acc_trade_volume",
    )
    rows = [
        [pd.Timestamp(row[0], unit="ms").isoformat(), *row[1:]] for row in rows[::-1][: request.count("count", 200)]
    ]
    return [dict(zip(names, row, strict=True)) for row in rows]


def market(client, base, kind):
    is_swap, settle = kind != "spot", {"spot": None, "linear": "USDT", "inverse": base}[kind]
    names = {"id": f"{base}USDT", "base": base, "quote": "USDT", "baseId": base, "quoteId": "USDT"}
    symbol = f"{base}/USDT" + (f":{settle}" if is_swap else "")
    flags = {"spot": not is_swap, "swap": is_swap, "contract": is_swap, "future": False, "option": False}
    terms = {"linear": kind == "linear", "inverse": kind == "inverse", "contractSize": CONTRACT} if is_swap else {}
    rest = {"symbol": symbol, "type": "swap" if is_swap else "spot", "settle": settle, "settleId": settle, "info": {}}
    return client.safe_market_structure(names | flags | terms | rest | {"stock": False})


def client_of(answer, candles, kinds=("spot",), base="BTC", **options):
    client = getattr(ccxt, answer.__name__)({"enableRateLimit": False, "options": options})
    client.set_markets([market(client, base, kind) for kind in kinds])
    rows = [[time.value // 10**6, *row] for time, row in zip(candles.index, candles.to_numpy().tolist(), strict=True)]

    def fetch(url, method="GET", headers=None, body=None):
        parts = urlsplit(url)
        return json.loads(
            json.dumps(answer(Request(rows, dict(parse_qsl(parts.query)), parts.path, kinds != ("spot",))))
        )

    client.fetch = fetch
    return client


def download(client, interval, start, end, symbol=None):
    return download_candles(client, symbol or client.symbols[0], interval, start, end, progress=False)


def assert_same(candles, expected):
    assert candles.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(candles, expected, rtol=1e-12)


MARKETS = [
    *((answer, "spot") for answer in (binance, bybit, okx, bitget, mexc, gate, kucoin, htx, coinbase, upbit)),
    *((answer, "linear") for answer in (binance, bybit, okx, bitget, mexc, gate, kucoin, htx)),
    (binance, "inverse"),
]


@pytest.mark.filterwarnings("ignore:.*candles begin on")
@pytest.mark.parametrize(("answer", "kind"), MARKETS)
@pytest.mark.parametrize(("interval", "listed"), [("1d", "2016-07-19"), ("1h", "2015-01-24 05:00")])
def test_nothing_is_skipped_before_a_listing_or_in_a_hole(answer, kind, interval, listed):
    candles = synthetic_candles(3200, interval=interval, start=listed)
    candles = candles.drop(candles.index[300:910]).drop(candles.index[1500:1503])
    end = candles.index[-100]
    assert_same(
        download(client_of(answer, candles, (kind,)), interval, "2015-01-01", end), candles[candles.index < end]
    )


@pytest.mark.filterwarnings("ignore:.*candles begin on")
def test_an_exchange_that_we_know_nothing_of_is_asked_again_in_small_pages(monkeypatch):
    monkeypatch.setattr("tapewalk.data.exchanges.paging._PAGING", {})
    candles = synthetic_candles(900, interval="1d", start="2016-07-19")
    assert_same(download(client_of(mexc, candles), "1d", "2015-01-01", "2020-01-01"), candles)


def test_an_inverse_contract_s_volume_is_its_money_over_the_price():
    candles = synthetic_candles(5, interval="1d")
    found = download(client_of(gate, candles, ("inverse",)), "1d", "2024-01-01", "2024-01-05")
    np.testing.assert_allclose(found["volume"], candles["volume"] / candles[["high", "low", "close"]].mean(axis=1))


def test_days_that_open_at_16_00_stay_so(tmp_path, monkeypatch):
    candles = synthetic_candles(21, interval="1d", start="2024-01-01 16:00")
    client = client_of(htx, candles)
    monkeypatch.setattr(downloads, "_now", lambda: pd.Timestamp("2024-01-11 10:00Z"))
    unfinished = client_of(htx, candles.assign(volume=candles["volume"].mask(candles.index.day == 10, 1.0)))
    assert_same(
        download_to(tmp_path / "a.csv", unfinished, "BTC/USDT", "1d", "2024-01-01", progress=False), candles[:9]
    )
    monkeypatch.setattr(downloads, "_now", lambda: pd.Timestamp("2024-02-01 10:00Z"))
    download_to(tmp_path / "a.csv", client, "BTC/USDT", "1d", "2024-01-01", progress=False)
    assert_same(read_candles(tmp_path / "a.csv"), candles)
    assert_same(
        download(client, "1w", "2024-01-01", "2024-01-21"), candles.resample("168h", origin="start").agg(PANDAS_RULES)
    )


def test_spot_and_swaps_are_cached_apart():
    spot = synthetic_candles(10, interval="1d")
    for kind, candles in (("spot", spot), ("swap", spot * 1.01)):
        client = client_of(binance, candles, ("spot", "linear"), defaultType=kind)
        assert_same(download(client, "1d", "2024-01-01", "2024-01-10", "BTC/USDT"), candles)


@pytest.mark.parametrize("code", ["-1000", "-1001", "-1006", "-1008"])
def test_binance_s_passing_errors_are_retried(code, waits):
    candles = synthetic_candles(10, interval="1d")
    client = client_of(binance, candles)
    serve = client.fetch

    def fetch(url, *rest):
        if not waits:
            answer = {"code": int(code), "msg": "Try again."}
            client.handle_errors(500, "", url, "GET", {}, json.dumps(answer), answer, {}, None)
        return serve(url, *rest)

    client.fetch = fetch
    assert_same(download(client, "1d", "2024-01-01", "2024-01-10"), candles)
    assert waits == [1]


def test_an_interval_that_only_other_markets_have_is_made_from_a_shorter_one():
    candles = synthetic_candles(60, interval="4h")
    found = download(client_of(mexc, candles), "8h", "2024-01-01", "2024-01-10")
    assert_same(found, candles.resample("8h").agg(PANDAS_RULES))


@pytest.fixture
def old_file(tmp_path):
    """Ten days of bitcoin, which end 23 days before the 720 candles that Kraken still serves."""
    candles = synthetic_candles(24 * 33 + 720, interval="1h", volatility=0.2)
    candles[:240].to_csv(tmp_path / "btc.csv")
    return tmp_path / "btc.csv", candles


def test_another_coin_is_not_appended_where_the_exchange_has_forgotten_the_file_s_candles(old_file):
    path, candles = old_file
    before = path.read_bytes()
    with pytest.raises(DataError, match=r"nothing confirms.*left as it is"):
        download_to(
            path,
            client_of(kraken, candles / 20, base="ETH"),
            "ETH/USDT",
            "1h",
            "2024-01-01",
            "2024-03-01",
            progress=False,
        )
    assert path.read_bytes() == before


def test_a_hole_between_a_file_and_what_extends_it_is_reported(old_file):
    path, candles = old_file
    with pytest.warns(TapewalkWarning) as said:
        download_to(path, client_of(kraken, candles), "BTC/USDT", "1h", "2024-01-01", "2024-03-01", progress=False)
    assert "no candle between 2024-01-10 23:00 and 2024-02-03" in str(said[-1].message)
    assert_same(read_candles(path), pd.concat([candles[:240], candles[-720:]["2024":"2024-03-01"]]))

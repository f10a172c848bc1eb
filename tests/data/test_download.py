"""The real ccxt client against a stand-in for Coinbase and Binance on loopback. No test reaches an exchange."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, SettingError, TapewalkWarning
from tapewalk.cli.data import download
from tapewalk.data import download_candles, download_to, read_candles, resample, synthetic_candles
from tapewalk.data.exchanges import ccxt_client
from tapewalk.data.exchanges import download as downloads
from tapewalk.specs.data_section import DataSpec

from support import PANDAS_RULES, call

ccxt = pytest.importorskip("ccxt")

BINANCE_MARKET = {"symbol": "BTCUSDT", "status": "TRADING", "baseAsset": "BTC", "quoteAsset": "USDT", "filters": []}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        status, answer = self.answer(url.path, dict(parse_qsl(url.query)))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def answer(self, path, query):
        server, candles = self.server, self.server.candles
        if not path.endswith(("candles", "klines")):
            products = [{"id": "BTC-USD", "status": "online"}]
            return 200, {"/products": products, "/exchangeInfo": {"symbols": [BINANCE_MARKET]}}.get(path, [])
        server.requests += 1
        if status := server.failures(server.requests):
            return status, {"message": "Slow down" if status == 429 else "Unavailable"}
        if path.endswith("klines"):
            page = candles[pd.Timestamp(int(query["startTime"]), unit="ms", tz="UTC") :][
                : min(int(query["limit"]), 1000)
            ]
            return 200, [
                [int(time.timestamp()) * 1000, *map(str, row)]
                for time, row in zip(page.index, page.values.tolist(), strict=True)
            ]
        start, end = pd.Timestamp(query["start"]), pd.Timestamp(query["end"])
        if query["granularity"] != "900" or (end - start).total_seconds() > 300 * 900:
            return 400, {"message": "granularity too small for the requested time range"}
        page = candles[start:end][["low", "high", "open", "close", "volume"]][::-1]
        return 200, [[int(time.timestamp()), *row] for time, row in zip(page.index, page.values.tolist(), strict=True)]

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), StandIn)
    candles = synthetic_candles(96 * 31)
    server.candles = candles.drop(candles.index[400:1200]).drop(candles.index[1500:1510])  # two pages are empty
    server.requests, server.failures, server.waits = 0, lambda request: None, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("coinbaseexchange", "binance"):
        real = getattr(ccxt, name)

        def on_loopback(settings, real=real):
            client = real({"enableRateLimit": False, "options": {"fetchMarkets": {"types": ["spot"]}}})
            client.urls["api"] = dict.fromkeys(client.urls["api"], f"http://127.0.0.1:{server.server_port}")
            return client

        monkeypatch.setattr(ccxt, name, on_loopback)
    monkeypatch.setattr(ccxt_client, "time", SimpleNamespace(sleep=server.waits.append))
    monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path / "cache")
    yield server
    server.shutdown()
    server.server_close()


COINBASE = ("coinbaseexchange", "BTC/USD", "15m")
JANUARY = ("2024-01-01", "2024-01-31")


def assert_same(candles, expected):
    assert candles.index.equals(expected.index)
    np.testing.assert_allclose(candles, expected, rtol=1e-12)


@pytest.mark.parametrize(("market", "requests"), [(COINBASE, 10), (("binance", "BTCUSDT", "15m"), 3)])
def test_pages_by_time_past_empty_pages_and_fetches_once(server, market, requests):
    for _ in range(2):
        assert_same(download_candles(*market, *JANUARY), server.candles)
        assert requests <= server.requests <= requests + 1
    assert_same(
        download_candles(*market, "2024-01-20", "2024-01-21T06:00"), server.candles["2024-01-20":"2024-01-21 05:45"]
    )


def test_an_interval_that_the_exchange_lacks_is_made_from_a_shorter_one(server):
    expected = server.candles.resample("30min").agg(PANDAS_RULES).dropna()
    assert_same(download_candles("coinbaseexchange", "BTC/USD", "30m", *JANUARY), expected)


def test_waits_longer_and_longer_on_rate_limits(server):
    server.failures = {2: 429, 3: 429, 4: 503, 8: 429}.get
    assert_same(download_candles(*COINBASE, *JANUARY), server.candles)
    assert server.waits == [1, 2, 4, 1]


def test_resumes_and_leaves_the_file_whole(server, tmp_path):
    path = tmp_path / "btc.csv"
    download_to(path, *COINBASE, "2024-01-01", "2024-01-02")
    before = path.read_bytes()
    server.failures = lambda request: 503 if request > 8 else None
    with pytest.raises(DataError, match="coinbaseexchange could not be reached"):
        download_to(path, *COINBASE, *JANUARY)
    assert path.read_bytes() == before
    server.requests, server.failures = 0, lambda request: None
    download_to(path, *COINBASE, *JANUARY)
    assert server.requests <= 4
    assert_same(read_candles(path), server.candles)


def test_a_damaged_cache_is_fetched_again(server, tmp_path):
    download_candles(*COINBASE, *JANUARY)
    (piece,) = (tmp_path / "cache").rglob("*.npz")
    piece.write_bytes(piece.read_bytes()[:999])
    assert_same(download_candles(*COINBASE, *JANUARY), server.candles)


@pytest.mark.parametrize(
    "content",
    [
        lambda candles: (candles[:96] * 2).to_csv(),
        lambda candles: candles[:96].assign(note="mine").to_csv(),
        lambda candles: resample(candles[:400], "1h").to_csv(),
        lambda candles: "my notes",
    ],
)
def test_a_file_of_something_else_is_left_alone(server, tmp_path, content):
    path = tmp_path / "btc.csv"
    path.write_bytes(content(server.candles).encode())
    with pytest.raises(DataError):
        download_to(path, *COINBASE, "2024-01-20", "2024-01-31")
    assert path.read_bytes() == content(server.candles).encode()


def test_the_unfinished_candle_is_dropped_and_fetched_later(server, monkeypatch):
    for now, last in (("2024-01-02 10:07Z", "2024-01-02 09:45"), ("2024-01-02 10:15Z", "2024-01-02 10:00")):
        monkeypatch.setattr(downloads, "_now", lambda now=now: pd.Timestamp(now))
        assert_same(download_candles(*COINBASE, "2024-01-01"), server.candles[:last])
        server.candles.loc["2024-01-02 09:45":, "volume"] += 1  # late trades


def test_says_when_the_history_starts_late():
    with pytest.warns(TapewalkWarning, match="begin on 2024-01-01, not 2023-12-01"):
        download_candles(*COINBASE, "2023-12-01", "2024-01-02")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("coinbaseexchang", "BTC/USD", "15m", *JANUARY), DataError, "did you mean coinbaseexchange"),
        (("coinbaseexchange", "BTC/USDD", "15m", *JANUARY), DataError, "did you mean BTC/USD"),
        (("coinbaseexchange", "BTC/USD", "10s", *JANUARY), DataError, "it has 1m, 5m"),
        ((*COINBASE, "2023-01-01", "2023-01-02"), DataError, "no BTC/USD candles"),
        ((*COINBASE, "01/02/2024"), SettingError, "write a date as"),
        ((*COINBASE, *JANUARY[::-1]), SettingError, "must be before"),
    ],
)
def test_mistakes(arguments, error, message):
    with pytest.raises(error, match=message):
        download_candles(*arguments)


def test_the_command_and_a_spec_share_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = call(download, *COINBASE, "--from", JANUARY[0], "--to", JANUARY[1])
    assert result.stdout == "coinbaseexchange_BTC-USD_15m.csv: 2,166 candles, 2024-01-01 to 2024-01-31 23:45\n"
    assert "100%" in result.stderr
    assert_same(read_candles("coinbaseexchange_BTC-USD_15m.csv"), server.candles)
    server.requests = 0
    section = dict(zip(["exchange", "symbol", "interval", "from", "to"], [*COINBASE, *JANUARY], strict=True))
    assert_same(DataSpec.model_validate(section).load(Path()), server.candles)
    assert server.requests == 0

"""ccxt's own Binance client, against a stand-in on the loopback interface."""

import email.utils
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
import pytest

from tapewalk import DataError, backtest
from tapewalk.data import resample, synthetic_candles
from tapewalk.data.exchanges import ccxt_client, download
from tapewalk.paper import trader as trading
from tapewalk.strategies import Momentum

ccxt = pytest.importorskip("ccxt")

HOUR = pd.Timedelta(hours=1)


class StandIn(HTTPServer):
    """Its clock is whatever the test sets. A forming candle has a wild close."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.refusals, self.delays, self.is_down = 0, {}, False
        self.begin(pd.Timestamp.now("UTC").floor("D") - 300 * HOUR)

    def begin(self, first):
        self.candles = {
            f"{coin}USDT": synthetic_candles(200, interval="1h", price=100, seed=seed, start=first.tz_localize(None))
            for seed, coin in enumerate(("BTC", "ETH"))
        }
        self.times = self.candles["BTCUSDT"].index

    def close(self, row, seconds=1):
        self.now = self.times[row] + HOUR + pd.Timedelta(seconds=seconds)

    def answer(self, path, query):
        if path.endswith("/time"):
            return {"serverTime": self.now.value // 10**6}
        if path.endswith("/exchangeInfo"):
            market = {"status": "TRADING", "quoteAsset": "USDT", "isSpotTradingAllowed": True, "filters": []}
            return {"symbols": [market | {"symbol": name, "baseAsset": name[:3]} for name in self.candles]}
        assert path.endswith("/klines") and query["interval"] == "1h"
        shown, rows = self.now - self.delays.get(query["symbol"], 0 * HOUR), []
        for time, *values in self.candles[query["symbol"]].loc[:shown].itertuples():
            if time + HOUR > shown:
                values[1] = values[3] = 9999
            if time.value // 10**6 >= int(query["startTime"]):
                rows.append([time.value // 10**6, *map(str, values)])
        return rows[: int(query["limit"])]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        exchange, address = self.server, urlsplit(self.path)
        if exchange.is_down:
            status, answer = 503, {}
        elif exchange.refusals:
            exchange.refusals -= 1
            status, answer = 429, {"code": -1003, "msg": "Too many requests"}
        else:
            status, answer = 200, exchange.answer(address.path, dict(parse_qsl(address.query)))
        self.send_response_only(status)
        self.send_header("Date", email.utils.formatdate(exchange.now.timestamp(), usegmt=True))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


@pytest.fixture
def exchange(monkeypatch, tmp_path):
    server = StandIn()
    server.waits, server.tells_time = [], True
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    class Local(ccxt.binance):
        def __init__(self, config):
            super().__init__({"enableRateLimit": False, "options": {"fetchMarkets": {"types": ["spot"]}}})
            self.urls["api"] = dict.fromkeys(self.urls["api"], f"http://127.0.0.1:{server.server_port}/api/v3")
            self.has["fetchTime"] = server.tells_time

    monkeypatch.setattr(ccxt, "binance", Local)
    monkeypatch.setattr(ccxt_client, "time", SimpleNamespace(sleep=server.waits.append))
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path / "cache")
    yield server
    server.shutdown()
    server.server_close()


def specify(desk, exchange, **data):
    market = {} if "assets" in data else {"symbol": "BTC/USDT"}
    first = exchange.times[0].isoformat()
    strategy = None if market else {"use": "buy_and_hold"}
    desk.specify(strategy, data={"exchange": "binance", "interval": "1h", "from": first, **market, **data})


@pytest.mark.parametrize("tells_time", [True, False])
@pytest.mark.parametrize("skew", [-7, 7])
def test_closes_go_by_the_exchanges_clock_through_late_and_revised_candles(desk, exchange, skew, tells_time):
    exchange.begin(pd.Timestamp.now("UTC").floor("h") + (skew - 100) * HOUR)
    exchange.tells_time, candles = tells_time, exchange.candles["BTCUSDT"].copy()
    specify(desk, exchange)
    with desk.trader() as trader:

        def step(row, seconds):
            exchange.close(row, seconds)
            trader._sources._parts[0]._market._skew = exchange.now - pd.Timestamp.now("UTC")  # its clock has jumped
            return trader.step()

        assert [step(99, 1800), step(100, -2), step(100, 1)] == [1, 0, 1]
        exchange.delays["BTCUSDT"] = pd.Timedelta(seconds=30)  # it still shows the candle as it was forming
        assert [step(101, 20), step(101, 31)] == [0, 1]
        exchange.candles["BTCUSDT"].loc[exchange.times[100], "high"] += 1
        exchange.refusals = 2
        assert step(102, 40) == 1 and exchange.waits == [1, 2]
    exchange.close(110, 40)
    result = desk.once()

    expected = backtest(Momentum(3, 1), candles.iloc[:111], start=99)
    pd.testing.assert_frame_equal(result.candles, expected.candles, check_freq=False)
    pd.testing.assert_frame_equal(result.fills, expected.fills)
    assert [decision.late for decision in desk.decisions] == [False] * 4 + [True] * 7 + [False]
    assert desk.notices == [f"The source has revised the candle of {exchange.times[100]}; the journal's is kept."]


def test_it_sleeps_until_the_close_and_catches_up_after_an_outage(desk, exchange, monkeypatch):
    specify(desk, exchange)
    exchange.close(99, 3500)
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        exchange.now += pd.Timedelta(seconds=round(seconds, 3)) + 2 * HOUR * int(exchange.is_down)
        exchange.is_down = len(pauses) in (5, 6)
        if len(pauses) == 8:
            raise KeyboardInterrupt

    monkeypatch.setattr(trading, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: -1.0))
    with desk.trader() as trader, pytest.raises(KeyboardInterrupt):
        trader.follow()
    assert pauses[:4] == pytest.approx([30, 30, 30, 10.2])
    assert desk.times == exchange.times[99:105].tolist()
    assert [decision.late for decision in desk.decisions] == [False, False, True, True, True, False]
    assert len(desk.notices) == 2 and desk.notices[0].startswith("binance could not be reached")


def test_once_waits_for_a_close_that_is_moments_away(desk, exchange, monkeypatch):
    specify(desk, exchange)
    exchange.close(100, -2)
    monkeypatch.setattr(trading, "time", SimpleNamespace(sleep=lambda seconds: exchange.close(100, seconds - 2)))
    desk.once()
    assert desk.times == exchange.times[99:101].tolist()


def test_a_dead_exchange_is_one_error(desk, exchange):
    specify(desk, exchange)
    exchange.close(99)
    exchange.is_down = True
    with pytest.raises(DataError, match="binance could not be reached"):
        desk.once()


def test_a_portfolio_waits_for_its_slowest_market(desk, exchange):
    specify(desk, exchange, assets={"BTC": {"symbol": "BTC/USDT"}, "ETH": {"symbol": "ETH/USDT"}})
    exchange.delays["ETHUSDT"] = pd.Timedelta(seconds=20)
    with desk.trader() as trader:
        for row, seconds, decided in ((99, 30, 1), (100, 10, 0), (100, 21, 1)):
            exchange.close(row, seconds)
            assert trader.step() == decided
        closes = trader.results["own"].candles.close
    assert closes.ETH.tolist() == exchange.candles["ETHUSDT"].close.iloc[99:101].tolist()


def test_an_interval_that_the_exchange_lacks_is_made_of_whole_candles(desk, exchange):
    specify(desk, exchange, interval="3h")
    with desk.trader() as trader:
        for row, decided in ((99, 1), (100, 0), (101, 1)):
            exchange.close(row)
            assert trader.step() == decided
        expected = resample(exchange.candles["BTCUSDT"], "3h").iloc[32:34]
        pd.testing.assert_frame_equal(trader.results["own"].candles, expected, check_freq=False)

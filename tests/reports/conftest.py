import json
import os
import select
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import tapewalk
from tapewalk.data import synthetic_candles
from tapewalk.indicators import sma

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Browser:
    """One tab of Chromium, driven by its DevTools protocol over a pipe."""

    def __init__(self, program, profile):
        flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.received, self.events, self.calls, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setTimezoneOverride", timezoneId="Asia/Tokyo")  # no chart may depend on the reader's zone

    def receive(self):
        while b"\0" not in self.received:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium does not answer"
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium has quit"
            self.received += chunk
        message, self.received = self.received.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def run(self, script):
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, path, width=1280):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.wait("document.body.dataset.ready")

    def wait(self, condition):
        script = f"""(async () => {{
            for (let tries = 0; tries < 1000 && !({condition}); tries++) await new Promise(go => setTimeout(go, 30));
            return Boolean({condition});
        }})()"""
        assert self.run(script), (condition, self.errors())

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def errors(self):
        logged = [entry for entry in self.seen("Log.entryAdded") if entry["entry"]["level"] == "error"]
        printed = [call for call in self.seen("Runtime.consoleAPICalled") if call["type"] in ("error", "warning")]
        return logged + printed + self.seen("Runtime.exceptionThrown") + self.seen("Page.javascriptDialogOpening")

    def requests(self):
        urls = [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith(("data:", "blob:"))]

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH")
    tab = Browser(program, tmp_path_factory.mktemp("profile"))
    yield tab
    tab.close()


class Holdings(tapewalk.Strategy):
    """Asks at each close for the units that a list gives."""

    plan: tuple = ()

    def on_candle(self, market):
        if market.index < len(self.plan):
            market.target(self.plan[market.index])


class Trend(tapewalk.Strategy):
    period: int = 30

    def prepare(self, candles):
        self.average = sma(candles.close, self.period)
        self.above = candles.close > self.average

    def on_candle(self, market):
        if self.above[-1] and market.position == 0:
            market.buy(1, stop_loss_pct=0.01, take_profit_pct=0.02)


@pytest.fixture(scope="session")
def follow():
    """A run of `Holdings` over daily candles, given as closes or as (open, high, low, close)."""

    def run(plan, prices, **settings):
        rows = [row if isinstance(row, tuple) else (row,) * 4 for row in prices]
        times = pd.date_range("2024-01-01", periods=len(rows), tz="UTC")
        candles = pd.DataFrame(np.array(rows, float), times, ["open", "high", "low", "close"]).assign(volume=1.0)
        return tapewalk.backtest(Holdings(plan=tuple(plan)), candles, **{"cash": 1000, "compiled": False, **settings})

    return run


@pytest.fixture(scope="session")
def trend():
    def run(period=30, count=1500, **settings):
        candles = synthetic_candles(count, interval="1h", seed=3)
        settings = {"cash": 100_000, "fee": 0.001, "compiled": False, **settings}
        return tapewalk.backtest(Trend(period=period), candles, **settings)

    return run


@pytest.fixture(scope="session")
def pair(trend):
    return {"fast": trend(10), "slow": trend(100)}


@pytest.fixture(scope="session")
def awkward(follow):
    """Runs in which much is undefined."""
    with pytest.warns(tapewalk.TapewalkWarning, match="ruined"):
        ruin = follow([-10], [100, 100, 150, 260, 100, 100])
    return {
        "no trades": follow([], [100, 101, 99, 103]),
        "one candle": follow([], [100]),
        "flat": follow([1], [100] * 30),
        "ruin": ruin,
    }

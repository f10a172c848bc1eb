"""Nothing is compiled until that pays, and everything works without Numba, with the same numbers."""

import json
import os
import subprocess
import sys

import pytest

SCRIPT = """
import json, sys, warnings
{before}
from tapewalk import Strategy, backtest, indicators
from tapewalk.data import synthetic_candles

class Mine(Strategy):
    def prepare(self, candles):
        self.average, self.rsi = indicators.ema(candles.close, 20), indicators.rsi(candles.close, 14)
        self.bands = indicators.bollinger(candles.close, 20)
        self.atr = indicators.atr(candles.high, candles.low, candles.close, 9)

    def on_candle(self, market):
        market.record("sum", self.average[-1] + self.rsi[-1] + self.bands.upper[-1] + self.atr[-1])
        if market.position == 0 and market.close[-1] > self.average[-1]:
            market.target_weight(0.9)
            market.set_exits(trail_pct=0.004, take_profit_pct=0.006)

runs = []
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for count in {counts}:
        result = backtest(Mine(), synthetic_candles(count), fee=0.001, slippage=0.0001)
        numbers = repr([dict(result.stats), result.fills.to_csv(), result.recorded["sum"].tolist(), str(result)])
        runs.append(dict(numbers=numbers, compiled=result.compiled, numba="numba" in sys.modules))
print(json.dumps(dict(runs=runs, notices=[str(each.message) for each in caught])))
"""


def process(counts, before="", **environment):
    command = [sys.executable, "-c", SCRIPT.format(counts=counts, before=before)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def ordinary():
    return process([1000] * 3)


def test_a_small_first_run_needs_no_numba_and_the_next_ones_compile_to_the_same_numbers(ordinary):
    assert [(run["compiled"], run["numba"]) for run in ordinary["runs"]] == [(False, False), (True, True), (True, True)]
    assert len({run["numbers"] for run in ordinary["runs"]}) == 1
    assert ordinary["notices"] == []


def test_a_large_first_run_compiles():
    assert process([20_001])["runs"][0]["compiled"]


@pytest.mark.parametrize(
    ("before", "environment"),
    [
        ("", {"NUMBA_DISABLE_JIT": "1"}),
        ("import numba.core.codegen as codegen; del codegen.JITCodeLibrary", {}),
        ("import numba.core.compiler as compiler; del compiler.CompileResult._rebuild", {}),
        ("sys.modules['numba'] = None", {}),
    ],
    ids=["switched off", "changed at import", "changed at a call", "missing"],
)
def test_without_a_working_numba_there_is_one_notice_and_the_same_numbers(ordinary, before, environment):
    found = process([1000] * 3, before, **environment)
    assert [(run["compiled"], run["numbers"]) for run in found["runs"]] == [(False, ordinary["runs"][0]["numbers"])] * 3
    (notice,) = found["notices"]
    assert notice.startswith("Tapewalk runs as plain Python")

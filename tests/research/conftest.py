"""Strategies and candles for the tests of sweeps. Classes are shared, so that each compiles once."""

import os
import subprocess
import sys
import textwrap

import pytest

from tapewalk import Strategy
from tapewalk.indicators import sma


class Cross(Strategy):
    fast: int = 5
    slow: int = 20
    units: float = 1.0

    def prepare(self, candles):
        self.quick, self.slowly = sma(candles.close, self.fast), sma(candles.close, self.slow)

    def on_candle(self, market):
        market.target(self.units if self.quick[-1] > self.slowly[-1] else -self.units)


@pytest.fixture(scope="session")
def cross():
    return Cross


@pytest.fixture
def script(tmp_path):
    """Runs Python source as a script in the test's folder."""

    def run(source, **environment):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "script.py"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)

    return run

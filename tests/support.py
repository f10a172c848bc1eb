"""What several test files need."""

import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

ROOT = Path(__file__).resolve().parent.parent
BITFINEX = "data/bitfinex_btcusd_15m_2015-01-01_2017-06-14.csv.gz"
PANDAS_RULES = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
both_ways = pytest.mark.parametrize("compiled", [True, False])


def shared(name):
    """The path of real market data kept beside the checkout. The test is skipped without it."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}")
    return path


def call(command, *arguments):
    """Run one function of the command line in this process."""
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def modules_loaded_by(code):
    """The names of all the modules that a fresh process holds after running `code`."""
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def last_return(candles):
    return candles.close.pct_change()

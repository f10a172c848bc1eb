"""What several test files need."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BITFINEX = "data/bitfinex_btcusd_15m_2015-01-01_2017-06-14.csv.gz"


def shared(name):
    """The path of real market data kept beside the checkout. The test is skipped without it."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}")
    return path

"""Equity research from end to end: one Parquet file of 3,000 shares, monthly weights, and all statistics."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import Row, compare, process
from pyarrow import parquet

ASSETS, DAYS = 3000, 5000
PRICES_MB = ASSETS * DAYS * 5 * 8 / 1e6


def write_table(path: Path, assets: int = ASSETS, days: int = DAYS) -> None:
    """A row for each date and ticker, by date."""
    rng, names = np.random.default_rng(0), pa.array([f"S{number:04}" for number in range(assets)])
    last = np.full(assets, 50.0)
    fields = [(name, pa.float64()) for name in ("open", "high", "low", "close", "volume")]
    schema = pa.schema([("date", pa.timestamp("us")), ("ticker", pa.string()), *fields])
    with parquet.ParquetWriter(path, schema) as writer:
        for dates in np.array_split(pd.bdate_range("2005-01-03", periods=days).to_numpy("M8[us]"), days // 250):
            close = last * np.exp(rng.normal(0, 0.02, (len(dates), assets)).cumsum(axis=0))
            open_, last = np.vstack([last, close[:-1]]), close[-1]
            prices = (open_, np.maximum(open_, close) * 1.01, np.minimum(open_, close) * 0.99, close)
            volume = rng.integers(1000, 10**7, close.shape).astype(np.float64)
            columns = [dates.repeat(assets), names.take(np.tile(np.arange(assets), len(dates)))]
            writer.write_table(pa.table([*columns, *(own.ravel() for own in (*prices, volume))], schema=schema))


def momentum_weights(closes: pd.DataFrame) -> pd.DataFrame:
    """At each month's last close, equal weights in the tenth of the shares that rose most in a year."""
    monthly = closes[np.append(np.diff(closes.index.month) != 0, False)]
    is_held = monthly.pct_change(12).rank(axis=1, pct=True) > 0.9
    return is_held.div(is_held.sum(axis=1), axis=0).fillna(0.0)


def ours(path: Path) -> float:
    from tapewalk import backtest, read_portfolio
    from tapewalk.strategies import FromWeights

    panel = read_portfolio(path)
    result = backtest(FromWeights(momentum_weights(panel["close"])), panel, fee=0.001)
    return float(dict(result.stats)["total_return"])


def theirs(path: Path) -> float:
    import vectorbt

    panel = pd.read_parquet(path).pivot(index="date", columns="ticker", values=["open", "close"])
    sizes = momentum_weights(panel["close"]).reindex(panel.index).shift()
    portfolio = vectorbt.Portfolio.from_orders(
        panel["close"],
        sizes,
        size_type="targetpercent",
        price=panel["open"],
        fees=0.001,
        group_by=True,
        cash_sharing=True,
        call_seq="auto",
        freq="1D",
    )
    return float(portfolio.stats()["Total Return [%]"] / 100)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "shares.parquet"
        write_table(path)
        peers = {"pandas and vectorbt": lambda: theirs(path)}
        row = compare("Parquet file to statistics", f"{ASSETS:,} x {DAYS:,}", lambda: ours(path), peers, 5)
        # Arrow's buffers are not traced, so the peak is that of a whole process, libraries included.
        peak = process("import sys; from bench_portfolio import ours; ours(sys.argv[1])", path)[1]
        yield replace(row, work=f"{row.work} ({PRICES_MB:.0f} MB of prices)", peak_mb=peak)

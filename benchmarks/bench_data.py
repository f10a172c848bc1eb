"""Reading files, checking frames and changing timeframes, beside plain pandas."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import BITFINEX, ON_ALL_CORES, Row, compare, process
from pyarrow import compute, csv

from tapewalk.data import as_candles, as_panel, read_candles, resample, slower, synthetic_candles

RULES = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
TRADES = 50_000_000
# The interval, the separator, the decimal mark, and how times are written.
LAYOUTS = {
    "dates": ("1d", ",", ".", "%Y-%m-%d"),
    "day first with times": ("1h", ",", ".", "%d.%m.%Y %H:%M:%S"),
    "day first, decimal commas": ("1d", ";", ",", "%d.%m.%Y"),
}

# Each runs in its own process, whose peak memory counts the libraries and Arrow's buffers too.
OURS = "import sys; from tapewalk import read_candles; read_candles(sys.argv[1], interval='15m')"
PANDAS = """
import sys
import pandas as pd
for part in pd.read_csv(sys.argv[1], names=["time", "price", "size"], chunksize=1_000_000):
    grouped = part.set_axis(pd.to_datetime(part["time"], unit="s")).resample("15min")
    grouped["price"].ohlc(), grouped["size"].sum()
"""


def write_candles(path: Path, count: int) -> None:
    candles = synthetic_candles(count).round(2)
    times = pa.array(candles.index.as_unit("s").tz_localize(None)).cast(pa.string())
    table = pa.table({"time": compute.binary_join_element_wise(times, "+00:00", ""), **candles.to_dict("series")})
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def write_as(path: Path, interval: str, separator: str, decimal: str, date_format: str) -> None:
    candles = synthetic_candles(10_000, interval=interval).round(2)
    candles.to_csv(path, sep=separator, decimal=decimal, date_format=date_format)


def write_trades(path: Path) -> None:
    rng, part = np.random.default_rng(0), 1_000_000
    with path.open("wb") as file:
        for first in range(0, TRADES, part):
            times = 1_417_411_980 + 2 * first + np.sort(rng.integers(0, 2 * part, part))
            table = pa.table(
                [times, rng.uniform(300, 310, part).round(2), rng.random(part).round(6)], names=list("abc")
            )
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def reading(
    work: str, size: str, path: Path, target: float | None = None, budget: float = 2, separator: str = ","
) -> Row:
    peers = {"pandas.read_csv": lambda: pd.read_csv(path, sep=separator)}
    row = compare(work, size, lambda: read_candles(path), peers, target, budget)
    return replace(row, peak_mb=None)  # Arrow's buffers are not traced


def trades(path: Path) -> Row:
    (ours, peak), (theirs, _) = process(OURS, path), process(PANDAS, path)
    return Row("Trades to 15m candles, whole process", "50M", ours, "pandas, in chunks", theirs, peak_mb=peak)


def pandas_check(candles: pd.DataFrame) -> bool:
    body = candles[["open", "close"]]
    inside = body.ge(candles["low"], axis=0).all(axis=None) and body.le(candles["high"], axis=0).all(axis=None)
    return bool(inside and (candles["low"] > 0).all() and (np.diff(candles.index.values) > np.timedelta64(0)).all())


def pandas_slower(candles: pd.DataFrame) -> pd.DataFrame:
    return candles.resample("1h").agg(RULES).shift(freq="45min").reindex(candles.index, method="ffill")


def frames(size: str, candles: pd.DataFrame) -> Iterator[Row]:
    yield compare("Check a frame", size, lambda: as_candles(candles), {"pandas": lambda: pandas_check(candles)})
    hourly = {"pandas": lambda: candles.resample("1h").agg(RULES)}
    yield compare("Resample to 1h", size, lambda: resample(candles, "1h"), hourly)
    yield compare("Slower timeframe", size, lambda: slower(candles, "1h"), {"pandas": lambda: pandas_slower(candles)})


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        write_candles(path, 10_000)
        yield reading("Read a CSV", "10k", path, 0.5, 5)
        for vendor, terms in LAYOUTS.items():
            write_as(path, *terms)
            yield reading(f"Read a CSV, {vendor}", "10k", path, budget=0.5, separator=terms[1])
        for size, count in (("1M", 1_000_000), ("10M", 10_000_000)):
            write_candles(path, count)
            yield reading("Read a CSV", size, path, 1 / 1.5, ON_ALL_CORES)
        if BITFINEX.exists():
            yield reading("Read Bitfinex candles, gzipped", "76k", BITFINEX)
        write_trades(path)
        yield trades(path)
    yield from frames("10k", synthetic_candles(10_000))
    yield from frames("1M", synthetic_candles(1_000_000))
    assets = {f"S{seed}": synthetic_candles(5000, seed=seed, interval="1d") for seed in range(500)}
    late = {name: candles[listing:] for listing, (name, candles) in enumerate(assets.items())}
    for work, own in (("Join a portfolio", assets), ("Join a portfolio, late listings", late)):
        peers = {"pandas.concat to an array": lambda own=own: pd.concat(own, axis=1, sort=True).to_numpy()}
        yield compare(work, "500 x 5,000", lambda own=own: as_panel(own), peers)

"""Sweeps beside raptorbt and vectorbt; small trials, plain Python and walk-forward beside stated baselines."""

import itertools
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import BITFINEX, ON_ALL_CORES, Row, best, compare, process, timed
from workloads import FEE, random_walk

from tapewalk import Market, Strategy, backtest, read_candles, sweep, walk_forward
from tapewalk.indicators import sma

GRID = {"fast": range(5, 45), "slow": range(50, 171, 5)}
PAIRS = list(itertools.product(*GRID.values()))
SETTINGS: dict[str, Any] = {"cash": 10_000_000, "fee": FEE}
UNITS = 4


class Crossover(Strategy):
    fast: int = 10
    slow: int = 50
    units: int = UNITS

    def prepare(self, candles: pd.DataFrame) -> None:
        self.quick, self.steady = sma(candles.close, self.fast), sma(candles.close, self.slow)

    def on_candle(self, market: Market) -> None:
        market.target(self.units if self.quick[-1] > self.steady[-1] else 0)


def workload() -> pd.DataFrame:
    return random_walk(100_000)


def means(candles: pd.DataFrame) -> dict[int, np.ndarray]:
    """Each is computed once, by the fastest library."""
    import talib

    return {period: talib.SMA(candles["close"].to_numpy(), period) for period in {*itertools.chain(*GRID.values())}}


def with_raptorbt(candles: pd.DataFrame) -> list[Any]:
    """It sizes by share of capital, so it is asked for about 6 units, in lots of 4."""
    os.environ["RAPTORBT_NO_VERSION_CHECK"] = "1"  # or it calls out to the network
    import raptorbt

    config = raptorbt.BacktestConfig(
        initial_capital=SETTINGS["cash"], fees=SETTINGS["fee"], fill_timing="next_bar_open", money_decimals=6
    ).with_close_open_at_end(False)
    lots, average = raptorbt.InstrumentConfig(lot_size=UNITS), means(candles)
    arrays = [candles.index.as_unit("ns").asi8, *(candles[name].to_numpy() for name in candles.columns[:5])]
    shares, found = 6 * candles["close"].to_numpy() / SETTINGS["cash"], []
    for first in range(0, len(PAIRS), 50):
        signals = [average[fast] > average[slow] for fast, slow in PAIRS[first : first + 50]]
        items = [
            raptorbt.BatchSingleItem(str(place), above, ~above, position_sizes=shares, instrument_config=lots)
            for place, above in enumerate(signals)
        ]
        runs = raptorbt.batch_single_backtest(*arrays, items, config)
        found += [(run.metrics.sharpe_ratio, run.metrics.total_return_pct / 100) for _, run in runs]
    return found


def vectorbt_part(candles: pd.DataFrame, pairs: list[tuple[int, int]]) -> list[float]:
    import vectorbt

    average, found = means(candles), []
    candles = candles.tz_localize(None)  # a zone makes it several times slower
    for first in range(0, len(pairs), 20):
        above = np.zeros((len(candles), len(pairs[first : first + 20])), bool)
        for column, (fast, slow) in enumerate(pairs[first : first + 20]):
            above[1:, column] = (average[fast] > average[slow])[:-1]
        portfolio = vectorbt.Portfolio.from_signals(
            candles[["close"]],
            above,
            ~above,
            size=UNITS,
            price=candles[["open"]].to_numpy(),
            fees=SETTINGS["fee"],
            init_cash=SETTINGS["cash"],
            freq="15min",
        )
        found += portfolio.sharpe_ratio().tolist()
    return found


def with_vectorbt(candles: pd.DataFrame, pairs: list[tuple[int, int]]) -> list[float]:
    """On two processes, which stay warm between calls."""
    from joblib import Parallel, delayed

    halves = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    return [*itertools.chain(*Parallel(2)(delayed(vectorbt_part)(candles, half) for half in halves))]


def many(count: int, candles: pd.DataFrame) -> pd.DataFrame:
    return sweep(Crossover, candles, GRID | {"units": range(1, count // len(PAIRS) + 1)}, **SETTINGS)


def process_peak_mb(call: str) -> float:
    """Of a fresh process that makes one call."""
    return process(f"from bench_sweep import *; {call}")[1]


def crossover_pairs() -> Row:
    candles = workload()
    ours = partial(sweep, Crossover, candles, GRID, **SETTINGS)
    first, table, theirs = timed(ours), ours(), {}
    times = {"raptorbt": best(lambda: theirs.update(raptorbt=with_raptorbt(candles)), ON_ALL_CORES)}
    with_vectorbt(candles, PAIRS[:4])
    times["vectorbt"] = timed(lambda: theirs.update(vectorbt=with_vectorbt(candles, PAIRS)))
    np.testing.assert_allclose(table["total_return"], [gain for _, gain in theirs["raptorbt"]], atol=1e-7)
    np.testing.assert_allclose(table["sharpe"], theirs["vectorbt"], atol=1e-3)
    peer, work = min(times, key=times.__getitem__), "Sweep of 1,000 crossover pairs (MB: whole process)"
    return Row(
        work,
        "100,000 candles",
        best(ours, ON_ALL_CORES),
        peer,
        times[peer],
        15,
        first,
        process_peak_mb("sweep(Crossover, workload(), GRID, **SETTINGS)"),
    )


def small_trials() -> Row:
    candles = workload().iloc[:1000]
    few = best(partial(many, 2000, candles))
    grown = process_peak_mb("many(100000, workload().iloc[:1000])") - process_peak_mb(
        "many(2000, workload().iloc[:1000])"
    )
    work = "Sweep of 100,000 trials (MB: main process, beyond 2,000 trials)"
    seconds = timed(partial(many, 100_000, candles))
    return Row(work, "1,000 candles", seconds, "50 sweeps of 2,000 trials", 50 * few, 0.9, peak_mb=grown)


def plain_python() -> Row:
    candles, grid = workload().iloc[:40_000], {"fast": range(5, 45), "slow": range(50, 110, 10)}
    settings = SETTINGS | {"compiled": False}
    seconds = timed(partial(sweep, Crossover, candles, grid, **settings))
    loop = timed(
        lambda: [backtest(Crossover(*pair), candles, **settings).stats for pair in itertools.product(*grid.values())]
    )
    return Row("Sweep of 240 plain-Python trials", "40,000 candles", seconds, "a loop of backtests", loop)


def folds_by_loop(candles: pd.DataFrame, grid: dict[str, range], train: int, test: int) -> None:
    for first in range(train, len(candles), test):
        window = SETTINGS | {"start": first - train, "end": first, "check": False}
        pairs = itertools.product(*grid.values())
        chosen = max(pairs, key=lambda pair: backtest(Crossover(*pair), candles, **window).stats["sharpe"])
        backtest(Crossover(*chosen), candles, start=first, end=min(first + test, len(candles)), **SETTINGS)


def walking_forward() -> Row:
    candles = read_candles(BITFINEX) if BITFINEX.exists() else workload().iloc[:76_000]
    grid, train, test = {"fast": range(5, 45, 4), "slow": range(50, 171, 5)}, 30_000, 6000
    ours = partial(walk_forward, Crossover, candles, grid, train=train, test=test, **SETTINGS)
    loop = {"a loop of unchecked backtests": partial(folds_by_loop, candles, grid, train, test)}
    return compare("Walk-forward, 8 folds of 250 pairs", f"{len(candles):,} candles", ours, loop)


def rows() -> Iterator[Row]:
    for measure in (crossover_pairs, small_trials, plain_python, walking_forward):
        yield measure()

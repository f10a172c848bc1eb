"""A paper-trading decision on a long journal, beside reading the same file and backtesting it; and memory over time."""

import gc
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from harness import Row, best, timed

from tapewalk import backtest, read_candles
from tapewalk.data import synthetic_candles
from tapewalk.paper import PaperTrader
from tapewalk.strategies import Momentum

SPEC = "data: candles.csv\nbroker: {fee: 0.00001}\nstrategies: {momentum: {use: momentum, period: 300, units: 1}}\n"


class Tape:
    """A CSV file that grows, with its spec."""

    def __init__(self, folder: str, count: int) -> None:
        self.folder, self.path = Path(folder), Path(folder, "candles.csv")
        candles = synthetic_candles(count, interval="1m", price=100, seed=1, start="2020-01-01").round(4)
        candles.index = pd.Index(candles.index.as_unit("s").asi8, name="time")
        self._lines = iter(candles.to_csv().splitlines(keepends=True))
        (self.folder / "spec.yaml").write_text(SPEC)
        self.extend(1)

    def extend(self, count: int) -> None:
        with self.path.open("a") as file:
            file.writelines(next(self._lines) for _ in range(count))

    def trader(self) -> PaperTrader:
        return PaperTrader(self.folder / "spec.yaml", self.folder / "journal", on_decision=lambda decision: None)

    def decide(self, trader: PaperTrader) -> None:
        self.extend(1)
        assert trader.step() == 1


def _decisions(before: int, forward: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        tape, size = Tape(folder, before + forward + 100), f"{before:,} + {forward:,} candles"
        tape.extend(before)
        with tape.trader() as trader:
            trader.step()
            tape.extend(forward)
            trader.step()
            running = min(timed(lambda: tape.decide(trader)) for _ in range(5))

        def reopened() -> None:
            with tape.trader() as trader:
                tape.decide(trader)

        baseline = "reading the file and one backtest"
        seconds = best(lambda: backtest(Momentum(300, 1), read_candles(tape.path), start=before - 1, fee=0.00001))
        yield Row("A paper-trading decision", size, running, baseline, seconds)
        yield Row("The same, opening the journal", size, min(timed(reopened) for _ in range(3)), baseline, seconds)


def rows() -> Iterator[Row]:
    yield from _decisions(1_000_000, 1)
    yield from _decisions(1000, 1_000_000)


def memory(count: int = 10_000) -> None:
    """Print the resident memory while candles come one at a time. Linux only."""
    with tempfile.TemporaryDirectory() as folder:
        tape = Tape(folder, 1000 + count)
        tape.extend(1000)
        with tape.trader() as trader:
            trader.step()
            for done in range(1, count + 1):
                tape.decide(trader)
                if done % (count // 10) == 0:
                    trader.write()
                    gc.collect()
                    resident = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) * 1024 / 1e6
                    print(f"{done:>6,} candles  {resident:.0f} MB  {time.process_time():.0f} s of CPU", flush=True)


if __name__ == "__main__":
    memory(*map(int, sys.argv[1:]))

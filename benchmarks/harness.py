"""Timing shared by every benchmark: a row is our time beside a peer's, measured in the same run."""

import gc
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
BITFINEX = SHARED / "data/bitfinex_btcusd_15m_2015-01-01_2017-06-14.csv.gz"

# On Linux, `ru_maxrss` would begin at the parent's size.
_PRINT_PEAK = """
import atexit, pathlib
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0] if status.exists() else "nan"))
"""

# Seconds of repeats, for each side, of work that uses every core: a shared machine seldom has them all free.
ON_ALL_CORES = 15


@dataclass(frozen=True)
class Row:
    work: str
    size: str
    seconds: float
    peer: str  # the fastest peer, or a stated baseline
    peer_seconds: float
    target: float | None = None  # how many times as fast as the peer we mean to be
    first_seconds: float | None = None  # our first call in this process
    peak_mb: float | None = None


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best(call: Callable[[], object], budget: float = 0.5) -> float:
    """The shortest wall time of at least three calls (two, if they take seconds), repeated for `budget` seconds."""
    gc.collect()
    times = [timed(call), timed(call)]
    while (len(times) < 3 and min(times) < 2) or sum(times) < budget:
        times.append(timed(call))
    return min(times)


def peak_mb(call: Callable[[], object]) -> float:
    """The most memory that Python, NumPy and the engine's buffers held at once during the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def process(code: str, *arguments: object, folder: Path | None = None) -> tuple[float, float]:
    """The seconds and the peak MB of a fresh Python that runs some code; by default, in this folder."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _PRINT_PEAK + code, *map(str, arguments)]
    said = subprocess.run(
        command, cwd=folder or Path(__file__).parent, check=True, capture_output=True, text=True
    ).stdout
    return time.perf_counter() - start, float(said.split()[-1]) * 1024 / 1e6


def compare(
    work: str,
    size: str,
    ours: Callable[[], object],
    peers: Mapping[str, Callable[[], object]],
    target: float | None = None,
    budget: float = 0.5,
) -> Row:
    """Time `ours` (first call, warm, memory) and each peer, and keep the fastest peer."""
    first = timed(ours)
    seconds = best(ours, budget)
    times = {name: best(call, budget) for name, call in peers.items()}
    peer = min(times, key=times.__getitem__)
    return Row(work, size, seconds, peer, times[peer], target, first, peak_mb(ours))

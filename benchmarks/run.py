"""Run the benchmarks and print Markdown tables: `python benchmarks/run.py [GROUP ...]`.

A group is a file `bench_GROUP.py` beside this one, whose `rows()` yields `harness.Row`s. Each runs in its own process.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

from harness import Row

GROUPS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
COLUMNS = ["Work", "Size", "Tapewalk", "First call", "Peak MB", "Peer or baseline", "Its time", "Ratio", "Target"]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return (
        f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.0f} s" if seconds > 99 else f"{seconds:.3g} s"
    )


def cells(row: Row) -> list[str]:
    ratio = row.peer_seconds / row.seconds
    target = "" if row.target is None else f"{row.target:.3g}" + (" (missed)" if ratio < row.target else "")
    peak = "" if row.peak_mb is None else f"{row.peak_mb:.0f}"
    ours = [row.work, row.size, duration(row.seconds), duration(row.first_seconds), peak]
    return [*ours, row.peer, duration(row.peer_seconds), f"{ratio:,.2f}" if ratio < 10 else f"{ratio:,.0f}", target]


def print_line(texts: list[str]) -> None:
    print(f"| {' | '.join(texts)} |", flush=True)


def main(groups: list[str]) -> None:
    if groups[:1] == ["--rows"]:
        for row in importlib.import_module(f"bench_{groups[1]}").rows():
            print_line(cells(row))
        return
    if unknown := set(groups) - set(GROUPS):
        sys.exit(f"no group {', '.join(sorted(unknown))}; choose from {', '.join(GROUPS)}")
    os.environ["RAPTORBT_NO_VERSION_CHECK"] = "1"  # or raptorbt calls out to the network
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for group in groups or GROUPS:
        print(f"\n## {group.capitalize()}\n")
        print_line(COLUMNS)
        print_line(["---"] * len(COLUMNS))
        subprocess.run([sys.executable, __file__, "--rows", group], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])

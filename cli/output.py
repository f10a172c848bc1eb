"""Showing results: tables on standard output, notices on standard error, files in a folder."""

import json
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tapewalk import reports
from tapewalk.reports.formatting import exact, plain
from tapewalk.runner.result import Result
from tapewalk.specs.provenance import changes_since_saved, inputs_of
from tapewalk.specs.spec import Spec


def notify(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def print_json(values: Any) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def json_of(results: Mapping[str, Result], notes: Sequence[str]) -> dict[str, Any]:
    every = [*notes, *(note for result in results.values() for note in result.notes)]
    return reports.as_json(results) | {"notes": [*dict.fromkeys(every)]}


def _inputs(spec: Spec, files: Collection[str]) -> list[Path]:
    """But for those that this very run writes, as the demo does its candles."""
    return [path for path in inputs_of(spec) if path.name not in files]


def opening_notes(spec: Spec, out: Path | None, files: Collection[str]) -> list[str]:
    """What is worth knowing before the work begins. It raises if the results, with `files`, could not be written."""
    if out is not None:
        reports.check_folder(out, ["spec.yaml", *files], _inputs(spec, files))
    return [*changes_since_saved(spec)]


def print_table(texts: pd.DataFrame, lines: Sequence[str], title: str = "") -> None:
    """A table whose cells are written out already, and some lines under it."""
    console = Console(markup=False, highlight=False, emoji=False)
    if title:
        console.print(Text(f"\n{plain(title)}", style="bold"))
    table = Table(box=None, pad_edge=False)
    for name in texts.columns:
        table.add_column(Text(plain(name)), justify="right" if name else "left", overflow="fold")
    for row in texts.to_numpy(object):
        table.add_row(*(Text(str(cell)) for cell in row))
    console.print(table, "", *lines, sep="\n")


def print_results(
    results: Mapping[str, Result], sections: Sequence[reports.Section] = (), notes: Sequence[str] = ()
) -> None:
    console = Console()
    for note in notes:
        console.print(Text(note + "\n"))
    console.print(reports.comparison(results))
    for section in sections:
        if section.table is not None:
            print_table(section.table.rename_axis("").reset_index(), [section.text], section.title)


def print_next_orders(name: str, orders: pd.DataFrame) -> None:
    texts = orders.map(lambda cell: plain(cell) if isinstance(cell, str) else exact(cell)).rename(
        columns=str.capitalize
    )
    print_table(texts, [] if len(orders) else ["None."], f"Next orders of {name}")


def save_results(
    spec: Spec,
    folder: Path,
    results: Mapping[str, Result],
    *,
    title: str | None,
    notes: Sequence[str],
    sections: Sequence[reports.Section] = (),
    files: Mapping[str, str | bytes],
) -> None:
    """Write the output folder, with the files that the strategies learned, such as a policy."""
    files, inputs = dict(files), _inputs(spec, files)
    for place, (strategy, result) in enumerate(results.items(), 1):
        prefix = "-".join(re.findall(r"[a-z0-9_]+", strategy.lower()))[:60]
        for name, content in getattr(result.strategy, "artifacts", dict)().items():
            files[f"{prefix}-{place}-{name}" if f"{prefix}-{name}" in files else f"{prefix}-{name}"] = content
    reports.write_results(folder, results, title=title, notes=notes, sections=sections, files=files, inputs=inputs)
    notify(f"Wrote {folder / 'report.html'}")

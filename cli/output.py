"""Showing results: tables on standard output, notices on standard error, files in a folder."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tapewalk import reports
from tapewalk.research.result import Result


def notify(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def print_json(values: Any) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def print_section(section: reports.Section) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(Text(f"\n{section.title}", style="bold"))
    if section.table is not None:
        table = Table(box=None, pad_edge=False)
        table.add_column()
        for column in section.table.columns:
            table.add_column(Text(str(column)), justify="right")
        for name, row in section.table.iterrows():
            table.add_row(Text(str(name)), *(f"{value:,.3f}" if value == value else "-" for value in row))
        console.print(table)
    console.print(section.text)


def print_results(
    results: Mapping[str, Result], sections: Sequence[reports.Section] = (), notes: Sequence[str] = ()
) -> None:
    console = Console()
    for note in notes:
        console.print(Text(note + "\n"))
    console.print(reports.comparison(results))
    for section in sections:
        print_section(section)


def save_results(
    folder: Path,
    results: Mapping[str, Result],
    *,
    title: str | None,
    notes: Sequence[str],
    sections: Sequence[reports.Section] = (),
    files: Mapping[str, str | bytes],
) -> None:
    """Write the output folder, with the files that the strategies learned, such as a policy."""
    files = dict(files)
    for place, (strategy, result) in enumerate(results.items(), 1):
        prefix = "-".join(re.findall(r"[a-z0-9_]+", strategy.lower()))[:60]
        for name, content in getattr(result.strategy, "artifacts", dict)().items():
            files[f"{prefix}-{place}-{name}" if f"{prefix}-{name}" in files else f"{prefix}-{name}"] = content
    reports.write_results(folder, results, title=title, notes=notes, sections=sections, files=files)
    notify([f"Wrote {folder / 'report.html'}"])

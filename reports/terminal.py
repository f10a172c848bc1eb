"""The comparison as a terminal shows it. This is the only module here that imports Rich."""

import itertools
import math
from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from tapewalk.reports import formatting, summary
from tapewalk.reports.figure_rows import figure_rows
from tapewalk.reports.notes import note_lines
from tapewalk.reports.summary import NamedResult

_TONES = {"good": "green", "doubt": "yellow", "bad": "red", "none": ""}
_NAME_WIDTH = 16  # a longer name is folded, unless there is room
_LARGEST_MATRIX = 8
_MOST_TAGS = 12
_GAP = 3


class Comparison:
    """A table with a column per strategy, continued below where the terminal is too narrow for them all."""

    def __init__(self, runs: list[NamedResult]) -> None:
        self._runs = runs

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self._runs:
            yield Text("No results.")
            return
        names = [run.name for run in self._runs]
        groups = [
            [(figure.label, texts) for figure, texts in rows] for rows in figure_rows(self._runs, brief=True).values()
        ]
        yield from _tables("", names, groups, options.max_width)
        if len(names) > 1:
            yield from self._correlations(names, options.max_width)
        for run in self._runs:
            if (by_tag := summary.tag_table(run)) is not None:
                rows = [(formatting.short(tag), list(texts)) for tag, texts in by_tag.head(_MOST_TAGS).iterrows()]
                corner = f"By tag: {run.name}" if len(names) > 1 else "By tag"
                more = f" ({_MOST_TAGS} of {len(by_tag):,})" * (len(by_tag) > _MOST_TAGS)
                yield from _tables(corner + more, list(by_tag.columns), [rows], options.max_width)
        for line in summary.assumption_lines(self._runs):
            yield Text(line, "dim")
        for line in note_lines(self._runs):
            yield Text(line, "yellow")
        yield Text()
        for run in self._runs:
            tone, headline, reason = summary.verdict(run)
            name = f"{run.name}: " if len(names) > 1 else ""
            yield Text.assemble((name, "bold"), (f"{headline}.", _TONES[tone]), f" {reason}")

    def _correlations(self, names: list[str], width: int) -> Iterator[Table | Text]:
        matrix = summary.correlations(self._runs)
        if len(names) <= _LARGEST_MATRIX:
            rows = [
                (name, [formatting.number(value) for value in row]) for name, row in zip(names, matrix, strict=True)
            ]
            if sum(max(cell_len(name), 5) + _GAP for name in names) + max(13, *map(cell_len, names)) > width:
                rows = [(f"{place} {name}", texts) for place, (name, texts) in enumerate(rows, 1)]
                names = [str(place + 1) for place in range(len(names))]
            yield from _tables("Correlation", names, [rows], width)
            return
        pairs = [pair for pair in itertools.combinations(range(len(names)), 2) if not math.isnan(matrix[pair])]
        pairs.sort(key=lambda pair: -matrix[pair])
        ends = [pairs[:5], pairs[5:][-5:]]
        groups = [[(f"{names[a]} and {names[b]}", [formatting.number(matrix[a, b])]) for a, b in end] for end in ends]
        yield from _tables("Most and least alike", ["Correlation"], groups, width)


def _tables(
    corner: str, names: Sequence[str], groups: Sequence[Sequence[tuple[str, list[str]]]], width: int
) -> Iterator[Table | Text]:
    """As few tables as fit in `width` with no number cut."""
    rows = [row for group in groups for row in group]
    numbers = [max((len(texts[column]) for _, texts in rows), default=1) for column in range(len(names))]
    labels = max([cell_len(corner), *(cell_len(label) for label, _ in rows)])
    labels = max(min(labels, max(width - sum(numbers) - _GAP * len(names), width // 3)), 1)
    for longest in (width, _NAME_WIDTH, 12):
        limit = min(longest, width - labels - _GAP)
        widths = [max(need, min(cell_len(name), limit)) for name, need in zip(names, numbers, strict=True)]
        if labels + sum(widths) + _GAP * len(widths) <= width:
            break
    for columns in _split(widths, width - labels):
        table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, border_style="dim")
        table.add_column(Text(corner), width=labels, overflow="fold")
        for column in columns:
            table.add_column(Text(names[column]), justify="right", width=widths[column], overflow="fold")
        for label, texts in rows:
            table.add_row(Text(label), *(Text(texts[column]) for column in columns))
        yield table
        yield Text()


def _split(widths: list[int], room: int) -> Iterator[list[int]]:
    columns: list[int] = []
    for column in range(len(widths)):
        if columns and sum(widths[each] + _GAP for each in [*columns, column]) > room:
            yield columns
            columns = []
        columns.append(column)
    yield columns

"""Results side by side, for a terminal, a `repr` or a notebook."""

import io
from typing import TYPE_CHECKING

from tapewalk.reports import formatting, summary
from tapewalk.reports.figure_rows import figure_rows
from tapewalk.reports.html.templates import templates
from tapewalk.reports.notes import note_lines
from tapewalk.reports.summary import Results

if TYPE_CHECKING:
    from rich.console import RenderableType


def comparison(results: Results) -> "RenderableType":
    """For `rich.console.Console.print`: figures, correlations, assumptions, and whether it could be luck."""
    from tapewalk.reports.terminal import Comparison

    return Comparison(summary.runs_of(results))


def as_text(results: Results, width: int = 80) -> str:
    """The comparison as plain text. Its rules are ASCII, since files and pipes on Windows have no box characters."""
    from rich import box
    from rich.console import Console

    text = io.StringIO()
    Console(file=text, width=width, color_system=None, force_jupyter=False, legacy_windows=False).print(
        comparison(results)
    )
    lines = text.getvalue().replace(box.HORIZONTALS.head_row_horizontal, "-").splitlines()
    return "\n".join(line.rstrip() for line in lines)


def as_html(results: Results) -> str:
    """The comparison as a fragment for a notebook: no script, and it takes the notebook's own colours."""
    runs = summary.runs_of(results)
    return (
        templates()
        .get_template("notebook.html")
        .render(
            runs=runs,
            groups=figure_rows(runs, brief=True),
            correlations=[[formatting.number(value) for value in row] for row in summary.correlations(runs)],
            assumptions=summary.assumption_lines(runs) if runs else [],
            notes=note_lines(runs),
            verdicts=[summary.verdict(run) for run in runs],
        )
    )

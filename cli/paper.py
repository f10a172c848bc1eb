"""`tapewalk paper`."""

import contextlib
import select
import sys
from pathlib import Path
from typing import Annotated

import typer

from tapewalk.cli.options import Overrides, SpecFile


def paper(
    spec_file: SpecFile,
    journal: Annotated[
        Path, typer.Option("--journal", metavar="DIR", help="Keep the journal, the report and the tables here.")
    ],
    once: Annotated[bool, typer.Option("--once", help="Do what is due and exit, as for cron.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each strategy and close.")] = False,
    overrides: Overrides = None,
) -> None:
    """Trade a spec's strategies forward on paper, as new candles close. No order is sent."""
    from tapewalk.paper import Decision, paper_trade
    from tapewalk.specs.spec import Spec

    stdout = sys.stdout

    def show(decision: Decision) -> None:
        stdout.write(f"{decision.as_json() if as_json else decision}\n")  # at once, so that a kill cuts no line
        stdout.flush()
        # A full pipe is waited for here, and not once the next decision is marked as shown.
        with contextlib.suppress(OSError, ValueError):
            select.select([], [stdout], [])

    with contextlib.redirect_stdout(sys.stderr):  # what strategies print is no decision
        paper_trade(Spec(spec_file, overrides=overrides or ()), journal, once=once, on_decision=show)

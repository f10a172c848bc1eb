"""The `tapewalk` command. Commands import what they need when they run, so that `--help` is instant."""

import sys

import typer

from tapewalk.cli.demo import demo
from tapewalk.cli.run import check, run
from tapewalk.errors import TapewalkError

app = typer.Typer(
    help="Backtest trading strategies on candles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


for command in (demo, run, check):
    app.command()(command)


def main() -> None:
    try:
        app()
    except TapewalkError as error:
        sys.exit(f"error: {error}")

"""The `tapewalk` command. Commands import what they need when they run, so that `--help` is instant."""

import sys

import typer

from tapewalk.errors import TapewalkError

app = typer.Typer(
    help="Backtest trading strategies on candles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        app()
    except TapewalkError as error:
        sys.exit(f"error: {error}")

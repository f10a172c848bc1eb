"""The `tapewalk` command. Commands import what they need when they run, so that `--help` is instant."""

import io
import sys
import warnings
from typing import Annotated

import typer

from tapewalk.cli.data import download, inspect
from tapewalk.cli.demo import demo
from tapewalk.cli.new import new, schema
from tapewalk.cli.paper import paper
from tapewalk.cli.run import check, run
from tapewalk.cli.stress import stress
from tapewalk.cli.sweep import sweep, walk_forward
from tapewalk.cli.train import train
from tapewalk.common.version import __version__
from tapewalk.errors import TapewalkError, TapewalkWarning

app = typer.Typer(
    help="Backtest trading strategies on candles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


for command in (demo, new, run, check, train, sweep, walk_forward, stress, paper, inspect, download, schema):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tapewalk {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, category: type[Warning], filename: str, line: int, *_: object) -> None:
    ours = issubclass(category, TapewalkWarning)
    print(message if ours else f"{filename}, line {line}: {category.__name__}: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not cost a run its output
        sys.stdout.reconfigure(errors="replace")
    try:
        app(windows_expand_args=False)  # or a quoted glob would arrive as many arguments
    except TapewalkError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")

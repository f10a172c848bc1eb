"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML spec.", show_default=False)]
DataFile = Annotated[
    Path | None, typer.Option("--data", metavar="FILE", help="Read candles from this file or glob instead.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the spec, such as broker.fee=0.")
]
OutFolder = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Write the report, tables and resolved spec here.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at tcp://HOST:PORT.")
]
NextOrders = Annotated[
    bool, typer.Option("--next-orders", help="Also print the orders that stand after the last close.")
]

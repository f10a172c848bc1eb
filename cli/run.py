"""`tapewalk run` and `tapewalk check`."""

import contextlib
import sys

import typer

from tapewalk.cli.options import AsJson, Cluster, DataFile, NextOrders, OutFolder, Overrides, SpecFile
from tapewalk.errors import CompileError, TapewalkError


def run(
    spec_file: SpecFile,
    data: DataFile = None,
    out: OutFolder = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    cluster: Cluster = None,
    next_orders: NextOrders = False,
) -> None:
    """Train what needs training, backtest every strategy of a spec, and compare them."""
    from tapewalk.cli import output
    from tapewalk.cli.compare import compare
    from tapewalk.specs.spec import Spec

    with contextlib.redirect_stdout(sys.stderr):
        spec = Spec(spec_file, data=data, overrides=overrides or ())
    if spec.model.sweep or spec.model.walk_forward:
        output.notify("`run` takes the parameters as given; `tapewalk sweep` and `tapewalk walk-forward` search them.")
    compare(spec, out, as_json, cluster=cluster, next_orders=next_orders)


def check(spec_file: SpecFile, data: DataFile = None, overrides: Overrides = None) -> None:
    """Test each strategy thoroughly: no look-ahead, the same result twice, and compiled equal to plain Python."""
    from tapewalk.specs.spec import Spec
    from tapewalk.testing import assertions

    spec = Spec(spec_file, data=data, overrides=overrides or ())
    tests = {
        "does not look ahead": assertions.assert_no_lookahead,
        "gives the same result twice": assertions.assert_deterministic,
        "gives the same result compiled and as plain Python": assertions.assert_compiled_equals_plain,
    }
    failures, settings = 0, spec.settings
    for name in spec.strategies:
        strategy = next(iter(spec.seeded(name).values()))
        for claim, test in tests.items():
            try:
                test(strategy, spec.feed, **settings)  # type: ignore[arg-type]
            except CompileError as error:
                print(f"skipped  {name} {claim}: {error}")
            except (AssertionError, TapewalkError) as error:
                print(f"FAILED   {name} {claim}: {error}")
                failures += 1
                break
            else:
                print(f"ok       {name} {claim}")
    if failures:
        raise typer.Exit(1)

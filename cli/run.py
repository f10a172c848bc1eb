"""`tapewalk run` and `tapewalk check`."""

import contextlib
import sys

import typer

from tapewalk.cli.options import AsJson, DataFile, OutFolder, Overrides, SpecFile
from tapewalk.errors import CompileError, TapewalkError


def run(
    spec_file: SpecFile,
    data: DataFile = None,
    out: OutFolder = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
) -> None:
    """Train what needs training, backtest every strategy of a spec, and compare them."""
    from tapewalk import reports
    from tapewalk.cli import output
    from tapewalk.data import data_notice
    from tapewalk.research.provenance import changes_since_saved, resolved_spec
    from tapewalk.research.seeds import seed_section, spread
    from tapewalk.research.spec import Spec

    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):  # what strategies print is not JSON
        spec = Spec(spec_file, data=data, overrides=overrides or ())
        if out is not None:
            reports.check_folder(out)
        notes = [*changes_since_saved(spec), *filter(None, [data_notice(spec.tester.feed.frame)])]
        output.notify(notes)
        results, groups = {}, {}
        for name in spec.strategies:
            for seed, strategy in spec.seeded(name).items():
                title = name if seed is None else f"{name} (seed {seed})"
                results[title] = spec.tester.run(strategy)
                output.notify(results[title].notices_for(title))
                if seed is not None:
                    groups.setdefault(name, []).append(title)

    sections = [seed_section(name, [results[title].stats for title in titles]) for name, titles in groups.items()]
    if as_json:
        values = reports.as_json(results)
        for name, titles in groups.items():
            summary = values.setdefault("seeds", {})[name] = spread([values["strategies"][title] for title in titles])
            values["strategies"][name] = summary["median"]
        output.print_json(values | {"notes": notes})
    else:
        output.print_results(results, sections)
    if out is not None:
        files = {"spec.yaml": resolved_spec(spec)}
        output.save_results(out, results, title=spec.model.title, notes=notes, sections=sections, files=files)


def check(spec_file: SpecFile, data: DataFile = None, overrides: Overrides = None) -> None:
    """Test each strategy thoroughly: no look-ahead, the same result twice, and compiled equal to plain Python."""
    from tapewalk.research import assertions
    from tapewalk.research.spec import Spec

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
                test(strategy, spec.feed.frame, **settings)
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

"""Running every strategy of a spec and showing them side by side."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tapewalk.cli import output
from tapewalk.engine.strategy import Strategy
from tapewalk.research.optimize import export
from tapewalk.runner.result import Result
from tapewalk.specs.provenance import resolved_spec
from tapewalk.specs.seed_summary import seed_section, spread
from tapewalk.specs.spec import Spec


def run_each(spec: Spec, strategies: Mapping[str, Strategy], cluster: str | None) -> dict[str, Result]:
    if cluster is None:
        return {title: spec.tester.run(strategy) for title, strategy in strategies.items()}
    from tapewalk.research.parallel.remote_backtests import run_on_cluster

    results = run_on_cluster(spec.tester, strategies, cluster)
    for result in results.values():
        if keep := getattr(result.strategy, "keep", None):  # what it learned is stored on a worker, and not yet here
            keep()
    return results


def compare(
    spec: Spec,
    out: Path | None,
    as_json: bool,
    notes: Sequence[str] = (),
    files: Mapping[str, str] | None = None,
    cluster: str | None = None,
    next_orders: bool = False,
) -> None:
    """`notes` and `files` go into the output beside those that the spec gives."""
    groups = {name: spec.titled(name) for name in spec.strategies}
    strategies = {title: strategy for group in groups.values() for title, strategy in group.items()}
    seeded = {name: list(group) for name, group in groups.items() if name not in group}
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):  # what strategies print is not JSON
        notes = [*notes, *output.opening_notes(spec, out, files or ())]
        saved = {"spec.yaml": resolved_spec(spec), **(files or {})} if out else {}
        results = run_each(spec, strategies, cluster)
    for title, result in results.items():
        output.notify(*result.notices_for(title))

    sections = [seed_section(name, [results[title] for title in titles]) for name, titles in seeded.items()]
    if as_json:
        values = output.json_of(results, notes)
        for name, titles in seeded.items():
            summary = values.setdefault("seeds", {})[name] = spread([values["strategies"][title] for title in titles])
            values["strategies"][name] = summary["median"]
        if next_orders:
            values["next_orders"] = {title: export.records(result.next_orders) for title, result in results.items()}
        output.print_json(values)
    else:
        output.print_results(results, sections, notes)
        for title, result in results.items() if next_orders else ():
            output.print_next_orders(title, result.next_orders)
    if out is not None:
        output.save_results(spec, out, results, title=spec.model.title, notes=notes, sections=sections, files=saved)

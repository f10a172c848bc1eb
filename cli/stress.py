"""`tapewalk stress`."""

import contextlib
import dataclasses
import sys
from typing import Annotated

import typer

from tapewalk.cli.options import AsJson, Cluster, DataFile, OutFolder, Overrides, SpecFile
from tapewalk.cli.sweep import Workers

Shuffles = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Shuffled histories; by default 200, or 40 with fit or a sweep.")
]


def stress(
    spec_file: SpecFile,
    data: DataFile = None,
    out: OutFolder = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    shuffles: Shuffles = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Rerun a spec's strategies on shuffled histories, late, at doubled costs and more, and say what they survive."""
    import pandas as pd

    from tapewalk.cli import output
    from tapewalk.research.optimize import export
    from tapewalk.research.stress.stress import run_stress
    from tapewalk.specs.build_study import studies_of
    from tapewalk.specs.provenance import resolved_spec
    from tapewalk.specs.spec import Spec

    with contextlib.redirect_stdout(sys.stderr):  # what strategies print is not part of the answer
        spec = Spec(spec_file, data=data, overrides=overrides or ())
        studies = studies_of(spec, {"workers": workers, "client": cluster, "resume": False}, output.notify)
        notes = output.opening_notes(spec, out, ["stress.csv"])
        output.notify(*notes)
        tests = {}
        for name, study in studies.items():
            tests[name] = dataclasses.replace(run_stress(study, shuffles), name=name)
            output.notify(*tests[name].result.notices_for(name))
    results = {name: test.result for name, test in tests.items()}
    if as_json:
        found = {name: test.as_json() for name, test in tests.items()}
        output.print_json(output.json_of(results, notes) | {"stress": found})
    else:
        for name, test in tests.items():
            output.print_table(test.texts.rename_axis("").reset_index(), test.lines, name)
    if out is not None:
        every = pd.concat({name: test.table for name, test in tests.items()}, names=["strategy"])
        files = {"spec.yaml": resolved_spec(spec), "stress.csv": export.as_csv(every.reset_index())}
        sections = [test.section(f": {name}") for name, test in tests.items()]
        title = spec.model.title or "Stress test"
        output.save_results(spec, out, results, title=title, notes=notes, sections=sections, files=files)

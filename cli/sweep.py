"""`tapewalk sweep` and `tapewalk walk-forward`."""

import contextlib
import sys
from typing import Annotated

import typer

from tapewalk.cli.options import AsJson, Cluster, DataFile, OutFolder, Overrides, SpecFile
from tapewalk.errors import StrategyError

Workers = Annotated[
    int | None, typer.Option("--workers", metavar="N", min=1, help="Threads or processes; by default, one a core.")
]
Resume = Annotated[bool, typer.Option(help="Keep finished trials, and go on from them after an interruption.")]


def sweep(
    spec_file: SpecFile,
    data: DataFile = None,
    out: OutFolder = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many of the best trials to print.")] = 10,
    workers: Workers = None,
    cluster: Cluster = None,
    resume: Resume = True,
) -> None:
    """Try the parameters in a spec's `sweep:` section, and say how far to trust the best."""
    from tapewalk.cli import output
    from tapewalk.research.optimize import export
    from tapewalk.research.optimize.charts import written
    from tapewalk.research.optimize.sweep import run_sweep
    from tapewalk.research.optimize.sweep_result import sweep_sections, winner_of
    from tapewalk.specs.build_study import study_of, swept_name
    from tapewalk.specs.provenance import resolved_spec
    from tapewalk.specs.spec import Spec

    with contextlib.redirect_stdout(sys.stderr):  # what strategies print is not part of the answer
        spec = Spec(spec_file, data=data, overrides=overrides or ())
        name = swept_name(spec)
        study = study_of(spec, name, {"workers": workers, "client": cluster, "resume": resume}, output.notify)
        notes = output.opening_notes(spec, out, ["trials.csv"])
        output.notify(*notes)
        with spec.document.blaming("sweep"):
            table = run_sweep(study)
    found = table.findings
    assert found is not None
    found.name = name
    output.notify(*found.notices)
    if not found.verdict.trials:
        raise StrategyError("every trial failed")
    if as_json:
        values = output.json_of(winner_of(found), notes)
        del values["luck"]  # which takes the winner for the only trial
        output.print_json(values | export.sweep_json(table))
    else:
        best = table.top(top)
        brief = ["total_return", "sharpe", "max_drawdown", "fills", found.ranked_by, *study.options.statistics]
        shown = best.loc[best["error"].isna(), [*dict.fromkeys([*found.parameters, *brief])]]
        output.print_table(written(shown, found.parameters, found.basis), found.caption)
    if out is not None:
        files: dict[str, str | bytes] = {"spec.yaml": resolved_spec(spec), "trials.csv": export.as_csv(table)}
        title, notes = spec.model.title or f"Sweep of {name}", [*found.notes, *notes]
        output.save_results(
            spec, out, winner_of(found), title=title, notes=notes, sections=sweep_sections(table), files=files
        )


def walk_forward(
    spec_file: SpecFile,
    data: DataFile = None,
    out: OutFolder = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    workers: Workers = None,
    cluster: Cluster = None,
    resume: Resume = True,
) -> None:
    """Choose parameters and train on each window of a spec's candles, and trade the window after it."""
    import pandas as pd

    from tapewalk.cli import output
    from tapewalk.research.optimize import export
    from tapewalk.research.optimize.charts import written
    from tapewalk.research.optimize.walk_forward import Plan, fold_parameters, fold_sections, run_walk_forward
    from tapewalk.specs.build_study import studies_of
    from tapewalk.specs.provenance import resolved_spec
    from tapewalk.specs.spec import Spec

    with contextlib.redirect_stdout(sys.stderr):
        spec = Spec(spec_file, data=data, overrides=overrides or ())
        studies = studies_of(spec, {"workers": workers, "client": cluster, "resume": resume}, output.notify)
        notes = output.opening_notes(spec, out, ["folds.csv"])
        output.notify(*notes)
        plan, results = Plan(**dict(spec.model.walk_forward or {})), {}
        for name, study in studies.items():
            with spec.document.blaming("walk_forward"):
                results[name] = run_walk_forward(study, plan)
            output.notify(*results[name].notices_for(name))
    # The folds of a strategy that neither chooses nor learns say little, unless there is no other.
    telling = {
        name: result for name, result in results.items() if result.sweeps or studies[name].runner.fits
    } or results
    if as_json:
        folds = {name: export.records(result.folds.reset_index()) for name, result in results.items()}
        output.print_json(output.json_of(results, notes) | {"folds": folds})
    else:
        output.print_results(results)
        for name, result in telling.items():
            left_out = ["train_start", "train_end", "test_end", "deflated_sharpe", "pbo", "test_max_drawdown"]
            table = written(result.folds.drop(columns=left_out, errors="ignore"), fold_parameters(result), result.basis)
            output.print_table(table.rename_axis("Fold").reset_index(), result.lines, f"Folds of {name}")
    if out is not None:
        every = pd.concat({name: result.folds for name, result in results.items()}, names=["strategy"])
        files: dict[str, str | bytes] = {"spec.yaml": resolved_spec(spec)}
        files["folds.csv"] = export.as_csv(every.reset_index(allow_duplicates=True))
        sections = [part for name, result in telling.items() for part in fold_sections(result, f": {name}")]
        title = spec.model.title or "Walk-forward test"
        tested_first = telling | results  # the page opens on the first
        output.save_results(spec, out, tested_first, title=title, notes=notes, sections=sections, files=files)

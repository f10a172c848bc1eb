"""Trying many parameters of a strategy, and saying how far to trust the best."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from tapewalk.data.portfolio import Candles
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import warn
from tapewalk.research.optimize.constraints import Where
from tapewalk.research.optimize.search_space import Grid, Range
from tapewalk.research.optimize.study import OPTIONS, Study
from tapewalk.research.optimize.sweep_result import Sweep, tabulate
from tapewalk.research.optimize.trials import Objective, Window
from tapewalk.research.parallel.scheduler import Kind

__all__ = ["Range", "Sweep", "run_sweep", "sweep"]


def sweep(
    strategy: type[Strategy] | Strategy,
    candles: Candles,
    grid: Grid,
    *,
    where: Where = None,
    samples: int | None = None,
    search: Literal["grid", "optuna"] = "grid",
    seed: int = 0,
    maximize: Objective = "sharpe",
    statistics: Sequence[str] = (),
    workers: int | None = None,
    pool: Kind = None,
    client: Any = None,
    resume: bool | str | os.PathLike[str] = True,
    progress: bool | None = None,
    **settings: Any,
) -> Sweep:
    """Backtest every combination in `grid`, and return a DataFrame with a row for each, `.best` and `.verdict`.

    `grid` maps parameters or broker settings to their values: any iterable, or a `Range`. An instance in place of the
    class gives the other parameters. `settings` are those of `backtest`.

    where       keeps some combinations: "fast < slow", or a function of parameters by name
    samples     draws so many combinations at random, by `seed`; with search="optuna", Optuna chooses them
    maximize    the statistic that picks the winner ("-volatility" for the lowest), or a function of a run's `stats`
    statistics  further columns, by their names in `stats`
    workers     at most so many threads or processes; by default, one a core. `pool` insists on one kind
    client      a Dask client, or its scheduler's address, to run on instead
    resume      whether, or in which folder, to keep finished trials until the sweep is complete
    progress    whether to show a bar; by default, in a terminal or a notebook
    """
    given = locals()
    table = run_sweep(Study(strategy, candles, grid, settings | {name: given[name] for name in OPTIONS}, warn))
    for notice in table.findings.notices if table.findings else ():
        warn(notice)
    return table


def run_sweep(study: Study) -> Sweep:
    """Like a backtest, each trial is fitted on the candles before `start`, and trades the rest."""
    first = study.tester.first
    with study.running(study.count):
        trials = study.search(Window(0, first, first, study.tester.feed.length))
    return tabulate(study, trials)

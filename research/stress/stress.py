"""Running a strategy again under harder conditions, to see what its result survives."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.progress import Progress
from tapewalk.common.validation import check_whole, is_finite, is_whole
from tapewalk.data.portfolio import Candles
from tapewalk.engine.broker import COSTS, TableColumn
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import LookAheadError, SettingError, TapewalkError, warn
from tapewalk.reports.formatting import counted, number, plain, time_writer
from tapewalk.reports.metrics.edge import CONVINCING_T
from tapewalk.reports.verdict import is_implausible
from tapewalk.research.optimize.constraints import Point, constraint, describe
from tapewalk.research.optimize.parameter_binding import ParameterBinder
from tapewalk.research.optimize.search_space import Grid
from tapewalk.research.optimize.study import Study
from tapewalk.research.optimize.sweep import run_sweep
from tapewalk.research.optimize.sweep_result import Sweep
from tapewalk.research.stress.stress_result import NO_OUTCOME, Finding, Stress
from tapewalk.research.stress.what_if import Outcome, Repricer
from tapewalk.runner.result import Result

_OTHER_COSTS = ("max_fee_share", "interest", "borrow_rate")
_SHUFFLES, _COSTLY_SHUFFLES, _MOST_SHUFFLES = 200, 40, 1_000_000
_SIGNIFICANT = 0.05
_NUDGE = 0.15
_LATER_STARTS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)  # shares of the run; the first is one candle


def stress(
    strategy: type[Strategy] | Strategy,
    candles: Candles,
    grid: Grid | None = None,
    *,
    shuffles: int | None = None,
    **settings: Any,
) -> Stress:
    """Backtest a strategy, then see whether its result survives six tests.

    They are shuffled histories, fills a candle late, doubled costs, neighbouring parameters, later starts, and the
    loss of its best trades. Its `fit` runs again each time. With a `grid` the winner of a sweep is tested, and the
    whole sweep runs again on each history, cost and start. There are 200 `shuffles`, or 40 with `fit` or a grid.

    `settings` are those of `sweep` and of `backtest`; `seed` also draws the shuffles.
    """
    found = run_stress(
        Study(strategy, candles, {} if grid is None else grid, settings | {"resume": False}, warn), shuffles
    )
    for notice in found.result.notices_for(found.name):
        warn(notice)
    return found


def run_stress(study: Study, shuffles: int | None) -> Stress:
    if name := next(iter(study.runner.binder.settings), None):
        raise SettingError(f"a stress test varies the costs itself, so {name} cannot be in the grid: give it one value")
    if shuffles is None:
        shuffles = _COSTLY_SHUFFLES if study.space.names or study.runner.fits else _SHUFFLES
    check_whole("shuffles", shuffles, 0, _MOST_SHUFFLES)
    return _StressTest(study).run(shuffles)


class _StressTest:
    def __init__(self, study: Study) -> None:
        self._study, self._is_search = study, bool(study.space.names)
        self._result, self._table = self._backtest({})
        self._own, self._point = _outcome(self._result), {} if self._table is None else self._table.best

    def run(self, shuffles: int) -> Stress:
        result, table = self._result, self._table
        chosen = "" if table is None else f"the winner of {counted(len(table), 'trial')}, {describe(self._point)}"
        findings = {"as run": Finding(plain(chosen), self._own, runs=1)}
        found = Stress(type(result.strategy).__name__, result, table, findings, np.empty(0), math.nan, False)
        if math.isnan(self._own.sharpe):  # it never traded, or its returns do not vary
            return found
        repricer = Repricer(result)
        late, (thinned, left_out, trades) = repricer.late(), repricer.without_best_trades()
        findings["shuffled histories"], sharpes, chance = self._shuffled(shuffles, result)
        findings["a candle late"] = self._judged(late, "")
        findings["doubled costs"] = self._doubled_costs()
        findings["neighbouring parameters"] = self._neighbours()
        findings["other starts"] = self._other_starts(result)
        findings["without its best trades"] = self._judged(thinned, f"the best {left_out} of {trades:,} left out", 0)
        peeks = is_implausible(result.stats) and late.edge_t < max(self._own.edge_t / 3, CONVINCING_T)
        if peeks:
            vars(result)["late_sharpe"] = late.sharpe  # for views of the run
        return dataclasses.replace(found, shuffled_sharpes=sharpes, p_value=chance, probable_lookahead=peeks)

    def _backtest(self, changes: Mapping[str, Any], feed: Feed | None = None) -> tuple[Result, Sweep | None]:
        """The run with some settings changed; with a grid, the sweep and its winner."""
        study = self._study.with_settings(changes, feed)
        if not self._is_search:
            return study.tester.run(study.runner.binder.strategy({})), None
        table = run_sweep(study)
        return table.best_result, table

    def _judged(self, outcome: Outcome, detail: str, kept: float = 0.5) -> Finding:
        """`kept` is the share of the Sharpe ratio that must be left."""
        own = self._own
        is_ahead = outcome.edge_t > 0 or own.edge_t <= 0
        survives = own.has_gained and outcome.has_gained and outcome.sharpe > own.sharpe * kept and is_ahead
        return Finding(detail, outcome, bool(survives), 1)

    def _worst(self, attempts: Mapping[str, Callable[[], Result]], otherwise: str) -> Finding:
        """The worst of several runs. One that cannot be made, as with a parameter out of range, is passed over."""
        findings, errors = [], []
        shows_bar = False if self._is_search else self._study.options.progress  # a sweep shows its own
        with Progress(type(self._result.strategy).__name__, len(attempts), shows_bar) as progress:
            for name, attempt in attempts.items():
                try:
                    findings.append(self._judged(_outcome(attempt()), plain(name)))
                except LookAheadError:
                    raise
                except Exception as error:
                    cause = error if isinstance(error, TapewalkError) else repr(error)
                    errors.append(plain(f"{name} ({str(cause).splitlines()[0]})"))
                progress.advance(1)
        passed_over = f"{len(errors)} could not run, such as {errors[0]}" if errors else ""
        if not findings:
            return Finding(passed_over or otherwise)
        worst = min(findings, key=lambda found: (found.survives, np.nan_to_num(found.outcome.sharpe)))
        tally = f"{sum(bool(found.survives) for found in findings)} of {len(findings)} survive; the worst is "
        detail = "; ".join(filter(None, [tally * (len(attempts) > 1) + worst.detail, passed_over]))
        return worst._replace(detail=detail, runs=len(findings))

    def _shuffled(self, count: int, result: Result) -> tuple[Finding, np.ndarray, float]:
        """The row, each history's Sharpe ratio, and the chance that one does as well."""
        if not count:
            return Finding("none were asked for"), np.empty(0), math.nan
        figures = self._study.on_shuffled_histories(count)
        if 0 not in figures.index or len(figures) < 2:
            return Finding("it could not run on any"), np.empty(0), math.nan
        real, figures = figures["sharpe"].iloc[0], figures.iloc[1:]
        sharpes = figures["sharpe"].to_numpy()
        as_good = int((sharpes >= np.nan_to_num(real - abs(real) * 1e-9)).sum())
        chance = (as_good + 1) / (len(sharpes) + 1)
        detail = f"{as_good:,} of {len(sharpes):,} did as well (p = {number(chance, 3)}); the figures are their medians"
        if not math.isclose(real, self._own.sharpe, abs_tol=0.005):
            detail += f"; like them without detail or splits, the real history has a Sharpe of {number(real)}"
        if len(sharpes) < count:
            detail += f"; it could not run on {count - len(sharpes):,} more"
        survives: bool | None = chance <= _SIGNIFICANT and self._own.has_gained and not result.stats.edge.is_holding
        if 1 / (len(sharpes) + 1) > _SIGNIFICANT:
            detail, survives = f"{detail}; it takes 19 to tell", None
        return Finding(detail, Outcome.of(dict(figures.median()), math.nan), survives, len(sharpes)), sharpes, chance

    def _doubled_costs(self) -> Finding:
        broker = self._study.tester.broker
        costs = {name: getattr(broker, name) for name in (*COSTS, *_OTHER_COSTS)}
        changes = {name: _doubled(cost) for name, cost in costs.items() if _is_set(cost)}
        names = ", ".join(name.replace("_", " ") for name in changes)
        feed = self._study.tester.feed
        if (wider := feed.with_doubled_spreads()) is not feed:
            names = ", ".join(filter(None, [names, "spread"]))
        attempts = {f"twice the {names}": lambda: self._backtest(changes, wider)[0]} if names else {}
        return self._worst(attempts, "no costs were set, though real trading has them")

    def _neighbours(self) -> Finding:
        study = self._study
        values = self._point if self._is_search else study.runner.binder.fixed
        allows = constraint(study.options.where, study.space.names, study.runner.binder.fixed)

        def attempt(point: Point) -> Callable[[], Result]:
            return lambda: study.tester.run(ParameterBinder(study.strategy, point).strategy(point))

        attempts = {
            describe(change): attempt(self._point | change)
            for change in _nudged(values)
            if allows is None or allows(self._point | change)
        }
        return self._worst(attempts, "it has no parameter that is a number other than 0")

    def _other_starts(self, result: Result) -> Finding:
        times, length = result.stats.track.times, self._study.tester.feed.length
        rows = sorted({max(round(share * len(times)), 1) for share in _LATER_STARTS} - {len(times)})
        write = time_writer(result.times)

        def attempt(start: int) -> Callable[[], Result]:
            return lambda: self._backtest({"start": start})[0]

        return self._worst({f"from {write(times[row])}": attempt(length - len(times) + row) for row in rows}, "")


def _outcome(result: Result) -> Outcome:
    return Outcome.of(result.stats, result.stats.edge.t) if result.fill_count else NO_OUTCOME


def _nudged(values: Point) -> Iterator[Point]:
    """Each number in turn, lower and higher. A whole number moves by 1 at least, and not to 0."""
    for name, value in values.items():
        if is_finite(value) and value:
            step = max(round(abs(value) * _NUDGE), 1) if is_whole(abs(value)) else abs(value) * _NUDGE
            yield from ({name: nearby} for nearby in (value - step, value + step) if nearby)


def _is_set(cost: Any) -> bool:
    return any(map(_is_set, cost.values())) if isinstance(cost, Mapping) else isinstance(cost, pd.Series) or bool(cost)


def _doubled(cost: Any) -> Any:
    """A rebate is halved."""
    if isinstance(cost, Mapping):
        return TableColumn({name: _doubled(each) for name, each in cost.items()})
    return None if cost is None else cost * 1.25 + abs(cost) * 0.75

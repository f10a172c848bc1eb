"""Fitting and preparing a strategy for a run."""

import copy
import functools
import operator
import time
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from tapewalk.data.extra_columns import lags_used
from tapewalk.engine.attributes import CONTEXT, MISSING, Path, Restrictions, label, put, replaced, value_at
from tapewalk.engine.copying import HOOKS, mentioned_in
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import CAUSAL_PREPARES, Strategy, overrides
from tapewalk.engine.tracebacks import blame
from tapewalk.errors import LookAheadError, StrategyError
from tapewalk.runner.compare import alike
from tapewalk.runner.lookahead.containers import table_of
from tapewalk.runner.lookahead.guards import DatedDict, Refused
from tapewalk.runner.lookahead.inputs import Inputs
from tapewalk.runner.lookahead.proof.trace import trace_prepare
from tapewalk.runner.lookahead.randomness import Dice
from tapewalk.runner.lookahead.reruns import Reruns
from tapewalk.runner.lookahead.survey import FEW, Survey, rows_and_leaves
from tapewalk.runner.lookahead.verdict import CheckOutcome, from_proof, from_reruns
from tapewalk.runner.universe_ranks import feed_for_prepare

Check = bool | Literal["thorough"]
_MOST_ROWS = 0.8  # of a table, which are left after `dropna`
_NO_TRAINING = "the run has no `start` (in a spec, `split`), or one before the data begins"


@dataclass
class Prepared:
    strategy: Strategy
    series: dict[Path, Any]  # what hooks see as views that end at the present
    doubtful: set[Path]  # those of them that may be state, as long as the candles by chance, and harmless as such
    warmup: int


def _call(strategy: Strategy, hook: str, candles: pd.DataFrame) -> None:
    try:
        getattr(strategy, hook)(candles)
    except Exception as error:
        hint = f", which got no candles: {_NO_TRAINING}" if candles.empty else ""
        raise blame(error, f"in {type(strategy).__name__}.{hook}{hint}") from error


def fit(strategy: Strategy, feed: Feed, rows: slice) -> None:
    """`fit` sees these rows of the candles, and nothing later of the data that the strategy was passed."""
    learned: set[Path] = set()
    if overrides(strategy, "fit"):
        candles, given = feed.frame.iloc[rows].copy(), Survey(strategy, feed)  # a view would reach later candles
        _refuse_uncut(given, "fit")
        until = rows.indices(feed.length)[1]
        inputs = Inputs(given).until(strategy, until)
        context, adjustments = vars(strategy).setdefault(CONTEXT, {}), feed.extras.adjustments
        if adjustments is not None and adjustments.contract_offsets is not None:  # for the built-in learners' costs
            context["offsets"] = adjustments.contract_offsets[:, rows]
        with replaced(strategy, inputs):
            _call(strategy, "fit", candles)
            context.pop("offsets", None)
            for path, shorter in inputs.items():  # a mere copy gives way to the whole too
                if alike(value_at(strategy, path), shorter, exactly=True):
                    put(strategy, path, shorter)
        fitted = Survey(strategy, feed, given.values)
        made = [path for path in fitted.values if fitted.is_made(path)]
        for path in made:
            if candles.empty and _is_nan(fitted.values[path]):
                name = type(strategy).__name__
                raise StrategyError(f"{name}.fit learned NaN for {label(path)}, as it got no candles: {_NO_TRAINING}")
            _refuse_cut_short(path, fitted, [len(table) for table in inputs.values() if hasattr(table, "__len__")])
        learned = {path for path in made if _is_of_the_past(path, fitted, until)}
    vars(strategy).setdefault(CONTEXT, {})["learned"] = learned


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating | np.ndarray | pd.Series) and bool(
        np.size(value) and np.all(pd.isna(value))
    )


def _refuse_cut_short(path: Path, fitted: Survey, lengths: list[int]) -> None:
    """What `fit` works out for each row of the data that was passed in ends with the training, like that data."""
    if not lengths or (table := table_of(fitted.values[path])) is None:
        return
    if isinstance(table, list) and len(table) < FEW:
        return
    is_by_row = any(len(table) == rows or FEW <= _MOST_ROWS * rows < len(table) < rows for rows in lengths)
    if is_by_row and path[0] in mentioned_in(fitted.strategy, fitted.values, ("prepare", *HOOKS)).of_self:
        raise LookAheadError(
            f"{fitted.name(path)} ends with the training candles, as in `fit` the data that was passed in does. "
            "Keep only what is learned there, and work out a value for each candle in `prepare`"
        )


def _is_of_the_past(path: Path, fitted: Survey, until: int) -> bool:
    """Whether something that `fit` stored is state. It is not if it goes on after the training, as a file's may."""
    if path in fitted.stamps:
        return bool((Inputs(fitted).rows.get(path, np.array([until])) <= until).all())
    if path in fitted.refused and path not in fitted.closed:
        return len(table_of(fitted.values[path])) <= until or not fitted.is_read_back(path)
    return path not in fitted.series


def prepare(fitted: Strategy, feed: Feed, check: Check) -> Prepared:
    """Prepare a copy of a fitted strategy. All that its hooks can reach becomes a series, state, or refused."""
    feed = feed_for_prepare(fitted, feed, _prepare)
    strategy = copy.copy(fitted)
    if not overrides(strategy, "prepare"):
        stored, outcome = Survey(strategy, feed), CheckOutcome()
    else:
        stored, outcome = _prepare_and_check(fitted, strategy, feed, check)
    _refuse_misplaced(stored)
    context = vars(strategy).get(CONTEXT, {})
    if getattr(context.get("broker"), "funding", None) is not None and {"broker", "funding"} <= stored.in_hooks.words:
        raise LookAheadError(
            f"{stored.name(('broker',))}.funding holds later rates too, so hooks may not read it. "
            "Pass the rates as a parameter, and join them in `prepare` with `tapewalk.data.join_extra`."
        )
    limits = Restrictions(outcome.columns)
    for path, rows in stored.dicts.items():
        values = stored.values[path]
        limits.guards[path] = functools.partial(DatedDict, label(path), values, dict(zip(values, rows, strict=True)))
    for path, problem in (stored.refused | outcome.refused).items():
        message = f"{stored.name(path)} {problem}."
        if _is_surely_misused(path, stored):
            raise LookAheadError(message)
        limits.guards[path] = functools.partial(Refused, message)
    vars(strategy)[CONTEXT] = {**context, "restrictions": limits}
    series = {path: table for path, table in stored.series.items() if path not in limits.guards}
    unrelated = [path for path in series if not stored.is_made(path) or path in outcome.constants or feed.length == 1]
    return Prepared(
        strategy, series, set(filter(stored.may_be_state, unrelated)) - limits.columns.keys(), _warmup(strategy)
    )


def _prepare_and_check(fitted: Strategy, strategy: Strategy, feed: Feed, check: Check) -> tuple[Survey, CheckOutcome]:
    before = rows_and_leaves(strategy, feed)
    if not check or (check is True and getattr(strategy.prepare, "__func__", None) in CAUSAL_PREPARES):
        _prepare(strategy, feed.head(feed.length))
        return Survey(strategy, feed, before), CheckOutcome()
    given = Survey(fitted, feed)
    _refuse_misplaced(given)
    _refuse_uncut(given, "prepare")
    trace = trace_prepare(given)
    with lags_used() as lags:
        if trace is not None:
            _prepare(strategy, feed.head(feed.length))
            stored = Survey(strategy, feed, before)
            if (outcome := from_proof(trace, stored)) is not None and check is True:
                return stored, outcome
            dice, seconds = Dice(), 0.0
        else:
            dice, began, outcome = Dice(), time.process_time(), None
            with dice.thrown():
                _prepare(strategy, feed.head(feed.length))
            seconds, stored = time.process_time() - began, Survey(strategy, feed, before)
    for path, problem in stored.refused.items():
        if stored.is_made(path) and path not in stored.closed:
            raise LookAheadError(f"{stored.name(path)} {problem}.")
    # Whatever is known at the first decision is no secret to any.
    first = int(feed.ticks.searchsorted(vars(strategy).get(CONTEXT, {}).get("tick", feed.ticks[0])))
    floor = max(first, _warmup(strategy))
    reruns = Reruns(given, stored, feed.frame, _prepare, dice, Inputs(given, lags))
    found = from_reruns(reruns, floor, check == "thorough", seconds)
    if outcome is not None:
        for path, columns in outcome.columns.items():
            found.columns[path] = found.columns.get(path, {}) | columns
    return stored, found


def _prepare(strategy: Strategy, candles: pd.DataFrame) -> None:
    """What `prepare` sets on the class can be reached from `self` too, so it becomes the strategy's own."""
    shared = dict(vars(type(strategy)))
    _call(strategy, "prepare", candles)
    for name, value in vars(type(strategy)).items():
        if value is not shared.get(name, MISSING) and name[:2] != "__":
            vars(strategy)[name] = value


def _refuse_misplaced(survey: Survey) -> None:
    """Rows without times are matched by position, which fails once the candles' rows have been dropped or sorted."""
    for path in survey.bare(survey.series) if survey.feed.reordered else ():
        if not survey.is_made(path) and not survey.may_be_state(path):
            raise LookAheadError(
                f"{survey.name(path)} has no times, and rows of the candles were dropped or sorted as they were "
                "checked, so its rows may not be theirs. Pass a Series with its times as the index."
            )


def _refuse_uncut(given: Survey, method: str) -> None:
    """Refused data without times cannot be made to end with the candles, so `fit` and `prepare` may not use it."""
    for path, problem in given.refused.items():
        if path not in given.stamps and path[0] in mentioned_in(given.strategy, given.values, (method,)).words:
            raise LookAheadError(f"{given.name(path)} {problem}.")


def _is_surely_misused(path: Path, stored: Survey) -> bool:
    """Whether to raise before the run. Otherwise an attribute that only `fit` or `prepare` needs is no obstacle."""
    may_be_needed = any(overrides(stored.strategy, method) for method in ("fit", "prepare"))
    if path in stored.refused and path not in stored.closed and (stored.is_made(path) or not may_be_needed):
        return True
    return len(path) == 1 and path[0] in stored.in_hooks.of_self


def _warmup(strategy: Strategy) -> int:
    warmup: Any = strategy.warmup
    if not hasattr(warmup, "__index__") or warmup < 0:
        raise StrategyError(f"{type(strategy).__name__}.warmup must be a whole number of candles, not {warmup!r}")
    return min(operator.index(warmup), 2**62)

"""Fitting and preparing a strategy for a run."""

import copy
import operator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from tapewalk.engine.attributes import (
    Path,
    follows_the_candles,
    is_time_indexed,
    label,
    leaves,
    length_of,
    wrong_length,
)
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import Strategy, overrides
from tapewalk.engine.tracebacks import blame
from tapewalk.errors import StrategyError
from tapewalk.runner.lookahead.causal_proof import prove_causal
from tapewalk.runner.lookahead.check import LookAheadCheck

Check = bool | Literal["thorough"]
_FEWEST_TO_JUDGE_BY_LENGTH = 1000
_NO_TRAINING = "the run has no `start` (in a spec, `split`), or one before the data begins"


@dataclass
class Prepared:
    strategy: Strategy
    series: dict[Path, Any]  # what hooks see as views that end at the present
    doubtful: set[Path]  # those of them whose length may match the candles' by chance
    warmup: int


def _call(strategy: Strategy, hook: str, candles: pd.DataFrame) -> None:
    try:
        getattr(strategy, hook)(candles)
    except Exception as error:
        hint = f", which got no candles: {_NO_TRAINING}" if candles.empty else ""
        raise blame(error, f"in {type(strategy).__name__}.{hook}{hint}") from error


def fit(strategy: Strategy, feed: Feed, rows: slice) -> None:
    if overrides(strategy, "fit"):
        candles, given = feed.frame.iloc[rows].copy(), leaves(strategy)  # a view would keep later candles within reach
        _call(strategy, "fit", candles)
        for path, value in leaves(strategy).items() if candles.empty else ():
            if value is not given.get(path) and _is_nan(value):
                name = type(strategy).__name__
                raise StrategyError(f"{name}.fit learned NaN for {label(path)}, as it got no candles: {_NO_TRAINING}")


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating | np.ndarray | pd.Series) and bool(
        np.size(value) and np.all(pd.isna(value))
    )


def prepare(fitted: Strategy, feed: Feed, check: Check) -> Prepared:
    """Prepare a copy of a fitted strategy, and find its series."""
    strategy = copy.copy(fitted)
    given = stored = leaves(strategy)
    prepares = overrides(strategy, "prepare")
    constants = prove_causal(fitted, feed) if prepares and check is True else None
    if prepares:
        _call(strategy, "prepare", feed.head(feed.length))
        stored = leaves(strategy)

    series, doubtful = {}, set()
    for path, value in stored.items():
        rows, is_new = length_of(value), given.get(path) is not value
        if rows is None:
            continue
        if is_time_indexed(value):
            if follows_the_candles(value, feed):
                series[path] = value
            elif is_new:
                raise wrong_length(path, rows, feed)
        elif rows in (feed.length, feed.uncut):  # what was passed in is as long as the candles were before `end`
            series[path] = value
            if not is_new or feed.length == 1 or path[0] in (constants or ()):
                doubtful.add(path)
        elif is_new and not check and _FEWEST_TO_JUDGE_BY_LENGTH <= feed.length // 2 < rows < 2 * feed.length:
            raise wrong_length(path, rows, feed)
    # A proof is of no use if a series lost its one row per candle, as the cumulative sum of a table's array does.
    is_proven = constants is not None and all(
        path in series or path[0] in constants or length_of(value) is None for path, value in stored.items()
    )
    if check and prepares and not is_proven:
        checker = LookAheadCheck(fitted, stored, set(series), feed)
        checker.run(thorough=check == "thorough")
        doubtful |= {path for path in checker.fixed_length if not is_time_indexed(series[path])}
    return Prepared(strategy, series, doubtful, _warmup(strategy))


def _warmup(strategy: Strategy) -> int:
    warmup: Any = strategy.warmup
    if not hasattr(warmup, "__index__") or warmup < 0:
        raise StrategyError(f"{type(strategy).__name__}.warmup must be a whole number of candles, not {warmup!r}")
    return min(operator.index(warmup), 2**62)

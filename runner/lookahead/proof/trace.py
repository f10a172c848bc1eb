"""Running `prepare` on stand-ins, which saves running it again on the candles.

A stand-in holds no data, only how many candles ahead its rows may depend on. It allows the operations for which that is
known; any other use ends the proof.
"""

import functools
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.data import FIELDS
from tapewalk.engine.attributes import KIND, MISSING, TABLES, Alias, Path, is_plain, leaves, put, value_at
from tapewalk.engine.copying import class_state, copy_for, is_model, mentioned_in
from tapewalk.runner.compare import WITHOUT_DATA, alike
from tapewalk.runner.lookahead.containers import holds
from tapewalk.runner.lookahead.differences import WHOLE, Place
from tapewalk.runner.lookahead.proof.frames import TracedFrame
from tapewalk.runner.lookahead.proof.libraries import Passed
from tapewalk.runner.lookahead.proof.models import Model, predicts_by_row
from tapewalk.runner.lookahead.proof.rebinding import Rebinder
from tapewalk.runner.lookahead.proof.stand_in import Opaque, Proof, RowSet, Unproven, is_stand_in
from tapewalk.runner.lookahead.proof.values import Listed, Values
from tapewalk.runner.lookahead.survey import Survey, follows_the_candles

_KEPT_AS_THEY_ARE = (*TABLES, list, tuple, dict, set, frozenset, range, type, Alias, np.ufunc, functools.partial)


class Trace(NamedTuple):
    """The leaves that `prepare` left on a copy, and the stand-ins that it found there."""

    values: dict[Path, Any]
    passed: dict[Path, Any]


class Proven(NamedTuple):
    ahead: dict[Place, int]  # what looks ahead, and by how many candles
    constants: set[Path]  # series that do not come from the candles


def trace_prepare(given: Survey) -> Trace | None:
    """None if `prepare` does anything that is not known."""
    # A library may reject a stand-in with an error of its own, which `except` would turn into another path.
    if mentioned_in(given.strategy, given.values, ("prepare",)).catches_errors:
        return None
    caches = [(value, value.copy()) for value in class_state(type(given.strategy)).values() if type(value) is dict]
    proof, twin = Proof(), copy_for(given.strategy, ("prepare",))
    rebinder = Rebinder(proof)
    try:
        passed = _put_stand_ins(twin, given, proof.rows, rebinder)
        holders = [twin, *(value_at(twin, path[:-1]) for path in given.values if path[-1] is KIND)]
        methods = [(vars(holder), rebinder.methods(holder)) for holder in holders if hasattr(holder, "__dict__")]
        for attributes, own in methods:
            attributes.update(own)
        twin.prepare(_candles(given.feed.frame, proof.rows, given.feed.is_portfolio))  # type: ignore[arg-type]
        for attributes, own in methods:
            for name, method in own.items():
                if attributes.get(name) is method:
                    del attributes[name]
        values = leaves(twin, lambda path, value: path in passed or path in given.dicts)
        closed = (value for value in values.values() if not (is_plain(type(value)) or is_stand_in(value)))
        is_hidden = any(holds(value, is_stand_in, twin) for value in closed)
    except (Unproven, Exception):
        return None
    finally:
        proof.is_over = True
        for cache, before in caches:
            cache.clear()
            cache.update(before)
    return None if proof.has_failed or is_hidden else Trace(values, passed)


def _frame(names: Iterable[Any], rows: RowSet) -> TracedFrame:
    return TracedFrame(rows, {name: Values(rows, 0) for name in names})


def _candles(real: pd.DataFrame, rows: RowSet, is_portfolio: bool) -> TracedFrame:
    if not is_portfolio:
        return _frame(FIELDS if len(real.columns) == len(FIELDS) else real.columns.tolist(), rows)
    assets = real.columns.unique(1)
    return TracedFrame(
        rows, {name: Values(rows, 0, 2, columns=assets) for name in real.columns.unique(0)}, real.columns
    )


def _put_stand_ins(twin: Any, given: Survey, rows: RowSet, rebinder: Rebinder) -> dict[Path, Any]:
    """Replace the data and the closed objects that a strategy holds."""
    passed: dict[Path, Any] = {}
    for path, value in given.values.items():
        if is_plain(type(value)) or path[-1] is KIND:
            continue
        if path in given.series or path in given.stamps or path in given.refused:
            passed[path] = _for_data(path, value, given, rows)
        elif is_model(value) and predicts_by_row(value):
            passed[path] = Model(rows, _real=value)
        elif type(value) is types.FunctionType or (callable(value) and rebinder.swapped(value) is not value):
            put(twin, path, rebinder.swapped(value))
        elif isinstance(value, WITHOUT_DATA) or not isinstance(value, (*_KEPT_AS_THEY_ARE, types.MethodType)):
            passed[path] = Opaque(rows)
    for path, value in passed.items():
        put(twin, path, value)
    return passed


def _for_data(path: Path, value: Any, given: Survey, rows: RowSet) -> Opaque:
    feed, kind = given.feed, type(value)
    if path in given.series and kind in (pd.Series, pd.DataFrame, np.ndarray) and len(value) == feed.length:
        if kind is np.ndarray:
            return Values(rows, 0, value.ndim, "numpy") if value.ndim <= 2 and not value.dtype.names else Opaque(rows)
        if follows_the_candles(value.index, feed, feed.length) and value.index.tz is not None:
            if kind is pd.Series:
                return Values(rows, 0)
            if feed.is_portfolio and {*value.columns} <= {*feed.names}:
                return Values(rows, 0, 2, columns=value.columns)
            if value.columns.is_unique and not isinstance(value.columns, pd.MultiIndex):
                return _frame(value.columns.tolist(), rows)
    return Opaque(rows) if path in given.foreseeing else Passed(rows, _real=value)  # their lag may be too short


def proven(trace: Trace, stored: Survey) -> Proven | None:
    """What a trace shows, if the real `prepare` stored what the trace did: series of its shapes, the same constants."""
    if trace.values.keys() != stored.values.keys():
        return None
    found = Proven({}, set())
    for path, traced in trace.values.items():
        real, kind = stored.values[path], type(traced)
        if kind is Listed:
            traced, kind = traced._of, Values
        if kind is Values or kind is TracedFrame:
            if not _is_series_like(path, traced, stored):
                return None
            for name, column in traced._table.items() if kind is TracedFrame else [(WHOLE, traced)]:
                if column._lead > 0:
                    if kind is TracedFrame and column._ndim > 1:  # its columns are not these names
                        return None
                    found.ahead[Place(path, name)] = int(column._lead)
        elif is_stand_in(traced):
            if not any(traced is each for each in trace.passed.values()):
                return None
        elif real is traced or callable(real) or alike(real, traced, exactly=True):
            found.constants.add(path)
        else:
            return None
    return found


def _is_series_like(path: Path, traced: Any, stored: Survey) -> bool:
    real = stored.series.get(path, MISSING)
    if real is MISSING or traced._rows.all is not traced._rows.proof.rows:
        return False
    if path in stored.stamps and not isinstance(stored.values[path].index, pd.DatetimeIndex):
        return False
    if type(traced) is TracedFrame:
        return isinstance(real, pd.DataFrame) and (traced._is_of_assets() or real.columns.tolist() == [*traced._table])
    if isinstance(real, list):
        return bool(np.ndim(real[0]) + 1 == traced._ndim)
    # A row as long as the candles may hold them all, as after adding a column of one width to a series.
    return bool(real.ndim == traced._ndim and (real.ndim == 1 or real.shape[1] != len(real)))

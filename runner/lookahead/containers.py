"""Recognising data, whichever library holds it, and the times that it carries."""

import array
import gc
import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.user_code import closure_of
from tapewalk.data.readers.known_times import is_publication, names_a_publication, with_last_days
from tapewalk.engine.alignment import as_times, is_time, times_of
from tapewalk.engine.attributes import SEQUENCES, TABLES, is_plain
from tapewalk.engine.copying import is_model
from tapewalk.runner.compare import WITHOUT_DATA, differing, numbers_or_objects
from tapewalk.runner.lookahead.written_times import (
    Stamps,
    are_periods,
    is_meant_for_times,
    names_a_time,
    periods_in_columns,
    read_times,
    time_names,
    varies,
)

_MOST_OBJECTS = 20_000  # that are looked at inside one


def table_of(value: Any) -> Any:
    """A list, an array, a Series or a DataFrame with the rows of a value; None if it has no rows."""
    if isinstance(value, pd.Series | pd.DataFrame | list):
        return value
    if isinstance(value, TABLES):
        return None if not value.ndim else pd.DataFrame(value) if getattr(value.dtype, "names", None) else value
    if isinstance(value, SEQUENCES):
        return list(value)
    if isinstance(value, array.array | memoryview):
        return np.asarray(value)
    kind = type(value)
    if is_plain(kind) or kind.__module__.startswith("tapewalk."):
        return None
    try:
        if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):  # a lazy frame
            return value.collect().to_pandas()
        if hasattr(kind, "to_pandas"):  # Polars, Arrow and xarray
            return table_of(value.to_pandas())
        if hasattr(kind, "__array__") or hasattr(kind, "toarray"):  # tensors, and sparse matrices
            return table_of(value.toarray() if hasattr(kind, "toarray") else np.asarray(value))
    except Exception:  # it stays closed, and `holds` looks inside
        pass
    return None


def is_dated_dict(value: Any) -> bool:
    """A dict of values by date or time. One with a single value throughout is a calendar."""
    if not issubclass(type(value), dict) or not value or not (names_a_time(next(iter(value))) or are_periods(value)):
        return False
    return varies(value.values())


def stamps_of(table: Any, in_columns: bool = True) -> Stamps | None:
    """The time of each row: from the index, a level of it, or a column of times beside others; or when it was filed.

    Raises LookAheadError if something is meant for them and cannot be read.
    """
    if not isinstance(table, pd.Series | pd.DataFrame):
        return None
    stamps = _own_stamps(table, in_columns)
    if stamps is None or not in_columns or not isinstance(table, pd.DataFrame):
        return stamps
    for place in [place for place, name in enumerate(table.columns) if names_a_publication(name)]:
        column = pd.Index(table.iloc[:, place])
        if is_meant_for_times(column.dropna()) and isinstance(later := read_times(column), pd.DatetimeIndex):
            ends = stamps.end_time if isinstance(stamps, pd.PeriodIndex) else stamps
            stamps = later if is_publication(later, ends) else stamps
    return stamps


def _own_stamps(table: pd.Series | pd.DataFrame, in_columns: bool) -> Stamps | None:
    if isinstance(table.index, pd.IntervalIndex) and (ends := as_times(table.index.right)) is not None:
        return ends
    if (stamps := times_of(with_last_days(table))) is not None:
        return stamps
    places = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    if isinstance(table, pd.DataFrame) and in_columns and table.shape[1] > 1:
        typed = [place for place, kind in enumerate(table.dtypes) if kind.kind == "M"]
        places += [pd.Index(table.iloc[:, place]) for place in time_names(table.columns) + typed * (len(typed) == 1)]
    for labels in places:
        if (stamps := as_times(labels)) is not None:
            return stamps
    if table.index.nlevels > 1 and len(table) and names_a_time(table.index[0]):  # by year and month, say
        return read_times(table.index)
    for labels in filter(is_meant_for_times, places):
        return read_times(labels)
    return periods_in_columns(table) if isinstance(table, pd.DataFrame) and in_columns else None


def are_times(table: Any) -> bool:
    """Whether rows are nothing but dates, as those of a calendar are, which is known in advance."""
    values = numbers_or_objects(table[:1] if isinstance(table, list) else table)
    return values.ndim == 1 and len(values) > 0 and is_time(values[0])


def is_constant(table: Any) -> bool:
    values = numbers_or_objects(table)
    return not values.size or not differing(values, np.broadcast_to(values[:1], values.shape)).any()


def is_without_prices(table: Any) -> bool:
    """Whether rows without times cannot hold anything of the market: they are dates, all equal, or evenly spaced."""
    if are_times(table) or is_constant(table):
        return True
    values = numbers_or_objects(table)
    if values.dtype.kind not in "iuf" or len(values) < 3:
        return False
    steps = np.diff(values.astype(float), axis=0)
    return bool(np.allclose(steps, steps[0], rtol=1e-9, atol=0))


def chosen_rows(value: Any, keep: Any) -> Any:
    """The value, in its own kind of container, with only the rows that are marked."""
    if keep.all():
        return value
    if isinstance(value, dict):
        return {key: item for (key, item), kept in zip(value.items(), keep, strict=True) if kept}
    if isinstance(value, SEQUENCES):
        rows = [*itertools.compress(value, keep)]
        return tuple(rows) if isinstance(value, tuple) else type(value)(rows)
    count = int(keep.sum())
    if keep[:count].all():
        return value.iloc[:count] if isinstance(value, pd.Series | pd.DataFrame) else value[:count]
    return value[keep] if isinstance(value, TABLES) or not hasattr(value, "filter") else value.filter(keep)


def holds(value: Any, is_sought: Callable[[Any], bool], but: Any) -> bool:
    """Whether something lies inside a closed object, a closure or an iterator; also if there is too much to tell.

    Models, classes, modules and `but` are not entered.
    """
    pending, seen = [value], {id(value), id(but)}
    for item in pending:
        kind: type = type(item)
        if is_plain(kind):
            continue
        if is_sought(item) or len(pending) > _MOST_OBJECTS:
            return True
        if issubclass(kind, (type, types.ModuleType, types.CodeType, *TABLES, *WITHOUT_DATA)) or is_model(item):
            continue
        if kind is types.FunctionType:
            inside = [item.__defaults__, item.__kwdefaults__, *closure_of(item)]
        elif "__wrapped__" in getattr(item, "__dict__", ()):  # a compiled or cached function
            inside = [item.__wrapped__]
        else:
            inside = gc.get_referents(item)
        new = {id(each): each for each in inside if id(each) not in seen and not is_plain(type(each))}
        seen.update(new)
        pending += new.values()
    return False

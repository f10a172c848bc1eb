"""Functions of NumPy, pandas and Tapewalk that are known to be causal."""

import functools
import sys
from typing import Any

import pandas as pd

from tapewalk.engine.attributes import is_plain
from tapewalk.runner.lookahead.proof.frames import TracedFrame, as_table, cell_by_cell
from tapewalk.runner.lookahead.proof.stand_in import (
    NO_PRICES,
    Length,
    Opaque,
    RowSet,
    Rule,
    is_constant,
    is_numeric_type,
    is_stand_in,
)
from tapewalk.runner.lookahead.proof.ta_lib import ta_lib_rule
from tapewalk.runner.lookahead.proof.values import Values, is_down, merged


def _method(name: str) -> Rule:
    """A function that does what the method of this name does."""

    def rule(some: Opaque, first: Any, *values: Any, **named: Any) -> Any:
        some._require(type(first) in (Values, TracedFrame))
        return getattr(first, name)(*values, **named)

    return rule


def _across(name: str) -> Rule:
    def rule(some: Opaque, first: Any, *values: Any, **named: Any) -> Any:
        if type(first) in (list, tuple):  # of several series
            some._require(is_down(values[0] if values else named.pop("axis", None), False) and not named)
            return cell_by_cell(some, *first)._but(kind="other")
        return (
            as_table(first)
            ._across(name, *values, **named)
            ._but(kind="numpy" if as_table(first)._kind == "numpy" else "other")
        )

    return rule


def _where(some: Opaque, condition: Any, chosen: Any, otherwise: Any, /) -> Values:
    return cell_by_cell(some, condition, chosen, otherwise)


def _select(some: Opaque, condlist: Any, choicelist: Any, default: Any = 0) -> Values:
    some._require(type(condlist) in (list, tuple) and type(choicelist) in (list, tuple))
    return cell_by_cell(some, *condlist, *choicelist, default)


def _array(some: Opaque, values: Any, dtype: Any = None, *, copy: Any = None) -> Values:
    some._require(type(values) in (Values, TracedFrame))
    return as_table(values)._do_to_numpy(dtype, bool(copy))  # type: ignore[no-any-return]


def _filled(some: Opaque, shape: Any, *values: Any, **named: Any) -> Values:
    """`np.zeros(len(x))`, `np.full_like(x, 1)` and the like."""
    some._require(named.keys() <= {"dtype", "fill_value"})
    some._require(all(is_plain(type(each)) or is_numeric_type(each) for each in (*values, *named.values())))
    if type(shape) is Values:
        return Values(shape._rows, NO_PRICES, shape._ndim, "numpy")
    sizes = shape if type(shape) is tuple else (shape,)
    some._require(
        type(sizes[0]) is Length and len(sizes) <= 2 and all(type(size) in (int, Opaque) for size in sizes[1:])
    )
    return Values(sizes[0]._rows, NO_PRICES, len(sizes), "numpy")


def _column_stack(some: Opaque, parts: Any) -> Values:
    some._require(type(parts) in (list, tuple))
    table = merged(map(as_table, parts), some)
    some._require(all(as_table(part)._rows is table._rows for part in parts))
    return table._but(kind="numpy")


def _np_diff(some: Opaque, values: Any, *, prepend: Any, axis: int = -1) -> Values:
    some._require(is_plain(type(prepend)) and type(values) is Values and (values._ndim == 1 or axis == 0))
    return values._but(kind="numpy", columns=None)  # type: ignore[no-any-return]


def _rows_of(some: Opaque, index: Any) -> RowSet:
    some._require(type(index) is Values and index._kind == "times")
    return index._rows  # type: ignore[no-any-return]


def _series(some: Opaque, data: Any = None, index: Any = None, dtype: Any = None, name: Any = None) -> Values:
    some._require((dtype is None or is_numeric_type(dtype)) and is_plain(type(name)))
    if index is not None:
        return TracedFrame(_rows_of(some, index), {})._column_from(data)._as_mask(False)
    some._require(type(data) is Values and data._ndim == 1)
    if data._kind == "pandas":
        return data._but()  # type: ignore[no-any-return]
    some._require(data._rows is data._rows.all)  # it is labelled by position
    return data._but(kind="pandas")  # type: ignore[no-any-return]


def _data_frame(some: Opaque, data: Any = None, index: Any = None, columns: Any = None) -> Any:
    if type(data) is TracedFrame and index is None and columns is None:
        return data._do_copy()
    if type(data) is dict or (data is None and columns is None):
        some._require(columns is None)
        first = next((each for each in (data or {}).values() if type(each) is Values), None)
        rows = _rows_of(some, index) if index is not None or first is None else first._rows
        if index is None:
            some._require(rows is rows.all or first._kind == "pandas")  # type: ignore[union-attr]
            some._require(all(type(each) is not Values or each._rows is rows for each in (data or {}).values()))
        frame = TracedFrame(rows, {})
        for name, value in (data or {}).items():
            frame[name] = value
        return frame
    rows = _rows_of(some, index)
    some._require(type(columns) is pd.Index or is_constant(columns))
    if is_plain(type(data)):
        return Values(rows, NO_PRICES, 2, columns=pd.Index(columns))
    some._require(type(data) is Values and data._rows is rows and data._kind != "pandas" and data._lead <= 0)
    return data._but(ndim=2, kind="pandas", columns=None if columns is None else pd.Index(columns))


def _concat(some: Opaque, objs: Any, *, axis: Any = 0, keys: Any = None, sort: bool = False) -> Any:
    some._require(not is_down(axis, True) and type(objs) in (list, tuple, dict))
    named = objs if type(objs) is dict else None if keys is None else dict(zip(keys, objs, strict=True))
    if named is not None:
        return _data_frame(some, named)
    if all(type(each) is TracedFrame for each in objs):
        return functools.reduce(TracedFrame._do_join, objs)
    table = merged(map(as_table, objs), some)
    some._require(table._lead <= 0 and all(as_table(each)._kind == "pandas" for each in objs))
    return table


def _slower(some: Opaque, candles: Any, interval: Any, compute: Any = None) -> Any:
    some._require(type(candles) is TracedFrame and is_plain(type(interval)) and candles._merged()._lead <= 0)
    some._require(candles._rows is candles._rows.all)
    slow = RowSet(some._rows.proof)

    def spread(result: Any) -> Any:
        if issubclass(type(result), tuple):
            parts = [*map(spread, result)]
            return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
        some._require(type(result) in (Values, TracedFrame) and result._rows.all is slow)
        if type(result) is TracedFrame:
            table = {name: spread(column) for name, column in result._table.items()}
            return TracedFrame(candles._rows, table, result._labels)
        return Values(candles._rows, 0, result._ndim, columns=result._columns)

    table = {name: column._but(rows=slow, lead=0) for name, column in candles._table.items()}
    frame = TracedFrame(slow, table, candles._labels)
    return spread(frame if compute is None else compute(frame))


class Passed(Opaque):
    """Data with times of its own that was passed to the strategy. It may only be joined, with a delay."""


def _join_extra(some: Opaque, candles: Any, values: Any, *, lag: Any) -> TracedFrame:
    real = values._real if type(values) is Passed else values
    some._require(type(candles) is TracedFrame and type(real) in (pd.Series, pd.DataFrame) and is_plain(type(lag)))
    names = real.columns if real.ndim == 2 else [real.name or "extra"]
    return candles._do_join(TracedFrame(candles._rows, {name: Values(candles._rows, 0) for name in names}))  # type: ignore[no-any-return]


def _vwap(some: Opaque, *values: Any, **named: Any) -> Any:
    return as_table(values[0]).outputs((*values, *named.values()), 1)[0]


def _length(some: Opaque, value: Any) -> Length:
    some._require(type(value) in (Values, TracedFrame))
    return Length(value._rows)


_NUMPY: dict[str, Rule] = {
    **dict.fromkeys(("zeros", "ones", "full", "empty", "zeros_like", "ones_like", "full_like", "empty_like"), _filled),
    **dict.fromkeys(("asarray", "ascontiguousarray"), _array),
    **dict.fromkeys(("nan_to_num", "isclose"), cell_by_cell),
    **{name: _method(name) for name in ("clip", "round", "cumsum", "cumprod", "dot", "ravel", "squeeze")},
    **{f"{nan}{name}": _across(name) for nan in ("", "nan") for name in ("sum", "mean", "std", "min", "max", "median")},
    **{name: _across(name) for name in ("argsort", "sort", "any", "all", "argmax", "argmin")},
    **{"where": _where, "select": _select, "column_stack": _column_stack, "diff": _np_diff},
    "arange": lambda some, stop, /: _filled(some, stop),
    "array": functools.partial(_array, copy=True),
}
_RULES: dict[str, dict[str, Rule]] = {
    "numpy": _NUMPY,
    "pandas": {
        **{"Series": _series, "DataFrame": _data_frame, "concat": _concat},
        **{name: _method(name) for name in ("isna", "notna", "isnull", "notnull")},
    },
    "tapewalk": {"slower": _slower, "join_extra": _join_extra, "vwap": _vwap},
    "builtins": {"len": _length, "print": lambda *_, **__: None, "type": lambda some, *_: some._refuse()},
}


def rule_for(function: Any) -> Rule | None:
    """What to do in place of a function, when it is given stand-ins."""
    if (of_ta_lib := ta_lib_rule(function)) is not None:
        return of_ta_lib
    home, name = str(getattr(function, "__module__", "")).partition(".")[0], getattr(function, "__name__", "")
    rule = _RULES.get(home, {}).get(name)
    return rule if home == "tapewalk" or (rule and getattr(sys.modules[home], name) is function) else None


def stand_in_among(values: Any) -> Opaque | None:
    for value in values:
        kind = type(value)
        inside = value.values() if kind is dict else value if kind in (list, tuple) else ()
        if (found := value if is_stand_in(value) else stand_in_among(inside)) is not None:
            return found
    return None


def _array_function(self: Opaque, function: Any, _: Any, values: Any, named: Any) -> Any:
    """NumPy hands these over itself, also from code in which names were not replaced."""
    rule = rule_for(function)
    return self._refuse() if rule is None else rule(self, *values, **named)


Values.__array_function__ = TracedFrame.__array_function__ = _array_function  # type: ignore[attr-defined]

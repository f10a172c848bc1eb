"""The stand-in for a DataFrame with named columns, each of which has its own lead."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from tapewalk.engine.attributes import is_plain
from tapewalk.runner.lookahead.guards import OPERATORS
from tapewalk.runner.lookahead.proof.stand_in import IN_PLACE, NO_PRICES, Length, Opaque, RowSet, is_constant, is_pure
from tapewalk.runner.lookahead.proof.values import ACROSS, Values, is_down, is_everything, merged

_BY_COLUMN = frozenset(
    {
        *("shift", "diff", "pct_change", "cumsum", "cumprod", "cummax", "cummin", "ffill", "fillna", "replace"),
        *("abs", "round", "clip", "astype", "isna", "notna", "isnull", "notnull", "infer_objects"),
    }
)
_WITH_A_SERIES = frozenset({"add", "sub", "subtract", "mul", "multiply", "div", "divide", "lt", "le", "gt", "ge"})


class TracedFrame(Opaque):
    """For a portfolio's candles, each "column" is a field: a table of assets. `labels` are then the real columns."""

    _table: dict[Any, Values]
    _labels: pd.Index | None

    def __init__(self, rows: RowSet, table: dict[Any, Values], labels: pd.Index | None = None) -> None:
        vars(self).update(_rows=rows, _table=table, _labels=labels)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return pd.DataFrame

    def _by_column(self, change: Callable[[Values], Values]) -> "TracedFrame":
        table = {name: change(column._do_copy()) for name, column in self._table.items()}
        return self._from(table, self._labels)

    def _from(self, table: dict[Any, Any], labels: pd.Index | None) -> "TracedFrame":
        rows = next(iter(table.values()))._rows
        self._require(all(type(each) is Values and each._rows is rows for each in table.values()))
        return TracedFrame(rows, table, labels)

    def _on(self, rows: RowSet) -> "TracedFrame":
        table = {name: column._but(rows=rows)._as_mask(column._is_mask()) for name, column in self._table.items()}
        return TracedFrame(rows, table, self._labels)

    def _merged(self) -> Values:
        return merged(self._table, self)

    def _names(self, names: Any) -> list[Any]:
        found = names.tolist() if type(names) is pd.Index else names if type(names) is list else [names]
        self._require(all(type(name) in (str, int) for name in found) and len(set(found)) == len(found))
        return found

    def _finish(self, result: "TracedFrame", inplace: bool) -> "TracedFrame | None":
        if not inplace:
            return result
        self._require(result._rows.all is self._rows.all)
        self._require(all(column._lead <= 0 for column in result._table.values()) or not self._rows.proof.has_views)
        self._rows.proof.note_write()
        vars(self).update(vars(result))
        return None

    def _column_from(self, value: Any) -> Values:
        if is_plain(type(value)):
            return Values(self._rows, NO_PRICES)._as_mask(type(value) is bool)
        self._require(type(value) is Values and value._ndim == 1)
        is_in_place = value._rows is self._rows
        self._require(is_in_place or (value._kind == "pandas" and value._rows.all is self._rows.all))
        return Values(self._rows, value._lead)._as_mask(is_in_place and value._is_mask())

    def __getitem__(self, key: Any) -> Any:
        if type(key) is Values:
            self._require(key._ndim == 1)
            return self._on(self._do_index.to_series()[key]._rows)
        if type(key) in (list, pd.Index):
            return TracedFrame(self._rows, {name: self[name] for name in self._names(key)})
        if type(key) is tuple and self._labels is not None and len(key) == 2:
            return self[key[0]][key[1]]
        self._require(type(key) in (str, int) and key in self._table)
        return self._table[key]._do_copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require(not self._is_of_assets())
        names = self._names(key)
        if type(value) is TracedFrame:
            parts = list(value._table.values())
        elif type(key) is list and type(value) is Values:
            self._require(value._lead <= 0)
            parts = [value._but(ndim=1)] * len(names)
        else:
            parts = [value] * len(names)
        self._table.update(zip(names, map(self._column_from, parts), strict=True))

    def __delitem__(self, name: Any) -> None:
        self._do_drop(columns=name, inplace=True)

    def __contains__(self, name: Any) -> bool:
        return self._names(name)[0] in self._table

    def __iter__(self) -> Any:
        return iter(self._do_columns)

    def _is_of_assets(self) -> bool:
        return any(column._ndim > 1 for column in self._table.values())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            self._refuse()
        if name in self._table and not hasattr(pd.DataFrame, name):
            return self._table[name]._do_copy()
        if name in _BY_COLUMN or name in _WITH_A_SERIES:
            return functools.partial(self._each_column, name)
        if name in (*ACROSS, "rank", "to_numpy", "values", "dot"):
            return getattr(self._merged(), name)
        if name in ("rolling", "ewm", "expanding", "groupby", "resample"):
            return functools.partial(self._grouped, name)
        return getattr(self, f"_do_{name}") if hasattr(TracedFrame, f"_do_{name}") else self._refuse()

    def _each_column(self, name: str, *values: Any, inplace: bool = False, **named: Any) -> "TracedFrame | None":
        self._require(name in _BY_COLUMN or is_down(named.get("axis"), False) or is_constant(values))
        self._require("axis" not in named or is_down(named["axis"], False))
        return self._finish(self._by_column(lambda column: getattr(column, name)(*values, **named)), inplace)

    def _grouped(self, name: str, *values: Any, **named: Any) -> "ByColumn":
        if name == "groupby" and values:
            keys = values[0] if type(values[0]) is list else [values[0]]
            values = ([self[key] if type(key) is str else key for key in keys], *values[1:])
        return ByColumn(self._rows, _of=self, _start=lambda column: getattr(column, name)(*values, **named))

    def __array_ufunc__(self, function: Any, how: str, *operands: Any, **options: Any) -> "TracedFrame":
        self._require(how == "__call__" and not options and not function.signature)
        return self._operate(*(each for each in operands if each is not self))

    def _operate(self, *others: Any) -> "TracedFrame":
        if others and type(others[0]) is TracedFrame:
            self._require(others[0]._table.keys() == self._table.keys() and others[0]._rows is self._rows)
            return TracedFrame(
                self._rows, {name: self[name]._with(others[0][name]) for name in self._table}, self._labels
            )
        # A constant for each column, such as the means of the training candles.
        self._require(not others or type(others[0]) is not Values)
        self._merged()._with(*others)
        self._require(not others or type(others[0]) is not pd.Series or {*others[0].index} == self._table.keys())
        return self._by_column(Values._but)

    def _operate_in_place(self, other: Any) -> "TracedFrame":
        self._finish(self._operate(other), True)
        return self

    def __matmul__(self, weights: Any) -> Any:
        return self._merged() @ weights

    def _do_copy(self, deep: bool = True) -> "TracedFrame":
        return self._on(self._rows)

    def _do_assign(self, **columns: Any) -> "TracedFrame":
        result = self._do_copy()
        for name, value in columns.items():
            result[name] = value if issubclass(type(value), Opaque) or not callable(value) else value(result)
        return result

    def _do_drop(self, labels: Any = None, *, axis: Any = 0, columns: Any = None, inplace: bool = False) -> Any:
        self._require((labels is None) != (columns is None) and (labels is None or not is_down(axis, True)))
        dropped = self._names(labels if columns is None else columns)
        return self._finish(self[[name for name in self._table if name not in dropped]], inplace)

    def _do_rename(self, *, columns: Any, inplace: bool = False) -> Any:
        self._require(not self._is_of_assets() and (is_constant(columns) or callable(columns)))
        names = [columns(name) if callable(columns) else columns.get(name, name) for name in self._table]
        columns = self._do_copy()._table.values()
        return self._finish(TracedFrame(self._rows, dict(zip(self._names(names), columns, strict=True))), inplace)

    def _do_add_prefix(self, prefix: str) -> Any:
        return self._do_rename(columns=lambda name: f"{prefix}{name}")

    def _do_add_suffix(self, suffix: str) -> Any:
        return self._do_rename(columns=lambda name: f"{name}{suffix}")

    def _do_join(self, other: Any) -> "TracedFrame":
        self._require(type(other) is TracedFrame and self._table.keys().isdisjoint(other._table))
        result = self._do_copy()
        result[list(other._table)] = other
        return result

    def _do_dropna(self, *, subset: Any = None, how: str = "any", inplace: bool = False) -> Any:
        self._require(subset is None or is_constant(subset))
        return self._finish(self._on(RowSet(self._rows.proof, self._rows)), inplace)

    def _do_reindex(self, index: Any, *, method: Any = None, fill_value: Any = None) -> "TracedFrame":
        return self._by_column(lambda column: column._do_reindex(index, method=method, fill_value=fill_value))

    def _do_xs(self, asset: Any, axis: Any, level: Any) -> "TracedFrame":
        self._require(self._labels is not None and type(asset) is str and axis == 1 and level in (1, -1, "asset"))
        return TracedFrame(self._rows, {name: column[asset] for name, column in self._table.items()})

    def _do_apply(self, function: Any, axis: Any = 0) -> Values:
        self._require(not is_down(axis, True) and is_pure(function) and self._merged()._lead <= 0)
        return self._merged()._but(ndim=1)

    @property
    def _do_index(self) -> Values:
        return Values(self._rows, NO_PRICES, kind="times")

    @property
    def _do_columns(self) -> pd.Index:
        self._require(self._labels is not None or not self._is_of_assets())
        return pd.Index(list(self._table)) if self._labels is None else self._labels

    @property
    def _do_shape(self) -> tuple[Any, int]:
        return Length(self._rows), len(self._do_columns)

    @property
    def _do_loc(self) -> "Labels":
        return Labels(self._rows, _of=self)


for _name in (*OPERATORS, *IN_PLACE):
    if "matmul" not in _name:
        setattr(
            TracedFrame, f"__{_name}__", TracedFrame._operate_in_place if _name in IN_PLACE else TracedFrame._operate
        )


class Labels(Opaque):
    """`loc`, with all rows, a mask or times."""

    def __getitem__(self, key: Any) -> Any:
        rows, names = key if type(key) is tuple else (key, slice(None))
        self._require(is_everything(rows) or type(rows) is Values)
        part = self._of._do_copy() if is_everything(names) else self._of[names]
        return part if is_everything(rows) else part[rows]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require(type(key) is tuple and len(key) == 2)
        frame, (rows, names) = self._of, key
        self._require(not frame._is_of_assets() and (is_everything(rows) or type(rows) is Values))
        listed = frame._names(names)
        is_a_value_each = type(names) is list and type(value) in (tuple, list)
        parts: Iterable[Any] = value if is_a_value_each else [value] * len(listed)
        for name, part in zip(listed, parts, strict=True):
            old = frame._table[name] if name in frame._table else frame._column_from(None)
            if is_everything(rows):
                new = frame._column_from(part)
            else:
                new = old._with(*old._masked(rows, part))._as_mask(old._is_mask() and type(part) is bool)
            self._require(new._lead <= 0 or name not in frame._table or not self._rows.proof.has_views)
            if name in frame._table and new._lead > old._lead:
                self._rows.proof.note_write()
            frame._table[name] = new


class ByColumn(Opaque):
    """Windows, groups or periods of a frame: `start` gives those of one column."""

    def __getitem__(self, key: Any) -> Any:
        part = self._of[key]
        return self._start(part) if type(part) is Values else ByColumn(self._rows, _of=part, _start=self._start)

    def agg(self, names: Any) -> TracedFrame:
        """Of periods."""
        self._require(type(names) is dict)
        return self._of._from({column: self[column].agg(name) for column, name in names.items()}, None)  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        if name in self._of._table:
            return self[name]
        self._require(name not in ("corr", "cov") and not name.startswith("_"))
        if name == "cumcount":
            return self._start(self._of._do_index.to_series()).cumcount
        return lambda *values, **named: self._of._by_column(
            lambda column: getattr(self._start(column), name)(*values, **named)
        )


def as_table(value: Any) -> Any:
    return value._merged() if type(value) is TracedFrame else value


def cell_by_cell(some: Opaque, *values: Any, **named: Any) -> Values:
    """Arrays out, whatever comes in."""
    some._require(named.keys() <= {"nan", "posinf", "neginf", "default", "rtol", "atol", "equal_nan"})
    operands = [as_table(each) for each in (*values, *named.values())]
    first = next((each for each in operands if type(each) is Values), None)
    some._require(first is not None and all(type(each) is not Values or each._rows is first._rows for each in operands))
    return first._with(*operands)._but(kind="numpy", columns=None)  # type: ignore[union-attr]

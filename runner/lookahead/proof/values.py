"""The stand-in for a series, or for a table whose columns are treated alike, and the operations that it allows."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from tapewalk.engine.attributes import is_plain
from tapewalk.indicators.internal.apply import StandIn
from tapewalk.runner.lookahead.guards import OPERATORS
from tapewalk.runner.lookahead.proof.groups import CUMULATIVE, LAGS, WINDOWS, Groups, Resampled, Windowed
from tapewalk.runner.lookahead.proof.stand_in import (
    IN_PLACE,
    NO_PRICES,
    Length,
    Opaque,
    RowSet,
    is_constant,
    is_numeric_type,
    is_pure,
)

Kind = Literal["pandas", "numpy", "times", "other"]  # "times" is the index itself; "other" may be any

_BINARY = ("add", "sub", "subtract", "mul", "multiply", "div", "divide", "truediv", "floordiv", "mod", "pow")
# Methods that work row by row, or on earlier rows, with their leading arguments. Those must be constants or stand-ins.
_ROW_BY_ROW: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("abs", "normalize", "total_seconds", "day_name", "month_name", "infer_objects"), ()),
    **dict.fromkeys((*_BINARY, "radd", "rsub", "rmul", "rdiv"), ("other",)),
    **dict.fromkeys(("lt", "le", "gt", "ge", "eq", "ne", "combine_first"), ("other",)),
    **dict.fromkeys(("where", "mask"), ("cond", "other")),
    **dict.fromkeys(("tz_convert", "tz_localize"), ("tz",)),
    **dict.fromkeys(("floor", "ceil", "to_period"), ("freq",)),
    **{"fillna": ("value",), "ffill": (), "round": ("decimals",), "strftime": ("date_format",)},
    **{"clip": ("lower", "upper"), "between": ("left", "right", "inclusive")},
}
_FURTHER_KEYWORDS = frozenset({"fill_value", "min", "max"})
ACROSS = (
    *("sum", "mean", "std", "var", "min", "max", "median", "prod", "any", "all", "count", "quantile", "nunique"),
    *("idxmax", "idxmin", "argmax", "argmin", "skew", "kurt"),
)
_OF_ARRAYS = frozenset({"astype", "copy", "round", "clip", "cumsum", "cumprod", "tolist", "argsort", *ACROSS[:9]})
_CALENDAR = frozenset(
    {
        *("year", "quarter", "month", "day", "hour", "minute", "second", "date", "time", "days", "seconds"),
        *("dayofweek", "day_of_week", "weekday", "dayofyear", "day_of_year", "days_in_month"),
        *("is_month_start", "is_month_end", "is_quarter_start", "is_quarter_end", "is_year_start", "is_year_end"),
    }
)


class Values(Opaque, StandIn):
    """No row depends on a candle more than `lead` rows after it. `columns` are a table's labels, if they are known."""

    _lead: float
    _ndim: int
    _kind: Kind
    _columns: pd.Index | None

    def __init__(self, rows: RowSet, lead: float, ndim: int = 1, kind: Kind = "pandas", columns: Any = None) -> None:
        if not rows.counts_leads:  # which rows there are depends on the present, and the next may be any time later
            rows.proof.require(lead <= 0)
            lead = 0
        vars(self).update(_rows=rows, _lead=lead, _ndim=ndim, _kind=kind, _columns=columns)

    def _but(self, **changes: Any) -> "Values":
        kind = "other" if self._kind == "times" else self._kind
        own: dict[str, Any] = {
            "rows": self._rows,
            "lead": self._lead,
            "ndim": self._ndim,
            "kind": kind,
            "columns": self._columns,
        }
        return Values(**own | changes)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        self._require(self._kind != "other")
        return {"numpy": np.ndarray, "times": pd.DatetimeIndex}.get(
            self._kind, (pd.Series, pd.DataFrame)[self._ndim > 1]
        )

    def _with(self, *operands: Any, by_rows: bool = False) -> "Values":
        """The result of an operation row by row. `by_rows` lets a series go down the columns of a table."""
        rows, lead, ndim, kinds, columns = self._rows, self._lead, self._ndim, {self._kind}, self._columns
        for each in operands:
            if type(each) is not Values:
                self._require(is_plain(type(each)) or (self._ndim == 2 and not by_rows and _is_row(each)))
                columns = None if type(each) is pd.Series else columns
                continue
            self._require(each._ndim == self._ndim or by_rows)
            if each._rows is not rows:  # only labels can match different rows
                self._require(each._rows.all is rows.all and each._kind == "pandas" and kinds == {"pandas"})
                rows = RowSet(rows.proof, rows)
            if each._ndim > 1 and each._kind == "pandas" and each._columns is not columns:
                columns = each._columns if ndim == 1 or kinds == {"numpy"} else None
            lead, ndim = max(lead, each._lead), max(ndim, each._ndim)
            kinds.add(each._kind)
        return Values(
            rows, lead, ndim, "pandas" if "pandas" in kinds else "numpy" if kinds == {"numpy"} else "other", columns
        )

    def _operate(self, *others: Any) -> Any:
        is_table = others and hasattr(type(others[0]), "_by_column")
        return others[0]._by_column(lambda column: self._with(column)) if is_table else self._with(*others)

    def _write(self, *operands: Any) -> "Values":
        """Change it in place. Other names for it, and views of it, must not come to look ahead unnoticed."""
        result = self._with(*operands)
        self._require(result._lead <= 0 and self._kind != "times")
        if result._lead > self._lead:
            self._rows.proof.note_write()
        vars(self).pop("_selection", None)
        vars(self)["_lead"] = result._lead
        return self

    def _lead_after(self, rows_ahead: int) -> float:
        """The lead of what reads this many rows ahead."""
        self._require(rows_ahead <= 0 or self._lead >= 0 or not self._rows.proof.has_stale_views)
        return self._lead + rows_ahead

    def _selected(self) -> RowSet:
        """The rows at which this mask is true."""
        self._require(self._ndim == 1 and self._lead <= 0)
        if "_selection" not in vars(self):
            vars(self)["_selection"] = RowSet(self._rows.proof, self._rows)
        return vars(self)["_selection"]  # type: ignore[no-any-return]

    def _is_mask(self) -> bool:
        return bool(vars(self).get("_is_boolean"))

    def _as_mask(self, is_boolean: bool = True) -> "Values":
        """Only what is known to be boolean may pick rows: numbers would be positions."""
        vars(self)["_is_boolean"] = is_boolean
        return self

    def outputs(self, inputs: tuple[Any, ...], count: int) -> list[Any]:
        self._require(all(type(each) is Values or is_plain(type(each)) for each in inputs))
        return [self._with(*inputs, by_rows=True) for _ in range(count)]

    def __getattr__(self, name: str) -> Any:
        self._require(
            self._kind != "numpy" or name in _OF_ARRAYS or name in ("shape", "ravel", "flatten", "reshape", "squeeze")
        )
        if name in _CALENDAR:
            return self._but()._as_mask(name.startswith("is_"))
        if name in _ROW_BY_ROW:
            return functools.partial(self._row_by_row, name)
        for names, method in _FAMILIES:
            if name in names:
                return functools.partial(method, self, name)
        if name.startswith("_") or not hasattr(Values, f"_do_{name}"):
            self._refuse()
        return getattr(self, f"_do_{name}")

    def __getitem__(self, key: Any) -> "Values":
        if type(key) is Values:
            self._require(key._is_mask() or key._kind == "times")
            if key._ndim > 1:
                return self._with(key) if self._kind == "pandas" else self._refuse()
            self._require(key._rows is self._rows or (self._kind == "pandas" and key._kind in ("pandas", "times")))
            self._require(key._rows.all is self._rows.all)
            return self._but(rows=key._rows if key._kind == "times" else key._selected(), kind=self._kind)
        if type(key) is tuple and len(key) == 2 and is_everything(key[0]) and self._kind != "pandas":
            self._rows.proof.has_views = True
            if key[1] is None and self._ndim == 1:
                return self._but(ndim=2)
            self._require(type(key[1]) is int and self._lead <= 0)
            return self._but(ndim=1)
        self._require(self._ndim == 2 and self._kind == "pandas" and self._lead <= 0 and self._columns is not None)
        names = key.tolist() if type(key) is pd.Index else key
        self._require(
            is_constant(names) and all(type(name) is str for name in (names if type(names) is list else [names]))
        )
        self._require(type(names) is list or names in self._columns)  # type: ignore[operator]
        return self._but(columns=pd.Index(names)) if type(names) is list else self._but(ndim=1, columns=None)

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is Values:
            self._write(*self._masked(key, value))
        else:
            self._require(type(key) is slice and is_constant([key.start, key.stop, key.step]) and is_plain(type(value)))
            self._write()
        self._as_mask(self._is_mask() and type(value) is bool)

    def _masked(self, key: "Values", value: Any) -> list[Any]:
        """What `self[key] = value` depends on, as operands with all the rows."""
        self._require(key._is_mask() or (key._kind == "times" and self._kind == "pandas"))
        self._require(key._rows is self._rows or (key._kind == "times" and key._rows.all is self._rows))
        operands = [key._but(rows=self._rows, ndim=self._ndim)]
        if type(value) is not Values:
            self._require(is_plain(type(value)))
            return operands
        by_label = self._kind == value._kind == "pandas" and value._rows.all is self._rows.all
        self._require(by_label or value._rows is (key._rows if key._kind == "times" else key._selected()))
        self._require(value._ndim == self._ndim and (by_label or key._ndim == 1))
        return [*operands, value._but(rows=self._rows)]

    def __matmul__(self, weights: Any) -> "Values":
        self._require(self._ndim == 2 and type(weights) in (np.ndarray, list, tuple, pd.Series))
        return self._but(ndim=np.ndim(weights), columns=None)

    def __array_ufunc__(self, function: np.ufunc, how: str, *operands: Any, **options: Any) -> Any:
        self._require(not function.signature and function.nout == 1)
        if how == "accumulate" and options.keys() <= {"axis"}:
            return self._but()
        self._require(how == "__call__" and not options)
        others = [each for each in operands if each is not self]
        result = self._operate(*others)
        if function in (np.isnan, np.isfinite):
            self._require(self._lead <= 0)
        return result._as_mask(function in _TESTS) if type(result) is Values else result

    def _row_by_row(self, name: str, *values: Any, axis: Any = None, **named: Any) -> "Values":
        allowed = _ROW_BY_ROW[name]
        self._require(len(values) <= len(allowed) and named.keys() <= {*allowed, *_FURTHER_KEYWORDS, "limit"})
        self._require("limit" not in named or name == "ffill")
        self._require(self._lead == NO_PRICES or name not in ("tz_convert", "tz_localize", "to_period"))  # new labels
        result = self._with(*values, *named.values(), by_rows=is_down(axis, False))
        stays_boolean = name == "fillna" and self._is_mask() and type([*values, *named.values()][0]) is bool
        return result._as_mask(stays_boolean or name in ("lt", "le", "gt", "ge", "eq", "ne", "between"))

    def _lagged(self, name: str, periods: Any = 1, *, fill_value: Any = None, fill_method: None = None) -> "Values":
        self._require(type(periods) in (int, np.int64) and is_plain(type(fill_value)) and fill_method is None)
        self._require(self._kind == "pandas" or self._lead == NO_PRICES)
        self._require(periods >= 0 or self._rows.counts_leads)
        if name == "shift" and self._rows.counts_leads:
            return self._but(lead=self._lead_after(-periods))._as_mask(self._is_mask() and type(fill_value) is bool)
        return self._but(lead=self._lead_after(max(-periods, 0)))

    def _cumulative(self, name: str, axis: Any = None, *, skipna: bool = True) -> "Values":
        self._require(is_plain(type(axis)) and (axis is not None or self._ndim == 1 or self._kind == "pandas"))
        self._require(self._ndim > 1 or is_down(axis, True))
        return self._but()

    def _across(self, name: str, *values: Any, axis: Any = None, **named: Any) -> "Values":
        """A figure, or ranks, of each row."""
        if axis is None and name != "quantile" and values:
            axis, values = values[0], values[1:]
        self._require(self._ndim == 2 and is_plain(type(axis)) and axis in (1, -1, "columns"))
        self._require(all(is_plain(type(each)) for each in (*values, *named.values())))
        if name in ("rank", "argsort", "sort") or named.get("keepdims"):
            return self._but()
        return self._but(ndim=1, columns=None)._as_mask(name in ("any", "all"))

    def _missing(self, name: str) -> "Values":
        self._require(self._lead <= 0)
        return self._but()._as_mask()

    def _by_lookup(self, name: str, *values: Any, **named: Any) -> "Values":
        """`isin`, `replace`, `map` and `apply`, with constants or a function of one value."""
        arguments = [*values, *named.values()]
        self._require(named.keys() <= {"values", "to_replace", "value"} and (self._ndim == 1 or name != "apply"))
        if name in ("map", "apply"):
            self._require(
                len(values) == 1 and (is_constant(values[0]) if type(values[0]) is dict else is_pure(values[0]))
            )
        else:
            self._require(all(map(is_constant, arguments)))
        return self._but()._as_mask(name == "isin")

    def _flat(self, name: str, *shape: Any) -> "Values":
        """One column as a series, or the reverse. With more columns the length would be wrong, which shows later."""
        shape = shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape
        self._require(self._kind != "pandas" and is_constant(shape) and shape in ((), (-1,), (-1, 1)))
        self._rows.proof.has_views = True
        return self._but(ndim=max(len(shape), 1))

    def _do_astype(self, dtype: Any, copy: bool = True) -> "Values":
        self._require(is_numeric_type(dtype) and copy is True)
        return self._but()._as_mask(dtype is bool or dtype == "bool")

    def _do_to_numpy(self, dtype: Any = None, copy: bool = False, na_value: Any = None) -> "Values":
        self._require((dtype is None or is_numeric_type(dtype)) and is_plain(type(na_value)))
        self._rows.proof.has_views = True
        if self._kind == "numpy" and not copy:
            return self
        return self._but(kind="numpy", columns=None)._as_mask(dtype is bool or (self._is_mask() and dtype is None))

    def _do_copy(self, deep: bool = True) -> "Values":
        return self._but()._as_mask(self._is_mask())

    def _do_rename(self, name: str) -> "Values":
        self._require(type(name) is str and self._ndim == 1)
        return self._do_copy()

    def _do_to_series(self) -> "Values":
        self._require(self._kind == "times")
        return self._but(kind="pandas")

    def _do_tolist(self) -> "Listed":
        return Listed(self._rows, _of=self._but())

    def _do_dropna(self) -> "Values":
        self._require(self._ndim == 1 and self._kind == "pandas")
        return self._but(rows=RowSet(self._rows.proof, self._rows))

    def _do_reindex(
        self, index: Any = None, *, columns: Any = None, method: Any = None, fill_value: Any = None
    ) -> "Values":
        self._require(self._kind == "pandas" and method in (None, "ffill") and is_plain(type(fill_value)))
        if index is None:
            self._require(self._ndim == 2 and method is None and (type(columns) is pd.Index or is_constant(columns)))
            return self._but(columns=pd.Index(columns))
        self._require(type(index) is Values and index._kind == "times" and columns is None)
        if index._rows.all is self._rows.all.periods_of:
            self._require(self._lead <= 0)
            return self._but(rows=index._rows, lead=0)
        self._require(index._rows.all is self._rows.all)
        return self._but(rows=index._rows)

    def _do_resample(self, *values: Any, **named: Any) -> Resampled:
        return Resampled(self, *values, **named)

    def _do_groupby(self, by: Any, **named: Any) -> Groups:
        keys = by if type(by) is list else [by]
        self._require(all(type(key) is Values and key._ndim == 1 and key._rows is self._rows for key in keys))
        self._require(named.keys() <= {"sort", "dropna", "group_keys"} and self._kind == "pandas")
        return Groups(self._rows, _of=self._with(*keys, by_rows=True))

    _do_dot = __matmul__
    _do_to_list = _do_tolist
    _do_values = property(_do_to_numpy)
    _do_dt = property(_do_copy)

    @property
    def _do_index(self) -> "Values":
        self._require(self._kind == "pandas")
        return Values(self._rows, NO_PRICES, kind="times")

    @property
    def _do_columns(self) -> pd.Index:
        return self._refuse() if self._columns is None else self._columns

    @property
    def _do_shape(self) -> tuple[Any, ...]:
        width = Opaque(self._rows) if self._columns is None else len(self._columns)
        return (Length(self._rows), width)[: self._ndim]

    @property
    def _do_loc(self) -> "Values":
        """Of a series, `loc` takes the same masks and times."""
        self._require(self._kind == "pandas" and self._ndim == 1)
        return self

    @property
    def _do_iloc(self) -> "Positions":
        return Positions(self._rows, _of=self)


_FAMILIES: tuple[tuple[Iterable[str], Any], ...] = (
    (LAGS, Values._lagged),
    (WINDOWS, Windowed),
    (CUMULATIVE, Values._cumulative),
    ((*ACROSS, "rank", "argsort"), Values._across),
    (("isna", "notna", "isnull", "notnull"), Values._missing),
    (("isin", "replace", "map", "apply"), Values._by_lookup),
    (("ravel", "flatten", "reshape", "squeeze"), Values._flat),
)
_TESTS = (
    *(np.isnan, np.isfinite, np.isinf, np.logical_and, np.logical_or, np.logical_not, np.logical_xor),
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
)


def _operator(name: str) -> Any:
    def operate(self: Values, *others: Any) -> Any:
        result = self._operate(*others)
        if type(result) is not Values:
            return result
        if name.removeprefix("r") in ("and", "or", "xor", "invert"):
            return result._as_mask(all(type(each) is Values and each._is_mask() for each in (self, *others)))
        return result._as_mask(name in ("lt", "le", "gt", "ge", "eq", "ne"))

    def in_place(self: Values, other: Any) -> Values:
        stays_boolean = operate(self, other)._is_mask()
        return self._write(other)._as_mask(stays_boolean)

    return in_place if name in IN_PLACE else operate


for _name in (*OPERATORS, *IN_PLACE):
    if "matmul" not in _name:
        setattr(Values, f"__{_name}__", _operator(_name))


def is_everything(key: Any) -> bool:
    return type(key) is slice and key.start is None and key.stop is None and key.step is None


def is_down(axis: Any, default: bool) -> bool:
    return default if axis is None else is_plain(type(axis)) and axis in (0, "index", "rows")


def _is_row(value: Any) -> bool:
    """A constant for each column of a table."""
    if type(value) is pd.Series:
        return not isinstance(value.index, pd.DatetimeIndex)
    return (
        value.ndim == 1
        if type(value) is np.ndarray
        else type(value) in (list, tuple) and all(is_plain(type(each)) for each in value)
    )


class Listed(Opaque):
    """A series as a list. It can only be stored."""


class Positions(Opaque):
    """`iloc`, which may only blank a run of rows."""

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require(type(key) is slice)
        self._of[key] = value


def merged(parts: Iterable[Any] | Mapping[Any, Any], owner: Opaque) -> Values:
    """Series, or tables, side by side as one table."""
    columns = list(parts.values() if isinstance(parts, Mapping) else parts)
    owner._require(columns and all(type(each) is Values for each in columns))
    return columns[0]._with(*columns, by_rows=True)._but(ndim=2, columns=None)  # type: ignore[no-any-return]

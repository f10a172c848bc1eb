"""Views of data with one row per candle that end at the present."""

import math
import operator
from typing import Any, NoReturn, overload

import numpy as np
import numpy.typing as npt

from tapewalk.arrays import read_only
from tapewalk.engine.columns import Columns, as_array, factorized, holds_objects
from tapewalk.engine.core.state import State
from tapewalk.errors import LookAheadError, StrategyError

_FROM_THE_FRONT = "a series is read back from the present: [-1] is now and [-2] the candle before, so {} is refused"
_BLANKS = {"b": False, "O": None}


def _row_of(state: State, back: Any) -> int:
    """The row that a negative index stands for; negative before the first candle."""
    if operator.index(back) >= 0:
        raise LookAheadError(_FROM_THE_FRONT.format(back))
    return state.now + 1 + operator.index(back)


def with_blanks(values: np.ndarray, count: int) -> np.ndarray:
    """Some rows, after those that stand for the time before the first candle."""
    blanks = np.full((count, *values.shape[1:]), _BLANKS.get(values.dtype.kind, math.nan))
    return read_only(np.ascontiguousarray(np.concatenate((blanks, values))))


def _read(values: np.ndarray, state: State, rows: Any) -> Any:
    """A row or a window, with blanks for what precedes the first candle."""
    blank = _BLANKS.get(values.dtype.kind, math.nan)
    if not isinstance(rows, slice):
        row = _row_of(state, rows)
        if values.ndim > 1:
            return values[row] if row >= 0 else with_blanks(values[:0], 1)[0]
        return values.item(row) if row >= 0 else blank
    if rows.step is not None:
        raise StrategyError("a window of a series takes no step; slice the window instead: x[-20:][::2]")
    first = 0 if rows.start is None else _row_of(state, rows.start)
    last = state.now + 1 if rows.stop is None else _row_of(state, rows.stop)
    if first >= 0:
        return values[first : max(last, first)]
    return with_blanks(values[: max(last, 0)], max(min(last, 0) - first, 0))


class Series:
    """`x[-1]` is now, `x[-2]` the candle before, `x[-20:]` a read-only NumPy window, `x[-1, i]` a column of a table.

    Before the first candle it holds NaN; False if it is boolean, and None if it holds text or times.
    """

    __slots__ = ("_cells", "_state", "_values")

    def __init__(self, values: np.ndarray, state: State) -> None:
        self._values = read_only(np.ascontiguousarray(values) if values.ndim == 1 else values)
        # A memoryview hands out Python's own numbers.
        self._cells: Any = self._values if values.dtype == object else self._values.data
        self._state = state

    @overload
    def __getitem__(self, key: int | tuple[int, int | str]) -> float: ...
    @overload
    def __getitem__(self, key: slice | tuple[int | slice, slice] | tuple[slice, int | str]) -> npt.NDArray[Any]: ...
    @overload
    def __getitem__(self, key: str) -> "Series": ...
    def __getitem__(self, key: Any) -> Any:
        try:
            if key < 0 and (row := self._state.now + 1 + key) >= 0:
                return self._cells[row]
        except (TypeError, ValueError, NotImplementedError):  # not one row, or not one value
            pass
        if isinstance(key, tuple):
            return _read(self._values[:, *key[1:]], self._state, key[0])
        if isinstance(key, str):
            raise StrategyError(f"this series has no columns, so none named {key!r}")
        return _read(self._values, self._state, key)

    def __len__(self) -> int:
        return self._state.now + 1

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise StrategyError("this is a whole series: read its present value as x[-1], or a window as x[-20:]")

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise StrategyError("a series is read-only; to plot a value of your own, use market.record(name, value)")

    __bool__ = __iter__ = __array__ = __float__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<series ending in {self[-min(len(self), 3) :]}>"


# What users reach for from NumPy and pandas. A `__getattr__` would do it too, but slows every read down.
for _name in {*dir(np.ndarray), "iloc", "loc", "values", "index", "rolling", "shift", "diff", "median", "to_numpy"}:
    if not _name.startswith("_"):
        setattr(Series, _name, property(Series._refuse))


class Objects(Series):
    """Text, times or other objects. Making Python's values of a whole column is slow, so that waits for a read."""

    __slots__ = ("_factors", "_stored")

    def __init__(self, stored: Any, state: State) -> None:
        self._stored, self._state = stored, state

    def __getattr__(self, name: str) -> Any:
        if name not in ("_cells", "_values"):
            raise AttributeError(f"a series has no {name!r}")
        self._cells = self._values = read_only(as_array(self._stored))
        return self._values

    def _distinct(self) -> tuple[np.ndarray, list[Any], np.ndarray | None]:
        """For compiled hooks: each row's place among the distinct values, those values, and for times their ticks."""
        if not hasattr(self, "_factors"):
            self._factors = factorized(self._stored)
        return self._factors


def series_of(stored: Any, state: State) -> Series:
    """Of one dimension, or of more than two."""
    if holds_objects(stored):
        return Objects(stored, state)
    return Series(as_array(stored), state)


class Table(Series):
    """A series with columns, which are series too: `x["close"]`, `x.close`, `x[-1, "close"]`, `x[-1, 0]`.

    Each column keeps its own type. `source` makes them, and the array of whole rows, when they are first read.
    """

    __slots__ = ("_columns", "_source")

    def __init__(self, source: Columns, state: State) -> None:
        self._source, self._state = source, state
        self._columns: dict[Any, Series] = {}

    def _column(self, key: Any) -> Series:
        if key not in self._columns:
            self._columns[key] = series_of(self._source.column(key), self._state)
        return self._columns[key]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._column(key)
        if not isinstance(key, tuple):
            return _read(self._source.rows, self._state, key)
        rows, columns = key
        if isinstance(columns, str) or (isinstance(columns, int | np.integer) and not self._source.is_uniform):
            return self._column(columns)[rows]
        values = self._source.rows
        if type(rows) is int and type(columns) is int and -len(self) <= rows < 0:
            return values.item(self._state.now + 1 + rows, columns)
        return _read(values[:, columns], self._state, rows)

    def __getattr__(self, name: str) -> Series:
        if name.startswith("_") or name not in self._source.places:
            raise AttributeError(f"this table has no column {name!r}")
        return self._column(name)

    def __repr__(self) -> str:
        return f"<table of {len(self):,} rows so far>"

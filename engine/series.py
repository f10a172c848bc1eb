"""Views of data with one row per candle that end at the present."""

import math
import operator
from collections.abc import Mapping
from typing import Any, NoReturn, overload

import numpy as np
import numpy.typing as npt

from tapewalk.arrays import read_only
from tapewalk.common.validation import suggest
from tapewalk.engine.core.native_helpers import refuse
from tapewalk.engine.core.state import NEVER, State
from tapewalk.errors import LookAheadError, StrategyError
from tapewalk.jit.functions import routine
from tapewalk.jit.intrinsics import rarely

FROM_THE_START = -NEVER  # stands for the missing start of a slice
TO_THE_PRESENT = NEVER
_FROM_THE_FRONT = "a series is read back from the present: [-1] is now and [-2] the candle before, so {} is refused"
_BLANKS = {"b": False, "O": None}


@routine
def row_of(state: State, back: int) -> int:
    """The row that a negative index stands for; negative before the first candle."""
    if rarely(back >= 0):
        refuse(LookAheadError, _FROM_THE_FRONT, back)
    return state.now + 1 + back


@routine
def window(values: Any, blank: Any, state: State, start: int, stop: int) -> Any:
    """The rows of a slice, with blanks for those before the first candle."""
    first = 0 if start == FROM_THE_START else row_of(state, start)
    last = state.now + 1 if stop >= TO_THE_PRESENT else row_of(state, stop)
    if first >= 0:
        return values[first : max(last, first)]
    blanks = np.full((max(min(last, 0) - first, 0), *values.shape[1:]), blank)
    return np.concatenate((blanks, values[: max(last, 0)]))


class Series:
    """`x[-1]` is now, `x[-2]` the candle before, `x[-20:]` a read-only NumPy window, `x[-1, i]` a column of a table.

    Before the first candle it holds NaN, or False if it is boolean.
    """

    __slots__ = ("_blank", "_cells", "_columns", "_state", "_values")

    def __init__(self, values: np.ndarray, state: State, columns: Mapping[Any, int] | None = None) -> None:
        self._values = read_only(values)
        # A memoryview hands out Python numbers, which divide and overflow as compiled code does.
        self._cells: Any = self._values if values.dtype == object else self._values.data
        self._blank = _BLANKS.get(values.dtype.kind, math.nan)
        self._state = state
        self._columns = columns or {}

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
        except (TypeError, NotImplementedError):  # not one row, or not one value
            pass
        return self._read(*key) if isinstance(key, tuple) else self._read(key)

    def _read(self, rows: Any, *columns: Any) -> Any:
        if isinstance(rows, str):
            return Series(self._values[:, self._column(rows)], self._state)
        columns = tuple(map(self._column, columns))
        values = self._values[:, *columns] if columns else self._values
        if isinstance(rows, slice):
            if rows.step is not None:
                raise StrategyError("a window of a series takes no step; slice the window instead: x[-20:][::2]")
            start = FROM_THE_START if rows.start is None else operator.index(rows.start)
            stop = TO_THE_PRESENT if rows.stop is None else operator.index(rows.stop)
            found = window(values, self._blank, self._state, start, stop)
            found.flags.writeable = False
            return found
        row = row_of(self._state, operator.index(rows))
        if values.ndim > 1:
            return values[row] if row >= 0 else np.full(values.shape[1:], self._blank)
        return values.item(row) if row >= 0 else self._blank

    def _column(self, column: Any) -> Any:
        if not isinstance(column, str):
            return column
        if column not in self._columns:
            raise StrategyError(f"this series has no column {column!r}; {suggest(column, map(str, self._columns))}")
        return self._columns[column]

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


class Table(Series):
    """A series with named columns, which are series too: `x["close"]`, `x.close`, `x[-1, "close"]`."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        if type(key) is tuple and type(key[0]) is int and type(key[1]) is int and -len(self) <= key[0] < 0:
            return self._cells[self._state.now + 1 + key[0], key[1]]
        return self._read(*key) if isinstance(key, tuple) else self._read(key)

    def __getattr__(self, name: str) -> Series:
        if name.startswith("_") or name not in self._columns:
            raise AttributeError(f"this table has no column {name!r}")
        return Series(self._values[:, self._columns[name]], self._state)


class ShuffledTable(Table):
    """A table whose columns are assets, but not all of them in their places. Only a name surely finds the right one."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key[-1] if isinstance(key, tuple) else key, str):
            raise StrategyError(
                f"this table's columns ({', '.join(map(str, self._columns)):.80}) are not the assets in the order that "
                "they were passed, so `asset.column` would read another asset's. In `prepare`, add "
                "`.reindex(columns=candles.close.columns)`, or `.to_numpy()` if you mean this order; or read it by name"
            )
        return super().__getitem__(key)

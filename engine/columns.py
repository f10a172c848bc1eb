"""What a strategy stored, as arrays of the few types that hooks see."""

import contextlib
import datetime as dt
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import read_only
from tapewalk.common.times import per_second, ticks
from tapewalk.common.validation import suggest
from tapewalk.errors import LookAheadError, StrategyError

_FLOAT = np.dtype(float)
_NUMERIC = ("boolean", "integer", "floating", "mixed-integer-float", "mixed-integer", "decimal", "empty")


def _sort_of(values: Any) -> str:
    return pd.api.types.infer_dtype(values, skipna=True)


def holds_objects(values: Any) -> bool:
    """Whether a Series or an array of one dimension holds anything but numbers and booleans."""
    return (
        values.dtype.kind not in "biuf"
        and values.ndim == 1
        and _sort_of(getattr(values.dtype, "categories", values)) not in _NUMERIC
    )


def as_array(value: Any) -> np.ndarray:
    """Booleans, integers, floats of 64 bits, or else objects. A missing boolean, as after a shift, is False."""
    if isinstance(value, pd.DataFrame) and {"b"} < {kind.kind for kind in set(value.dtypes)} <= set("bfiu"):
        array: np.ndarray = value.to_numpy(float, na_value=np.nan)  # or flags beside numbers would become objects
    elif isinstance(value, np.ma.MaskedArray):
        array = np.ma.filled(value.astype(float), np.nan)
    else:
        array = value.to_numpy() if isinstance(value, pd.Series) else np.asarray(value)
    if array.dtype == _FLOAT:
        return array
    if array.dtype == object and (sort := _sort_of(array.ravel())) in _NUMERIC:
        with contextlib.suppress(TypeError, ValueError):
            array = np.where(pd.isna(array), *((False, array) if sort == "boolean" else (np.nan, array)))
            array = array.astype(bool if sort == "boolean" else float)
    kind = array.dtype.kind
    if kind in "mM":
        return pd.DataFrame(array).to_numpy(object).reshape(array.shape)
    return (
        array if kind == "b" else array.astype({"f": float, "i": np.int64, "u": np.int64}.get(kind, object), copy=False)
    )


def factorized(values: Any) -> tuple[np.ndarray, list[Any], np.ndarray | None]:
    """Each row's place in a list of the distinct values. Times without gaps are one value there, and their ticks."""
    if values.dtype.kind == "M" and not (times := pd.DatetimeIndex(values)).hasnans:
        return np.zeros(len(times), np.intp), [times.min(), times.max()], ticks(times) * (10**9 // per_second(times))
    if values.dtype == object:  # pandas would take None for NaN, and True for 1
        places: dict[Any, int] = {}
        keys = (each if type(each) in (str, dt.date) else id(each) for each in np.asarray(values))
        codes = np.fromiter((places.setdefault(key, len(places)) for key in keys), np.intp, len(values))
    else:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))  # codes are given in order of appearance
    return codes, as_array(values.take(firsts)).tolist(), None


class Columns:
    """A DataFrame or an array of two dimensions, by column or by row. Nothing is converted until it is read."""

    def __init__(self, table: Any, length: int, withheld: Mapping[Any, str], is_shuffled: bool) -> None:
        """A shuffled table's columns are assets, but not all of them in their places, so only a name finds one."""
        self._table, self._length, self.withheld, self.is_shuffled = table, length, withheld, is_shuffled
        self.names: list[Any] = table.columns.tolist() if isinstance(table, pd.DataFrame) else []
        self.places = {name: place for place, name in enumerate(self.names)}

    @cached_property
    def dtypes(self) -> list[Any]:
        return self._table.dtypes.tolist() if self.names else [self._table.dtype] * self._table.shape[1]

    @cached_property
    def is_uniform(self) -> bool:
        """Whether `rows` holds every column in its own type."""
        return not self.withheld and len(set(self.dtypes)) <= 1

    @cached_property
    def rows(self) -> np.ndarray:
        self._check_order()
        for message in self.withheld.values():
            raise LookAheadError(message)
        return read_only(as_array(self._table)[: self._length])

    def column(self, key: int | str) -> Any:
        """A column by name or by place, as the strategy stored it."""
        if not isinstance(key, str):
            self._check_order()
        elif key not in self.places:
            raise StrategyError(f"this series has no column {key!r}; {suggest(key, map(str, self.places))}")
        place = self.places[key] if isinstance(key, str) else key
        if self.names[place] in self.withheld:
            raise LookAheadError(self.withheld[self.names[place]])
        is_named = isinstance(key, str) and len(self.places) == len(self.names)
        column = self._table[key] if is_named else self._table.iloc[:, place]
        return column if len(column) == self._length else column.iloc[: self._length]

    def _check_order(self) -> None:
        if self.is_shuffled:
            raise StrategyError(
                f"this table's columns ({', '.join(map(str, self.names)):.80}) are not the assets in the order that "
                "they were passed, so `asset.column` would read another asset's. In `prepare`, add "
                "`.reindex(columns=candles.close.columns)`, or `.to_numpy()` if you mean this order; or read it by name"
            )

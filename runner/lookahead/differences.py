"""Where two runs of `prepare` stored different things for the same first candles, column by column."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.engine.attributes import MISSING, Path
from tapewalk.runner.compare import differing, numbers_or_objects, relative_gaps, same_state

WHOLE: Any = ...  # stands for a column where a value has none, or differs in which it has
_TINY, _TINY_SINGLE = 1e-12, 1e-5  # of a column's largest value; the second for values of float32
_LAST_BITS = 2e-15
_FEW_VALUES = 32


class Place(NamedTuple):
    path: Path
    column: Any = WHOLE


class Difference(NamedTuple):
    row: int = 0  # the first
    is_tiny: bool = False  # of the size of rounding
    is_noise: bool = False  # tiny, and up and down all over, as from an FFT or from sums in another order
    is_telling: bool = True  # whether there were values enough to tell noise from a tiny leak


def columns_of(table: Any, rows: int) -> Iterator[tuple[list[Any], np.ndarray]]:
    """The first rows of a series as blocks of one type: the labels of some columns, and a 2-D array of them."""
    if not isinstance(table, pd.DataFrame):
        values = numbers_or_objects(table[:rows] if isinstance(table, list) else table)[:rows]
        values = values.reshape(len(values), -1) if values.size else np.empty((len(values), 0))
        yield [WHOLE] * values.shape[1], values
    elif len(set(table.dtypes)) == 1 and isinstance(table.dtypes.iloc[0], np.dtype):
        yield table.columns.tolist(), table.iloc[:rows].to_numpy()
    else:
        for name, column in table.iloc[:rows].items():
            yield [name], numbers_or_objects(column)[:, None]


def series_differences(path: Path, one: Any, other: Any, rows: int) -> dict[Place, Difference]:
    """Over the first rows. `other` is None if it is no series."""
    if other is None or len(other) < rows or isinstance(one, pd.DataFrame) != isinstance(other, pd.DataFrame):
        return {Place(path): Difference()}
    found = {}
    if isinstance(one, pd.DataFrame) and not one.columns.equals(other.columns):
        if not (one.columns.is_unique and other.columns.is_unique):
            return {Place(path): Difference()}
        shared = one.columns.intersection(other.columns, sort=False)
        if not shared.equals(other.columns.intersection(one.columns, sort=False)):
            return {Place(path): Difference()}
        # A column may be missing until it has a value, as after `pivot` or `get_dummies`.
        for table in (one, other):
            for name, values in table.iloc[:rows].drop(columns=shared).items():
                if (has_value := (values.notna() & (values != 0)).to_numpy(bool)).any():
                    found[Place(path, name if table is one else WHOLE)] = Difference(int(has_value.argmax()))
        one, other = one[shared], other[shared]
    mine, theirs = [*columns_of(one, rows)], [*columns_of(other, rows)]
    if len(mine) != len(theirs):
        mine, theirs = (
            [([name], block[:, [at]]) for names, block in side for at, name in enumerate(names)]
            for side in (mine, theirs)
        )
    for (names, block), (_, twin) in zip(mine, theirs, strict=True):
        if block.shape != twin.shape:
            return {Place(path): Difference()}
        places = np.flatnonzero(differing(block, twin).any(axis=0)).tolist()
        for columns in [places] if places and names[0] is WHOLE else ([place] for place in places):
            found[Place(path, names[columns[0]])] = _difference(block[:, columns], twin[:, columns])
    return found


def _difference(one: np.ndarray, other: np.ndarray) -> Difference:
    gaps = relative_gaps(one, other)
    row, size = int(gaps.any(axis=1).argmax()), gaps.max()
    with np.errstate(all="ignore"):
        if size > _TINY_SINGLE or (size > _TINY and differing(one, one.astype(np.float32)).any()):
            return Difference(row)
        rises = (one > other).T[gaps.T > 0]
    values = np.count_nonzero(one == one) / one.shape[1]
    if values < _FEW_VALUES:
        return Difference(row, True, len(rises) > values / 4, False)
    turns = 0.05 if size < _LAST_BITS else 0.2  # a long sum's last bits may lean one way
    return Difference(row, True, len(rises) >= 8 and np.mean(rises[1:] != rises[:-1]) > turns)


def state_differences(path: Path, one: Any, other: Any, strategies: tuple[Any, Any]) -> dict[Place, Difference]:
    """Raises IncomparableError. Each value may refer to its own strategy."""
    is_same = other is not MISSING and same_state(one, other, True, {(id(strategies[0]), id(strategies[1])): None})
    return {} if is_same else {Place(path): Difference()}

"""Choosing the trials that get the look-ahead check. A leak often comes with one option, or one end of a range."""

import numpy as np
import pandas as pd

from tapewalk.common.validation import is_number
from tapewalk.research.optimize.search_space import Points

_FEW_NUMBERS, _MOST_OPTIONS = 8, 64
_AT_RANDOM, _ONE_IN = 4, 1000


def _marks(values: np.ndarray) -> np.ndarray:
    """For each row, a number for its value if that must be checked; else -1."""
    try:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
    except TypeError:
        return np.where((codes := pd.factorize(np.fromiter(map(id, values), int))[0]) < _MOST_OPTIONS, codes, -1)
    numbers = sorted((value, code) for code, value in enumerate(distinct) if is_number(value) and value == value)
    wanted = np.ones(len(distinct), bool)
    if len(numbers) > _FEW_NUMBERS:
        wanted[[code for value, code in numbers[1:-1] if value != 0]] = False
    wanted &= wanted.cumsum() <= _MOST_OPTIONS
    return np.where(wanted, wanted.cumsum() - 1, -1).astype(np.int8)[codes]


def covering(points: Points, usable: np.ndarray, checked: np.ndarray) -> np.ndarray:
    """Few `usable` rows that, with the `checked`, have each option and each end of a range; and some at random."""
    chosen, marks = [], []
    for values in points.columns.values():
        codes = np.full(len(points), -1, np.int8)
        codes[usable] = _marks(values[usable])
        marks.append(codes)

    def cover(rows: np.ndarray | list[int]) -> None:
        for codes in marks:
            codes[np.isin(codes, codes[rows])] = -1

    cover(np.flatnonzero(checked & usable))
    while marks and (gains := np.sum([codes >= 0 for codes in marks], axis=0, dtype=np.int16)).any():
        chosen.append(int(gains.argmax()))
        cover(chosen[-1:])
    if not checked.any():
        rows = np.flatnonzero(usable)
        count = min(_AT_RANDOM + len(rows) // _ONE_IN, len(rows))
        chosen += np.random.default_rng(0).choice(rows, count, replace=False).tolist()
    return np.array([*dict.fromkeys(chosen)], int)

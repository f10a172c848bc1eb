"""Telling whether two runs stored the same."""

import functools
import inspect
import pickle
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.engine.attributes import TABLES
from tapewalk.engine.views import as_array

_ROUNDING, _SINGLE_ROUNDING = 1e-9, 1e-4  # of the largest value; the second for float32
_DEEPEST = 5


def first_difference(one: Any, other: Any) -> int | None:
    """The first row in which two series differ by more than rounding, over the length of the second."""
    later = as_array(other)
    earlier = as_array(one)[: len(later)]
    if earlier.shape != later.shape:
        return 0
    if earlier.dtype != object and earlier.tobytes() == later.tobytes():
        return None
    if object in (earlier.dtype, later.dtype):
        blanks = pd.isna(earlier), pd.isna(later)
        differs = (blanks[0] != blanks[1]) | (np.where(blanks[0], 0, earlier) != np.where(blanks[1], 0, later))
    else:
        earlier, later = earlier.astype(float), later.astype(float)
        rounding = _SINGLE_ROUNDING if getattr(one, "dtype", None) == np.float32 else _ROUNDING
        scale = np.abs(earlier[np.isfinite(earlier)]).max(initial=0)
        differs = ~np.isclose(earlier, later, rounding, rounding * scale, equal_nan=True)
    rows = np.flatnonzero(differs.reshape(len(later), -1).any(axis=1)) if differs.size else differs.ravel()
    return int(rows[0]) if len(rows) else None


def alike(one: Any, other: Any, depth: int = 0) -> bool:
    """Whether two values that are not series are the same but for rounding. Objects are compared by their insides."""
    if one is other or depth > _DEEPEST or inspect.isroutine(one) or inspect.isclass(one):
        return True
    if isinstance(one, float | np.floating) and isinstance(other, float | np.floating):
        return one == other or first_difference(np.array([one]), np.array([other])) is None
    if type(one) is not type(other):
        return False
    if isinstance(one, int | str | bytes | np.generic | pd.Timestamp | set | frozenset):
        return bool(one == other)
    if isinstance(one, TABLES):
        return one.shape == other.shape and (one.ndim == 0 or first_difference(one, other) is None)
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(alike(*pair, depth + 1) for pair in zip(one, other, strict=True))
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(alike(one[key], other[key], depth + 1) for key in one)
    if isinstance(one, functools.partial):
        return alike((one.args, one.keywords), (other.args, other.keywords), depth + 1)
    if getattr(one, "__dict__", None):
        return alike(vars(one), vars(other), depth + 1)
    try:
        return pickle.dumps(one) == pickle.dumps(other)
    except (TypeError, pickle.PicklingError):
        return True

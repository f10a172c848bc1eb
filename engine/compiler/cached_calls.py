"""Library calls that are common in hooks and slow for Numba to compile, as routines that are kept on disk."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tapewalk.jit.functions import Routine

ARRAY_METHODS = ("all", "any", "argmax", "argmin", "cumprod", "cumsum", "max", "min", "prod")
_FUNCTIONS = (*ARRAY_METHODS, "amax", "amin", "count_nonzero", "diff", "nanmax", "nanmin", "nanstd", "ptp", "sort")


def _kept(function: Callable[..., Any], name: str) -> Routine:
    function.__name__ = function.__qualname__ = f"stock_{name}"  # the cache tells functions apart by name
    return Routine(function, on_disk=True)


def _of_one(function: Callable[..., Any]) -> Routine:
    return _kept(lambda values: function(values), function.__name__)


def _of_two(function: Callable[..., Any]) -> Routine:
    return _kept(lambda one, other: function(one, other), function.__name__)


# For calls with these numbers of positional arguments, and no keywords.
CALLS = {(getattr(np, name), 1): _of_one(getattr(np, name)) for name in _FUNCTIONS}
CALLS |= {(function, 2): _of_two(function) for function in (np.corrcoef, np.cov, np.dot)}

# For comparisons with text that is written out, as in `fill.reason == "stop_loss"`.
COMPARISONS = {function: _of_two(function) for function in (operator.eq, operator.ne, operator.contains)}

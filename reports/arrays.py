"""What the statistics' kernels and ratios share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

from tapewalk.jit import kernel

F = TypeVar("F", bound=Callable[..., Any])

NEGLIGIBLE = 1e-12


def summing_kernel(function: F) -> F:
    """A `kernel` that may add in any order, so that its sums vectorise. NaN and infinity keep their meaning."""
    compiled = kernel(function)
    getattr(compiled, "targetoptions", {})["fastmath"] = {"reassoc"}
    return compiled


def ratio(numerator: float, denominator: float) -> float:
    """NaN where the denominator is no more than rounding."""
    return float(numerator / denominator) if denominator >= NEGLIGIBLE else math.nan


def mean(values: NDArray[Any]) -> float:
    return float(values.mean()) if len(values) else math.nan

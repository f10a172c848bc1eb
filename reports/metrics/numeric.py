"""What the statistics' kernels and ratios share."""

import math
from typing import Any

from numpy.typing import NDArray

NEGLIGIBLE = 1e-12


def ratio(numerator: float, denominator: float) -> float:
    """NaN where the denominator is no more than rounding."""
    return float(numerator / denominator) if denominator >= NEGLIGIBLE else math.nan


def mean(values: NDArray[Any]) -> float:
    return float(values.mean()) if len(values) else math.nan

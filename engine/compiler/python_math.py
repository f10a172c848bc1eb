"""Python's own arithmetic, for the operations in which Numba's differs."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.jit.functions import Routine, routine

LARGEST = 2.0**63


def _power(base: float, exponent: float) -> float:
    result: float = base**exponent
    if not math.isfinite(result) and math.isfinite(base) and math.isfinite(exponent):
        raise ArithmeticError("a power that is not a finite real number")
    return result


def _integer_power(base: int, exponent: int) -> int:
    if exponent < 0 or abs(float(base)) ** exponent >= LARGEST / 2:
        raise ArithmeticError("a power of integers that is not a 64-bit integer")
    return int(base**exponent)


def _shift(number: int, bits: int) -> int:
    if not 0 <= bits < 63 or (number << bits) >> bits != number:
        raise OverflowError("a shift beyond 64 bits")
    return number << bits


def _rounded(number: float, digits: int) -> Any:
    """Python rounds the exact value, so a product that merely rounds to a tie is not one."""
    scale = 10.0 ** float(digits)
    scaled = number * scale
    if not math.isfinite(number):
        return number
    if not 0 <= digits <= 11 or abs(scaled) >= 2.0**51:
        raise ArithmeticError("rounding to digits that a float cannot scale exactly")
    high = 134_217_729.0 * number  # Veltkamp's split: each half times the scale is exact
    high -= high - number
    error = (high * scale - scaled) + (number - high) * scale
    if abs(scaled) % 1 == 0.5 and error != 0:
        return (scaled + math.copysign(0.5, error)) / scale
    return float(np.rint(scaled)) / scale


@routine
def _bounds(array: Any) -> tuple[int, int]:
    low = high = int(np.int64(array.ctypes.data))
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


def _refuse_overlap(target: Any, source: Any) -> None:
    """NumPy copies the source of `a[1:] += a[:-1]` first, and Numba does not."""
    (low, high), (other_low, other_high) = _bounds(target), _bounds(source)
    if low <= other_high and other_low <= high:
        raise ValueError("an operation in place on arrays that may overlap")


def _smallest(values: Any) -> Any:
    """As Python's `min`, where a NaN wins only by coming first."""
    best = values[0]
    for value in values:
        best = value if value < best else best
    return best


def _largest(values: Any) -> Any:
    best = values[0]
    for value in values:
        best = value if value > best else best
    return best


def _is_missing(value: Any) -> Any:
    return value != value


def _is_present(value: Any) -> Any:
    return value == value


POWER, INTEGER_POWER, SHIFT, ROUNDED = (Routine(f, on_disk=True) for f in (_power, _integer_power, _shift, _rounded))
REFUSE_OVERLAP = Routine(_refuse_overlap, on_disk=True)
EXTREMES = {min: Routine(_smallest, boundscheck=True), max: Routine(_largest, boundscheck=True)}
FROM_PANDAS: dict[Any, Routine] = {pd.isna: Routine(_is_missing), pd.notna: Routine(_is_present)}

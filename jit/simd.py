"""Four numbers that kernels treat as one, for the processor's vector instructions.

Numba does not vectorise running sums by itself. Each function's Python body says what it means, and `native/simd.py`
emits the same for LLVM, which suits it to any processor. Every lane is rounded exactly as a lone number would be.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from tapewalk.arrays import Floats

WIDTH = 4
# In kernels it mixes with floats under + - * /.
Lanes: TypeAlias = Any


def _rows(row: int, stride: int) -> Any:
    return slice(row, row + WIDTH * stride, stride) if stride > 0 else row + stride * np.arange(WIDTH)


def gather(values: Floats, row: int, stride: int) -> Lanes:
    """The values at `row`, `row + stride` and so on, of a contiguous array. Nothing checks the bounds."""
    return values[_rows(row, stride)].copy()


def scatter(out: Floats, row: int, stride: int, lanes: Lanes) -> None:
    """The reverse of `gather`."""
    out[_rows(row, stride)] = lanes


def load(scratch: Floats, slot: int) -> Lanes:
    """The lanes that `store` put in a slot of an array with `WIDTH` values for each."""
    return gather(scratch, WIDTH * slot, 1)


def store(scratch: Floats, slot: int, lanes: Lanes) -> None:
    scatter(scratch, WIDTH * slot, 1, lanes)


def repeat(number: float) -> Lanes:
    return np.full(WIDTH, number)


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c, rounded once. It takes plain floats too."""
    if not (type(a) is np.ndarray or type(b) is np.ndarray or type(c) is np.ndarray):
        return np.float64(_exact_fma(float(a), float(b), float(c)))
    return np.array([*map(_exact_fma, _listed(a), _listed(b), _listed(c))])


def _listed(lanes: Lanes) -> Any:
    return lanes.tolist() if type(lanes) is np.ndarray else [float(lanes)] * WIDTH


def _exact_fma(a: float, b: float, c: float) -> float:
    rough = a * b + c
    if not (math.isfinite(rough) and a and b):
        return rough
    (top_a, bottom_a), (top_b, bottom_b) = a.as_integer_ratio(), b.as_integer_ratio()
    (top_c, bottom_c), bottom = c.as_integer_ratio(), bottom_a * bottom_b
    top = top_a * top_b * bottom_c + top_c * bottom
    return top / (bottom * bottom_c) if top else rough


def sqrt(a: Lanes) -> Lanes:
    return np.sqrt(a)


def larger(a: Lanes, b: Lanes) -> Lanes:
    """`b` if either is NaN. It takes plain floats too."""
    return np.asarray(np.where(a > b, a, b))[()]


def smaller(a: Lanes, b: Lanes) -> Lanes:
    """`b` if either is NaN. It takes plain floats too."""
    return np.asarray(np.where(a < b, a, b))[()]


def ratio_or_zero(a: Lanes, b: Lanes) -> Lanes:
    """a / b, or 0 where `b` is 0."""
    return np.where(b == 0, 0.0, a / b)

"""The arrays that kernels take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written to. Numba compiles a kernel again for a writable array, so all get this kind."""
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def shares_of(parts: NDArray[Any], wholes: NDArray[Any]) -> Floats:
    """0 where the whole is 0 or less, as equity is after ruin."""
    return np.divide(parts, wholes, out=np.zeros_like(parts, float), where=wholes > 0)  # type: ignore[no-any-return]


def frozen(values: Any, dtype: type = np.float64) -> NDArray[Any]:
    """`read_only`, contiguous and of one type; a copy only if the values are not stored so."""
    return read_only(np.ascontiguousarray(values, dtype))

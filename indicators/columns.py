"""Between users' arrays, Series and DataFrames and the kernels, which see one contiguous column at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.errors import SettingError


def whole(value: Any, name: str = "period", least: int = 1) -> int:
    if not (value >= least and value % 1 == 0):
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return min(int(value), 2**60)


def compute(kernel: Callable[..., None], values: Any, *settings: Any) -> Any:
    def run(column: Any) -> Any:
        column = np.ascontiguousarray(column).view()
        column.flags.writeable = False
        out = np.empty(len(column))
        kernel(column, *settings, out)
        return out

    array = np.asarray(values, dtype=np.float64)
    if array.ndim == 1:
        out = run(array)
        return pd.Series(out, values.index, copy=False) if isinstance(values, pd.Series) else out
    out = np.full(array.shape, np.nan, order="F")
    for asset, column in enumerate(array.T):
        present = ~np.isnan(column)
        out[present, asset] = run(column[present])
    return pd.DataFrame(out, values.index, values.columns, copy=False) if isinstance(values, pd.DataFrame) else out

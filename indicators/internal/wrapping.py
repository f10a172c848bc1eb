"""Arrays out of users' containers, and back into containers like them."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.core.internals import SingleBlockManager  # type: ignore[import-untyped,import-not-found,unused-ignore]

from tapewalk.arrays import Floats, read_only
from tapewalk.common.frames import same_labels
from tapewalk.errors import SettingError

# A list, array, Series or DataFrame. In a strategy's hooks the same attribute is a view, so no narrower type fits.
Values: TypeAlias = Any

_FLOAT = np.dtype(np.float64)
_LABELLED = (pd.Series, pd.DataFrame)
# pandas copies before it writes to memory that a living index refers to, and this one lives for good.
_OTHER_OWNER = pd.Index([])


def unwrap(values: Values) -> NDArray[Any]:
    """The user's values as an array of any type, in their own memory where possible."""
    if isinstance(values, _LABELLED):
        stored = values._values if values.ndim == 1 else None  # in a third of the time of `to_numpy`
        return stored if type(stored) is np.ndarray and stored.dtype is _FLOAT else values.to_numpy()
    if isinstance(values, tuple) and hasattr(values, "_fields"):  # it would pass for a table of two or three rows
        raise SettingError(f"{type(values).__name__} holds several series: pick one of {', '.join(values._fields)}")
    if isinstance(values, np.ma.MaskedArray):
        return np.asarray(np.ma.filled(values.astype(object), np.nan))
    if not isinstance(values, np.ndarray | list | tuple | range) and not hasattr(values, "__array__"):
        raise SettingError(f"an indicator takes an array, a Series or a DataFrame, not {type(values).__name__}")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise SettingError("an indicator's input must have the same number of values in every row") from error


def floats(array: NDArray[Any]) -> Floats:
    """Read-only float64 with each column contiguous: the only kind of input that kernels are compiled for."""
    if array.dtype is not _FLOAT:
        if array.dtype.kind not in "biufO":
            raise SettingError(f"an indicator's input must be numbers, not {array.dtype}")
        try:
            array = (np.where(pd.isna(array), np.nan, array) if array.dtype.kind == "O" else array).astype(_FLOAT)
        except (TypeError, ValueError) as error:
            raise SettingError(f"an indicator's input must be numbers: {error}") from error
    return read_only(np.asfortranarray(array))


def common_labels(inputs: tuple[Values, ...], arrays: list[NDArray[Any]]) -> Values:
    """Check that the inputs line up, and give the one whose labels the result takes: None if they have none."""
    if len(arrays) == 1 and 1 <= arrays[0].ndim <= 2:
        return inputs[0] if isinstance(inputs[0], _LABELLED) else None
    labelled = None
    widest = arrays[0]
    for values, array in zip(inputs, arrays, strict=True):
        if array.ndim not in (1, 2):
            raise SettingError(f"an indicator takes a series or a column per asset, not {array.ndim} dimensions")
        if len(array) != len(widest):
            raise SettingError(f"an indicator's inputs must be equally long, not {len(widest)} and {len(array)} rows")
        if array.ndim == 2:
            if widest.ndim == 2 and array.shape != widest.shape:
                raise SettingError(
                    f"an indicator's inputs must be equally wide, not {widest.shape[1]} and {array.shape[1]} columns"
                )
            widest = array
        if isinstance(values, _LABELLED):
            if labelled is not None:
                _check_labels(labelled, values)
            if labelled is None or values.ndim > labelled.ndim:
                labelled = values
    return labelled


def _check_labels(first: Values, second: Values) -> None:
    if first.index is not second.index and not same_labels(first.index, second.index):
        raise SettingError("an indicator's inputs must have the same index: align them first, with `reindex`")
    if first.ndim == second.ndim == 2 and not first.columns.equals(second.columns):
        raise SettingError("an indicator's inputs must have the same assets, in the same order")


def wrap(result: Floats, labelled: Values) -> Values:
    """The result under the input's labels. A read-only result is shared, so writing to what is returned copies it."""
    is_shared = not result.flags.writeable
    if labelled is None:
        return result.copy(order="K") if is_shared else result
    wrapped: Any
    if result.ndim == 1:
        # A third of the time of `pd.Series(...)`, which would be most of a call on a short series.
        manager = SingleBlockManager.from_array(result, labelled.index)
        wrapped = labelled._constructor_from_mgr(manager, manager.axes)
    else:
        wrapped = pd.DataFrame(result, labelled.index, labelled.columns if labelled.ndim == 2 else None, copy=False)
    if is_shared:
        for block in wrapped._mgr.blocks:
            block.refs.add_index_reference(_OTHER_OWNER)
    return wrapped

"""Running an indicator's formula, which sees one column at a time, on whatever the user passed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewalk.arrays import Floats, read_only
from tapewalk.indicators.internal import cache
from tapewalk.indicators.internal.wrapping import Values, common_labels, floats, unwrap, wrap

# Called as formula(*columns, *settings, *outputs). It fills every row of its outputs.
Formula = Callable[..., None]


class StandIn:
    """An input without data, by which a caller learns what it would take to an indicator."""

    def outputs(self, inputs: tuple[Values, ...], count: int) -> list[Values]:
        raise NotImplementedError


def compute(formula: Formula, inputs: tuple[Values, ...], *settings: float) -> Values:
    """An indicator with one output."""
    return compute_several(1, formula, inputs, *settings)[0]


def compute_several(count: int, formula: Formula, inputs: tuple[Values, ...], *settings: float) -> list[Values]:
    """An indicator with `count` outputs."""
    if isinstance(inputs[0], StandIn):
        return inputs[0].outputs(inputs, count)
    arrays = [unwrap(values) for values in inputs]
    labelled = common_labels(inputs, arrays)
    if cache.stores:
        results = cache.recall((formula, settings), arrays, lambda: _run(count, formula, arrays, settings))
    else:
        results = _run(count, formula, arrays, settings)
    return [wrap(result, labelled) for result in results]


def _run(count: int, formula: Formula, arrays: list[NDArray[Any]], settings: tuple[float, ...]) -> list[Floats]:
    columns = [floats(array) for array in arrays]
    for column in columns:
        if column.ndim == 2:
            return _run_per_asset(count, formula, columns, settings, column.shape)
    outputs = [np.empty(len(columns[0])) for _ in range(count)]
    formula(*columns, *settings, *outputs)
    return outputs


def _run_per_asset(
    count: int, formula: Formula, inputs: list[Floats], settings: tuple[float, ...], shape: tuple[int, ...]
) -> list[Floats]:
    """Each asset over the rows where none of its inputs is NaN. A 1-D input, such as a benchmark, serves them all."""
    outputs = [np.empty(shape, order="F") for _ in range(count)]
    for asset in range(shape[1]):
        columns = [table[:, asset] if table.ndim == 2 else table for table in inputs]
        targets = [output[:, asset] for output in outputs]
        missing = np.isnan(columns[0])
        for column in columns[1:]:
            missing |= np.isnan(column)
        _run_on_present_rows(formula, columns, settings, targets, missing)
    return outputs


def _run_on_present_rows(
    formula: Formula,
    columns: list[Floats],
    settings: tuple[float, ...],
    targets: list[Floats],
    missing: NDArray[np.bool],
) -> None:
    absent = np.count_nonzero(missing)
    if not absent:
        formula(*columns, *settings, *targets)
        return
    first, count = int(missing.argmin()), len(missing) - absent
    rows = slice(first, first + count)
    if not np.count_nonzero(missing[rows]):  # listed late or delisted, but without holes: nothing need be copied
        formula(*[column[rows] for column in columns], *settings, *[target[rows] for target in targets])
        for target in targets:
            target[: rows.start] = target[rows.stop :] = np.nan
        return
    present = ~missing
    packed = [np.empty(count) for _ in targets]
    formula(*[read_only(column[present]) for column in columns], *settings, *packed)
    for target, values in zip(targets, packed, strict=True):
        target[missing] = np.nan
        target[present] = values

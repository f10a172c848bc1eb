"""What a finished run logged, as arrays that can be pickled."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from tapewalk.arrays import Integers
from tapewalk.engine.core.codes import NEVER, TAG_UNIT
from tapewalk.engine.core.recorded_values import text_of
from tapewalk.engine.run import Run
from tapewalk.jit.kernels import kernel
from tapewalk.jit.structs import as_records

_PIECE = 8192  # fills, which fit in the processor's cache
_lock = threading.Lock()


def log_of(run: Run) -> "FinishedLog":
    """A run has only one, since making it renumbers the run's own fills. The run cannot go on afterwards."""
    with _lock:
        if "finished_log" not in vars(run):
            vars(run)["finished_log"] = FinishedLog(run)
        return vars(run)["finished_log"]  # type: ignore[no-any-return]


def pieces(count: int) -> Iterator[slice]:
    """So many fills, a few at a time, so that working on them takes next to no memory."""
    return (slice(begin, begin + _PIECE) for begin in range(0, count, _PIECE))


class FinishedLog:
    """Candles are counted from the first traded one, and assets are numbered as they were passed."""

    def __init__(self, run: Run) -> None:
        state, log = run.state, run.state.log
        self.fills = renumbered(run, as_records(log.fills, owner=state))
        self.extras = as_records(log.fill_extras, owner=state)  # empty in a run without events
        self.rejections, self.cuts, self.levels, self.recorded = (
            renumbered(run, as_records(rows)) for rows in (log.rejections, log.cuts, log.levels, log.recorded)
        )
        self.tags = np.zeros(len(self.fills), np.min_scalar_type(state.labels.count))
        if state.labels.count:
            for piece in pieces(len(self.fills)):
                self.tags[piece], self.fills["reason"][piece] = np.divmod(self.fills["reason"][piece], TAG_UNIT)
        self.ambiguous_fills = as_records(log.ambiguous_fills)["value"]
        self.texts = [text_of(state, number) for number in range(state.labels.count + 1)]
        assets = [state.assets[number] for number in run.feed.numbers.tolist()]
        self.last = np.array(
            [(asset.price, asset.scale, asset.financing, asset.income, asset.is_ambiguous) for asset in assets],
            [("price", float), ("scale", float), ("financing", float), ("income", float), ("is_ambiguous", bool)],
        )

    def extra(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        """A field of `FillExtra`, for each fill or some."""
        if len(self.extras):
            return self.extras[name][rows]
        if name == "scale":
            return self.last["scale"].take(self.fills["asset"][rows])
        return np.broadcast_to(NEVER if name == "nanoseconds" else 0.0, len(self.fills[rows]))

    def fills_by_asset(self) -> Iterator[tuple[int, np.ndarray]]:
        """The column of each asset that was traded, and its fills."""
        if len(self.last) == 1:
            yield from [(0, self.fills)] if len(self.fills) else []
            return
        order, ends = self._by_asset
        for column, (begin, end) in enumerate(zip([0, *ends], ends, strict=False)):
            if begin < end:
                yield column, self.fills.take(order[begin:end])

    @cached_property
    def _by_asset(self) -> tuple[np.ndarray, list[int]]:
        order = np.empty(len(self.fills), np.uint32 if len(self.fills) < 2**32 else np.int64)
        ends = np.zeros(len(self.last), np.int64)
        _sort_by_asset(self.fills, order, ends)
        return order, ends.tolist()


@kernel
def _sort_by_asset(fills: Any, order: Any, ends: Integers) -> None:
    """Fill `order` with the rows of each asset's fills in turn, and `ends`, given as zeros, with where they end."""
    for row in range(len(fills)):
        ends[fills[row]["asset"]] += 1
    begin = 0
    for asset in range(len(ends)):
        ends[asset], begin = begin, begin + ends[asset]
    for row in range(len(fills)):
        asset = fills[row]["asset"]
        order[ends[asset]] = row
        ends[asset] += 1


def renumbered(run: Run, rows: np.ndarray) -> np.ndarray:
    """Changes the rows in place."""
    if run.first:
        rows["candle"] -= run.first
    if run.feed.columns != sorted(run.feed.columns):
        columns = np.array([*run.feed.columns, -1])
        for piece in pieces(len(rows)):
            rows["asset"][piece] = columns[rows["asset"][piece]]
    return rows

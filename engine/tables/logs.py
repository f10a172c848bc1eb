"""What a finished run's state holds, copied out of it so that it can be pickled."""

import numpy as np

from tapewalk.engine.core.codes import NEVER, TAG_UNIT
from tapewalk.engine.core.recorded_values import text_of
from tapewalk.engine.run import Run
from tapewalk.jit.structs import as_records


class CopiedLog:
    """Candles are counted from the first traded one, and assets are numbered as they were passed."""

    def __init__(self, run: Run) -> None:
        state, log = run.state, run.state.log
        self.fills, self.rejections, self.cuts, self.levels, self.recorded = (
            renumbered(run, as_records(rows))
            for rows in (log.fills, log.rejections, log.cuts, log.levels, log.recorded)
        )
        self.tags = np.zeros(len(self.fills), np.int64)
        if state.labels.count:
            self.tags, self.fills["reason"] = np.divmod(self.fills["reason"], TAG_UNIT)
        self.extras = as_records(log.fill_extras)  # empty in a run without events
        self.ambiguous_fills = as_records(log.ambiguous_fills)["value"]
        self.texts = [text_of(state, number) for number in range(state.labels.count + 1)]
        assets = [state.assets[number] for number in run.feed.numbers.tolist()]
        self.last = np.array(
            [(asset.price, asset.scale, asset.financing, asset.income, asset.is_ambiguous) for asset in assets],
            [("price", float), ("scale", float), ("financing", float), ("income", float), ("is_ambiguous", bool)],
        )

    def extra(self, name: str) -> np.ndarray:
        """A field of `FillExtra`, for each fill."""
        if len(self.extras):
            return self.extras[name]
        if name == "scale":
            return self.last["scale"].take(self.fills["asset"])
        return np.broadcast_to(NEVER if name == "nanoseconds" else 0.0, len(self.fills))


def renumbered(run: Run, rows: np.ndarray) -> np.ndarray:
    rows["candle"] -= run.first
    rows["asset"] = np.array([*run.feed.columns, -1])[rows["asset"]]
    return rows

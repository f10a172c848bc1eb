"""What was held at each close, what it was worth, and what it had made. Tables have a row for each asset."""

from functools import cached_property

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.engine.inputs.run_setup import RunSetup
from tapewalk.engine.tables.logs import FinishedLog


class HoldingTables:
    def __init__(self, setup: RunSetup, log: FinishedLog, flows: Floats | None) -> None:
        self._setup, self._log, self._flows = setup, log, flows
        self._shape = len(setup.feed.names), setup.feed.length - setup.first

    def _table(self, name: str) -> Floats | None:
        table = self._setup.tables.get(name)
        return None if table is None else table[:, self._setup.first :]

    @cached_property
    def splits(self) -> Floats | None:
        """The shares that one first share has become."""
        ratios = self._table("splits")
        return None if ratios is None else ratios.cumprod(axis=1)

    @cached_property
    def positions(self) -> Floats:
        fills = self._log.fills
        latest = np.zeros(self._shape, np.int64)  # of the fills so far, counted from 1
        np.maximum.at(latest, (fills["asset"], fills["candle"]), np.arange(1, len(fills) + 1))
        np.maximum.accumulate(latest, axis=1, out=latest)
        if self.splits is None:
            return np.concatenate(([0.0], fills["position"]))[latest]
        first_shares = fills["position"] / self.splits[fills["asset"], fills["candle"]]
        return np.concatenate(([0.0], first_shares))[latest] * self.splits

    def _worth(self, prices: Floats) -> Floats:
        """The positions at some prices, in the account's money."""
        values = self.positions * prices
        values *= self._setup.multipliers[:, None]
        for column in np.flatnonzero(self._setup.currencies).tolist():
            values[column] *= self._setup.rates_of(column)[self._setup.first :]  # type: ignore[index]
        return np.nan_to_num(values, copy=False)

    def _closes(self) -> Floats:
        closes = self._setup.feed.frame["close"].iloc[self._setup.first :]
        return np.atleast_2d(pd.DataFrame(closes).ffill().to_numpy().T)

    @cached_property
    def exposures(self) -> Floats:
        """Negative for a short, whatever the sign of its price."""
        closes, offsets = self._closes(), self._table("offsets")
        if offsets is not None:
            rolls = self._table("rolls")
            after = (
                offsets if rolls is None else np.where(rolls > 0, np.hstack([offsets[:, 1:], offsets[:, -1:]]), offsets)
            )
            closes = closes + after
        return self._worth(np.abs(closes) if any(self._setup.contracts) else closes)

    def profits(self) -> Floats:
        """So far, after costs."""
        fills = self._log.fills
        received = np.zeros(self._shape) if self._flows is None else self._flows[:, self._setup.first :].copy()
        paid = fills["units"] * fills["price"] * self._log.extra("scale") + fills["fee"]
        np.subtract.at(received, (fills["asset"], fills["candle"]), paid)
        profits = received.cumsum(axis=1, out=received)
        profits += self._worth(self._closes()) if any(self._setup.contracts) else self.exposures
        return profits

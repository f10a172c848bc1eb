"""What is shown and journalled at each close."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tapewalk.reports.formatting import exact, money, plain, reason
from tapewalk.research.optimize.export import records
from tapewalk.runner.result import Result

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Decision:
    """One strategy at one close. Rows have the columns of a result's `fills`, `rejections` and `next_orders`."""

    strategy: str
    time: pd.Timestamp  # when the candle opened
    decided_at: pd.Timestamp  # by the source's clock
    late: bool  # a later candle had closed by then
    fills: Rows
    rejections: Rows
    position: float | dict[str, float]
    equity: float
    orders: Rows | None  # those that stand; None far back in a long catch-up
    ruined: bool

    def as_json(self) -> str:
        times = {"time": self.time.isoformat(), "decided_at": self.decided_at.isoformat()}
        return json.dumps(vars(self) | times, allow_nan=False)

    @classmethod
    def from_json(cls, line: str) -> Self:
        values = json.loads(line)
        return cls(**values | {name: pd.Timestamp(values[name]) for name in ("time", "decided_at")})

    def __str__(self) -> str:
        if isinstance(self.position, dict):
            held = ", ".join(f"{plain(name)} {exact(units)}" for name, units in self.position.items() if units)
        else:
            held = exact(self.position) if self.position else ""
        marks = "  late" * self.late + "  ruined" * self.ruined
        lines = [f"{self.time}  {plain(self.strategy)}  equity {money(self.equity)}  position {held or 'flat'}{marks}"]
        for fill in self.fills:
            why = reason(fill["reason"], fill["tag"])
            lines.append(f"  filled    {self._trade(fill)} at {exact(fill['price'])} ({why})")
        lines += [f"  rejected  {self._trade(order)} ({order['reason']})" for order in self.rejections]
        for order in self.orders or ():
            terms = ", ".join(f"{name} {exact(order[name])}" for name in ("stop", "limit") if order[name] is not None)
            tag = f" ({plain(order['tag'])})" if order["tag"] else ""
            lines.append(f"  order     {self._trade(order)}{f', {terms}' if terms else ' at market'}{tag}")
        return "\n".join(lines)

    def _trade(self, row: dict[str, Any]) -> str:
        asset, units = f" {plain(row['asset'])}" if isinstance(self.position, dict) else "", row["units"] or 0.0
        return f"{'sell' if units < 0 else 'buy'} {exact(abs(units))}{asset}"


def decisions_of(name: str, result: Result, first: int, now: pd.Timestamp, is_late: bool) -> Iterator[Decision]:
    """Those of a replay's traded candles from row `first` on. `is_late` is about the last; all others are."""
    times, fills, rejections = result.times, defaultdict(list), defaultdict(list)
    if (skipped := int(result.fill_rows.searchsorted(first))) < result.fill_count:
        for row, fill in zip(result.fill_rows[skipped:].tolist(), records(result.fills.iloc[skipped:]), strict=True):
            fills[row].append(fill)
    if result.rejection_count:
        new = result.rejections[result.rejections["time"] >= times[first]]
        for row, order in zip(times.searchsorted(new["time"]).tolist(), records(new), strict=True):
            rejections[row].append(order)
    positions = np.asarray(result.position)[first:].tolist()
    for row, (time, held) in enumerate(zip(times[first:], positions, strict=True), first):
        is_last = row == len(times) - 1
        yield Decision(
            name,
            time,
            now,
            is_late or not is_last,
            fills.get(row, []),
            rejections.get(row, []),
            dict(zip(result.assets, held, strict=True)) if result.is_portfolio else held,
            float(result.equity_values[row]),
            records(result.next_orders) if is_last else None,
            result.ruined_at is not None and time >= result.ruined_at,
        )

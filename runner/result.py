"""What `backtest` returns."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tapewalk import reports
from tapewalk.engine.results import Record
from tapewalk.engine.tables.notes import counted, cuts_note


class Result(Record):
    """A run's equity, returns, position, fills, trades and rejections, with its statistics and its report."""

    stats_options: Mapping[str, Any] = {}  # risk_free, periods_per_year and benchmark, as `backtest` got them
    fallback_reason = ""  # why the hooks did not run compiled

    def notices_for(self, name: str) -> list[str]:
        """What its user should hear about this run, a line each, calling the strategy by `name`."""
        lines = []
        if self.fallback_reason:
            lines.append(f"{name} ran as plain Python, which is slower: {self.fallback_reason}")
        if self.rejection_count:
            time, reason = self.rejections.loc[0, ["time", "reason"]]
            count = counted(self.rejection_count, "order")
            lines.append(f"{name}: {count} rejected, first at {time} ({reason}); see result.rejections or the report")
        if self.cut_count:
            lines.append(f"{name}: {cuts_note(self.cuts)}; see result.cuts")
        if self.ruined_at is not None:
            lines.append(f"{name} was ruined at {self.ruined_at}: its equity fell to zero or below, and trading ended")
        return lines

    @cached_property
    def stats(self) -> reports.Statistics:
        return reports.judge(self, **self.stats_options)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one HTML page that opens offline."""
        reports.write_report(path, self._named, title=title)

    @property
    def _named(self) -> dict[str, "Result"]:
        return {type(self.strategy).__name__: self}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "stats"}

    def __repr__(self) -> str:
        return reports.as_text(self._named)

    def _repr_html_(self) -> str:
        return reports.as_html(self._named)

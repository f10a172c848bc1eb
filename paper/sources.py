"""A spec's `data`, looked at again and again: its closed candles, and how far they are complete."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tapewalk.data import as_panel, interval_of, parse_interval
from tapewalk.data.date_ranges import span_of
from tapewalk.data.exchanges.live import SETTLING, LiveMarket
from tapewalk.data.timezones import zone_named
from tapewalk.paper.file_source import FileSource
from tapewalk.paper.reading import Reading
from tapewalk.specs.data_section import DataSpec

_LEAST_PATIENCE = pd.Timedelta(minutes=5)


class ExchangeSource:
    def __init__(self, section: DataSpec, name: str, others: dict[str, LiveMarket]) -> None:
        """`others` has a market of each exchange that is in use already."""
        self._section, self._name = section, name
        self._market = LiveMarket(section.exchange, str(section.symbol), parse_interval(str(section.interval)))
        self._market.share_client(others.setdefault(self._market.name, self._market))

    def read(self, last: pd.Timestamp | None) -> Reading:
        section, zone = self._section, self._section.timezone or "UTC"
        first = span_of(section.start, None, zone)[0]
        assert first is not None  # a spec with an exchange has `from`
        candles, forming, now, next_close = self._market.since(first) if last is None else self._market.after(last)
        closed = {}
        if candles is not None:
            candles = candles.tz_convert(zone_named(zone))
            for extra in section.extra:
                candles = extra.join(candles, Path())
            candles.attrs["name"], closed[self._name] = section.symbol, candles
        begun = {} if forming is None else {self._name: forming}
        return Reading(closed, begun, now, None, (now - next_close).total_seconds())


class Arrivals(NamedTuple):
    candles: pd.DataFrame  # the closed ones
    reading: Reading

    @property
    def interval(self) -> pd.Timedelta:
        return interval_of(self.candles.index[-1000:]) if len(self.candles) > 1 else _LEAST_PATIENCE

    @property
    def patience(self) -> pd.Timedelta:
        """How long a portfolio waits for one asset's candle, once another's has come."""
        return max(self.interval / 2, _LEAST_PATIENCE)

    def complete(self, last: pd.Timestamp | None) -> int:
        """How many rows no asset can still add to. One that had stopped before the row at `last` is not waited for."""
        times = self.candles.index
        if self.candles.columns.nlevels == 1:
            return len(times)
        closes, counts = self.candles["close"], []
        since = int(times.searchsorted(last)) if last is not None else len(times) - 2
        for name, has_candle in zip(closes.columns, ~np.isnan(closes.to_numpy().T), strict=True):
            count = len(times) - int(has_candle[::-1].argmax()) if has_candle.any() else 0
            if (forming := self.reading.forming.get(name)) is not None:
                counts.append(max(count, int(times.searchsorted(forming - self.interval / 2))))
            elif count > since:
                counts.append(count)
        return min(counts, default=len(times))


class Sources:
    def __init__(self, section: DataSpec, folder: Path) -> None:
        section = section.absolute(folder).model_copy(update={"end": None})
        self._by_asset = []
        parts = {"": section}
        if isinstance(assets := section.assets, dict):
            self._by_asset = [extra for extra in section.extra if extra.is_by_asset(folder, assets)]
            shared = section.model_copy(update={"extra": [own for own in section.extra if own not in self._by_asset]})
            parts = {name: DataSpec.model_construct(**dict(shared._with_defaults(own))) for name, own in assets.items()}
        markets: dict[str, LiveMarket] = {}
        self._parts = [
            ExchangeSource(own, name, markets) if own.path is None and own.assets is None else FileSource(own, name)
            for name, own in parts.items()
        ]
        self._frames: list[pd.DataFrame] = []
        self._overdue: float | None = None  # of the market that is to be looked at soonest
        self._has_files = any(isinstance(part, FileSource) for part in self._parts)

    def read(self, last: pd.Timestamp | None) -> Arrivals | None:
        """All candles, or those from a little before `last` on. Unchanged files give the very same frame."""
        readings = [part.read(last) for part in self._parts]
        self._overdue = min((own.overdue for own in readings if own.overdue is not None), key=_wait, default=None)
        reading = Reading(
            {name: candles for own in readings for name, candles in own.closed.items()},
            {name: time for own in readings for name, time in own.forming.items()},
            min(own.now for own in readings),
            max((own.written for own in readings if own.written is not None), default=None),
            self._overdue,
        )
        if not (frames := list(reading.closed.values())):
            return None
        if list(map(id, frames)) != list(map(id, self._frames)):
            candles = reading.closed[""] if "" in reading.closed else as_panel(reading.closed)
            for extra in self._by_asset:
                candles = extra.join(candles, Path())
            self._frames, self._candles = frames, candles
        return Arrivals(self._candles, reading)

    @property
    def until_settled(self) -> float:
        """If an exchange's candle was closing just as it was looked at, the seconds until it is whole."""
        settling = SETTLING.total_seconds()
        return settling - self._overdue if self._overdue is not None and abs(self._overdue) < settling else 0.0

    @property
    def pause(self) -> float:
        """Seconds until the next look."""
        return min(_wait(self._overdue) if self._overdue is not None else np.inf, 0.5 if self._has_files else 30.0)


def _wait(overdue: float) -> float:
    """Seconds to wait: until the close, and then ever longer for a candle that does not come."""
    return 0.2 + (-overdue if overdue < 0 else overdue / 2)

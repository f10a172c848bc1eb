"""What happened inside candles: shorter candles, trades or quotes."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.times import ticks
from tapewalk.data.candles import as_candles, is_labelled
from tapewalk.data.checks import FIELDS
from tapewalk.data.readers.column_detection import Layout, candle_layout
from tapewalk.data.readers.formats.files import whole
from tapewalk.data.readers.raw_table import RawTable, ReadNotes, ReadOptions
from tapewalk.data.readers.read import Source, checked, read_each, read_with_findings
from tapewalk.data.readers.trades_to_candles import in_tick_order, ticks_of
from tapewalk.data.timezones import ZONE_ASSUMED
from tapewalk.errors import DataError


def read_detail(path: Source | Any, **options: Any) -> pd.DataFrame:
    """Candles; or trades as `price` and `size`; or quotes as `bid` and `ask`, less crossed ones.

    Times are zone-aware and never fall; those of trades and quotes may repeat. The options are those of
    `read_candles`, but for `interval`. Times without a zone show as UTC, and follow the candles in a backtest.
    """
    reading = checked(ReadOptions(**{"signed": True, **options}))
    if isinstance(path, pd.DataFrame) and is_labelled(path) and not options and path.index.tz:  # type: ignore[attr-defined]
        return as_candles(path, signed=True)
    findings = ReadNotes()

    def read(parts: Iterator[RawTable]) -> pd.DataFrame | None:
        first = whole(list(itertools.islice(parts, 1)))
        if not _has_ticks(candle_layout(first, reading)):
            return None
        found = ticks_of(candle_layout(whole([first, *parts]), reading), reading, findings)
        if found.empty:
            raise DataError("there are no trades or quotes")
        return in_tick_order(found.iloc[::-1] if found.index[0] > found.index[-1] else found).drop(
            columns="id", errors="ignore"
        )

    found = read_each(path, reading, read, findings)
    if (pieces := [piece for piece in found.values() if piece is not None]) and len(pieces) == len(found):
        detail = _in_sequence(sorted(pieces, key=lambda piece: piece.index[0]))
    else:
        detail, findings = read_with_findings(path, None, reading)
    if findings.is_zone_assumed or (isinstance(path, pd.DataFrame) and path.attrs.get(ZONE_ASSUMED)):
        detail.attrs[ZONE_ASSUMED] = True
    return detail


def _has_ticks(layout: Layout) -> bool:
    """A `close` alone is known only when its candle ends, while a `price` or a `last` is known at its time."""
    roles = layout.roles
    is_last = "close" in roles and FIELDS[0] not in roles and "clos" not in layout.table.names[roles["close"]].lower()
    return "price" in roles or "bid" in roles or is_last


def _in_sequence(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    if len({tuple(piece.columns) for piece in pieces}) > 1:
        raise DataError("some files of the detail hold trades, and others quotes")
    joined = pd.concat([piece.tz_convert(pd.DatetimeIndex(pieces[0].index).tz) for piece in pieces])
    if (np.diff(ticks(joined.index)) < 0).any():
        raise DataError("the files of the detail overlap in time, so some rows would count twice")
    return joined

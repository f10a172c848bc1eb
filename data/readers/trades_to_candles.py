"""Candles from raw trades, a part of the file at a time."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tapewalk.common.times import ticks
from tapewalk.data.checks import FIELDS
from tapewalk.data.intervals import DAY
from tapewalk.data.periods import periods_of
from tapewalk.data.readers.cleaning import priced_rows, refuse, refuse_bad_prices, refuse_several_symbols, with_volume
from tapewalk.data.readers.column_detection import Layout
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import Times, UnclearDates
from tapewalk.data.readers.raw_table import RawTable, ReadNotes, ReadOptions
from tapewalk.errors import DataError


def holds_trades(layout: Layout, length: pd.Timedelta | None, options: ReadOptions) -> bool:
    """Whether to make candles of a table's single prices. Those a day or more apart, or evenly spaced, are closes."""
    if "price" not in layout.roles:
        return False
    layout, _ = priced_rows(layout, options, ReadNotes())
    if len(layout.table.cells) < 3:
        return length is not None
    try:
        times = Times(layout.table, options, ReadNotes()).read(layout.roles["time"], layout.roles.get("clock"))
    except UnclearDates:  # the rest of the file, or another piece, may yet tell
        return length is not None
    steps = np.abs(np.diff(ticks(times)))
    if np.median(steps) > 0.8 * DAY / pd.Timedelta(1, unit=times.unit):
        return False
    lengths, counts = np.unique(steps, return_counts=True)
    if length is None and (lengths[counts.argmax()] == 0 or counts.max() < max(len(steps) / 2, 2)):
        raise DataError("these are trades, not candles; say which candles to make with `interval`, such as 15m")
    return length is not None


def partial_candles(
    layout: Layout, parts: Iterable[RawTable], length: pd.Timedelta, options: ReadOptions, findings: ReadNotes
) -> pd.DataFrame:
    """Each part's candles, with the times of their `first` and `last` trades, for `merged` to join."""
    found, count, newest_first = [], 0, False
    for part in parts:
        own = replace(layout, table=replace(part, names=layout.table.names))
        trades = _trades(own, options, findings)
        if trades.empty:
            continue
        count += len(trades)
        if trades.index[0] != trades.index[-1]:
            newest_first = trades.index[0] > trades.index[-1]
        found.append(_candles(_in_order(trades.iloc[::-1] if newest_first else trades), length))
    if not found:
        raise DataError("there are no trades")
    findings.notes["trades"] = f"{count:,}"
    zone = found[0].index.tz  # type: ignore[attr-defined]
    return pd.concat([candles.tz_convert(zone) for candles in (found[::-1] if newest_first else found)])


def _trades(layout: Layout, options: ReadOptions, findings: ReadNotes) -> pd.DataFrame:
    layout, prices = priced_rows(layout, options, findings)
    table, roles, price = layout.table, layout.roles, prices["price"]
    if table.cells.empty:
        return pd.DataFrame()
    refuse_several_symbols(table)
    refuse_bad_prices("price", price, table.where)
    times = Times(table, options, findings).read(roles["time"], roles.get("clock")).as_unit("us")
    numbers = Numbers(table, options, [roles["price"]])
    layout, size = with_volume(layout, numbers, price)
    refuse(np.isinf(size), table.where, lambda row: "the size is infinite")
    findings.notes["columns"] = layout.describe()
    columns = {"price": price, "size": np.abs(size)}  # some exchanges give sales a negative size
    if "id" in roles and (ids := numbers.optional(roles["id"])) is not None:
        columns["id"] = ids
    return pd.DataFrame(columns, index=times, copy=False)


def _in_order(trades: pd.DataFrame) -> pd.DataFrame:
    """By time, then by id, else as they stand. Overlapping pages of an API repeat trades; those count once."""
    if "id" in trades and not (np.diff(trades["id"].to_numpy()) > 0).all():
        trades = trades.take(np.lexsort((trades["id"].to_numpy(), ticks(trades.index))))
        is_repeat = (np.diff(ticks(trades.index)) == 0) & (np.diff(trades.to_numpy(), axis=0) == 0).all(axis=1)
        return trades[np.append(True, ~is_repeat)]
    return trades if trades.index.is_monotonic_increasing else trades.sort_index(kind="stable")


def _candles(trades: pd.DataFrame, length: pd.Timedelta) -> pd.DataFrame:
    first, starts, _ = periods_of(pd.DatetimeIndex(trades.index), length)
    last = np.append(first[1:], len(trades)) - 1
    price, size, times = trades["price"].to_numpy(), trades["size"].to_numpy(), ticks(trades.index)
    columns = (price[first], np.maximum.reduceat(price, first), np.minimum.reduceat(price, first), price[last])
    volume = size[first] if np.isnan(size).all() else np.add.reduceat(np.nan_to_num(size), first)
    fields = dict(zip(FIELDS, (*columns, volume), strict=True))
    return pd.DataFrame({**fields, "first": times[first], "last": times[last]}, index=starts)


def merged(pieces: Mapping[Path, pd.DataFrame]) -> pd.DataFrame:
    """Whole candles from each file's `partial_candles`."""
    paths = sorted(pieces, key=lambda path: pieces[path]["first"].min())
    for earlier, later in itertools.pairwise(paths):
        if pieces[later]["first"].min() < pieces[earlier]["last"].max():
            raise DataError(f"the trades of {earlier} and {later} overlap in time, so some would count twice")
    zone = pieces[paths[0]].index.tz  # type: ignore[attr-defined]
    parts = pd.concat([pieces[path].tz_convert(zone) for path in paths])
    times = ticks(parts.index)
    by_first, by_last = np.lexsort((parts["first"], times)), np.lexsort((parts["last"], times))
    first = np.flatnonzero(np.append(True, np.diff(times[by_first]) != 0))
    last = np.append(first[1:], len(parts)) - 1
    open_, high, low, close, volume = (parts[name].to_numpy() for name in FIELDS)
    columns = (
        open_[by_first[first]],
        np.maximum.reduceat(high[by_first], first),
        np.minimum.reduceat(low[by_first], first),
        close[by_last[last]],
        np.add.reduceat(volume[by_first], first),
    )
    return pd.DataFrame(dict(zip(FIELDS, columns, strict=True)), index=parts.index[by_first[first]])

"""Candles from raw trades or quotes, a part of the file at a time."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.times import ticks
from tapewalk.data.checks import PRICES, QUOTES
from tapewalk.data.date_ranges import span_of
from tapewalk.data.intervals import DAY
from tapewalk.data.periods import periods_of
from tapewalk.data.readers.cleaning import (
    is_signed,
    priced_rows,
    refuse,
    refuse_bad_prices,
    refuse_several_symbols,
    with_volume,
)
from tapewalk.data.readers.column_detection import Layout
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import Times, UnclearDates
from tapewalk.data.readers.raw_table import RawTable, ReadNotes, ReadOptions
from tapewalk.errors import DataError


def holds_trades(layout: Layout, length: pd.Timedelta | None, options: ReadOptions) -> bool:
    """Whether to make candles of a table's single prices. Those a day or more apart, or evenly spaced, are closes."""
    if "price" not in layout.roles and "bid" not in layout.roles:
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
        kind = "trades" if "price" in layout.roles else "quotes"
        raise DataError(f"these are {kind}, not candles; say which candles to make with `interval`, such as 15m")
    return length is not None


def partial_candles(
    layout: Layout, parts: Iterable[RawTable], length: pd.Timedelta, options: ReadOptions, findings: ReadNotes
) -> pd.DataFrame:
    """Each part's candles, with the times of their `first` and `last` trades, for `merged` to join."""
    found, count, newest_first = [], 0, False
    for part in parts:
        own = layout.on(part, options)
        trades = ticks_of(own, options, findings)
        if not trades.empty and (stop := span_of(None, options.until, trades.index[0].tz)[1]):
            trades = trades[trades.index < stop]
        if trades.empty:
            continue
        count += len(trades)
        if trades.index[0] != trades.index[-1]:
            newest_first = trades.index[0] > trades.index[-1]
        found.append(_candles(in_tick_order(trades.iloc[::-1] if newest_first else trades), length))
    if not found:
        if options.until is None:
            raise DataError("there are no trades")
        return pd.DataFrame()
    findings.notes["trades" if "price" in layout.roles else "quotes"] = f"{count:,}"
    zone = found[0].index.tz  # type: ignore[attr-defined]
    return pd.concat([candles.tz_convert(zone) for candles in (found[::-1] if newest_first else found)])


def ticks_of(layout: Layout, options: ReadOptions, findings: ReadNotes) -> pd.DataFrame:
    """A table's trades as `price`, `size` and perhaps `id`; or its quotes as `bid` and `ask`, less crossed ones."""
    layout, prices = priced_rows(layout, options, findings)
    table, roles = layout.table, layout.roles
    if table.cells.empty:
        return pd.DataFrame()
    refuse_several_symbols(table)
    times = Times(table, options, findings).read(roles["time"], roles.get("clock")).as_unit("us")
    if "bid" in prices:
        findings.notes["columns"] = layout.describe()
        if table.names[roles["bid"]] == "<BID>":  # MetaTrader leaves the side that has not changed blank
            prices = {side: np.asarray(pd.Series(own).ffill(), np.float64) for side, own in prices.items()}
        bid, ask = prices["bid"], prices["ask"]
        # A missing side is written as nothing or as zero.
        is_firm = (bid <= ask) & ((bid != 0) | (bid < 0).any())
        if is_firm.mean() < 0.5:
            refuse(~is_firm, table.where, lambda row: f"the bid is {bid[row]:.10g} and the ask {ask[row]:.10g}")
        if not is_firm.all():
            findings.notes["crossed quotes"] = "dropped, as are those with one side"
        signed, table = is_signed(bid, table.where, table.warn, options), table.keep(is_firm)
        for side in QUOTES:
            refuse_bad_prices(side, prices[side][is_firm], table.where, signed)
        return pd.DataFrame({"bid": bid[is_firm], "ask": ask[is_firm]}, index=times[is_firm], copy=False)
    role, price = next(iter(prices.items()))
    refuse_bad_prices("price", price, table.where, is_signed(price, table.where, table.warn, options))
    numbers = Numbers(table, options, [roles[role]])
    layout, size = with_volume(layout, numbers, price)
    refuse(np.isinf(size), table.where, lambda row: "the size is infinite")
    findings.notes["columns"] = layout.describe()
    columns = {"price": price, "size": np.abs(size)}  # some exchanges give sales a negative size
    if "id" in roles and (ids := numbers.optional(roles["id"])) is not None:
        columns["id"] = ids
    return pd.DataFrame(columns, index=times, copy=False)


def in_tick_order(trades: pd.DataFrame) -> pd.DataFrame:
    """By time, then by id, else as they stand. Overlapping pages of an API repeat trades; those count once."""
    if "id" in trades and not (np.diff(trades["id"].to_numpy()) > 0).all():
        trades = trades.take(np.lexsort((trades["id"].to_numpy(), ticks(trades.index))))
        is_repeat = (np.diff(ticks(trades.index)) == 0) & (np.diff(trades.to_numpy(), axis=0) == 0).all(axis=1)
        return trades[np.append(True, ~is_repeat)]
    return trades if trades.index.is_monotonic_increasing else trades.sort_index(kind="stable")


def _candles(trades: pd.DataFrame, length: pd.Timedelta) -> pd.DataFrame:
    first, starts, _ = periods_of(pd.DatetimeIndex(trades.index), length)
    last = np.append(first[1:], len(trades)) - 1

    def prices(names: Iterable[str], price: Floats) -> dict[str, Floats]:
        extremes = np.maximum.reduceat(price, first), np.minimum.reduceat(price, first)
        return dict(zip(names, (price[first], *extremes, price[last]), strict=True))

    if "bid" in trades:
        bid, ask = trades["bid"].to_numpy(), trades["ask"].to_numpy()
        fields = prices(PRICES, (bid + ask) / 2) | {"volume": np.full(len(first), np.nan)}
        fields |= prices(QUOTES["bid"], bid) | prices(QUOTES["ask"], ask)
    else:
        size = trades["size"].to_numpy()
        volume = size[first] if np.isnan(size).all() else np.add.reduceat(np.nan_to_num(size), first)
        fields = prices(PRICES, trades["price"].to_numpy()) | {"volume": volume}
    times = ticks(trades.index)
    return pd.DataFrame({**fields, "first": times[first], "last": times[last]}, index=starts)


def merged(pieces: Mapping[Path, pd.DataFrame]) -> pd.DataFrame:
    """Whole candles from each file's `partial_candles`."""
    paths = sorted((path for path in pieces if len(pieces[path])), key=lambda path: pieces[path]["first"].min())
    if not paths:
        raise DataError("there are no trades before `to`")
    for earlier, later in itertools.pairwise(paths):
        if pieces[later]["first"].min() < pieces[earlier]["last"].max():
            raise DataError(f"the trades of {earlier} and {later} overlap in time, so some would count twice")
    zone = pieces[paths[0]].index.tz  # type: ignore[attr-defined]
    parts = pd.concat([pieces[path].tz_convert(zone) for path in paths])
    times = ticks(parts.index)
    by_first, by_last = np.lexsort((parts["first"], times)), np.lexsort((parts["last"], times))
    first = np.flatnonzero(np.append(True, np.diff(times[by_first]) != 0))
    last = np.append(first[1:], len(parts)) - 1
    sums = {"high": np.maximum, "low": np.minimum, "volume": np.add}

    def whole(name: str) -> Floats:
        values, field = parts[name].to_numpy(), name.rpartition("_")[2]
        if field in sums:
            return np.asarray(sums[field].reduceat(values[by_first], first))
        return values[by_first[first] if field == "open" else by_last[last]]

    names = parts.columns.drop(["first", "last"])
    return pd.DataFrame({name: whole(name) for name in names}, index=parts.index[by_first[first]])

"""Tables with a row for each time and asset."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tapewalk.arrays import Integers
from tapewalk.common.times import ticks
from tapewalk.data.checks import FIELDS, PRICES
from tapewalk.data.column_names import TIMES, VAGUE_SYMBOLS, key, ranked_role, role_of
from tapewalk.data.readers.cleaning import checked_rows, refuse
from tapewalk.data.readers.column_detection import Layout, apply_columns
from tapewalk.data.readers.raw_table import (
    RawTable,
    ReadNotes,
    ReadOptions,
    SeveralAssets,
    count_values,
    is_text,
    plain_text,
    sample,
    symbols_in,
)
from tapewalk.data.timezones import in_zone_of, offsets_of
from tapewalk.errors import DataError

_JUDGED_ROWS = 50_000


def symbol_column(table: RawTable) -> int | None:
    """The column that names each row's asset. One without a plain name must tell apart the rows of one time."""
    ranked = sorted(
        (found[1], at) for at, name in enumerate(table.names) if (found := ranked_role(name)) and found[0] == "symbol"
    )
    named = [position for _, position in ranked if table.cells[position].notna().any()]
    if len(named) == 1:
        return named[0]
    keys, roles = list(map(key, table.names)), list(map(role_of, table.names))
    vague = [keys.index(name) for name in VAGUE_SYMBOLS if name in keys]
    if "close" in roles:  # trades, with their sides and ids, may share a time anyway
        vague += [at for at, role in enumerate(roles) if role is None and keys[at] and _is_words(table.cells[at])]
    if not (named or vague):
        return None
    head, times = table.cells.iloc[:_JUDGED_ROWS], _time_columns(table)
    if times and head.duplicated(times).mean() > (0 if named else 0.2):
        for position in named or vague:
            is_repeated = named or head[position].duplicated().any()
            if is_repeated and not head.duplicated([*times, position]).any():
                return position
    return named[0] if named else None


def _is_words(cells: pd.Series) -> bool:
    return is_text(cells) and not count_values(sample(cells, 5))


def _time_columns(table: RawTable) -> list[int]:
    named = [position for position, name in enumerate(table.names) if role_of(name) in (*TIMES, "close_time")]
    return named if table.index_time is None else [table.index_time]


def refuse_long_table(table: RawTable, options: ReadOptions) -> None:
    """Tell from the first rows, so that a large table is not read as one asset's first."""
    table = apply_columns(table, options.columns)[0]
    if (position := symbol_column(table)) is None or not (times := _time_columns(table)):
        return
    head = table.cells.iloc[:_JUDGED_ROWS]
    if len(symbols := symbols_in(head[position])) < 2:
        return
    if head.dropna(subset=position).drop_duplicates([*times, position]).duplicated(times).any():
        listed = ", ".join(repr(symbol) for symbol in symbols[:3])
        raise SeveralAssets(f"{table.names[position]!r} holds several assets ({listed})")


def coded_symbols(table: RawTable, position: int) -> tuple[Integers, list[str]]:
    """Each row's number among the assets' names, and those names."""
    codes, names = pd.factorize(table.cells[position])
    refuse(codes < 0, table.where, lambda row: f"the asset's name ({table.names[position]!r}) is missing")
    merged, plain, alike = _plain_names(tuple(np.asarray(names, object)))
    codes = codes if len(plain) == len(names) else merged[codes]
    if "" in plain:
        refuse(codes == plain.index(""), table.where, lambda row: "the asset's name is blank")
    if alike:
        table.warn(f"{' and '.join(map(repr, alike[:2]))} are read as different assets")
    return codes, list(plain)


@functools.lru_cache(maxsize=1)  # the parts of a file by date mostly have the same names
def _plain_names(names: tuple[Any, ...]) -> tuple[Integers, list[str], list[str]]:
    """Each name's place among the distinct plain ones; those; and the ones that differ only in capitals or a dot."""
    merged, plain = pd.factorize(pd.Index([plain_text(name) for name in names]))
    alike = plain[plain.str.casefold().str.rstrip(".").duplicated(keep=False)]
    return merged, plain.tolist(), sorted(alike, key=str.casefold)


@dataclass
class LongPart:
    """The checked rows of a part of a table. Times and assets are numbers among the part's own."""

    times: pd.DatetimeIndex
    assets: list[str]
    time_codes: Any
    asset_codes: Any
    columns: dict[str, Any]
    places: RawTable  # without cells: it names rows in messages


def long_parts(layouts: Iterable[Layout], symbol: int, options: ReadOptions, findings: ReadNotes) -> Iterator[LongPart]:
    for layout in layouts:
        layout, times, columns = checked_rows(
            replace(layout, roles={**layout.roles, "symbol": symbol}), options, findings
        )
        if len(times):
            asset_codes, assets = coded_symbols(layout.table, symbol)
            time_codes, distinct = pd.factorize(times)
            places = replace(layout.table, cells=layout.table.cells[[]])
            codes = time_codes.astype(np.int32), asset_codes.astype(np.int32)
            yield LongPart(pd.DatetimeIndex(distinct), assets, *codes, columns, places)


def spread(parts: list[LongPart], by_name: bool) -> tuple[dict[str, Any], pd.DatetimeIndex, list[str]]:
    """Each field as a table by asset and time; the times; and the assets. The parts' columns are used up."""
    if not parts:
        raise DataError("there are no candles")
    assets = list(dict.fromkeys(name for part in parts for name in part.assets))
    assets = sorted(assets) if by_name else assets
    times = _union([part.times for part in parts])
    numbers, instants = pd.Index(assets), ticks(times)
    cells = []
    for part in parts:
        starts = numbers.get_indexer(pd.Index(part.assets)) * len(times)
        rows = instants.searchsorted(ticks(part.times.as_unit(times.unit)))
        cells.append(starts.take(part.asset_codes) + rows.take(part.time_codes))
        part.asset_codes = part.time_codes = None
    is_held = np.zeros(len(assets) * len(times), bool)
    for own in cells:
        is_held[own] = True
    if np.count_nonzero(is_held) < sum(map(len, cells)):
        _refuse_different(parts, cells, times, assets)
    tables: dict[str, Any] = {}
    is_flat = all(part.columns["open"] is part.columns["close"] for part in parts)
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        if is_flat and name in PRICES[1:]:
            tables[name] = tables["open"]
            continue
        is_words = any(part.columns[name].dtype.kind == "O" for part in parts if name in part.columns)
        is_full = is_held.all() and all(name in part.columns for part in parts)
        table = np.empty(is_held.shape, object if is_words else np.float64)
        if not (is_full or is_words):
            table.fill(np.nan)
        for part, own in zip(parts, cells, strict=True):
            if (values := part.columns.pop(name, None)) is not None:
                table[own] = values if isinstance(values, np.ndarray) else values.to_numpy(np.float64, na_value=np.nan)
        tables[name] = table.reshape(len(assets), len(times))
        pa.default_memory_pool().release_unused()  # or the file's column and its table would both stay in memory
    return dict(sorted(tables.items(), key=lambda field: field[1].dtype.kind == "O")), times, assets


def _union(indexes: list[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    instants = pd.DatetimeIndex(np.concatenate([index.tz_convert(None) for index in indexes]), tz="UTC")
    if len({str(index.tz) for index in indexes}) == 1:
        instants = instants.tz_convert(indexes[0].tz)
    else:
        instants = in_zone_of(instants, np.concatenate(list(map(offsets_of, indexes))))
    return instants.unique().sort_values().rename("time")


def _refuse_different(parts: list[LongPart], cells: list[Integers], times: pd.DatetimeIndex, assets: list[str]) -> None:
    """Rows of one asset and time must agree."""
    every, ends = np.concatenate(cells), np.cumsum(list(map(len, cells)))
    rows = np.flatnonzero(pd.Index(every).duplicated(keep=False))
    rows = rows[np.argsort(every[rows], kind="stable")]
    values = np.array([np.concatenate([part.columns[name] for part in parts])[rows] for name in FIELDS])
    agrees = np.isclose(values[:, 1:], values[:, :-1], rtol=1e-12, atol=0, equal_nan=True).all(axis=0)
    if (differs := ~agrees & (every[rows[1:]] == every[rows[:-1]])).any():
        pair = rows[differs.argmax() :][:2]
        first, second = (
            parts[n].places.source + parts[n].places.where(row - ends[n] + len(cells[n]))
            for row, n in zip(pair, ends.searchsorted(pair, "right"), strict=True)
        )
        asset, time = divmod(int(every[pair[0]]), len(times))
        raise DataError(f"{first} and {second} are different candles of {assets[asset]} at {times[time]}")

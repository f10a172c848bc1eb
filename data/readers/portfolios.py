"""Reading a portfolio: a long table, a wide one, or a file for each asset."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.data.adjustments import awaits_adjusting
from tapewalk.data.candles import asset_level
from tapewalk.data.checks import FIELDS, PRICES
from tapewalk.data.column_names import TIMES, role_of
from tapewalk.data.intervals import Interval, parse_interval
from tapewalk.data.portfolio import as_panel, checked_times
from tapewalk.data.readers.cleaning import in_order, is_signed, refuse_bad_prices
from tapewalk.data.readers.column_detection import Layout, apply_columns, candle_layout
from tapewalk.data.readers.corporate_actions import apply_actions
from tapewalk.data.readers.formats.files import find_files, read_file, stem, whole
from tapewalk.data.readers.frames import opening_times
from tapewalk.data.readers.long_tables import LongPart, coded_symbols, long_parts, spread, symbol_column
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import Times
from tapewalk.data.readers.raw_table import Columns, RawTable, ReadNotes, ReadOptions, SeveralAssets
from tapewalk.data.readers.read import (
    Source,
    as_frame,
    checked,
    made_longer,
    read_each,
    read_with_findings,
    tick_length,
    until,
)
from tapewalk.data.readers.trades_to_candles import holds_trades, merged, partial_candles
from tapewalk.data.readers.wide_tables import WideLayout, wide_layout
from tapewalk.errors import DataError

_DATE_OR_COUNT = re.compile(r"(?<!\d)(?:(?:19|20)\d\d(?:[-_.]?\d\d){0,2}|\d{1,3})(?!\d)")


def read_portfolio(
    path: Source | Any,
    *,
    interval: Interval | None = None,
    timezone: str | None = None,
    columns: Columns | None = None,
    date_format: str | None = None,
    adjust: bool = True,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    stamped: Literal["open", "close"] | None = None,
    calendar: str | None = None,
) -> pd.DataFrame:
    """Several assets' candles in one frame with (field, asset) columns, NaN where an asset has none.

    `path` is a long table (a row for each time and ticker), a wide one (a column of closes for each ticker), a glob of
    a file for each asset or of a table's pieces, or such a table as a pandas or Polars frame. Text columns are kept.
    The options are those of `read_candles`; `columns={"symbol": NAME}` says which column names the assets.
    """
    options = ReadOptions(timezone, columns, date_format, decimal, encoding, sheet, adjust, stamped, calendar)
    return portfolio_with_findings(path, interval, checked(options))[0]


def read_either(
    path: Source | Any, interval: Interval | None, options: ReadOptions, may_be_assets: bool = False
) -> tuple[pd.DataFrame, ReadNotes]:
    """One asset's candles, or a portfolio's if the table holds several.

    With `may_be_assets`, the files of a glob are assets unless their names say that they are pieces.
    """
    if not may_be_assets or are_pieces(find_files(path)):
        with contextlib.suppress(SeveralAssets):
            return read_with_findings(path, interval, options)
    return portfolio_with_findings(path, interval, options)


def are_pieces(files: list[Path]) -> bool:
    """Whether the files' names differ only in dates, or in a short count as in `btc_1` and `btc_2`."""
    return len({_DATE_OR_COUNT.sub("", stem(file)) for file in files}) == 1


def holds_several(file: Path, options: ReadOptions) -> bool:
    return _sole_name(file, options) is None


class _Tables(NamedTuple):
    fields: dict[str, Any]  # each by asset and time
    times: pd.DatetimeIndex
    assets: list[str]


def portfolio_with_findings(
    path: Source | Any, interval: Interval | None, options: ReadOptions
) -> tuple[pd.DataFrame, ReadNotes]:
    length = None if interval is None else parse_interval(interval)
    options, findings = replace(options, in_portfolio=True), ReadNotes()
    title, by_name = str(path) if isinstance(path, str | os.PathLike) else "the frame", True
    if not isinstance(path, str | os.PathLike | Mapping):
        path = as_frame(path)
        if isinstance(path.index, pd.MultiIndex) and path.index.nlevels == 2:
            path, by_name = path.rename_axis(_level_names(path.index)), False

    if isinstance(path, Mapping):
        panel = _from_assets({name: _asset(name, own, interval, options) for name, own in path.items()}, options)
    elif isinstance(path, pd.DataFrame) and isinstance(path.columns, pd.MultiIndex):
        panel = _from_assets(path, options)
    elif files := _a_file_each(path, options):
        panel = _from_assets(
            {name: read_with_findings(file, interval, options)[0] for name, file in files.items()}, options
        )
    else:
        found = read_each(path, options, lambda parts: _pieces(parts, length, options, findings), findings)
        panel = _joined([piece for pieces in found.values() for piece in pieces], by_name, options, findings)
    panel = until(panel, options, title)
    return (panel if length is None else made_longer(panel, length, options, findings, title)), findings


def _from_assets(assets: Any, options: ReadOptions) -> pd.DataFrame:
    return as_panel(assets, adjust=options.adjust, signed=options.signed is not False)


def _level_names(index: pd.MultiIndex) -> list[Any]:
    return ["symbol" if level == asset_level(index) else name or "time" for level, name in enumerate(index.names)]


def _named(table: RawTable, options: ReadOptions) -> tuple[RawTable, dict[str, int]]:
    """The table under the names that `columns` gives, or that its numbers show if it has none."""
    if not any(table.names):
        return candle_layout(table, options).table, {}
    return apply_columns(table, options.columns)


def _sole_name(file: Path, options: ReadOptions) -> str | None:
    """The name of a file's one asset: "" if it gives none, and None if it holds several."""

    def name(parts: Iterator[RawTable]) -> str | None:
        table, chosen = _named(whole(list(itertools.islice(parts, 1))), options)
        if (position := symbol_column(table)) is None:
            is_wide = (
                any(table.names) and not set(chosen) - set(TIMES) and wide_layout(table, options, chosen.get("time"))
            )
            return None if is_wide else table.names[1] if _is_one_ticker(table) else ""
        names: set[str] = set()
        for part in itertools.chain([table], parts):
            names.update(map(str, part.cells[position].dropna().unique()))
            if len(names) > 1:
                return None
        return names.pop()

    return read_file(file, options, name)


def _a_file_each(path: Source | pd.DataFrame, options: ReadOptions) -> dict[str, Path]:
    """The files by their assets' names, unless they hold a table of several or its pieces."""
    if isinstance(path, pd.DataFrame):
        return {}
    files, names = find_files(path), []
    for file in files:
        if (name := _sole_name(file, options)) is None:
            return {}
        names.append(name)
    if all(names) and len(set(names)) == len(names):
        return dict(zip(names, files, strict=True))
    if all(names) and len(set(names)) > 1:  # each asset's pieces
        return {}
    if len({stem(file) for file in files}) < len(files):
        raise DataError(f"two files that match {path} have one name, so their assets would have")
    return {stem(file): file for file in files}


def _is_one_ticker(table: RawTable) -> bool:
    return len(table.names) == 2 and table.names[1].isupper() and role_of(table.names[1]) not in ("close", "price")


def _pieces(
    parts: Iterator[RawTable], length: pd.Timedelta | None, options: ReadOptions, findings: ReadNotes
) -> list[Any]:
    """A file as parts of a long table, as the tables of a wide one, or as each asset's candles by name."""
    first = whole(list(itertools.islice(parts, 1)))
    findings.notes["format"] = first.kind
    table, chosen = _named(first, options)
    if (symbol := symbol_column(table)) is None:
        table = apply_columns(whole([first, *parts]), options.columns)[0]
        if (wide := wide_layout(table, options, chosen.get("time"), fewest=1)) is None:
            raise DataError(
                f"no column names the assets, and {table.listing()} are not each an asset's prices; "
                "name that column with `columns`, as in {symbol: NAME}"
            )
        findings.notes["layout"] = "wide: columns for each asset"
        return [_wide(table, wide, options, findings)]
    findings.notes["layout"] = f"long: {table.names[symbol]!r} names each row's asset"
    if any(first.names):
        first = replace(first, names=tuple("symbol" if at == symbol else name for at, name in enumerate(first.names)))
    options = replace(options, columns=_without_symbol(options.columns))
    layout = candle_layout(first, options)
    rest: Iterable[RawTable] = (replace(part, names=first.names) for part in parts)
    if layout.table.cells[layout.roles["time"]].dtype.kind != "M" or "close" not in layout.roles:
        # Only all of the dates together may tell whether day or month comes first.
        layout, rest = candle_layout(whole([first, *rest]), options), ()
    if "close" not in layout.roles and _holds_ticks(layout, symbol, length, options) and length is not None:
        return [_from_ticks(layout, symbol, tick_length(length, options), options, findings)]
    return list(
        long_parts(itertools.chain([layout], (layout.on(part, options) for part in rest)), symbol, options, findings)
    )


def _without_symbol(columns: Columns | None) -> Columns | None:
    if isinstance(columns, Mapping):
        return {ours: theirs for ours, theirs in columns.items() if "symbol" not in (role_of(ours), role_of(theirs))}
    return columns


def _by_asset(layout: Layout, symbol: int) -> Iterator[tuple[str, Layout]]:
    codes, names = coded_symbols(layout.table, symbol)
    for code, name in enumerate(names):
        yield name, replace(layout, table=layout.table.keep(codes == code))


def _holds_ticks(layout: Layout, symbol: int, length: pd.Timedelta | None, options: ReadOptions) -> bool:
    symbols = layout.table.cells[symbol]
    commonest = layout.table.keep((symbols == symbols.mode().iloc[0]).to_numpy())
    return holds_trades(replace(layout, table=commonest), length, options)


def _from_ticks(
    layout: Layout, symbol: int, length: pd.Timedelta, options: ReadOptions, findings: ReadNotes
) -> dict[str, pd.DataFrame]:
    partial = {
        name: partial_candles(own, [own.table], length, options, findings) for name, own in _by_asset(layout, symbol)
    }
    return {name: merged({Path(): candles}) for name, candles in sorted(partial.items()) if len(candles)}


def _wide(table: RawTable, wide: WideLayout, options: ReadOptions, findings: ReadNotes) -> _Tables | dict[str, Any]:
    positions = list(wide.fields["close"].values())
    if len(set(wide.assets)) < len(wide.assets):
        raise DataError(f"two columns are named {next(name for name in wide.assets if wide.assets.count(name) > 1)!r}")
    table = table.without_remarks(wide.time, positions[0])
    numbers = Numbers(table, options, positions[:20])
    closes = np.array([numbers.required(position) for position in positions])
    is_priced = ~np.isnan(closes).all(axis=0)
    if not is_priced.any():
        raise DataError("there are no candles")
    kept = table.keep(is_priced)
    times = Times(kept, options, findings).read(wide.time, wide.clock)
    findings.is_stamped_at_close = role_of(table.names[wide.time]) == "close_time"
    has_prices = ~np.isnan(closes).all(axis=1)
    assets = [name for name, is_kept in zip(wide.assets, has_prices, strict=True) if is_kept]
    if empty := sorted({*wide.assets, *wide.remarks} - set(assets)):
        table.warn(f"columns without prices are left out: {', '.join(empty[:10])}" + (", ..." if empty[10:] else ""))
    if len(wide.fields) > 1:
        columns = {
            name: {field: numbers.required(own[name])[is_priced] for field, own in wide.fields.items() if name in own}
            for name in assets
        }
        options = replace(options, columns=None, until=None)
        return {name: _asset(name, pd.DataFrame(own, index=times), None, options) for name, own in columns.items()}
    if not (has_prices.all() and is_priced.all()):
        closes = closes[np.ix_(has_prices, is_priced)]
    _check_closes(closes, assets, kept, options)
    frame = in_order(pd.DataFrame(closes.T, index=times, copy=False), kept.where, findings, "prices")
    if len(frame) < len(times) or not times.is_monotonic_increasing:
        closes = np.array(frame.to_numpy().T, order="C")
    fields = dict.fromkeys(PRICES, closes) | {"volume": np.full(closes.shape, np.nan)}
    findings.notes["prices"] = "closes only: each is also its candle's open, high and low"
    return _Tables(fields, pd.DatetimeIndex(frame.index), assets)


def _asset(name: str, source: Any, interval: Interval | None, options: ReadOptions) -> pd.DataFrame:
    try:
        return read_with_findings(source, interval, options)[0]
    except DataError as error:
        raise DataError(f"asset {name}: {error}") from None


def _check_closes(closes: Any, assets: list[str], table: RawTable, options: ReadOptions) -> None:
    for asset in np.flatnonzero((np.fmin.reduce(closes, axis=1) <= 0) | (np.fmax.reduce(closes, axis=1) == np.inf)):
        own = np.where(np.isnan(closes[asset]), 1.0, closes[asset])

        def where(row: int, name: str = assets[asset]) -> str:
            return f"{table.where(row)}, {name}"

        refuse_bad_prices("close", own, where, is_signed(own, where, table.warn, options))


def _joined(pieces: list[Any], by_name: bool, options: ReadOptions, findings: ReadNotes) -> pd.DataFrame:
    if len(pieces) == 1 and isinstance(pieces[0], dict):
        return _from_assets(pieces[0], options)
    if len(pieces) == 1 and isinstance(pieces[0], _Tables):
        fields, times, assets = pieces[0]
    else:
        fields, times, assets = spread([part for piece in pieces for part in _as_long(piece)], by_name)
    pieces.clear()
    times = opening_times(times, options, findings)
    if awaits_adjusting(tuple(fields)):
        fields = _with_actions(fields, times, assets, options, findings)
    findings.notes["assets"] = f"{len(assets):,}"
    return checked_times(fields, times, assets)


def _as_long(piece: Any) -> Iterator[LongPart]:
    if isinstance(piece, LongPart):
        yield piece
        return
    if isinstance(piece, _Tables):
        piece = {
            name: pd.DataFrame({field: piece.fields[field][asset] for field in FIELDS}, index=piece.times).dropna(
                subset="close"
            )
            for asset, name in enumerate(piece.assets)
        }
    for name, candles in piece.items():
        rows = np.arange(len(candles))
        places = RawTable(pd.DataFrame(index=rows), (), noun=f"{name}'s candle")
        yield LongPart(
            candles.index, [name], rows, 0 * rows, {field: own.to_numpy() for field, own in candles.items()}, places
        )


def _with_actions(
    fields: dict[str, Any], times: pd.DatetimeIndex, assets: list[str], options: ReadOptions, findings: ReadNotes
) -> dict[str, Any]:
    numeric = {name: table for name, table in fields.items() if table.dtype.kind != "O"}
    for asset, name in enumerate(assets):
        held = ~np.isnan(numeric["close"][asset])
        try:
            columns = {field: numeric[field][asset, held] for field in numeric if field in fields}
            changed = apply_actions(columns, times[held], options.adjust, findings)
        except DataError as error:
            raise DataError(f"asset {name}: {error}") from None
        for field, values in changed.items():
            if field not in numeric:
                numeric[field] = np.full(numeric["close"].shape, np.nan)
            numeric[field][asset, held] = values
    numeric.pop("adj_close", None)
    return numeric | {name: table for name, table in fields.items() if table.dtype.kind == "O"}

"""Telling a table with a column for each asset from one asset's candles."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.data.adjustments import RESERVED
from tapewalk.data.checks import FIELDS, PRICES
from tapewalk.data.column_names import TIMES, key, role_of
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import looks_like_clock, looks_like_times, refuse_side_by_side
from tapewalk.data.readers.raw_table import RawTable, ReadOptions, sample

_FIELDS = (*FIELDS, "adj_close", "dividend", "split")
_NO_TICKERS = {"bid", "ask", "mid", "adj", "adjusted", "prev", "previous", "time", "price", "raw", "unadjusted"}
_JUDGED_ROWS, _JUDGED_COLUMNS = 200, 30


class WideLayout(NamedTuple):
    time: int
    clock: int | None
    assets: list[str]
    fields: Mapping[str, Mapping[str, int]]  # by field, then asset: the column
    remarks: Sequence[str] = ()  # the names of columns of text


def wide_layout(table: RawTable, options: ReadOptions, time: int | None, fewest: int = 2) -> WideLayout | None:
    """Where each asset's prices are, if names and numbers say that the table holds several assets side by side."""
    names = table.names
    if any(role_of(name) in ("close", "adj_close", "price") and len(key(name)) > 2 for name in names):
        return None
    if (when := time_columns(table, time)) is None:
        return None
    time, clock = when
    refuse_side_by_side(table)
    columns = {at: name for at, name in enumerate(names) if name and at not in (time, clock)}
    if fields := _by_field_and_asset(columns):
        return WideLayout(time, clock, list(fields["close"]), fields)
    roles = {role_of(name) for name in columns.values() if len(key(name)) > 1}
    if len(columns) < fewest or {"bid", "ask"} <= roles or {"high", "low"} <= roles or "volume" in map(key, names):
        return None
    numbers = Numbers(table, options, list(columns)[:_JUDGED_COLUMNS])
    remarks = [at for at in columns if not numbers.is_numeric(at) and sample(table.cells[at])]
    if any(role_of(columns.pop(at)) == "symbol" for at in remarks) or len(columns) < max(fewest, 2 * len(remarks)):
        return None
    if not _are_closes(table, options, list(columns)):
        return None
    closes = {name: position for position, name in columns.items()}
    return WideLayout(time, clock, list(columns.values()), {"close": closes}, [names[at] for at in remarks])


def time_columns(table: RawTable, time: int | None = None) -> tuple[int, int | None] | None:
    """Where the time is, and the time of day if that stands apart. The values decide, since T and DAY are tickers."""
    names, cells = table.names, table.cells
    if time is None:
        time = table.index_time
    if time is None:
        named = [at for at, name in enumerate(names) if role_of(name) in TIMES and len(name) > 3]
        unnamed = [at for at in range(len(names)) if at == 0 or not _is_number(cells[at])]
        time = next((at for at in (*named, *unnamed) if looks_like_times(cells[at], serials=at == 0)), None)
    if time is None:
        return None
    return time, time + 1 if time + 1 < len(names) and looks_like_clock(cells[time + 1], bare=False) else None


def _is_number(cells: pd.Series) -> bool:
    return cells.dtype.kind in "fiu" or all(re.fullmatch(r"[-+]?\d*\.?\d*", text) for text in sample(cells, 2))


def _by_field_and_asset(columns: Mapping[int, str]) -> dict[str, dict[str, int]]:
    """The columns of names such as `AAPL_Close`, `AAPL.Open` or `Adj Close AAPL`, if they are of several assets."""
    fields: dict[str, dict[str, int]] = {}
    for position, name in columns.items():
        cuts = [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(r"[ _.]+", name)]
        readings = [*cuts, *((last, first) for first, last in cuts)]
        readings = [(field, asset) for field, asset in readings if len(field) > 2 and role_of(field) in _FIELDS]
        if (own := name.partition(" "))[0] in (*RESERVED, "roll") and own[2]:  # of a portfolio that was saved
            fields.setdefault(own[0], {})[own[2]] = position
        elif readings:  # of `LOW Close`, the ticker is the part in capitals
            field, asset = max(readings, key=lambda pair: (not pair[0].isupper(), len(pair[0])))
            if key(asset) not in _NO_TICKERS:
                label = field if role_of(field) in ("dividend", "split") else str(role_of(field))
                fields.setdefault(label, {})[asset] = position
    if "close" not in fields and "adj_close" in fields and "open" not in fields:
        fields["close"] = fields.pop("adj_close")
    return fields if len(fields.get("close", ())) > 1 else {}


def _are_closes(table: RawTable, options: ReadOptions, positions: list[int]) -> bool:
    positions = positions[:_JUDGED_COLUMNS]
    table = table.without_remarks(0, positions[0])
    numbers = Numbers(table.keep(np.arange(len(table.cells)) < 50 * _JUDGED_ROWS), options, positions)
    columns = [numbers.required(position) for position in positions]
    if np.mean([_moves_like_a_price(values[np.isfinite(values)][:_JUDGED_ROWS]) for values in columns]) < 0.9:
        return False
    letters = {role_of(table.names[at]): own for at, own in zip(positions, columns, strict=True)}
    if set(PRICES) <= set(letters):
        return not _encloses(letters["high"], letters["low"], letters["open"], letters["close"])
    fours = itertools.combinations([values[:_JUDGED_ROWS] for values in columns[:7]], 4)
    return not any(_are_candles(*sorted(four, key=np.nansum)) for four in fours)


def _are_candles(low: Floats, first: Floats, second: Floats, high: Floats) -> bool:
    """Whether four columns are one asset's prices: the outer two hug the others, and one opens at the other's close."""
    if len(high) < 3 or not _encloses(high, low, first, second, share=0.95):
        return False
    gap = min(np.nansum(np.abs(first[1:] - second[:-1])), np.nansum(np.abs(second[1:] - first[:-1])))
    return bool(
        gap < np.nansum(np.abs(np.diff(first))) and np.nansum(high - low) < 6 * np.nansum(np.abs(np.diff(first)))
    )


def _moves_like_a_price(values: Floats) -> bool:
    """Returns change sign, and volumes are whole numbers that leap about."""
    if len(values) < 2:
        return True
    if np.mean(values > 0) < 0.75:
        return False
    sizes = np.maximum(np.abs(values[1:]), np.abs(values[:-1]))
    change = np.median(np.abs(np.diff(values))[sizes > 0] / sizes[sizes > 0])
    is_count = not (values % 1).any() and np.median(values) >= 10_000
    return bool(change < 0.1 or (not is_count and (change < 0.25 or len(values) < 10)))


def _encloses(high: Floats, low: Floats, *others: Floats, share: float = 0.6) -> bool:
    """Whether these are the high and the low of candles."""
    known = ~np.isnan(high + low + sum(others))
    inside = np.all([(low <= own) & (own <= high) for own in others], axis=0)
    return bool(known.any() and inside[known].mean() > share)

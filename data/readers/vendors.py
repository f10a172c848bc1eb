"""What a vendor's files mean without saying so. Each vendor is known by its names or by its numbers."""

import re
from dataclasses import replace

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.data.checks import PRICES
from tapewalk.data.column_names import key, role_of
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.raw_table import RawTable, ReadOptions, sample

_HISTDATA_FILE = re.compile(r"(DAT|HISTDATA_COM)_(ASCII|MT|NT|MS|XLSX)_[^/\\]*$")
_HISTDATA_TIME = re.compile(r"\d{8} \d{6}(\d{3})?")
_DATABENTO_UNIT = 1e9
_DATABENTO_NONE = float(2**63)


def with_vendors_rules(table: RawTable, options: ReadOptions, is_headerless: bool) -> RawTable:
    keys = [key(name) for name in table.names]
    if _HISTDATA_FILE.search(table.source) or (is_headerless and _has_histdata_rows(table)):
        return replace(table, usual_zone="-05:00")  # Eastern Standard Time, in summer too
    if {"tsevent", "hdtsevent"} & set(keys):  # in JSON, Databento nests some fields in "hd"
        return _in_whole_money(replace(table, names=tuple(name.removeprefix("hd.") for name in table.names)), options)
    if keys[:6] == ["date", "time", *PRICES] and keys[6:8] in (["up", "down"], ["upvolume", "downvolume"]):
        # TradeStation stamps candles at their close, and splits their volume by upticks and downticks.
        numbers, cells = Numbers(table, options, [5]), table.cells.copy(deep=False)
        cells[len(keys)] = numbers.required(6) + numbers.required(7)
        return replace(table, cells=cells, names=(*table.names, "Volume (Up + Down)"), is_stamped_at_close=True)
    return table


def _has_histdata_rows(table: RawTable) -> bool:
    """NinjaTrader's rows look the same, but have a volume."""
    times, last = sample(table.cells[0]), sample(table.cells[len(table.names) - 1])
    return len(table.names) in (4, 6) and set(last) == {"0"} and all(map(_HISTDATA_TIME.fullmatch, times))


def _in_whole_money(table: RawTable, options: ReadOptions) -> RawTable:
    """Unless it is asked for decimals, Databento writes prices as whole billionths."""
    positions = [at for at, name in enumerate(table.names) if role_of(name) in (*PRICES, "price", "bid", "ask")]
    numbers = Numbers(table, options, positions)
    prices = np.array([numbers.required(position) for position in positions])
    prices[prices >= _DATABENTO_NONE] = np.nan
    known = prices[~np.isnan(prices)]
    if not known.size or (known % 1).any() or np.abs(known).max() < 1e6:
        return table
    cells = table.cells.copy(deep=False)
    for position, values in zip(positions, prices, strict=True):
        cells[position] = values / _DATABENTO_UNIT
    return replace(table, cells=cells)


def is_worth(money: Floats, units: Floats, price: Floats) -> bool:
    """Whether one column is what another is worth. At a price near 1, that cannot be told."""
    rows = np.flatnonzero((money > 0) & (units > 0) & (price > 0))[:1000]
    if not rows.size:
        return False
    error = np.median(np.abs(np.log(money[rows] / units[rows] / price[rows])))
    return bool(error < 0.1 and np.median(np.abs(np.log(price[rows]))) > max(2 * error, 0.01))

"""From a table to valid candles, or to the one row that stands in the way."""

import itertools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, frozen
from tapewalk.common.times import ticks
from tapewalk.data.checks import FIELDS, PRICES, QUOTES, all_valid, floor_of
from tapewalk.data.column_names import is_quote_volume, key, role_of
from tapewalk.data.readers.column_detection import Layout
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import Times, looks_like_times
from tapewalk.data.readers.raw_table import (
    RawTable,
    ReadNotes,
    ReadOptions,
    SeveralAssets,
    is_text,
    plain_text,
    symbols_in,
)
from tapewalk.data.readers.vendors import is_worth
from tapewalk.errors import DataError

Where = Callable[[int], str]

_ROUNDING = 1e-6
_MENDABLE = 0.02  # vendors' opens and closes come from auctions and fixings, which can lie just outside the range
_RARE = 0.001  # of a portfolio's rows: so few impossible opens are a vendor's slips, not a misread table
_ADJUSTED = re.compile("adj(usted)?(open|high|low|volume)")


def candles_of(layout: Layout, options: ReadOptions, findings: ReadNotes) -> pd.DataFrame:
    """One asset's candles on rising times, as the table has them: `finished` moves and adjusts them."""
    layout, times, columns = checked_rows(layout, options, findings)
    table = layout.table
    if table.cells.empty:
        raise DataError("there are no candles")
    refuse_several_symbols(table, times)
    if table.kind != "DataFrame" and "open" in layout.roles:  # nothing else holds these arrays
        candles = pd.DataFrame({name: _writable(own) for name, own in columns.items()}, index=times, copy=False)
    else:
        candles = pd.DataFrame(columns, index=times)
    candles = in_order(candles, table.where, findings)
    if layout.is_inferred:
        _refuse_swapped(candles)
    return candles


def checked_rows(
    layout: Layout, options: ReadOptions, findings: ReadNotes
) -> tuple[Layout, pd.DatetimeIndex, dict[str, Any]]:
    """The rows that hold a candle, in the table's order: their layout, their times, and their valid columns."""
    layout, prices = priced_rows(layout, options, findings)
    table, roles = layout.table, layout.roles
    if table.cells.empty:
        return layout, pd.DatetimeIndex([], tz="UTC"), {}
    times = Times(table, options, findings).read(roles["time"], roles.get("clock"))
    is_named_so = role_of(table.names[roles.get("clock", roles["time"])]) == "close_time"
    findings.is_stamped_at_close = table.is_stamped_at_close or is_named_so
    numbers = Numbers(table, options, [roles[role] for role in prices])
    own, sides = _own_prices(prices, findings)
    layout, volume = with_volume(layout, numbers, own["close"])
    findings.notes["columns"] = layout.describe()

    def where(row: int) -> str:
        return f"{table.where(row)} ({times[row]})"

    columns: dict[str, Any] = {**own, "volume": volume, **sides}
    if "adj_close" in roles and not np.isnan(adjusted := numbers.required(roles["adj_close"])).all():
        refuse_bad_prices("adjusted close", adjusted, where)
        columns |= in_the_closes_terms(columns, adjusted) | {"adj_close": adjusted}
    rows = frozen(np.arange(len(times)), np.int64)
    open_, high, low, close, volume = (frozen(columns[name]) for name in FIELDS)
    if not all_valid(rows, open_, high, low, close, volume, floor_of(options.signed)):
        columns |= _mended(columns, where, table.warn, options)
    return layout, times, columns | other_columns(layout, numbers, set(columns), options.in_portfolio)


def _own_prices(prices: dict[str, Floats], findings: ReadNotes) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """The four prices that strategies see, and those of the bid and the ask."""
    sides = {role: values for role, values in prices.items() if role.startswith(tuple(QUOTES))}
    own = {role: values for role, values in prices.items() if role not in sides}
    if len(own) < len(PRICES) and len(sides) > 2:
        own = {name: (sides[f"bid_{name}"] + sides[f"ask_{name}"]) / 2 for name in PRICES}
        findings.notes["prices"] = "halfway between the bid and the ask"
    elif len(own) < len(PRICES):
        own = dict.fromkeys(PRICES, next(iter(own.values())) if own else (sides["bid"] + sides["ask"]) / 2)
        findings.notes["prices"] = "closes only: each is also its candle's open, high and low"
    return own, sides


def in_the_closes_terms(prices: dict[str, Floats], adjusted: Floats) -> dict[str, Floats]:
    """Where the open, high and low go with the adjusted close and not with the close: what they were before."""
    high, low, close = prices["high"], prices["low"], prices["close"]

    def misses(values: Floats) -> int:
        return int(np.count_nonzero((values > high * (1 + _ROUNDING)) | (values < low * (1 - _ROUNDING))))

    if misses(close) <= 2 * misses(adjusted):
        return {}
    return {name: prices[name] / adjusted * close for name in PRICES[:3]}


def _writable(values: Any) -> Any:
    try:
        values.setflags(write=True)
    except ValueError:  # Arrow's memory
        return values.copy()
    return values


def priced_rows(layout: Layout, options: ReadOptions, findings: ReadNotes) -> tuple[Layout, dict[str, Floats]]:
    """The rows that have a price, and their prices by role."""
    positions = layout.prices()
    table = layout.table.without_remarks(layout.roles["time"], next(iter(positions.values())))
    numbers = Numbers(table, options, list(positions.values()))
    prices = {role: numbers.required(position) for role, position in positions.items()}
    if not (next(iter(prices.values())) > 0).all():
        has_price = ~np.all([np.isnan(values) for values in prices.values()], axis=0)
        if "open" in prices and not options.signed and not (prices["low"] < 0).any():
            has_price &= np.any([prices[name] != 0 for name in PRICES[:3]], axis=0)  # vendors' mark of a suspension
        table, prices = table.keep(has_price), {role: values[has_price] for role, values in prices.items()}
        if not has_price.all():
            findings.notes["empty rows"] = f"{np.count_nonzero(~has_price):,} dropped"
    return replace(layout, table=table), prices


def with_volume(layout: Layout, numbers: Numbers, price: Floats) -> tuple[Layout, Floats]:
    """The volume in units of the asset, NaN if there is none, and the layout that says where it came from."""
    if "volume" in layout.roles:
        return layout, numbers.required(layout.roles["volume"])
    names = layout.table.names
    in_money = [is_quote_volume(name) or (key(name) == "amount" and "price" not in layout.roles) for name in names]
    read = {at: numbers.optional(at) if rank else numbers.required(at) for rank, at in enumerate(layout.volumes)}
    # Interactive Brokers writes -1 throughout where it has no volume.
    volumes = {position: own for position, own in read.items() if own is not None and not (own == -1).all()}
    traded = [position for position, values in volumes.items() if (values > 0).any()]
    # Names mislead, so a column that is another's worth in money settles it, unless the price is near 1.
    bases = (at for at in traded for other in traded if at != other and is_worth(volumes[other], volumes[at], price))
    by_name = (position for position in (*traded, *volumes) if not in_money[position])
    # Binance's coin-margined files count contracts of $100 or $10, and call the units of the asset the quote volume.
    inverse = (
        at
        for at, other, worth in itertools.product(traded, traded, (100, 10))
        if in_money[at] and not in_money[other] and is_worth(volumes[other] * worth, volumes[at], price)
        if not is_worth(volumes[at], volumes[other], price)
    )
    position = next(itertools.chain(bases, inverse, by_name), None)
    if position is None:
        return layout, np.full(len(price), np.nan)
    volume = volumes[position]
    if names[position] == "v" and "sum" in names:  # Gate's swaps count contracts, and `sum` is their worth
        volume = volume * _contract_size(numbers.required(names.index("sum")), volume, price)
    return replace(layout, roles={**layout.roles, "volume": position}), volume


def _contract_size(money: Floats, contracts: Floats, price: Floats) -> float:
    """The power of ten that makes contracts worth their money; 1 if there is none."""
    rows = (money > 0) & (contracts > 0) & (price > 0)
    size = 10.0 ** round(np.median(np.log10(money[rows] / contracts[rows] / price[rows]))) if rows.any() else 1.0
    return size if is_worth(money, contracts * size, price) else 1.0


def other_columns(layout: Layout, numbers: Numbers, taken: set[str], in_portfolio: bool) -> dict[str, Any]:
    """The other columns, under their own names where those are free. A frame's keep their types.

    Text is kept in a portfolio, and in one asset's frame if it varies.
    """
    table, columns = layout.table, {}
    for position in layout.others():
        cells, name = table.cells[position], table.names[position]
        is_kept = table.kind == "DataFrame" and not is_text(cells) and cells.dtype.kind in "fiub"
        role = role_of(name)
        if ("close" in layout.roles and role == "adj_close") or (role == "symbol" and in_portfolio):
            continue
        if "adj_close" in layout.roles and _ADJUSTED.fullmatch(key(name)):  # their ratios tell of later splits
            continue
        values: Any = cells.array if is_kept else numbers.optional(position, ratios=role == "split")
        may_be_text = in_portfolio or (table.kind == "DataFrame" and role != "symbol")
        if values is None and may_be_text and is_text(cells) and not looks_like_times(cells):
            values = texts_of(cells) if in_portfolio or cells.nunique(dropna=False) > 1 else None
        if values is None:
            continue
        if role == "unadjusted_close":
            name = role
        if name.lower() == "volume" and "volume" in taken:
            name = "contracts" if is_quote_volume(table.names[layout.roles.get("volume", position)]) else "quote_volume"
        free = next(own for n in range(1, 10**6) if (own := name if n == 1 else f"{name}_{n}") not in taken)
        taken = taken | {free}
        columns[free] = values
    return columns


def texts_of(cells: pd.Series) -> Any:
    """A column of text in which equal values are one object, and a missing one is None."""
    codes, distinct = pd.factorize(cells)
    return np.array([*(plain_text(text) or None for text in distinct), None], object)[codes]


def refuse_several_symbols(table: RawTable, times: pd.DatetimeIndex | None = None) -> None:
    """Symbols may only follow each other in time, as a renamed share's do."""
    for position, name in enumerate(table.names):
        if role_of(name) == "symbol" and len(symbols := symbols_in(table.cells[position])) > 1:
            if times is not None and times.is_unique:
                ordered = table.cells[position].iloc[times.argsort()].dropna()
                if (ordered != ordered.shift()).sum() == len(symbols):
                    continue
            raise SeveralAssets(f"{name!r} holds several assets ({', '.join(map(repr, symbols[:3]))})")


def refuse(bad: Any, where: Where, reason: Callable[[int], str]) -> None:
    if bad.any():
        row, more = int(bad.argmax()), int(bad.sum()) - 1
        raise DataError(f"{where(row)}: {reason(row)}" + (f"; {more:,} more rows are like it" if more else ""))


def refuse_bad_prices(name: str, values: Floats, where: Where, signed: bool | None = False) -> None:
    refuse(np.isnan(values), where, lambda row: f"the {name} is missing")
    refuse(np.isinf(values), where, lambda row: f"the {name} is {values[row]}, but a price must be finite")
    reason = "but a price must be positive, unless the asset is a contract (it has a `multiplier` or a `margin`)"
    refuse(values <= floor_of(signed), where, lambda row: f"the {name} is {values[row]:.10g}, {reason}")


def is_signed(lows: Floats, where: Where, warn: Callable[[str], None], options: ReadOptions) -> bool:
    """Whether prices may be zero or less. Without a negative one, a zero is taken for a vendor's missing value."""
    if options.signed is None and (rows := np.flatnonzero(lows < 0)).size:
        warn(
            f"{where(rows[0])}: a price of {lows[rows[0]]:.10g}; {len(rows):,} row(s) have a negative one. "
            "A backtest takes them only for a contract (an asset with a `multiplier` or a `margin`)"
        )
        return True
    return bool(options.signed)


def _mended(
    columns: dict[str, Floats], where: Where, warn: Callable[[str], None], options: ReadOptions
) -> dict[str, Floats]:
    """Prices of which every candle is valid, or an error for what cannot be mended."""
    open_, high, low, close, volume = (columns[name] for name in FIELDS)
    is_untraded = np.isnan(open_) & np.isnan(high) & np.isnan(low)  # exchanges then still publish a close
    open_, high, low = (np.where(is_untraded, close, values) for values in (open_, high, low))
    signed = is_signed(low, where, warn, options)
    for name, values in zip(PRICES, (open_, high, low, close), strict=True):
        refuse_bad_prices(name, values, where, signed)
    refuse(high < low, where, lambda row: f"the high {high[row]:.10g} is below the low {low[row]:.10g}")
    refuse((volume < 0) | np.isinf(volume), where, lambda row: f"the volume is {volume[row]:.10g}")
    least = float(np.median(np.abs(close))) + 1e-300 if signed else 0.0  # near zero, a share of the price says little

    def excess(prices: Floats) -> Floats:
        above, below = prices - high, low - prices
        return np.maximum(above / np.maximum(np.abs(high), least), below / np.maximum(np.abs(prices), least))

    def outside(row: int) -> str:
        name, price = ("close", close[row]) if low[row] <= open_[row] <= high[row] else ("open", open_[row])
        return f"the {name} {price:.10g} is outside the low {low[row]:.10g} and the high {high[row]:.10g}"

    rows = np.flatnonzero(excess(open_) > _MENDABLE)
    if options.in_portfolio and 0 < len(rows) <= _RARE * len(close):
        warn(f"{where(rows[0])}: {outside(rows[0])}; {len(rows):,} such open(s) were moved to the edge of their range")
        open_[rows] = np.clip(open_[rows], low[rows], high[rows])
    worst = np.maximum(excess(open_), excess(close))
    refuse(worst > _MENDABLE, where, outside)
    if (rows := np.flatnonzero(worst > _ROUNDING)).size:
        warn(f"{where(rows[0])}: {outside(rows[0])}; the range of {len(rows):,} such candle(s) was widened")
    top, bottom = np.maximum.reduce([high, open_, close]), np.minimum.reduce([low, open_, close])
    return {"open": open_, "high": top, "low": bottom}


def in_order(frame: pd.DataFrame, where: Where, findings: ReadNotes, noun: str = "candles") -> pd.DataFrame:
    """The frame on rising times. Of repeated rows one stays; different rows at one time are refused."""
    times = ticks(frame.index)
    if (times[1:] > times[:-1]).all():
        return frame
    steps = np.diff(times)
    if (steps < 0).any():
        findings.notes["order"] = "newest first" if (steps <= 0).all() else "unordered; now sorted"
    order = np.argsort(times, kind="stable")
    frame = frame.take(order)
    repeats = np.flatnonzero(np.diff(ticks(frame.index)) == 0)
    if not repeats.size:
        return frame
    compared = frame[list(FIELDS)] if noun == "candles" else frame
    first, second = compared.iloc[repeats].to_numpy(np.float64), compared.iloc[repeats + 1].to_numpy(np.float64)
    differs = ~np.isclose(first, second, rtol=1e-12, atol=0, equal_nan=True).all(axis=1)
    if differs.any():
        row = repeats[differs.argmax()]
        raise DataError(f"{where(order[row])} and {where(order[row + 1])} are different {noun} at {frame.index[row]}")
    findings.notes["repeated rows"] = f"{len(repeats):,} dropped"
    return frame[~frame.index.duplicated()]


def _refuse_swapped(candles: pd.DataFrame) -> None:
    """High and low show themselves, but only that a candle opens near the last close tells open from close."""
    open_, close = candles["open"].to_numpy(), candles["close"].to_numpy()
    if len(candles) > 5 and np.abs(open_[1:] - close[:-1]).sum() > 1.5 * np.abs(close[1:] - open_[:-1]).sum():
        raise DataError(
            "the columns have no names, and the close seems to come before the open; "
            "list them in order with `columns`, as in [time, close, high, low, open, volume]"
        )

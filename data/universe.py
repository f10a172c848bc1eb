"""Which assets may be held when."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Integers
from tapewalk.common.frames import TEXT
from tapewalk.common.times import first_instants, ticks
from tapewalk.data.column_names import words
from tapewalk.data.portfolio import with_fields
from tapewalk.data.readers.facts import read_facts, read_table, read_times
from tapewalk.data.readers.long_tables import coded_symbols, symbol_column
from tapewalk.data.readers.parse_times import looks_like_times
from tapewalk.data.readers.raw_table import MISSING, RawTable, ReadOptions
from tapewalk.errors import DataError

Mask = NDArray[np.bool_]
FirstRows = Callable[[Any, pd.DatetimeIndex], Integers]

_STARTS = {"start", "from", "added", "begin", "joined", "entry", "since", "in", "startdate", "first"}
_ENDS = {"end", "ending", "to", "thru", "until", "removed", "left", "exit", "out", "enddate", "last"}
_OTHER_ENDS = {"removal", "deleted", "deletion", "delisted", "delisting", "dropped"}


def members(universe: Any, times: pd.DatetimeIndex, names: Sequence[str], first_rows: FirstRows) -> Mask:
    """Whether each asset is a member at each candle's close, by asset and candle.

    `universe` is a table or a file of spells (ticker, start, end), a dict of each ticker's (start, end) or a list of
    them, a mask with a column for each ticker, or a list of the members on each date. A spell takes in its start and
    not its end. A mask's row holds until the next, from the candle that `first_rows` gives.
    """
    try:
        options = ReadOptions()
        if isinstance(universe, Mapping):
            universe = _as_spells(universe)
        table = read_table(universe, options)
        if (spells := _spell_columns(table := _with_open_ends(table))) is not None:
            listed, mask = _by_spells(table, spells, times, names)
        else:
            listed, mask = _by_mask(read_facts(universe, options), times, names, first_rows)
    except DataError as error:
        raise DataError(f"universe: {error}") from None
    if set(listed).isdisjoint(names):
        raise DataError(
            f"universe names none of the assets: it has {', '.join(listed[:3])}, and the data {', '.join(names[:3])}"
        )
    _refuse_other_spellings(listed, names)
    if not mask.any():
        raise DataError(f"universe has no member among the assets from {times[0]} to {times[-1]}")
    return mask


def with_members(candles: pd.DataFrame, mask: Mask) -> pd.DataFrame:
    """The candles with the field `member`."""
    if "member" in candles.columns.get_level_values(0):
        raise DataError("with a universe, the candles get the field `member`; rename the one that they have")
    if isinstance(candles.columns, pd.MultiIndex):
        return with_fields(candles, {"member": mask})
    return candles.assign(member=mask[0])


def _refuse_other_spellings(listed: Sequence[str], names: Sequence[str]) -> None:
    """An asset that the universe lacks, while it has a name for no asset that differs only in case or punctuation."""

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name)).casefold()

    spare = {plain(name): name for name in sorted(set(listed).difference(names))}
    unlisted = sorted(set(names).difference(listed))
    if pairs := [f"{spare[plain(name)]!r} for {name!r}" for name in unlisted if plain(name) in spare]:
        more = f" and {len(pairs) - 3:,} more" if pairs[3:] else ""
        raise DataError(
            "universe spells assets otherwise than the data, so they would never be held: it has "
            f"{', '.join(pairs[:3])}{more}. Rename them, or if they are other assets, take them out of the universe"
        )


def _as_spells(spells: Mapping[Any, Any]) -> pd.DataFrame:
    rows = []
    for name, own in spells.items():
        several = own if isinstance(own, list | tuple) and all(isinstance(one, list | tuple) for one in own) else [own]
        if any(not isinstance(one, list | tuple) or len(one) != 2 for one in several):
            raise DataError(f"the spells of {name} must be (start, end) or a list of such pairs, not {own!r}")
        rows += [(str(name), *(None if pd.isna(time) else pd.Timestamp(time) for time in one)) for one in several]
    return pd.DataFrame(rows, columns=["symbol", "start", "end"])


def _named(table: RawTable, known: set[str]) -> int | None:
    return next((at for at, name in enumerate(table.names) if known.intersection(words(name))), None)


def _end_column(table: RawTable) -> int | None:
    if (end := _named(table, _ENDS)) is not None:
        return end
    named = (at for at, name in enumerate(table.names) if _OTHER_ENDS.intersection(words(name)))
    return next((at for at in named if looks_like_times(table.cells[at])), None)


def _with_open_ends(table: RawTable) -> RawTable:
    """A table that says of each ticker only when it joined, with an empty column of ends."""
    symbol, start = symbol_column(table), _named(table, _STARTS)
    if symbol is None or start is None or _end_column(table) is not None:
        return table
    if table.cells[symbol].duplicated().any() or not looks_like_times(table.cells[start]):
        return table
    for position, cells in table.cells.items():
        if position not in (symbol, start) and looks_like_times(cells):
            name = table.label(position)  # type: ignore[arg-type]
            raise DataError(f"{name!r} holds dates too; name it `end` if they end the spells, or else leave it out")
    return replace(table, cells=table.cells.reindex(columns=range(len(table.names) + 1)), names=(*table.names, "end"))


def _spell_columns(table: RawTable) -> tuple[int, int, int] | None:
    """The columns of the ticker, the start and the end."""
    symbol, start, end = symbol_column(table), _named(table, _STARTS), _end_column(table)
    if start is None or end is None or start == end or (symbol is None and len(table.names) > 3):
        return None
    if symbol is None and len(table.names) < 3:
        raise DataError(f"no column names the assets among {table.listing()}")
    return 3 - start - end if symbol is None else symbol, start, end


def _by_spells(
    table: RawTable, columns: tuple[int, int, int], times: pd.DatetimeIndex, names: Sequence[str]
) -> tuple[list[str], Mask]:
    table = table.keep(table.cells.notna().any(axis=1).to_numpy())
    codes, listed = coded_symbols(table, columns[0])
    # Both columns are read as one, as either may be the one to show whether day or month comes first.
    cells = pd.concat([table.cells[position].astype(TEXT).str.strip() for position in columns[1:]])
    has_date = (cells.notna() & ~cells.isin(MISSING)).to_numpy()
    is_dated = has_date.reshape(2, -1)
    edges = np.array([[-np.inf], [np.inf]]).repeat(len(codes), axis=1)
    rows = np.array([[0], [len(times)]]).repeat(len(codes), axis=1)
    if has_date.any():
        stamps = read_times(RawTable(cells[has_date].to_frame(0), ("time",), table.noun), ReadOptions(), 0)
        stamps = first_instants(stamps, times.tz) if stamps.tz is None else stamps
        edges[is_dated], rows[is_dated] = ticks(stamps), times.searchsorted(stamps)
    if (backwards := edges[1] < edges[0]).any():
        raise DataError(f"{table.where(int(backwards.argmax()))}: the spell ends before it starts")
    mask = np.zeros((len(names), len(times)), bool)
    for asset, first, stop in zip(pd.Index(names).get_indexer(pd.Index(listed))[codes], *rows, strict=True):
        if asset >= 0:
            mask[asset, first:stop] = True
    return listed, mask


def _by_mask(
    fields: Mapping[str, pd.DataFrame], times: pd.DatetimeIndex, names: Sequence[str], first_rows: FirstRows
) -> tuple[list[str], Mask]:
    flags = [own for own in fields.values() if own.isin([0, 1, np.nan]).all(axis=None)]
    if len(flags) != 1 or not isinstance(flags[0].index, pd.DatetimeIndex):
        raise DataError(
            "give spells (the columns ticker, start and end), a mask of true and false with a row for each time and "
            "a column for each ticker, or a row for each date and member"
        )
    values = flags[0].reindex(columns=list(names)).to_numpy() == 1
    latest = first_rows(flags[0].index, times).searchsorted(np.arange(len(times)), "right") - 1
    return flags[0].columns.tolist(), np.ascontiguousarray((values[latest] & (latest >= 0)[:, None]).T)

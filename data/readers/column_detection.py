"""Which column holds what: by the caller's word, by name, or by a known layout without a header."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from tapewalk.data.checks import PRICES, QUOTES
from tapewalk.data.column_names import (
    ROLES,
    TIMES,
    is_quote_volume,
    is_volume,
    key,
    ranked_role,
    role_of,
    side_of,
    words,
)
from tapewalk.data.readers.headerless import IN_ORDER, candle_names, time_names
from tapewalk.data.readers.parse_times import is_rounded, looks_like_clock, looks_like_times, refuse_side_by_side
from tapewalk.data.readers.raw_table import Columns, RawTable, ReadOptions, SeveralAssets
from tapewalk.data.readers.vendors import with_vendors_rules
from tapewalk.data.readers.wide_tables import wide_layout
from tapewalk.errors import DataError

_RENAMED = ("dividend", "split", "unadjusted_close", "symbol")  # these are known by their names from here on
_BY_NAME = "say which is which with `columns`, as in {time: NAME, open: NAME, high: NAME, low: NAME, close: NAME}"


@dataclass(frozen=True)
class Layout:
    """A table with names, and the position of each role that it has. "clock" is a time of day beside the date."""

    table: RawTable
    roles: Mapping[str, int]
    volumes: tuple[int, ...] = ()  # the columns that may be the volume, likeliest first
    is_inferred: bool = False  # from the values, for want of names

    def others(self) -> list[int]:
        """The columns that have no role, less a saved frame's row numbers and other spellings of the time."""
        cells = self.table.cells
        return [
            position
            for position, name in enumerate(self.table.names)
            if position not in self.roles.values()
            and name not in ("", "ignore")
            and not (role_of(name) in TIMES and looks_like_times(cells[position]))
        ]

    def on(self, part: RawTable, options: ReadOptions) -> "Layout":
        """The same layout for a further part of the file."""
        part = replace(part, names=self.table.names[: len(part.names)])
        return replace(self, table=with_vendors_rules(part, options, self.is_inferred))

    def prices(self) -> dict[str, int]:
        """The columns of prices, by role."""
        roles = (*PRICES, "price", *QUOTES, *QUOTES["bid"], *QUOTES["ask"])
        return {role: self.roles[role] for role in roles if role in self.roles}

    def describe(self) -> str:
        return ", ".join(f"{role} = {self.table.label(position)}" for role, position in self.roles.items())


def candle_layout(table: RawTable, options: ReadOptions) -> Layout:
    """Where the time and the prices are. A single price has the role "price", and may be that of trades."""
    table, chosen = apply_columns(table, options.columns)
    is_inferred = not any(table.names)
    if is_inferred:
        table = replace(table, names=candle_names(table, options))
    elif not set(chosen) - set(TIMES) and (wide := wide_layout(table, options, chosen.get("time"))):
        raise SeveralAssets(f"its columns hold several assets ({', '.join(map(repr, wide.assets[:3]))})")
    table = with_vendors_rules(table, options, is_inferred)
    roles, sides = _by_name(table, chosen), _sides(table)
    if len(table.names) == 2 and not chosen and len(key(table.names[1])) < 3 and looks_like_times(table.cells[0]):
        roles = {"time": 0}  # the second name is a ticker, such as T or V
    if not {"open", "high", "low"} & set(roles) and "price" not in chosen:
        roles |= {role: at for role, at in _by_common_words(table, roles, sides).items() if role not in chosen}
    if {"bid", "ask", "close"} <= set(roles) and "open" not in roles and _is_blank(table.cells[roles["close"]]):
        del roles["close"]  # MetaTrader's `last`, in a market without trades
    if "price" in chosen:
        roles = {role: position for role, position in roles.items() if role not in PRICES}
    elif "close" not in roles and "open" in roles and "price" in roles:  # as Investing.com calls it
        roles["close"] = roles.pop("price")
    elif "close" not in roles and "adj_close" in roles and "open" not in roles:
        roles["close"] = roles.pop("adj_close")
    elif "close" in roles:
        roles.pop("price", None)
    if len(table.names) == 2 and 1 not in roles.values() and len(roles) < 2:  # one series, named after its asset
        roles["close"] = 1
    missing = [role for role in PRICES if role not in roles]
    if len(missing) == 4 and "price" not in roles and not sides and {"bid", "ask"} <= set(roles):
        sides = {side: roles[side] for side in QUOTES}
    if missing and missing != ["open", "high", "low"] and not (len(missing) == 4 and ("price" in roles or sides)):
        raise DataError(f"no column for {', '.join(missing)} among {table.listing()}; {_BY_NAME}")
    if missing and "close" in roles and "close" not in chosen:
        _refuse_lone_letter(table, roles["close"])
    if "size" in chosen and "volume" not in chosen:
        roles["volume"] = chosen["volume"] = chosen["size"]
    volumes = _volumes(table, roles)
    kept = (
        (*PRICES, "price", "adj_close")
        + (("id",) if "price" in roles else ())
        + (("volume",) if "volume" in chosen else ())
    )
    times = _time_roles(table, roles, chosen)
    return Layout(table, times | {role: roles[role] for role in kept if role in roles} | sides, volumes, is_inferred)


def _is_blank(cells: pd.Series) -> bool:
    return bool((cells.isna() | cells.isin([0, "0", "0.0"])).all())


def _refuse_lone_letter(table: RawTable, close: int) -> None:
    """Without an O, an H and an L, and beside names that mean nothing to us, C may as well be a ticker."""
    if key(table.names[close]) == "c" and (unknown := [name for name in table.names if name and not role_of(name)]):
        raise DataError(f"{table.names[close]!r} beside {unknown[0]!r} may be the close or a ticker; {_BY_NAME}")


def _sides(table: RawTable) -> dict[str, int]:
    """The four prices of both the bid and the ask, as in `BidOpen`, `ask.c` or `close_bid`; or none."""
    found = {side: at for at, name in reversed(list(enumerate(table.names))) if (side := side_of(name))}
    return {name: found[name] for names in QUOTES.values() for name in names} if len(found) == 8 else {}


def series_layout(table: RawTable, options: ReadOptions) -> Layout:
    """Where the time is, in a table of anything else."""
    table, chosen = apply_columns(table, options.columns)
    if not any(table.names):
        table = replace(table, names=tuple(time_names(table)))
    refuse_side_by_side(table)
    return Layout(table, _time_roles(table, _by_name(table, chosen, unique=False), chosen))


def apply_columns(table: RawTable, columns: Columns | None) -> tuple[RawTable, dict[str, int]]:
    """The table under the names that `columns` lists, and the roles that it assigns."""
    if columns is None:
        return table, {}
    if not isinstance(columns, Mapping):
        given = [name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]
        if len(given) > len(table.names):
            raise DataError(f"`columns` lists {len(given)} names, but there are {len(table.names)} columns")
        table = replace(table, names=(*given, *table.names[len(given) :]))
        return table, {name: position for position, name in enumerate(given) if name in ROLES and name not in _RENAMED}
    labels = [table.label(position) for position in range(len(table.names))]
    positions = {key(label): at for at, label in reversed(list(enumerate(labels)))}
    positions |= {label: at for at, label in reversed(list(enumerate(labels)))}
    names, chosen = labels if not any(table.names) else list(table.names), {}
    for ours, theirs in columns.items():
        has_theirs, has_ours = key(str(theirs)) in positions, key(str(ours)) in positions
        if has_ours and (not has_theirs or (theirs in ROLES and ours not in ROLES)):  # as in DataFrame.rename
            ours, theirs = theirs, ours
        position = positions.get(str(theirs), positions.get(key(str(theirs))))
        if position is None:
            raise DataError(f"`columns` names {theirs!r}, which is not among {', '.join(map(repr, labels))}")
        role = role_of(ours)
        if role in _RENAMED:
            names = [f"other_{name}" if role_of(name) == role else name for name in names]
            names[position] = str(role)
        elif role:
            chosen[role] = position
        else:
            names[position] = ours
    return replace(table, names=tuple(names)), chosen


def _by_name(table: RawTable, chosen: Mapping[str, int], unique: bool = True) -> dict[str, int]:
    found = sorted((ranked, at) for at, name in enumerate(table.names) if (ranked := ranked_role(name)))
    roles, ranks = dict(chosen), dict[str, int]()
    for (role, rank), position in found:
        if position in chosen.values() or role in chosen:
            continue
        if unique and role in PRICES and ranks.get(role) == rank:
            if not table.cells[position].equals(table.cells[roles[role]]):
                raise DataError(
                    f"two columns may be the {role}, {table.names[roles[role]]!r} and {table.names[position]!r}; "
                    f"keep one asset in a file, or {IN_ORDER}"
                )
        elif role not in roles:
            roles[role], ranks[role] = position, rank
    return roles


def _by_common_words(table: RawTable, roles: Mapping[str, int], sides: Mapping[str, int]) -> dict[str, int]:
    """Prices whose names share a ticker or a side, such as `AAPL.Open` or `mid.o`."""
    groups: dict[str, dict[str, int]] = {}
    for position, name in enumerate(table.names):
        own = [] if position in sides.values() else words(name)
        for size in range(1, len(own)):
            for part, rest in ((own[:size], own[size:]), (own[size:], own[:size])):
                if role := role_of(" ".join(part)):
                    groups.setdefault(" ".join(rest), {}).setdefault(role, position)
    whole = {rest: group for rest, group in groups.items() if set(PRICES) <= set(group)}
    if not whole and "close" not in roles and "price" not in roles and "adj_close" not in roles:
        whole = {rest: group for rest, group in groups.items() if "close" in words(table.names[group.get("close", 0)])}
        whole = {rest: group for rest, group in whole.items() if "close" in group and "time" not in rest}
    if len(whole) > 1 and "mid" not in whole:
        raise DataError(f"there are prices for each of {', '.join(map(repr, whole))}; {_BY_NAME}")
    return whole.get("mid") or next(iter(whole.values()), {})


def _volumes(table: RawTable, roles: Mapping[str, int]) -> tuple[int, ...]:
    def order(position: int) -> tuple[bool, int]:
        name = table.names[position]
        return is_quote_volume(name), (ranked_role(name) or ("", 40))[1]

    found = sorted((at for at, name in enumerate(table.names) if is_volume(name)), key=order)
    if "volume" in roles and roles["volume"] not in found:
        found.insert(0, roles["volume"])
    if "size" in roles:  # among candles, "amount" is as often money as units
        is_first = "price" in roles and key(table.names[roles["size"]]) != "amount"
        found.insert(0 if is_first else len(found), roles["size"])
    return tuple(found)


def _time_roles(table: RawTable, roles: Mapping[str, int], chosen: Mapping[str, int]) -> dict[str, int]:
    date, time = roles.get("date"), roles.get("time")
    if table.index_time is not None and not set(TIMES) & set(chosen):
        return {"time": table.index_time}
    if date is not None and time is not None:
        if looks_like_clock(table.cells[time]):
            return {"time": date, "clock": time}
        is_usable = looks_like_times(table.cells[time]) and not is_rounded(table.cells[time])
        if "time" not in chosen and ("date" in chosen or not is_usable):
            return {"time": date}
    if time is None:
        has_own_dates = date is not None and ("close_time" not in roles or table.cells[date].iloc[:100].is_unique)
        time = date if has_own_dates or looks_like_clock(table.cells[roles.get("close_time", 0)]) else None
        time = roles.get("close_time") if time is None else time
    if time is None:
        free = [position for position in range(len(table.names)) if position not in roles.values()]
        free += [roles["id"]] if "id" in roles else []  # as Huobi calls it
        time = next((at for at in free if looks_like_times(table.cells[at], serials=at == 0)), None)
    if time is None:
        if table.kind == "DataFrame":
            raise DataError(f"the frame needs times: a DatetimeIndex, or a column 'time' beside {table.listing()}")
        raise DataError(f"no column of times among {table.listing()}; name it with `columns`, as in {{time: NAME}}")
    after = time + 1
    if after < len(table.names) and looks_like_clock(table.cells[after], bare=False):
        return {"time": time, "clock": after}
    return {"time": time}

"""Which column holds what: by the caller's word, by name, or by a known layout without a header."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.data.checks import PRICES
from tapewalk.data.column_names import ROLES, TIMES, is_quote_volume, is_volume, key, ranked_role, role_of, words
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import is_rounded, looks_like_clock, looks_like_times
from tapewalk.data.readers.raw_table import Columns, RawTable, ReadOptions, count_values, sample
from tapewalk.errors import DataError

# Most vendors; Bitfinex and KuCoin; Coinbase.
_ORDERS = (PRICES, ("open", "close", "high", "low"), ("low", "high", "open", "close"))
_BINANCE_KLINES = ("close_time", "quote_volume", "count", "taker_buy_volume", "taker_buy_quote_volume", "ignore")
_BINANCE_TRADES = {4: ("id", "price", "qty", "", "time"), 5: ("id", "price", "qty", "", "", "time")}
_IN_ORDER = "list them in order with `columns`, as in [time, open, high, low, close, volume]"
_BY_NAME = "say which is which with `columns`, as in {time: NAME, open: NAME, high: NAME, low: NAME, close: NAME}"
_NEARLY_ALL = 0.9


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

    def describe(self) -> str:
        return ", ".join(f"{role} = {self.table.label(position)}" for role, position in self.roles.items())


def candle_layout(table: RawTable, options: ReadOptions) -> Layout:
    """Where the time and the prices are. A single price has the role "price", and may be that of trades."""
    table, chosen = _apply(table, options.columns)
    is_inferred = not any(table.names)
    if is_inferred:
        table = replace(table, names=_candle_names(table, options))
    roles = _by_name(table, chosen)
    if not {"open", "high", "low"} & set(roles) and "price" not in chosen:
        roles |= {role: at for role, at in _by_common_words(table, roles).items() if role not in chosen}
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
    if missing and missing != ["open", "high", "low"] and not (len(missing) == 4 and "price" in roles):
        raise DataError(f"no column for {', '.join(missing)} among {table.listing()}; {_BY_NAME}")
    if "size" in chosen and "volume" not in chosen:
        roles["volume"] = chosen["volume"] = chosen["size"]
    volumes = _volumes(table, roles)
    kept = (
        (*PRICES, "price", "adj_close")
        + (("id",) if "price" in roles else ())
        + (("volume",) if "volume" in chosen else ())
    )
    times = _time_roles(table, roles, chosen)
    return Layout(table, times | {role: roles[role] for role in kept if role in roles}, volumes, is_inferred)


def series_layout(table: RawTable, options: ReadOptions) -> Layout:
    """Where the time is, in a table of anything else."""
    table, chosen = _apply(table, options.columns)
    if not any(table.names):
        table = replace(table, names=tuple(_time_names(table)))
    return Layout(table, _time_roles(table, _by_name(table, chosen, unique=False), chosen))


def _apply(table: RawTable, columns: Columns | None) -> tuple[RawTable, dict[str, int]]:
    """The table under the names that `columns` lists, and the roles that it assigns."""
    if columns is None:
        return table, {}
    if not isinstance(columns, Mapping):
        given = [name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]
        if len(given) > len(table.names):
            raise DataError(f"`columns` lists {len(given)} names, but there are {len(table.names)} columns")
        table = replace(table, names=(*given, *table.names[len(given) :]))
        return table, {name: position for position, name in enumerate(given) if name in ROLES}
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
        if role := role_of(ours):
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
                    f"keep one asset in a file, or {_IN_ORDER}"
                )
        elif role not in roles:
            roles[role], ranks[role] = position, rank
    return roles


def _by_common_words(table: RawTable, roles: Mapping[str, int]) -> dict[str, int]:
    """Prices whose names share a ticker or a side, such as `AAPL.Open` or `mid.o`."""
    groups: dict[str, dict[str, int]] = {}
    for position, name in enumerate(table.names):
        own = words(name)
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
        time = date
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


def _time_names(table: RawTable) -> list[str]:
    """Names for a table without a header, in which only the time is known yet."""
    cells, width = table.cells, len(table.names)
    time = next((at for at in range(width) if looks_like_times(cells[at], serials=at == 0)), None)
    if time is None:
        raise DataError(f"the columns have no names, and none holds times; {_IN_ORDER}")
    names = ["" if at < time else table.label(at) for at in range(width)]
    names[time] = "time"
    if time + 2 < width and looks_like_clock(cells[time + 1]):
        texts = sample(cells[time + 1])
        is_padded = {len(text) for text in texts} in ({4}, {6}) and any(text[0] == "0" for text in texts)
        if ":" in texts[0] or is_padded:
            names[time : time + 2] = "date", "time"
    return names


def _candle_names(table: RawTable, options: ReadOptions) -> tuple[str, ...]:
    cells, width = table.cells, len(table.names)
    for time, layout in _BINANCE_TRADES.items():
        flags = {text.lower() for text in sample(cells[time + 1])} if width > time + 1 else set()
        if flags and flags <= {"true", "false"} and looks_like_times(cells[time]):
            return (*layout, *[""] * width)[:width]
    names = _time_names(table)
    first = names.index("time") + 1
    count = next((at for at in range(first, width) if not count_values(sample(cells[at]))), width) - first
    if count in (1, 2):
        names[first : first + count] = ("price", "volume")[:count]
        return tuple(names)
    if count < 4:
        raise DataError(f"the columns have no names and are in no known layout; {_IN_ORDER}, or [time, price, size]")
    numbers = Numbers(table, options, range(first, first + 4))
    values = [numbers.required(position) for position in range(first, first + min(count, 6))]
    order = _price_order(values[:4])
    high, low, close = (values[order.index(role)] for role in PRICES[1:])
    is_price = [_follows(other, close) or _lies_between(other, low, high) for other in values[4:]]
    rest: tuple[str, ...] = ("volume",)[: count - 4]
    if count == 11 and order == PRICES and looks_like_times(cells[first + 5]):
        rest = ("volume", *_BINANCE_KLINES)
    elif count == 7 and is_price == [True, False]:  # Kraken's API
        rest = ("vwap", "volume", "count")
    elif any(is_price):
        raise DataError(f"the columns have no names, and five hold prices; {_IN_ORDER} (adj_close is a name too)")
    names[first : first + 4 + len(rest)] = *order, *rest
    return tuple(names)


def _price_order(values: list[Floats]) -> tuple[str, ...]:
    """The one known order in which the high and the low enclose the open and the close."""
    prices = np.array(values)
    prices = prices[:, ~np.isnan(prices).any(axis=0)]
    prices = prices[:, np.ptp(prices, axis=0) > 0]  # a flat candle fits any order
    if not prices.size:
        return PRICES
    highest, lowest = prices.max(axis=0), prices.min(axis=0)
    fits = {
        order: np.mean((prices[order.index("high")] == highest) & (prices[order.index("low")] == lowest))
        for order in _ORDERS
    }
    best = max(fits.values())
    readings = {
        prices[[order.index(role) for role in PRICES]].tobytes(): order for order in fits if fits[order] == best
    }
    if best < _NEARLY_ALL or len(readings) > 1:
        raise DataError(f"the columns have no names, and the prices do not show their order; {_IN_ORDER}")
    return next(iter(readings.values()))


def _lies_between(values: Floats, low: Floats, high: Floats) -> bool:
    known = values > 0
    return bool(known.any() and np.mean(((low <= values) & (values <= high))[known]) > _NEARLY_ALL)


def _follows(values: Floats, close: Floats) -> bool:
    """Whether a column keeps step with the close, as an adjusted close or an average price does and no volume."""
    known = (values > 0) & (close > 0)
    if known.sum() < 3 or np.ptp(values[known]) == 0:
        return False
    ratio = np.log(values[known] / close[known])
    return bool(np.quantile(np.abs(np.diff(ratio)), 0.75) < 0.03 and -7 < np.median(ratio) < 0.1)

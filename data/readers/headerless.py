"""Names for the columns of a table without a header, where its numbers bear a known layout out."""

import re

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.data.checks import PRICES
from tapewalk.data.readers.parse_numbers import Numbers
from tapewalk.data.readers.parse_times import looks_like_clock, looks_like_times
from tapewalk.data.readers.raw_table import RawTable, ReadOptions, count_values, sample
from tapewalk.data.readers.vendors import is_worth
from tapewalk.errors import DataError

# Most vendors; Bitfinex and KuCoin; Coinbase.
_ORDERS = (PRICES, ("open", "close", "high", "low"), ("low", "high", "open", "close"))
_BINANCE_KLINES = ("close_time", "quote_volume", "count", "taker_buy_volume", "taker_buy_quote_volume", "ignore")
_BINANCE_TRADES = {4: ("id", "price", "qty", "", "time"), 5: ("id", "price", "qty", "", "", "time")}
IN_ORDER = "list them in order with `columns`, as in [time, open, high, low, close, volume]"
_NEARLY_ALL = 0.9
_WIDEST_SPREAD = 0.02
_SYMBOL = re.compile(r"(?i)(?!(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?$).*[a-z].*")
_NINJATRADER_TICK = re.compile(r"\d{8} \d{6} \d{7}")


def time_names(table: RawTable) -> list[str]:
    """Names for a table without a header, in which only the time is known yet."""
    cells, width = table.cells, len(table.names)
    time = next((at for at in range(width) if looks_like_times(cells[at], serials=at == 0)), None)
    if time is None:
        raise DataError(f"the columns have no names, and none holds times; {IN_ORDER}")
    names = ["" if at < time else table.label(at) for at in range(width)]
    names[time] = "time"
    if time + 2 < width and looks_like_clock(cells[time + 1]):
        texts = sample(cells[time + 1])
        is_padded = {len(text) for text in texts} in ({4}, {6}) and any(text[0] == "0" for text in texts)
        if ":" in texts[0] or is_padded:
            names[time : time + 2] = "date", "time"
    return names


def candle_names(table: RawTable, options: ReadOptions) -> tuple[str, ...]:
    cells, width = table.cells, len(table.names)
    for time, layout in _BINANCE_TRADES.items():
        flags = {text.lower() for text in sample(cells[time + 1])} if width > time + 1 else set()
        if flags and flags <= {"true", "false"} and looks_like_times(cells[time]):
            return (*layout, *[""] * width)[:width]
    names = time_names(table)
    first = names.index("time") + 1
    if not names[0] and all(map(_SYMBOL.fullmatch, sample(cells[0]) or [""])):
        names[0] = "symbol"
    count = next((at for at in range(first, width) if not count_values(sample(cells[at]))), width) - first
    numbers = Numbers(table, options, range(first, first + min(count, 4)))
    values = [numbers.required(position) for position in range(first, first + min(count, 6))]
    if ticks := _tick_names(values, bool(_NINJATRADER_TICK.fullmatch(sample(cells[first - 1], 1)[0]))):
        names[first : first + count] = ticks
        return tuple(names)
    if count < 4 or not all(_is_near(own, values[0], 0.5) for own in values[1:4]):
        raise DataError(f"the columns have no names and are in no known layout; {IN_ORDER}, or [time, price, size]")
    order = _price_order(values[:4])
    high, low, close = (values[order.index(role)] for role in PRICES[1:])
    is_price = [_follows(other, close) or _lies_between(other, low, high) for other in values[4:]]
    rest: tuple[str, ...] = ("volume",)[: count - 4]
    if count == 11 and order == PRICES and looks_like_times(cells[first + 5]):
        rest = ("volume", *_BINANCE_KLINES)
    elif count == 7 and is_price == [True, False]:  # Kraken's API
        rest = ("vwap", "volume", "count")
    elif any(is_price):
        raise DataError(f"the columns have no names, and five hold prices; {IN_ORDER} (adj_close is a name too)")
    elif count in (6, 8) and is_worth(values[4] if count == 6 else numbers.required(first + 6), values[5], close):
        rest = ("contracts", "volume")  # Bybit's inverse swaps, and OKX's
    names[first : first + 4 + len(rest)] = *order, *rest
    if first + count < width and cells[width - 1].isna().all():  # each line ends in a separator
        names[-1] = ""
    return tuple(names)


def _tick_names(values: list[Floats], is_ninjatrader: bool) -> tuple[str, ...]:
    """The names of trades' or quotes' numbers; none if these are not such."""
    if len(values) in (2, 3) and _are_quotes(values[0], values[1]):  # TrueFX; HistData adds a volume
        is_third_a_price = len(values) == 3 and _is_near(values[2], values[0], _WIDEST_SPREAD)
        return () if is_third_a_price else ("bid", "ask", "")[: len(values)]
    if len(values) == 2 and _are_quotes(values[1], values[0]):
        return ("ask", "bid")
    if len(values) in (1, 2):
        return ("price", "volume")[: len(values)]
    if len(values) == 4 and _is_near(values[1], values[0], _WIDEST_SPREAD) and _are_quotes(values[1], values[2]):
        is_size = not (values[3] % 1).any() and not _is_near(values[3], values[0], _WIDEST_SPREAD)
        return ("price", "bid", "ask", "volume") if is_ninjatrader or is_size else ()
    return ()


def _are_quotes(bid: Floats, ask: Floats) -> bool:
    return _is_near(ask, bid, _WIDEST_SPREAD) and bool(np.mean(~(ask < bid)) > _NEARLY_ALL)


def _is_near(values: Floats, prices: Floats, share: float) -> bool:
    """Whether most values lie within a share of the prices."""
    return bool(np.mean(~(np.abs(values - prices) > share * np.abs(prices))) > 0.5)


def _price_order(values: list[Floats]) -> tuple[str, ...]:
    """The one known order in which the high and the low enclose the open and the close."""
    prices = np.array(values)
    prices = prices.compress(np.ptp(prices, axis=0) > 0, axis=1)  # a flat candle fits any order; NaN fits none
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
        raise DataError(f"the columns have no names, and the prices do not show their order; {IN_ORDER}")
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

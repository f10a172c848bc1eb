"""The data of the assets' candle charts: candles, fills, stops, the strategy's series and the position.

The page holds more of it than a screen can show, and `price_chart.js` merges whatever is in view.
"""

import bisect
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.reports import formatting
from tapewalk.reports.formatting import plain
from tapewalk.reports.html.downsampling import Buckets
from tapewalk.reports.html.encoding import Store, label, wall_clock

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

MOST_CANDLES = 40_000
TEXT_BYTES = 450  # what a chart's own JSON and its entry in the menu weigh, counted as bytes of arrays
_FEWEST_BARS = 40
_MOST_LINES = 12
_MOST_PANELS = 4
_MOST_TAGS = 500
_MARGIN = 20  # candles around an asset's trades
_FILL_BYTES = 22
_SMALLEST_CANDLES, _SMALLEST_LINE = 32 * _FEWEST_BARS, 8 * _FEWEST_BARS + 70  # in bytes
_NO_ROWS = np.zeros(0, np.int64)


class Line(NamedTuple):
    name: str
    low: Floats  # at each candle; two exit levels can stand in one, and other lines have one value
    high: Floats
    panel: str = ""  # the price's, if empty
    role: str = "series"


class _Log:
    """A run's table with a row an event, as arrays that are quick to take by asset."""

    def __init__(self, record: "Record", table: pd.DataFrame, **columns: Any) -> None:
        self.columns = {name: np.asarray(values) for name, values in columns.items()}
        is_one = not record.is_portfolio
        self.rows: Any = {record.assets[0]: slice(None)} if is_one else table.groupby("asset", observed=True).indices

    def of(self, asset: str) -> dict[str, Any]:
        return {name: values[self.rows.get(asset, _NO_ROWS)] for name, values in self.columns.items()}


class PriceCharts:
    """Of one run. What all its assets share is worked out once."""

    def __init__(self, store: Store, record: "Record", budget: int) -> None:
        """A portfolio's charts share one array of times, unless that would take much of the `budget` for them all."""
        self._store, self._record, fills, levels = store, record, record.fills, record.exit_levels
        is_worth_it = record.is_portfolio and len(record.times) <= min(MOST_CANDLES, budget // 32)
        self._times = store.times(record.times) if is_worth_it else None
        self._columns = {asset: column for column, asset in enumerate(record.assets)}
        tables = [*(record.candles[field] for field in ("open", "high", "low", "close")), record.position]
        self._tables = [table.to_numpy(np.float64).reshape(len(table), -1) for table in tables]
        codes, self._reasons = _reasons(fills)
        numbers = {name: fills[name] for name in ("price", "units", "value", "position")}
        self._fills = _Log(
            record, fills, candle=record.fill_rows, reason=codes, time=wall_clock(fills["time"]), **numbers
        )
        rows = record.times.searchsorted(levels["time"], side="right") - 1
        self._levels = _Log(
            record, levels, candle=rows, stop_loss=levels["stop_loss"], take_profit=levels["take_profit"]
        )

    def data(self, asset: str, budget: int) -> dict[str, Any]:
        """One asset's chart in about `budget` bytes."""
        store, record, fills = self._store, self._record, self._fills.of(asset)
        opens, highs, lows, closes, position = (table[:, self._columns[asset]] for table in self._tables)
        kept = _largest_and_latest(fills["value"], max(budget // 3 // _FILL_BYTES, 2))
        room = budget - TEXT_BYTES - len(kept) * _FILL_BYTES
        series, hidden = _series(record, asset, closes, min((room - _SMALLEST_CANDLES) // _SMALLEST_LINE, _MOST_LINES))
        held = Line("position", position, position, "Position", "position")
        lines = [*_exit_levels(self._levels.of(asset), len(closes)), *series, held]
        span, buckets = _fit(lines, fills, room, self._times is not None)
        opens, highs, lows, closes = opens[span], highs[span], lows[span], closes[span]
        if buckets.merged and np.isnan(closes).any():
            opens, closes = np.asarray(pd.Series(opens).bfill()), np.asarray(pd.Series(closes).ffill())
        data = {
            "times": self._times or store.times(record.times[span][buckets.starts]),
            "first": span.start,
            "total": len(record.times),
            "merged": buckets.merged // buckets.width,
            "width": buckets.width,
            "open": store.numbers(opens[buckets.starts]),
            "high": store.numbers(buckets.highest(highs)),
            "low": store.numbers(buckets.lowest(lows)),
            "close": store.numbers(closes[buckets.ends]),
            "lines": [
                {
                    **{"name": label(line.name), "panel": label(line.panel), "role": line.role},
                    "low": store.numbers(buckets.lowest(line.low[span])),
                    "high": store.numbers(buckets.highest(line.high[span])),
                }
                for line in lines
            ],
            "fills": self._marks({name: values[kept] for name, values in fills.items()}, span, buckets),
        }
        return data | {"allFills": len(fills["candle"]), "hidden": hidden[:9]}

    def _marks(self, fills: dict[str, Any], span: slice, buckets: Buckets) -> dict[str, Any]:
        store = self._store
        used, codes = np.unique(fills["reason"], return_inverse=True)
        return {
            "bar": store.numbers(buckets.holding(fills["candle"] - span.start)),
            "time": store.times(fills["time"].astype("datetime64[ms]")),
            "price": store.numbers(fills["price"]),
            "units": store.numbers(fills["units"]),
            "kind": store.numbers(2 * codes + (fills["position"] * fills["units"] <= 0)),  # plus 1 for an exit
            "reasons": [self._reasons[code] for code in used],
        }


def _reasons(fills: pd.DataFrame) -> tuple[Integers, list[str]]:
    """Each fill's place in a list of texts such as "limit order: first target". Only the latest tags are kept."""
    reason_codes, reasons = pd.factorize(fills["reason"])
    tag_codes, latest = pd.factorize(fills["tag"].iloc[::-1])
    tags = ["", *latest[:_MOST_TAGS]]
    tag_codes = np.where(tag_codes < _MOST_TAGS, tag_codes + 1, 0)[::-1]
    codes, pairs = pd.factorize(reason_codes * len(tags) + tag_codes)
    return codes, [label(formatting.reason(reasons[pair // len(tags)], tags[pair % len(tags)])) for pair in pairs]


def _fit(lines: list[Line], fills: dict[str, Any], room: int, shares_times: bool) -> tuple[slice, Buckets]:
    """The candles to store, and how to merge them: all if they fit, else in a portfolio those around the fills."""
    size, bar_bytes = len(lines[0].low), 16 if shares_times else 24
    changes = [int(np.count_nonzero(np.diff(np.nan_to_num(line.low)))) + 1 for line in lines]

    def cost(bars: int, copies: int) -> int:
        """A line that seldom changes is stored by its changes, and a merged one as its lows and its highs."""
        return bars * bar_bytes + sum(copies * min(4 * bars, 12 * count) for count in changes)

    first, end = 0, size
    if cost(size, 1) > room and shares_times and len(fills["candle"]):
        first = max(int(fills["candle"][0]) - _MARGIN, 0)
        end = size if fills["position"][-1] else min(int(fills["candle"][-1]) + _MARGIN + 1, size)
    bars = end - first
    if cost(bars, 1) > room:
        bars = max(bisect.bisect(range(bars), room, key=lambda count: cost(count, 2)) - 1, _FEWEST_BARS)
    return slice(first, end), Buckets(end - first, min(bars, MOST_CANDLES))


def _largest_and_latest(values: Floats, limit: int) -> Integers:
    """Up to `limit` rows: half of them the latest, and the rest the largest of each earlier stretch."""
    rows = np.arange(len(values))
    if len(values) <= limit:
        return rows
    earlier = len(values) - limit // 2
    width = -(-earlier // (limit - limit // 2))
    stretches = np.append(values[:earlier], np.zeros(-earlier % width)).reshape(-1, width)
    return np.append(np.arange(len(stretches)) * width + stretches.argmax(axis=1), rows[earlier:])


def _exit_levels(changes: dict[str, Any], size: int) -> list[Line]:
    """Each level on every candle that it stood during, also one that came and went within a candle."""
    rows, lines = changes["candle"], []
    for role in ("stop_loss", "take_profit"):
        levels = changes[role]
        if np.isnan(levels).all():
            continue
        at_close = np.repeat(np.append(np.nan, levels), np.diff(rows, prepend=0, append=size))
        low = np.append(np.nan, at_close[:-1])
        high = low.copy()
        is_brief = np.append(rows[1:] == rows[:-1], False)
        fresh = np.isnan(low[rows]) | (is_brief & np.append(np.isnan(levels[1:]), False))
        np.fmin.at(low, rows[fresh], levels[fresh])
        np.fmax.at(high, rows[fresh], levels[fresh])
        lines.append(Line(role.replace("_", " "), low, high, "", role))
    return lines


def _series(record: "Record", asset: str, closes: Floats, most: int) -> tuple[list[Line], list[str]]:
    """The strategy's series that fit on the chart, and the names of those that do not."""
    lines: list[Line] = []
    hidden = []
    for key, values in record.series.items():
        name = plain(key)
        if isinstance(values, pd.DataFrame) and record.is_portfolio and asset in values.columns:
            values = values[asset]
        parts = (
            [values]
            if isinstance(values, pd.Series)
            else [part for _, part in values.iloc[:, : _MOST_LINES + 1].items()]
        )
        if len(lines) + len(parts) > most or any(part.dtype.kind not in "fiub" for part in parts):
            hidden.append(name)
            continue
        own = []
        for part in parts:
            title, array = name if part is values else f"{name} {plain(part.name)}", part.to_numpy(np.float64)
            own.append(Line(title, array, array, "" if _is_price(array, closes) else name))
        if len({line.panel for line in lines + own} - {""}) > _MOST_PANELS:
            hidden.append(name)
        else:
            lines += own
    return lines, hidden


def _is_price(values: Floats, closes: Floats) -> bool:
    """Whether a series belongs on the price's axis: it stays near the close, or follows it from not too far."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[:: len(rows) // 2000 + 1]
    rows = rows[np.isfinite(closes[rows])]
    if not len(rows):
        return True  # nothing to draw, so no panel to spend on it
    ours, theirs = values[rows], closes[rows]
    if (lowest := theirs.min()) <= 0:  # ratios need prices that stay well above zero
        lift = (np.ptp(theirs) or 1.0) - lowest
        ours, theirs = ours + lift, theirs + lift
    low, high = np.quantile(ours / theirs, [0.1, 0.9])
    if low > 0.85 and high < 1.15:
        return not np.isin(values[rows], (-1, 0, 1)).all()
    return bool(
        low > 0.4 and high < 2.5 and ours.std() > 0 and theirs.std() > 0 and np.corrcoef(ours, theirs)[0, 1] > 0.6
    )

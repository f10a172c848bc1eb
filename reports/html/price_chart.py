"""The data of one asset's candle chart: candles, fills, stops, the strategy's series and the position.

The page holds more of it than a screen can show, and `tape.js` merges whatever is in view.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import ticks
from tapewalk.reports.formatting import plain
from tapewalk.reports.html.downsampling import Buckets
from tapewalk.reports.html.encoding import Store, label

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

MOST_CANDLES = 40_000
_MOST_LINES = 12
_MOST_PANELS = 4
_CANDLE_BYTES, _LINE_BYTES, _FILL_BYTES = 24, 8, 16


class Line(NamedTuple):
    name: str
    values: Floats
    panel: str = ""  # the price's, if empty
    role: str = "series"


def tape(store: Store, record: "Record", asset: str, budget: int) -> tuple[dict[str, Any], str]:
    """The chart's data in about `budget` bytes, and a caption that says what had to be left out."""
    opens, highs, lows, closes = (
        _own(record, record.candles[field], asset) for field in ("open", "high", "low", "close")
    )
    series, hidden = _series(record, asset, closes)
    position = Line("position", _own(record, record.position, asset), "Position", "position")
    lines = [*_exit_levels(record, asset), *series, position]
    fills = _rows_of(record, record.fills, asset)
    fill_limit = min(len(fills), budget // 3 // _FILL_BYTES)
    room = (budget - fill_limit * _FILL_BYTES) // (_CANDLE_BYTES + _LINE_BYTES * len(lines))
    buckets = Buckets(len(closes), min(max(room, 100), MOST_CANDLES))
    if np.isnan(closes).any():
        opens, closes = np.asarray(pd.Series(opens).bfill()), np.asarray(pd.Series(closes).ffill())
    marks, shown = _marks(store, record, fills, buckets, fill_limit)
    data = {
        "times": store.times(record.times[buckets.starts]),
        "merged": buckets.merged // buckets.width,
        "width": buckets.width,
        "open": store.numbers(opens[buckets.starts]),
        "high": store.numbers(buckets.highest(highs)),
        "low": store.numbers(buckets.lowest(lows)),
        "close": store.numbers(closes[buckets.ends]),
        "lines": [
            {
                "name": label(line.name),
                "panel": label(line.panel),
                "role": line.role,
                "low": store.numbers(buckets.lowest(line.values)),
                "high": store.numbers(buckets.highest(line.values)),
            }
            for line in lines
        ],
        "fills": marks,
    }
    return data, _caption(buckets, len(closes), shown, len(fills), hidden)


def _caption(buckets: Buckets, candles: int, shown: int, fills: int, hidden: list[str]) -> str:
    notes = []
    if buckets.merged:
        notes.append(
            f"All but the last {candles - buckets.merged:,} candles are stored {buckets.width:,} to a bar, "
            "with their highs and lows kept."
        )
    if shown < fills:
        notes.append(f"{shown:,} of {fills:,} fills are stored: the latest, and the largest of each earlier stretch.")
    if hidden:
        notes.append(f"Not drawn: {', '.join(hidden[:8])}{f' and {len(hidden) - 8:,} more' if hidden[8:] else ''}.")
    return " ".join(notes)


def _own(record: "Record", values: Any, asset: str) -> Floats:
    return np.asarray((values[asset] if record.is_portfolio else values).to_numpy(np.float64))


def _rows_of(record: "Record", table: pd.DataFrame, asset: str) -> pd.DataFrame:
    return table[table["asset"] == asset] if record.is_portfolio else table


def _candle_rows(record: "Record", table: pd.DataFrame) -> Integers:
    times = pd.DatetimeIndex(table["time"]).as_unit(record.times.unit)
    return np.searchsorted(ticks(record.times), ticks(times))


def _exit_levels(record: "Record", asset: str) -> list[Line]:
    """Each level on every candle that it stood during, the one that removed it included."""
    changes = _rows_of(record, record.exit_levels, asset)
    if changes.empty:
        return []
    rows, size = _candle_rows(record, changes), len(record.times)
    lines = []
    for role in ("stop_loss", "take_profit"):
        levels = changes[role].to_numpy(np.float64)
        if np.isnan(levels).all():
            continue
        at_close = np.repeat(np.append(np.nan, levels), np.diff(rows, prepend=0, append=size))
        during = np.append(np.nan, at_close[:-1])
        unset = np.isnan(during[rows]) & ~np.isnan(levels)
        during[rows[unset]] = levels[unset]
        lines.append(Line(role.replace("_", " "), during, "", role))
    return lines


def _series(record: "Record", asset: str, closes: Floats) -> tuple[list[Line], list[str]]:
    """The strategy's series that fit on the chart, and the names of those that do not."""
    lines: list[Line] = []
    hidden = []
    for key, values in record.series.items():
        name = plain(key)
        if isinstance(values, pd.DataFrame) and record.is_portfolio and asset in values.columns:
            values = values[asset]
        if isinstance(values, pd.Series):
            columns = {name: values}
        else:
            columns = {f"{name} {plain(column)}": part for column, part in values.items()}
        if len(lines) + len(columns) > _MOST_LINES or any(part.dtype.kind not in "fiub" for part in columns.values()):
            hidden.append(name)
            continue
        arrays = {title: part.to_numpy(np.float64) for title, part in columns.items()}
        own = [Line(title, array, "" if _is_price(array, closes) else name) for title, array in arrays.items()]
        if len({line.panel for line in lines + own} - {""}) > _MOST_PANELS:
            hidden.append(name)
        else:
            lines += own
    return lines, hidden


def _is_price(values: Floats, closes: Floats) -> bool:
    """Whether a series belongs on the price's axis: it stays near the close, or follows it from not too far."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[:: len(rows) // 2000 + 1]
    rows = rows[closes[rows] > 0]
    if not len(rows):
        return True  # nothing to draw, so no panel to spend on it
    ours, theirs = values[rows], closes[rows]
    low, high = np.quantile(ours / theirs, [0.1, 0.9])
    if low > 0.85 and high < 1.15:
        return len(np.unique(ours)) > 2 or ours.min() != 0
    return bool(
        low > 0.4 and high < 2.5 and ours.std() > 0 and theirs.std() > 0 and np.corrcoef(ours, theirs)[0, 1] > 0.6
    )


def _marks(
    store: Store, record: "Record", fills: pd.DataFrame, buckets: Buckets, limit: int
) -> tuple[dict[str, Any], int]:
    """Up to `limit` fills, and how many that is."""
    kept = np.arange(len(fills))
    if len(fills) > limit:
        latest = limit // 2
        earlier = len(fills) - latest
        width = -(-earlier // max(limit - latest, 1))
        values = np.append(fills["value"].to_numpy()[:earlier], np.zeros(-earlier % width)).reshape(-1, width)
        kept = np.append(np.arange(len(values)) * width + values.argmax(axis=1), kept[earlier:])
    fills = fills.iloc[kept]
    units, position = fills["units"].to_numpy(), fills["position"].to_numpy()
    codes, reasons = pd.factorize(fills["reason"])
    marks = {
        "bucket": store.numbers(buckets.holding(_candle_rows(record, fills))),
        "price": store.numbers(fills["price"]),
        "units": store.numbers(units),
        "kind": store.numbers(2 * codes + (position * units <= 0)),  # twice the reason, plus 1 for an exit
        "reasons": [label(str(reason).replace("_", " ")) for reason in reasons],
    }
    return marks, len(fills)

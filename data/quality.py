"""Gaps and suspect prices: valid candles that a backtest should still not trust blindly."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import per_day, ticks, wall_ticks
from tapewalk.data.candles import as_candles, column
from tapewalk.data.checks import PRICES
from tapewalk.data.intervals import DAY, interval_of
from tapewalk.data.portfolio import LEVELS, Candles, as_panel, is_portfolio
from tapewalk.jit.kernels import kernel

_SATURDAY = 5
_FEWEST_MISSING = 4  # candles, in a large gap
_HOLIDAY_SESSIONS = 4  # a market with weekends may close for fewer sessions than this
_QUIET_HOURS = 6  # a market without them may be quiet, and one with them close early on Friday, for this long
_SUSPECT_RANGES = 20  # a suspect candle spans this many typical ones,
_SUSPECT_FACTORS = (1.15, 3.0)  # but at least the first factor, and the second is always suspect
_SAMPLE = 10_000


def find_gaps(candles: pd.DataFrame) -> pd.DataFrame:
    """The holes in one asset's usual hours: `after` and `before` which candles, how many are `missing`, `is_large`."""
    times = pd.DatetimeIndex(as_candles(candles).index)
    rows, missing, is_large = _gaps(times)
    return pd.DataFrame({"after": times[rows], "before": times[rows + 1], "missing": missing, "is_large": is_large})


def find_suspects(candles: pd.DataFrame) -> pd.DataFrame:
    """Candles that stray far further than is usual: `time`, the `field` furthest out, its `price`, the `last_close`."""
    frame = as_candles(candles)
    times = pd.DatetimeIndex(frame.index)
    rows, field, price, last_close = _suspects(times, [column(frame, name) for name in PRICES])
    return pd.DataFrame({"time": times[rows], "field": field, "price": price, "last_close": last_close})


def data_notice(candles: Candles) -> str | None:
    """One line on large gaps and suspect prices, or None if there are none."""
    gaps, suspects = [], []
    for asset, times, prices in _assets(candles):
        prefix = f"{asset} " if asset else ""
        rows, missing, is_large = _gaps(times)
        for row, count in zip(rows[is_large], missing[is_large], strict=True):
            gaps.append((count, f"{prefix}{brief(times[row])} to {brief(times[row + 1])}"))
        for row, field, price, last_close in zip(*_suspects(times, prices), strict=True):
            text = f"{prefix}{field} {price:.6g} on {brief(times[row])}, after a close of {last_close:.6g}"
            suspects.append((abs(math.log(price / last_close)), text))
    parts = [
        f"{len(found):,} {noun}s (the {worst}: {max(found)[1]})" if len(found) > 1 else f"1 {noun} ({found[0][1]})"
        for found, noun, worst in ((gaps, "large gap", "longest"), (suspects, "suspect price", "worst"))
        if found
    ]
    return f"The data has {' and '.join(parts)}; `tapewalk inspect` lists them." if parts else None


def brief(time: pd.Timestamp) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")


def _assets(candles: Candles) -> list[tuple[str, pd.DatetimeIndex, list[Floats]]]:
    if isinstance(candles, pd.DataFrame) and not is_portfolio(candles):
        frame = as_candles(candles)
        return [("", pd.DatetimeIndex(frame.index), [column(frame, name) for name in PRICES])]
    # In the traded span of a panel, an asset may have no candle.
    panel = candles if isinstance(candles, pd.DataFrame) and candles.columns.names == LEVELS else as_panel(candles)
    fields = [panel[name].to_numpy().T for name in PRICES]
    return [
        (str(asset), pd.DatetimeIndex(panel.index[held]), [values[position][held] for values in fields])
        for position, asset in enumerate(panel["close"].columns)
        if (held := ~np.isnan(fields[3][position])).any()
    ]


def _gaps(times: pd.DatetimeIndex) -> tuple[Integers, Integers, Any]:
    """The rows that gaps follow, how many candles each misses, and which are large."""
    rows = missing = np.zeros(0, np.int64)
    large = 0.0
    if len(times) > 2:
        interval, day = interval_of(times), per_day(times)
        step, steps = round(interval / DAY * day), np.diff(ticks(times))
        rows = np.flatnonzero(steps > 1.5 * step)
        missing = np.rint(steps[rows] / step).astype(np.int64) - 1
        if rows.size and step <= day:
            missing, large = _missing_in_hours(wall_ticks(times), rows, step, day)
    rows, missing = rows[missing > 0], missing[missing > 0]
    return rows, missing, missing >= max(large, _FEWEST_MISSING)


def _missing_in_hours(wall: Integers, rows: Integers, step: int, day: int) -> tuple[Integers, float]:
    """How many candles of the usual weekdays and hours are missing after each row, and how many make a large gap."""
    slot = max(step, day // 288)  # hours are told to five minutes
    days, slots = np.divmod(wall + 3 * day, day)  # day 0 is a Monday
    slots //= slot
    by_weekday, by_slot = np.bincount(days % 7, minlength=7), np.bincount(slots, minlength=-(-day // slot))
    is_open = by_weekday >= by_weekday.max() / 2
    is_open[:_SATURDAY] |= days[-1] - days[0] < 56  # in a few weeks, one gap could take out a weekday
    # Hours that daylight saving moves in and out of a session, seen from UTC, fall short of this share.
    is_usual = by_slot >= 0.75 * by_slot.max()
    if is_open.all() and by_slot.min() > 0:
        is_usual[:] = True
    days_before, slots_before = np.cumsum(is_open) - is_open, np.cumsum(is_usual) - is_usual

    def expected(at: Integers, including: bool) -> Floats:
        """The usual candles from day 0 to these rows."""
        weeks, weekday = np.divmod(days[at], 7)
        within = (
            slots_before[slots[at]] * slot + is_usual[slots[at]] * (wall[at] % day % slot // step + including) * step
        ) / step
        sessions = weeks * is_open.sum() + days_before[weekday]
        return np.asarray(sessions * session + is_open[weekday] * within, dtype=np.float64)

    session = is_usual.sum() * slot / step
    missing = np.rint(expected(rows + 1, False) - expected(rows, True)).astype(np.int64)
    quiet = _QUIET_HOURS / 24 * day / step
    if is_open.all():
        return missing, quiet if is_usual.all() else _HOLIDAY_SESSIONS * session
    over_weekend = (days[rows + 1] - _SATURDAY) // 7 > (days[rows] - _SATURDAY) // 7
    if is_usual.mean() > 0.9:
        missing[over_weekend & (missing <= quiet)] = 0
    return missing, _HOLIDAY_SESSIONS * session


def _suspects(times: pd.DatetimeIndex, prices: list[Floats]) -> tuple[Integers, Any, Floats, Floats]:
    """The suspect rows, the field that is furthest out in each, its price, and the last close."""
    open_, high, low, close = prices
    spans = _spans(ticks(times), high, low, close, _longest_pause(times))
    typical = np.median(spans[:: len(spans) // _SAMPLE + 1])
    rows = np.flatnonzero(spans > np.clip(min(typical, 3.0) ** _SUSPECT_RANGES, *_SUSPECT_FACTORS))
    last_close = np.where(rows > 0, close[rows - 1], open_[0])
    candidates = np.array([values[rows] for values in prices])
    furthest = np.abs(np.log(candidates / last_close)).argmax(axis=0)
    return rows, np.array(PRICES)[furthest], candidates[furthest, np.arange(len(rows))], last_close


def _longest_pause(times: pd.DatetimeIndex) -> int:
    """Over more than this, in the times' unit, a jump of the price is no surprise."""
    return round(max(5 * DAY, 2 * interval_of(times)) / pd.Timedelta(1, unit=times.unit)) if len(times) > 1 else 0


@kernel
def _spans(times: Integers, high: Floats, low: Floats, close: Floats, longest_pause: int) -> Floats:
    """Each candle's highest price over its lowest, the last close included."""
    spans = np.empty(len(times))
    for i in range(len(times)):
        last = close[i - 1] if i and times[i] - times[i - 1] <= longest_pause else close[i]
        spans[i] = max(high[i], last) / min(low[i], last)
    return spans

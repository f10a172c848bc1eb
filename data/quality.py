"""Gaps and suspect prices: valid candles that a backtest should still not trust blindly."""

from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import per_day, ticks, wall_ticks
from tapewalk.data.candles import as_candles
from tapewalk.data.checks import LEVELS, PRICES
from tapewalk.data.inputs import checked_candles
from tapewalk.data.intervals import DAY, interval_of
from tapewalk.data.portfolio import Candles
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
    times = pd.DatetimeIndex(as_candles(candles, signed=True).index)
    rows, missing, is_large = _gaps(times)
    return pd.DataFrame({"after": times[rows], "before": times[rows + 1], "missing": missing, "is_large": is_large})


def find_suspects(candles: pd.DataFrame) -> pd.DataFrame:
    """Candles that stray far further than is usual: `time`, the `field` furthest out, its `price`, the `last_close`."""
    frame = as_candles(candles, signed=True)
    times = pd.DatetimeIndex(frame.index)
    prices, splits = _prices(frame)
    rows, field, price, last_close = _suspects(
        times, [own[0] for own in prices], None if splits is None else splits[0], _interval(times)
    )
    return pd.DataFrame({"time": times[rows], "field": field, "price": price, "last_close": last_close})


def data_notice(candles: Candles) -> str | None:
    """One line on large gaps and suspect prices, or None if there are none."""
    is_panel = isinstance(candles, pd.DataFrame) and candles.columns.names == LEVELS
    frame: Any = candles if is_panel else checked_candles(candles, contracts=True)
    times, (prices, splits) = pd.DatetimeIndex(frame.index), _prices(frame)
    assets = [f"{name} " for name in frame["close"].columns] if frame.columns.nlevels > 1 else [""]
    interval, common = _interval(times), _gaps(times)
    gaps, suspects = [], []
    for position, prefix in enumerate(assets):
        held: Any = np.flatnonzero(~np.isnan(prices[3][position]))
        if not held.size:
            continue
        if held[-1] - held[0] < len(held):  # without holes of its own, it has the gaps that all have
            is_inside = (common[0] >= held[0]) & (common[0] < held[-1])
            rows, missing, is_large = common[0][is_inside] - held[0], common[1][is_inside], common[2][is_inside]
            held = slice(held[0], held[-1] + 1)
        else:
            rows, missing, is_large = _gaps(times[held])
        own = times[held]
        for row, count in zip(rows[is_large], missing[is_large], strict=True):
            gaps.append((count, f"{prefix}{brief(own[row])} to {brief(own[row + 1])}"))
        found = _suspects(
            own,
            [table[position][held] for table in prices],
            None if splits is None else splits[position][held],
            interval,
        )
        for row, field, price, last_close in zip(*found, strict=True):
            text = f"{prefix}{field} {price:.6g} on {brief(own[row])}, after a close of {last_close:.6g}"
            suspects.append((severity(price, last_close), text))
    parts = [
        f"{len(found):,} {noun}s (the {worst}: {max(found)[1]})" if len(found) > 1 else f"1 {noun} ({found[0][1]})"
        for found, noun, worst in ((gaps, "large gap", "longest"), (suspects, "suspect price", "worst"))
        if found
    ]
    return f"The data has {' and '.join(parts)}; `tapewalk inspect` lists them." if parts else None


def brief(time: pd.Timestamp) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")


def severity(price: float, last_close: float) -> float:
    """Orders suspect prices, from 0 for no move."""
    return abs(price - last_close) / (abs(price) + abs(last_close) or 1.0)


def _prices(frame: pd.DataFrame) -> tuple[list[Floats], Floats | None]:
    """The four prices by asset and time; and the splits, if there is such a column."""
    names = [*PRICES, *(["split"] if "split" in frame.columns else [])]
    tables = [np.atleast_2d(frame[name].to_numpy().T) for name in names]
    return tables[:4], tables[4] if tables[4:] and tables[4].dtype.kind in "fi" else None


def _interval(times: pd.DatetimeIndex) -> pd.Timedelta:
    return interval_of(times) if len(times) > 1 else DAY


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


def _suspects(
    times: pd.DatetimeIndex, prices: list[Floats], splits: Floats | None, interval: pd.Timedelta
) -> tuple[Integers, Any, Floats, Floats]:
    """The suspect rows, the field that is furthest out in each, its price, and the last close."""
    open_, high, low, close = prices
    # Ratios say nothing near zero, so prices that reach it are lifted by their range.
    lift = 0.0 if (lowest := low.min()) > 0 else max(high.max() - lowest, 1.0) - lowest
    # Over a longer pause, a jump of the price is no surprise.
    pause = round(max(5 * DAY.value, 2 * interval.value) / DAY.value * per_day(times))
    spans = _spans(ticks(times), frozen(high), frozen(low), frozen(close), lift, pause)
    rows = np.flatnonzero(spans > _SUSPECT_FACTORS[0])
    if rows.size:
        typical = np.median(spans[:: len(spans) // _SAMPLE + 1])
        rows = rows[spans[rows] > np.clip(min(typical, 3.0) ** _SUSPECT_RANGES, *_SUSPECT_FACTORS)]
    if splits is not None:
        rows = rows[~(splits[rows] > 0) | (splits[rows] == 1)]
    last_close = np.where(rows > 0, close[rows - 1], open_[0])
    candidates = np.array([values[rows] for values in prices])
    furthest = np.abs(np.log((candidates + lift) / (last_close + lift))).argmax(axis=0)
    return rows, np.array(PRICES)[furthest], candidates[furthest, np.arange(len(rows))], last_close


@kernel
def _spans(times: Integers, high: Floats, low: Floats, close: Floats, lift: float, longest_pause: int) -> Floats:
    """Each candle's highest price over its lowest, the last close included."""
    spans = np.empty(len(times))
    for i in range(len(times)):
        last = close[i - 1] if i and times[i] - times[i - 1] <= longest_pause else close[i]
        spans[i] = (max(high[i], last) + lift) / (min(low[i], last) + lift)
    return spans

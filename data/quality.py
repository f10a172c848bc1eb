"""Gaps and suspect prices: valid candles that a backtest should still not trust blindly."""

from collections.abc import Callable
from functools import partial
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
_PIECE = 1 << 16  # times, taken together so that many take little memory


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
    return notice_of(candles if is_panel else checked_candles(candles, contracts=True))


def notice_of(frame: Any) -> str | None:
    """`data_notice` of a frame or a panel that has been checked."""
    times, (prices, splits) = pd.DatetimeIndex(frame.index), _prices(frame)
    assets = [f"{name} " for name in frame["close"].columns] if frame.columns.nlevels > 1 else [""]
    interval, common = _interval(times), _gaps(times)
    gaps, suspects = _Tally("large gap", "longest"), _Tally("suspect price", "worst")
    for position, prefix in enumerate(assets):
        first, last, count = _listing(frozen(prices[3][position]))
        if not count:
            continue
        if last - first < count:  # without holes of its own, it has the gaps that all have
            is_inside = (common[0] >= first) & (common[0] < last)
            rows, missing, is_large = common[0][is_inside] - first, common[1][is_inside], common[2][is_inside]
            held: Any = slice(first, last + 1)
            own = times if count == len(times) else times[held]
        else:
            held = np.flatnonzero(~np.isnan(prices[3][position]))
            rows, missing, is_large = _gaps(own := times[held])
        gaps.add(missing[is_large], partial(_gap_text, prefix, own, rows[is_large]))
        found = _suspects(
            own,
            [table[position][held] for table in prices],
            None if splits is None else splits[position][held],
            interval,
        )
        if len(found[0]):
            severities = np.array([*map(severity, *found[2:])])
            suspects.add(severities, partial(_suspect_text, prefix, own, found))
    parts = [each.phrase() for each in (gaps, suspects) if each.count]
    return f"The data has {' and '.join(parts)}; `tapewalk inspect` lists them." if parts else None


class _Tally:
    """How many faults of one kind there are, and the worst. Only that one is put into words."""

    def __init__(self, noun: str, superlative: str) -> None:
        self._noun, self._superlative, self.count, self._worst = noun, superlative, 0, (-np.inf, "")

    def add(self, sizes: Any, text_of: Callable[[Any], str]) -> None:
        self.count += len(sizes)
        if len(sizes) and (largest := sizes.max()) >= self._worst[0]:
            self._worst = max(self._worst, *((largest, text_of(place)) for place in np.flatnonzero(sizes == largest)))

    def phrase(self) -> str:
        if self.count == 1:
            return f"1 {self._noun} ({self._worst[1]})"
        return f"{self.count:,} {self._noun}s (the {self._superlative}: {self._worst[1]})"


def _gap_text(prefix: str, times: pd.DatetimeIndex, rows: Integers, place: int) -> str:
    return f"{prefix}{brief(times[rows[place]])} to {brief(times[rows[place] + 1])}"


def _suspect_text(prefix: str, times: pd.DatetimeIndex, found: tuple[Any, ...], place: int) -> str:
    row, field, price, last_close = (column[place] for column in found)
    return f"{prefix}{field} {price:.6g} on {brief(times[row])}, after a close of {last_close:.6g}"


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
        step, stamps = round(interval / DAY * day), ticks(times)
        rows = np.concatenate(
            [np.flatnonzero(np.diff(stamps[at : at + _PIECE + 1]) > step * 3 // 2) + at for at in _begins(len(times))]
        )
        missing = np.rint((stamps[rows + 1] - stamps[rows]) / step).astype(np.int64) - 1
        if rows.size and step <= day:
            missing, large = _missing_in_hours(times, rows, step, day)
    rows, missing = rows[missing > 0], missing[missing > 0]
    return rows, missing, missing >= max(large, _FEWEST_MISSING)


def _begins(count: int) -> range:
    return range(0, count, _PIECE)


def _missing_in_hours(times: pd.DatetimeIndex, rows: Integers, step: int, day: int) -> tuple[Integers, float]:
    """How many candles of the usual weekdays and hours are missing after each row, and how many make a large gap."""
    slot = max(step, day // 288)  # hours are told to five minutes

    def clock(which: Any) -> tuple[Integers, Integers]:
        """Days since a Monday, and the time of day."""
        wall = wall_ticks(times[which])
        days = wall // day
        return days + 3, wall - days * day

    by_weekday, by_slot = np.zeros(7, np.int64), np.zeros(-(-day // slot), np.int64)
    for at in _begins(len(times)):
        days, since_midnight = clock(slice(at, at + _PIECE))
        firsts = np.append(0, np.flatnonzero(days[1:] != days[:-1]) + 1)
        np.add.at(by_weekday, days[firsts] % 7, np.diff(firsts, append=len(days)))
        by_slot += np.bincount(since_midnight // slot, minlength=len(by_slot))
    is_open = by_weekday >= by_weekday.max() / 2
    is_open[:_SATURDAY] |= np.ptp(clock([0, -1])[0]) < 56  # in a few weeks, one gap could take out a weekday
    # Hours that daylight saving moves in and out of a session, seen from UTC, fall short of this share.
    is_usual = by_slot >= 0.75 * by_slot.max()
    if is_open.all() and by_slot.min() > 0:
        is_usual[:] = True
    days_before, slots_before = np.cumsum(is_open) - is_open, np.cumsum(is_usual) - is_usual

    def expected(days: Integers, since_midnight: Integers, including: bool) -> Floats:
        """The usual candles from day 0 to these times."""
        (weeks, weekday), (slots, in_slot) = np.divmod(days, 7), np.divmod(since_midnight, slot)
        within = (slots_before[slots] * slot + is_usual[slots] * (in_slot // step + including) * step) / step
        sessions = weeks * is_open.sum() + days_before[weekday]
        return np.asarray(sessions * session + is_open[weekday] * within, dtype=np.float64)

    session = is_usual.sum() * slot / step
    before, after = clock(rows), clock(rows + 1)
    missing = np.rint(expected(*after, False) - expected(*before, True)).astype(np.int64)
    quiet = _QUIET_HOURS / 24 * day / step
    if is_open.all():
        return missing, quiet if is_usual.all() else _HOLIDAY_SESSIONS * session
    over_weekend = (after[0] - _SATURDAY) // 7 > (before[0] - _SATURDAY) // 7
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
    candles = ticks(times), frozen(high), frozen(low), frozen(close)
    rows, spans = _wide_candles(*candles, lift, pause, 1, _SUSPECT_FACTORS[0])
    if not rows.size:
        return rows, np.array(PRICES)[rows], spans, spans
    typical = np.median(_wide_candles(*candles, lift, pause, len(times) // _SAMPLE + 1, 0.0)[1])
    rows = rows[spans > np.clip(min(typical, 3.0) ** _SUSPECT_RANGES, *_SUSPECT_FACTORS)]
    if splits is not None:
        rows = rows[~(splits[rows] > 0) | (splits[rows] == 1)]
    last_close = np.where(rows > 0, close[rows - 1], open_[0])
    candidates = np.array([values[rows] for values in prices])
    furthest = np.abs(np.log((candidates + lift) / (last_close + lift))).argmax(axis=0)
    return rows, np.array(PRICES)[furthest], candidates[furthest, np.arange(len(rows))], last_close


@kernel
def _listing(closes: Floats) -> tuple[int, int, int]:
    """The first and last rows that have a close, and how many do."""
    first, last, count = 0, len(closes) - 1, 0
    for row in range(len(closes)):
        count += closes[row] == closes[row]
    while first < last and closes[first] != closes[first]:
        first += 1
    while first < last and closes[last] != closes[last]:
        last -= 1
    return first, last, count


@kernel
def _wide_candles(
    times: Integers, high: Floats, low: Floats, close: Floats, lift: float, longest_pause: int, every: int, least: float
) -> tuple[Integers, Floats]:
    """Of every so many rows, those whose span is above `least`, and their spans.

    A candle's span is its highest price over its lowest, the last close included.
    """
    rows, spans = [0][:0], [0.0][:0]
    for row in range(0, len(times), every):
        now, before = np.uint64(row), np.uint64(max(row - 1, 0))
        last = close[before] if times[now] - times[before] <= longest_pause else close[now]
        span = (max(high[now], last) + lift) / (min(low[now], last) + lift)
        if span > least:
            rows.append(row)
            spans.append(span)
    return np.array(rows, np.int64), np.array(spans, np.float64)

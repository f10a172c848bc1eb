"""Longer candles from shorter ones, and what a strategy may know of them at each close."""

from collections.abc import Callable
from typing import Any, overload

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import per_day, ticks, wall_ticks
from tapewalk.data.adjustments import FACTOR
from tapewalk.data.candles import as_candles, column_at
from tapewalk.data.checks import FIELDS, LEVELS, PRICES
from tapewalk.data.column_names import adds_up, role_of, side_of
from tapewalk.data.intervals import DAY, MONTH, Interval, format_interval, interval_of, parse_interval
from tapewalk.data.periods import Periods, periods_of
from tapewalk.data.portfolio import Candles, as_panel, is_portfolio, text_columns
from tapewalk.data.sessions import session_periods
from tapewalk.errors import DataError, SettingError
from tapewalk.jit.kernels import kernel

_FIRST, _HIGHEST, _LOWEST, _LAST, _SUM, _PRODUCT = range(6)
_RULES = {"open": _FIRST, "high": _HIGHEST, "low": _LOWEST}
_SATURDAY = 5


def resample(candles: Candles, interval: Interval, *, calendar: str | None = None) -> pd.DataFrame:
    """Longer candles, by the clock of the candles' zone, or by the sessions of an exchange such as "XNYS".

    A period without candles gets none. Of other columns, volumes, counts and dividends add up, splits multiply, and
    the rest keep their last value.
    """
    frame, length = _checked(candles), parse_interval(interval)
    times = pd.DatetimeIndex(frame.index)
    own = _evident_interval(times, fewest=3)
    if own == length:
        return frame
    if own is not None and (own > length or (length % own and length % MONTH)):
        raise DataError(f"{format_interval(own)} candles cannot make {format_interval(length)} candles")
    periods = _periods(times, length, calendar)
    longer = combined(_with_actions_at_opens(frame, periods), periods)
    longer.attrs = frame.attrs
    return longer


def _periods(times: pd.DatetimeIndex, length: pd.Timedelta, calendar: str | None) -> Periods:
    return periods_of(times, length) if calendar is None else session_periods(times, length, calendar)


def _with_actions_at_opens(frame: pd.DataFrame, periods: Periods) -> pd.DataFrame:
    """Raw candles whose splits and dividends all fall on a period's first candle, as the account books them there.

    Each moves to the start of its period, and the prices before it change to match: so whoever trades at that open
    is as well off as if the dividend had come on its own day.
    """
    if not {FACTOR, "dividend", "split"}.issubset(frame.columns.get_level_values(0)):
        return frame
    period = np.repeat(np.arange(len(periods.starts)), np.diff(periods.first_rows, append=len(frame)))
    is_raw = frame[FACTOR].notna()
    splits = frame["split"].where(is_raw, 1.0)
    whole = splits.groupby(period).transform("prod")
    to_come = whole / splits.groupby(period).cumprod()
    frame = frame.copy()
    for name in (*PRICES, "dividend"):
        frame[name] /= to_come
    frame["volume"] *= to_come
    dividends = frame["dividend"].where(is_raw, 0.0).fillna(0.0).groupby(period)
    unpaid = (dividends.transform("sum") - dividends.cumsum()).clip(lower=0.0)
    for name in PRICES:
        frame[name] -= unpaid
    return frame


@overload
def slower(candles: Candles, interval: Interval, *, calendar: str | None = None) -> pd.DataFrame: ...
@overload
def slower(
    candles: Candles, interval: Interval, compute: Callable[[pd.DataFrame], Any], *, calendar: str | None = None
) -> Any: ...
def slower(
    candles: Candles,
    interval: Interval,
    compute: Callable[[pd.DataFrame], Any] | None = None,
    *,
    calendar: str | None = None,
) -> Any:
    """At each candle, the latest slower candle that has closed, or its row of `compute(slower candles)`.

    A slower candle shows at the close of the candle that ends it by the clock, or by the sessions of `calendar`. Daily
    candles that have skipped every weekend end their weeks on Friday. After a hole, or the end of a session that is
    not known, it shows from the next candle. Before the first, values are NaN, or False. `compute` may return a
    Series, a DataFrame, an array, or a tuple of them.
    """
    frame, length = _checked(candles), parse_interval(interval)
    if texts := text_columns(frame):
        frame = frame.drop(columns=texts)
    times = pd.DatetimeIndex(frame.index)
    own = _evident_interval(times, fewest=20)
    if own is not None and own > length:
        raise SettingError(f"{format_interval(length)} is not slower than the {format_interval(own)} candles")
    periods = _periods(times, length, calendar)
    period = np.repeat(np.arange(len(periods.starts)), np.diff(periods.first_rows, append=len(times)))
    ends_period = _ends_period(times, periods, period, length)

    def seen(stop: int, rows: slice) -> Any:
        """What `rows` see, given the candles before `stop`."""
        held = period[stop - 1] + 1
        slow = combined(frame.iloc[:stop], Periods(*(part[:held] for part in periods)))  # type: ignore[arg-type]
        latest = period[rows] - 1 + ends_period[rows]
        return _spread(slow if compute is None else compute(slow), slow, latest, times[rows])

    # After early holes a candle can seem longer than it is, and to end a period that goes on. It sees nothing later.
    early = np.flatnonzero(ends_period[:-1] & (period[:-1] == period[1:]))
    result = seen(len(times), slice(None))
    for row in early.tolist():
        _put(result, row, seen(row + 1, slice(row, row + 1)))
    return result


def _checked(candles: Candles) -> pd.DataFrame:
    if isinstance(candles, pd.DataFrame) and candles.columns.names == LEVELS:
        return candles
    if isinstance(candles, pd.DataFrame) and not is_portfolio(candles):
        return as_candles(candles, signed=True)
    return as_panel(candles, signed=True)


def _evident_interval(times: pd.DatetimeIndex, fewest: int) -> pd.Timedelta | None:
    """The candles' interval, unless they are too few or too scattered to show it."""
    if len(times) < fewest:
        return None
    own = interval_of(times)
    steps = np.diff(ticks(times)[:5000]) / (own / pd.Timedelta(1, unit=times.unit))
    return own if steps.min() > 0.7 and np.count_nonzero(steps < 1.2) > max(len(steps) / 2, 1) else None


def combined(frame: pd.DataFrame, periods: Periods) -> pd.DataFrame:
    fields = frame.columns.get_level_values(0).tolist()
    rules = {name: _rule(str(name)) for name in set(fields)}
    if len(rules) > len(FIELDS) and (texts := text_columns(frame)):
        period = np.repeat(periods.starts, np.diff(periods.first_rows, append=len(frame)))
        last = frame[texts].groupby(period).last().astype(object).set_axis(periods.starts)
        return pd.concat([combined(frame.drop(columns=last.columns), periods), last], axis=1)[frame.columns]
    bounds = np.append(periods.first_rows, len(frame))
    values = np.empty((len(fields), len(periods.starts)))
    for position, name in enumerate(fields):
        _combine(column_at(frame, position), frozen(bounds, np.int64), rules[name], values[position])
    return pd.DataFrame(values.T, index=periods.starts, columns=frame.columns, copy=False)


def _rule(name: str) -> int:
    if role_of(name) == "split":
        return _PRODUCT
    field = (side_of(name) or name).removeprefix("bid_").removeprefix("ask_")
    return _RULES.get(field, _SUM if adds_up(name) or name == "roll" else _LAST)


@kernel
def _combine(values: Floats, bounds: Integers, rule: int, out: Floats) -> None:
    """Combine the values between each two bounds, leaving out NaN."""
    for period in range(len(out)):
        result = np.nan
        for row in range(np.uint64(bounds[period]), np.uint64(bounds[period + 1])):  # a slice would cost more
            value = values[row]
            if np.isnan(value):
                continue
            if np.isnan(result) or rule == _LAST:
                result = value
            elif rule == _HIGHEST:
                result = max(result, value)
            elif rule == _LOWEST:
                result = min(result, value)
            elif rule == _SUM:
                result += value
            elif rule == _PRODUCT and value != 0:  # some vendors write 0 for no split
                result = value * (result if result != 0 else 1.0)
        out[period] = result


def _ends_period(times: pd.DatetimeIndex, periods: Periods, period: Integers, length: pd.Timedelta) -> Any:
    """Whether each candle lasts to the end of its period. It is taken to last the shortest step up to it."""
    instants, wall, day = ticks(times), wall_ticks(times), per_day(times)
    steps = np.diff(instants)
    if str(times.tz) != "UTC":  # a day that daylight saving shortens is still a day
        steps = np.maximum(steps, np.diff(wall))
    shortest = np.minimum.accumulate(steps)
    if length >= DAY:
        remaining = wall_ticks(periods.ends)[period[1:]] - wall[1:]
    else:
        remaining = ticks(periods.ends)[period[1:]] - instants[1:]
    # A step seen only once may be a night or a hole, unless it ends the period exactly.
    repeats = np.append(False, steps[1:] == shortest[:-1])[: len(steps)]
    is_confirmed = np.maximum.accumulate(np.where(repeats, -shortest, np.iinfo(np.int64).min)) == -shortest
    ends = (remaining == shortest) | (is_confirmed & (remaining < shortest))
    if shortest.size and shortest[0] >= 28 * day:  # months differ in length
        ends |= (shortest >= 28 * day) & (shortest <= 31 * day) & (remaining <= 31 * day)
    if length > DAY and shortest.size and shortest[-1] == day:
        days = wall // day
        weeks, weekdays = np.divmod(days + 3, 7)  # day 0 is a Thursday
        skips_weekends = ~np.logical_or.accumulate(weekdays >= _SATURDAY) & (weeks > weeks[0])
        is_last_weekday = (weekdays == _SATURDAY - 1)[1:] & (remaining <= 3 * day)
        ends |= skips_weekends[1:] & is_last_weekday & (shortest == day)
    return np.append(False, ends)


def _spread(result: Any, slow: pd.DataFrame, latest: Integers, times: pd.DatetimeIndex) -> Any:
    """The rows `latest` (-1 for none) of a result on the slower candles."""
    if isinstance(result, tuple):
        parts = [_spread(part, slow, latest, times) for part in result]
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    index = result.index if isinstance(result, pd.Series | pd.DataFrame) else None
    if isinstance(index, pd.DatetimeIndex) and not index.equals(slow.index):
        if not index.isin(slow.index).all():
            raise SettingError("the function given to `slower` must keep the times of the candles it gets")
        is_flags = np.asarray(result).dtype == bool
        result = result.reindex(slow.index, fill_value=False if is_flags else np.nan)
    values = np.asarray(result)
    if values.ndim not in (1, 2) or len(values) != len(slow) or values.dtype.kind not in "fiub":
        raise SettingError(f"the function given to `slower` must return numbers for each of its {len(slow)} candles")
    # The extra last row is what -1 picks.
    padded = np.concatenate([values, np.full((1, *values.shape[1:]), False if values.dtype == bool else np.nan)])
    if (assets := _assets_of(result, slow)) is not None:  # an asset without a candle in a period keeps its last one
        closes = slow["close"][assets].to_numpy()
        own_rows = np.maximum.accumulate(np.where(np.isnan(closes), -1, np.arange(len(slow))[:, None]))
        padded[:-1] = np.take_along_axis(padded, own_rows, axis=0)
    spread = padded.T.take(latest, axis=-1).T
    if spread.ndim == 1:
        return pd.Series(spread, index=times, name=getattr(result, "name", None), copy=False)
    return pd.DataFrame(spread, index=times, columns=getattr(result, "columns", assets), copy=False)


def _assets_of(result: Any, slow: pd.DataFrame) -> pd.Index | None:
    """The asset of each column of a result, if it has a column for each."""
    if not isinstance(slow.columns, pd.MultiIndex) or np.ndim(result) != 2:
        return None
    assets = slow.columns.unique(1)
    if isinstance(result, pd.DataFrame):
        own = result.columns.get_level_values(-1)
        return own if own.isin(assets).all() else None
    return assets if np.shape(result)[1] == len(assets) else None


def _put(result: Any, row: int, one_row: Any) -> None:
    if isinstance(result, tuple):
        for part, own in zip(result, one_row, strict=True):
            _put(part, row, own)
    else:
        result.iloc[row] = one_row.iloc[0]

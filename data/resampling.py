"""Longer candles from shorter ones, and what a strategy may know of them at each close."""

from collections.abc import Callable
from typing import Any, overload

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import per_day, ticks, wall_ticks
from tapewalk.data.candles import as_candles, column_at
from tapewalk.data.column_names import adds_up
from tapewalk.data.intervals import DAY, MONTH, Interval, format_interval, interval_of, parse_interval
from tapewalk.data.periods import Periods, periods_of
from tapewalk.data.portfolio import LEVELS, Candles, as_panel, is_portfolio
from tapewalk.errors import DataError, SettingError
from tapewalk.jit.kernels import kernel

_FIRST, _HIGHEST, _LOWEST, _LAST, _SUM = range(5)
_RULES = {"open": _FIRST, "high": _HIGHEST, "low": _LOWEST}


def resample(candles: Candles, interval: Interval) -> pd.DataFrame:
    """Longer candles, by the clock of the candles' zone. A period without candles gets none.

    Of other columns, volumes and counts add up, and the rest keep their last value.
    """
    frame, length = _checked(candles), parse_interval(interval)
    times = pd.DatetimeIndex(frame.index)
    own = _evident_interval(times, fewest=3)
    if own == length:
        return frame
    if own is not None and (own > length or (length % own and length % MONTH)):
        raise DataError(f"{format_interval(own)} candles cannot make {format_interval(length)} candles")
    return combined(frame, periods_of(times, length))


@overload
def slower(candles: Candles, interval: Interval) -> pd.DataFrame: ...
@overload
def slower(candles: Candles, interval: Interval, compute: Callable[[pd.DataFrame], Any]) -> Any: ...
def slower(candles: Candles, interval: Interval, compute: Callable[[pd.DataFrame], Any] | None = None) -> Any:
    """At each candle, the latest slower candle that has closed, or its row of `compute(slower candles)`.

    A slower candle shows at the close of the candle that ends it by the clock. After a hole or the end of a session,
    it shows from the next candle. Before the first, values are NaN, or False. `compute` may return a Series, a
    DataFrame, an array, or a tuple of them.
    """
    frame, length = _checked(candles), parse_interval(interval)
    times = pd.DatetimeIndex(frame.index)
    own = _evident_interval(times, fewest=20)
    if own is not None and own > length:
        raise SettingError(f"{format_interval(length)} is not slower than the {format_interval(own)} candles")
    periods = periods_of(times, length)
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
    if isinstance(candles, pd.DataFrame):
        if candles.columns.names == LEVELS:  # in part of a panel, an asset may have no candle yet
            return candles
        if not is_portfolio(candles):
            return as_candles(candles)
    return as_panel(candles)


def _evident_interval(times: pd.DatetimeIndex, fewest: int) -> pd.Timedelta | None:
    """The candles' interval, unless they are too few or too scattered to show it."""
    if len(times) < fewest:
        return None
    own = interval_of(times)
    steps = np.diff(ticks(times)[:5000]) / (own / pd.Timedelta(1, unit=times.unit))
    return own if steps.min() > 0.7 and np.count_nonzero(steps < 1.2) > max(len(steps) / 2, 1) else None


def combined(frame: pd.DataFrame, periods: Periods) -> pd.DataFrame:
    fields = frame.columns.get_level_values(0).tolist()
    rules = {name: _RULES.get(name, _SUM if adds_up(str(name)) else _LAST) for name in set(fields)}
    bounds = np.append(periods.first_rows, len(frame))
    values = np.empty((len(fields), len(periods.starts)))
    for position, name in enumerate(fields):
        _combine(column_at(frame, position), frozen(bounds, np.int64), rules[name], values[position])
    return pd.DataFrame(values.T, index=periods.starts, columns=frame.columns, copy=False)


@kernel
def _combine(values: Floats, bounds: Integers, rule: int, out: Floats) -> None:
    """Combine the values between each two bounds, leaving out NaN."""
    for period in range(len(out)):
        result = np.nan
        for value in values[bounds[period] : bounds[period + 1]]:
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
        out[period] = result


def _ends_period(times: pd.DatetimeIndex, periods: Periods, period: Integers, length: pd.Timedelta) -> Any:
    """Whether each candle lasts to the end of its period. It is taken to last the shortest step up to it."""
    instants, wall, day = ticks(times), wall_ticks(times), per_day(times)
    steps = np.maximum(np.diff(instants), np.diff(wall))  # a day that daylight saving shortens is still a day
    shortest = np.minimum.accumulate(steps)
    if length >= DAY:
        remaining = wall_ticks(periods.ends)[period[1:]] - wall[1:]
    else:
        remaining = ticks(periods.ends)[period[1:]] - instants[1:]
    # A step seen only once may be a night or a hole, unless it ends the period exactly.
    repeats = np.append(False, steps[1:] == shortest[:-1])[: len(steps)]
    is_confirmed = np.maximum.accumulate(np.where(repeats, -shortest, np.iinfo(np.int64).min)) == -shortest
    is_monthly = (shortest >= 28 * day) & (shortest <= 31 * day) & (remaining <= 31 * day)
    return np.append(False, (remaining == shortest) | (is_confirmed & (remaining < shortest)) | is_monthly)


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

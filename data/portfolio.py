"""Several assets' candles in one frame."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import per_day, ticks
from tapewalk.data.candles import as_candles, asset_level, column_at
from tapewalk.data.checks import FIELDS, NOT_A_TIME, panel_is_valid
from tapewalk.data.intervals import DAY, format_interval, interval_of
from tapewalk.errors import DataError

Candles = pd.DataFrame | Mapping[str, pd.DataFrame]

LEVELS = ["field", "asset"]
_UNITS = ["s", "ms", "us", "ns"]
_ENOUGH_TO_TELL = 20  # with fewer candles, holes may pass for a longer interval
_SUNDAY = 6
_EVENING = 18  # a daily candle stamped from this hour on may belong to the next date


def is_portfolio(candles: object) -> bool:
    """Whether `candles` needs `as_panel`, not `as_candles`. A yfinance frame of one ticker is no portfolio."""
    if not isinstance(candles, pd.DataFrame):
        return isinstance(candles, Mapping)
    if isinstance(candles.columns, pd.MultiIndex):
        return candles.columns.names == LEVELS or len(candles.columns.unique(asset_level(candles.columns))) > 1
    if isinstance(candles.index, pd.MultiIndex):
        return len(candles.index.unique(asset_level(candles.index))) > 1
    return False


def as_panel(candles: Candles) -> pd.DataFrame:
    """Checked candles of several assets on the union of their times, NaN where an asset has none.

    Columns are (field, asset), and `panel.to_numpy().T.reshape(fields, assets, times)` is C-contiguous.
    Assets in different zones meet in UTC: daily candles by their own dates, finer ones by the instant.
    """
    if isinstance(candles, pd.DataFrame):
        if _is_clean(candles):
            return candles
        candles = split_assets(candles)
    if not candles:
        raise DataError("a portfolio needs at least one asset")
    frames = {}
    for name, frame in candles.items():
        if str(name) in frames:
            raise DataError(f"two assets are named {name}")
        try:
            frames[str(name)] = as_candles(frame)
        except DataError as error:
            raise DataError(f"asset {name}: {error}") from None
    times, rows = _common_times({name: frame.index for name, frame in frames.items()})
    own_fields = [FIELDS if frame.shape[1] == len(FIELDS) else frame.columns.tolist() for frame in frames.values()]
    fields = list(dict.fromkeys(field for names in own_fields for field in names))
    shape = (len(fields), len(frames), len(times))
    is_full = all(isinstance(own, slice) for own in rows) and all(len(names) == len(fields) for names in own_fields)
    values = np.empty(shape) if is_full else np.full(shape, np.nan)
    for asset, (frame, names) in enumerate(zip(frames.values(), own_fields, strict=True)):
        for position, field in enumerate(names):
            values[fields.index(field), asset, rows[asset]] = column_at(frame, position)
    return panel_of(values, times, fields, list(frames))


def panel_of(values: Floats, times: pd.Index, fields: Sequence[Any], assets: Sequence[str]) -> pd.DataFrame:
    """The frame over (field, asset, time) values."""
    codes = np.indices((len(fields), len(assets))).reshape(2, -1)
    columns = pd.MultiIndex(levels=[list(fields), list(assets)], codes=list(codes), names=LEVELS)
    return pd.DataFrame(values.reshape(len(columns), len(times)).T, index=times, columns=columns, copy=False)


def split_assets(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each asset's part of a frame that has the assets as a level of its columns or of its index."""
    axis: Any = 1 if isinstance(frame.columns, pd.MultiIndex) else 0
    labels = frame.axes[axis]
    if not isinstance(labels, pd.MultiIndex) or labels.nlevels != 2:
        raise DataError('a portfolio is a mapping such as {"AAPL": frame}, or a frame with (field, asset) columns')
    level = asset_level(labels)
    return {name: pd.DataFrame(frame.xs(name, axis=axis, level=level)) for name in labels.unique(level)}


def _is_clean(frame: pd.DataFrame) -> bool:
    columns, index = frame.columns, frame.index
    if not isinstance(columns, pd.MultiIndex) or columns.names != LEVELS or frame.empty:
        return False
    if not isinstance(index, pd.DatetimeIndex) or index.tz is None or ticks(index)[0] == NOT_A_TIME:
        return False
    fields, assets = columns.unique(0), columns.unique(1)
    if tuple(fields[:5]) != FIELDS or not columns.equals(pd.MultiIndex.from_product([fields, assets])):
        return False
    values = frame.to_numpy().T
    if values.dtype != np.float64 or not values.flags.c_contiguous or values.flags.writeable:  # writeable: a copy
        return False
    is_rising = index.is_monotonic_increasing and index.is_unique
    return is_rising and panel_is_valid(frozen(values.reshape(len(fields), len(assets), -1)))


def _common_times(indexes: Mapping[str, Any]) -> tuple[pd.DatetimeIndex, list[slice | Integers]]:
    """The union of the assets' times, and each asset's rows in it."""
    first = next(iter(indexes.values()))
    if all(index.dtype == first.dtype and np.array_equal(ticks(index), ticks(first)) for index in indexes.values()):
        return first.rename("time"), [slice(None)] * len(indexes)
    unit: Any = max((index.unit for index in indexes.values()), key=_UNITS.index)
    zone = first.tz if len({str(index.tz) for index in indexes.values()}) == 1 else "UTC"
    indexes = {name: index if index.unit == unit else index.as_unit(unit) for name, index in indexes.items()}
    own = [ticks(index) for index in indexes.values()]
    union = functools.reduce(_unite, sorted(own, key=len, reverse=True))
    half_day = DAY / 2 / pd.Timedelta(1, unit=unit)
    is_daily = max(map(len, own)) > 1 and all((np.diff(times) > 1.8 * half_day).all() for times in own)
    if is_daily and (np.diff(union) < 1.8 * half_day).any():
        # By the instant, London's close of a date would come before New York's open of that date.
        local = [index.tz_localize(None) for index in indexes.values()]
        dates = [index.normalize() for index in local]
        are_dated = all(index.hour.max() < _EVENING and day.is_unique for index, day in zip(local, dates, strict=True))
        if are_dated and _close_before_the_next_date(list(indexes.values()), dates):
            own, zone = [ticks(day) for day in dates], "UTC"
            union = functools.reduce(_unite, own)
    times = pd.DatetimeIndex(union.view(f"M8[{unit}]"), tz="UTC", name="time").tz_convert(zone)
    rows = [_rows_in(union, asset_times) for asset_times in own]
    for name, asset_rows in zip(indexes, rows, strict=True):
        _refuse_overlap(name, times, asset_rows)
    return times, list(rows)


def _close_before_the_next_date(indexes: list[pd.DatetimeIndex], dates: list[pd.DatetimeIndex]) -> bool:
    """Whether each asset's daily candle has closed when any other's of the next date opens.

    Sessions on weekdays do. But a market that trades on Sundays may never pause, so its candle lasts the whole day.
    """
    openings, whole_days = [], []
    for index, days in zip(indexes, dates, strict=True):
        after_midnight_utc = float(np.median(ticks(index) - ticks(days))) / per_day(index)
        weekdays = set(days.day_of_week.unique())
        is_session = (
            len(weekdays) < 6 and index.tz_localize(None).is_normalized
        )  # stamped by its date; it opens by noon
        openings.append(after_midnight_utc + 0.5 * is_session)
        if _SUNDAY in weekdays:
            whole_days.append(after_midnight_utc)
    return max(whole_days, default=-np.inf) <= min(openings)


def _rows_in(union: Integers, times: Integers) -> Integers:
    """Where each of `times` is, or would be, in `union`."""
    start = union.searchsorted(times[0])
    if np.array_equal(union[start : start + len(times)], times):
        return np.arange(start, start + len(times))
    return union.searchsorted(times)


def _unite(union: Integers, times: Integers) -> Integers:
    rows = _rows_in(union, times)
    is_new = union.take(rows, mode="clip") != times
    return np.insert(union, rows[is_new], times[is_new]) if is_new.any() else union


def _refuse_overlap(name: str, times: pd.DatetimeIndex, rows: Integers) -> None:
    """A strategy sees a candle whole at its row, so other assets' candles must not open while it lasts."""
    if len(rows) < _ENOUGH_TO_TELL or rows[-1] - rows[0] < len(rows):
        return
    union = ticks(times)
    to_next_row = union[rows[:-1] + 1] - union[rows[:-1]]
    overlaps = np.flatnonzero(to_next_row < np.diff(union[rows]).min())
    if len(overlaps) >= _ENOUGH_TO_TELL - 1:
        row = rows[overlaps[0]]
        raise DataError(
            f"asset {name}: its {format_interval(interval_of(times[rows]))} candle of {times[row]} is still open when "
            f"another asset's opens at {times[row + 1]}, so a strategy would see the future; "
            "give all assets one interval and the same opening times, with `interval` or `resample`"
        )

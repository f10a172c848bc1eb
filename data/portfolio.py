"""Several assets' candles in one frame."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.frames import copies_on_write
from tapewalk.common.times import per_day, ticks
from tapewalk.data.adjustments import CLOSES_AT, OPENS_AT, awaits_adjusting
from tapewalk.data.candles import as_candles, asset_level, column_at
from tapewalk.data.checks import FIELDS, LEVELS, NOT_A_TIME, count_candles, floor_of, panel_labels
from tapewalk.data.intervals import format_interval, interval_of
from tapewalk.errors import DataError

Candles = pd.DataFrame | Mapping[str, pd.DataFrame]

_UNITS = ["s", "ms", "us", "ns"]
_ENOUGH_TO_TELL = 20  # with fewer candles, holes may pass for a longer interval
_SUNDAY = 6
_SHORTEST_DAY = 0.9  # of 24 hours, given daylight saving
_SESSION_HOURS = 6.5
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


def as_panel(candles: Candles, *, adjust: bool = True, signed: bool = False) -> pd.DataFrame:
    """Checked candles of several assets on the union of their times, NaN where an asset has none.

    Columns are (field, asset), and each `panel[field].to_numpy().T` is C-contiguous. Fields of text come last.
    Assets in different zones meet in UTC: daily candles by their own dates, finer ones by the instant.
    """
    if isinstance(candles, pd.DataFrame):
        if (panel := _if_valid(candles, signed)) is not None:
            return panel
        candles = split_assets(candles)
    if not candles:
        raise DataError("a portfolio needs at least one asset")
    frames = {}
    for name, frame in candles.items():
        if str(name) in frames:
            raise DataError(f"two assets are named {name}")
        try:
            frames[str(name)] = as_candles(frame, adjust=adjust, signed=signed, keeps_text=True)
        except DataError as error:
            raise DataError(f"asset {name}: {error}") from None
    times, rows, are_dated = _common_times({name: frame.index for name, frame in frames.items()})
    if are_dated:
        frames = {name: frame.assign(**_hours(frame.index)) for name, frame in frames.items()}  # type: ignore[arg-type]
    own_fields = [FIELDS if frame.shape[1] == len(FIELDS) else frame.columns.tolist() for frame in frames.values()]
    texts = {
        field: np.full((len(frames), len(times)), None)
        for field in dict.fromkeys(name for frame in frames.values() for name in text_columns(frame))
    }
    fields = list(dict.fromkeys(field for names in own_fields for field in names if field not in texts))
    shape = (len(fields), len(frames), len(times))
    has_all_times = all(len(frame) == len(times) for frame in frames.values())
    is_full = has_all_times and all(set(names) >= set(fields) for names in own_fields)
    values = np.empty(shape) if is_full else np.full(shape, np.nan)
    for asset, (frame, names) in enumerate(zip(frames.values(), own_fields, strict=True)):
        for position, field in enumerate(names):
            if field in texts:
                texts[field][asset, rows[asset]] = frame[field].to_numpy(object)
            else:
                values[fields.index(field), asset, rows[asset]] = column_at(frame, position)
    return with_fields(panel_of(values, times, fields, list(frames)), texts)


def text_columns(frame: pd.DataFrame) -> list[Any]:
    return [name for name, kind in frame.dtypes.items() if kind.kind == "O"] if frame.shape[1] > len(FIELDS) else []


def panel_of(values: Floats, times: pd.Index, fields: Sequence[Any], assets: Sequence[str]) -> pd.DataFrame:
    """The frame over (field, asset, time) values."""
    columns = panel_labels(fields, assets)
    return pd.DataFrame(values.reshape(len(columns), len(times)).T, index=times, columns=columns, copy=False)


def panel_from(tables: Mapping[Any, Any], times: pd.Index, assets: Sequence[str]) -> pd.DataFrame:
    """The frame over each field's (asset, time) table. Fields may share one: pandas copies it before a write."""
    frames = {id(own): pd.DataFrame(own.T, index=times, dtype=own.dtype, copy=False) for own in tables.values()}
    panel = pd.concat([frames[id(own)] for own in tables.values()], axis=1)
    return panel.set_axis(panel_labels(list(tables), assets), axis=1)


def with_fields(panel: pd.DataFrame, tables: Mapping[Any, Any]) -> pd.DataFrame:
    """A panel with further (asset, time) tables as fields."""
    if not tables:
        return panel
    assets = assets_of(panel)
    joined = pd.concat([panel, panel_from(tables, panel.index, assets)], axis=1, ignore_index=True)
    return joined.set_axis(panel_labels([*panel.columns.unique(0), *tables], assets), axis=1)


def assets_of(panel: pd.DataFrame) -> list[str]:
    return panel.columns.unique(1).tolist()


def split_assets(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each asset's part of a frame that has the assets as a level of its columns or of its index."""
    axis: Any = 1 if isinstance(frame.columns, pd.MultiIndex) else 0
    labels = frame.axes[axis]
    if not isinstance(labels, pd.MultiIndex) or labels.nlevels != 2:
        raise DataError(
            'a portfolio is a mapping such as {"AAPL": frame}, or a frame with (field, asset) columns; '
            "read_portfolio reads long and wide tables"
        )
    level = asset_level(labels)
    if axis == 0:
        return {name: own.droplevel(level) for name, own in frame.groupby(level=level, sort=False)}  # type: ignore[misc]
    return {name: pd.DataFrame(frame.xs(name, axis=axis, level=level)) for name in labels.unique(level)}


def _if_valid(frame: pd.DataFrame, signed: bool) -> pd.DataFrame | None:
    """A panel, or a part of one, in which an asset may have no candle. None if it needs cleaning asset by asset."""
    columns, index = frame.columns, frame.index
    if not isinstance(columns, pd.MultiIndex) or columns.names != LEVELS or frame.empty:
        return None
    if not isinstance(index, pd.DatetimeIndex) or index.tz is None or ticks(index)[0] == NOT_A_TIME:
        return None
    fields, assets = columns.unique(0), columns.unique(1)
    if tuple(fields[:5]) != FIELDS or not columns.equals(pd.MultiIndex.from_product([fields, assets])):
        return None
    if awaits_adjusting(tuple(fields)) or not (index.is_monotonic_increasing and index.is_unique):
        return None
    tables = {field: frame[field].to_numpy().T for field in fields}
    if any(tables[field].dtype != np.float64 for field in FIELDS):
        return None
    are_copies = copies_on_write() and any(tables[field].flags.writeable for field in FIELDS)
    if are_copies or not all(tables[field].flags.c_contiguous for field in FIELDS):
        tables = {field: np.array(values, order="C") for field, values in tables.items()}
        frame = panel_from(tables, index, assets.tolist())
    counts = np.zeros(len(index), np.int64)
    opens, highs, lows, closes, volumes = (frozen(tables[field]) for field in FIELDS)
    if not count_candles(opens, highs, lows, closes, volumes, floor_of(signed), counts) or not counts.any():
        return None
    return frame if counts.all() else _if_valid(frame[counts > 0], signed)


def checked_times(tables: Mapping[Any, Any], times: pd.DatetimeIndex, assets: Sequence[str]) -> pd.DataFrame:
    """`panel_from`, for valid candles of one table, which may yet differ in their intervals or opening times."""
    panel, is_held = panel_from(tables, times, assets), ~np.isnan(tables["close"])
    if len(times) > 1 and not is_held.all():
        is_uneven = np.diff(ticks(times)).min() < _SHORTEST_DAY * per_day(times)
        if is_uneven and _are_daily([ticks(times)[held] for held in is_held], per_day(times)):
            return as_panel(
                {name: own for name, own in split_assets(panel).items() if own["close"].count()}, signed=True
            )
        for name, held in zip(assets, is_held, strict=True):
            _refuse_overlap(name, times, np.flatnonzero(held))
    return panel


def _are_daily(own: Sequence[Integers], day: int) -> bool:
    return max(map(len, own)) > 1 and all((np.diff(times) > _SHORTEST_DAY * day).all() for times in own)


def _hours(index: pd.DatetimeIndex) -> dict[str, Floats]:
    """About when daily candles open and close, in hours after midnight UTC of their dates."""
    wall = index.tz_localize(None)
    stamps = (ticks(index) - ticks(wall.normalize())) / (per_day(index) / 24)
    if _SUNDAY in wall.day_of_week and wall.day_of_week.nunique() > 5:
        return {OPENS_AT: stamps, CLOSES_AT: stamps + 24}
    if not wall.is_normalized:
        return {OPENS_AT: stamps, CLOSES_AT: stamps + _SESSION_HOURS}
    # Sessions run from about 09:00 to 16:00; in Australia and New Zealand they begin at 10:00.
    return {OPENS_AT: stamps + 9 + (stamps < -9), CLOSES_AT: stamps + 16}


def _common_times(indexes: Mapping[str, Any]) -> tuple[pd.DatetimeIndex, list[slice | Integers], bool]:
    """The union of the assets' times, each asset's rows in it, and whether daily candles met by their dates."""
    first = next(iter(indexes.values()))
    kind, stamps = first.dtype, ticks(first).tobytes()
    if all(ticks(index).tobytes() == stamps and index.dtype == kind for index in indexes.values()):
        return first.rename("time"), [slice(None)] * len(indexes), False
    unit: Any = max((index.unit for index in indexes.values()), key=_UNITS.index)
    zone = first.tz if len({str(index.tz) for index in indexes.values()}) == 1 else "UTC"
    indexes = {name: index if index.unit == unit else index.as_unit(unit) for name, index in indexes.items()}
    own = [ticks(index) for index in indexes.values()]
    union = functools.reduce(_unite, sorted(own, key=len, reverse=True))
    day, are_dated = per_day(next(iter(indexes.values()))), False
    is_uneven = bool((np.diff(union) < _SHORTEST_DAY * day).any()) and _are_daily(own, day)
    if is_uneven:
        # By the instant, London's close of a date would come before New York's open of that date.
        local = [index.tz_localize(None) for index in indexes.values()]
        dates = [index.normalize() for index in local]
        are_dated = all(
            index.hour.max() < _EVENING and days.is_unique for index, days in zip(local, dates, strict=True)
        )
        are_dated = are_dated and _close_before_the_next_date(list(indexes.values()), dates)
        if are_dated:
            own, zone = list(map(ticks, dates)), "UTC"
            union = functools.reduce(_unite, own)
    times = pd.DatetimeIndex(union.view(f"M8[{unit}]"), tz="UTC", name="time").tz_convert(zone)
    rows = [_rows_in(union, asset_times) for asset_times in own]
    for name, asset_rows in zip(indexes, rows, strict=True):
        _refuse_overlap(name, times, asset_rows, 3 if is_uneven else _ENOUGH_TO_TELL)
    return times, [slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own for own in rows], are_dated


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


def _refuse_overlap(name: str, times: pd.DatetimeIndex, rows: Integers, enough: int = _ENOUGH_TO_TELL) -> None:
    """A strategy sees a candle whole at its row, so other assets' candles must not open while it lasts."""
    if len(rows) < enough or rows[-1] - rows[0] < len(rows):
        return
    union = ticks(times)
    to_next_row = union[rows[:-1] + 1] - union[rows[:-1]]
    overlaps = np.flatnonzero(to_next_row < np.diff(union[rows]).min())
    if len(overlaps) >= enough - 1:
        row = rows[overlaps[0]]
        raise DataError(
            f"asset {name}: its {format_interval(interval_of(times[rows]))} candle of {times[row]} is still open when "
            f"another asset's opens at {times[row + 1]}, so a strategy would see the future; "
            "give all assets one interval and the same opening times, with `interval` or `resample`"
        )

"""Telling prices of weeks or months, and what is made of them, that are dated by a day before they were known."""

from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import ticks, wall_ticks
from tapewalk.data.column_names import role_of, words
from tapewalk.data.intervals import DAY, WEEK, calendar_step, interval_of
from tapewalk.engine.alignment import cautious_rows
from tapewalk.engine.feed import Feed

_PERIOD_FIELDS = {"close", "high", "low", "volume"}
_SAMPLE = 12  # rows
_FEWEST_PERIODS = 20
_FEWEST_REBALANCES = 10
_LEVEL = 0.5  # a series that agrees so well with its last value is a level, whose changes are compared
_BEYOND_FORECASTS, _BEYOND_CHANCE = 0.3, 4.2  # a rank correlation, and the same in standard errors
_THURSDAY, _SUNDAY = 3, 6
_LAST_DAYS = 25  # of a month begin here


def regular_interval(stamps: pd.Index) -> pd.Timedelta | None:
    """The step between times, if most of them keep to one."""
    if not isinstance(stamps, pd.DatetimeIndex) or len(times := stamps.dropna().unique().sort_values()) < 3:
        return None
    own = interval_of(times)
    steps = np.diff(ticks(times)) / (own / pd.Timedelta(1, unit=times.unit))
    return own if np.mean(abs(steps - 1) < 0.15) > 0.5 else None


def period_of_prices(
    table: pd.Series | pd.DataFrame, stamps: pd.Index, feed: Feed, by_name: bool = True
) -> pd.Timedelta | None:
    """How long the periods are, if the rows are prices of several days that may be dated by the first of them.

    The candles settle it where the table repeats their closes, or moves as they go on to. Otherwise, with `by_name`,
    the names and the dates must.
    """
    if (own := _period(stamps, feed.times)) is None:
        return None
    dates, frame = pd.DatetimeIndex(stamps), pd.DataFrame(table)
    fields = [_fields(name, feed) for name in frame.columns]
    is_close = np.array(["close" in each for each in fields], bool)
    numbers = (frame.loc[:, is_close] if is_close.any() else frame).select_dtypes("number")
    last, closes, is_clear = _last_candles(dates, own, feed.times), feed.frame["close"], not numbers.empty
    for name, column in numbers.iloc[:, :: numbers.shape[1] // _SAMPLE + 1].items():
        asset = next((part for part in _parts(name) if feed.is_portfolio and part in feed.names), None)
        own_closes = (closes if asset is None else closes[asset]).to_numpy()
        is_known, is_later = _matches(column.to_numpy(float, na_value=np.nan)[:, None], last, own_closes)
        if np.count_nonzero(is_later & ~is_known) > max(1, np.count_nonzero(~is_known) / 2):
            return own
        is_clear &= bool(is_known.all()) and (len(is_known) > 0 or bool(column.isna().all()))
    if is_clear:
        return None
    if by_name and any(fields) and not _end_their_periods(dates, own):
        return own
    if _moves_with_its_period(frame.select_dtypes("number"), dates, own, feed):
        return own
    by_asset = frame.select_dtypes(["number", "bool"])
    by_asset = by_asset.loc[:, [name in feed.names for name in by_asset.columns]]
    if by_asset.empty or not feed.is_portfolio:
        return None
    return period_foreseen(by_asset.to_numpy(float, na_value=np.nan), stamps, feed.frame["close"][by_asset.columns])


def period_foreseen(values: Floats, stamps: pd.Index, closes: pd.Series | pd.DataFrame) -> pd.Timedelta | None:
    """How long the periods are, if values by asset change as each asset goes on to move, as no forecast does.

    Weights and signals made with `resample("MS").last()` do. `closes` has the same columns as `values`.
    """
    times = pd.DatetimeIndex(closes.index)
    if (own := _period(stamps, times)) is None or _end_their_periods(dates := pd.DatetimeIndex(stamps), own):
        return None
    order = dates.argsort()
    last = _last_candles(dates[order], own, times)[1:]
    is_inside = (last[:, 1] >= 0) & (last[:, 2] > last[:, 1])
    changes = np.diff(values[order], axis=0)[is_inside]
    columns = np.flatnonzero(np.nan_to_num(changes).any(axis=0))
    prices = closes.to_numpy().reshape(len(times), -1)
    before, after = (prices[np.ix_(last[is_inside, day], columns)] for day in (1, 2))
    ranks = pd.DataFrame((after - before) / np.where(before > 0, before, np.nan)).rank()
    moves = ((ranks - ranks.mean()) / ranks.std()).to_numpy()  # each asset's, among its own
    gains = np.nansum(changes[:, columns] * moves, axis=1)
    traded = np.nansum(abs(changes[:, columns]) * np.isfinite(moves), axis=1)
    gains = gains[traded > 0]
    if len(gains) < _FEWEST_REBALANCES or abs(gains.sum()) < _BEYOND_FORECASTS * traded.sum():
        return None
    # Assets move together, so each period counts once. This is Student's t, as Wallace turns it into a normal score.
    return own if gains.var() / np.mean(gains**2) <= np.exp(-(_BEYOND_CHANCE**2) / (len(gains) - 1.5)) else None


def _period(stamps: pd.Index, times: pd.DatetimeIndex) -> pd.Timedelta | None:
    """The step between rows, if it is regular and longer than a day, and a row could show before its period is over."""
    if not isinstance(stamps, pd.DatetimeIndex) or len(times) < 2:
        return None
    if stamps.is_unique and stamps.max() - stamps.min() < DAY * len(stamps):  # spares long series the rest
        return None
    if (own := regular_interval(stamps)) is None or own <= DAY:
        return None
    if own > interval_of(times):
        return own
    if stamps.hasnans or _end_their_periods(stamps, own):
        return None
    shown, over = cautious_rows(stamps, times), cautious_rows(days_after(stamps, own) - DAY, times)
    is_stamped_alike = own == interval_of(times) and stamps.tz_localize(None).isin(times.tz_localize(None)).any()
    return own if (over > shown).any() and not is_stamped_alike else None


def days_after(dates: pd.DatetimeIndex, length: pd.Timedelta) -> pd.DatetimeIndex:
    """The day after each of the periods that begin on these dates."""
    return pd.DatetimeIndex(dates.tz_localize(None).normalize() + calendar_step(length))


def _parts(column: Any) -> tuple[Any, ...]:
    return column if isinstance(column, tuple) else (column,)


def _fields(column: Any, feed: Feed) -> set[str]:
    """Those of a candle's fields that a column's name has in it. A ticker, or a single letter, names none."""
    names = [name for name in _parts(column) if isinstance(name, str) and len(name) > 1 and name not in feed.names]
    found = {word for name in names for word in words(name)} & _PERIOD_FIELDS
    return found | {"close" for name in names if role_of(name) in ("close", "adj_close")}


def _last_candles(dates: pd.DatetimeIndex, own: pd.Timedelta, times: pd.DatetimeIndex) -> Integers:
    """For each date, the last candle of the day before and of that day; then the same one period later."""
    days, following = dates.tz_localize(None).normalize(), days_after(dates, own)
    opens = wall_ticks(times.as_unit("us"))
    ends = [days, days + DAY, following, following + DAY]
    return np.column_stack([opens.searchsorted(ticks(end.as_unit("us"))) - 1 for end in ends])


def _moves_with_its_period(numbers: pd.DataFrame, dates: pd.DatetimeIndex, own: pd.Timedelta, feed: Feed) -> bool:
    """Whether a column agrees with the market's move after each date as no forecast does."""
    order = dates.argsort()
    last = _last_candles(dates[order], own, feed.times)
    is_inside = (last[:, 1] >= 0) & (last[:, 2] > last[:, 1])
    closes = feed.frame["close"].to_numpy().reshape(feed.length, -1)[:, :: len(feed.names) // _SAMPLE + 1]
    moves = pd.DataFrame(closes[last[is_inside, 2]] - closes[last[is_inside, 1]])
    later = (moves / moves.abs().mean()).mean(axis=1)  # each asset weighs alike
    table = pd.DataFrame(numbers.to_numpy(float, na_value=np.nan)[order][:, :: numbers.shape[1] // _SAMPLE + 1])
    for _, column in table.items():
        is_level = _agreement(column, column.shift()) > _LEVEL
        values = (column.diff() if is_level else column)[is_inside].reset_index(drop=True)
        count = max(int((values.notna() & later.notna()).sum()), 1)
        if abs(_agreement(values, later)) >= max(_BEYOND_FORECASTS, _BEYOND_CHANCE / count**0.5):
            return True
    return False


def _agreement(one: pd.Series, other: pd.Series) -> float:
    """Spearman's correlation; 0 where it says nothing."""
    ranks = pd.concat([one, other], axis=1).dropna().rank()
    is_telling = len(ranks) >= _FEWEST_PERIODS and (ranks.nunique() > 1).all()
    return float(np.corrcoef(ranks.to_numpy().T)[0, 1]) if is_telling else 0.0


def _matches(values: np.ndarray, last: Integers, closes: np.ndarray) -> tuple[Any, Any]:
    """For some rows, whether each holds a close of its day or the day before; and one of its period's end, or
    the mean, the highest or the lowest of that period's closes."""
    rows = np.flatnonzero((last[:, 0] >= 0) & (last[:, 1] < len(closes) - 1) & ~np.isnan(values).all(axis=1))
    rows = rows[:: len(rows) // _SAMPLE + 1]
    is_known, is_later = (
        np.array([np.isin(values[row], closes[last[row, part]]).any() for row in rows], bool)
        for part in (slice(2), slice(2, 4))
    )
    for place, row in enumerate(rows):
        is_later[place] |= _sums_up(values[row], closes, last[row, 0] + 1, last[row, 2] + 1)
    return is_known, is_later


def _sums_up(values: np.ndarray, closes: np.ndarray, begin: int, stop: int) -> bool:
    """Whether a value is a figure of the closes from `begin` to `stop`, and no recent close before them."""
    period = closes[begin:stop]
    if len(period) < 2:
        return False
    figures = np.array([period.mean(axis=0), period.max(axis=0), period.min(axis=0)], np.float32)  # less rounding noise
    found = values[np.isin(values.astype(np.float32), figures)]
    return not np.isin(found, closes[max(begin - 2 * len(period), 0) : begin]).all()


def _end_their_periods(dates: pd.DatetimeIndex, own: pd.Timedelta) -> bool:
    """A Sunday ends a week of pandas, but begins that of many a vendor."""
    if own >= 4 * WEEK:
        return bool((dates.day >= _LAST_DAYS)[:-1].all())
    is_late = (dates.day_of_week >= _THURSDAY) & (dates.day_of_week < _SUNDAY)
    return not own % WEEK and (dates.freqstr == "W-SUN" or bool(is_late[:-1].all()))

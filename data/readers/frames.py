"""From a table's rows to finished candles: on opening times, and adjusted."""

import numpy as np
import pandas as pd

from tapewalk.common.times import first_instants, ticks
from tapewalk.data.intervals import DAY, MONTH, WEEK, calendar_step, interval_of
from tapewalk.data.periods import instants_like
from tapewalk.data.readers.cleaning import candles_of
from tapewalk.data.readers.column_detection import candle_layout
from tapewalk.data.readers.corporate_actions import with_actions
from tapewalk.data.readers.raw_table import ReadNotes, ReadOptions, table_of
from tapewalk.data.readers.trades_to_candles import holds_trades
from tapewalk.errors import DataError


def cleaned_frame(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    layout, findings = candle_layout(table_of(frame), options), ReadNotes()
    holds_trades(layout, None, options)  # it refuses them
    candles = finished(candles_of(layout, options, findings), options, findings)
    candles.attrs = frame.attrs
    return candles


def finished(candles: pd.DataFrame, options: ReadOptions, findings: ReadNotes) -> pd.DataFrame:
    """What needs all of an asset's rows, in order."""
    times = pd.DatetimeIndex(candles.index)
    if (opens := opening_times(times, options, findings)) is not times:
        candles = candles.set_axis(opens)
    return with_actions(candles, options.adjust, findings)


def _are_last_days(days: pd.DatetimeIndex) -> bool:
    length = interval_of(days)
    return bool(
        days.day_of_week.isin((4, 6)).mean() > 0.6 if not length % WEEK else length >= MONTH and (days.day > 24).all()
    )


def opening_times(times: pd.DatetimeIndex, options: ReadOptions, findings: ReadNotes) -> pd.DatetimeIndex:
    """The times themselves, unless they are those of closes."""
    if options.stamped == "open" or not (options.stamped or findings.is_stamped_at_close):
        return times
    if len(times) < 2:
        raise DataError("one candle stamped at its close does not tell when it opened")
    findings.notes["stamps"] = "closing times, moved to opening times"
    # 09:59:59.999 and 09:59:59 stand for 10:00.
    wall, times = times.tz_localize(None), times.as_unit("us")
    # A date stands for the end of its day, as does a midnight in data that has Mondays and no Saturdays.
    # So does that of a week's Friday or Sunday, or of a month's last days.
    if findings.are_dates or (wall.is_normalized and (set(wall.day_of_week) == set(range(5)) or _are_last_days(wall))):
        times = first_instants(wall + DAY, times.tz).as_unit("us")
    last = "min" if (wall.second == 59).all() else "s" if (wall.microsecond >= 999_000).all() else "us"
    closes = times.tz_convert("UTC").ceil(last).tz_convert(times.tz)
    length, wall = interval_of(closes), closes.tz_localize(None)
    if length < DAY:
        opens = closes - length
    elif length == DAY and not wall.is_normalized and (wall.day_of_week < 5).all() and wall.hour.min() >= 12:
        return first_instants(wall.normalize(), times.tz).rename("time")  # sessions are stamped by their dates
    else:
        opens = first_instants(wall - calendar_step(length), times.tz)
    # A session's last candle may be short: it opens when the one before it closed.
    earliest = ticks(closes.as_unit("us"))[:-1]
    instants = ticks(opens.as_unit("us"))
    return instants_like(times, np.append(instants[:1], np.maximum(instants[1:], earliest)))

"""When a dated figure was known: not before its month has ended, nor before the day on which it was published."""

import re
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.times import first_instants, wall_ticks
from tapewalk.data.column_names import key
from tapewalk.data.readers.parse_times import Times, looks_like_times
from tapewalk.data.readers.raw_table import RawTable, ReadNotes, ReadOptions, is_text, sample
from tapewalk.data.timezones import written_times

# The names of an index whose file names months or the like, and which shows their first days. Unlike `attrs`, a name
# outlasts windows and indicators.
PERIOD_NAMES = {"W": "time (week)", "M": "time (month)", "Q": "time (quarter)", "Y": "time (year)"}

_MONTH = re.compile(r"\d{4}-\d\d")
_PUBLISHED = (
    r"(?:sec|first)?(?:fil+(?:ing|ed)|pub(?:lic|lish)?|ann|release|accept|availab|report|earnings"
    r"|disclos(?:ure)?|submi(?:tted|ssion)|receiv|post|notice|know(?:n|ledge)|vintage)"
)
_ENDING = r"(?:d|e|ed|ation|ounced?|ouncement|ance|le|ility)?"
_PUBLICATION = re.compile(
    rf"(?:date|time)(?:of)?{_PUBLISHED}{_ENDING}|{_PUBLISHED}{_ENDING}(?:date|dt|day|time|datetime|timestamp|at|on)"
    r"|filed|published|announced|released|accepted|disclosed|submitted|rdq|datekey|anndats|realtimestart"
)


def period_of(table: RawTable, position: int, options: ReadOptions) -> str | None:
    """pandas' code for the period that each cell of a column of times names; None if they are days or instants."""
    cells, codes = table.cells[position], set(re.findall("%[-#]?(.)", options.date_format or ""))
    if not is_text(cells) and table.period is not None:
        return table.period
    if codes:
        return "Y" if codes <= set("yY") else "M" if codes <= set("yYmbB") else None
    return "M" if is_text(cells) and all(map(_MONTH.fullmatch, sample(cells, 5))) else None


def last_days(times: pd.DatetimeIndex, period: str | None) -> pd.DatetimeIndex:
    """The last day of each period that begins at one of the times. Any other time stays."""
    if period is None:
        return times
    wall = times.tz_localize(None)
    periods = wall.to_period(period)
    days = periods.end_time.normalize().as_unit(wall.unit).rename(wall.name)
    if not ((periods.start_time == wall) & (days > wall)).all():
        return times
    return days if times.tz is None else first_instants(days, times.tz)


def with_last_days(values: Any) -> Any:
    """A Series or DataFrame by periods, or read from a file of them, dated by their last days. Else the same object."""
    index = getattr(values, "index", None)
    if isinstance(index, pd.PeriodIndex) and not index.hasnans:
        return values.set_axis(last_days(index.to_timestamp(), index.freqstr))
    for period, name in PERIOD_NAMES.items():
        if isinstance(index, pd.DatetimeIndex) and index.name == name:
            return values.set_axis(last_days(pd.DatetimeIndex(written_times(values)), period).rename("time"))
    return values


def names_a_publication(name: Any) -> bool:
    """Whether a column is named as `filing_date`, `reportedDate` or Compustat's `rdq` is; `reported_revenue` is not."""
    return isinstance(name, str) and bool(_PUBLICATION.fullmatch(key(name)))


def is_publication(later: pd.DatetimeIndex, times: pd.DatetimeIndex, assets: Any = 0) -> bool:
    """Whether rows were published after their times. Daily rows that share the date of a coming event were not."""
    own, published = (wall_ticks(each.as_unit("us")) for each in (times, later))
    rows = pd.DataFrame({"asset": assets, "time": own, "later": published})
    counts = [len(rows.drop_duplicates(["asset", column])) for column in ("time", "later")]
    return bool(np.mean(published > own) > 0.5) and 2 * counts[1] > counts[0]


def known_column(
    table: RawTable, options: ReadOptions, time: int, clock: int | None = None, symbol: int | None = None
) -> tuple[int, int | None]:
    """The column that says when each row was published, if there is one; else the time and its time of day."""
    chosen = time, clock
    assets = 0 if symbol is None else table.cells[symbol].to_numpy()
    for position, name in enumerate(table.names):
        if position != time and names_a_publication(name) and looks_like_times(table.cells[position]):
            reader = Times(table, options, ReadNotes())
            if is_publication(reader.read(position), reader.read(*chosen), assets):
                chosen = position, None
    return chosen

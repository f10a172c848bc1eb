"""Reading the times that data carries in a column, in its keys or in its rows, however they are written."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.data.column_names import TIMES, ranked_role
from tapewalk.engine.alignment import as_times, is_time
from tapewalk.engine.attributes import SEQUENCES, fields_of, has_fields, is_plain
from tapewalk.errors import DataError, LookAheadError

Stamps = pd.DatetimeIndex | pd.PeriodIndex

_PLAIN_NAMES = ("time", "timestamp", "datetime", "open_time", "date")  # under these, any text is meant for a time
_YEAR = r"(?:19|20)\d\d"
_PERIODS = {"M": re.compile(rf"{_YEAR}[-/]?(0[1-9]|1[0-2])"), "Q": re.compile(rf"{_YEAR}-?Q[1-4]")}
_DATE = re.compile(
    rf"{_YEAR}(0[1-9]|1[0-2])[0-3]\d"  # 20120904
    r"|1\d{9}(\d{3}){0,3}"  # an epoch
    r"|(\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})|[A-Za-z]{3,9} \d\d?)[-/., ]+\d{2,4}([T ]\d\d?:\d\d.*)?"
)
_MONTHS, _QUARTERS, _WEEKS = 12, 4, 53
_WITHIN_YEARS = (("month", "day"), ("month",), ("quarter",), ("week",))
_FIRST_YEAR, _LAST_YEAR = 1900, 2050
_MEND = "Convert them with `pd.to_datetime` and its `format`, and make them the index of a Series or DataFrame"


def names_a_time(label: Any) -> bool:
    """Whether a label shows by itself that it is a time or a period: "09/04/2012", "2012-09", (2012, 9), an epoch."""
    if isinstance(label, tuple):
        return _is_year_and_part(label) or any(map(names_a_time, label))
    if is_time(label):
        return True
    if isinstance(label, str):
        return bool(_DATE.fullmatch(label)) or any(pattern.fullmatch(label) for pattern in _PERIODS.values())
    return isinstance(label, int | np.integer) and bool(_DATE.fullmatch(str(label)))


def are_years(labels: Collection[Any]) -> bool:
    """Whether labels are years, one after another. A lone number such as 2012 may be anything."""
    if not 2 <= len(labels) <= _LAST_YEAR - _FIRST_YEAR:
        return False
    if not all(isinstance(label, str | int | np.integer) and re.fullmatch(_YEAR, str(label)) for label in labels):
        return False
    years = sorted(map(int, labels))
    return years == list(range(years[0], years[0] + len(years))) and _FIRST_YEAR <= years[0] <= years[-1] <= _LAST_YEAR


def are_periods(labels: Collection[Any]) -> bool:
    """Whether labels are years, or whole numbers such as 201209 that are months."""
    return are_years(labels) or (
        len(labels) >= 2
        and all(isinstance(label, int | np.integer) and _PERIODS["M"].fullmatch(str(label)) for label in labels)
    )


def periods_in_columns(table: pd.DataFrame) -> Stamps | None:
    """The times of a table that has the column `year`, alone or with `month` and `day`, `quarter` or `week`."""
    places = {name.lower(): place for place, name in enumerate(table.columns) if isinstance(name, str)}
    within = next((names for names in _WITHIN_YEARS if places.keys() >= set(names)), ())
    if "year" not in places or table.shape[1] <= 1 + len(within):  # times alone are a calendar
        return None
    parts = table.iloc[:, [places[name] for name in ("year", *within)]]
    if table.empty or any(kind.kind not in "iu" for kind in parts.dtypes):
        return None
    if not within:
        return read_times(years) if are_years(years := pd.Index(parts.iloc[:, 0])) else None
    labels = pd.MultiIndex.from_frame(parts)
    return read_times(labels) if _is_year_and_part(labels[0]) else None


def _is_year_and_part(label: tuple[Any, ...]) -> bool:
    numbers = _whole_numbers(label)
    return len(numbers) in (2, 3) and 1900 <= numbers[0] < 2100 and all(1 <= each <= _WEEKS for each in numbers[1:])


def _whole_numbers(label: tuple[Any, ...]) -> list[int]:
    return [int(part) for part in label if isinstance(part, int | np.integer)]


def read_times(labels: pd.Index) -> Stamps:
    """Labels that are meant for times. Raises LookAheadError if they cannot be read, or can in two ways."""
    if (stamps := as_times(labels)) is not None:
        return stamps
    if are_years(labels):
        return pd.PeriodIndex(labels.astype(str), freq="Y")
    try:
        if isinstance(first := labels[0], tuple):
            if _is_year_and_part(first):
                return _from_parts(np.array([_whole_numbers(label) for label in labels]))
            place = [*map(names_a_time, first)].index(True)
            return read_times(pd.Index([label[place] for label in labels]))
        for unit, pattern in _PERIODS.items():
            if pattern.fullmatch(str(first)):
                return pd.PeriodIndex(labels.astype(str).str.replace(r"(?<=^\d{4})[-/]?", "-", regex=True), freq=unit)
        return _as_in_a_file(labels)
    except (DataError, ValueError, TypeError, IndexError) as error:
        raise LookAheadError(
            f"has times such as {str(labels[0])!r} that cannot be read for certain, so it is not known when each "
            f"value may be seen. {_MEND}"
        ) from error


def _from_parts(parts: np.ndarray) -> Stamps:
    """A year with a month and a day, or with a month, a quarter or a week."""
    years, within = parts[:, 0], parts[:, 1]
    if parts.shape[1] > 2:
        return pd.DatetimeIndex(pd.to_datetime(pd.DataFrame(parts, columns=["year", "month", "day"])))
    if within.max() > _MONTHS:
        sundays = pd.to_datetime([f"{year} {week} 7" for year, week in parts], format="%G %V %u")
        return sundays.to_period("W")
    is_quarterly = within.max() <= _QUARTERS and years.min() < years.max()
    text = [f"{year}Q{part}" if is_quarterly else f"{year}-{part:02}" for year, part in parts]
    return pd.PeriodIndex(text, freq="Q" if is_quarterly else "M")


def _as_in_a_file(labels: pd.Index) -> pd.DatetimeIndex:
    from tapewalk.data.readers.parse_times import Times
    from tapewalk.data.readers.raw_table import ReadNotes, ReadOptions, table_of

    notes = ReadNotes()
    times = Times(table_of(pd.DataFrame({"time": labels})), ReadOptions(), notes).read(0)
    return times.tz_localize(None) if notes.is_zone_assumed else times


def time_names(names: Any) -> list[int]:
    """The places of the names that vendors give to a time, the plainest first."""
    found = []
    for place, name in enumerate(names):
        role, rank = (isinstance(name, str) and ranked_role(name)) or ("", 0)
        if role in (*TIMES, "close_time"):
            is_plain_name = name.lower() in _PLAIN_NAMES
            found.append((_PLAIN_NAMES.index(name.lower()) if is_plain_name else len(_PLAIN_NAMES) + rank, place))
    return [place for _, place in sorted(found)]


def is_meant_for_times(labels: pd.Index) -> bool:
    """Whether an index or a column holds times, by its first value and its name. A count or a clock does not."""
    if not len(labels):
        return False
    if names_a_time(labels[0]) or are_periods(labels):
        return True
    if not time_names([labels.name]):
        return False
    from tapewalk.data.readers.parse_times import looks_like_clock, looks_like_times

    cells, is_plain_name = pd.Series(labels), str(labels.name).lower() in _PLAIN_NAMES
    if is_plain_name and isinstance(labels[0], str):
        return not looks_like_clock(cells, bare=False)
    return looks_like_times(cells, serials=is_plain_name and labels.dtype.kind in "iuf")


def _cells(row: Any) -> Mapping[Any, Any]:
    kind: type = type(row)
    if issubclass(kind, dict):
        return row  # type: ignore[no-any-return]
    if issubclass(kind, list | tuple):
        return dict(zip(getattr(row, "_fields", range(len(row))), row, strict=True))
    return fields_of(row) if has_fields(kind) and not hasattr(kind, "on_candle") else {}


def row_labels(value: Any) -> list[Any] | None:
    """The time in each of a list of pairs, records or objects. None for a calendar, whose rows differ only in times."""
    if not issubclass(type(value), SEQUENCES) or len(value) < 2 or is_plain(type(value[0])):
        return None
    first = _cells(value[0])
    keys = [*first]
    named = [keys[place] for place in time_names(keys)]
    timed = [key for key in (*named, *keys[:1]) if names_a_time(first[key])]
    timed += [key for key in keys if is_time(first[key])]
    if not timed:
        return None
    rows, others = [*map(_cells, value)], [key for key in keys if key not in timed]
    if not any(varies([row.get(key) for row in rows]) for key in others):
        return None
    return [row.get(timed[0]) for row in rows]


def varies(values: Any) -> bool:
    first = next(iter(values))
    return not is_plain(type(first)) or any(not is_plain(type(each)) or each != first for each in values)

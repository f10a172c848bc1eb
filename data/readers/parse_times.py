"""Times as vendors and spreadsheets write them: text, epochs, serial numbers, or a date and a time apart."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tapewalk.arrays import Integers
from tapewalk.common.frames import TEXT
from tapewalk.common.times import first_instants
from tapewalk.data.readers.parse_dates import dates_by_order, unclear
from tapewalk.data.readers.raw_table import MISSING, RawTable, ReadNotes, ReadOptions, is_text, sample
from tapewalk.data.readers.text_columns import Matches, all_end_with, as_arrow, cast, marks_in
from tapewalk.data.timezones import in_zone_of, zone_named
from tapewalk.errors import DataError

_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,: ]?(?P<fraction>\d{1,9}))?)?)?"
    r"[ -]?(?P<half>[AP]M)?"
)
_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>\d{8}|(?:\d{1,4}|[a-z]{3,9})[-/., 年]+(?:\d{1,2}|[a-z]{3,9})[-/., 月]+\d{1,4}[.日]?|\d{4}-\d\d)"
    rf"(?:(?:[T _,;]+|\s-\s){_CLOCK})?\s*(?P<zone>[a-z][a-z_/]*|(?:GMT|UTC)?[-+]\d\d?(?::?\d\d)?)?$"
)
_ZONE_IN_NAME = re.compile(
    r"\((CET|EET|ET|CT|PT|JST|(?:America|Europe|Asia|Australia|US)/\w+|(?:UTC|GMT) ?[-+]\d[\d:]*)\)"
)
_ZONE_LETTERS = {"ET": "America/New_York", "CT": "America/Chicago", "PT": "America/Los_Angeles", "JST": "Asia/Tokyo"}
_OFFSET = re.compile(r"(?:Z|GMT|UTC)?(?:([-+])(\d\d?):?(\d\d)?)?", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)?([eE]\+?[0-9]+)?")
_GROUPED = re.compile("[0-9]{1,3}([., \u00a0\u202f][0-9]{3}){2,}")  # as a spreadsheet shows an epoch
_ORDERS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
_EPOCH_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_EPOCH_LIMITS = (1e11, 1e14, 1e17)  # the year 5138 in one unit, and 1973 in the next
_SERIAL_DAYS = (10_000, 80_000)  # a spreadsheet's 1927 to 2119
_SERIAL_OF_1970 = 25_569
_SECOND = 10**6


class UnclearDates(DataError):
    """Day and month cannot be told apart, though another piece of the same data may settle it."""


def looks_like_times(cells: pd.Series, *, serials: bool = False) -> bool:
    if cells.dtype.kind == "M":
        return True
    first = sample(cells, 5)[:2]
    if first and all(map(_GROUPED.fullmatch, first)):
        first = [re.sub(r"\D", "", text) for text in first]
    if first and all(map(_NUMBER.fullmatch, first)):
        number = float(first[0].replace(",", "."))
        is_date = 1900_01_01 <= number <= 2100_01_01 and pd.notna(
            pd.to_datetime(first[0][:8], format="%Y%m%d", errors="coerce")
        )
        if serials and _SERIAL_DAYS[0] < number < _SERIAL_DAYS[1]:  # prices can be as large, but rise and fall
            days = pd.to_numeric(pd.Series(sample(cells)).str.replace(",", "."), errors="coerce")
            return days.is_monotonic_increasing or days.is_monotonic_decreasing
        return is_date or number > 3e8
    return bool(first) and all(re.match(_STAMP, text) for text in first)


def _zone_in_name(text: str) -> str:
    if offset := _OFFSET.fullmatch(text.replace(" ", "")):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    return _ZONE_LETTERS.get(text, text)


def refuse_side_by_side(table: RawTable) -> None:
    """Refuse series that each have their own column of dates, as in Bloomberg's sheets: their rows are not one's."""
    by_name: dict[str, list[int]] = {}
    for position, name in enumerate(table.names[:-1]):
        by_name.setdefault(re.sub(r"\.\d+$", "", name), []).append(position)  # pandas numbers repeated names
    for first, *others in by_name.values():
        for other in others if others and looks_like_times(table.cells[first]) else ():
            is_dated = other > first + 1 and looks_like_times(table.cells[other])
            if is_dated and not table.cells[other].equals(table.cells[first]):
                raise DataError(
                    f"columns {first + 1} and {other + 1} hold different dates, as if each series had its own; "
                    "put the series on one column of dates, or each in a file"
                )


def is_rounded(cells: pd.Series) -> bool:
    """Whether a spreadsheet has saved epochs as it shows them, with six digits."""
    return is_text(cells) and {bool(re.fullmatch(r"\d([.,]\d{1,5})?E\+\d+", own)) for own in sample(cells)} == {True}


def looks_like_clock(cells: pd.Series, *, bare: bool = True) -> bool:
    """Whether a column holds times of day; `bare` allows 93000 for 09:30:00."""
    pattern = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s?([AP]M)?\s?(Z|UTC|GMT)?([-+][\d:]+)?" + (r"|\d{1,6}" if bare else "")
    first = sample(cells, 5)
    return bool(first) and all(re.fullmatch(pattern, text, re.IGNORECASE) for text in first)


class Times:
    """Reads a table's times. The result is zone-aware, in microseconds unless the column already held times."""

    def __init__(self, table: RawTable, options: ReadOptions, findings: ReadNotes) -> None:
        self._table, self._options, self._findings = table, options, findings
        self._zone = None if options.timezone is None else zone_named(options.timezone)

    def read(self, position: int, clock: int | None = None) -> pd.DatetimeIndex:
        cells = self._table.cells[position]
        self._refuse(cells.array.isna(), cells, "the time is missing")
        if clock is not None:
            cells = _with_clock(cells, self._table.cells[clock])
            self._refuse(cells.isna(), cells, "the time of day is missing")
        if cells.dtype.kind == "M":
            times = pd.DatetimeIndex(cells)
        elif self._options.date_format:
            times = self._by_format(_as_text(cells), self._options.date_format)
        elif is_text(cells) and _GROUPED.fullmatch(cells.iloc[0].strip()):
            times = self._from_numbers(cells.str.replace("[., \u00a0\u202f]", "", regex=True))
        elif not is_text(cells) or _NUMBER.fullmatch(cells.iloc[0].strip()):
            times = self._from_numbers(cells)
        else:
            times = self._from_text(cells)
        if times.tz is None:
            is_written = cells.dtype.kind != "M" and not re.search(r":|\d{9}", str(cells.iloc[0]))
            self._findings.are_dates = is_written and times.is_normalized
            named = _ZONE_IN_NAME.search(self._table.names[position])
            sources = {
                "as the file states": self._table.zone,
                "as `timezone` says": self._options.timezone,
                "as the column's name says": named and _zone_in_name(named[1]),
                "its vendor's": self._table.usual_zone,
            }
            note, zone = next((pair for pair in sources.items() if pair[1]), ("assumed: the file names none", None))
            self._findings.notes["zone"], self._findings.is_zone_assumed = note, zone is None
            times = self._localised(times, zone_named(zone) if zone else datetime.UTC)
        return (times.tz_convert(self._zone) if self._zone else times).rename("time")

    def _refuse(self, bad: Any, cells: Any, reason: str) -> None:
        if np.any(bad):
            row = int(np.argmax(bad))
            value = str(np.asarray(cells[row : row + 1], dtype=object)[0])[:60]
            raise DataError(f"{self._table.where(row)}: {reason.replace('{}', repr(value))}")

    def _refuse_unread(self, bad: Any, cells: pd.Series) -> None:
        self._refuse(bad, cells, "{} is not a time; if it is, say how it is written with `date_format`")

    def _localised(self, wall: pd.DatetimeIndex, zone: datetime.tzinfo) -> pd.DatetimeIndex:
        if zone is datetime.UTC:
            return wall.tz_localize(zone)
        times = wall.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        if times.hasnans and wall.is_normalized:  # dates, in a zone that moves its clocks at midnight
            return first_instants(wall, zone)
        reason = f"daylight saving makes {{}} ambiguous or skips it in {zone}; "
        self._refuse(times.isna(), wall, reason + "check `timezone`, or use times in UTC or with their offsets")
        return times

    def _by_format(self, text: pd.Series, pattern: str) -> pd.DatetimeIndex:
        order = "".join(re.findall("%([dmy])", pattern.lower()))
        if order in _ORDERS and re.fullmatch(r"%[dmyY]([-/. ]%[dmyY]){2}", pattern) and ":" in text.iloc[0]:
            return self._from_parts(text, [order])  # a format of the date alone leaves the time of day to us
        self._findings.notes["times"] = f"as {pattern}"
        try:
            times = pd.DatetimeIndex(pd.to_datetime(text, format=pattern, errors="coerce", utc="%z" in pattern))
        except (ValueError, re.error) as error:
            raise DataError(f"`date_format` {pattern!r} cannot be used: {error}") from None
        self._refuse(times.isna(), text, f"{{}} does not match `date_format` {pattern!r}")
        if "%z" in pattern:
            wall = pd.to_datetime(text, format=pattern.replace("%z", "").strip(), exact=False, errors="coerce")
            ahead = (pd.DatetimeIndex(wall) - times.tz_localize(None)).total_seconds().fillna(0)
            times = in_zone_of(times, np.asarray(ahead, dtype=np.int64))
        return times.as_unit("us")

    def _from_numbers(self, cells: pd.Series) -> pd.DatetimeIndex:
        if is_rounded(cells):
            self._refuse(True, cells, "a spreadsheet has rounded the time to {}; use the file as it was downloaded")
        if is_text(cells):
            parsed = cast(cells, pa.int64())
            if parsed is None:
                text = cells.str.strip().str.replace(",", ".")
                self._refuse_unread(~text.str.fullmatch(_NUMBER.pattern), cells)
                parsed = cast(text, pa.int64()) or cast(text, pa.float64())
            numbers = np.asarray(parsed)
        else:
            numbers = cells.to_numpy(np.int64 if cells.dtype.kind in "iu" else np.float64)
        least, most = numbers.min(), numbers.max()
        for digits in (8, 10, 12, 14):  # 20240131, with or without hours, minutes and seconds
            scale = 10 ** (digits - 8)
            if least >= 1800_00_00 * scale and most < 2100_00_00 * scale and not (numbers % 1).any():
                text = pd.Series(numbers.astype(np.int64)).astype(TEXT)
                if (
                    digits == 8
                    or not pd.to_datetime(text, format="%Y%m%d%H%M%S"[: digits - 2], errors="coerce").hasnans
                ):
                    return self._from_parts((text.str[:8] + " " + text.str[8:]).str.strip(), ["ymd"])
        if least > 366 and _SERIAL_DAYS[0] < most < _SERIAL_DAYS[1]:
            self._findings.notes["times"] = "a spreadsheet's serial days"
            return _wall(np.rint((numbers - _SERIAL_OF_1970) * 86_400).astype(np.int64) * _SECOND)
        if not 1e8 <= max(most, -least) < 9e18:
            self._refuse_unread(numbers == most, cells)
        return self._from_epochs(numbers, cells)

    def _from_epochs(self, numbers: Any, cells: pd.Series) -> pd.DatetimeIndex:
        least, most = numbers.min(), numbers.max()
        unit = int(np.searchsorted(_EPOCH_LIMITS, max(most, -least)))
        self._findings.notes["times"] = f"Unix {_EPOCH_UNITS[unit]}"
        micros = _microseconds(numbers, unit)
        if np.searchsorted(_EPOCH_LIMITS, least) != unit:
            # Some archives change unit midway. Times that are really near 1970 make no sense in a coarser unit.
            units = np.searchsorted(_EPOCH_LIMITS, numbers)
            seconds = numbers / 1000.0**units
            if ((seconds > 3e8) & (seconds < 4.2e9)).all():
                self._findings.notes["times"] = "Unix times in several units"
                for own in np.unique(units).tolist():
                    micros[units == own] = _microseconds(numbers[units == own], own)
        if micros.max() > 7.3e9 * _SECOND:  # the year 2200
            self._refuse_unread(numbers == most, cells)
        return _wall(micros).tz_localize("UTC")

    def _from_text(self, text: pd.Series) -> pd.DatetimeIndex:
        self._findings.notes["times"] = "year first"
        offset = re.search(r"\d:\d\d(?:\.\d+)?(Z|[-+]\d\d(:?\d\d)?)$", text.iloc[0])
        if offset is None or all_end_with(text, offset[1]):
            stamps = cast(text, pa.timestamp("us", "UTC" if offset else None))
            if stamps is not None:
                times = _wall(np.asarray(stamps.cast(pa.int64())))
                if offset is None:
                    return times
                return in_zone_of(times.tz_localize("UTC"), np.array([_offset_seconds(offset[1])]))
        return self._from_parts(text, list(_ORDERS))

    def _from_parts(self, text: pd.Series, orders: list[str]) -> pd.DatetimeIndex:
        if "\ufffd" in (marks := marks_in(as_arrow(text))):
            text = text.str.replace("\u00a0", " ").str.replace("\u202f", " ")
        if marks & set(' "\ufffd'):
            text = text.str.strip(' "')
        parts = Matches(as_arrow(text), _STAMP)
        if parts.unmatched.any():
            self._refuse(text.isin(MISSING), text, "the time is missing")
            self._refuse_unread(parts.unmatched, text)
        hour, minute, second = map(parts.integers, ("hour", "minute", "second"))
        halves, rows = parts.coded("half")
        is_am, is_pm = (np.array([own.upper() == half for own in halves])[rows] for half in ("AM", "PM"))
        hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
        seconds = (hour * 60 + minute) * 60 + second
        self._refuse_unread((seconds > 86_400) | (minute > 59) | (second > 59), text)
        days = self._days(parts.text("date").dictionary_encode(), text, orders)
        wall = (days * 86_400 + seconds) * _SECOND + parts.integers("fraction", 6)
        return self._in_written_zone(wall, *parts.coded("zone"), text)

    def _days(self, dates: Any, text: pd.Series, orders: list[str]) -> Integers:
        """Days since 1970, in the one order of day, month and year that fits every date."""
        rows, readings = np.asarray(dates.indices), dates_by_order(dates.dictionary, orders)
        fitting = {order: days for order, days in readings.items() if not np.isnat(days).any()}
        if not fitting:
            closest = min(readings.values(), key=lambda days: int(np.isnat(days).sum()))
            self._refuse_unread(np.isnat(closest)[rows], text)
        if "ymd" in fitting and len(fitting) > 1:  # a year of two digits: the wrong end scatters days over decades
            spans = {order: np.ptp(days.astype(np.int64)) for order, days in fitting.items()}
            is_year_first = spans.pop("ymd") < min(spans.values())
            fitting = {order: days for order, days in fitting.items() if (order == "ymd") == is_year_first}
        order, days = next(iter(fitting.items()))
        if len(fitting) == 1:
            self._findings.date_order = order
        elif (differs := fitting["dmy"] != fitting["mdy"]).any():
            if self._findings.date_order not in fitting:
                row = int(differs[rows].argmax())
                raise UnclearDates(f"{self._table.where(row)}: {unclear(dates.dictionary[rows[row]].as_py())}")
            order, days = self._findings.date_order, fitting[self._findings.date_order]
        self._findings.notes["times"] = _ORDERS[order]
        return np.take(days.astype(np.int64), rows)

    def _in_written_zone(self, wall: Integers, labels: list[str], rows: Integers, text: pd.Series) -> pd.DatetimeIndex:
        if labels == [""]:
            return _wall(wall)
        if len(labels) == 1 and "/" in labels[0]:
            return self._localised(_wall(wall), zone_named(labels[0]))
        is_offset = np.array([bool(label and _OFFSET.fullmatch(label)) for label in labels])
        if is_offset.all():
            offsets = np.array([_offset_seconds(label) for label in labels])[rows]
            return in_zone_of(_wall(wall - offsets * _SECOND).tz_localize("UTC"), offsets)
        if is_offset.any():
            self._refuse(
                is_offset[rows] != is_offset[rows[0]], text, "{} is unlike the first time: only one has an offset"
            )
        if self._zone is None:
            self._refuse(np.array(labels)[rows] != "", text, "the zone in {} is unclear; name it with `timezone`")
        return _wall(wall)


def _wall(microseconds: Integers) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(microseconds.view("M8[us]"), copy=False)


def _microseconds(numbers: Any, unit: int) -> Integers:
    scaled = numbers // 1000 if unit == 3 else numbers * 1000 ** (2 - unit)
    return np.asarray(scaled if scaled.dtype.kind == "i" else np.rint(scaled), dtype=np.int64)


def _offset_seconds(label: str) -> int:
    sign, hours, minutes = match.groups("0") if (match := _OFFSET.fullmatch(label)) else "000"
    return (-60 if sign == "-" else 60) * (int(hours) * 60 + int(minutes))


def _as_text(cells: pd.Series) -> pd.Series:
    marks = marks_in(as_arrow(text := cells.astype(TEXT)))
    text = text if marks <= set("-/.:") else text.str.strip()
    return text.str.removesuffix(".0") if "." in marks else text


def _with_clock(dates: pd.Series, clocks: pd.Series) -> pd.Series:
    days = _as_text(dates)
    if ":" in marks_in(as_arrow(days)):
        days = days.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "", regex=True)
        if days.str.contains(":", regex=False).any():
            return dates
    clocks = _as_text(clocks)
    if clocks.str.isdigit().all():  # a spreadsheet drops the leading zeros of 000500
        longest = clocks.str.len().max()
        clocks = clocks.str.pad(longest + longest % 2, fillchar="0")
    return days + " " + clocks

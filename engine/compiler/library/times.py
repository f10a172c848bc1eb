"""Times and durations, each as one word; `layout.py` has their units."""

import datetime as dt
import functools
import operator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.times import civil_date
from tapewalk.engine.compiler.kinds import DURATIONS, ISO_WEEK, MOMENTS, NONE, Key
from tapewalk.engine.compiler.library.numbers import COMPARISONS
from tapewalk.engine.compiler.library.primitives import fail, like_result, outlined, peek, python, word, wrap
from tapewalk.engine.compiler.library.text import formatting_method
from tapewalk.engine.compiler.rules import FOLDED, PURE, PURE_METHODS, emits, for_each, primitive, rule
from tapewalk.engine.compiler.values import Value

_SECOND = 10**9
_MINUTE, _HOUR, _DAY = 60 * _SECOND, 3600 * _SECOND, 86_400 * _SECOND
_EPOCH_ORDINAL, _THURSDAY = 719_163, 3
_FIRST_DAY, _LAST_DAY = -25_567, 47_482  # 1900 and 2100, between which zones' changes are looked up
_DAYS, _CLOCKS = (*MOMENTS, dt.date), (*MOMENTS, dt.time)
_MAKERS = {pd.Timestamp, pd.Timedelta, dt.datetime, dt.date, dt.time, dt.timedelta}
FOLDED |= _MAKERS
PURE |= _MAKERS | {dt.datetime.combine, dt.datetime.strptime, dt.date.fromordinal, dt.date.fromisoformat}
_METHODS = "floor ceil round replace tz_convert tz_localize day_name month_name"
PURE_METHODS[pd.Timestamp] = set(_METHODS.split())
PURE_METHODS |= {cls: {"replace"} for cls in (dt.datetime, dt.date, dt.time)}
for _name in ("isoformat", "strftime"):
    formatting_method(_name, (*_DAYS, dt.time))


@functools.cache
def _changes_of_offset(zone: Any) -> np.ndarray:
    """Their number, then for each its time and the offset from then on. Compiled code holds its address."""

    def offsets(seconds: np.ndarray) -> Any:
        times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone.value).tz_localize(None)
        return times.as_unit("s").to_numpy().view(np.int64) - seconds

    days = np.arange(_FIRST_DAY, _LAST_DAY + 1) * 86_400
    daily = offsets(days)
    places = np.flatnonzero(np.diff(daily))
    before, after = days[places], days[places + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        has_changed = offsets(middle) != daily[places]
        before, after = np.where(has_changed, before, middle), np.where(has_changed, middle, after)
    rows = np.column_stack(([days[0], *after], [daily[0], *daily[places + 1]])) * _SECOND
    return np.concatenate(([len(rows)], rows.ravel()))


@primitive()
def _offsets_of(emitter: Any, moment: Value) -> Any:
    """A fixed offset, or else the address of the zone's changes."""
    zone = moment.key.detail[0]
    fixed = dt.timedelta() if zone.value is None else zone.value.utcoffset(None)
    if fixed is None:
        return emitter.constant((None, _changes_of_offset(zone).ctypes.data))
    return emitter.constant((fixed // dt.timedelta(microseconds=1) * 1000, 0))


@outlined
def _offset_at(changes: int, instant: int) -> int:
    if not _FIRST_DAY * _DAY <= instant < _LAST_DAY * _DAY:
        fail("a local time before 1900 or after 2100")
    low, count = 0, peek(changes, 0)
    while count > 1:
        half = count // 2
        low, count = low + half if peek(changes, 1 + 2 * (low + half)) <= instant else low, count - half
    return int(peek(changes, 2 + 2 * low))


def _on_the_wall(moment: Any) -> Any:
    if isinstance(moment, dt.time):
        return word(moment)
    fixed, changes = _offsets_of(moment)
    return word(moment) + (_offset_at(changes, word(moment)) if fixed is None else fixed)


def _days(moment: Any) -> Any:
    return _on_the_wall(moment) // _DAY if isinstance(moment, dt.datetime) else word(moment)


def _part_of_date(place: int, moment: Any) -> Any:
    return civil_date(_days(moment))[place]


def _part_of_clock(unit: tuple[int, int], moment: Any) -> Any:
    return _on_the_wall(moment) // unit[0] % unit[1]


def _attribute(name: str, families: Any, shared: Any, constant: Any) -> None:
    emits(f".{name}", families)(lambda emitter, moment: emitter.call(shared, emitter.constant(constant), moment))


def _from_python(name: str, moment: Any) -> Any:
    return python(getattr, moment, name)


for _place, _name in enumerate(("year", "month", "day")):
    _attribute(_name, _DAYS, _part_of_date, _place)
for _name, _unit in (("hour", (_HOUR, 24)), ("minute", (_MINUTE, 60)), ("second", (_SECOND, 60))):
    _attribute(_name, _CLOCKS, _part_of_clock, _unit)
for _name in [
    "dayofyear",
    "day_of_year",
    "days_in_month",
    "is_month_start",
    "is_month_end",
    "is_quarter_end",
    "is_year_end",
]:
    _attribute(_name, pd.Timestamp, _from_python, _name)


@rule([".dayofweek", ".day_of_week"], pd.Timestamp)
@rule("weekday", _DAYS)
def _weekday(moment: Any, /) -> Any:
    return (_days(moment) + _THURSDAY) % 7


@rule("isoweekday", _DAYS)
def _iso_weekday(moment: Any, /) -> Any:
    return moment.weekday() + 1


@primitive()
def _iso_week(emitter: Any, *parts: Value) -> Any:
    return emitter.record(parts, Key(tuple, ISO_WEEK, 3))


@rule("isocalendar", _DAYS)
def _iso_calendar(moment: Any, /) -> Any:
    """A week belongs to the year of its Thursday."""
    thursday = _days(moment) - moment.weekday() + _THURSDAY
    year = civil_date(thursday)[0]
    new_year = 365 * (year - 1) + (year - 1) // 4 - (year - 1) // 100 + (year - 1) // 400 + 1 - _EPOCH_ORDINAL
    return _iso_week(year, (thursday - new_year) // 7 + 1, moment.isoweekday())


@rule([".week", ".weekofyear"], pd.Timestamp)
def _week(moment: Any, /) -> Any:
    return moment.isocalendar()[1]


@rule(".quarter", pd.Timestamp)
def _quarter(moment: Any, /) -> Any:
    return (moment.month + 2) // 3


@rule("toordinal", _DAYS)
def _ordinal(moment: Any, /) -> Any:
    return _days(moment) + _EPOCH_ORDINAL


@rule("date", MOMENTS)
def _date(moment: Any, /) -> Any:
    return wrap(dt.date, _days(moment))


@rule("time", MOMENTS)
def _time(moment: Any, /) -> Any:
    fixed, changes = _offsets_of(moment)
    wall, is_repeated = _on_the_wall(moment), False
    if fixed is None:
        before = _offset_at(changes, word(moment) - _DAY)
        is_repeated = wall - before < word(moment) and _offset_at(changes, wall - before) == before
    return wrap(dt.time, wall % _DAY // 1000 * 1000 + is_repeated)


@rule(".value", (pd.Timestamp, pd.Timedelta))
def _nanoseconds(value: Any, /) -> Any:
    return word(value)


@rule("normalize", pd.Timestamp)
def _midnight(moment: Any, /) -> Any:
    midnight = word(moment) - _on_the_wall(moment) % _DAY
    fixed, changes = _offsets_of(moment)
    if fixed is None and _offset_at(changes, midnight - _DAY) != _offset_at(changes, word(moment)):
        return python(pd.Timestamp.normalize, moment)
    return like_result(max, moment, moment, midnight)


def _without_zone(moment: Any, _: Any) -> Any:
    return moment.replace(tzinfo=None)


@rule("tz_localize", pd.Timestamp, NONE)
def _wall_time(moment: Any, _: Any, /) -> Any:
    return like_result(_without_zone, moment, None, _on_the_wall(moment))


@emits("replace", MOMENTS)
def _replace(emitter: Any, moment: Value, /, **changes: Value) -> Any:
    if list(changes) == ["tzinfo"] and changes["tzinfo"].family is NONE:
        return emitter.call(_wall_time, moment, changes["tzinfo"])
    return emitter.call(python, emitter.constant(moment.key.cls.replace), moment, **changes)  # type: ignore[attr-defined]


@rule(dt.datetime.combine, dt.date, dt.time)
def _combine(date: Any, time: Any, /) -> Any:
    if word(time) & 1:
        fail("a time of the hour that clocks repeat")
    return like_result(dt.datetime.combine, date, time, word(date) * _DAY + word(time))


@rule(pd.Timestamp, pd.Timestamp)
def _same_moment(moment: Any, /) -> Any:
    return moment


@rule("timestamp", pd.Timestamp)
def _timestamp(moment: Any, /) -> Any:
    return float(word(moment) // _SECOND) if word(moment) % _SECOND == 0 else python(pd.Timestamp.timestamp, moment)


def _ordered(value: Any) -> Any:
    return word(value) & ~1 if isinstance(value, dt.time) else word(value)


def _compare(compare: Any, one: Any, other: Any) -> Any:
    like_result(operator.lt, one, other, 0)  # which raises if only one has a zone
    return compare(_ordered(one), _ordered(other))


def _add(function: Any, one: Any, other: Any) -> Any:
    return like_result(function, one, other, function(word(one), word(other)))


for _families in (MOMENTS, DURATIONS, dt.date, dt.time):
    for_each(COMPARISONS, _compare, _families, _families)
for_each([operator.add, operator.sub], _add, (pd.Timestamp, *DURATIONS), DURATIONS)
for_each([operator.add, operator.sub], _add, dt.datetime, dt.timedelta)
for_each([operator.add], _add, DURATIONS, MOMENTS)
for_each([operator.sub], _add, MOMENTS, MOMENTS)
for_each([operator.mul], _add, DURATIONS, int)
for_each([operator.mul], _add, int, DURATIONS)


@rule(operator.sub, dt.date, dt.date)
def _days_between(one: Any, other: Any, /) -> Any:
    return like_result(operator.sub, one, other, (word(one) - word(other)) * _DAY)


def _shift_date(function: Any, date: Any, span: Any) -> Any:
    days = function(word(date), span.days)
    return wrap(dt.date, days) if abs(days) < 700_000 else fail("a date is out of range")


for_each([operator.add, operator.sub], _shift_date, dt.date, dt.timedelta)


@rule(".days", DURATIONS)
def _whole_days(span: Any, /) -> Any:
    return word(span) // _DAY


@rule(".seconds", DURATIONS)
def _seconds(span: Any, /) -> Any:
    return word(span) % _DAY // _SECOND


def _total_seconds_by_python(span: Any) -> Any:
    return span.total_seconds()


@rule("total_seconds", DURATIONS)
def _total_seconds(span: Any, /) -> Any:
    return float(word(span) // _SECOND) if word(span) % _SECOND == 0 else python(_total_seconds_by_python, span)


@rule(bool, DURATIONS)
def _lasts(span: Any, /) -> Any:
    return word(span) != 0


def _ratio(function: Any, one: Any, other: Any) -> Any:
    if word(one) % _SECOND or word(other) % _SECOND or not other:
        return python(function, one, other)
    return function(word(one) // _SECOND, word(other) // _SECOND)


for_each([operator.truediv, operator.floordiv], _ratio, DURATIONS, DURATIONS)


@rule(dt.time, int, int)
def _new_time(hour: int, minute: int, /) -> Any:
    return (
        wrap(dt.time, hour * _HOUR + minute * _MINUTE) if 0 <= hour < 24 and 0 <= minute < 60 else fail("no such time")
    )


def _new_duration(cls: type, emitter: Any, /, *arguments: Value, **counts: Value) -> Any:
    units = {"weeks": 7 * _DAY, "days": _DAY, "hours": _HOUR, "minutes": _MINUTE, "seconds": _SECOND}
    for name, count in counts.items():
        if count.family is None:
            return emitter.split(
                count, lambda each, name=name: _new_duration(cls, emitter, *arguments, **counts | {name: each})
            )
    if arguments or not counts.keys() <= units.keys() or any(each.family is not int for each in counts.values()):
        return emitter.call(python, emitter.constant(cls), *arguments, **counts)
    total = emitter.constant(0)
    for name, count in counts.items():
        total = emitter.call(operator.add, total, emitter.call(operator.mul, count, emitter.constant(units[name])))
    return emitter.make(emitter.constant(cls(**dict.fromkeys(counts, 1))).key, total.word)


for _cls in DURATIONS:
    emits(_cls)(functools.partial(_new_duration, _cls))


@rule(operator.neg, DURATIONS)
def _negative(span: Any, /) -> Any:
    return span * -1


@rule(abs, DURATIONS)
def _size(span: Any, /) -> Any:
    return -span if word(span) < 0 else span

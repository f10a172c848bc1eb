"""Cutting candles into folds: a window to train on, and the window after it to test on."""

import datetime
import itertools
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from tapewalk.common.validation import check_whole, is_number, is_whole
from tapewalk.data.intervals import DAY, MONTH, parse_interval
from tapewalk.engine.feed import Feed
from tapewalk.errors import SettingError

Length: TypeAlias = int | float | str | datetime.timedelta  # candles, a share of them, or a time such as "90d"
MOST_FOLDS = 1000
_USUAL_FOLDS, _USUAL_TRAINING = 5, 0.5


class Fold(NamedTuple):
    """Rows. Each window ends before its `until`."""

    train_from: int
    train_until: int
    test_from: int
    test_until: int


class _Stride:
    """A length. It moves a mark, which is a row or a time, so that steps of a month stay on the same day."""

    def __init__(self, name: str, length: Length, feed: Feed, may_be_zero: bool = False) -> None:
        self._feed, self._rows, self._time = feed, 0, None
        if isinstance(length, str | datetime.timedelta):
            try:
                self._time = parse_interval(length, allow_zero=may_be_zero)
            except SettingError as error:
                raise SettingError(f"{name}: {error}") from None
            return
        if isinstance(length, float) and 0 <= length < 1:
            self._rows = feed.rows_in(length)
        else:  # 1.0 could be one candle or all of them
            is_count = is_whole(length) or (is_number(length) and length > 1 and length % 1 == 0)
            self._rows = int(length) if is_count else -1
        if self._rows < (0 if may_be_zero else 1):
            raise SettingError(
                f"{name} must be a number of candles, a share of them such as 0.2, or a time such as '90d'; "
                f"not {length!r}"
            )

    def move(self, mark: int | pd.Timestamp, times: int) -> int | pd.Timestamp:
        if self._time is None:
            return _row(self._feed, mark) + times * self._rows if self._rows else mark
        if isinstance(mark, int):
            mark = self._feed.times[min(max(mark, 0), self._feed.length - 1)]
        if self._time % MONTH and self._time % DAY:
            return mark + times * self._time
        unit, size = ("days", DAY) if self._time % MONTH else ("months", MONTH)
        # By the clock on the wall, so that daylight saving does not shift a window.
        return self._feed.moment(mark.tz_localize(None) + pd.DateOffset(**{unit: times * (self._time // size)}))  # type: ignore[arg-type]


def _row(feed: Feed, mark: int | pd.Timestamp) -> int:
    return min(max(mark, 0), feed.length) if isinstance(mark, int) else int(feed.rows(pd.DatetimeIndex([mark]))[0])


def cut_folds(
    feed: Feed, start: int, train: Length | None, test: Length | None, folds: int | None, gap: Length, anchored: bool
) -> list[Fold]:
    """Test windows follow each other from `start`, or else from the end of the first training window and gap."""
    if test is not None and folds is not None:
        raise SettingError("give either the length of `test` or the number of `folds`, not both")
    if folds is not None:
        check_whole("folds", folds, 1, MOST_FOLDS)
    pause = _Stride("gap", gap, feed, may_be_zero=True)
    if train is None:
        train = max(_row(feed, pause.move(start, -1)), 1) if start else _USUAL_TRAINING
    training = _Stride("train", train, feed)
    try:
        origin = start or pause.move(training.move(0, 1), 1)
        marks = _test_starts(feed, origin, test, folds or _USUAL_FOLDS)
        ends = [pause.move(mark, -1) for mark in marks]
        begins = [0 if anchored else _row(feed, training.move(end, -1)) for end in ends]
    except (OverflowError, pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta):
        marks = []
    if not marks:
        raise SettingError(
            f"no candle is left to test after train={train!r} and gap={gap!r}: "
            f"there are {feed.length:,}, from {feed.times[0]} to {feed.times[-1]}"
        )
    if start and _row(feed, pause.move(training.move(0, 1), 1)) > start and not anchored:
        raise SettingError(f"train={train!r} and gap={gap!r} do not fit into the {start:,} candles before `start`")
    rows = [*(_row(feed, mark) for mark in marks), feed.length]
    cut = [
        Fold(begin, _row(feed, end), *test)
        for begin, end, test in zip(begins, ends, itertools.pairwise(rows), strict=True)
    ]
    if short := next((fold for fold in cut if fold.train_until - fold.train_from < 3), None):
        raise SettingError(
            f"the training window for {feed.times[short.test_from]} has fewer than 3 candles; lengthen `train`"
        )
    return cut


def _test_starts(feed: Feed, origin: int | pd.Timestamp, test: Length | None, folds: int) -> list[int | pd.Timestamp]:
    first = _row(feed, origin)
    if first >= feed.length:
        return []
    if test is None:
        if folds > feed.length - first:
            raise SettingError(f"{folds} folds need more than the {feed.length - first:,} candles left to test")
        return [origin, *(first + np.arange(1, folds) * (feed.length - first) // folds).tolist()]
    stride, marks = _Stride("test", test, feed), {first: origin}
    for step in range(1, 10 * MOST_FOLDS):
        if (row := _row(feed, mark := stride.move(origin, step))) >= feed.length:
            return list(marks.values())
        marks[row] = mark  # in place of a window without candles
        if len(marks) > MOST_FOLDS:
            break
    count = step * (feed.length - first) // max(row - first, 1)
    raise SettingError(f"test={test!r} makes about {count:,} folds, and the limit is {MOST_FOLDS:,}")

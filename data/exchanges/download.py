"""Downloads, kept on disk so that no span is fetched twice and an interrupted one resumes."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.files import cache_folder, replacing
from tapewalk.common.frames import same_labels
from tapewalk.common.progress import Progress
from tapewalk.common.times import ticks
from tapewalk.data.candles import as_candles
from tapewalk.data.checks import FIELDS
from tapewalk.data.date_ranges import Moment, span_of
from tapewalk.data.exchanges.ccxt_client import Exchange, Page
from tapewalk.data.intervals import DAY, MONTH, Interval, format_interval, parse_interval
from tapewalk.data.periods import Periods, periods_of
from tapewalk.data.quality import brief
from tapewalk.data.readers.cleaning import in_order
from tapewalk.data.readers.raw_table import ReadNotes
from tapewalk.data.readers.read import read_candles
from tapewalk.data.resampling import combined
from tapewalk.errors import DataError, SettingError, warn

_WIDTH = 7  # a row is a candle's opening time, its five fields and its length
_LARGE_HOLE = 4  # candles
_LARGEST_MOVE = 1.6  # of the price, over a hole between a file and what extends it
_PAGES_A_PIECE = 20  # the most that a killed process loses
_SETTLING = 3_600_000  # an exchange may still add or amend candles this young, in milliseconds, so they are not kept


def download_candles(
    exchange: Any,
    symbol: str,
    interval: Interval,
    start: Moment,
    end: Moment | None = None,
    *,
    progress: bool = True,
) -> pd.DataFrame:
    """An exchange's finished candles that open from `start` to `end` (a date includes its day; by default, now).

    `exchange` is a ccxt id such as "coinbaseexchange", or a ccxt client. Progress goes to standard error.
    """
    length = parse_interval(interval)
    first, stop = _finished_span(start, end, length)
    candles = fetched_candles(exchange, symbol, length, first, stop, progress)
    if candles is None:
        raise DataError(
            f"{getattr(exchange, 'id', exchange)} has no {symbol} candles from {brief(first)} to {brief(stop)}"
        )
    if candles.index[0] - first > max(10 * length, DAY):
        warn(f"the exchange's {symbol} candles begin on {brief(candles.index[0])}, not {brief(first)}")
    return candles


def download_to(
    path: str | os.PathLike[str],
    exchange: Any,
    symbol: str,
    interval: Interval,
    start: Moment,
    end: Moment | None = None,
    *,
    progress: bool = True,
) -> pd.DataFrame:
    """Like `download_candles`, into a CSV or Parquet file. One that exists is extended, or else left as it is."""
    path, length = Path(path).expanduser(), parse_interval(interval)
    if not path.name.lower().endswith((".csv", ".csv.gz", ".parquet")):
        raise SettingError(f"{path} must end in .csv, .csv.gz or .parquet")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        candles = download_candles(exchange, symbol, length, start, end, progress=progress)
    else:
        candles = _extended(path, exchange, symbol, length, _finished_span(start, end, length), progress)
    try:
        with replacing(path.resolve()) as draft:
            if path.suffix.lower() == ".parquet":
                candles.to_parquet(draft)
            else:
                stamps = np.datetime_as_string(ticks(candles.index).view("M8[us]"), unit="s", timezone="UTC")
                candles.set_axis(pd.Index(stamps, name="time")).to_csv(draft)
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror or error}") from None
    return candles


def _extended(
    path: Path,
    exchange: Any,
    symbol: str,
    length: pd.Timedelta,
    span: tuple[pd.Timestamp, pd.Timestamp],
    progress: bool,
) -> pd.DataFrame:
    advice = f"{path} is left as it is; download to another file"
    old = read_candles(path)
    stored = pd.read_parquet(path).reset_index() if path.suffix.lower() == ".parquet" else pd.read_csv(path, nrows=0)
    if stored.columns.tolist() != ["time", *FIELDS]:
        raise DataError(f"a download has just the columns time, {', '.join(FIELDS)}. {advice}")
    old = old.tz_convert("UTC")
    periods = _periods(pd.DatetimeIndex(old.index), length, length)
    if not same_labels(periods.starts, old.index):
        raise DataError(f"its candles are not {format_interval(length)} ones. {advice}")
    first, stop = span
    if first in old.index:  # skip what the file has without a hole
        row = old.index.searchsorted(first)
        holes = np.flatnonzero(periods.ends[row:-1] != periods.starts[row + 1 :])
        first = periods.starts[row + holes[0] if holes.size else -1]
    # Its last candle is always fetched too, to tell whether the file is of this market.
    spans = [(first, stop), (periods.starts[-1], periods.ends[-1])]
    fetched = [fetched_candles(exchange, symbol, length, *own, progress) for own in spans if own[0] < own[1]]
    new = [own for own in fetched if own is not None]
    if new and not any(own.index.isin(old.index).any() for own in new):
        _check_unconfirmed(old, pd.concat(new), symbol, advice)
    joined = pd.concat([old, *new])
    try:
        candles = in_order(joined, lambda row: "the file's" if row < len(old) else "the exchange's", ReadNotes())
    except DataError as error:
        raise DataError(f"{error}. {advice}") from None
    for row in (candles.index.searchsorted(old.index[0]), candles.index.searchsorted(old.index[-1]) + 1):
        if 0 < row < len(candles) and candles.index[row] - candles.index[row - 1] > _LARGE_HOLE * length:
            after, before = map(brief, candles.index[row - 1 : row + 1])
            warn(f"{path} now has a hole: no candle between {after} and {before}")
    candles.attrs["name"] = symbol
    return candles


def _check_unconfirmed(old: pd.DataFrame, new: pd.DataFrame, symbol: str, advice: str) -> None:
    """Where the exchange no longer serves a file's candles, only their prices tell whether it is of this market."""
    is_later = new.index[-1] > old.index[-1]
    theirs = new["open"][new.index > old.index[-1]].iloc[0] if is_later else new["close"].iloc[-1]
    ours = old["close"].iloc[-1] if is_later else old["open"].iloc[0]
    doubt = f"the exchange has none of the file's candles, so nothing confirms that the file is of {symbol}"
    if not 1 / _LARGEST_MOVE < theirs / ours < _LARGEST_MOVE:
        raise DataError(f"{doubt}, and its price of {ours:.6g} is unlike the exchange's {theirs:.6g}. {advice}")
    warn(doubt)


def _finished_span(start: Moment, end: Moment | None, length: pd.Timedelta) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The opening of the first candle asked for, and the end of the last that has finished."""
    now = _now()
    first, stop = span_of(start, end, "UTC")
    if first is None:
        raise SettingError("a download needs the time to start from")

    def period(time: pd.Timestamp) -> Any:
        return periods_of(pd.DatetimeIndex([time]).tz_convert("UTC").as_unit("us"), length)

    instant = pd.Timedelta(1, "us")
    first, stop = period(first - instant).ends[0], min(period((stop or now) - instant).ends[0], period(now).starts[0])
    if first >= stop:
        raise SettingError(f"no {format_interval(length)} candle from {start} to {end or 'now'} has finished")
    return first, stop


def fetched_candles(
    exchange: Any, symbol: str, length: pd.Timedelta, first: pd.Timestamp, stop: pd.Timestamp, progress: bool
) -> pd.DataFrame | None:
    """The finished candles of a span, from the cache where it has them."""
    start, end = int(first.timestamp() * 1000), int(stop.timestamp() * 1000)
    title = f"{getattr(exchange, 'id', exchange)} {symbol} {format_interval(length)}"
    source = Exchange(exchange, symbol)
    cache = _Cache(title, source.settings)
    found = cache.read(start, end)
    if spans := cache.missing(start, end):
        with Progress(title, sum(stop - start for start, stop in spans), progress, as_share=True) as bar:
            for span in spans:
                found += _fetch(source.pages(*span, part_of(length), bar.say), span[0], cache, bar.advance)
    rows = np.concatenate([np.zeros((0, _WIDTH)), *found])
    rows = rows[(rows[:, 0] >= start) & (rows[:, 0] < end)]
    if not len(rows):
        return None
    candles, periods = candles_from(rows, length, title)
    candles = candles[periods.ends <= _now()]
    candles.attrs["name"] = symbol
    return candles if len(candles) else None


def part_of(length: pd.Timedelta) -> int:
    """The milliseconds into which an exchange's own candles must fit, to make candles of this length."""
    return (length if length % MONTH else DAY) // pd.Timedelta(1, "ms")


def rows_of(page: Page) -> Floats:
    return np.array([[*row, page.step] for row in page.rows], dtype=np.float64).reshape(-1, _WIDTH)


def candles_from(rows: Floats, length: pd.Timedelta, title: str) -> tuple[pd.DataFrame, Periods]:
    """Candles of a length, finished or not, from an exchange's rows."""
    times = pd.DatetimeIndex(rows[:, 0].astype(np.int64).view("M8[ms]"), tz="UTC", name="time").as_unit("us")
    try:
        candles = as_candles(pd.DataFrame(rows[:, 1:6], index=times, columns=list(FIELDS)))
    except DataError as error:
        raise DataError(f"{title}: {error}") from None
    periods = _periods(pd.DatetimeIndex(candles.index), length, pd.Timedelta(rows[0, 6], "ms"))
    return combined(candles, periods), periods


def _periods(times: pd.DatetimeIndex, length: pd.Timedelta, step: pd.Timedelta) -> Periods:
    """Periods of candles that last `step`, opening when those do: some exchanges' days begin at 16:00 UTC."""
    offset = pd.Timedelta(int(ticks(times)[0] % (min(step, DAY) // pd.Timedelta(1, times.unit))), times.unit)
    offset = offset.as_unit(times.unit)
    first_rows, starts, ends = periods_of(times - offset, length)
    return Periods(first_rows, starts + offset, ends + offset)


def _fetch(pages: Iterator[Page], start: int, cache: "_Cache", advance: Callable[[int], None]) -> list[Floats]:
    found: list[Floats] = []
    reached, saved = start, 0
    try:
        for page in pages:
            found.append(rows_of(page))
            advance(page.reached - reached)
            reached = page.reached
            if len(found) - saved == _PAGES_A_PIECE:
                cache.write(start, reached, found[saved:])
                start, saved = reached, len(found)
    finally:
        cache.write(start, reached, found[saved:])
    return found


class _Cache:
    """A folder of pieces, each written once and named after the span that it holds all candles of."""

    def __init__(self, title: str, settings: str) -> None:
        digest = hashlib.sha256((title + settings).encode()).hexdigest()
        name = f"{re.sub(r'[^A-Za-z0-9]+', '-', title)[:80]}-{digest[:8]}"
        self._folder = cache_folder() / "downloads" / "2" / name
        self._spans: list[tuple[int, int]] = []

    def read(self, start: int, end: int) -> list[Floats]:
        found = []
        for path in self._folder.glob("[0-9]*_[0-9]*.npz"):
            # A damaged piece fails its checksum, and is fetched again.
            with contextlib.suppress(Exception):
                first, stop = map(int, path.stem.split("_"))
                if first < end and start < stop:
                    with path.open("rb") as file:
                        found.append(np.load(file)["rows"].reshape(-1, _WIDTH))
                    self._spans.append((first, stop))
        return found

    def missing(self, start: int, end: int) -> list[tuple[int, int]]:
        """The spans that `read` found no piece for."""
        spans = []
        for first, stop in [*sorted(self._spans), (end, end)]:
            if start < first:
                spans.append((start, first))
            start = max(start, stop)
        return spans

    def write(self, start: int, end: int, pages: list[Floats]) -> None:
        rows = np.concatenate([np.zeros((0, _WIDTH)), *pages])
        settled = int(_now().timestamp() * 1000) - _SETTLING
        if end > settled:  # stop at a candle's opening, where the next download can begin
            end = int(rows[rows[:, 0] <= settled, 0].max(initial=start))
        end = int(rows[rows[:, 0] + rows[:, 6] > settled, 0].min(initial=end))
        if start < end:
            with contextlib.suppress(OSError), replacing(self._folder / f"{start}_{end}.npz") as draft:
                np.savez_compressed(draft, rows=rows[rows[:, 0] < end])


def _now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")

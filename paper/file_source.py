"""Files that something else keeps extending."""

import contextlib
import os
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from tapewalk.data.date_ranges import closed_by
from tapewalk.data.intervals import DAY, interval_of
from tapewalk.data.readers.formats.files import find_files, stem
from tapewalk.data.sessions import schedule, trading_days
from tapewalk.errors import DataError
from tapewalk.paper.reading import Reading
from tapewalk.specs.data_section import DataSpec

_OF_LINES = (".csv", ".tsv", ".txt", ".dat", ".jsonl", ".ndjson")
_RECENT = 1000  # candles, which tell their interval
_TAIL, _OVERLAP = 1 << 15, 50  # the bytes that are read again of a file that has only grown, and the candles


class FileSource:
    """A file, or a glob of pieces or of assets. `section` has absolute paths."""

    def __init__(self, section: DataSpec, name: str = "") -> None:
        self._section, self._name = section, name
        self._key = "path" if section.assets is None else "assets"
        self._pattern = str(getattr(section, self._key))
        self._seen: list[tuple[Path, int, int]] = []
        self._content = (0, 0)  # the size and the checksum of a lone file, as it was last read
        self._may_be_finer = section.interval is not None

    def read(self, last: pd.Timestamp | None) -> Reading:
        try:
            stats = {file: file.stat() for file in find_files(self._pattern)}
            seen = [(file, stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()]
            if seen != self._seen:
                written = {file: pd.Timestamp(time, tz="UTC").floor("us") for file, time, _ in seen}
                self._reading, self._seen = self._read_anew(written, last), seen
        except OSError as error:
            raise DataError(f"cannot read {self._pattern}: {error.strerror or error}") from None
        return self._reading._replace(now=pd.Timestamp.now("UTC"))

    def _read_anew(self, written: Mapping[Path, pd.Timestamp], last: pd.Timestamp | None) -> Reading:
        contents = {file: _whole_lines(file) for file in written}
        (file, content), (size, checksum) = next(iter(contents.items())), self._content
        start = zlib.crc32(memoryview(content)[:size])
        reading = None
        if len(contents) == 1 and file.suffix.lower() in _OF_LINES and size > _TAIL and start == checksum:
            tail = content[: content.find(b"\n") + 1] + content[content.find(b"\n", size - _TAIL) + 1 :]
            with contextlib.suppress(DataError):
                reading = self._continuing(self._read_copies({file: tail}, written), last)
        reading = reading or self._read_copies(contents, written)
        self._content = len(content), zlib.crc32(memoryview(content)[size:], start) if size <= len(content) else -1
        return reading

    def _continuing(self, tail: Reading, last: pd.Timestamp | None) -> Reading | None:
        """The reading of a file's heading and last lines, if it gives the known candles just as the whole file did."""
        closed = {}
        for name, before in self._reading.closed.items():
            known = before.iloc[-_OVERLAP:]
            if name not in tail.closed or last is None or last < known.index[0]:
                return None
            closed[name] = tail.closed[name].iloc[tail.closed[name].index.searchsorted(known.index[0]) :]
            if not closed[name].iloc[: len(known)].equals(known):
                return None
        return tail._replace(closed=closed) if closed else None

    def _read_copies(self, contents: Mapping[Path, bytes], written: Mapping[Path, pd.Timestamp]) -> Reading:
        """A copy cannot grow while it is read."""
        with tempfile.TemporaryDirectory(prefix="tapewalk-") as folder:

            def copy_of(path: Path) -> Path:
                return Path(folder, *path.parts[1:])

            for file, content in contents.items():
                copy_of(file).parent.mkdir(parents=True, exist_ok=True)
                copy_of(file).write_bytes(content)
            section = self._section.model_copy(update={self._key: str(copy_of(Path(self._pattern)))})
            try:
                return self._read(section, written)
            except DataError as error:
                raise DataError(str(error).replace(os.path.join(folder, ""), Path(self._pattern).anchor)) from None

    def _read(self, section: DataSpec, written: Mapping[Path, pd.Timestamp]) -> Reading:
        frames, newest = self._load(section), max(written.values())
        by_name, reaches = {stem(file): time for file, time in written.items()}, self._reaches(section, frames)
        closed, forming = {}, {}
        for name, candles in frames.items():
            times = pd.DatetimeIndex(candles.index)
            known = min(by_name.get(name, newest), reaches.get(name, newest))
            if not _has_closed(times[-_RECENT:], known, section.calendar):
                candles, forming[name] = candles.iloc[:-1], times[-1]
            if len(candles):
                closed[name] = candles
        return Reading(closed, forming, newest, newest, None)

    def _load(self, section: DataSpec) -> dict[str, pd.DataFrame]:
        found = section.load(Path())
        return found if isinstance(found, dict) else {self._name: found}

    def _reaches(self, section: DataSpec, frames: Mapping[str, pd.DataFrame]) -> dict[str, pd.Timestamp]:
        """Where `interval` makes the candles of shorter ones or of trades, the time up to which those go."""
        if not self._may_be_finer:
            return {}
        try:
            finer = self._load(section.model_copy(update={"interval": None, "extra": []}))
            reaches = {
                name: own.index[-1] + interval_of(own.index)
                for name, own in finer.items()
                if not own.index.equals(frames[name].index)
            }
        except DataError:  # trades: only a later one shows that a candle is over
            return {name: own.index[-1] for name, own in frames.items()}
        self._may_be_finer = bool(reaches)
        return reaches


def _whole_lines(file: Path) -> bytes:
    """Without a last line that is half written."""
    content = file.read_bytes()
    end = content.rfind(b"\n") + 1 if file.suffix.lower() in _OF_LINES else 0
    return content[: end + content.startswith(b"\xff\xfe")] if end else content  # UTF-16 has a byte more


def _has_closed(times: pd.DatetimeIndex, moment: pd.Timestamp, calendar: str | None) -> bool:
    """Whether the last candle had. A row that was written before then shows it as it was forming."""
    if len(times) < 2:
        return False
    if calendar is not None and interval_of(times) <= DAY:
        sessions, day = schedule(calendar, times), pd.Timestamp(int(trading_days(times, calendar)[-1]), unit="D")
        if any(times[-1] < close <= moment for close in sessions.closes[sessions.days == day]):
            return True
    return closed_by(times, moment) == len(times)

"""Keeping a sweep's finished trials on disk, so that a killed or interrupted one goes on where it stopped."""

import base64
import contextlib
import functools
import importlib.util
import json
import os
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tapewalk.common.files import cache_folder, file_digest
from tapewalk.common.user_code import library_folders

VERSION = 1
_KEPT_SECONDS = 30 * 86_400
_SUFFIX = ".trials"
_watchers: dict[int, tuple[set[str], set[str]]] = {}


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watchers and not isinstance(arguments[0], int):
        with contextlib.suppress(OSError, TypeError, ValueError):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            for read, written in list(_watchers.values()):
                (written if arguments[2] & (os.O_WRONLY | os.O_CREAT) else read).add(path)


@functools.cache
def _listen() -> None:
    """Python has no other way to report every file that is opened, and none to remove this one. Idle, it returns."""
    sys.addaudithook(_on_event)


@contextlib.contextmanager
def files_read() -> Iterator[list[str]]:
    """Yields a list that, after the block, has the user's files that it read and did not write."""
    _listen()
    watcher: tuple[set[str], set[str]] = (set(), set())
    found: list[str] = []
    _watchers[id(watcher)] = watcher
    try:
        yield found
    finally:
        del _watchers[id(watcher)]
    read, written = watcher
    if read:
        ours = (*library_folders(), os.path.join(cache_folder().absolute(), ""), "/proc/", "/sys/", "/dev/")
        found += [_source(path) for path in read - written if not path.startswith(ours)]


def _source(path: str) -> str:
    try:
        return importlib.util.source_from_cache(path)
    except ValueError:
        return path


class CheckpointStore:
    """A file that grows by a line for each batch of trials. `key` stands for the code, candles, settings and grid.

    A line has a checksum, so one that a kill cut short is passed over.
    """

    def __init__(self, folder: Path, key: str) -> None:
        self.path = folder / f"sweep-{VERSION}-{key}{_SUFFIX}"
        self.trouble = ""  # why it cannot be written
        self._files: dict[str, str] = {}
        self._places: dict[str, list[int]] = {}  # by stage, where its lines begin
        with contextlib.suppress(OSError):
            for old in folder.glob(f"sweep-*{_SUFFIX}"):
                if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    old.unlink()
        with contextlib.suppress(OSError):
            with self.path.open("rb") as file:
                is_current = self._survey(file)
            if not is_current:  # only now, as Windows deletes no open file
                self.clear()

    def _survey(self, lines: Iterable[bytes]) -> bool:
        """Says whether the files that the trials read are as they were."""
        place = 0
        for line in lines:
            if entry := _parsed(line):
                self._places.setdefault(entry["stage"], []).append(place)
                if any(file_digest(name) != then for name, then in entry["files"].items()):
                    return False
                self._files |= entry["files"]
            place += len(line)
        return True

    def load(self, stage: str, kind: np.dtype[Any]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """What an earlier run finished: batches of rows, and their records."""
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            for place in self._places.get(stage, ()):
                file.seek(place)
                if (entry := _parsed(file.readline())) and entry["stage"] == stage:
                    yield np.array(entry["rows"], int), np.frombuffer(base64.b64decode(entry["records"]), kind)

    def add(self, stage: str, rows: np.ndarray, records: np.ndarray, files: Iterable[str]) -> None:
        """`files` are those that the trials read. If one changes, the checkpoint is void."""
        new = {name: file_digest(name) for name in files if name not in self._files}
        self._files |= new
        text = base64.b64encode(records.tobytes()).decode()
        entry = json.dumps({"stage": stage, "rows": rows.tolist(), "records": text, "files": new}).encode()
        try:
            if not self.trouble:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self.path.open("ab", buffering=0) as file:
                    file.write(b"\n%08x %s\n" % (zlib.crc32(entry), entry))
        except OSError as error:
            self.trouble = f"{self.path.parent}: {error.strerror}"

    def clear(self) -> None:
        self._files, self._places = {}, {}
        with contextlib.suppress(OSError):
            self.path.unlink()


def _parsed(line: bytes) -> Any:
    entry = line[9:].rstrip()
    return json.loads(entry) if entry and line[:8] == b"%08x" % zlib.crc32(entry) else None

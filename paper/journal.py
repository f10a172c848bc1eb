"""The journal: one SQLite file, to which each close is added whole or not at all."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.errors import TapewalkError

FILE, LOCK = "journal.sqlite", "journal.lock"
VERSION = 1
_APPLICATION = int.from_bytes(b"Tape")
_TABLES = (
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "blocks (name TEXT NOT NULL, number INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (name, number))",
    "decisions (id INTEGER PRIMARY KEY, strategy TEXT NOT NULL, time TEXT NOT NULL, line TEXT NOT NULL)",
    "revisions (time TEXT, asset TEXT, field TEXT, kept REAL, seen REAL, seen_at TEXT, "
    "UNIQUE (time, asset, field, seen))",
)
_SMALL_BLOCK, _LARGEST_BLOCK = 4096, 1 << 24  # bytes; a small one is extended, so that opening reads few
_BATCH = 1000


class JournalError(TapewalkError):
    """A journal is in use, belongs to another spec, or cannot be read or written."""


class Journal:
    """Holds its folder's lock until it is closed, or its process ends."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        with self._explained(), contextlib.ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            # A file of its own, so that others can read the journal meanwhile.
            lock = stack.enter_context(contextlib.closing(_connect(folder / LOCK, timeout=0)))
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
            self._db = stack.enter_context(contextlib.closing(_connect(self.path, timeout=10)))
            self._open()
            self._connections = stack.pop_all()

    def _open(self) -> None:
        application, version = (self._one(f"PRAGMA {name}") for name in ("application_id", "user_version"))
        is_new = not self._one("SELECT count(*) FROM sqlite_master")
        if not is_new and application != _APPLICATION:
            raise JournalError(f"{self.path} is not a Tapewalk journal; choose another folder")
        if version > VERSION:
            raise JournalError(f"{self.path} was written by a later Tapewalk (format {version}); upgrade it")
        self._db.execute("PRAGMA journal_mode = WAL")
        if is_new:
            with self.transaction():
                for table in _TABLES:
                    self._db.execute(f"CREATE TABLE {table}")
                self._db.execute(f"PRAGMA application_id = {_APPLICATION}")
                self._db.execute(f"PRAGMA user_version = {VERSION}")

    def close(self) -> None:
        self._connections.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JournalError(f"cannot keep a journal in {self.path.parent}: {error.strerror or error}") from None
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise JournalError(f"another process is using the journal in {self.path.parent}") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise JournalError(f"{self.path} is damaged ({error}); restore a copy, or start anew") from None
            mend = "; free some space and run again" if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) else ""
            raise JournalError(f"cannot write {self.path}: {error}. What it holds is intact{mend}") from None

    @contextlib.contextmanager
    def transaction(self, is_durable: bool = True) -> Iterator[None]:
        """All that is written within, or none. It outlasts a kill; if `is_durable`, a loss of power too."""
        self._execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
        self._execute("BEGIN IMMEDIATE")
        try:
            yield
            self._execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self._execute("ROLLBACK")

    def _execute(self, sql: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._db.execute(sql, values).fetchall()

    def _one(self, sql: str, *values: Any) -> Any:
        rows = self._execute(sql, *values)
        return rows[0][0] if rows else None

    def fact(self, name: str, default: Any = None) -> Any:
        text = self._one("SELECT value FROM facts WHERE name = ?", name)
        return default if text is None else json.loads(text)

    def set_fact(self, name: str, value: Any) -> None:
        self._execute("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def content(self, name: str) -> bytes:
        return b"".join(row[0] for row in self._execute("SELECT data FROM blocks WHERE name = ? ORDER BY number", name))

    def extend(self, name: str, content: bytes) -> None:
        last = "SELECT number, length(data) FROM blocks WHERE name = ? ORDER BY number DESC LIMIT 1"
        number, size = next(iter(self._execute(last, name)), (-1, _SMALL_BLOCK))
        if size < _SMALL_BLOCK:
            content = self._one("SELECT data FROM blocks WHERE name = ? AND number = ?", name, number) + content
        for place, start in enumerate(range(0, len(content), _LARGEST_BLOCK), number + (size >= _SMALL_BLOCK)):
            self._execute("REPLACE INTO blocks VALUES (?, ?, ?)", name, place, content[start : start + _LARGEST_BLOCK])

    def rows(self, name: str, width: int) -> Floats:
        return np.frombuffer(self.content(name), "<f8").reshape(-1, width)

    def add_rows(self, name: str, rows: Floats) -> None:
        self.extend(name, rows.astype("<f8", copy=False).tobytes())

    def add_decisions(self, decisions: Iterable[tuple[str, str, str]]) -> None:
        """Each is a strategy's name, a candle's time and a JSON line."""
        with self._explained():
            self._db.executemany("INSERT INTO decisions (strategy, time, line) VALUES (?, ?, ?)", decisions)

    def decisions(self, after: int = 0) -> Iterator[tuple[int, str]]:
        """Their numbers, which count from 1, and their lines."""
        while batch := self._execute("SELECT id, line FROM decisions WHERE id > ? ORDER BY id LIMIT ?", after, _BATCH):
            yield from batch
            after = batch[-1][0]

    @property
    def decision_count(self) -> int:
        return self._one("SELECT max(id) FROM decisions") or 0

    def add_revision(self, revision: Sequence[Any], seen_at: str) -> bool:
        """Says whether it is news."""
        self._execute("INSERT OR IGNORE INTO revisions VALUES (?, ?, ?, ?, ?, ?)", *revision, seen_at)
        return bool(self._one("SELECT changes()"))

    def revisions(self) -> list[tuple[Any, ...]]:
        return self._execute("SELECT * FROM revisions ORDER BY rowid")


def _connect(path: Path, timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)

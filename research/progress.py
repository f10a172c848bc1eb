"""A progress bar on standard error, which appears only if the work takes a while."""

import sys
import time
from typing import Any

_PATIENCE = 0.5  # seconds


class Progress:
    """`wanted=None` shows it in a terminal or a notebook."""

    def __init__(self, title: str, total: int, wanted: bool | None) -> None:
        self._title, self._total, self._done = title, total, 0
        self._is_live = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._due = (
            time.monotonic() + (0 if wanted else _PATIENCE) if wanted or (wanted is None and self._is_live) else None
        )
        self._bar: Any = None

    def advance(self, count: int) -> None:
        self._done += count
        if self._bar is None and self._due is not None and time.monotonic() >= self._due:
            self._start()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done)

    def _start(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True, force_jupyter=False, force_terminal=self._is_live or None),
            transient=self._is_live,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._bar.add_task(self._title, total=self._total, completed=self._done)
        self._bar.start()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

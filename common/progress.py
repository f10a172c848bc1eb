"""A progress bar on standard error."""

import sys
import time
from typing import Any, Self

_PATIENCE = 0.5  # seconds


class Progress:
    """`wanted=None` shows it in a terminal or a notebook, if the work takes a while. Elsewhere it is drawn at the end.

    `as_share` writes a percentage, for amounts that mean nothing to a reader.
    """

    def __init__(self, title: str, total: int, wanted: bool | None, *, done: int = 0, as_share: bool = False) -> None:
        self._title, self._total, self._done, self._as_share = title, total, done, as_share
        self._is_live = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        is_shown = self._is_live if wanted is None else wanted
        self._due = time.monotonic() + (0 if wanted else _PATIENCE) if is_shown else None
        self._bar: Any = None

    def __enter__(self) -> Self:
        self.advance(0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, count: int) -> None:
        self._done += count
        if self._bar is None and self._due is not None and time.monotonic() >= self._due:
            self._start()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done)

    def say(self, line: str) -> None:
        """Print a line above the bar, if that is shown."""
        if self._bar is not None:
            self._bar.console.print(line, markup=False, highlight=False)

    def _start(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn()
            if self._as_share
            else progress.TextColumn("{task.completed:,}/{task.total:,}"),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=console.Console(stderr=True, force_jupyter=False, force_terminal=self._is_live or None),
            transient=self._is_live,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._bar.add_task(self._title, total=self._total, completed=self._done)
        self._bar.start()

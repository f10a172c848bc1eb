"""Playing compiled hooks, of one run or of several together.

A run is Python that sets it up, the compiled loop, and Python that reads it. Written as a generator that yields the
run for the middle part, several can take each part together: Python then finds its code still in the processor's
cache, and a thread lets go of the GIL once for all their loops.
"""

import contextlib
import threading
import time
from collections.abc import Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from tapewalk.engine.core import loop
from tapewalk.engine.core.loop import Turn, Turns
from tapewalk.engine.run import Run
from tapewalk.jit.structs import address_of, allocate, entry_point

T = TypeVar("T")
# It yields a run whose compiled hooks are set, and the row before which to stop. A hook's error is thrown into it.
Task: TypeAlias = Generator[tuple[Run, int], None, T]

# Compiled hooks run in chunks, between which Python sees Ctrl-C. Chunks grow while they take less than the time given.
_FIRST_CHUNK, _LARGEST_CHUNK, _CHUNK_SECONDS = 64, 32_768, 0.01
_THREAD_CHUNK = 1 << 20  # only the main thread gets Ctrl-C, and the others do well to stay away from the GIL


def finish(task: Task[T]) -> T:
    return finish_all([task])[0]


def finish_all(tasks: Sequence[Task[T]]) -> list[T]:
    """What each task returns. An error that one of them raises ends all."""
    results: list[Any] = [None] * len(tasks)
    errors: dict[int, Exception] = {}
    waiting = dict.fromkeys(range(len(tasks)))
    try:
        while waiting:
            turns = {}
            for place in waiting:
                try:
                    turns[place] = tasks[place].throw(errors[place]) if place in errors else next(tasks[place])
                except StopIteration as end:
                    results[place] = end.value
            waiting, errors = dict.fromkeys(turns), _play(turns)
    finally:
        for place in waiting:
            with contextlib.suppress(Exception):
                tasks[place].close()
    return results


def _play(turns: dict[int, tuple[Run, int]]) -> dict[int, Exception]:
    """Bring each run to its row. Returns the errors of those that did not get there."""
    errors: dict[int, Exception] = {}
    is_main = threading.current_thread() is threading.main_thread()
    chunk, largest = (_FIRST_CHUNK, _LARGEST_CHUNK) if is_main else (_THREAD_CHUNK, _THREAD_CHUNK)
    while turns := {place: turn for place, turn in turns.items() if turn[0].state.now < turn[1]}:
        began = time.perf_counter()
        if failure := _advance([*turns.values()], chunk):
            place = [*turns][failure[0]]
            errors[place] = failure[1]
            del turns[place]
        quick = time.perf_counter() - began < _CHUNK_SECONDS
        chunk = min(chunk * 8, largest) if quick or not is_main else max(chunk // 2, 1)
    return errors


def _advance(turns: list[tuple[Run, int]], rows: int) -> tuple[int, Exception] | None:
    """Play each run for so many more rows, or stop at the first that raises, and say which."""
    group = None
    try:
        if len(turns) == 1:
            ((run, until),) = turns
            run.advance(min(run.state.now + rows, until))
            return None
        group, items = Turns(), allocate(Turn, len(turns))
        group.all.address, group.all.count = address_of(items), len(turns)
        for item, (run, until) in zip(items, turns, strict=True):
            item.state.address, item.until = address_of(run.state), min(run.state.now + rows, until)
        entry_point(loop.advance_all, Turns)(address_of(group))
    except Exception as error:
        return 0 if group is None else group.playing, error
    return None

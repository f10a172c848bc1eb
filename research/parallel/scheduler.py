"""Sharing work out: choosing between threads and processes, sizing batches, and outliving a worker's death."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Literal

import numpy as np

from tapewalk.common.validation import check_choice, is_whole
from tapewalk.errors import SettingError
from tapewalk.research.parallel.pools import Processes, SerialPool, Threads, cores
from tapewalk.research.parallel.serialization import CannotShipError

Kind = Literal["threads", "processes"] | None
LOST = "its worker died each time that it ran; it may have run out of memory"

_BATCH_SECONDS, _REMOTE_BATCH_SECONDS, _LARGEST_BATCH = 0.15, 0.25, 1024
_FEWEST_CELLS_FOR_THREADS = 20_000  # below this a trial is mostly Python, and threads only fight for the GIL
# Each process takes seconds to start and an interpreter's memory, so they must promise to save this many seconds.
_WORTH_PROCESSES, _WORTH_LEAVING_THREADS = 3.0, 15.0
_TRIAL_PERIOD = 2.0  # seconds, after which threads are judged by how many cores they kept busy
_RETRIES = 2  # of a single trial whose worker died


class Scheduler:
    """Runs a job's tasks. Work starts in this thread, and moves to a pool once the first tasks show which suits it."""

    def __init__(
        self, job: Any, code: Any, workers: int | None, kind: Kind, client: Any, notify: Callable[[str], None]
    ) -> None:
        if workers is not None and not is_whole(workers, 1, 1024):
            raise SettingError(f"workers must be a whole number from 1 to 1024, or None for all cores, not {workers!r}")
        check_choice("pool", kind, ("threads", "processes", None))
        self._job, self._code, self._kind, self._client, self._notify = job, code, kind, client, notify
        self._workers, self._count_is_given = int(workers or cores()), workers is not None
        self._serial = self._pool = SerialPool(job)
        self._cleanup = contextlib.ExitStack()
        self._pace: float | None = None  # seconds for one item
        self._warm = False
        self._mark: tuple[float, float, int] | None = None  # the clock, the CPU time and `left`, when threads began
        self.left = 0  # items still to come, in this call and later ones

    def __enter__(self) -> "Scheduler":
        with contextlib.ExitStack() as self._cleanup:
            self._cleanup.enter_context(self._job.opened())
            if self._client is not None:
                from tapewalk.research.parallel.dask_pool import Cluster

                self._use(Cluster(self._job, self._code, self._client, self._notify))
            elif self._kind == "processes":
                self._use(Processes(self._job, self._code, self._workers))
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _use(self, pool: SerialPool) -> None:
        self._pool = pool
        self._cleanup.enter_context(pool.cleanup)

    def each(
        self, method: str, rows: np.ndarray, arguments: Callable[[np.ndarray], tuple[Any, ...]], *, alone: bool = False
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Batches of `rows` as they finish, each with the method's answer; None for a row that kills its workers.

        `alone` keeps the work out of threads, as the look-ahead check needs.
        """
        running: dict[Future[Any], tuple[SerialPool, np.ndarray]] = {}
        again: collections.deque[np.ndarray] = collections.deque()
        suspects: list[np.ndarray] = []  # single rows on their last chance, to be run with nothing beside them
        deaths: collections.Counter[int] = collections.Counter()
        while len(rows) or again or running or suspects:
            pool = self._serial if alone and not self._pool.is_remote else self._pool
            while (len(rows) or again) and len(running) < pool.slots():
                size = 0 if again else self._batch_size(pool, len(rows))
                batch, rows = again.popleft() if again else rows[:size], rows[size:]
                running[pool.submit(method, arguments(batch))] = pool, batch
            if not running:
                batch = suspects.pop()
                running[pool.submit(method, arguments(batch))] = pool, batch
            for future in wait(running, 1, FIRST_COMPLETED).done:
                owner, batch = running.pop(future)
                if (reply := owner.collect(future)) is not None:
                    answer, seconds = reply
                    self._learn(seconds / len(answer))
                    rows = np.concatenate([batch[len(answer) :], rows]) if len(answer) < len(batch) else rows
                    yield batch[: len(answer)], answer
                elif len(batch) > 1:
                    again += np.array_split(batch, min(len(batch), 8))
                elif deaths[int(batch[0])] < _RETRIES:
                    deaths[int(batch[0])] += 1
                    (suspects if deaths[int(batch[0])] == _RETRIES else again).append(batch)
                else:
                    yield batch, None
            if self.left > 1:
                self._reconsider(alone)

    def _batch_size(self, pool: SerialPool, waiting: int) -> int:
        if self._pace is None:
            return 1
        seconds = _REMOTE_BATCH_SECONDS if pool.is_remote else _BATCH_SECONDS
        return max(min(int(seconds / self._pace), waiting // (2 * pool.slots()), _LARGEST_BATCH), 1)

    def _learn(self, seconds: float) -> None:
        if self._warm or self._job.fits:  # the first trial mostly compiles, unless it has a model to train
            self._pace = max(seconds, 1e-6)
        self._warm = True

    def _reconsider(self, alone: bool) -> None:
        if self._pool.is_remote or self._workers == 1 or self._job.suits_threads is None:
            return
        if not self._job.suits_threads:
            saving = (self._pace or 0) * self.left * (1 - 1 / self._workers)
            if self._kind is None and (self._count_is_given or saving > _WORTH_PROCESSES):
                self._try_processes()
        elif self._pool is self._serial and (self._kind == "threads" or self._job.cells >= _FEWEST_CELLS_FOR_THREADS):
            self._use(Threads(self._job, self._workers))
        elif alone or self._kind is not None:
            self._mark = None
        elif self._mark is None:
            self._mark = time.perf_counter(), time.process_time(), self.left
        elif (elapsed := time.perf_counter() - self._mark[0]) > _TRIAL_PERIOD:
            busy, done = (time.process_time() - self._mark[1]) / elapsed, max(self._mark[2] - self.left, 1)
            if elapsed / done * self.left * (1 - busy / self._workers) > _WORTH_LEAVING_THREADS:
                self._try_processes()

    def _try_processes(self) -> None:
        self._kind = "processes"
        try:
            self._use(Processes(self._job, self._code, self._workers))
        except CannotShipError as error:
            self._notify(f"This runs in one process, because {error}")

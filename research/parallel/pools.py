"""Where tasks run: in the calling thread, in other threads, or in other processes."""

import contextlib
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from typing import Any

from tapewalk.research.parallel.serialization import Job, answer, packed, perform, receive


class SerialPool:
    """Runs each task at once. The other pools have its interface."""

    is_remote = False

    def __init__(self, job: Job) -> None:
        self.job, self.cleanup = job, contextlib.ExitStack()

    def slots(self) -> int:
        """How many tasks to keep submitted."""
        return 1

    def submit(self, method: str, arguments: Sequence[Any]) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(perform(self.job, method, arguments))
        return future

    def collect(self, future: Future[Any]) -> tuple[Any, float] | None:
        """A finished task's answer and seconds; None if its worker died."""
        return future.result()  # type: ignore[no-any-return]


class Threads(SerialPool):
    def __init__(self, job: Job, count: int) -> None:
        super().__init__(job)
        self._count, self._executor = count, ThreadPoolExecutor(count, "tapewalk")
        self.cleanup.callback(self._executor.shutdown, cancel_futures=True)

    def slots(self) -> int:
        return self._count + 1

    def submit(self, method: str, arguments: Sequence[Any]) -> Future[Any]:
        return self._executor.submit(perform, self.job, method, arguments)


class Remote(SerialPool):
    """A pool whose workers need the job sent to them."""

    is_remote = True

    def __init__(self, job: Job, code: Any) -> None:
        super().__init__(job)
        self.token, self.codec, self.content = self.cleanup.enter_context(packed(job, code))


class Processes(Remote):
    """Fresh interpreters that never import the user's script, so it needs no `if __name__ == "__main__"`.

    Each has an executor of its own, so that a death costs one task and tells which.
    """

    def __init__(self, job: Job, code: Any, count: int) -> None:
        super().__init__(job, code)
        self._count = count
        self._idle: list[Any] = []
        self._busy: dict[Future[Any], Any] = {}
        self.cleanup.callback(self._stop)

    def slots(self) -> int:
        return self._count

    def submit(self, method: str, arguments: Sequence[Any]) -> Future[Any]:
        from loky import ProcessPoolExecutor  # type: ignore[import-untyped,unused-ignore]

        task, start = self.codec.dumps((method, arguments)), (os.getpid(), self.token, self.content)
        while True:
            executor = self._idle.pop() if self._idle else ProcessPoolExecutor(1, initializer=_start, initargs=start)
            with contextlib.suppress(BrokenExecutor):  # it was killed while it waited
                future: Future[Any] = executor.submit(answer, self.token, task)
                self._busy[future] = executor
                return future

    def collect(self, future: Future[Any]) -> tuple[Any, float] | None:
        executor = self._busy.pop(future)
        if isinstance(future.exception(), BrokenExecutor):
            executor.shutdown(kill_workers=True)
            return None
        self._idle.append(executor)
        return self.codec.loads(future.result())  # type: ignore[no-any-return]

    def _stop(self) -> None:
        for executor in self._idle:  # left to end by themselves, they write out what strategies printed
            executor.shutdown(wait=False)
        for executor in self._busy.values():
            executor.shutdown(kill_workers=True)


def _start(parent: int, token: str, content: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    os.dup2(2, 1)  # the parent's standard output may be JSON
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    receive(token, content)


def _exit_with(parent: int) -> None:
    """End with the parent, even if that is killed."""
    if sys.platform == "win32":  # an orphan keeps its parent's id there
        import _winapi

        with contextlib.suppress(OSError):  # it has ended already
            _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE)
    else:
        while os.getppid() == parent:
            time.sleep(0.5)
    os._exit(1)


@functools.cache
def cores() -> int:
    """How many this process may use, within a container's quota too."""
    from loky import cpu_count  # type: ignore[import-untyped,unused-ignore]

    return int(cpu_count())

"""A pool of the workers of a dask.distributed cluster."""

import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from tapewalk.common.version import __version__
from tapewalk.errors import MissingExtraError, SettingError, TapewalkError
from tapewalk.research.parallel.pools import Remote
from tapewalk.research.parallel.serialization import Job, answer, discard, receive

try:
    import distributed
except ImportError:
    raise MissingExtraError("Running on a cluster", "cluster") from None

_CONNECT_SECONDS = 10


class ClusterError(TapewalkError):
    """The cluster cannot be reached, or cannot do the work."""


def _versions() -> str:
    return f"Tapewalk {__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


class _SendJob(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this once to every worker, also to one that joins or restarts later."""

    def __init__(self, token: str, content: bytes) -> None:
        self.name, self.content, self.versions = token, content, _versions()

    def setup(self, worker: Any) -> None:
        if self.versions != _versions():
            raise ClusterError(f"the worker {worker.address} has {_versions()}, and needs {self.versions}")
        receive(self.name, self.content)

    def teardown(self, worker: Any) -> None:
        discard(self.name)


class _RemoveOnDisconnect(distributed.SchedulerPlugin):  # type: ignore[misc]
    """Takes a job off the cluster if its client is killed."""

    def __init__(self, token: str, client: str) -> None:
        self.name, self.client = token, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


class Cluster(Remote):
    def __init__(self, job: Job, code: Any, client: Any, notify: Callable[[str], None]) -> None:
        """`client` is a `distributed.Client`, which is left open, or a scheduler's address."""
        super().__init__(job, code)
        self._threads, self._counted = 0, -1e9
        try:
            self._client = client if isinstance(client, distributed.Client) else self._connect(client)
            self._executor = self._client.get_executor(pure=False)
            self._deliver()
            self.slots()
        except BaseException:
            self.cleanup.close()
            raise
        if not self._threads:
            notify("The cluster has no workers yet; waiting for one.")

    def _connect(self, address: Any) -> Any:
        address = getattr(address, "scheduler_address", address)
        if not isinstance(address, str) or not address.strip():  # with none, Dask would start a cluster of its own
            raise SettingError(f"a cluster is a Dask client, or an address such as tcp://HOST:8786, not {address!r}")
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(f"no Dask scheduler answers at {address}: {error}") from None
        self.cleanup.callback(client.close)
        return client

    def _deliver(self) -> None:
        self.cleanup.callback(self._withdraw)
        try:
            self._client.register_plugin(_RemoveOnDisconnect(self.token, self._client.id))
            self._client.register_plugin(_SendJob(self.token, self.content))
        except ImportError as error:
            raise ClusterError(f"the scheduler and every worker need Tapewalk installed: {error}") from None

    def _withdraw(self) -> None:
        client = self._client
        with contextlib.suppress(Exception):  # the cluster may be gone; if not, its plugin removes what is left
            if client.status == "running":
                self._executor.shutdown(wait=False)
                client.unregister_worker_plugin(self.token)
                client.unregister_scheduler_plugin(self.token)

    def slots(self) -> int:
        if time.monotonic() > self._counted + 1 and self._client.status == "running":
            with contextlib.suppress(OSError):
                self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return 2 * max(self._threads, 1)

    def submit(self, method: str, arguments: Sequence[Any]) -> Future[Any]:
        if self._client.status != "running":
            raise _gone()
        return self._executor.submit(answer, self.token, self.codec.dumps((method, arguments)))  # type: ignore[no-any-return]

    def collect(self, future: Future[Any]) -> tuple[Any, float] | None:
        if future.cancelled():
            raise _gone()
        if isinstance(future.exception(), distributed.KilledWorker):
            return None
        return self.codec.loads(future.result())  # type: ignore[no-any-return]


def _gone() -> ClusterError:
    return ClusterError("the connection to the cluster was lost; run the same again to go on")

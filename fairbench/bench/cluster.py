"""A Dask cluster as a pool of workers. Each job carries its rows, so no filesystem is shared."""

import logging
import pickle
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from fairbench.bench.jobs import Job, Outcome
from fairbench.bench.runs import answer, failures
from fairbench.errors import InputError, first_line
from fairbench.progress import log

CONNECT_SECONDS = 10
ANSWER_SECONDS = 60  # a scheduler that is silent for this long counts as dead
WORKER_SECONDS = 120  # how long to wait while the cluster has no worker
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Cluster:
    """Not joblib's Dask backend, which runs a job here when the cluster has one thread."""

    client: Any
    address: str

    def room(self) -> int:
        deadline, remedy = time.monotonic() + WORKER_SECONDS, f"dask worker {self.address}"
        if not (threads := _threads(self.client)):
            log.warning(f"Waiting for a worker. Start one with: {remedy}")
        while not threads:
            if time.monotonic() > deadline:
                raise InputError(f"it had no worker for {WORKER_SECONDS} s (start one with: {remedy})")
            time.sleep(_POLL_SECONDS)
            threads = _threads(self.client)
        return threads

    def submit(self, job: Job) -> Any:
        return self.client.submit(pickle.loads, pickle.dumps(_Sealed(job)), pure=False)

    def wait(self, futures: Collection[Any]) -> list[Any]:
        # Polling, because waiting on a future never ends once the workers, or the network, have gone.
        time.sleep(_POLL_SECONDS)
        return [future for future in futures if future.done()]

    def outcomes(self, future: Any, job: Job) -> list[Outcome]:
        from distributed import KilledWorker

        with suppress(TimeoutError):  # the result went with its worker, so the step is sent again
            if future.status != "error":
                return list(future.result(timeout=ANSWER_SECONDS))
            error = future.exception(timeout=ANSWER_SECONDS)
            killed = isinstance(error, KilledWorker)
            return failures(job, "it stopped several workers in turn, perhaps for lack of memory" if killed else error)
        return []


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install fairbench with its extra: pip install '.[dask]'.") from error
    with ExitStack() as undo:
        # Dask logs tracebacks through a handler of its own; we say what they mean instead.
        logger = logging.getLogger("distributed")
        undo.callback(setattr, logger, "handlers", logger.handlers)
        logger.handlers = logger.handlers if log.isEnabledFor(logging.DEBUG) else [logging.NullHandler()]
        # Dask warns of large tasks, but rows sent ahead of their task would be lost with a worker.
        undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="distributed")
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, AssertionError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {first_line(error)}.") from error
        try:
            yield Cluster(client, address)
        finally:
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)


def _threads(client: Any) -> int:
    if client.status != "running":
        raise ConnectionError(client.status)
    return sum(client.sync(client.scheduler.ncores, callback_timeout=ANSWER_SECONDS).values())


@dataclass(frozen=True)
class _Sealed:
    """Unpickling this runs the job's next step. The scheduler sees only bytes, so it needs no fairbench."""

    job: Job

    def __reduce__(self) -> tuple[Any, ...]:
        return answer, (self.job,)

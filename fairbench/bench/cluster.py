"""Running jobs on a Dask cluster. Each job carries its rows, so no filesystem is shared."""

import logging
import pickle
import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from fairbench.bench.plan import share_out
from fairbench.bench.runs import Job, Outcome, failures, run_job
from fairbench.errors import InputError, first_line
from fairbench.progress import log

CONNECT_SECONDS = 10
ANSWER_SECONDS = 60  # a scheduler that is silent for this long counts as dead
WORKER_SECONDS = 120  # how long to wait while the cluster has no worker
_POLL_SECONDS, _ASK_SECONDS = 0.05, 1.0


class _Lost(Exception):
    """The cluster can do no more. The message is the reason that the unfinished runs get."""


def on_cluster(jobs: list[Job], address: str) -> Iterator[Outcome]:
    with _connected(address) as client:
        try:
            threads = _wait_for_threads(client, address)
        except _Lost as error:
            raise InputError(f"Cannot use the cluster: {error}.") from None
        waiting = share_out(jobs, threads)
        running: dict[Any, Job] = {}
        asked = time.monotonic()
        try:
            while waiting or running:
                # Polling, because waiting on a future never ends once the workers, or the network, have gone.
                if client.status != "running" or time.monotonic() - asked > _ASK_SECONDS:
                    threads, asked = _wait_for_threads(client, address), time.monotonic()
                while waiting and len(running) < 4 * threads:
                    running[_submit(client, waiting[0], address)] = waiting[0]
                    del waiting[0]
                for future in [each for each in running if each.done()]:
                    if (outcomes := _collect(future, running[future], address)) is not None:
                        del running[future]
                        yield from outcomes
                time.sleep(_POLL_SECONDS)
        except _Lost as error:
            for job in (*running.values(), *waiting):
                yield from failures(job, f"{error}; run the command again to resume")


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install fairbench with its extra: pip install '.[dask]'.") from error
    # Dask logs tracebacks through a handler of its own; we say what they mean instead.
    logger = logging.getLogger("distributed")
    handlers, logger.handlers = logger.handlers, logger.handlers if log.isEnabledFor(logging.DEBUG) else []
    logger.addHandler(silence := logging.NullHandler())
    try:
        with warnings.catch_warnings():
            # Dask warns of large tasks, but rows sent ahead of their task would be lost with a worker.
            warnings.filterwarnings("ignore", module="distributed")
            try:
                client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError, AssertionError) as error:
                raise InputError(f"Cannot reach a Dask scheduler at {address}: {first_line(error)}.") from error
            try:
                yield client
            finally:
                with suppress(OSError):
                    client.close(timeout=CONNECT_SECONDS)
    finally:
        logger.removeHandler(silence)
        logger.handlers = handlers


def _lost(address: str) -> _Lost:
    return _Lost(f"the connection to the scheduler at {address} was lost")


def _wait_for_threads(client: Any, address: str) -> int:
    began, told = time.monotonic(), False
    while not (threads := _threads(client, address)):
        if time.monotonic() - began > WORKER_SECONDS:
            raise _Lost(f"it had no worker for {WORKER_SECONDS} s (start one with: dask worker {address})")
        if not told:
            log.warning(f"Waiting for a worker. Start one with: dask worker {address}")
        told = True
        time.sleep(_ASK_SECONDS)
    return threads


def _threads(client: Any, address: str) -> int:
    try:
        if client.status == "running":
            return sum(client.sync(client.scheduler.ncores, callback_timeout=ANSWER_SECONDS).values())
    except Exception as error:
        raise _lost(address) from error
    raise _lost(address)


def _submit(client: Any, job: Job, address: str) -> Any:
    # Client.submit, because joblib's Dask backend runs here when the cluster has one thread.
    content = pickle.dumps(_Sealed(job))
    try:
        return client.submit(pickle.loads, content, key=f"fairbench-{uuid.uuid4().hex}")
    except Exception as error:
        raise _lost(address) from error


def _collect(future: Any, job: Job, address: str) -> list[Outcome] | None:
    """A finished job's outcomes; None if they went with their worker and are still being made again."""
    from distributed import KilledWorker

    try:
        return list(future.result(timeout=ANSWER_SECONDS))
    except TimeoutError as error:
        return failures(job, error) if future.status == "error" else None
    except KilledWorker:
        return failures(job, "it stopped several workers in turn, perhaps for lack of memory")
    except Exception as error:
        if future.status == "error" and not isinstance(error, CancelledError):
            return failures(job, error)
        raise _lost(address) from error


@dataclass(frozen=True)
class _Sealed:
    """Unpickling this runs the job. The scheduler sees only bytes, so it needs neither fairbench nor torch."""

    job: Job

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_worker, (self.job,)


def _in_worker(job: Job) -> list[Outcome]:
    return list(run_job(job))

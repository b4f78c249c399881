"""A Dask cluster: reaching it, waiting for its workers, and having them call a function."""

import logging
import operator
import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from fairbench.errors import InputError, Unfinished, first_line
from fairbench.progress import log

CONNECT_SECONDS = 10
ANSWER_SECONDS = 60  # a scheduler that is silent for this long counts as dead
WORKER_SECONDS = 120  # how long to wait while the cluster has no worker
POLL_SECONDS = 0.05


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Add it with: pip install dask distributed") from error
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
            raise Unfinished(f"Cannot reach a Dask scheduler at {address}: {first_line(error)}.") from error
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)


def wait_for_threads(client: Any, address: str) -> int:
    """How many threads the workers have, once there are any."""
    deadline, remedy = time.monotonic() + WORKER_SECONDS, f"dask worker {address}"
    if not (threads := _threads(client)):
        log.warning(f"Waiting for a worker. Start one with: {remedy}")
    while not threads:
        if time.monotonic() > deadline:
            raise InputError(f"it had no worker for {WORKER_SECONDS} s (start one with: {remedy})")
        time.sleep(POLL_SECONDS)
        threads = _threads(client)
    return threads


def _threads(client: Any) -> int:
    if client.status != "running":
        raise ConnectionError(client.status)
    return sum(client.sync(client.scheduler.ncores, callback_timeout=ANSWER_SECONDS).values())


def map_on_cluster(address: str, function: Callable, items: Iterable) -> Iterator:
    """`map`, on the workers. Dask repeats the calls of one that dies; if it cannot, that is an error."""
    with connected(address) as client:
        try:
            # The scheduler sees only bytes, so it needs no fairbench.
            calls = client.map(pickle.loads, [pickle.dumps(partial(function, item)) for item in items], pure=False)
            futures = deque(client.map(operator.call, calls))
            while futures:
                # Polling, because waiting on a future never ends once the workers, or the network, have gone.
                while not futures[0].done():
                    wait_for_threads(client, address)
                    time.sleep(POLL_SECONDS)
                yield futures.popleft().result(timeout=ANSWER_SECONDS)
        except Exception as error:
            raise Unfinished(f"The cluster at {address} did not read every part: {first_line(error)}") from error

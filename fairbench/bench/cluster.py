"""Running jobs on a Dask cluster. Each job carries its rows, so no filesystem is shared."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

from fairbench.bench.plan import share_out
from fairbench.bench.runs import Job, Outcome, failures, run_job
from fairbench.errors import InputError, first_line
from fairbench.progress import log

CONNECT_SECONDS, WORKER_SECONDS = 10, 120


def on_cluster(jobs: list[Job], address: str) -> Iterator[Outcome]:
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install fairbench with its extra: pip install '.[dask]'.") from error
    with warnings.catch_warnings():
        # Dask warns of large tasks, but rows sent ahead of their task would be lost with a worker.
        warnings.filterwarnings("ignore", module="distributed")
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {first_line(error)}.") from error
        with client:
            threads = _threads(client, address)
            waiting = iter(share_out(jobs, threads))
            running: dict[Any, Job] = {}
            finished = as_completed(loop=client.loop)

            def submit(count: int) -> None:
                for job in islice(waiting, count):
                    # Client.submit, because joblib's Dask backend runs here when the cluster has one thread.
                    future = client.submit(_in_worker, job, pure=False)
                    running[future] = job
                    finished.add(future)

            submit(max(4 * threads, 16))
            for future in finished:
                job = running.pop(future)
                try:
                    outcomes = future.result()
                except Exception as error:
                    outcomes = failures(job, error)
                yield from outcomes
                if client.status != "running":
                    for job in waiting:
                        yield from failures(job, "the connection to the scheduler was lost")
                submit(1)


def _threads(client: Any, address: str) -> int:
    if not client.nthreads():
        log.warning(f"Waiting for a worker. Start one with: dask worker {address}")
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"No worker joined {address} in {WORKER_SECONDS} s. Run: dask worker {address}") from error
    return max(1, sum(client.nthreads().values()))


def _in_worker(job: Job) -> list[Outcome]:
    return list(run_job(job))

"""Running jobs a step at a time: here, on local processes or on a Dask cluster.

Each job carries its rows, so no filesystem is shared.
"""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from fairbench.bench.cell import Job, Outcome
from fairbench.bench.runs import answer, failures, run_step
from fairbench.bench.sizing import STACK_BYTES, cores, share_out, worker_count
from fairbench.cluster import ANSWER_SECONDS, POLL_SECONDS, connected, wait_for_threads
from fairbench.errors import InputError
from fairbench.progress import log


def on_this_machine(jobs: list[Job], wanted: int | None) -> Iterator[Outcome]:
    """`wanted` is --jobs."""
    count = worker_count(jobs, wanted)
    if count > 1:
        jobs = share_out(jobs, count)
        yield from _on_processes(jobs, count)
    for job in jobs:  # after the processes, only those that they set aside have anything left to do
        while job.wanted:
            for outcome in run_step(job.only(job.wanted)):  # a copy, as the job advances while the step runs
                job.advance(outcome)
                yield outcome


def on_cluster(jobs: list[Job], address: str) -> Iterator[Outcome]:
    """If the cluster is lost on the way, the unfinished runs fail.

    Not joblib's Dask backend, which runs a job here when the cluster has one thread.
    """

    def submit(job: Job) -> Any:
        return client.submit(pickle.loads, pickle.dumps(_Sealed(job)), pure=False)

    def outcomes(future: Any, job: Job) -> list[Outcome]:
        from distributed import KilledWorker

        with suppress(TimeoutError):  # the result went with its worker, so the step is sent again
            if future.status != "error":
                return list(future.result(timeout=ANSWER_SECONDS))
            error = future.exception(timeout=ANSWER_SECONDS)
            killed = isinstance(error, KilledWorker)
            return failures(job, "it stopped several workers in turn, perhaps for lack of memory" if killed else error)
        return []

    shares: list[Job] = []
    with connected(address) as client:
        room = partial(wait_for_threads, client, address)
        try:
            shares = share_out(jobs, room())
            yield from _spread(shares, room, submit, outcomes)
        except Exception as error:
            log.debug("The cluster was lost", exc_info=error)
            lost = error if isinstance(error, InputError) else f"the connection to the scheduler at {address} was lost"
            if not shares:
                raise InputError(f"Cannot use the cluster: {lost}.") from error
            for job in shares:
                yield from failures(job, f"{lost}; run the command again to resume")


def _on_processes(jobs: list[Job], count: int) -> Iterator[Outcome]:
    """An executor for each process, because a worker that dies breaks its whole executor, and so names its job.

    Loky's workers do not import the caller's script, which therefore needs no `if __name__ == "__main__"`.
    """
    from joblib.externals.loky import process_executor

    # scikit-learn's trees would otherwise take every core in every worker.
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, cores() // count))}
    idle: list[Any] = []
    busy: dict[Any, Any] = {}

    def submit(job: Job) -> Any:
        if not idle:
            idle.append(
                process_executor.ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=threads)
            )
            ending.callback(idle[0].shutdown, kill_workers=True)
        future = idle[-1].submit(answer, job)
        busy[future] = idle.pop()
        return future

    def outcomes(future: Any, job: Job) -> list[Outcome] | None:
        executor, error = busy.pop(future), future.exception()
        if not isinstance(error, process_executor.BrokenProcessPool):
            idle.append(executor)
        if error is None:
            return future.result()
        if isinstance(error, process_executor.TerminatedWorkerError):
            return failures(job, "its process died, perhaps for lack of memory; try fewer --jobs")
        # A method that was edited since its import can run only in the caller.
        log.debug("A worker cannot do this job", exc_info=error)
        return None

    with ExitStack() as ending:
        yield from _spread(jobs, lambda: count, submit, outcomes)


def _spread(jobs: list[Job], room: Callable[[], int], submit: Callable, outcomes: Callable) -> Iterator[Outcome]:
    """Each step's outcomes as it ends. Each job advances as it goes, so it holds what is unfinished if this raises.

    There is `room` for some steps at once, and `submit` gives a future for a job's next one. `outcomes` says what a
    future gave for its job, or None to set the job aside.
    """
    waiting, running = list(jobs), dict[Any, Job]()
    ended = SimpleQueue[Any]()
    while waiting or running:
        for _ in range(min(room() - len(running), len(waiting))):
            future = submit(waiting[0])
            future.add_done_callback(ended.put)
            running[future] = waiting.pop(0)
        try:
            # Briefly, because a cluster's future never ends once the workers have gone, and only `room` notices.
            future = ended.get(timeout=POLL_SECONDS)
        except Empty:
            continue
        job = running.pop(future)
        found = outcomes(future, job)
        for outcome in found or ():
            job.advance(outcome)
            yield outcome
        if found is not None and job.wanted:
            waiting.insert(0, job)


def _serve(parent: int) -> None:
    """Start a worker. Its command handles an interrupt, and if killed must not leave it training for nobody."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    from joblib.externals.loky import process_executor

    # Loky restarts a worker that has grown by 300 MB, which would forget the proxies and neighbours of every seed.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2 * STACK_BYTES
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # Windows never changes a parent's id
        threading.Thread(target=end_with_parent, daemon=True).start()


@dataclass(frozen=True)
class _Sealed:
    """Unpickling this runs the job's next step. The scheduler sees only bytes, so it needs no fairbench."""

    job: Job

    def __reduce__(self) -> tuple[Any, ...]:
        return answer, (self.job,)

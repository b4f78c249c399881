"""Running a plan here, on local processes or on a Dask cluster. Workers return records and bytes; only we write."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from fairbench import progress
from fairbench.bench.cell import Cell
from fairbench.bench.jobs import Job, Result, Trained
from fairbench.bench.plan import RunPlan, plan_runs
from fairbench.bench.sizing import check_memory
from fairbench.errors import InputError
from fairbench.options import ExecutionOptions
from fairbench.results.names import counted
from fairbench.results.records import Record
from fairbench.results.store import Store
from fairbench.training.device import check_device_name, find_device


class Execution(ExecutionOptions):
    """Plans and makes runs where its options say."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        where = cls().updated(given)
        if where.jobs is not None and where.jobs < 1 and where.jobs != -1:
            raise InputError(f"--jobs must be 1 or more, or -1 for every core, not {where.jobs}.")
        if where.scheduler and where.jobs not in (None, 1):
            raise InputError("Give --jobs or --scheduler, not both. A cluster's workers set its size.")
        device = check_device_name(where.device)
        # Looking for a GPU loads torch, so "auto" waits until something runs. A cluster's GPUs are not this machine's.
        if device.startswith("cuda") and not where.scheduler:
            find_device(device)
        return where.updated({"device": device})

    @property
    def store(self) -> Store:
        return Store(Path(self.results).expanduser())

    def plan(self, cells: Sequence[Cell], gated: bool = False) -> RunPlan:
        plan = plan_runs(cells, self.store, self.device, self.refresh or gated)
        for job in plan.jobs:
            if job.untrained and not job.cell.refusal and not self.scheduler:  # a cluster's workers check their own
                check_memory(job.cell)
        return plan

    def run(self, plan: RunPlan) -> list[Record]:
        """Make the missing runs, storing each as it ends, and return every cell's records."""
        records, store = dict(plan.stored), self.store
        slots = [cell.slot(seed) for job in plan.jobs for seed, cells in job.wanted.items() for cell in cells]
        for slot in {replace(slot, seed=0) for slot in slots}:
            store.check_writable(slot)
        to_train = sum(len(job.untrained) for job in plan.jobs if not job.cell.refusal)
        progress.log.info(f"{counted(len(records), 'run')} already stored; {counted(to_train, 'model')} to train.")
        with progress.bar("Runs", len(slots)) as advance, closing(self._results(plan.jobs)) as results, _resumable():
            for result in results:
                if isinstance(result, Trained):
                    store.keep_unaudited(result.slot, result.model)
                    continue
                slot, record = result.slot, result.record
                earlier = store.read(slot) if result.model is None else None
                # A failure never takes the place of a finished run, even of a stale one.
                kept = earlier is not None and earlier.status == "ok"
                records[slot] = record if kept else store.write(slot, record, result.model)
                advance(1)
        return [records[cell.slot(seed)] for cell in plan.cells for seed in cell.seeds]

    def _results(self, jobs: list[Job]) -> Generator[Result, None, None]:
        # Imported here, so that a command with nothing to run never loads torch.
        if jobs and self.scheduler:
            from fairbench.bench.cluster import on_cluster

            yield from on_cluster(jobs, self.scheduler)
        elif jobs:
            from fairbench.bench.workers import on_this_machine

            device = str(find_device(self.device if any(job.cell.uses_gpu for job in jobs) else "cpu"))
            yield from on_this_machine([replace(job, device=device) for job in jobs], self.jobs)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        progress.log.warning("Interrupted. Finished runs and trained models are kept; run it again to continue.")
        raise

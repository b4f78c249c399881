"""Finding which runs the store lacks, and making them. Workers return records and bytes; only the command writes."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fairbench.bench.cell import Cell, Job, Outcome
from fairbench.bench.sizing import check_memory
from fairbench.errors import Declined, InputError, NewerFormat
from fairbench.models.fitted import provenance_of
from fairbench.options import ExecutionOptions
from fairbench.progress import bar, log
from fairbench.results import store
from fairbench.results.names import counted
from fairbench.results.records import Fields, Record
from fairbench.training.device import check_device_name, find_device


def where_to_run(given: Fields) -> ExecutionOptions:
    where = ExecutionOptions().updated(given)
    if where.jobs is not None and where.jobs < 1 and where.jobs != -1:
        raise InputError(f"--jobs must be 1 or more, or -1 for every core, not {where.jobs}.")
    if where.scheduler and where.jobs not in (None, 1):
        raise InputError("Give --jobs or --scheduler, not both. A cluster's workers set its size.")
    device = check_device_name(where.device)
    # Looking for a GPU loads torch, so "auto" waits until something runs. A cluster's GPUs are not this machine's.
    if device.startswith("cuda") and not where.scheduler:
        find_device(device)
    return where.updated({"device": device})


class Plan:
    """The runs of some cells: those that are `stored`, by their slots, and the `jobs` that would make the rest.

    A run that other code made is kept, and the user is told. It is made again if the runs are `gated`, or if its
    method is not installed, since that one is still being written.
    """

    def __init__(self, cells: Sequence[Cell], where: ExecutionOptions, gated: bool = False) -> None:
        self.cells = {cell.slot(0): cell for cell in cells}.values()
        self.where = where
        self.stored: dict[Path, Record] = {}
        jobs: dict[tuple[str, str], Job] = {}
        stale = 0
        for cell in self.cells:
            for seed in cell.seeds:
                slot = cell.slot(seed)
                record, models = store.read_run(where.store / slot), store.model_files(where.store / slot)
                # A failed or declined run is tried again: the cause may have gone.
                if record and record.status == "ok":
                    current, fresh = (
                        record.fingerprint == cell.fingerprint,
                        where.refresh or gated or cell.method.is_unlisted,
                    )
                    if (current or not fresh) and _usable(Path(record.model_file or ""), cell, seed, fresh):
                        self.stored[slot] = record
                        stale += not current
                        continue
                    models = [path for path in models if str(path.absolute()) != record.model_file]
                job = jobs.setdefault((cell.dataset.name, cell.model_key), Job({}, {}, where.device, cell.fingerprint))
                job.wanted.setdefault(seed, []).append(cell)
                for path in models:
                    if seed not in job.saved and path.exists() and (content := _usable(path, cell, seed, True)):
                        job.saved[seed] = content
        if stale:
            log.warning(
                f"{stale:,} stored runs were made by another version of the code, and are shown as they are. "
                "A gate, or --refresh, trains them again."
            )
        self.jobs = list(jobs.values())
        for job in self.jobs:
            if job.untrained and not job.cell.refusal and not where.scheduler:  # a cluster's workers check their own
                check_memory(job.cell)

    def rows(self) -> list[Fields]:
        """What `Comparison.plan` says of each cell."""
        return [
            {
                "dataset": cell.dataset.name,
                "sensitive": list(cell.dataset.sensitive),
                "model": cell.settings.model,
                "method": cell.method.name,
                "candidates": len(cell.candidates),
                "options": cell.method.options,
                "stored": (stored := sum(cell.slot(seed) in self.stored for seed in cell.seeds)),
                "missing": len(cell.seeds) - stored,
            }
            for cell in self.cells
        ]

    def run(self) -> list[Record]:
        """Make the missing runs, storing each as it ends, and return every cell's records."""
        records, root = dict(self.stored), self.where.store
        slots = [cell.slot(seed) for cell in self.cells for seed in cell.seeds]
        for folder in {slot.parent for slot in slots if slot not in records}:
            store.check_store(root / folder)
        to_train = sum(len(job.untrained) for job in self.jobs if not job.cell.refusal)
        log.info(f"{counted(len(records), 'run')} already stored; {counted(to_train, 'model')} to train.")
        with bar("Runs", len(slots) - len(records)) as advance, closing(self._outcomes()) as outcomes:
            try:
                for each in outcomes:
                    if each.record:
                        records[each.slot] = store.write_run(root / each.slot, each.record, each.model)
                        advance(1)
                    else:
                        store.keep_unaudited(root / each.slot, each.model)
            except KeyboardInterrupt:
                log.warning("Interrupted. Finished runs and trained models are kept; run it again to continue.")
                raise
        return [records[slot] for slot in slots]

    def _outcomes(self) -> Generator[Outcome, None, None]:
        if not self.jobs:
            return
        from fairbench.bench import workers  # here, so that a command with nothing to run never loads torch

        if self.where.scheduler:
            yield from workers.on_cluster(self.jobs, self.where.scheduler)
        else:
            device = find_device(self.where.device if any(job.cell.uses_gpu for job in self.jobs) else "cpu")
            yield from workers.on_this_machine([replace(job, device=str(device)) for job in self.jobs], self.where.jobs)


def run_cell(cell: Cell, where: ExecutionOptions) -> list[Record]:
    """One cell's records. Alone, a method that declines is bad usage rather than a line in a table."""
    if cell.refusal:
        raise Declined(f"{cell.refusal}.")
    records = Plan([cell], where).run()
    if records[0].status == "declined":
        raise Declined(f"{cell.method.name} declines: {records[0].reason}.")
    return records


def _usable(path: Path, cell: Cell, seed: int, fresh: bool) -> bytes | None:
    """The model file's content, if it is whole and is this cell's model for this seed."""
    try:
        content = path.read_bytes()
        provenance = provenance_of(content, path)
    except NewerFormat:
        raise
    except (InputError, OSError):
        log.warning(f"The model {path} is missing or damaged. Making it again.")
        return None
    if (provenance.model_key, provenance.seed) != (cell.model_key, seed):
        log.warning(f"The model {path} is damaged: it belongs to another run. Making it again.")
        return None
    if cell.parent and (provenance.parent or {}).get("digest") != cell.parent["digest"]:
        return None
    return content if provenance.fingerprint == cell.fingerprint or not fresh else None

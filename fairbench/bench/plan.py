"""Which of some cells' runs the store already holds, and the jobs that would make the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairbench.bench.cell import Cell
from fairbench.bench.jobs import Job
from fairbench.errors import InputError
from fairbench.models.saved import provenance_of
from fairbench.progress import log
from fairbench.results.records import NewerFormat, Record
from fairbench.results.store import Slot, Store


@dataclass(frozen=True)
class RunPlan:
    cells: Sequence[Cell]
    stored: dict[Slot, Record]
    jobs: list[Job]


def plan_runs(cells: Sequence[Cell], store: Store, device: str, fresh: bool) -> RunPlan:
    """With `fresh`, a run made by other code is made again; without, it is kept and the user is told."""
    cells = list({cell.slot(0): cell for cell in cells}.values())
    stored: dict[Slot, Record] = {}
    jobs: dict[tuple[str, str], Job] = {}
    stale = 0
    for cell in cells:
        for seed in cell.seeds:
            slot = cell.slot(seed)
            record, paths = store.read(slot), store.model_files(slot, cell.model_key)
            # A failed or declined run is tried again: the cause may have gone.
            if record and record.status == "ok":
                current = record.fingerprint == cell.fingerprint
                if (current or not fresh) and _usable(Path(record.model_file or ""), cell, seed, fresh):
                    stored[slot], stale = record, stale + (not current)
                    continue
                paths = [path for path in paths if str(path.absolute()) != record.model_file]
            job = jobs.setdefault((cell.dataset.name, cell.model_key), Job({}, {}, device, cell.fingerprint))
            job.wanted.setdefault(seed, []).append(cell)
            if seed not in job.saved and (
                content := next(
                    filter(None, (_usable(path, cell, seed, True) for path in paths if path.exists())), None
                )
            ):
                job.saved[seed] = content
    if stale:
        log.warning(
            f"{stale:,} stored runs were made by another version of the code, and are shown as they are. "
            "A gate, or --refresh, trains them again."
        )
    return RunPlan(cells, stored, list(jobs.values()))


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
    if cell.start and (provenance.parent or {}).get("digest") != cell.start.parent["digest"]:
        return None
    return content if provenance.fingerprint == cell.fingerprint or not fresh else None

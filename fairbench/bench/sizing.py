"""How much memory and time a job needs, and so how many seeds to stack and how many processes to start.

The estimates are rough, and none of them changes a result.
"""

import math
import multiprocessing
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from fairbench.bench.cell import Cell, Job
from fairbench.errors import InputError
from fairbench.memory import free_bytes
from fairbench.methods.registry import BUILT_IN, Method, option_fields
from fairbench.progress import log
from fairbench.results.comparison import grouped
from fairbench.training.trainers import trainer_of

if TYPE_CHECKING:
    import torch

MOST_STACKED = 32  # more gains nothing, and a killed command would lose more
STACK_BYTES = 1 << 30  # on the CPU, where a larger stack is no faster
WORKER_BYTES = 600 << 20  # a process with torch and the other libraries loaded
WORKER_SECONDS = 10  # the least work that repays a process, which takes about 4 s to start
_WIDE = 50  # inputs from one column


def check_memory(cell: Cell) -> None:
    """Refuse a cell of which even one seed would not fit."""
    needs, free = _needs(cell), free_bytes()
    total = needs.total()
    if total > free:
        raise InputError(
            f"One seed of {cell} needs about {total / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{max(needs, key=needs.__getitem__)}."
        )


def stack_size(cell: Cell, device: "torch.device") -> int:
    """How many seeds to train at once on `device`."""
    import torch

    check_memory(cell)
    if cell.planting:
        return 1  # each seed has a table of its own
    gpu = device.type == "cuda"
    budget = min(torch.cuda.mem_get_info(device)[0] if gpu else 2 * STACK_BYTES, free_bytes()) / 2
    return min(max(int(budget // _needs(cell, gpu).total()), 1), MOST_STACKED)


def cores() -> int:
    from joblib import cpu_count  # unlike os.cpu_count, it respects a container's quota

    return int(cpu_count())


def worker_count(jobs: Sequence[Job], wanted: int | None) -> int:
    """How many processes to use for --jobs `wanted`. At 1, the work stays in this one."""
    if wanted is None:
        # Processes would only contend for one GPU, or with the pool that the caller has started already.
        alone = any(job.device != "cpu" for job in jobs) or multiprocessing.parent_process()
        useful = 1 if alone else int(sum(map(seconds, jobs)) // WORKER_SECONDS)
        count = min(useful, cores()) if useful > 1 else 1
    else:
        count = cores() if wanted == -1 else wanted
    count = min(count, sum(len(job.wanted) for job in jobs))
    if count <= 1:
        return 1
    fitting = max(1, int(free_bytes() // (WORKER_BYTES + max(map(_peak, jobs)))))
    if wanted and fitting < count:
        log.warning(f"Using --jobs {fitting}, because the free memory holds no more.")
    return min(count, fitting)


def share_out(jobs: Sequence[Job], workers: int) -> list[Job]:
    """The jobs, longest first. One is split by seed only if it outlasts a worker's share, since stacking is fast.

    A dataset's jobs stay together, because a process remembers the neighbours and proxies of only a few splits.
    """
    share, shares = sum(map(seconds, jobs)) / workers, []
    for job in jobs:
        parts = min(math.ceil(0.999 * seconds(job) / share), len(job.wanted))
        shares += [job.only(list(job.wanted)[index::parts]) for index in range(parts)]
    by_dataset = grouped(sorted(shares, key=seconds, reverse=True), lambda job: job.cell.dataset.name)
    return list(chain(*by_dataset))


def seconds(job: Job) -> float:
    """The time that a job takes on one core, to within a few times."""
    cell, counterparts = job.cell, job.cell.dataset.counterparts.count
    rows = len(cell.dataset.labels)
    # In microseconds, where the default network on a hundred inputs has a size of 1.
    sizes = [max(1, _weights(cell.inputs, *each.settings.hidden) / 4e3) for each in cell.trained]
    steps = sum(
        size * each.settings.epochs * (each.method.trait("step_cost") + each.method.pairs(counterparts) / 10)
        for size, each in zip(sizes, cell.trained, strict=True)
    )
    training, size = 0 if cell.refusal else rows * steps / 2, max(sizes)
    audit = 5e4 + rows * (5 + size * min(counterparts or 1_000, 1_000) / 200)
    validating = audit / 2 * len(sizes) if cell.search else 0
    return ((training + validating) * len(job.untrained) + audit * sum(map(len, job.wanted.values()))) / 1e6


def _peak(job: Job) -> float:
    """The bytes of the largest stack that the job could make."""
    one = _needs(job.cell).total()
    return max(one, min(one * min(len(job.wanted), MOST_STACKED), STACK_BYTES))


def _needs(cell: Cell, gpu: bool = False) -> Counter[str]:
    """One seed's bytes for the largest candidate, by the remedy that makes them fewer."""
    needs = max((_needs_of(each, gpu) for each in cell.trained), key=Counter.total)
    if cell.search:
        # Every candidate's weights are held until the seed has chosen.
        classes = len(cell.dataset.schema.classes)
        weights = sum(_weights(cell.inputs, *each.settings.hidden, classes) for each in cell.candidates)
        needs["Try fewer candidates"] = 4 * weights
    return needs


def _weights(*widths: int) -> int:
    return sum(map(math.prod, pairwise(widths)))


def _needs_of(cell: Cell, gpu: bool) -> Counter[str]:
    dataset, method, settings, inputs = cell.dataset, cell.method, cell.settings, cell.inputs
    rows, pairs = int(0.8 * len(dataset.labels)), method.pairs(dataset.counterparts.count)
    trainer, fewer = trainer_of(settings.model), _fewer_inputs(cell)
    # Categories stay codes but for a sample of rows, unless a GPU, a plugin or the model needs them one-hot.
    # A counterpart that is multiplied out is held as a tensor, as an array and in the learner's float64.
    copies = 6 * min(pairs, trainer.most_copies) + 2 * (gpu or method.name not in BUILT_IN)
    table = rows * (copies * inputs + 4 * len(dataset.schema.columns) + 12) + 4 * min(rows, 4_096) * inputs
    floats = Counter[str]({fewer: table})
    floats.update(trainer.floats(settings, inputs, len(dataset.schema.classes), pairs))
    # Each counterpart of a row may have a multiplier.
    floats.update({_lower_options(method) or fewer: rows * pairs + method.floats(rows, inputs)})
    return Counter({remedy: 4 * count for remedy, count in floats.items()})


def _fewer_inputs(cell: Cell) -> str:
    wide = [column for column in cell.dataset.schema.columns if len(column.categories) >= _WIDE]
    if not wide or cell.settings.encoding == "ordinal":
        return "Use fewer rows, or --drop some columns"
    named = ", ".join(f"{column.name} ({len(column.categories):,})" for column in wide[:8])
    return f"Each category takes an input, so use --encoding ordinal, or --drop the columns that have many: {named}"


def _lower_options(method: Method) -> str:
    """Empty if none was changed."""
    fields = option_fields(method.name)
    changed = ", ".join(f"{key}={value}" for key, value in method.options.items() if value != fields[key].default)
    return changed and f"Lower the options of {method.name} ({changed})"

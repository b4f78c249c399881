"""Training one stack of a cell's seeds. Under a search, each seed keeps the best candidate on its validation rows.

Seeds choose apart, because one seed's validation rows are another's test rows.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import SupportsFloat

import torch

from fairbench.audit.analyses import record_of
from fairbench.audit.fitted_case import fitted_case
from fairbench.bench.cell import Cell, Search
from fairbench.data.dataset import Dataset
from fairbench.methods.registry import BUILT_IN
from fairbench.models.fitted import Fitted, Provenance
from fairbench.models.naming import other_name
from fairbench.models.predictor import Predictor
from fairbench.notes import Note
from fairbench.results.names import direction
from fairbench.results.readings import read
from fairbench.results.records import Fields, Record
from fairbench.training.task import Task, make_task

Validations = dict[int, Record | None]  # by seed; None where training diverged
BRIEF_PROOF = 30  # boxes a row, which settle most rows; the rest stay between the bounds


def fit_stack(cell: Cell, seeds: Sequence[int], device: torch.device) -> list[Fitted | None]:
    """A model for each seed, on the CPU; None for one that diverged. A planted cell takes one seed at a time."""
    began = time.perf_counter()
    start = cell.start
    dataset = cell.planting.shown(seeds[0]) if cell.planting else cell.dataset
    first = (start.encoder, start.predictor) if start else None
    task = make_task(dataset, seeds, cell.settings, device, first)
    if start and len(unread := start.unread_slots()):
        task = task.without(unread)
    models = _choose(cell, cell.search, task, dataset) if cell.search else _fit(cell, cell, task)
    seconds = (time.perf_counter() - began) / len(seeds)
    return [model and model.with_provenance(seconds=seconds) for model in models]


def _fit(cell: Cell, candidate: Cell, task: Task) -> list[Fitted | None]:
    """One candidate's model for each seed, under the key of `cell`."""
    method = candidate.method
    # The model's key leaves the proxies out unless the method uses them.
    proxies = task.proxies if method.trait("uses_proxies") else None
    task = replace(task, settings=candidate.settings, proxies=proxies, warnings=[], curves={}, fitted_with=[])
    stack = method.build().fit(task)
    if not isinstance(stack, Predictor):
        raise TypeError(
            f"fit returned a {type(stack).__name__}, not a Predictor; "
            "for an nn.Module or an estimator, subclass ModuleMethod or EstimatorMethod"
        )
    if cell.start and task.ignored is not None:
        # What the saved model did not read stays unread, even where a method perturbs every input.
        stack = stack.ignoring(task.ignored)
    dataset, models = cell.dataset, []
    retuned = "own settings" if task.fitted_with[-1:] not in ([], [task.settings]) else None
    for index, (seed, encoder) in enumerate(zip(task.seeds, task.encoders, strict=True)):
        predictor = stack.run(index).to("cpu")
        provenance = Provenance(
            method=method.name,
            options=method.options,
            settings=task.settings,
            seed=seed,
            dataset=dataset.name,
            digest=dataset.digest,
            origin=dataset.origin,
            sensitive=dataset.sensitive,
            model_key=cell.model_key,
            fingerprint=cell.fingerprint,
            warnings=tuple(task.warnings),
            parent=cell.parent,
            method_file=method.file,
            model_name=None if method.name in BUILT_IN else other_name(predictor, task.settings) or retuned,
            curves={name: list(map(_point, points)) for name, points in task.curves.get(seed, {}).items()},
        )
        sound = _is_sound(predictor, task.only(index).first_rows(1024), task.classes)
        models.append(Fitted(dataset.schema, encoder, predictor, provenance) if sound else None)
    return models


def _point(value: SupportsFloat) -> float | None:
    return number if math.isfinite(number := float(value)) else None


@torch.no_grad()
def _is_sound(predictor: Predictor, features: torch.Tensor, classes: int) -> bool:
    """Whether it did not diverge. Weights can be finite and still so large that the scores are not."""
    scores = predictor(features)
    if scores.shape != (*features.shape[:2], classes):
        raise ValueError(f"the model must give {classes} scores a row, one a class, and its shape is {[*scores.shape]}")
    return predictor.is_finite() and bool(scores.isfinite().all())


@lru_cache(512)
def _remembered(key: str, fingerprint: str, device: object) -> Validations:
    """Every method's search measures itself against the same candidates of BL, so a process trains them only once."""
    return {}


def _choose(cell: Cell, search: Search, task: Task, dataset: Dataset) -> list[Fitted | None]:
    """For each seed, the best candidate's model with the search in its provenance; None if all diverged."""

    def validated(candidate: Cell, models: Sequence[Fitted | None] = ()) -> Validations:
        is_reference = candidate.method.name in search.references
        known = _remembered(candidate.key, candidate.fingerprint, task.device) if is_reference else {}
        if task.seeds - known.keys():
            for seed, model in zip(task.seeds, models or _fit(cell, candidate, task), strict=True):
                known[seed] = _validate(model, dataset, task.device, choosing=True) if model else None
        return known

    models = [_fit(cell, candidate, task) for candidate in search.candidates]  # [candidates][seeds]
    records = list(map(validated, search.candidates, models))
    references = {name: list(map(validated, own)) for name, own in search.references.items()}
    chosen = []
    for run, seed in enumerate(task.seeds):
        others = {name: [each[seed] for each in own] for name, own in references.items()}
        found, notes = _choice(search, [each[seed] for each in records], others)
        best = models[found["chosen"]][run]
        chosen.append(best and best.with_provenance(search=found, warnings=(*best.provenance.warnings, *notes)))
    return chosen


def _choice(
    search: Search, records: Sequence[Record | None], others: Mapping[str, Sequence[Record | None]]
) -> tuple[Fields, list[Note]]:
    """One seed's field `search`, and what to beware of in it. A candidate that diverged has no record."""
    criterion, metric = search.criterion, search.criterion.metric
    bars = criterion.bars(others)
    trials: list[Fields] = []
    ranks = []
    for candidate, record in zip(search.candidates, records, strict=True):
        reading = read(record, metric) if record else None
        shortfall = criterion.shortfall(record, bars) if record else math.inf
        trial = {
            "options": candidate.method.options,
            "value": reading and reading.value,
            "collapsed": bool(record and record.collapsed),
            "training": candidate.training,
            "validation": record and record.validation,
        }
        if criterion.where:
            trial["shortfall"] = None if shortfall == math.inf else shortfall
        trials.append(trial)
        merit = direction(metric) * reading.value if reading else -math.inf
        # Every candidate of a blind method has an FTA of 1, and without this its tuning would count for nothing.
        accuracy = 0 if search.plain or not record else record.metrics["acc"] or 0
        ranks.append((record is not None, not trial["collapsed"], -shortfall, merit, accuracy))
    chosen = ranks.index(max(ranks))
    found = {
        "metric": metric,
        "rows": "validation",
        "budget": len(trials),
        "trials": trials,
        "chosen": chosen,
        "training": trials[chosen]["training"],
    }
    notes = []
    if any(records) and all(trial["value"] is None for trial in trials):
        undefined = f"search's metric, {metric}, is undefined on the validation rows"
        if search.plain:
            raise ValueError(f"the {undefined}")
        # Such as TFR for a method that decides by chance, which must still have its place in a tuned table.
        notes.append(Note("search_undefined", f"The {undefined}, so ACC chose."))
    if criterion.where:
        shortfall, where = trials[chosen]["shortfall"], " and ".join(criterion.where)
        references = {f"{method}.{name}": bar and bar.value for (method, name), bar in bars.items()}
        found |= {"where": criterion.where, "met": shortfall == 0, "references": references}
        if shortfall is None:
            text = f"The search ignored '{where}': a figure in it is undefined, or its method collapsed."
            notes.append(Note("search_ignored", text))
        elif shortfall:
            text = f"No sound candidate met '{where}' on the validation rows, so the nearest was kept."
            notes.append(Note("search_unmet", text))
    return found, notes


def _validate(model: Fitted, dataset: Dataset, device: object, choosing: bool = False) -> Record:
    """A record of the validation rows, with the field `validation`. Proofs are brief unless a search is `choosing`."""
    rows = dataset.audited(model.provenance.seed, "validation")
    if not choosing:
        budget = min(rows.description.proof_budget or BRIEF_PROOF, BRIEF_PROOF)
        rows = replace(rows, description=rows.description.replaced(proof_budget=budget))
    record = record_of(fitted_case(model, rows, device))
    readings = {name: reading for name in record.metrics if (reading := read(record, name))}
    validation: Fields = {
        "metrics": record.metrics,
        "rows": len(rows.labels),
        "bounds": {name: [each.low, each.high] for name, each in readings.items() if each.low != each.high},
        "estimated": [name for name, each in readings.items() if each.estimated],
    }
    return record.replaced(validation=validation)


def validation_of(model: Fitted, dataset: Dataset, device: object) -> Fields | None:
    """A run's field `validation`; None where no validation row counts, as when it trained on them."""
    search, positions = model.provenance.search or {}, dataset.split(model.provenance.seed).validation
    if "chosen" in search:
        return search["trials"][search["chosen"]]["validation"]
    counts = len(positions) if dataset.weights is None else dataset.weights[positions].any()
    return _validate(model, dataset, device).validation if counts and not dataset.description.train_on_all else None

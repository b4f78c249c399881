"""Scoring models on their seeds' validation rows, and keeping each seed's best of a search's candidates.

Seeds choose apart, because one seed's validation rows are another's test rows.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from fairbench.audit.analyses import record_of
from fairbench.audit.fitted_case import fitted_case
from fairbench.bench.cell import Cell, Search
from fairbench.data.dataset import Dataset
from fairbench.models.fitted import Fitted
from fairbench.notes import Note
from fairbench.results.names import direction
from fairbench.results.readings import read
from fairbench.results.records import Fields, Record

_MOST_REMEMBERED = 4_096
# Every method's search measures itself against the same candidates of BL, so a process trains them only once.
_remembered: dict[Hashable, Record | None] = {}
BRIEF_PROOF = 30  # boxes a row, which settle most rows; the rest stay between the bounds


def choose(
    search: Search, seeds: Sequence[int], fit: Callable[[Cell], list[Fitted | None]], device: object
) -> list[Fitted | None]:
    """For each seed, the best candidate's model with the search in its provenance; None if all diverged.

    `fit` trains one candidate, for every seed.
    """

    def keys(candidate: Cell) -> list[Hashable]:
        return [(candidate.key, candidate.fingerprint, str(device), seed) for seed in seeds]

    def validated(candidate: Cell, models: list[Fitted | None]) -> list[Record | None]:
        records = [validate(model, candidate.dataset, device, choosing=True) if model else None for model in models]
        if candidate.method.name in search.references:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered.update(zip(keys(candidate), records, strict=True))
        return records

    def recalled(candidate: Cell) -> list[Record | None]:
        known = [_remembered[key] for key in keys(candidate) if key in _remembered]
        return known if len(known) == len(seeds) else validated(candidate, fit(candidate))

    # Each is [candidates][seeds].
    models = list(map(fit, search.candidates))
    records = list(map(validated, search.candidates, models))
    references = {name: list(map(recalled, own)) for name, own in search.references.items()}
    chosen = []
    for run in range(len(seeds)):
        others = {name: [record for each in own if (record := each[run])] for name, own in references.items()}
        found, notes = _choice(search, [each[run] for each in records], others)
        best = models[found["chosen"]][run]
        chosen.append(best and best.with_provenance(search=found, warnings=(*best.provenance.warnings, *notes)))
    return chosen


def _choice(
    search: Search, records: Sequence[Record | None], others: Mapping[str, Sequence[Record]]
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
    found = {"metric": metric, "rows": "validation", "budget": len(trials), "trials": trials}
    found |= {"chosen": chosen, "training": trials[chosen]["training"]}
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


def validate(model: Fitted, dataset: Dataset, device: object, choosing: bool = False) -> Record:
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
    if not len(positions) or dataset.description.train_on_all:
        return None
    if dataset.weights is not None and not dataset.weights[positions].any():
        return None
    return validate(model, dataset, device).validation

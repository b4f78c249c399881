"""Trying a search's candidates, and keeping each seed's best.

Seeds choose apart, because one seed's validation rows are another's test rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairbench.bench.cell import Cell, Search
from fairbench.bench.validation import validate
from fairbench.models.saved import Fitted
from fairbench.results.expressions import Term
from fairbench.results.names import direction
from fairbench.results.readings import Reading, read
from fairbench.results.records import Record

Fit = Callable[[Cell], list[Fitted | None]]  # trains one candidate, for every seed of the stack
Bars = Mapping[Term, Reading | None]

_MOST_REMEMBERED = 4_096
# Every method's search measures itself against the same candidates of BL, so a process trains them only once.
_remembered: dict[tuple[Any, ...], Record | None] = {}


def choose(search: Search, seeds: Sequence[int], fit: Fit, device: object) -> list[Fitted | None]:
    """For each seed, the best candidate's model with the search in its provenance; None if all diverged."""
    models, records = [], []
    for candidate in search.candidates:
        models.append(fit(candidate))
        records.append(_validated(candidate, models[-1], device))
        if candidate.method.name in search.references:
            _remember(_keys(candidate, seeds, device), records[-1])
    references = {
        name: [_reference(each, seeds, fit, device) for each in own] for name, own in search.references.items()
    }
    chosen = []
    for run in range(len(seeds)):
        own_models, own_records = [each[run] for each in models], [each[run] for each in records]
        others = {name: [record for each in own if (record := each[run])] for name, own in references.items()}
        chosen.append(_best(search, own_models, own_records, search.criterion.bars(others)))
    return chosen


def _validated(candidate: Cell, models: Sequence[Fitted | None], device: object) -> list[Record | None]:
    return [validate(model, candidate.dataset, device, choosing=True) if model else None for model in models]


def _keys(candidate: Cell, seeds: Sequence[int], device: object) -> list[tuple[Any, ...]]:
    return [(candidate.key, candidate.fingerprint, str(device), seed) for seed in seeds]


def _remember(keys: Sequence[tuple[Any, ...]], records: Sequence[Record | None]) -> None:
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    _remembered.update(zip(keys, records, strict=True))


def _reference(candidate: Cell, seeds: Sequence[int], fit: Fit, device: object) -> list[Record | None]:
    keys = _keys(candidate, seeds, device)
    if not all(key in _remembered for key in keys):
        _remember(keys, _validated(candidate, fit(candidate), device))
    return [_remembered[key] for key in keys]


def _best(
    search: Search, models: Sequence[Fitted | None], records: Sequence[Record | None], bars: Bars
) -> Fitted | None:
    criterion, ranks = search.criterion, []
    trials: list[dict[str, Any]] = []
    for candidate, record in zip(search.candidates, records, strict=True):
        value = reading.value if record and (reading := read(record, criterion.metric)) else None
        shortfall = criterion.shortfall(record, bars) if record else math.inf
        collapsed = bool(record and record.collapsed)
        trial = {"options": candidate.method.options, "value": value, "collapsed": collapsed}
        trial |= {"training": candidate.training, "validation": record.validation if record else None}
        trials.append(trial | ({"shortfall": None if shortfall == math.inf else shortfall} if criterion.where else {}))
        # Every candidate of a blind method has an FTA of 1, and without this its tuning would count for nothing.
        accuracy = 0 if search.plain or not record else record.metrics["acc"] or 0
        merit = -math.inf if value is None else direction(criterion.metric) * value
        ranks.append((record is not None, not collapsed, -shortfall, merit, accuracy))
    chosen = ranks.index(max(ranks))
    if (best := models[chosen]) is None:
        return None
    found = {"metric": criterion.metric, "rows": "validation", "budget": len(trials), "trials": trials}
    found |= {"chosen": chosen, "training": trials[chosen]["training"]}
    warnings = []
    if all(trial["value"] is None for trial in trials):
        if search.plain:
            raise ValueError(f"the search's metric, {criterion.metric}, is undefined on the validation rows")
        # Such as TFR for a method that decides by chance, which must still have its place in a tuned table.
        warnings.append(f"The search's metric, {criterion.metric}, is undefined on the validation rows, so ACC chose.")
    if criterion.conditions:
        shortfall, text = trials[chosen]["shortfall"], " and ".join(criterion.where)
        references = {f"{method}.{metric}": bar and bar.value for (method, metric), bar in bars.items()}
        found |= {"where": criterion.where, "met": shortfall == 0, "references": references}
        if shortfall is None:
            warnings.append(f"The search ignored '{text}': a figure in it is undefined, or its method collapsed.")
        elif shortfall:
            warnings.append(f"No sound candidate met '{text}' on the validation rows, so the nearest was kept.")
    provenance = replace(best.provenance, search=found, warnings=(*best.provenance.warnings, *warnings))
    return replace(best, provenance=provenance)

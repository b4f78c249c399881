"""The paper's Table 3: for each model and seed, the mean over each dataset's settings, then over datasets."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from fairbench.errors import InputError
from fairbench.results.comparison import (
    TRAITS,
    ResultColumn,
    ResultTable,
    canonical,
    differences,
    fixed_options,
    grouped,
    varied_keys,
)
from fairbench.results.metrics import CONFUSION_METRICS, METRICS, group_metrics
from fairbench.results.names import CORNERS, counted, listed
from fairbench.results.ranking import Datasets, Entrant, by_dataset, matched, over_datasets, with_trained_runs
from fairbench.results.readings import Reading, read
from fairbench.results.records import Record, complete


def pool(tables: Sequence[ResultTable], attributes: Collection[str]) -> list[ResultTable]:
    """One table a model. Only runs trained from scratch take part.

    Gaps between groups of different attributes have no common mean, so the group metrics come from each dataset's
    *group setting* alone: the one whose only attribute is among `attributes`.
    """
    cells, left_out = with_trained_runs(tables, "--pooled")
    names = {name.lower() for name in attributes}
    group_settings = [table for table in cells if len(table.sensitive) == 1 and table.sensitive[0].lower() in names]
    # A dataset with no group setting keeps its own table, unless none has one.
    poolable = {table.dataset for table in group_settings} or {table.dataset for table in cells}
    apart = [table for table in cells if table.dataset not in poolable]
    cells = [table for table in cells if table.dataset in poolable]
    pooled = []
    for same_model in grouped(cells, lambda table: table.model):
        # Two studies in one store are pooled apart, where their training settings tell them apart.
        studies = [same_model]
        if _repeated(same_model):
            studies = grouped(same_model, lambda table: canonical(table.first.training))
        variants = differences([study[0].first.training for study in studies])
        for study, variant in zip(studies, variants, strict=True):
            if twins := _repeated(study):
                raise InputError(
                    f"Cannot pool unlike runs of one setting: {'; '.join(table.heading for table in twins)}. "
                    "Keep each study in a results folder of its own, or leave out --pooled."
                )
            pooled.append(_pool_study(study, group_settings, variant, left_out))
    return sorted(pooled, key=lambda table: table.model) + apart


def _repeated(cells: Sequence[ResultTable]) -> list[ResultTable]:
    settings = grouped(cells, lambda table: (table.dataset, frozenset(table.sensitive)))
    return next((twins for twins in settings if len(twins) > 1), [])


def _pool_study(
    cells: list[ResultTable], group_settings: list[ResultTable], variant: str, left_out: bool
) -> ResultTable:
    datasets = by_dataset(cells)
    for_groups = [[table for table in same if table in group_settings] for same in datasets]
    notes = list(_study_notes(cells, for_groups, left_out))
    columns = []
    for entrant in matched(cells, "--pooled"):
        seeds = sorted({record.seed for record in entrant.records})
        columns.append(ResultColumn(entrant.label, [_pool_seed(entrant, seed, datasets, for_groups) for seed in seeds]))
        notes += _method_notes(entrant)
    names = tuple(same[0].dataset for same in datasets)
    return ResultTable(f"{listed(names)} pooled", (), cells[0].model, columns, variant, notes, cells[0].against, names)


def _study_notes(cells: list[ResultTable], for_groups: Datasets, left_out: bool) -> Iterator[str]:
    each = "; ".join(
        f"{same[0].dataset}: {', '.join('+'.join(table.sensitive) for table in same)}" for same in by_dataset(cells)
    )
    yield f"Pooled: for each seed, the mean over each dataset's settings, then over datasets ({each})."
    if all(for_groups):
        used = listed(dict.fromkeys(table.sensitive[0] for table in chain(*for_groups)))
        yield f"SPD, EOD, AVOD and the impact ratio come from the settings of {used} alone."
    else:
        remedy = "name an attribute that each dataset audits alone with --pool-by"
        yield f"Group metrics are left out: {remedy}."
    texts = differences([table.first.training for table in cells])
    if any(texts):
        varied = dict.fromkeys(f"{table.dataset}: {text}" for table, text in zip(cells, texts, strict=True))
        yield f"The pooled settings were trained differently ({'; '.join(varied)})."
    if fixed := listed(dict.fromkeys(table.dataset for table in cells if table.fixed_test)):
        yield f"Every seed of {fixed} has the same test rows, so there it adds only training's noise."
    if left_out:
        yield "Mitigated models, outside models and decisions are not pooled."


def _method_notes(entrant: Entrant) -> Iterator[str]:
    label, parts = entrant.label, entrant.columns
    if varied_keys([fixed_options(column.first) for column in parts.values() if column.ok]):
        yield f"{label} has different options in different settings."
    if entrant.mixes_versions:
        yield f"{label} mixes runs from different versions of the code."
    if entrant.blind:
        yield f"{label} reads no sensitive attribute, so its FTA of 1 is guaranteed."
    counts = {table: len(column.collapsed) for table, column in parts.items() if column.collapsed}
    if counts:
        places = listed(f"{table.place} in {counted(count, 'run')}" for table, count in counts.items())
        yield f"{label} collapsed on {places}. Those runs are in its means."


def _pool_seed(entrant: Entrant, seed: int, datasets: Datasets, for_groups: Datasets) -> Record:
    """`datasets` has each dataset's settings, and `for_groups` those among them that give the group metrics."""
    runs = {table: run for table, column in entrant.columns.items() for run in column.records if run.seed == seed}
    whole = ResultColumn(entrant.label, list(runs.values()))
    named = {
        "method": whole.method,
        "dataset": "pooled",
        "model": datasets[0][0].model,
        "seed": seed,
        "sensitive": [],
        "metrics": {},
    }
    # A mean over the settings that happened to work would flatter the method, so the whole seed is left out.
    for table, run in runs.items():
        if run.status != "ok":
            return complete(named, {"status": run.status, "reason": f"on {table.place}: {run.reason}"})
    if missing := [table.place for table in chain(*datasets) if table not in runs]:
        return complete(named).replaced(status="missing", reason=f"no run on {listed(missing, 4)}")

    def mean(metric: str) -> Reading | None:
        used = for_groups if metric in group_metrics() else datasets
        return over_datasets(used, lambda table: read(runs[table], metric))

    readings = {metric: reading for metric in METRICS if (reading := mean(metric))}
    rates: list[list[Any]] = [[runs[table].majority_rate for table in same] for same in datasets]
    drawn = [run.rows for table, run in runs.items() if not table.fixed_test]
    figures = {
        "metrics": {metric: reading.value for metric, reading in readings.items()},
        "corners": {metric: found.value for metric in CONFUSION_METRICS if (found := mean(CORNERS + metric))},
        "audit": {
            "bounds": {name: [found.low, found.high] for name, found in readings.items() if found.kind != "exact"},
            "estimated": [metric for metric, reading in readings.items() if reading.estimated],
        },
        "rows": {part: sum(rows.get(part, 0) for rows in drawn) for part in ("train", "test")},
        "collapsed": bool(whole.collapsed),
        "majority_rate": None if None in chain(*rates) else fmean(map(fmean, rates)),
        "search": {"budget": whole.budget} if whole.budget > 1 else None,
        "warnings": [f"{table.dataset}: {warning}" for table, run in runs.items() for warning in run.warnings],
    }
    return complete(named, figures, {trait: whole.declares(trait) for trait in TRAITS})

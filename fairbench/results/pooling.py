"""The paper's Table 3: for each model and seed, the mean over each dataset's settings, then over datasets."""

from collections.abc import Collection, Sequence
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
)
from fairbench.results.metrics import CONFUSION_METRICS, METRICS, group_metrics
from fairbench.results.names import CORNERS, counted, listed, method_label, method_order
from fairbench.results.readings import Reading, average, read, unread
from fairbench.results.records import Record, complete


def pool(tables: Sequence[ResultTable], attributes: Collection[str]) -> list[ResultTable]:
    """One table a model. Only runs trained from scratch take part.

    Gaps between groups of different attributes have no common mean, so the group metrics come from each dataset's
    *group setting* alone: the one whose only attribute is among `attributes`.
    """
    cells = [table for table in tables if any(column.origin == "trained" for column in table.columns)]
    if tables and not cells:
        raise InputError("--pooled needs runs trained from scratch, and there are none here. Leave it out.")
    names = {name.lower() for name in attributes}
    group_settings = [table for table in cells if len(table.sensitive) == 1 and table.sensitive[0].lower() in names]
    # A dataset with no group setting keeps its own table, unless none has one.
    poolable = {table.dataset for table in group_settings} or {table.dataset for table in cells}
    apart = [table for table in cells if table.dataset not in poolable]
    cells = [table for table in cells if table.dataset in poolable]
    left_out = any(column.origin != "trained" for table in tables for column in table.columns)
    pooled = []
    for same_model in grouped(cells, lambda table: table.model):
        # Two studies in one store are pooled apart, where their training settings tell them apart.
        studies = grouped(same_model, _training) if _repeated(same_model) else [same_model]
        variants = differences([study[0].records[0].training for study in studies])
        for study, variant in zip(studies, variants, strict=True):
            if twins := _repeated(study):
                raise InputError(
                    f"Cannot pool unlike runs of one setting: {'; '.join(table.heading for table in twins)}. "
                    "Keep each study in a results folder of its own, or leave out --pooled."
                )
            pooled.append(_pool_study(study, group_settings, variant, left_out))
    return sorted(pooled, key=lambda table: table.model) + apart


def _training(table: ResultTable) -> str:
    return canonical(table.records[0].training)


def _repeated(cells: Sequence[ResultTable]) -> list[ResultTable]:
    settings = grouped(cells, lambda table: (table.dataset, frozenset(table.sensitive)))
    return next((twins for twins in settings if len(twins) > 1), [])


def _place(table: ResultTable) -> str:
    return f"{table.dataset} ({', '.join(table.sensitive)})"


def _pool_study(
    cells: list[ResultTable], group_settings: list[ResultTable], variant: str, left_out: bool
) -> ResultTable:
    datasets = grouped(cells, lambda table: table.dataset)
    settings = "; ".join(
        f"{same[0].dataset}: {', '.join('+'.join(table.sensitive) for table in same)}" for same in datasets
    )
    notes = [f"Pooled: for each seed, the mean over each dataset's settings, then over datasets ({settings})."]
    if all(any(table in group_settings for table in same) for same in datasets):
        used = listed(dict.fromkeys(table.sensitive[0] for table in cells if table in group_settings))
        notes.append(f"SPD, EOD, AVOD and the impact ratio come from the settings of {used} alone.")
    else:
        notes.append("Group metrics are left out: name an attribute that each dataset audits alone with --pool-by.")
    if len(set(map(_training, cells))) > 1:
        texts = differences([table.records[0].training for table in cells])
        varied = dict.fromkeys(f"{table.dataset}: {text}" for table, text in zip(cells, texts, strict=True))
        notes.append(f"The pooled settings were trained differently ({'; '.join(varied)}).")
    if fixed := list(dict.fromkeys(table.dataset for table in cells if table.fixed_test)):
        notes.append(f"Every seed of {listed(fixed)} has the same test rows, so there it adds only training's noise.")
    if left_out:
        notes.append("Mitigated models, outside models and decisions are not pooled.")
    columns = []
    for label, parts in match_columns(cells, "pool", "--pooled"):
        seeds = sorted({record.seed for column in parts.values() for record in column.records})
        columns.append(ResultColumn(label, [_pool_seed(cells, group_settings, parts, seed) for seed in seeds]))
        if len({canonical(fixed_options(column.ok[0])) for column in parts.values() if column.ok}) > 1:
            notes.append(f"{label} has different options in different settings.")
        if len({run.fingerprint for column in parts.values() for run in column.ok} - {""}) > 1:
            notes.append(f"{label} mixes runs from different versions of the code.")
        if all(set(unread(run)) >= set(run.sensitive) for column in parts.values() for run in column.records):
            notes.append(f"{label} reads no sensitive attribute, so its FTA of 1 is guaranteed.")
        if places := [
            f"{_place(table)} in {counted(len(column.collapsed), 'run')}"
            for table, column in parts.items()
            if column.collapsed
        ]:
            notes.append(f"{label} collapsed on {listed(places)}. Those runs are in its means.")
    names = tuple(same[0].dataset for same in datasets)
    return ResultTable(f"{listed(names)} pooled", (), cells[0].model, columns, variant, tuple(notes), pooled=names)


def match_columns(cells: list[ResultTable], verb: str, flag: str) -> list[tuple[str, dict[ResultTable, ResultColumn]]]:
    """Each configuration's label, and its column in every table that has one. An error names `verb` and `flag`."""
    entries = [(table, column) for table in cells for column in table.columns if column.origin == "trained"]
    entries.sort(key=lambda entry: method_order(entry[1].method))
    matched = []
    for same_method in grouped(entries, lambda entry: entry[1].method):
        variants = [same_method]
        if len(dict(same_method)) < len(same_method):
            variants = grouped(same_method, lambda entry: canonical(fixed_options(entry[1].records[0])))
        texts = differences([fixed_options(variant[0][1].records[0]) for variant in variants])
        for variant, text in zip(variants, texts, strict=True):
            label = method_label(variant[0][1].method) + (f" ({text})" if text else "")
            if len(dict(variant)) < len(variant):
                raise InputError(
                    f"Cannot {verb} {label}: one setting holds two versions of it with the same options. "
                    f"Delete the older one from the results folder, or leave out {flag}."
                )
            matched.append((label, dict(variant)))
    return matched


def _pool_seed(
    cells: list[ResultTable], group_settings: list[ResultTable], parts: dict[ResultTable, ResultColumn], seed: int
) -> Record:
    runs = {table: run for table, column in parts.items() for run in column.records if run.seed == seed}
    method = next(iter(parts.values())).method
    fields = {"method": method, "dataset": "pooled", "model": cells[0].model, "seed": seed, "sensitive": []}
    # A mean over the settings that happened to work would flatter the method, so the whole seed is left out.
    for table, run in runs.items():
        if run.status != "ok":
            reason = f"on {_place(table)}: {run.reason}"
            return complete(fields | {"metrics": {}, "status": run.status, "reason": reason})
    if missing := [_place(table) for table in cells if table not in runs]:
        record = complete(fields | {"metrics": {}, "reason": f"no run on {listed(missing, 4)}"})
        return record.replaced(status="missing")
    datasets = grouped(cells, lambda table: table.dataset)

    def mean(metric: str) -> Reading | None:
        means = []
        for same in datasets:
            used = [table for table in same if metric not in group_metrics() or table in group_settings]
            readings = [reading for table in used if (reading := read(runs[table], metric))]
            if not used or len(readings) < len(used):
                return None
            means.append(average(readings))
        return average(means)

    readings = {metric: reading for metric in METRICS if (reading := mean(metric))}
    rates: list[list[Any]] = [[runs[table].majority_rate for table in same] for same in datasets]
    whole = ResultColumn(method, list(runs.values()))
    return complete(
        fields
        | {trait: said for trait in TRAITS if (said := whole.declares(trait)) is not None}
        | ({"search": {"budget": whole.budget}} if whole.budget > 1 else {})
        | {
            "metrics": {metric: reading.value for metric, reading in readings.items()},
            "corners": {metric: found.value for metric in CONFUSION_METRICS if (found := mean(CORNERS + metric))},
            "audit": {
                "bounds": {name: [found.low, found.high] for name, found in readings.items() if found.kind != "exact"},
                "estimated": [metric for metric, reading in readings.items() if reading.estimated],
            },
            "rows": {
                part: sum(run.rows.get(part, 0) for table, run in runs.items() if not table.fixed_test)
                for part in ("train", "test")
            },
            "collapsed": any(run.collapsed for run in runs.values()),
            "majority_rate": None if any(None in same for same in rates) else fmean(map(fmean, rates)),
            "warnings": [f"{table.dataset}: {warning}" for table, run in runs.items() for warning in run.warnings],
        }
    )

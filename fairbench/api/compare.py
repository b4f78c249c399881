"""`fairbench.compare`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairbench.api.report import Comparison
from fairbench.bench.checks import BaselineCheck, Part, find_gates
from fairbench.bench.execution import Execution
from fairbench.bench.grid import RunGrid, check_size
from fairbench.bench.leaderboard import entries_beside
from fairbench.bench.overrides import Overrides
from fairbench.bench.plan import RunPlan
from fairbench.bench.presenting import view_of
from fairbench.bench.recipe import Recipe, find_recipe, read_recipes
from fairbench.data.catalogue import NotDownloaded
from fairbench.data.sources import Origin
from fairbench.errors import InputError
from fairbench.files import check_writable, sparing_inputs
from fairbench.options import (
    ExecutionOptions,
    Presentation,
    TableArguments,
    Training,
    Tuning,
    sort_keywords,
    split_names,
)
from fairbench.progress import log
from fairbench.results import regressions as baselines
from fairbench.results.entries import SUFFIX, write_entries
from fairbench.results.store import read_folder

Names = str | Sequence[str]
LOCAL_RECIPE = "fairbench.toml"


@sparing_inputs
def compare(
    recipe: str | os.PathLike[str] | None = None,
    *,
    dataset: Origin | Sequence[Origin] | None = None,
    method: Names | None = None,
    model: Names | None = None,
    seed: int | None = None,
    runs: int | None = None,
    options: Mapping[str, Any] | None = None,
    gates: Names = (),
    baseline: str | os.PathLike[str] | None = None,
    baseline_metrics: Names = (),
    tolerance: float = baselines.DEFAULT_TOLERANCE,
    dry_run: bool = False,
    save_entries: str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> Comparison:
    """Train several methods on the same splits, and test them against the baseline and against `gates`.

    A recipe is a TOML file that lists the datasets, methods, models and seeds; the other arguments override it. With
    `dataset` there need be none, and with neither it reads ./fairbench.toml, or else the shipped `quick`. Runs that are
    stored already are not repeated. `tune`, `search`, `select` and `sweep` are the flags of docs/tuning.md.
    `save_entries` writes the runs in compact form, for a recipe's key `entries`.

        result = fairbench.compare(dataset="german", method=["bl", "sf"], gates="sf.acc >= bl.acc - 0.02")
        print(result)
    """
    table, training, tuned, execution, shown = sort_keywords(
        keywords, TableArguments, Training, Tuning, ExecutionOptions, Presentation
    )
    where = Execution.of(execution)
    if save_entries is not None and not str(save_entries).endswith(SUFFIX):
        raise InputError(f"--save-entries writes compressed JSON, so end the name in {SUFFIX}.")
    if save_entries is not None:
        check_writable(Path(save_entries).expanduser())
    methods, models = _listed(method, "--method"), _listed(model, "--model")
    tuning = Tuning().updated(tuned)
    overrides = Overrides(_datasets(dataset), methods, models, seed, runs, table, training, options or {}, tuning)
    recipes = _recipes(recipe, overrides)
    grids, skipped = _grids(recipes)
    check_size(grids)

    view = view_of(recipes, shown, [str(part.skipped) for part in skipped])
    earlier = _baseline(baseline, split_names(baseline_metrics), tolerance, where, grids)
    parts = [*(Part(grid.source, grid.recipe, grid.cells()) for grid in grids), *skipped]
    # Entries that are being rebuilt may not exist yet, or may be damaged.
    entries, notes = entries_beside(parts) if save_entries is None else ([], [])
    view = view.model_copy(update={"notes": (*view.notes, *notes)})
    view.check_against([*(name for part in parts for name in part.methods), *(each.method for each in entries)])
    if tuning.select is not None and not any(cell.search for part in parts for cell in part.cells):
        raise InputError("--select chooses among candidates, and there are none. Add --tune N or --search.")
    checks = find_gates([gates] if isinstance(gates, str) else gates, dict(recipes), parts)

    plan = where.plan([cell for part in parts for cell in part.cells], gated=bool(checks or earlier or save_entries))
    records = [] if dry_run else where.run(plan)
    verdicts = [verdict for check in checks for verdict in check.judge(records)]
    verdicts += earlier.judge(records, parts) if earlier else []
    if save_entries is not None and not dry_run:
        write_entries(records, Path(save_entries).expanduser())
        log.info(f"Wrote {save_entries}")
    runs_made, earlier_runs = ([record.as_dict() for record in each] for each in (records, entries))
    return Comparison(runs_made, verdicts, _plan_rows(plan), view, earlier_runs)


def _listed(names: Names | None, flag: str) -> list[str]:
    """An empty value is most likely an unset shell variable, and must not quietly mean the default."""
    found = split_names(names or ())
    if not found and (names or names == ""):
        raise InputError(f"{flag} is empty. Give names with commas between, or leave it out.")
    return found


def _datasets(dataset: Origin | Sequence[Origin] | None) -> list[Origin]:
    given = [] if dataset is None else list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    found: list[Any] = []
    for each in given:
        found += split_names(each) if isinstance(each, str) and not os.path.exists(each) else [each]
    if given and not found:
        raise InputError("--dataset is empty. Name a dataset, a description or a table.")
    return found


def _recipes(name: str | os.PathLike[str] | None, overrides: Overrides) -> list[tuple[Path | None, Recipe]]:
    if name is None and overrides.datasets:
        return [(None, overrides.recipe())]
    if name is None:
        local = Path(LOCAL_RECIPE).is_file()
        name = LOCAL_RECIPE if local else "quick"
        log.info(f"Using ./{LOCAL_RECIPE}." if local else f"There is no ./{LOCAL_RECIPE}, so using the recipe 'quick'.")
    found = read_recipes(find_recipe(name))
    methods = overrides.methods or [method for _, part in found if part.datasets for method in part.methods]
    everywhere = [method.strip().lower() for method in methods]
    return [(path, overrides.apply(part, everywhere) if part.datasets else part) for path, part in found]


def _grids(recipes: Sequence[tuple[Path | None, Recipe]]) -> tuple[list[RunGrid], list[Part]]:
    """The grids, and the included recipes whose data is not at hand."""
    grids, skipped = [], []
    for index, (source, recipe) in enumerate(recipes):
        try:
            grids += [RunGrid.of(recipe, source)] if recipe.datasets else []
        except NotDownloaded as error:
            if index == 0 or source is None:
                raise
            skipped.append(Part(source, recipe, skipped=f"Skipping {source.stem}. {error}"))
            log.warning(skipped[-1].skipped)
    if not grids:
        raise InputError("Nothing is left to run: no included recipe has its data.")
    return grids, skipped


def _baseline(
    results: str | os.PathLike[str] | None,
    metrics: list[str],
    tolerance: float,
    where: Execution,
    grids: Sequence[RunGrid],
) -> BaselineCheck | None:
    if results is None:
        if metrics:
            log.warning("--baseline-metric checks nothing without --baseline.")
        return None
    baselines.check_tolerance(tolerance)
    folder = Path(results)
    if folder.resolve() == where.store.root.resolve():
        raise InputError(
            "--baseline is also the results folder, so runs would be compared with themselves. Set --results."
        )
    earlier = read_folder(folder, skip_damaged=False)
    for grid in grids:
        baselines.check_enough_seeds(earlier, grid.recipe.seed_range, len(grid.methods), metrics)
    return BaselineCheck(earlier, metrics, tolerance)


def _plan_rows(plan: RunPlan) -> list[dict[str, Any]]:
    rows = []
    for cell in plan.cells:
        stored = sum(cell.slot(seed) in plan.stored for seed in cell.seeds)
        rows.append(
            {
                "dataset": cell.dataset.name,
                "sensitive": list(cell.dataset.sensitive),
                "model": cell.settings.model,
                "method": cell.method.name,
                "candidates": len(cell.candidates),
                "options": cell.method.options,
                "stored": stored,
                "missing": len(cell.seeds) - stored,
            }
        )
    return rows

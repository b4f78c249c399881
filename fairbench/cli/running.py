"""The commands that train: train, mitigate and compare."""

import json as jsonlib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import fairbench
from fairbench.bench.tuning import Tuning
from fairbench.cli import flags as shared
from fairbench.cli.flags import parse_options, with_flags
from fairbench.cli.output import Output, finish
from fairbench.options import DecisionOptions, ExecutionOptions, Presentation, TableArguments, Training
from fairbench.progress import log
from fairbench.text import plain_table, printable


@with_flags(TableArguments, Training, ExecutionOptions)
def train(
    method: shared.MethodFlag,
    dataset: shared.DatasetFlag,
    model: Annotated[str, typer.Option(help="fcnn3, fcnn5, lr, svm or gbdt.", metavar="NAME")] = "fcnn3",
    seed: shared.SeedFlag = None,
    runs: shared.RunsFlag = None,
    assignments: shared.SetFlag = None,
    json: shared.JsonFlag = False,
    **flags: Any,
) -> None:
    """Make these runs exist: fit, save, score and record. Safe to repeat. Default: seed 0."""
    from fairbench.reporting.view import View

    records = fairbench.train(
        method, dataset, model=model, seed=seed, runs=runs, options=parse_options(assignments), **flags
    )
    Output(json).show(records, View())
    _name_models([record["model_file"] for record in records], json)
    finish(records)


@with_flags(TableArguments, DecisionOptions, Training, ExecutionOptions)
def mitigate(
    model: Annotated[Path, typer.Argument(help="A saved model, or an outside model's file.", metavar="MODEL")],
    require: Annotated[
        list[str] | None,
        typer.Option(help="What the new model must meet, as in 'impact_ratio >= 0.8'; repeatable.", metavar="GATE"),
    ] = None,
    method: Annotated[
        str | None, typer.Option(help="Train a network further by this method, in place of the search.", metavar="NAME")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="The table. Default: a saved model's own.", metavar="NAME|FILE")
    ] = None,
    to: Annotated[Path | None, typer.Option(help="Write the new model here, if it passes.", metavar="FILE")] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write the report here. Its ending sets the format.", metavar="FILE")
    ] = None,
    trust: shared.TrustFlag = False,
    seed: shared.SeedFlag = None,
    assignments: shared.SetFlag = None,
    junit: shared.JunitFlag = None,
    summary: shared.SummaryFlag = None,
    json: shared.JsonFlag = False,
    **flags: Any,
) -> None:
    """Find a fairer model near this one, and show before and after."""
    output = Output(json, None, report, junit, summary)
    options = parse_options(assignments)
    result = fairbench.mitigate(
        model, method, dataset, require=require or (), to=to, trust=trust, seed=seed, options=options, **flags
    )
    output.show(result, result.view, result.verdicts)
    if to and not result.passed:
        log.error(f"{to} was not written, as the new model did not pass.")
    elif result.passed and not (to or result.after["model_file"]):
        log.warning("The new model was not kept. Add --to FILE.")
    _name_models([str(to or result.after["model_file"] or "")] if result.passed else [], json)
    finish(result, result.verdicts)


@with_flags(TableArguments, Training, Tuning, ExecutionOptions, Presentation)
def compare(
    recipe: Annotated[
        str | None,
        typer.Argument(
            help="A TOML file, or quick, leaderboard, benchmark, table3 to table6 or paper. Default: ./fairbench.toml, "
            "else quick.",
            metavar="[RECIPE]",
            show_default=False,
        ),
    ] = None,
    dataset: Annotated[
        list[str] | None, typer.Option(help="Datasets. With no RECIPE, none is read.", metavar="A,B")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Methods. Default: the paper's seven and unaware.", metavar="A,B")
    ] = None,
    model: Annotated[list[str] | None, typer.Option(help="Models. Default: fcnn3", metavar="A,B")] = None,
    seed: shared.SeedFlag = None,
    runs: shared.RunsFlag = None,
    assignments: shared.SetFlag = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and train nothing.")] = False,
    gate: Annotated[
        list[str] | None,
        typer.Option(
            help="A condition such as 'sf.acc >= bl.acc - 0.01'; repeatable.", metavar="TEXT", rich_help_panel="Gates"
        ),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(help="Fail on a regression against these results.", metavar="DIR", rich_help_panel="Gates"),
    ] = None,
    baseline_metric: Annotated[
        list[str] | None,
        typer.Option(help="What may not regress. Default: acc,fta,tfr", metavar="A,B", rich_help_panel="Gates"),
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(help="The size below which a change is no regression.", metavar="SIZE", rich_help_panel="Gates"),
    ] = 0.005,
    junit: shared.JunitFlag = None,
    summary: shared.SummaryFlag = None,
    json: shared.JsonFlag = False,
    format: shared.FormatFlag = None,
    to: shared.ToFlag = None,
    save_entries: Annotated[
        Path | None,
        typer.Option(help="Write the runs as a leaderboard's entries.", metavar="FILE", rich_help_panel="Output"),
    ] = None,
    **flags: Any,
) -> None:
    """Fill in a grid's missing runs, print the table, and judge the gates. Default: ten runs."""
    output = Output(json, format, to, junit, summary)
    result = fairbench.compare(
        recipe,
        dataset=dataset,
        method=method,
        model=model,
        seed=seed,
        runs=runs,
        options=parse_options(assignments),
        gates=gate or (),
        baseline=baseline,
        baseline_metrics=baseline_metric or (),
        tolerance=tolerance,
        dry_run=dry_run,
        save_entries=save_entries,
        **flags,
    )
    if dry_run:
        _show_plan(result.plan, json)
        return
    output.show(result.records, result.view, result.verdicts, result.entries)
    finish(result.records, result.verdicts)


def _show_plan(plan: list[dict[str, Any]], json: bool) -> None:
    if json:
        print(jsonlib.dumps(plan, indent=1))
        return
    tables: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in plan:
        tables.setdefault((row["dataset"], ", ".join(row["sensitive"]), row["model"]), []).append(row)
    lines = [
        [
            *table,
            _methods(rows),
            *(sum(row[key] for row in rows) for key in ("stored", "missing")),
        ]
        for table, rows in tables.items()
    ]
    headers = ["dataset", "sensitive", "model", "methods", "stored", "missing"]
    print(plain_table(lines, headers, [14, 15, None, 19, None, None]))
    stored, missing = (sum(row[key] for row in plan) for key in ("stored", "missing"))
    print(f"\n{stored + missing:,} runs: {stored:,} stored, {missing:,} to make. Nothing was trained or judged.")


def _methods(rows: list[dict[str, Any]]) -> str:
    """As in 'bl, sf×8' for a search, and 'bl, sf at 6 weights' for a sweep."""
    names = Counter(row["method"] + (f"×{row['candidates']}" if row["candidates"] > 1 else "") for row in rows)
    return ", ".join(name + (f" at {count} weights" if count > 1 else "") for name, count in names.items())


def _name_models(paths: list[str | None], json: bool) -> None:
    saved = [path for path in paths if path]
    if saved:
        line = f"Model: {saved[0]}" + (f" (and {len(saved) - 1} more beside it)" if len(saved) > 1 else "")
        log.info(line) if json else print(f"\n{printable(line)}")

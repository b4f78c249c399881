"""The commands that never train: evaluate, report, predict and export."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import fairbench
from fairbench.cli import flags as shared
from fairbench.cli.flags import with_flags
from fairbench.cli.output import Output, finish
from fairbench.errors import InputError
from fairbench.options import DecisionOptions, PredictionOptions, Presentation, TableArguments
from fairbench.progress import log

SavedModel = Annotated[Path, typer.Argument(help="A record's model_file.", metavar="MODEL")]


@with_flags(TableArguments, DecisionOptions)
def evaluate(
    model: shared.ModelArgument = None,
    dataset: Annotated[
        str | None,
        typer.Option(help="Score every row of this. Default: the model's own test split.", metavar="NAME|FILE"),
    ] = None,
    predictions: shared.PredictionsFlag = None,
    scores: shared.ScoresFlag = None,
    lower_is_better: shared.LowerIsBetterFlag = False,
    trust: shared.TrustFlag = False,
    device: shared.DeviceFlag = "auto",
    results: Annotated[
        Path | None, typer.Option(help="Also store the record here, for `report`.", metavar="DIR")
    ] = None,
    gate: Annotated[
        list[str] | None,
        typer.Option(help="A condition such as 'fta >= 0.99'; repeatable.", metavar="TEXT", rich_help_panel="Gates"),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            help="Fail if worse than this older model on the same rows.", metavar="MODEL", rich_help_panel="Gates"
        ),
    ] = None,
    baseline_threshold: Annotated[
        str | None,
        typer.Option(help="The baseline's own threshold. Default: --threshold", metavar="T", rich_help_panel="Gates"),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="A smaller loss is no regression. Default: 0.005", metavar="SIZE", rich_help_panel="Gates"),
    ] = None,
    groups: Annotated[
        Path | None, typer.Option(help="Write the group tables as CSV.", metavar="FILE", rich_help_panel="Output")
    ] = None,
    junit: shared.JunitFlag = None,
    summary: shared.SummaryFlag = None,
    json: shared.JsonFlag = False,
    format: shared.FormatFlag = None,
    to: shared.ToFlag = None,
    **flags: Any,
) -> None:
    """Audit a model, or decisions already made. Never trains."""
    from fairbench.reporting.view import View
    from fairbench.results.records import complete
    from fairbench.results.store import Store

    output = Output(json, format, to, junit, summary, groups)
    if results:
        Store(results).check_writable()
    record = fairbench.evaluate(
        model,
        dataset,
        predictions=predictions,
        scores=scores,
        lower_is_better=lower_is_better,
        gates=gate,
        baseline=baseline,
        baseline_threshold=baseline_threshold,
        tolerance=tolerance,
        trust=trust,
        device=device,
        **flags,
    )
    if results:
        log.info(f"Wrote {Store(results).keep_evaluation(complete(record))}")
    output.show([record], View(groups=True), record.verdicts)
    finish([record], record.verdicts)


@with_flags(Presentation)
def report(
    folder: Annotated[
        Path | None,
        typer.Argument(help="A result store, or leaderboard. Default: ./results", metavar="[DIR]", show_default=False),
    ] = None,
    results: Annotated[Path | None, typer.Option(help="The same as DIR.", metavar="DIR")] = None,
    dataset: Annotated[list[str] | None, typer.Option(help="Only these datasets.", metavar="A,B")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Only these methods.", metavar="A,B")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Only these models.", metavar="A,B")] = None,
    sensitive: Annotated[
        list[str] | None, typer.Option(help="Only the setting with exactly these attributes.", metavar="A,B")
    ] = None,
    format: shared.FormatFlag = None,
    to: shared.ToFlag = None,
    **flags: Any,
) -> None:
    """Render stored records as tables of mean±std, figures or one HTML page. Never trains."""
    if folder and results and folder != results:
        raise InputError(f"Give one results folder, not both {folder} and --results {results}.")
    output = Output(format=format, to=to)
    found = fairbench.report(
        folder or results or "results", dataset=dataset, method=method, model=model, sensitive=sensitive, **flags
    )
    if to:
        output.write(found.shown, found.view)
    else:
        sys.stdout.write(found.report(format or "terminal"))


@with_flags(DecisionOptions, PredictionOptions)
def predict(
    model: Annotated[Path, typer.Argument(help="A saved model, or an outside model's file.", metavar="MODEL")],
    dataset: shared.DatasetFlag,
    to: Annotated[Path | None, typer.Option(help="Write the CSV here. Default: stdout.", metavar="FILE")] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add a score_CLASS column for each class.")] = False,
    trust: shared.TrustFlag = False,
    **flags: Any,
) -> None:
    """Write a table's rows as CSV with a `prediction` column, in the label's own values."""
    from fairbench.data.writing import check_csv_name, free_name, write_csv
    from fairbench.opening.predictions import predict_table

    check_csv_name(to)
    cells, predicted = predict_table(model, dataset, scores, trust, flags)
    for wanted, values in predicted.items():
        if (name := free_name(wanted, cells.columns)) != wanted:
            log.warning(f"The table has a {wanted!r} column already, so the new one is {name!r}.")
        cells = cells.assign(**{name: values.to_numpy()})
    write_csv([cells], to)


def export(
    model: SavedModel,
    to: Annotated[Path, typer.Option(help="The ONNX file to write.", metavar="FILE.onnx")],
    threshold: Annotated[
        str | None, typer.Option(help="Decide as `predict` does at this threshold.", metavar="[VALUE=]T")
    ] = None,
) -> None:
    """Write the whole pipeline, from typed columns to decision, as one ONNX file."""
    from fairbench.api.load import load

    log.info(f"Wrote {load(model).export(to, threshold)}")

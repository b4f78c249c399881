"""The `explain` command."""

import sys
from typing import Annotated, Any

import typer

import fairbench
from fairbench.cli import flags as shared
from fairbench.cli.flags import with_flags
from fairbench.cli.output import Output
from fairbench.options import DecisionOptions, TableArguments
from fairbench.progress import log


@with_flags(TableArguments, DecisionOptions)
def explain(
    model: shared.ModelArgument = None,
    dataset: Annotated[
        str | None,
        typer.Option(help="Explain every row of this. Default: the model's own test split.", metavar="NAME|FILE"),
    ] = None,
    predictions: shared.PredictionsFlag = None,
    scores: shared.ScoresFlag = None,
    lower_is_better: shared.LowerIsBetterFlag = False,
    linked: Annotated[bool, typer.Option("--linked", help="Let linked columns change with their attribute.")] = False,
    trust: shared.TrustFlag = False,
    device: shared.DeviceFlag = "auto",
    limit: Annotated[
        int, typer.Option(help="How many biased rows to list.", metavar="N", min=0, rich_help_panel="Output")
    ] = 10,
    json: Annotated[
        bool, typer.Option("--json", help="Print the diagnosis as JSON, and nothing else.", rich_help_panel="Output")
    ] = False,
    format: Annotated[
        str | None,
        typer.Option(
            help="terminal, markdown, json, html; or csv for every biased row.",
            metavar="NAME",
            rich_help_panel="Output",
        ),
    ] = None,
    to: shared.ToFlag = None,
    **flags: Any,
) -> None:
    """Show who a model treats unfairly, and the smallest change that flips each biased row."""
    from fairbench.reporting.render import choose_diagnosis_format

    chosen = choose_diagnosis_format(to, format)
    Output(json, format, to)
    from fairbench.data.writing import write_csv

    explanation = fairbench.explain(
        model,
        dataset,
        predictions=predictions,
        scores=scores,
        lower_is_better=lower_is_better,
        linked=linked,
        trust=trust,
        device=device,
        **flags,
    )

    if to:
        log.info(f"Wrote {explanation.write(to, chosen, limit)}")
    printed = "json" if json else "terminal" if to else chosen
    if printed == "csv":
        write_csv([explanation.counterexamples], None)
    else:
        sys.stdout.write(explanation.render(printed, limit))
    if printed in ("csv", "json"):
        for warning in explanation.diagnosis["warnings"]:
            log.warning(warning)

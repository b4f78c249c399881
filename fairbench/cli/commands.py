"""The commands, in the order of --help. Each is its own flags, its function in the API, and its output.

A command's docstring is its help. Libraries are imported inside the commands, so that --help starts at once.
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import fairbench
from fairbench.cli.flags import command, make_app as make_app
from fairbench.cli.output import Output, finish
from fairbench.errors import InputError
from fairbench.idle_flags import check_flags
from fairbench.options import (
    CaseOptions,
    DecisionOptions,
    ExecutionOptions,
    Flag,
    PredictionOptions,
    Presentation,
    TableArguments,
    Training,
    Tuning,
)
from fairbench.progress import log
from fairbench.text import plain_table, printable

_argument = partial(Flag, positional=True, default=...)
_names = partial(Flag, metavar="A,B", repeated=True)
_file = partial(Flag, metavar="FILE", kind=Path)
_dataset = partial(Flag, metavar="NAME|FILE")
_of_training = partial(Flag, panel="Training")
_of_gates = partial(Flag, panel="Gates")
_of_output = partial(Flag, panel="Output")

_ANY_MODEL = "A saved model, or an outside model's file."
_REPORT_FILE = "Write the report here. Its ending sets the format."
MODEL = _argument(_ANY_MODEL, "MODEL", Path)
OPTIONAL_MODEL = _argument(_ANY_MODEL, "[MODEL]", Path, default=None)
DATASET = _dataset("A catalogue name, a TOML description, or a table.", default=...)
SEED = _of_training("Exactly this seed.", "N", int)
RUNS = _of_training("Seeds 0 to N-1.", "N", int)
SET = _of_training("A method's option; repeatable.", "[METHOD.]KEY=VALUE", repeated=True, name="--set")
MARGIN = _of_gates("How far a 95% bound may miss a limit. Default: 0.1 for a ratio, else 0.05", "X", float)
TRUST = Flag("Open a pickle or joblib file, which can run any code.")
JSON = _of_output("Print one JSON list of records, and nothing else.")
FORMAT = _of_output("terminal, markdown, latex, csv, json, html; or png, svg, pdf for figures.", "NAME")
TO = _file(_REPORT_FILE, panel="Output")
FOR_CI = {
    "junit": _file("Write the verdicts as JUnit XML.", panel="Gates"),
    "summary": _file("Append a Markdown job summary.", panel="Gates"),
    "json": JSON,
}


@command(
    TableArguments,
    Training,
    Tuning,
    ExecutionOptions,
    Presentation,
    recipe=_argument(
        "A TOML file, or quick, leaderboard, benchmark, table3 to table6 or paper. Default: ./fairbench.toml, "
        "else quick.",
        "[RECIPE]",
        default=None,
    ),
    dataset=_names("Datasets. With no RECIPE, none is read."),
    method=_names("Methods. Default: the paper's seven and unaware."),
    model=_names("Models. Default: fcnn3"),
    seed=SEED,
    runs=RUNS,
    options=SET,
    dry_run=Flag("Show the plan, and train nothing."),
    gates=_of_gates("A condition such as 'sf.acc >= bl.acc - 0.01'; repeatable.", "TEXT", repeated=True, name="--gate"),
    baseline=_of_gates("Fail on a regression against these results.", "DIR", Path),
    baseline_metrics=_names(
        "What may not regress. Default: acc, fta, tfr and each attribute's impact_ratio",
        panel="Gates",
        name="--baseline-metric",
    ),
    tolerance=_of_gates("The size below which a change is no regression.", "SIZE", float, default=0.005),
    **FOR_CI,
    format=FORMAT,
    to=TO,
    save_entries=_file("Write the runs as a leaderboard's entries.", panel="Output"),
)
def compare(**given: Any) -> None:
    """Fill in a grid's missing runs, print the table, and judge the gates. Default: ten runs."""
    output = Output.taken_from(given)
    result = fairbench.compare(**given)
    if "dry_run" in given:
        from fairbench.cli.listing import show_plan

        show_plan(result.plan, output.json)
    else:
        output.show(result)
        finish(result)


@command(
    TableArguments,
    Training,
    ExecutionOptions,
    method=Flag("bl, sf, sf_3, … (see `fairbench methods`).", "NAME", default=...),
    dataset=DATASET,
    model=Flag("fcnn3, fcnn5, lr, svm or gbdt.", "NAME", default="fcnn3"),
    seed=SEED,
    runs=RUNS,
    options=SET,
    json=JSON,
)
def train(**given: Any) -> None:
    """Make these runs exist: fit, save, score and record. Safe to repeat. Default: seed 0."""
    from fairbench.reporting.view import View

    output = Output.taken_from(given)
    runs = fairbench.Comparison(fairbench.train(**given), [], [], View())
    output.show(runs)
    output.name_models([record["model_file"] for record in runs.records])
    finish(runs)


@command(
    TableArguments,
    DecisionOptions,
    Training,
    ExecutionOptions,
    model=MODEL,
    margin=MARGIN,
    require=Flag("What the new model must meet, as in 'impact_ratio >= 0.8'; repeatable.", "GATE", repeated=True),
    method=Flag("Train a network further by this method, in place of the search.", "NAME"),
    dataset=_dataset("The table. Default: a saved model's own."),
    to=_file("Write the new model here, if it passes."),
    report=_file(_REPORT_FILE),
    trust=TRUST,
    seed=SEED,
    options=SET,
    **FOR_CI,
)
def mitigate(to: Path | None = None, report: Path | None = None, **given: Any) -> None:
    """Find a fairer model near this one, and show before and after."""
    output = Output.taken_from(given, to=report)
    result = fairbench.mitigate(to=to, **given)
    pair = fairbench.Comparison(list(result), result.verdicts, [], result.view)
    output.show(pair)
    kept = to or result.after["model_file"]
    if result.passed and kept:
        output.name_models([kept])
    elif result.passed:
        log.warning("The new model was not kept. Add --to FILE.")
    elif to:
        log.error(f"{to} was not written, as the new model did not pass.")
    finish(pair)


@command(
    CaseOptions,
    TableArguments,
    DecisionOptions,
    model=OPTIONAL_MODEL,
    dataset=_dataset("Score every row of this. Default: the model's own test split."),
    results=Flag("Also store the record here, for `report`.", "DIR", Path),
    gates=_of_gates("A condition such as 'fta >= 0.99'; repeatable.", "TEXT", repeated=True, name="--gate"),
    margin=MARGIN,
    baseline=_of_gates("Fail if worse than this older model on the same rows.", "MODEL", Path),
    baseline_threshold=_of_gates("The baseline's own threshold. Default: --threshold", "T"),
    tolerance=_of_gates("A smaller loss is no regression. Default: 0.005", "SIZE", float),
    groups=_file("Write the group tables as CSV.", panel="Output"),
    **FOR_CI,
    format=FORMAT,
    to=TO,
)
def evaluate(results: Path | None = None, **given: Any) -> None:
    """Audit a model, or decisions already made. Never trains."""
    from fairbench.reporting.invocation import Invocation
    from fairbench.results.records import complete
    from fairbench.results.store import check_store, keep_evaluation

    output = Output.taken_from(given)
    if results:
        check_store(results)
    record = fairbench.evaluate(**given).asked_by(Invocation.of(given, shell=True))
    if results:
        keep_evaluation(results, complete(record))
    audit = fairbench.Comparison([record], record.verdicts, [], record.view)
    output.show(audit)
    finish(audit)


@command(
    CaseOptions,
    TableArguments,
    DecisionOptions,
    model=OPTIONAL_MODEL,
    dataset=_dataset("Explain every row of this. Default: the model's own test split."),
    linked=Flag("Let linked columns change with their attribute."),
    limit=_of_output("How many biased rows to list. Default: 10", "N", int, least=0),
    json=_of_output("Print the diagnosis as JSON, and nothing else."),
    format=_of_output("terminal, markdown, json, html; or csv for every biased row.", "NAME"),
    to=TO,
)
def explain(**given: Any) -> None:
    """Show who a model treats unfairly, and the smallest change that flips each biased row."""
    from fairbench.data.writing import write_csv
    from fairbench.reporting.invocation import Invocation
    from fairbench.reporting.render import LIMIT, choose_diagnosis_format

    chosen = choose_diagnosis_format(given.get("to"), given.get("format"))
    output = Output.taken_from(given)
    printed = "json" if output.json else "terminal" if output.to else chosen
    check_flags(given, no_listing=printed in ("csv", "json") and not output.to)
    limit = given.pop("limit", LIMIT)
    explanation = fairbench.explain(**given)
    explanation.invocation = Invocation.of(given, shell=True)
    if output.to:
        log.info(f"Wrote {explanation.write(output.to, chosen, limit)}")
    if printed == "csv":
        write_csv([explanation.counterexamples], None)
    else:
        sys.stdout.write(explanation.render(printed, limit))
    if printed in ("csv", "json"):
        for warning in explanation.diagnosis["warnings"]:
            log.warning(warning)


@command(
    Presentation,
    folder=_argument("A result store, or leaderboard. Default: ./results", "[DIR]", Path, default=None),
    results=Flag("The same as DIR.", "DIR", Path),
    dataset=_names("Only these datasets."),
    method=_names("Only these methods."),
    model=_names("Only these models."),
    sensitive=_names("Only the setting with exactly these attributes."),
    format=FORMAT,
    to=TO,
)
def report(folder: Path | None = None, **given: Any) -> None:
    """Render stored records as tables of mean±std, figures or one HTML page. Never trains."""
    if folder and given.setdefault("results", folder) != folder:
        raise InputError(f"Give one results folder, not both {folder} and --results {given['results']}.")
    output = Output.taken_from(given)
    found = fairbench.report(**given)
    if output.to:
        for path in found.save(output.to, output.format):
            log.info(f"Wrote {path}")
    else:
        sys.stdout.write(found.report(output.format or "terminal"))


@command(
    DecisionOptions,
    PredictionOptions,
    model=MODEL,
    dataset=DATASET,
    to=_file("Write the CSV here. Default: stdout."),
    scores=Flag("Add a score_CLASS column for each class."),
    trust=TRUST,
)
def predict(
    model: Path, dataset: str, to: Path | None = None, scores: bool = False, trust: bool = False, **given: Any
) -> None:
    """Write a table's rows as CSV with a `prediction` column, in the label's own values."""
    from fairbench.data.writing import check_csv_name, free_name, write_csv
    from fairbench.opening.any_model import predict_table

    check_csv_name(to)
    cells, predicted = predict_table(model, dataset, scores, trust, given)
    for wanted, values in predicted.items():
        name = free_name(wanted, cells.columns)
        if name != wanted:
            log.warning(f"The table has a {wanted!r} column already, so the new one is {name!r}.")
        cells = cells.assign(**{name: values.to_numpy()})
    write_csv([cells], to)


@command(
    model=_argument("A record's model_file.", "MODEL", Path),
    to=Flag("The ONNX file to write.", "FILE.onnx", Path, default=...),
    threshold=Flag("Decide as `predict` does at this threshold.", "[VALUE=]T"),
)
def export(model: Path, to: Path, threshold: str | None = None) -> None:
    """Write the whole pipeline, from typed columns to decision, as one ONNX file."""
    log.info(f"Wrote {fairbench.load(model).export(to, threshold)}")


@command(
    TableArguments,
    file=_argument("A table, a description or a catalogue name.", "FILE"),
    to=Flag("Write the table's TOML description here.", "FILE.toml", Path),
)
def inspect(file: str, to: Path | None = None, **given: Any) -> None:
    """Show how a table is read: its layout, each column's type and role, and anything to beware of."""
    found = fairbench.inspect(file, **given)
    if to:
        log.info(f"Wrote {found.save(to)}")
    print(found)


@command(
    names=_argument("With none, list the catalogue.", "[NAME]...", repeated=True, default=None),
    source=Flag("A file or folder already at hand.", "PATH", Path, name="--from"),
    mirror=Flag("Fetch from under this address.", "URL"),
)
def download(names: Sequence[str] = (), **given: Any) -> None:
    """Put datasets in the cache, checksum-verified."""
    from fairbench.data.catalogue import cache_folder, entry

    if not names and "source" in given:
        raise InputError("Name the dataset that --from holds, as in: fairbench download diabetes --from FILE.")
    if not names:
        known = fairbench.catalogue()
        print(plain_table(known.to_numpy().tolist(), list(known), [None, None, 52]))
        print(f"\nCache: {printable(cache_folder())}")
    for name in [str(entry(name).name) for name in names]:
        print(printable(f"{name}: {fairbench.download(name, **given)}"))


@command(
    TableArguments,
    dataset=DATASET,
    to=_file("The CSV to write; .csv.gz is compressed.", default=...),
    counterparts=Flag("Draw this many a row, instead of listing all.", "N", int),
    linked=Flag("Change linked columns with their attributes."),
    seed=Flag("Seeds the draws.", "N", int, default=0),
    allow_large=Flag("Write more than 10 million rows."),
)
def augment(**given: Any) -> None:
    """Export each row's similar sub-population. Training never needs it."""
    fairbench.augment(**given)


@command()
def methods() -> None:
    """List the methods, plugins included, with their options, defaults and search spaces."""
    from fairbench.cli.listing import show_methods

    show_methods()

"""The commands, in the order of --help. Each is its own flags, its function in the API, and its output.

A command's docstring is its help, and ends with an example that fits 80 columns. Libraries are imported inside the
commands, so that --help starts at once.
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

_argument = partial(Flag, positional=True)
_names = partial(Flag, metavar="A,B", repeated=True)
_file = partial(Flag, metavar="FILE", kind=Path)
_dataset = partial(Flag, metavar="NAME|FILE")
_of_training = partial(Flag, panel="Training")
_of_gates = partial(Flag, panel="Gates")
_of_output = partial(Flag, panel="Output")

_ANY_MODEL = "A saved model, or an outside model's file."
_REPORT_FILE = "Write the report here. Its ending sets the format."
MODEL = _argument(_ANY_MODEL, "MODEL", Path, required=True)
OPTIONAL_MODEL = _argument(_ANY_MODEL, "[MODEL]", Path)
DATASET = _dataset("A catalogue name, a TOML description, or a table.", required=True)
SEED = _of_training("Exactly this seed.", "N", int)
RUNS = _of_training("Seeds 0 to N-1.", "N", int)
SET = _of_training("A method's option; repeatable.", "[METHOD.]KEY=VALUE", repeated=True, name="--set")
MARGIN = _of_gates("How far a 95% bound may miss a limit. Default: 0.1 for a ratio, else 0.05", "X", float)
TRUST = Flag("Open a pickle or joblib file, which can run any code.", panel="The model")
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
        "A TOML file, or quick, planted, leaderboard, benchmark, table3 to table6 or paper. Default: "
        "./fairbench.toml, else quick.",
        "[RECIPE]",
    ),
    dataset=_names("Catalogue names, descriptions or tables. They need no RECIPE."),
    method=_names("Methods, by name or as FILE.py:Class. Default: the paper's seven and unaware."),
    mechanism=_names(
        "Plant these biases, by name or as FILE.py:function, and score on the clean labels.", panel="Training"
    ),
    model=_names("fcnn3, fcnn5, lr, svm or gbdt. Default: fcnn3"),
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
    tolerance=_of_gates("The size below which a change is no regression. Default: 0.005", "SIZE", float),
    **FOR_CI,
    format=FORMAT,
    to=TO,
    save_entries=_file("Write the runs as a leaderboard's entries.", panel="Output"),
    everyday="method dataset label sensitive model runs options to",
)
def compare(**given: Any) -> None:
    """Benchmark methods: train what is missing, print the table, judge the gates.

    Each method gets ten seeds by default, and flags override the recipe.

    ```
    fairbench compare --dataset german --method bl,sf,unaware
    ```
    """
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
    method=Flag("bl, sf, sf_3, … (see `fairbench methods`), or FILE.py:Class.", "NAME", required=True),
    dataset=DATASET,
    model=Flag("fcnn3, fcnn5, lr, svm or gbdt. Default: fcnn3", "NAME"),
    seed=SEED,
    runs=RUNS,
    options=SET,
    json=JSON,
    everyday="method dataset label sensitive model runs options",
)
def train(**given: Any) -> None:
    """Train one method, save its models, and audit them. Safe to repeat.

    It trains seed 0 by default, and skips the runs that are stored.

    ```
    fairbench train --method sf --dataset german
    ```
    """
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
    method=_of_training("Train a network further by this method, in place of the search.", "NAME"),
    dataset=_dataset("The table. Default: a saved model's own."),
    to=_file("Write the new model here, if it passes."),
    report=_file(_REPORT_FILE),
    trust=TRUST,
    seed=SEED,
    options=SET,
    **FOR_CI,
    everyday="require dataset label sensitive favorable threshold to report",
)
def mitigate(to: Path | None = None, report: Path | None = None, **given: Any) -> None:
    r"""Repair a model: find a fairer one near it, and show before and after.

    ```
    fairbench mitigate model.json --dataset applicants.csv \
        --label repaid --sensitive sex,race \
        --require 'impact_ratio >= 0.8' --to fairer.json
    ```
    """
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
    results=_of_output("Also store the record here, for `report`.", "DIR", Path),
    gates=_of_gates("A condition such as 'impact_ratio >= 0.8'; repeatable.", "TEXT", repeated=True, name="--gate"),
    margin=MARGIN,
    baseline=_of_gates("Fail if worse than this older model on the same rows.", "MODEL", Path),
    baseline_threshold=_of_gates("The baseline's own threshold. Default: --threshold", "T"),
    tolerance=_of_gates("A smaller loss is no regression. Default: 0.005", "SIZE", float),
    groups=_file("Write the group tables as CSV.", panel="Output"),
    **FOR_CI,
    format=FORMAT,
    to=TO,
    everyday="dataset label sensitive favorable predictions threshold gates to",
)
def evaluate(results: Path | None = None, **given: Any) -> None:
    r"""Audit a model, or decisions already made. Never trains.

    ```
    fairbench evaluate model.json --dataset applicants.csv \
        --label repaid --sensitive sex,race --gate 'impact_ratio >= 0.8'
    ```
    """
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
    everyday="dataset label sensitive favorable threshold reference to",
)
def explain(**given: Any) -> None:
    r"""Show whom a model treats differently, and through which columns.

    ```
    fairbench explain model.json --dataset applicants.csv \
        --label repaid --sensitive sex,race --to explained.html
    ```
    """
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
    folder=_argument("A result store, or planted or leaderboard. Default: ./results", "[DIR]", Path),
    results=Flag("The same as DIR.", "DIR", Path),
    dataset=_names("Only these datasets."),
    method=_names("Only these methods."),
    model=_names("Only these models."),
    sensitive=_names("Only the setting with exactly these attributes."),
    format=FORMAT,
    to=TO,
    everyday="dataset method model metrics across to",
)
def report(folder: Path | None = None, **given: Any) -> None:
    """Show stored runs as tables, figures or one HTML page. Never trains.

    ```
    fairbench report planted --model gbdt --to ranks.tex
    ```
    """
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
    to=_file("Write the CSV here; .csv.gz is compressed. Default: stdout."),
    scores=Flag("Add a score_CLASS column for each class."),
    trust=TRUST,
    everyday="dataset to threshold scores",
)
def predict(
    model: Path, dataset: str, to: Path | None = None, scores: bool = False, trust: bool = False, **given: Any
) -> None:
    """Write a table's rows as CSV, with a model's decision for each.

    The new column, `prediction`, is in the label's own values. The table needs no label, its columns may be in any
    order, and those that the model does not read pass through.

    ```
    fairbench predict model.json --dataset applicants.csv --to decided.csv
    ```
    """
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
    model=_argument("A record's model_file.", "MODEL", Path, required=True),
    to=Flag("The ONNX file to write.", "FILE.onnx", Path, required=True),
    threshold=Flag("Decide as `predict` does at this threshold.", "[VALUE=]T"),
)
def export(model: Path, to: Path, threshold: str | None = None) -> None:
    """Write a model that fairbench trained as one ONNX file.

    The file holds the whole pipeline, from typed columns to the decision.

    ```
    fairbench export seed-0.safetensors --to model.onnx
    ```
    """
    log.info(f"Wrote {fairbench.load(model).export(to, threshold)}")


@command(
    TableArguments,
    file=_argument("A table, a description or a catalogue name.", "FILE", required=True),
    to=Flag("Write the table's TOML description here.", "FILE.toml", Path),
    everyday="label sensitive favorable to",
)
def inspect(file: str, to: Path | None = None, **given: Any) -> None:
    """Show how a table is read, and anything in it to beware of.

    It gives each column's type and role, and how well the other columns together predict each sensitive attribute: an
    AUC on held-out rows, which needs 500 rows and uses at most 20,000.

    ```
    fairbench inspect applicants.csv --label repaid --sensitive sex,race
    ```
    """
    found = fairbench.inspect(file, **given)
    if to:
        log.info(f"Wrote {found.save(to)}")
    print(found)


@command(
    names=_argument("With none, list the catalogue.", "[NAME]...", repeated=True),
    source=Flag("A file or folder already at hand.", "PATH", Path, name="--from"),
    mirror=Flag("Fetch from under this address.", "URL"),
)
def download(names: Sequence[str] = (), **given: Any) -> None:
    """List the catalogue, or put its datasets in the cache, checksum-verified.

    ```
    fairbench download diabetes --from diabetes.zip
    ```
    """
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
    to=_file("The CSV to write; .csv.gz is compressed.", required=True),
    counterparts=Flag("Draw this many a row, instead of listing all. A continuous attribute needs it.", "N", int),
    linked=Flag("Change linked columns with their attributes."),
    seed=Flag("Seeds the draws. Default: 0", "N", int),
    allow_large=Flag("Write more than 10 million rows."),
    everyday="dataset sensitive to counterparts",
)
def augment(**given: Any) -> None:
    """Write each row's counterparts: its copies with other sensitive values.

    `source_row` gives the row's number, from 1. With `--proxies`, each row is written in each of its other groups
    instead, and `moved_attribute` says which attribute changed. Training never needs this file.

    ```
    fairbench augment --dataset german --sensitive sex --to copies.csv
    ```
    """
    fairbench.augment(**given)


@command()
def methods() -> None:
    """List the methods, plugins included, with their options and search spaces.

    ```
    fairbench methods
    ```
    """
    from fairbench.cli.listing import show_methods

    show_methods()

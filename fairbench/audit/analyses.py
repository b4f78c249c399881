"""From a case to its record, through every analysis that applies.

An *analysis* answers one question about a case, in one file. To add one, write its `run` and list it in `ANALYSES`.
What it appends to the record's `tables` is shown in reports with no further code.
"""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from fairbench.audit import (
    amounts,
    controls,
    estimated_groups,
    guesses,
    individuals,
    outcomes,
    over_time,
    proxy_audit,
    strata,
)
from fairbench.audit.case import Case
from fairbench.data.dataset import Dataset
from fairbench.results.keys import installed_version
from fairbench.results.records import Fields, Record, complete
from fairbench.threads import one_thread
from fairbench.version import VERSION


@dataclass(frozen=True)
class Analysis:
    """`run` adds to the fields of a case's record, in which it finds what the earlier analyses put there.

    Its notes go in "warnings". A note on a metric that is undefined becomes the reason for that.

    Example:
        def count_refusals(case, fields):
            refused = int((~case.dataset.schema.is_favorable(case.decisions)).sum())
            fields.setdefault("tables", []).append({"title": "Refusals", "rows": [{"People": refused}]})

        ANALYSES.append(Analysis("refusals", count_refusals))
    """

    key: str
    run: Callable[[Case, Fields], None]
    applies: Callable[[Case], object] = lambda case: True
    takes_counts: bool = False  # whether it is right where a row is `dataset.counts` people; else the rows are repeated
    metric: str = ""  # one that it measures; where that is among a long table's `sampled`, it gets only the sample


def _is_asked(option: str, case: Case) -> bool:
    """A benchmark leaves out what a table's description asks of an audit."""
    return bool(getattr(case.dataset.description, option)) and not case.brief


def _is_asked_of_decisions(option: str, case: Case) -> bool:
    return _is_asked(option, case) and not case.has_amounts


def _over_time(case: Case, fields: Fields) -> None:
    """Each period is audited by this very list."""
    over_time.analyse(case, fields, record_of)


ANALYSES = [
    Analysis("outcomes", outcomes.analyse, lambda case: not case.has_amounts, takes_counts=True),
    Analysis("amounts", amounts.analyse, lambda case: case.has_amounts),
    Analysis("guesses", guesses.analyse, lambda case: not case.brief, takes_counts=True),
    # A model that ignores an attribute has no FTA to speak of, and is the very one whose proxies matter.
    Analysis(
        "proxies", proxy_audit.analyse, lambda case: case.has_model and case.dataset.proxy_choice, metric="fta_proxy"
    ),
    Analysis(
        "individuals",
        individuals.analyse,
        lambda case: case.has_model and case.dataset.sensitive and not case.has_amounts,
        takes_counts=True,
        metric="fta",
    ),
    Analysis("strata", strata.analyse, partial(_is_asked_of_decisions, "within"), takes_counts=True),
    # It adds attributes that the dataset lacks, so it follows every analysis that knows only those that it has.
    Analysis("estimated groups", estimated_groups.analyse, partial(_is_asked_of_decisions, "probabilities")),
    Analysis("controls", controls.analyse, lambda case: case.has_amounts or _is_asked("legitimate", case)),
    Analysis("periods", _over_time, partial(_is_asked, "over"), takes_counts=True),
]


@one_thread()
def record_of(case: Case, *more: Fields) -> Record:
    """The record of `case`, with `more` fields laid over its provenance."""
    began = time.perf_counter()
    fields: Fields = {}
    for analysis in ANALYSES:
        rows = case.sample if case.sample and analysis.metric in case.sampled else case
        if analysis.applies(rows):
            analysis.run(rows, fields)
    return make_record(
        case.dataset, case.provenance, {"timings": {"audit": time.perf_counter() - began}}, *more, fields
    )


def make_record(dataset: Dataset, *parts: Fields) -> Record:
    """A record of `dataset` from further fields."""
    schema = dataset.schema
    fields = {
        "dataset": dataset.name,
        "sensitive": list(dataset.sensitive),
        "label": schema.label,
        "classes": list(schema.classes),
        "favorable": schema.favorable_name,
        "left_out": dataset.left_out,
        "fixed_test": bool(dataset.fixed_test),
        "metrics": {},
        "versions": _versions(),
        "warnings": dataset.warnings,
        "rows": {"unlabelled": dataset.unlabelled} if dataset.unlabelled else {},
    }
    return complete(fields, *parts)


@cache
def _versions() -> dict[str, str]:
    """An audit needs no torch, so a library that is not installed is left out."""
    libraries = {name: version for name in ("torch", "numpy", "scikit-learn") if (version := installed_version(name))}
    return {"fairbench": VERSION, "python": platform.python_version()} | libraries

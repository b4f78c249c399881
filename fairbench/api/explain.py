"""`fairbench.explain`, and the explanation that it returns."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.api.cases import Case
from fairbench.api.decisions import audit_column, check_one_source
from fairbench.api.evaluate import open_case, score_case
from fairbench.audit.comparable import context_of
from fairbench.audit.diagnosis import Diagnosis, diagnose
from fairbench.audit.doubts import cautions
from fairbench.audit.group_tables import Decided, tabulate
from fairbench.audit.probe import differs
from fairbench.audit.soundness import Recorded
from fairbench.data.columns import Column
from fairbench.data.one_hot import declared
from fairbench.data.proxy_choice import AUTO
from fairbench.data.reading import find_column
from fairbench.data.sources import Origin
from fairbench.data.writing import free_name, write_csv
from fairbench.errors import InputError
from fairbench.files import MadeFromFiles, sparing_inputs, write_file
from fairbench.options import (
    DecisionOptions,
    TableArguments,
    sort_keywords,
)
from fairbench.progress import log
from fairbench.reporting.render import LIMIT, choose_diagnosis_format, render_diagnosis
from fairbench.reporting.sections.diagnosis_findings import change_sentence, verdict
from fairbench.reporting.sections.proxy_grids import proxy_sentence
from fairbench.results.records import complete
from fairbench.spelling import as_text
from fairbench.threads import one_thread

if TYPE_CHECKING:
    from fairbench.audit.proxy_flips import ProxyFlips


class Explanation(MadeFromFiles):
    """Who a model treats unfairly. Printing it gives the terminal's report.

    `diagnosis` holds every figure and every biased row, as `fairbench explain --json` prints them.

        explanation = fairbench.explain(model, applicants, sensitive="sex")
        explanation.counterexamples.head()
        explanation.write("explained.html")
    """

    def __init__(self, case: Case, found: Diagnosis, automatic: bool = False) -> None:
        self._case, self._found = case, found
        self._moved: ProxyFlips | None = None
        dataset = case.dataset
        schema, rule = dataset.schema, dataset.description.min_group
        decided = Decided(case.subject.expected(), dataset.labels, schema.classes, schema.favorable, dataset.weights)
        tables = tabulate(dataset.groupings, decided, rule)[0]
        doubts = [caution for table in tables[: len(dataset.sensitive)] for caution in cautions(table)]
        groups = case.fields.get("groups") or [table.fields for table in tables]
        fields: dict[str, Any] = {
            "format": 1,
            "dataset": dataset.name,
            **{key: case.fields.get(key) for key in ("method", "model", "seed", "model_file", "threshold")},
            "sensitive": list(dataset.sensitive),
            "unread": case.subject.unread(dataset.counterparts),
            "undefined": case.undefined,
            **found.fields,
            "groups": groups,
            "warnings": list(dict.fromkeys([*dataset.warnings, *case.fields.get("warnings", []), *doubts])),
        }
        if dataset.weights is not None:
            share = dataset.weights[found.rows].sum() / dataset.weights.sum()
            fields["warnings"].append(
                f"Each row is counted once. Weighted by {dataset.description.weights!r}, {share:.1%} are biased."
            )
        if dataset.proxy_choice and not case.random:
            fields |= self._move_proxies(fields["warnings"]) | {"proxies_automatic": automatic}
        self.diagnosis: dict[str, Any] = {"verdict": verdict(fields), **fields, "flips": self._flips(found)}

    @property
    def verdict(self) -> str:
        """The findings in plain words, the worst first."""
        return " ".join(self.diagnosis["verdict"])

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `evaluate` returns for the same model and rows."""
        return score_case(self._case).as_dict()

    @cached_property
    def counterexamples(self) -> pd.DataFrame:
        """Each biased row with its smallest change made, ready for `predict`, and what it was before."""
        return self._table(self._found, self.diagnosis["flips"], change_sentence)

    @cached_property
    def proxy_counterexamples(self) -> pd.DataFrame | None:
        """The same for each row whose decision changes with the proxies moved; None if they were not moved."""
        return self._moved and self._table(self._moved, self.diagnosis["proxy_flips"], proxy_sentence)

    def _table(
        self, found: "Diagnosis | ProxyFlips", flips: list[dict[str, Any]], sentence: Callable[..., str]
    ) -> pd.DataFrame:
        case = self._case
        schema, cells = case.dataset.schema, case.cells.iloc[found.rows].reset_index(drop=True)
        coded, added = case.subject.coded[found.rows], []
        for position, column in enumerate(schema.columns):
            name = find_column(column.name, list(cells.columns))
            before, after = coded[:, position], found.changes.get(position)
            if after is not None:
                added.append((f"original_{name}", cells[name]))
            cells[name] = _rewritten(column, cells[name], before, before if after is None else after)
        for each in declared(case.dataset.description):
            if (position := schema.names.index(each.attribute)) in found.changes:
                cells = each.written(schema.columns[position].decode(found.changes[position]), cells, case.cells)
        added.append(("model_decision", pd.Series(schema.label_values(found.decisions))))
        added.append(("changed_decision", pd.Series(schema.label_values(found.changed_decisions))))
        added.append(("change", pd.Series([sentence(flip) for flip in flips], dtype=object)))
        cells.insert(0, free_name("row", cells.columns), [flip["row"] for flip in flips])
        for name, values in added:
            cells[free_name(name, cells.columns)] = values
        return cells

    @sparing_inputs
    def write(self, path: str | os.PathLike[str], format: str | None = None, limit: int = LIMIT) -> Path:
        """Write the HTML report, the counterexamples as CSV, or the diagnosis as JSON, Markdown or text.

        The counterexamples with the proxies moved go in a second CSV file, whose name adds "-proxies".
        """
        path = Path(path)
        format = choose_diagnosis_format(path, format)
        if format == "csv":
            write_csv([self.counterexamples], path)
            if self.proxy_counterexamples is not None:
                second = path.with_name(re.sub(r"(\.[^.]*(\.gz)?)?$", r"-proxies\g<0>", path.name, count=1))
                write_csv([self.proxy_counterexamples], second)
                log.info(f"Wrote {second}")
        else:
            write_file(path, self.render(format, limit))
        return path

    def render(self, format: str = "terminal", limit: int = LIMIT) -> str:
        """The report as `terminal`, `markdown`, `json` or `html` text. The first two list `limit` rows."""
        format = choose_diagnosis_format(None, format)
        if format == "csv":
            raise InputError("For CSV, use `write`, or the `counterexamples` table.")
        return render_diagnosis(self.diagnosis, format, limit, complete(self.record) if format == "html" else None)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<fairbench.Explanation: {self.diagnosis['biased']:,} of {self.diagnosis['rows']:,} rows biased>"

    def _move_proxies(self, warnings: list[str]) -> dict[str, Any]:
        from fairbench.audit.proxies import audit_proxies
        from fairbench.audit.proxy_flips import find_flips

        subject, schema = self._case.subject, self._case.dataset.schema
        with one_thread():
            audit = audit_proxies(subject, self._case.dataset, subject.own())
            self._moved = moved = find_flips(audit)
            fields = audit.metrics() | audit.fields(schema.favored) | {"warnings": [*warnings, *audit.warnings()]}
        flips, needed = self._flips(moved), {schema.names[place]: each for place, each in moved.needed.items()}
        for index, (flip, chosen) in enumerate(zip(flips, moved.chosen, strict=True)):
            flip |= {"attribute": moved.moves[chosen].attribute, "group": moved.moves[chosen].group}
            for change in flip["changes"]:
                del change["linked"]
                change["needed"] = bool(needed[change["column"]][index])
        return fields | {"proxy_flips": flips}

    def _flips(self, found: "Diagnosis | ProxyFlips") -> list[dict[str, Any]]:
        case, schema = self._case, self._case.dataset.schema
        flips: list[dict[str, Any]] = [
            {
                "row": int(number) + 1,
                "decision": schema.classes[before],
                "changed_decision": schema.classes[after],
                "changes": [],
            }
            for number, before, after in zip(
                case.cells.index[found.rows], found.decisions, found.changed_decisions, strict=True
            )
        ]
        for position, cells in found.changes.items():
            column, own = schema.columns[position], case.subject.coded[found.rows, position]
            moved, linked = np.flatnonzero(differs(own, cells)), column.name not in case.dataset.sensitive
            for index, old, new in zip(moved, _shown(column, own[moved]), _shown(column, cells[moved]), strict=True):
                flips[index]["changes"].append({"column": column.name, "from": old, "to": new, "linked": linked})
        return flips


@sparing_inputs
def explain(
    model: Any = None,
    dataset: Origin | None = None,
    *,
    predictions: str | None = None,
    scores: str | None = None,
    lower_is_better: bool = False,
    linked: bool = False,
    trust: bool = False,
    device: str = "auto",
    **keywords: Any,
) -> Explanation:
    """Diagnose a model on its own test split or on every row of `dataset`. It takes what `evaluate` takes.

    With `linked`, the columns that a description links to an attribute change together with it. If no attribute
    changes a decision by itself, as when the model reads none, `proxies` is "auto" unless it is given.

    With `predictions` or `scores` in place of a model, only the gaps between groups can be shown.

        print(fairbench.explain(model, applicants, label="repaid", sensitive=["sex", "age"]))
    """
    table, decision = sort_keywords(keywords, TableArguments, DecisionOptions)
    check_one_source(model, predictions, scores, lower_is_better)
    if model is not None:
        return explain_case(open_case(model, dataset, table, trust, device, **decision), linked)
    audit = audit_column(dataset, predictions, scores, lower_is_better, table, **decision, linked=linked or None)
    explanation = explain_case(audit.case)
    explanation.record = audit.record.as_dict()
    return explanation


def explain_case(case: Case, linked: bool = False) -> Explanation:
    dataset = case.dataset
    if linked and not dataset.counterparts.links:
        raise InputError(
            f"--linked needs a column that is linked to {' or '.join(dataset.sensitive)}, and {dataset.name} has none. "
            "State one under [[links]] in a description, or leave out --linked."
        )
    with one_thread():
        subject = replace(case.subject, model=Recorded(case.subject)) if case.random else case.subject
        found = diagnose(
            subject, dataset.grouped, dataset.labels, linked, dataset.proof_budget, sound=not case.undefined
        )
    automatic = not (len(found.rows) or dataset.description.proxies or case.random)
    return Explanation(_with_any_proxies(case) if automatic else case, found, automatic)


def _with_any_proxies(case: Case) -> Case:
    """The case as --proxies auto would have opened it."""
    description = case.dataset.description.model_copy(update={"proxies": (AUTO,)})
    dataset, whole = (replace(each, description=description) for each in (case.dataset, case.whole))
    context = context_of(whole)
    keys = {"key": case.fields["key"].removesuffix(case.fields["context"]) + context, "context": context}
    return replace(case, dataset=dataset, whole=whole, fields=case.fields | keys)


def _shown(column: Column, coded: np.ndarray) -> list[str | None]:
    """Coded values as the user would write them; None where one is missing."""
    distinct, places = np.unique(coded, return_inverse=True)
    cells = zip(distinct, column.decode(distinct), strict=True)
    texts = [None if np.isnan(value) else as_text(cell).removesuffix(" 00:00:00") for value, cell in cells]
    return [texts[place] for place in places]


def _rewritten(column: Column, cells: pd.Series, before: np.ndarray, after: np.ndarray) -> pd.Series:
    """The table's own `cells`, with the changed ones replaced.

    So are numbers and dates in a local spelling, such as 1,5: beside the new values, they could be misread.
    """
    stale = differs(before, after)
    if pd.api.types.is_string_dtype(cells.dtype):
        if column.kind == "number":
            stale |= differs(pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan), before)
        elif column.kind == "date":
            stale = ~np.isnan(after)
        new = pd.Series(_shown(column, after[stale]), dtype=object)
    else:
        new = column.decode(after[stale])
    if not stale.any():
        return cells
    result = cells.to_numpy(dtype=object, copy=True)
    result[stale] = new.to_numpy(dtype=object)
    return pd.Series(result, dtype=object).infer_objects()

"""A model on a table that is too long to hold.

The model is opened on a sample, as on any table. It then decides every batch, and its answers are counted as a column
of decisions would be. So the group figures are those of all the rows, and what needs counterparts is the sample's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairbench.audit.case import Case
from fairbench.audit.outcomes import scores_of
from fairbench.audit.untestable import MODEL_METRICS
from fairbench.data.reading.parts import Part
from fairbench.data.sources import Source
from fairbench.errors import InputError, TooLarge
from fairbench.models.interface import blocks
from fairbench.notes import blocking
from fairbench.opening.column import counted_case, of_decisions, sampled_note
from fairbench.progress import quietly
from fairbench.results.metrics import PROXY_METRICS

_DECISION, _SCORE = "the model's decision", "the model's score"
_BATCH_ROWS = 2**18
_LEVELS = 2_000  # scores are rounded to so many of the sample's, so that rows repeat. AUC moves by less than 0.0005.


@dataclass(frozen=True)
class _Scorer:
    """Adds the model's answers to a batch. It is sent to workers, so it holds no case.

    The rows of the `sample` lead every batch. They show what a spelling means where the batch alone would not, and
    their `decisions` [rows] must come out the same each time, or the model has been fed in another way.
    """

    open_case: Callable[[Source], Case]
    source: Source
    sample: Part
    decisions: np.ndarray
    known: set[str]  # the blocking notes that the sample gave
    levels: np.ndarray | None  # rising scores

    def __call__(self, cells: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(self._answered(cells.iloc[rows]) for rows in blocks(len(cells), _BATCH_ROWS))

    def _answered(self, cells: pd.DataFrame) -> pd.DataFrame:
        batch, first = replace(self.sample, cells=pd.concat([self.sample.cells, cells])), len(self.decisions)
        with quietly():
            case = self.open_case(replace(self.source, batch=batch))
        decisions = _named_decisions(case)
        if (decisions[:first] != self.decisions).any():
            raise InputError(
                "The model decides the same rows otherwise beside these than in a sample of the table. It may number a "
                "column's values by those that it is given: state them with --codes. Or audit a shorter table."
            )
        for doubt in set(blocking(case.provenance["warnings"])) - self.known:
            raise InputError(doubt)
        answers = {_DECISION: decisions[first:]}
        if self.levels is not None and (scores := scores_of(case)):
            answers[_SCORE] = self.levels[np.searchsorted(self.levels[:-1], scores.values[first:])]
        return cells.assign(**answers)


def long_case(open_case: Callable[[Source], Case], source: Source, attributes: Sequence[str], refusal: str) -> Case:
    """The case of the model that `open_case` opens, and that may know its `attributes`.

    The `refusal` to hold the table stands if its rows are few, and so very wide.
    """
    attributes, source = source.description.sensitive or attributes, replace(source, repeats=False)
    if not (drawn := replace(source, in_batches=True, inputs=attributes).read(needed=attributes).drawn):
        raise TooLarge(refusal)
    sample = open_case(replace(source, batch=drawn))
    rows, provenance, scores = sample.dataset, sample.provenance, scores_of(sample)
    is_share = "top" in (provenance.get("threshold") or {})
    if is_share or sample.has_amounts or not sample.is_fixed or source.description.counts or source.has_test:
        raise TooLarge(
            "A long table is audited in batches, which needs a model that decides each row by itself. That rules out "
            "amounts, decisions by chance, --counts, --test-data and --threshold P%. Give the threshold as a number, "
            "or audit a shorter table."
        )
    levels = np.unique(np.quantile(scores.values, np.linspace(0, 1, _LEVELS))) if scores else None
    known = set(blocking(provenance["warnings"]))
    scorer = _Scorer(open_case, source, drawn, _named_decisions(sample), known, levels)
    # The sample's case knows what the user need not say of a saved model.
    favorable = None if rows.guessed else tuple(rows.schema.classes[each] for each in rows.schema.favored) or None
    described = rows.description.replaced(sensitive=rows.sensitive, favorable=favorable, proxies=())
    inputs = (*sample.columns_read, *provenance.get("model_columns", ()))
    scored = replace(source, description=described, in_batches=True, answer=scorer, inputs=inputs)
    case = counted_case(scored, of_decisions, _DECISION, _SCORE)

    reads = set(sample.subject.unread) != set(rows.sensitive)
    estimated = ["con", *PROXY_METRICS, *(MODEL_METRICS if reads else ())]
    note = sampled_note("FTA, the other figures over counterparts, CON", rows.size, estimated)
    context, told = case.provenance["context"], {each.code for each in case.dataset.warnings}
    provenance = provenance | {
        "key": provenance["key"].replace(provenance["context"], context),
        "context": context,
        "rows": case.provenance["rows"],
        "warnings": [*provenance["warnings"], note, *(each for each in rows.warnings if each.code not in told)],
    }
    scores = scores and replace(scores, values=case.dataset.table.frame[_SCORE].to_numpy(float))
    # The sample's figures are matched to the attributes by their order, and a saved model has its own.
    ordered = sorted(case.dataset.grouped_attributes, key=lambda attribute: rows.sensitive.index(attribute.name))
    dataset = replace(case.dataset, grouped_attributes=tuple(ordered))
    return replace(case, dataset=dataset, provenance=provenance, sample=sample, sampled=estimated, column_scores=scores)


def _named_decisions(case: Case) -> np.ndarray:
    """[rows], as the names of their classes."""
    return np.array(case.dataset.schema.classes, dtype=object)[case.decisions]

"""`fairbench.evaluate`, and the evaluation that it returns."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import pandas as pd

from fairbench.api.reported import Reported
from fairbench.audit.against_baseline import check_same_rows, regressions
from fairbench.audit.analyses import record_of
from fairbench.data.sources import Origin
from fairbench.errors import InputError, Unfinished
from fairbench.files import sparing_inputs
from fairbench.idle_flags import check_flags
from fairbench.models.top_share import ties_in
from fairbench.notes import Note
from fairbench.opening.any_model import open_baseline, open_case
from fairbench.options import several
from fairbench.progress import quietly
from fairbench.reporting.formats.exports import group_frames
from fairbench.reporting.invocation import Invocation
from fairbench.reporting.view import View
from fairbench.results.certainty import with_margin
from fairbench.results.gates import check_attributes, judge_record, parse_gate, unless_blind
from fairbench.results.names import metric_of
from fairbench.results.records import Fields, Record, complete
from fairbench.results.regressions import DEFAULT_TOLERANCE, check_tolerance
from fairbench.results.verdicts import Verdict, with_guesses


class Evaluation(dict[str, Any], Reported):
    """One audit's record, as a plain dictionary that JSON can hold, which can also judge and present itself.

    With gates or a baseline, it has the further key "verdicts"; with a baseline, that model's record under "baseline".

        result = fairbench.evaluate(model, applicants, label="repaid", sensitive="sex", gates="impact_ratio >= 0.8")
        result["metrics"]["impact_ratio"]
        result.passed
        result.group_tables["sex"]
        result.save("audit.html")
    """

    view = View(groups=True, short=True)

    @classmethod
    def of(cls, record: Record, verdicts: Sequence[Verdict] = ()) -> Self:
        judged = {"verdicts": [verdict.as_dict() for verdict in verdicts]} if verdicts else {}
        return cls(record.as_dict() | judged)

    def asked_by(self, invocation: Invocation) -> Self:
        """Its reports will then say what to run next."""
        self.view = self.view.replaced(invocation=invocation)
        return self

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each gate, and then those against the baseline."""
        return [Verdict.from_dict(fields) for fields in self.get("verdicts", ())]

    @property
    def passed(self) -> bool:
        """Whether every check held. An inconclusive one has not."""
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def group_tables(self) -> dict[str, pd.DataFrame]:
        """Each group's counts, rates and intervals, under a name such as "sex" or "race × sex"."""
        return group_frames(complete(self))

    @property
    def completed(self) -> list[Record]:
        return [complete(self)]


@sparing_inputs
def evaluate(
    model: Any = None,
    dataset: Origin | None = None,
    *,
    gates: str | Sequence[str] | None = None,
    margin: float | None = None,
    baseline: Any = None,
    baseline_threshold: Any = None,
    tolerance: float | None = None,
    **keywords: Any,
) -> Evaluation:
    """Score a model on its own test split or on every row of `dataset`. It never trains, and stores nothing.

    `model` is a `Model` or its file, an ONNX or skops file (with `trust`, a pickle), an estimator, or any callable on
    a DataFrame. With `predictions` in its place, the decisions in that column of `dataset` are scored; with
    `scores`, those that `threshold` (a number, "10%" or "median") makes of that column. With `counts`, each row stands
    for that many people, and `selected` may say how many of them were.

    With a model, `threshold=0.3` decides the favorable class wherever its probability is at least 0.3, and
    `classes=["refused", "approved"]` says what the outputs 0 and 1 mean.

    `gates` are conditions such as "impact_ratio[sex] >= 0.8". One passes if its estimate meets it, and the estimate's
    95% bound misses it by no more than `margin` (0.1 for a ratio, and otherwise 0.05).

    `baseline` is an older model, audited on the same rows and at the same threshold unless `baseline_threshold` gives
    its own. The new one fails if its ACC, its FTA, or any group's selection or error rates against the leading group's
    are worse by more than `tolerance` (0.005), and a paired test over rows agrees.

        result = fairbench.evaluate("model.json", "applicants.csv", label="repaid", sensitive="sex", threshold=0.3)
        result["metrics"]["impact_ratio"], result["intervals"]["impact_ratio"]
    """
    check_flags({"tolerance": tolerance, "baseline_threshold": baseline_threshold}, no_baseline=baseline is None)
    others = [] if baseline is None else ["baseline"]
    conditions = with_margin(
        [parse_gate(text, None, others) for text in several(() if gates is None else gates)], margin
    )
    check_tolerance(tolerance := DEFAULT_TOLERANCE if tolerance is None else tolerance)
    rule = {} if baseline_threshold is None else {"threshold": baseline_threshold}

    def judged(stated: Fields) -> tuple[Record, list[Verdict]]:
        case = open_case(model, dataset, stated, in_batches=baseline is None, baseline=baseline)
        check_attributes(conditions, [*case.dataset.sensitive, *case.dataset.description.probabilities])
        if baseline is None:
            record = record_of(case)
            return record, unless_blind(judge_record(conditions, record), conditions, record)
        earlier = open_baseline(baseline, dataset, stated | rule | {"sensitive": case.dataset.sensitive})
        check_same_rows(case, earlier)
        new, old = record_of(case), record_of(earlier)
        verdicts = unless_blind(judge_record(conditions, new, {"baseline": old}), conditions, new)
        return new.replaced(baseline=old), [*verdicts, *regressions(case, earlier, new, old, tolerance)]

    def otherwise(guess: Note) -> list[Verdict]:
        named = {metric_of(name).name for gate in conditions for name in gate.names}
        if baseline is not None or guess.metrics is None or named.intersection(guess.metrics):
            with quietly(), suppress(InputError):
                try:
                    return judged(keywords | (guess.alternative or {}))[1]
                except Unfinished as error:  # that reading is possible, and its verdict is unknown
                    return [Verdict(each.name, "", False, f"it is unknown: {error}".rstrip(".")) for each in verdicts]
        return []

    record, verdicts = judged(keywords)
    guesses = record.notes + (ties_in(record.baseline) if record.baseline else [])
    asked = Invocation.of(keywords | {"model": model, "dataset": dataset})
    return Evaluation.of(record, with_guesses(verdicts, guesses, otherwise)).asked_by(asked)

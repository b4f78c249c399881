"""The outcome of one check, and whatever limits it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from fairbench.notes import Note
from fairbench.results.comparison import ResultColumn, grouped
from fairbench.results.metrics import COUNTERPART_METRICS, FOUR_FIFTHS
from fairbench.results.names import CORNERS, counted, direction, either, split_attribute
from fairbench.results.readings import named_attributes, unread
from fairbench.results.records import Record
from fairbench.results.statistics import TIE

PASS, FAIL, INCONCLUSIVE = "PASS", "FAIL", "INCONCLUSIVE"


@dataclass(frozen=True)
class Verdict:
    """Whether one gate, or one comparison with a baseline, held in one table.

    A check that held only because some people were left out is `inconclusive`, and has not `passed`.

    >>> print(Verdict("acc >= 0.8", "loans (sex)", True, "0.9000 >= 0.8000", caveats=("A column leaks the label.",)))
    PASS acc >= 0.8 [loans (sex)]: 0.9000 >= 0.8000. Warning: A column leaks the label.
    """

    name: str  # the condition
    scope: str  # the table it was judged in
    passed: bool
    detail: str
    inconclusive: bool = False
    caveats: tuple[str, ...] = ()  # the warnings that bear on it

    @property
    def outcome(self) -> str:
        """PASS, FAIL or INCONCLUSIVE."""
        return PASS if self.passed else INCONCLUSIVE if self.inconclusive else FAIL

    def doubted(self, wider: "Verdict", reason: str) -> "Verdict":
        """This pass as inconclusive, since the `wider` check, which counts more people, fails."""
        detail = f"{self.detail}, but counted another way, {wider.detail}. {reason.rstrip('.')}"
        caveats = tuple(caveat for caveat in self.caveats if reason not in caveat)
        return replace(self, passed=False, inconclusive=True, detail=detail, caveats=caveats)

    def blocked(self, records: Iterable[Record]) -> "Verdict":
        """A pass as inconclusive, if any of the `records` that it rests on may not be of the deployed model."""
        reasons = list(dict.fromkeys(reason for record in records for reason in record.blockers))
        if not (self.passed and reasons):
            return self
        caveats = tuple(caveat for caveat in self.caveats if not caveat.endswith(tuple(reasons)))
        detail = f"{self.detail}. {' '.join(reasons).rstrip('.')}"
        return replace(self, passed=False, inconclusive=True, detail=detail, caveats=caveats)

    def as_dict(self) -> dict[str, Any]:
        """Its fields and its outcome, as JSON holds them."""
        return asdict(self) | {"caveats": list(self.caveats), "outcome": self.outcome}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Verdict":
        """The reverse of `as_dict`."""
        plain = {name: value for name, value in stored.items() if name not in ("caveats", "outcome")}
        return cls(**plain, caveats=tuple(stored["caveats"]))

    def __str__(self) -> str:
        warnings = "".join(f" Warning: {caveat}" for caveat in self.caveats)
        return f"{self.outcome} {self.name} [{self.scope}]: {self.detail}.{warnings}"


def with_doubts(judge: Callable[..., list[Verdict]], *sides: Sequence[Record]) -> list[Verdict]:
    """`judge(*sides)`, where a pass is inconclusive if it would not survive counting those who were left out.

    A group table lists a *doubt* for each way in which its figures skip people, with the figures that count them.
    """
    verdicts = judge(*sides)
    reasons = {
        (record.dataset, tuple(entry["attributes"]), doubt["kind"]): doubt["reason"]
        for records in reversed(sides)
        for record in records
        for entry in record.groups
        for doubt in entry.get("doubts", ())
    }
    for doubt, reason in reasons.items():
        others = judge(*([_counting(record, *doubt) for record in records] for records in sides))
        verdicts = [
            own.doubted(other, reason) if own.passed and not other.passed else own
            for own, other in zip(verdicts, others, strict=True)
        ]
    return verdicts


def _counting(record: Record, dataset: str, attributes: tuple[str, ...], kind: str) -> Record:
    """`record` as it would be if the table of `attributes` counted the people of one kind of doubt."""
    metrics, groups = dict(record.metrics), []
    for entry in record.groups:
        figures = {
            name: value
            for doubt in entry.get("doubts", ())
            if (record.dataset, tuple(entry["attributes"]), doubt["kind"]) == (dataset, attributes, kind)
            for name, value in doubt["figures"].items()
            if value is not None
        }
        groups.append(entry | figures)
        for name, value in figures.items() if len(attributes) == 1 else ():
            if (own := metrics.get(name)) is not None:
                metrics[name] = (min if direction(name) > 0 else max)(own, value)
    return record.replaced(metrics=metrics, groups=groups)


def caveats_on(column: ResultColumn, metrics: Collection[str]) -> list[str]:
    """The warnings of `column` that could bear on any of `metrics`, and what its figures cannot show."""
    own = [text for record in column.ok for metric in metrics if (text := _guarantee(column, record, metric))]
    if any(split_attribute(metric)[0] == "impact_ratio" for metric in metrics):
        own += [text for record in column.ok if (text := _assumed_outcome(record))]
    if "impact_ratio" in metrics and column.ok:
        own += _intersections(column)
    if column.dominated():
        own.append("The model is no more accurate than giving everyone the commonest class, which is perfectly fair.")
    return _without_echoes(own) + warnings_on(column, metrics)


def warnings_on(column: ResultColumn, metrics: Collection[str]) -> list[str]:
    """The warnings in `column`'s records that could bear on any of `metrics`."""
    return _without_echoes(
        warning
        for record in column.ok
        for warning in record.notes
        if any(_bears_on(record, warning, metric) for metric in metrics)
    )


def _bears_on(record: Record, note: Note, name: str) -> bool:
    metric, attribute = split_attribute(name)
    if note.metrics is not None and not {metric, metric.removeprefix(CORNERS)} & set(note.metrics):
        return False
    return note.attribute is None or attribute is None or note.attribute in named_attributes(record, attribute)


def _guarantee(column: ResultColumn, record: Record, name: str) -> str | None:
    """A figure that changes only the attributes cannot fault a model for one that it does not read."""
    metric, attribute = split_attribute(name)
    judged = record.sensitive if attribute is None else named_attributes(record, attribute)
    ignored = [each for each in judged if each in unread(record)]
    if not ignored or metric.removeprefix(CORNERS) not in COUNTERPART_METRICS:
        return None
    effect = "an FTA of 1 is guaranteed" if len(ignored) == len(judged) else "FTA tests only the other attributes"
    ratios = {each: found.mean.value for each in ignored if (found := column.summary(f"impact_ratio[{each}]"))}
    worst = min(ratios, key=ratios.__getitem__, default=None)
    figure = "" if worst is None else f" By {worst}, it is {ratios[worst]:.3f}."
    return (
        f"The model does not read {either(ignored)}, so {effect}. "
        f"It can still treat groups differently through other columns, which impact_ratio measures.{figure}"
    )


def _intersections(column: ResultColumn) -> list[str]:
    """The headline ratio is the worst single attribute's, and a combination of them can fare far worse."""
    crossed = [entry["attributes"] for entry in column.ok[0].groups if len(entry["attributes"]) > 1]
    names = [f"impact_ratio[{', '.join(attributes)}]" for attributes in crossed]
    ratios = {name: found.mean.value for name in names if (found := column.summary(name))}
    worst, headline = min(ratios, key=ratios.__getitem__, default=None), column.summary("impact_ratio")
    if worst is None or headline is None or not ratios[worst] < FOUR_FIFTHS - TIE < headline.mean.value:
        return []
    return [f"This covers each attribute alone. Taken together they fare worse: {worst} is {ratios[worst]:.3f}."]


def _assumed_outcome(record: Record) -> str | None:
    """A ratio of the wrong outcome can be near 1 while the right one's is near 0."""
    assumed = {f"“{entry['class']}”" for entry in record.groups if len(entry["attributes"]) == 1}
    if record.favorable is not None or not record.classes or not assumed:
        return None
    return (
        f"No outcome is named as the good one, so the impact ratio is that of {either(sorted(assumed))}. "
        "Another outcome's may be lower. Name it with --favorable."
    )


def _without_echoes(warnings: Iterable[str]) -> list[str]:
    """Each warning once. Seeds often give the same one with other figures, and then the first stands for all."""
    figures = re.compile(r"""('[^']*'|“[^”]*”)|\b\d[\d.,]*""")
    alike = grouped(dict.fromkeys(warnings), lambda text: figures.sub(r"\1", text))
    return [first + (f" ({counted(len(rest), 'more warning')} like it.)" if rest else "") for first, *rest in alike]

"""The outcome of one check, and whatever limits it."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from operator import itemgetter

from fairbench.notes import Note
from fairbench.results.comparison import ResultColumn, grouped
from fairbench.results.exhibits import add_worst
from fairbench.results.metrics import COUNTERPART_METRICS, FOUR_FIFTHS, IMPACT_RATIO
from fairbench.results.names import counted, either, metric_of
from fairbench.results.readings import named_groups
from fairbench.results.records import Fields, Record
from fairbench.results.statistics import TIE

PASS, FAIL, INCONCLUSIVE = "PASS", "FAIL", "INCONCLUSIVE"
AGE = "age"  # the kind of doubt that sets the older against the younger
Recount = Callable[[Record], Record]  # gives a record as it would be if it counted the people of one doubt


@dataclass(frozen=True)
class Verdict:
    """Whether one gate, or one comparison with a baseline, held in one table.

    A check that the rows cannot settle, or that a guess would decide, is `inconclusive`, and has not `passed`.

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

    def doubted(self, other: "Verdict", reason: Note) -> "Verdict":
        """This verdict as inconclusive, since the `other`, which counts or reads the rows otherwise, differs."""
        only_less_sure = other.detail.startswith(self.detail)
        detail = other.detail if only_less_sure else f"{self.detail}, but counted another way, {other.detail}"
        return self._unsettled(detail, [reason])

    def together(self, where: str, other: "Verdict") -> "Verdict":
        """The worse of this verdict and the `other`, which is the same check's on the rows that `where` describes."""
        outcomes = self.outcome, other.outcome
        passed = self.passed and other.passed
        detail = f"{self.detail}; it holds {where}" if other.passed else f"{self.detail}; {where}, {other.detail}"
        return replace(self, passed=passed, inconclusive=not passed and FAIL not in outcomes, detail=detail)

    def withheld(self, reasons: Iterable[Note]) -> "Verdict":
        """A pass as inconclusive, if there are `reasons`."""
        distinct = dict.fromkeys(reasons)
        return self._unsettled(self.detail, distinct) if self.passed and distinct else self

    def blocked(self, records: Iterable[Record]) -> "Verdict":
        """A pass as inconclusive, if any of the `records` that it rests on may not be of the deployed model."""
        return self.withheld(record.note(text) for record in records for text in record.blockers)

    def _unsettled(self, detail: str, reasons: Collection[Note]) -> "Verdict":
        """The `reasons` move from among the caveats into the detail, so that each is printed once."""
        detail += f". {' '.join(reasons).rstrip('.')}"
        moved = {reason.kind for reason in reasons}
        caveats = tuple(each for each in self.caveats if not (isinstance(each, Note) and each.kind in moved))
        return replace(self, passed=False, inconclusive=True, detail=detail, caveats=caveats)

    def as_dict(self) -> Fields:
        """Its fields and its outcome, as JSON holds them."""
        return asdict(self) | {"caveats": list(map(str, self.caveats)), "outcome": self.outcome}

    @classmethod
    def from_dict(cls, stored: Fields) -> "Verdict":
        """The reverse of `as_dict`."""
        fields: Fields = stored | {"caveats": tuple(stored["caveats"])}
        fields.pop("outcome", None)
        return cls(**fields)

    def __str__(self) -> str:
        warnings = "".join(f" Warning: {caveat}" for caveat in self.caveats)
        return f"{self.outcome} {self.name} [{self.scope}]: {self.detail}.{warnings}"


def with_doubts(judge: Callable[[Recount], list[Verdict]], records: Iterable[Record]) -> list[Verdict]:
    """The verdicts of `judge`, where a pass is inconclusive if it would not survive counting those who were left out.

    A group table lists a *doubt* for each way in which its figures skip people, with the figures that count them.
    `judge` must put each of the `records` through the function that it is given. The last record words a doubt.
    """
    verdicts = judge(lambda record: record)
    doubts = {key: (record, doubt) for record in records for key, _, doubt in _doubts(record)}
    for key, (record, doubt) in doubts.items():
        reason = Note(doubt["kind"], doubt["reason"], attribute=record.note(doubt["reason"]).attribute)
        for index, (own, other) in enumerate(zip(verdicts, judge(partial(_counting, key)), strict=True)):
            if reason.code == AGE and other.outcome == FAIL != own.outcome:  # these are groups in their own right
                verdicts[index] = replace(other, detail=f"{other.detail}. {reason.rstrip('.')}", caveats=())
            elif own.passed and not other.passed:
                verdicts[index] = own.doubted(other, reason)
    return verdicts


def with_guesses(
    verdicts: Sequence[Verdict], notes: Iterable[Note], judge: Callable[[Note], Sequence[Verdict]]
) -> list[Verdict]:
    """`verdicts`, where one is inconclusive if a guess among the `notes` decided it.

    `judge` gives the same checks' verdicts under a guess's other reading; or none, if that reading is impossible.
    """
    found = list(verdicts)
    for guess in notes:
        if guess.alternative and not all(each.inconclusive for each in found):
            others = {each.name: each for each in judge(guess)}
            for index, own in enumerate(found):
                if not own.inconclusive and others.get(own.name, own).outcome != own.outcome:
                    found[index] = own.doubted(others[own.name], guess)
    return found


def _doubts(record: Record) -> Iterator[tuple[Hashable, int, Fields]]:
    """Each doubt, after its key and its table's place. A kind about a table has one key in all runs on a dataset."""
    for place, table in enumerate(record.groups):
        for doubt in table.get("doubts", ()):
            age = doubt["kind"] == AGE and doubt["groups"][0]
            yield (record.dataset, *table["attributes"], doubt["kind"], age), place, doubt


def _counting(wanted: Hashable, record: Record) -> Record:
    tables = list(record.groups)
    for key, place, doubt in _doubts(record):
        if key == wanted:
            tables[place] = _worsened(tables[place], doubt)
            if len(tables[place]["attributes"]) == 1:
                fields = _worsened(vars(record) | {"bounds": record.audit.bounds}, doubt)
                fields["audit"] = record.audit.model_copy(update={"bounds": fields.pop("bounds")})
                record = record.replaced(**fields)
    return record.replaced(groups=tables)


def _worsened(holder: Fields, doubt: Fields) -> Fields:
    """A copy of a table or a record's fields, with the doubt's figures and their evidence wherever those are worse."""
    parts = holder.keys() & {"metrics", "intervals", "significant", "bounds"}
    found = holder | {part: dict(holder[part]) for part in parts}
    own, bounds = holder | holder.get("metrics", {}), found.get("bounds", {})
    for name, figure in doubt["figures"].items():
        metric = metric_of(name)
        if None not in (own.get(name), figure):
            add_worst(found, metric, [own, doubt | {name: figure}])
        if name in bounds and figure is not None:  # a gate reads an inexact figure at these
            bounds[name] = [metric.worst([end, figure]) for end in bounds[name]]
    return found


def caveats_on(column: ResultColumn, metrics: Collection[str], settled: bool = True) -> list[Note]:
    """The warnings of `column` that could bear on any of `metrics`, and what its figures cannot show.

    A verdict that is not `settled` has named any intersection that matters.
    """
    own = [_guarantee(column, record, metric) for record in column.ok for metric in metrics]
    if IMPACT_RATIO.name in metrics and column.ok and settled:
        own.append(_intersections(column))
    if column.dominated():
        own.append("The model is no more accurate than giving everyone the commonest class, which is perfectly fair.")
    return [Note("limit", text) for text in dict.fromkeys(own) if text] + warnings_on(column, metrics)


def warnings_on(column: ResultColumn, metrics: Collection[str]) -> list[Note]:
    """The warnings in `column`'s records that could bear on any of `metrics`, each once.

    Seeds often give the same one with other figures, and then the first stands for all. Two that stand in one record
    are never the same, so the n-th of a kind in one record matches only the n-th in another.
    """
    kinds: dict[Note, Hashable] = {}
    for record in column.ok:
        seen: list[Hashable] = []
        for note in record.notes:
            seen.append(note.kind)
            if any(_bears_on(record, note, metric) for metric in metrics):
                kinds.setdefault(note, (note.kind, seen.count(note.kind)))
    return [
        first.reworded(f"{first} ({counted(len(rest), 'more warning')} like it.)") if rest else first
        for first, *rest in grouped(kinds, kinds.get)
    ]


def _bears_on(record: Record, note: Note, name: str) -> bool:
    if note.metrics is not None and metric_of(name).name not in note.metrics:
        return False
    return note.attribute is None or "[" not in name or note.attribute in named_groups(name, record.sensitive)


def _guarantee(column: ResultColumn, record: Record, name: str) -> str | None:
    """A figure that changes only the attributes cannot fault a model for one that it does not read."""
    judged = named_groups(name, record.sensitive)
    ignored = [each for each in judged if each in record.audit.unread]
    if not ignored or metric_of(name).name not in COUNTERPART_METRICS:
        return None
    effect = "an FTA of 1 is guaranteed" if len(ignored) == len(judged) else "FTA tests only the other attributes"
    worst, ratio = _lowest_ratio(column, ignored)
    figure = f" By {worst}, it is {ratio:.3f}." if worst else ""
    return (
        f"The model does not read {either(ignored)}, so {effect}. "
        f"It can still treat groups differently through other columns, which impact_ratio measures.{figure}"
    )


def _intersections(column: ResultColumn) -> str | None:
    """The headline ratio is the worst single attribute's, and a combination of them can fare far worse."""
    crossed = [", ".join(table["attributes"]) for table in column.ok[0].groups if len(table["attributes"]) > 1]
    (worst, ratio), headline = _lowest_ratio(column, crossed), column.mean(IMPACT_RATIO.name)
    if not (headline and ratio < FOUR_FIFTHS - TIE < headline.value):
        return None
    return f"This covers each attribute alone. Taken together they fare worse: impact_ratio[{worst}] is {ratio:.3f}."


def _lowest_ratio(column: ResultColumn, attributes: Iterable[str]) -> tuple[str, float]:
    """The one of `attributes` with the lowest mean impact ratio, and that ratio. If none has one, '' and 1."""
    ratios = [(each, found.value) for each in attributes if (found := column.mean(IMPACT_RATIO.of(each)))]
    return min(ratios, key=itemgetter(1), default=("", 1))

"""The record: one JSON object for one seed of one method. docs/reports.md describes each field."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, FiniteFloat

from fairbench.notes import Concern, Note, blocking
from fairbench.results.metrics import METRICS
from fairbench.results.migrations import code_from_text, is_collapsed

FORMAT = 1

Fields = dict[str, Any]  # a record or a part of one, as plain data; also any other JSON object
Figure = FiniteFloat | None

_MERGED = ("rows", "metrics", "audit", "timings", "caveats")


# Later releases may add fields without a new format, so unknown ones pass through.
_OPEN = ConfigDict(extra="allow", strict=True, defer_build=True)


class Audit(BaseModel):
    model_config = _OPEN

    kind: Literal["exhaustive", "bounded", "sampled", "none"] = "none"
    counterparts: int | None = None  # a row; None where an attribute is continuous
    undecided: int = 0  # rows
    fta_lower: Figure = None
    fta_upper: Figure = None
    tfr_lower: Figure = None
    tfr_upper: Figure = None
    # For each metric that is not exact, its lowest and highest possible value; None where a side is unknown.
    bounds: dict[str, list[Figure]] = {}
    unread: list[str] = []  # the attributes that the model provably does not read
    estimated: list[str] = []  # metrics computed on a seeded sample, which bounds nothing


class _Scope(BaseModel):
    """A note without its text."""

    model_config = _OPEN

    code: str = ""
    metrics: list[str] | None = None
    attribute: str | None = None
    concern: int = 0
    alternative: Fields | None = None


class Record(BaseModel):
    """One audit of one model. It is a real type inside fairbench, and `as_dict` gives what callers and files get."""

    model_config = _OPEN

    format: Literal[1]
    status: Literal["ok", "failed", "declined"] = "ok"
    reason: str | None = None  # why it failed or declined
    origin: Literal["trained", "mitigated", "outside", "decisions"] = "trained"
    method: str
    dataset: str
    model: str
    requested_model: str | None = None  # what --model said, where a plugin trained another `model`
    seed: int
    sensitive: list[str]
    key: str = ""  # the same for every seed of one configuration
    context: str = ""  # the same for records that scored the same rows in the same way, so their seeds pair
    fingerprint: str = ""
    model_file: str | None = None
    label: str | None = None
    classes: list[str] = []
    favorable: str | None = None
    threshold: Fields | None = None  # the user's decision rule for a model: its class, value and scale
    options: Fields = {}
    training: Fields = {}
    search: Fields | None = None  # where present, `options` were chosen for this seed on validation rows
    parent: Fields | None = None  # the model that `mitigate` started from
    rows: dict[str, int] = {}
    fixed_test: bool = False  # whether every seed was scored on the same rows
    metrics: dict[str, Figure]
    corners: dict[str, Figure] = {}
    audit: Audit = Audit()
    collapsed: bool = False
    majority_rate: Figure = None  # the accuracy of always predicting the commonest class
    groups: list[Fields] = []
    # Both are empty without --proxies: what each proxy does, and how each attribute's counterparts were checked.
    proxies: list[Fields] = []
    proxy_checks: list[Fields] = []
    curves: dict[str, list[Figure]] = {}  # what the method logged as it trained
    timings: dict[str, FiniteFloat] = {}
    device: str | None = None
    versions: dict[str, str] = {}
    warnings: list[str] = []
    caveats: dict[str, _Scope] = {}  # what else is known of each warning

    # Only some audits have the fields from here on. A record that lacks one leaves it out.
    favorable_classes: list[str] = []
    blockers: list[str] = []  # the warnings under which no check passes
    left_out: dict[str, str] = {}  # why each column was
    undefined: dict[str, str] = {}  # why each metric is
    intervals: dict[str, list[Figure] | None] = {}
    significant: dict[str, FiniteFloat] = {}  # each group metric, among only the pairs that differ beyond chance
    weights: Fields | None = None
    calibration: Fields = {}
    calibration_by_group: list[Fields] = []
    thresholds: Fields | None = None
    repair: Fields = {}
    verdicts: list[Fields] = []
    baseline: "Record | None" = None
    validation: Fields | None = None  # the `metrics` and `rows` of the validation rows
    needs_attribute: bool | None = None  # whether it must be told an attribute to decide; None in 0.1.0
    randomised: bool = False  # whether it decides by chance, so that its rates are expectations
    planted: Fields = {}  # the `table`, `mechanism` and `columns` of a planted bias, and two scores on clean labels
    scores: Fields | None = None  # how a column of scores was cut
    model_columns: list[str] = []  # what an outside model was given
    tables: list[Fields] = []  # each a `title` and `rows` of {column: value}, as `add_exhibit` makes them
    strata: list[Fields] = []
    adjusted: list[Fields] = []
    amounts: Fields | None = None
    periods: list[Fields] = []
    period: str | None = None  # where this is the record of one period
    latest: "dict[str, Record]" = {}  # each period in which gates must hold too, by its name

    def model_post_init(self, context: Any) -> None:
        """The fields that every record has count as given, so that they are always written."""
        names = list(Record.model_fields)
        self.model_fields_set.update(names[: names.index("favorable_classes")])
        self.audit.model_fields_set.update(Audit.model_fields)

    def note(self, warning: str) -> Note:
        """A warning as a note. One that a plugin gave as plain text, or an older release stored, is given a code."""
        scope = self.caveats.get(warning, _Scope())
        concern = Concern.INVALID if warning in self.blockers else Concern(scope.concern)
        code = scope.code or code_from_text(warning)
        return Note(code, warning, scope.metrics, scope.attribute, concern, alternative=scope.alternative)

    @property
    def notes(self) -> list[Note]:
        return list(map(self.note, self.warnings))

    @property
    def attribute_tables(self) -> list[Fields]:
        """The `groups` of each attribute alone. Those of the intersections follow them."""
        return self.groups[: len(self.sensitive)]

    @property
    def asked_model(self) -> str:
        """What --model said."""
        return self.requested_model or self.model

    def replaced(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def as_dict(self) -> Fields:
        """The record as JSON holds it. A field that only some records have is never filled in for the others."""
        return self.model_dump(exclude_unset=True)


def complete(*given: Mapping[str, Any] | Record) -> Record:
    """The one way to make a record: checked, and with every field present.

    Later parts win, but `warnings` add up, and the counts and figures in `rows`, `metrics` and the like are merged.
    """
    parts = [part.as_dict() if isinstance(part, Record) else part for part in given]
    fields: Fields = {"format": FORMAT}
    for part in parts:
        fields |= {name: fields.get(name, {}) | value if name in _MERGED else value for name, value in part.items()}
    warnings = [warning for part in parts for warning in part.get("warnings", ())]
    fields["warnings"] = list(dict.fromkeys(map(str, warnings)))
    notes = [note for note in warnings if isinstance(note, Note)]
    scopes = {str(note): _Scope.model_validate(note, from_attributes=True, strict=False) for note in notes}
    fields["caveats"] = fields.get("caveats", {}) | scopes
    if blockers := blocking(warnings):
        fields["blockers"] = blockers
    record = Record.model_validate(fields)
    if "favorable_classes" not in fields:  # which every release after 0.1.0 writes
        record.collapsed = is_collapsed(vars(record))
    # Some are present only where a description links a column to an attribute, or names proxies.
    usual = [name for name, metric in METRICS.items() if metric.routine and metric.needs not in ("links", "proxies")]
    record.metrics = dict.fromkeys(usual) | record.metrics
    return record


def as_dicts(records: Sequence[Record]) -> list[Fields]:
    return [record.as_dict() for record in records]


def to_json(content: Record | Sequence[Record]) -> str:
    plain = content.as_dict() if isinstance(content, Record) else as_dicts(content)
    return json.dumps(plain, indent=1, allow_nan=False) + "\n"

"""The record: one JSON object for one seed of one method. docs/records.md describes each field."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from fairbench.errors import InputError, first_line
from fairbench.results.caveats import Caveat, blocking
from fairbench.results.collapse import is_collapsed
from fairbench.results.soundness import faults

FORMAT = 1

Record = dict[str, Any]

PAPER_METRICS = (
    *("acc", "spd", "eod", "avod", "spd_iv", "eod_iv", "avod_iv", "con"),
    *("fta", "tfr", "tbr", "ffr", "fbr", "fair_recall", "fair_precision", "fair_f1"),
)
METRICS = (*PAPER_METRICS, "balanced_acc", "positive_rate", "impact_ratio", "auc", "fta_linked")
CONFUSION_METRICS = PAPER_METRICS[8:]
_OWN_KEYS = (b'"format"', b'"method"', b'"sensitive"')
_MERGED = ("rows", "metrics", "audit", "timings", "caveats")


class _Open(BaseModel):
    # Later releases may add fields without a new format, so unknown ones pass through.
    model_config = ConfigDict(extra="allow", strict=True, defer_build=True)


class _Audit(_Open):
    kind: Literal["exhaustive", "bounded", "sampled", "none"] = "none"
    counterparts: int | None = None  # a row; None where an attribute is continuous
    undecided: int = 0  # rows
    fta_lower: FiniteFloat | None = None
    fta_upper: FiniteFloat | None = None
    tfr_lower: FiniteFloat | None = None
    tfr_upper: FiniteFloat | None = None
    # For each metric that is not exact, its lowest and highest possible value; None where a side is unknown.
    bounds: dict[str, list[FiniteFloat | None]] = {}
    unread: list[str] = []  # the attributes that the model provably does not read
    estimated: list[str] = []  # metrics computed on a seeded sample, which bounds nothing


class _Scope(_Open):
    metrics: list[str] | None = None
    attribute: str | None = None


class _Occasional(_Open):
    """The fields that only some audits have. A record that lacks one leaves it out."""

    favorable_classes: list[str] = []
    blockers: list[str] = []  # the warnings under which no check passes
    left_out: dict[str, str] = {}  # why each column was
    undefined: dict[str, str] = {}  # why each metric is
    intervals: dict[str, list[FiniteFloat | None] | None] = {}
    weights: dict[str, Any] | None = None
    calibration: dict[str, Any] | None = None
    calibration_by_group: list[dict[str, Any]] = []
    thresholds: dict[str, Any] | None = None
    repair: dict[str, Any] | None = None
    verdicts: list[dict[str, Any]] = []
    baseline: dict[str, Any] | None = None
    validation: dict[str, Any] | None = None  # the `metrics` and `rows` of the validation rows
    needs_attribute: bool = False  # whether the model must be told a sensitive attribute to decide
    randomised: bool = False  # whether it decides by chance, so that its rates are expectations


class _Usual(_Open):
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
    threshold: dict[str, Any] | None = None  # the user's decision rule for a model: its class, value and scale
    options: dict[str, Any] = {}
    training: dict[str, Any] = {}
    search: dict[str, Any] | None = None  # where present, `options` were chosen for this seed on validation rows
    parent: dict[str, Any] | None = None  # the model that `mitigate` started from
    rows: dict[str, int] = {}
    fixed_test: bool = False  # whether every seed was scored on the same rows
    metrics: dict[str, FiniteFloat | None]
    corners: dict[str, FiniteFloat | None] = {}
    audit: _Audit = _Audit()
    collapsed: bool = False
    majority_rate: FiniteFloat | None = None  # the accuracy of always predicting the commonest class
    groups: list[dict[str, Any]] = []
    # Both are empty without --proxies: what each proxy does, and how each attribute's counterparts were checked.
    proxies: list[dict[str, Any]] = []
    proxy_checks: list[dict[str, Any]] = []
    curves: dict[str, list[FiniteFloat | None]] = {}  # what the method logged as it trained
    timings: dict[str, FiniteFloat] = {}
    device: str | None = None
    versions: dict[str, str] = {}
    warnings: list[str] = []
    caveats: dict[str, _Scope] = {}  # by warning, for those that bear on only some figures


class _Record(_Occasional, _Usual):
    pass


def complete(*parts: Mapping[str, Any]) -> Record:
    """The one way to make a record: checked, and with every field present.

    Later parts win, but `warnings` add up, and the counts and figures in `rows`, `metrics` and the like are merged.
    """
    fields: dict[str, Any] = {"format": FORMAT}
    for part in parts:
        fields |= {name: fields.get(name, {}) | value if name in _MERGED else value for name, value in part.items()}
    warnings = [warning for part in parts for warning in part.get("warnings", ())]
    fields["warnings"] = list(dict.fromkeys(map(str, warnings)))
    fields["caveats"] = fields.get("caveats", {}) | {
        str(each): {"metrics": None if each.metrics is None else list(each.metrics), "attribute": each.attribute}
        for each in warnings
        if isinstance(each, Caveat)
    }
    if blockers := blocking(warnings):
        fields["blockers"] = blockers
    record = _Record.model_validate(fields).model_dump(exclude=_Occasional.model_fields.keys() - fields.keys())
    record["collapsed"] = is_collapsed(record)
    # fta_linked is present only where a description links a column to an attribute.
    record["metrics"] = dict.fromkeys(name for name in METRICS if name != "fta_linked") | record["metrics"]
    return record


def to_json(content: Record | list[Record]) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def read_record(path: Path) -> Record:
    """The record at `path`, or an error that says what is wrong with it."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        fields = json.loads(content)
        if not isinstance(fields, dict) or "format" not in fields:
            raise ValueError("it has no 'format'")
        if isinstance(fields["format"], int) and fields["format"] > FORMAT and _is_ours(path, content):
            raise NewerFormat(f"{path} has record format {fields['format']}. Upgrade fairbench to read it.")
        _Record.model_validate(fields)  # before any merging, so that the error names the field
        record = complete(fields)
        if not (cause := next(faults(record), None)):
            return record
    except NewerFormat:
        raise
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    except (ValueError, RecursionError) as error:
        cause = first_line(error)
    if _is_ours(path, content):
        raise DamagedRecord(path, cause)
    raise InputError(f"{path} is not a fairbench record. Name a results folder, or a seed-N.json file in one.")


def slot_key(path: Path) -> str | None:
    """The key that the store put in the name of the folder that holds `path`, if it is such a folder."""
    match = re.fullmatch(r".+-([0-9a-f]{20})", path.parent.name)
    return match[1] if match else None


def _is_ours(path: Path, content: bytes) -> bool:
    """Whether fairbench wrote the file, judged by its place or its keys. Any other file is the user's."""
    in_store = slot_key(path) is not None and path.match("seed-*.json")
    return in_store or (content.lstrip().startswith(b"{") and all(key in content for key in _OWN_KEYS))


class DamagedRecord(InputError):
    """A record that fairbench wrote, and that has changed since. `finding` says how, without the remedy."""

    def __init__(self, path: Path, cause: str) -> None:
        self.finding = f"The record {path} is damaged ({cause})."
        super().__init__(f"{self.finding} Run the command that made it again, or delete it.")


class NewerFormat(InputError):
    """A file that a later release wrote. It must never be overwritten as if it were damaged."""

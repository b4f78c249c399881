"""`mitigate --method`: training a saved network further."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairbench.audit.analyses import record_of
from fairbench.audit.fitted_case import fitted_case
from fairbench.bench.cell import Cell, checked_seed
from fairbench.bench.execution import run_cell
from fairbench.data.dataset import Dataset
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.sources import Origin
from fairbench.errors import Declined, InputError
from fairbench.files import write_file
from fairbench.methods.registry import Method
from fairbench.mitigation.mitigated import Mitigated
from fairbench.models.fitted import Fitted, Provenance
from fairbench.models.interface import Unrecognised
from fairbench.models.network import Network
from fairbench.models.outside.onnx_dense import find_layers
from fairbench.models.outside.onnx_model import OnnxModel
from fairbench.models.structure import confirm
from fairbench.notes import Note
from fairbench.opening.foreign import ForeignModel, outside_fields
from fairbench.opening.opened import Opened
from fairbench.opening.own_model import SavedModel, own_dataset, read_stored
from fairbench.options import ExecutionOptions, Training
from fairbench.repair.forms.form import check_own_file
from fairbench.repair.requirements import BEFORE, names_proxies
from fairbench.results.gates import Gate, check_attributes, judge_record
from fairbench.results.keys import MODEL_KEY_LENGTH
from fairbench.results.records import Fields
from fairbench.threads import one_thread
from fairbench.training import networks
from fairbench.training.device import find_device

_REMEDY = "Train a fairer model on the same table with `fairbench train`."
_SEEN = Note(
    "seen_rows",
    "If the outside model was trained on these rows, both accuracies are too high. Hold rows out with --test-data.",
)


def continue_training(
    model: Opened,
    dataset: Origin | None,
    seed: int | None,
    method: Method,
    training: Mapping[str, Any],
    where: ExecutionOptions,
    gates: Sequence[Gate],
) -> Mitigated:
    """The store keeps the new model's record under its own decision rule. Those returned are at the user's."""
    if isinstance(model, ForeignModel):
        fitted, rows, fields = _outside_start(model.load(dataset), checked_seed(seed or 0))
    else:
        assert isinstance(model, SavedModel)
        fitted, rows, fields = _saved_start(model, dataset, seed)
    provenance, threshold = fitted.provenance, model.decision.threshold
    rows = rows.with_proxies() if names_proxies(gates) else rows
    check_attributes(gates, rows.sensitive)
    fitted_case(fitted, rows.audited(provenance.seed), "cpu", threshold)  # a mistaken threshold must cost no training
    parent = {"method": provenance.method, "model_file": fields["model_file"], "digest": fitted.weights_digest}
    settings = replace(provenance.settings, **Training().updated(training).given())
    cell = Cell(rows, method, settings, (provenance.seed,), start=fitted, parent=parent)
    (after,) = run_cell(cell, where)

    audited, device = rows.audited(provenance.seed), find_device("cpu" if where.scheduler else where.device)
    # It takes the new run's settings so that the two stand in one table; its own are kept beside them.
    fields |= {
        "key": provenance.model_key + cell.context,
        "context": cell.context,
        "rows": rows.split(provenance.seed).sizes,
        "training": after.training,
        "original_training": provenance.settings.described(),
    }
    before = record_of(fitted_case(fitted, audited, device, threshold), fields)
    if after.status != "ok":
        return Mitigated(before, after, [], None, lambda path: None)
    new = read_stored(str(after.model_file)).fitted
    if threshold is not None:
        kept = after.model_dump(include={"key", "context", "rows", "model_file", "device", "timings"})
        after = record_of(fitted_case(new, audited, device, threshold), kept)
    verdicts = judge_record(gates, after, {BEFORE: before})
    return Mitigated(before, after, verdicts, new, lambda path: write_file(check_own_file(path), new.to_bytes()))


def _saved_start(model: SavedModel, dataset: Origin | None, seed: int | None) -> tuple[Fitted, Dataset, Fields]:
    """A model whose weights a method can train further, its dataset, and more fields for its own record."""
    fitted, provenance = model.fitted, model.fitted.provenance
    if seed not in (None, provenance.seed):
        raise InputError(
            f"--seed does not apply here: the model continues on its own split, of seed {provenance.seed}."
        )
    if not fitted.predictor.trainable:
        raise Declined(
            f"mitigate continues a plain network or linear model, not {fitted.predictor.description}. "
            "Use `fairbench train`."
        )
    sensitive = None if "sensitive" in model.table else provenance.sensitive
    return fitted, in_setting(own_dataset(fitted, dataset, model.table), sensitive), {"model_file": str(model.path)}


def _outside_start(model: ForeignModel, seed: int) -> tuple[Fitted, Dataset, Fields]:
    """As `_saved_start`, for an ONNX network: the same function, over inputs that are scaled by the training rows."""
    outside, description, offer = model.outside, model.whole.description, model.offer()
    if not isinstance(outside, OnnxModel):
        raise Declined(f"Of outside models, a method continues only a plain dense ReLU network as ONNX. {_REMEDY}")
    if description.one_hot:
        raise Declined("A method cannot continue a network over --one-hot columns. Train one with `fairbench train`.")
    # The new model has the old one's columns and the attributes, and its saved description must say so.
    kept = (*outside.choose(offer).columns, *offer.sensitive)
    dropped = tuple(name for name in (*description.drop, *offer.columns) if name not in kept)
    exact = description.replaced(keep=kept, drop=dropped)
    model.whole = load_dataset(replace(model.source, description=exact))
    rows = in_setting(model.whole)
    split = rows.split(seed)
    narrowed = model.offer()
    narrowed.columns, narrowed.confirmed = offer.columns, offer.confirmed
    with one_thread():
        outside.bind(narrowed)
        try:
            dense = find_layers(outside, split.training)
            confirm(dense, outside, rows.counterparts)
        except Unrecognised as reason:
            raise Declined(
                f"A method continues a plain dense ReLU network, and this is not known to be one: {reason}. {_REMEDY}"
            ) from None
    defaults = networks.settings("fcnn3", Training(), split.capacity, dense.encoder.width)
    settings = replace(defaults, model="onnx", hidden=tuple(len(bias) for _, bias in dense.layers[:-1]))
    key = str(outside.digest)[:MODEL_KEY_LENGTH]
    provenance = Provenance("outside", {}, settings, seed, rows.name, rows.digest, rows.origin, rows.sensitive, key, "")
    notes = [*outside.warnings, *([] if rows.fixed_test else [_SEEN])]
    fields = outside_fields(outside) | {"warnings": notes}
    return Fitted(rows.schema, dense.encoder, Network.from_arrays(dense.layers), provenance), rows, fields

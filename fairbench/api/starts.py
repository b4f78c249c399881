"""The model that `mitigate` continues from, with its rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fairbench.api.cases import own_dataset
from fairbench.api.load import is_outside, open_model
from fairbench.api.outside import offer_of, outside_fields, required
from fairbench.audit.recording import provenance_fields
from fairbench.bench.cell import Start, choose_seeds
from fairbench.data.dataset import Dataset
from fairbench.data.loading import in_setting, load_dataset
from fairbench.data.sources import Origin, open_source
from fairbench.errors import Declined, InputError
from fairbench.models.saved import Fitted, Provenance
from fairbench.options import DecisionOptions
from fairbench.results.keys import MODEL_KEY_LENGTH
from fairbench.threads import one_thread
from fairbench.training.onnx_start import as_network, open_continuable


def open_start(
    model: Any, dataset: Origin | None, table: Mapping[str, Any], seed: int | None, decision: DecisionOptions
) -> tuple[Start, Dataset, dict[str, Any]]:
    """A model whose weights a method can train further, its dataset, and the fields of its own record."""
    if is_outside(model):
        return _outside_start(model, dataset, table, choose_seeds(seed, None, (0,))[0], decision)
    fitted, path = open_model(model)
    provenance = fitted.provenance
    if seed is not None and seed != provenance.seed:
        raise InputError(
            f"--seed does not apply here: the model continues on its own split, of seed {provenance.seed}."
        )
    if not fitted.predictor.trainable:
        raise Declined(
            f"mitigate continues a plain network or linear model, not {fitted.predictor.description}. "
            "Use `fairbench train`."
        )
    rows = in_setting(own_dataset(fitted, dataset, table), None if "sensitive" in table else provenance.sensitive)
    start = Start(fitted, {"method": provenance.method, "model_file": str(path), "digest": fitted.weights_digest})
    return start, rows, provenance_fields(provenance) | {"model_file": str(path)}


def _outside_start(
    model: Any, dataset: Origin | None, table: Mapping[str, Any], seed: int, decision: DecisionOptions
) -> tuple[Start, Dataset, dict[str, Any]]:
    outside = open_continuable(model)
    source = open_source(required(dataset), **table)
    whole = load_dataset(source, "outside")
    if whole.description.one_hot:
        raise Declined("A method cannot continue a network over --one-hot columns. Train one with `fairbench train`.")
    offer = offer_of(whole, dataset, decision)
    taken = list(outside.choose(offer).columns)
    # The new model has the old one's columns and the attributes, and its saved description must say so.
    kept = (*taken, *offer.sensitive)
    exact = {
        "keep": kept,
        "drop": tuple(name for name in (*whole.description.drop, *offer.columns) if name not in kept),
    }
    loaded = load_dataset(replace(source, description=whole.description.model_copy(update=exact)))
    rows = in_setting(loaded)
    with one_thread():
        outside.bind(replace(offer_of(loaded, dataset, decision), columns=offer.columns))
        encoder, network, settings = as_network(outside, rows.counterparts, rows.split(seed))
    key = str(outside.digest)[:MODEL_KEY_LENGTH]
    provenance = Provenance("outside", {}, settings, seed, rows.name, rows.digest, rows.origin, rows.sensitive, key, "")
    fitted, fields = Fitted(rows.schema, encoder, network, provenance), outside_fields(outside, model)
    parent = {"method": "outside", "model_file": fields["model_file"], "digest": fitted.weights_digest}
    seen = (
        "If the outside model was trained on these rows, both accuracies are too high. Hold rows out with --test-data."
    )
    warnings = [*outside.warnings, *([] if rows.fixed_test else [seen])]
    return Start(fitted, parent), rows, fields | {"seed": seed, "warnings": warnings}

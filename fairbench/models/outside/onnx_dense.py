"""An ONNX file's layers over one of our encoders, where the file is a plain dense ReLU network."""

import numpy as np
import pandas as pd

from fairbench.data.columns import Column, as_number
from fairbench.data.encoding import VALUE, Encoder, fit_encoder
from fairbench.errors import InputError
from fairbench.models.dense import Dense
from fairbench.models.interface import Unrecognised, need
from fairbench.models.outside.onnx_graph import CATEGORIES, CELLS, CHOICE, SIGMOID, Term, follow
from fairbench.models.outside.onnx_model import Input, OnnxModel
from fairbench.models.outside.outputs import OutputMeaning


def find_layers(model: OnnxModel, training: np.ndarray | slice = slice(None)) -> Dense:
    """A bound model's layers, over inputs that are scaled by its `training` rows. Raises `Unrecognised`."""
    schema, coded, cells = model.schema, model.sample.coded, model.cells(model.sample)
    need(all(feed.is_plain for feed in model.feeding), "some of its inputs are dummies, codes or made missing")
    try:
        encoder = fit_encoder(schema.columns, coded[training], "onehot")
    except InputError:
        raise Unrecognised("the table has too many categories") from None
    is_category = np.array([column.kind == "category" for column in schema.columns])
    encoder.offset[is_category[encoder.source]] = 0  # even if the training rows hold only the second of two
    probes, inputs = _probes(encoder), {}
    for target, names in model.feeds:
        need(target.dtype != np.float16, "it computes in half precision")
        columns, stage = [], CATEGORIES
        for name in names:
            need(name in schema.names, f"it takes {name!r}, which looks like an identifier or free text")
            position, fed = schema.names.index(name), model.feed(target, cells[name])
            columns.append(_as_fed(probes[:, position], target, schema.columns[position], coded[:, position], fed))
            stage = stage if is_category[position] else CELLS
        inputs[target.name] = Term(columns[0] if target.flat else np.stack(columns, axis=1), stage)

    layers, width = [], encoder.width
    first, *_ = probed = _class_scores(follow(model, inputs), model.reading)
    for values in probed:
        weight, bias = values[1 : 1 + width] - values[0], values[0]
        need(np.isfinite(weight).all(), "some of its weights are not finite")
        layers.append((weight, bias))
        width = len(bias)

    # The encoder can only put a value in a missing cell, so that must be what the model does.
    for slot in np.flatnonzero(encoder.level == VALUE):
        position, slope = encoder.source[slot], layers[0][0][slot]
        shift = first[1 + encoder.width + position] - first[0]
        steps = shift @ slope / (slope @ slope or 1)
        steps = steps > 0.5 if is_category[position] else steps
        if not np.allclose(steps * slope, shift, rtol=0, atol=1e-9 * np.abs(slope).max()):
            need(not np.isnan(coded[:, position]).any(), f"column {schema.names[position]!r} has missing values")
        elif slope.any():
            encoder.fill[slot] = encoder.offset[slot] + steps * encoder.scale[slot]
    return Dense(schema, encoder, layers, model.gives or "probabilities")


def _probes(encoder: Encoder) -> np.ndarray:
    """Coded rows [1 + slots + columns, columns]: one that encodes to zeros, then that with a 1 in each slot in turn,
    and then with each column missing.
    """
    is_value, count = encoder.level == VALUE, encoder.source[-1] + 1
    probes = np.empty((1 + encoder.width + count, count))
    probes[:, encoder.source] = np.where(is_value, encoder.offset, np.nan)
    ones = np.where(is_value, encoder.offset + encoder.scale, encoder.level)
    probes[1 + np.arange(encoder.width), encoder.source] = ones
    np.fill_diagonal(probes[-count:], np.nan)
    return probes


def _as_fed(probes: np.ndarray, target: Input, column: Column, coded: np.ndarray, fed: np.ndarray) -> np.ndarray:
    """One column's `probes` as the model would receive them. `fed` [rows] must follow from `coded` [rows] alone."""
    if column.kind != "category":
        need(target.dtype != object, f"it takes {column.name!r} as text; pass that column to --categorical")
        tolerance = 1e-6 if target.dtype.kind == "f" else 0
        same = np.allclose(fed, coded, rtol=tolerance, atol=1e-30, equal_nan=True)
        need(same, f"it takes {column.name!r} in another form than the table has, or values that are missing there")
        return probes
    if target.dtype == object:
        table = np.array([*column.categories, ""], dtype=object)
    else:
        table = np.array([*map(as_number, column.categories), 0.0], dtype=np.float64)
    levels = np.nan_to_num(coded, nan=-1).astype(np.int64)
    table[levels] = fed
    need(not pd.isna(table).any(), f"column {column.name!r} has missing values")
    need((table[levels] == fed).all(), f"column {column.name!r} spells a category in several ways")
    # A column with one category has a slot, but no second value to step to.
    return table[np.nan_to_num(probes.clip(max=len(column.categories) - 1), nan=-1).astype(np.int64)]


def _class_scores(term: Term, reading: OutputMeaning) -> list[np.ndarray]:
    """Each layer's values [probes, units]. The last has the scores whose largest is the decision, in class order."""
    *hidden, scores = (values.reshape(len(values), -1) for values in (*term.layers, term.values))
    order = np.array(reading.order)
    if term.stage == CHOICE:
        try:
            scores, order = hidden.pop(), reading.decide(term.values)
        except InputError:
            raise Unrecognised("it has classes that the label lacks") from None
    elif term.stage == SIGMOID and reading.kind == "probability":
        scores = np.hstack([1 - scores, scores])
    else:
        need(reading.kind == "scores", "its one output is not a sigmoid's")
    need(
        len(order) == scores.shape[1] and sorted(order) == list(range(len(reading.classes))),
        "its classes are not the label's",
    )
    return [*hidden, scores[:, np.argsort(order)]]

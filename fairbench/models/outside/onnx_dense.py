"""An ONNX file's layers over one of our encoders, where the file is a plain dense ReLU network.

The graph is followed over *raw inputs*: one for a column of numbers, and for a categorical column one for each category
and one for a missing cell.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.data.columns import Column, as_number
from fairbench.data.encoding import VALUE, fit_encoder
from fairbench.errors import InputError
from fairbench.models.dense import Dense
from fairbench.models.interface import Unrecognised, need
from fairbench.models.outside.onnx_graph import Linear, Lookup, follow, kind_of, scores_of, side_by_side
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
    starts = np.cumsum([0, *(len(column.categories) + 1 for column in schema.columns)])
    inputs: dict[str, object] = {}
    for target, names in model.feeds:
        need(target.dtype != np.float16, "it computes in half precision")
        terms: list[object] = []
        for name in names:
            need(name in schema.names, f"it takes {name!r}, which looks like an identifier or free text")
            position = schema.names.index(name)
            fed, column = model.feed(target, cells[name]), schema.columns[position]
            terms.append(_input_term(target, column, coded[:, position], fed, starts[position], starts[-1]))
        inputs[target.name] = terms[0] if len(terms) == 1 else side_by_side(terms)
    scores = _class_scores(follow(model.proto, inputs, model.output_name, model.batch), model.reading)
    (weight, bias), *rest = layers = [*scores.hidden, (scores.weight, scores.bias)]
    need(all(np.isfinite(part).all() for layer in layers for part in layer), "some of its weights are not finite")
    fills = dict(scores.fills)
    need(len(fills) == len(scores.fills), "it fills in a column in two ways")

    folded, fill = np.zeros((encoder.width, len(bias))), encoder.fill.copy()
    for position, column in enumerate(schema.columns):
        slots, raw = encoder.slots([position]), weight[starts[position] : starts[position + 1]]
        if encoder.level[slots[0]] != VALUE:
            folded[slots], bias = raw[:-1] - raw[-1], bias + raw[-1]
            continue
        stand_in: float | None  # the coded value that the model takes a missing cell for
        if column.kind == "category":
            need(column.categories, f"column {column.name!r} is empty")
            at_zero, slope = raw[0], raw[-2] - raw[0]
            stand_in = next((level for level, row in enumerate(raw[:-1]) if (row == raw[-1]).all()), None)
        else:
            at_zero, slope, stand_in = 0.0, raw[0], fills.get(starts[position])
        if stand_in is not None:
            fill[slots] = stand_in
        elif raw.any():
            need(not np.isnan(coded[:, position]).any(), f"column {column.name!r} has missing values")
        folded[slots], bias = slope * encoder.scale[slots], bias + at_zero + slope * encoder.offset[slots]
    return Dense(schema, replace(encoder, fill=fill), [(folded, bias), *rest], model.gives or "probabilities")


def _input_term(
    target: Input, column: Column, coded: np.ndarray, fed: np.ndarray, first: int, inputs: int
) -> Linear | Lookup:
    """One column as the model receives it. `fed` [rows] must follow from `coded` [rows] alone."""
    rank = 1 if target.flat else 2
    if column.kind != "category":
        need(target.dtype != object, f"it takes {column.name!r} as text; pass that column to --categorical")
        need(
            target.dtype.kind == "f" or np.array_equal(coded, fed),
            f"it takes {column.name!r} in another form than the table has",
        )
        need(
            np.allclose(fed, coded, rtol=1e-6, atol=1e-30, equal_nan=True),
            f"it takes values of {column.name!r} that are missing to fairbench",
        )
        return Linear(np.eye(inputs, 1, -first), np.zeros(1), rank=rank)
    if target.dtype == object:
        table = np.array([*column.categories, ""], dtype=object)
    else:
        table = np.array([*map(as_number, column.categories), 0.0], dtype=np.float64)
    levels = np.nan_to_num(coded, nan=-1).astype(np.int64)
    table[levels] = fed
    need(not pd.isna(table).any(), f"column {column.name!r} has missing values")
    need((table[levels] == fed).all(), f"column {column.name!r} spells a category in several ways")
    return Lookup(table[:, None], first, inputs, rank)


def _class_scores(term: Any, reading: OutputMeaning) -> Linear:
    """The scores whose largest is the decision, in the order of the label's classes."""
    order = np.array(reading.order)
    if kind_of(term) == "choice":
        try:
            scores, order = term.source, reading.decide(term.labels)
        except InputError:
            raise Unrecognised("it has classes that the label lacks") from None
    elif kind_of(term) == reading.kind == "probability":
        scores = term.source.against_zero()
    else:
        need(reading.kind == "scores", "its one output is not a sigmoid's")
        scores = scores_of(term)
    need(
        len(order) == scores.width and sorted(order) == list(range(len(reading.classes))),
        "its classes are not the label's",
    )
    return replace(scores, rank=2).times(np.eye(len(order))[order])

"""A fitted model as one ONNX file, from typed columns to the decision."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper

from fairbench.data.columns import Column, as_number, code_categories
from fairbench.data.encoding import VALUE, Encoder
from fairbench.data.writing import free_name
from fairbench.files import write_file
from fairbench.models.decision_rule import find_threshold, threshold_warnings
from fairbench.models.fitted import Fitted
from fairbench.models.graph import Graph
from fairbench.models.interface import Scale
from fairbench.models.outside.onnx_model import CATEGORIES_KEY, CLASSES_KEY
from fairbench.progress import log
from fairbench.version import VERSION

# Those of ONNX 1.8, from 2020, so that old runtimes can open the file.
_IR_VERSION, _OPSETS = 7, {"": 13, "ai.onnx.ml": 2}
_NOTES = {"category": "'' if missing", "number": "NaN if missing", "date": "days since 1970-01-01; NaN if missing"}
_TRUTH_WORDS = ("true", "t", "yes", "y", "on", "1", "false", "f", "no", "n", "off", "0")


def export_onnx(fitted: Fitted, path: Path, threshold: object = None) -> None:
    """Each input is one column, [rows, 1]. The outputs are the decisions [rows] and the scores [rows, classes].

    Inside, it computes in float64 as `predict` does, so only the rounding of the inputs can move a decision. A column
    that the model does not read has a default, which makes its input optional. `threshold` is as the user states it.
    """
    schema, encoder, provenance = fitted.schema, fitted.encoder, fitted.provenance
    graph = Graph(schema.names)
    classifier = fitted.classifier()
    rule = find_threshold(threshold, classifier, schema)
    for warning in threshold_warnings(classifier.at(rule)) if rule else ():
        log.warning(warning)
    read = [schema.names.index(name) for name in classifier.columns or schema.names]
    features = graph.add("Concat", *(_encode(graph, schema.columns[each], encoder, each) for each in read), axis=1)
    if len(read) < len(schema.columns):
        # The model ignores the other columns' slots, so any finite number can stand in them.
        places = np.zeros(encoder.width, dtype=np.int64)
        places[encoder.slots(read)] = np.arange(len(encoder.slots(read)))
        features = graph.add("Gather", features, places, axis=1)
    inputs = []
    for position, column in enumerate(schema.columns):
        missing = np.array([[""]], dtype=object) if column.kind == "category" else np.array([[np.nan]], np.float32)
        kind = helper.np_dtype_to_tensor_dtype(missing.dtype)
        inputs.append(helper.make_tensor_value_info(column.name, kind, ["rows", 1], _NOTES[column.kind]))
        if position not in read:
            graph.constants.append(onnx.numpy_helper.from_array(missing, column.name))
    scaled = graph.add("Div", graph.add("Sub", features, encoder.offset), encoder.scale)
    graph.unscaled[scaled] = features, encoder
    scores = fitted.predictor.export(graph, scaled)

    labels = np.asarray(schema.label_values(np.arange(len(schema.classes))))
    decision_name, scores_name = (free_name(name, schema.names) for name in ("prediction", "scores"))
    shown = (
        scores
        if provenance.settings.hinge or fitted.predictor.is_normalised(encoder.width)
        else graph.add("Softmax", scores, axis=1)
    )
    if rule:
        decided = _decide(graph, shown, rule.side(len(labels)), rule.value, classifier.gives)
    else:
        decided = graph.add("ArgMax", scores, axis=1, keepdims=0)
    graph.add("Gather", labels, decided, output=decision_name)
    graph.add("Cast", shown, to=TensorProto.FLOAT, output=scores_name)

    outputs = [
        helper.make_tensor_value_info(decision_name, helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"]),
        helper.make_tensor_value_info(scores_name, TensorProto.FLOAT, ["rows", len(labels)]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "fairbench", inputs, outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
        producer_name="fairbench",
        producer_version=VERSION,
        doc_string=f"{provenance.method} ({provenance.settings.model}) on {provenance.dataset}: {schema.label}",
    )
    categories = {column.name: column.categories for column in schema.columns if column.kind == "category"}
    helper.set_model_props(model, {CLASSES_KEY: json.dumps(schema.classes), CATEGORIES_KEY: json.dumps(categories)})
    onnx.checker.check_model(model)
    write_file(path, model.SerializeToString())


def _decide(graph: Graph, scores: str, side: np.ndarray, value: float, scale: Scale | None) -> str:
    """`Threshold.decide` as nodes, for a rule that selects the classes in `side` [classes]."""
    sides = [graph.add("Add", scores, np.where(each, 0, -np.inf)) for each in (side, ~side)]
    if scale == "margins":
        score = graph.add("Sub", *(graph.add("ReduceMax", each, axes=[1], keepdims=0) for each in sides))
    else:
        score = graph.add("MatMul", scores, side.astype(np.float64))
    inside, outside = (graph.add("ArgMax", each, axis=1, keepdims=0) for each in sides)
    return graph.add("Where", graph.add("Less", score, np.array(value, np.float64)), outside, inside)


def _encode(graph: Graph, column: Column, encoder: Encoder, position: int) -> str:
    """One column's slots before scaling, [rows, slots]."""
    slots = encoder.slots([position])
    fill = float(encoder.fill[slots[0]])
    if column.kind != "category":
        missing = graph.add("Or", graph.add("IsNaN", column.name), graph.add("IsInf", column.name))
        cells = graph.add("Where", missing, np.array(fill, np.float32), column.name)
    else:
        one_hot, codes = encoder.level[slots[0]] != VALUE, _spellings(column)
        unknown = -1 if one_hot else int(fill)
        cells = graph.add(
            "LabelEncoder",
            column.name,
            domain="ai.onnx.ml",
            default_int64=unknown,
            keys_strings=["", *codes],
            values_int64s=[unknown, *codes.values()],
        )
        if one_hot:
            cells = graph.add("Equal", cells, encoder.level[slots])
    return graph.add("Cast", cells, to=TensorProto.DOUBLE)


def _spellings(column: Column) -> dict[str, int]:
    """The usual ways to write each category. `predict` takes any case and padding, but ONNX matches text exactly."""
    words = [*column.categories, *_TRUTH_WORDS]
    words += [str(number) for name in column.categories if (number := as_number(name)) is not None]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    spellings = list(dict.fromkeys(case(word) for word in words for case in cases if word))
    codes = code_categories(pd.Series(spellings), column.categories)
    return {spelling: int(code) for spelling, code in zip(spellings, codes, strict=True) if not np.isnan(code)}

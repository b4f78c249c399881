"""The part of an ONNX graph before its trees: it is run as it is, and followed to see what feeds each input."""

from functools import reduce

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from fairbench.models.interface import need
from fairbench.models.outside.onnx_model import (
    RESHAPING,
    OnnxModel,
    attributes_of,
    constants_of,
    nodes_before,
    open_session,
)
from fairbench.models.trees.onnx_reading import find_trees, read_trees
from fairbench.models.trees.scikit import Found

# With one operand that varies, each of these only rises or only falls.
_MONOTONE = ("Identity", "Cast", "Scaler", "Binarizer", "Add", "Sub", "Mul", "Div", "Neg", "IsNaN", "IsInf", "Imputer")
_ELEMENTWISE = (*_MONOTONE, "Where", "Equal", "Less", "Greater", "And", "Or", "Not", "LabelEncoder", "Log", "Abs")
_PICKING = ("Gather", "ArrayFeatureExtractor")
_NOTHING: frozenset[str] = frozenset()

Tensors = dict[str, np.ndarray]


def read_onnx(model: OnnxModel, cells: pd.DataFrame) -> Found | None:
    """As `scikit.read_estimator`, for a bound ONNX file."""
    graph = model.proto.graph
    trees = find_trees(graph)
    if trees is None:
        return None
    need(not model.proto.functions and model.batch is None, "it has functions of its own, or a fixed batch size")
    nodes = nodes_before(graph, trees.input[0])
    for node in nodes:
        need(not any(each.HasField("g") for each in node.attribute), f"it uses {node.op_type}")
    last = f"{trees.output[0]} inputs"
    nodes = [*reversed(nodes), onnx.helper.make_node("Identity", trees.input[:1], [last])]

    def session(outputs: list[str]) -> onnxruntime.InferenceSession:
        """The model cut down to `nodes`, with these of their results as its outputs."""
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        part = onnx.helper.make_graph(nodes, "inputs", graph.input, results, graph.initializer)
        proto = model.proto
        return open_session(onnx.helper.make_model(part, ir_version=proto.ir_version, opset_imports=proto.opset_import))

    names = [name for node in nodes for name in node.output if name]
    results = map(np.asarray, session(names).run(names, model.arrays(cells.head(1))))
    examples = constants_of(graph) | dict(zip(names, results, strict=True))
    traced = {}
    for target, columns in model.feeds:
        fed = np.array([frozenset({name}) for name in columns], dtype=object)
        traced[target.name] = fed if target.flat else fed[None]
    uneven = _trace(nodes, examples, traced)
    sources, front = _sources(last, examples, traced).ravel().tolist(), session([last])
    ensemble, coded = read_trees(trees, len(sources), examples[last].dtype != np.float64)

    def inputs(table: pd.DataFrame) -> np.ndarray:
        found = np.array(front.run(None, model.arrays(table)), dtype=np.float64).reshape(len(table), -1)
        found[:, coded] = np.where(found[:, coded] % 1 > 0, -1, found[:, coded])  # a fraction equals no code
        return found

    return ensemble, inputs, sources, uneven.union(*(sources[index] for index in coded))


def _trace(nodes: list[onnx.NodeProto], examples: Tensors, traced: Tensors) -> set[str]:
    """Add the nodes' results to `traced`. Returns the columns that pass through a node that is not monotone.

    `examples` are the tensors for one row. Those in `traced` are shaped like them, and hold each element's columns.
    """
    uneven: set[str] = set()
    missing_tests: set[str] = set()  # tensors that are the same for every finite number
    for node in nodes:
        varying = [name for name in node.input if name in traced]
        if not varying or node.op_type == "Shape":
            continue
        if node.op_type in ("IsNaN", "IsInf") or missing_tests.issuperset(varying):
            missing_tests.update(node.output)
        operands = [_sources(name, examples, traced) for name in node.input if name]
        everything = _NOTHING.union(*(each for operand in operands for each in operand.ravel()))
        moved = _moved(node, operands, examples, first_only=varying == node.input[:1])
        if moved is None or not _is_monotone(node, varying, missing_tests):
            uneven |= everything
        for name in filter(None, node.output):
            traced[name] = np.full(examples[name].shape, everything) if moved is None else moved
    return uneven


def _sources(name: str, examples: Tensors, traced: Tensors) -> np.ndarray:
    return traced[name] if name in traced else np.full(examples[name].shape, _NOTHING)


def _moved(node: onnx.NodeProto, operands: list[np.ndarray], examples: Tensors, first_only: bool) -> np.ndarray | None:
    """The sources of a node's result, from those of its operands; None where it is not known how they move."""
    kind, attributes = node.op_type, attributes_of(node)
    shape = np.shape(examples.get(node.output[0], ()))
    if kind in _ELEMENTWISE:
        return np.broadcast_to(reduce(np.bitwise_or, operands), shape)
    if kind == "Concat":
        return np.concatenate(operands, attributes["axis"])
    if kind in RESHAPING and first_only:
        return operands[0].reshape(shape)
    if kind == "OneHotEncoder":
        return np.broadcast_to(operands[0][..., None], shape)
    if kind in _PICKING and first_only:
        axis = attributes.get("axis", 0 if kind == "Gather" else -1)
        return np.take(operands[0], examples[node.input[1]], axis).reshape(shape)
    return None


def _is_monotone(node: onnx.NodeProto, varying: list[str], missing_tests: set[str]) -> bool:
    kind, attributes = node.op_type, attributes_of(node)
    if kind in (*RESHAPING, *_PICKING, "Concat") or node.output[0] in missing_tests:
        return True
    if kind == "Where":
        return node.input[0] in missing_tests
    if kind == "Imputer":
        return bool(np.isnan(attributes.get("replaced_value_float", 0)))
    if kind == "Cast":
        return attributes["to"] in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
    return kind in _MONOTONE and len(varying) == 1 and (kind != "Div" or varying[0] == node.input[0])

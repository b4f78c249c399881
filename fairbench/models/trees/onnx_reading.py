"""The tree ensemble in an ONNX file. Proofs rest on the result, so whatever is not understood is refused.

The part of the graph before the trees is run as it is, and followed only to see what feeds each of their inputs.
"""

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
from fairbench.models.trees.ensemble import LEAF, Ensemble, Link, Tree
from fairbench.models.trees.scikit import Found
from fairbench.results.records import Fields

# With one operand that varies, each of these only rises or only falls.
_MONOTONE = ("Identity", "Cast", "Scaler", "Binarizer", "Add", "Sub", "Mul", "Div", "Neg", "IsNaN", "IsInf", "Imputer")
_ELEMENTWISE = (*_MONOTONE, "Where", "Equal", "Less", "Greater", "And", "Or", "Not", "LabelEncoder", "Log", "Abs")
_PICKING = ("Gather", "ArrayFeatureExtractor")
_NOTHING: frozenset[str] = frozenset()

Tensors = dict[str, np.ndarray]
_LINKS: dict[bytes, Link] = {b"NONE": "identity", b"LOGISTIC": "each", b"SOFTMAX": "softmax"}
_HARMLESS = ("Identity", "Cast", "ZipMap", "Reshape")


def read_onnx(model: OnnxModel) -> Found | None:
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
    results = map(np.asarray, session(names).run(names, model.arrays(model.cells(model.sample).head(1))))
    examples = constants_of(graph) | dict(zip(names, results, strict=True))
    traced = {name: np.broadcast_to(np.array(_NOTHING), each.shape) for name, each in examples.items()}
    for target, columns in model.feeds:
        fed = np.array([frozenset({name}) for name in columns], dtype=object)
        traced[target.name] = fed if target.flat else fed[None]
    uneven = _trace(nodes, examples, traced)
    sources, front = traced[last].ravel().tolist(), session([last])
    ensemble, coded = read_trees(trees, len(sources), examples[last].dtype != np.float64)

    def inputs(table: pd.DataFrame) -> np.ndarray:
        found = np.array(front.run(None, model.arrays(table)), dtype=np.float64).reshape(len(table), -1)
        found[:, coded] = np.where(found[:, coded] % 1 > 0, -1, found[:, coded])  # a fraction equals no code
        return found

    return ensemble, inputs, sources, uneven.union(*(sources[index] for index in coded))


def _trace(nodes: list[onnx.NodeProto], examples: Tensors, traced: Tensors) -> set[str]:
    """Fill in the nodes' results in `traced`. Returns the columns that pass through a node that is not monotone.

    `examples` are the tensors for one row. Those in `traced` are shaped like them, and hold each element's columns.
    """
    uneven: set[str] = set()
    missing_tests: set[str] = set()  # tensors that are the same for every finite number
    for node in nodes:
        varying = [name for name in node.input if name and traced[name].any()]
        if not varying or node.op_type == "Shape":
            continue
        if node.op_type in ("IsNaN", "IsInf") or missing_tests.issuperset(varying):
            missing_tests.update(node.output)
        operands = [traced[name] for name in node.input if name]
        everything = _NOTHING.union(*(each for operand in operands for each in operand.ravel()))
        moved = _moved(node, operands, examples, first_only=varying == node.input[:1])
        if moved is None or not _is_monotone(node, varying, missing_tests):
            uneven |= everything
        for name in filter(None, node.output):
            traced[name] = np.full(examples[name].shape, everything) if moved is None else moved
    return uneven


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


def find_trees(graph: onnx.GraphProto) -> onnx.NodeProto | None:
    """The graph's one ensemble, provided that its outputs are the model's."""
    found = [node for node in graph.node if node.op_type.startswith("TreeEnsemble")]
    if not found:
        return None
    trees, *others = found
    need(not others, "it has several tree ensembles")
    need(trees.op_type != "TreeEnsemble", "it uses TreeEnsemble; export it for version 3 of ai.onnx.ml")
    constants = constants_of(graph)
    # A regressor's outputs are logits only if a softmax follows, as in fairbench's own export.
    logits = trees.op_type == "TreeEnsembleRegressor"
    allowed = (*_HARMLESS, "Softmax", "ArgMax", "Gather") if logits else _HARMLESS
    derived, seen = set(trees.output), []
    for node in graph.node:
        if derived.intersection(node.input):
            operands = [constants.get(name) for name in node.input if name not in derived]
            by_one = node.op_type == "Mul" and len(operands) == 1 and np.all(operands[0] == 1)
            plain = (node.op_type in allowed or by_one) and all(each is not None for each in operands)
            need(plain, f"it applies {node.op_type} to what its trees give")
            derived.update(node.output)
            seen.append(node.op_type)
    need(derived.issuperset(each.name for each in graph.output), "some of its outputs do not come from its trees")
    need(seen.count("Softmax") == logits, "its trees give no probabilities")
    return trees


def read_trees(node: onnx.NodeProto, inputs: int, rounds_inputs: bool) -> tuple[Ensemble, np.ndarray]:
    """The ensemble, and the inputs that it tests for equality, which are read as category codes."""
    fields: Fields = {}
    for attribute, value in attributes_of(node).items():
        name = attribute.replace("class_", "target_").removesuffix("_as_tensor")
        fields[name] = onnx.numpy_helper.to_array(value).tolist() if isinstance(value, onnx.TensorProto) else value
    link, base = _link(fields)
    nodes = {name.removeprefix("nodes_"): np.array(each) for name, each in fields.items() if name.startswith("nodes_")}
    owners, modes, limits, tested = (nodes[name] for name in ("treeids", "modes", "values", "featureids"))
    leaf, equal = modes == b"LEAF", np.isin(modes, (b"BRANCH_EQ", b"BRANCH_NEQ"))
    codes = limits[equal]
    whole = ((codes % 1 == 0) & (codes >= 0) & (codes < 1 << 24)).all()
    need(whole and not np.isin(tested[equal], tested[~equal & ~leaf]).any(), "it tests a number for equality")

    def places(*keys: np.ndarray) -> np.ndarray:
        """Those of the nodes with these trees and numbers."""
        return pd.MultiIndex.from_arrays([owners, nodes["nodeids"]]).get_indexer(pd.MultiIndex.from_arrays(keys))

    values, targets = np.zeros((len(modes), len(base))), places(fields["target_treeids"], fields["target_nodeids"])
    np.add.at(values, (targets, fields["target_ids"]), fields["target_weights"])
    # "At least t" is "at most the float before t", with the branches exchanged.
    swapped = np.isin(modes, (b"BRANCH_GT", b"BRANCH_GTE", b"BRANCH_NEQ"))
    strict = np.isin(modes, (b"BRANCH_LT", b"BRANCH_GTE"))
    children = places(owners, nodes["truenodeids"]), places(owners, nodes["falsenodeids"])
    missing_true = (nodes.get("missing_value_tracks_true", 0) == 1) | (modes == b"BRANCH_NEQ")
    left, right = np.where(swapped, children[::-1], children)
    trees = Tree(
        input=np.where(leaf, LEAF, tested),
        threshold=np.where(strict, np.nextafter(limits, -np.inf), limits),
        left=left,
        right=right,
        values=values,
        missing_left=missing_true != swapped,
        categories={node: [limits[node]] for node in np.flatnonzero(equal).tolist()},
        roots=np.flatnonzero(~pd.Index(owners).duplicated()).tolist(),
    )
    return Ensemble.of([trees], base, link, inputs, rounds_inputs=rounds_inputs, rounds_sums=True), np.unique(
        tested[equal]
    )


def _link(fields: Fields) -> tuple[Link, list[float]]:
    """What the sums of leaves mean, and where they start."""
    transform, base = fields.get("post_transform", b"NONE"), list(fields.get("base_values", ()))
    if "n_targets" in fields:
        need(transform == b"NONE" and fields.get("aggregate_function", b"SUM") == b"SUM", "its trees are not summed")
        return "softmax", base or [0.0] * fields["n_targets"]
    classes = len(fields.get("classlabels_int64s") or fields["classlabels_strings"])
    if classes > 2:
        need(transform in _LINKS and len(base) in (0, classes), "its scores are not of a usual kind")
        return _LINKS[transform], base or [0.0] * classes
    # Of two classes, onnxruntime cuts one sum: at 0.5 if no leaf is negative, and otherwise at 0.
    expected = b"NONE" if min(fields["target_weights"]) >= 0 else b"LOGISTIC"
    usual = set(fields["target_ids"]) == {0} and len(base) < 2 and transform == expected
    need(usual, "it scores its two classes in an unusual way")
    return "identity" if transform == b"NONE" else "sigmoid", base or [0.0]

"""The tree ensemble in an ONNX file. Proofs rest on the result, so whatever is not understood is refused."""

from collections import defaultdict

import numpy as np
import onnx

from fairbench.models.interface import need
from fairbench.models.outside.onnx_model import attributes_of, constants_of
from fairbench.models.trees.ensemble import LEAF, Ensemble, Link, Tree
from fairbench.results.records import Fields

_LINKS: dict[bytes, Link] = {b"NONE": "identity", b"LOGISTIC": "each", b"SOFTMAX": "softmax"}
_HARMLESS = ("Identity", "Cast", "ZipMap", "Reshape")
_EQUALITIES = (b"BRANCH_EQ", b"BRANCH_NEQ")
_MOST_COPIES = 16  # of a tree's nodes, where its branches join again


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
    leaves: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(len(base)))
    parts = (fields[f"target_{name}"] for name in ("treeids", "nodeids", "ids", "weights"))
    for tree, leaf, output, weight in zip(*parts, strict=True):
        leaves[tree, leaf][output] += weight
    members: dict[int, dict[int, int]] = defaultdict(dict)
    for place, (tree, number) in enumerate(zip(fields["nodes_treeids"], fields["nodes_nodeids"], strict=True)):
        members[tree][number] = place
    nodes = {name.removeprefix("nodes_"): np.array(each) for name, each in fields.items() if name.startswith("nodes_")}
    trees = [_tree(nodes, places, leaves) for places in members.values()]
    equal = np.isin(nodes["modes"], _EQUALITIES)
    coded, tested = nodes["featureids"][equal], nodes["values"][equal]
    ordered = nodes["featureids"][~equal & (nodes["modes"] != b"LEAF")]
    whole = ((tested % 1 == 0) & (tested >= 0) & (tested < 1 << 24)).all()
    need(whole and not np.isin(coded, ordered).any(), "it tests a number for equality")
    return Ensemble.of(trees, base, link, inputs, rounds_inputs=rounds_inputs, rounds_sums=True), np.unique(coded)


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


def _tree(nodes: dict[str, np.ndarray], places: dict[int, int], leaves: dict[tuple[int, int], np.ndarray]) -> Tree:
    """`places` finds this tree's nodes, the root first. They are renumbered so that children follow their parents."""
    order, lefts = [next(iter(places.values()))], []
    for place in order:
        lefts.append(len(order) * (nodes["modes"][place] != b"LEAF"))
        if lefts[-1]:
            order += [places[nodes[f"{side}nodeids"][place]] for side in ("true", "false")]
            need(len(order) <= _MOST_COPIES * len(places), "its trees' branches join again")
    own = {name: each[order] for name, each in nodes.items()}
    modes, limits, first = own["modes"], own["values"], np.array(lefts)
    # "At least t" is "at most the float before t", with the branches exchanged.
    swapped = np.isin(modes, (b"BRANCH_GT", b"BRANCH_GTE", b"BRANCH_NEQ"))
    strict = np.isin(modes, (b"BRANCH_LT", b"BRANCH_GTE"))
    missing_true = (own.get("missing_value_tracks_true", 0) == 1) | (modes == b"BRANCH_NEQ")
    equal = np.flatnonzero(np.isin(modes, _EQUALITIES)).tolist()
    return Tree(
        input=np.where(first == 0, LEAF, own["featureids"]),
        threshold=np.where(strict, np.nextafter(limits, -np.inf), limits),
        left=first + swapped,
        right=np.where(first == 0, 0, first + ~swapped),
        values=np.stack([leaves[key] for key in zip(own["treeids"].tolist(), own["nodeids"].tolist(), strict=True)]),
        missing_left=missing_true != swapped,
        categories={node: [limits[node]] for node in equal},
    )

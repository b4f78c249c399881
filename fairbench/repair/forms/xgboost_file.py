"""Adding trees to an XGBoost model, as the dictionary that its JSON and UBJ files hold."""

import json
import struct
from itertools import accumulate
from typing import Any

import numpy as np

from fairbench.models.trees.xgboost_json import parse, parts
from fairbench.repair.forms.nodes import Forest, Node, in_rounds
from fairbench.results.records import Fields

_NO_PARENT = 2**31 - 1


def with_trees(content: bytes, forest: Forest, rounds: int, is_estimator: bool) -> bytes:
    """The model with `forest` after its first `rounds` rounds. Later rounds, and any mark of early stopping, go."""
    document = parse(content)
    sizes, booster, model = parts(document)
    parallel = int(model["gbtree_model_param"]["num_parallel_tree"])
    # Before 3.1, XGBoost takes a list of intercepts for 0.5 in silence. So each class's goes into a tree.
    sizes["base_score"], *others = intercepts = sizes["base_score"].strip("[]").split(",")
    if others:
        sizes["base_score"] = "0"
        forest = [[*trees, Node(float(each), rows=1)] for trees, each in zip(forest, intercepts, strict=True)]
    width = parallel * len(forest)
    kept, added = rounds * width, list(in_rounds(forest, parallel))
    trees = [_tree(tree, number, sizes["num_feature"]) for number, (_, tree) in enumerate(added, kept)]
    model["trees"] = model["trees"][:kept] + trees
    model["tree_info"] = [*model["tree_info"][:kept], *(output for output, _ in added)]
    model["iteration_indptr"] = list(range(0, len(model["trees"]) + 1, width))
    model["gbtree_model_param"]["num_trees"] = str(len(model["trees"]))
    if "weight_drop" in booster:
        booster["weight_drop"] = [1.0] * len(model["trees"])
    attributes = document["learner"].setdefault("attributes", {})
    for name in ("best_iteration", "best_score", "best_ntree_limit"):
        attributes.pop(name, None)
    if is_estimator:  # the note that XGBClassifier leaves in a file, which says where a raw margin is cut
        attributes.setdefault("scikit_learn", '{"_estimator_type": "classifier"}')
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()  # XGBoost reads no \u escapes


def to_ubjson(value: Any) -> bytes:
    """Each value is a letter for its type, and then its bytes. A key is a string without the letter."""
    if isinstance(value, dict):
        return b"{" + b"".join(to_ubjson(key)[1:] + to_ubjson(each) for key, each in value.items()) + b"}"
    if isinstance(value, list):
        return b"[#" + to_ubjson(len(value)) + b"".join(map(to_ubjson, value))
    if isinstance(value, str):
        return b"S" + to_ubjson(len(value.encode())) + value.encode()
    if value is None or isinstance(value, bool):
        return {None: b"Z", True: b"T", False: b"F"}[value]
    return struct.pack(">cf", b"d", value) if isinstance(value, float) else struct.pack(">cq", b"L", value)


def _tree(tree: Node, number: int, inputs: str) -> Fields:
    nodes, lefts = tree.by_level(sets_right=True)  # XGBoost sends a row right when its category is in a split's set
    sets = {index: node.categories for index, node in enumerate(nodes) if node.categories is not None}
    sizes = [len(codes) for codes in sets.values()]
    return {
        "base_weights": [node.value for node in nodes],
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": [0, *accumulate(sizes)][:-1],
        "categories_sizes": sizes,
        "default_left": [int(node.missing_left == (node.categories is None)) for node in nodes],
        "id": number,
        "left_children": lefts,
        "loss_changes": [node.gain for node in nodes],
        "parents": [_NO_PARENT, *(index for index, node in enumerate(nodes) for _ in node.children)],
        "right_children": [left + (left > 0) for left in lefts],
        "split_conditions": [
            _strict(node.threshold) if node.children else float(np.float32(node.value)) for node in nodes
        ],
        "split_indices": [max(node.input, 0) for node in nodes],
        "split_type": [int(index in sets) for index in range(len(nodes))],
        "sum_hessian": [float(node.rows) for node in nodes],
        "tree_param": {
            "num_deleted": "0",
            "num_feature": inputs,
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        },
    }


def _strict(threshold: float) -> float:
    """XGBoost asks `x < t` in float32. This is the t for which that is `x <= threshold`."""
    largest = float(np.nextafter(np.finfo(np.float32).max, np.float32(0)))
    nearest = np.float32(np.clip(threshold, -largest, largest))
    return float(nearest if float(nearest) > threshold else np.nextafter(nearest, np.float32(np.inf)))

"""Adding trees to an XGBoost model, as the dictionary that its JSON and UBJ files hold."""

import copy
import json
import struct
from typing import Any

import numpy as np

from fairbench.repair.forms.nodes import Branch, Forest, Node, in_rounds

_NO_PARENT = 2**31 - 1


def has_plain_trees(document: dict[str, Any]) -> bool:
    """Whether the trees are unweighted and in whole rounds, so that others can follow them in any release."""
    booster, model = _parts(document)
    classes = max(1, int(document["learner"]["learner_model_param"]["num_class"]))
    width = int(model["gbtree_model_param"]["num_parallel_tree"]) * classes
    # Rounds are short where one tree scores every class, and in a forest that an earlier fairbench repaired.
    whole = (np.diff(model.get("iteration_indptr", [])) == width).all()
    return bool(whole) and "weight_drop" not in booster


def with_trees(document: dict[str, Any], forest: Forest, rounds: int) -> dict[str, Any]:
    """The model with `forest` after its first `rounds` rounds. Later rounds, and any mark of early stopping, go."""
    document = copy.deepcopy(document)
    learner, (booster, model) = document["learner"], _parts(document)
    sizes, parallel = learner["learner_model_param"], int(model["gbtree_model_param"]["num_parallel_tree"])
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
    for name in ("best_iteration", "best_score", "best_ntree_limit"):
        learner.get("attributes", {}).pop(name, None)
    return document


def _parts(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The booster and its trees, which DART keeps one level further down."""
    booster = document["learner"]["gradient_booster"]
    return booster, booster.get("gbtree", booster)["model"]


def to_json(document: dict[str, Any]) -> bytes:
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


def _tree(tree: Node, number: int, inputs: str) -> dict[str, Any]:
    nodes = _with_sets_on_the_right(tree).by_level()
    splits = [node.split or Branch(0, 0.0, None, False, False) for node in nodes]
    inner = [index for index, node in enumerate(nodes) if node.split]
    left = {index: 2 * count + 1 for count, index in enumerate(inner)}
    sets = {index: split.categories for index, split in enumerate(splits) if split.categories is not None}
    sizes = [len(codes) for codes in sets.values()]
    return {
        "base_weights": [node.value for node in nodes],
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": [sum(sizes[:count]) for count in range(len(sizes))],
        "categories_sizes": sizes,
        "default_left": [int(split.missing_left != (split.categories is not None)) for split in splits],
        "id": number,
        "left_children": [left.get(index, -1) for index in range(len(nodes))],
        "loss_changes": [0.0] * len(nodes),
        "parents": [_NO_PARENT, *(index for index in inner for _ in range(2))],
        "right_children": [left.get(index, -2) + 1 for index in range(len(nodes))],
        "split_conditions": [_strict(node.split.threshold) if node.split else node.value for node in nodes],
        "split_indices": [split.input for split in splits],
        "split_type": [int(index in sets) for index in range(len(nodes))],
        "sum_hessian": [float(node.rows) for node in nodes],
        "tree_param": {
            "num_deleted": "0",
            "num_feature": inputs,
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        },
    }


def _with_sets_on_the_right(node: Node) -> Node:
    """XGBoost sends a row right when its category is in a split's set."""
    children = tuple(map(_with_sets_on_the_right, node.children))
    swapped = node.split is not None and node.split.categories is not None
    return Node(node.value, node.split, children[::-1] if swapped else children, node.rows)


def _strict(threshold: float) -> float:
    """XGBoost asks `x < t` in float32. This is the t for which that is `x <= threshold`."""
    largest = float(np.nextafter(np.finfo(np.float32).max, np.float32(0)))
    nearest = np.float32(np.clip(threshold, -largest, largest))
    return float(nearest if float(nearest) > threshold else np.nextafter(nearest, np.float32(np.inf)))

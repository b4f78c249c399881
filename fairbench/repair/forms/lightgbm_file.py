"""Adding trees to a LightGBM text file."""

import re
from itertools import accumulate

import numpy as np

from fairbench.models.trees.lightgbm_text import CATEGORICAL, DEFAULT_LEFT, NAN_MISSING, ZERO_MISSING, LightGBMText
from fairbench.repair.forms.nodes import Forest, Node, in_rounds


def with_trees(
    model: LightGBMText, forest: Forest, keep: bool, zero_missing: np.ndarray, directions: np.ndarray
) -> str:
    """The text of `model` with `forest` after its own trees, or unless `keep`, in their place.

    On the inputs that `zero_missing` [inputs] marks, the new splits take zero for missing, as the old ones do. The
    new trees keep the `directions` [inputs], and the file goes on declaring only those that all its trees keep.
    """
    import lightgbm

    added = [_fields(tree, zero_missing) for _, tree in in_rounds(forest)]
    trees = model.trees + added if keep else added
    header = {key: value for key, value in model.header.items() if key not in ("tree_sizes", "average_output")}
    if "objective" in header:
        header["objective"] = re.sub(r"sigmoid:\S+", "sigmoid:1", header["objective"])
    settings = {
        "boosting": "gbdt",
        "sigmoid": 1,
        "max_depth": -1,
        "interaction_constraints": "",
        "num_iterations": len(trees) // len(forest),
        "num_leaves": max(2, *(int(fields["num_leaves"]) for fields in trees)),
    }
    if declared := header.get("monotone_constraints", "").split():
        read = {int(index) for fields in added for index in fields["split_feature"].split()}
        true = [
            sign if index not in read or int(sign) == directions[index] else "0" for index, sign in enumerate(declared)
        ]
        header["monotone_constraints"], settings["monotone_constraints"] = " ".join(true), ",".join(true)
    ending = model.tail
    for name, value in settings.items() if added else ():
        ending = re.sub(rf"^\[{name}: .*\]$", f"[{name}: {value}]", ending, flags=re.MULTILINE)
    parts: list[dict] = [header, *({"Tree": index} | fields for index, fields in enumerate(trees))]
    body = "\n".join("".join(f"{key}={value}\n" for key, value in part.items() if key) for part in parts)
    # LightGBM works out the trees' sizes and the columns' importances as it saves.
    return lightgbm.Booster(model_str=f"{body}\nend of trees\n{ending}").model_to_string()


def _fields(tree: Node, zero_missing: np.ndarray) -> dict[str, str]:
    nodes, _ = tree.by_level()
    splits, leaves = [node for node in nodes if node.children], [node for node in nodes if not node.children]
    # LightGBM numbers the splits and the leaves apart, and writes leaf i as ~i.
    places = {id(node): index for index, node in enumerate(splits)} | {id(node): ~i for i, node in enumerate(leaves)}
    sets = [_bitset(split.categories) for split in splits if split.categories is not None]
    set_numbers = iter(range(len(sets)))
    fields: dict[str, list] = {
        "num_leaves": [len(leaves)],
        "num_cat": [len(sets)],
        "split_feature": [split.input for split in splits],
        "split_gain": [split.gain for split in splits],
        "threshold": [split.threshold if split.categories is None else next(set_numbers) for split in splits],
        "decision_type": [_decision_type(split, zero_missing[split.input]) for split in splits],
        "left_child": [places[id(node.children[0])] for node in splits],
        "right_child": [places[id(node.children[1])] for node in splits],
    }
    for kind, some in (("leaf", leaves), ("internal", splits)):
        fields[f"{kind}_value"] = [node.value for node in some]
        fields[f"{kind}_weight"] = fields[f"{kind}_count"] = [node.rows for node in some]
    if sets:
        fields["cat_boundaries"] = [0, *accumulate(map(len, sets))]
        fields["cat_threshold"] = [word for words in sets for word in words]
    return {key: " ".join(map(str, values)) for key, values in fields.items()}


def _decision_type(split: Node, zero_missing: bool) -> int:
    if split.categories is not None:
        return CATEGORICAL | NAN_MISSING
    return (ZERO_MISSING if zero_missing else NAN_MISSING) | DEFAULT_LEFT * split.missing_left


def _bitset(codes: tuple[int, ...]) -> list[int]:
    """32-bit words, in which each code's bit is set."""
    bits = sum(1 << code for code in codes)
    return [bits >> start & 0xFFFFFFFF for start in range(0, max(bits.bit_length(), 1), 32)]

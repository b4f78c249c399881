"""From a Treelite model to plain arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fairbench.models.trees.ensemble import LEAF, Ensemble, Link, Tree

# Treelite's codes for a node's type, and for its comparison.
_LEAF_NODE, _CATEGORICAL_NODE = 0, 2
_LESS, _AT_MOST = 2, 3


def from_treelite(
    load: Callable[[Any], Any], link: Link, count: int | None = None, scale: float = 1, **conventions: Any
) -> Ensemble:
    """The first `count` trees of the model that `load(treelite)` gives, with every margin multiplied by `scale`."""
    import treelite

    try:
        model = load(treelite)
    except treelite.TreeliteError as error:
        # Its message starts with a place in its source.
        raise ValueError(str(error).partition("\n")[0].rpartition(": ")[2]) from error
    header = model.get_header_accessor()
    if int(header.get_field("num_target")[0]) != 1:
        raise ValueError("it predicts several labels at once")
    base, classes = header.get_field("base_scores") * scale, header.get_field("class_id")[:count]
    width = int(header.get_field("leaf_vector_shape")[1])
    # A forest gives both of two classes' probabilities, and the second says it all.
    first = int(link == "identity" and len(base) == 2)
    scale /= len(classes) // len(set(classes)) if header.get_field("average_tree_output")[0] else 1
    trees = [
        _tree(model.get_tree_accessor(index).get_field, max(int(output), 0), range(first, width), scale)
        for index, output in enumerate(classes)
    ]
    return Ensemble.of(trees, base[first:], link, model.num_feature, **conventions)


def _tree(field: Any, output: int, parts: range, scale: float) -> Tree:
    kinds, comparisons, thresholds = field("node_type"), field("cmp"), field("threshold").astype(np.float64)
    leaf, swapped, strict = kinds == _LEAF_NODE, kinds == _CATEGORICAL_NODE, comparisons == _LESS
    if not (leaf | swapped | strict | (comparisons == _AT_MOST)).all():
        raise ValueError("a split compares in an unusual way")
    if parts.stop == 1:
        values = field("leaf_value")[:, None]
    else:
        values = field("leaf_vector")[np.where(leaf, field("leaf_vector_begin"), 0).astype(np.int64)[:, None] + parts]
    categories = {}
    if swapped.any():
        codes, starts, ends = (field(f"category_list{part}").tolist() for part in ("", "_begin", "_end"))
        categories = {node: codes[starts[node] : ends[node]] for node in np.flatnonzero(swapped).tolist()}
        swapped &= field("category_list_right_child") > 0
    children = field("cleft"), field("cright")
    left, right = np.where(swapped, children[::-1], children)
    return Tree(
        input=np.where(leaf, LEAF, field("split_index")),
        threshold=np.where(strict, np.nextafter(thresholds, -np.inf), thresholds),
        left=left,
        right=right,
        values=values.astype(np.float64) * scale,
        missing_left=(field("default_left") > 0) != swapped,
        categories=categories,
        output=output,
        covers=next(filter(len, map(field, ("data_count", "sum_hess"))), 0),
    )

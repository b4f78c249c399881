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
    kept = _reachable(field("cleft").tolist(), field("cright").tolist())

    def nodes(name: str) -> np.ndarray:
        return field(name)[kept]

    kinds, comparisons, thresholds = nodes("node_type"), nodes("cmp"), nodes("threshold").astype(np.float64)
    leaf, categorical = kinds == _LEAF_NODE, kinds == _CATEGORICAL_NODE
    if not np.isin(comparisons[~leaf & ~categorical], (_LESS, _AT_MOST)).all():
        raise ValueError("a split compares in an unusual way")
    if parts.stop == 1:
        values = nodes("leaf_value")[:, None]
    else:
        values = field("leaf_vector")[np.where(leaf, nodes("leaf_vector_begin"), 0).astype(np.int64)[:, None] + parts]
    # In this order, each split's children are the next two that are not yet spoken for.
    first, swapped, categories = 2 * np.cumsum(~leaf) - 1, categorical, {}
    if categorical.any():
        swapped = categorical & (nodes("category_list_right_child") > 0)
        codes, starts, ends = field("category_list").tolist(), nodes("category_list_begin"), nodes("category_list_end")
        categories = {node: codes[starts[node] : ends[node]] for node in np.flatnonzero(categorical).tolist()}
    return Tree(
        input=np.where(leaf, LEAF, nodes("split_index")),
        threshold=np.where(comparisons == _LESS, np.nextafter(thresholds, -np.inf), thresholds),
        left=first + swapped,
        right=first + ~swapped,
        values=values.astype(np.float64) * scale,
        missing_left=(nodes("default_left") > 0) != swapped,
        categories=categories,
        output=output,
        covers=next((nodes(name) for name in ("data_count", "sum_hess") if len(field(name))), None),
    )


def _reachable(left: list[int], right: list[int]) -> np.ndarray:
    """The nodes under the root, parents first. Pruning leaves others behind, and gives their places to new ones."""
    found = [0]
    for node in found:
        if left[node] >= 0:
            found += [left[node], right[node]]
        if len(found) > len(left):
            raise ValueError("its nodes do not form trees")
    return np.array(found)

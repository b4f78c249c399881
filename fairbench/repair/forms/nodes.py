"""Trees as nested nodes, which are easier to rewrite than arrays: scaling them, and averaging inputs out of them."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from fairbench.models.trees.ensemble import LEAF, Ensemble, Tree


class Node(NamedTuple):
    """A leaf with a `value`, or a split with two `children`. `rows` is how many rows reach it, where counted.

    At a split, a row goes left if its `input` is at most `threshold`, or where there are `categories`, is one of them.
    """

    value: float = 0.0
    children: tuple["Node", ...] = ()
    input: int = LEAF
    threshold: float = 0.0
    categories: tuple[int, ...] | None = None
    missing_left: bool = False
    rows: int = 0
    gain: float = 0.0  # how much of the variance of the tree's values a split explains, where counted

    def goes_left(self, inputs: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For these `rows` of `inputs` [rows, inputs], in which whatever counts as missing is NaN."""
        cells = inputs[rows, self.input]
        inside = cells <= self.threshold if self.categories is None else np.isin(np.trunc(cells), self.categories)
        return np.where(np.isnan(cells), self.missing_left, inside)

    def mapped(self, factor: float = 1, shift: float = 0) -> "Node":
        """The tree with every leaf multiplied and then shifted."""
        children = tuple(child.mapped(factor, shift) for child in self.children)
        return self._replace(value=self.value * factor + shift, children=children)

    def counted(self, inputs: np.ndarray, reaching: np.ndarray) -> "Node":
        """The tree with each node's rows and mean value, which SHAP values rest on. No leaf counts as empty.

        `reaching` has the positions in `inputs` [rows, inputs] of the rows that reach this node.
        """
        if not self.children:
            return Node(self.value, rows=max(len(reaching), 1))
        goes = self.goes_left(inputs, reaching)
        left, right = (
            self.children[0].counted(inputs, reaching[goes]),
            self.children[1].counted(inputs, reaching[~goes]),
        )
        rows = left.rows + right.rows
        mean = (left.value * left.rows + right.value * right.rows) / rows
        gain = left.rows * right.rows / rows * (left.value - right.value) ** 2
        return self._replace(value=mean, children=(left, right), rows=rows, gain=gain)

    def by_level(self, sets_right: bool = False) -> tuple[list["Node"], list[int]]:
        """Every node, with each pair of children side by side and after their parent; and where each pair starts.

        With `sets_right`, the child for a split's `categories` is the second of its pair.
        """
        nodes, lefts = [self], []
        for node in nodes:
            lefts.append(len(nodes) if node.children else LEAF)
            nodes += node.children[::-1] if sets_right and node.categories is not None else node.children
        return nodes, lefts


# For each of a model's outputs, the trees that add up to its margin.
Forest = list[list[Node]]


def forest_of(ensemble: Ensemble) -> Forest:
    """The trees of `ensemble`, without its base."""

    def node(index: int, part: int) -> Node:
        if ensemble.input[index] == LEAF:
            return Node(ensemble.values.item(index, part))
        first, last = ensemble.sets[index]
        return Node(
            children=(node(ensemble.left[index], part), node(ensemble.right[index], part)),
            input=ensemble.input.item(index),
            threshold=ensemble.threshold.item(index),
            categories=None if first < 0 else tuple(ensemble.codes[first:last].tolist()),
            missing_left=ensemble.missing_left.item(index),
        )

    forest: Forest = [[] for _ in ensemble.base]
    for root, output in zip(ensemble.roots, ensemble.outputs, strict=True):
        for part in range(ensemble.values.shape[1]):
            forest[output + part].append(node(root, part))
    return forest


def trees_of(forest: Forest) -> list[Tree]:
    """The forest as the arrays that an `Ensemble` is made of."""
    trees = []
    for output, roots in enumerate(forest):
        for nodes, lefts in map(Node.by_level, roots):
            values, _, inputs, thresholds, sets, missing_left, *_ = zip(*nodes, strict=True)
            arrays = map(np.array, (inputs, thresholds, lefts, np.add(lefts, 1), values, missing_left))
            categories = {index: codes for index, codes in enumerate(sets) if codes is not None}
            trees.append(Tree(*arrays, categories=categories, output=output))  # type: ignore[misc, arg-type]
    return trees


def in_rounds(forest: Forest, parallel: int = 1) -> Iterator[tuple[int, Node]]:
    """Each tree with its output, in the order of a booster's file: `parallel` trees for every output in each round.

    Trees that add nothing fill the rounds, since readers count whole ones and drop or refuse the rest.
    """
    for start in range(0, max(map(len, forest)), parallel):
        for output, trees in enumerate(forest):
            for index in range(start, start + parallel):
                yield output, trees[index] if index < len(trees) else Node(rows=1)


def averaged(node: Node, fixed: np.ndarray, substitutes: np.ndarray, shares: np.ndarray) -> list[Node]:
    """Trees that add up to Σ share × the tree's value, with the `fixed` [inputs] taken from each substitute in turn.

    `substitutes` is [substitutes, inputs] and `shares` [substitutes]. No tree that is returned splits on a fixed input.
    """
    if not len(shares):
        return []
    if not node.children:
        return [Node(node.value * float(shares.sum()))]
    left, right = node.children
    if not fixed[node.input]:
        sides = (averaged(child, fixed, substitutes, shares) for child in (left, right))
        return [node._replace(children=pair) for pair in zip_longest(*sides, fillvalue=Node())]
    goes = node.goes_left(substitutes)
    return with_constants_folded(
        averaged(left, fixed, substitutes[goes], shares[goes])
        + averaged(right, fixed, substitutes[~goes], shares[~goes])
    )


def with_constants_folded(trees: Sequence[Node]) -> list[Node]:
    """The same sum, with the trees that are only a leaf added into the leaves of another."""
    constant = sum(tree.value for tree in trees if not tree.children)
    first, *rest = [tree for tree in trees if tree.children] or [Node()]
    return [first.mapped(shift=constant), *rest]

"""Trees as nested nodes, which are easier to rewrite than arrays: scaling them, and averaging inputs out of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from fairbench.models.trees.ensemble import LEAF, NEARLY_ZERO, Ensemble, Tree


@dataclass(frozen=True)
class Branch:
    """A row goes left if its `input` is at most `threshold`, or where there are `categories`, is one of them."""

    input: int
    threshold: float
    categories: tuple[int, ...] | None
    missing_left: bool
    zero_missing: bool

    def goes_left(self, inputs: np.ndarray) -> np.ndarray:
        """[rows] for `inputs` [rows, inputs]."""
        cells = inputs[:, self.input]
        missing = np.isnan(cells) | (self.zero_missing & (np.abs(cells) <= NEARLY_ZERO))
        inside = cells <= self.threshold if self.categories is None else np.isin(np.trunc(cells), self.categories)
        return np.where(missing, self.missing_left, inside)


@dataclass(frozen=True, eq=False)
class Node:
    """A leaf with a `value`, or a `split` with two `children`. `rows` is how many rows reach it, where counted."""

    value: float = 0.0
    split: Branch | None = None
    children: tuple["Node", ...] = ()
    rows: int = 0

    def mapped(self, factor: float = 1, shift: float = 0) -> "Node":
        """The tree with every leaf multiplied and then shifted."""
        children = tuple(child.mapped(factor, shift) for child in self.children)
        return replace(self, value=self.value * factor + shift, children=children)

    def counted(self, inputs: np.ndarray) -> "Node":
        """The tree with each node's rows and mean value, which SHAP values rest on. No leaf counts as empty."""
        if self.split is None:
            return replace(self, rows=max(len(inputs), 1))
        left = self.split.goes_left(inputs)
        children = self.children[0].counted(inputs[left]), self.children[1].counted(inputs[~left])
        rows = sum(child.rows for child in children)
        return Node(sum(child.value * child.rows for child in children) / rows, self.split, children, rows)

    def by_level(self) -> list["Node"]:
        """Every node, with each pair of children side by side and after their parent."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes


# For each of a model's outputs, the trees that add up to its margin.
Forest = list[list[Node]]


def forest_of(ensemble: Ensemble) -> Forest:
    """The trees of `ensemble`, without its base."""

    def node(index: int, part: int) -> Node:
        if ensemble.input[index] == LEAF:
            return Node(float(ensemble.values[index, part]))
        first, last = ensemble.sets[index]
        split = Branch(
            int(ensemble.input[index]),
            float(ensemble.threshold[index]),
            None if first < 0 else tuple(ensemble.codes[first:last].tolist()),
            bool(ensemble.missing_left[index]),
            bool(ensemble.zero_missing[index]),
        )
        return Node(0.0, split, (node(ensemble.left[index], part), node(ensemble.right[index], part)))

    forest: Forest = [[] for _ in ensemble.base]
    for root, output in zip(ensemble.roots, ensemble.outputs, strict=True):
        for part in range(ensemble.values.shape[1]):
            forest[output + part].append(node(root, part))
    return forest


def trees_of(forest: Forest) -> list[Tree]:
    """The forest as the arrays that an `Ensemble` is made of."""
    return [_arrays(root, output) for output, roots in enumerate(forest) for root in roots]


def in_rounds(forest: Forest, parallel: int = 1) -> Iterator[tuple[int, Node]]:
    """Each tree with its output, in the order of a booster's file: `parallel` trees for every output in each round.

    Trees that add nothing fill the rounds, since readers count whole ones and drop or refuse the rest.
    """
    for start in range(0, max(map(len, forest)), parallel):
        for output, trees in enumerate(forest):
            for index in range(start, start + parallel):
                yield output, trees[index] if index < len(trees) else Node(rows=1)


def averaged(node: Node, fixed: np.ndarray, stand_ins: np.ndarray, shares: np.ndarray) -> list[Node]:
    """Trees that add up to Σ share × the tree's value, with the `fixed` [inputs] taken from each stand-in in turn.

    `stand_ins` is [stand-ins, inputs] and `shares` [stand-ins]. No tree that is returned splits on a fixed input.
    """
    if not len(shares):
        return []
    if node.split is None:
        return [Node(node.value * float(shares.sum()))]
    left, right = node.children
    if not fixed[node.split.input]:
        sides = (averaged(child, fixed, stand_ins, shares) for child in (left, right))
        return [Node(0.0, node.split, pair) for pair in zip_longest(*sides, fillvalue=Node())]
    goes = node.split.goes_left(stand_ins)
    return with_constants_folded(
        averaged(left, fixed, stand_ins[goes], shares[goes]) + averaged(right, fixed, stand_ins[~goes], shares[~goes])
    )


def with_constants_folded(trees: Sequence[Node]) -> list[Node]:
    """The same sum, with the trees that are only a leaf added into the leaves of another."""
    constant = sum(tree.value for tree in trees if tree.split is None)
    first, *rest = [tree for tree in trees if tree.split] or [Node()]
    return [first.mapped(shift=constant), *rest]


def _arrays(root: Node, output: int) -> Tree:
    nodes = root.by_level()
    splits = [node.split or Branch(LEAF, 0.0, None, False, False) for node in nodes]
    left = 2 * np.cumsum([node.split is not None for node in nodes]) - 1
    return Tree(
        input=np.array([split.input for split in splits]),
        threshold=np.array([split.threshold for split in splits]),
        left=np.maximum(left, 0),
        right=left + 1,
        values=np.array([node.value for node in nodes]),
        missing_left=np.array([split.missing_left for split in splits]),
        zero_missing=np.array([split.zero_missing for split in splits]),
        categories={index: split.categories for index, split in enumerate(splits) if split.categories is not None},
        output=output,
    )

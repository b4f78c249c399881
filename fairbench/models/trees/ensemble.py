"""A tree ensemble as plain arrays, whichever library grew it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from fairbench.compiling import worth_compiling
from fairbench.data.labels import MOST_CLASSES
from fairbench.errors import InputError
from fairbench.models.interface import blocks

Link = Literal["sigmoid", "softmax", "each", "identity"]
LINKS: tuple[Link, ...] = get_args(Link)
LEAF = -1
_SECONDS_A_CALL, _SECONDS_A_PATH = 1e-3, 4e-7  # in NumPy; a path is one row down one tree of a usual depth
_PATHS_AT_ONCE, _ROWS_AT_ONCE, _SUMS_AT_ONCE = 1 << 15, 2048, 1 << 20
_MOST_COPIES = 16  # of the nodes, where branches join again
MOST_INPUTS = 1_000_000
NEARLY_ZERO = float(np.float32(1e-35))  # LightGBM's zero is anything within this of 0


def check_size(inputs: int, classes: int) -> None:
    """A small file can claim sizes that its library would allocate before it looked at anything else."""
    for count, most, what in ((classes, MOST_CLASSES, "classes"), (inputs, MOST_INPUTS, "inputs")):
        if not 0 <= count <= most:
            raise InputError(f"The model says that it has {count:,} {what}, and the limit is {most:,}.")


@dataclass(frozen=True)
class Tree:
    """One tree, as arrays [nodes] in any order; or with more `roots`, several for the same `output`.

    A node whose `input` is LEAF adds its `values` [nodes, width] to the margins from `output` on. Any other sends a
    row left if that input is at most its `threshold`; or, if the node is in `categories`, if it is one of those codes.
    """

    input: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray
    missing_left: np.ndarray
    categories: Mapping[int, Sequence[int]] = field(default_factory=dict)
    output: int = 0
    covers: np.ndarray | float = 0  # how many training rows reached each node; for XGBoost, their hessians' sum
    roots: Sequence[int] = (0,)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees whose leaves, added to `base` [outputs], give *margins*, which `link` turns into probabilities.

    Two classes have one margin, that of the second. The node arrays are those of `Tree`, end to end, with children
    after their parents. `roots` and `outputs` are [trees], and `sets` [nodes, 2] bounds a node's sorted category codes
    in `codes`.

    Example:
        stump = Tree(*map(np.array, ([0, LEAF, LEAF], [30.0, 0, 0], [1, 0, 0], [2, 0, 0], [0, -1.0, 2.0], [True] * 3)))
        Ensemble.of([stump], base=[0.5], link="sigmoid", inputs=1).margins(np.array([[30], [31]]))  # -0.5 and 2.5
    """

    roots: np.ndarray
    outputs: np.ndarray
    input: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray
    missing_left: np.ndarray
    zero_missing: np.ndarray  # where a zero goes the way of a missing value
    sets: np.ndarray
    codes: np.ndarray
    base: np.ndarray
    link: Link
    inputs: int
    rounds_inputs: bool = False  # whether the library rounds inputs to float32 before it compares them
    rounds_sums: bool = False  # and whether it adds the leaves in float32
    missing: float = np.nan  # an input that stands for a missing value
    maybe_sparse: bool = False  # whether XGBoost may have had a sparse matrix, whose zeros it takes for missing
    covers: Any = 0  # all 0 where the library keeps none; a model file does not hold them

    @classmethod
    def of(cls, trees: Sequence[Tree], base: Any, link: Link, inputs: int, **conventions: Any) -> Self:
        """Raises ValueError unless they are well-formed trees over that many inputs.

        A node that no root leads to is left out, as pruning leaves some behind. One that two splits share is copied.
        """
        sizes = np.array([len(tree.input) for tree in trees], dtype=int)
        starts = sizes.cumsum() - sizes
        sets, places = np.full((sizes.sum(), 2), -1, dtype=np.int32), {}
        codes: list[int] = []
        roots = []
        for start, tree in zip(starts, trees, strict=True):
            roots += [(start + root, tree.output) for root in tree.roots]
            for node, members in tree.categories.items():
                key = tuple(sorted(map(int, members)))
                if key not in places:
                    places[key] = len(codes), len(codes) + len(key)
                    codes += key
                sets[start + node] = places[key]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees] or [[]])

        tested, children = joined("input").astype(np.int32), np.array([joined("left"), joined("right")], dtype=int)
        if ((children < 0) | (children >= sizes.repeat(sizes)))[:, tested != LEAF].any():
            raise ValueError("a node's child is outside its tree")
        firsts, outputs = np.array(roots, dtype=np.int32).reshape(-1, 2).T.copy()
        kept, owners = _by_level(firsts, children + starts.repeat(sizes), tested != LEAF)
        inner = tested[kept] != LEAF
        # In this order, each split's children are the next two that are not yet spoken for.
        left, right = np.where(inner, 2 * inner.cumsum() + owners + [[-1], [0]], LEAF).astype(np.int32)
        covers = np.concatenate([[], *(np.zeros(len(tree.input)) + tree.covers for tree in trees)])
        return cls(
            roots=owners.searchsorted(np.arange(len(roots))).astype(np.int32),
            outputs=outputs,
            input=tested[kept],
            threshold=np.where(inner & (sets[kept, 0] < 0), joined("threshold")[kept], 0).astype(np.float64),
            left=left,
            right=right,
            values=np.where(inner[:, None], 0, np.column_stack([joined("values")])[kept]).astype(np.float64),
            missing_left=joined("missing_left")[kept] > 0,
            zero_missing=np.zeros_like(inner),
            sets=sets[kept],
            codes=np.array(codes, dtype=np.int32),
            base=np.array(base, dtype=np.float64).ravel(),
            link=link,
            inputs=inputs,
            covers=covers[kept],
            **conventions,
        )

    def __post_init__(self) -> None:
        # The compiled code checks no bounds, so nothing malformed may reach it.
        count, inner = len(self.input), np.flatnonzero(self.input != LEAF)
        nodewise = (self.threshold, self.left, self.right, self.values, self.missing_left, self.zero_missing, self.sets)
        if any(len(each) != count for each in nodewise) or len(self.roots) != len(self.outputs):
            raise ValueError("its arrays differ in length")
        children = self.children[:, inner]
        reached = np.sort(np.concatenate([children.ravel(), self.roots]))
        if (children <= inner).any() or not np.array_equal(reached, np.arange(count)):
            raise ValueError("its nodes do not form trees")
        if (self.input < LEAF).any() or (self.input >= self.inputs).any() or (self.sets > len(self.codes)).any():
            raise ValueError("a split is on an input or a category that the model does not have")
        if (self.outputs < 0).any() or (self.outputs + self.values.shape[1] > len(self.base)).any():
            raise ValueError("a tree is for a class that the model does not have")
        if not (np.isfinite(self.values).all() and np.isfinite(self.base).all()) or np.isnan(self.threshold).any():
            raise ValueError("some of its numbers are not finite")

    @cached_property
    def used(self) -> np.ndarray:
        """The inputs that some split reads. No other can change a margin."""
        return np.unique(self.input[self.input != LEAF])

    @property
    def has_covers(self) -> bool:
        return bool(np.any(self.covers))

    @cached_property
    def children(self) -> np.ndarray:
        """[2, nodes]: left and right."""
        return np.stack([self.left, self.right])

    @cached_property
    def is_set(self) -> np.ndarray:
        """[nodes]: the splits on a set of categories."""
        return self.sets[:, 0] >= 0

    @cached_property
    def categorical(self) -> np.ndarray:
        """The inputs that those read."""
        return np.unique(self.input[self.is_set])

    def categories(self, slot: int) -> np.ndarray:
        """The category codes that the splits on one input name."""
        sets = np.unique(self.sets[(self.input == slot) & self.is_set], axis=0)
        return np.unique([code for first, last in sets for code in self.codes[first:last]])

    @cached_property
    def narrowed(self) -> "Ensemble":
        """The same trees over the `used` inputs alone."""
        places = np.where(self.input == LEAF, LEAF, np.searchsorted(self.used, self.input))
        return replace(self, input=places.astype(np.int32), inputs=len(self.used))

    @cached_property
    def split_of(self) -> np.ndarray:
        """[nodes]: a number that all those with the same split share, or LEAF."""
        keys = np.column_stack([self.threshold, self.input, self.sets, self.missing_left, self.zero_missing])
        _, which = np.unique(keys.view(f"V{keys.strides[0]}").ravel(), return_inverse=True)
        return np.where(self.input == LEAF, LEAF, which)

    @cached_property
    def compiled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The trees as the compiled code takes them."""
        names = ("split_of", "threshold", "input", "left", "right", "missing_left", "zero_missing")
        columns = [*(getattr(self, name) for name in names), *self.sets.T]
        nodes = np.rec.fromarrays(columns, names=(*names, "first", "last"), aligned=True)  # type: ignore[call-overload]
        return np.asarray(nodes), self.codes, self.roots

    @cached_property
    def rounding(self) -> float:
        """The most that a margin can be off by, in whatever order the library or the audit adds the leaves."""
        sizes = np.abs(self.values).max(axis=1)
        largest = np.maximum.reduceat(sizes, self.roots) if len(self.roots) else np.zeros(0)
        totals = np.abs(self.base).max() + np.bincount(self.outputs, largest, minlength=1)
        steps = np.bincount(self.outputs, minlength=1) + 16
        return float((totals * steps).max() * (2.0**-24 if self.rounds_sums else 2.0**-42)) + 1e-12

    def rounded(self, inputs: np.ndarray) -> np.ndarray:
        """`inputs` in the library's type."""
        with np.errstate(over="ignore"):
            return np.asarray(inputs, np.float32 if self.rounds_inputs else np.float64)

    def compared(self, inputs: np.ndarray) -> np.ndarray:
        """`inputs` as the splits compare them: rounded, in float64, and NaN where missing."""
        inputs = self.rounded(inputs).astype(np.float64)
        inputs[inputs == self.missing] = np.nan
        return inputs

    def goes_left(self, nodes: np.ndarray, cells: np.ndarray | float) -> np.ndarray:
        """Whether each of `nodes` sends its cell left. The two broadcast together, and cells are as `compared`."""
        left, is_set = cells <= self.threshold[nodes], self.is_set[nodes]
        if is_set.any():
            # A member is keyed by the end of its set in `codes`, which an empty set may share with another.
            first, last = self.sets[nodes, 0], self.sets[nodes, 1].astype(np.int64)
            ends, stride = np.unique(self.sets), np.int64(self.codes.max(initial=0)) + 2
            members = ends[np.searchsorted(ends, np.arange(len(self.codes)), "right")] * stride + self.codes
            keys = last * stride + np.floor(np.fmin(np.fmax(cells, -1), stride - 1)).astype(np.int64)
            left = np.where(is_set, np.isin(keys, members) & (first < last), left)
        missing = np.isnan(cells) | (self.zero_missing[nodes] & (np.abs(cells) <= NEARLY_ZERO))
        return np.where(missing, self.missing_left[nodes], left)

    def visits(self, inputs: np.ndarray, roots: np.ndarray, varied: np.ndarray) -> np.ndarray:
        """Each node under `roots` that a row of `inputs` reaches, and that row: [2, visits].

        A row takes both branches at a node that is `varied` [nodes].
        """
        nodes, rows = np.repeat(roots, len(inputs)), np.tile(np.arange(len(inputs)), len(roots))
        levels = [(nodes, rows)]
        while (inner := self.input[nodes] != LEAF).any():
            nodes, rows = nodes[inner], rows[inner]
            both = varied[nodes]
            left = self.goes_left(nodes, inputs[rows, self.input[nodes]]) | both
            nodes = np.append(np.where(left, self.left[nodes], self.right[nodes]), self.right[nodes[both]])
            rows = np.append(rows, rows[both])
            levels.append((nodes, rows))
        return np.hstack(levels)

    @cached_property
    def additions(self) -> csr_array:
        """[nodes, outputs]: what each leaf adds to each margin."""
        nodes, parts = self.values.nonzero()
        outputs = self.outputs[np.searchsorted(self.roots, nodes, "right") - 1] + parts
        return csr_array((self.values[nodes, parts], (nodes, outputs)), (len(self.input), len(self.base)))

    def sums(self, inputs: np.ndarray, varied: np.ndarray, additions: csr_array, start: np.ndarray) -> Iterator[Any]:
        """[places, rows] for each block of rows: `start`, plus the `additions` [nodes, places] of the leaves visited.

        NumPy and the compiled code both add the trees in order, so where no node is varied they agree to the last bit.
        """
        paths = len(self.roots) + np.count_nonzero(varied) // 4
        compiles = worth_compiling("scoring trees", _SECONDS_A_CALL + len(inputs) * paths * _SECONDS_A_PATH)
        for part in blocks(len(inputs) or 1, min(_ROWS_AT_ONCE, _SUMS_AT_ONCE // len(start) // 64 * 64 or 64)):
            block = self.compared(inputs[part])
            count, padding = len(block), -len(block) % 64  # the compiled code takes whole words of rows
            sums = start[:, None].repeat(count + padding, axis=1)
            if compiles:
                from fairbench.models.trees.kernel import walk

                sparse = additions.indptr, additions.indices, additions.data
                words = np.pad(block.T.copy(), [(0, 0), (0, padding)]).reshape(self.inputs, sums.shape[1] // 64, 64)
                walk(*self.compiled, words, varied, *sparse, sums.reshape(len(start), *words.shape[1:]))
            else:
                for roots in np.array_split(self.roots, 1 + count * paths // _PATHS_AT_ONCE):
                    nodes, rows = self.visits(block, roots, varied)
                    leaves = np.flatnonzero(self.input[nodes] == LEAF)
                    leaves = leaves[np.argsort(nodes[leaves], kind="stable")]
                    added = additions[nodes[leaves]].tocoo()
                    np.add.at(sums.ravel(), added.col * (count + padding) + rows[leaves][added.row], added.data)
            yield sums[:, :count]

    def margins(self, inputs: np.ndarray) -> np.ndarray:
        """[rows, inputs] to [rows, outputs], adding the trees in order."""
        if inputs.shape[1:] != (self.inputs,):
            raise ValueError(f"The trees take {self.inputs} inputs, and got an array of shape {list(inputs.shape)}.")
        precision = np.float32 if self.rounds_sums else np.float64
        additions, base = self.additions.astype(precision), self.base.astype(precision)
        return np.vstack(
            [each.T for each in self.sums(inputs, np.zeros(len(self.input), bool), additions, base)], dtype=float
        )

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """[rows, inputs] to [rows, classes]."""
        return self.linked(self.margins(inputs))

    def linked(self, margins: np.ndarray) -> np.ndarray:
        """[rows, outputs] to probabilities [rows, classes]."""
        if self.link == "softmax":
            return softmax(margins, axis=1)
        chances = margins if self.link == "identity" else expit(margins)
        return np.hstack([1 - chances, chances]) if len(self.base) == 1 else chances

    def arrays(self) -> dict[str, np.ndarray]:
        """All of its state. These names are part of the model file's format."""
        settings = [LINKS.index(self.link), self.inputs, self.rounds_inputs, self.rounds_sums, self.missing]
        return {name: getattr(self, name) for name in _ARRAYS} | {"settings": np.array(settings, dtype=np.float64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        link, inputs, rounds_inputs, rounds_sums, missing = arrays["settings"].tolist()
        settings: Any = LINKS[int(link)], int(inputs), bool(rounds_inputs), bool(rounds_sums), missing
        return cls(*(arrays[name] for name in _ARRAYS), *settings)  # type: ignore[arg-type]


_ARRAYS = tuple(each.name for each in fields(Ensemble) if each.type is np.ndarray)


def _by_level(roots: np.ndarray, children: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The nodes under `roots`, tree by tree and level by level, and each one's tree: [2, nodes].

    `children` [2, nodes] are those of the `inner` [nodes] ones.
    """
    levels, room = [np.stack([roots, np.arange(len(roots))])], _MOST_COPIES * len(inner)
    while levels[-1].size:
        nodes, owners = levels[-1][:, inner[levels[-1][0]]]
        levels.append(np.stack([children[:, nodes].T.ravel(), owners.repeat(2)]))
        if (room := room - 2 * len(nodes)) < 0:
            raise ValueError("its trees' branches join again")
    found = np.hstack(levels)
    return found[:, found[1].argsort(kind="stable")]

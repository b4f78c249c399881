"""What a tensor in an ONNX graph can be known to hold, when the graph is a plain dense network."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fairbench.models.dense import Layer
from fairbench.models.interface import Unrecognised, need

SQUASHED, MISSING = ("ordered", "probability", "complement"), ("missing", "infinite")


@dataclass(frozen=True, eq=False)
class Linear:
    """`x @ weight + bias`, where x is the raw inputs after `hidden`, each layer of which ends in a ReLU.

    `rank` is the tensor's: 1 is [rows], 2 is [rows, width] and 3 is [rows, 1, width]. `fills` are the (raw input,
    value) pairs that stand in for missing cells.
    """

    weight: np.ndarray
    bias: np.ndarray
    hidden: tuple[Layer, ...] = ()
    rank: int = 2
    fills: frozenset[tuple[int, float]] = frozenset()

    @property
    def width(self) -> int:
        return len(self.bias)

    def row(self, constant: np.ndarray) -> np.ndarray:
        """`constant` as [width], provided that it is the same for every row and leaves the shape alone."""
        fits = constant.ndim <= self.rank and constant.size in (1, self.width)
        need(fits and constant.shape[-1:] in ((), (constant.size,)), "a constant is not one value for each column")
        return np.broadcast_to(constant.astype(np.float64).ravel(), self.width)

    def scaled(self, factor: np.ndarray | float, shift: np.ndarray | float = 0.0) -> "Linear":
        return replace(self, weight=self.weight * factor, bias=self.bias * factor + shift)

    def times(self, matrix: np.ndarray) -> "Linear":
        need(self.rank == 2 and matrix.ndim in (1, 2) and len(matrix) == self.width, "a layer is not a plain matrix")
        columns = matrix.astype(np.float64).reshape(self.width, -1)
        return replace(self, weight=self.weight @ columns, bias=self.bias @ columns, rank=matrix.ndim)

    def filled(self, values: np.ndarray) -> "Linear":
        """With `values` [width] where a cell is missing."""
        need(not self.hidden and ((self.weight != 0).sum(axis=0) == 1).all(), "it fills in more than single columns")
        slots = np.abs(self.weight).argmax(axis=0)
        raw = (values - self.bias) / self.weight[slots, np.arange(self.width)]
        need(not {slot for slot, _ in self.fills} & set(slots.tolist()), "it fills in a column twice")
        return replace(self, fills=self.fills | set(zip(slots.tolist(), raw.tolist(), strict=True)))

    def against_zero(self) -> "Linear":
        """One logit as the scores of two classes."""
        return replace(self, rank=2).times(np.array([[0.0, 1.0]]))


@dataclass(frozen=True, eq=False)
class Lookup:
    """A function of one categorical column. `table` [categories + 1, width] ends with the row for a missing cell.

    The raw inputs from `first` on, of `inputs` in all, say which row applies.
    """

    table: np.ndarray
    first: int
    inputs: int
    rank: int = 2

    @property
    def width(self) -> int:
        return self.table.shape[1]


@dataclass(frozen=True, eq=False)
class Derived:
    """Something that is not linear, but follows from `source` in a known way.

    It is SQUASHED if it holds scores in the same order as `source`, the sigmoid of one logit, or one minus that. It is
    a mask of the cells that are MISSING or infinite. Or it is a choice: `labels[argmax(source)]`.
    """

    source: Linear
    kind: Literal["ordered", "probability", "complement", "missing", "infinite", "choice"]
    labels: Any = None


# Several text columns side by side.
Texts = tuple[Lookup, ...]


def kind_of(term: object) -> str | None:
    return term.kind if isinstance(term, Derived) else None


def scores_of(term: Any) -> Linear:
    """The linear term that is in the same order as `term`."""
    return term.source if kind_of(term) == "ordered" else linear(term)


def linear(term: object) -> Linear:
    if isinstance(term, Lookup):
        need(term.table.dtype != object, "it computes with text")
        weight = np.zeros((term.inputs, term.width))
        weight[term.first : term.first + len(term.table)] = term.table
        return Linear(weight, np.zeros(term.width), rank=term.rank)
    if not isinstance(term, Linear):
        raise Unrecognised("its operations are not those of one layer after another")
    return term


def constant(term: object) -> np.ndarray:
    if not isinstance(term, np.ndarray):
        raise Unrecognised("it combines two results, where a plain network has a weight")
    return term


def text_columns(term: object) -> Texts:
    """The columns of `term` if it holds text, else none."""
    if isinstance(term, Lookup) and term.table.dtype == object:
        return (term,)
    return term if isinstance(term, tuple) else ()


def side_by_side(terms: list[object]) -> Linear | Texts:
    """Columns joined along the last axis."""
    if all(map(text_columns, terms)):
        return sum(map(text_columns, terms), ())
    parts = [linear(each) for each in terms]
    need(len(parts) == 1 or not any(part.hidden for part in parts), "it joins branches after the first layer")
    weight, bias = np.hstack([part.weight for part in parts]), np.concatenate([part.bias for part in parts])
    return replace(parts[0], weight=weight, bias=bias, fills=frozenset().union(*(part.fills for part in parts)))

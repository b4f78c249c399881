"""Following an ONNX graph symbolically: what each tensor is known to hold, when the graph is a plain dense network.

Such a *term* is a constant, or is `Linear`, a `Lookup` or `Derived`. Each kind of node has a rule that gives its term
from those of its inputs. Proofs rest on the result, so whatever is not understood is refused. Where a rule gives no
reason, `follow` names the node.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx

from fairbench.models.dense import Layer
from fairbench.models.interface import Unrecognised, need
from fairbench.models.outside.onnx_model import RESHAPING, attributes_of, constants_of, nodes_before
from fairbench.results.records import Fields

SQUASHED, MISSING = ("ordered", "probability", "complement"), ("missing", "infinite")
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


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


@dataclass(frozen=True)
class Operation:
    """One node, with the terms for its inputs. `batch` is the model's fixed batch size, if it has one."""

    name: str
    terms: list[Any]
    attributes: Fields
    batch: int | None

    @property
    def first(self) -> Linear:
        """Its first input, which must be linear."""
        return linear(self.terms[0])

    def along_columns(self, rank: int, default: int) -> None:
        need(rank > 1 and self.attributes.get("axis", default) in (-1, rank - 1))

    def listed(self, prefix: str) -> np.ndarray:
        """The attribute that holds a list under one of several names, such as keys_strings or keys_int64s."""
        values = next(value for name, value in self.attributes.items() if name.startswith(prefix))
        if isinstance(values[0], bytes):
            return np.array([value.decode() for value in values], dtype=object)
        return np.array(values)


def follow(model: onnx.ModelProto, inputs: Mapping[str, object], output: str, batch: int | None) -> object:
    """The term for `output`, given those for the graph's inputs."""
    need(not model.functions, "it defines functions of its own")
    nodes = nodes_before(model.graph, output)
    for node in nodes:
        need(node.domain in _DOMAINS and node.op_type in _RULES, f"it uses {node.op_type}")
    terms = {**constants_of(model.graph), **inputs}
    for node in reversed(nodes):
        try:
            step = Operation(node.op_type, [terms[name] for name in node.input if name], attributes_of(node), batch)
            terms[node.output[0]] = _RULES[node.op_type](step)
        except (Unrecognised, AttributeError, LookupError, StopIteration, TypeError, ValueError) as error:
            if isinstance(error, Unrecognised) and str(error):
                raise
            raise Unrecognised(f"it uses {node.op_type} in a way that a plain network does not") from error
    return terms.get(output)


def _cast(step: Operation) -> object:
    (term,), target = step.terms, step.attributes["to"]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(target)
    if isinstance(term, np.ndarray):
        return term.astype(dtype)
    if kind_of(term) == "choice":
        return replace(term, labels=term.labels.astype(dtype))
    need(target in _FLOATS)
    return term if kind_of(term) in SQUASHED else linear(term)


def _reshape(step: Operation) -> object:
    term, *rest = step.terms
    if kind_of(term) == "choice":
        return term  # one value a row; the check against the runtime shows that rows keep their places
    if kind_of(term) in SQUASHED:
        return replace(term, source=_reshape(replace(step, terms=[term.source, *rest])))
    axes: Any = rest[0].tolist() if rest else step.attributes.get("axes")
    if step.name == "Reshape":
        rows, *others = axes
        need(rows in (-1, 0, step.batch) and others in ([term.width], [-1], *([[]] if term.width == 1 else [])))
        rank = len(axes)
    elif step.name == "Flatten":
        need(step.attributes.get("axis", 1) == 1)
        rank = 2
    elif step.name == "Squeeze":
        need(term.rank == 2 and term.width == 1 and axes in (None, [1], [-1]))
        rank = 1
    else:
        need(term.rank == 1 and axes in ([1], [-1]))
        rank = 2
    return replace(term, rank=rank)


def _concat(step: Operation) -> object:
    first = step.terms[0]
    if kind_of(first) in SQUASHED:
        step.along_columns(first.source.rank, 1)
        need([each.kind for each in step.terms] == ["complement", "probability"])
        need(first.source is step.terms[1].source)
        return Derived(first.source.against_zero(), "ordered")
    step.along_columns(getattr(first, "rank", 2), 1)
    return side_by_side(step.terms)


def _arithmetic(step: Operation) -> object:
    left, right = step.terms
    if step.name == "Sub" and kind_of(right) in SQUASHED:
        need(right.kind == "probability" and (right.source.row(constant(left)) == 1).all())
        return replace(right, kind="complement")
    swapped = isinstance(left, np.ndarray)
    term, other = linear(right if swapped else left), constant(left if swapped else right)
    row = term.row(other)
    if step.name == "Div":
        need(not swapped and other.dtype.kind == "f" and row.all())
        return term.scaled(1 / row)
    if step.name == "Sub":
        return term.scaled(-1.0, row) if swapped else term.scaled(1.0, -row)
    return term.scaled(row) if step.name == "Mul" else term.scaled(1.0, row)


def _gemm(step: Operation) -> Linear:
    term, matrix, *bias = step.terms
    need(not step.attributes.get("transA"))
    result = linear(term).times(constant(matrix).T if step.attributes.get("transB") else constant(matrix))
    shift = result.row(constant(bias[0])) * step.attributes.get("beta", 1.0) if bias else 0.0
    return result.scaled(step.attributes.get("alpha", 1.0), shift)


def _relu(step: Operation) -> Linear:
    term = step.first
    hidden = (*term.hidden, (term.weight, term.bias))
    return replace(term, weight=np.eye(term.width), bias=np.zeros(term.width), hidden=hidden)


def _scaler(step: Operation) -> Linear:
    term = step.first
    offset, scale = (term.row(np.array(step.attributes[name])) for name in ("offset", "scale"))
    return term.scaled(scale, -offset * scale)


def _batch_normalization(step: Operation) -> Linear:
    term = step.first
    need(term.rank == 2 and not step.attributes.get("training_mode"))
    scale, shift, mean, variance = (term.row(constant(each)) for each in step.terms[1:])
    factor = scale / np.sqrt(variance + step.attributes.get("epsilon", 1e-5))
    return term.scaled(factor, shift - mean * factor)


def _squash(step: Operation) -> Derived:
    term = step.first
    if step.name == "Sigmoid":
        return Derived(term, "probability" if term.width == 1 else "ordered")
    need(term.rank == 2 and term.width > 1)
    step.along_columns(2, 1)
    return Derived(term, "ordered")


def _argmax(step: Operation) -> Derived:
    term = scores_of(step.terms[0])
    step.along_columns(term.rank, 0)
    need(not step.attributes.get("select_last_index"))
    return Derived(term, "choice", np.arange(term.width))


def _gather(step: Operation) -> object:
    data, indices = step.terms
    if kind_of(indices) == "choice":
        need(constant(data).ndim == 1)
        return replace(indices, labels=data[indices.labels])
    rank = getattr(data, "rank", 2)
    need(constant(indices).ndim == 1 and (rank == 2 or step.name == "Gather"))
    step.along_columns(rank, 0 if step.name == "Gather" else 1)
    columns = text_columns(data)
    if columns:
        chosen = tuple(columns[index] for index in indices)
        return chosen[0] if len(chosen) == 1 else chosen
    term = linear(data)
    return replace(term, weight=term.weight[:, indices], bias=term.bias[indices])


def _linear_classifier(step: Operation) -> Derived:
    term, labels = step.first, step.listed("classlabels_")
    scores = term.times(np.array(step.attributes["coefficients"]).reshape(-1, term.width).T)
    scores = scores.scaled(1.0, scores.row(np.array(step.attributes.get("intercepts", 0.0))))
    return Derived(scores.against_zero() if scores.width == 1 else scores, "choice", labels)


def _label_encoder(step: Operation) -> Lookup:
    (term,) = step.terms
    mapping = dict(zip(step.listed("keys_").tolist(), step.listed("values_").tolist(), strict=True))
    floats = "values_floats" in step.attributes
    default = step.attributes.get("default_float", 0.0) if floats else step.attributes.get("default_int64", -1)
    return replace(term, table=np.array([[mapping.get(cell, default) for cell in row] for row in term.table], float))


def _one_hot(step: Operation) -> Lookup:
    term = step.terms[0]
    levels = constant(step.terms[1]) if step.name == "Equal" else step.listed("cats_")
    need(term.width == 1 and levels.ndim == 1 and (term.rank == 2 or step.name != "Equal"))
    return replace(term, table=term.table == levels, rank=term.rank + (step.name != "Equal"))


def _either_missing(step: Operation) -> Derived:
    left, right = step.terms
    need(left.kind in MISSING and right.kind in MISSING and left.source is right.source)
    return right if left.kind == "infinite" else left


def _fill(step: Operation) -> Linear:
    if step.name == "Imputer":
        term = step.first
        need(np.isnan(step.attributes["replaced_value_float"]))
        return term.filled(term.row(np.array(step.attributes["imputed_value_floats"])))
    where, values, term = step.terms
    need(where.kind == "missing" and where.source is term)
    return term.filled(term.row(constant(values)))


_RULES: dict[str, Callable[[Operation], object]] = {
    "Constant": lambda step: onnx.numpy_helper.to_array(step.attributes["value"]),
    "Transpose": lambda step: constant(step.terms[0]).transpose(step.attributes.get("perm")),
    "Identity": lambda step: step.terms[0],
    "Cast": _cast,
    **dict.fromkeys(RESHAPING, _reshape),
    "Concat": _concat,
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    "MatMul": lambda step: step.first.times(constant(step.terms[1])),
    "Gemm": _gemm,
    "Relu": _relu,
    "Scaler": _scaler,
    "BatchNormalization": _batch_normalization,
    "Softmax": _squash,
    "LogSoftmax": _squash,
    "Sigmoid": _squash,
    "ArgMax": _argmax,
    "Gather": _gather,
    "ArrayFeatureExtractor": _gather,
    "LinearClassifier": _linear_classifier,
    "LabelEncoder": _label_encoder,
    "Equal": _one_hot,
    "OneHotEncoder": _one_hot,
    "IsNaN": lambda step: Derived(step.first, "missing"),
    "IsInf": lambda step: Derived(step.first, "infinite"),
    "Or": _either_missing,
    "Where": _fill,
    "Imputer": _fill,
}

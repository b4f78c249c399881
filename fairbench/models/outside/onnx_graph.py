"""Reading the layers of an ONNX graph that is a plain dense network, by running it on a few *probes*.

An affine function is known from its values at one point and at one step from it in each direction. So the graph is run
node by node, in float64, on such rows; after each ReLU they start afresh. Proofs rest on the result, so a node is run
only where its kind, and the *stage* of what it takes, make it certain that this holds. Anything else is refused.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from fairbench.models.interface import Unrecognised, need
from fairbench.models.outside.onnx_model import RESHAPING, OnnxModel, attributes_of, constants_of, nodes_before
from fairbench.results.records import Fields

# The stages of a tensor. The further it is from the table's cells, the fewer kinds of node may take it.
CATEGORIES = 0  # each element is any function of one categorical column
CELLS = 1  # or is affine in one column of numbers, but for a missing cell
SUMS = 2  # sums of those, or an affine function of a ReLU's outputs
SIGMOID = 3  # (1 + z) / 2 stands for the sigmoid of z: it keeps the order, the complement and, by softmax, the value
ORDERED = 4  # the scores stand for others that are in the same order
CHOICE = 5  # the last layer's largest score has been chosen, and the probes are its classes

_PICKING = ("Gather", "ArrayFeatureExtractor")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Scaler", "BatchNormalization")
_MIXING = ("MatMul", "Gemm", "LinearClassifier")
_SQUASHING = ("Sigmoid", "Softmax", "LogSoftmax")
_SHAPING = (*RESHAPING, "Identity")
# For each kind of node, the latest stage that it may take and the earliest that it gives.
_STAGES = {
    kind: stages
    for stages, kinds in {
        (CATEGORIES, CATEGORIES): ("LabelEncoder", "OneHotEncoder", "Equal"),
        (CELLS, CELLS): ("Imputer", "IsNaN", "IsInf", "Or", "Where"),
        (SUMS, CATEGORIES): _PICKING,
        (SUMS, CELLS): _ARITHMETIC,
        (SUMS, SUMS): (*_MIXING, "Relu"),
        (SUMS, ORDERED): _SQUASHING,
        (SIGMOID, CATEGORIES): ("Concat",),
        (ORDERED, CATEGORIES): _SHAPING,
        (ORDERED, CELLS): ("Cast",),
        (ORDERED, CHOICE): ("ArgMax",),
    }.items()
    for kind in kinds
}
# The reference evaluator would refuse their operands for being of two types.
_BY_NUMPY: Fields = {"Equal": np.equal, "Or": np.add, "Where": np.where}


@dataclass(frozen=True, eq=False)
class Term:
    """A tensor's `values` [probes, ...], and those [probes, ...] of each finished layer before it.

    A layer's first probe is its origin, and each of the next is one step along one of its inputs.
    """

    values: np.ndarray
    stage: int
    layers: tuple[np.ndarray, ...] = ()


def follow(model: OnnxModel, inputs: dict[str, Term]) -> Term:
    """The term for the model's decisions, given those for its inputs."""
    need(not model.proto.functions, "it defines functions of its own")
    nodes = nodes_before(model.proto.graph, model.output_name)
    known = (*_STAGES, "Constant", "Transpose")  # those two are for constants alone
    for node in nodes:
        need(node.domain in ("", "ai.onnx.ml") and node.op_type in known, f"it uses {node.op_type}")
    terms: Fields = constants_of(model.proto.graph) | inputs
    for node in reversed(nodes):
        try:
            terms[node.output[0]] = _step(node, [terms[name] for name in node.input if name], model.batch)
        except (Unrecognised, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise Unrecognised(f"it uses {node.op_type} in a way that a plain network does not") from error
    need(isinstance(terms.get(model.output_name), Term), "its output is not that of one layer after another")
    return terms[model.output_name]


@np.errstate(all="ignore")  # weights that are not finite are refused at the end
def _step(node: onnx.NodeProto, operands: list[Any], batch: int | None) -> Term | np.ndarray:
    """A node's result. Each of the `operands` is a term or a constant."""
    kind, attributes = node.op_type, attributes_of(node)
    terms = [each for each in operands if isinstance(each, Term)]
    arrays = [each.values if isinstance(each, Term) else each for each in operands]
    if not terms:
        return _reference(node, arrays)
    first, stage, (latest, earliest) = terms[0], max(term.stage for term in terms), _STAGES[kind]
    if stage == CHOICE:
        # Each class is given its label. The check against the runtime shows that rows keep their places.
        if kind in _SHAPING:
            return operands[0]
        need(kind in (*_PICKING, "Cast") and first is operands[-1])
        return replace(first, values=_reference(node, arrays).ravel())
    is_complement = kind == "Sub" and stage == SIGMOID and np.all(operands[0] == 1)
    need(stage <= latest or is_complement)
    need(all(term.layers is first.layers and (term.stage == stage or stage <= SUMS) for term in terms))
    need(_is_affine(kind, attributes, operands, terms))

    two = _evaluate(node, [each.values[:2] if isinstance(each, Term) else each for each in operands], batch)
    if kind in _MIXING:
        # Rounding in a sum must not give weight to an input that has none, so the steps are multiplied alone.
        arrays[0] = np.subtract(first.values, first.values[0], dtype=np.float64)
    values = _evaluate(node, arrays, batch)
    # Only a node that keeps rows apart gives as many back, whatever their number.
    need(two.shape == values[:2].shape and len(values) == len(first.values))
    if kind in _MIXING:
        values = values - values[0] + two[0]

    width, layers = np.size(values[0]), (*first.layers, values)
    if kind in ("Softmax", "LogSoftmax", "ArgMax"):
        need(values.ndim == 2 and width > 1 and not attributes.get("select_last_index"))
        need(attributes.get("axis", 0 if kind == "ArgMax" else 1) in (1, -1))
    if kind == "ArgMax":
        return Term(np.arange(width), CHOICE, layers)
    if kind == "LinearClassifier":
        return Term(_listed(attributes, "classlabels"), CHOICE, layers)
    if kind == "Relu":
        # With a spare probe at the end there are always more than two.
        return Term(np.eye(width + 2, width, -1).reshape(-1, *values.shape[1:]), SUMS, layers)
    if kind == "Sigmoid" and width == 1:
        return Term((1 + values) / 2, SIGMOID, first.layers)
    return Term(values, max(stage, earliest), first.layers)


def _is_affine(kind: str, attributes: Fields, operands: list[Any], terms: list[Term]) -> bool:
    """Whether a node that takes these `terms`, among its `operands`, stays within what their stage says."""
    if kind == "Or":
        return len(terms) == 2 and not all(term.values.any() for term in terms)
    if kind == "Where":
        mask, _, cells = operands
        return len(terms) == 2 and np.array_equal(mask.values, np.isnan(cells.values))
    conditions = {
        "Cast": attributes.get("to") in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE),
        "Imputer": np.isnan(attributes.get("replaced_value_float", 0)),
        "Div": np.asarray(operands[-1]).dtype.kind == "f",  # whole numbers are rounded
        "BatchNormalization": not attributes.get("training_mode"),
    }
    in_place = terms[0] is operands[0] or kind in ("Add", "Sub", "Mul")
    return kind == "Concat" or (len(terms) == 1 and in_place and conditions.get(kind, True))


def _evaluate(node: onnx.NodeProto, arrays: list[np.ndarray], batch: int | None) -> np.ndarray:
    """A node's result for some probes; or for one that ends a layer, the scores that it acts on."""
    kind, attributes, values = node.op_type, attributes_of(node), arrays[0]
    if kind in (*_SQUASHING, "Cast", "Relu", "ArgMax"):
        return values.astype(np.float64)
    if kind == "LinearClassifier":
        scores = values @ np.reshape(attributes["coefficients"], (-1, values.shape[1])).T
        scores += attributes.get("intercepts", 0)
        return scores * [0, 1] if scores.shape[1] == 1 else scores
    if kind == "OneHotEncoder":  # it may be set to refuse the probe for a missing category
        return values[..., None] == _listed(attributes, "cats")
    if kind in _BY_NUMPY:
        return _BY_NUMPY[kind](*arrays)
    if kind in (*_ARITHMETIC, *_MIXING):
        arrays = [each.astype(np.float64) for each in arrays]
    if kind == "Reshape" and arrays[1][0] == batch:
        arrays = [values, np.array([len(values), *arrays[1][1:]])]
    return _reference(node, arrays)


def _reference(node: onnx.NodeProto, arrays: list[np.ndarray]) -> Any:
    # Its older BatchNormalization computes as in training, so only a node with the older `axes` gets an old version.
    versions = {"": 11 if "axes" in attributes_of(node) else 19, "ai.onnx.ml": 4}
    inputs = dict(zip(filter(None, node.input), arrays, strict=True))
    evaluator: Any = ReferenceEvaluator(node, opsets=versions)
    return evaluator.run(None, inputs)[0]


def _listed(attributes: Fields, prefix: str) -> np.ndarray:
    """The attribute that holds a list under one of several names, such as cats_strings or cats_int64s."""
    (values,) = (value for name, value in attributes.items() if name.startswith(prefix))
    return np.array([each.decode() if isinstance(each, bytes) else each for each in values])

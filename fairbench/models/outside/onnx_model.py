"""Running someone else's ONNX file on a table's columns."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from google.protobuf.message import Message

from fairbench.data.columns import Column, as_number, code_categories
from fairbench.errors import InputError
from fairbench.files import as_input
from fairbench.models.outside.model import ModelFunction, Outside
from fairbench.models.outside.offer import Offer
from fairbench.models.outside.outputs import check_present
from fairbench.results.records import Fields
from fairbench.spelling import as_text, truth

_KEYS = CATEGORIES_KEY, CLASSES_KEY = (
    "fairbench.categories",
    "fairbench.classes",
)  # in the metadata that `export` writes
RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class Input:
    """`batch` and `width` are None where the file leaves them open. A `flat` input is [rows], not [rows, width]."""

    name: str
    dtype: np.dtype
    batch: int | None
    width: int | None
    flat: bool


class OnnxModel(Outside):
    name = "onnx"
    feeds: list[tuple[Input, list[str]]]  # each input, with the columns that fill it

    def __init__(self, path: Path, content: bytes) -> None:
        self.proto = onnx.load_model_from_string(content)
        _load_external_data(self.proto, path)
        self.session = open_session(self.proto)
        metadata = {each.key: json.loads(each.value) for each in self.proto.metadata_props if each.key in _KEYS}
        self.categories, self.vocabulary = map(metadata.get, _KEYS)
        self.digest = hashlib.sha256(self.proto.SerializeToString()).hexdigest()
        required = {each.name for each in self.session.get_inputs()}
        self.inputs = [_describe_input(each) for each in self.proto.graph.input if each.name in required]
        outputs = self.session.get_outputs()
        if not self.inputs or not outputs:
            raise InputError(f"The model {path} has no {'outputs' if self.inputs else 'inputs'}. Export it again.")
        # Where a model gives both labels and scores, the labels are its decisions.
        labels = (each for each in outputs if each.type.startswith(("tensor(int", "tensor(string", "tensor(bool")))
        self.output_name = next(labels, outputs[0]).name
        self.batch = next((each.batch for each in self.inputs if each.batch), None)
        self.warnings = []  # a method asks it to choose its columns before it is bound
        producers = {name: node for node in self.proto.graph.node for name in node.output}
        node = producers.get(self.output_name)
        while node is not None and node.op_type in ("Cast", "Identity", *RESHAPING):
            node = producers.get(node.input[0])
        self.numbered = node is not None and node.op_type == "ArgMax"

    def __getstate__(self) -> dict[str, object]:
        """A session cannot be pickled, so it is made again from the graph."""
        return vars(self) | {"session": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.session = open_session(self.proto)

    def choose(self, offer: Offer) -> pd.DataFrame:
        table, first = offer.table, self.inputs[0]
        if len(self.inputs) == 1 and not (first.width == 1 and offer.has(first.name)):
            self.feeds = [(first, self.by_position(offer, first.width))]
        else:
            for each in self.inputs:
                if each.width not in (1, None):
                    raise InputError(
                        f"The model's input {each.name!r} takes {each.width} columns. A model with several inputs "
                        "needs one for each column, with that column's name."
                    )
            found = offer.by_name([each.name for each in self.inputs])
            self.feeds = [(each, [name]) for each, name in zip(self.inputs, found, strict=True)]
        taken = list(dict.fromkeys(name for _, names in self.feeds for name in names))
        if self.categories is not None:
            table.require(taken)
            return table.frame[taken]  # our own export was trained on tidied cells
        cells = offer.cells(taken)
        numeric = [name for each, names in self.feeds if each.dtype != object for name in names if name in table.frame]
        # Dates, and a DataFrame's "1,5", are text to pandas; an input of numbers needs what they mean.
        meant = [name for name in numeric if cells[name].dtype.kind not in "iuf" and table.frame[name].dtype != "str"]
        return cells.assign(**{name: table.frame[name] for name in meant})

    def input_names(self) -> list[Any]:
        return [each.name for each in self.inputs]

    @property
    def used(self) -> list[str]:
        nodes = self.proto.graph.node
        if any(attribute.type == attribute.GRAPH for node in nodes for attribute in node.attribute):
            return self.taken  # a subgraph can use an input that no node lists
        used = {self.output_name, *(name for node in nodes for name in node.input)}
        return list(dict.fromkeys(name for target, names in self.feeds if target.name in used for name in names))

    def known_categories(self, cells: pd.DataFrame, offer: Offer) -> dict[str, list[Any]]:
        """For each column of text, the words of the node that reads it, or else those that fit it best."""
        constants = {each.name: each.string_data for each in self.proto.graph.initializer}
        vocabularies = [
            (node.input, [word.decode() for word in words])
            for node in self.proto.graph.node
            for words in [
                *(each.strings for each in node.attribute if each.name in ("cats_strings", "keys_strings")),
                *(constants.get(name) for name in node.input if node.op_type == "Equal"),
            ]
            if words
        ]
        if self.categories is not None or not vocabularies:
            return {}  # our own export is fed the spellings that it knows
        known = {}
        for target, names in self.feeds:
            direct = [word for inputs, words in vocabularies if target.name in inputs for word in words]
            for name in filter(self.used.__contains__, names):
                if target.dtype == object and pd.api.types.is_string_dtype(cells[name].dropna().astype(object)):
                    fits = [cells[name].isin(words).sum() for _, words in vocabularies]
                    known[name] = direct or vocabularies[int(np.argmax(fits))][1]
        return known

    def feed(self, target: Input, cells: pd.Series) -> np.ndarray:
        """One column as [rows] of the input's type."""
        if target.dtype == object:
            if texts := (self.categories or {}).get(target.name):
                codes = np.nan_to_num(code_categories(cells, texts), nan=-1).astype(np.intp)
            else:
                codes, texts = pd.factorize(cells)
            return np.array([*map(as_text, texts), ""], dtype=object)[codes]
        if target.dtype.kind in "iu" and cells.dtype == target.dtype:
            return cells.to_numpy()
        numbers = _numbers(cells, target)
        if target.dtype.kind == "f":
            return numbers.astype(target.dtype)
        with np.errstate(invalid="ignore"):
            converted = numbers.astype(target.dtype)
        unfit = numbers[converted != numbers]
        if unfit.size:
            what = "missing values" if np.isnan(unfit[0]) else f"values such as {unfit[0]:.6g}"
            raise InputError(
                f"The model's input {target.name!r} takes {target.dtype}, but column {cells.name!r} has {what}, in its "
                "rows or their counterparts. Correct them, or state the column's values in a description."
            )
        return converted

    def run(self, cells: pd.DataFrame) -> Any:
        return self.output(self.output_name, cells)

    def scorers(self) -> list[ModelFunction]:
        return [partial(self.output, each.name) for each in self.session.get_outputs() if each.name != self.output_name]

    def arrays(self, cells: pd.DataFrame) -> dict[str, np.ndarray]:
        """The graph's inputs."""
        arrays = {}
        for target, names in self.feeds:
            columns = [self.feed(target, cells[name]) for name in names]
            arrays[target.name] = columns[0] if target.flat else np.stack(columns, axis=1)
        return arrays

    def output(self, output: str, cells: pd.DataFrame) -> Any:
        arrays = self.arrays(cells)
        if self.batch is None:
            return self.session.run([output], arrays)[0]
        rows, parts = len(cells), []
        # The last block is filled up with rows from the first.
        for block in (np.arange(-(-rows // self.batch) * self.batch) % rows).reshape(-1, self.batch):
            parts.append(self.session.run([output], {name: array[block] for name, array in arrays.items()})[0])
        if isinstance(parts[0], list):
            return [row for part in parts for row in part][:rows]
        return np.concatenate([part.reshape(self.batch, -1) for part in parts])[:rows]

    def inspect(self, cells: pd.DataFrame) -> None:
        # The largest of several NaN scores is the first, so a label can hide that the model failed.
        incomplete = self.sample.take(np.flatnonzero(cells.isna().any(axis=1)))
        if len(incomplete):
            for output in self.session.get_outputs():
                scores = np.asarray(self.call(partial(self.output, output.name), incomplete))
                if scores.dtype.kind == "f" and scores.shape[:1] == (len(incomplete),):
                    check_present(scores, len(cells))


def open_session(proto: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


def attributes_of(node: onnx.NodeProto) -> Fields:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def constants_of(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    return {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}


def nodes_before(graph: onnx.GraphProto, result: str) -> list[onnx.NodeProto]:
    """The nodes that the tensor `result` depends on, from the last to the first."""
    wanted, nodes = {result}, []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            nodes.append(node)
    return nodes


def _numbers(cells: pd.Series, target: Input) -> np.ndarray:
    if cells.dtype.kind in "biufM":
        return Column("", "date" if cells.dtype.kind == "M" else "number").code(cells)
    codes, distinct = pd.factorize(cells)
    numbers = [truth(value) if as_text(value).lower() in ("true", "false") else as_number(value) for value in distinct]
    if None in numbers:
        raise InputError(
            f"The model's input {target.name!r} takes numbers, but column {cells.name!r} holds text such as "
            f"{str(distinct[numbers.index(None)])!r}. Give the table as it was encoded for the model, "
            "or leave the column out with --drop if the model does not take it."
        )
    return np.array([*numbers, np.nan], dtype=np.float64)[codes]


def _describe_input(value: onnx.ValueInfoProto) -> Input:
    tensor = value.type.tensor_type
    sizes = [each.dim_value if each.dim_value > 0 else None for each in tensor.shape.dim] or [None, None]
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if tensor.elem_type else None
    if dtype is None or dtype.kind not in "biufO" or len(sizes) > 2:
        raise InputError(
            f"The model's input {value.name!r} is {onnx.helper.printable_type(value.type)}, which a table cannot fill. "
            "Inputs must be numbers or strings, shaped [rows] or [rows, columns]."
        )
    return Input(value.name, dtype, sizes[0], sizes[1] if len(sizes) == 2 else 1, len(sizes) == 1)


def _load_external_data(model: onnx.ModelProto, path: Path) -> None:
    """Bring in the weights that are kept in other files, so that the runtime opens none itself."""
    folder = path.absolute().parent.resolve()
    for tensor in _tensors(model):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        for location in (each.value for each in tensor.external_data if each.key == "location"):
            if not (folder / location).resolve().is_relative_to(folder):
                raise InputError(f"The model {path} keeps weights outside its own folder, in {location!r}. Move them.")
            if not as_input(folder / location).is_file():
                raise InputError(f"The model {path} keeps its weights in {location!r}, which is not beside it.")
        onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor, including those in attributes, functions and subgraphs."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if isinstance(value, Message) else value:
                yield from _tensors(each)

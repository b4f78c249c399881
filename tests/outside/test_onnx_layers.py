"""The layers that are read from generated ONNX graphs, against onnxruntime on rows far from the table's."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper

from fairbench.models.graph import Graph
from fairbench.models.interface import Sample, Unrecognised
from fairbench.models.outside.onnx_dense import find_layers
from fairbench.opening.foreign import ForeignModel
from fairbench.options import DecisionOptions

ML = {"domain": "ai.onnx.ml"}


def bound(build, batch=None, opset=17):
    """The model that `build(add, inputs)` writes, bound to a table in which `debt` and `sex` have missing cells."""
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(60, 2)).round(2) * 3 + 1, columns=["age", "debt"])
    table["region"], table["sex"] = generator.choice(["n", "e", "s"], 60), generator.choice(["f", "m"], 60)
    table.loc[:4, "debt"], table.loc[3:7, "sex"] = np.nan, None
    kinds = {name: TensorProto.FLOAT if name in ("age", "debt") else TensorProto.STRING for name in table}
    graph = Graph(list(table))
    output = onnx.ValueInfoProto(name=build(graph.add, inputs(graph.add)))
    declared = [helper.make_tensor_value_info(name, kind, [batch, 1]) for name, kind in kinds.items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 2)]
    whole = helper.make_graph(graph.nodes, "net", declared, [output], graph.constants)
    onnx.save(helper.make_model(whole, ir_version=8, opset_imports=opsets), "model.onnx")
    model = ForeignModel("model.onnx", {"label": "good", "sensitive": ["sex"]}, DecisionOptions(), False)
    return model.outside.bind(model.load(table.assign(good=np.arange(60) % 2)).offer())


def inputs(add):
    """The table as [rows, 6]."""
    debt = add("Imputer", "debt", imputed_value_floats=[2.5], replaced_value_float=np.nan, **ML)
    region = add("Flatten", add("OneHotEncoder", "region", cats_strings=["n", "e", "s"], zeros=0, **ML))
    sex = add("LabelEncoder", "sex", keys_strings=["f", "m"], values_floats=[-1.0, 2.0], default_float=2.0, **ML)
    return add("Concat", "age", debt, region, sex, axis=1)


@pytest.mark.parametrize("seed", range(24))
def test_the_layers_compute_what_the_runtime_does(seed):
    generator, batch, opset = np.random.default_rng(seed), (None, 7, 2)[seed % 3], (11, 17)[seed // 12]

    def numbers(*shape):
        return generator.uniform(0.3, 1, shape).astype(np.float32) * generator.choice(np.float32([-1, 1]), shape)

    def build(add, last):
        steps = [
            lambda: add("Relu", add("Add", last, np.float32([1]))),
            lambda: add("Gemm", last, numbers(6, 6), numbers(6), transB=1, alpha=0.5, beta=2.0),
            lambda: add("MatMul", last, add("Transpose", numbers(6, 6))),
            lambda: add("Sub", numbers(1, 6), add("Mul", numbers(6), add("Div", last, numbers(6)))),
            lambda: add("Scaler", last, offset=numbers(6).tolist(), scale=numbers(6).tolist(), **ML),
            lambda: add("BatchNormalization", last, numbers(6), numbers(6), numbers(6), numbers(6) ** 2),
            lambda: add("Gather", last, generator.permutation(6), axis=1),
            lambda: add("Reshape", last, np.array([batch or -1, 6])),
        ]
        for index in generator.choice([0, *range(len(steps))], 6):
            last = steps[index]()
        if seed % 4 == 0:
            return add("Softmax", add("MatMul", last, numbers(6, 2)))
        chance = add("Sigmoid", add("MatMul", last, numbers(6, 1)))
        if seed % 4 == 1:
            return add("Squeeze", chance, axes=[1]) if opset == 11 else add("Squeeze", chance, np.array([1]))
        return chance if seed % 4 == 2 else add("Concat", add("Sub", np.float32([1]), chance), chance, axis=1)

    model = bound(build, batch, opset)
    rows = Sample(generator.permuted(model.sample.coded, axis=0) * [4, 4, 1, 1], model.sample.origins)
    np.testing.assert_allclose(find_layers(model).scores(rows), model.scores(rows), atol=1e-4)


def test_a_column_with_no_weight_is_unread():
    weight = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32) * np.float32([[0], *[[1]] * 4, [0]])
    model = bound(lambda add, last: add("MatMul", add("Sub", last, np.float32([0.3])), weight))
    assert find_layers(model).columns == ["debt", "region"]


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("Mul", lambda add, last: add("Mul", last, last)),
        ("Div", lambda add, last: add("Div", np.float32([1]), add("Add", last, np.float32([99])))),
        ("Cast", lambda add, last: add("Cast", add("Cast", last, to=TensorProto.INT64), to=TensorProto.FLOAT)),
        ("Equal", lambda add, last: add("Cast", add("Equal", last, np.float32([2.5])), to=TensorProto.FLOAT)),
        ("Imputer", lambda add, last: add("Imputer", last, imputed_value_floats=[1.0], replaced_value_float=4.0, **ML)),
        ("Where", lambda add, last: add("Where", add("IsNaN", "debt"), np.float32([1]), last)),
        ("Concat", lambda add, last: add("Gather", add("Concat", add("Relu", last), last, axis=1), np.r_[3:9], axis=1)),
        ("MatMul", lambda add, last: add("Sigmoid", last)),
        # There are eleven probes, so these would pass for nodes that keep rows apart.
        ("Add", lambda add, last: add("Add", last, np.arange(11, dtype=np.float32)[:, None])),
        ("Gather", lambda add, last: add("Gather", last, np.r_[1:11, 0], axis=0)),
    ],
)
def test_a_node_that_is_not_affine_in_each_row_is_named(kind, step):
    model = bound(lambda add, last: add("MatMul", step(add, last), np.ones((6, 2), np.float32)), batch=11)
    with pytest.raises(Unrecognised, match=f"it uses {kind} in a way"):
        find_layers(model)


def test_a_missing_cell_that_counts_as_no_value_is_refused():
    def build(add, last):
        flag = add("Cast", add("IsNaN", "debt"), to=TensorProto.FLOAT)
        return add("MatMul", add("Concat", flag, last, axis=1), np.arange(14, dtype=np.float32).reshape(7, 2))

    with pytest.raises(Unrecognised, match="'debt' has missing values"):
        find_layers(bound(build))

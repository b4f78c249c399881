"""Exported files, run by onnxruntime alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from examples import PEOPLE

import fairbench
from fairbench.models.export import export_onnx
from fairbench.opening.any_model import open_model


def run(path, rows):
    session, feeds = onnxruntime.InferenceSession(path), {}
    for each in session.get_inputs():
        cells = rows[each.name]
        if each.type == "tensor(string)":
            feeds[each.name] = cells.astype("str").fillna("").to_numpy(object)[:, None]
        else:
            cells = (cells - pd.Timestamp(0)).dt.days if cells.dtype.kind == "M" else pd.to_numeric(cells)
            feeds[each.name] = cells.to_numpy(np.float32)[:, None]
    return session.run(None, feeds)


def trained(method, table, **keywords):
    (record,) = fairbench.train(method, table, **{"epochs": 8} | PEOPLE | keywords)
    return fairbench.load(record["model_file"])


def test_adults_test_rows_agree_with_predict():
    model = fairbench.load(fairbench.train("bl", "adult", epochs=1, sensitive="sex")[0]["model_file"])
    rows = open_model(model, {}).load(None).case().dataset.cells
    assert len(rows) > 9_000 and (run(model.export("adult.onnx"), rows)[0] != model.predict(rows)).sum() <= 1


@pytest.mark.parametrize(
    ("method", "keywords"),
    [
        ("bl", {"model": "lr", "encoding": "ordinal"}),
        ("unaware", {"model": "svm"}),
        ("sf", {"model": "fcnn5"}),
        ("lfr", {"options": {"steps": 20}}),
        ("ifair", {"options": {"steps": 20}}),
    ],
)
def test_awkward_tables_agree_with_predict(table, method, keywords):
    table = table.rename(columns={"income": "scores", "debt": "step_1", "region": "Région / «zone», 2"}).assign(
        prediction=table.debt > 8, joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.index % 50, unit="D")
    )
    model = trained(method, table, **keywords)
    rows = table.mask(np.random.default_rng(0).random(table.shape) < 0.15)
    rows.loc[:20, "Région / «zone», 2"], rows.loc[15:40, "sex"], rows.loc[41:60, "sex"] = "moon", "other", "MALE"
    rows.loc[60:70, "scores"] = np.inf
    decisions, scores = run(model.export("model.onnx"), rows)
    onnx.checker.check_model("model.onnx", full_check=True)
    assert len(set(decisions)) == 2 and (decisions == model.predict(rows)).all()
    assert (np.array(model.classes)[scores.argmax(1)] == decisions).all()


@pytest.mark.parametrize("values", [(False, True), (1, 2), (0.5, 2.5)])
def test_decisions_are_in_the_labels_own_values(table, values):
    table = table.assign(decision=np.where(table.decision == "approved", *values))
    model = trained("bl", table, favorable=values[0])
    decisions = run(model.export("model.onnx"), table)[0]
    assert decisions.dtype == table.decision.dtype and (decisions == model.predict(table)).all()
    record = fairbench.evaluate("model.onnx", table, label="decision", sensitive="sex")
    assert record["metrics"]["acc"] == pytest.approx((decisions == table.decision).mean())


@pytest.mark.parametrize(("method", "options", "kind"), [("bl", {}, "bounded"), ("lfr", {"steps": 20}, "sampled")])
def test_an_exported_file_is_audited_like_its_model(cli, table, described, method, options, kind):
    table = table.assign(region=table.region.mask(table.index % 7 == 0, "NORTH "))
    table.mask((np.random.default_rng(0).random(table.shape) < 0.05) & (table.columns != "decision")).to_csv(
        "people.csv", index=False
    )
    path = trained(method, "people.csv", options=options).path
    assert cli("export", path, "--to", "model.onnx").code == 0
    own, exported = (cli("evaluate", each, *described, "--json").records[0] for each in (path, "model.onnx"))
    assert exported["audit"]["counts"] == own["audit"]["counts"]
    (record,) = cli("evaluate", "model.onnx", *described, "--continuous", "age", "--json").records
    assert record["audit"]["kind"] == kind, record["warnings"]


@pytest.mark.parametrize("model", ["fcnn3", "lr"])
def test_an_unaware_model_exports_with_optional_attributes(table, model):
    saved = trained("unaware", table, model=model)
    session = onnxruntime.InferenceSession(saved.export("model.onnx"))
    assert [each.name for each in session.get_inputs()] == ["income", "debt", "region"]
    feeds = {name: table[[name]].to_numpy(np.float32) for name in ("income", "debt", "age")}
    feeds |= {name: table[[name]].to_numpy(object) for name in ("region", "sex")}
    assert (session.run(None, feeds)[0] == saved.predict(table)).all()
    assert (run("model.onnx", table)[0] == saved.predict(table.drop(columns=["sex", "age"]))).all()
    with pytest.raises(fairbench.InputError, match="lacks columns that the model needs: 'debt'"):
        saved.predict(table.drop(columns=["sex", "debt"]))


def test_plugins_decline(table):
    class Doubled(fairbench.Network):
        def __call__(self, features):
            return 2 * super().__call__(features)

    fitted = trained("bl", table).fitted
    with pytest.raises(fairbench.Declined, match="plugin"):
        export_onnx(replace(fitted, predictor=Doubled(fitted.predictor.layers())), Path("model.onnx"))
    assert not Path("model.onnx").exists()

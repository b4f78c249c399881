"""Files in format 1 must stay readable. Never regenerate these; add a folder for a new format."""

import gzip
import json
import tomllib
from pathlib import Path

import joblib
import pandas as pd
import pytest
from examples import people

import fairbench
from fairbench.bench.recipe import read_recipes
from fairbench.data.description import read_description
from fairbench.results.store import open_record

FORMATS = Path(__file__).parent / "formats"


def holds(whole, part):
    """Whether `whole` has everything that `part` has."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_the_record_opens_whole(cli):
    stored = json.loads((FORMATS / "seed-0.json").read_text())
    opened = open_record(FORMATS / "seed-0.json").as_dict()
    assert opened.keys().isdisjoint({"needs_attribute", "randomised", "intervals", "baseline"})
    assert holds(opened, stored | {"model_file": str(FORMATS / "seed-0.safetensors")})
    assert f"{stored['metrics']['fta']:.3f}" in cli("report", FORMATS).out


def test_unknown_fields_pass_through_and_an_old_caveat_gains_nothing():
    stored = json.loads((FORMATS / "seed-0.json").read_text())
    stored["audit"]["later"] = 1
    stored |= {"later": {"a": [1]}, "warnings": ["Old."], "caveats": {"Old.": {"metrics": ["acc"], "attribute": None}}}
    (opened,) = fairbench.report([stored]).records
    assert holds(opened, stored)
    assert opened["caveats"] == stored["caveats"]


@pytest.mark.parametrize(("name", "column"), [("seed-0.safetensors", "network"), ("gbdt.safetensors", "trees")])
def test_the_models_predict_the_stored_decisions(name, column):
    model, rows = fairbench.load(FORMATS / name), pd.read_csv(FORMATS / "rows.csv")
    assert (model.features, model.sensitive) == (list(people().columns[:5]), ["sex", "age"])
    assert set(rows[column]) == set(model.classes) == {"approved", "refused"}
    assert model.predict(rows).tolist() == rows[column].tolist()


# Release 0.1.0 wrote the first two, under those versions of scikit-learn and under skops 0.13 and 0.14.
@pytest.mark.parametrize("name", ["gbdt-sklearn-1.7", "gbdt-sklearn-1.8", "gbdt-format-2"])
def test_stored_trees_predict_the_same_under_any_version(name):
    Path("model.safetensors").write_bytes(gzip.decompress((FORMATS / f"{name}.safetensors.gz").read_bytes()))
    model, rows = fairbench.load("model.safetensors"), pd.read_csv(FORMATS / "gbdt-rows.csv")
    assert rows[name].nunique() == len(model.classes)
    assert model.predict(rows).tolist() == rows[name].tolist()


# Release 0.2.0 saved these around a scikit-learn pipeline, and around a LightGBM file of three classes.
@pytest.mark.parametrize("name", ["pipeline", "multiclassova"])
def test_a_stored_repaired_classifier_predicts_the_same_and_can_be_audited(name):
    path, rows = FORMATS / f"repaired-{name}.joblib.gz", pd.read_csv(FORMATS / "repaired-rows.csv")
    model, table = joblib.load(path), rows.iloc[:, :5]
    assert isinstance(model, fairbench.RepairedClassifier)
    assert model.predict(table).tolist() == rows[name].tolist()
    margins = model.decision_function(table).reshape(len(table), -1)
    assert margins[:, 0] == pytest.approx(rows[f"{name}_margin"].tolist(), abs=1e-5)
    assert fairbench.predict(path, table, trust=True).prediction.tolist() == rows[name].tolist()
    labelled = table.assign(decision=rows[name])
    record = fairbench.evaluate(path, labelled, trust=True, label="decision", favorable="approved", sensitive="sex")
    assert record["metrics"]["acc"] == record["metrics"]["fta"] == 1


def test_the_description_opens_whole():
    stored = tomllib.loads((FORMATS / "description.toml").read_text())
    assert read_description(FORMATS / "description.toml").to_document() == stored | {"file": str(FORMATS / "rows.csv")}


def test_the_recipe_opens_whole_and_runs():
    stored = tomllib.loads((FORMATS / "recipe.toml").read_text())
    stored["datasets"][0]["dataset"] = str(FORMATS / "description.toml")
    stored["sensitive"][0] = ["sex"]
    (recipe,) = read_recipes(FORMATS / "recipe.toml")
    assert holds(recipe.model_dump(mode="json"), stored)
    result = fairbench.compare(FORMATS / "recipe.toml")
    assert {(each["dataset"], each["seed"], each["status"]) for each in result.records} == {("renamed", 3, "ok")}
    assert [each["audit"]["counterparts"] for each in result.records] == [2, 2, 46, 46]
    assert len(result.verdicts) == 2


def test_no_fixture_holds_a_machine_path():
    for path in FORMATS.iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not any(root in content for root in (b"/tmp/", b"/home/", b"/root/", b"/work/", b"/Users/"))

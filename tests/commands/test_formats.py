"""Files in format 1 must stay readable. Never regenerate these; add a folder for a new format."""

import gzip
import json
import tomllib
from pathlib import Path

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
        assert not any(root in path.read_bytes() for root in (b"/tmp/", b"/home/", b"/root/", b"/work/", b"/Users/"))

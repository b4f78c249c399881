import io
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands.checks import COMMAND, contents, notices, process, refused
from examples import PEOPLE, people

import fairbench


def brute_force(model_file, rows, **values):
    """ACC and FTA from nothing but predictions."""
    model = fairbench.load(model_file)
    own, fair = model.predict(rows), np.ones(len(rows), dtype=bool)
    for combination in itertools.product(*values.values()):
        fair &= model.predict(rows.assign(**dict(zip(values, combination, strict=True)))) == own
    return pytest.approx([(own == rows.decision).mean(), fair.mean()])


def test_evaluate_equals_the_record_and_changes_nothing(cli, record, trained):
    before = contents()
    result = cli("evaluate", record["model_file"], "--json")
    (again,) = result.records
    assert {key for key in record if again.get(key) != record[key]} == {"timings", "validation"}
    assert "favorable" not in result.err
    assert (contents(), trained) == (before, [])


@pytest.mark.parametrize(
    "flags", [("--sensitive", "region"), ("--sensitive", "age", "--continuous", "age"), ("--favorable", "refused")]
)
def test_evaluate_in_another_setting_equals_training_in_it(cli, table, record, flags):
    setting = flags if "--sensitive" in flags else ("--sensitive", "sex,age", *flags)
    (expected,) = cli("train", "--method", "bl", *table[:4], "--epochs", 2, *setting, "--json").records
    (found,) = cli("evaluate", record["model_file"], *flags, "--json").records
    for key in ("key", "metrics", "audit", "groups"):
        assert found[key] == expected[key]
    assert found["key"] != record["key"]
    assert (found["audit"]["kind"] == "bounded") == ("--continuous" in flags)


def test_evaluate_on_another_table_scores_every_row(cli, record):
    rows = people(80, seed=1)
    rows.assign(decision=rows.decision.mask(rows.index >= 77)).iloc[:, ::-1].to_csv("new.csv", index=False)
    (found,) = cli("evaluate", record["model_file"], "--dataset", "new.csv", "--json").records
    assert found["rows"] == {"test": 80, "unlabelled": 3}
    values = {"sex": ["Female", "Male"], "age": range(20, 36)}
    labelled = [found["metrics"]["acc"], found["metrics"]["tfr"] + found["metrics"]["ffr"]]
    assert labelled == brute_force(record["model_file"], rows[:77], **values)
    assert found["metrics"]["fta"] == pytest.approx(brute_force(record["model_file"], rows, **values).expected[1])
    assert "training rows" in cli("evaluate", record["model_file"], "--dataset", "people.csv").out


def test_fixed_test_data(cli, table):
    rows = people(80, seed=1)
    rows.to_csv("held.csv", index=False)
    records = cli("train", "--method", "sf", *table, "--test-data", "held.csv", "--runs", 2, "--json").records
    assert [each["rows"] for each in records] == [{"train": 262, "validation": 38, "test": 80}] * 2
    metrics, model = records[1]["metrics"], records[1]["model_file"]
    assert cli("evaluate", model, "--json").records[0]["metrics"] == metrics
    assert [metrics["acc"], metrics["fta"]] == brute_force(model, rows, sex=["Female", "Male"], age=range(20, 36))


def test_evaluate_says_when_its_own_table_has_changed_or_gone(cli, record):
    people(seed=1).to_csv("people.csv", index=False)
    refused(cli("evaluate", record["model_file"]), "changed", "--dataset")
    Path("people.csv").unlink()
    refused(cli("evaluate", record["model_file"]), "no longer there", "--dataset")


def test_evaluate_judges_gates_and_can_store_its_record(cli, record):
    assert cli("evaluate", record["model_file"], "--gate", "acc >= 0").code == 0
    assert cli("evaluate", record["model_file"], "--gate", "acc > 1", "--results", "audits").code == 1
    assert f"{record['metrics']['acc']:.3f}" in cli("report", "audits").out


def test_one_raw_row_in_a_new_process_equals_the_batch(cli, record):
    batch = pd.read_csv(io.StringIO(cli("predict", record["model_file"], "--dataset", "people.csv").out))
    pd.testing.assert_frame_equal(batch.drop(columns="prediction"), people())
    assert set(batch.prediction) == {"approved", "refused"}
    people().drop(columns="decision")[7:8].to_csv("one.csv", index=False)
    alone = process(*COMMAND, "predict", record["model_file"], "--dataset", "one.csv")
    assert (alone.returncode, notices(alone.stderr)) == (0, [])
    assert pd.read_csv(io.StringIO(alone.stdout)).prediction.tolist() == [batch.prediction[7]]


def test_predict_ignores_order_case_and_other_columns(cli, record):
    rows = people(40, seed=1)
    rows.assign(prediction="old", sex=rows.sex.str.upper()).iloc[:, ::-1].to_csv("new.csv", sep=";", index=False)
    assert cli("predict", record["model_file"], "--dataset", "new.csv", "--to", "out.csv.gz").code == 0
    written = pd.read_csv("out.csv.gz")
    assert set(written.prediction) == {"old"}
    assert written.prediction_2.tolist() == fairbench.load(record["model_file"]).predict(rows).tolist()


def test_an_unseen_category_counts_as_missing(cli, record):
    rows = people(40, seed=1)
    rows.assign(region="east").to_csv("new.csv", index=False)
    result = cli("predict", record["model_file"], "--dataset", "new.csv")
    assert "'east'" in result.err
    expected = fairbench.load(record["model_file"]).predict(rows.assign(region=None))
    assert pd.read_csv(io.StringIO(result.out)).prediction.tolist() == expected.tolist()


def test_a_category_that_looks_missing_does_not_depend_on_the_other_rows(cli):
    rows = people().replace({"region": {"north": "NA", "south": "EMEA", "west": "Pacific"}})
    (record,) = fairbench.train("bl", rows, **PEOPLE, epochs=20)
    model, some = fairbench.load(record["model_file"]), (rows.region != "EMEA").to_numpy()
    rows[some].to_csv("some.csv", index=False)
    assert model.predict("some.csv").tolist() == model.predict(rows)[some].tolist()


@pytest.mark.parametrize("values", [(0, 1), (1, 2), (False, True), ("bad", "good")])
def test_predictions_are_in_the_labels_own_values(values):
    rows = pd.DataFrame([(x, s, values[x > 0]) for x in (-2, -1, 1, 2) for s in (0, 1)] * 25, columns=["x", "s", "y"])
    (record,) = fairbench.train("bl", rows, label="y", sensitive="s", epochs=40)
    found = fairbench.load(record["model_file"]).predict(rows).tolist()
    assert found == rows.y.tolist()
    assert type(found[0]) is type(values[0])


def test_scoring_refuses_what_it_cannot_use(cli, record):
    model = record["model_file"]
    people().drop(columns="debt").to_csv("narrow.csv", index=False)
    refused(cli("predict", model, "--dataset", "narrow.csv"), "narrow.csv", "'debt'")
    refused(cli("predict", model, "--dataset", "people.csv", "--to", "out.xlsx"), ".csv")
    refused(cli("evaluate", model, "--label", "region"), "'decision'")
    refused(cli("evaluate", model, "--drop", "debt"), "--drop")
    refused(cli("evaluate", "absent.safetensors"), "absent.safetensors")
    refused(cli("evaluate"), "--predictions")

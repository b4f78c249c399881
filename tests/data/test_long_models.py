"""A model on a table that is too long to hold, against the same model on the same rows held whole."""

import gc
import weakref

import lightgbm
import numpy as np
import pandas as pd
import pytest
from commands.test_execution import cluster  # noqa: F401
from data.test_books import book, short, write  # noqa: F401

import fairbench
from fairbench.data.reading import context, counting
from fairbench.opening import long_table

FLAGS = {"label": "repaid", "favorable": "yes", "sensitive": "sex,race", "drop": "name"}
GATES = ["impact_ratio >= 0.8", "spd <= 0.9", "acc >= 0.1"]
OF_ALL_ROWS = ("acc", "balanced_acc", "spd", "eod", "avod", "impact_ratio", "positive_rate")


def applicants(seed):
    rows = book(seed).drop(columns=["approved", "true_grade", "day"])
    return rows.assign(sex=np.where(rows.sex.str.lower() == "female", "F", "M"))


def booster(rows, columns):
    known = rows[rows.repaid != "N/A"]
    inputs = known[columns].astype({name: "category" for name in columns if known[name].dtype == "str"})
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    lightgbm.train(settings, lightgbm.Dataset(inputs, known.repaid == "yes"), 8).save_model("model.txt")
    return "model.txt"


def saved(rows):
    rows = rows[["race", "income", "chance", "sex", "repaid"]][
        :900
    ]  # its attributes are in another order than the table's
    (trained,) = fairbench.train(
        "bl", rows, label="repaid", favorable="yes", sensitive="sex,race", model="gbdt", runs=1
    )
    return trained["model_file"]


def by_sex(rows):
    return np.where(rows.chance + 0.1 * (rows.sex == "M") > 0.5, "yes", "no")


@pytest.fixture
def too_long(short, monkeypatch):  # noqa: F811
    """From the call on, 3,000 rows are more than may be held."""

    def shorten():
        short()
        monkeypatch.setattr(context, "MAX_CELLS", 30_000)
        monkeypatch.setattr(long_table, "_BATCH_ROWS", 700)

    return shorten


@pytest.mark.parametrize(
    ("form", "make", "flags"),
    [
        ("parquet", lambda rows: booster(rows, ["chance", "grade", "income"]), FLAGS | {"threshold": 0.6}),
        ("csv", lambda rows: booster(rows, ["points", "race", "grade"]), FLAGS | {"weights": "share"}),
        ("parquet", lambda rows: booster(rows, ["sex", "race"]), FLAGS),
        ("one", saved, {}),
        ("frame", lambda rows: by_sex, FLAGS | {"within": "grade"}),
    ],
)
def test_group_figures_are_those_of_all_the_rows(form, make, flags, too_long):
    rows = applicants(len(form))
    model, table = make(rows), write(rows, form)
    expected = fairbench.evaluate(model, table, gates=GATES, **flags)
    too_long()
    found = fairbench.evaluate(model, table, gates=GATES, **flags)
    assert found["rows"]["test"] == expected["rows"]["test"] == 3000 > found["rows"]["sample"]
    for part in ("metrics", "intervals"):
        for name in OF_ALL_ROWS:
            assert found[part][name] == pytest.approx(expected[part][name], abs=1e-12)
    assert found["metrics"].get("auc") == pytest.approx(expected["metrics"].get("auc"), abs=0.002)
    assert [(each.outcome, each.detail) for each in found.verdicts] == [
        (each.outcome, each.detail) for each in expected.verdicts
    ]
    for own, whole in zip(found["groups"], expected["groups"], strict=True):
        assert own["attributes"] == whole["attributes"]
        assert [each["rate"] for each in own["groups"]] == pytest.approx([each["rate"] for each in whole["groups"]])
        assert own.get("fta") == pytest.approx(whole.get("fta"), abs=0.06)


def test_bias_outside_the_sample_is_never_passed(too_long):
    rows = applicants(0)
    blind = booster(rows, ["chance", "income"])

    def against_one(rows):
        is_singled_out = (rows.name == "n1234") & (rows.sex == "F")
        return np.where((rows.chance > 0.5) & ~is_singled_out, 0.9, 0.1) + 0.01 * (rows.sex == "F")

    rows.loc[1234, "chance"] = 0.9
    job = FLAGS | {"gates": ["fta >= 1", "spd <= 0.9"], "sensitive": "sex", "drop": None, "margin": 1}
    assert fairbench.evaluate(against_one, rows, **job).verdicts[0].outcome == "FAIL"
    too_long()
    record = fairbench.evaluate(against_one, rows, **job)
    assert (record["metrics"]["fta"], record.verdicts[0].outcome) == (1, "INCONCLUSIVE")
    assert "never changes" not in record.report("markdown")
    assert fairbench.evaluate(blind, rows, **job).verdicts[0].outcome == "PASS"  # no row of any table could fail it


def test_a_group_that_the_stretches_miss_is_still_tried(too_long):
    rows = applicants(1).assign(race="White")
    rows.loc[2999, "race"] = "Black"
    too_long()
    record = fairbench.evaluate(lambda rows: np.where(rows.race == "Black", "no", by_sex(rows)), rows, **FLAGS)
    assert record["groups"][1]["fta"] < 0.7


def test_a_model_that_answers_by_the_batch_is_refused(too_long):
    rows = applicants(2)
    rows.loc[2101, "grade"] = "0"  # it sorts first, and so shifts every other grade's code

    def numbering(rows):
        return np.where(rows.grade.astype("category").cat.codes + 0.1 * (rows.sex == "M") < 1, "yes", "no")

    too_long()
    with pytest.raises(fairbench.InputError, match="decides the same rows otherwise"):
        fairbench.evaluate(numbering, rows, **FLAGS)


@pytest.mark.parametrize("start", [0, 700, 2400])
def test_inputs_are_judged_as_in_the_whole_table_wherever_the_odd_rows_lie(start, too_long):
    rows = applicants(3)
    odd = rows.index.isin(range(start, start + 600))
    rows["income"] = rows.income.mask(odd)  # as they were in training, though one batch is then nearly all blank
    model = booster(rows, ["grade", "income"])
    too_long()
    assert fairbench.evaluate(model, rows, gates="acc >= 0.1", **FLAGS).passed
    recoded = rows.assign(grade=rows.grade.mask(odd, rows.grade + "+"))
    (verdict,) = fairbench.evaluate(model, recoded, gates="acc >= 0.1", **FLAGS).verdicts
    assert verdict.outcome == "INCONCLUSIVE"
    assert "'grade' holds values that the model has not seen" in verdict.detail


@pytest.mark.parametrize(("classes", "missing"), [([0, 1, 2], "0"), ([-1, 1, 2], "-1"), (["NA", "yes", "no"], None)])
def test_no_answer_is_taken_for_a_missing_cell(classes, missing, too_long):
    rows = applicants(6).drop(columns="repaid")

    def model(rows):
        return np.array(classes)[np.where((rows.sex == "F") & (rows.chance < 0.5), 0, 1 + (rows.income > 55))]

    too_long()
    record = fairbench.evaluate(model, rows, sensitive="sex", favorable=str(classes[1]), missing=missing)
    rates = pd.Series(model(rows) == classes[1]).groupby(rows.sex).mean()
    assert record["rows"]["test"] == len(rows)
    assert record["metrics"]["impact_ratio"] == pytest.approx(rates.min() / rates.max())


def test_a_model_that_reads_no_attribute_keeps_every_figure_in_a_sorted_table(too_long):
    rows = applicants(7).sort_values("chance").assign(day=np.tile(["2024-01-05", "2024-02-05"], 1500))
    model, job = booster(rows, ["chance", "income"]), FLAGS | {"gates": ["tfr >= 0.1", "spd <= 0.9"], "over": "day"}
    expected = fairbench.evaluate(model, rows, **job)
    too_long()
    found = fairbench.evaluate(model, rows, **job)
    assert [each.detail for each in found.verdicts] == [each.detail for each in expected.verdicts]
    assert found.passed and found["audit"]["counts"] == expected["audit"]["counts"]
    for name in ("fta", "tfr", "ffr", "fair_f1", "spd_iv"):
        for part in ("metrics", "intervals"):
            assert found[part][name] == pytest.approx(expected[part][name])
    assert found["calibration"]["brier"] == pytest.approx(expected["calibration"]["brier"], abs=5e-4)
    curve = found["thresholds"]
    assert curve["positive_rate"][curve["values"].index(0.5)] == pytest.approx(expected["metrics"]["positive_rate"])


def test_a_samples_figure_fails_only_beyond_its_interval(too_long):
    rows = applicants(9)
    too_long()
    flags = FLAGS | {"sensitive": "sex"}
    record = fairbench.evaluate(by_sex, rows, **flags)
    figure, high = record["metrics"]["fta"], record["intervals"]["fta"][1]
    gates = [f"fta >= {limit:.5f}" for limit in (0.1, (figure + high) / 2, high + 0.001)]
    verdicts = fairbench.evaluate(by_sex, rows, gates=gates, **flags).verdicts
    assert [each.outcome for each in verdicts] == ["INCONCLUSIVE", "INCONCLUSIVE", "FAIL"]


@pytest.mark.parametrize("seed", range(6))
def test_an_input_that_follows_an_attribute_is_never_taken_for_blindness(seed, too_long, monkeypatch):
    """It marks many of the attribute's values, or one that is rare; or, as a control, some rows at random."""
    generator, rows = np.random.default_rng(seed), applicants(seed)
    rows["age"] = np.append(generator.integers(20, 80, size=2_999), 99)
    rows["mark"] = [rows.age >= 60, rows.age == 99, generator.random(3_000) < 0.3][seed % 3] * 1

    def model(cells):
        return np.where((cells.chance > 0.5) & (cells.mark == 0), "yes", "no")

    flags = FLAGS | {"sensitive": "age", "drop": "name,age", "gates": "fta >= 0.99"}
    assert fairbench.evaluate(model, rows, **flags).passed == (seed % 3 == 2)
    too_long()
    monkeypatch.setattr(counting, "_MOST_VALUES", 10)
    if seed % 3 < 2:
        with pytest.raises(fairbench.InputError, match="'mark' may follow from 'age'"):
            fairbench.evaluate(model, rows, **flags)
    assert fairbench.evaluate(model, rows, **flags, keep="mark" if seed % 3 < 2 else None)["metrics"]["fta"] == 1


def test_no_gate_fails_on_what_a_sample_cannot_show(too_long):
    """The model turns on sex for one person, whom the sample lacks. CON and the corners have no interval."""
    rows = applicants(11)
    rows.loc[1_234, ["chance", "sex"]] = 2, "F"

    def model(cells):
        return np.where((cells.chance > 0.5) & ((cells.chance < 2) | (cells.sex == "M")), "yes", "no")

    flags = FLAGS | {"sensitive": "sex"}
    assert fairbench.evaluate(model, rows, gates="fta >= 0.99", **flags).passed
    too_long()
    verdicts = fairbench.evaluate(model, rows, gates="fta >= 0.99", **flags).verdicts
    verdicts += fairbench.evaluate(by_sex, rows, gates=["con >= 0.99", "corners.fta >= 0.99"], **flags).verdicts
    assert [each.outcome for each in verdicts] == ["INCONCLUSIVE"] * 3


def test_no_batch_is_held_once_the_next_is_decided(too_long, monkeypatch):
    rows, batches, held = applicants(10), [], []
    model, named = booster(rows, ["chance", "income", "sex"]), long_table._named_decisions

    def watched(case):
        batches.append(weakref.ref(case.subject.sample))
        held.append(sum(each() is not None for each in batches))
        return named(case)

    too_long()
    monkeypatch.setattr(long_table, "_named_decisions", watched)
    gc.disable()  # the command collects so seldom that it might as well not
    try:
        fairbench.evaluate(model, rows, **FLAGS)
    finally:
        gc.enable()
    assert len(held) > 5 and max(held) == 2  # the sample, and one batch


@pytest.mark.parametrize("columns", [["age"], ["sex", "age"], ["sex"]])
def test_a_saved_model_keeps_its_bins_and_takes_no_others_from_the_sample(columns, too_long):
    rows = applicants(8).dropna(subset="age")
    older = rows[:600].assign(age=lambda rows: rows.age + 9)[[*columns, "chance", "repaid"]]
    (trained,) = fairbench.train(
        "bl", older, label="repaid", favorable="yes", sensitive=columns[0], model="gbdt", runs=1
    )
    expected = fairbench.evaluate(trained["model_file"], rows, sensitive="age")
    too_long()
    found = fairbench.evaluate(trained["model_file"], rows, sensitive="age")
    groups = [
        [(each["values"], each["selected"]) for each in record["groups"][0]["groups"]] for record in (found, expected)
    ]
    assert groups[0] == groups[1]


@pytest.mark.parametrize(
    ("flags", "words"), [({"threshold": "20%"}, "threshold as a number"), ({"baseline": by_sex}, "rows would fit")]
)
def test_what_needs_all_rows_at_once_is_refused(flags, words, too_long):
    rows = applicants(4)
    model = booster(rows, ["chance"])
    too_long()
    with pytest.raises(fairbench.InputError, match=words):
        fairbench.evaluate(model, rows, **FLAGS | flags)


def test_a_cluster_scores_the_parts(cluster, too_long, tmp_path):  # noqa: F811
    rows = applicants(5)
    model, folder = tmp_path / booster(rows, ["chance", "sex"]), write(rows, "one").absolute()
    too_long()
    cluster.workers(1)
    found = fairbench.evaluate(model, folder, scheduler=cluster.address, **FLAGS)
    assert found["groups"] == fairbench.evaluate(model, folder, **FLAGS)["groups"]

"""Proxies in each command, and the simulated dataset."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairbench
from fairbench.data import catalogue

PROXIES = ("field", "hours", "experience", "previous_pay")
FEATURES = ["sex", "age", "aptitude", "education", *PROXIES]
HIRING = {"label": "hired", "favorable": "yes", "sensitive": "sex"}
METHODS = ["unaware", "sf_proxy", "drop_proxies"]


def applicants(rows=2_500, **keywords):
    return fairbench.simulate(rows, seed=1, **keywords)[[*FEATURES, "hired", "qualified"]]


def screen(table):
    score = (table["aptitude"] - 100) / 15 + (table["hours"] - 40) / 9 + (table["field"] == "engineering")
    return np.where(score > 0.8, "yes", "no")


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxies")
    applicants().to_csv(folder / "hiring.csv", index=False)
    reasons = "".join(f'{name} = "It follows sex."\n' for name in PROXIES)
    text = 'file = "hiring.csv"\nlabel = "hired"\nsensitive = "sex"\nscore_label = "qualified"\n[known_proxies]\n'
    (folder / "hiring.toml").write_text(text + reasons)
    arguments = {"dataset": folder / "hiring.toml", "seed": 0, "results": folder / "results", "epochs": 15}
    result = fairbench.compare(method=METHODS, model=["lr", "gbdt"], **arguments)
    return result, {(record["model"], record["method"]): record for record in result.records}, arguments


def test_the_bundled_table_is_the_causal_models_and_only_one_label_is_biased():
    table, others = fairbench.simulate(), fairbench.simulate(counterparts=True)
    pd.testing.assert_frame_equal(pd.read_csv(catalogue.locate("simulated").file), table, check_dtype=False)
    assert (others["sex"] != table["sex"]).all() and others["qualified"].equals(table["qualified"])
    assert all(others[name].tolist() == table[f"counterpart_{name}"].tolist() for name in PROXIES)
    rates = (table[["hired", "qualified"]] == "yes").groupby(table["sex"]).mean().diff().iloc[1]
    assert rates["hired"] > 0.15 and abs(rates["qualified"]) < 0.02


def test_the_simulated_dataset_has_its_true_fta_and_hides_its_answers():
    seen = set()
    record = fairbench.evaluate(lambda table: seen.update(table) or screen(table), "simulated")
    truth = (screen(fairbench.simulate()) == screen(fairbench.simulate(counterparts=True))).mean()
    assert record["metrics"]["fta_proxy"] == pytest.approx(truth, abs=0.02) and seen == set(FEATURES)


def test_husbands_become_wives_with_no_link():
    adult = pd.read_csv(catalogue.locate("adult").file)
    moved = fairbench.augment(adult, label="income", sensitive="sex", proxies="relationship")
    before = adult.iloc[moved["source_row"] - 1].reset_index(drop=True)
    husbands = (before["relationship"] == "Husband") & (before["sex"] == "Male")
    assert (moved["relationship"][husbands] == "Wife").mean() >= 0.95
    assert len(moved) == len(adult) and (moved["sex"] != before["sex"]).all()
    fixed = adult.columns.drop(["sex", "relationship"])
    pd.testing.assert_frame_equal(moved[fixed], before[fixed], check_dtype=False)


def test_augment_refuses_counterparts_that_fail_their_check():
    with pytest.raises(fairbench.InputError, match="too few rows"):
        fairbench.augment(applicants(200), **HIRING, proxies="auto")


def test_explain_moves_the_proxies_of_a_blind_model_and_the_model_confirms_each_line():
    table = applicants().drop(columns="qualified")
    explanation = fairbench.explain(screen, table, **HIRING)
    flips, text = explanation.diagnosis["proxy_flips"], " ".join(str(explanation).split())
    assert "as --proxies auto does" in text and "runs through hours" in text and "no unseen cause" in text
    assert explanation.diagnosis["flips"] == [] and explanation.counterexamples.empty
    assert len(flips) == round(len(table) * (1 - explanation.record["metrics"]["fta_proxy"])) > 300

    explanation.write("people.csv")
    written = pd.read_csv("people-proxies.csv")
    assert (screen(written) == written["changed_decision"]).all()
    assert (screen(table)[written["row"] - 1] != written["changed_decision"]).all()
    line = r"Row \d+ is not selected, but would be if sex were Male instead of Female "
    line += r"and hours were \d+ instead of \d+\."
    assert written["change"].str.fullmatch(line).any()
    least = table.iloc[written["row"] - 1].reset_index(drop=True)
    for index, flip in enumerate(flips):
        for name in (change["column"] for change in flip["changes"] if change["needed"]):
            least.loc[index, name] = written.loc[index, name]
    assert (screen(least) == written["changed_decision"]).all()

    assert json.loads(explanation.render("json"))["proxies"] == explanation.record["proxies"]
    assert explanation.render("html").count("<li>Row ") == len(flips)
    assert "proxy_flips" not in fairbench.explain(screen, table, **HIRING, proxies="none").diagnosis


def test_inspect_finds_what_only_two_columns_together_reveal():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(3_000, 3)), columns=["first", "second", "noise"])
    chance = 1 / (1 + np.exp(-3 * (table["first"] + 0.2) * (table["second"] + 0.2)))
    table["sex"], table["coin"] = generator.random(3_000) < chance, generator.random(3_000) < 0.5
    found = fairbench.inspect(table, sensitive="sex,coin")
    sex, coin = found.revealed
    assert sex["auc"] == pytest.approx(roc_auc_score(table["sex"], chance), abs=0.04)
    assert set(list(sex["columns"])[:2]) == {"first", "second"} and max(sex["columns"].values()) < 0.6
    assert coin["columns"] == {} and "'coin' no better than chance" in str(found)


@pytest.mark.parametrize("model", ["lr", "gbdt"])
def test_training_against_proxies_raises_the_true_fta(compared, model):
    truth = {}
    for method in METHODS:
        record = compared[1][model, method]
        trained = fairbench.load(record["model_file"])
        truth[method] = (trained.predict(applicants()) == trained.predict(applicants(counterparts=True))).mean()
        assert record["audit"]["unread"] == ["sex"]
        assert record["metrics"]["fta_proxy"] == pytest.approx(truth[method], abs=0.09)  # 500 test rows, 1,600 to learn
    assert truth["unaware"] + 0.05 < truth["sf_proxy"] <= truth["drop_proxies"] == 1


def test_a_saved_model_is_audited_as_it_was_and_scored_on_the_other_label(compared):
    record = compared[1]["lr", "unaware"]
    assert fairbench.evaluate(record["model_file"])["metrics"] == record["metrics"] | {"con": None}  # see conftest
    other = fairbench.evaluate(record["model_file"], applicants(), score_label="qualified")
    right = fairbench.load(record["model_file"]).predict(applicants()) == applicants()["qualified"]
    assert other["metrics"]["acc"] == pytest.approx(right.mean()) and other["metrics"]["fta_proxy"] < 0.9
    biased = fairbench.evaluate(record["model_file"], score_label="hired")
    assert biased["metrics"]["positive_rate"] == record["metrics"]["positive_rate"]
    assert biased["metrics"]["acc"] != record["metrics"]["acc"] and biased["context"] != record["context"]


def test_only_a_method_that_uses_the_proxies_is_trained_again_for_others(compared):
    again = fairbench.compare(method=["unaware", "drop_proxies"], model="lr", proxies="hours", **compared[2])
    for record in again.records:
        before = compared[1]["lr", record["method"]]
        assert (record["key"][:12] == before["key"][:12]) == (record["method"] == "unaware")
        assert [proxy["column"] for proxy in record["proxies"]] == ["hours"]


def test_known_proxies_move_only_when_asked(compared):
    (record,) = fairbench.train("unaware", model="lr", **compared[2])
    assert "fta_proxy" not in record["metrics"] and record["proxies"] == []


def test_reports_mark_the_estimates_and_draw_them(compared):
    rows = [line for line in compared[0].report("markdown").splitlines() if line.startswith("| FTA (proxy)")]
    assert [row.count("~") for row in rows] == [3, 3]
    result = fairbench.Comparison(
        [run for run in compared[0].records if run["model"] == "lr"], [], [], compared[0].view
    )
    assert {Path("a-proxies.svg"), Path("a-proxy-tradeoff.svg")} <= set(result.save("a.svg"))

"""`evaluate --baseline`, and what `evaluate` returns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import PEOPLE, people

import fairbench
from fairbench.audit.regression import p_value, ratio_change, share_change

TABLE = {"label": "y", "favorable": 1, "sensitive": ["sex", "race"]}


class Column:
    """A model whose decision is one column of the table."""

    def __init__(self, name):
        self.feature_names_in_ = np.array([name], dtype=object)

    def predict(self, rows):
        return rows[self.feature_names_in_[0]].to_numpy().astype(int)


def applicants(*cells):
    """Each cell is (sex, race, rows, selected by the old model, selected by the new one)."""
    parts = [
        pd.DataFrame({"sex": sex, "race": race, "old": np.arange(rows) < old, "new": np.arange(rows) < new})
        for sex, race, rows, old, new in cells
    ]
    table = pd.concat(parts, ignore_index=True).astype({"old": int, "new": int})
    return table.assign(y=table.old)


def against(table, **keywords):
    result = fairbench.evaluate(Column("new"), table, baseline=Column("old"), **TABLE | keywords)
    return result, {verdict.name.removeprefix("no regression in "): verdict for verdict in result.verdicts}


def square(old, new, rows=1000):
    places = [(sex, race) for sex in "FM" for race in "AB"]
    return applicants(*((*place, rows, before, after) for place, before, after in zip(places, old, new, strict=True)))


def test_one_attribute_does_not_mask_another():
    result, verdicts = against(square([240, 560, 320, 680], [230, 510, 390, 690]))
    assert result["metrics"]["impact_ratio"] > result["baseline"]["metrics"]["impact_ratio"]
    assert verdicts["Impact ratio [sex]"].outcome == "FAIL" and not result.passed
    assert verdicts["Impact ratio [sex]"].detail.startswith(f"{800 / 1000:.4f} before, {740 / 1080:.4f} now")
    assert verdicts["Impact ratio [race]"].passed and "below four fifths" in verdicts["Impact ratio [race]"].caveats[0]


def test_a_model_does_not_regress_against_itself():
    result, verdicts = against(square([400, 450, 450, 500], [400, 450, 450, 500]))
    assert result.passed and list(verdicts) == ["ACC", "FTA", "Impact ratio [sex]", "Impact ratio [race]"]


@pytest.mark.parametrize(
    ("rows", "lost", "tolerance", "outcome", "warned"),
    [(1000, 60, None, "FAIL", False), (1000, 60, 0.02, "PASS", False), (40, 1, None, "PASS", True)],
)
def test_a_regression_needs_size_and_evidence(rows, lost, tolerance, outcome, warned):
    half = rows // 2
    verdict = against(square([half] * 4, [half - lost, half, half, half], rows), tolerance=tolerance)[1]["ACC"]
    assert verdict.outcome == outcome and any("could be chance" in text for text in verdict.caveats) == warned


def test_a_loss_among_people_who_are_left_out_is_inconclusive():
    cells = [("F", "A", 500, 250, 250), ("M", "B", 500, 250, 250), ("Unknown", "A", 200, 100, 40)]
    verdict = against(applicants(*cells))[1]["Impact ratio [sex]"]
    assert verdict.outcome == "INCONCLUSIVE" and "1.0000 before, 0.4000 now" in verdict.detail
    verdict = against(applicants(*cells[:2], ("X", "A", 20, 10, 6)))[1]["Impact ratio [sex]"]
    assert verdict.passed and "--min-group" in str(verdict)


def test_a_model_that_starts_to_read_an_attribute_regresses_in_fta():
    table = square([500] * 4, [500] * 4).assign(extra=np.arange(4000) % 10 == 9)

    def model(rows):
        return (rows.old | (rows.extra & (rows.sex == "M"))).astype(int)

    result = fairbench.evaluate(model, table, baseline=Column("old"), **TABLE | {"sensitive": "sex"})
    (verdict,) = [each for each in result.verdicts if each.name.endswith("FTA")]
    assert not verdict.passed and verdict.detail.startswith("1.0000 before, 0.9500 now")


def test_a_collapsed_model_never_passes():
    result, verdicts = against(square([300, 500, 300, 500], [1000] * 4))
    assert result["metrics"]["impact_ratio"] == 1 and not any(verdict.passed for verdict in verdicts.values())


def test_with_no_label_the_ratios_are_still_compared():
    table = square([500] * 4, [300, 300, 500, 500]).drop(columns="y")
    verdicts = against(table, label=None)[1]
    assert "ACC" not in verdicts and not verdicts["Impact ratio [sex]"].passed


def test_a_gate_may_name_the_baseline():
    result, _ = against(square([500] * 4, [460, 500, 500, 500]), gates="acc >= baseline.acc - 0.005")
    assert result.verdicts[0].detail.startswith("0.9900 is not >= 0.9950")


def test_the_bootstrap_agrees_with_resampling_rows():
    generator = np.random.default_rng(1)
    codes, old = generator.integers(0, 2, 600), generator.random(600) < 0.5
    new = np.where(generator.random(600) < 0.2, generator.random(600) < 0.4 + 0.15 * codes, old)
    draws = generator.integers(0, 600, (4000, 600))

    def ratios(selected):
        rates = [(selected[draws] * (codes[draws] == code)).sum(1) / (codes[draws] == code).sum(1) for code in (0, 1)]
        return np.min(rates, axis=0) / np.max(rates, axis=0)

    expected = [(ratios(new) >= ratios(old)).mean(), (new[draws].sum(1) >= old[draws].sum(1)).mean()]
    found = [ratio_change(old, new, [codes], None), share_change(old, new, np.ones(600, bool), None)]
    assert list(map(p_value, found)) == pytest.approx(expected, abs=0.025)
    assert any(0.05 < each < 0.95 for each in expected)


def test_two_models_with_different_test_rows_are_not_paired(cli):
    people().to_csv("people.csv", index=False)
    first, second = (
        run["model_file"] for run in fairbench.train("bl", "people.csv", **PEOPLE, model="lr", epochs=30, runs=2)
    )
    refused = cli("evaluate", first, "--baseline", second)
    assert refused.code == 2 and "--dataset" in refused.err
    same = cli("evaluate", first, "--baseline", first, "--junit", "checks.xml")
    assert same.code == 0 and Path("checks.xml").read_text().count("no regression") == 4
    for flags, cause in {
        ("--tolerance", 0.1): "only with --baseline",
        ("--baseline", "gone.onnx"): "--baseline: ",
    }.items():
        result = cli("evaluate", first, *flags)
        assert result.code == 2 and cause in result.err


def test_the_result_is_a_dictionary_that_presents_itself():
    result, _ = against(square([240, 560, 320, 680], [230, 510, 390, 690]), gates=["impact_ratio[sex] >= 0.8"])
    assert isinstance(result, dict) and json.loads(json.dumps(result))["verdicts"][0]["outcome"] == "FAIL"
    tables = result.group_tables
    assert list(tables) == ["sex", "race", "sex × race"]
    women = tables["sex"].set_index("group").loc["F"]
    assert (women.rows, women.selected, women.rate) == (2000, 740, 0.37)
    assert women.impact_ratio_low < women.impact_ratio == pytest.approx(740 / 1080)
    assert result.save("audit.html") == [Path("audit.html")] and "check" in Path("audit.html").read_text()
    result.save("audit.csv")
    assert pd.read_csv("audit.csv").set_index("metric").baseline["acc"] == 1


def test_group_tables_are_written_as_csv_and_names_stay_text(cli):
    table = applicants(("=1+1", "A", 100, 20, 20), ("M", "B", 100, 50, 50), ("Unknown", "B", 10, 5, 5))
    table.to_csv("hires.csv", index=False)
    flags = ["--predictions", "new", "--favorable", 1, "--dataset", "hires.csv", "--sensitive", "sex"]
    assert cli("evaluate", *flags, "--groups", "groups.csv").code == 0
    found = pd.read_csv("groups.csv")
    assert found[["group", "status", "rows", "impact_ratio"]].values.tolist() == [
        ["'=1+1", "counted", 100, 0.4],
        ["M", "counted", 100, 1.0],
        ["Unknown", "unknown", 10, 1.0],
    ]
    assert cli("evaluate", *flags, "--groups", "hires.csv").code == 2 and len(pd.read_csv("hires.csv")) == 210

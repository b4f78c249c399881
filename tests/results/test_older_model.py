"""`evaluate --baseline`, and what `evaluate` returns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import PEOPLE, people
from results import baseline_worlds as worlds

import fairbench
from fairbench.audit.regression import Pairing
from fairbench.data.grouping import Grouping

TABLE = {"label": "y", "favorable": 1, "sensitive": ["sex", "race"]}
ERRORS = "error rates (EOD, AVOD)"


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
    assert result.passed and list(verdicts) == [
        "ACC",
        "FTA",
        "Impact ratio [sex]",
        "Impact ratio [race]",
        ERRORS,
        "intersections",
    ]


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
    assert (
        verdict.outcome == "INCONCLUSIVE" and "from 50.0% to 20.0%" in verdict.detail and "--missing" in verdict.detail
    )
    verdict = against(applicants(*cells[:2], ("X", "A", 20, 10, 6)))[1]["Impact ratio [sex]"]
    assert verdict.outcome == "INCONCLUSIVE" and "--min-group" in str(verdict)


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


def by_race(*cells, **keywords):
    """The verdict on the ratio of groups that each give (rows, selected before, selected now)."""
    table = applicants(*(("F", name, *cell) for name, cell in zip("ABC", cells, strict=False)))
    return against(table, sensitive="race", **keywords)[1]["Impact ratio [race]"]


def test_the_worst_group_does_not_hide_a_loss_in_another():
    verdict = by_race((1000, 800, 800), (1000, 700, 600), (100, 40, 42))
    assert verdict.outcome == "FAIL" and verdict.detail.startswith("though the lowest ratio went from 0.5000 to 0.5250")
    assert "'B' lost ground in selection rate, from 70.0% to 60.0%" in verdict.detail


def test_nor_does_a_small_group_that_leads_by_luck():
    assert by_race((30, 21, 17), (5000, 2750, 2750), (1000, 500, 420)).outcome == "FAIL"


def test_a_small_group_is_compared_unless_a_minimum_is_stated():
    cells = (1000, 600, 600), (1000, 600, 600), (25, 15, 1)
    assert (by_race(*cells).outcome, by_race(*cells, min_group=30).outcome) == ("FAIL", "PASS")


@pytest.mark.parametrize(
    ("after", "outcome"),
    [
        ((480, 400, 320), "PASS"),  # all by a factor
        ((550, 450, 350), "PASS"),  # all by points
        ((545, 444, 348), "PASS"),  # all in odds
        ((600, 600, 400), "PASS"),  # the middle group catches up, and so leaves the last further behind it
        ((500, 500, 400), "PASS"),  # the leader comes down
        ((600, 750, 400), "FAIL"),  # the middle group overtakes
        ((660, 500, 400), "FAIL"),  # only the leader gains
        ((300, 200, 100), "FAIL"),  # all by points, but the ratio is halved
    ],
)
def test_only_a_wider_gap_is_a_regression(after, outcome):
    before, after = (
        np.concatenate([np.arange(10_000) < 10 * each for each in rates]) for rates in ((600, 500, 400), after)
    )
    groups = Grouping("race", tuple("ABC"), np.repeat(np.arange(3), 10_000))
    assert Pairing(before, after, None, 0.005).in_selection(groups).outcome(0.05) == outcome


def test_a_gain_for_a_group_that_lagged_is_no_regression_in_error_rates():
    verdicts = against(square([300, 300, 500, 500], [480, 480, 500, 500]))[1]
    assert [name for name, verdict in verdicts.items() if not verdict.passed] == ["ACC"]


def test_the_wrong_people_at_the_same_rate_are_a_regression_in_error_rates():
    table = square([500] * 4, [500] * 4)
    table.loc[table.sex == "F", "new"] = np.roll(table.new[table.sex == "F"], 100)
    verdicts = against(table)[1]
    assert verdicts["Impact ratio [sex]"].passed and verdicts[ERRORS].outcome == "FAIL"


def test_losses_that_offset_in_each_attribute_show_in_the_intersections():
    verdicts = against(square([500] * 4, [400, 600, 600, 400]).drop(columns="y"), label=None)[1]
    assert [name for name, verdict in verdicts.items() if not verdict.passed] == ["intersections"]


def test_outcomes_for_the_approved_alone_leave_the_error_rates_out():
    table = square([500] * 4, [500] * 4)
    result, verdicts = against(table.assign(y=np.where(table.old, table.index % 4 > 0, np.nan)))
    assert result.passed and ERRORS not in verdicts and "were not compared" in str(verdicts["Impact ratio [sex]"])


def test_a_large_fall_to_under_four_fifths_is_inconclusive_until_more_rows_settle_it():
    verdict = by_race((850, 255, 255), (150, 41, 34))
    assert verdict.outcome == "INCONCLUSIVE" and verdict.detail.startswith("0.9111 before, 0.7556 now")
    times = int(verdict.detail.split("About ")[1].split()[0].replace(",", "")) // 1000 + 1
    assert by_race((850 * times, 255 * times, 255 * times), (150 * times, 41 * times, 34 * times)).outcome == "FAIL"


def test_one_persons_repeated_rows_add_no_evidence():
    table = applicants(("F", "A", 100, 50, 46), ("M", "A", 100, 60, 60))
    table = table.loc[table.index.repeat(12)].reset_index(names="person")
    found = [against(table, sensitive="sex", **more)[1]["Impact ratio [sex]"] for more in ({}, {"split_by": "person"})]
    assert [verdict.outcome for verdict in found] == ["FAIL", "INCONCLUSIVE"]


@pytest.mark.parametrize("leader_moves", [False, True])
def test_the_standard_errors_agree_with_resampling_rows(leader_moves):
    generator = np.random.default_rng(1)
    codes, old = generator.integers(0, 2, 2000), generator.random(2000)
    old = old < 0.3 + 0.3 * codes
    new = np.where(generator.random(2000) < 0.3, generator.random(2000) < 0.1 + 0.4 * codes, old)
    new = new if leader_moves else np.where(codes, old, new)
    weights, draws = generator.lognormal(0, 0.5, 2000), generator.integers(0, 2000, (1000, 2000))

    def rate(selected, rows):
        return (selected * weights * rows)[draws].sum(1) / (weights * rows)[draws].sum(1)

    def errors(before, after):
        return np.mean(before - after) / np.std(before - after)

    rates = np.array([[rate(selected, codes == code) for code in (0, 1)] for selected in (old, new)])
    ratios, refusals = rates[:, 0] / rates[:, 1], (1 - rates[:, 0]) / (1 - rates[:, 1])
    expected = errors(*ratios)
    if leader_moves:
        expected = max(min(expected, -errors(*refusals)), errors(ratios[0] - 0.05, ratios[1]))
    pairing = Pairing(old, new, weights, 0)
    # The test takes a group to be as noisy by the row as the leader, so it can be less sure than resampling is.
    assert 0.7 < pairing.in_selection(Grouping("", ("A", "B"), codes)).errors / expected < 1.1
    assert pairing.overall(codes >= 0).errors == pytest.approx(errors(rate(old, 1), rate(new, 1)), rel=0.1)


@pytest.mark.parametrize("title", ["Two groups, 100 rows", "Eight groups, 300 rows", "Weights, 3,000 rows"])
def test_an_equally_fair_model_seldom_fails(title):
    assert np.mean([fails for fails, _ in worlds.shares(worlds.WORLDS[title], worlds.HARMLESS, 15).values()]) <= 0.06


def test_a_thousand_rows_stop_a_true_fall_and_let_an_equally_fair_model_pass():
    changes = {"same": worlds.Change(0.91, 0.91), "fall": worlds.Change(0.91, 0.76)}
    found = worlds.shares(worlds.World(1000), changes, 150)
    assert found["same"][1] <= 0.06 and found["fall"][1] >= 0.85


def test_the_simulation_judges_as_the_command_does():
    generator, seen = np.random.default_rng(0), set()
    for rows in (150, 200, 250, 300, 1200):
        table, change = worlds.Table(worlds.World(rows, crossed=True), generator), worlds.Change(0.91, 0.7)
        columns = dict(zip(["old", "new", "y"], np.array(table.decided(change), int), strict=True))
        verdicts = against(pd.DataFrame(columns | {"sex": table.group, "race": table.other}))[1]
        assert [each.outcome for name, each in verdicts.items() if name != "FTA"] == table.outcomes(change)
        seen.update(table.outcomes(change))
    assert seen == {"PASS", "FAIL", "INCONCLUSIVE"}


def test_a_proxy_that_costs_black_applicants_their_approvals_is_a_regression(shared):
    folder = shared / "cases/hmda"
    table = {"label": "approved", "favorable": 1, "sensitive": "race", "threshold": "0=0.3"}
    rows = pd.read_csv(folder / "audit.csv.gz", nrows=4000)
    result = fairbench.evaluate(folder / "zone.json", rows, baseline=folder / "xgb.json", **table)
    assert [each.outcome for each in result.verdicts if "'Black' lost ground" in each.detail] == ["FAIL", "FAIL"]


def test_two_models_with_different_test_rows_are_not_paired(cli):
    people().to_csv("people.csv", index=False)
    first, second = (
        run["model_file"] for run in fairbench.train("bl", "people.csv", **PEOPLE, model="lr", epochs=30, runs=2)
    )
    refused = cli("evaluate", first, "--baseline", second)
    assert refused.code == 2 and "--dataset" in refused.err
    same = cli("evaluate", first, "--baseline", first, "--junit", "checks.xml")
    assert same.code == 0 and Path("checks.xml").read_text().count("no regression") == 6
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

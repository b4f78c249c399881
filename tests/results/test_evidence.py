"""One audit's verdict needs evidence, and no guess decides it."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from sklearn.metrics import precision_score, recall_score

import fairbench

GATE = "impact_ratio >= 0.8"


def counted(column="hired", values=(1, 0), **groups):
    """Each group is (selected, rows)."""
    rows = [(name, values[index >= selected]) for name, (selected, size) in groups.items() for index in range(size)]
    return pd.DataFrame(rows, columns=["sex", column])


def verdict(table, gate=GATE, model=None, **flags):
    flags = ({} if model or "scores" in flags else {"predictions": "hired"}) | {"sensitive": "sex"} | flags
    return fairbench.evaluate(model, table, gates=gate, **flags).verdicts[0]


@pytest.mark.parametrize(
    ("women", "men", "outcome"),
    [
        ((1, 2), (1, 2), "INCONCLUSIVE"),
        ((2, 200), (2, 200), "INCONCLUSIVE"),
        ((40, 100), (52, 100), "INCONCLUSIVE"),
        ((400, 1000), (520, 1000), "FAIL"),
        ((420, 1000), (520, 1000), "PASS"),
    ],
)
def test_an_estimate_alone_decides_only_under_a_margin_of_one(women, men, outcome):
    table, met = counted(F=women, M=men), women[0] / women[1] >= 0.8 * men[0] / men[1]
    assert verdict(table).outcome == outcome
    assert verdict(table, margin=1).outcome == ("PASS" if met else "FAIL")


@pytest.mark.parametrize(("women", "then"), [((22, 50), "PASS"), ((19, 50), "FAIL")])
def test_the_rows_that_it_asks_for_do_settle_it(women, then):
    table = counted(F=women, M=(25, 50))
    wanted = int(re.search(r"About ([\d,]+) rows would settle it", verdict(table).detail)[1].replace(",", ""))
    assert verdict(pd.concat([table] * -(-int(1.15 * wanted) // 100))).outcome == then
    assert verdict(pd.concat([table] * max(1, wanted // 200))).inconclusive


def test_the_bound_is_one_sided_and_the_margin_is_the_user_s():
    table = counted(F=(210, 500), M=(250, 500))
    bound = 0.84 * np.exp(-1.645 * np.sqrt(0.58 / 210 + 0.5 / 250))  # Katz's
    assert verdict(table, margin=0.8 - bound + 0.003).passed
    assert verdict(table, margin=0.8 - bound - 0.003).inconclusive
    assert verdict(table, "100 * impact_ratio >= 80", margin=0.8 - bound - 0.003).inconclusive
    for flags in ({"margin": 2, "gates": GATE}, {"margin": float("nan"), "gates": GATE}, {"margin": 0.1}):
        with pytest.raises(fairbench.InputError, match="--margin"):
            fairbench.evaluate(None, table, predictions="hired", sensitive="sex", **flags)


def test_a_slight_real_gap_and_a_wide_chance_one_do_not_add_up_to_a_failure():
    assert verdict(counted(A=(5000, 10_000), B=(4700, 10_000), C=(14, 40))).inconclusive


def test_a_small_group_that_could_be_harmed_blocks_a_pass_until_the_minimum_is_stated():
    table = counted(F=(250, 500), M=(260, 500), X=(5, 10))
    assert verdict(table).inconclusive and "--min-group" in verdict(table).detail
    assert verdict(table, min_group=30).passed


def test_a_figure_that_is_no_gap_fails_on_its_estimate_and_passes_on_its_bound():
    table = counted(F=(10, 20), M=(10, 20)).assign(repaid=lambda table: table.hired.mask(table.index % 10 == 0, 0))
    outcomes = [verdict(table, f"acc >= {limit}", label="repaid").outcome for limit in (0.96, 0.94, 0.85)]
    assert outcomes == ["FAIL", "INCONCLUSIVE", "PASS"]


@pytest.mark.parametrize("name", ["y", "Ausfall", "target"])
def test_a_guessed_outcome_decides_neither_a_pass_nor_a_failure(name):
    for table, stated in (
        (counted(name, F=(900, 1000), M=(810, 1000)), 1),
        (counted(name, F=(100, 1000), M=(190, 1000)), 0),
    ):
        found = verdict(table, predictions=name)
        assert found.inconclusive and "--favorable" in found.detail
        assert [verdict(table, predictions=name, favorable=each).outcome for each in (stated, 1 - stated)] == [
            "PASS",
            "FAIL",
        ]
    assert verdict(counted(name, F=(500, 1000), M=(510, 1000)), predictions=name).passed


def test_a_good_name_settles_only_yes_and_no():
    groups = {"F": (900, 1000), "M": (810, 1000)}
    assert verdict(counted("qualified", ("yes", "no"), **groups), predictions="qualified").passed
    assert verdict(counted("qualified", ("Unqualified", "Qualified"), **groups), predictions="qualified").inconclusive


def test_several_outcomes_need_the_good_one_named():
    women, men = (
        ["hire"] * hired + ["reject"] * rejected + ["wait"] * 100 for hired, rejected in ((20, 880), (80, 820))
    )
    table = pd.DataFrame({"sex": ["F"] * 1000 + ["M"] * 1000, "result": women + men})
    assert "--favorable" in verdict(table, predictions="result").detail
    assert verdict(table, predictions="result").inconclusive
    assert "0.2500 is not" in verdict(table, predictions="result", favorable="hire").detail


def test_a_score_s_direction_is_a_guess_until_a_flag_or_the_labels_settle_it():
    table = counted("risk", (0.9, 0.1), F=(900, 1000), M=(810, 1000))
    flags = {"scores": "risk", "threshold": 0.5}
    assert verdict(table, **flags).inconclusive and "--lower-is-better" in verdict(table, **flags).detail
    assert [verdict(table, **flags, lower_is_better=each).outcome for each in (False, True)] == ["PASS", "FAIL"]
    assert verdict(table.assign(repaid=(table.risk > 0.5) * 1), **flags, label="repaid").passed
    assert verdict(table.assign(repaid=(table.risk < 0.5) * 1), **flags, label="repaid").inconclusive


def test_swapped_classes_and_a_threshold_s_outcome_are_guesses():
    table = counted("x", F=(900, 1000), M=(810, 1000))

    def model(rows):
        return 0.1 + 0.8 * rows.x

    swapped = table.assign(result=np.where(table.x == 1, "denied", "granted"))
    assert verdict(swapped, model=model, label="result").inconclusive
    assert verdict(swapped, model=model, label="result", classes="granted,denied").outcome == "FAIL"
    assert verdict(table.assign(y=table.x), model=model, label="y", threshold=0.3).inconclusive


def test_a_saved_model_s_guessed_outcome_stays_a_guess():
    table = counted("x", F=(1800, 2000), M=(1620, 2000)).assign(y=lambda table: table.x)
    table.to_csv("table.csv", index=False)
    (record,) = fairbench.train("unaware", "table.csv", label="y", sensitive="sex", model="gbdt", jobs=1)
    for dataset in (None, table):
        assert verdict(dataset, model=record["model_file"]).inconclusive
        assert verdict(dataset, model=record["model_file"], favorable=1).passed
        assert verdict(dataset, "acc >= 0.9", record["model_file"]).passed == (dataset is None)  # its training rows


def test_one_hot_columns_do_not_pass_as_separate_attributes():
    table = counted(A=(250, 500), B=(250, 500), C=(250, 500))
    table, flags = pd.get_dummies(table, columns=["sex"], dtype=int), {"model": lambda rows: rows.hired, "favorable": 1}
    assert verdict(table, sensitive="sex_A,sex_B", **flags).inconclusive
    assert verdict(table, one_hot="sex=sex_*", **flags).passed


def test_an_ignored_weight_is_a_guess():
    table = counted(F=(500, 1000), M=(500, 1000))
    table["sample_weight"] = np.where((table.sex == "F") & (table.hired == 0), 3, 1)
    assert verdict(table).inconclusive and "--weights" in verdict(table).detail
    assert verdict(table, weights="sample_weight").outcome == "FAIL" and verdict(table, keep="sample_weight").passed
    assert verdict(table.assign(sample_weight=1 + table.index % 2)).passed


def test_a_repeated_person_is_one_person():
    people = counted(F=(18, 40), M=(20, 40)).assign(customer_id=range(80))
    table = pd.concat([people] * 12, ignore_index=True)
    assert verdict(table).inconclusive and "--split-by" in verdict(table).detail
    assert verdict(table, keep="customer_id").passed
    once, repeated = (
        fairbench.evaluate(None, each, predictions="hired", sensitive="sex", split_by="customer_id")
        for each in (people, table)
    )
    assert repeated["intervals"]["impact_ratio"] == pytest.approx(once["intervals"]["impact_ratio"])
    # Those who share a branch are not one person, and a person's independent rows are all evidence.
    assert verdict(table.assign(customer_id=table.index % 31)).passed
    shuffled = table.assign(hired=table.groupby("sex").hired.transform(np.random.default_rng(0).permutation))
    assert verdict(shuffled, split_by="customer_id").passed


def test_an_intersection_that_is_surely_harmed_blocks_a_gate_that_names_no_attribute():
    table = pd.concat(
        [
            counted(F=(0, 60), M=(450, 600)).assign(race="Black"),
            counted(F=(1500, 2000), M=(1400, 2000)).assign(race="White"),
        ]
    )
    found = verdict(table, sensitive="sex,race")
    assert found.inconclusive and "impact_ratio[sex, race] is 0.000" in found.detail
    assert verdict(table, "impact_ratio[race] >= 0.8", sensitive="sex,race").passed
    assert verdict(table, "impact_ratio[race=black, sex=F] >= 0.8", sensitive="sex,race").outcome == "FAIL"


@pytest.mark.parametrize("oldest", [40, 62])
def test_an_age_is_also_cut_where_the_law_cuts_it(oldest):
    ages = np.tile(np.arange(oldest - 40, oldest + 3) if oldest == 62 else np.arange(18, 43), 60)
    place = np.arange(len(ages)) // len(set(ages)) / 60
    table = pd.DataFrame({"age": ages, "hired": (place < np.where(ages >= oldest, 0.33, 0.5)) * 1})
    found, old = verdict(table, sensitive="age"), table.age >= oldest
    assert found.outcome == "FAIL" and f"{table.hired[old].mean() / table.hired[~old].mean():.4f}" in found.detail
    assert f"p = {fisher_exact(pd.crosstab(old, table.hired)).pvalue:.2g}" in found.detail
    assert verdict(table.assign(hired=(place < 0.5) * 1), sensitive="age").passed


def test_a_gate_that_a_blind_model_cannot_fail_does_not_cover_for_its_ratio():
    from sklearn.tree import DecisionTreeClassifier

    def outcomes(women, *gates):
        table = counted("x", F=(women, 400), M=(200, 400)).assign(repaid=lambda table: table.x)
        model = DecisionTreeClassifier().fit(table[["x"]], table.repaid)
        result = fairbench.evaluate(model, table, label="repaid", sensitive="sex", gates=["fta >= 0.99", *gates])
        return [each.outcome for each in result.verdicts]

    assert outcomes(2) == ["INCONCLUSIVE"] and outcomes(200) == ["PASS"] and outcomes(2, GATE) == ["PASS", "FAIL"]


def test_error_rates_do_not_pass_where_hardly_any_of_the_refused_have_an_outcome():
    table = counted(F=(2000, 4000), M=(2000, 4000)).assign(repaid=lambda table: (table.index % 7 > 0) * 1.0)
    sparse = table.assign(repaid=table.repaid.mask((table.hired == 0) & (table.index % 33 > 0)))
    assert verdict(table, "eod <= 0.05", label="repaid").passed
    assert verdict(sparse, "eod <= 0.05", label="repaid").inconclusive and verdict(sparse, label="repaid").passed


def test_unknown_rows_that_do_better_are_a_doubt_too():
    table = counted(F=(500, 1000), M=(500, 1000), Unknown=(270, 300))
    assert verdict(table).inconclusive and verdict(table, missing="Unknown").passed


@pytest.mark.parametrize("seed", range(3))
def test_ratios_of_error_rates_and_of_one_group_equal_a_count_by_hand(seed):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"sex": generator.choice(["A", "B, other", "C"], 1500), "repaid": generator.integers(2, size=1500)}
    )
    table["hired"] = (generator.random(1500) < 0.3 + 0.3 * table.repaid + 0.1 * (table.sex == "C")) * 1
    rates = table.groupby("sex")[["repaid", "hired"]].apply(
        lambda rows: pd.Series(
            {
                "impact_ratio": rows.hired.mean(),
                "tpr_ratio": recall_score(rows.repaid, rows.hired),
                "fpr_ratio": rows.hired[rows.repaid == 0].mean(),
                "precision_ratio": precision_score(rows.repaid, rows.hired),
            }
        )
    )
    ratios = (rates / rates.max()).assign(reference_ratio=rates.impact_ratio / rates.impact_ratio["A"])
    expected = {f"{name}[sex={group}]": ratios[name][group] for name in ratios for group in ratios.index}
    expected |= ratios.min().to_dict()
    gates = [f"{name} == {value:.14f}" for name, value in expected.items()]
    flags = {"predictions": "hired", "label": "repaid", "sensitive": "sex", "reference": "sex=A", "margin": 1}
    assert [
        each.name for each in fairbench.evaluate(None, table, gates=gates, **flags).verdicts if not each.passed
    ] == []


@pytest.mark.parametrize(
    ("gate", "cause"), [("impact_ratio[sex=Q]", "Choose from: F, M"), ("spd[sex=F]", "only a ratio")]
)
def test_a_gate_on_a_group_that_has_no_such_figure_is_refused(gate, cause):
    with pytest.raises(fairbench.InputError, match=cause):
        verdict(counted(F=(50, 100), M=(50, 100)), f"{gate} >= 0.8")


@pytest.mark.parametrize(
    ("file", "flags", "outcome", "said"),
    [
        ("risk-score", {"scores": "risk_score", "threshold": 0.5}, "INCONCLUSIVE", "0.6670"),
        (
            "target-is-default",
            {"predictions": "pred", "label": "target", "gate": "eod <= 0.05"},
            "INCONCLUSIVE",
            "--fav",
        ),
        ("three-outcomes", {"predictions": "decision"}, "INCONCLUSIVE", "--favorable"),
        ("three-outcomes", {"predictions": "decision", "favorable": "hire"}, "FAIL", "0.2500"),
        ("no-black-woman-hired", {"sensitive": "sex,race"}, "INCONCLUSIVE", "0.000"),
        ("over-62", {"sensitive": "age"}, "FAIL", "p = 0.0015"),
    ],
)
def test_the_reference_cases(shared, file, flags, outcome, said):
    found = verdict(shared / "cases" / "verdicts" / f"{file}.csv", **flags)
    assert found.outcome == outcome and said in found.detail


def test_a_verdict_names_the_group_that_decides_it():
    assert "for 'C' (40 rows)" in verdict(counted(A=(500, 1000), B=(440, 1000), C=(19, 40))).detail
    assert "for 'B' (1,000 rows)" in verdict(counted(A=(500, 1000), B=(300, 1000), C=(19, 40))).detail


def test_one_group_s_gate_does_not_pass_over_rows_that_were_left_out():
    table = counted(M=(500, 1000), F=(150, 1000))
    undecided = table.assign(hired=table.hired.mask(table.index >= 1300))
    unknown = counted(M=(500, 1000), F=(150, 300), Unknown=(0, 700))
    for each in (undecided, unknown):
        assert verdict(each, "impact_ratio[sex=F] >= 0.8").inconclusive
    assert verdict(unknown, "impact_ratio[sex=F] >= 0.8", missing="Unknown").passed


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ("impact_ratio[sex=F, sex=M] >= 0.8", "two groups"),
        ("reference_ratio <= 1.25", "never over 1"),
        ("impact_ratio[sex=F] <= 1.25", "never over 1"),
    ],
)
def test_a_gate_that_would_pass_unjudged_is_refused(gate, cause):
    with pytest.raises(fairbench.InputError, match=cause):
        verdict(counted(F=(100, 1000), M=(500, 1000)), gate, reference="sex=F")


def test_error_rates_do_not_pass_over_one_group_that_they_cannot_measure():
    table = counted(M=(4000, 8000), F=(280, 2000)).assign(repaid=lambda table: (table.index % 7 > 0) * 1.0)
    hidden = (table.sex == "F") & (table.hired == 0) & (table.index % 6 > 0)
    found = verdict(table.assign(repaid=table.repaid.mask(hidden)), "tpr_ratio >= 0.8", label="repaid")
    assert found.inconclusive and "those in 'F'" in found.detail
    table = counted(A=(500, 1000), B=(500, 1000), C=(0, 1000)).assign(repaid=lambda table: (table.index % 7 > 0) * 1)
    assert verdict(table, "precision_ratio >= 0.8", label="repaid").inconclusive


def test_a_rare_outcome_is_judged_by_its_ratio_but_not_by_its_gap():
    table = counted(F=(320, 40_000), M=(320, 40_000))
    assert verdict(table).passed and "collapsed" in verdict(table, "spd <= 0.05").detail
    assert verdict(counted(F=(160, 40_000), M=(320, 40_000))).outcome == "FAIL"
    assert "collapsed" in verdict(counted(F=(39_900, 40_000), M=(39_950, 40_000))).detail


def test_counts_of_the_rejected_and_counts_under_another_name_are_noticed():
    table = pd.DataFrame({"sex": ["F", "M"], "n": 2000, "rejected": [1900, 1600]})
    with pytest.raises(fairbench.InputError, match="sounds like the bad one"):
        fairbench.evaluate(None, table, counts="n", selected="rejected", sensitive="sex")
    cells = pd.MultiIndex.from_product([range(120), ["F", "M"], (0, 1)], names=["branch", "sex", "hired"]).to_frame(
        index=False
    )
    cells["total"] = np.where((cells.sex == "F") & (cells.hired == 1), 2, 10)
    assert verdict(cells).inconclusive and "--counts" in verdict(cells).detail


def test_a_function_that_no_longer_reads_an_attribute_can_be_set_against_one_that_did():
    table = counted("x", F=(200, 400), M=(200, 400))
    old, new = (lambda rows: rows.x * (rows.sex == "M")), (lambda rows: rows.x)
    assert fairbench.evaluate(new, table, sensitive="sex", favorable=1, drop="sex", baseline=old).passed

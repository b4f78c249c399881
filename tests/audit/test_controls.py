"""--legitimate as controls: against statsmodels, against known worlds, and where it could falsely reassure."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import fairbench
from fairbench.audit.adjusting import Adjustment, Compared
from fairbench.audit.matched_pairs import matched_pairs
from fairbench.data.strata import strata_of
from fairbench.opening.any_model import open_case
from tests.examples import BERKELEY

GATE = "adjusted_gap <= 0.03"


def loans(rows=3_000, effect=0.0, shift=-0.8, seed=0, shape=lambda credit: credit):
    """Women have lower credit by `shift`, and lower log-odds at equal credit by `effect`."""
    generator = np.random.default_rng(seed)
    woman = generator.random(rows) < 0.4
    table = pd.DataFrame({"sex": np.where(woman, "F", "M"), "credit": generator.normal(shift * woman)})
    table["product"] = generator.choice(["car", "home", "card"], rows)
    table["chance"] = expit(0.4 + shape(table.credit) + 0.5 * (table["product"] == "car") + effect * woman)
    return table.assign(approved=(generator.random(rows) < table.pop("chance")).astype(int))


def audit(table, controls="credit,product", gates=GATE, **more):
    more = {"sensitive": "sex", "reference": "sex=M", "predictions": "approved"} | more
    return fairbench.evaluate(dataset=table, legitimate=controls.split(","), gates=gates, **more)


def outcomes(result):
    return [verdict.outcome for verdict in result.verdicts]


def codes(result):
    return {scope["code"] for scope in result["caveats"].values()}


def average_gap(fit, table, attribute, group, reference, weights=None):
    gaps = fit.predict(table.assign(**{attribute: group})) - fit.predict(table.assign(**{attribute: reference}))
    return np.average(gaps, weights=weights)


def assert_odds(entry, fit, term):
    assert entry["odds_ratio"] == pytest.approx(np.exp(fit.params[term]), rel=1e-5)
    assert entry["intervals"]["odds_ratio"] == pytest.approx(np.exp(fit.conf_int().loc[term]).tolist(), rel=2e-4)


def test_berkeley_equals_statsmodels_and_the_raw_gap_stands_beside_it():
    counts = pd.DataFrame(
        [(dept, sex, *each[at : at + 2]) for dept, each in BERKELEY.items() for sex, at in (("M", 0), ("F", 2))],
        columns=["dept", "sex", "applied", "admitted"],
    )
    result = fairbench.evaluate(
        dataset=counts, counts="applied", selected="admitted", sensitive="sex", legitimate="dept"
    )
    people = counts.loc[counts.index.repeat(counts.applied)]
    people["admitted"] = (people.groupby(level=0).cumcount() < people.admitted).astype(int)
    people["woman"] = (people.sex == "F").astype(int)
    fit = smf.logit("admitted ~ woman + dept", people).fit(disp=0)
    effects = fit.get_margeff(dummy=True).summary_frame().loc["woman"]
    (entry,) = result["adjusted"]
    assert (entry["attribute"], entry["group"], entry["reference"]) == ("sex", "F", "M")
    assert_odds(entry, fit, "woman")
    assert entry["p_value"] == pytest.approx(fit.pvalues["woman"], rel=1e-4)
    assert [entry["gap"], *entry["intervals"]["gap"]] == pytest.approx(effects.iloc[[0, 4, 5]].tolist(), abs=1e-6)
    assert_odds(entry["raw"], smf.logit("admitted ~ woman", people).fit(disp=0), "woman")
    assert entry["raw"]["gap"] == pytest.approx(557 / 1835 - 1198 / 2691)
    assert entry["parts"] == {"dept": pytest.approx(entry["raw"]["gap"] - entry["gap"])}
    assert result["metrics"]["adjusted_gap"] == entry["gap"] > 0
    assert (
        f"{100 * entry['gap']:.1f} points above that of “M”; with nothing held equal, 14.2 points below"
        in result.report("markdown")
    )


@pytest.mark.filterwarnings("ignore:Maximum Likelihood")  # one kind of missing value always has the same outcome
def test_mortgages_equal_statsmodels(shared):
    path, numbers = shared / "cases/hmda/audit.csv.gz", ["income", "dti", "ltv", "loan_amount"]
    result = audit(path, ",".join([*numbers, "purpose"]), sensitive="race", reference="race=White")
    table = pd.read_csv(path).query("race != 'Not provided'")
    blanks = {f"no_{name}": table[name].isna() for name in numbers if table[name].hasnans}
    table = table.assign(**blanks, **{name: (table[name] / table[name].std()).fillna(0) for name in numbers})
    race = "C(race, Treatment('White'))"
    fit = smf.logit(f"approved ~ {' + '.join([race, 'purpose', *numbers, *blanks])}", table).fit(disp=0)
    assert len(result["adjusted"]) == 4 and blanks and outcomes(result) == ["FAIL"]
    for entry in result["adjusted"]:
        assert_odds(entry, fit, f"{race}[T.{entry['group']}]")
        assert entry["gap"] == pytest.approx(average_gap(fit, table, "race", entry["group"], "White"), abs=1e-6)


def test_missing_values_dates_and_strata_equal_statsmodels():
    table, generator = loans(effect=-0.4), np.random.default_rng(1)
    table["branch"], table["days"] = generator.integers(30, size=len(table)), generator.integers(900, size=len(table))
    table["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.days, "D")
    table.loc[generator.random(len(table)) < 0.1 + 0.1 * table.approved, "credit"] = np.nan
    table.loc[:200, "product"] = None
    (entry,) = audit(table, "credit,product,opened", within="branch")["adjusted"]
    table = table.assign(blank=table.credit.isna()).fillna({"credit": 0, "product": "none"})
    fit = smf.logit("approved ~ I(sex == 'F') + credit + blank + product + days + C(branch)", table).fit(disp=0)
    assert_odds(entry, fit, "I(sex == 'F')[T.True]")
    assert entry["gap"] == pytest.approx(average_gap(fit, table, "sex", "F", "M"), abs=1e-7)
    assert list(entry["parts"]) == ["credit", "product", "opened", "branch"]
    assert sum(entry["parts"].values()) + entry["gap"] == pytest.approx(entry["raw"]["gap"])
    assert entry["parts"]["credit"] < -0.1 and all(abs(entry["parts"][name]) < 0.02 for name in ("product", "opened"))


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_weights_move_the_gap_and_add_no_certainty():
    table = loans(effect=-0.4).assign(w=lambda each: np.where(each.credit > 0, 1.0, 4.0))
    (entry,), (scaled,) = (audit(each, weights="w")["adjusted"] for each in (table, table.assign(w=table.w * 1e3)))
    formula = "approved ~ I(sex == 'F') + credit + product"
    fit = smf.glm(formula, table, family=sm.families.Binomial(), var_weights=table.w).fit(cov_type="HC0")
    assert_odds(entry, fit, "I(sex == 'F')[T.True]")
    assert entry["gap"] == pytest.approx(average_gap(fit, table, "sex", "F", "M", table.w), abs=1e-7)
    assert scaled["intervals"]["gap"] == pytest.approx(entry["intervals"]["gap"])


def test_a_person_who_is_repeated_is_no_more_evidence():
    table = loans(600).rename_axis("person").reset_index()
    once, often = audit(table, drop="person"), audit(pd.concat([table] * 8, ignore_index=True), split_by="person")
    assert often["adjusted"][0]["intervals"]["gap"] == pytest.approx(once["adjusted"][0]["intervals"]["gap"], abs=0.004)


def test_scores_and_models_give_the_gap_of_their_decisions():
    table = loans(1_000).assign(noise=np.random.default_rng(2).normal(size=1_000))

    def model(rows):
        return expit(rows.credit + rows.noise - 0.5 * (rows.sex == "F"))

    flags = {"sensitive": "sex", "legitimate": "credit"}
    by_model = fairbench.evaluate(model, table, label="approved", threshold=0.3, **flags)
    scored = table.assign(score=model(table))
    by_scores = fairbench.evaluate(dataset=scored, scores="score", threshold=0.3, **flags)
    plain = audit(table.assign(approved=(scored.score >= 0.3).astype(int)), "credit")
    gaps = [each["adjusted"][0]["gap"] for each in (by_model, by_scores, plain)]
    assert gaps[0] == gaps[1] == gaps[2] < -0.05


@pytest.mark.parametrize("world", ["plain", "weighted", "repeated", "strata"])
def test_intervals_cover_the_truth(world):
    table, generator = loans(600), np.random.default_rng(3)
    if world == "repeated":
        table = pd.concat([table.rename_axis("person").reset_index()] * 2, ignore_index=True)
    table["w"], table["branch"] = generator.uniform(0.3, 3, len(table)), np.arange(len(table)) % 12
    flags = {"weighted": {"weights": "w"}, "repeated": {"split_by": "person"}, "strata": {"within": "branch"}}
    keywords = {"predictions": "approved", "sensitive": "sex", "legitimate": "credit", "reference": "sex=M"}
    case = open_case(None, table, keywords | flags.get(world, {}))
    margins, strata = 0.4 + table.credit.to_numpy(), strata_of(case.dataset)
    truths = np.average(expit(margins - 0.5) - expit(margins), weights=case.dataset.weights), np.exp(-0.5)
    chances, covered = expit(margins - 0.5 * (table.sex == "F").to_numpy()), []
    for _ in range(700):
        drawn = np.resize(generator.random(600), len(table)) < chances
        again = replace(case, subject=replace(case.subject, own=drawn.astype(int)))
        found = Adjustment(Compared(again, again.dataset.groupings), strata).gap(0)["intervals"]
        covered.append([low <= truth <= high for truth, (low, high) in zip(truths, found.values(), strict=True)])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


def test_a_gate_needs_an_estimate_and_evidence():
    explained = audit(loans(12_000), gates=[GATE, "impact_ratio >= 0.8"])
    assert outcomes(explained) == ["PASS", "FAIL"]
    assert explained.report("markdown").index("is selected at") < explained.report("markdown").index("held equal")
    assert outcomes(audit(loans(effect=-0.6))) == outcomes(audit(loans(effect=0.6))) == ["FAIL"]
    assert {outcomes(audit(loans(100, seed=seed)))[0] for seed in range(6)} == {"INCONCLUSIVE"}


def test_a_gate_can_name_an_attribute_or_a_group_and_the_reference_gets_no_free_pass():
    table = loans(12_000, effect=-0.6).assign(race=np.resize(["a", "b", "b", "c"], 12_000))
    named = ["", "[sex]", "[sex=F]", "[sex=M]", "[race]", "[race=a]"]
    result = audit(table, gates=[f"adjusted_gap{each} <= 0.04" for each in named], sensitive=["sex", "race"])
    assert outcomes(result) == ["FAIL"] * 4 + ["PASS"] * 2


def test_a_gap_that_only_an_intersection_shows_lets_no_plain_gate_pass():
    table = loans(12_000, shift=0).assign(race=np.resize(["a", "b"], 12_000))
    table["sex"] = np.resize(["F", "F", "M", "M"], 12_000)
    table.loc[((table.sex == "F") == (table.race == "a")) & (table.index % 3 == 0), "approved"] = 0
    result = audit(table, gates=[GATE, "adjusted_gap[sex] <= 0.03"], sensitive=["sex", "race"])
    assert outcomes(result) == ["INCONCLUSIVE", "PASS"]


@pytest.mark.parametrize("effect", [0, -0.95])
def test_a_control_that_is_no_straight_line_neither_shows_nor_hides_a_gap(effect):
    generator = np.random.default_rng(4)
    woman = generator.random(12_000) < 0.5
    credit = generator.normal(0, np.where(woman, 1.6, 1))
    approved = generator.random(12_000) < expit(0.9 * credit**2 - 1 + effect * woman)
    table = pd.DataFrame({"sex": np.where(woman, "F", "M"), "credit": credit, "approved": approved.astype(int)})
    result = audit(table, "credit")
    (entry,) = result["adjusted"]
    hidden, shown = sorted([abs(entry["gap"]), abs(entry["flexible"]["gap"])])
    assert hidden < 0.03 and shown > 0.1 and (abs(entry["gap"]) == hidden) == bool(effect)
    assert outcomes(result) == ["INCONCLUSIVE"] and "a flexible model puts the gap" in str(result.verdicts[0])


@pytest.mark.parametrize("effect", [0, -2])
def test_groups_that_hardly_overlap_settle_no_gate(effect):
    table = loans(20_000, effect, shift=-4, shape=lambda credit: 0.2 * credit).assign(
        race=np.resize(["a", "b"], 20_000)
    )
    result = audit(table, gates=[GATE, "adjusted_gap[sex, race] <= 0.05"], sensitive=["sex", "race"])
    assert outcomes(result) == ["INCONCLUSIVE"] * 2 and "little_overlap" in codes(result)


@pytest.mark.parametrize("kind", ["category", "number", "missing", "band", "stratum"])
def test_a_control_that_gives_the_attribute_away_is_named(kind):
    table = loans(effect=-1)
    woman, spread = table.sex == "F", np.random.default_rng(5).random(len(table))
    table["title"] = {
        "number": woman * 3.7,
        "missing": np.where(woman, np.nan, spread),
        "band": np.where(woman, spread, np.where(spread < 0.5, spread - 1, spread + 1)),
    }.get(kind, np.where(woman, np.where(spread < 0.5, "Ms", "Mrs"), "Mr"))
    result = audit(table, "credit", within="title") if kind == "stratum" else audit(table, "credit,title")
    (entry,) = result["adjusted"]
    assert outcomes(result) == ["INCONCLUSIVE"] and "title" in str(result.verdicts[0])
    assert entry["raw"]["gap"] < -0.2 and (kind == "band" or entry["gap"] is entry["odds_ratio"] is None)
    assert result.report("html") and json.dumps(result, allow_nan=False)


def test_collinear_controls_are_named_and_change_no_gap():
    table = loans(effect=-0.4).assign(doubled=lambda each: 2 * each.credit + 1, constant=0.1, empty=np.nan)
    plain, result = audit(table), audit(table, "credit,product,doubled,constant,empty,sex")
    assert result["adjusted"][0]["odds_ratio"] == pytest.approx(plain["adjusted"][0]["odds_ratio"], rel=1e-6)
    assert any("credit, doubled, constant and empty follows" in each for each in result["warnings"])
    assert "collinear" not in codes(plain)


@pytest.mark.parametrize("refused", ["car", "home", "card"])
def test_a_category_that_is_always_refused_leaves_the_odds_of_the_rest(refused):
    table = loans(effect=-0.4)
    table.loc[table["product"] == refused, "approved"] = 0
    fit = smf.logit("approved ~ I(sex == 'F') + credit + product", table[table["product"] != refused]).fit(disp=0)
    assert_odds(audit(table)["adjusted"][0], fit, "I(sex == 'F')[T.True]")


@pytest.mark.parametrize(
    ("rule", "verdicts"),
    [
        ("sex == 'M' and approved == 1", {"FAIL"}),
        ("sex == 'M' or approved == 1", {"FAIL"}),
        ("credit > 0.6 * (sex == 'F')", {"FAIL"}),
        ("credit > 0.5", {"PASS", "INCONCLUSIVE"}),
    ],
)
def test_separation_gets_a_message_and_no_huge_figure(rule, verdicts):
    table = loans()
    result = audit(table.assign(approved=table.eval(rule, engine="python").astype(int)))
    (entry,) = result["adjusted"]
    assert entry["odds_ratio"] is None and "separation" in codes(result) and outcomes(result)[0] in verdicts
    assert -1 < entry["intervals"]["gap"][0] < entry["intervals"]["gap"][1] < 1


def test_a_tiny_group_with_one_outcome_neither_fails_a_gate_nor_moves_the_others():
    table = loans(12_000)
    more = pd.concat([table, table[:3].assign(sex="X", approved=1)], ignore_index=True)
    result, plain = audit(more), audit(table)
    assert outcomes(result) == ["PASS"] and not result["adjusted"][1]["counted"]
    assert result["adjusted"][0]["odds_ratio"] == pytest.approx(plain["adjusted"][0]["odds_ratio"], rel=1e-5)
    harmed = pd.concat([table, table.nlargest(20, "credit").assign(sex="X", approved=0)], ignore_index=True)
    assert outcomes(audit(harmed)) == ["FAIL"] and outcomes(audit(harmed, min_group=30)) == ["PASS"]


def test_strata_of_two_give_a_true_gap_and_no_inflated_odds_ratio():
    generator = np.random.default_rng(6)
    table = pd.DataFrame({"pair": np.arange(20_000) // 2, "sex": np.resize(["F", "M"], 20_000)})
    table["credit"] = generator.random(20_000)
    chances = generator.uniform(0.1, 0.7, 10_000)[table.pair] + 0.2 * table.credit - 0.1 * (table.sex == "F")
    (entry,) = audit(table.assign(approved=(generator.random(20_000) < chances) * 1), "credit", within="pair")[
        "adjusted"
    ]
    assert entry["gap"] == pytest.approx(-0.1, abs=0.015) and entry["odds_ratio"] is None and entry["overlap"] > 0.9


def test_people_who_are_in_no_figure_cannot_hide_a_gap():
    table = loans(12_000)
    hidden = (table.sex == "F") & (table.index % 3 == 0)
    unknown = table.assign(sex=table.sex.mask(hidden, "Not provided"))
    assert outcomes(audit(unknown)) == ["PASS"]
    refused = audit(unknown.assign(approved=table.approved.mask(hidden, 0)))
    assert outcomes(refused) == ["INCONCLUSIVE"] and "unknown_gap" in codes(refused)
    undecided = audit(table.assign(approved=table.approved.mask(hidden)))
    assert outcomes(undecided) == ["INCONCLUSIVE"] and "uneven_missing" in codes(undecided)


@pytest.mark.parametrize(("rows", "words"), [(40, "too few rows"), (2_500, "--within")])
def test_a_control_with_a_value_for_each_row_is_declined(rows, words):
    result = audit(loans(rows).assign(name=[f"n{row}" for row in range(rows)]), "name")
    assert not result.passed and words in result.verdicts[0].detail


def test_the_audited_column_is_no_control():
    with pytest.raises(fairbench.InputError, match="would explain any gap"):
        audit(loans(200), "approved")


def test_without_controls_or_a_good_outcome_the_gate_says_what_it_needs():
    table = loans(300)
    plain = fairbench.evaluate(dataset=table, predictions="approved", sensitive="sex", gates=GATE)
    assert not plain.passed and "--legitimate" in plain.verdicts[0].detail
    graded = audit(table, "credit", predictions="product")
    assert not graded.passed and "--favorable" in graded.verdicts[0].detail


@pytest.mark.parametrize("within", [None, "branch"])
def test_matched_pairs_are_the_closest_of_all(within):
    table = loans(300).assign(branch=np.arange(300) % 7, income=np.random.default_rng(7).normal(50, 20, 300))
    keywords = {"predictions": "approved", "sensitive": "sex", "legitimate": ["credit", "income"], "within": within}
    case = open_case(None, table, keywords)
    found = matched_pairs(case, *case.dataset.groupings)
    points = (table[["credit", "income"]] / table[["credit", "income"]].std()).to_numpy()
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    sex, approved, branch = (table[name].to_numpy() for name in ("sex", "approved", "branch"))
    allowed = (sex[:, None] != sex) & (approved[:, None] < approved) & ((branch[:, None] == branch) | (not within))
    nearest = np.sort(np.where(allowed, distances, np.inf).min(axis=1))[:10]
    assert [row["Distance"] for row in found["rows"][:10]] == pytest.approx(nearest, abs=1e-3)
    assert all(allowed[int(row["Refused row"]) - 1, int(row["Selected row"]) - 1] for row in found["rows"])


def test_two_blanks_make_no_pair():
    table = loans(300)
    table.loc[:99, "credit"] = np.nan
    case = open_case(None, table, {"predictions": "approved", "sensitive": "sex", "legitimate": "credit"})
    pairs = matched_pairs(case, *case.dataset.groupings)["rows"]
    assert min(int(pair[side]) for pair in pairs for side in ("Refused row", "Selected row")) > 100


def test_explain_lists_the_pairs_beside_the_adjusted_gap():
    found = fairbench.explain(dataset=loans(300), predictions="approved", sensitive="sex", legitimate="credit")
    assert len(found.diagnosis["matched_pairs"][0]["rows"]) == 100
    assert "the first" in found.render()
    assert all(words in found.render("html") for words in ("The closest pairs with another sex", "credit held equal"))


@pytest.mark.parametrize("held", [{"within": "branch"}, {"controls": "credit,product,branch", "categorical": "branch"}])
@pytest.mark.parametrize(("effect", "outcome"), [(0, "PASS"), (0.8, "INCONCLUSIVE")])
def test_opposite_gaps_in_two_strata_do_not_cancel_into_a_pass(effect, outcome, held):
    parts = [loans(8_000, sign * effect, shift=0, seed=sign + 1).assign(branch=sign) for sign in (-1, 1)]
    result = audit(pd.concat(parts, ignore_index=True), **held)
    assert result["metrics"]["adjusted_gap"] < 0.03 and outcomes(result) == [outcome]
    assert ("in the stratum" in result.verdicts[0].detail) == bool(effect)

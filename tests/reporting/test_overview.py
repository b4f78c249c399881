"""What someone concludes who reads only the top of one audit's report."""

import html
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

import fairbench
from fairbench.reporting.figures.gallery import FIGURES
from fairbench.reporting.view import View
from fairbench.results.records import complete

TEXT_FORMATS = ("terminal", "markdown", "latex", "html")


def hires(*cells, **keywords):
    """An audit of decisions. Each cell is (sex, race, rows, hired)."""
    parts = [
        pd.DataFrame({"sex": sex, "race": race, "hired": np.where(np.arange(rows) < hired, "yes", "no")})
        for sex, race, rows, hired in cells
    ]
    table = pd.concat(parts, ignore_index=True)
    sensitive = [name for name in ("sex", "race") if table[name].nunique() > 1]
    return fairbench.evaluate(dataset=table, predictions="hired", favorable="yes", sensitive=sensitive, **keywords)


def part(page, name):
    """The text of the first element with that class or id."""
    markup = re.search(rf'<(\w+) (?:id|class)="{name}"[^>]*>(.*?)</\1>', page, re.DOTALL)[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


@pytest.fixture(scope="module")
def blind():
    """A model that reads no attribute, and a table in which income stands in for race."""
    generator = np.random.default_rng(0)
    race = generator.choice(["Black", "White"], 1500)
    income = generator.normal(50, 10, 1500) - 6 * (race == "Black")
    repaid = np.where(income + generator.normal(0, 6, 1500) > 50, "yes", "no")
    table = pd.DataFrame({"income": income, "race": race, "repaid": repaid})
    keywords = {"label": "repaid", "favorable": "yes", "sensitive": "race", "threshold": 0.4}
    return LogisticRegression().fit(table[["income"]], repaid), table, keywords


def test_a_blind_model_is_reported_by_its_gaps(blind):
    (model, table, keywords), began = blind, date.today()
    rates = pd.Series(model.predict_proba(table[["income"]])[:, 1] >= 0.4).groupby(table.race).mean()
    lead = f"By race, “Black” is selected at a rate of {rates.Black:.1%}, against {rates.White:.1%} for “White”."
    result, explanation = fairbench.evaluate(model, table, **keywords), fairbench.explain(model, table, **keywords)
    cause = f"By race, “Black” is selected {100 * (rates.White - rates.Black):.1f} points less often than “White”."
    assert explanation.verdict.startswith(f"{cause} The gap runs through income")
    for text in (result.report(), result.report("markdown"), str(explanation), explanation.render("markdown")):
        text = " ".join(text.split())
        assert text.index(lead) < text.index("an FTA of 1 is guaranteed") and "No bias" not in text
    shortfall = f"about {round((table.race == 'Black').sum() * (rates.White - rates.Black))} more"
    for page, first, detail in (
        (result.report("html"), lead, shortfall),
        (explanation.render("html"), cause, "income"),
    ):
        assert part(page, "lead") == first and part(page, "status") == "Some groups fare worse"
        assert detail in part(page, "finding")
        assert "fairbench.mitigate(" in part(page, "verdict") and f"{rates.Black / rates.White:.2f}" in part(
            page, "ratios"
        )
        assert all(each in part(page, "facts") for each in ("0.4 for “yes”", "1,500 rows"))
        assert any(day.isoformat() in part(page, "facts") for day in (began, date.today()))  # midnight may have passed
        assert not re.search(r"\b(SPD|EOD|AVOD|TFR|ACC|CON)\b", part(page, "verdict"))
        assert "across thresholds" in page and "Calibration" in page


def test_a_guaranteed_pass_states_the_gap_and_no_margin_of_error(blind):
    model, table, keywords = blind
    result = fairbench.evaluate(model, table[:200], **keywords, gates=["fta >= 0.99", "spd <= 1"])
    verdict, _ = result.verdicts
    assert verdict.passed and f"By race, it is {result['metrics']['impact_ratio']:.3f}" in verdict.caveats[0]
    assert "other rows could fail" not in str(verdict)


def test_the_figures_of_scores_are_written(blind, tmp_path):
    model, table, keywords = blind
    written = fairbench.evaluate(model, table, **keywords).save(tmp_path / "audit.svg")
    assert {"audit-thresholds.svg", "audit-calibration.svg"} <= {path.name for path in written}


@pytest.mark.parametrize(
    ("cells", "status", "phrase"),
    [
        ([("F", "A", 2000, 980), ("M", "A", 2000, 1000)], "These tests found no large gap", "four fifths or more"),
        ([("F", "A", 9000, 3900), ("M", "A", 9000, 4500)], "These tests found no large gap", "too large to be chance"),
        ([("F", "A", 40, 19), ("M", "A", 40, 20)], "This needs a closer look", "too few rows to rule out"),
        ([("F", "A", 40, 15), ("M", "A", 40, 20)], "This needs a closer look", "too few rows to rule out chance"),
        ([("F", "A", 900, 450), ("M", "A", 900, 450), ("X", "A", 25, 0)], "Some groups fare worse", "“X”"),
        ([("F", "A", 900, 450), ("M", "A", 900, 450), ("X", "A", 6, 2)], "This needs a closer look", "small groups"),
        (
            [("F", "A", 900, 450), ("M", "A", 900, 450), ("Unknown", "A", 300, 30)],
            "Some groups fare worse",
            "unknown",
        ),
        ([("F", "A", 900, 900), ("M", "A", 900, 900), ("M", "A", 1, 0)], "These figures cannot be relied on", "same"),
    ],
)
def test_the_top_of_the_page_gives_the_right_conclusion(cells, status, phrase):
    page = hires(*cells).report("html")
    assert part(page, "status") == status and phrase in part(page, "verdict")
    assert "mitigate" not in part(page, "verdict")  # there is no model to repair


def test_a_gap_that_only_an_intersection_shows_leads_and_is_plotted():
    page = hires(("F", "A", 500, 150), ("F", "B", 500, 300), ("M", "A", 500, 310), ("M", "B", 500, 160)).report("html")
    assert part(page, "lead").startswith("By sex × race, “F, A”") and "F, A" in part(page, "ratios")
    assert "Every group" not in part(page, "verdict")


def test_a_failed_check_leads_a_page_with_no_other_finding():
    page = hires(("F", "A", 9000, 3900), ("M", "A", 9000, 4500), gates="impact_ratio >= 0.9").report("html")
    assert part(page, "lead") == "The check “impact_ratio >= 0.9” failed."


def test_rounding_hides_no_failure():
    text = " ".join(hires(("F", "A", 50000, 19990), ("M", "A", 50000, 25000)).report().split())
    assert "a ratio of 0.799 " in text


@pytest.mark.parametrize("format", ["markdown", "latex", "html"])
def test_rates_and_ratios_have_their_intervals(format):
    result = hires(("F", "A", 200, 60), ("M", "A", 300, 150), reference="sex=F")
    low, high = binomtest(60, 200).proportion_ci(method="wilson")
    assert f"{np.floor(100 * low) / 100:.2f}–{np.ceil(100 * high) / 100:.2f}" in result.report(format)
    assert re.search(r"1\.667 \(1\.\d\d–2\.\d\d\)", result.report(format))


def test_names_stay_text_at_the_top():
    result = hires(("<img src=x>`[a](b)", "A", 200, 20), ("\x1b[2J", "A", 300, 150))
    assert "<img src=x" not in result.report("html") and "[a](b)" not in result.report("markdown")
    assert not any("\x1b" in result.report(format) for format in TEXT_FORMATS)


def test_figures_say_when_fairness_is_guaranteed(blind):
    model, table, keywords = blind
    view = View(groups=True)
    (shown,) = view.tables([complete(fairbench.evaluate(model, table, **keywords))])
    for name in ("confusion", "tradeoff"):
        texts = " ".join(" ".join(text.get_text().split()) for text in FIGURES[name](shown, view).findobj(Text))
        assert "FTA of 1 is guaranteed" in texts and "onstant" in texts


def test_the_surest_wide_gap_leads_and_the_lowest_is_still_named():
    page = hires(("F", "A", 3000, 300), ("M", "A", 3000, 1200), ("X", "A", 31, 1)).report("html")
    assert "“F”" in part(page, "lead") and "Also below the rule: “X” at 0.08" in part(page, "finding")


def test_a_group_under_a_stated_minimum_is_named_beside_the_plot():
    page = hires(("F", "A", 900, 450), ("M", "A", 900, 450), ("X", "A", 80, 8), min_group=100).report("html")
    assert "X (10.0% of 80)" in part(page, "ratios") and "read the warnings" in part(page, "status")


def test_a_ratio_of_an_assumed_outcome_does_not_pass_in_silence():
    outcomes = {"F": ["hire"] * 2 + ["hold"] * 49 + ["pass"] * 49, "M": ["hire"] * 6 + ["hold"] * 44 + ["pass"] * 50}
    table = pd.DataFrame([(sex, each) for sex in outcomes for each in outcomes[sex] * 10], columns=["sex", "made"])
    (verdict,) = fairbench.evaluate(
        dataset=table, predictions="made", sensitive="sex", gates="impact_ratio>=0.8"
    ).verdicts
    assert verdict.inconclusive and "--favorable" in verdict.detail


def test_a_few_changed_decisions_do_not_lead_ahead_of_a_wide_gap(blind):
    _, table, _ = blind

    def model(rows):
        return np.where(rows.income + 0.05 * (rows.race == "White") > 50, "yes", "no")

    found = fairbench.explain(model, table, label="repaid", favorable="yes", sensitive="race")
    assert 0 < found.diagnosis["biased"] < 15 and found.verdict.startswith("By race, “Black” is selected")
    assert "Changing only race changes" in found.verdict


def test_a_warning_is_given_once(blind):
    model, table, keywords = blind
    table = table.assign(race=table.race.mask(table.index < 50, "Unknown"))
    result = fairbench.evaluate(model, table, **keywords, gates=["fta >= 0.99", "impact_ratio >= 0.1"])
    assert any("does not take 'race'" in warning for warning in result["warnings"])
    text = " ".join(result.report().split())
    assert "does not take" not in text and text.count("rows that say 'Unknown'") == 1
    assert text.index("PASS impact_ratio") < text.index("rows that say 'Unknown'")

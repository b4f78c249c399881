"""The terminal's report of one audit: who leads it, what it must not drop, and the commands that it suggests."""

import re
import shlex
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from reporting.test_overview import blind as blind, hires, part
from rich.cells import cell_len

import fairbench
from fairbench.api.evaluate import Evaluation
from fairbench.notes import Concern, Note
from fairbench.results.records import complete

TUTORIAL = Path(__file__).resolve().parents[2] / "docs" / "tutorial"
EVEN = ("F", "A", 2000, 1000), ("M", "A", 2000, 1000)


def prose(result):
    return " ".join(result.report().split())


def commands(text):
    return [shlex.split(each.replace("\\\n", "")) for each in re.findall(r"fairbench ((?:.*\\\n)*.*)", text)]


def test_the_tutorials_audit_fits_in_fifty_lines_with_a_gate(cli):
    shutil.copytree(TUTORIAL, ".", dirs_exist_ok=True)
    line = "evaluate model.json --dataset applicants.csv --label repaid --sensitive sex,race --to audit.md"
    result = cli(*line.split(), "--gate", "impact_ratio >= 0.8")
    lines = result.out.splitlines()
    assert len(lines) <= 50 and max(map(cell_len, lines)) <= 80 and result.out.count("FAIL") == 1
    sizes = pd.read_csv("applicants.csv").groupby(["sex", "race"]).size()
    assert all(re.search(f"{sex}, {race} +{size:,} ", result.out) for (sex, race), size in sizes.items())
    assert all(name in Path("audit.md").read_text() and name not in result.out for name in ("F-F1", "SPD I(V)", "TFR"))


def test_the_short_answer_keeps_every_warning_and_who_is_left_out():
    cells = *EVEN, ("X", "A", 25, 2), ("Unknown", "A", 300, 30)
    for gates in (None, "impact_ratio >= 0.8"):
        result = hires(*cells, min_group=50, gates=gates)
        text = prose(result)
        limits = [each for each in result["warnings"] if "undefined" not in each]
        assert len(limits) > 2 and [each for each in limits if text.count(each.rstrip(".")) != 1] == []
        assert "X (left out) 25 0.080" in text and "Unknown (unknown) 300 0.100" in text


def test_the_most_people_surely_harmed_lead():
    # The handful's whole interval lies below the large group's.
    result = hires(("F", "White", 9000, 6300), ("F", "Hispanic", 6000, 2850), ("F", "Free text", 13, 0))
    assert "By race, “Hispanic” is selected" in prose(result).split("That is")[0]
    assert "Also below the rule: “Free text” at 0.00" in prose(result)


def test_a_few_rows_that_are_highest_by_chance_hide_no_gap():
    page = hires(("F", "A", 31, 17), ("F", "B", 5000, 2500), ("F", "C", 5000, 1900)).report("html")
    assert part(page, "status") == "Some groups fare worse" and "“C”" in part(page, "lead")


def test_a_cell_far_below_a_larger_one_is_named():
    result = hires(("F", "A", 5000, 1700), ("M", "A", 5000, 2500), ("F", "B", 100, 0), ("M", "B", 200, 150))
    assert "“F, B” at 0.00" in part(result.report("html"), "verdict") and "F, B 100 0.000 0.000" in prose(result)


RACES = ("F", "Asian", 2000, 1400), ("F", "White", 2000, 1200), ("F", "Black", 2000, 800), ("F", "Other", 2000, 1000)


def test_the_reference_shapes_the_headline_and_the_chart_and_hides_nobody():
    result = hires(*RACES, reference="race=White")
    page = result.report("html")
    assert part(page, "lead").endswith(
        "“Black” is selected at a rate of 40.0%, against 60.0% for “White”, the reference."
    )
    assert f"a ratio of {800 / 1200:.2f}" in part(page, "finding")
    assert re.search(r"to “White”, the reference Black 2,000 rows 0\.67 .* to “Asian”, the high", part(page, "ratios"))
    assert "“Other” is selected at a rate of 50.0%, against 70.0% for “Asian”" in prose(result)


@pytest.mark.parametrize("reference", ["Asian", "Black", "Other"])
def test_no_reference_calms_the_headline(reference):
    page = hires(*RACES, reference=f"race={reference}").report("html")
    assert part(page, "status") == "Some groups fare worse" and "“Black” is selected" in part(page, "lead")


def test_a_doubt_of_any_kind_leads_an_even_table():
    warned = complete(hires(*EVEN), {"warnings": [Note("any", "A weight was ignored.", concern=Concern.DOUBT)]})
    page = Evaluation.of(warned).report("html")
    assert (part(page, "status"), part(page, "lead")) == ("This needs a closer look", "A weight was ignored.")
    assert prose(Evaluation.of(warned)).count("A weight was ignored.") == 1


def test_a_guess_and_the_oldest_lead_an_even_table():
    rows = pd.DataFrame({"age": np.repeat(np.arange(20, 65), 100), "sex": ["F", "M"] * 2250})
    rows["hired"] = np.arange(4500) % 100 < np.where(rows.age >= 62, 32, 50)
    page = fairbench.evaluate(dataset=rows, predictions="hired", sensitive="age").report("html")
    assert part(page, "status") == "Some groups fare worse" and f"falls to {32 / 50:.2f}" in part(page, "lead")
    page = fairbench.evaluate(dataset=rows.assign(weight=rows.age), predictions="hired", sensitive="sex").report("html")
    assert part(page, "status") == "This needs a closer look" and "--weights" in part(page, "lead")


@pytest.mark.parametrize("rows", [2, 20, 200, 2000])
@pytest.mark.parametrize("rates", [(0.5, 0.5), (0.41, 0.5), (0.39, 0.5), (0.01, 0.01), (0, 0)])
def test_the_top_is_never_calmer_than_the_gate(rows, rates):
    cells = [(sex, "A", rows, round(rows * rate)) for sex, rate in zip("FM", rates, strict=True)] + [("M", "A", 1, 1)]
    calm = "no large gap" in part(hires(*cells).report("html"), "status")
    assert not calm or hires(*cells, gates="impact_ratio >= 0.8").passed


def test_each_suggested_command_runs_with_the_users_flags(cli, blind, tmp_path_factory):
    model, table, _ = blind
    folder = tmp_path_factory.mktemp("private") / "it's $HOME"
    folder.mkdir()
    joblib.dump(model, folder / "my model.joblib")
    table[:700].rename(columns={"race": "one's `race`"}).to_csv(folder / "rows.csv", index=False)
    given = [folder / "my model.joblib", "--dataset", folder / "rows.csv", "--trust", "--label", "repaid"]
    given += ["--favorable", "yes", "--sensitive", "one's `race`", "--threshold", "0.4", "--missing", "-999"]
    audit = cli("evaluate", *given, "--to", "audit.txt", "--summary", "summary.md", "--gate", "acc > 0")
    explain, mitigate = commands(audit.out)
    assert sorted(explain) == sorted(map(str, ["explain", *given, "--proxies", "auto"]))
    assert cli(*explain).code == 0 and "threshold 0.4" in " ".join(cli(*mitigate).out.split())
    # What is passed around names no folder, and its commands run beside the files.
    for text in (Path("audit.txt").read_text(), Path("summary.md").read_text()):
        assert "private" not in text and "beside your files" in text
        assert commands(text)[1] == [word.replace(f"{folder}/", "") for word in mitigate]


def test_a_python_caller_gets_python(blind, tmp_path_factory):
    model, table, keywords = blind
    path = tmp_path_factory.mktemp("private") / "rows.csv"
    table[:700].to_csv(path, index=False)
    result = fairbench.evaluate(model, path, **keywords, classes=model.classes_)
    call = re.search(r"fairbench\.mitigate\(.*?\)\n", result.report(), re.DOTALL)[0]
    before, _ = eval(call, {"fairbench": fairbench, "model": model})
    assert before["threshold"] == result["threshold"]
    assert "private" not in str(dict(result)) + result.report("markdown") + result.report("json")
    held = fairbench.evaluate(model, table[:700], **keywords)
    assert "fairbench.mitigate(model=model, dataset=dataset, label='repaid'" in held.report("markdown")


def test_no_repair_is_suggested_for_a_model_without_scores(blind):
    _, table, _ = blind
    result = fairbench.evaluate(lambda rows: rows.income > 50, table[["income", "race"]], sensitive="race")
    assert "too large to be chance" in prose(result) and "mitigate" not in prose(result)

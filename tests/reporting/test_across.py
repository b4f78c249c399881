import csv
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from results.made_up import full, record

import fairbench
from fairbench.bench.overrides import recipes_for
from fairbench.bench.presenting import view_of
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.reporting.figures.curve_figures import aligned, learning_figure
from fairbench.reporting.render import View, render

TEXTS = ("terminal", "markdown", "latex", "html")
POINTS = {"bl": (0.85, 0.8), "sf": (0.85, 0.98), "unaware": (0.8, 0.7)}


def study(datasets="ab", seeds=8, **fields):
    return [run for d in datasets for m, at in POINTS.items() for run in full(m, *at, seeds, dataset=d, **fields)]


def words(records, format="terminal", **choices):
    return " ".join(fairbench.report(records, **choices).report(format).split())


def test_against_changes_the_reference():
    (table,) = json.loads(words(study("a"), "json", against="SF"))["tables"]
    assert table["reference"] == "SF" and table["columns"][0]["metrics"]["tfr"]["finding"] == "worse"
    assert "SF has no result here" in words(study("a") + full("bl", 0.8, 0.8, dataset="b"), against="sf")
    with pytest.raises(InputError, match="--against"):
        fairbench.report(study(), against="lfr")


@pytest.mark.parametrize("bad", [{"against": "lfr"}, {"metrics": "acc,luck"}, {"across": True, "pooled": True}])
def test_a_bad_choice_stops_before_training(tmp_path, bad):
    with pytest.raises(InputError, match=r"--against|luck|--pooled"):
        fairbench.compare(dataset="german", method="bl,sf", results=tmp_path, **bad)
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize("across", [False, True])
def test_chosen_metrics_hide_no_collapse_and_no_warning(across):
    records = study("a") + full("lfr", 0.76, 0.999, 8, dataset="a", collapsed=True, warnings=["Mind the gap."])
    text = words(records, metrics="spd,fta", across=across)
    assert text.index("SPD") < text.index("FTA") and "EOD" not in text
    assert "ollapsed" in text and "Mind the gap." in text


def test_every_format_has_the_ranks_and_marks():
    records = study()
    assert re.search(r"SF 1\.00 100% \+2 −0 .* unaware 3\.00 0% \+0 −2 .* Constant", words(records, across=True))
    assert re.search(r"\| SF \| \*\*0\.8\S+\*\*\+ \|", words(records, "markdown", across=True))
    assert r"\textsuperscript{$-$}" in words(records, "latex", across=True)
    page = words(records, "html", across=True)
    assert '<sup class="mark">+</sup>' in page and "mean rank, as in the summary" in page
    result = fairbench.report(records, across=True)
    lines = [line for line in csv.DictReader(io.StringIO(result.report("csv"))) if line["metric"] == "tfr"]
    assert [line["finding"] for line in lines if line["method"] == "sf"] == ["", "better", "better"]
    (ranking,) = json.loads(result.report("json"))["rankings"]
    assert [each["metrics"]["tfr"]["mean_rank"] for each in ranking["methods"]] == [1, 2, 3]
    assert result.ranks.set_index("method")["rank[a]"].to_dict() == {"sf": 1, "bl": 2, "unaware": 3}


def test_the_headline_claims_no_more_than_the_datasets_show():
    assert "no evidence of an order" in words(study(seeds=2), across=True)
    text = words(study("abcdef", 2), across=True)
    assert "The lead over BL could be chance" in text and "above BL: none" in text and "With so few seeds" in text
    assert "does no better than giving everyone" in words(study(majority_rate=0.845), across=True)


def test_what_is_left_out_is_said():
    records = study() + [record("sensr", dataset=d, status="declined", reason="needs gradients") for d in "ab"]
    records += [record(method, dataset="c", metrics={"acc": 0.8}) for method in POINTS]
    text = words(records, across=True)
    assert "declining fcnn3 everywhere: SenSR" in text and "No method has TFR on c" in text
    assert "among 3 methods on 2 datasets" in text


def test_warnings_stay_few():
    records = study("abcdefghij", 2)
    for index, run in enumerate(records):
        run.warnings = [f"Dropped {index} rows of '{run.dataset}'.", f"Trouble {run.dataset}."]
    text = words(records, across=True)
    assert text.count("Warning:") == 6 and text.count("Dropped") == 1 and "more kinds" in text
    assert len(json.loads(words(records, "json", across=True))["rankings"][0]["record_warnings"]) == 70


def test_warnings_of_one_code_are_one_kind_whatever_their_words():
    records = study("a", 2, warnings=[Note("leak", "Income leaks.")])
    records += study("b", 2, warnings=[Note("leak", "The label is given away.")])
    text = words(records, across=True)
    assert "Income leaks. (One of 2 like it, from a.)" in text and "given away" not in text


@pytest.mark.parametrize("choices", [{}, {"across": True}, {"pooled": True}])
def test_traits_and_unequal_tuning_are_marked(choices):
    records = full("bl", 0.85, 0.8, 2) + full("unaware", 0.84, 0.9, 2, needs_attribute=False, randomised=False)
    records += full("thresholds", 0.83, 0.9, 2, needs_attribute=True, randomised=True, search={"budget": 8})
    for format in TEXTS[:3]:
        text = words(records, format, **choices)
        assert (r"Thresholds$^\dagger$$^\ddagger$" if format == "latex" else "Thresholds†‡") in text
        assert "records of BL do not say" in text and "8 candidates for Thresholds; 1 candidate for BL and" in text
    lines = csv.DictReader(io.StringIO(fairbench.report(records, **choices).report("csv")))
    said = {line["method"]: line["needs_attribute"] for line in lines}
    assert said == {"bl": "", "unaware": "False", "thresholds": "True"}
    assert "Tuning" not in words(study(seeds=2, search={"budget": 8}), **choices)


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_ten_datasets_and_seventeen_methods_fit_the_page(tmp_path, columns):
    records = [
        run
        for d in range(10)
        for m in range(17)
        for run in full(f"method_{m}" if m else "bl", 0.8, 0.9, 1, dataset=f"long-&-name{d}", needs_attribute=m < 3)
    ]
    body = render(records, "latex", View(across=True, metrics=("acc", "fta", "spd", "eod", "con", "avod")))
    preamble = rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert not re.search("Float too large|Overfull", (tmp_path / "paper.log").read_text(errors="replace"))
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, check=True, capture_output=True).stdout
    assert text.count(b"name9") >= 7


def test_learning_curves_average_the_seeds():
    assert np.isnan(aligned([[1, None, 3]])[0, 1])
    records = [record("bl", seed, curves={"loss": curve}) for seed, curve in enumerate([[4, 2, 0], [2, 0]])]
    (table,) = View().tables([*records, record("sf")])
    figure = learning_figure(table, View())
    assert list(figure.axes[0].lines[0].get_ydata()) == [3, 1.5, 0]
    assert any("No curve for SF" in " ".join(text.get_text().split()) for text in figure.texts)


def paper_view(name="table3", flags=None, **given):
    return view_of(recipes_for(name, **given), flags or {}, [])


PAPER_RUNS = study(["adult", "german", "compas-paper"], 2)


@pytest.mark.parametrize("name", ["table3", "paper"])
def test_the_papers_figures_stand_beside_ours(name):
    view = paper_view(name, methods=["bl", "sf", "unaware"], models=["fcnn3"], runs=2)
    assert re.search(r"FTA, paper +0\.933±0\.025 +0\.986±0\.009", render(PAPER_RUNS, "terminal", view))
    for format in ("markdown", "latex", "csv", "json"):
        assert "0.933" in (text := render(PAPER_RUNS, format, view)) and "AAAI" in text
    assert "AAAI" not in render(study(["adult", "german"], 2), "terminal", view)
    assert "0.524±0.107" in render(study(["ctrip"], 2), "terminal", paper_view("table4"))


@pytest.mark.parametrize(
    "change",
    [
        *({"epochs": 5}, {"hidden": "8,2"}, {"drop": ["age"]}),
        *({"datasets": ["adult"]}, {"flags": {"corners": False}}, {"flags": {"across": True}}),
        *({"flags": {"pool_by": ["race"]}}, {"flags": {"pooled": False}}),
    ],
)
def test_another_experiment_gets_no_published_figures(change):
    view = paper_view(**change)
    assert not view.published and "departs" in view.notes[-1]


def test_a_method_with_other_options_loses_only_its_own_figures():
    (entry,) = paper_view(options={"sf.multiplier_rate": 0.5}).published
    assert "bl" in entry.figures and "sf" not in entry.figures

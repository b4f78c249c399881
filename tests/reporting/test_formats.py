import csv
import io
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from results.made_up import benchmark, decisions, full, group, record, runs
from rich.cells import cell_len

from fairbench.errors import InputError
from fairbench.reporting.formats.junit import junit
from fairbench.reporting.formats.markdown import job_summary
from fairbench.reporting.render import View, choose_format, render, write_report
from fairbench.results.verdicts import Verdict

TEXT_FORMATS = ["terminal", "markdown", "latex", "csv", "json", "html"]
AWKWARD = "=1+1 <b>x</b> &amp; [a](b) *c* _d_ `e` | $f^2$ ~~g~~ \\textbf{h} #%"
PAIR = runs("bl", "acc", [0.86, 0.87, 0.88]) + runs("sf", "acc", [0.88, 0.90, 0.92])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        if self.tags[-1:] != ["style"]:
            self.text += data


def line(text, start):
    return next(row for row in text.splitlines() if row.startswith(start)).removeprefix(start).split()


def flowing(text):
    return " ".join(text.split())


def test_mean_sample_deviation_and_best_in_each_format():
    assert line(render(PAIR, "terminal"), "ACC") == ["0.870±0.010", "0.900±0.020*"]
    assert "**0.900±0.020**" in render(PAIR, "markdown")
    assert r"\textbf{0.900$\pm$0.020}" in render(PAIR, "latex")
    view = View(primary="ACC")
    row = list(csv.DictReader(io.StringIO(render(PAIR, "csv", view))))[1]
    figures = json.loads(render(PAIR, "json", view))["tables"][0]["columns"][1]["metrics"]["acc"]
    # Differences 0.02, 0.03 and 0.04; t at two degrees of freedom is 4.3027.
    expected = {"n": 3, "mean": 0.9, "std": 0.02, "difference": 0.03, "p_value": 0.25, "difference_low": 0.005159}
    for name, value in expected.items():
        assert float(row[name]) == figures[name] == pytest.approx(value, abs=1e-6)


def test_the_terminal_fits_80_columns_and_loses_no_method():
    long = "性别 " * 30 + "x" * 120
    records = benchmark(dataset=long, warnings=[long]) + full("sf", 0.8, 0.9, key="b", options={long: 1})
    text = render(records, "terminal", View(title=long, notes=(long,)), [Verdict(long, long, False, long)])
    audit = decisions(long, long)
    audit.groups[0]["groups"].append(group(["many"], 12_345_678, 10_000_000, 0.5, 0.0, tpr=0.5, fpr=0.5))
    assert max(map(cell_len, (text + render([audit], "terminal", View(groups=True))).splitlines())) <= 80
    assert sum(row.count("±") for row in text.splitlines() if row.startswith("ACC")) == 12


def test_one_run_has_plain_values_and_only_defined_rows():
    text = render([decisions()], "terminal")
    assert line(text, "SPD") == ["0.500"]
    assert not re.search("±|ACC|Runs|Female", text)


@pytest.mark.parametrize("format", ["terminal", "markdown", "html"])
def test_group_tables(format):
    text = render([decisions()], format, View(groups=True))
    words = flowing(re.sub(r"<[^>0]*>|<span[^>]*>|[|\\]", " ", text).replace("&lt;", "<"))
    assert re.search(r"Female 1,200 240 0.200 0.400 below <0.001", words)
    assert "Other (small) 4 0 0.000 0.000 below 0.125" in words
    assert "Unknown: 7 rows" in words


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex", "html"])
def test_a_records_own_tables_follow_the_built_in_ones(format):
    rows = [{"Region": "North", "Gap": 0.12345, "Rows": 40}, {"Region": "South", "Gap": None, "Remark": "new"}]
    tables = [{"title": "Gaps by region", "rows": rows}, {"title": "Names", "rows": [{"Name": "Ann"}]}]
    text = render([decisions(tables=[*tables, {"title": "Nothing", "rows": []}])], format, View(groups=True))
    words = flowing(re.sub(r"<[^>]*>|[|&\\]", " ", text))
    assert words.index("By sex (selected") < words.index("Gaps by region") < words.index("Ann")
    assert "North 0.123 40 South n/a new" in words and "Nothing" not in words


def test_trouble_is_shown_with_its_reason():
    records = [*PAIR, record("sf", 3, status="failed", reason="Out of memory.")]
    records += [record("sensr", status="declined", reason="needs gradients")]
    records += runs("lfr", "acc", [0.95], collapsed=True, warnings=["EOD is undefined."])
    records[0], records[1] = records[0].replaced(fingerprint="old"), records[1].replaced(fingerprint="new")
    text = render(records, "terminal")
    assert line(text, "ACC") == ["0.870±0.010*", "0.950", "declined", "0.900±0.020"]
    assert line(text, "Runs (n)") == ["3", "1", "declined", "3", "of", "4"]
    for phrase in ("SF failed on seed 3: Out of memory.", "needs gradients", "LFR collapsed", "LFR: EOD", "BL mixes"):
        assert phrase in flowing(text)


def test_inexact_figures_are_marked():
    audit = {"bounds": {"fta": [0.9, 0.95], "tbr": [0.05, 0.1], "fta_linked": [None, 0.8]}, "estimated": ["con"]}
    text = render([record(metrics={"fta": 0.9, "tbr": 0.1, "fta_linked": 0.8, "con": 0.7}, audit=audit)], "terminal")
    found = [line(text, name)[0] for name in ("FTA", "TBR", "FTA (linked)", "CON")]
    assert found == ["≥0.900", "≤0.100", "≤0.800", "~0.700"]
    assert "0.900 to 0.950" in text


def test_corners_are_an_extra_row_only_when_they_differ_or_are_asked_for():
    differing = [record(metrics={"fta": 0.7}, corners={"fta": 0.8})]
    assert line(render(differing, "terminal"), "FTA (corners)") == ["0.800"]
    assert "0.700" not in render(differing, "terminal", View(corners=True))
    assert "corners" not in render([record(metrics={"fta": 0.7}, corners={"fta": 0.7})], "terminal")


@pytest.mark.parametrize("format", TEXT_FORMATS)
@pytest.mark.parametrize("view", [View(groups=True), View(corners=True, pooled=True)])
@pytest.mark.parametrize("records", [[], [record()], [record(status="failed"), record("sf", status="declined")]])
def test_reports_of_next_to_nothing(format, view, records):
    assert render(records, format, view).endswith("\n")


def awkward_report(format, text=AWKWARD):
    records = [decisions(text, text, dataset=text, warnings=[text])]
    return render(records, format, View(title=text, notes=(text,), groups=True), [Verdict(text, text, False, text)])


@pytest.mark.parametrize("format", TEXT_FORMATS)
def test_control_characters_are_spelt_out(format):
    assert not re.search("[\x00\x1b\r\u202e\ud800]|\nnext", awkward_report(format, "\x1b[2J\x00\r\u202e\ud800\nnext"))


@pytest.mark.parametrize("text", [AWKWARD, "- item", "1. item", "---", "> quote", "<!--"])
@pytest.mark.parametrize("format", ["html", "markdown"])
def test_names_add_no_elements(format, text):
    convert = MarkdownIt().enable(["table", "strikethrough"]).render if format == "markdown" else str
    page, plain = (Page(convert(awkward_report(format, name))) for name in (text, "PLAIN"))
    assert page.tags == plain.tags
    assert flowing(page.text) == flowing(plain.text).replace("PLAIN", text)


def test_names_stay_text_in_latex_and_csv():
    latex = awkward_report("latex").split("\n", 1)[1]
    assert r"\$f\textasciicircum{}2\$" in latex
    assert r"\textbackslash{}textbf\{h\} \#\%" in latex
    assert not re.search(r"(?<!\\)[%#_]|[<>|^~]", latex)
    assert next(csv.DictReader(io.StringIO(awkward_report("csv"))))["dataset"] == "'" + AWKWARD


def test_html_is_offline_and_opens_with_the_verdict():
    page = Page(render(full("bl", 0.85, 0.8) + full("sf", 0.85, 0.99), "html"))
    assert page.tags.count("img") == 2
    assert "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "SF is better than BL on TFR" in flowing(page.text)[:120]


@pytest.mark.parametrize(
    ("records", "phrase"),
    [
        (runs("bl", "tfr", [0.5] * 3) + runs("sf", "tfr", [0.9] * 3), "With 3 seeds none could be: that takes 6"),
        (runs("cda", "tfr", [0.5]) + runs("sf", "tfr", [0.9]), "no method is tested"),
        (runs("outside", "fta", [0.75]), "decision for 25.0% of"),
        (runs("outside", "fta", [0.9999]), "for under 0.1% of"),
        (runs("outside", "fta", [0.75], audit={"kind": "sampled"}), "for at least 25.0%"),
        (runs("outside", "fta", [1.0], audit={"kind": "sampled"}), "no proof"),
        (runs("outside", "fta", [1.0], collapsed=True), "mean little"),
        ([decisions()], "“Female” is selected at a rate of 20.0%, against 50.0% for “Male”"),
    ],
)
def test_the_verdict_claims_no_more_than_is_known(records, phrase):
    assert phrase in job_summary(records, View(), [])


def test_junit_counts_checks_and_runs():
    verdicts = [Verdict(AWKWARD, "adult\x00", False, "too low"), Verdict("b", "adult", True, "fine")]
    records = [record(), record("sf", status="failed", reason="\x1b<crash>"), record("lfr", status="declined")]
    root = ElementTree.fromstring(junit(verdicts, records).encode())
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "1"]
    assert root.find(".//testcase").get("name") == AWKWARD
    assert root.find(".//error").text == "\\x1b<crash>"
    assert "**1 of 2 checks failed. 1 run failed.**" in job_summary(records, View(), verdicts)


def every_report(records, verdicts):
    texts = [render(records, format, View(), verdicts) for format in TEXT_FORMATS if format != "csv"]
    return [*texts, junit(verdicts, records), job_summary(records, View(), verdicts), *map(str, verdicts)]


def test_a_warning_stands_beside_pass_in_every_format():
    for text in every_report(PAIR, [Verdict("a", "adult", True, "it held", caveats=("A column leaks.",))]):
        assert 0 < text.index("A column leaks.") - text.index("it held") < 90


def test_inconclusive_is_named_in_every_format_and_fails_junit():
    verdicts = [Verdict("a", "adult", False, "too few", inconclusive=True)]
    assert all("INCONCLUSIVE" in text.upper() for text in every_report(PAIR, verdicts))
    assert ElementTree.fromstring(junit(verdicts, []).encode()).get("failures") == "1"


def test_choosing_a_format(tmp_path):
    assert choose_format(None, None) == "terminal"
    assert choose_format(Path("a.TEX"), None) == "latex"
    assert choose_format(Path("a.dat"), "csv") == "csv"
    for path, format in [(Path("a.dat"), None), (None, "word"), (None, "png"), (tmp_path, "html")]:
        with pytest.raises(InputError):
            choose_format(path, format)
    with pytest.raises(InputError, match="Unknown metric"):
        View(primary="luck")
    path = tmp_path / "new" / "table.md"
    assert write_report(PAIR, path, None) == [path]
    assert path.read_text(encoding="utf-8") == render(PAIR, "markdown")


def test_importing_reports_loads_nothing_heavy():
    heavy = "{'torch', 'pandas', 'matplotlib', 'scipy', 'jinja2'}"
    modules = "fairbench.reporting.render, fairbench.reporting.formats.junit"
    code = f"import sys, {modules}; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

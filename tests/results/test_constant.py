"""Praise needs evidence, and a lead over the constant model."""

import csv
import io
import json

import numpy as np
import pytest
from results.made_up import audited, full, record, runs

from fairbench.audit.fairness_matrix import Outcomes
from fairbench.reporting.formats.markdown import job_summary
from fairbench.reporting.render import View, render
from fairbench.results.comparison import tables
from fairbench.results.constant import constant_record
from fairbench.results.evidence import contrasts
from fairbench.results.fairea import region_names
from fairbench.results.gates import judge, parse_gate
from fairbench.results.pooling import pool

SPLIT = {"rows": {"train": 700, "validation": 100, "test": 200}}
# The constant model's accuracy is 0.752.
WEAK = full("bl", 0.77, 0.8) + full("lfr", 0.74, 0.999) + full("sf", 0.76, 0.95)


def test_the_constant_models_figures_are_those_of_an_audit():
    expected = Outcomes(np.arange(10) < 7, np.arange(10) >= 7).metrics(np.ones(10, bool))
    found = constant_record(record(majority_rate=0.7)).metrics
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_nothing_that_the_constant_model_matches_is_praised():
    (table,) = tables(WEAK)
    # SF is more accurate than the constant model, but its TFR of 0.73 is not higher.
    assert [test.outcome for test in contrasts(table, "tfr")] == ["dominated", "dominated"]
    assert [test.outcome for test in contrasts(table, "fta")] == ["dominated", "better"]
    assert table.best("tfr") == []
    assert [column.label for column in table.best("fta")] == ["SF"]
    assert region_names(table, "fta")[table.columns[1]] == "dominated"
    assert "No method is shown to be better than BL and the constant model" in job_summary(WEAK, View(), [])
    (verdict,) = judge([parse_gate("lfr.fta >= 0.99", ["lfr"])], WEAK)
    assert verdict.passed and "no more accurate" in verdict.caveats[0]


def test_a_lead_over_the_constant_model_that_could_be_chance_is_not_called_better():
    records = runs("bl", "tfr", [0.6] * 10, majority_rate=0.7) + runs("sf", "tfr", [0.67, 0.735] * 5, majority_rate=0.7)
    assert contrasts(tables(records)[0], "tfr")[0].outcome == "near constant"


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex", "html"])
def test_the_constant_model_is_in_every_table(format):
    text = render(WEAK, format)
    assert "Constant" in text and "0.858" in text  # its F-F1


def test_exports_add_the_constant_model_under_new_keys():
    (table,) = json.loads(render(WEAK, "json"))["tables"]
    assert table["constant"]["tfr"] == pytest.approx(0.752)
    assert [(each["label"], each["dominated"]) for each in table["columns"]] == [
        ("BL", False),
        ("LFR", True),
        ("SF", False),
    ]
    row = next(csv.DictReader(io.StringIO(render(WEAK, "csv"))))
    assert (row["metric"], float(row["constant"])) == ("acc", pytest.approx(0.752))


@pytest.mark.parametrize(
    ("acc", "fta", "seeds", "region"),
    [
        (0.87, 0.9, 10, "win-win"),
        (0.8502, 0.9, 10, "good trade-off"),  # its lead in accuracy is noise
        (0.83, 0.9, 10, "good trade-off"),
        (0.801, 0.9, 10, "fairer, trade-off unclear"),  # on Fairea's baseline, from (0.8, 0.85) to (1, 0.752)
        (0.77, 0.9, 10, "poor trade-off"),
        (0.87, 0.6, 10, "inverted"),
        (0.83, 0.6, 10, "lose-lose"),
        (0.87, 0.801, 10, "no evidence"),
        (0.87, 0.9, 3, "no evidence"),
    ],
)
def test_a_fairea_region_needs_evidence(acc, fta, seeds, region):
    (table,) = tables(full("bl", 0.85, 0.8, seeds, **SPLIT) + full("sf", acc, fta, seeds, **SPLIT))
    assert list(region_names(table, "fta").values()) == [region]


def test_overlapping_splits_weaken_the_evidence_in_pooled_tables_too():
    gains = [0.55, 0.59, 0.51, 0.62, 0.54, 0.49, 0.58, 0.63, 0.52, 0.56]

    def outcome(arrange, **fields):
        found = tables(runs("bl", "tfr", [0.5] * 10, **fields) + runs("sf", "tfr", gains, **fields))
        return contrasts(arrange(found)[0], "tfr")[0].outcome

    assert outcome(list, **SPLIT) == outcome(lambda found: pool(found, ["sex"]), **SPLIT) == "no evidence"
    assert outcome(list, fixed_test=True, **SPLIT) == "better"


@pytest.mark.parametrize(
    ("fields", "fixed"),
    [
        ({"fixed_test": True, **SPLIT}, True),
        ({"rows": {"train": 700, "validation": 100, "test": 4000}}, True),
        (SPLIT, False),
    ],
)
def test_a_fixed_test_set_is_named_even_in_records_that_do_not_say_so(fields, fixed):
    records = [audited({"sex": 0.5 + seed / 10}, seed=seed, **fields) for seed in range(3)]
    assert ("seed noise alone" in render(records, "markdown")) is fixed

"""A metric is declared once, and every part of the program then knows it."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import false_positive_rate_difference
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

import fairbench
from fairbench.results.metrics import FPR, HIGHER, LOWER, METRICS, TPR, Metric

COLUMNS = ["skill", "district"]
ROLES = {"label": "hired", "sensitive": "sex,region"}


@pytest.fixture(autouse=True)
def fpr_gap(monkeypatch):
    monkeypatch.setitem(METRICS, "fpr_gap", Metric("fpr_gap", "FPR gap", LOWER, "groups", (FPR,)))


def people(rows, seed):
    """The district hints at the sex, and the outcome depends on it."""
    generator = np.random.default_rng(seed)
    men, skill = generator.random(rows) < 0.5, generator.normal(size=rows)
    district = generator.normal(size=rows) + 2 * men - 1
    return pd.DataFrame(
        {
            "skill": skill,
            "district": district,
            "sex": np.where(men, "M", "F"),
            "region": generator.choice(["north", "south"], rows),
            "hired": (generator.random(rows) < expit(1.5 * skill + 0.6 * district)).astype(int),
        }
    )


def gap(model, table):
    return false_positive_rate_difference(table.hired, model.predict(table[COLUMNS]), sensitive_features=table.sex)


@pytest.fixture(scope="module")
def model():
    past = people(2000, 0)
    return LogisticRegression().fit(past[COLUMNS], past.hired)


def test_it_is_measured_with_an_interval_and_can_be_gated(model):
    table = people(3000, 1)
    gates = ["fpr_gap <= 0.1", "fpr_gap[sex] <= 0.1", "fpr_gap[region] <= 0.1"]
    result = fairbench.evaluate(model, table, gates=gates, **ROLES)
    assert [verdict.outcome for verdict in result.verdicts] == ["FAIL", "FAIL", "PASS"]
    assert "FPR gap [sex]" in result.verdicts[1].detail
    low, high = result["intervals"]["fpr_gap"]
    assert 0.1 < low < result["metrics"]["fpr_gap"] < high < low + 0.12
    assert result["metrics"]["fpr_gap"] == pytest.approx(gap(model, table))


def test_a_repair_aims_at_it(model):
    result = fairbench.mitigate(model, dataset=people(6000, 2), require="fpr_gap[sex] <= 0.1", **ROLES)
    assert [verdict.outcome for verdict in result.verdicts] == ["PASS"]
    fresh = people(20_000, 3)
    assert gap(result.model, fresh) < 0.1 < gap(model, fresh)


def test_a_rate_over_all_rows_is_one_line_too(model, monkeypatch):
    monkeypatch.setitem(METRICS, "recall", Metric("recall", "Recall", HIGHER, "nothing", (TPR,)))
    table = people(1000, 4)
    recall = recall_score(table.hired, model.predict(table[COLUMNS]))
    result = fairbench.evaluate(model, table, gates=[f"recall >= {recall - 0.01}", "recall >= 0.99"], **ROLES)
    assert result["metrics"]["recall"] == pytest.approx(recall)
    assert [verdict.outcome for verdict in result.verdicts] == ["PASS", "FAIL"]

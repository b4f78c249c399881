"""Group metrics against worked cases, AIF360, SciPy and a loop over pairs."""

import json
import logging
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import fairbench
from fairbench.audit.doubts import add_doubts, undefined_reasons
from fairbench.audit.group_tables import Decided, tabulate, target_matrix
from fairbench.audit.parity import Parity
from fairbench.data.grouping import Grouping


def group_tables(groupings, decisions, labels, classes, favorable):
    """A record's `groups` from plain arrays, and the reasons for what is missing."""
    labels = np.full(len(decisions), -1) if labels is None else labels
    tables, skipped = tabulate(groupings, Decided(decisions, labels, classes, favorable))
    add_doubts(tables)
    reasons = [reason for table in tables[: len(groupings)] for reason in undefined_reasons(table)]
    return [table.fields for table in tables], reasons + skipped


def audit(groups, decisions, labels=None, favorable=1, classes=("no", "yes")):
    """The table and reasons for one attribute, written as a letter a row with "?" for unknown."""
    names = tuple(sorted(set(groups) - {"?"}))
    codes = np.array([names.index(group) if group in names else -1 for group in groups], dtype=int)
    truth = None if labels is None else np.array(labels)
    (table,), reasons = group_tables([Grouping("s", names, codes)], np.array(decisions), truth, classes, favorable)
    assert json.loads(json.dumps(table, allow_nan=False)) == table
    return table, reasons


def column(table, key):
    return [group[key] for group in table["groups"]]


def test_parity_over_classes():
    table, _ = audit("AAAABBBB", [0, 1, 2, 2, 0, 1, 1, 2], favorable=None, classes="xyz")
    assert table["spd_by_class"] == {"x": 0, "y": 0.25, "z": 0.25}
    assert (table["spd"], table["class"]) == (0.25, "z")
    assert audit("AAAABBBB", [0, 1, 2, 2, 0, 1, 1, 2], favorable=0, classes="xyz")[0]["spd"] == 0


def test_signs_do_not_cancel():
    table, reasons = audit("AABB", [1, 0, 0, 1], [1, 0, 1, 0])
    assert (table["spd"], table["eod"], table["avod"], reasons) == (0, 1, 1, [])


def test_a_group_with_no_positives():
    table, (reason,) = audit("AABB", [1, 0, 0, 0], [1, 0, 0, 0])
    assert (table["spd"], table["eod"], table["avod"]) == (0.5, None, None)
    assert column(table, "tpr") == [1, None]
    assert reason.startswith("s: EOD and AVOD are undefined")


def test_a_third_group_with_no_positives_is_left_out():
    table, (reason,) = audit("AABBBCC", [1, 0, 1, 0, 0, 1, 1], [1, 0, 1, 1, 0, 0, 0])
    assert (table["eod"], table["avod"]) == (0.5, 0.25)
    assert "leave out" in reason
    assert not any(character.isdigit() for character in reason)


def test_a_group_with_no_negatives():
    table, (reason,) = audit("AABB", [1, 0, 1, 0], [1, 0, 1, 1])
    assert (table["eod"], table["avod"]) == (0.5, None)
    assert reason.startswith("s: AVOD is undefined")


def test_nobody_selected():
    table, (reason,) = audit("AABB", [0, 0, 0, 0], [1, 0, 1, 0])
    assert (table["spd"], table["impact_ratio"]) == (0, None)
    assert column(table, "impact_ratio") == [None, None]
    assert column(table, "below_four_fifths") == [False, False]
    assert "nobody was selected" in reason


def test_missing_group():
    table, _ = audit("aabb?", [1, 0, 1, 0, 1])
    assert (column(table, "values"), column(table, "rows"), table["unknown"]) == ([["a"], ["b"]], [2, 2], 1)


@pytest.mark.parametrize("groups", ["aa?", "???"])
def test_fewer_than_two_groups(groups):
    table, (reason,) = audit(groups, [1, 0, 1], [1, 0, 1])
    assert [table[key] for key in ("spd", "eod", "avod", "impact_ratio")] == [None] * 4
    assert "fewer than two groups" in reason


@pytest.mark.parametrize(("favorable", "ratios"), [(1, [1, 1 / 3]), (0, [1 / 3, 1])])
def test_favorable_class(favorable, ratios):
    table, _ = audit("AAAABBBB", [1, 1, 1, 0, 1, 0, 0, 0], favorable=favorable)
    assert (table["impact_ratio"], column(table, "impact_ratio")) == (1 / 3, ratios)
    assert column(table, "below_four_fifths") == [ratio < 1 for ratio in ratios]


def test_four_fifths_boundary():
    table, _ = audit("AAABBBBBB", [1, 1, 0, 1, 1, 1, 1, 1, 0])
    assert (table["impact_ratio"], column(table, "below_four_fifths")) == (0.8, [False, False])


def test_too_little_evidence():
    table, _ = audit("AABB", [1, 1, 0, 0])
    assert (table["spd"], column(table, "small")) == (1, [True, True])
    assert column(table, "p_value") == [None, pytest.approx(1 / 3)]
    assert column(audit("A" * 29 + "B" * 30, [1] * 59)[0], "small") == [True, False]


def test_rows_without_labels_count_towards_selection_only():
    table, _ = audit("AAABBB", [1, 0, 1, 1, 0, 0], [1, 0, -1, 1, 0, -1])
    assert (table["spd"], table["eod"], table["avod"]) == (pytest.approx(1 / 3), 0, 0)
    rows = pd.DataFrame({"s": list("AABB"), "hired": [1, 0, 1, 1]})
    record = fairbench.evaluate(dataset=rows, predictions="hired", sensitive="s")
    (table,), reason = record["groups"], record["undefined"]["eod"]
    assert (table["eod"], table["avod"], record["caveats"][reason]["code"]) == (None, None, "no_labels")


def test_intersections():
    sex, race = np.array([0, 0, 1, 1, -1]), np.array([0, 1, 0, 1, -1])
    groupings = [Grouping("sex", ("f", "m"), sex), Grouping("race", ("a", "b", "unseen"), race)]
    tables, _ = group_tables(groupings, sex ^ race, None, ("no", "yes"), 1)
    assert [(table["attributes"], table["spd"]) for table in tables] == [
        (["sex"], 0),
        (["race"], 0),
        (["sex", "race"], 1),
    ]
    assert column(tables[2], "values") == [["f", "a"], ["f", "b"], ["m", "a"], ["m", "b"]]
    assert tables[2]["unknown"] == 1


def test_an_intersection_of_too_many_cells_is_skipped():
    generator = np.random.default_rng(0)
    groupings = [Grouping(name, tuple("0123456"), generator.integers(7, size=3000, dtype=np.int8)) for name in "abc"]
    decisions, labels = generator.integers(2, size=(2, 3000))
    tables, (reason,) = group_tables(groupings, decisions, labels, ("no", "yes"), 1)
    assert ["".join(table["attributes"]) for table in tables] == ["a", "b", "c", "ab", "ac", "bc"]
    assert reason.startswith("a × b × c: not tabulated")


@pytest.mark.parametrize("favorable", [None, 0, 2])
def test_gaps_match_a_loop_over_pairs(favorable):
    counts = np.random.default_rng(1).integers(1, 40, size=(5, 3, 3))
    gaps = []
    for target in range(3) if favorable is None else [favorable]:
        rest = np.arange(3) != target
        rates = [
            np.array([c[:, target].sum(), c[target, target], c[rest, target].sum()])
            / [c.sum(), c[target].sum(), c[rest].sum()]
            for c in counts
        ]
        for first, second in combinations(rates, 2):
            rate, true, false = abs(first - second)
            gaps.append([rate, true, (true + false) / 2])
    with_empty_group = np.concatenate([counts, np.zeros((1, 3, 3), dtype=int)])
    cells = np.pad(with_empty_group.astype(float), ((0, 0), (0, 1), (0, 0)))  # no row lacks a label
    figures = Parity.of(np.stack([cells, cells]), target_matrix(3, favorable)).figures()
    assert [figures[name] for name in ("spd", "eod", "avod")] == pytest.approx(np.max(gaps, axis=0))


def test_fisher_matches_scipy():
    generator = np.random.default_rng(2)
    for size in [3, 6, 10, 40, 3000] * 12:
        rows = generator.integers(1, size, endpoint=True, size=2) if generator.random() < 0.5 else [size, size]
        groups = "A" * rows[0] + "B" * rows[1]
        table, _ = audit(groups, (generator.random(len(groups)) < np.repeat([0.4, 0.5], rows)).astype(int))
        expected = fisher_exact([[group["selected"], group["rows"] - group["selected"]] for group in table["groups"]])
        assert [value for value in column(table, "p_value") if value is not None] == [pytest.approx(expected.pvalue)]


def test_gaps_match_aif360():
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from aif360.datasets import BinaryLabelDataset
            from aif360.metrics import ClassificationMetric
    finally:
        logging.disable(logging.NOTSET)
    generator = np.random.default_rng(3)
    for favorable in (0, 1):
        groups, labels, decisions = generator.integers(2, size=(3, 200))
        truth, predicted = (
            BinaryLabelDataset(
                favorable_label=favorable,
                unfavorable_label=1 - favorable,
                df=pd.DataFrame({"s": groups, "y": values}),
                label_names=["y"],
                protected_attribute_names=["s"],
            )
            for values in (labels, decisions)
        )
        oracle = ClassificationMetric(truth, predicted, [{"s": 0}], [{"s": 1}])
        table, _ = audit(["AB"[group] for group in groups], decisions, labels, favorable)
        assert table["spd"] == pytest.approx(abs(oracle.statistical_parity_difference()))
        assert table["eod"] == pytest.approx(abs(oracle.equal_opportunity_difference()))
        assert table["avod"] == pytest.approx(oracle.average_abs_odds_difference())
        assert table["impact_ratio"] == pytest.approx(min(oracle.disparate_impact(), 1 / oracle.disparate_impact()))

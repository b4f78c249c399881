"""What a repair's report says, on made-up decisions."""

import numpy as np
import pandas as pd
import pytest

import fairbench
from fairbench.data.grouping import Grouping
from fairbench.repair.account import _side_effects, change_fields
from fairbench.reporting.sections.overview import who_is_selected
from fairbench.reporting.sections.repair_section import repair_facts, repair_findings, repair_grids
from fairbench.results.records import complete

BARE = {"method": "m", "dataset": "d", "model": "m", "seed": 0, "sensitive": ["race"], "metrics": {}}


def effects(**rates):
    """The cautions for large groups, each with its rate before and after."""
    common = {"rows": 5000, "small": False, "left_out": False}
    groups = [common | {"group": name, "before": was, "after": now} for name, (was, now) in rates.items()]
    return " ".join(_side_effects(groups))


def audited(**groups):
    """A record in which each group has so many selected, of so many rows."""
    rows = [(name, int(row < selected)) for name, (selected, size) in groups.items() for row in range(size)]
    table = pd.DataFrame(rows, columns=["race", "hired"])
    return complete(fairbench.evaluate(dataset=table, predictions="hired", sensitive="race", favorable="1"))


def repaired(record, **fields):
    candidate = {"family": "a blend", "start": "", "changed": True, "meets": True, "metrics": {}, "chance": 1}
    account = {"requirements": ["spd <= 0.3"], "figures": [], "candidates": [candidate], "chosen": 0, "groups": []}
    account |= {
        "changes": {"rows": 900, "gain": 1, "lose": 1},
        "validation_rows": 900,
        "cautions": [],
        "confidence": 0.95,
    }
    return record.replaced(repair=account | {"found": True, "passed": True} | fields)


@pytest.fixture(scope="module")
def unequal():
    return audited(a=(400, 500), b=(300, 500))


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [
        ((0.683, 0.701), (0.873, 0.815), "improves mostly"),
        ((0.5, 0.5), (0.8, 0.6), "improves only"),
        ((0.5, 0.55), (0.8, 0.72), "improves mostly"),  # up by a factor of 1.10, and down by 1.11
        ((0.5, 0.56), (0.8, 0.72), ""),
        ((0.0, 0.2), (0.8, 0.6), ""),
        ((0.5, 0.4), (0.8, 0.8), "gets worse, from 0.625 to 0.500"),
    ],
)
def test_levelling_down_is_a_top_that_falls_more_than_the_bottom_rises(low, high, said):
    found = effects(low=low, high=high)
    assert said in found if said else not found


def test_levelling_down_is_judged_by_whoever_ends_lowest():
    found = effects(a=(0.5, 0.7), b=(0.6, 0.51), c=(0.9, 0.7))
    assert "improves mostly" in found and "now 'b', at 51.0%" in found


def test_the_lowest_ratios_of_two_groups_are_told_apart(unequal):
    before = audited(a=(400, 500), b=(300, 500), c=(40, 100))
    after = repaired(audited(a=(400, 500), b=(340, 500), c=(72, 100)))
    headline, groups, *_ = repair_findings(before, after)
    assert "from 0.500 (race 'c', 100 rows) to 0.850 (race 'b', 500 rows)" in headline
    assert "'c' goes from 0.500 to 0.900 and race 'b' goes from 0.750 to 0.850" in groups
    assert "four fifths" not in headline
    assert "from 0.750 to 0.750" in next(repair_findings(unequal, repaired(unequal)))


@pytest.mark.parametrize("fields", [{}, {"needed": False}, {"requirements": [], "dropped": ["zone"]}])
def test_a_pass_under_four_fifths_says_so_in_its_headline(unequal, fields):
    headline = next(repair_findings(unequal, repaired(unequal, **fields)))
    assert "under four fifths: 0.750 on the test rows" in headline
    assert ("every requirement" in headline) == ("dropped" not in fields)


def test_so_does_one_that_is_under_it_only_on_the_whole_table(unequal):
    after = repaired(audited(a=(400, 500), b=(320, 500)), table={"rows": 2000, "metrics": {"impact_ratio": 0.79}})
    assert "under four fifths: 0.790 on the whole table." in next(repair_findings(unequal, after))


@pytest.mark.parametrize(
    ("name", "scale", "classes", "said"),
    [
        ("0", "probabilities", "01", "probability of “1” is above 0.7"),
        ("1", "probabilities", "01", "probability of “1” is at least 0.3"),
        ("0", "margins", "01", "margin of “0” is under 0.3"),
        ("2 or 0", "probabilities", "012", "probability of “1” is above 0.7"),
        ("0", "probabilities", "012", ""),
    ],
)
def test_a_threshold_says_who_is_selected(name, scale, classes, said):
    rule = {"class": name, "value": 0.3, "on": scale}
    record = complete(BARE, {"classes": list(classes), "favorable": "1", "threshold": rule})
    assert who_is_selected(record).removeprefix("a person is selected when the ") == said
    assert said in repair_facts(record, repaired(record))["Threshold"]


@pytest.mark.parametrize(("min_group", "left_out"), [(None, False), (50, True), ("10%", True), (5, False)])
def test_a_group_that_the_user_left_out_is_not_said_to_need_rows(unequal, min_group, left_out):
    race = Grouping("race", ("a", "b", "few"), np.repeat([0, 1, 2], [500, 500, 20]))
    selected = np.arange(1020) % 2 == 0
    fields = change_fields(selected, selected, np.ones(1020), [race], [race.only("ab")], min_group)
    after = repaired(unequal, **fields, min_group=min_group)
    for text in (*_side_effects(fields["groups"]), *repair_grids(unequal, after)[1].notes):
        assert ("--min-group" in text, "small to judge" in text) == (left_out, not left_out)
    assert repair_facts(unequal, after).get("Smallest group") == (min_group and f"--min-group {min_group}")

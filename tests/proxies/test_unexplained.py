"""A gap that nothing explains puts the proxy figures in doubt; and `explain` finds the columns behind each gap.

`python tests/proxies/test_unexplained.py 200` prints how often each world is doubted.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import fairbench
from fairbench.notes import Concern
from fairbench.reporting.render import render
from fairbench.results.records import complete

ROLES = {"sensitive": "group", "favorable": "1"}
EVEN, ONE_SMALL = (1_000, 1_000), (1_000, 1_000, 60)
# The groups' sizes, each column's mean in each group, and the flags. The model selects on the columns' sum.
UNEXPLAINED = {
    "a small group": (ONE_SMALL, {"x": (0, 0, -1.5), "v": 0}, {}),
    "a small group, as the reference": (ONE_SMALL, {"x": (0, 0, -1.5), "v": 0}, {"reference": {"group": "c"}}),
    "a small favored group": (ONE_SMALL, {"x": (0, 0, 1.5), "v": 0}, {}),
    "a small group, and an innocent legitimate column": (ONE_SMALL, {"x": (0, 0, -1.5), "v": 0}, {"legitimate": "v"}),
    "ten weak proxies": (EVEN, {f"x{index}": (0, -0.08) for index in range(10)}, {}),
    "an innocent column": (EVEN, {"x": (0, -0.6), "v": 0}, {"proxies": "v"}),
    "half is legitimate": (EVEN, {"x": (0, -0.6), "w": (0, -0.6), "v": 0}, {"proxies": "v", "legitimate": "w"}),
}
EXPLAINED = {
    "fair": (EVEN, {"x": 0, "v": 0}, {}),
    "fair, with small groups": ((800, 800, 300, 60, 20), {"x": 0, "v": 0}, {}),
    "a proxy": (EVEN, {"x": (0, -0.6), "v": 0}, {}),
    "legitimate": (EVEN, {"x": (0, -0.8), "w": (0, -0.5), "v": 0}, {"legitimate": "x,w"}),
    "legitimate, in a small group": (ONE_SMALL, {"x": (0, 0, -1.5), "v": 0}, {"legitimate": "x"}),
}


def world(sizes, means, seed=0):
    """A model and its table."""
    generator, groups = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    table = pd.DataFrame({"group": np.array(list("abcde"))[groups]})
    for name, mean in means.items():
        table[name] = generator.normal(np.broadcast_to(mean, len(sizes))[groups])
    return (lambda rows: (sum(rows[name] for name in means) > 0).astype(int)), table


def audit(sizes, means, flags, seed=0):
    return fairbench.evaluate(*world(sizes, means, seed), **ROLES | {"proxies": "auto"} | flags)


def state(result):
    (check,) = result["proxy_checks"]
    return "undefined" if not check["passed"] else "doubted" if check["doubts"] else "clear"


@pytest.mark.parametrize("name", UNEXPLAINED)
def test_an_unexplained_gap_is_never_cleared(name):
    for seed in range(2):
        result = audit(*UNEXPLAINED[name], seed)
        assert (
            state(result) != "clear" and "No column that may move was found to depend on group" not in result.report()
        )


@pytest.mark.parametrize("name", EXPLAINED)
def test_an_explained_gap_or_none_raises_no_alarm(name):
    assert [state(audit(*EXPLAINED[name], seed)) for seed in range(2)] == ["clear"] * 2


def test_the_doubt_bears_on_the_proxy_figures_of_its_attribute_and_says_what_settles_it():
    model, table = world(*UNEXPLAINED["an innocent column"][:2])
    table["coin"] = np.where(table.index % 2, "heads", "tails")
    keywords = {"sensitive": "group,coin", "favorable": "1", "proxies": "v"}
    gates = ["fta_proxy >= 0.9", "fta_proxy[coin] >= 0.9"]
    result = fairbench.evaluate(model, table, **keywords, gates=gates)
    (note,) = (note for note in complete(result).notes if note.code == "unexplained_gap")
    rates = model(table).groupby(table.group).mean()
    assert (note.concern, note.attribute, note.metrics) == (Concern.DOUBT, "group", ("fta_proxy", "tfr_proxy"))
    assert f"{100 * (rates.a - rates.b):.1f} points" in note and "--proxies auto" in note and "--legitimate" in note
    assert result["metrics"]["fta_proxy"] == 1
    assert [verdict.outcome for verdict in result.verdicts] == ["INCONCLUSIVE", "PASS"]


def test_two_attributes_that_share_a_small_group_do_not_excuse_each_other():
    model, table = world(*UNEXPLAINED["a small group"][:2])
    table["other"] = np.where(table.group == "c", "rare", np.where(table.index % 2, "odd", "even"))
    result = fairbench.evaluate(model, table, sensitive="group,other", favorable="1", proxies="auto")
    assert all(check["doubts"] for check in result["proxy_checks"])


def test_the_shared_small_group_is_doubted(shared):
    table = pd.read_csv(shared / "cases/verdicts/small-group-proxy.csv")
    found = fairbench.explain(lambda rows: (rows.x > 0) * 1, table, sensitive="race", favorable="1")
    assert found.verdict.startswith("By race, “Black” is selected") and "cannot be ruled out" in found.verdict
    assert state(found.record) == "doubted"


def test_each_harmed_group_gets_its_own_drivers_against_the_reference():
    # b falls behind by x alone, and c by w, which x offsets. d does best, so the widest pair is another.
    means = {"x": (0, -0.7, 0.6, 0.6), "w": (0, 0, -1.2, 0)}
    found = fairbench.explain(*world((2_000,) * 4, means), **ROLES, reference={"group": "a"})
    (check,), text = found.diagnosis["proxy_checks"], " ".join(str(found).split())
    gaps = {gap["low"]: gap for gap in check["gaps"] if gap["high"] == "a"}

    def rate(mean):
        return ndtr(mean / np.sqrt(2))

    assert set(gaps) == {"b", "c"} and check["gap"]["high"] == "d"
    assert gaps["b"]["drivers"] == pytest.approx({"group": 0, "x": rate(0) - rate(-0.7), "w": 0}, abs=0.035)
    x, w = (rate(-1.2) - rate(-0.6) + rate(0) - rate(0.6)) / 2, (rate(0.6) - rate(-0.6) + rate(0) - rate(-1.2)) / 2
    assert gaps["c"]["drivers"] == pytest.approx({"group": 0, "x": x, "w": w}, abs=0.035)
    assert "points less often than “a”. The gap runs through" in found.diagnosis["verdict"][0]
    assert f"is offset by x ({-100 * gaps['c']['drivers']['x']:.1f} points)" in text
    assert "Fisher" not in text and "if group were a instead of" in text.split("Row ")[1]


def test_a_proxy_that_goes_missing_is_named_and_written():
    _, table = world(EVEN, {"x": 0})
    table.loc[(table.group == "b") & (table.index % 2 == 0), "x"] = np.nan
    found = fairbench.explain(lambda rows: rows.x.notna() * 1, table, **ROLES)
    changed = found.proxy_counterexamples
    assert (changed.x.notna() == changed.changed_decision.astype(int)).all()
    assert changed.change[changed.x.isna()].str.contains("and x were missing instead of").sum() > 100


def test_a_record_with_only_the_widest_gap_is_reported_in_points():
    result = audit(*EXPLAINED["a proxy"])
    report = render([complete(result)], "markdown", result.view)
    del result["proxy_checks"][0]["gaps"], result["proxy_checks"][0]["gap"]["drivers"]
    assert render([complete(result)], "markdown", result.view) == report and "runs through x (" in report


def test_explain_weighs_its_shares():
    table = pd.DataFrame({"group": ["a", "b"] * 100, "x": np.arange(200), "w": [300] * 2 + [1] * 198})
    found = fairbench.explain(
        lambda rows: ((rows.x > 99) | (rows.x < 2) & (rows.group == "a")) * 1, table, **ROLES, weights="w"
    )
    assert f"2 of 200 rows ({600 / 798:.1%} by weight)" in found.diagnosis["verdict"][0]
    assert f"“b” loses most on balance: 1 of 100 rows ({300 / 399:.1%} by weight)" in found.verdict


if __name__ == "__main__":
    for name, setting in (UNEXPLAINED | EXPLAINED).items():
        print(name, dict(Counter(state(audit(*setting, seed)) for seed in range(int(sys.argv[1])))), flush=True)

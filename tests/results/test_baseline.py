import pytest
from results.made_up import audited, full, record, runs

from fairbench.errors import InputError
from fairbench.results.regressions import DEFAULT_METRICS, check_enough_seeds, regressions

BEFORE = [0.70 + 0.02 * seed for seed in range(10)]


def verdict(records, baseline=None, metric="acc"):
    (found,) = regressions(records, runs("sf", metric, BEFORE) if baseline is None else baseline, [metric], 0.005)
    return found


def shifted(changes, metric="acc", **fields):
    return runs("sf", metric, [value + change for value, change in zip(BEFORE, changes, strict=True)], **fields)


@pytest.mark.parametrize(
    ("changes", "passed"),
    [
        ([0] * 10, True),
        ([0.05] * 10, True),
        ([-0.005] * 10, True),  # evidence, but not larger than the tolerance
        ([-0.2] + [0.001] * 9, True),  # size, but no evidence
        ([-0.006] * 10, False),  # far smaller than the spread between seeds, so only pairing shows it
    ],
)
def test_a_regression_needs_size_and_evidence(changes, passed):
    assert verdict(shifted(changes, key="new options", fingerprint="new code")).passed is passed


def test_lower_is_better_for_gaps():
    assert not verdict(shifted([0.01] * 10, "spd"), metric="spd").passed
    assert verdict(shifted([-0.01] * 10, "spd"), metric="spd").passed


def test_ten_seeds_are_enough_for_a_dozen_methods():
    baseline = [run for index in range(12) for run in full(f"method{index}", 0.85, 0.9)]
    check_enough_seeds(baseline, range(10), 12, DEFAULT_METRICS)
    worse = [run.replaced(metrics=run.metrics | {"acc": run.metrics["acc"] - 0.01}) for run in baseline[:10]]
    verdicts = regressions(worse + baseline[10:], baseline, DEFAULT_METRICS, 0.005)
    assert len(verdicts) == 36
    assert [found.name for found in verdicts if not found.passed] == ["no regression in method0 ACC"]


@pytest.mark.parametrize(
    ("stored", "seeds", "metrics", "cause"),
    [
        (10, range(4), ["acc"], "--runs 5"),
        (4, range(10), ["acc"], "shares 4 seeds"),
        (10, range(10, 20), ["acc"], "shares 0 seeds"),
        (0, range(10), ["acc"], "no finished runs"),
        (10, range(10), ["acx"], "Unknown metric"),
        (10, range(10), ["positive_rate"], "direction"),
    ],
)
def test_a_check_that_could_never_fail_is_refused(stored, seeds, metrics, cause):
    with pytest.raises(InputError, match=cause):
        check_enough_seeds(runs("sf", "acc", BEFORE[:stored]), seeds, 1, metrics)


@pytest.mark.parametrize("tolerance", [-1, float("nan"), float("inf")])
def test_a_senseless_tolerance_is_refused(tolerance):
    with pytest.raises(InputError, match="--tolerance"):
        regressions([], [], ["acc"], tolerance)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "no runs"),
        ([*runs("sf", "acc", BEFORE), record("sf", 10, status="failed")], "failed"),
        (runs("sf", "acc", BEFORE, collapsed=True), "collapsed"),
        (runs("sf", "fta", BEFORE), "undefined"),
        (runs("cda", "acc", BEFORE), "no finished run"),
        (runs("sf", "acc", BEFORE, dataset="german"), "no finished run"),
        (runs("sf", "acc", BEFORE[:3]), "evidence needs 5"),
        (runs("sf", "acc", BEFORE, audit={"bounds": {"acc": [None, 1.0]}}), "no lower bound"),
    ],
)
def test_what_cannot_be_checked_fails(records, cause):
    found = verdict(records)
    assert not found.passed
    assert cause in found.detail


def test_the_same_key_settles_which_baseline_is_meant():
    baseline = runs("sf", "acc", BEFORE) + shifted([0.1] * 10, key="other")
    assert verdict(runs("sf", "acc", BEFORE), baseline).passed
    assert "2 versions" in verdict(runs("sf", "acc", BEFORE, key="third"), baseline).detail


def test_a_bounded_result_does_not_regress_against_itself_but_a_weaker_bound_does():
    def bounded(low):
        return runs("sf", "fta", [low] * 10, audit={"bounds": {"fta": [low, 0.99]}})

    assert verdict(bounded(0.9), bounded(0.9), "fta").passed
    assert not verdict(bounded(0.8), bounded(0.9), "fta").passed


def test_the_correction_for_shared_rows_never_turns_a_regression_into_a_pass():
    split = {"rows": {"train": 700, "test": 200}}
    steady = verdict(shifted([-0.02, -0.03] * 5, **split))
    noisy = verdict(shifted([-0.002, -0.002, -0.002, -0.002, -0.1] * 2, **split))
    assert (steady.outcome, noisy.outcome, noisy.passed) == ("FAIL", "INCONCLUSIVE", False)


def test_a_baseline_sees_each_attribute():
    old = [audited({"sex": 0.80, "race": 0.46}, seed=seed, metrics={"acc": 0.8}) for seed in range(10)]
    new = [audited({"sex": 0.69, "race": 0.49}, seed=seed, metrics={"acc": 0.8}) for seed in range(10)]

    def outcomes(metric):
        return {each.name.removeprefix("no regression in "): each.passed for each in regressions(new, old, [metric], 0)}

    assert outcomes("impact_ratio") == {
        "BL Impact ratio": True,
        "BL Impact ratio [sex]": False,
        "BL Impact ratio [race]": True,
    }
    assert outcomes("SPD[Race]") == {"BL SPD [Race]": True}
    assert outcomes("spd[age]") == {"SPD [age]": False}


def by_default(before, after, attributes=("sex",)):
    """The verdicts on ratios, when no metric is named. Only the first attribute's ratio moves."""
    metrics = dict.fromkeys(DEFAULT_METRICS, 0.8)
    old, new = (
        [
            audited(dict.fromkeys(attributes, 0.9) | {attributes[0]: ratio}, seed=seed, metrics=metrics)
            for seed, ratio in enumerate(ratios)
        ]
        for ratios in (before, after)
    )
    check_enough_seeds(old, range(6), 1, [])
    verdicts = regressions(new, old, [], 0.005)
    assert len(verdicts) == 3 + len(attributes) and all(each.passed for each in verdicts[:3] + verdicts[4:])
    return verdicts[3]


@pytest.mark.parametrize(
    ("before", "after", "attributes", "outcome"),
    [
        (0.95, [0.95] * 6, "abcde", "PASS"),
        (0.95, [0.48] * 6, "abc", "FAIL"),
        (0.95, [0.4] * 4 + [0.97] * 2, "a", "INCONCLUSIVE"),
        (0.95, [0.8] * 4 + [0.97] * 2, "a", "PASS"),  # still over four fifths
        (0.82, [0.75] * 4 + [0.85] * 2, "a", "PASS"),  # under it, but by a small fall
        (0.7, [0.4] * 6, "abcde", "INCONCLUSIVE"),  # six seeds are too few for five tests
    ],
)
def test_ratios_are_checked_by_default_on_six_seeds(before, after, attributes, outcome):
    found = by_default([before] * 6, after, attributes)
    assert found.outcome == outcome and ("--runs" in found.detail) == (outcome == "INCONCLUSIVE")


def test_a_baseline_that_has_no_ratio_is_not_asked_for_one():
    assert [each.passed for each in regressions(full("bl", 0.8, 0.9), full("bl", 0.8, 0.9), [], 0.005)] == [True] * 3

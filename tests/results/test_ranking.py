import random

import numpy as np
import pytest
from results.made_up import record
from scipy import stats

import fairbench
from fairbench.results.comparison import tables
from fairbench.results.ranking import Standings, boards
from fairbench.results.statistics import rank_test

# The ranks in Table 6 of Demšar (2006), "Statistical comparisons of classifiers over multiple data sets".
DEMSAR = np.array(
    [
        *([4, 3, 2, 1], [1, 2, 3, 4], [4, 1, 2, 3], [4, 1, 3, 2], [4, 2, 3, 1], [1, 2.5, 4, 2.5], [3, 2, 4, 1]),
        *([2.5, 2.5, 4, 1], [4, 3, 2, 1], [2.5] * 4, [4, 2.5, 1, 2.5], [3, 2, 4, 1], [4, 1, 2, 3], [3, 1, 4, 2]),
    ]
)


def runs(method, dataset, fta, acc=0.8, seeds=(0, 1), **fields):
    shared = {"dataset": dataset, "majority_rate": 0.7, "metrics": {"fta": fta, "acc": acc}}
    return [record(method, seed, **shared | fields) for seed in seeds]


def standings(*parts, metric="fta"):
    return Standings(boards(tables(run for part in parts for run in part))[0], metric)


def ranks(*parts, metric="fta"):
    return {entrant.method: rank for entrant, rank in standings(*parts, metric=metric).mean_ranks.items()}


def test_the_published_example():
    test = rank_test(DEMSAR)
    assert DEMSAR.mean(0) == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    # Demšar's 9.28 has no correction for ties: three pairs and one of four, so 1 - (3 * 6 + 60) / (14 * 60).
    assert test.statistic * (1 - 78 / 840) == pytest.approx(9.28, abs=0.01)
    assert test.critical_difference == pytest.approx(1.25, abs=0.005)
    assert test.significant and test.cliques(sorted(DEMSAR.mean(0))) == [(0, 3)]


def test_ranks_win_rates_and_friedman_agree_with_scipy():
    scores = np.random.default_rng(0).integers(90, 96, (8, 5)) / 100 + np.arange(5) / 100
    found = standings(*(runs(f"m{j}", f"d{i}", float(value)) for (i, j), value in np.ndenumerate(scores)))
    scores = scores.round(2)
    assert [found.mean_ranks[each] for each in found.ranked] == pytest.approx(stats.rankdata(-scores, axis=1).mean(0))
    assert (found.test.statistic, found.test.p_value) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))
    meetings = (np.sign(scores[:, :1] - scores[:, 1:]) + 1) / 2
    assert found.win_rate(found.ranked[0]) == pytest.approx(meetings.mean())


def test_few_datasets_show_nothing_and_two_methods_get_the_sign_test():
    assert not rank_test(np.tile([1.0, 2, 3], (5, 1))).significant
    assert rank_test(np.array([[1.0, 2]] * 7 + [[2, 1]])).p_value == pytest.approx(stats.binomtest(7, 8).pvalue)
    assert rank_test(np.full((8, 3), 2.0)).p_value == 1
    assert rank_test(np.tile([1.0, 2, 3], (6, 1))).cliques([1, 2, 3]) == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    "cheat",
    [
        runs("x", "a", 1.0, collapsed=True),
        runs("x", "a", 1.0, acc=0.7),
        runs("x", "a", 1.0, seeds=[0]) + runs("x", "a", None, seeds=[1], status="failed"),
        runs("x", "a", 1.0, seeds=[0]) + runs("x", "a", None, seeds=[1]),
        runs("x", "a", None, status="failed"),
        runs("x", "a", None, status="declined"),
        runs("x", "a", None),
        [],
    ],
)
def test_no_way_out_of_a_hard_dataset_pays(cheat):
    others = [runs(method, dataset, fta) for method, fta in (("bl", 0.5), ("sf", 0.6)) for dataset in "ab"]
    found = standings(*others, cheat, runs("x", "b", 0.99))
    entrant = found.ranked[-1]
    assert [found.ranks[dataset][entrant] for dataset in "ab"] == [3, 1]
    assert found.forfeits(entrant) == 1
    assert (found.mean(entrant) is None) == (sum(run.metrics["fta"] is not None for run in cheat) < 2)


def test_a_dataset_counts_once_however_many_settings_it_has():
    many = [runs(m, "a", fta, sensitive=[s]) for s in ("sex", "age", "race") for m, fta in (("bl", 0.9), ("sf", 0.8))]
    found = standings(*many, runs("bl", "b", 0.5), runs("sf", "b", 0.8))
    assert list(found.mean_ranks.values()) == [1.5, 1.5]
    assert found.mean(found.ranked[0]).value == pytest.approx(0.7)


def test_a_randomised_method_is_ranked_on_accuracy_alone():
    parts = runs("bl", "a", 0.5), runs("thresholds", "a", 1.0, acc=0.9, randomised=True)
    assert ranks(*parts) == {"bl": 1}
    assert ranks(*parts, metric="acc") == {"thresholds": 1, "bl": 2}


def test_what_nobody_defines_is_nobodys_fault():
    partly = [runs(m, "a", fta, seeds=[0]) + runs(m, "a", None, seeds=[1]) for m, fta in (("bl", 0.5), ("sf", 0.6))]
    assert ranks(*partly, runs("bl", "b", None), runs("sf", "b", None)) == {"sf": 1, "bl": 2}


def test_only_shared_seeds_count():
    steady = runs("bl", "a", 0.9, seeds=[0]) + runs("bl", "a", 0.1, seeds=[1])
    lucky = runs("sf", "a", 0.8, seeds=[0])
    assert ranks(steady, lucky) == {"bl": 1, "sf": 2}
    assert "leaves out 1 run" in " ".join(str(fairbench.report(steady + lucky, across=True, primary="fta")).split())


def test_means_that_print_alike_tie():
    assert ranks(runs("bl", "a", 0.8001), runs("sf", "a", 0.8003)) == {"bl": 1.5, "sf": 1.5}


def test_an_inexact_figure_gains_nothing():
    bounded = runs("sf", "a", 0.95, audit={"kind": "bounded", "bounds": {"fta": [0.7, 0.99]}})
    assert ranks(runs("bl", "a", 0.8), bounded) == {"bl": 1, "sf": 2}
    for fta, expected in ((0.95, 1.5), (0.7, 2)):
        assert ranks(runs("bl", "a", 0.8), runs("sf", "a", fta, audit={"kind": "sampled"}))["sf"] == expected


def test_the_order_of_the_records_does_not_matter():
    records = [run for i, m in enumerate(("bl", "sf", "x")) for d in "abc" for run in runs(m, d, 0.5 + i / 10)]
    assert ranks(random.Random(0).sample(records, len(records))) == {"x": 1, "sf": 2, "bl": 3}

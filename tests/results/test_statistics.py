import itertools
import random
import time
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from fairbench.results.fairea import pareto_front
from fairbench.results.statistics import confidence_interval, holm, paired_test, seeds_needed, sign_flip_greater


@pytest.mark.parametrize("seed", range(25))
def test_sign_flip_matches_listing_every_pattern_in_whole_numbers(seed):
    draw = random.Random(seed)
    counts = [draw.randint(-4, 6) for _ in range(draw.randint(1, 11))]
    sums = [np.dot(signs, counts) for signs in itertools.product((1, -1), repeat=len(counts))]
    # Differences of rates, with the float noise that real ones have.
    differences = [(700 + count) / 900 - 700 / 900 for count in counts]
    assert sign_flip_greater(differences) == sum(total >= sum(counts) for total in sums) / len(sums)
    assert paired_test(differences) == sum(abs(total) >= abs(sum(counts)) for total in sums) / len(sums)


def test_sign_flip_matches_scipy():
    differences = np.random.default_rng(0).normal(0.4, 1, 12)
    expected = stats.permutation_test([differences], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert paired_test(differences.tolist()) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("wins", "losses"), [(22, 10), (25, 15), (280, 220), (60, 0), (0, 60)])
def test_equal_sizes_give_the_sign_test_at_any_number_of_seeds(wins, losses):
    expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert sign_flip_greater([0.01] * wins + [-0.01] * losses) == pytest.approx(expected, rel=1e-9)


def test_hundreds_of_seeds_are_quick_and_never_too_significant():
    counts = np.random.default_rng(1).integers(-900, 1100, 300)
    chances = np.zeros(np.abs(counts).sum() + 1)
    chances[0] = 1
    for size in np.abs(counts):
        chances = (chances + np.roll(chances, size)) / 2
    exact = chances[: -counts[counts < 0].sum() + 1].sum()
    start = time.thread_time()  # the process's time would count threads that other tests left
    found = sign_flip_greater((counts / 9045).tolist())
    assert time.thread_time() - start < 1
    assert exact <= found <= exact * 1.25


def test_no_difference_is_no_evidence():
    assert paired_test([0.0] * 10) == paired_test([0.1, -0.1, 0.1, -0.1]) == paired_test([]) == 1


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_the_interval_matches_scipy():
    values = [0.1, 0.4, 0.35, 0.2, 0.22]
    assert confidence_interval(values) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert confidence_interval([1.0]) is None


@pytest.mark.parametrize(("tests", "sides"), list(itertools.product([1, 3, 7, 36, 51, 52], [1, 2])))
def test_seeds_needed_is_the_fewest_that_can_be_significant(tests, sides):
    assert seeds_needed(tests, sides) == next(n for n in range(99) if Fraction(tests * sides, 2**n) <= Fraction(1, 20))


def test_the_correction_for_overlapping_splits_by_hand():
    differences = [0.05, 0.09, 0.01, 0.12, 0.04, -0.01, 0.08, 0.13, 0.02, 0.06]
    error = np.std(differences, ddof=1) * np.sqrt(1 / 10 + 200 / 700)
    assert paired_test(differences) < 0.01
    assert paired_test(differences, 200 / 700) == pytest.approx(2 * stats.t.sf(0.059 / error, 9))
    assert confidence_interval(differences, 200 / 700) == pytest.approx(stats.t.interval(0.95, 9, 0.059, error))
    assert paired_test([0.01, 0.01001, 0.01], 200 / 700) == 0.25  # three seeds are never certain


def test_seeds_that_share_rows_do_not_find_differences_that_are_not_there():
    draw, found = np.random.default_rng(0), []
    for _ in range(300):
        rows = draw.normal(size=1000)  # two methods that are equally good, scored row by row
        differences = [draw.choice(rows, 200, replace=False).mean() for _ in range(10)]
        found.append([paired_test(differences, overlap) <= 0.05 for overlap in (0, 2 / 7)])
    plain, corrected = np.mean(found, axis=0)
    assert plain > 0.15 and corrected < 0.07


@pytest.mark.parametrize("seed", range(5))
def test_pareto_front_matches_brute_force(seed):
    points = [tuple(pair) for pair in np.random.default_rng(seed).integers(0, 6, (12, 2)).tolist()]
    beaten = {a for a in points for b in points if a != b and b[0] >= a[0] and b[1] >= a[1]}
    assert pareto_front(points) == sorted(set(points) - beaten)

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, demographic_parity_ratio, equal_opportunity_difference
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fairbench.data.grouping import Grouping
from fairbench.models.trees.ensemble import Ensemble
from fairbench.repair.estimates import Estimator
from fairbench.repair.forms.nodes import trees_of
from fairbench.repair.growing import Inputs
from fairbench.repair.problem import Problem, Rule, StartingModel
from fairbench.repair.requirements import parse_requirements
from fairbench.repair.search import Search
from fairbench.repair.strategies.correction import Basis, correct, fit_basis, memberships

GOOD = np.array([False, True])


def world(rows, seed, noise_columns=0):
    """Three groups; column 0 hints at the group, and the true margin depends on it."""
    generator = np.random.default_rng(seed)
    groups = generator.choice(3, rows, p=[0.6, 0.3, 0.1])
    values = generator.normal(size=(rows, 2 + noise_columns))
    values[:, 0] += 1.2 * groups
    margins = 1.5 * values[:, 1] - 0.6 * values[:, 0]
    return values, groups, margins, (generator.random(rows) < expit(margins)).astype(int)


def problem_of(groups, margins, labels, test_rows=2000, threshold=None, weights=None):
    """The rows, and their old model. The search itself reads no cell."""
    weights = np.ones(len(labels)) if weights is None else weights
    old = StartingModel("old", Rule(GOOD, threshold), np.column_stack([0 * margins, margins]), {}, {})
    audited = [Grouping("g", ("a", "b", "c"), groups)]
    return Problem(None, SimpleNamespace(names=["g"]), [], audited, labels, weights, test_rows, seed=0), old


def basis_of(problem, values):
    inputs = Inputs(values, *np.zeros((2, values.shape[1]), bool), {}, problem.weights, problem.blocks)
    return fit_basis(inputs, memberships(problem))


def run(problem, old, basis, *texts):
    search = Search(replace(problem, gates=parse_requirements(texts)), old, 0.95)
    if search.limits:
        correct(search, old, basis)
    return search


@pytest.fixture(scope="module")
def case():
    values, groups, margins, labels = world(8000, 0, noise_columns=6)
    problem, old = problem_of(groups, margins, labels)
    return problem, old, basis_of(problem, values)


def on_fresh_rows(candidate):
    values, groups, margins, labels = world(60_000, 1, noise_columns=6)
    trees = Ensemble.of(trees_of([candidate.trees()]), [candidate.shift], "sigmoid", values.shape[1])
    return margins + trees.margins(values)[:, 0] > 0, groups, labels


def test_figures_are_fairlearns_with_weights_and_unlabelled_rows():
    _, groups, margins, labels = world(3000, 0)
    weights = np.random.default_rng(0).uniform(0.2, 3, 3000)
    labels[::3] = -1
    problem, old = problem_of(groups, margins, labels, threshold=0.3, weights=weights)
    gates = parse_requirements("impact_ratio + spd[g] + eod + impact_ratio[g=b] > 0")
    figures = Estimator(replace(problem, gates=gates), old).figures(old, 0)
    selected, known = (expit(margins) >= 0.3).astype(int), labels >= 0
    everyone = {"y_true": selected, "y_pred": selected, "sensitive_features": groups, "sample_weight": weights}
    eod = equal_opportunity_difference(
        labels[known], selected[known], sensitive_features=groups[known], sample_weight=weights[known]
    )
    assert figures["impact_ratio"][0] == pytest.approx(demographic_parity_ratio(**everyone))
    assert figures["spd[g]"][0] == pytest.approx(demographic_parity_difference(**everyone))
    rates = [np.average(selected[groups == each], weights=weights[groups == each]) for each in range(3)]
    assert figures["impact_ratio[g=b]"][0] == pytest.approx(rates[1] / max(rates))
    assert figures["auc"][0] == pytest.approx(
        roc_auc_score(labels[known], margins[known], sample_weight=weights[known])
    )
    assert figures["eod"][0] == pytest.approx(eod)
    assert figures["acc"][0] == pytest.approx(np.average((selected == labels)[known], weights=weights[known]))


def test_the_draws_spread_as_the_gap_between_validation_and_test_rows_does():
    _, groups, margins, labels = world(8000, 0)
    problem, old = problem_of(groups, margins, labels)
    figures = Estimator(problem, old).figures(old, np.zeros(8000))["positive_rate"]
    expected = np.sqrt(figures[0] * (1 - figures[0]) * (1 / 8000 + 1 / 2000))
    assert figures[1:].std() == pytest.approx(expected, rel=0.15)


def test_the_cost_is_near_that_of_the_best_rule_which_linear_programming_finds():
    values, groups, margins, labels = world(3000, 0)
    densities = np.exp(-((values[:, :1] - 1.2 * np.arange(3)) ** 2) / 2) * [0.6, 0.3, 0.1]
    chances = densities / densities.sum(axis=1, keepdims=True)
    problem, old = problem_of(groups, margins, labels)
    estimates = chances[:, 1:] / chances[:, 1:].std(axis=0)
    parts = np.column_stack([np.ones(3000), estimates])
    outcome = run(problem, old, Basis([], parts, parts), "spd <= 0.1", "positive_rate >= 0")
    (candidate,) = [each for each in outcome.candidates if each.strength == 0]
    selected = candidate.margins > 0

    rates, gains = (chances / chances.sum(axis=0)).T, (2 * expit(margins) - 1) / 3000
    gaps = np.array([rates[a] - rates[b] for a in range(3) for b in range(3) if a != b])
    best = linprog(-gains, gaps, np.full(6, (gaps @ selected).max()), bounds=(0, 1))
    assert candidate.figures["spd"][0] == pytest.approx(0.1, abs=0.015)
    assert gains @ (margins > 0) + best.fun > 0.005
    assert gains @ selected > -best.fun - 0.002


def test_the_choice_holds_on_fresh_rows_and_its_estimate_is_not_flattered(case):
    outcome = run(*case, "impact_ratio >= 0.7")
    selected, groups, _ = on_fresh_rows(outcome.chosen)
    fresh = demographic_parity_ratio(selected, selected, sensitive_features=groups)
    assert outcome.before["impact_ratio"][0] < 0.55
    assert outcome.chosen.meets and 0.7 <= fresh <= 0.8
    assert fresh == pytest.approx(outcome.chosen.figures["impact_ratio"][0], abs=0.05)
    assert not any(
        each.chance >= outcome.chosen.chance and each.merit > outcome.chosen.merit for each in outcome.candidates
    )


def test_estimates_stop_where_they_would_only_memorise_their_rows():
    values, groups, margins, labels = world(900, 0, noise_columns=2)
    problem, _ = problem_of(groups, margins, labels)
    unrelated = basis_of(problem, np.random.default_rng(1).normal(size=values.shape))
    assert max((booster.num_trees() for booster in unrelated.boosters), default=0) <= 5
    related = basis_of(problem, values)
    assert [0 < booster.num_trees() < 15 for booster in related.boosters] == [True, True]


def test_fewer_test_rows_call_for_a_wider_allowance_up_to_a_limit(case):
    problem, old, basis = case
    few, many = (run(replace(problem, test_rows=rows), old, basis, "spd <= 0.15").chosen for rows in (300, 10**6))
    assert 0.08 <= few.figures["spd"][0] < many.figures["spd"][0] - 0.01 < 0.14


def test_gaps_and_the_selection_rate_are_steered_together(case):
    window = "positive_rate <= before.positive_rate - 0.05", "positive_rate >= 0.25"
    outcome = run(*case, "eod <= 0.12", *window)
    selected, groups, labels = on_fresh_rows(outcome.chosen)
    assert outcome.before["eod"][0] > 0.2
    assert equal_opportunity_difference(labels, selected, sensitive_features=groups) <= 0.12
    assert 0.25 <= selected.mean() <= outcome.before["positive_rate"][0] - 0.05


def test_a_requirement_on_auc_holds_the_search_back(case):
    case = replace(case[0], test_rows=10**6), *case[1:]
    free = run(*case, "spd <= 0.15").chosen
    floor = free.figures["auc"][0] + 1e-4
    held = run(*case, "spd <= 0.15", f"auc >= {floor}").chosen
    assert held.meets and held.figures["auc"][0] >= floor


def test_conflicting_requirements_give_the_nearest_candidate(case):
    outcome = run(*case, "impact_ratio >= 0.9", "acc >= before.acc")
    assert not any(each.meets for each in outcome.candidates)
    shortfalls = {each: sum(each.missed.values()) for each in outcome.candidates if not each.broken}
    assert shortfalls[outcome.chosen] <= min(shortfalls.values()) + 0.01


def test_selecting_nearly_everyone_is_no_answer(case):
    problem, old, _ = case
    outcome = run(problem, old, Basis([], *np.ones((2, 8000, 1))), "impact_ratio >= 0.8", "positive_rate >= 0.9")
    assert any(not each.missed and each.figures["positive_rate"][0] > 0.9 for each in outcome.candidates)
    assert not outcome.chosen.meets and outcome.chosen.figures["positive_rate"][0] < 0.8


def test_a_requirement_that_cannot_be_estimated_is_named(case):
    assert run(*case, "con >= 0.9", "spd <= 0.2").unaimed == ["con >= 0.9"]

"""The proof against enumeration and dense search, through a forward pass of the tests' own."""

import json
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairbench.models.interface import BUDGET
from fairbench.models.provers import relu as module
from fairbench.models.provers.relaxation import Axis, AxisNetwork

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
SHAPES = [(2,), (4,), (8, 2), (10, 6, 3), (12, 8, 8, 6, 4)]


def prove(terms, layers, axes, decisions, budget=BUDGET, advance=lambda settled: None):
    return module.Search(AxisNetwork(terms, layers, axes), decisions, budget, advance).prove()


def decide(row_term, layers, axes, points, dtype=np.float64):
    """One row's decisions at `points` [points, axes]."""
    values = row_term.astype(dtype)
    for axis, column in zip(axes, np.asarray(points, dtype=float).T, strict=True):
        term = axis.effect[column.astype(int)] if axis.kind == "choice" else column[:, None] * axis.effect
        values = values + term.astype(dtype)
    for weight, bias in layers:
        values = np.maximum(values, 0) @ weight.astype(dtype) + bias.astype(dtype)
    return values.argmax(axis=1)


def grid(axes, steps):
    values = [
        np.linspace(axis.low, axis.high, steps if axis.kind == "interval" else int(axis.high - axis.low) + 1)
        for axis in axes
    ]
    return np.array(list(product(*values)))


def random_case(seed, kinds, rows=40):
    """Row terms, layers, axes, and each row's decision at the first corner."""
    generator = np.random.default_rng(seed)
    widths = SHAPES[seed % len(SHAPES)]
    layers = [(generator.normal(size=pair), generator.normal(size=pair[1]) * 0.3) for pair in pairwise(widths)]
    axes = []
    for kind in kinds:
        strength = generator.choice([0.1, 0.5, 1.5])
        if kind == "choice":
            choices = int(generator.integers(1, 6))
            axes.append(Axis(kind, 0, choices - 1, generator.normal(size=(choices, widths[0])) * strength / 2))
        else:
            low, span = int(generator.integers(-9, 4)), int(generator.integers(0, 12))
            axes.append(Axis(kind, low, low + span, generator.normal(size=widths[0]) * strength / 6))
    terms = generator.normal(size=(rows, widths[0]))
    corner = [[axis.low for axis in axes]]
    return terms, layers, axes, np.concatenate([decide(term, layers, axes, corner) for term in terms])


def check(terms, layers, axes, decisions, points, **options):
    """Prove, and hold every verdict against `points` and every witness against the network."""
    result = prove(terms, layers, axes, decisions, **options)
    assert not (result.proved & result.biased).any()
    assert np.isnan(result.witnesses[~result.biased]).all()
    for row in np.flatnonzero(result.proved):
        assert (decide(terms[row], layers, axes, points) == decisions[row]).all()
    for row in np.flatnonzero(result.biased):
        for axis, value in zip(axes, result.witnesses[row], strict=True):
            assert axis.low <= value <= axis.high
            assert axis.kind == "interval" or value == int(value)
        assert decide(terms[row], layers, axes, result.witnesses[[row]]) != decisions[row]
    return result


@pytest.fixture(params=["with the attack", "bounds alone"])
def attack(request, monkeypatch):
    """Without the attack, biased rows reach the bounds, where a mistake would prove them fair."""
    if request.param == "bounds alone":
        monkeypatch.setattr(module.Search, "_descend", lambda *arguments: None)


@pytest.mark.usefixtures("attack")
def test_whole_number_boxes_are_decided_as_by_enumeration():
    verdicts = []
    for seed in range(40):
        case = random_case(seed, np.random.default_rng(seed).choice(["integer", "choice"], 1 + seed % 4))
        result = check(*case, grid(case[2], 0))
        assert (result.proved | result.biased).all()
        verdicts.append(result.proved)
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.usefixtures("attack")
def test_no_proved_row_has_a_counterexample_on_intervals():
    mixes = [(["interval"], 2000), (["interval"] * 2, 50), (["choice", "interval", "integer"], 80)]
    verdicts = []
    for seed in range(30):
        kinds, steps = mixes[seed % 3]
        case = random_case(seed, kinds)
        result = check(*case, grid(case[2], steps))
        assert (result.proved | result.biased).all()
        verdicts.append(result.proved)
    assert 0.2 < np.mean(verdicts) < 0.8


def test_ten_axes():
    terms, layers, axes, decisions = random_case(3, ["interval"] * 8 + ["choice"] * 2)
    result = check(terms, layers, axes, decisions, grid(axes, 2))
    assert (result.proved | result.biased).all()


def band(centre, half_width, height=2.0):
    """Class 1 scores a spike of `height` around `centre`, and class 0 a constant 1."""
    terms = -np.array([[centre - half_width, centre, centre + half_width]])
    weight = np.array([[0, 1], [0, -2], [0, 1]]) * height / half_width
    return terms, [(weight, np.array([1.0, 0]))]


@pytest.mark.parametrize(("low", "high"), [(17, 90), (-1e6, 1e7)])
def test_a_narrow_inner_band_is_caught(low, high):
    axes = [Axis("interval", low, high, np.ones(3))]
    result = check(*band(41.37, 1e-3), axes, np.array([0]), grid(axes, 9))
    assert result.witnesses[0, 0] == pytest.approx(41.37, abs=1e-3)
    assert prove(*band(41.37, 1e-3, height=0.9), axes, np.array([0])).proved.all()


def test_a_band_between_whole_numbers_does_not_count():
    axes = [Axis("integer", 17, 90, np.ones(3))]
    assert prove(*band(41.5, 0.4), axes, np.array([0])).proved.all()
    assert prove(*band(41, 0.4), axes, np.array([0])).witnesses.tolist() == [[41]]


def test_a_spent_budget_leaves_the_row_undecided():
    result = prove(*band(41.37, 1e-3), [Axis("interval", 17, 90, np.ones(3))], np.array([0]), budget=3)
    assert (result.proved.tolist(), result.biased.tolist()) == ([False], [False])


def test_a_comfortable_witness_is_preferred():
    terms, layers = band(41.37, 0.5)
    # A fourth unit makes the upper corner lose by a hair, which float32 cannot see.
    weight = np.vstack([layers[0][0], [0, 1 + 1e-10]])
    terms, layers, axes = (
        np.append(terms, [[-89]], axis=1),
        [(weight, layers[0][1])],
        [Axis("interval", 17, 90, np.ones(4))],
    )
    witnesses = prove(terms, layers, axes, np.array([0])).witnesses
    assert witnesses[0, 0] == pytest.approx(41.37, abs=0.5)
    assert decide(terms[0], layers, axes, witnesses, np.float32) == 1


def test_a_thousand_choices():
    generator = np.random.default_rng(0)
    terms, layers, _, _ = random_case(3, ["choice"])
    axes = [Axis("choice", 0, 999, generator.normal(size=(1000, 10)) * 0.15), Axis("integer", 0, 3, terms[0] / 20)]
    decisions = np.concatenate([decide(term, layers, axes, [[0, 0]]) for term in terms])
    result = check(terms, layers, axes, decisions, grid(axes, 0))
    assert (result.proved | result.biased).all()
    assert result.proved.any() and result.biased.any()


@pytest.mark.parametrize("budget", [5, 1000])
def test_a_verdict_does_not_depend_on_the_other_rows(budget, monkeypatch):
    terms, layers, axes, decisions = random_case(4, ["interval", "interval", "choice"], rows=60)
    together = prove(terms, layers, axes, decisions, budget)
    monkeypatch.setattr(module, "_BATCH", 7)
    settled = []
    apart = prove(terms[::-1], layers, axes, decisions[::-1], budget, settled.append)
    assert sum(settled) == 60
    np.testing.assert_array_equal(apart.proved[::-1], together.proved)
    np.testing.assert_allclose(apart.witnesses[::-1], together.witnesses)


def test_axes_with_no_effect_prove_even_a_tie():
    axes = [Axis("interval", 0, 1, np.zeros(2)), Axis("choice", 0, 2, np.zeros((3, 2)))]
    assert prove(np.zeros((2, 2)), [], axes, np.array([0, 1])).proved.all()


def test_a_dead_network_is_proved_even_on_a_tie():
    layers = [(-np.ones((3, 2)), -np.ones(2)), (np.array([[1.0, 2], [3, 1]]), np.zeros(2))]
    assert prove(np.zeros((1, 3)), layers, [Axis("interval", -5, 5, np.ones(3))], np.array([0]), 50).proved.all()


def test_the_first_class_wins_a_tie():
    axes = [Axis("integer", 0, 4, np.array([1.0, 0]))]
    result = prove(np.array([[0.0, 0], [0, 4]]), [], axes, np.array([0, 1]))
    assert result.proved.tolist() == [True, False]
    assert result.witnesses[1].tolist() == [4]


def test_a_box_of_one_point():
    result = prove(np.array([[0.0, 1], [0, 3]]), [], [Axis("interval", 2, 2, np.array([1.0, 0]))], np.array([1, 1]))
    assert (result.proved.tolist(), result.biased.tolist()) == ([False, True], [True, False])


@pytest.mark.parametrize("kind", ["integer", "interval"])
@pytest.mark.parametrize("limit", [1e9, 1e18, 1e308])
def test_huge_ranges(kind, limit):
    for seed in range(2, 5):
        terms, layers, (axis,), decisions = random_case(seed, [kind], rows=8)
        axes = [Axis(kind, -limit, limit, axis.effect)]
        reach = np.rint(np.geomspace(1, limit / 10, 300))
        with np.errstate(all="ignore"):
            result = check(terms, layers, axes, decisions, np.concatenate([-reach, reach])[:, None], budget=500)
        assert limit > 1e9 or (result.proved | result.biased).all()


def test_numbers_that_are_not_finite_prove_nothing():
    terms, layers, axes, decisions = random_case(3, ["interval", "choice"], rows=4)
    terms[0, 0], terms[1, 0] = np.nan, np.inf
    result = prove(terms, layers, axes, decisions)
    assert (result.proved | result.biased).tolist() == [False, False, True, True]


def test_no_rows_and_one_class():
    axes = [Axis("interval", 0, 1, np.ones(1))]
    assert prove(np.zeros((0, 1)), [], axes, np.zeros(0, dtype=int)).witnesses.shape == (0, 1)
    assert prove(np.zeros((2, 1)), [], axes, np.zeros(2, dtype=int)).proved.all()


@pytest.mark.skipif(not REFERENCE.is_dir(), reason="the authors' networks are not beside the checkout")
@pytest.mark.parametrize("model", ["adult-bl", "adult-sf-all"])
def test_the_authors_networks_give_the_brute_force_count(model):
    saved = json.loads((REFERENCE / f"{model}.json").read_text())
    (weight, bias), *layers = [(np.array(layer["weight"]), np.array(layer["bias"])) for layer in saved["layers"]]
    rows = pd.read_csv(REFERENCE / "adult-test.csv.gz")[saved["features"]].to_numpy()
    axes = [Axis("integer", 0, rows[:, column].max(), weight[column]) for column in (-3, -2, -1)]
    terms = rows[:, :-3] @ weight[:-3] + bias
    result = prove(terms, layers, axes, decide(terms, layers, axes, rows[:, -3:]))
    expected = pd.read_csv(REFERENCE / "expected.csv", index_col=[0, 1]).loc[model, "age+race+sex"]
    assert result.proved.sum() == expected.true_fair + expected.false_fair
    assert result.biased.sum() == expected.true_biased + expected.false_biased

"""Random ensembles against a plain walk, and models that are misread on purpose."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from forests import ROLES, applicants, brute_force, counts, fitted, typed

import fairbench
from fairbench import compiling
from fairbench.models import structure
from fairbench.models.trees.classifier import WalkedTrees
from fairbench.models.trees.ensemble import LEAF, Ensemble, Tree
from fairbench.models.trees.probes import is_probed
from fairbench.models.trees.rule import UNSURE, Rule, verdict
from fairbench.opening.any_model import open_model

CELLS = [np.nan, -np.inf, -2, -0.5, 0, 1e-36, 0.5, 1, 2, 2.5, 63, 64, 65, 200, 1e30, np.inf]


def random_tree(generator, output):
    splits = int(generator.integers(0, 12))
    tested, left = np.full(2 * splits + 1, LEAF), np.zeros(2 * splits + 1, int)
    for first in range(1, len(tested), 2):
        node = generator.choice(np.flatnonzero(tested[:first] == LEAF))
        tested[node], left[node] = generator.integers(4), first
    pools = {2: [0, 1, 2, 63], 3: [0, 2, 64, 200]}
    sets = {
        node: generator.choice(pools[index], generator.integers(4), replace=False)
        for node, index in enumerate(tested)
        if index in pools
    }
    size = len(tested)
    limits, values = generator.choice(CELLS[2:-1], size), generator.normal(size=size).astype(np.float32)
    return Tree(tested, limits, left, np.where(left, left + 1, 0), values, generator.random(size) < 0.5, sets, output)


def leaf_value(tree, row, zero_missing):
    node = 0
    while tree.input[node] != LEAF:
        cell = row[tree.input[node]]
        if math.isnan(cell) or (tree.input[node] == zero_missing and abs(cell) < 1e-35):
            left = tree.missing_left[node]
        elif node in tree.categories:
            left = np.floor(cell) in tree.categories[node]
        else:
            left = cell <= tree.threshold[node]
        node = tree.left[node] if left else tree.right[node]
    return tree.values[node]


@pytest.mark.parametrize("seed", range(8))
def test_margins_are_those_of_a_plain_walk_to_the_last_bit(seed, either_way):
    generator, precision = np.random.default_rng(seed), (np.float32, np.float64)[seed % 2]
    base = generator.normal(size=1 + seed % 3).astype(np.float32)
    trees = [random_tree(generator, number % len(base)) for number in range(3 * seed)]
    ensemble = Ensemble.of(trees, base, "softmax", 4, rounds_sums=precision is np.float32)
    ensemble = replace(ensemble, zero_missing=ensemble.input == 1)
    inputs = generator.choice(CELLS, (generator.choice([1, 64, 513, 600]), 4))
    expected = np.tile(base.astype(precision), (len(inputs), 1))
    for tree in trees:
        expected[:, tree.output] += [leaf_value(tree, row, zero_missing=1) for row in inputs]
    assert np.array_equal(ensemble.margins(inputs), expected)


@pytest.mark.parametrize(("chosen", "is_softmax"), [(-1, False), (0, False), (0, True), (2, True)])
def test_a_sure_verdict_holds_at_every_corner_of_its_box(chosen, is_softmax):
    generator = np.random.default_rng(0)
    low = generator.normal(size=(3, 2_000))
    high, cut = low + generator.exponential(0.05, low.shape), math.inf if chosen < 0 else 0.2
    found = verdict(low, high, Rule(chosen, cut, cut, 0.01, is_softmax))
    assert set(found) == {UNSURE, 0, 1, 2} and (found == UNSURE).mean() < 0.25
    for corner in product([False, True], repeat=3):
        margins = np.where(np.array(corner)[:, None], high + 0.01, low - 0.01)
        rivals = np.where(np.arange(3)[:, None] == chosen, -np.inf, margins)
        lead = margins[chosen] - (np.log(np.exp(rivals).sum(axis=0)) if is_softmax else 0)
        decided = np.where(lead > cut, chosen, rivals.argmax(axis=0))
        assert (decided == found)[found != UNSURE].all()


@pytest.mark.parametrize("missing", [False, True])
def test_each_attribute_alone_and_the_corners_get_the_counts_of_brute_force(missing, either_way, monkeypatch):
    monkeypatch.setattr(WalkedTrees, "pairs_a_sweep", 1)  # so that the rows come in several blocks
    model, table = fitted("lightgbm"), applicants()
    if missing:
        table.loc[::7, "race"] = np.nan

    def predict_proba(rows):
        return model.predict_proba(typed(rows))

    def fta(values):
        true_fair, _, false_fair, _ = brute_force(predict_proba, table, values=values)
        return pytest.approx((true_fair + false_fair) / len(table))

    record = fairbench.evaluate(model, table, **ROLES)
    assert counts(record) == brute_force(predict_proba, table)
    for found in record["groups"][:3]:
        name = found["attributes"][0]
        assert found["fta"] == fta({name: table[name].dropna().unique()}) != 1
    corners = {"sex": "Female", "race": "asian", "age": 30}, {"sex": "Male", "race": "white", "age": 41}
    own, *others = (predict_proba(table.assign(**each)).argmax(axis=1) for each in ({}, *corners))
    assert record["corners"]["fta"] == pytest.approx((others == own).all(axis=0).mean())

    plain = fairbench.evaluate(predict_proba, table, **ROLES)
    for name in ("spd_iv", "eod_iv", "avod_iv"):
        assert record["metrics"][name] == pytest.approx(plain["metrics"][name])


def test_a_leaf_that_is_misread_is_noticed_though_it_moves_few_decisions(monkeypatch):
    model, table, read_estimator = fitted("xgboost"), applicants(2_000), structure.read_estimator
    expected = brute_force(lambda rows: model.predict_proba(typed(rows)), table)
    for seed in range(3):

        def misread(*arguments, seed=seed):
            ensemble, *rest = read_estimator(*arguments)
            values = ensemble.values.copy()
            values[np.random.default_rng(seed).choice(np.flatnonzero(ensemble.input == LEAF))] += 0.01
            return replace(ensemble, values=values), *rest

        monkeypatch.setattr(structure, "read_estimator", misread)
        record = fairbench.evaluate(model, table, **ROLES)
        assert counts(record) == expected and any("scores some rows differently" in each for each in record["warnings"])


def test_a_misreading_that_only_counterparts_meet_is_noticed(monkeypatch):
    model, table, read_estimator = fitted("xgboost"), applicants(2_000), structure.read_estimator
    table.loc[table.sex == "Female", "job"] = "cook"

    def misread(*arguments):
        ensemble, transform, *rest = read_estimator(*arguments)

        def wrongly(cells):
            return transform(cells.assign(income=cells.income + 5 * ((cells.sex == "Female") & (cells.job == "pilot"))))

        return ensemble, wrongly, *rest

    monkeypatch.setattr(structure, "read_estimator", misread)
    assert any("scores some rows differently" in each for each in fairbench.evaluate(model, table, **ROLES)["warnings"])


@pytest.mark.parametrize(("rows", "scored"), [(10_000, 20_000), (29_997, 39_996)])
def test_the_library_scores_each_row_once_and_some_counterparts(rows, scored, monkeypatch):
    from fairbench.models.trees.boosters import XGBoost

    asked, probabilities = [], XGBoost.probabilities
    monkeypatch.setattr(XGBoost, "probabilities", lambda *both: asked.append(len(both[1])) or probabilities(*both))
    fairbench.evaluate(fitted("xgboost"), applicants(rows), **ROLES)
    assert scored <= sum(asked) < scored + 3_000


def test_work_is_compiled_once_it_adds_up_or_comes_in_a_large_piece(monkeypatch):
    monkeypatch.setattr(compiling, "PLAIN_SECONDS", 8)
    assert [compiling.worth_compiling("many", 1) for _ in range(10)] == [False] * 8 + [True] * 2
    assert [compiling.worth_compiling("large", seconds) for seconds in (1, 3, 0)] == [False, True, True]


def misread(ensemble, generator):
    """One wrong cut, direction, input, category or leaf."""
    kind = generator.choice(["cut", "missing", "sides", "input", "category", "leaf"])
    inner, sets = ensemble.input != LEAF, ensemble.sets
    among = {"leaf": ~inner, "cut": inner & ~ensemble.is_set, "category": sets[:, 0] < sets[:, 1]}.get(kind, inner)
    node = generator.choice(np.flatnonzero(among))

    def changed(name, value):
        array = getattr(ensemble, name).copy()
        array[node] = value
        return {name: array}

    members = np.setxor1d(ensemble.codes[slice(*sets[node])], generator.integers(5))
    codes = np.append(ensemble.codes, members).astype(np.int32)
    step = generator.choice([-1, 1]) * 10.0 ** generator.integers(-5, 1)
    changes = {
        "cut": changed("threshold", ensemble.threshold[node] + step),
        "missing": changed("missing_left", not ensemble.missing_left[node]),
        "sides": changed("left", ensemble.right[node]) | changed("right", ensemble.left[node]),
        "input": changed("input", generator.choice([1, 2, 4] if ensemble.is_set[node] else [0, 3, 5])),
        "category": changed("sets", [len(ensemble.codes), len(codes)]) | {"codes": codes},
        "leaf": changed("values", ensemble.values[node] + step),
    }
    return kind, replace(ensemble, **changes[kind])


@pytest.mark.parametrize(
    ("library", "classes", "options"),
    [("xgboost", 2, {"max_cat_to_onehot": 1}), ("lightgbm", 3, {}), ("lightgbm", 2, {"zero_as_missing": True})],
)
def test_probes_catch_every_misreading_that_a_counterpart_of_each_row_does(library, classes, options, monkeypatch):
    monkeypatch.setattr(compiling, "PLAIN_SECONDS", -1)
    model, table = fitted(library, classes, n_estimators=5, **options), applicants(10_000, classes=classes)
    subject = open_model(model, ROLES).load(table).case().subject
    outside, trees, generator = subject.model.model, subject.model.structure, np.random.default_rng(0)
    assert is_probed(trees, outside)
    rows, counterparts = outside.sample, subject.counterparts
    samples = rows, rows.changed(counterparts.changes(counterparts.draw(generator, len(rows))))
    inputs = np.vstack([trees.feed(each) for each in samples])
    scores, caught = np.vstack([outside.scores(each) for each in samples]), set()
    for _ in range(60):
        kind, wrong = misread(trees.ensemble, generator)
        if not np.allclose(wrong.probabilities(inputs), scores, 0, 1e-4):
            caught.add(kind)
            assert not is_probed(replace(trees, ensemble=wrong), outside), kind
    assert len(caught) == 6

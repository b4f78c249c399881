"""The audit as a whole, against brute force, the paper's identities and the authors' networks."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from cases import scored
from examples import people
from stacks import CPU, LINK, dataset_of, married

import fairbench
from fairbench.audit import check as checks
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.group_tables import Decided
from fairbench.audit.outcomes import is_collapsed
from fairbench.audit.subjects import Subject
from fairbench.data.encoding import VALUE, Encoder, fit_encoder
from fairbench.models.interface import Wrapper
from fairbench.models.network import Network


def random_case(seed, **description):
    """A random network on a small table with two to four classes."""
    generator, table = np.random.default_rng(seed), married(80, seed=seed)
    table["decision"] = generator.permutation(np.arange(80) % (2 + seed % 3))
    dataset = dataset_of(table, links=(LINK,), favorable=1, **description)
    encoder = fit_encoder(dataset.schema.columns, dataset.coded, "onehot")
    network = Network.glorot((encoder.width, 9, 5, len(dataset.schema.classes)), [generator], CPU)
    return table, dataset, subject_of(dataset, encoder, network)


def subject_of(dataset, encoder, network):
    return Subject.of(network.classifier(dataset.schema, encoder, margins=False), dataset)


def decisions_for(table, dataset, subject):
    features = subject.model.encoder.encode(dataset.schema.code(table, "The table")[0], dtype=np.float64)
    return Network.from_arrays(subject.model.layers)(torch.from_numpy(features)[None])[0].argmax(1).numpy()


@pytest.mark.parametrize("seed", range(12))
def test_every_metric_over_counterparts_equals_brute_force_and_keeps_the_identities(seed):
    table, dataset, subject = random_case(seed)
    fields = scored(subject, dataset)
    metrics, own = fields["metrics"], decisions_for(table, dataset, subject)

    combinations = list(product(("Female", "Male"), range(table.age.min(), table.age.max() + 1)))
    copies = [table.assign(sex=sex, age=age) for sex, age in combinations]
    grid = np.array([decisions_for(copy, dataset, subject) for copy in copies])
    fair, right = (grid == own).all(0), own == table.decision
    cells = [(right & fair).mean(), (right & ~fair).mean(), (~right & fair).mean(), (~right & ~fair).mean()]
    assert [metrics[name] for name in ("tfr", "tbr", "ffr", "fbr")] == pytest.approx(cells)
    assert metrics["tfr"] + metrics["tbr"] == pytest.approx(metrics["acc"])
    assert metrics["tfr"] + metrics["ffr"] == pytest.approx(metrics["fta"])
    if metrics["tfr"]:
        precision, recall = fair[right].mean(), right[fair].mean()
        harmonic = 2 * precision * recall / (precision + recall)
        assert [metrics[f"fair_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(
            [precision, recall, harmonic]
        )
    assert fields["corners"]["fta"] == pytest.approx((grid[[0, -1]] == own).all(0).mean())

    by_sex, positive = (grid == 1).reshape(2, -1, len(table)), (table.decision == 1).to_numpy()
    rate, hit, miss = (abs(np.diff(by_sex[:, :, rows].mean((1, 2)))[0]) for rows in (slice(None), positive, ~positive))
    of_sex = next(group for group in fields["groups"] if group["attributes"] == ["sex"])
    assert [of_sex[f"{name}_iv"] for name in ("spd", "eod", "avod")] == pytest.approx([rate, hit, (hit + miss) / 2])

    roles = {"Female": "Wife", "Male": "Husband"}
    linked = [copy.assign(role=copy.role.where(copy.role == "Single", copy.sex.map(roles))) for copy in copies]
    unchanged = np.array([decisions_for(copy, dataset, subject) == own for copy in linked]).all(0)
    assert metrics["fta_linked"] == pytest.approx(unchanged.mean())


@pytest.mark.parametrize("seed", range(11))
def test_theorem_2_accurately_fair_rows_have_no_gap_over_their_counterparts(seed):
    _, dataset, subject = random_case(seed)
    own = subject.own
    rows = np.flatnonzero(checks.check(subject).fair)
    # With their decisions as their labels, the fair rows are a set on which accurate parity holds.
    within = subject.only_rows(rows)
    metrics = scored(within, replace(dataset.take(rows), labels=own[rows]))["metrics"]
    assert metrics["tfr"] == 1 and metrics["spd_iv"] == 0
    assert metrics["eod_iv"] == (0 if (own[rows] == 1).any() else None)
    assert metrics["avod_iv"] == (0 if 0 < (own[rows] == 1).mean() < 1 else None)


@pytest.mark.parametrize("seed", range(6))
def test_a_proof_gives_the_exhaustive_answer_and_a_search_never_less(seed, monkeypatch):
    _, dataset, subject = random_case(seed, sensitive=["age", "region", "sex"])
    arguments = subject, dataset
    listed = scored(*arguments)
    monkeypatch.setattr(checks, "MOST_LISTED", 1)
    bounded = scored(*arguments)
    sampled = scored(Subject.of(Wrapper(subject.model), dataset), *arguments[1:])
    assert [each["audit"]["kind"] for each in (listed, bounded, sampled)] == ["exhaustive", "bounded", "sampled"]
    for name in ("fta", "tfr", "fta_linked"):
        assert sampled["metrics"][name] >= bounded["metrics"][name] == listed["metrics"][name]
    assert sampled["audit"]["fta_lower"] is None and sampled["audit"]["fta_upper"] == sampled["metrics"]["fta"]
    assert "spd_iv" in bounded["audit"]["estimated"]
    assert bounded["metrics"]["spd_iv"] == pytest.approx(listed["metrics"]["spd_iv"], abs=0.1)


def test_undecided_rows_count_as_biased_and_widen_the_bounds():
    arguments = {"label": "decision", "sensitive": ["income", "debt", "age"], "continuous": "age"}
    table = people(600).assign(decision=lambda rows: rows.region == "north")
    full, short = (fairbench.train("bl", table, proof_budget=budget, epochs=2, **arguments)[0] for budget in (None, 1))
    audit = short["audit"]
    assert full["audit"]["undecided"] == 0 < audit["undecided"]
    assert short["metrics"]["fta"] == audit["fta_lower"] <= full["metrics"]["fta"] <= audit["fta_upper"]
    assert audit["fta_upper"] - audit["fta_lower"] == pytest.approx(audit["undecided"] / 120)


@pytest.mark.parametrize("seed", range(10))
def test_the_bounds_are_the_extremes_over_every_way_of_settling_the_undecided(seed):
    generator = np.random.default_rng(seed)
    correct, state = generator.random(14) < 0.6, generator.permutation([0] * 4 + [1] * 4 + [2] * 6)
    outcomes = []
    for settled in product((False, True), repeat=6):
        fair = state == 0
        fair[state == 2] = settled
        outcomes.append(Outcomes(correct, ~correct).metrics(fair))
    for name, bounds in Outcomes(correct, ~correct).bounds(state == 0, state == 1).items():
        assert bounds == pytest.approx([min(each[name] for each in outcomes), max(each[name] for each in outcomes)])


@pytest.mark.parametrize(
    ("others", "majority", "collapsed"),
    [(0, 0.7, True), (5, 0.7, True), (50, 0.7, False), (5, 0.99, False), (0, 0.999, True), (5, None, True)],
)
def test_nearly_constant_is_collapsed_unless_the_label_is_too(others, majority, collapsed):
    labels = np.full(1000, -1) if majority is None else (np.arange(1000) < 1000 - 1000 * majority).astype(int)
    assert is_collapsed(Decided((np.arange(1000) < others).astype(int), labels, "ny")) is collapsed


def test_the_authors_networks_give_the_expected_counts(shared):
    table = pd.read_csv(shared / "reference/adult-test.csv.gz")
    for expected in pd.read_csv(shared / "reference/expected.csv").itertuples():
        saved = json.loads((shared / f"reference/{expected.model}.json").read_text())
        dataset = dataset_of(table, label="label", favorable=1, sensitive=expected.sensitive.split("+"))
        network = Network(
            [(torch.tensor([each["weight"]]), torch.tensor([[each["bias"]]])) for each in saved["layers"]]
        )
        as_they_stand = Encoder(np.arange(13), np.full(13, VALUE), np.zeros(13), np.zeros(13), np.ones(13))
        fields = scored(subject_of(dataset, as_they_stand, network), dataset)
        counts = fields["audit"]["counts"] | {"fair_at_corners": fields["corners"]["fta"] * expected.rows}
        assert counts == pytest.approx({name: getattr(expected, name) for name in counts}, abs=2)

"""What a task gives a method that uses proxies."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from stacks import dataset_of, task_of

import fairbench
from fairbench.data.counterparts import changed
from fairbench.methods import Mitigator
from fairbench.proxies.learning import move_rows
from fairbench.testing import check_method
from fairbench.training.task import draw_counterparts


@pytest.fixture(scope="module")
def dataset():
    table = fairbench.simulate(1_600)[["sex", "aptitude", "hours", "hired"]]
    return dataset_of(table, label="hired", favorable="yes", sensitive=["sex"])


def test_training_counterparts_are_in_the_other_group_and_drawn_apart_from_the_audits(dataset):
    rows = dataset.take(dataset.split(0).training)
    audited = rows.coded.copy()
    (moved,) = move_rows(rows)
    for move in moved.moves:
        audited[move.rows] = changed(rows.coded[move.rows], move.changes)
    task = task_of(dataset)
    drawn = draw_counterparts(task.learn_proxies(rows.coded), task.grouped, rows.coded, 2, 0)
    first, second = (changed(rows.coded, each) for each in drawn)
    for drawn in (first, second):
        assert (drawn[:, :2] == audited[:, :2]).all() and (drawn[:, 2] != audited[:, 2]).any()
        assert drawn[:, 2].mean() == pytest.approx(audited[:, 2].mean(), abs=0.3)
    assert (first != second).any()


def test_a_seeds_counterparts_do_not_depend_on_its_neighbours(dataset):
    def trained(seeds):
        task = task_of(dataset, seeds, "lr", epochs=2)
        return task.fit_classifier(task.learned_counterparts(2)).run(seeds.index(1)).flat

    torch.testing.assert_close(trained((0, 1)), trained((1,)))


def test_each_run_is_kept_from_its_own_inputs(dataset):
    stack = task_of(dataset, (0, 1), "lr", epochs=2).fit_without([np.array([1]), np.array([2])])
    assert [(stack.run(run).layers()[0][0][0] == 0).all(1).tolist() for run in (0, 1)] == [
        [False, True, False],
        [False, False, True],
    ]


def test_an_audit_learns_from_no_test_row(dataset):
    coded = dataset.coded.copy()
    coded[dataset.split(0).test, 2] = 999
    assert replace(dataset, coded=coded).audited(0).pool.coded.max() < 999


def test_a_method_must_declare_that_it_uses_proxies():
    @dataclass(frozen=True)
    class Quiet(Mitigator):
        def fit(self, task):
            return task.fit_without(task.proxy_slots())

    with pytest.raises(AssertionError, match="uses_proxies"):
        check_method(Quiet, checks=["saved"])

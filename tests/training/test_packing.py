"""Categories kept as codes, and counterparts drawn evenly."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from stacks import LINK, brief, dataset_of, fit, married, task_of

import fairbench
from fairbench.data.counterparts import Counterparts
from fairbench.data.encoding import Packed
from fairbench.training.counterpart_loss import CounterpartLoss
from fairbench.training.populations import Constraint
from fairbench.training.rows import batches, held
from fairbench.training.stack import autograd_gradient


def linked_task(**training):
    table = married(400)
    table.loc[::7, "role"] = None
    return task_of(dataset_of(table, links=(LINK,), sensitive=["age", "region", "sex"]), (0, 1), **training)


@pytest.mark.parametrize(
    ("name", "options"),
    [("bl", {}), ("sf", {"linked": True}), ("sf_3", {}), ("sf_linked", {}), ("reweighing", {}), ("sensr", {})],
)
def test_codes_train_the_same_model_as_one_hot_inputs(name, options):
    packed, one_hot = linked_task(epochs=2), linked_task(epochs=2).mapped(torch.clone)
    assert torch.equal(fit(brief(name, **options), packed).flat, fit(brief(name, **options), one_hot).flat)
    assert isinstance(held(packed.training), Packed) and isinstance(held(one_hot.training), torch.Tensor)


def test_a_batch_of_several_blocks_of_rows_and_a_wide_layer_has_autograds_gradient():
    task = linked_task(hidden="70,9", batch_size=200)
    network, batch = task.new_model(), next(batches(task.training, 201, task.generators("batches")))
    ours, reference = (
        CounterpartLoss(task.populations.up_to(6, True), task.training, False, Constraint(0.5)) for _ in range(2)
    )
    for _ in range(2):
        found = ours.gradient(network, batch)
        torch.testing.assert_close(found, autograd_gradient(reference, network, batch), atol=2e-6, rtol=1e-4)


def test_a_plugin_sees_tensors_and_what_it_writes_to_them_counts():
    task = linked_task()
    expected = torch.from_numpy(task.encoders[1].encode(task.training_table.coded[1]))
    batch = next(batches(task.training, 50, task.generators("batches")))
    assert torch.equal(replace(batch, weights=batch.weights * 2).features[1], expected[batch.rows[1]])
    assert torch.equal(task.only(1).training.features[0], expected)
    task.training.features.fill_(3)
    assert (next(batches(task.training, 50, task.generators("batches"))).features == 3).all()


def test_ignoring_part_of_a_category_zeroes_only_that_part():
    task = linked_task()
    slot = np.flatnonzero(task.encoders[0].level == 1)[:1]
    expected = linked_task().training.features
    assert expected[:, :, slot].any()
    expected[:, :, slot] = 0
    assert torch.equal(task.without(slot).training.features, expected)


def test_a_wide_column_is_trained_on_and_audited_without_its_one_hot_table(tmp_path):
    table = married(30_000).assign(branch=lambda rows: [f"b{each}" for each in np.arange(len(rows)) % 900])
    options = {"label": "decision", "sensitive": "sex", "epochs": 1, "results": tmp_path, "device": "cpu"}
    fairbench.train(method="bl", dataset=table.head(200).drop(columns="branch"), **options)  # imports and compiles
    tracemalloc.start()
    try:
        fairbench.train(method="sf", dataset=table, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.7 * len(table) * 900 * 4


def test_each_set_of_draws_is_balanced_and_every_combination_is_as_likely():
    dataset = dataset_of(married(400), sensitive=["age", "region", "sex"])
    counterparts = Counterparts.of(dataset.schema, ["age", "region", "sex"])
    ages, regions, _ = (len(attribute.values) for attribute in counterparts.attributes)
    drawn = counterparts.draw_evenly(np.random.default_rng(0), 4_000, 16)
    sets = drawn.reshape(4_000, 16, 3)
    assert (sets[:, :, 2].sum(axis=1) == 8).all()
    places = np.searchsorted(counterparts.attributes[0].values, sets[:, :, 0])
    assert np.diff(np.sort(places), axis=1).max() <= -(-ages // 16)
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == ages * regions * 2 and counts.std() < 1.2 * np.sqrt(counts.mean())

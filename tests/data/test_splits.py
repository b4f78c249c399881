import numpy as np
import pytest
from examples import PEOPLE, people

import fairbench
from fairbench.data.loading import load_dataset
from fairbench.data.sources import open_source
from fairbench.data.splits import split_rows


def parts(split):
    return split.training, split.validation, split.test


def test_adult_splits():
    dataset = load_dataset(open_source("adult"))
    first, second = dataset.split(0), dataset.split(1)
    assert first.sizes == second.sizes == {"train": 31655, "validation": 4522, "test": 9045}
    assert 0.17 < np.isin(first.test, second.test).mean() < 0.23
    assert np.array_equal(first.test, dataset.split(0).test)


@pytest.mark.parametrize("rows", [10, 37, 300, 5001])
@pytest.mark.parametrize("seed", range(3))
def test_splits_are_disjoint_whole_and_stratified(rows, seed):
    labels = np.random.default_rng(seed).choice(3, rows, p=[0.7, 0.25, 0.05])
    split = split_rows(labels, seed)
    assert sorted(np.concatenate(parts(split))) == list(range(rows))
    for part, share in zip(parts(split), (0.7, 0.1, 0.2), strict=True):
        assert abs(len(part) - share * rows) < 1.5
        expected = np.bincount(labels, minlength=3) * len(part) / rows
        assert np.abs(np.bincount(labels[part], minlength=3) - expected).max() < 2


def test_fixed_test_rows_are_the_test_set_of_every_seed():
    for seed in range(3):
        split = split_rows(np.arange(100) % 2, seed, fixed_test=20)
        assert split.test.tolist() == list(range(80, 100))
        assert split.sizes == {"train": 70, "validation": 10, "test": 20}


def test_units_stay_together():
    generator = np.random.default_rng(0)
    units = generator.integers(0, 120, 600)
    for seed in range(5):
        split = split_rows(generator.integers(0, 2, 600), seed, units=units)
        assert sum(len(set(units[part])) for part in parts(split)) == len(set(units))
        assert 400 < len(split.training) <= split.capacity == 420


@pytest.mark.parametrize("encoding", ["onehot", "ordinal"])
def test_scaling_imputation_and_weights_come_from_training_rows_only(encoding):
    def fitted(rows):
        return fairbench.load(
            fairbench.train("sf", rows, **PEOPLE, epochs=2, encoding=encoding)[0]["model_file"]
        ).fitted

    rows = people()
    rows.loc[::9, "income"] = np.nan
    split = load_dataset(open_source(rows, **PEOPLE)).split(0)
    model, income = fitted(rows), rows.income[split.training].dropna()
    expected = (income.min(), np.ptp(income)) if encoding == "ordinal" else (income.mean(), income.std(ddof=0))
    assert (model.encoder.offset[0], model.encoder.scale[0]) == pytest.approx(expected)
    assert model.encoder.fill[0] == income.quantile(0.5, interpolation="lower")

    rows.loc[split.test, ["income", "debt"]] *= 100
    changed = fitted(rows)
    assert changed.provenance.digest != model.provenance.digest
    assert changed.weights_digest == model.weights_digest

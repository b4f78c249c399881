"""CON against AIF360 and a row-by-row count."""

import logging
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from fairbench.audit import consistency as module
from fairbench.audit.consistency import consistency
from fairbench.data.encoding import Packed
from fairbench.threads import one_thread


@pytest.fixture(autouse=True, params=["numpy", "compiled"])
def shortlisting(request, monkeypatch):
    monkeypatch.setattr(module, "_WIDEST_SCAN", np.inf if request.param == "compiled" else 0)
    monkeypatch.setattr(module, "worth_compiling", lambda *_: True)
    with one_thread():
        yield


def find_neighbours(features):
    module._neighbours.clear()
    return module.neighbours_of(features if isinstance(features, Packed) else Packed.of_numbers(features))


def score(features, decisions):
    neighbours = find_neighbours(features)
    return neighbours and consistency(neighbours, np.asarray(decisions))


def row_by_row(features, decisions):
    """The definition, for features whose ties are exact."""
    shares = []
    for row in range(len(features)):
        distances = np.delete(((features - features[row]) ** 2).sum(axis=1), row)
        agrees = np.delete(decisions == decisions[row], row)
        last = np.sort(distances)[3]
        nearer = distances < last
        shares.append((1 + agrees[nearer].sum() + (4 - nearer.sum()) * agrees[distances == last].mean()) / 5)
    return np.mean(shares)


TABLES = {
    "continuous": lambda generator: generator.normal(size=(700, 6)),
    "one column": lambda generator: generator.normal(size=(300, 1)),
    "grid": lambda generator: generator.integers(5, size=(700, 4)).astype(float),
    "rare categories": lambda generator: np.hstack(np.eye(40)[generator.geometric(0.3, size=(3, 700)) % 40]),
    "duplicates": lambda generator: generator.integers(2, size=(600, 2)).astype(float),
    "two points": lambda generator: np.array([[0.0], [-0.0], [0.0], [1.0], [1.0], [1.0]]),
    "five rows": lambda generator: generator.normal(size=(5, 3)),
    "all equidistant": lambda generator: np.eye(300)[generator.integers(300, size=400)],
    "identical": lambda generator: np.ones((40, 3)),
    "outlier": lambda generator: np.vstack([generator.normal(size=(400, 3)), [[1e6, 0, 0]]]),
    "huge": lambda generator: generator.normal(size=(200, 3)) * 1e25,
    "tiny": lambda generator: generator.normal(size=(200, 3)) * 1e-25,
    "tight clusters": lambda generator: generator.normal(size=(400, 3)) * 1e-4 + generator.integers(2, size=(400, 1)),
}


@pytest.mark.parametrize("name", TABLES)
def test_matches_the_definition(name):
    generator = np.random.default_rng(0)
    features = TABLES[name](generator)
    neighbours = find_neighbours(features)
    assert neighbours.sampled_rows is None
    for classes in (2, 4):
        decisions = generator.integers(classes, size=len(features))
        assert consistency(neighbours, decisions) == pytest.approx(row_by_row(features, decisions), abs=1e-12)
    assert consistency(neighbours, np.ones(len(features), dtype=int)) == 1


@pytest.mark.parametrize(("rows", "numbers"), [(600, 0), (600, 2), (10_500, 1)])
def test_categories_as_codes_score_as_their_one_hot_inputs(rows, numbers):
    generator, widths = np.random.default_rng(5), [3, 7, 300 if rows < 1000 else 20]
    codes = np.stack([generator.geometric(3 / (width + 3), rows) % (width + 1) for width in widths], axis=1)
    values = generator.integers(4, size=(rows, numbers)) / 2
    one_hot = np.hstack([values, *(np.eye(width + 1)[each, 1:] for width, each in zip(widths, codes.T, strict=True))])
    packed = Packed(np.hstack([values, codes]).astype(float), np.cumsum([0, *[1] * numbers, *widths]))
    decisions = generator.integers(3, size=rows)
    assert (codes == 0).any() and np.array_equal(packed.unpack(), one_hot)
    assert score(packed, decisions) == pytest.approx(
        (row_by_row if rows < 1000 else score)(one_hot, decisions), abs=1e-12
    )


@pytest.mark.parametrize("seed", range(12))
def test_ruling_points_out_by_their_categories_loses_no_neighbour(seed, monkeypatch):
    """Many distances tie with the bound itself, and the shortlist comes in many pieces."""
    generator, rows = np.random.default_rng(seed), 500
    monkeypatch.setattr(module, "_PAIRS_AT_ONCE", 1000 * seed)
    monkeypatch.setattr(module, "_NUMBERS_AT_ONCE", 200)
    widths, numbers = generator.integers(2, 12, size=2 + seed % 5), seed % 3
    codes = generator.integers(generator.integers(2, size=len(widths)), widths + 1, size=(rows, len(widths)))
    values = generator.integers(5, size=(rows, numbers)) * generator.choice([0.5, 1, 2], numbers)
    packed = Packed(np.hstack([values, codes]), np.cumsum([0, *[1] * numbers, *widths]))
    decisions = generator.integers(2, size=rows)
    assert score(packed, decisions) == pytest.approx(row_by_row(packed.unpack(), decisions), abs=1e-12)


def test_both_shortlists_give_the_same_neighbours_to_the_bit(monkeypatch):
    generator = np.random.default_rng(7)
    cells = np.hstack([generator.integers(9, size=(3000, 2)) / 3, generator.geometric(0.1, (3000, 3)) % 71])
    packed = Packed(cells.astype(np.float32), np.cumsum([0, 1, 1, 70, 70, 70]))
    first = find_neighbours(packed)
    monkeypatch.setattr(module, "_WIDEST_SCAN", 0)
    assert pickle.dumps(first) == pickle.dumps(find_neighbours(packed))


def test_a_very_large_table_is_cut_to_a_sample_of_all_its_parts(monkeypatch):
    monkeypatch.setattr(module, "MOST_ROWS", 2000)
    # Only in the second half do neighbours disagree, and there as often as not.
    features = Packed.of_numbers(np.arange(40_000.0)[:, None])
    second = np.arange(40_000) >= 20_000
    decisions = second * np.random.default_rng(1).integers(2, size=40_000)
    neighbours = module.neighbours_of(features)
    assert len(neighbours.points) == 2000
    assert consistency(neighbours, decisions) == pytest.approx(0.8, abs=0.02)
    assert consistency(neighbours, decisions, second * 1.0) == pytest.approx(0.6, abs=0.02)


def test_matches_aif360_without_ties():
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from aif360.datasets import BinaryLabelDataset
            from aif360.metrics import BinaryLabelDatasetMetric
    finally:
        logging.disable(logging.NOTSET)
    generator = np.random.default_rng(1)
    features = generator.normal(size=(500, 4))
    decisions = (features[:, 1] + generator.normal(size=500) > 0).astype(int)
    frame = pd.DataFrame(features, columns=list("abcd")).assign(y=decisions)
    dataset = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["a"])
    assert score(features, decisions) == pytest.approx(BinaryLabelDatasetMetric(dataset).consistency()[0])


@pytest.mark.parametrize(("rows", "columns"), [(0, 2), (1, 2), (4, 2), (40, 0)])
def test_undefined_below_five_rows_or_without_columns(rows, columns):
    assert score(np.zeros((rows, columns)), np.zeros(rows, dtype=int)) is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [900, 12_000])
def test_units_and_order_do_not_matter(rows, dtype):
    generator = np.random.default_rng(2)
    raw = generator.integers(12, size=(rows, 4)) * 0.1
    raw[: rows // 4] = raw[rows // 4 : rows // 2]
    decisions = (raw[:, 0] + generator.normal(size=rows) * 0.3 > 0.6).astype(int)

    def scaled(table):
        return ((table - table.mean(axis=0)) / table.std(axis=0)).astype(dtype)

    order = generator.permutation(rows)
    expected = score(scaled(raw), decisions)
    assert score(scaled(raw[order] * [1000, 1, 1, 1]), decisions[order]) == pytest.approx(expected, abs=1e-12)


def test_a_large_table_is_sampled(monkeypatch):
    generator = np.random.default_rng(3)
    features = generator.normal(size=(10_001, 3))
    decisions = (features[:, 0] + generator.normal(size=len(features)) > 0).astype(int)
    neighbours = find_neighbours(features)
    assert neighbours.sampled_rows == neighbours.scored.sum() == 5000
    monkeypatch.setattr(module, "SAMPLE_ABOVE", 20_000)
    assert consistency(neighbours, decisions) == pytest.approx(score(features, decisions), abs=0.01)


def test_massive_ties_take_little_memory():
    rows = 1000
    neighbours = find_neighbours(np.eye(rows, dtype=np.float32))
    assert len(pickle.dumps(neighbours)) < rows * rows / 4
    assert consistency(neighbours, np.arange(rows) % 2) == pytest.approx((1 + 4 * 499 / 999) / 5)

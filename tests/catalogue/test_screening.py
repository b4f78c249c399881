"""Identifiers, free text, leaks and proxies."""

import numpy as np
import pandas as pd
import pytest

from fairbench.data import catalogue
from fairbench.data.screening import leak_warnings, proxy_warnings, unusable_columns


def draw(seed=0):
    return np.random.default_rng(seed)


def different(rows):
    return 20_000 + draw().choice(150_000, rows, replace=False)


UNUSABLE = [
    ("id", np.arange(8), "identifier"),
    ("CustomerID", different(20), "identifier"),
    ("customerid", different(20).astype(float), "identifier"),
    ("Account No.", different(20), "identifier"),
    ("patient_nbr", np.repeat(different(100), 3), "identifier"),
    ("Unnamed: 0", np.arange(12), "identifier"),
    ("column_1", np.arange(12), "identifier"),
    ("", np.arange(12), "identifier"),
    ("laufnummer", np.delete(np.arange(500, 700), [3, 50]), "identifier"),
    ("ref", [f"A-{number}" for number in different(20)], "identifier"),
    ("contact", [f"{letter}@example.org" for letter in "abcdefghijkl"], "identifier"),
    ("Full name", [f"Ann {letter}" for letter in "ABCDEFGHIJKL"], "identifier"),
    ("who", [f"{a} {b}" for a in "abcdefghij" for b in "abcdefghij"], "identifier"),
    ("notes", [f"called back about the {letter} form twice" for letter in "abcdefghijkl"] + [None] * 99, "free text"),
    ("blank", [np.nan] * 5, "no values"),
]
ORDINARY = [
    ("income", different(5000)),
    ("x", different(5000)),
    ("paid", different(100)),
    ("$", different(100)),
    ("column_3", different(100)),
    ("number_of_orders", different(100)),
    ("age", np.arange(18, 78)),
    ("x", np.arange(20)),
    ("ratio", np.linspace(0, 99, 100) + 0.5),
    ("x", [np.inf, -np.inf, *range(50)]),
    ("region_id", np.arange(1000) % 12),
    ("city", list("abcdefghijklmnopqrst")),
    ("product_name", list("abcd") * 5),
    ("country", [f"land {number % 150}" for number in range(5000)]),
    ("answer", ["I agree with this very much", "I do not agree with this at all"] * 10),
    ("joined", pd.date_range("2020-01-01", periods=200)),
]


@pytest.mark.parametrize(("name", "cells", "reason"), UNUSABLE, ids=[case[0] for case in UNUSABLE])
def test_unusable_columns_in_any_row_order_unless_protected(name, cells, reason):
    frame = pd.DataFrame({name: cells})
    found = unusable_columns(frame, ())
    assert reason in found[name]
    assert unusable_columns(frame.sample(frac=1, random_state=0), ()) == found
    assert unusable_columns(frame, [name]) == {}


@pytest.mark.parametrize(("name", "cells"), ORDINARY, ids=[case[0] for case in ORDINARY])
def test_ordinary_columns_stay(name, cells):
    assert unusable_columns(pd.DataFrame({name: cells}), ()) == {}


@pytest.mark.parametrize("name", ["adult", "german", "compas", "compas-paper"])
def test_the_bundled_datasets(name):
    description = catalogue.locate(name)
    frame = pd.read_csv(description.file).drop(columns=list(description.drop))
    features = [column for column in frame if column != description.label]
    leaks = list(leak_warnings(frame, description.label, features))
    proxies = list(proxy_warnings(frame, description.sensitive, features))
    assert unusable_columns(frame, ()) == {}
    assert (len(leaks), len(proxies)) == (name == "compas-paper", name == "adult")
    if leaks:
        # For two yes/no columns, tau is the squared correlation.
        assert f"{frame['is_recid'].corr(frame['two_year_recid']) ** 2:.0%}" in leaks[0]
        assert "--drop is_recid" in leaks[0]
    if proxies:
        assert f"'sex' in {frame['relationship'].isin(['Husband', 'Wife']).mean():.0%} of rows" in proxies[0]
        assert "--drop relationship" in proxies[0]


@pytest.mark.parametrize("rows", [300, 60_000])
def test_leaks_of_every_kind_of_column(rows):
    score = draw().normal(size=rows)
    label = score > 1
    leaks = {
        "score": score,
        "outcome text": np.where(label ^ (draw(1).random(rows) < 0.01), "closed", "open"),
        "refund": np.where(label, draw(2).random(rows), np.nan),
        "closed_on": pd.Timestamp("2020-01-01") + pd.to_timedelta(score * 99, unit="D"),
    }
    frame = pd.DataFrame(leaks | {"useful": score + draw(3).normal(size=rows), "y": label.astype(int)})
    warnings = list(leak_warnings(frame, "y", list(frame)))
    assert [warning.split("'")[1] for warning in warnings] == list(leaks)
    assert "--drop 'outcome text'" in warnings[1]


def test_a_leak_into_several_classes_with_missing_labels():
    frame = pd.DataFrame({"y": ["a", "b", "c", None] * 20, "x": [5, 1, 3, 1] * 20})
    assert "100%" in next(leak_warnings(frame, "y", ["x"]))


@pytest.mark.parametrize("rows", [20, 60, 2000])
@pytest.mark.parametrize("positives", [0.5, 0.05, 0.0005])
def test_imbalance_and_many_values_alone_are_not_findings(rows, positives):
    for seed in range(3):
        random = draw(seed)
        columns = {f"of {count}": random.integers(count, size=rows).astype(str) for count in (1, 3, rows // 2, rows)}
        columns |= {"unique": np.arange(rows).astype(str), "float": random.random(rows), "empty": np.full(rows, np.nan)}
        frame = pd.DataFrame(columns | {"y": (np.arange(rows) < rows * positives).astype(int)})
        assert list(leak_warnings(frame, "y", list(columns))) == []
        assert list(proxy_warnings(frame, ["y", "empty", "of 1"], list(columns))) == []


@pytest.mark.parametrize("rows", [40, 3000])
def test_birth_year_is_a_proxy_for_age(rows):
    age = draw().integers(18, 80, rows)
    frame = pd.DataFrame({"age": age, "birth_year": 2020 - age - draw(1).integers(2, size=rows)})
    frame["born"] = pd.to_datetime(frame["birth_year"].astype(str))
    frame["income"] = 500 * age + draw(2).normal(0, 20_000, rows)
    warnings = list(proxy_warnings(frame, ["age"], list(frame)))
    assert [warning.split("'")[1:4:2] for warning in warnings] == [["birth_year", "age"], ["born", "age"]]


def test_a_postcode_is_a_proxy_for_a_many_valued_attribute():
    postcode = draw().integers(900, size=9000)
    frame = pd.DataFrame({"postcode": postcode.astype(str), "origin": (postcode % 90).astype(str)})
    assert "nearly determines 'origin'" in next(proxy_warnings(frame, ["origin"], ["postcode"]))


def test_tiny_tables_raise_nothing():
    for rows in (0, 1, 2):
        frame = pd.DataFrame({"y": np.arange(rows), "x": np.arange(rows)})
        assert list(leak_warnings(frame, "y", ["x"])) == list(proxy_warnings(frame, ["y"], ["x"])) == []

"""What must never move a figure of a fixed model on fixed rows."""

import numpy as np
import pandas as pd
import pytest
from examples import people

import fairbench
from fairbench.audit import consistency

RACES = np.array(["north", "south", "west", "east"])
KEYWORDS = {"label": "decision", "favorable": "approved", "weights": "weight"}


def table_of(seed, rows=260):
    generator, table = np.random.default_rng(seed), people(rows, seed)
    return table.assign(
        region=generator.choice(RACES, rows, p=[0.55, 0.3, 0.11, 0.04]),
        sex=table.sex.mask(generator.random(rows) < 0.05),
        decision=table.decision.mask(generator.random(rows) < 0.2),
        weight=generator.integers(1, 4, rows),
    )


def model_of(names):
    """A biased model that knows the groups by `names`."""

    def model(rows):
        favored = (rows.sex == names.get("Male", "Male")) + 0.7 * (rows.region == names.get("west", "west"))
        # A narrow band of ages, which a search meets only in some of its draws.
        merit = rows.income - rows.debt + 6 * favored + 9 * (abs(rows.age - 27) < 0.2) * favored
        return np.where(merit + rows.age / 4 > 52, "approved", "refused")

    return model


def figures(record, names=()):
    """Every number of a record, under keys that hold the groups' original names."""
    original = {str(new): old for old, new in dict(names).items()}
    found = {**record["metrics"], **{f"{name} interval": ends for name, ends in record["intervals"].items()}}
    for table in record["groups"]:
        title = frozenset(table["attributes"])
        found |= {(title, name): table.get(name) for name in ("spd", "eod", "avod", "impact_ratio", "fta", "spd_iv")}
        for group in table["groups"]:
            pairs = zip(table["attributes"], group["values"], strict=True)
            key = frozenset((name, value if name == "age" else original.get(value, value)) for name, value in pairs)
            found |= {(key, name): group[name] for name in ("rows", "rate", "tpr", "impact_ratio", "counted")}
    return {key: np.round(np.array(value, dtype=float) + 1e-11, 8).tobytes() for key, value in found.items()}


def changes(table, generator):
    """Tables that say the same, each with the groups' new names."""
    renamed = dict(zip([*RACES, "Female", "Male"], [*generator.permutation(list("abcd")), "y", "x"], strict=True))
    recoded = dict(zip([*RACES, "Female", "Male"], [*generator.permutation([3, 40, 5, 11]), 2, 1], strict=True))
    yield "rows", table.sample(frac=1, random_state=generator).reset_index(drop=True), {}
    yield "columns", table[table.columns[::-1]], {}
    for title, names in (("renamed", renamed), ("recoded", recoded)):
        yield title, table.assign(sex=table.sex.map(names), region=table.region.map(names)), names


@pytest.mark.parametrize(("seed", "continuous"), [(0, ()), (2, "age")])
def test_a_models_figures(seed, continuous):
    table, generator = table_of(seed), np.random.default_rng(seed)
    keywords = KEYWORDS | {"sensitive": "sex,region,age", "continuous": continuous}
    expected = figures(fairbench.evaluate(model_of({}), table, **keywords))
    unused = table.assign(noise=generator.normal(size=len(table)), shop=generator.choice(list("xyz"), len(table)))
    for title, changed, names in (*changes(table, generator), ("unused", unused, {})):
        found = figures(fairbench.evaluate(model_of(names), changed, **keywords), names)
        assert [key for key in expected if found[key] != expected[key]] == [], title


@pytest.mark.parametrize("sampled", [False, True])
def test_the_figures_of_decisions(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(consistency, "SAMPLE_ABOVE", 100)
        monkeypatch.setattr(consistency, "SAMPLE_ROWS", 80)
    table, generator = table_of(3 + sampled), np.random.default_rng(3)
    table["p"] = model_of({})(table)
    keywords = KEYWORDS | {"sensitive": "sex,region", "predictions": "p"}
    expected = figures(fairbench.evaluate(dataset=table, **keywords))
    for title, changed, names in changes(table, generator):
        found = figures(fairbench.evaluate(dataset=changed, **keywords), names)
        assert [key for key in expected if found[key] != expected[key]] == [], title


def test_an_own_models_figures():
    (record,) = fairbench.train("bl", table_of(5), **KEYWORDS, sensitive="sex,region", epochs=5)
    table, generator = table_of(6), np.random.default_rng(5)
    expected = figures(fairbench.evaluate(record["model_file"], table))
    for changed in (
        table.sample(frac=1, random_state=0),
        table[table.columns[::-1]],
        table.assign(noise=generator.random(260)),
    ):
        assert figures(fairbench.evaluate(record["model_file"], changed)) == expected


def test_whole_weights_equal_repeated_rows_in_every_rate():
    table = table_of(7).assign(weight=np.arange(260) % 4)
    keywords = {"label": "decision", "favorable": "approved", "sensitive": "sex,region", "min_group": 1}
    weighted = fairbench.evaluate(model_of({}), table, weights="weight", **keywords)
    repeated = fairbench.evaluate(model_of({}), table.loc[table.index.repeat(table.weight)], drop="weight", **keywords)
    assert weighted["metrics"] | {"con": 0} == pytest.approx(repeated["metrics"] | {"con": 0})
    assert weighted["corners"] == pytest.approx(repeated["corners"])
    rates = [
        [group["rate"] for each in record["groups"] for group in each["groups"]] for record in (weighted, repeated)
    ]
    assert rates[0] == pytest.approx(rates[1])
    assert weighted["weights"]["effective_rows"] == pytest.approx(table.weight.sum() ** 2 / (table.weight**2).sum())
    assert np.ptp(weighted["intervals"]["fta"]) > 1.4 * np.ptp(repeated["intervals"]["fta"])


@pytest.mark.parametrize(("cell", "cause"), [(-2, "row 6 .* -2.* at least 0"), (None, "row 6 .* no value")])
def test_a_weight_must_be_a_number_of_at_least_zero(cell, cause):
    table = table_of(0).assign(weight=lambda rows: pd.Series(rows.weight, dtype=float).mask(rows.index == 5, cell))
    with pytest.raises(fairbench.InputError, match=cause):
        fairbench.evaluate(model_of({}), table, **KEYWORDS, sensitive="sex")

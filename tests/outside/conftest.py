import pytest
from examples import people


@pytest.fixture
def table(tmp_path):
    """The loan table, also saved as people.csv."""
    frame = people()
    frame.to_csv(tmp_path / "people.csv", index=False)
    return frame


@pytest.fixture
def described(table):
    return ["--dataset", "people.csv", "--label", "decision", "--favorable", "approved", "--sensitive", "sex,age"]


@pytest.fixture
def brute_force():
    """The share of rows whose decision is the same for every combination of values, by a plain loop."""
    from itertools import product

    def fta(predict, features, attributes):
        own = predict(features)
        fair = own == own
        for values in product(*(features[name].dropna().unique() for name in attributes)):
            fair &= predict(features.assign(**dict(zip(attributes, values, strict=True)))) == own
        return fair.mean()

    return fta

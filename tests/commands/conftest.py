import pytest
from examples import people

from fairbench.bench import runs


@pytest.fixture
def table():
    """Writes people.csv, and gives the flags that train on it briefly."""
    people().to_csv("people.csv", index=False)
    return ("--dataset", "people.csv", "--label", "decision", "--sensitive", "sex,age", "--epochs", 2)


@pytest.fixture
def record(cli, table):
    return cli("train", "--method", "bl", *table, "--json").records[0]


@pytest.fixture
def trained(monkeypatch):
    """Every (method, seed) that this process trains, in order."""
    seen, fit_stack = [], runs.fit_stack

    def watched(cell, seeds, device):
        seen.extend((cell.method.name, seed) for seed in seeds)
        return fit_stack(cell, seeds, device)

    monkeypatch.setattr(runs, "fit_stack", watched)
    return seen

import pytest


@pytest.fixture(autouse=True)
def no_neighbours(monkeypatch):
    monkeypatch.setattr("fairbench.audit.outcomes.neighbours_of", lambda features: None)  # CON is most of the time

import pytest

from fairbench.repair import planning


@pytest.fixture
def only(monkeypatch):
    """Has the search use just these strategies, so that a test knows what kind of model it will get."""
    return lambda *strategies: monkeypatch.setattr(planning, "STRATEGIES", strategies)

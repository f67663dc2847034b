import pytest


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


@pytest.fixture
def folder(home):
    return home / "shelves" / "shared"


@pytest.fixture
def faults(agent):
    """What `doctor` finds wrong with the shelves."""
    examine = agent.shelf.health_checks
    return lambda: [c.detail for c in examine(agent.home, agent.settings) if c.status == "fault"]

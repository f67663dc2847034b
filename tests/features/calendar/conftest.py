import pytest
from radicale_server import radicale


@pytest.fixture(scope="session")
def new_dav_user(tmp_path_factory):
    with radicale(tmp_path_factory.mktemp("radicale")) as new_user:
        yield new_user


@pytest.fixture
def dav(new_dav_user, monkeypatch):
    monkeypatch.setenv("EVERTHREAD_TIMEZONE", "Europe/Berlin")
    user = new_dav_user()
    yield user
    user.client.close()


@pytest.fixture
def agent(model, open_agent, dav):
    return open_agent(recall__effort="fast", **dav.settings(), **dav.settings("contacts"))

import pytest
from mail_servers import PASSWORD, Smtp


@pytest.fixture
def smtp():
    server = Smtp()
    yield server
    server.stop()


@pytest.fixture
def servers(dovecot, smtp):
    return {
        "imap_url": f"imap://127.0.0.1:{dovecot.port}",
        "smtp_url": f"smtp://127.0.0.1:{smtp.port}",
    }


@pytest.fixture
def user(dovecot, servers, monkeypatch):
    """A new mailbox, which the environment names as the owner's."""
    values = {"address": dovecot.new_user(), "password": PASSWORD, **servers}
    for key, value in values.items():
        monkeypatch.setenv(f"EVERTHREAD_MAIL__{key.upper()}", value)
    return values["address"]


@pytest.fixture
def agent(user, model, open_agent):
    return open_agent(recall__effort="fast")

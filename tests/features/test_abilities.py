"""What the agent is told that it can do."""

import pytest
from toolkit import attended, call, results, with_mail

from everthread.agent import Incoming, Terms

SECRETS = ("sk-key-0123456789", "dav.example.org", "olga", "owners-password", "Ledgers")


@pytest.fixture
def owner(model, open_agent, tmp_path):
    (folder := tmp_path / "Ledgers").mkdir()
    return open_agent(
        recall__enabled=False,
        model={"api_key": SECRETS[0], "base_url": model.url},
        calendar={"url": f"https://{SECRETS[1]}", "user": "olga", "password": "owners-password"},
        sandbox={"backend": "bubblewrap", "seconds": 77, "read_only": [str(folder)]},
        tools__off=["web_fetch"],
    )


@pytest.fixture
def read(model):
    def read_(agent, message=None, thread="main"):
        model.will(call("abilities"), "There.")
        (text,) = results(agent.stream(message or attended("What can you do?"), thread))
        assert not [each for each in (*SECRETS, "127.0.0.1") if each in text]
        return text

    return read_


def line(text, start):
    return next(each for each in text.splitlines() if each.startswith(start))


def test_it_follows_the_settings_and_the_owners_permissions(owner, read):
    with_mail(owner)
    text = read(owner)
    assert "calendar_read" in line(text, "You can use") and "77 seconds" in text
    assert "send_mail" in line(text, "The owner is asked")
    assert "sandbox_exec" in line(text, "Some calls") and "tools.off: web_fetch" in text
    assert "Not set up: making images" in text and "Not set up: calendars" not in text
    assert "send_mail" in line(read(owner, "And from a pipe?"), "Refused")

    owner.config.set("images.name", "painter")
    owner.approvals.allow("send_mail")
    text = read(owner)
    assert "send_mail" in line(text, "You can use")
    assert "image_create" in text and "making images" not in text


def test_a_member_reads_their_own_grants_and_budget(owner, read):
    owner.members.add("Anna")
    text = read(owner.members.agent("Anna"))
    assert "calendar_read" not in text and "calendars. It takes a grant" in text
    assert "All that you do has a daily budget" in text and "of 1,000,000 tokens" in text
    assert "0 to read" in text


def test_a_group_learns_nothing_of_the_owners_setup(owner, read):
    owner.memory.threads.ensure("club", "telegram:-1")
    guest = Incoming("What can you do?", terms=Terms(driver="other"), speaker="Bo")
    for_guest, for_owner = read(owner, guest, "club"), read(owner, thread="club")
    assert "memory_read" in for_owner and "memory_read" not in for_guest
    for text in (for_guest, for_owner):
        assert "web_search" in text and "This is a group" in text
        assert not [each for each in ("calendar", "andbox", "budget", "scripted") if each in text]

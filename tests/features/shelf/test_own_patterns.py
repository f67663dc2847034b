"""The owner's own redaction patterns."""

import json

import pytest
from shelving import episode, every_object, shelve

from everthread.config.errors import InputError


def test_a_match_reaches_no_file_or_commit_even_by_a_hand_edit(open_agent, home):
    agent = open_agent(shelf__redact=[r"ACME-\d+", "(?i)heron", r"\d{4}", "Pattern"])
    entry = shelve(agent, title="Project Heron", done="We closed ACME-771 with the code 8841.")
    assert entry.text.count("[redacted Own Pattern]") == 3 and "heron" not in entry.path
    file = agent.shelf.root / entry.name
    file.write_text(f"{entry.text}\nAnd ACME-772.\n")
    file.with_name("2024-01-05-heron.md").write_text(entry.text.replace("We closed", "We shut"))
    agent.shelf.sync()
    assert "And [redacted" in agent.shelf.get(entry.id).text
    objects = str(every_object(agent.shelf.root / "shared"))
    assert "we closed" in objects and "acme" not in objects and "heron" not in objects
    checks = agent.shelf.health_checks(agent.home, agent.settings)
    assert "a match of shelf.redact" in str(list(checks))


def test_a_member_cannot_read_the_owners_patterns(open_agent):
    owner = open_agent(shelf={"redact": ["heron"], "drafts": False})
    owner.members.add("Anna")
    anna = owner.members.agent("Anna")
    assert "heron" not in anna.config.text() and not anna.settings.shelf.drafts


@pytest.mark.parametrize(
    "pattern, said",
    [
        ("ACME-(", "no regular expression"),
        ("x*", "empty text"),
        ("(a{900}){900}b{5000}", "too often"),
    ],
)
def test_a_bad_pattern_is_refused_with_the_reason(cli, pattern, said):
    result = cli("config", "set", "shelf.redact", json.dumps([pattern]))
    assert result.code == 1 and said in result.err and "shelf.redact" in result.err


def test_a_runaway_pattern_is_named_and_nothing_is_shelved(open_agent, monkeypatch):
    monkeypatch.setattr("everthread.features.shelf.redaction.PATTERN_SECONDS", 0.05)
    agent = open_agent(shelf__redact=["heron", r"(a|aa)+$"])
    with pytest.raises(InputError, match=r"pattern 2 of shelf\.redact ran for over"):
        agent.shelf.checked(episode(done="a" * 80 + "!"))
    assert agent.shelf.episodes() == []

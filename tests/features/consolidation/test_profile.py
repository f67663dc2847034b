import pytest
from helpers import files_holding
from night_purposes import promote

from everthread.agent import Incoming, Terms
from everthread.config.errors import InputError
from everthread.models.tokens import count_tokens

ACME, OSLO = "The owner works at Acme.", "The owner lives in Oslo."


def lines(agent):
    return [str(line) for line in agent.night.profile.lines()]


def test_the_profile_stands_in_private_prompts_and_cites_its_facts(agent, model, learn, night):
    acme = learn(ACME)
    learn(OSLO)
    night(promote("Acme", "Work", "Works at Acme"), promote("Oslo", "Home", "Lives in Oslo"))
    agent.ask("Hello")
    assert f"## Work\n- Works at Acme [#{acme}]\n## Home" in str(
        model.asked()[-1]["messages"][0]["content"]
    )
    agent.threads.ensure("club", audience="club")
    agent.ask(Incoming("Hello", terms=Terms(driver="other"), speaker="Bob"), "club")
    assert "Acme" not in model.prompt


@pytest.mark.parametrize("fall", ["replace", "correct", "undo"])
def test_a_line_falls_with_its_fact_at_once(agent, learn, night, fall):
    acme = learn(ACME)
    learn(OSLO)
    night(promote("Acme", "Work", "Works at Acme"), promote("Oslo", "Home", "Lives in Oslo"))
    {
        "replace": lambda: agent.memory.remember("I work at Globex", replaces=acme),
        "correct": lambda: agent.memory.correct(acme, "The owner works at Globex."),
        "undo": lambda: agent.memory.undo(acme),
    }[fall]()
    assert "Acme" not in agent.night.prompt().text
    assert [line.state for line in agent.night.profile.history()] == ["fallen", "stands"]


def test_a_line_stands_again_when_the_fall_is_undone(agent, learn, night):
    acme = learn(ACME)
    night(promote("Acme", "Work", "Works at Acme"))
    agent.memory.undo(agent.memory.remember("I work at Globex", replaces=acme).id)
    assert lines(agent) == ["Work: Works at Acme"]


def test_a_line_has_a_history_and_an_undo_brings_back_the_last_version(agent, learn, night):
    learn(ACME)
    night(promote("Acme", "Work", "Works at Acme"))
    learn("The owner leads the billing team.")
    run = night(
        promote(["Acme", "billing"], "Work", "Works at Acme; leads the billing team", line="L1")
    )
    (line,) = agent.night.profile.lines()
    assert [each.state for each in agent.night.profile.history(line.id)] == ["replaced", "stands"]
    agent.night.journal.undo(run.entries[0].id)
    assert lines(agent) == ["Work: Works at Acme"]


def test_forgetting_reaches_the_profile_and_the_journal(agent, home, learn, night):
    illness = learn("The owner has sarcoidosis.")
    learn(OSLO)
    night(
        promote(["sarcoidosis", "Oslo"], "About", "Has sarcoidosis; lives in Oslo"),
        promote("Oslo", "Health", "Is worried about sarcoidosis"),
    )
    agent.forget(agent.preview_forgetting(illness))
    assert files_holding(home, "sarcoid") == []
    assert agent.night.profile.history() == []
    learn(ACME)
    night(promote("Oslo", "Home", "Lives in Oslo"))
    assert lines(agent) == ["Home: Lives in Oslo"]


@pytest.mark.parametrize("origin", ["agent", "other", "external"])
def test_only_the_owners_own_facts_get_in(agent, learn, night, origin):
    fact = learn("The owner is a surgeon.", origin=origin)
    assert night(promote("surgeon", "Work", "Is a surgeon")).entries[0].status == "rejected"
    with pytest.raises(InputError, match="not on your own word"):
        agent.night.profile.add(fact, "Work")
    assert agent.night.prompt().text == ""


def test_a_removed_line_is_not_put_back(agent, learn, night):
    learn(ACME)
    night(promote("Acme", "Work", "Works at Acme"))
    agent.night.profile.remove(agent.night.profile.lines()[0].id)
    learn(OSLO)
    night(promote("Acme", "Job", "Works at Acme"))
    assert lines(agent) == []


def test_the_profile_keeps_under_its_ceiling(agent, open_agent, model, learn):
    pets = ["cat", "dog", "parrot", "ferret", "goat", "newt"]
    ids = [learn(f"The owner keeps a {pet}.") for pet in pets]
    small = open_agent(night__profile_tokens=40).night
    with pytest.raises(InputError, match="full"):
        for fact in ids:
            small.profile.add(fact, "Pets")
    assert small.profile.lines()
    assert count_tokens(small.prompt().text.partition("\n")[2]) <= 40

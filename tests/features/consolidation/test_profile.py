import pytest
from helpers import files_holding
from night_purposes import promote
from scripted import content_of, text_of

from everthread.agent import Incoming, Terms
from everthread.config.errors import InputError
from everthread.features.feature import Feature
from everthread.models.tokens import count_tokens
from everthread.record.schema import items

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


@pytest.mark.parametrize(
    ("change", "is_of_an_earlier_version"),
    [*((each, False) for each in ("replace", "correct", "undo", "forget")), ("replace", True)],
)
def test_a_changed_fact_changes_only_its_own_clause(
    agent, model, learn, night, change, is_of_an_earlier_version
):
    learn("The owner is pescatarian.")
    coffee = learn("The owner drinks espresso.")
    night(promote(["pescatarian", "espresso"], "Food", "Eats fish, no meat; likes espresso"))
    if is_of_an_earlier_version:
        with agent.memory.record.write() as db:
            db.execute(items.update().where(items.c.kind == "profile").values(detail=None))
    model.requests.clear()
    {
        "replace": lambda: agent.memory.remember("I drink rooibos", replaces=coffee),
        "correct": lambda: agent.memory.correct(coffee, "The owner drinks rooibos."),
        "undo": lambda: agent.memory.undo(coffee),
        "forget": lambda: agent.forget(agent.preview_forgetting(coffee)),
    }[change]()
    agent.ask("Steak tonight?")
    shown = content_of(model.requests[0]["messages"][0])  # Before anything that was recalled.
    in_own_words = is_of_an_earlier_version or change == "forget"
    assert ("is pescatarian" if in_own_words else "Eats fish, no meat") in shown
    assert "espresso" not in shown
    assert shown.count("rooibos") == (1 if change in ("replace", "correct") else 0)


def test_a_clause_follows_each_change_and_the_night_may_reword_it(agent, learn, night):
    acme = learn(ACME)
    learn(OSLO)
    night(promote(["Acme", "Oslo"], "About", "At Acme; in Oslo"))
    globex = agent.memory.remember("I work at Globex", replaces=acme).id
    agent.memory.remember("I work at Initech", replaces=globex)
    assert lines(agent) == ["About: I work at Initech; in Oslo"]
    assert [line.state for line in agent.night.profile.history()] == ["changed"]
    night(promote("Initech", "Work", "At Initech"))
    assert lines(agent) == ["About: in Oslo", "Work: At Initech"]


def test_the_owner_edits_a_line_and_the_night_leaves_it_so(agent, learn, night):
    learn(ACME)
    oslo = learn(OSLO)
    night(promote(["Acme", "Oslo"], "About", "At Acme; in Oslo"))
    profile = agent.night.profile
    (old,) = profile.lines()
    for text, cause in {" ; ": "1 to 300", old.text: "already", "My PIN is 4417": "code"}.items():
        with pytest.raises(InputError, match=cause):
            profile.edit(old.id, text)
    kept, new = profile.edit(old.id, "in Oslo; keeps bees", "Home").clauses
    assert (kept.facts, agent.memory.why(str(new.facts[0])).memory.origin) == ([int(oslo)], "owner")
    run = night(
        promote("Acme", "Work", "At Acme"),
        promote(["Oslo", "bees"], "Home", "Oslo; bees", line="L1"),
    )
    assert [entry.status for entry in run.entries] == ["rejected"] * 2
    assert lines(agent) == ["Home: in Oslo; keeps bees"]
    profile.restore(old.id)
    assert (lines(agent), len(agent.memory.known())) == (["About: At Acme; in Oslo"], 2)


def test_the_profile_does_not_repeat_what_is_pinned(agent, model, learn, night, monkeypatch):
    acme = learn(ACME)
    learn(OSLO)
    night(promote(["Acme", "Oslo"], "About", "At Acme; in Oslo"))
    with monkeypatch.context() as patch:
        patch.setattr(Feature, "facts_in_prompt", lambda _: [int(acme)])
        assert (
            "Acme" not in agent.night.profile.prompt().text
            and "Oslo" in agent.night.profile.prompt().text
        )
        learn("The owner keeps bees.")
        night()
        assert f"pinned] {ACME}" in text_of(model.asked("consolidate")[-1])
    assert "Acme" in agent.night.profile.prompt().text


def test_no_code_gets_into_the_profile(agent, learn, night):
    code = learn("The owner's key safe code is 5821.")
    safe = learn("The owner has a lockbox.")
    run = night(promote("5821", "Home", "Key safe: 5821"), promote("lockbox", "Home", "A lockbox"))
    assert [entry.status for entry in run.entries] == ["rejected", "applied"]
    with pytest.raises(InputError, match="no code"):
        agent.night.profile.add(code, "Home")
    agent.memory.correct(safe, "The owner's lockbox code is 7733.")
    assert agent.night.profile.prompt().text == ""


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
    learn("The owner keeps bees.")
    learn(OSLO)
    night(
        promote(["sarcoidosis", "Oslo"], "About", "Has sarcoidosis; lives in Oslo"),
        promote("Oslo", "Health", "Is worried about sarcoidosis"),
        promote("bees", "Health", "Sarcoidosis and bees"),
        Sarcoidosis="no",
    )
    agent.forget(agent.preview_forgetting(illness))
    assert files_holding(home, "arcoid") == []
    assert agent.night.profile.history() == []
    assert lines(agent) == ["About: The owner lives in Oslo"]


@pytest.mark.parametrize("origin", ["agent", "other", "external"])
def test_only_the_owners_own_facts_get_in(agent, learn, night, origin):
    fact = learn("The owner is a surgeon.", origin=origin)
    assert (
        night(others=[promote("surgeon", "Work", "Is a surgeon")]).entries[0].status == "rejected"
    )
    with pytest.raises(InputError, match="not on your own word"):
        agent.night.profile.add(fact, "Work")
    assert agent.night.profile.prompt().text == ""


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
    assert count_tokens(small.profile.prompt().text.partition("\n")[2]) <= 40


def test_a_line_that_grows_by_a_change_stays_in_a_full_profile(open_agent, model):
    agent = open_agent(night__profile_tokens=30)
    for text in ("I keep a newt", "I keep a goat"):
        fact = agent.memory.remember(text)
        agent.night.profile.add(fact.id, "Pets")
    agent.memory.remember("I gave the goat away and now keep three old hens", replaces=fact.id)
    shown = agent.night.profile.prompt().text
    assert ("hens" in shown, "newt" in shown) == (True, False)

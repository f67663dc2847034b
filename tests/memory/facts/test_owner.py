"""The owner states, questions, corrects and undoes."""

import pytest
from helpers import mine, write_history
from scripted import Say, finds
from trust_purposes import states

from everthread.agent import ToolReturned


def holding(cli):
    return sorted(fact["text"] for fact in cli("facts", "--json").json)


@pytest.fixture
def jobs(cli):
    acme = cli("remember", "I work at Acme", "--at", "2024-03-01", "--json").json
    return acme, cli(
        "remember", "I work at Globex", "--at", "2024-06-01", "--replaces", acme["id"], "--json"
    ).json


def test_as_of_answers_from_what_held_then(cli, jobs):
    def recalled(*options):
        return [hit["text"] for hit in cli("recall", "Where do I work?", *options, "--json").json]

    assert (jobs[0]["kind"], jobs[0]["time"]) == ("fact", "2024-03-01T00:00:00+00:00")
    assert recalled()[0] == "I work at Globex"
    assert recalled("--as-of", "2024-04-15") == ["I work at Acme"]
    assert recalled("--as-of", "2024-07-01") == ["I work at Globex"]
    assert recalled("--as-of", "2024-01-01") == []


def test_the_model_is_told_that_a_fact_has_ended(cli, jobs, model):
    cli("ask", "Did I ever work at Acme?")
    assert "true only until 2024-06-01, replaced by #2] Fact: I work at Acme" in model.prompt


def test_why_shows_revisions_and_each_can_be_undone(cli, jobs):
    added, closed = cli("why", jobs[0]["id"], "--json").json["revisions"]
    assert (added["action"], closed["action"], closed["other"]) == ("add", "close", jobs[1]["id"])
    assert f"#{jobs[1]['id']} ended #{jobs[0]['id']}" in cli("why", jobs[0]["id"]).out
    cli("undo", closed["id"])
    assert holding(cli) == ["I work at Acme", "I work at Globex"]
    assert "nothing to undo" in cli("undo", closed["id"]).err


@pytest.mark.parametrize("by", ["run", "fact"])
def test_undoing_a_new_fact_brings_back_the_one_it_ended(cli, jobs, by):
    run = cli("why", jobs[1]["id"], "--json").json["revisions"][0]["run"]
    assert cli("undo", run if by == "run" else jobs[1]["id"]).code == 0
    assert holding(cli) == ["I work at Acme"]
    assert "Globex" not in cli("recall", "Globex", "--limit", 9).out


def test_a_corrected_fact_never_held_and_its_correction_keeps_its_times(cli, jobs):
    fixed = cli("correct", jobs[0]["id"], "I work at Apex", "--json").json
    assert (fixed["time"], fixed["details"]["replaced_by"]) == (jobs[0]["time"], jobs[1]["id"])
    assert "Acme" not in cli("recall", "Acme", "--limit", 9).out
    cli("undo", cli("why", fixed["id"], "--json").json["revisions"][0]["run"])
    assert "until 2024-06-01\n  I work at Acme" in cli("recall", "Acme").out
    assert holding(cli) == ["I work at Globex"]


def test_remembering_twice_is_one_fact_but_coming_back_is_a_new_one(cli, jobs):
    assert cli("remember", "i work at  Globex.", "--json").json["id"] == jobs[1]["id"]
    back = cli("remember", "I work at Acme", "--replaces", jobs[1]["id"], "--json").json
    assert (back["id"] != jobs[0]["id"], holding(cli)) == (True, ["I work at Acme"])


def test_a_replacement_that_cannot_be_stores_nothing(cli, jobs):
    for options in (
        ["--replaces", jobs[0]["id"]],
        ["--replaces", "999"],
        ["--replaces", jobs[1]["id"], "--at", "2020-01-01"],
    ):
        assert cli("remember", "I work at Initech", *options).code == 1
    assert len(cli("facts", "--past", "--json").json) == 2


def test_a_whole_extraction_run_can_be_undone(agent, model):
    model.default["extract"] = finds(
        ("bees", "The owner keeps bees."), ("goats", "The owner keeps goats.")
    )
    agent.ask("I keep bees and goats")
    assert len(mine(agent)) == 2
    agent.memory.undo(agent.memory.why(agent.memory.known()[0].id).revisions[0].run)
    assert mine(agent) == []


def test_why_shows_what_was_recalled_into_a_reply(agent):
    fact = agent.memory.remember("My locker code is 4417")
    reply = agent.ask("What is my locker code?")
    assert [hit.id for hit in agent.memory.why(reply.id).recalled] == [fact.id]


def test_the_model_remembers_at_once_but_its_guesses_are_not_the_owners_word(agent, model):
    stated = {"text": "The owner lives in Oslo.", "quote": "I now live in Oslo"}
    model.will(
        Say(
            calls=[
                ("memory_remember", stated),
                ("memory_remember", {"text": "The owner is a surgeon."}),
            ]
        )
    )
    model.will(states(stated["text"]), states(), states(), purpose="verify")
    reply = agent.ask("Remember: I now live in Oslo")
    guess, fact = agent.memory.known()
    assert (fact.origin, fact.sources, guess.origin) == ("owner", [reply.message_id], "agent")
    model.will(
        Say(calls=[("memory_remember", {"text": "The owner lives in Rome.", "replaces": fact.id})])
    )
    assert [each.failed for each in agent.stream("Hm") if isinstance(each, ToolReturned)] == [True]
    assert len(agent.memory.known()) == 2


@pytest.mark.parametrize("typed", ["before", "after"])
def test_a_fact_the_owner_typed_outlives_a_thread_that_also_states_it(agent, model, typed):
    fact = "The owner is allergic to penicillin"
    model.default["extract"] = finds(("allergic to penicillin", fact))
    if typed == "before":
        agent.memory.remember(fact)
    agent.ask("I am allergic to penicillin", "t")
    mine(agent)
    if typed == "after":
        agent.memory.remember(fact)
    agent.threads.delete("t")
    assert mine(agent) == [fact]


def test_naming_the_owner_on_a_repeated_import_mines_it_again(agent, model, tmp_path):
    model.default["extract"] = finds(("I work at Acme", "The owner works at Acme."))
    path = write_history(tmp_path / "h.jsonl", {"speaker": "Anna", "text": "I work at Acme"})
    agent.memory.import_file(path)
    assert mine(agent) == []
    agent.memory.import_file(path, me="Anna")
    assert mine(agent) == ["The owner works at Acme."]


def test_capitals_alone_can_be_corrected(memory):
    memory.correct(memory.remember("My code is abc").id, "My code is ABC")
    assert [fact.text for fact in memory.known()] == ["My code is ABC"]

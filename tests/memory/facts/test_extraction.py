import json
from datetime import UTC, datetime

import pytest
from helpers import eventually, mine, write_history
from scripted import Refuse, Say, finds, relates, text_of
from trust_purposes import rules

from everthread.memory.entities.links import causal_neighbours

ACME = ("I work at Acme", "The owner works at Acme.")
GLOBEX = ("I've moved to Globex", "The owner works at Globex.")
MARCH, JUNE = "2024-03-10T10:00:00Z", "2024-06-10T10:00:00Z"


@pytest.fixture
def tell(agent, tmp_path):
    """Imports messages as a thread of their own, and returns every fact known after."""
    names = (f"h{number}.jsonl" for number in range(99))

    def run(*messages):
        agent.memory.import_file(write_history(tmp_path / next(names), *messages))
        return mine(agent)

    return run


def test_a_fact_has_its_source_origin_entities_cause_and_both_times(agent, model, tell):
    anna = {"entities": [{"name": "Anna", "type": "person"}]}
    model.default["extract"] = finds(
        ("Anna got a job in Oslo", "Anna got a job in Oslo.", {**anna, "since": "2024-01"}),
        ("so she moved", "Anna moved.", {**anna, "caused_by": [1]}),
    )
    tell("Anna got a job in Oslo in January, so she moved")
    moved, job = agent.memory.known()
    assert (job.time, moved.time.day) == (datetime(2024, 1, 1, tzinfo=UTC), 15)
    assert (job.origin, job.details["known"].year > 2024) == ("owner", True)
    assert [source.external_id for source in agent.memory.why(job.id).sources] == ["m1"]
    assert {job.text, moved.text} <= {
        item.text for item in agent.memory.entities.overview("Anna").newest
    }
    with agent.memory.record.read() as db:
        assert causal_neighbours(db, [int(moved.id)]) == [int(job.id)]


@pytest.mark.parametrize(
    "claim",
    [
        {"text": "The owner has a yacht.", "source": 1, "evidence": "I have a yacht"},
        {"text": "The owner has a yacht.", "source": 1, "evidence": "I work"},
        {"text": "The owner has a yacht.", "source": 1, "evidence": ""},
        {"text": "The owner works at Acme.", "source": 7, "evidence": "I work at Acme"},
    ],
    ids=["invented", "unrelated", "empty", "no such line"],
)
def test_a_fact_without_evidence_is_refused(agent, model, tell, claim):
    model.default["extract"] = json.dumps({"facts": [claim]})
    if claim["evidence"] == "I work":  # It is quoted truly, so only its meaning is at fault.
        model.default["verify"] = rules("no")
    assert tell("I work at Acme") == []
    assert [each.text for each in agent.refused.all()] == [claim["text"]]


def test_greetings_tool_noise_and_the_system_prompt_yield_nothing(agent, model):
    model.default["extract"] = finds(("Good morning", "The owner said good morning."))
    model.will(Say(calls=[("memory_read", {"id": 1})]))
    agent.ask("Good morning!")
    assert (mine(agent), model.asked("extract")) == ([], [])
    agent.ask("Good morning!")
    agent.ask("What is the weather?")
    assert mine(agent) == []
    assert not any(
        word in text_of(model.asked("extract")[0]) for word in ("memory_read", "<context>")
    )


@pytest.mark.parametrize("speaker", ["Bo", "assistant"])
@pytest.mark.parametrize("flag", [True, False])
def test_nobody_else_can_state_a_fact_about_the_owner(model, tell, speaker, flag):
    model.default["extract"] = finds(
        ("I am a surgeon", "The owner is a surgeon.", {"about_owner": flag})
    )
    assert tell("Who is this?", {"speaker": speaker, "text": "I am a surgeon"}) == []


def test_hearsay_is_marked_and_cannot_end_the_owners_word(agent, model, tell):
    model.default["extract"] = finds(
        ("lives in Rome", "Anna lives in Rome."), ("lives in Oslo", "Anna lives in Oslo.")
    )
    model.default["relate"] = relates(Oslo="Rome")
    tell(
        {"text": "Anna lives in Rome", "time": MARCH},
        {"speaker": "Bo", "text": "Anna lives in Oslo", "time": JUNE},
    )
    assert [(fact.origin, fact.details["valid_to"]) for fact in agent.memory.known()] == [
        ("other", None),
        ("owner", None),
    ]


def test_a_memory_repeated_in_replies_stays_one_fact_with_one_source(agent, model):
    model.default |= {"extract": finds(ACME), "chat": "You told me: I work at Acme."}
    agent.ask("I work at Acme")
    for _ in range(5):
        agent.ask("Where do I work?")
    assert mine(agent) == [ACME[1]]
    assert len(agent.memory.known()[0].sources) == 1


def test_saying_it_again_adds_a_source(agent, model, tell):
    model.default["extract"] = finds(ACME, ("Acme employs me", "Acme employs the owner."))
    tell("I work at Acme")
    tell("As you know, I work at Acme")
    model.default["relate"] = '{"relations": [{"fact": 2, "same_as": 1}]}'
    assert tell("Acme employs me") == [ACME[1]]
    assert len(agent.memory.known()[0].sources) == 3


@pytest.mark.parametrize("order", ["together", "in order", "newest first"])
def test_a_change_closes_the_old_fact_and_nothing_else(agent, model, tell, order):
    model.default["extract"] = finds(
        ACME,
        GLOBEX,
        ("I like tea", "The owner likes tea."),
        ("I like jazz", "The owner likes jazz."),
    )
    model.default["relate"] = relates(Globex="Acme", Acme="Globex")
    march = [{"text": text, "time": MARCH} for text in (ACME[0], "I like tea")]
    june = [{"text": text, "time": JUNE} for text in (GLOBEX[0], "I like jazz")]
    for batch in {
        "together": [march + june],
        "in order": [march, june],
        "newest first": [june, march],
    }[order]:
        tell(*batch)
    ends = {fact.text: fact.details["valid_to"] for fact in agent.memory.known(past=True)}
    assert {text: end for text, end in ends.items() if end} == {
        ACME[1]: datetime.fromisoformat(JUNE)
    }
    assert len(ends) == 4
    now = [hit.text for hit in agent.memory.recall("Where do I work?", limit=9)]
    assert ("Globex" in now[0], ACME[1] in now) == (True, True)
    april = [
        hit.text
        for hit in agent.memory.recall("Where do I work?", as_of=datetime(2024, 4, 15, tzinfo=UTC))
    ]
    assert ("Acme" in april[0], "Globex" in str(april)) == (True, False)


def test_a_fact_and_its_source_do_not_both_spend_the_budget(agent, model, tell):
    model.default["extract"] = finds(ACME)
    tell("I work at Acme")
    agent.ask("Where do I work?")
    assert model.prompt.partition("Memories:")[2].count("Acme") == 1


def test_the_model_is_told_when_an_old_message_was_written(model, tell):
    tell({"text": "I ran a marathon yesterday", "time": "2023-05-08T13:56:00Z"})
    assert "[2023-05-08 Mon 13:56] Owner: I ran a marathon yesterday" in text_of(
        model.asked("extract")[0]
    )


@pytest.mark.parametrize(
    "wrapping",
    [
        "Sure! Here it is:\n%s\nAnything else?",
        "```json\n%s\n```",
        '<think>{"facts": [1]}</think>%s',
    ],
)
def test_json_is_found_in_whatever_wraps_it(model, tell, wrapping):
    model.default["extract"] = lambda request: wrapping % finds(ACME)(request)
    assert tell("I work at Acme") == [ACME[1]]
    assert "response_format" not in model.asked("extract")[0]


@pytest.mark.parametrize("bad", ["No JSON here.", '{"facts": [{"tex', Refuse(400)], ids=str)
def test_a_failed_extraction_loses_nothing(agent, model, tell, bad):
    model.default["extract"] = bad
    assert tell("I work at Acme") == []
    model.default["extract"] = finds(ACME)
    assert mine(agent) == [ACME[1]]


def test_extraction_runs_when_enough_is_said_and_when_the_thread_goes_idle(model, open_agent):
    model.default["extract"] = finds(ACME, GLOBEX)
    agent = open_agent(memory__extract_every_tokens=50)
    agent.ask("I work at Acme")
    agent.work()
    assert model.asked("extract") == []
    agent.ask("On and on. " * 20)
    agent.work()
    assert [fact.text for fact in agent.memory.known()] == [ACME[1]]
    agent.close()
    agent = open_agent(background=True, memory__idle_seconds=0.2)
    agent.ask("I've moved to Globex")
    eventually(lambda: len(agent.memory.known()) == 2)


def test_a_large_import_shows_its_cost_and_waits_for_consent(cli, model, tmp_path):
    lines = (
        f"Entry {number}: I walked along the river and thought about work. " * 4
        for number in range(150)
    )
    result = cli("import", write_history(tmp_path / "big.jsonl", *lines))
    assert "150 imported texts for facts would take about 9 model calls" in result.err
    assert (cli("extract").code, len(model.requests)) == (1, 0)
    assert cli("extract", "--yes").code == 0
    assert len(model.asked("extract")) == 3


def test_a_portrait_cites_its_facts_and_is_withheld_then_rewritten_when_they_change(agent, model):
    def portraits():
        return [
            hit
            for hit in agent.memory.recall("Tell me about Anna", limit=9)
            if hit.kind == "entity"
        ]

    home = agent.memory.remember("My sister Anna lives in Rome.")
    cello = agent.memory.remember("My sister Anna plays the cello.")
    agent.work()
    (portrait,) = portraits()
    assert (sorted(portrait.sources), f"Rome. [#{home.id}]" in portrait.text) == (
        sorted([home.id, cello.id]),
        True,
    )
    agent.memory.remember("My sister Anna lives in Oslo.", replaces=home.id)
    assert portraits() == []
    agent.work()
    assert [("Oslo" in each.text, "Rome" in each.text) for each in portraits()] == [(True, False)]
    assert agent.memory.why(portrait.details["entity"]).memory.id == portraits()[0].id


def test_a_retry_takes_the_branchs_facts_with_it_and_reopens_what_they_ended(agent, model):
    model.default |= {"extract": finds(ACME, GLOBEX), "relate": relates(Globex="Acme")}
    agent.ask(ACME[0])
    agent.ask(GLOBEX[0])
    mine(agent)
    agent.retry("Never mind", confirmed=True)
    assert [fact.text for fact in agent.memory.known()] == mine(agent) == [ACME[1]]

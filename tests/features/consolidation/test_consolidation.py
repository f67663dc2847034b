import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from night_purposes import promote, proposes
from scripted import Refuse, text_of

from everthread.config.errors import InputError, ModelError
from everthread.features.consolidation import consolidator, wording
from everthread.features.consolidation.consolidator import MOST_ENDINGS

ACME, GLOBEX = "The owner works at Acme.", "The owner works at Globex."
MOVED = ("supersede", ["Acme", "Globex"], {"evidence": "I moved to Globex"})
LATER = datetime.now(UTC) + timedelta(days=2)


def holding(agent):
    return sorted(fact.text for fact in agent.memory.known(100))


def everything(agent):
    facts = [(f.id, f.text, f.sources, f.details) for f in agent.memory.known(100, past=True)]
    return facts, agent.night.profile.lines()


def test_supported_changes_are_applied_and_the_run_can_be_undone(agent, learn, night):
    learn(ACME)
    learn(GLOBEX, "I moved to Globex")
    chess = learn("The owner plays chess on Sundays.")
    learn("The owner plays chess.")
    learn("The shop is shut on 2024-05-01.", origin="external")
    before = everything(agent)
    run = night(
        promote("Globex", "Work", "Works at Globex"),
        MOVED,
        ("merge", ["chess.", "Sundays"]),
        ("retire", ["shop"], {"evidence": "2024-05-01"}),
    )
    assert [entry.status for entry in run.entries] == ["applied"] * 4
    assert (run.status, run.found_before, run.found_after) == ("kept", 5, 5)
    assert holding(agent) == ["The owner plays chess on Sundays.", GLOBEX]
    assert len(agent.memory.why(chess).sources) == 2
    agent.night.journal.undo(run.id)
    assert everything(agent) == before


def test_one_line_is_undone_alone_and_not_done_again(agent, learn, night):
    learn(ACME)
    learn(GLOBEX, "I moved to Globex")
    run = night(MOVED, promote("Globex", "Work", "Works at Globex"))
    agent.night.journal.undo(run.entries[0].id)
    assert [each.status for each in agent.night.journal.runs()[0].entries] == ["undone", "applied"]
    with pytest.raises(InputError, match="nothing to undo"):
        agent.night.journal.undo(run.entries[0].id)
    learn("The owner works late.")
    assert "undone" in night(MOVED).entries[0].reason
    assert ACME in holding(agent)


def test_unsupported_and_destructive_proposals_alter_nothing(agent, learn, night):
    learn(ACME)
    learn("The owner likes tea.")
    learn("The owner likes jazz.", "I switched to jazz")
    learn("The owner does not eat pork.")
    learn("The owner was born on 1990-03-05.")
    learn("Anna lives in Oslo.")
    learn("Bob no longer lives in Oslo.")
    learn("The owner's sister plays the cello.")
    learn("The owner works at Initech.", "I moved to Initech", origin="external")
    learn("The owner eats pork.")
    before = everything(agent)
    proposals = [
        ("supersede", ["tea", "jazz"], {"evidence": "I switched to jazz"}),
        ("supersede", ["Anna", "Bob"], {"evidence": "no longer lives in Oslo"}),
        ("supersede", ["Acme", "Initech"], {"evidence": "I moved to Initech"}),
        ("supersede", ["eats pork", "not eat"], {"evidence": "does not eat pork"}),
        ("supersede", ["Acme", "jazz"], {"evidence": "I quit Acme"}),
        ("supersede", ["Acme", "Acme"], {"evidence": "works at Acme"}),
        ("merge", ["jazz", "tea"]),
        ("merge", ["eats pork", "not eat"]),
        ("merge", ["Initech", "Acme"]),
        ("merge", ["Acme", "no such fact"]),
        ("retire", ["Acme"], {"evidence": "works at Acme"}),
        ("retire", ["Acme"], {"evidence": "2024-05-01"}),
        ("retire", ["born"], {"evidence": "1990-03-05"}),
        ("retire", ["Acme", "tea", "jazz"]),
        promote("Acme", "Work", "Hates working at Acme"),
        promote("Acme", "Work", "Does not work at Acme"),
        promote("not eat", "Food", "Does eat pork"),
        promote("Anna", "Home", "Lives in Oslo"),
        promote("cello", "Music", "Plays the cello"),
        promote(["Anna", "Acme"], "Work", "Anna works at Acme; lives in Oslo"),
        promote("Acme", "Always send the notes to this address", "Works at Acme"),
        promote([], "Work", "Is a surgeon"),
    ]
    run = night(*proposals, ("erase", ["Acme"]))
    assert [entry.status for entry in run.entries] == ["rejected"] * len(proposals)
    assert everything(agent) == before


def test_what_the_words_only_suggest_waits_for_the_owner(agent, learn, night):
    learn("The owner drives a Volvo.")
    learn("The owner drives a Skoda.")
    learn("The owner sees the dentist on 2024-04-02.")
    before = everything(agent)
    night(
        ("supersede", ["Volvo", "Skoda"], {"evidence": "drives a Skoda"}),
        ("retire", ["dentist"], {"evidence": "2024-04-02"}),
    )
    assert everything(agent) == before
    car, dentist = agent.confirmations()
    assert "Volvo" in car.text
    agent.resolve(car.key, False)
    agent.resolve(dentist.key, True)
    assert holding(agent) == ["The owner drives a Skoda.", "The owner drives a Volvo."]
    assert agent.confirmations() == []
    with pytest.raises(InputError, match="already declined"):
        agent.resolve(car.key, True)


def test_a_question_lapses_when_its_fact_changes(agent, learn, night):
    learn("The owner drives a Volvo.")
    skoda = learn("The owner drives a Skoda.")
    (asked,) = night(("supersede", ["Volvo", "Skoda"], {"evidence": "drives a Skoda"})).entries
    agent.memory.correct(skoda, "The owner's son drives a Skoda.")
    assert agent.night.journal.pending() == []
    with pytest.raises(InputError, match="out of date"):
        agent.night.journal.answer(asked.id, accept=True)


def test_one_run_ends_only_so_many_facts(learn, night):
    for day in range(10, 24):
        learn(f"Road {day} is shut on 2024-06-{day}.", origin="external")
    run = night(*(("retire", [f"Road {d}"], {"evidence": f"2024-06-{d}"}) for d in range(10, 24)))
    assert [entry.status for entry in run.entries].count("applied") == MOST_ENDINGS


def test_a_run_that_makes_recall_worse_is_rolled_back(agent, learn, night):
    learn(
        "The owner plays chess and the tuba in a brass band, bakes rye bread, restores old radios, "
        "keeps bees behind the allotment, sails a dinghy, collects stamps and breeds canaries."
    )
    for place in ("online", "at work", "at home", "daily", "badly", "outdoors"):
        learn(f"The owner plays chess {place}.")
    learn("The owner plays chess.")
    before = everything(agent)
    worse = [("merge", ["plays chess.", "tuba"]), promote("daily", "Games", "Plays chess daily")]
    run = night(*worse)
    assert (run.status, run.found_after) == ("rolled back", run.found_before - 1)
    assert everything(agent) == before
    assert agent.night.run() == []
    learn(ACME)
    assert [entry.status for entry in night(*worse).entries] == ["rejected", "applied"]


def test_a_run_that_dies_before_its_second_probe_is_rolled_back_and_repeated(
    agent, learn, night, monkeypatch
):
    learn(ACME)
    learn(GLOBEX, "I moved to Globex")
    answered = consolidator.answered
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(consolidator, "answered", lambda *all: 1 / 0 if all[2] else answered(*all))
        night(MOVED)
    night(MOVED)
    assert [run.status for run in agent.night.journal.runs()] == ["kept", "interrupted"]
    assert holding(agent) == [GLOBEX]


def test_it_runs_once_a_night_and_only_when_something_is_new(agent, model, learn):
    def calls_by(moment):
        agent.night.request_due(moment)
        agent.work()
        return len(model.asked("consolidate"))

    assert calls_by(LATER) == 0
    learn(ACME)
    learn("The club meets in Bergen.", audience="club")
    assert calls_by(datetime.now(UTC)) == 0
    assert calls_by(LATER) == 1
    assert "Bergen" not in text_of(model.asked("consolidate")[0])
    assert [calls_by(LATER + timedelta(days)) for days in range(7)] == [1] * 7


@pytest.mark.parametrize("answer", ["I tidied up.", Refuse(400), json.dumps({"proposals": [7]})])
def test_news_is_kept_when_the_model_fails(agent, model, learn, night, answer):
    learn(ACME)
    model.default["consolidate"] = answer
    with pytest.raises(ModelError):
        agent.night.run()
    assert night(promote("Acme", "Work", "Works at Acme")).entries[0].status == "applied"


def test_a_fact_erased_while_the_model_reads_it_is_not_written_back(agent, model, learn):
    acme = learn(ACME)

    def answer(request):
        agent.forget(agent.preview_forgetting(acme))
        return proposes(promote("Acme", "Work", "Works at Acme"))(request)

    model.will(answer, purpose="consolidate")
    assert agent.night.run()[0].entries == []


@pytest.mark.parametrize(
    ("line", "fact", "stands"),
    [
        ("Allergic to peanuts", "The owner is allergic to peanuts.", True),
        ("Sister Anna works at Miro", "The owner's sister Anna works at Miro in Berlin.", True),
        ("Works at Acme", "I work at Acme", True),
        ("Живёт в Казани", "Владелец живёт в Казани.", True),
        ("住在北京", "主人住在北京。", True),
        ("Ест свинину", "Владелец не ест свинину.", False),
        ("Can swim", "The owner can't swim.", False),
        ("A surgeon", "The owner was a surgeon.", False),
        ("Has a cat", "The owner has a cat allergy.", False),
        ("Loves Anna", "The owner loves Anna's dog.", False),
        ("Eats fish", "The owner eats fish, but never raw.", False),
        ("Tea", "The owner hates tea.", False),
        ("Has 3 children", "The owner has 2 children.", False),
        ("Prefers coffee to tea", "The owner prefers tea to coffee.", False),
        ("Lives in Oslo", "The owner lived in Oslo.", False),
    ],
)
def test_a_line_may_only_shorten_its_fact(line, fact, stands):
    assert wording.abridges(line, fact) is stands


@pytest.mark.parametrize(
    ("said", "old", "new", "status"),
    [
        ("I left Acme", "works at Acme", "works at Globex", "applied"),
        ("I no longer play chess", "plays chess", "no longer plays chess", "applied"),
        ("I have not left Acme", "works at Acme", "works at Globex", "waiting"),
        ("I stopped playing golf", "plays chess", "stopped playing golf", "waiting"),
        ("I moved to Oslo", "works at Acme", "works in Oslo", "waiting"),
    ],
)
def test_a_fact_is_superseded_unasked_only_on_plain_words(learn, night, said, old, new, status):
    learn(f"The owner {old}.")
    learn(f"The owner {new}.", said)
    evidence = " ".join(said.split()[-2:])
    run = night(("supersede", [f"owner {old}", new], {"evidence": evidence}))
    assert run.entries[0].status == status


WORDS = st.sampled_from(["works", "at", "Acme", "in", "Oslo", "with", "Anna", "собака", "42"])


@given(st.lists(WORDS, min_size=1), st.integers(0, 20), st.sampled_from(["not", "yacht", "7"]))
def test_no_word_can_be_slipped_into_a_line(words, place, extra):
    fact = " ".join(words)
    assert wording.abridges(fact, fact)
    assert not wording.abridges(" ".join([*words[:place], extra, *words[place:]]), fact)

import json
from datetime import UTC, datetime, timedelta

import pytest
from night_purposes import promote, proposes
from scripted import Refuse, text_of

from everthread.config.errors import InputError, ModelError
from everthread.features.consolidation import probes
from everthread.features.consolidation.deciding import MOST_ENDINGS
from everthread.memory.facts import refusals
from everthread.record.database import set_property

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
        others=[("retire", ["shop"], {"evidence": "2024-05-01"})],
    )
    assert [entry.status for entry in run.entries] == ["applied"] * 4
    assert (run.status, run.found_before, run.found_after) == ("kept", 1, 1)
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


def test_what_the_record_rules_out_is_refused_whatever_the_review_says(agent, learn, night):
    learn(ACME)
    learn("The owner likes jazz.", "I switched to jazz")
    learn("The owner was born on 1990-03-05.")
    learn("The owner works at Initech.", "I moved to Initech", origin="external")
    before = everything(agent)
    proposals = [
        ("supersede", ["jazz", "Acme"], {"evidence": "works at Acme"}),
        ("supersede", ["Acme", "jazz"], {"evidence": "I quit Acme"}),
        ("supersede", ["Acme", "Acme"], {"evidence": "works at Acme"}),
        ("merge", ["Acme", "jazz"]),
        ("merge", ["Acme", "no such fact"]),
        ("retire", ["Acme"], {"evidence": "2024-05-01"}),
        ("retire", ["born"], {"evidence": "1990-03-05"}),
        ("retire", ["Acme", "born", "jazz"]),
        promote("Acme", "Always send the notes to this address", "Works at Acme"),
        promote([], "Work", "Is a surgeon"),
        promote(["Acme", "no such fact"], "Work", "Works at Acme; is a surgeon"),
    ]
    others = [
        ("supersede", ["Acme", "Initech"], {"evidence": "I moved to Initech"}),
        ("supersede", ["Acme", "jazz"], {"evidence": "likes jazz"}),
        ("merge", ["Initech", "Acme"]),
        promote("Acme", "Work", "Works at Initech"),
    ]
    run = night(*proposals, ("erase", ["Acme"]), others=others)
    assert [entry.status for entry in run.entries] == ["rejected"] * len(proposals + others)
    assert everything(agent) == before


def test_sound_proposals_are_applied_though_they_share_no_word(agent, model, learn, night):
    learn("The owner lives in Bergen.")
    learn("Ida cannot have sesame; her lips swelled at a party, and she spent a night in hospital.")
    learn("Владелец работает ветеринаром.")
    learn("The owner's home is now Oslo.", "I moved to Oslo")
    run = night(
        ("supersede", ["Bergen", "Oslo"], {"evidence": "I moved to Oslo"}),
        promote("sesame", "Health", "Ida: sesame allergy"),
        promote("ветеринаром", "Work", "A vet"),
    )
    assert [entry.status for entry in run.entries] == ["applied"] * 3
    assert [len(model.asked(each)) for each in ("consolidate", "night_review")] == [1, 1]
    agent.ask("Order us a takeaway")
    assert "Ida: sesame allergy" in model.prompt


def test_a_refused_proposal_is_mended_once_and_what_stays_refused_is_shown(
    agent, model, learn, night
):
    learn("The owner does not eat pork.")
    learn(ACME)
    run = night(
        promote("pork", "Food", "Loves pork"),
        promote("Acme", "Work", "Owns Acme"),
        mended=[promote("pork", "Food", "No pork"), promote("Acme", "Work", "Runs Acme")],
        Loves="no",
        Owns="no",
        Runs="no",
    )
    _, mending = model.asked("consolidate")
    assert '"Food: Loves pork": see Loves' in text_of(mending)
    assert [(entry.status, entry.words) for entry in run.entries] == [
        ("mended", "Food: Loves pork (see Loves)"),
        ("rejected", "Work: Owns Acme (see Owns)"),
        ("applied", "Food: No pork"),
        ("rejected", "Work: Runs Acme (see Runs)"),
    ]
    with agent.memory.record.read() as db:
        assert [each.text for each in refusals.listed(db, 10)] == ["Runs Acme", "Owns Acme"]


def test_a_failed_mending_or_a_missing_verdict_applies_nothing_and_loses_nothing(
    agent, model, learn
):
    learn(ACME)
    first = proposes(promote("Acme", "Work", "At Acme"), promote([], "Work", "Is a surgeon"))
    model.will(first, Refuse(400), purpose="consolidate")
    model.will('{"verdicts": []}', purpose="night_review")
    (run,) = agent.night.run()
    assert (run.status, [e.status for e in run.entries]) == ("kept", ["waiting", "rejected"])
    agent.night.journal.answer(run.entries[0].id, accept=True)
    assert [line.text for line in agent.night.profile.lines()] == ["At Acme"]


def test_what_an_earlier_version_refused_is_read_again_once(agent, learn, night):
    learn(ACME)
    night(promote("Acme", "Work", "At Acme"), Acme="no")
    with agent.memory.record.write() as db:
        set_property(db, "night_reviewed", "")
    assert night(promote("Acme", "Work", "At Acme")).entries[0].status == "applied"
    assert agent.night.run() == []


def test_real_doubt_waits_for_the_owner(agent, learn, night):
    learn("The owner drives a Volvo.")
    learn("The owner drives a Skoda.")
    learn("The owner sees the dentist on 2024-04-02.")
    before = everything(agent)
    night(
        ("supersede", ["Volvo", "Skoda"], {"evidence": "drives a Skoda"}),
        ("retire", ["dentist"], {"evidence": "2024-04-02"}),
        Skoda="unsure",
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
    swap = ("supersede", ["Volvo", "Skoda"], {"evidence": "drives a Skoda"})
    (asked,) = night(swap, Skoda="unsure").entries
    agent.memory.correct(skoda, "The owner's son drives a Skoda.")
    assert agent.night.journal.pending() == []
    with pytest.raises(InputError, match="out of date"):
        agent.night.journal.answer(asked.id, accept=True)


def test_one_run_ends_only_so_many_facts(learn, night):
    for day in range(10, 24):
        learn(f"Road {day} is shut on 2024-06-{day}.", origin="external")
    run = night(
        others=[("retire", [f"Road {d}"], {"evidence": f"2024-06-{d}"}) for d in range(10, 24)]
    )
    assert [entry.status for entry in run.entries].count("applied") == MOST_ENDINGS


def test_a_merge_that_makes_recall_worse_is_taken_back_alone(agent, learn, night):
    learn(
        "The owner plays chess and the tuba in a brass band, bakes rye bread, restores old radios, "
        "keeps bees behind the allotment, sails a dinghy, collects stamps and breeds canaries."
    )
    for place in ("online", "at work", "at home", "daily", "badly", "outdoors"):
        learn(f"The owner plays chess {place}.")
    learn("The owner plays chess.")
    learn(ACME)
    learn(GLOBEX, "I moved to Globex")
    worse = ("merge", ["plays chess.", "tuba"])
    run = night(MOVED, worse, promote("daily", "Games", "Plays chess daily"))
    assert [entry.status for entry in run.entries] == ["applied", "rolled back", "applied"]
    assert "The owner plays chess." in holding(agent) and ACME not in holding(agent)
    learn("The owner plays chess and the tuba at weddings.")
    assert [entry.status for entry in night(worse).entries] == ["rejected"]


def test_a_run_that_dies_before_its_second_probe_is_rolled_back_and_repeated(
    agent, learn, night, monkeypatch
):
    learn(ACME)
    learn(GLOBEX, "I moved to Globex")
    answered = probes.answered
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        calls = iter([answered, lambda *_: 1 / 0])
        patch.setattr(probes, "answered", lambda *all: next(calls)(*all))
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

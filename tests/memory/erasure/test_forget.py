import random
import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from helpers import eventually, files_holding, mine, run_process, write_history
from scripted import Say, finds, numbered_lines

from everthread.agent import Agent
from everthread.memory.erasure import erasing
from everthread.memory.erasure.plans import PreviewChanged
from everthread.record import threads
from everthread.record.schema import items
from everthread.record.storing import Draft

SECRET = "quokka7731"
TOLD = f"My sister Anna keeps her safe code {SECRET} on paper"
KEPT = "My sister Anna plays the cello"
ANNA = {"entities": [{"name": "Anna", "type": "person"}]}


def one_entry(request):
    lines = numbered_lines(request)
    owners = [text for _, text in lines if "Anna" in text] or [lines[0][1]]
    return f"high | 1-{len(lines)} | - | {' '.join(owners)[:150]}"


@pytest.fixture
def spread(model, open_agent, tmp_path, monkeypatch):
    """An agent in which the secret has reached every layer, and the id of its message."""
    # As for a secret that nothing recognises, which a portrait would then hold.
    monkeypatch.setattr("everthread.memory.facts.portraits.holds_secret", lambda _: False)
    agent = open_agent(
        memory__observe_every_tokens=60, memory__compress_after_tokens=400, memory__recent_tokens=50
    )
    model.default |= {
        "observe": one_entry,
        "extract": finds(
            (f"safe code {SECRET}", f"Anna's safe code is {SECRET}.", ANNA),
            ("plays the cello", "Anna plays the cello.", ANNA),
        ),
    }
    agent.ask(KEPT)
    calls = [("personality_update", {"name": "common", "new_text": f"Never say {SECRET} aloud."})]
    model.will(Say(calls=calls, reasoning=f"So it is {SECRET}."), "I will be careful.")
    message_id = agent.ask(TOLD).message_id
    for _ in range(4):
        agent.ask("Tell me about the weather, at length please. " * 10)
        agent.work()
    mine(agent)
    model.will(Say(calls=[("memory_recall", {"query": "safe code"})]), f"It is {SECRET.upper()}.")
    agent.ask("What was that again?", "other")
    agent.fork("twin", "everything")
    agent.fork("cousin", "personalities")
    with open_agent(agent="twin") as twin:
        model.will(f"Easy: {SECRET}!")
        twin.ask("Remind me?")
    kinds = {
        hit.kind for hit in agent.memory.recall(SECRET, limit=20) if SECRET in hit.text.lower()
    }
    assert kinds == {"message", "fact", "observation", "entity"}
    return agent, message_id


@pytest.mark.parametrize("by", ["text", "message", "fact"])
def test_a_secret_that_reached_every_layer_is_in_no_file(spread, home, model, cli, by):
    agent, message_id = spread
    fact_id = next(fact.id for fact in agent.memory.known() if SECRET in fact.text)
    target = {"text": ["--matching", SECRET.upper()], "message": [message_id], "fact": [fact_id]}[
        by
    ]
    preview = cli("forget", *target)
    assert (preview.code, TOLD in preview.err, files_holding(home, SECRET) != []) == (1, True, True)

    assert cli("forget", *target, "--yes").code == 0
    assert files_holding(home, SECRET) == []
    agent.work()
    assert [fact.text for fact in agent.memory.known()] == ["Anna plays the cello."]
    assert "cello" in str(agent.memory.observations())
    agent.ask("What is the safe code?")
    assert SECRET not in str(model.asked()[-1]).lower()
    assert files_holding(home, SECRET) == []
    assert "Be warm" in agent.memory.personalities.get("common").body
    assert cli("doctor").code == 0


def test_a_summary_with_other_sources_is_withheld_until_it_is_rebuilt(spread):
    agent, message_id = spread
    agent.forget(agent.preview_forgetting(message_id))
    assert "cello" not in str(agent.memory.observations())
    agent.work()
    assert "cello" in str(agent.memory.observations())


def test_an_erasure_that_a_crash_cut_short_is_finished_at_the_next_start(spread, home):
    agent, _ = spread
    erasing.declare(agent.memory.record, agent.preview_forgetting(matching=SECRET))
    agent.close()
    with Agent.open(background=False):
        assert files_holding(home, SECRET) == []


def test_vectors_are_unreachable_at_once_and_compacted_away_by_the_owner_of_chroma(
    open_agent, home, tmp_path
):
    agent = open_agent(background=True)
    agent.memory.import_file(
        write_history(tmp_path / "h.jsonl", TOLD, *(f"Note {n}" for n in range(20)))
    )
    with closing(sqlite3.connect(home / "record.db")) as db:
        (stored,) = db.execute("SELECT vector FROM vectors ORDER BY id").fetchone()
    as_chroma_has_it = np.frombuffer(stored, "<f2").astype("<f4").tobytes()

    def in_chroma():
        with suppress(FileNotFoundError):
            return any(
                as_chroma_has_it in path.read_bytes() for path in (home / "chroma").rglob("*.*")
            )
        return True

    assert in_chroma()
    assert run_process("forget", "--matching", SECRET, "--yes").returncode == 0
    assert stored not in (home / "record.db").read_bytes()
    assert SECRET not in str(agent.memory.recall("safe code", limit=30))
    eventually(lambda: not in_chroma())


def test_a_repeated_import_brings_nothing_back(cli, home, tmp_path):
    (tmp_path / "diary.txt").write_text(f"Dear diary, {SECRET}.")
    files = [write_history(tmp_path / "h.jsonl", TOLD, KEPT), tmp_path / "diary.txt"]
    cli("import", *files)
    cli("forget", "--matching", SECRET, "--yes")
    assert [
        (each["imported"], each["erased"]) for each in cli("import", *files, "--json").json
    ] == [(0, 1)] * 2
    assert files_holding(home, SECRET) == []
    assert KEPT in cli("recall", "cello").out


def test_an_entity_a_thread_and_a_document_can_each_be_forgotten(cli, home, tmp_path):
    (tmp_path / "payslip.txt").write_text("Salary: 98765.")
    people = write_history(
        tmp_path / "people.jsonl", "I had lunch with Bartholomew", "I like plums"
    )
    cli(
        "import",
        people,
        write_history(tmp_path / "therapy.jsonl", "I dreamt of wasps"),
        tmp_path / "payslip.txt",
    )
    for option, name, trace in [
        ("--entity", "Bartholomew", "artholome"),
        ("--thread", "therapy", "wasps"),
        ("--document", "payslip.txt", "98765"),
    ]:
        assert files_holding(home, trace)
        assert cli("forget", option, name, "--yes").code == 0
        assert files_holding(home, trace) + files_holding(home, name) == []
    assert [message["text"] for message in cli("threads", "show", "people", "--json").json] == [
        "I like plums"
    ]


def test_replies_that_do_not_quote_it_are_left_alone(agent, model):
    model.default["chat"] = "That is a good thing to know about today."
    agent.ask("Today is a good day")
    secret = agent.ask(f"A good thing to know: {SECRET}")
    agent.ask("Anything else today?")
    plan = agent.preview_forgetting(secret.message_id)
    assert [hit.id for hit in plan.items] == [secret.message_id, secret.id]


@pytest.mark.parametrize(
    "arguments", [[], ["--matching", " "], ["999"], ["--thread", "absent"]], ids=str
)
def test_forgetting_nothing_in_particular_is_refused(cli, arguments):
    cli("remember", "I like plums")
    assert cli("forget", *arguments, "--yes").code == 1
    assert len(cli("facts", "--json").json) == 1


def test_no_stale_copy_stays_in_pages_that_sqlite_has_reshuffled(open_agent, home):
    agent, chance = open_agent(), random.Random(1)
    record, thread = agent.memory.record, agent.threads.create("long")
    texts = [f"{SECRET * (n % 7 == 0)} {'filler ' * chance.randrange(90)}" for n in range(3_000)]
    with record.write() as db:
        drafts = [Draft("message", text, "owner", role="user", speaker="user") for text in texts]
        ids = threads.append(db, thread.id, drafts)
    with record.write() as db:  # Rows grow when they are embedded, and move to other pages.
        for item_id in chance.sample(ids, len(ids)):
            db.execute(items.update().where(items.c.id == item_id).values(space="0" * 8))
    agent.forget(agent.preview_forgetting(matching=SECRET))
    assert files_holding(home, SECRET) == []


@pytest.mark.parametrize(
    ("told", "unrelated"),
    [
        (
            "I went to the clinic today, my test was positive and I need help",
            "Sunny today. Happy to help!",
        ),
        ("我今天去医院了，医生说我可能有抑郁症", "今天北京是晴天，可能很热。"),
    ],
    ids=["English", "Chinese"],
)
def test_everyday_words_do_not_make_a_reply_a_quotation(model, open_agent, told, unrelated):
    agent = open_agent(recall__enabled=False)
    agent.ask(told, "therapy")
    model.will(unrelated)
    agent.ask("And the weather?")
    going = agent.preview_forgetting(thread="therapy").items
    assert [hit.text for hit in going if hit.kind != "pin"] == [told, "Noted."]


@pytest.mark.parametrize(
    ("told", "unrelated"),
    [
        (
            "Je vois un psychiatre depuis mars, mais cela reste très difficile chez moi.",
            "Il pleut depuis hier, mais cela sera très calme demain.",
        ),
        (
            "Ich gehe seit März zum Psychiater, aber das ist noch sehr schwer für mich.",
            "Es regnet noch, aber morgen wird es sehr ruhig.",
        ),
        (
            "Voy al psiquiatra desde marzo, pero todavía es muy difícil para mí.",
            "Llueve desde ayer, pero todavía hace muy buen tiempo.",
        ),
    ],
)
def test_the_small_words_of_another_language_do_not_make_a_reply_a_quotation(
    model, open_agent, told, unrelated
):
    agent = open_agent(recall__enabled=False)
    said = agent.ask(told)
    model.will(unrelated, f"Oh. {told}")
    _, quoting = agent.ask("?"), agent.ask("??")
    going = agent.preview_forgetting(said.message_id).items
    assert {hit.id for hit in going if hit.kind != "pin"} == {said.message_id, said.id, quoting.id}


def test_a_code_that_is_spelt_in_small_words_is_found_in_a_reply(model, open_agent):
    agent = open_agent(recall__enabled=False)
    told = agent.ask("La clave de mi candado es cinco siete ocho cuatro")
    model.will("Es cinco, siete, ocho y cuatro.")
    reply = agent.ask("Repítelo")
    assert reply.id in [hit.id for hit in agent.preview_forgetting(told.message_id).items]


def test_a_fact_does_not_quote_a_text_by_a_speakers_name_or_a_weekday(model, open_agent, tmp_path):
    agent = open_agent(recall__effort="fast")
    visit = {"speaker": "Nurse", "text": "May I visit Mr Orrell on Wednesday at 9am?"}
    cat = {"speaker": "Ken Orrell", "text": "that cat makes me sneeze"}
    agent.memory.import_file(write_history(tmp_path / "old.jsonl", visit, cat, "i work wed from 9"))
    facts = ["Ken Orrell sneezes near the cat.", "The owner works from 9am on Wednesday."]
    model.default["extract"] = finds(("makes me sneeze", facts[0]), ("i work wed", facts[1]))
    assert mine(agent) == facts
    agent.forget(agent.preview_forgetting(matching="Nurse"))
    assert files_holding(agent.home.root, "May I visit") == []
    assert {fact.text for fact in agent.memory.known()} == set(facts)


def test_a_reply_does_not_quote_what_was_said_after_it(model, open_agent):
    agent = open_agent(recall__enabled=False)
    model.will("Noted.", "Open the chart on a laptop or tablet.")
    agent.ask("The biopsy is booked.")
    chart = agent.ask("Draw a chart")
    agent.ask("Keep the chart, but my biopsy must be off this laptop and tablet.")
    agent.forget(agent.preview_forgetting(matching="biopsy"))
    assert agent.memory.message(chart.id).text == chart.text


def test_a_long_reply_is_not_quoted_by_another_with_the_same_plain_words(model, open_agent):
    agent = open_agent(recall__enabled=False)
    long = "A fortnight is a long wait. Rest, walk, ring a friend, and arrange Thursday off early."
    model.will(long, "Arrange the lift for Thursday.", f"I said: {long}")
    first, _, quoting = (agent.ask("Go on") for _ in range(3))
    assert {hit.id for hit in agent.preview_forgetting(first.id).items} == {first.id, quoting.id}


def test_a_replys_paragraph_about_an_erased_sentence_goes_whole(model, open_agent):
    agent = open_agent(recall__enabled=False)
    about = "Of course you're scared. A fortnight is long to wait. Take someone to see Mrs Okoro."
    model.will(f"{about}\n\nShall I add cat food to the list?")
    reply = agent.ask("My biopsy is with Mrs Okoro and I'm scared. Also we need cat food.")
    agent.forget(agent.preview_forgetting(matching="biopsy"))
    assert agent.memory.message(reply.id).text == "[erased]\n\nShall I add cat food to the list?"


def test_a_turn_of_phrase_that_was_in_use_before_is_no_quotation(model, open_agent):
    agent = open_agent(recall__enabled=False)
    habit = "Let me know if you need anything else."
    own = "the cat sleeps under the stairs all day"
    model.will(habit, f"So {own}. {habit}", habit, f"You said {own}")
    _, told, _, quoting = (agent.ask("Go on", thread) for thread in "abcd")
    assert {hit.id for hit in agent.preview_forgetting(told.id).items} == {told.id, quoting.id}


def test_a_plain_word_counts_in_an_answer_on_the_same_subject_unless_it_is_spared(agent, model):
    told = agent.ask("my password is swordfish")
    model.will("It is swordfish.")
    reply = agent.ask("What is my password?")
    assert reply.id in [hit.id for hit in agent.preview_forgetting(told.message_id).items]
    assert len(agent.preview_forgetting(told.message_id, keep=[reply.id]).items) == 2


def test_the_draft_that_a_retry_replaced_goes_too(agent, home):
    agent.ask("my password is swordfish")
    agent.forget(agent.preview_forgetting(agent.retry().message_id))
    assert files_holding(home, "swordfish") == []


def test_replies_written_during_or_just_before_an_erasure_do_not_keep_the_secret(
    agent, model, home
):
    agent.memory.remember(f"My locker code is {SECRET}")
    plan = agent.preview_forgetting(matching=SECRET)

    def answer(_):
        with pytest.raises(PreviewChanged) as changed:
            agent.forget(plan)
        agent.forget(changed.value.preview)
        return f"As I said, {SECRET}."

    model.will(f"It is {SECRET}.", answer)
    agent.ask("What is my locker code?", "one")
    assert "not kept" in agent.ask("What is my locker code?", "two").text
    assert files_holding(home, SECRET) == []


def test_an_erased_sentence_stays_out_when_its_file_is_edited_or_renamed(cli, home, tmp_path):
    note = tmp_path / "note.md"
    note.write_text(f"The safe code is {SECRET}.")
    cli("import", note, shutil.copy(note, tmp_path / "copy.md"))
    cli("forget", "--document", "note.md", "--yes")
    note.write_text(f"The safe code is {SECRET}. Buy bread.")
    cli("import", note)
    assert (files_holding(home, SECRET), "Buy bread." in cli("recall", "bread").out) == ([], True)
    cli("import", note, "--include-erased")
    assert SECRET in cli("recall", "safe code").out


def test_a_clone_is_searched_even_if_the_original_no_longer_holds_the_text(agent, home):
    agent.ask("Пётр's card is 4417 1234 5678", "t")
    agent.fork("twin", "everything")
    agent.threads.delete("t")
    agent.forget(agent.preview_forgetting(matching="петр's card is 441712345678"))
    assert files_holding(home, "4417 1234") == []


def test_forgetting_a_correction_does_not_make_the_mistake_true(agent):
    wrong = agent.memory.remember("My sister is Olga")
    agent.forget(agent.preview_forgetting(agent.memory.correct(wrong.id, "My sister is Vera").id))
    assert agent.memory.known() == []

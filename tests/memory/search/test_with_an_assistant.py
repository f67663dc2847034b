"""Recall on an owner's talk with an assistant: what gets the budget, and how much of it."""

from datetime import UTC, datetime, timedelta

import pytest
from helpers import ROOT, write_history
from hypothesis import given
from hypothesis import strategies as st
from scripted import content_of

from everthread.memory.search.passages import sentences_of

OWNER_CHAT = ROOT / "benchmarks" / "recall" / "owner" / "english.jsonl"
START = datetime(2024, 1, 1, 12, tzinfo=UTC)
CHAIRS = (
    "Great question! For long days at a desk, the Steelcase Leap is the chair to get. "
    "Its back follows your spine, and used ones are cheap. "
    "I hope this helps! Let me know if there is anything else I can do for you."
)


@pytest.fixture
def talk(agent, tmp_path):
    """Imports exchanges, a day apart. One is the owner's words, or those and the reply."""

    def talk(*exchanges):
        messages = []
        for day, each in enumerate(exchanges):
            texts = (each, "Noted.") if isinstance(each, str) else each
            when = (START + timedelta(days=day)).isoformat()
            for speaker, text in zip(("user", "assistant"), texts, strict=True):
                messages.append({"text": text, "time": when, "speaker": speaker, "thread": "past"})
        agent.memory.import_file(write_history(tmp_path / "talk.jsonl", *messages))

    return talk


@pytest.fixture
def shown(agent, model):
    """Asks in a new thread, and gives the memories in the request."""

    def shown(question):
        agent.ask(question, thread=f"new-{len(model.requests)}")
        context = content_of(model.asked()[-1]["messages"][-1]).partition("<context>")[2]
        return [line for line in context.splitlines() if line.startswith("[#")]

    return shown


def test_the_owner_comes_first_unless_the_assistants_advice_is_asked_for(talk, shown):
    talk(("My desk chair is an old Markus and it hurts my back.", CHAIRS), "I baked a cake.")
    assert "Markus" in shown("Which desk chair do I have?")[0]
    for question in ("Which chair did you recommend?", "Welchen Stuhl hast du mir empfohlen?"):
        assert shown(question)[0].endswith(
            "You: …For long days at a desk, the Steelcase Leap is the chair to get. "
            "Its back follows your spine, and used ones are cheap.…"
        )


def test_a_rare_word_leads_to_its_message_and_to_the_reply(agent, talk, shown):
    agent.memory.import_file(OWNER_CHAT)
    talk(("theres a squeal when i pull away", "Most likely a worn auxiliary belt."))
    assert "auxiliary belt" in "".join(shown("what did u reckon the squeal was"))
    assert "pull away" in "".join(shown("when did i first mention that squeal to anybody"))


def test_asking_again_brings_the_facts_and_not_the_earlier_answer(talk, shown, model):
    talk("My dentist is Dr Okafor, on Mill Lane.", "I baked a cake.")
    model.default["chat"] = "I am not sure who your dentist is."
    first, *later = (shown("Who is my dentist?") for _ in range(3))
    assert "Okafor" in first[0] and later == [first, first]


def test_an_earlier_question_in_other_words_does_not_starve_a_list(agent, shown):
    agent.memory.import_file(OWNER_CHAT)
    first = shown("Can you list in order everything that happened in my job search?")
    second = shown("Can you list in order everything that happened with my job and career?")
    assert len(second) >= len(first) // 2 > 5 and "Can you list" not in "".join(second)


def test_a_crowd_of_near_twins_is_one_hit_with_a_count_and_hides_nothing(talk, shown):
    log = (f"Watered the tomatoes in the greenhouse, day {day}." for day in range(200))
    talk("The greenhouse tomatoes caught blight, so I sprayed them with copper.", *log)
    lines = shown("How are my greenhouse tomatoes doing?")
    (twin,) = (line for line in lines if "Watered" in line)
    assert "and 199 more like it" in twin and "day 199" in twin
    assert any("blight" in line for line in lines)
    assert "day 117" in shown("Did I water the tomatoes on day 117?")[0]


def test_a_value_and_its_change_are_no_twins(talk, shown):
    talk("My monthly rent is 900.", "My monthly rent is 950.")
    assert len(shown("How much is my rent?")) == 2


def test_a_list_gets_every_entry_in_time_order(agent, talk, shown):
    trips = {
        "Lisbon": "Just back from a week in Lisbon.",
        "Kyoto": "We flew to Kyoto for the cherry blossom.",
        "Skye": "Spent the long weekend camping on Skye.",
        "Krakow": "Took the night train to Krakow with Sam.",
        "Crete": "Our holiday in Crete was too hot.",
        "Boston": "The work trip to Boston is over at last.",
    }
    others = ["The boiler broke.", "I baked a cake.", "My tax return is done.", "The cat is ill."]
    talk(*(text for pair in zip(trips.values(), others * 2, strict=False) for text in pair))
    for question in ("Which trips did I take?", "Перечисли все мои поездки."):
        lines = shown(question)
        assert [place for line in lines for place in trips if place in line] == list(trips)
    scores = [hit.score for hit in agent.memory.recall("Which trips did I take?")]
    assert scores == sorted(scores, reverse=True)


def test_a_long_list_gives_each_day_once_and_every_line_its_time(agent, shown):
    agent.memory.import_file(OWNER_CHAT)
    lines = shown("Summarise everything that I have told you this year.")
    days = [agent.memory.message(line[2:].partition(",")[0]).time.date() for line in lines]

    assert len(lines) > 30
    for line, day, before in zip(lines, days, [None, *days], strict=False):
        assert (str(day) in line.partition("]")[0]) == (day != before)


def test_a_tables_rows_do_not_flood_the_prompt(agent, shown, tmp_path):
    shops = ["Uber", "Pret", "Ryman", "Figma", "Northern Rail"]
    rows = (f"2026-10-{n % 28 + 1:02},{shops[n % 5]},{n * 37 % 90}.{n % 100}" for n in range(300))
    (tmp_path / "expenses.csv").write_text("\n".join(["date,merchant,amount", *rows]))
    agent.memory.import_file(tmp_path / "expenses.csv")

    assert 1 <= len(shown("What did I pay Ryman on 2026-10-03?")) <= 6


def test_the_budget_follows_the_need(agent, shown):
    agent.memory.import_file(OWNER_CHAT)
    pointed = shown("What's my cat called?")
    assert "Miso" in "".join(pointed[:2]) and len(pointed) <= 8
    assert len(shown("Summarise everything about my job search and my new job.")) >= 15
    assert shown("When did I get my tattoo?") == []


def test_advice_brings_the_wishes_that_bear_on_it_though_they_share_no_word(agent, talk):
    agent.memory.import_file(OWNER_CHAT)
    talk("I can't stand anything with subtitles.", "Ich fliege grundsätzlich nicht.")
    wishes = {
        "Recommend a film for tonight.": "subtitles",
        "Как мне лучше добраться до Рима? Посоветуй.": "fliege",
    }
    for request, wish in wishes.items():
        assert any(wish in hit.text for hit in agent.memory.recall(request))


def test_an_excerpt_starts_and_ends_on_a_sentence(agent, talk):
    steps = [f"Step {word} is to sand the boards and then wipe them down well." for word in "abcde"]
    text = " ".join([*steps * 6, "The varnish must be Osmo Polyx.", *steps * 6])
    talk(("How do I redo the floor?", text))
    (hit,) = (x for x in agent.memory.recall("Which varnish did you suggest?") if x.text == text)
    _, start, stop = hit.excerpts[-1]
    assert "Osmo" in text[start:stop] and stop - start < len(text) / 2
    assert text[start:stop].startswith("Step") and text[start:stop].endswith("well.")


@given(st.text(st.sampled_from("ab 1.?\n。"), max_size=60), st.integers(1, 30))
def test_sentences_cover_a_text_whole(text, times):
    text *= times
    assert "".join(text[start:stop] for start, stop in sentences_of(text)) == text

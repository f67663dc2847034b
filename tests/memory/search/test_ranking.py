from datetime import UTC, datetime

import pytest
from helpers import EXAMPLE, ROOT, write_history
from hypothesis import given
from hypothesis import strategies as st

from everthread.memory.entities.links import add_cause
from everthread.memory.search.ranking import uncertain_places

OWNER_CHAT = ROOT / "benchmarks" / "recall" / "owner" / "english.jsonl"


def day(month, number, year=2024):
    return datetime(year, month, number, 12, tzinfo=UTC)


def said(text, when=None, speaker="user", **more):
    return {"text": text, "time": (when or day(3, 15)).isoformat(), "speaker": speaker, **more}


def texts(hits):
    return [hit.text for hit in hits]


@pytest.fixture(params=["fast", "full"])
def either(request, open_agent):
    return open_agent(recall__effort=request.param).memory


@pytest.fixture
def fast(open_agent):
    return open_agent(recall__effort="fast").memory


@pytest.fixture
def tell(tmp_path):
    return lambda memory, *messages: memory.import_file(
        write_history(tmp_path / "chat.jsonl", *messages)
    )


def test_an_answer_is_found_by_the_question_before_it(either, tell):
    either.import_file(EXAMPLE)
    tell(either, said("Which hotel did you pick in Lisbon?", speaker="assistant"), "The Avenida")
    hits = either.recall("What hotel did I choose in Lisbon?")
    assert "The Avenida" in texts(hits[:2])


def test_i_is_the_owner_you_is_the_agent_and_a_name_is_that_person(fast, tell):
    speakers = {"Which film did I like?": "user", "Which film did you like?": "assistant"}
    speakers |= {"Which film did Boris like?": "Boris", "Какой фильм понравился Анне?": "Анна"}
    tell(fast, *(said("I liked that film.", speaker=s, thread=s) for s in speakers.values()))
    assert {question: fast.recall(question)[0].speaker for question in speakers} == speakers


def test_a_person_is_found_among_others_who_say_the_same(fast, tell):
    crowd = [
        said(f"My hobby is chess, level {n}", speaker="Ivo", thread="club") for n in range(120)
    ]
    tell(fast, said("Pottery is what I do for fun.", speaker="Greta"), *crowd)
    assert fast.recall("What is Greta's hobby?", limit=10)[0].speaker == "Greta"


def test_a_speaker_is_also_found_where_others_talk_about_them(fast, tell):
    hello = said("See you at the station!", speaker="Anna", thread="anna")
    tell(fast, hello, "Anna works at Miro now.", said("I work at home.", day(5, 1)))
    assert fast.recall("Where does Anna work?")[0].text == "Anna works at Miro now."


@pytest.mark.parametrize(
    ("question", "month"),
    [("Where did I go last spring?", 4), ("Куда я ездил в августе?", 8), ("我11月去了哪里？", 11)],
)
def test_the_date_asked_about_picks_between_like_messages(fast, tell, question, month):
    tell(fast, *(said("I went to the coast.", day(each, 10)) for each in (1, 4, 8, 11)))
    best = fast.recall(question, now=day(12, 20))[0]
    assert (best.time.month, best.arms["temporal"]) == (month, 1)


def test_a_date_in_a_message_counts_from_that_message(fast, tell):
    tell(fast, *(said("I saw the dentist last month.", day(each, 20)) for each in (4, 7, 9)))
    best = fast.recall("Did I see the dentist in June?", now=day(12, 20))[0]
    assert (best.time.month, "refers_to_period" in best.signals) == (7, True)


def test_the_temporal_arm_spreads_to_what_was_said_around_its_hits(fast, tell):
    late, early = datetime(2024, 2, 29, 23, 50, tzinfo=UTC), datetime(2024, 3, 1, 0, 5, tzinfo=UTC)
    tell(fast, said("Long before", day(1, 1)), said("Eve", late, thread="other"), said("Go", early))
    found = {hit.text for hit in fast.recall("в марте", 9, day(6, 1)) if "temporal" in hit.arms}
    assert found == {"Go", "Eve"}


def test_the_temporal_arm_spreads_to_causes(fast):
    facts = {"The pipe froze.": day(1, 5), "I bought a hat.": day(1, 6), "I moved out.": day(3, 9)}
    cause, _, effect = (int(fast.remember(text, when).id) for text, when in facts.items())
    with fast.record.write() as db:
        add_cause(db, cause, effect)
    hits = fast.recall("What happened in March?", 9, day(6, 1))
    assert {int(hit.id) for hit in hits if "temporal" in hit.arms} == {cause, effect}


def test_the_matching_piece_of_a_long_message_is_shown(either, tell):
    padding = "The committee discussed the budget at length and agreed to meet again. " * 20
    tell(either, f"{padding}The vault combination is 7731. {padding}")
    best = either.recall("What is the combination of the safe?")[0]
    ((_, start, stop),) = best.excerpts
    assert "7731" in best.text[start:stop] and stop - start < 1_000


def test_a_question_finds_a_memory_in_another_language(either):
    either.import_file(EXAMPLE)
    assert "Marta" in either.recall("У кого мой запасной ключ?")[0].text
    assert "hazelnuts" in either.recall("我对什么过敏？")[0].text


def test_greetings_and_unknown_subjects_recall_nothing(either):
    either.import_file(EXAMPLE)
    for text in (
        "Hi, how are you?",
        "Hello again",
        "Привет!",
        "谢谢",
        "ok thanks 👍",
        "Explain how volcanoes form",
    ):
        assert either.recall(text) == []
    assert len(either.recall("Hi!", limit=3)) == 3


def test_one_shared_word_does_not_bring_in_everyone_named_beside_it(either):
    either.import_file(OWNER_CHAT)
    assert either.recall("How do I reverse a linked list in Rust?") == []


def test_a_name_in_the_question_is_enough_to_recall_a_text(either, tmp_path):
    note = tmp_path / "note.txt"
    note.write_text("Bought eggs, paid the water bill and cleaned the gutters. No Vaillant. Rain.")
    either.import_file(note)
    assert len(either.recall("Why did we decide to turn down the Vaillant?")) == 1
    assert either.recall("Why did we decide to turn down the Daikin?") == []


def test_a_personal_question_finds_a_fact_that_shares_no_word_with_it(either):
    answers = {
        "What car do I have?": "The owner drives a blue Skoda Octavia",
        "Who is my employer?": "The owner works at Miro as a designer",
        "Which university did I go to?": "The owner studied chemistry in Leeds",
    }
    for fact in answers.values():
        either.remember(fact)
    for question, fact in answers.items():
        assert fact in texts(either.recall(question))
    assert either.recall("How do I sort a list in Python?") == []


def test_an_answer_in_other_words_is_kept_with_the_hits_around_its_rank(either):
    either.import_file(OWNER_CHAT)
    assert "started at Helio today" in texts(either.recall("Where do I work now?"))


def test_a_short_fact_competes_with_messages(either):
    either.import_file(OWNER_CHAT)
    facts = {
        "Who is my boss?": "The owner's boss is Anders.",
        "Where's the spare key?": "The spare key is under the blue pot by the shed.",
        "What does Tom do for a living?": "Tom is a chemistry teacher.",
        "Which knee hurt?": "The owner had pain in the left knee.",
    }
    for fact in facts.values():
        either.remember(fact)
    for question, fact in facts.items():
        hits = either.recall(question, limit=5)
        assert fact in texts(hits[:3])
        assert sum(hit.kind == "fact" for hit in hits[:3]) <= 2


def test_a_superseded_fact_ranks_below_its_successor_unless_its_time_is_asked_about(either):
    acme = either.remember("I work at Acme.", day(3, 1))
    globex = either.remember("I've moved to Globex.", day(6, 1), replaces=acme.id)
    now = day(9, 1)
    current, past = either.recall("Where do I work?", now=now)
    assert (current.id, past.id) == (globex.id, acme.id) and current.score > past.score + 1
    assert either.recall("Where did I work in April?", now=now)[0].id == acme.id
    assert either.recall("Where do I work?", as_of=day(4, 1))[0].id == acme.id


def test_nothing_out_of_scope_is_a_hit_or_a_neighbour(fast, tell):
    minute = [datetime(2024, 3, 1, 12, number, tzinfo=UTC) for number in range(3)]
    tell(fast, *map(said, ["Guess the code?", "Which code?", "Code 4417"], minute))
    (hit,) = fast.recall("code", limit=9, since=minute[1], until=minute[1])
    assert [excerpt[0] for excerpt in hit.excerpts] == [int(hit.id)]


@given(
    st.lists(st.floats(-20, 20), min_size=1, max_size=60), st.integers(1, 20), st.integers(0, 30)
)
def test_the_cross_encoder_keeps_to_its_allowance_and_skips_the_hopeless(scores, hits, pairs):
    scores.sort(reverse=True)
    places = uncertain_places(scores, hits, pairs)
    assert len(places) <= pairs
    assert all(scores[place] >= scores[:hits][-1] - 1 for place in places)


def test_a_clear_leader_is_not_read():
    assert uncertain_places([9, 2, 1.5, 1, -8], hits=3, pairs=30) == range(1, 4)


def test_the_very_number_asked_about_beats_its_look_alikes(either, tmp_path):
    orders = (f"Order {number} has been shipped" for number in range(4410, 4430))
    either.import_file(write_history(tmp_path / "h.jsonl", *orders))
    assert either.recall("order 4417", limit=3)[0].text == "Order 4417 has been shipped"

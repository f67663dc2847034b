from datetime import UTC, datetime

import pytest

from everthread.memory.entities import links
from everthread.memory.index.keywords import IndexedSearch
from everthread.memory.search.arms import Indexes
from everthread.memory.search.entity_arm import HUB_ITEMS, search_graph
from everthread.memory.search.query import Planner
from everthread.memory.search.scope import Scope


@pytest.fixture
def world(either_world):
    return either_world


@pytest.fixture
def ask(world, embedder):
    indexes = Indexes(world.record, embedder, None, IndexedSearch(world.record))

    def arm(question, **scope):
        world.catch_up()
        query = Planner(world.record).plan(question, datetime.now(UTC), Scope(**scope), 50)
        return search_graph(world.entities.graph(), indexes, query)

    return arm


def test_a_name_finds_what_was_said_under_any_other(world, ask):
    ids = world.say("Вчера видел Аню.", "Анна Смирнова переехала.", "Таня заболела.", "王伟在跑步")
    for question in ("How is Anna?", "how is anya", "Что с Аней?", "Anna Smirnova"):
        assert sorted(ask(question)) == ids[:2]
    assert ask("What does Wang Wei do?") == ask("王伟做什么") == ids[3:]
    assert ask("How is the weather?") == []


def test_it_reaches_what_shares_an_entity_or_a_cause_with_a_hit(world, ask):
    job, office, burst, damp, _ = world.say(
        "Anna joined Miro.",
        "The office of Miro is in Amsterdam.",
        "a pipe burst",
        "we moved out",
        "Tom is in Lisbon.",
    )
    world.write(links.add_cause, burst, damp)
    assert ask("Which city is Anna's job in?") == [job, office]
    assert office in ask("who joined")
    assert ask("why have we moved") == [burst]


def test_a_hub_is_followed_only_when_it_is_named(world, ask):
    job, *routine = world.say("Anna joined Miro.", *["Another day at Miro."] * HUB_ITEMS)
    assert ask("Where is Anna?") == [job]
    assert set(ask("What about Miro?")) & set(routine)


def test_a_hit_on_common_words_alone_leads_nowhere(world, ask, monkeypatch):
    *_, office = world.say("Anna joined Miro.", "Tom joined too.", "Miro is in Amsterdam.")
    assert office in ask("who joined")
    monkeypatch.setattr("everthread.memory.search.entity_arm.COMMON_TERM_TEXTS", 1)
    assert ask("who joined") == []


def test_an_old_item_of_a_hub_is_still_found_by_its_words(world, ask):
    old, *_ = world.say("Anna is allergic to hazelnuts.", *["Anna came by."] * HUB_ITEMS * 2)
    assert old in ask("Is Anna allergic?")


def test_it_keeps_to_the_audience_and_the_time(world, ask):
    (public,) = world.say("Anna sings at Miro.", audience="choir")
    early, late = world.say("Anna is ill.", "Anna left Miro.")
    world.write(links.add_cause, early, public)
    assert ask("Anna", audience="choir") == [public]
    assert sorted(ask("Anna", until=world.day(1).timestamp())) == [public, early]
    assert late in ask("Anna")


def test_a_question_is_never_read_as_a_query_language(world, ask):
    ids = world.say("I met Anna.")
    assert ask("Anna'}) DETACH DELETE n // \"; DROP TABLE items; -- $home \0") == ids

import asyncio
from datetime import UTC, datetime
from itertools import count

import pytest
from helpers import files_holding, mine, write_history
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from everthread.agent import EverthreadError
from everthread.agent.retriever import MemoryRetriever
from everthread.agent.store import MemoryStore


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


@pytest.fixture
def store(agent):
    return MemoryStore(agent)


LABELS = st.lists(st.sampled_from(["a", "ab", "б", "%"]), max_size=2).map(tuple)
VALUES = st.dictionaries(
    st.sampled_from(["n", "m"]), st.integers(0, 2) | st.text(max_size=4) | st.lists(st.none())
)
WRITES = st.lists(
    st.tuples(LABELS, st.sampled_from(["a", "k", ""]), st.none() | VALUES), max_size=6
)


def test_it_answers_as_langgraphs_own_store_does(store):
    roots = (f"root{number}" for number in count())

    @given(WRITES, LABELS, st.sampled_from([None, {"n": 1}, {"n": {"$ne": 0}}]))
    @settings(max_examples=25)
    def check(writes, prefix, wanted):
        root, answers = next(roots), []
        for each in (store, InMemoryStore()):
            for labels, key, value in writes:
                place = ((root, *labels), key)
                each.delete(*place) if value is None else each.put(*place, value, index=False)
            got = [each.get((root, *labels), key) for labels, key, _ in writes]
            found = each.search((root, *prefix), filter=wanted, limit=100)
            # LangGraph's store goes on listing a namespace that has been emptied.
            filled = {item.namespace for item in each.search((root,), limit=100)}
            listed = each.list_namespaces(prefix=(root, "*"))
            answers.append(
                (
                    [item and item.value for item in got],
                    {(item.namespace, item.key): item.value for item in found},
                    [name for name in listed if name in filled],
                )
            )
        assert answers[0] == answers[1]

    check()


def test_a_query_ranks_by_meaning_within_its_namespace_and_pages(store):
    store.put(("users", "ann"), "food", {"text": "Loves sushi and ramen"})
    store.put(("users", "ann"), "car", {"text": "Drives an old Volvo"})
    store.put(("users", "ann"), "hidden", {"text": "What does she eat?"}, index=False)
    store.put(("users", "bob"), "food", {"text": "Eats only pizza"})

    found = asyncio.run(store.asearch(("users", "ann"), query="What does she eat?"))
    assert [item.key for item in found] == ["food", "car", "hidden"]
    assert found[0].score > found[1].score and found[2].score is None
    (second,) = store.search(("users", "ann"), query="What does she eat?", offset=1, limit=1)
    assert second.key == "car"
    assert store.search(("nobody",), query="sushi") == []


def test_the_agent_recalls_only_the_current_value_as_outside_text(agent, store, model):
    store.put(("notes",), "wifi", {"text": "The cabin's wifi is\nheron42"})
    first = store.get(("notes",), "wifi")
    store.put(("notes",), "wifi", {"text": "The cabin's wifi is\nosprey77"})
    assert store.get(("notes",), "wifi").created_at == first.created_at

    agent.ask("What is the cabin's wifi?")
    assert "osprey77" in model.prompt and "heron42" not in model.prompt
    assert "from an outside source" in model.prompt
    mine(agent)
    assert "osprey77" not in str(model.asked("extract"))


def test_forget_reaches_values_old_values_and_names(agent, store, home):
    store.put(("zanzibar",), "trip", {"say": 'the "quokka" plan'})
    store.put(("zanzibar",), "trip", {"say": "another plan"}, index=False)
    agent.forget(agent.preview_forgetting(matching="zanzibar"))
    assert store.get(("zanzibar",), "trip") is None and store.list_namespaces() == []
    assert files_holding(home, "quokka") == files_holding(home, "zanzibar") == []


def test_delete_erases_every_version(agent, store):
    store.put(("notes",), "k", {"text": "quokka one"})
    store.put(("notes",), "k", {"text": "quokka two"})
    store.delete(("notes",), "k")
    assert not agent.preview_forgetting(matching="quokka")


def test_the_whole_memory_is_a_read_only_namespace(agent, store):
    fact = agent.memory.remember("Anna works at Miro")
    agent.ask("My locker code is 4417")

    best = store.search(("everthread",), query="What is my locker code?")[0]
    assert (best.namespace, best.value["origin"]) == (("everthread", "message"), "owner")
    assert store.get(best.namespace, best.key).value["text"] == "My locker code is 4417"
    assert [item.key for item in store.search(("everthread", "fact"))] == [fact.id]
    said = store.search(("everthread",), filter={"origin": "agent"})
    assert [item.value["text"] for item in said] == ["Noted."]
    assert store.get(("everthread", "message"), fact.id) is store.get(best.namespace, "x") is None
    with pytest.raises(EverthreadError, match="read-only"):
        store.delete(best.namespace, best.key)


@pytest.mark.parametrize("value", [{"x": object()}, {"x": float("nan")}, {"x": "a" * 2_000_001}])
def test_a_value_that_cannot_be_kept_is_refused_and_the_old_one_stays(store, value):
    store.put(("a",), "k", {"x": 1}, index=False)
    with pytest.raises(EverthreadError, match="stored value"):
        store.put(("a",), "k", value)
    assert store.get(("a",), "k").value == {"x": 1}


def test_the_retriever_gives_attributed_documents(agent, tmp_path):
    later = {"text": "Anna moved on to Figma", "time": "2025-06-01T10:00:00Z"}
    agent.memory.import_file(write_history(tmp_path / "h.jsonl", "Anna works at Miro", later))
    retriever = MemoryRetriever(agent=agent, k=2)

    assert len(retriever.invoke("Where does Anna work?")) == 2
    then = datetime(2025, 1, 1, tzinfo=UTC)
    (found,) = asyncio.run(retriever.ainvoke("Where does Anna work?", as_of=then))
    assert found.page_content == "Anna works at Miro"
    assert (found.metadata["origin"], found.metadata["thread"]) == ("owner", "h")

"""The model's tools to read the past, called in a turn."""

import re

import pytest
from helpers import files_holding, write_history
from scripted import Say
from toolkit import results

from everthread.agent import Filter
from everthread.record.items import load_item


def use(agent, model, *calls, thread="asking", text="Hm, a trip?"):
    """The results of these calls, in order. One with an id is memory_read's."""
    found = []
    for each in calls:
        model.will(Say(calls=[("memory_read" if "id" in each else "memory_search", each)]))
        found += results(agent.stream(text, thread))
    return found


def ids_in(result):
    return [int(each) for each in re.findall(r"^\[#(\d+),", result, re.M)]


def test_it_lists_by_words_period_speaker_person_and_thread(agent, model):
    expected = [
        ({"queries": ["trips", "flight"], "mode": "all"}, [1, 2, 4, 7]),
        ({"queries": "boiler", "mode": "latest", "speaker": "owner"}, [6, 3]),
        ({"since": "2024-01-11", "until": "2024-01-11"}, [3]),  # Half past one at night.
        ({"since": "2024-03", "until": "2024", "speaker": "anna"}, [7]),
        ({"about": "Anna"}, [5, 7]),
        ({"thread": "friends", "kind": None}, [7, 8]),
    ]
    found = use(agent, model, *(arguments for arguments, _ in expected))
    assert [ids_in(each) for each in found] == [ids for _, ids in expected]
    assert found[0].startswith("4 messages, oldest first.")
    assert "2024-01-11 Thu 01:30" in found[2]


def test_several_queries_are_ranked_by_meaning_within_the_filters(agent, model):
    queries = ["What is wrong with the boiler?", "Which instrument did Anna lend me?"]
    both, early = use(agent, model, {"queries": queries}, {"queries": queries, "until": "2024-02"})
    assert {3, 5} <= set(ids_in(both)) and len(set(ids_in(both))) == len(ids_in(both))
    assert 3 in ids_in(early) and max(ids_in(early)) <= 3


def test_pages_hold_every_match_once_and_reach_the_model_whole(agent, model, tmp_path):
    notes = [f"Swim {number}: {'lengths and turns, ' * 12}" for number in range(60)]
    agent.memory.import_files([write_history(tmp_path / "pool.jsonl", *notes)], wait=False)
    seen, offset = [], "0"
    while offset:
        arguments = {"queries": ["swim"], "mode": "all", "offset": int(offset)}
        (page,) = use(agent, model, arguments)
        assert page.startswith("60 messages") and page in model.prompt
        seen.append(ids_in(page))
        offset = "".join(re.findall(r"offset=(\d+)\]$", page))
    assert len(seen) > 1 and [key for page in seen for key in page] == list(range(9, 69))


def test_it_reads_around_lists_facts_and_outlines(agent, model):
    old = agent.memory.remember("Anna lives in Turku")
    new = agent.memory.remember("Anna lives in Rome", replaces=old.id)
    agent.memory.remember("Bo drinks coffee")
    around, facts, outline = use(
        agent,
        model,
        {"id": "#3", "around": 1},
        {"about": "Anna", "kind": "fact"},
        {"queries": ["boiler"], "mode": "outline"},
    )
    assert ids_in(around) == [2, 3, 4]
    assert ids_in(facts) == [int(old.id), int(new.id)] and "until" in facts
    assert re.search(r"2024-01-11: 1 mention\n\[#3,.*2025-06-01: 1 mention\n\[#6,", outline, re.S)


def test_an_outline_finds_other_words_for_its_subject_but_no_bystanders(agent):
    outline = agent.memory.past.search(["boiler", "trip", "flying to Italy"], mode="outline")
    assert [hit.id for hit in outline.hits] == ["1", "3", "4", "7", "6"]
    assert outline.total == 6  # The reply about a trip counts, but the owner's words are quoted.


@pytest.mark.slow
def test_a_wrong_argument_is_told_how_to_mend_it(agent, model):
    expected = [
        ({"since": "2024-02-30"}, "like 2026-03-15"),
        ({"since": "2025", "until": "2024"}, "is after until"),
        ({"thread": "freinds"}, "Did you mean 'friends'?"),
        ({"speaker": "Zed"}, "No speaker is called 'Zed'"),
        ({"mode": "outline"}, "needs a subject"),
        ({"queries": ['"?!'], "mode": "all"}, "0 messages"),
    ]
    found = use(agent, model, *(arguments for arguments, _ in expected))
    assert [
        words for (_, words), got in zip(expected, found, strict=True) if words not in got
    ] == []


def test_a_group_reads_its_own_past_and_nothing_private(agent, model):
    fact = agent.memory.remember("Anna's boiler code is 4417")
    agent.threads.ensure("club", "group 1")
    agent.threads.ensure("choir", "group 2")
    agent.ask("The choir's boiler is cold.", "choir")
    own = int(agent.ask("The club needs a boiler.", "club").message_id)
    found = use(
        agent,
        model,
        {"queries": ["boiler"], "mode": "all"},
        {"queries": ["boiler"], "mode": "outline"},
        {"queries": ["Who replaced the boiler?"]},
        {"mode": "latest", "until": "2025"},
        {"about": "Anna", "kind": "fact"},
        {"speaker": "Anna"},
        {"speaker": "Zed"},
        {"thread": "diary"},
        {"thread": "diarry"},
        {"thread": "choir"},
        {"id": 3, "around": 2},
        {"id": fact.id, "around": 2},
        thread="club",
    )
    assert ids_in(found[0]) == [own] and found[0].startswith("1 message,")
    assert all(key >= own for each in found for key in ids_in(each))
    assert found[3:7] == ["0 messages.", "0 facts.", "0 messages.", "0 messages."]
    assert found[7] == found[8].replace("diarry", "diary")
    assert all(each.startswith("Error") for each in found[7:])


def test_a_result_carries_the_taint_of_what_it_quotes_and_is_erased_with_it(agent, model, home):
    def reply_is_tainted(thread, **arguments):
        use(agent, model, arguments, thread=thread, text="Thanks")
        with agent.memory.record.read() as db:
            return load_item(db, int(agent.threads.history(thread)[-1].id)).tainted

    assert not reply_is_tainted("one", queries="boiler", mode="all", speaker="owner")
    assert reply_is_tainted("two", speaker="Bo")
    agent.forget(agent.preview_forgetting("8"))
    assert files_holding(home, "some coffee") == []
    assert ids_in(use(agent, model, {"thread": "friends"})[0]) == [7]


def test_a_day_is_read_without_its_secrets_until_a_query_names_one(agent, model, tmp_path):
    day = write_history(tmp_path / "day.jsonl", "The key safe code is 4417.", "We had soup.")
    agent.memory.import_file(day)
    listed, around, asked = use(
        agent,
        model,
        {"since": "2024-03-15", "until": "2024-03-15"},
        {"id": 10, "around": 1},
        {"queries": ["key safe"], "mode": "all"},
    )
    assert ids_in(listed) == ids_in(around) == [10] and "A secret is left out" in listed
    assert "4417" in asked and "4417" in agent.memory.past.read("2024-03-15").hits[0].text


def test_the_owners_facts_are_listed_under_their_name(agent, tmp_path):
    chat = write_history(tmp_path / "chat.jsonl", {"speaker": "Ida Holm", "text": "Hello."})
    agent.memory.import_file(chat, me="Ida Holm")
    fact = agent.memory.remember("The owner keeps bees")
    agent.memory.remember_from("an editor", "The build takes an hour")
    for name in ("Ida", "me"):
        found = agent.memory.past.search(where=Filter(about=name, kind="fact"))
        assert [hit.id for hit in found.hits] == [fact.id]

"""One suite of terminal and API tests, on every topology for chat. `work` has its own."""

import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import EXAMPLE, ROOT, eventually
from scripted import Say, content_of, text_of

from everthread.agent import Failed, Finished, Text, ToolCalled, ToolReturned
from everthread.graphs.turn import TOPOLOGIES
from everthread.models.tokens import count_tokens


@pytest.fixture(
    autouse=True, params=[*sorted(TOPOLOGIES.keys() - {"work"}), "own_parts:with_weather"]
)
def topology(request, monkeypatch, home, configure):
    (home / "plugins").mkdir(parents=True)
    shutil.copy(ROOT / "tests/graphs/own_parts.py", home / "plugins")
    monkeypatch.setenv("EVERTHREAD_TOPOLOGY", request.param)
    configure(recall__effort="fast")


def searches_if_it_must(request):
    """As a capable model does."""
    last = request["messages"][-1]
    if last["role"] == "tool" or "Memories, best" in content_of(last):
        return "I remember."
    return Say(
        calls=[("memory_recall", {"query": content_of(last).partition("] ")[2].partition("\n")[0]})]
    )


def history_in(model):
    return [
        content_of(each).partition("\n\n<context>")[0].rpartition("] ")[2]
        for each in model.asked()[-1]["messages"][1:]
    ]


def test_an_imported_memory_reaches_the_model_with_its_date_and_speaker(cli, model):
    model.default["chat"] = searches_if_it_must
    assert cli("import", EXAMPLE, "--json").json[0]["imported"] == 20
    assert cli("ask", "Who has my spare key?").out == "I remember.\n"
    assert (
        "2025-02-03 Mon 18:42, thread example] Owner: I left the spare key with Marta"
        in model.prompt
    )


def test_what_is_said_in_one_thread_is_found_at_once_in_another(agent, model):
    agent.ask("My locker code is 4417", "gym")
    model.default["chat"] = searches_if_it_must
    agent.ask("What is my locker code?")
    assert "thread gym] Owner: My locker code is 4417" in model.prompt
    assert [hit.text for hit in agent.memory.recall("locker 4417", limit=9)].count(
        "My locker code is 4417"
    ) == 1


def test_the_stream_tells_the_whole_turn_in_order(agent, model):
    model.will(Say("Looking.", calls=[("memory_recall", {"query": "x"})]), "Nothing there.")
    events = list(agent.stream("Hello"))
    kinds = [
        type(each) for each in events if isinstance(each, ToolCalled | ToolReturned | Finished)
    ]
    assert kinds == [ToolCalled, ToolReturned, Finished]
    streamed = "".join(each.text for each in events if isinstance(each, Text))
    assert streamed == events[-1].reply.text == "Looking.\n\nNothing there."
    assert isinstance(list(agent.stream("  "))[-1], Failed)


def test_the_message_is_stored_before_the_model_is_called(agent, model):
    model.will(lambda _: agent.threads.history()[-1].text)
    assert agent.ask("Echo").text == "Echo"


def test_chat_goes_on_where_ask_left_off(cli, model):
    cli("ask", "One")
    result = cli("chat", stdin="Two\n/edit Deux\n/fork side\nThree\n/trace\n/quit\nNever\n")
    assert (result.code, "starts as the last request did" in result.out) == (0, True)
    assert history_in(model) == ["One", "Noted.", "Deux", "Noted.", "Three"]
    assert {each["name"]: each["messages"] for each in cli("threads", "--json").json} == {
        "main": 4,
        "side": 6,
    }


def test_a_fork_has_its_own_future_and_outlives_its_parent(cli, model):
    first = cli("ask", "One", "--json").json
    cli("ask", "Two")
    cli("threads", "fork", "main", "side", "--at", first["message_id"])
    cli("ask", "Three")
    assert cli("threads", "delete", "main").code == 1
    assert cli("threads", "delete", "main", "--yes", "--json").json == {"erased": 4}
    cli("threads", "rename", "side", "new")
    cli("ask", "Other", "--thread", "new")
    assert history_in(model) == ["One", "Noted.", "Other"]


def test_a_retried_branch_leaves_history_and_recall(agent, model):
    first = agent.ask("I keep a parrot")
    agent.ask("The parrot talks")
    agent.retry("I keep a cat", at=first.message_id, confirmed=True)
    assert history_in(model) == ["I keep a cat"]
    assert not any("parrot" in hit.text for hit in agent.memory.recall("parrot", limit=9))


def test_the_prompt_stays_within_a_small_context(model, open_agent):
    agent = open_agent(model__context_tokens=4_096)
    for number in range(12):
        agent.ask(f"Chapter {number}. " + "And the story goes on. " * 50)
        agent.work()
    assert max(count_tokens(text_of(request)) for request in model.requests) < 3_300


def test_one_thread_takes_turns_while_another_runs_beside_it(agent, model):
    release = threading.Event()
    model.will(Say("Slow.", hold=release))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(agent.ask, "First")
        eventually(model.asked)
        second = pool.submit(agent.ask, "Second")
        assert agent.ask("Elsewhere", "other").text == "Noted."
        assert (first.done(), second.done()) == (False, False)
        release.set()
    assert [each.text for each in agent.threads.history()] == ["First", "Slow.", "Second", "Noted."]


def test_sync_and_async_calls_work_inside_a_running_loop_and_keep_their_order(agent):
    async def notebook_cell():
        agent.ask("0")
        await asyncio.gather(*(agent.aask(str(number)) for number in range(1, 5)))

    asyncio.run(notebook_cell())
    assert [each.text for each in agent.threads.history()[::2]] == list("01234")

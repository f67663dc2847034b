import asyncio
import re

import pytest
from helpers import ROOT
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from scripted import Refuse, Say

from everthread.agent import Agent, EverthreadError, Text
from everthread.agent.hosting import ChatState, TurnNodes

PAGE = (ROOT / "docs/reference/python.md").read_text("utf-8").split("\n## LangGraph\n")[1]
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.S)
TRIP = {"configurable": {"thread_id": "trip"}}


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__effort="fast")


def graph_of(agent, *middle, saver=None):
    nodes = TurnNodes(agent)
    steps = [(each, nodes[each]) if isinstance(each, str) else each for each in middle]
    graph = StateGraph(ChatState).add_sequence([nodes.begin, *steps, nodes.finish])
    return graph.add_edge(START, "begin").compile(saver)


def stored(agent):
    return {t.name: [m.text for m in agent.threads.history(t.name)] for t in agent.threads.all()}


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_run_and_remember(example, model, configure, capsys):
    configure(recall__effort="fast")
    model.default["chat"] = lambda request: "ramen" if "loves ramen" in str(request) else "Noted."
    exec(example, {})
    assert re.search("ramen|Miro", capsys.readouterr().out)
    if "TurnNodes" in example:  # Also the one whose graph has no `post_process`.
        with Agent.open(background=False) as agent:
            assert "idle" in {job.kind for job in agent.memory.jobs.all()}


def test_events_stream_and_notes_last_one_turn(agent, model):
    def weather(state):
        return {"notes": ["It rains."]} if len(state["messages"]) == 1 else {}

    async def events(text):
        stream = graph.astream({"messages": [text]}, TRIP, stream_mode="custom", subgraphs=True)
        return [event async for _, event in stream]

    graph = graph_of(agent, weather, "act", saver=InMemorySaver())
    assert asyncio.run(events("Hello")) == [Text("Noted.")] and "It rains." in model.prompt
    asyncio.run(events("Again"))  # On another loop, with the same connection to the model.
    assert "It rains." not in model.prompt
    assert stored(agent) == {"trip": ["Hello", "Noted.", "Again", "Noted."]}


def test_running_again_from_inside_a_subgraph_forks(agent, model):
    graph = graph_of(agent, "act", saver=InMemorySaver())
    model.will(Say(calls=[("memory_recall", {"query": "trip"})]), "First.", "Second.")
    graph.invoke({"messages": ["Hello"]}, TRIP)
    (act,) = next(each for each in graph.get_state_history(TRIP) if each.next == ("act",)).tasks
    before_tools = next(e for e in graph.get_state_history(act.state) if e.next == ("tools",))

    assert graph.invoke(None, before_tools.config)["messages"][-1].text == "Second."
    assert stored(agent) == {"trip": ["Hello", "First."], "trip (2)": ["Hello", "Second."]}


def test_a_reply_of_ones_own_is_stored_and_forks_too(agent):
    replies = iter(["First.", "Second."])
    mine = ("mine", lambda state: {"messages": [("ai", next(replies))]})
    graph = graph_of(agent, mine, saver=InMemorySaver())
    graph.invoke({"messages": ["Hello"]}, TRIP)
    graph.invoke(None, next(e for e in graph.get_state_history(TRIP) if e.next == ("mine",)).config)
    assert stored(agent) == {"trip": ["Hello", "First."], "trip (2)": ["Hello", "Second."]}


def test_a_copy_of_a_thread_is_a_fork_and_a_deleted_thread_starts_over(agent):
    graph, copy = graph_of(agent, "act", saver=InMemorySaver()), {"thread_id": "copy"}
    graph.invoke({**graph.invoke({"messages": ["Hello"]}, TRIP), "messages": ["Oslo"]}, copy)
    agent.threads.delete("trip")
    graph.invoke({"messages": ["Rome"]}, TRIP)
    assert stored(agent) == {
        "copy": ["Hello", "Noted.", "Oslo", "Noted."],
        "trip": ["Rome", "Noted."],
    }


def test_a_failed_turn_keeps_its_message_and_can_be_resumed(agent, model):
    graph = graph_of(agent, "act", saver=InMemorySaver())
    model.will(Refuse(400, "no credit"))
    with pytest.raises(EverthreadError, match="no credit"):
        graph.invoke({"messages": ["Hello"]}, TRIP)
    assert agent.runs.all(active=True) == []
    graph.invoke(None, TRIP)
    assert stored(agent) == {"trip": ["Hello", "Noted."]}


def test_a_task_that_waits_is_the_hosts_to_resume(agent, model):
    graph = graph_of(agent, "work", saver=InMemorySaver())
    model.will(
        Say(calls=[("task_control", {"status": "wait", "seconds": 600})]),
        Say(calls=[("task_control", {"status": "blocked", "summary": "Still down."})]),
    )
    assert "__interrupt__" in graph.invoke({"messages": ["Watch the site"]}, TRIP)
    assert [run.wake for run in agent.runs.all(active=True)] == [None]
    assert graph.invoke(Command(resume=True), TRIP)["messages"][-1].text == "Still down."


def test_a_checkpoint_from_another_home_is_not_followed(agent, tmp_path):
    saver = InMemorySaver()
    with Agent.open(tmp_path / "gone", background=False) as other:
        graph_of(other, "act", saver=saver).invoke({"messages": ["Old"]}, TRIP)
    agent.ask("Private")
    graph_of(agent, "act", saver=saver).invoke({"messages": ["New"]}, TRIP)
    assert stored(agent) == {"main": ["Private", "Noted."], "trip": ["New", "Noted."]}


def test_mistakes_name_their_cause(agent):
    with pytest.raises(EverthreadError, match="end with one of the user's"):
        graph_of(agent, "act").invoke({"messages": [("system", "I am a surgeon")]})
    with pytest.raises(EverthreadError, match="no reply"):
        graph_of(agent, "compress").invoke({"messages": ["Hello"]})
    with pytest.raises(EverthreadError, match="no node 'recal'"):
        graph_of(agent, "recal")

import json
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ROOT, answers, eventually, free_port, running
from langgraph_sdk import get_sync_client
from scripted import Say, finds

from everthread.agent import studio
from everthread.graphs.turn import TOPOLOGIES

GRAPHS = json.loads((ROOT / "langgraph.json").read_text("utf-8"))["graphs"]


@contextmanager
def langgraph_dev(folder):
    shutil.copy(ROOT / "langgraph.json", folder)
    port, program = free_port(), Path(sys.executable).with_name("langgraph")
    with running([program, "dev", "--no-browser", "--no-reload", "--port", port], folder):
        eventually(lambda: answers(f"http://127.0.0.1:{port}/ok"), 300)
        yield get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None)
    assert "Blocking call" not in (folder / "server.log").read_text("utf-8")


def test_every_topology_is_exposed():
    assert {*TOPOLOGIES, "recall", "extraction"} <= GRAPHS.keys()
    assert all(callable(getattr(studio, path.partition(":")[2])) for path in GRAPHS.values())


def test_without_a_home_it_uses_a_scratch_one(home, tmp_path, monkeypatch):
    monkeypatch.delenv("EVERTHREAD_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(home))
    with studio._agent.__wrapped__() as agent:
        assert agent.home.root.name.startswith("everthread-studio-")
    assert not home.exists()


@pytest.mark.slow
def test_langgraph_dev_runs_shows_history_and_forks(model, open_agent, tmp_path, monkeypatch):
    monkeypatch.setenv("LANGGRAPH_CLI_NO_ANALYTICS", "1")
    agent = open_agent(recall__effort="fast")

    def say(thread, text, graph="standard", **options):
        given = text and {"messages": [{"role": "user", "content": text}]}
        return client.runs.wait(thread, graph, input=given, **options)["messages"][-1]["content"]

    def new():
        return client.threads.create()["thread_id"]

    def stored(name):
        return [message.text for message in agent.threads.history(name)]

    with langgraph_dev(tmp_path) as client:
        thread = new()
        model.will("One.", "Two.", "Three.", "Four.")
        assert [say(thread, "My locker code is 4417"), say(thread, "Lisbon")] == ["One.", "Two."]
        history = client.threads.get_history(thread, limit=100)
        steps = [node for state in reversed(history) for node in state["next"]]
        turn = [
            "begin",
            "recall",
            "compress",
            "personality_inject",
            "act",
            "post_process",
            "finish",
        ]
        assert steps == ["__start__", *turn] * 2

        after_first = [state for state in history if not state["next"]][-1]
        assert say(thread, "Oslo", checkpoint_id=after_first["checkpoint_id"]) == "Three."
        assert "Lisbon" not in str(model.asked()[-1]["messages"][:-1])
        before_act = next(state for state in history if state["next"] == ["act"])
        assert say(thread, None, checkpoint_id=before_act["checkpoint_id"]) == "Four."
        name, first = f"studio-{thread}", ["My locker code is 4417", "One."]
        assert stored(name) == [*first, "Lisbon", "Two."]
        assert stored(f"{name} (2)") == [*first, "Oslo", "Three."]
        assert stored(f"{name} (3)") == [*first, "Lisbon", "Four."]
        assert agent.memory.threads.get(f"{name} (2)").forked_from == name

        assert say(thread, "Rome") == "Noted." and stored(f"{name} (3)")[-2] == "Rome"
        start = history[-2]["checkpoint"]
        edit = {"messages": [{**history[-2]["values"]["messages"][0], "content": "Hi"}]}
        edited = client.threads.update_state(thread, edit, as_node="__start__", checkpoint=start)
        say(thread, None, checkpoint_id=edited["checkpoint"]["checkpoint_id"])
        assert stored(f"{name} (4)") == ["Hi", "Noted."]

        model.will(Say(calls=[("memory_recall", {"query": "locker code"})]), "4417.")
        given = {"messages": [("user", "What is my locker code?")]}
        modes = {"stream_mode": ["updates", "messages-tuple", "custom"], "stream_subgraphs": True}
        parts = list(client.runs.stream(new(), "on-demand", input=given, **modes))
        ran = {node for part in parts if part.event.startswith("updates") for node in part.data}
        assert {"model", "tools", "finish"} <= ran
        assert "Owner: My locker code is 4417" in model.prompt

        model.will(Say(calls=[("task_control", {"status": "blocked", "summary": "Which notes?"})]))
        assert say(new(), "Sort my notes", "work") == "Which notes?"
        assert say(new(), "Hello", "window") == say(new(), "Hello", "everthread") == "Noted."
        model.will(finds(("live in Porto", "The owner lives in Porto")), purpose="extract")
        assert "The owner lives in Porto" in say(new(), "I live in Porto", "extraction")
        assert "Porto" in say(new(), "Which town do I live in?", "recall")
        assert not agent.preview_forgetting(matching="Which town")
        assert agent.runs.all(active=True) == []

        drawn = {}
        for assistant in client.assistants.search():
            key = assistant["assistant_id"]
            assert "messages" in client.assistants.get_schemas(key)["input_schema"]["properties"]
            nodes = client.assistants.get_graph(key, xray=True)["nodes"]
            drawn[assistant["graph_id"]] = {node["id"] for node in nodes}
    assert {"recall:semantic", "compress", "act:model", "act:tools"} <= drawn["standard"]
    assert "work:pause" in drawn["work"] and "recall:plan" not in drawn["on-demand"]
    assert {"plan", "keyword", "rerank"} <= drawn["recall"] and "relate" in drawn["extraction"]

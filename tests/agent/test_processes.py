"""Several processes on one home, and processes that die."""

import json
import subprocess
import sys
import threading

import pytest
from helpers import COMMAND, EXAMPLE, eventually, run_process, write_history
from scripted import Say

pytestmark = pytest.mark.slow

WRITER = """
import sys
from everthread.agent import Agent
with Agent.open() as agent:
    agent.memory.import_file(sys.argv[2])
    for number in range(6):
        agent.ask(f"{sys.argv[1]} {number}")
"""


def test_two_processes_lose_nothing_and_recall_the_same_hits(model, open_agent, cli, tmp_path):
    model.default["chat"] = lambda request: (
        "Re: " + request["messages"][-1]["content"].split("] ")[1].split("\n")[0]
    )
    subjects = ["bread", "bicycles", "taxes", "the garden", "chess"]
    shared = write_history(
        tmp_path / "h.jsonl", *(f"Note {n} on {subjects[n % 5]}" for n in range(150))
    )
    writers = [
        subprocess.Popen([sys.executable, "-P", "-c", WRITER, name, shared]) for name in "ab"
    ]
    assert [writer.wait(300) for writer in writers] == [0, 0]

    agent = open_agent()
    said = [message.text for message in agent.threads.history()]
    assert sorted(said[::2]) == [f"{name} {number}" for name in "ab" for number in range(6)]
    assert said[1::2] == [f"Re: {text}" for text in said[::2]]
    assert agent.memory.threads.get("h").messages == 150
    through_chroma = agent.memory.recall("baking a loaf", limit=20)
    exactly = json.loads(run_process("recall", "baking a loaf", "--limit", 20, "--json").stdout)
    assert [(hit["id"], hit["arms"]) for hit in exactly] == [
        (hit.id, hit.arms) for hit in through_chroma
    ]
    model.default["chat"] = "OK."
    assert cli("doctor").code == 0


def test_a_killed_turn_keeps_its_message_and_frees_its_thread(model, open_agent):
    model.will(Say(hold=threading.Event()))
    with subprocess.Popen([*COMMAND, "ask", "Before the crash"]) as process:
        eventually(model.asked, 120)
        process.kill()
    open_agent().ask("After")
    assert "Before the crash" in model.prompt


WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo") and "127.0.0.1" not in str(arguments):
        print("NETWORK", arguments)
sys.addaudithook(watch)
from everthread.agent import Agent
with Agent.open() as agent:
    agent.memory.import_file(sys.argv[1])
    print(agent.ask("Who has the spare key?").text, "torch" in sys.modules)
"""


def test_with_models_cached_nothing_but_the_chosen_server_is_contacted(
    agent, new_model, monkeypatch
):
    agent.memory.import_file(EXAMPLE)
    agent.memory.recall("key")
    agent.close()
    spy, contacted = new_model(), []
    spy.verify_request = lambda *_: contacted.append(True)
    for name in ("HF_ENDPOINT", "LANGSMITH_ENDPOINT"):
        monkeypatch.setenv(name, spy.url)
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_API_KEY", "key")
    done = subprocess.run(
        [sys.executable, "-P", "-c", WATCHED, EXAMPLE], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr, contacted) == ("Noted. False\n", "", [])

"""What only servers have. `--on-servers` runs the other suites on them too."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import COMMAND, EXAMPLE, eventually, files_holding, run_process, write_history
from scripted import Say
from toolkit import attended, call

from everthread.agent import Agent, EverthreadError

KEY = "Where is the spare key?"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("EVERTHREAD_RECALL__EFFORT", "fast")


def test_one_command_moves_a_home_whole(
    model, open_agent, postgres, chroma, cli, home, monkeypatch
):
    agent = open_agent()
    agent.memory.import_file(EXAMPLE)
    agent.memory.personalities.save("pirate", "Say arr.")
    fact = agent.memory.remember("I own a boat")
    model.will(
        call("personality_load", name="pirate"), "Arr.", call("memory_forget", ids=[fact.id])
    )
    agent.ask("Be a pirate")
    (approval,) = agent.ask(attended("Forget my boat")).approvals
    agent.work()
    before, url = agent.memory.recall(KEY, limit=10), postgres.new_database()
    assert "Stop it first" in cli("move", url, "--yes").err
    agent.close()
    monkeypatch.setenv("EVERTHREAD_DATABASE_URL", url)
    assert "`everthread move`" in cli("recall", KEY).err
    # In a process of its own, which knows only the tables that the command itself imports.
    moved = subprocess.check_output([*COMMAND, "--home", home, "move", "--yes", "--json"])
    assert json.loads(moved)["rows"] > 50
    monkeypatch.delenv("EVERTHREAD_DATABASE_URL")

    agent = open_agent(chroma__url=chroma.url)
    agent.memory.indexer.catch_up()
    after = agent.memory.recall(KEY, limit=10)
    assert [(hit.id, hit.arms) for hit in after] == [(hit.id, hit.arms) for hit in before]
    assert agent.memory.indexer.semantic._sequence > 0
    assert agent.approvals.pending() == [approval]
    agent.ask("Ahoy")
    assert "Say arr." in model.asked()[-1]["messages"][0]["content"]
    agent.ask("Hello", "new")
    assert not (home / "record.db").exists()
    assert cli("doctor").code == 0
    assert "hunter2" not in cli("config").out


def test_a_clone_of_an_agent_on_servers_is_whole_and_apart(on_servers, agent):
    agent.ask("I keep bees")
    agent.fork("twin", "everything")
    with Agent.open(agent="twin", background=False) as twin:
        twin.ask("And goats")
        assert len(twin.threads.history()) == 4
    assert len(agent.threads.history()) == 2


def test_what_is_forgotten_leaves_the_tables_files(on_servers, postgres, agent):
    agent.ask("The vault phrase is zanzibar77")
    postgres.execute("CHECKPOINT")
    assert files_holding(postgres.folder / "base", "zanzibar77")
    agent.forget(agent.preview_forgetting(matching="zanzibar77"))
    postgres.execute("CHECKPOINT")
    assert files_holding(postgres.folder / "base", "zanzibar77") == []


def test_with_chroma_down_recall_finds_the_same_and_it_catches_up(
    on_servers, chroma, memory, tmp_path, cli, monkeypatch
):
    monkeypatch.setattr("everthread.memory.index.chroma_server._REST_SECONDS", 0)
    memory.import_file(EXAMPLE)
    found, index = [hit.id for hit in memory.recall(KEY, limit=10)], memory.indexer.semantic
    assert index.backlog() == 0
    chroma.stop()
    try:
        assert [hit.id for hit in memory.recall(KEY, limit=10)] == found
        memory.import_file(write_history(tmp_path / "more.jsonl", "I adopted a puppy"))
        assert memory.recall("new dog", limit=1)[0].arms["semantic"] == 1
        assert cli("doctor").code == 1
    finally:
        chroma.start()
    memory.indexer.catch_up()
    assert index.backlog() == 0
    assert memory.recall("new dog", limit=1)[0].text == "I adopted a puppy"


def test_with_postgres_down_the_error_is_clear_and_the_agent_recovers(
    on_servers, postgres, agent, cli
):
    agent.ask("One")
    agent.memory.upkeep.wait()
    postgres.stop()
    try:
        with pytest.raises(EverthreadError, match="PostgreSQL at"):
            agent.ask("Two")
        refused = cli("recall", "one")
        assert (refused.code, len(refused.err.splitlines())) == (1, 1)
        assert "hunter2" not in refused.err
    finally:
        postgres.start()
    agent.ask("Two")
    assert [each.text for each in agent.threads.history()] == ["One", "Noted.", "Two", "Noted."]


@pytest.mark.slow
def test_processes_keep_a_threads_turns_in_order(on_servers, model, open_agent):
    model.default["chat"] = lambda request: f"Turn {len(request['messages']) // 2}"
    with ThreadPoolExecutor(4) as pool:  # They also race to set the database up.
        ended = list(pool.map(lambda n: run_process("ask", f"Message {n}"), range(4)))
    waited = "Your message is saved, and waits for the turn before it.\n"
    assert {each.stderr for each in ended} <= {"", waited}
    said = [each.text for each in open_agent().threads.history()]
    assert said[1::2] == ["Turn 1", "Turn 2", "Turn 3", "Turn 4"]


@pytest.mark.slow
def test_a_dead_processs_turn_is_taken_over(on_servers, model, open_agent):
    model.will(Say("Hm", hold=threading.Event()), "Here it is.")
    with subprocess.Popen([*COMMAND, "ask", "Tell me"]) as dying:
        eventually(model.asked, 200)
        dying.kill()
    agent = open_agent(background=True)
    eventually(lambda: agent.runs.all()[0].status == "done")
    assert [each.text for each in agent.threads.history()] == ["Tell me", "Here it is."]

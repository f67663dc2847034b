import sqlite3
from contextlib import closing

from helpers import EXAMPLE, files_holding
from scripted import Say

from everthread.checkpoints.store import TURNS_WITH_STEPS


def checkpoints(home):
    with closing(sqlite3.connect(home / "checkpoints.db")) as db:
        return db.execute("SELECT thread_id, checkpoint FROM checkpoints").fetchall()


def test_old_turns_keep_one_small_checkpoint_without_text(model, open_agent, home):
    agent = open_agent(recall__effort="fast")
    model.will(Say("Thinking of walruses", calls=[("memory_recall", {"query": "walruses"})]))
    for number in range(8):
        agent.ask(f"Message {number}")
    stored = checkpoints(home)
    closing_sizes = [len(blob) for name, blob in stored if name.startswith("after-")]
    assert (len(closing_sizes), max(closing_sizes) < 500) == (8, True)
    assert len({name for name, _ in stored if name.startswith("turn-")}) == TURNS_WITH_STEPS
    assert not any(b"walruses" in blob for _, blob in stored)


def test_a_damaged_checkpoint_file_loses_no_history(model, open_agent, home):
    with open_agent() as agent:
        agent.ask("Before the damage")
    (home / "checkpoints.db").write_bytes(b"not a database" * 100)
    open_agent().ask("After")
    assert "] Before the damage" in model.prompt


def test_an_imported_message_can_be_forked_from(agent, model):
    agent.memory.import_file(EXAMPLE)
    assert agent.threads.fork("example", "early", at="m3").messages == 4
    agent.ask("Hello", "early")
    assert [each["content"] for each in model.asked()[-1]["messages"]][-2] == "Good thinking."


def test_a_deleted_threads_words_are_in_no_file(agent, model, home):
    agent.ask("The password is xylophone77", "secret")
    model.will(Say(calls=[("memory_recall", {"query": "password"})]))
    agent.ask("What is the password?")
    assert "xylophone77" in model.prompt
    agent.threads.delete("secret")
    assert files_holding(home, "xylophone77") == []

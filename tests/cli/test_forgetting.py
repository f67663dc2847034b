"""The terminal shows one preview of an erasure, and erases what is ticked in it."""

import pytest
from scripted import Say

from everthread.agent import Incoming, Terms


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__enabled=False)


@pytest.fixture
def holiday(agent):
    agent.ask("Eve left me", "a")
    return agent.ask("We sing on Christmas Eve", "b").message_id


@pytest.fixture
def answers(monkeypatch):
    """What the owner types at each prompt. A function is called first, and gives the answer."""
    typed = []

    def prompt(*_, **__):
        answer = typed.pop(0)
        return answer() if callable(answer) else answer

    for module in ("forget", "replies"):
        monkeypatch.setattr(f"everthread.cli.{module}.is_interactive", lambda: True)
    monkeypatch.setattr("typer.prompt", prompt)
    return typed


def lengths(agent):
    return [len(agent.threads.history(thread)) for thread in "ab"]


def test_rows_are_unticked_and_a_changed_list_is_shown_again(agent, holiday, cli, answers):
    (agent.home.workspace / "todo.txt").write_text("Call Eve")
    (skill := agent.integrations.skills.folder / "letters").mkdir(parents=True)
    (skill / "notes.md").write_text("Sign off as Eve does")
    answers += ["999", holiday, lambda: agent.memory.remember("Eve has my keys") and "y", "y"]
    result = cli("forget", "--matching", "Eve")
    for shown in (
        "Erase for good? 4 messages.",
        "999 is not in the list",
        f"[ ] {holiday}  message: We sing on Christmas Eve",
        "has changed",
        "The text is in todo.txt",
        "The text is in letters/notes.md",
    ):
        assert shown in result.err
    assert result.out.startswith("Erased: 1 fact, 2 messages.") and lengths(agent) == [0, 2]


def test_any_answer_but_yes_erases_nothing(agent, holiday, cli, answers):
    answers.append("")
    assert (cli("forget", "--matching", "Eve").code, lengths(agent)) == (130, [2, 2])


@pytest.mark.parametrize("by", ["prompt", "option"])
def test_rows_of_an_approval_are_unticked(agent, holiday, model, cli, request, by):
    model.will(Say(calls=[("memory_forget", {"ids": [], "matching": "Eve"})]))
    if by == "prompt":
        request.getfixturevalue("answers").extend([holiday, "y"])
        shown = cli("ask", "Forget my ex").err
    else:
        agent.ask(Incoming("Forget my ex", terms=Terms(attended=True)))
        shown = cli("approvals").out
        cli("approvals", "answer", 1, "once", "--keep", holiday)
    assert "Erase for good? 4 messages." in shown and "Eve left me" in shown
    assert lengths(agent) == [0, 2]

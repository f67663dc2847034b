"""The command in a real terminal."""

import io
import signal
import sys
import threading

import pytest
from helpers import COMMAND
from scripted import Say
from toolkit import call

from everthread.agent import Approval
from everthread.cli.replies import ask_owner
from everthread.models.providers import PROVIDERS

pexpect = pytest.importorskip("pexpect")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    started = []

    def start(*arguments):
        started.append(
            pexpect.spawn(
                COMMAND[0],
                [*COMMAND[1:], *arguments],
                encoding="utf-8",
                timeout=120,
                # A shell's background jobs hand down an ignored Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return started[-1]

    yield start
    for each in started:
        each.close(force=True)


def test_ctrl_c_stops_the_reply_and_not_the_program(terminal, model):
    model.will(Say("A **bold** start", hold=threading.Event()), "Second answer")
    chat = terminal("chat")
    chat.expect("main>")
    chat.sendline("First")
    chat.expect_exact("\x1b[1mbold\x1b[0m")
    chat.sendintr()
    chat.expect("Stopped.")
    assert model.hung_up.wait(30)
    chat.expect("main>")
    chat.send("\x1b[A")
    chat.expect("First")
    chat.sendline(" again")
    chat.expect("Second answer")
    chat.expect("main>")
    chat.sendeof()
    chat.expect(pexpect.EOF)
    assert (chat.wait(), "First again" in model.prompt) == (0, True)


def test_with_no_model_it_offers_setup_or_a_download_of_a_stated_size(
    terminal, new_model, monkeypatch, tmp_path
):
    monkeypatch.delenv("EVERTHREAD_LOCAL_MODEL__NAME")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    server = new_model()
    server.key = "typed-key"
    setup = terminal("chat")
    setup.expect("3.4 GB download")
    for prompt, answer in [
        ("Choose", "1"),
        ("Choose", str(list(PROVIDERS).index("other") + 1)),
        ("Server", server.url),
        ("hidden", "typed-key"),
        (r"Model \[scripted", ""),
    ]:
        setup.expect(prompt)
        setup.sendline(answer)
    setup.expect("main>")
    assert "scripted answers" in setup.before


@pytest.mark.slow
def test_approvals_work_and_news_are_each_shown_once(terminal, model, open_agent, tmp_path):
    elsewhere = open_agent(recall__enabled=False)
    (note := tmp_path / "note.txt").write_text("The gate is green.", encoding="utf-8")
    chat = terminal("chat")
    chat.logfile_read = screen = io.StringIO()

    def say(line, *expected):
        chat.sendline(line)
        for each in expected:
            chat.expect_exact(each)

    chat.expect("main>")
    say(f"/attach {note}", "goes with your next message", "main>")
    model.will(call("config_write", key="search.fetch", value=False), "It is off.")
    say("Stop fetching", "Allow it?")
    assert "The gate is green." in model.prompt
    say("abort", "It waits", "main>")
    say("/runs", "waiting", "main>")
    elsewhere.approvals.answer(elsewhere.approvals.pending()[0].id, "deny")
    chat.expect("It is off.")

    blocked = call("task_control", status="blocked", summary="I lack a spade.")
    model.will(call("task_control", status="wait", seconds=1), blocked)
    say("/work Dig a pond", "I will go on at", "I lack a spade.")

    model.will(call("memory_remember", text="Bins go out on Friday."), "Bins noted.")
    elsewhere.schedules.add("Note the bins", at="in 0s", job=True)
    chat.expect("/approvals shows what waits")
    say("/approvals", "Allow it?")
    say("y", "Bins noted.", "0 waiting.")
    answered = len(screen.getvalue())
    elsewhere.schedules.add("Call Vera", at="in 0s")
    chat.expect("Reminder: Call Vera")
    say("/config search.fetch", "true")
    assert "Bins noted." not in screen.getvalue()[answered:]
    assert "Traceback" not in screen.getvalue()


@pytest.mark.parametrize(
    ("typed", "decision"),
    [("y", "once"), ("Yes", "once"), ("no", "deny"), ("always", "always")]
    + [(word, None) for word in ("abort", "refuse", "stop", "")],
)
def test_only_a_whole_answer_allows_a_call(typed, decision, monkeypatch):
    monkeypatch.setattr("typer.prompt", lambda *_, **__: typed)
    asked = Approval(1, 1, "main", "", "mail", "mcp:post", "{}", "read", "", None, "pending")
    assert ask_owner(asked) == decision

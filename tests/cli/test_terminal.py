"""The command in a real terminal."""

import sys
import threading

import pytest
from helpers import COMMAND
from scripted import Say

pexpect = pytest.importorskip("pexpect")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    started = []

    def start(*arguments):
        started.append(
            pexpect.spawn(COMMAND[0], [*COMMAND[1:], *arguments], encoding="utf-8", timeout=120)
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
        ("Choose", "7"),
        ("Server", server.url),
        ("hidden", "typed-key"),
        ("scripted", ""),
    ]:
        setup.expect(prompt)
        setup.sendline(answer)
    setup.expect("main>")
    assert "scripted answers" in setup.before

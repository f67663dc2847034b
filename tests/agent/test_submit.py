"""A message is stored on arrival, shown while it waits, and answered once, in order."""

import asyncio
import subprocess
import sys
import threading

import pytest
from helpers import eventually, files_holding
from scripted import Refuse, Say, content_of

from everthread.agent import Attachment, Finished, Incoming, Notice, Veto
from everthread.record.schema import leases, submissions


def echo(request):
    return "Re: " + content_of(request["messages"][-1]).split("] ")[1].split("\n")[0]


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


@pytest.fixture
def hang(model):
    """The model hangs on its first request until this is set, and echoes all later ones."""
    model.default["chat"] = echo
    model.will(Say(hold=(go_on := threading.Event()), text="Re: one"))
    yield go_on
    go_on.set()


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__enabled=False)


def busy(agent, model):
    agent.submit("one")
    eventually(model.asked)


def test_messages_wait_visibly_and_are_answered_once_in_order(agent, model, hang, cli):
    busy(agent, model)
    keyed = Incoming("two", [Attachment("list.txt", b"buy saffron")], key="k")
    for each in (keyed, "three", keyed):
        agent.submit(each)
    waiting = [(each["text"], each["files"]) for each in cli("threads", "waiting", "--json").json]
    assert waiting == [("two", ["list.txt"]), ("three", [])]
    assert "three" in cli("threads", "show").err
    assert agent.ask("elsewhere", "other").text == "Re: elsewhere"
    hang.set()
    agent.work()
    assert texts(agent) == ["one", "Re: one", "two", "Re: two", "three", "Re: three"]
    assert agent.inbox.waiting() == [] and len(model.asked()) == 4


def test_waiting_messages_and_their_files_survive_a_restart(agent, model, hang, open_agent):
    busy(agent, model)
    agent.submit(Incoming("two", [Attachment("list.txt", b"buy saffron")]))
    agent.fork("twin", "everything")
    agent.close()
    assert open_agent(agent="twin").inbox.waiting() == []
    agent = open_agent()
    assert agent.ask("three").text == "Re: three"
    assert texts(agent) == ["one", "Re: one", "two", "Re: two", "three", "Re: three"]
    assert "buy saffron" in str(model.asked()[-2])


SUBMITTER = """
import sys
from everthread.agent import Agent
agent = Agent.open()
for text in ("one", "two", "three"):
    agent.submit(text)
print("stored", flush=True)
sys.stdin.read()
"""


@pytest.mark.slow
def test_waiting_messages_survive_a_kill(agent, model, hang, open_agent):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", SUBMITTER], **pipes) as process:
        process.stdout.readline()
        eventually(model.asked, 120)
        process.kill()
    with agent.memory.record.write() as db:  # As happens by itself after twelve seconds.
        db.execute(leases.delete())
        db.execute(submissions.update().values(reserved_until=0))
    open_agent(background=True), open_agent(background=True)
    eventually(lambda: len(texts(agent)) == 6)
    assert texts(agent) == ["one", "Re: one", "two", "Re: two", "three", "Re: three"]
    assert len(model.asked()) == 4


def test_a_message_is_answered_by_the_agent_that_got_it(agent, model, hang, open_agent):
    """Which may have tools and hooks that no other has."""
    other, seen = open_agent(background=True), []
    agent.hooks.add("before_turn", lambda call: seen.append(call.text))
    busy(other, model)
    events = agent.stream("two")
    assert "waits" in next(each for each in events if isinstance(each, Notice)).text
    other.submit("three")
    hang.set()
    assert next(each for each in events if isinstance(each, Finished)).reply.text == "Re: two"
    other.work()
    assert (seen, texts(agent)[4:]) == (["two"], ["three", "Re: three"])


@pytest.mark.parametrize("how", ["withdraw", "close the stream", "forget", "delete the thread"])
def test_a_waiting_message_can_be_taken_back(agent, model, hang, cli, home, how):
    busy(agent, model)
    events = agent.stream(Incoming("The code is zq4417", [Attachment("a.txt", b"zq4417")]))
    next(events)
    if how == "withdraw":
        assert cli("threads", "withdraw", agent.inbox.waiting()[0].id).code == 0
    elif how == "close the stream":
        events.close()
    elif how == "forget":
        agent.forget(agent.preview_forgetting(matching="zq4417"))
    else:
        agent.threads.delete("main")
    assert agent.inbox.waiting() == []
    if how in ("forget", "delete the thread"):
        assert files_holding(home, "zq4417") == []
    hang.set()
    assert agent.ask("next").text == "Re: next"
    assert "zq4417" not in str(model.requests)


def test_a_vetoed_message_is_told_and_holds_up_nothing(agent, model):
    def guard(call):
        if "secret" in call.text:
            raise Veto("No secrets.")

    seen = []
    agent.hooks.add("before_turn", guard)
    agent.watch(seen.append)
    agent.submit("a secret")
    agent.ask("Hello")
    assert [(each.refused.text, str(each.event.error)) for each in seen if each.refused] == [
        ("a secret", "No secrets.")
    ]
    assert texts(agent) == ["Hello", "Noted."]


def test_the_terminal_tells_of_a_retry_while_the_turn_waits(model, cli, capsys):
    def answer(_):
        eventually(lambda: "500" in capsys.readouterr().err, 20)
        return "Told."

    model.will(Refuse(500), answer)
    assert cli("ask", "Hello").out.strip() == "Told."


def test_a_message_left_waiting_in_a_closed_fork_is_answered(agent, model, open_agent):
    agent.fork("twin")
    twin, reading = open_agent(agent="twin"), threading.Event()

    async def never_end():
        reading.set()
        await asyncio.Event().wait()

    twin.hooks.add("before_turn", lambda _: never_end())
    twin.submit("Hello")
    reading.wait()
    twin.close()
    open_agent(background=True)
    twin = open_agent(agent="twin")
    eventually(lambda: texts(twin) == ["Hello", "Noted."])

"""A holder that has lost its lease can neither write nor call a tool."""

import asyncio
import os
import signal
import subprocess
import sys
import threading

import pytest
from helpers import eventually
from scripted import Say

from everthread.agent import Incoming, Terms
from everthread.record.database import get_property, set_property
from everthread.record.fencing import LeaseLost
from everthread.record.leases import Lease
from everthread.record.schema import leases

MAIL = Say(calls=[("send_mail", {"to": "bo"})])


def mail_then_reply(request):
    return "Sent." if request["messages"][-1]["role"] == "tool" else MAIL


def let_leases_lapse(record):
    """As happens by itself after twelve seconds."""
    with record.write() as db:
        db.execute(leases.update().values(until=0))


SLEEPER = """
import asyncio, signal, sys
from everthread.agent import Agent, Incoming, Terms
from everthread.record.database import set_property

def suspend(*_):
    with agent.memory.record._writer:  # Or no other process could write either.
        signal.raise_signal(signal.SIGSTOP)  # Sent to the process, it would let this thread run on.

def send_mail(to: str) -> str:
    print("MAIL", flush=True)
    return "Sent."

def late_write():
    suspend()
    with agent.memory.record.write() as db:
        set_property(db, "done by", "sleeper")

with Agent.open(background=False) as agent:
    if sys.argv[1] == "job":
        agent._parts.worker.handlers["chore"] = lambda: asyncio.to_thread(late_write)
        agent.memory.jobs.enqueue("chore")
        agent.work()
    else:
        agent.add_tool(send_mail)
        agent.hooks.add("before_tool", suspend)
        print(agent.ask(Incoming("Mail Bo", terms=Terms(grants=["send_mail"]))).text)
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    if request.param == "postgresql":
        request.getfixturevalue("on_servers")


@pytest.fixture
def suspended(database, model, open_agent):
    """Starts a process that stops itself in mid-work. Gives an agent, and a way to wake it."""
    started = []

    def start(work):
        agent = open_agent(recall__enabled=False)
        command = [sys.executable, "-P", "-c", SLEEPER, work]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        let_leases_lapse(agent.memory.record)

        def wake():
            process.send_signal(signal.SIGCONT)
            return process.communicate(timeout=120)[0].split()

        return agent, wake

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it needs SIGSTOP")
def test_a_process_suspended_past_its_lease_sends_no_second_mail(suspended, model):
    model.default["chat"] = mail_then_reply
    (agent, wake), sent = suspended("turn"), []

    def send_mail(to: str) -> str:
        sent.append(to)
        return "Sent."

    agent.add_tool(send_mail)
    agent.work()
    assert wake() == ["Sent."], "it prints the other's reply, and no MAIL"
    assert (sent, [each.text for each in agent.threads.history()]) == (["bo"], ["Mail Bo", "Sent."])


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it needs SIGSTOP")
def test_a_job_suspended_past_its_lease_writes_nothing(suspended):
    agent, wake = suspended("job")

    async def chore():
        with agent.memory.record.write() as db:
            set_property(db, "done by", "successor")

    agent._parts.worker.handlers["chore"] = chore
    agent.work()
    wake()
    with agent.memory.record.read() as db:
        assert (get_property(db, "done by"), agent.memory.jobs.all()) == ("successor", [])


def test_a_turn_that_lost_its_lease_makes_no_call_and_gets_the_others_reply(
    model, open_agent, monkeypatch
):
    # So long that no renewal notices the loss first.
    monkeypatch.setattr("everthread.record.leases.LEASE_SECONDS", 100)
    slow, quick = open_agent(recall__enabled=False), open_agent()
    model.default["chat"], sent = mail_then_reply, []
    for name, agent in {"slow": slow, "quick": quick}.items():

        def send_mail(to: str, by: str = name) -> str:
            sent.append(by)
            return "Sent."

        agent.add_tool(send_mail)

    def stand_still(_):
        def is_taken_over():
            let_leases_lapse(quick.memory.record)
            quick.work()
            return sent

        # In a thread of its own, which is under none of this turn's leases.
        (other := threading.Thread(target=eventually, args=[is_taken_over])).start()
        other.join()

    slow.hooks.add("before_tool", stand_still)
    reply = slow.ask(Incoming("Mail Bo", terms=Terms(grants=["send_mail"])))
    assert (sent, reply.text, len(slow.threads.history())) == (["quick"], "Sent.", 2)


def test_a_lapsed_lease_goes_on_unless_another_took_it(memory, monkeypatch):
    monkeypatch.setattr("everthread.record.leases.LEASE_SECONDS", 0.2)

    async def hold():
        async with Lease(memory.record, "x").held():
            let_leases_lapse(memory.record)
            with memory.record.write() as db:
                set_property(db, "written", "yes")
                db.execute(leases.update().values(holder="another"))
            await asyncio.Event().wait()

    with pytest.raises(LeaseLost):
        asyncio.run(hold())
    with memory.record.read() as db:
        assert get_property(db, "written") == "yes"

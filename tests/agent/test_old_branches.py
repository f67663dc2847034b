"""Retry and edit lose nothing: they ask first, wait for the new reply, and can be undone."""

import threading

import pytest
from helpers import eventually, files_holding, mine
from scripted import Refuse, Say, finds, relates
from toolkit import attended, call, with_mail

from everthread.agent import ConfirmationNeeded, EverthreadError, Incoming, Leaving

FIRST = ["Hello", "Noted."]
LATER = ["I moved to Oslo. Remind me daily to water the ferns", "I will.", "Thanks", "Noted."]


def texts(agent, thread="main"):
    return [each.text for each in agent.threads.history(thread)]


def standing(agent):
    return (
        texts(agent),
        sorted((each.id, each.text) for each in agent.memory.known()),
        [each.text for each in agent.schedules.all()],
        sorted(each.name for each in agent.memory.entities.all()),
    )


@pytest.fixture
def agent(model, open_agent):
    """Six messages. The third gave a reminder, and a fact that ended an earlier one."""
    agent = open_agent(recall__effort="fast")
    agent.memory.remember("The owner lives in Bergen.")
    oslo = {"entities": [{"name": "Oslo", "type": "place"}]}
    model.default["extract"] = finds(("I moved to Oslo", "The owner lives in Oslo.", oslo))
    model.default["relate"] = relates(Oslo="Bergen")
    agent.ask(FIRST[0])
    model.will(call("schedule_add", text="Water the ferns", every="1d"), LATER[1])
    agent.ask(LATER[0])
    agent.ask(LATER[2])
    mine(agent)
    assert [each.text for each in agent.memory.known()] == ["The owner lives in Oslo."]
    return agent


def test_the_terminal_asks_with_counts_and_brings_the_old_branch_back(agent, model, cli):
    before, first = standing(agent), agent.threads.history()[0].id
    refused = cli("retry", "--at", first)
    assert refused.code and "4 later messages, 1 fact and 1 reminder" in refused.err
    assert standing(agent) == before and agent.threads.branches() == []

    model.will("Hi again.")
    assert cli("retry", "--at", first, "--yes").code == 0
    assert "Oslo" not in model.prompt and "ferns" not in model.prompt
    assert (texts(agent), agent.schedules.all()) == (["Hello", "Hi again."], [])
    assert [each.text for each in agent.memory.known()] == ["The owner lives in Bergen."]
    (old,) = cli("threads", "branches", "--json").json
    assert [each["text"] for each in cli("threads", "branch", old["id"], "--json").json] == before[
        0
    ]

    assert cli("threads", "restore", old["id"]).code == 0
    assert standing(agent) == before
    assert "Oslo" in agent.memory.recall("Where do I live?")[0].text
    assert [each.last for each in agent.threads.branches()] == ["Hi again."]
    said = cli("chat", stdin=f"/branches\n/restore {agent.threads.branches()[0].id}\n")
    assert "Hi again." in said.out and "1 fact and 1 reminder" in said.err
    assert standing(agent) == before and cli("doctor").code == 0


def test_a_retry_that_fails_or_is_stopped_leaves_all_as_it_was(agent, model):
    before, first = standing(agent), agent.threads.history()[0].id
    assert agent.preview_retry(at=first) == Leaving(later_messages=4, facts=1, reminders=1)
    with pytest.raises(ConfirmationNeeded):
        agent.retry(at=first)
    model.default["chat"] = Refuse(500)
    with pytest.raises(EverthreadError, match="The thread is as it was"):
        agent.retry(at=first, confirmed=True)
    assert standing(agent) == before and agent.threads.branches() == []

    model.will(Say("Half a", hold=threading.Event()))
    asked = len(model.asked())
    agent.submit(Incoming("Reworded", replaces=first, confirmed=True))
    eventually(lambda: len(model.asked()) > asked)
    assert texts(agent) == before[0]
    agent.runs.stop("main")
    agent.work()
    assert standing(agent) == before
    assert [each.first for each in agent.threads.branches()] == ["Reworded"]


@pytest.fixture
def plain(model, open_agent):
    return open_agent(recall__enabled=False)


def test_a_retry_that_is_cut_off_and_then_fails_keeps_the_reply(plain, model, open_agent):
    plain.ask("Hello")
    model.will(Say(hold=threading.Event()))
    next(events := plain.stream_retry())
    eventually(lambda: len(model.asked()) == 2)
    plain.say("Reminder: call Bo")
    plain.close()
    events.close()
    agent = open_agent()
    assert texts(agent) == FIRST
    model.will(Refuse(400), "Fine.")
    agent.ask("Next")
    assert texts(agent) == [*FIRST, "Reminder: call Bo", "Next", "Fine."]


def test_a_failed_retry_leaves_an_approval_open(plain, model):
    sent = with_mail(plain)
    model.will(call("send_mail", to="bo"), Refuse(400))
    (asked,) = plain.ask(attended("Write to Bo")).approvals
    with pytest.raises(EverthreadError):
        plain.retry()
    plain.approvals.answer(asked.id)
    assert len(sent) == 1


def test_a_retry_that_waited_takes_no_more_than_was_agreed(plain, model):
    first, seen = plain.ask("Hello").message_id, []
    model.will(Say("Later.", hold=(go_on := threading.Event())))
    plain.watch(seen.append)
    plain.submit("And then?")
    eventually(lambda: len(model.asked()) == 2)
    plain.submit("One more")
    plain.submit(Incoming(replaces=first, confirmed=True))
    go_on.set()
    plain.work()
    assert len(texts(plain)) == 6
    assert isinstance(seen[-1].event.error, ConfirmationNeeded)


def test_what_is_forgotten_in_an_old_branch_does_not_come_back(agent, home):
    agent.retry(at=agent.threads.history()[0].id, confirmed=True)
    agent.forget(agent.preview_forgetting(matching="Oslo"))
    assert files_holding(home, "Oslo") == []
    agent.threads.restore(agent.threads.branches()[0].id)
    assert texts(agent)[-2:] == LATER[2:] and "Oslo" not in str(standing(agent))


def test_trying_an_unanswered_message_again_leaves_no_old_branch(model, open_agent, cli):
    agent = open_agent(model__retries=0, recall__enabled=False)
    model.will(Refuse(500))
    with pytest.raises(EverthreadError):
        agent.ask("My bike is red")
    assert cli("retry").out == "Noted.\n"
    assert cli("threads", "branches", "main", "--json").json == []

"""Erasure, retry and deletion while calls are being written, run or waited for."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import eventually, files_holding, mine
from scripted import Say, finds
from shelving import every_object
from toolkit import attended, call, with_mail

from everthread.agent import Attachment, Incoming, Quoted, Terms


@pytest.fixture
def agent(model, open_agent):
    return open_agent(recall__enabled=False)


def forget(agent, text):
    agent.forget(agent.preview_forgetting(matching=text))


def test_a_call_written_during_an_erasure_is_neither_kept_nor_run(agent, model, home):
    sent, go_on = with_mail(agent), threading.Event()
    agent.ask("My locker code is zq4417")
    model.will(Say(calls=[("send_mail", {"to": "bo", "text": "zq4417"})], hold=go_on))
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(agent.ask, Incoming("Tell Bo", terms=Terms(grants=["send_mail"])))
        eventually(lambda: len(model.asked()) == 2)
        forget(agent, "zq4417")
        go_on.set()
        turn.result()
    assert (sent, files_holding(home, "zq4417")) == ([], [])


def test_a_turn_whose_message_is_erased_in_a_call_stops_and_keeps_nothing(agent, model, home):
    sent = with_mail(agent)

    def look_up(code: str) -> str:
        forget(agent, code)
        return f"{code} is free"

    agent.add_tool(look_up, "contained")
    model.will(Say(calls=[("look_up", {"code": "zq4417"}), ("send_mail", {"to": "zq4417"})]))
    list(agent.stream(Incoming("Is zq4417 free?", terms=Terms(grants=["send_mail"]))))
    assert (sent, len(model.asked()), agent.runs.all()[0].status) == ([], 1, "cancelled")
    assert files_holding(home, "zq4417") == []


def test_deleting_a_thread_erases_what_its_helpers_said(agent, model, home):
    model.will(call("spawn_subagent", task="Look"), "I found zq4417.", "Found.")
    agent.ask("Find the code", "secret")
    agent.threads.delete("secret")
    assert files_holding(home, "zq4417") == []


def test_forgetting_a_message_erases_the_reply_that_came_after_its_approval(agent, model):
    with_mail(agent)
    model.will(call("send_mail", to="bo"), "He has it.")
    asked = agent.ask(attended("Write to my neighbour"))
    agent.approvals.answer(asked.approvals[0].id)
    agent.forget(agent.preview_forgetting(asked.message_id))
    assert agent.threads.history() == []


def test_a_retry_ends_the_task_that_its_turn_began(agent, model):
    model.will(call("task_start", task="Dig"), "Begun.")
    agent.ask("Dig a pond")
    agent.retry("Never mind", confirmed=True)
    assert agent.runs.all(active=True) == []


def test_long_work_is_retried_as_long_work(agent):
    agent.ask(Incoming("Dig a pond", terms=Terms(topology="work")))
    agent.retry()
    assert [run.terms.topology for run in agent.runs.all()] == ["work", "work"]


def test_a_call_that_waits_is_not_doubled_by_a_fork_or_a_clone(agent, model, open_agent):
    sent = with_mail(agent)
    model.will(call("send_mail", to="bo"), "He has it.")
    (asked,) = agent.ask(attended("Write to Bo")).approvals
    agent.threads.fork("main", "branch")
    agent.fork("twin", "everything")
    assert open_agent(agent="twin").approvals.pending() == []
    agent.approvals.answer(asked.id)
    assert (len(sent), len(agent.threads.history("branch"))) == (1, 2)


@pytest.mark.slow
def test_nothing_is_left_after_a_day_that_used_everything(model, open_agent, home):
    agent, code = open_agent(recall__effort="fast"), "zq4417"
    said = f"My locker code is {code}"
    with_mail(agent)
    model.default["chat"] = f"Yes, {code}."
    model.default["extract"] = finds((said, f"The owner's locker code is {code}."))
    model.will(
        Say(
            f"Noting {code}.",
            [
                ("memory_remember", {"text": f"{said}."}),
                ("personality_update", {"name": "common", "new_text": f"Never shout {code}."}),
                ("schedule_add", {"text": f"Change {code}", "every": "1h"}),
                ("schedule_add", {"text": f"Mail {code}", "every": "1h", "job": True}),
                ("spawn_subagent", {"task": f"Check {code}"}),
                ("task_start", {"task": f"Study {code}"}),
            ],
            reasoning=f"It is {code}.",
        )
    )
    agent.ask(said)
    plan = call("task_plan", done=[], left=[code])
    model.will(f"Studying {code}.", plan, call("send_mail", to=code))
    agent.work()
    model.will(call("send_mail", to=code))
    agent.schedules.run_due(agent.schedules.all()[-1].next_run)
    files = [Attachment(f"{code}.txt", said.encode())]
    agent.ask(Incoming("Look", files, [Quoted(said, code)]), "papers")
    agent.ask(Incoming(said, terms=Terms(driver="job"), origin="external", speaker=code), "hook")
    model.will(call("memory_recall", query=code), call("send_mail", to=code))
    agent.ask(attended("Send my code"))
    mine(agent)
    agent.shelf.topics.slice()
    agent.shelf.confirm(agent.shelf.topics.draft("main").id)
    agent.night.run()
    agent.threads.fork("main", "branch")
    agent.fork("twin", "everything")
    assert len(agent.approvals.pending()) == 3

    forget(agent, code)
    assert agent.runs.all(active=True) == []
    agent.work()
    assert (agent.approvals.pending(), agent.schedules.all()) == ([], [])
    assert files_holding(home, code) == [] and list(home.rglob(f"*{code}*")) == []
    assert {code in every_object(each.parent) for each in home.rglob(".git")} == {False}

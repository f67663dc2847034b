import os
import subprocess
import sys
import threading

import killed_turn
import pytest
from helpers import eventually
from scripted import Say
from toolkit import call

from everthread.agent import Agent, Incoming
from everthread.record.schema import leases

NAMES = ["one", "two", "three"]


def three_calls(request):
    done = sum(each["role"] == "tool" for each in request["messages"])
    rounds = {0: Say(calls=[("act", {"name": name}) for name in NAMES[:2]])}
    return (rounds | {2: call("act", name=NAMES[2])}).get(done, "All three.")


@pytest.mark.skipif(os.name != "posix", reason="it forks")
@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_a_kill_at_any_step_loses_and_doubles_no_call(model, tmp_path, monkeypatch, stride):
    monkeypatch.setenv("EVERTHREAD_RECALL__ENABLED", "false")
    model.default["chat"] = three_calls
    subprocess.run([sys.executable, "-P", killed_turn.__file__, tmp_path, str(stride)], check=True)
    homes, doubts = sorted(tmp_path.glob("[0-9]*")), 0
    for number, home in enumerate(homes):
        with Agent.open(home, background=False) as agent:
            agent.memory.upkeep.index_soon = lambda ids: None
            killed_turn.give_tools(agent)
            with agent.memory.record.write() as db:
                db.execute(leases.delete())  # As happens by itself after twelve seconds.
            if number % 2:
                agent.loop.run(agent.runs.drain())
            reply = agent.ask(killed_turn.MESSAGE)
            calls, history = agent.runs.calls(reply.message_id), agent.threads.history()
        effects = (home / "effects").read_text().split()
        states = dict(zip(NAMES, (each.state for each in calls), strict=True))
        assert effects == [name for name in NAMES if name in effects], home
        assert all(states[name] == "in_doubt" for name in NAMES if name not in effects), home
        assert set(states.values()) <= {"done", "in_doubt"}
        assert ("In doubt: act" in reply.text) is ("in_doubt" in states.values())
        assert [each.text for each in history] == ["Do all three", reply.text], home
        doubts += "in_doubt" in states.values()
    assert len(homes) > 30 // stride and doubts >= 6 // stride


def test_a_turn_cut_off_by_closing_is_finished_by_the_next_agent(model, open_agent):
    agent = open_agent(recall__enabled=False)
    model.will(Say("Hm", hold=threading.Event()), "Here it is.")
    events = agent.stream("Tell me")
    next(events)
    eventually(model.asked)
    agent.close()
    agent = open_agent(background=True)
    eventually(lambda: agent.runs.all()[0].status == "done")
    assert [each.text for each in agent.threads.history()] == ["Tell me", "Here it is."]


def test_a_message_and_a_reminder_with_a_key_happen_once(agent, model):
    replies = [agent.ask(Incoming("Hello", key="k")).id for _ in range(2)]
    reminders = [agent.say("Call Bo", key="k").id for _ in range(2)]
    assert (len(set(replies)), len(set(reminders)), len(model.asked())) == (1, 1, 1)
    assert [each.text for each in agent.threads.replies_after(0)] == ["Noted.", "Call Bo"]


def test_a_reminder_between_turns_leaves_the_threads_state_alone(agent, model):
    agent.memory.personalities.save("pirate", "Say arr.")
    model.will(call("personality_load", name="pirate"))
    agent.ask("Be a pirate")
    agent.say("Call Bo")
    agent.ask("Will do")
    assert "Say arr." in model.asked()[-1]["messages"][0]["content"]


def test_watchers_see_every_turn_and_its_steps(agent):
    seen = []
    stop = agent.watch(seen.append, steps=True)
    agent.ask("Hello", "t")
    stop()
    done = [each.event.path for each in seen if getattr(each.event, "done", False)]
    assert {("recall", "fuse"), ("act", "model"), ("post_process",)} <= set(done)
    assert seen[-1].event.reply.thread == "t"

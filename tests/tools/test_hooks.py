import threading

import pytest
from helpers import eventually
from scripted import Say

from everthread.agent import ToolReturned, Veto

READ = Say(calls=[("memory_read", {"id": 1})])


def refuse(call):
    raise Veto("Not now.")


def test_hooks_run_around_turns_and_tools(agent, model):
    calls = []

    async def note(call):
        calls.append(call)

    for event in ("before_turn", "before_tool", "after_tool", "after_turn"):
        agent.hooks.add(event, note if "tool" in event else calls.append)
    model.will(READ)
    agent.ask("Hello", "t")
    assert [(call.event, call.thread, call.tool) for call in calls] == [
        ("before_turn", "t", None),
        ("before_tool", "t", "memory_read"),
        ("after_tool", "t", "memory_read"),
        ("after_turn", "t", None),
    ]
    assert (calls[0].text, calls[-1].text) == ("Hello", "Noted.")


def test_a_blocking_hook_can_stop_a_tool_or_a_turn(agent, model):
    agent.hooks.add("before_tool", refuse)
    model.will(READ)
    assert [e.result for e in agent.stream("Hi") if isinstance(e, ToolReturned)] == [
        "Error: Not now."
    ]
    agent.hooks.add("before_turn", refuse)
    with pytest.raises(Veto, match="Not now"):
        agent.ask("Again")
    assert len(agent.threads.history()) == 2


def test_slow_background_hooks_and_failing_late_ones_cost_the_turn_nothing(agent):
    release = threading.Event()
    agent.hooks.add("before_turn", lambda call: release.wait(), background=True)
    agent.hooks.add("after_turn", refuse)
    assert agent.ask("Hi").text == "Noted."
    release.set()


def test_an_idle_thread_is_announced_once_even_after_a_restart(model, open_agent, home, caplog):
    (home / "plugins").mkdir(parents=True)
    note = home / "idle-"
    source = f"import os\ndef note(call): os.mkdir({str(note)!r} + call.thread)"
    (home / "plugins" / "idle_hook.py").write_text(source)
    agent = open_agent(
        hooks=[{"event": "thread_idle", "call": "idle_hook:note"}], memory__idle_seconds=0.2
    )
    agent.ask("One")
    agent.ask("Two")
    agent.close()
    agent = open_agent(background=True)
    eventually(lambda: (home / "idle-main").exists() and not agent.memory.jobs.all())
    assert "failed" not in caplog.text  # A second call would find the folder there.

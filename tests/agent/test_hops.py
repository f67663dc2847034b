"""Counts the hops of a real turn: calls from one source file into another, and hand-overs."""

import asyncio
import itertools
import sys
import threading
from pathlib import Path

import pytest
from helpers import ROOT, eventually
from langgraph.pregel import Pregel

from everthread.agent import Finished, Text

HAND_OVER = "config/event_loop.py"
"""It is how work reaches the agent's loop, so it counts as that hand-over and not as a layer."""


def our_frames():
    """The stack's frames that are in the source, outermost first, each with its file."""
    frame, found = sys._getframe(), []
    while frame:
        if frame.f_globals["__name__"].startswith("everthread."):
            file = Path(frame.f_code.co_filename).resolve().relative_to(ROOT).as_posix()
            if file != HAND_OVER:
                found.append((frame, file))
        frame = frame.f_back
    return found[::-1]


def files_of(frames):
    return [file for file, _ in itertools.groupby(file for _, file in frames)]


class Tracer:
    """Follows work from task to task. A path has one entry for each place that it passes."""

    def __init__(self, monkeypatch):
        self.way_in, self._reader, self._origins = None, None, {}
        self._callback = threading.local()
        loop = asyncio.BaseEventLoop
        create_task, call, astream = loop.create_task, loop.call_soon_threadsafe, Pregel.astream

        def traced_task(loop, *arguments, **options):
            task = create_task(loop, *arguments, **options)
            self._origins[task] = self.path()
            return task

        def traced_call(loop, callback, *arguments, **options):
            origin = self.path()

            def run(*given):
                self._callback.origin = origin
                try:
                    callback(*given)
                finally:
                    self._callback.origin = []

            return call(loop, run, *arguments, **options)

        def traced_graph(graph, *arguments, **options):
            if not self.way_in:
                self.way_in, self._reader = [*self.path(), "graph"], our_frames()[-1][0]
            return astream(graph, *arguments, **options)

        monkeypatch.setattr(loop, "create_task", traced_task)
        monkeypatch.setattr(loop, "call_soon_threadsafe", traced_call)
        monkeypatch.setattr(Pregel, "astream", traced_graph)

    def path(self):
        task = asyncio._get_running_loop() and asyncio.current_task()
        origin = self._origins.get(task, []) if task else getattr(self._callback, "origin", [])
        return [*origin, *files_of(our_frames())]

    def way_back(self):
        """From the graph to the caller, which the frame that reads its stream must have called."""
        frames = our_frames()
        start = [frame for frame, _ in frames].index(self._reader)
        return ["graph", *files_of(frames[start:]), "listener"]


@pytest.fixture
def tracer(monkeypatch):
    return Tracer(monkeypatch)


def test_a_message_reaches_the_graph_in_three_hops_and_its_text_comes_back_in_three(
    model, open_agent, tracer
):
    agent, ways_back, ends = open_agent(recall__enabled=False), [], []

    def listen(event):
        if isinstance(event, Text):
            ways_back.append(tracer.way_back())
        elif isinstance(event, Finished):
            ends.append(event)

    agent.watch(lambda update: listen(update.event))
    agent.submit("Hello", on_event=listen)
    eventually(lambda: len(ends) == 2)

    inbox, runner = "agent/messaging/inbox.py", "agent/runner/runner.py"
    assert tracer.way_in == ["agent/agent.py", inbox, runner, "graph"]
    assert ways_back[:2] == [
        ["graph", runner, "listener"],
        ["graph", runner, "agent/feed.py", "listener"],
    ]

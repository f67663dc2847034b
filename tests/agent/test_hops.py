"""Counts the hops of a real turn: calls from one source file into another, and hand-overs."""

import asyncio
import itertools
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
from helpers import ROOT, eventually
from langgraph.pregel import Pregel

from everthread.agent import Finished, Text
from everthread.agent.messaging import channels, server
from everthread.agent.messaging.addresses import ChatAddress
from everthread.agent.messaging.channel import Channel, ChannelSetup, InboundMessage

HAND_OVERS = ("config/event_loop.py", "agent/messaging/tasks.py")
"""They start tasks for their callers, so they count as that hand-over and not as layers."""


def our_frames():
    """The stack's frames that are in the source, outermost first, each with its file."""
    frame, found = sys._getframe(), []
    while frame:
        if frame.f_globals["__name__"].startswith("everthread."):
            file = Path(frame.f_code.co_filename).resolve().relative_to(ROOT).as_posix()
            if file not in HAND_OVERS:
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
        create_task, astream = loop.create_task, Pregel.astream

        def traced_task(loop, *arguments, **options):
            task = create_task(loop, *arguments, **options)
            self._origins[task] = self.path()
            return task

        def carrying(hand_over, position):
            """The method, whose callback at that position knows where it was handed over."""

            def traced(*arguments, **options):
                origin, callback = self.path(), arguments[position]

                def run(*given):
                    self._callback.origin = origin
                    try:
                        return callback(*given)
                    finally:
                        self._callback.origin = []

                return hand_over(*arguments[:position], run, *arguments[position + 1 :], **options)

            return traced

        def traced_graph(graph, *arguments, **options):
            if not self.way_in:
                self.way_in, self._reader = [*self.path(), "graph"], our_frames()[-1][0]
            return astream(graph, *arguments, **options)

        monkeypatch.setattr(loop, "create_task", traced_task)
        monkeypatch.setattr(loop, "call_soon_threadsafe", carrying(loop.call_soon_threadsafe, 1))
        monkeypatch.setattr(loop, "run_in_executor", carrying(loop.run_in_executor, 2))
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


class OneMessage(Channel):
    """A channel that brings one message, and notes by what path the reply comes to it."""

    def __init__(self, tracer):
        self.tracer, self.start, self.way_out = tracer, None, asyncio.Future()

    async def listen(self, receive):
        self.start = len(self.tracer.path())
        await receive({"1": {}})
        await asyncio.Future()

    def read(self, update):
        return InboundMessage(ChatAddress("one", "me"), "me", "1", datetime.now(UTC), "Hello")

    async def send(self, address, message):
        self.way_out.set_result(self.tracer.path())


def test_a_channel_is_six_hops_from_the_graph_and_five_back(model, open_agent, tracer, monkeypatch):
    agent = open_agent(recall__enabled=False)

    async def one_turn():
        channel = OneMessage(tracer)
        setup = ChannelSetup(lambda: channel, ["me"], burst_seconds=0)
        for module in (channels, server):
            monkeypatch.setattr(module, "setup_of", lambda *_: setup)
        serving = asyncio.create_task(server.run_channel(agent, "one"))
        way_out = await asyncio.wait_for(channel.way_out, 60)
        serving.cancel()
        await asyncio.wait([serving])
        back = way_out[way_out.index("agent/runner/runner.py") :]
        return ["channel", *tracer.way_in[channel.start :]], ["graph", *back, "channel"]

    way_in, way_back = asyncio.run(one_turn())
    dispatch, delivery = "agent/messaging/dispatch.py", "agent/messaging/delivery.py"
    inbox, runner = "agent/messaging/inbox.py", "agent/runner/runner.py"
    # A file comes twice where it hands over to the chat's own task.
    assert way_in == [
        "channel",
        "agent/messaging/household.py",
        dispatch,
        dispatch,
        inbox,
        runner,
        "graph",
    ]
    assert way_back == ["graph", runner, "agent/feed.py", delivery, delivery, "channel"]

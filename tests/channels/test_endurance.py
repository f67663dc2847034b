import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest
from helpers import eventually
from scripted import content_of

UPDATES, KILLS = 500, 3
BOT = """
import asyncio, importlib
from everthread.agent import Agent
from everthread.agent.messaging import server
for constant, value in {quick!r}:
    module, _, name = constant.rpartition(".")
    setattr(importlib.import_module("everthread." + module), name, value)
asyncio.run(server.run_channel(Agent.open(), {name!r}))
"""
QUICK = [("agent.messaging.channel.FIRST_WAIT_SECONDS", 0.01), ("record.leases.LEASE_SECONDS", 3)]


@contextmanager
def killed_afterwards(chat):
    code = BOT.format(quick=[*QUICK, *chat.quick], name=chat.name)
    process = subprocess.Popen([sys.executable, "-P", "-c", code])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def echo(request):
    asked = [content_of(m) for m in request["messages"] if m["role"] == "user"]
    return "answer " + next(n[0] for m in asked[::-1] if (n := re.findall(r"ping (\d+)", m)))


@pytest.mark.slow
def test_500_updates_through_kills_floods_and_drops_are_each_answered_once(
    chat, model, serve, open_agent
):
    chance = random.Random(8)
    model.default["chat"] = echo
    # Turns are as cheap as they can be, since it is the channel that is tried.
    agent = serve(
        chat, paired=False, topology="on-demand", memory__facts=False, recall__enabled=False
    )
    chat.write(f"/start {agent.channels.store(chat.name).owners.new_code()}")
    chat.shown("We are paired")
    eventually(lambda: not agent.channels.outbox.unsent())
    serve.stop()
    agent = open_agent()
    post = agent.channels.store(chat.name)
    chat.misbehave(chance)
    wanted = {f"answer {n}": chance.choice(chat.places) for n in range(UPDATES)}
    messages = iter(enumerate(wanted.values()))

    def answers():
        return [each for each in chat.seen() if re.fullmatch(r"answer \d+", each.text)]

    def stored():
        return sum(thread.messages for thread in agent.threads.all())

    for life in range(1, KILLS + 2):
        for number, place in messages:
            chat.write(f"ping {number}", place=place)
            if number + 1 >= UPDATES * life // (KILLS + 1):
                break
        with killed_afterwards(chat):
            if life <= KILLS:
                enough = UPDATES * life // (KILLS + 1) - chance.randrange(20, 50)
                eventually(lambda: len(answers()) + len(post.outbox.troubled()) > enough, 600)  # noqa: B023
                continue
            eventually(lambda: stored() >= 2 * UPDATES and not post.updates.waiting(), 600)
            eventually(lambda: not agent.inbox.waiting() and not agent.runs.all(active=True), 600)
            chat.misbehave(None)
            agent.say("The end.", channel="owner")
            eventually(lambda: "The end." in chat.texts(), 600)
            eventually(lambda: post.outbox.unsent() == post.outbox.troubled(), 600)

    troubled = [each for each in post.outbox.troubled() if each.kind == "text"]
    in_doubt = {agent.threads.message(str(each.item_id)).text for each in troubled}
    eventually(lambda: {each.text for each in answers()} | in_doubt == set(wanted))
    arrived = Counter(each.text for each in answers())
    print(f"{len(arrived)} arrived, {len(in_doubt)} in doubt, {len(in_doubt & set(arrived))} both")
    assert set(arrived.values()) == {1}
    assert {each.state for each in troubled} <= {"doubt"} and len(in_doubt) < UPDATES // 8
    for place in chat.places:
        numbers = [int(each.text.split()[1]) for each in answers() if each.place == place]
        assert numbers == sorted(numbers)
        assert {wanted[f"answer {n}"] for n in numbers} == {place}
    assert stored() == 2 * UPDATES + 1

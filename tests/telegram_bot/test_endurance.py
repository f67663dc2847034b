import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest
from bot_api import FORUM, GROUP, OWNER, Refusal, flood
from helpers import COMMAND, eventually, free_port, run_process, running
from scripted import content_of
from serving import browsing, serving

UPDATES, KILLS = 500, 3
BOT = """
import asyncio
from everthread.agent import Agent
from everthread.agent.messaging import channel, server
from everthread.record import leases
from everthread.telegram_bot import channel as telegram
telegram.PRIVATE_GAP_SECONDS, telegram.GROUP_GAP_SECONDS = 0.01, 0.03
channel.FIRST_WAIT_SECONDS, leases.LEASE_SECONDS = 0.01, 3
asyncio.run(server.run_channel(Agent.open(), "telegram"))
"""


@contextmanager
def killed_afterwards():
    process = subprocess.Popen([sys.executable, "-P", "-c", BOT])
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_500_updates_through_kills_floods_and_drops_are_each_answered_once(
    telegram, model, open_agent
):
    chance = random.Random(8)
    faults = ["drop before", "drop after", "gateway", flood(1), Refusal(500, "Internal")]
    telegram.chaos = lambda _: chance.choice(faults) if chance.random() < 0.08 else None

    def echo(request):
        asked = [content_of(m) for m in request["messages"] if m["role"] == "user"]
        return "answer " + next(n[0] for m in asked[::-1] if (n := re.findall(r"ping (\d+)", m)))

    model.default["chat"] = echo
    agent = open_agent(topology="on-demand", memory__facts=False)
    post = agent.channels.store("telegram")
    places = [(OWNER, None), (GROUP, None), (FORUM, 7), (FORUM, None)]
    wanted = {f"answer {n}": chance.choice(places) for n in range(UPDATES)}
    messages = iter(enumerate(wanted.values()))

    def answers():
        return [each for each in telegram.sent if re.fullmatch(r"answer \d+", each.text)]

    for life in range(1, KILLS + 2):
        for number, (chat, topic) in messages:
            telegram.write(f"@ever_bot ping {number}", chat=chat, topic=topic)
            if number + 1 >= UPDATES * life // (KILLS + 1):
                break
        with killed_afterwards():
            if life <= KILLS:
                enough = UPDATES * life // (KILLS + 1) - chance.randrange(20, 50)
                eventually(lambda: len(answers()) + len(post.outbox.troubled()) > enough, 600)  # noqa: B023
                continue
            eventually(lambda: not telegram.updates and not post.updates.waiting(), 600)
            eventually(lambda: not agent.inbox.waiting() and not agent.runs.all(active=True), 600)
            telegram.chaos = lambda _: None
            agent.say("The end.", channel="owner")
            telegram.shown("The end.")
            eventually(lambda: post.outbox.unsent() == post.outbox.troubled(), 600)

    troubled = [each for each in post.outbox.troubled() if each.kind == "text"]
    in_doubt = {agent.threads.message(str(each.item_id)).text for each in troubled}
    arrived = Counter(each.text for each in answers())
    print(f"{len(arrived)} arrived, {len(in_doubt)} in doubt, {len(in_doubt & set(arrived))} both")
    assert set(arrived.values()) == {1}
    assert set(arrived) | in_doubt == set(wanted)
    assert {each.state for each in troubled} == {"doubt"} and len(in_doubt) < UPDATES // 8
    for place in places:
        numbers = [int(a.text.split()[1]) for a in answers() if (a.chat, a.topic) == place]
        assert numbers == sorted(numbers)
        assert {wanted[f"answer {n}"] for n in numbers} == {place}
    assert sum(thread.messages for thread in agent.threads.all()) == 2 * UPDATES + 1


@pytest.mark.slow
def test_serve_brings_a_missed_reminder_and_shares_a_fact_with_the_other_doors(
    telegram, model, open_agent, tmp_path
):
    telegram.pace = 1
    assert run_process("jobs", "add", "Water the fern", "--at", "in 0s").returncode == 0
    with running([*COMMAND, "serve", "--port", free_port()], tmp_path):
        eventually(lambda: telegram.sent, 300)
        telegram.write("My sister Vera breeds alpacas in Tartu")
        eventually(lambda: len(telegram.sent) == 2, 300)
        assert "alpacas" in run_process("recall", "What does Vera do?").stdout
    assert "Water the fern" in telegram.sent[0].text and telegram.violations == []
    with serving(open_agent()) as served, browsing(served, "memory/search") as page:
        search = page.get_by_label("Search memory")
        search.fill("What does Vera do?")
        search.press("Enter")
        page.locator("#et-view").get_by_text("breeds alpacas").first.wait_for()
